"""Precision, recall, F1 and accuracy, and ranking by F1.

Counts are summed first and divided last, and what is undefined is None.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Tally
from monitor.engine.counts.weights import weighted
from monitor.events import Floats, Ints, Mask

FIGURES = ("precision", "recall", "f1", "accuracy")
Z_95 = 1.959963984540054
_TINY, _LEAST = 1e-12, 1e-100
_CLEARLY_MORE = 1.25


class Counts(NamedTuple):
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

    def trials(self, figure: str) -> int:
        return self.tp + self.fp * (figure != "recall") + self.fn * (figure != "precision")

    @property
    def counts(self) -> "Counts":
        return self

    @property
    def sums(self) -> "Counts":
        return self

    def hits_and_misses(self, figure: str) -> tuple[int, int]:
        if figure == "accuracy":
            return self.tp + self.tn, self.fp + self.fn
        return self.tp, self.fp * (figure != "recall") + self.fn * (figure != "precision")

    def bounds(self, figure: str) -> tuple[float, float] | None:
        hits, misses = self.hits_and_misses(figure)
        return None if getattr(self, figure) is None else _bounds(figure, hits, hits + misses)


class Weighed(NamedTuple):
    """Counts, with the sums of their weights and of the squares of those. Its figures are weighted."""

    counts: Counts
    sums: Counts
    squares: Counts

    @property
    def precision(self) -> float | None:
        return self.sums.precision

    @property
    def recall(self) -> float | None:
        return self.sums.recall

    @property
    def f1(self) -> float | None:
        return self.sums.f1

    @property
    def accuracy(self) -> float | None:
        return self.sums.accuracy

    def bounds(self, figure: str) -> tuple[float, float] | None:
        hits, misses = self.sums.hits_and_misses(figure)
        size = float(effective_size(np.array([hits, misses]), np.array(self.squares.hits_and_misses(figure))))
        share = ratio(hits, hits + misses) or 0
        if figure in ("recall", "f1") and not self.counts.fn and self.sums.tn:
            # No missed positive was sampled. One would have weighed as the other unflagged cases do.
            as_unflagged = (hits + misses) * self.sums.tn / max(self.squares.tn, _LEAST)
            size = as_unflagged if 2 * as_unflagged < size else size
        return None if getattr(self, figure) is None else _bounds(figure, share * size, size)


Figures = Counts | Weighed


def _bounds(figure: str, hits: float, trials: float) -> tuple[float, float]:
    """The 95% Wilson interval. F1 takes it from TP / (TP + FP + FN), of which it is a rising function."""
    low, high = wilson(hits, trials)
    return (2 * low / (1 + low), 2 * high / (1 + high)) if figure == "f1" else (low, high)


def effective_size(sums: Floats, squares: Floats) -> Floats:
    """How many unweighted trials tell as much. The first axis of each is hits, then misses.

    It is Kish's (Σw)² / Σw², unless hits and misses weigh so differently that this is clearly too many, as
    when flagged cases are sampled more often. It then follows the variance of the weighted share.
    """
    kish = squares.sum(axis=0)
    # A side with no weight may be left with a rounding error of the other's.
    seen = sums > _TINY * sums.sum(axis=0)
    by_side = seen * squares * sums[::-1] / np.maximum(sums, _LEAST)
    doubt = 1 + 2 * squares / np.maximum(sums**2, _LEAST)  # a side with few cases may be short of some
    spread = np.where(by_side.sum(axis=0) > _CLEARLY_MORE * kish, (by_side * doubt).sum(axis=0), kish)
    size: Floats = np.where(spread > 0, sums.sum(axis=0) ** 2 / np.maximum(spread, _LEAST), 0)
    return size


class Average(NamedTuple):
    precision: float
    recall: float
    f1: float


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson(hits: float, trials: float) -> tuple[float, float]:
    if not trials:
        return 0.0, 1.0
    middle = (hits + Z_95**2 / 2) / (trials + Z_95**2)
    reach = Z_95 * math.sqrt(max(hits * (trials - hits), 0) / trials + Z_95**2 / 4) / (trials + Z_95**2)
    return (middle - reach if hits else 0.0), (middle + reach if hits < trials else 1.0)


def log_likelihood_ratio(share: Floats, null: Floats) -> Floats:
    """How much better its own share explains a trial than the null share does."""
    share, null = np.clip(share, _TINY, 1 - _TINY), np.clip(null, _TINY, 1 - _TINY)
    ratio: Floats = share * np.log(share / null) + (1 - share) * np.log((1 - share) / (1 - null))
    return ratio


class ClassFigures(Protocol):
    """One series' figures. Iterating gives the classes that occur; any other has only true negatives."""

    def __getitem__(self, index: int, /) -> Figures: ...
    def __iter__(self) -> Iterator[int]: ...


class ClassCounts(dict[int, Counts]):
    def __init__(self, group_bits: int = 0) -> None:
        self.group_bits = group_bits
        self.outcomes: defaultdict[int, int] = defaultdict(int)  # by group

    def __missing__(self, index: int) -> Counts:
        return Counts(tn=self.outcomes.get(index >> self.group_bits, 0))


@dataclass(frozen=True)
class _ClassSums:
    layers: Sequence[ClassCounts]  # as in `Weighed`

    def __getitem__(self, index: int) -> Weighed:
        return Weighed(*(layer[index] for layer in self.layers))

    def __iter__(self) -> Iterator[int]:
        return iter(self.layers[0])


def no_figures(*, weighted: bool) -> ClassFigures:
    return _ClassSums([ClassCounts()] * 3) if weighted else ClassCounts()


def one_vs_rest(tally: Tally, task: LabelSpace) -> dict[int, ClassCounts]:
    """For each series that has outcomes, the counts of each class."""
    return _one_vs_rest(tally.without_bins().only(Kind.OUTCOME), task.group_bits)


def weigh(tally: Tally, task: LabelSpace) -> dict[int, _ClassSums]:
    """The same, with weights."""
    counts, cells = one_vs_rest(tally, task), tally.without_bins()
    sums = [_one_vs_rest(weighted(cells, power), task.group_bits) for power in (1, 2)]
    return {n: _ClassSums([counts[n], *(each.get(n, ClassCounts()) for each in sums)]) for n in counts}


def _one_vs_rest(cells: Tally, bits: int) -> dict[int, ClassCounts]:
    series, predicted, truth = keys.series(cells.keys), keys.predicted(cells.keys), keys.truth(cells.keys)
    # Each cell counts for two classes: the one that was predicted, and the true one.
    owners, (as_predicted, as_truth) = np.unique(
        keys.pack(Kind.OUTCOME, series, np.stack([predicted, truth])), return_inverse=True
    )

    def summed(rows: Ints, which: Mask) -> list[Any]:
        sums = np.zeros(len(owners), cells.counts.dtype)
        np.add.at(sums, rows, cells.counts * which)
        return list(sums.tolist())

    right = predicted == truth
    counts = summed(as_truth, right), summed(as_predicted, ~right), summed(as_truth, ~right)
    rows = list(zip(keys.series(owners).tolist(), keys.predicted(owners).tolist(), *counts, strict=True))
    found: defaultdict[int, ClassCounts] = defaultdict(lambda: ClassCounts(bits))
    for number, index, tp, _, fn in rows:
        found[number].outcomes[index >> bits] += tp + fn
    for number, index, tp, fp, fn in rows:
        found[number][index] = Counts(
            tp, fp, fn, max(found[number].outcomes[index >> bits] - tp - fp - fn, 0)
        )
    return dict(found)


def averages(classes: Iterable[Figures]) -> dict[str, Average]:
    """As scikit-learn's defaults: over the classes that occur, with an undefined figure taken as 0."""
    present = [each.sums for each in classes if each.counts.occurs]
    if not present:
        return {}
    figures = np.array([_defined(counts) for counts in present])
    support = [counts.tp + counts.fn for counts in present]
    return {
        "macro": Average(*figures.mean(axis=0).tolist()),
        "micro": _defined(Counts(*map(sum, zip(*present, strict=True)))),
        "weighted": Average(*np.average(figures, axis=0, weights=support if any(support) else None).tolist()),
    }


def _defined(counts: Counts) -> Average:
    return Average(counts.precision or 0.0, counts.recall or 0.0, counts.f1 or 0.0)


class Cell(NamedTuple):
    predicted: int
    truth: int
    outcomes: int
    weight: float
    square: float


class Standing(NamedTuple):
    f1: float
    lower: float
    upper: float


def binary_standing(counts: Figures) -> Standing | None:
    bounds = counts.bounds("f1")
    return None if counts.f1 is None or bounds is None else Standing(counts.f1, *bounds)


def macro_standing(classes: Mapping[int, Figures], cells: Sequence[Cell]) -> Standing | None:
    """Bounds by the delta method, since each mistake moves two classes at once."""
    present = {index: each.sums for index, each in classes.items() if each.counts.occurs}
    squares = sum(cell.square for cell in cells)
    if not present or not squares:
        return None
    f1 = {index: sums.f1 or 0.0 for index, sums in present.items()}
    size = {index: 2 * sums.tp + sums.fp + sums.fn for index, sums in present.items()}

    def pull(index: int, gain: int) -> float:
        return (gain - f1[index]) / size[index] if size.get(index) else 0

    variance = sum(
        c.square * (pull(c.predicted, 2 * (c.predicted == c.truth)) + pull(c.truth, 0)) ** 2 for c in cells
    )
    macro, reach = sum(f1.values()) / len(present), Z_95 * math.sqrt(variance) / len(present)
    # With few or no mistakes that variance is far too small, so Wilson's interval sets a least width.
    outcomes = sum(cell.weight for cell in cells) ** 2 / squares
    low, high = wilson(macro * outcomes, outcomes)
    return Standing(macro, max(0.0, min(macro - reach, low)), min(1.0, max(macro + reach, high)))


def separated(better: Standing, worse: Standing) -> bool:
    """Newcombe's test. It takes the samples as independent, so it is cautious about models that share one."""
    return better.f1 - worse.f1 > math.hypot(better.f1 - better.lower, worse.upper - worse.f1)
