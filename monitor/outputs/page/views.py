"""Gathers what the report and the snapshot hold about each model on the page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from typing import TypeVar

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.arrays import NO_INTS
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import SLOTS
from monitor.engine.counts.tally import Deltas, Tally
from monitor.engine.counts.weights import weighted
from monitor.engine.metrics.curves import curve_of, histograms
from monitor.engine.metrics.timeline import Scope
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.events import Ints
from monitor.outputs.page.model import ClassView, ModelKey, ModelPage, Segment, Sums, View
from monitor.outputs.page.sums import CELLS, Query, sums_by_slot
from monitor.outputs.report.model import ModelWindow, Report, SeriesFigures
from monitor.outputs.report.periods import even_step, step_starts
from monitor.units import FOREVER, NEVER

MAX_SEGMENTS = 8  # and values of each field
ENOUGH_TRIALS = 20  # with fewer, even the bounds of a segment can lie under those of one that is truly bad

Row = TypeVar("Row", bound=ModelWindow)


def model_pages(
    snapshot: Snapshot, report: Report, shown: Mapping[ModelKey, list[int]], *, charts: bool = True
) -> list[ModelPage]:
    names = snapshot.config.label_space.names
    pages = {
        key: ModelPage(
            *key,
            classes=[names[index] for index in classes],
            views={window: View([ClassView() for _ in classes]) for window in snapshot.windows},
        )
        for key, classes in shown.items()
    }
    _add_figures(pages, report)
    _add_parts(pages, report, snapshot.config.label_space)
    numbers = {n: (model, version) for n, model, version in snapshot.models(snapshot.series)}
    numbers = {number: key for number, key in numbers.items() if key in pages}
    if snapshot.weighted:
        _add_weights(pages, snapshot, shown)
    if charts:
        _add_timelines(pages, snapshot, numbers, shown)
    if snapshot.config.label_space.paired:
        _add_curves(pages, snapshot, numbers, shown)
    else:
        _add_matrices(pages, snapshot, numbers, shown)
    for rule in report.rules:
        page = pages.get((rule.model, rule.version))
        if page and rule.class_ in page.classes and not rule.segment:
            page.rules.append(rule)
    return list(pages.values())


def slots_of(snapshot: Snapshot, name: str) -> tuple[Ints, Query]:
    """When each point of a window's chart starts, and its counts. `all` shows as much as history holds."""
    level, history = snapshot.windows[name].level, snapshot.history
    if history is None or snapshot.watermark == NEVER:
        return NO_INTS, tuple
    if level:
        slots = np.arange(SLOTS) + level.slot_of(snapshot.watermark) - SLOTS + 1
        return level.start_of(slots), partial(level.query, NEVER, FOREVER)
    period = snapshot.period if name == PERIOD and snapshot.period else history.covered(NEVER, FOREVER)
    step = history.step_for(period, even_step(period, SLOTS))
    starts = step_starts(period, step)
    # A chart needs two points.
    starts = np.r_[starts - step, starts] if len(starts) == 1 else starts
    return starts, partial(history.counts.query, *period, step)


def _placed(
    pages: Mapping[ModelKey, ModelPage], rows: Iterable[Row]
) -> Iterator[tuple[ModelPage, View, Row]]:
    for row in rows:
        if page := pages.get((row.model, row.version)):
            yield page, page.views[row.window], row


def _add_figures(pages: Mapping[ModelKey, ModelPage], report: Report) -> None:
    groups: defaultdict[tuple[str, str, str, int, bool, str], list[SeriesFigures]] = defaultdict(list)
    for is_breakdown, rows in ((False, report.series), (True, report.breakdowns)):
        for page, view, row in _placed(pages, rows):
            if row.class_ in page.classes:
                index = page.classes.index(row.class_)
                if row.segment:
                    field = next(iter(row.segment))
                    groups[row.model, row.version, row.window, index, is_breakdown, field].append(row)
                else:
                    view.classes[index].counts = _counts(row)
    for (model, version, window, index, is_breakdown, _), rows in groups.items():
        rows = sorted((row for row in rows if any(_counts(row))), key=_badness)
        found = pages[model, version].views[window].classes[index]
        worst = [Segment(row.segment, _counts(row)) for row in rows[:MAX_SEGMENTS]]
        if is_breakdown:
            found.breakdowns += worst
        else:
            found.segments, found.segment_count = worst, len(rows)


def _add_parts(pages: Mapping[ModelKey, ModelPage], report: Report, task: LabelSpace) -> None:
    first_group = set(task.names[: 1 << task.group_bits])  # every group counts each prediction
    for _, view, coverage in _placed(pages, (c for c in report.coverage if c.predicted in first_group)):
        view.predictions += coverage.predictions
        view.labelled += coverage.labelled
    for _, view, rank in _placed(pages, report.ranking):
        view.rank = rank
    for _, view, average in _placed(pages, report.averages):
        view.averages.append(average)
    for page, view, estimate in _placed(pages, report.estimates):
        if estimate.class_ in page.classes:
            view.estimates[page.classes.index(estimate.class_)] = estimate


def _add_weights(
    pages: Mapping[ModelKey, ModelPage], snapshot: Snapshot, shown: Mapping[ModelKey, list[int]]
) -> None:
    """Extends the report's counts. Its rows lack the squares, which bounds need."""
    members = defaultdict(list)
    for number, series in snapshot.series.items():
        values = dict(zip(snapshot.config.segments, series.key.segment, strict=False))
        members[series.key[:2]].append((number, values.items()))

    @cache
    def series_of(key: ModelKey, *wanted: tuple[str, str]) -> tuple[int, ...]:
        return tuple(n for n, values in members[key] if (values >= set(wanted) if wanted else not values))

    for name, window in snapshot.windows.items():
        wanted = [
            (Scope(numbers, index), counts)
            for key, page in pages.items()
            for index, found in zip(shown[key], page.views[name].classes, strict=True)
            for values, counts in (Segment({}, found.counts), *found.segments, *found.breakdowns)
            if (numbers := series_of(key, *values.items()))
        ]
        total = window.total.without_bins()
        whole: Query = partial(list, [Deltas(np.zeros_like(total.keys), total.keys, total.counts)])
        [table] = sums_by_slot(snapshot, [scope for scope, _ in wanted], whole, np.array([0])).tolist()
        for (_, counts), sums in zip(wanted, table, strict=True):
            counts[:] = sums


def _add_timelines(
    pages: Mapping[ModelKey, ModelPage],
    snapshot: Snapshot,
    numbers: Mapping[int, ModelKey],
    shown: Mapping[ModelKey, list[int]],
) -> None:
    scopes = [Scope((number,), index) for number, key in numbers.items() for index in shown[key]]
    for name in snapshot.windows:
        starts, query = slots_of(snapshot, name)
        by_scope = iter(sums_by_slot(snapshot, scopes, query, starts, CELLS[:-1]).transpose(1, 2, 0))
        for key in numbers.values():
            for found, counts in zip(pages[key].views[name].classes, by_scope, strict=False):
                found.timeline = counts.tolist() if counts[:3].any() else []


def _add_curves(
    pages: Mapping[ModelKey, ModelPage],
    snapshot: Snapshot,
    numbers: Mapping[int, ModelKey],
    shown: Mapping[ModelKey, list[int]],
) -> None:
    for name, window in snapshot.windows.items():
        tallies = _counts_and_weights(snapshot, window.total)
        for number, key in numbers.items():
            for place, index in enumerate(shown[key]):
                curves = [curve_of(histograms(t, (Kind.OUTCOME,), [number], index)[number]) for t in tallies]
                if all(curves):
                    sides = [side.tolist() for curve in curves if curve for side in (curve.tp, curve.fp)]
                    pages[key].views[name].curves[place] = sides


def _add_matrices(
    pages: Mapping[ModelKey, ModelPage],
    snapshot: Snapshot,
    numbers: Mapping[int, ModelKey],
    shown: Mapping[ModelKey, list[int]],
) -> None:
    for name, window in snapshot.windows.items():
        tallies = _counts_and_weights(snapshot, window.total)
        for number, key in numbers.items():
            others = len(shown[key])
            places = np.full(len(snapshot.config.label_space.names), others)
            places[shown[key]] = range(others)
            for own in (tally.of_series(number) for tally in tallies):
                matrix = np.zeros((others + 1, others + 1), own.counts.dtype)
                np.add.at(
                    matrix, (places[keys.truth(own.keys)], places[keys.predicted(own.keys)]), own.counts
                )
                pages[key].views[name].confusion.append(matrix.tolist())


def _counts_and_weights(snapshot: Snapshot, tally: Tally) -> list[Tally]:
    return [tally.only(Kind.OUTCOME), *([weighted(tally)] if snapshot.weighted else [])]


def _counts(row: SeriesFigures) -> Sums:
    return [row.tp, row.fp, row.fn, row.tn]


def _badness(row: SeriesFigures) -> tuple[bool, float]:
    """Sorts the worst first. One with only true negatives has no F1, and comes last."""
    return row.tp + row.fp + row.fn < ENOUGH_TRIALS, row.bounds["f1"][1] if "f1" in row.bounds else 2
