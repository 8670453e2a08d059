"""The report's rows for one window or period."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product, zip_longest
from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from monitor.config.model import Join
from monitor.engine.counts import keys
from monitor.engine.counts.keys import WITH_OUTCOMES, Kind
from monitor.engine.counts.series import Series, latest_by_model
from monitor.engine.counts.store import ALL
from monitor.engine.counts.weights import weighted
from monitor.engine.metrics.comparison import separated, standing_of
from monitor.engine.metrics.confusion import METRICS, Cells, ClassMatrices, ConfusionMatrix, averages
from monitor.engine.metrics.curves import Curve, ExactFigures, curve_of, histogram
from monitor.engine.metrics.estimates import Estimate
from monitor.engine.metrics.order import better_order, is_reversed
from monitor.engine.snapshot import PERIOD
from monitor.outputs.report.doubts import Doubts, rejected_in
from monitor.outputs.report.misreading import order_warning, score_warning
from monitor.outputs.report.model import (
    AverageFigures,
    CalibrationBin,
    CalibrationRecord,
    Choice,
    Confusion,
    ConfusionCell,
    Coverage,
    CurvePoint,
    CurveRecord,
    Doubt,
    EstimateRecord,
    Rank,
    SeriesFigures,
    Tradeoff,
    Warning,
    Weights,
)
from monitor.outputs.status import Status
from monitor.outputs.wording import model_text
from monitor.scores import EDGES, HUNDREDTHS

_HUNDREDTHS = EDGES.searchsorted(HUNDREDTHS)
_UNTYPICAL = "These figures go by the labels so far, which are not typical of all the predictions."


class WindowRows:
    """Each public method gives this window's rows for the report's list of that name."""

    def __init__(self, status: Status, window: str, *, doubts: bool = True) -> None:
        snapshot = status.snapshot
        self._snapshot, self._window = snapshot, window
        self._config, self._space = snapshot.config, snapshot.config.label_space
        self._tally = snapshot.windows[window].total
        self._unbinned = self._tally.without_bins()
        self._cells = Cells.of(self._unbinned)
        self._matrices = self._cells.one_vs_rest(self._space)
        self._models = snapshot.models(self._matrices)
        self._curves = list(self._busiest_curves()) if self._space.paired else []
        self._rejected = rejected_in(status, window)
        unlisted = (self._cells.predicted == self._space.other) | (self._cells.truth == self._space.other)
        self._may_doubt = doubts and bool(self._rejected or unlisted.any())
        self._standings = {
            number: standing
            for number, _, _ in self._models
            if (standing := standing_of(self._matrices[number], self._cells, number, self._space))
        }
        self._model_doubts = {number: self._model_doubt(number) for number in self._standings}

    def series(self) -> Iterator[SeriesFigures]:
        columns = cache(self._columns)  # with many classes, most have the same few counts
        for number, series in self._shown_series():
            model, version, values = series.key
            segment = dict(zip(self._config.segments, values, strict=False))
            classes, doubts = self._matrices[number], self._doubts(self._cells, number)
            for index in self._occurring(classes) if segment else self._space.reported:
                name = self._space.names[index]
                row = SeriesFigures(model, version, self._window, name, segment, *columns(classes[index]))
                row.doubt = doubts.of_class(index, classes[index], row.bounds) if doubts else UNSET
                yield row

    def breakdowns(self) -> Iterator[SeriesFigures]:
        """For each value of each segment field, summed over the other fields."""
        outcomes, columns = self._unbinned.only(*WITH_OUTCOMES), cache(self._columns)
        segments = {n: series.key for n, series in self._snapshot.series.items() if series.key.segment}
        for place, field in enumerate(self._config.segments):
            group_of = {n: (key.model, key.version, key.segment[place]) for n, key in segments.items()}
            numbers = {group: number for number, group in enumerate(sorted(set(group_of.values())), 1)}
            mapping = np.zeros(max(self._snapshot.series, default=0) + 1, np.int64)
            mapping[list(group_of)] = [numbers[group] for group in group_of.values()]
            cells = Cells.of(outcomes.moved(mapping))
            matrices = cells.one_vs_rest(self._space)
            for (model, version, value), number in numbers.items():
                doubts = self._doubts(cells, number)
                for index in self._occurring(matrices[number]) if number in matrices else ():
                    name, matrix = self._space.names[index], matrices[number][index]
                    row = SeriesFigures(model, version, self._window, name, {field: value}, *columns(matrix))
                    row.doubt = doubts.of_class(index, matrix, row.bounds) if doubts else UNSET
                    yield row

    def averages(self) -> Iterator[AverageFigures]:
        for number, model, version in () if self._space.binary else self._models:
            classes = self._matrices[number]
            for kind, mean in averages(classes[index] for index in self._occurring(classes)).items():
                yield AverageFigures(
                    model, version, self._window, kind, *mean, self._model_doubts.get(number, UNSET)
                )

    def confusion(self) -> Iterator[Confusion]:
        names, has_weights = self._space.names, self._snapshot.weighted
        for number, model, version in () if self._space.paired else self._models:
            own = self._cells.of_series(number)
            columns = (column.tolist() for column in (own.predicted, own.truth, own.outcomes, own.weight))
            cells = [
                ConfusionCell(names[predicted], names[truth], count, float(weight) if has_weights else UNSET)
                for predicted, truth, count, weight in zip(*columns, strict=True)
            ]
            yield Confusion(model, version, self._window, cells)

    def ranking(self) -> Iterator[Rank]:
        field = [
            (model, version, self._standings[number], self._model_doubts[number])
            for number, model, version in self._models
            if number in self._standings
        ]
        ranked = ["f1"] if self._space.paired else ["f1", "accuracy"]
        field.sort(key=lambda entrant: (not entrant[2].enough, -entrant[2].f1))
        for rank, ((model, version, own, doubt), below) in enumerate(zip_longest(field, field[1:]), 1):
            yield Rank(
                model,
                version,
                self._window,
                rank,
                own.f1,
                f1_bounds=(own.lower, own.upper),
                separated_from_next=separated(own, below[2]) if below else None,
                outcomes=own.outcomes,
                accuracy=own.accuracy,
                majority_accuracy=own.majority_accuracy,
                enough=own.enough,
                doubt=replace(doubt, figures=ranked) if doubt and "f1" in doubt.figures else UNSET,
            )

    def coverage(self) -> Iterator[Coverage]:
        counted = self._unbinned.only(Kind.UNLABELLED, Kind.LABELLED)
        made: Counter[tuple[str, str, int]] = Counter()
        labelled: Counter[tuple[str, str, int]] = Counter()
        columns = [part(counted.keys).tolist() for part in (keys.series, keys.predicted, keys.kind)]
        for number, predicted, kind, count in zip(*columns, counted.counts.tolist(), strict=True):
            model, version, segment = self._snapshot.series[number].key
            if not segment:
                made[model, version, predicted] += count
                labelled[model, version, predicted] += count * (kind == Kind.LABELLED)
        for (model, version, predicted), count in sorted(made.items()):
            name = self._space.names[predicted]
            yield Coverage(model, version, self._window, name, count, labelled[model, version, predicted])

    def tradeoffs(self) -> Iterator[Tradeoff]:
        goals = self._config.tradeoff
        what_if = EDGES.searchsorted(sorted(set(goals.thresholds))).tolist()
        for number, index, curve in self._curves:
            advice = curve.advice(goals, self._config.threshold_of(index))
            yield Tradeoff(
                *self._scored(number, index, curve),
                served=self._choice("served", None, self._matrices[number][index]),
                advice=[self._choice(goal, float(EDGES[edge]), curve.at(edge)) for goal, edge in advice],
                what_if=[self._choice("what_if", float(EDGES[edge]), curve.at(edge)) for edge in what_if],
            )

    def curves(self) -> Iterator[CurveRecord]:
        for number, index, curve in self._curves:
            counts, sums = curve.columns(_HUNDREDTHS)
            weights = [map(Weights, *sums)] if self._snapshot.weighted else []
            points = list(map(CurvePoint, HUNDREDTHS, *counts, *weights))
            yield CurveRecord(*self._scored(number, index, curve), points)

    def calibration(self, estimates: Sequence[EstimateRecord]) -> Iterator[CalibrationRecord]:
        untypical = {(row.model, row.version, row.class_) for row in estimates if row.reason}
        for number, index, curve in self._curves:
            model, version, _ = self._snapshot.series[number].key
            name, exact = self._space.names[index], self._exact(number, index, curve)
            found = exact.calibration if exact else curve.calibration()
            bins = [
                CalibrationBin(score, rate, outcomes, weight if self._snapshot.weighted else UNSET)
                for score, rate, outcomes, weight in found.bins
            ]
            yield CalibrationRecord(
                *(model, version, self._window, name, bins, found.expected_error, found.brier_score),
                exact=exact is not None,
                caution=_UNTYPICAL if (model, version, name) in untypical else None,
            )

    def estimates(self) -> Iterator[EstimateRecord]:
        rollup = self._snapshot.windows[self._window].rollup
        found = self._snapshot.estimates.get(self._window, ())
        for each in sorted(found, key=lambda each: self._snapshot.series[each.series].key):
            model, version, _ = self._snapshot.series[each.series].key
            counted = self._matrices[each.series][each.class_index]
            # Cohorts go by whole minutes, so a short window's may reach further back than it does.
            all_labelled = each.labelled == each.predictions >= sum(counted.counts) > 0
            if all_labelled and rollup and rollup.splits_minutes:
                each = each.as_counted(counted)
            yield EstimateRecord(
                model,
                version,
                self._window,
                self._space.names[each.class_index],
                each.predictions,
                each.labelled,
                round(each.maturity, 4),
                bounds=each.bounds,
                reason=_why_it_differs(each, self._config.join) if each.gap_to(counted) else None,
                **each.values,
            )

    def misreadings(self) -> Iterator[Warning]:
        """For any of the busiest models whose scores or classes look misread."""
        for number, index, curve in self._curves:
            subject = self._subject(number, f" for `{self._space.names[index]}`" * self._space.multilabel)
            exact = self._exact(number, index, curve)
            if warning := score_warning(subject, curve, exact.areas if exact else None, self._space):
                yield warning
        for number in () if self._space.multilabel else self._busiest():
            found = better_order(self._cells.of_series(number), self._space.other)
            if found and not any(own == number and is_reversed(curve) for own, _, curve in self._curves):
                yield order_warning(self._subject(number), found, self._space)

    def _subject(self, number: int, of_class: str = "") -> str:
        model, version, _ = self._snapshot.series[number].key
        when = {ALL: "", PERIOD: " in the period"}.get(self._window, f" in the last {self._window}")
        return model_text(model, version) + of_class + when

    def _doubts(self, cells: Cells, number: int) -> Doubts | None:
        return Doubts(self._rejected, cells.of_series(number), self._space) if self._may_doubt else None

    def _model_doubt(self, number: int) -> Doubt | UnsetType:
        doubts = self._doubts(self._cells, number)
        if not doubts:
            return UNSET
        classes, own = self._matrices[number], self._standings[number]
        occurring = [index for index in self._occurring(classes) if classes[index].counts.occurs]
        return doubts.of_model(classes, occurring, own.f1, (own.lower, own.upper))

    def _busiest(self) -> list[int]:
        return self._snapshot.busiest(self._unbinned.only(Kind.OUTCOME), self._snapshot.most_detailed)

    def _shown_series(self) -> list[tuple[int, Series]]:
        """A model's newest version stays, at zero, when its window drains; other series go."""
        present = set(np.flatnonzero(np.bincount(keys.series(self._unbinned.keys))).tolist())
        latest = latest_by_model(self._snapshot.series)
        return [
            (number, series)
            for number, series in sorted(self._snapshot.series.items(), key=lambda entry: entry[1].key)
            if number in present or (not series.key.segment and series.last_seen == latest[series.key.model])
        ]

    def _occurring(self, classes: ClassMatrices) -> Sequence[int]:
        """A segment has no row for a class that it has never seen."""
        space = self._space
        return space.reported if space.binary else [index for index in classes if space.has_figures(index)]

    def _columns(self, matrix: ConfusionMatrix) -> tuple[Any, ...]:
        """A row of `series`, from `tp` on."""
        values = [matrix.value(metric) for metric in METRICS]
        bounds = {metric: found for metric in METRICS if (found := matrix.bounds(metric))}
        return (*matrix.counts, *values, bounds, self._weights(matrix))

    def _weights(self, matrix: ConfusionMatrix) -> Weights | UnsetType:
        return Weights(*map(float, matrix.sums)) if self._snapshot.weighted else UNSET

    def _busiest_curves(self) -> Iterator[tuple[int, int, Curve]]:
        models = self._snapshot.models(self._busiest())
        tallies = self._tally, weighted(self._tally)
        for (number, _, _), index in product(models, self._space.reported):
            counts, sums = (histogram(tally, number, index) for tally in tallies)
            if curve := curve_of(counts, sums):
                yield number, index, curve

    def _scored(self, number: int, index: int, curve: Curve) -> tuple[str, str, str, str, Any, Any, bool]:
        model, version, _ = self._snapshot.series[number].key
        name, exact = self._space.names[index], self._exact(number, index, curve)
        areas = exact.areas if exact else curve.areas()
        return model, version, self._window, name, areas.average_precision, areas.roc_auc, exact is not None

    def _exact(self, number: int, index: int, curve: Curve) -> ExactFigures | None:
        """A series that has taken in the counts of retired ones has none."""
        span = self._snapshot.span_of(PERIOD) if self._window == PERIOD else self._window
        exact = self._snapshot.exact_figures.get(span, {}).get((number, index))
        return exact if exact and exact.outcomes == curve.outcomes else None

    def _choice(self, goal: str, threshold: float | None, matrix: ConfusionMatrix) -> Choice:
        costs, sums = self._config.tradeoff.costs, matrix.sums
        cost = costs.fp * sums.fp + costs.fn * sums.fn if costs else None
        weights = self._weights(matrix)
        return Choice(goal, threshold, *matrix.counts, sums.precision, sums.recall, sums.f1, cost, weights)


def _why_it_differs(estimate: Estimate, join: Join) -> str:
    if join.unlabelled == "ignore" and estimate.is_sample and estimate.gap_to(estimate.counted):
        share = estimate.labelled / estimate.predictions
        return f"{share:.1%} of these predictions have a label, and those are not typical of the rest."
    if estimate.maturity < 1:
        return (
            "Labels are still to come for these predictions, and the counted figures go by those that came."
        )
    return "The counted figures include late labels for earlier predictions."
