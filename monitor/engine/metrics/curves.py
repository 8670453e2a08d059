"""What each threshold would have done, from a binary model's score histograms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.outputs import TradeoffSection
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.calibration import Calibration
from monitor.engine.metrics.confusion import Z_95, ConfusionMatrix, Counts, ratio
from monitor.events import Floats, Ints, Mask
from monitor.scores import BIN_COUNT, EDGES


@dataclass(slots=True)
class Areas:
    """Average precision and ROC AUC, as scikit-learn's."""

    _positive: float = 0
    _negative: float = 0
    _precisions: float = 0
    _outranked: float = 0

    def add(self, positive: NDArray[Any], negative: NDArray[Any]) -> None:
        """The weights of the outcomes at each score, going on from the highest down."""
        tp = self._positive + positive.cumsum(dtype=np.float64)
        fp = self._negative + negative.cumsum(dtype=np.float64)
        self._precisions += float((positive * (tp / _or_one(tp + fp))).sum())
        self._outranked += float((negative * (tp - positive / 2)).sum())
        self._positive, self._negative = float(tp[-1]), float(fp[-1])

    @property
    def average_precision(self) -> float | None:
        return ratio(self._precisions, self._positive)

    @property
    def roc_auc(self) -> float | None:
        return ratio(self._outranked, self._positive * self._negative)


@dataclass(slots=True)
class ExactFigures:
    """From the scores themselves, which only a replay has."""

    areas: Areas = field(default_factory=Areas)
    calibration: Calibration = field(default_factory=Calibration)
    outcomes: int = 0

    def add(self, score: Floats, positive: Floats, negative: Floats, outcomes: Ints) -> None:
        """The weights and the number of the outcomes at each score, going on from the highest down."""
        self.areas.add(positive, negative)
        self.calibration.add(score, positive, negative, outcomes)
        self.outcomes += int(outcomes.sum())


ExactByCurve = Mapping[tuple[int, int], ExactFigures]  # by a model's series and a positive class


@dataclass(frozen=True, slots=True)
class Curve:
    """The positives and negatives that score at least each of EDGES: their weights, and how many they are."""

    tp: NDArray[Any]
    fp: NDArray[Any]
    tp_count: Ints
    fp_count: Ints

    def at(self, edge: int) -> ConfusionMatrix:
        """It has no squares of weights, so it gives no bounds."""
        counts, sums = self.columns(edge)
        return ConfusionMatrix(Counts(*counts), Counts(*sums))

    def columns(self, edges: Ints | int) -> list[list[Any]]:
        """TP, FP, FN and TN at these edges: first the counts, then the weights."""
        return [
            [cell.tolist() for cell in (tp[edges], fp[edges], tp[0] - tp[edges], fp[0] - fp[edges])]
            for tp, fp in ((self.tp_count, self.fp_count), (self.tp, self.fp))
        ]

    def areas(self) -> Areas:
        """With the scores in one bin taken as tied."""
        areas = Areas()
        areas.add(_in_bins(self.tp)[::-1], _in_bins(self.fp)[::-1])
        return areas

    def calibration(self) -> Calibration:
        """With each score taken to lie at the middle of its bin."""
        found = Calibration()
        found.add(_MIDDLES, _in_bins(self.tp), _in_bins(self.fp), _in_bins(self.tp_count + self.fp_count))
        return found

    def tied_share(self) -> float:
        """Of the pairs of a positive and a negative, those in one bin. Scores of 0 and 1 are truly tied."""
        tied = _in_bins(self.tp)[1:-1].astype(np.float64) @ _in_bins(self.fp)[1:-1]
        return float(tied / self.tp[0] / self.fp[0]) if self.tp[0] and self.fp[0] else 0

    def crowded_share(self) -> float:
        """The most of those pairs that lie within a few neighbouring bins."""
        tp, fp = (np.convolve(_in_bins(side)[1:-1], np.ones(_NEIGHBOURS)) for side in (self.tp, self.fp))
        return float((tp * fp).max() / self.tp[0] / self.fp[0]) if self.tp[0] and self.fp[0] else 0

    @property
    def outcomes(self) -> int:
        return int(self.tp_count[0] + self.fp_count[0])

    def advice(self, goals: TradeoffSection, today: float) -> Iterator[tuple[str, int]]:
        """The best edge for each goal that some threshold can meet; of equals, the nearest to today's."""
        if not (self.tp[0] and self.fp[0]):
            return
        fn, precision, recall = self.tp[0] - self.tp, self._precision(), self.tp / self.tp[0]

        def best(*merits: Floats | Ints, allowed: Mask = _ANY) -> list[int]:
            order = np.lexsort((-np.abs(EDGES - today), *merits[::-1]))
            found: list[int] = order[allowed[order]][-1:].tolist()
            return found

        def f_score(beta: float) -> Floats:
            score: Floats = self.tp / (self.tp + (beta**2 * fn + self.fp) / (1 + beta**2))
            return score

        found = {"best_f1": best(f_score(1))}
        if goals.beta != 1:
            found["best_f_beta"] = best(f_score(goals.beta))
        if goals.costs:
            found["least_cost"] = best(-(goals.costs.fp * self.fp + goals.costs.fn * fn))
        precise = self._holds(precision, self.tp_count + self.fp_count, goals.min_precision)
        complete = self._holds(recall, self.tp_count[0], goals.min_recall)
        found["best_recall"] = best(self.tp, -self.fp, allowed=precise)
        found["best_precision"] = best(precision, self.tp, allowed=complete)
        yield from ((goal, edges[0]) for goal, edges in found.items() if edges)

    def _holds(self, shares: Floats, trials: Ints, least: float) -> Mask:
        """The edges that meet a goal, on enough outcomes that the lower 95% bound is close to it too."""
        close = _CLOSE * least
        chance = Z_95 * np.sqrt(close * (1 - close) / _or_one(trials))  # Wilson's bound, as a test
        holds: Mask = (shares >= least) & (shares - chance >= close) & (self.tp_count >= _FEWEST_FOUND)
        return holds

    def _precision(self) -> Floats:
        precision: Floats = self.tp / _or_one(self.tp + self.fp)
        return precision


_CLOSE = 0.95  # of a goal
_FEWEST_FOUND = 10  # true positives; with fewer, one of the many edges meets a low goal by luck
_NEIGHBOURS = 4
_MIDDLES = (EDGES + np.append(EDGES[1:], 1)) / 2
_ANY = np.ones(len(EDGES), bool)


def _or_one(divisor: NDArray[Any]) -> NDArray[Any]:
    return np.where(divisor > 0, divisor, 1)


def _in_bins(at_least: Ints) -> Ints:
    counts = at_least.copy()
    counts[:-1] -= at_least[1:]
    return counts


def histogram(tally: Tally, number: int, index: int) -> NDArray[Any]:
    """One series' outcomes of a positive class, by predicted flag, true flag and score bin."""
    counted = tally.of_series(number).only(Kind.OUTCOME)
    own = keys.predicted(counted.keys) | 1 == index
    key, found = counted.keys[own], np.zeros((2, 2, BIN_COUNT), tally.counts.dtype)
    np.add.at(found, (keys.predicted(key) & 1, keys.truth(key) & 1, keys.score_bin(key)), counted.counts[own])
    return found


def curve_of(counts: Ints, sums: NDArray[Any] | None = None) -> Curve | None:
    """From a `histogram` of the outcomes and one of their weights. Those with no score are left out."""
    fp_count, tp_count = _at_least(counts)
    fp, tp = _at_least(counts if sums is None else sums)
    return Curve(tp, fp, tp_count, fp_count) if tp_count[0] or fp_count[0] else None


def _at_least(histogram: NDArray[Any]) -> NDArray[Any]:
    summed: NDArray[Any] = histogram.sum(axis=0)[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return summed
