"""The report's figures and label coverage, for one window."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType

from monitor.config.classes import LabelSpace
from monitor.engine.counts import keys
from monitor.engine.counts.keys import WITH_OUTCOMES, Kind
from monitor.engine.counts.series import Series, latest_by_model
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.confusion import FIGURES, ClassFigures, Figures, Weighed, no_figures
from monitor.engine.snapshot import Snapshot
from monitor.outputs.report.model import Coverage, SeriesFigures, Weights


def series_figures(
    snapshot: Snapshot, window: str, counted: Mapping[int, ClassFigures]
) -> Iterator[SeriesFigures]:
    task = snapshot.config.label_space
    figures = cache(_figures)  # with many classes, most have the same few counts
    for number, series in _shown(snapshot, snapshot.windows[window].total):
        model, version, values = series.key
        segment = dict(zip(snapshot.config.segments, values, strict=False))
        classes = counted[number] if number in counted else no_figures(weighted=snapshot.weighted)
        for index in _occurring(task, classes) if segment else task.reported:
            yield SeriesFigures(model, version, window, task.names[index], segment, *figures(classes[index]))


def breakdowns(snapshot: Snapshot, window: str) -> Iterator[SeriesFigures]:
    """For each value of each segment field, summed over the other fields."""
    task, outcomes = (
        snapshot.config.label_space,
        snapshot.windows[window].total.without_bins().only(*WITH_OUTCOMES),
    )
    segments = {number: series.key for number, series in snapshot.series.items() if series.key.segment}
    figures = cache(_figures)
    for place, field in enumerate(snapshot.config.segments):
        groups = sorted({(model, version, values[place]) for model, version, values in segments.values()})
        numbers = {group: number for number, group in enumerate(groups, 1)}
        mapping = np.zeros(max(snapshot.series, default=0) + 1, np.int64)
        mapping[list(segments)] = [numbers[*key[:2], key.segment[place]] for key in segments.values()]
        counted = snapshot.figures(outcomes.moved(mapping))
        for (model, version, value), number in numbers.items():
            for index in _occurring(task, counted[number]) if number in counted else ():
                yield SeriesFigures(
                    model,
                    version,
                    window,
                    task.names[index],
                    {field: value},
                    *figures(counted[number][index]),
                )


def weights_of(figures: Figures) -> Weights | UnsetType:
    return Weights(*map(float, figures.sums)) if isinstance(figures, Weighed) else UNSET


def _occurring(task: LabelSpace, classes: ClassFigures) -> list[int]:
    """A segment has no row for a class that it has never seen."""
    return task.reported if task.binary else [index for index in classes if task.has_figures(index)]


def _figures(each: Figures) -> tuple[Any, ...]:
    bounds = {name: found for name in FIGURES if (found := each.bounds(name))}
    return (*each.counts, each.precision, each.recall, each.f1, each.accuracy, bounds, weights_of(each))


def coverage(snapshot: Snapshot, window: str) -> Iterator[Coverage]:
    counted = snapshot.windows[window].total.without_bins().only(Kind.UNLABELLED, Kind.LABELLED)
    made: Counter[tuple[str, str, int]] = Counter()
    labelled: Counter[tuple[str, str, int]] = Counter()
    columns = [part(counted.keys).tolist() for part in (keys.series, keys.predicted, keys.kind)]
    for number, predicted, kind, count in zip(*columns, counted.counts.tolist(), strict=True):
        model, version, segment = snapshot.series[number].key
        if not segment:
            made[model, version, predicted] += count
            labelled[model, version, predicted] += count * (kind == Kind.LABELLED)
    for (model, version, predicted), count in sorted(made.items()):
        name = snapshot.config.label_space.names[predicted]
        yield Coverage(model, version, window, name, count, labelled[model, version, predicted])


def _shown(snapshot: Snapshot, counted: Tally) -> list[tuple[int, Series]]:
    """A model's newest version stays, at zero, when its window drains; other series go."""
    present = set(np.flatnonzero(np.bincount(keys.series(counted.keys))).tolist())
    latest = latest_by_model(snapshot.series)
    return [
        (number, series)
        for number, series in sorted(snapshot.series.items(), key=lambda entry: entry[1].key)
        if number in present or (not series.key.segment and series.last_seen == latest[series.key.model])
    ]
