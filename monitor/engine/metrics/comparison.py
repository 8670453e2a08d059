"""The difference between two models in one metric, with bounds, and the verdict that follows from them.

The variance comes from the delta method. Alone it is far too small when mistakes or disagreements are few, so
the bounds are built as Wilson's are: they use the variance that there would be if the bound were the truth.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Tally
from monitor.engine.counts.weights import weighted
from monitor.engine.metrics.confusion import Z_95
from monitor.events import Floats, Ints

Verdict = Literal["pass", "worse", "inconclusive"]

ALPHA = 0.05  # for both bounds together
_PRIOR_TRIALS = 500  # the confidence sequence is tightest at about eight times as many
# What a true positive, a false positive and a false negative add to each metric's denominator.
_DENOMINATOR = {"precision": (1, 1, 0), "recall": (1, 0, 1), "f1": (2, 1, 1)}


class Confusion(NamedTuple):
    """One model's outcomes. A cell of the confusion matrix may have several rows."""

    predicted: Ints
    truth: Ints
    outcomes: Ints
    weight: Floats
    square: Floats  # the sum of the squares of the weights

    @staticmethod
    def of(tally: Tally, series: Sequence[int]) -> "Confusion":
        own = np.isin(keys.series(tally.keys), series)
        tally = Tally(tally.keys[own], tally.counts[own]).without_bins()
        cells = tally.only(Kind.OUTCOME).at_least_zero()
        weight, square = (weighted(tally, power).at(cells.keys) for power in (1, 2))
        return Confusion(keys.predicted(cells.keys), keys.truth(cells.keys), cells.counts, weight, square)


class Estimate(NamedTuple):
    """A model's metric is None where it is undefined. The bounds are on the candidate less the baseline."""

    baseline: float | None
    candidate: float | None
    lower: float = -1.0
    upper: float = 1.0

    @property
    def difference(self) -> float | None:
        return None if self.baseline is None or self.candidate is None else self.candidate - self.baseline

    def verdict(self, margin: float) -> Verdict:
        if self.lower > -margin:
            return "pass"
        return "worse" if self.upper < -margin else "inconclusive"


class _Linearised(NamedTuple):
    value: float
    influence: Floats  # for each row, how far one more unit of weight there would move the value
    swing: Floats  # for each group of classes, the most that one outcome could move it
    classes: frozenset[int]  # those that the value is a mean over


def estimate_difference(
    baseline: Confusion,
    candidate: Confusion,
    task: LabelSpace,
    metric: str,
    *,
    products: Floats | None = None,
    sequence_alpha: float | None = None,
) -> Estimate:
    """With `products`, row i of both holds the same ids, and `products[i]` sums their two weights' products.

    The bounds are 95% bounds for one look. With `sequence_alpha` they are a confidence sequence: that is the
    chance that they ever miss, however often they are computed while outcomes accumulate.
    """
    old, new = _linearise(baseline, task, metric), _linearise(candidate, task, metric)
    if old is None or new is None:
        return Estimate(old.value if old else None, new.value if new else None)

    def by_group(cells: Confusion, terms: Floats) -> Floats:
        return np.bincount(cells.truth >> task.group_bits, terms, len(old.swing)).astype(np.float64)

    variance = by_group(baseline, baseline.square * old.influence**2)
    variance += by_group(candidate, candidate.square * new.influence**2)
    if products is not None:
        variance -= 2 * by_group(baseline, products * old.influence * new.influence)
    z = Z_95
    if sequence_alpha is not None:
        z = _mixture_boundary(1 / float((old.swing + new.swing).sum()), sequence_alpha)
    # Each group's reach solves reach² = z² (variance + reach * swing). The classes of a multi-label task
    # share their ids, so their reaches are added, which holds however they are correlated.
    half = z**2 * np.maximum(old.swing, new.swing) / 2
    reach = float((half + np.sqrt(z**2 * variance.clip(0) + half**2)).sum())
    # A class that only one model has met could have any value in the other's mean.
    reach += len(old.classes ^ new.classes) / len(old.classes | new.classes)
    difference = new.value - old.value
    return Estimate(old.value, new.value, max(difference - reach, -1.0), min(difference + reach, 1.0))


def _mixture_boundary(trials: float, alpha: float) -> float:
    """Robbins' normal mixture, in standard errors."""
    return math.sqrt((1 + _PRIOR_TRIALS / trials) * math.log((1 + trials / _PRIOR_TRIALS) / alpha**2))


def _linearise(cells: Confusion, task: LabelSpace, metric: str) -> _Linearised | None:
    weighs = cells.weight > 0
    if not weighs.any():
        return None
    heaviest = float((cells.square[weighs] / cells.weight[weighs]).max())
    if metric != "accuracy":
        return _mean_over_classes(cells, task, metric, heaviest)
    right, total = cells.predicted == cells.truth, float(cells.weight.sum())
    value, swing = float(cells.weight[right].sum()) / total, np.zeros(_groups(task))
    swing[np.array(task.reported) >> task.group_bits] = heaviest / total
    return _Linearised(value, (right - value) / total, swing, frozenset(task.reported))


def _mean_over_classes(
    cells: Confusion, task: LabelSpace, metric: str, heaviest: float
) -> _Linearised | None:
    """As the report's macro average: over the classes that occur, with an undefined metric taken as 0."""
    size, right = _groups(task) << task.group_bits, cells.predicted == cells.truth
    tp = np.bincount(cells.truth, cells.weight * right, size)
    fp = np.bincount(cells.predicted, cells.weight * ~right, size)
    fn = np.bincount(cells.truth, cells.weight * ~right, size)
    occurs = np.isin(np.arange(size), task.reported) & (tp + fp + fn > 0)
    per_tp, per_fp, per_fn = _DENOMINATOR[metric]
    whole = per_tp * tp + per_fp * fp + per_fn * fn
    if not occurs.any() or (task.binary and metric == "recall" and not whole[1]):
        return None
    share = occurs / occurs.sum()
    whole = np.where(whole > 0, whole, heaviest)
    values, slope = per_tp * tp / whole, share / whole
    gain, loss = per_tp * (1 - values) * slope, values * slope
    influence = np.where(
        right, gain[cells.truth], -per_fp * loss[cells.predicted] - per_fn * loss[cells.truth]
    )
    # A mistake moves at most two classes of a group: the predicted one and the true one.
    swings = np.sort(((gain + loss) * heaviest).reshape(_groups(task), -1))
    classes = frozenset(np.flatnonzero(occurs).tolist())
    return _Linearised(float(values @ share), influence, swings[:, -2:].sum(axis=1), classes)


def _groups(task: LabelSpace) -> int:
    return ((len(task.names) - 1) >> task.group_bits) + 1
