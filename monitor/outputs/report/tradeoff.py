"""What the scores of a binary model tell, for one window: curves, threshold advice and estimates."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from monitor.config import TaskConfig
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL
from monitor.engine.counts.tally import Tally
from monitor.engine.counts.weights import weighted
from monitor.engine.metrics.confusion import ClassFigures, Counts, Figures, Weighed
from monitor.engine.metrics.curves import MIN_OUTCOMES, Curve, calibration, curve_of, estimate, histograms
from monitor.engine.snapshot import Snapshot
from monitor.outputs.report.figures import weights_of
from monitor.outputs.report.model import (
    Choice,
    CurvePoint,
    CurveRecord,
    EstimateRecord,
    Report,
    Tradeoff,
    Weights,
)
from monitor.scores import EDGES, HUNDREDTHS, NO_SCORE

MAX_CURVES = 100  # of the busiest models in each window; more would slow scrapes, and nobody reads them
_MIN_MODELS = 2
_OUTCOMES = (Kind.OUTCOME,)
_HUNDREDTHS = EDGES.searchsorted(HUNDREDTHS)


def add_tradeoffs(
    report: Report, snapshot: Snapshot, window: str, counted: Mapping[int, ClassFigures], *, curves: bool
) -> None:
    config, tally = snapshot.config, snapshot.windows[window].total
    numbers, sums = _busiest(snapshot, tally, Kind.OUTCOME), weighted(tally) if snapshot.weighted else None
    what_if = EDGES.searchsorted(sorted(set(config.tradeoff.thresholds))).tolist()
    for (number, model, version), index in product(snapshot.models(numbers), config.label_space.reported):
        if (plain := _curve(tally, number, index)) is None:
            continue
        weighed = None if sums is None else _curve(sums, number, index) or Curve(0 * plain.tp, 0 * plain.fp)
        curve = weighed or plain
        row = (
            model,
            version,
            window,
            config.label_space.names[index],
            curve.average_precision(),
            curve.roc_auc(),
        )
        served = _choice(config, "served", None, counted[number][index])
        advice = curve.advice(config.tradeoff, config.threshold_of(index))
        choices = [
            [_choice(config, goal, float(EDGES[edge]), _at(plain, weighed, edge)) for goal, edge in goals]
            for goals in (advice, [("what_if", edge) for edge in what_if])
        ]
        report.tradeoffs.append(Tradeoff(*row, served, *choices))
        if curves:
            weights = [map(Weights, *_at_hundredths(weighed))] if weighed else []
            points = map(CurvePoint, HUNDREDTHS, *_at_hundredths(plain), *weights)
            report.curves.append(CurveRecord(*row, list(points)))


def estimates(snapshot: Snapshot, window: str) -> Iterator[EstimateRecord]:
    """None where predictions have weights, since those of the ones that wait are not summed."""
    config, tally, ever = snapshot.config, snapshot.windows[window].total, snapshot.windows[ALL].total
    # Where labels come sooner for one class, those still without one are no fair sample; so take them all.
    unsettled = (Kind.UNLABELLED,) if config.join.settle == "on_label" else (Kind.UNLABELLED, Kind.LABELLED)
    numbers = [] if config.predictions.fields.weight else _busiest(snapshot, tally, *unsettled)
    sums = weighted(ever) if snapshot.weighted else ever
    for index in config.label_space.reported:
        waiting, settled = (
            histograms(tally, unsettled, numbers, index),
            histograms(ever, _OUTCOMES, numbers, index),
        )
        weighed = histograms(sums, _OUTCOMES, numbers, index) if snapshot.weighted else settled
        for number, model, version in snapshot.models(waiting):
            enough = settled[number][..., NO_SCORE + 1 :].sum() >= MIN_OUTCOMES
            if enough and (expected := estimate(calibration(weighed[number]), waiting[number])):
                yield EstimateRecord(model, version, window, config.label_space.names[index], *expected)


def _busiest(snapshot: Snapshot, tally: Tally, *kinds: Kind) -> list[int]:
    most = max(MAX_CURVES // len(snapshot.config.label_space.reported), _MIN_MODELS)
    return snapshot.busiest(tally.without_bins().only(*kinds), most)


def _curve(tally: Tally, number: int, index: int) -> Curve | None:
    return curve_of(histograms(tally, _OUTCOMES, [number], index)[number])


def _at_hundredths(curve: Curve) -> list[list[Any]]:
    tp, fp = curve.tp[_HUNDREDTHS], curve.fp[_HUNDREDTHS]
    return [cell.tolist() for cell in (tp, fp, curve.tp[0] - tp, curve.fp[0] - fp)]


def _at(plain: Curve, weighed: Curve | None, edge: int) -> Figures:
    return Weighed(plain.at(edge), weighed.at(edge), Counts()) if weighed else plain.at(edge)


def _choice(config: TaskConfig, goal: str, threshold: float | None, each: Figures) -> Choice:
    costs = config.tradeoff.costs
    cost = costs.fp * each.sums.fp + costs.fn * each.sums.fn if costs else None
    return Choice(goal, threshold, *each.counts, each.precision, each.recall, each.f1, cost, weights_of(each))
