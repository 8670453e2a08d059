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
    asked: float  # its predictions, with those that were rejected for their class or score
    failed: float  # those among them that named none of the task's classes

    @staticmethod
    def of(tally: Tally, space: LabelSpace) -> "Side":
        cells, size = Cells.of(tally), len(space.names)
        predictions = tally.only(Kind.PREDICTION, Kind.UNLABELLED, Kind.LABELLED)
        labelled = np.bincount(cells.predicted, cells.outcomes, size).astype(np.float64)
        made = np.maximum(np.bincount(keys.predicted(predictions.keys), predictions.counts, size), labelled)
        rejected, unanswered = (tally.only(kind).counts.sum() for kind in (Kind.UNUSABLE, Kind.UNANSWERED))
        groups = len(space.reported) if space.multilabel else 1
        failed = unanswered / groups if space.other is None else made[space.other]
        return Side(cells, made, labelled, made.sum() / groups + rejected, failed + rejected)

    @property
    def failure_rate(self) -> float:
        return self.failed / max(self.asked, 1)

    @property
    def fully_labelled(self) -> bool:
        mistakes = self.cells.outcomes[self.cells.predicted != self.cells.truth].sum()
        return bool((self.made - self.labelled).sum() <= _NEGLIGIBLE * mistakes)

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
