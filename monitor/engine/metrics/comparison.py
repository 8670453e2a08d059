"""Sets models side by side: the ranking by F1, and the difference between two in one metric, with a verdict.

The variance comes from the delta method. Alone it is far too small when mistakes or disagreements are few, so
the bounds are built as Wilson's are: they use the variance that there would be if the bound were the truth.
"""

import math
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.metrics.confusion import Z_95, Cells, ClassMatrices, wilson
from monitor.events import Floats

Verdict = Literal["pass", "worse", "inconclusive"]

ALPHA = 0.05  # for both bounds together
MIN_TO_RANK = 30  # outcomes that F1 depends on
_PRIOR_TRIALS = 500  # the confidence sequence is tightest at about eight times as many
# What a true positive, a false positive and a false negative add to each metric's denominator.
_DENOMINATOR = {"precision": (1, 1, 0), "recall": (1, 0, 1), "f1": (2, 1, 1)}


class Standing(NamedTuple):
    """A model's F1, or macro F1, with 95% bounds. `majority_accuracy` is that of always guessing alike."""

    f1: float
    lower: float
    upper: float
    outcomes: int
    accuracy: float
    majority_accuracy: float
    enough: bool  # outcomes to be ranked


def standing_of(classes: ClassMatrices, cells: Cells, series: int, space: LabelSpace) -> Standing | None:
    """`classes` are those of one series among the `cells`. None where its F1 is undefined."""
    if space.binary:
        f1, bounds = classes[1].value("f1"), classes[1].bounds("f1")
    else:
        f1, bounds = _macro_f1(classes, cells.of_series(series), space)
    if f1 is None or bounds is None:
        return None
    commonest: dict[int, float] = {}
    # Two classes that are not listed may differ, so they are never a hit.
    listed = {index: matrix.sums for index, matrix in classes.items() if index != space.other}
    for index, sums in listed.items():
        group = index >> space.group_bits
        commonest[group] = max(commonest.get(group, 0), sums.tp + sums.fn)
    total = sum(weight for _, weight, _ in classes.totals.values())
    accuracy = sum(sums.tp for sums in listed.values()) / total
    outcomes = decisive = sum(classes[0].counts)
    if space.paired:
        decisive = sum(classes[index].counts.trials("f1") for index in space.reported)
    return Standing(f1, *bounds, outcomes, accuracy, sum(commonest.values()) / total, decisive >= MIN_TO_RANK)


def _macro_f1(
    classes: ClassMatrices, cells: Cells, space: LabelSpace
) -> tuple[float | None, tuple[float, float] | None]:
    present = {
        i: matrix.sums for i, matrix in classes.items() if space.has_figures(i) and matrix.counts.occurs
    }
    squares = float(cells.square.sum())
    if not present or not squares:
        return None, None
    f1, slope = np.zeros((2, max(classes) + 1))
    for index, sums in present.items():
        if sums.occurs:
            f1[index], slope[index] = sums.f1, 1 / (2 * sums.tp + sums.fp + sums.fn)
    # Each mistake moves two classes at once.
    gain = 2 * (cells.predicted == cells.truth) * slope[cells.truth]
    influence = gain - (f1 * slope)[cells.predicted] - (f1 * slope)[cells.truth]
    macro = float(f1.sum()) / len(present)
    reach = Z_95 * math.sqrt(cells.square @ influence**2) / len(present)
    outcomes = float(cells.weight.sum()) ** 2 / squares
    low, high = wilson(macro * outcomes, outcomes)
    return macro, (max(0.0, min(macro - reach, low)), min(1.0, max(macro + reach, high)))


def separated(better: Standing, worse: Standing) -> bool:
    """Newcombe's test. It takes the samples as independent, so it is cautious about models that share one."""
    return better.f1 - worse.f1 > math.hypot(better.f1 - better.lower, worse.upper - worse.f1)


class Difference(NamedTuple):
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
    baseline: Cells,
    candidate: Cells,
    space: LabelSpace,
    metric: str,
    *,
    products: Floats | None = None,
    sequence_alpha: float | None = None,
    among: int = 1,
) -> Difference:
    """With `products`, row i of both holds the same ids, and `products[i]` sums their two weights' products.

    The bounds are 95% bounds for one look. With `sequence_alpha` they are a confidence sequence: that is the
    chance that they ever miss, however often they are computed while outcomes accumulate.

    Any one of `among` differences can make the verdict `worse`, so their upper bounds share that chance.
    A `pass` needs all of them, so the lower bounds need not.
    """
    old, new = _linearise(baseline, space, metric), _linearise(candidate, space, metric)
    if old is None or new is None:
        return Difference(old.value if old else None, new.value if new else None)

    def by_group(cells: Cells, terms: Floats) -> Floats:
        return np.bincount(cells.truth >> space.group_bits, terms, len(old.swing)).astype(np.float64)

    variance = by_group(baseline, baseline.square * old.influence**2)
    variance += by_group(candidate, candidate.square * new.influence**2)
    if products is not None:
        variance -= 2 * by_group(baseline, products * old.influence * new.influence)

    def reach(tests: int) -> float:
        z = NormalDist().inv_cdf(1 - ALPHA / 2 / tests)
        if sequence_alpha is not None:
            z = _mixture_boundary(1 / float((old.swing + new.swing).sum()), sequence_alpha / tests)
        # Each group's reach solves reach² = z² (variance + reach * swing). The classes of a multi-label task
        # share their ids, so their reaches are added, which holds however they are correlated.
        half = z**2 * np.maximum(old.swing, new.swing) / 2
        by_chance = float((half + np.sqrt(z**2 * variance.clip(0) + half**2)).sum())
        # A class that only one model has met could have any value in the other's mean.
        return by_chance + len(old.classes ^ new.classes) / len(old.classes | new.classes)

    difference = new.value - old.value
    lower, upper = difference - reach(1), difference + reach(among)
    return Difference(old.value, new.value, max(lower, -1.0), min(upper, 1.0))


def _mixture_boundary(trials: float, alpha: float) -> float:
    """Robbins' normal mixture, in standard errors."""
    return math.sqrt((1 + _PRIOR_TRIALS / trials) * math.log((1 + trials / _PRIOR_TRIALS) / alpha**2))


def _linearise(cells: Cells, space: LabelSpace, metric: str) -> _Linearised | None:
    weighs = cells.weight > 0
    if not weighs.any():
        return None
    heaviest = float((cells.square[weighs] / cells.weight[weighs]).max())
    if metric != "accuracy":
        return _mean_over_classes(cells, space, metric, heaviest)
    right, total = (cells.predicted == cells.truth) & (cells.truth != space.other), float(cells.weight.sum())
    value, swing = float(cells.weight[right].sum()) / total, np.zeros(_groups(space))
    swing[np.array(space.reported) >> space.group_bits] = heaviest / total
    return _Linearised(value, (right - value) / total, swing, frozenset(space.reported))


def _mean_over_classes(cells: Cells, space: LabelSpace, metric: str, heaviest: float) -> _Linearised | None:
    """As the report's macro average: over the classes that occur, with an undefined metric taken as 0."""
    size, right = _groups(space) << space.group_bits, cells.predicted == cells.truth
    tp = np.bincount(cells.truth, cells.weight * right, size)
    fp = np.bincount(cells.predicted, cells.weight * ~right, size)
    fn = np.bincount(cells.truth, cells.weight * ~right, size)
    occurs = np.isin(np.arange(size), space.reported) & (tp + fp + fn > 0)
    per_tp, per_fp, per_fn = _DENOMINATOR[metric]
    whole = per_tp * tp + per_fp * fp + per_fn * fn
    if not occurs.any() or (space.binary and metric == "recall" and not whole[1]):
        return None
    share = occurs / occurs.sum()
    whole = np.where(whole > 0, whole, heaviest)
    values, slope = per_tp * tp / whole, share / whole
    gain, loss = per_tp * (1 - values) * slope, values * slope
    influence = np.where(
        right, gain[cells.truth], -per_fp * loss[cells.predicted] - per_fn * loss[cells.truth]
    )
    # A mistake moves at most two classes of a group: the predicted one and the true one.
    swings = np.sort(((gain + loss) * heaviest).reshape(_groups(space), -1))
    classes = frozenset(np.flatnonzero(occurs).tolist())
    return _Linearised(float(values @ share), influence, swings[:, -2:].sum(axis=1), classes)


def _groups(space: LabelSpace) -> int:
    return ((len(space.names) - 1) >> space.group_bits) + 1
