"""Files the report's rows by model, window and class, and adds the counts behind the charts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec import UNSET

from monitor.engine.arrays import NO_INTS
from monitor.engine.counts.tally import Deltas
from monitor.engine.counts.weights import weighted
from monitor.engine.metrics.curves import curve_of, histogram
from monitor.engine.metrics.maturity import MATURE
from monitor.engine.metrics.timeline import Column, Scope, Scopes
from monitor.engine.snapshot import Snapshot
from monitor.events import Ints, Mask
from monitor.outputs.page.model import (
    ClassView,
    MatrixColumns,
    ModelKey,
    ModelPage,
    Silence,
    Slots,
    WindowView,
)
from monitor.outputs.report.leading import shown_estimates
from monitor.outputs.report.model import ConfusionCell, ModelWindow, Report, SeriesFigures, Weights
from monitor.outputs.report.periods import even_step, settled_before, step_starts
from monitor.units import FOREVER, NEVER

_MOST_POINTS = 90  # so that an hour goes by the minute, even with some immature time beside it
MAX_SEGMENTS = 8  # and values of each field
ENOUGH_TRIALS = 20  # with fewer, even the bounds of a segment can lie under those of one that is truly bad
CELLS = {"tp": Column.TP, "fp": Column.FP, "fn": Column.FN, "tn": Column.TN}
_CHARTED = {name: CELLS[name] for name in ("tp", "fp", "fn")}

Query = Callable[[], Iterable[Deltas]]
Pages = Mapping[ModelKey, ModelPage]
Row = TypeVar("Row", bound=ModelWindow)


def model_pages(
    snapshot: Snapshot, report: Report, shown: Mapping[ModelKey, list[int]], *, timelines: bool = True
) -> list[ModelPage]:
    """`shown` has the indexes of each model's classes. The report must be that of the snapshot."""
    pages = {key: _blank_page(snapshot, key, classes) for key, classes in shown.items()}
    _add_class_rows(pages, report, snapshot)
    _add_model_rows(pages, report, snapshot)
    charted = [
        (pages[model, version], place, Scope((number,), index))
        for number, model, version in snapshot.models(snapshot.series)
        for place, index in enumerate(shown.get((model, version), ()))
    ]
    scopes = [scope for _, _, scope in charted]
    for window in snapshot.windows:
        views = [page.views[window].classes[place] for page, place, _ in charted]
        if timelines:
            starts, query = slots_of(snapshot, window)
            for view, timeline in zip(views, read_timelines(snapshot, scopes, query, starts), strict=True):
                view.timeline = timeline if any(map(any, timeline.counts.values())) else None
        if snapshot.config.label_space.paired:
            for view, curve in zip(views, read_curves(snapshot, window, scopes), strict=True):
                view.curve = curve
    return list(pages.values())


def slots_of(snapshot: Snapshot, window: str) -> tuple[Ints, Query]:
    """When each point of a window's chart starts, and its counts, by the prediction's time."""
    history = snapshot.history
    if history is None or snapshot.watermark == NEVER:
        return NO_INTS, tuple
    period = history.covered(*snapshot.span_of(window))
    if rollup := snapshot.windows[window].rollup:
        # With slow labels the window's own time is all immature, so the chart starts a window before that.
        period = history.covered(min(period.start, _immature_from(snapshot) - rollup.length), FOREVER)
    step = history.step_for(period, even_step(period, _MOST_POINTS))
    starts = step_starts(period, step)
    if len(starts) == 1:  # a chart needs two points
        starts = np.concatenate([starts - step, starts])
    return starts, partial(history.counts.query, *period, step)


def slots_with_maturity(snapshot: Snapshot, starts: Ints, stop: int) -> Slots:
    stops = np.append(starts, stop)[1:]
    unsettled = is_unsettled(snapshot, starts, stops)
    return Slots(
        starts.tolist(), snapshot.maturity.by_slot(starts, stop).round(4).tolist(), unsettled.tolist()
    )


def is_unsettled(snapshot: Snapshot, start: Ints | int, stop: Ints | int) -> Mask:
    """Whether silence does not count yet for more than a sliver of that time."""
    return np.asarray(stop - settled_before(snapshot) > (1 - MATURE) * (stop - start))


def silence_of(snapshot: Snapshot) -> Silence | None:
    join, settled = snapshot.config.join, settled_before(snapshot)
    if settled == FOREVER:
        return None
    # Silence adds only negatives under `negative`, and recall has none in it.
    early = ("flag_rate", "recall") if join.unlabelled == "negative" else ("flag_rate",)
    return Silence(join.unlabelled, join.wait, settled, early)


def _immature_from(snapshot: Snapshot) -> int:
    cohorts = snapshot.maturity.starts
    immature = cohorts[snapshot.maturity.by_slot(cohorts, FOREVER) < MATURE]
    return int(immature.min(initial=settled_before(snapshot)))


def read_timelines(
    snapshot: Snapshot,
    scopes: Sequence[Scope],
    query: Query,
    starts: Ints,
    counted: Mapping[str, Column] = _CHARTED,
) -> list[MatrixColumns]:
    """For each scope, the `counted` columns by slot, and any weights of all four cells."""

    def read(power: int) -> Any:
        return Scopes(scopes, snapshot.config.label_space, power).timeline(query(), starts).transpose(2, 1, 0)

    def named(table: Any, columns: Mapping[str, Column]) -> list[dict[str, list[Any]]]:
        by_scope = table.take(list(columns.values()), axis=1).tolist()
        return [dict(zip(columns, lists, strict=True)) for lists in by_scope]

    counts = read(0).astype(np.int64)
    layers = [named(counts, counted)]
    if snapshot.weighted:
        # A cell with no outcomes may be left with a rounding error, which would pass for a weight.
        layers += [named(read(power) * (counts > 0), CELLS) for power in (1, 2)]
    return list(map(MatrixColumns, *layers))


def read_curves(snapshot: Snapshot, window: str, scopes: Sequence[Scope]) -> Iterator[MatrixColumns | None]:
    """At every edge, where the report's curves have only the hundredths."""
    total = snapshot.windows[window].total
    tallies = [total, weighted(total)] if snapshot.weighted else [total]
    for (number,), index in scopes:
        curve = curve_of(*(histogram(tally, number, index) for tally in tallies))
        if curve is None or not curve.tp[0] + curve.fp[0]:
            yield None
        else:
            counts = {"tp": curve.tp_count.tolist(), "fp": curve.fp_count.tolist()}
            sums = {"tp": curve.tp.tolist(), "fp": curve.fp.tolist()} if snapshot.weighted else None
            yield MatrixColumns(counts, sums)


def _blank_page(snapshot: Snapshot, key: ModelKey, classes: Sequence[int]) -> ModelPage:
    """The report has no rows for an old version in a window that has drained."""
    names = [snapshot.config.label_space.names[index] for index in classes]
    weights = Weights(0, 0, 0, 0) if snapshot.weighted else UNSET

    def blank(window: str, name: str) -> ClassView:
        return ClassView(
            SeriesFigures(*key, window, name, {}, 0, 0, 0, 0, None, None, None, None, {}, weights)
        )

    views = {window: WindowView([blank(window, name) for name in names]) for window in snapshot.windows}
    return ModelPage(*key, names, views)


def _with_views(pages: Pages, rows: Iterable[Row]) -> Iterator[tuple[WindowView, Row]]:
    for row in rows:
        if (row.model, row.version) in pages:
            yield pages[row.model, row.version].views[row.window], row


def _add_model_rows(pages: Pages, report: Report, snapshot: Snapshot) -> None:
    space = snapshot.config.label_space
    first_group = set(space.names[: 1 << space.group_bits])  # every group counts each prediction
    for view, coverage in _with_views(pages, report.coverage):
        if coverage.predicted in first_group:
            view.predictions += coverage.predictions
            view.labelled += coverage.labelled
    for view, unanswered in _with_views(pages, report.unanswered):
        view.unanswered = unanswered if unanswered.unanswered else None
    for view, rank in _with_views(pages, report.ranking):
        view.rank = rank
    for view, average in _with_views(pages, report.averages):
        view.averages.append(average)
    for view, confusion in _with_views(pages, report.confusion):
        assert space.other is not None
        shown = pages[confusion.model, confusion.version].classes
        view.confusion = _folded(confusion.cells, set(shown), space.names[space.other])
    for rule in report.rules:
        page = pages.get((rule.model, rule.version))
        if page and rule.class_ in page.classes and not rule.segment:
            page.rules.append(rule)


def _folded(cells: Sequence[ConfusionCell], shown: set[str], other: str) -> list[ConfusionCell]:
    merged: dict[tuple[str, str], ConfusionCell] = {}
    for cell in cells:
        predicted, actual = (name if name in shown else other for name in (cell.predicted, cell.actual))
        total = merged.setdefault((predicted, actual), ConfusionCell(predicted, actual, 0))
        total.count += cell.count
        if cell.weight is not UNSET:
            total.weight = (total.weight or 0) + cell.weight
    return list(merged.values())


def _add_class_rows(pages: Pages, report: Report, snapshot: Snapshot) -> None:
    views = {
        _place(view.row): view
        for page in pages.values()
        for each in page.views.values()
        for view in each.classes
    }
    for estimate in shown_estimates(report):
        if _place(estimate) in views:
            views[_place(estimate)].estimate = estimate
    for tradeoff in report.tradeoffs:
        if _place(tradeoff) in views:
            views[_place(tradeoff)].tradeoff = tradeoff
    for calibration in report.calibration:
        if _place(calibration) in views:
            views[_place(calibration)].calibration = calibration

    def grouped(rows: Iterable[SeriesFigures]) -> Iterator[tuple[ClassView, list[SeriesFigures]]]:
        """The rows with outcomes that share a view and their segment fields."""
        groups = defaultdict(list)
        for row in rows:
            if _place(row) in views and row.tp + row.fp + row.fn + row.tn:
                groups[_place(row), tuple(row.segment)].append(row)
        return ((views[place], group) for (place, _), group in groups.items())

    for view, rows in grouped(report.series):
        if rows[0].segment:
            view.segments, view.segment_count = _worst(rows), len(rows)
        else:
            [view.row] = rows
    if len(snapshot.config.segments) > 1:  # those of a single field repeat the segments
        for view, rows in grouped(report.breakdowns):
            view.breakdowns += _worst(rows)


def _place(row: Any) -> tuple[str, str, str, str]:
    return row.model, row.version, row.window, row.class_


def _worst(rows: Sequence[SeriesFigures]) -> list[SeriesFigures]:
    """One with only true negatives has no F1, and comes last."""

    def badness(row: SeriesFigures) -> tuple[bool, float]:
        return row.tp + row.fp + row.fn < ENOUGH_TRIALS, row.bounds["f1"][1] if "f1" in row.bounds else 2

    return sorted(rows, key=badness)[:MAX_SEGMENTS]
