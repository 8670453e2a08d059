"""What a binary model's score histograms tell: what each threshold would have done, and what to expect of
predictions with no label yet, if each score means what it has meant so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.outputs import TradeoffSection
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.confusion import ConfusionMatrix, Counts, ratio
from monitor.events import Floats, Ints, Mask
from monitor.scores import BIN_COUNT, EDGES, NO_SCORE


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

    def average_precision(self) -> float | None:
        """As scikit-learn's, with the scores in one bin taken as tied."""
        if not self.tp[0]:
            return None
        return float(_in_bins(self.tp) @ self._precision() / self.tp[0])

    def roc_auc(self) -> float | None:
        if not (self.tp[0] and self.fp[0]):
            return None
        outranking = self.tp - _in_bins(self.tp) / 2
        return float(_in_bins(self.fp) @ outranking / self.tp[0] / self.fp[0])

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
        found["best_recall"] = best(self.tp, -self.fp, allowed=precision >= goals.min_precision)
        found["best_precision"] = best(precision, self.tp, allowed=recall >= goals.min_recall)
        yield from ((goal, edges[0]) for goal, edges in found.items() if edges)

    def _precision(self) -> Floats:
        precision: Floats = self.tp / _or_one(self.tp + self.fp)
        return precision


_ANY = np.ones(len(EDGES), bool)


def _or_one(divisor: NDArray[Any]) -> NDArray[Any]:
    return np.where(divisor > 0, divisor, 1)


def _in_bins(at_least: Ints) -> Ints:
    counts = at_least.copy()
    counts[:-1] -= at_least[1:]
    return counts


def histograms(
    tally: Tally, kinds: tuple[Kind, ...], numbers: Sequence[int], index: int = 1
) -> dict[int, NDArray[Any]]:
    """For each of these series, a positive class's counts by predicted flag, true flag and score bin."""
    found = {}
    for number in numbers:
        counted = tally.of_series(number).only(*kinds)
        own = keys.predicted(counted.keys) | 1 == index
        key, found[number] = counted.keys[own], np.zeros((2, 2, BIN_COUNT), tally.counts.dtype)
        places = (keys.predicted(key) & 1, keys.truth(key) & 1, keys.score_bin(key))
        np.add.at(found[number], places, counted.counts[own])
    return found


def curve_of(counts: Ints, sums: NDArray[Any] | None = None) -> Curve | None:
    """From `histograms` of the outcomes and of their weights. Those with no score are left out."""
    fp_count, tp_count = _at_least(counts)
    fp, tp = _at_least(counts if sums is None else sums)
    return Curve(tp, fp, tp_count, fp_count) if tp_count[0] or fp_count[0] else None


def _at_least(histogram: NDArray[Any]) -> NDArray[Any]:
    summed: NDArray[Any] = histogram.sum(axis=0)[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return summed


MIN_OUTCOMES = 100
_BINS = np.arange(BIN_COUNT)


class Estimate(NamedTuple):
    predictions: int
    precision: float | None
    recall: float | None


def calibration(settled: NDArray[Any]) -> Floats:
    """The chance of a positive, by predicted class and score bin; NaN where nothing tells.

    Bins are not smoothed: each one's rate is unbiased, and their errors cancel in the sum.
    """
    totals, positives = settled.sum(axis=1), settled[:, 1]
    chance = np.where(totals > 0, positives / _or_one(totals), np.nan)
    for scored in chance[:, NO_SCORE + 1 :]:
        if (known := np.flatnonzero(~np.isnan(scored))).size:
            scored[:] = np.interp(_BINS[: len(scored)], known, scored[known])
    return chance


def estimate(chance: Floats, waiting: Ints) -> Estimate | None:
    counts = waiting.sum(axis=1)
    missed, found = np.where(counts > 0, counts * chance, 0).sum(axis=1).tolist()
    if np.isnan(missed + found):
        return None
    flagged = int(counts[1].sum())
    precision = found / max(flagged, 1) if flagged or missed else None
    return Estimate(int(counts.sum()), precision, ratio(found, found + missed))
