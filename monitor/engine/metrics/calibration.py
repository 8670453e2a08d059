"""Whether a score is the chance that it claims to be: the share of positives in each tenth of the scores."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.engine.metrics.confusion import ratio
from monitor.events import Floats

BINS = 10
# As scikit-learn's, to the last bit. A score on an edge belongs to the bin below.
_INNER_EDGES = np.linspace(0, 1, BINS + 1)[1:-1]


class Bin(NamedTuple):
    score: float  # the mean
    positive_rate: float
    outcomes: int
    weight: float


@dataclass(slots=True)
class Calibration:
    """Sums by bin, to which outcomes may be added in any order."""

    _sums: Floats = field(default_factory=lambda: np.zeros((4, BINS)))
    _squared_errors: float = 0

    def add(
        self, score: Floats, positive: NDArray[Any], negative: NDArray[Any], outcomes: NDArray[Any]
    ) -> None:
        """At each score: the weights of the positives and negatives, and how many outcomes they are."""
        bins, weight = _INNER_EDGES.searchsorted(score), positive + negative
        self._sums += [np.bincount(bins, each, BINS) for each in (weight * score, positive, outcomes, weight)]
        self._squared_errors += float((positive * (1 - score) ** 2 + negative * score**2).sum())

    @property
    def bins(self) -> list[Bin]:
        """Those with no weight are left out."""
        return [
            Bin(scores / weight, positive / weight, round(outcomes), weight)
            for scores, positive, outcomes, weight in self._sums.T.tolist()
            if weight > 0
        ]

    @property
    def expected_error(self) -> float | None:
        """The mean gap between a bin's score and its positive rate, by the bins' weights."""
        scores, positive, _, weight = self._sums
        return ratio(float(np.abs(scores - positive).sum()), float(weight.sum()))

    @property
    def brier_score(self) -> float | None:
        *_, weight = self._sums
        return ratio(self._squared_errors, float(weight.sum()))
