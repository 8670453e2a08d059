"""Confusion matrices, and the metrics and bounds that follow from them.

Counts are summed first and divided last, and what is undefined is None. An outcome without a weight weighs 1,
so nothing here asks whether a task has weights.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Tally
from monitor.engine.counts.weights import weighted
from monitor.events import Floats, Ints, Mask

METRICS = ("precision", "recall", "f1", "accuracy")
Z_95 = 1.959963984540054
_TINY, _LEAST = 1e-12, 1e-100
_CLEARLY_MORE = 1.25


class Counts(NamedTuple):
    """One class against the rest. The four numbers are outcomes, or sums of a power of their weights."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0

    @property
    def occurs(self) -> bool:
        return self.tp + self.fp + self.fn > 0

    @property
    def precision(self) -> float | None:
        """A model that flags nothing while positives exist scores 0, so that it cannot look healthy."""
        return (ratio(self.tp, self.tp + self.fp) or 0.0) if self.occurs else None

    @property
    def recall(self) -> float | None:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> float | None:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def accuracy(self) -> float | None:
        return ratio(self.tp + self.tn, sum(self))

    def successes_and_failures(self, metric: str) -> tuple[int, int]:
        """Each metric is a share of successes. F1 is not, but rises with TP / (TP + FP + FN)."""
        if metric == "accuracy":
            return self.tp + self.tn, self.fp + self.fn
        return self.tp, self.fp * (metric != "recall") + self.fn * (metric != "precision")

    def trials(self, metric: str) -> int:
        return sum(self.successes_and_failures(metric))


class ConfusionMatrix(NamedTuple):
    """One class against the rest: the outcomes, the sums of their weights, and the sums of the squares.

    Its metrics are weighted, and equal scikit-learn's with `sample_weight`. The squares only size the bounds.
    """

    counts: Counts = Counts()
    sums: Counts = Counts()
    squares: Counts = Counts()

    @staticmethod
    def unweighted(counts: Counts) -> "ConfusionMatrix":
        return ConfusionMatrix(counts, counts, counts)

    def value(self, metric: str) -> float | None:
        value: float | None = getattr(self.sums, metric)
        return value

    def bounds(self, metric: str) -> tuple[float, float] | None:
        """The 95% Wilson interval, on as many unweighted trials as would tell as much."""
        if self.value(metric) is None:
            return None
        successes, failures = self.sums.successes_and_failures(metric)
        if self.squares == self.sums:
            low, high = wilson(successes, successes + failures)
        else:
            trials = self._effective_trials(metric)
            low, high = wilson((ratio(successes, successes + failures) or 0) * trials, trials)
        return (2 * low / (1 + low), 2 * high / (1 + high)) if metric == "f1" else (low, high)

    def _effective_trials(self, metric: str) -> float:
        sums, squares = (np.array(part.successes_and_failures(metric)) for part in (self.sums, self.squares))
        trials = float(effective_size(sums, squares))
        if metric in ("recall", "f1") and not self.counts.fn and self.sums.tn:
            # No missed positive was sampled. One would have weighed as the other unflagged cases do.
            as_unflagged = float(sums.sum()) * self.sums.tn / max(self.squares.tn, _LEAST)
            if 2 * as_unflagged < trials:
                return as_unflagged
        return trials


class ClassMatrices(dict[int, ConfusionMatrix]):
    """One series' matrix for each class that was predicted or true. Any other has only true negatives."""

    def __init__(self, group_bits: int = 0) -> None:
        self._group_bits = group_bits
        self.totals: dict[int, Sequence[int]] = {}  # by group of classes: outcomes, weights and squares

    def __missing__(self, index: int) -> ConfusionMatrix:
        totals = self.totals.get(index >> self._group_bits, ())
        return ConfusionMatrix(*(Counts(tn=total) for total in totals))


class Cells(NamedTuple):
    """Full confusion matrices as columns, with a row for each series, predicted class and true class."""

    series: Ints
    predicted: Ints
    truth: Ints
    outcomes: Ints
    weight: Floats
    square: Floats

    @staticmethod
    def of(tally: Tally) -> "Cells":
        """In the order of their series."""
        tally = tally.without_bins()
        counted = tally.only(Kind.OUTCOME).at_least_zero()
        sums = [counted.counts, counted.counts]
        if tally.only(Kind.WEIGHT, Kind.SQUARE):
            sums = [weighted(tally, power).at(counted.keys) for power in (1, 2)]
        key = counted.keys
        return Cells(keys.series(key), keys.predicted(key), keys.truth(key), counted.counts, *sums)

    def take(self, rows: Mask | slice) -> "Cells":
        return Cells._make(column[rows] for column in self)

    def of_series(self, number: int) -> "Cells":
        return self.take(slice(*self.series.searchsorted([number, number + 1])))

    def cases(self, space: LabelSpace) -> int:
        """An outcome of a multi-label task has a cell for each class, and counts once."""
        first_group = space.reported[0] >> space.group_bits
        return int(self.outcomes[self.truth >> space.group_bits == first_group].sum())

    def one_vs_rest(self, space: LabelSpace) -> defaultdict[int, ClassMatrices]:
        """By series. One that has no outcomes reads as empty."""
        # Each cell counts for two classes: the one that was predicted, and the true one.
        both = keys.pack(Kind.OUTCOME, self.series, np.stack([self.predicted, self.truth]))
        classes, (as_predicted, as_truth) = np.unique(both, return_inverse=True)
        series, indexes = keys.series(classes), keys.predicted(classes)
        groups = indexes >> space.group_bits
        _, group_of = np.unique(keys.pack(Kind.OUTCOME, series, groups), return_inverse=True)
        right = self.predicted == self.truth

        def counted(
            column: Ints | Floats, any_negatives: Mask | bool = True
        ) -> tuple[list[Counts], list[int]]:
            tp, fp, fn, in_group = np.zeros((4, len(classes)), column.dtype)
            np.add.at(tp, as_truth, column * right)
            np.add.at(fp, as_predicted, column * ~right)
            np.add.at(fn, as_truth, column * ~right)
            np.add.at(in_group, group_of, tp + fn)
            total = in_group[group_of]
            tn = np.maximum(total - tp - fp - fn, 0) * any_negatives
            return list(map(Counts, tp.tolist(), fp.tolist(), fn.tolist(), tn.tolist())), total.tolist()

        layers = [counted(self.outcomes)] * 3
        if not np.array_equal(self.square, self.outcomes) or not np.array_equal(self.weight, self.outcomes):
            # Where there is no true negative, the subtraction would leave a rounding error.
            any_negatives = np.array([counts.tn > 0 for counts in layers[0][0]], bool)
            layers[1:] = counted(self.weight, any_negatives), counted(self.square, any_negatives)
        matrices = map(ConfusionMatrix, *(counts for counts, _ in layers))
        totals = zip(*(total for _, total in layers), strict=True)
        found: defaultdict[int, ClassMatrices] = defaultdict(lambda: ClassMatrices(space.group_bits))
        for number, index, matrix, total in zip(
            series.tolist(), indexes.tolist(), matrices, totals, strict=True
        ):
            found[number][index] = matrix
            found[number].totals[index >> space.group_bits] = total
        return found


class Average(NamedTuple):
    precision: float
    recall: float
    f1: float


def averages(classes: Iterable[ConfusionMatrix]) -> dict[str, Average]:
    """As scikit-learn's defaults: over the classes that occur, with an undefined metric taken as 0."""
    present = [matrix.sums for matrix in classes if matrix.counts.occurs]
    if not present:
        return {}
    values = np.array([_defined(counts) for counts in present])
    support = [counts.tp + counts.fn for counts in present]
    return {
        "macro": Average(*values.mean(axis=0).tolist()),
        "micro": _defined(Counts(*map(sum, zip(*present, strict=True)))),
        "weighted": Average(*np.average(values, axis=0, weights=support if any(support) else None).tolist()),
    }


def _defined(counts: Counts) -> Average:
    return Average(counts.precision or 0.0, counts.recall or 0.0, counts.f1 or 0.0)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson(successes: float, trials: float, z: float = Z_95) -> tuple[float, float]:
    if not trials:
        return 0.0, 1.0
    middle = (successes + z**2 / 2) / (trials + z**2)
    reach = z * math.sqrt(max(successes * (trials - successes), 0) / trials + z**2 / 4) / (trials + z**2)
    return (middle - reach if successes else 0.0), (middle + reach if successes < trials else 1.0)


def effective_size(sums: Floats, squares: Floats) -> Floats:
    """How many unweighted trials tell as much. The first axis of each is successes, then failures.

    It is Kish's (Σw)² / Σw², unless the two sides weigh so differently that this is clearly too many, as
    when flagged cases are sampled more often. It then follows the variance of the weighted share.
    """
    kish = squares.sum(axis=0)
    # A side with no weight may be left with a rounding error of the other's.
    seen = sums > _TINY * sums.sum(axis=0)
    by_side = seen * squares * sums[::-1] / np.maximum(sums, _LEAST)
    few_cases = 1 + 2 * squares / np.maximum(sums**2, _LEAST)  # such a side may be short of some
    spread = np.where(by_side.sum(axis=0) > _CLEARLY_MORE * kish, (by_side * few_cases).sum(axis=0), kish)
    size: Floats = np.where(spread > 0, sums.sum(axis=0) ** 2 / np.maximum(spread, _LEAST), 0)
    return size


def log_likelihood_ratio(share: Floats, null: Floats) -> Floats:
    """How much better its own share explains a trial than the null share does."""
    share, null = np.clip(share, _TINY, 1 - _TINY), np.clip(null, _TINY, 1 - _TINY)
    ratio: Floats = share * np.log(share / null) + (1 - share) * np.log((1 - share) / (1 - null))
    return ratio
