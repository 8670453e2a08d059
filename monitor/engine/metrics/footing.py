"""Puts two models on an equal footing, although labels come late, or only for a sample."""

from typing import NamedTuple

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.confusion import Cells
from monitor.events import Floats

_NEGLIGIBLE = 0.02  # predictions for each mistake: too few to matter, even if all are wrong
_CLEARLY = 4  # standard deviations by which a class's number of labels is off an even share
_NOTABLY = 0.1  # and the least part of that share


class Side(NamedTuple):
    """One model's outcomes, and by predicted class how many predictions it made and how many have a truth."""

    cells: Cells
    made: Floats
    labelled: Floats
    unusable: int  # further predictions, which had no usable class

    @staticmethod
    def of(tally: Tally, space: LabelSpace) -> "Side":
        cells, size = Cells.of(tally), len(space.names)
        predictions = tally.only(Kind.PREDICTION, Kind.UNLABELLED, Kind.LABELLED)
        made = np.bincount(keys.predicted(predictions.keys), predictions.counts, size)
        labelled = np.bincount(cells.predicted, cells.outcomes, size).astype(np.float64)
        return Side(cells, np.maximum(made, labelled), labelled, int(tally.only(Kind.UNUSABLE).counts.sum()))

    @property
    def fully_labelled(self) -> bool:
        return self.negligible((self.made - self.labelled).sum())

    def negligible(self, predictions: float) -> bool:
        mistakes = self.cells.outcomes[self.cells.predicted != self.cells.truth].sum()
        return bool(predictions <= _NEGLIGIBLE * mistakes)

    @property
    def uneven(self) -> bool:
        """Whether a prediction's chance of a label clearly depends on its class."""
        coverage = self.labelled.sum() / max(self.made.sum(), 1)
        even = self.made * coverage
        noise = _CLEARLY * np.sqrt(even * (1 - coverage) + 1)
        return bool((np.abs(self.labelled - even) > np.maximum(noise, _NOTABLY * even)).any())

    def sampled_unlike(self, other: "Side") -> bool:
        """Whether some predicted class clearly gets labels more often under one of the two models."""
        coverage = (self.labelled + other.labelled) / np.maximum(self.made + other.made, 1)
        size = self.made * other.made / np.maximum(self.made + other.made, 1)
        surplus = self.labelled - self.made * coverage
        return bool((np.abs(surplus) > _CLEARLY * np.sqrt(size * coverage * (1 - coverage) + 1)).any())

    @property
    def stands_for(self) -> Floats:
        """By predicted class, the predictions that there are for each label."""
        return self.made / np.maximum(self.labelled, 1)

    @property
    def unreviewed(self) -> list[int]:
        """The predicted classes that have no label, though an even share would be many."""
        even = self.made * self.labelled.sum() / max(self.made.sum(), 1)
        return list(map(int, np.flatnonzero((self.labelled == 0) & (even > _CLEARLY**2))))


class Matched(NamedTuple):
    """The outcomes to compare. With `products`, they are pairs, as `estimate_difference` takes them."""

    baseline: Cells
    candidate: Cells
    products: Floats | None = None

    def of_series(self, number: int) -> "Matched":
        assert self.products is not None
        rows = self.baseline.series == number
        return Matched(self.baseline.take(rows), self.candidate.take(rows), self.products[rows])

    def reweighed(self, baseline: Side, candidate: Side) -> "Matched":
        """Each label stands for its share of its predicted class. A pair goes by the baseline's class."""
        old = baseline.stands_for[self.baseline.predicted]
        new = candidate.stands_for[self.candidate.predicted] if self.products is None else old
        products = None if self.products is None else self.products * old**2
        return Matched(_scaled(self.baseline, old), _scaled(self.candidate, new), products)

    def with_unusable(self, baseline: Side, candidate: Side, space: LabelSpace) -> "Matched":
        """Adds a mistake for each prediction that had no usable class."""
        old = _as_mistakes(baseline, self.baseline, self.candidate, space)
        new = _as_mistakes(candidate, self.candidate, self.baseline, space)
        if self.products is None:
            return Matched(_stacked(self.baseline, old), _stacked(self.candidate, new))
        # They are in no pair, so the other model has an empty row beside each.
        return Matched(
            _stacked(self.baseline, old, _scaled(new, 0 * new.weight)),
            _stacked(self.candidate, _scaled(old, 0 * old.weight), new),
            np.append(self.products, np.zeros(len(old.truth) + len(new.truth))),
        )


def _as_mistakes(side: Side, own: Cells, other: Cells, space: LabelSpace) -> Cells:
    """The join never saw them, so their true classes are inferred from those that the other model met."""
    if not side.unusable or not other.weight.any():
        return own.take(slice(0))
    size, groups = len(space.names), len(space.reported) if space.multilabel else 1
    mine, my_square, theirs, their_square = (
        np.bincount(cells.truth, column, size)
        for cells in (own, other)
        for column in (cells.weight, cells.square)
    )
    each = mine.sum() / side.made.sum() if mine.any() else 1.0  # the weight of one prediction
    total, scale = side.unusable * each * groups, mine.sum() / theirs.sum()
    weight = theirs
    # A model that fails mostly on one class is left with clearly too few of that class.
    if (theirs * scale - mine > _CLEARLY * np.sqrt(my_square + their_square * scale**2)).any():
        weight = (theirs * (scale + total / theirs.sum()) - mine).clip(0)
    truth = np.flatnonzero(weight)
    weight = weight[truth] * total / weight.sum()
    predicted = truth ^ 1 if space.other is None else np.full(len(truth), space.other)
    if space.other is not None:  # a mistake, even where the truth is unlisted too
        predicted[truth == space.other] = space.reported[0]
    none = np.zeros_like(truth)
    return Cells(none, predicted, truth, none, weight, weight * each)


def _stacked(*parts: Cells) -> Cells:
    return Cells._make(map(np.concatenate, zip(*parts, strict=True)))


def _scaled(cells: Cells, factor: Floats) -> Cells:
    return cells._replace(weight=cells.weight * factor, square=cells.square * factor**2)


def unseen_mistakes(sides: tuple[Side, Side], space: LabelSpace, metric: str) -> str | None:
    """Names a kind of mistake that the metric depends on, if no label has shown one for either model."""
    wrong = np.concatenate([side.cells.predicted[side.cells.predicted != side.cells.truth] for side in sides])
    if not space.paired:
        return None if len(wrong) else "mistake"
    if metric != "recall" and not (wrong & 1).any():
        return "false positive"
    return "false negative" if metric != "precision" and (wrong & 1).all() else None
