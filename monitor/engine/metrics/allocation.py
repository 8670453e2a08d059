"""How to spend a budget of reviews: Neyman's allocation over strata, and a draw that needs only one pass.

A stratum is one model's predictions of one class, in one band of scores, with one verdict of the proxy. These
are the estimator's own, so it needs no weights. A wrong guess at a stratum's mistakes costs precision in the
estimate, and never biases it.
"""

from typing import NamedTuple

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.arrays import NO_INTS
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind, Verdict
from monitor.events import Floats, Ints, Mask
from monitor.scores import BAND_COUNT, BAND_OF_BIN, EDGES, NO_SCORE

_EVEN_SHARE = 0.1  # of the budget, spent as a random sample would spend it
_RECALL_WEIGHT = 2  # misses hide among far more predictions than false flags do
# Guesses that stand until there are labels. The first two are shares of a random model's rate of mistakes.
_CONFIDENT_MISTAKES, _MOST_MISTAKES = 0.02, 0.25
_CAUGHT = 0.7  # the share of mistakes with which a proxy disagrees
_LOW_EDGES = EDGES[np.searchsorted(BAND_OF_BIN[1:], np.arange(BAND_COUNT))]
_BAND_SCORE = (_LOW_EDGES + np.append(_LOW_EDGES[1:], 1)) / 2


def stratum_keys(series: Ints, predicted: Ints, score_bin: Ints, proxy: Ints) -> Ints:
    """`proxy` is the class that a proxy label gives each prediction, and negative where there is none."""
    return keys.pack(Kind.OUTCOME, series, predicted, score_bin=keys.stratum(score_bin, predicted, proxy))


class StratumTotals(NamedTuple):
    """What is known of each stratum before its reviews are chosen, in the order of their keys."""

    key: Ints
    candidates: Floats  # how many predictions may be chosen
    labels: Floats
    weight: Floats  # of those labels
    wrong: Floats  # the weight of those that show a mistake

    @staticmethod
    def of_candidates(key: Ints) -> "StratumTotals":
        return _summed(key, np.ones(len(key)), *np.zeros((3, len(key))))

    @staticmethod
    def of_labels(key: Ints, wrong: Mask, weight: Floats) -> "StratumTotals":
        return _summed(key, np.zeros(len(key)), np.ones(len(key)), weight, weight * wrong)

    def plus(self, other: "StratumTotals") -> "StratumTotals":
        return _summed(np.append(self.key, other.key), *np.hstack([self[1:], other[1:]]))


NO_STRATA = StratumTotals(NO_INTS, *np.zeros((4, 0)))


def _summed(key: Ints, *columns: Floats) -> StratumTotals:
    distinct, place = np.unique(key, return_inverse=True)
    return StratumTotals(distinct, *(np.bincount(place, column).astype(np.float64) for column in columns))


def allocate(strata: StratumTotals, budget: int, space: LabelSpace) -> Floats:
    """The reviews for each stratum. They are whole numbers, unless there are too few to give each one."""
    size = strata.candidates
    if budget >= size.sum():
        return size
    rate = _mistake_rates(strata, space)
    need = size * np.sqrt(rate * (1 - rate) * _influence(strata, rate, space))
    share = (1 - _EVEN_SHARE) * need / need.sum() + _EVEN_SHARE * size / size.sum()
    one_each = np.minimum(size, 1)
    if budget < one_each.sum():
        return _scaled(share, budget, np.zeros_like(size), one_each)
    exact = _scaled(share, budget, one_each, size)
    reviews = np.floor(exact)
    reviews[np.argsort(reviews - exact, kind="stable")[: budget - int(reviews.sum())]] += 1
    return reviews


def _scaled(share: Floats, total: int, least: Floats, most: Floats) -> Floats:
    """A multiple of the shares that has this total once it is kept within the limits, found by bisection."""
    low, high = 0.0, float((most[share > 0] / share[share > 0]).max())
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * share, least, most).sum() < total else (low, middle)
    return np.clip(high * share, least, most)


def _total(values: Floats, groups: Ints) -> Floats:
    """For each row, the sum over its group."""
    place = np.unique(groups, return_inverse=True)[1]
    return np.bincount(place, values).astype(np.float64)[place]


def _units(strata: StratumTotals) -> tuple[Ints, Ints]:
    """Numbers that group the strata by model, and by model and predicted class."""
    return keys.series(strata.key), keys.without_bin(strata.key)


def _mistake_rates(strata: StratumTotals, space: LabelSpace) -> Floats:
    """The guess is scaled to the labels of its unit, then counts as one mistake beside the stratum's own."""
    guess, (_, unit) = _guessed_rates(strata, space), _units(strata)
    mistakes = strata.labels * strata.wrong / np.where(strata.weight > 0, strata.weight, 1)
    guess = np.minimum(guess * (_total(mistakes, unit) + 2) / (_total(strata.labels * guess, unit) + 2), 0.5)
    return (mistakes + 1) / (strata.labels + 1 / guess)


def _guessed_rates(strata: StratumTotals, space: LabelSpace) -> Floats:
    """From the score and the verdict alone. None is above a half, where the spread is widest."""
    predicted, band, verdict = keys.predicted(strata.key), keys.band(strata.key), keys.verdict(strata.key)
    size, (model, unit) = strata.candidates + strata.labels, _units(strata)
    at_random = 1 - _total(size, unit) / (_total(size, model) + 1)
    doubt = np.where(space.binary & (predicted == 0), _BAND_SCORE[band], 1 - _BAND_SCORE[band])
    most = _MOST_MISTAKES * at_random
    doubt = np.where(band == NO_SCORE, most, np.minimum(doubt, 0.5))
    usual = _total(size * doubt, unit) / _total(size, unit)  # too high where the scores are not calibrated
    rate = _CONFIDENT_MISTAKES * at_random + doubt * np.minimum(most / usual, 1)

    # By Bayes' rule, so that a proxy which disagrees with much of a band says little by it.
    alike = keys.without_verdict(strata.key)
    judged, disputed = (
        _total(size * each, alike) for each in (verdict != Verdict.NONE, verdict == Verdict.DISAGREES)
    )
    disputes = (disputed + 0.5) / (judged + 1)
    caught = np.maximum(_CAUGHT, disputes)
    ratio = np.choose(verdict, [1, (1 - caught) / (1 - disputes), caught / disputes])
    guess: Floats = np.minimum(rate * ratio, 0.5)
    return guess


def _influence(strata: StratumTotals, rate: Floats, space: LabelSpace) -> Floats:
    """The squares of what one more mistake would change, summed over every reported precision and recall.

    A class's mistakes are taken to belong to the other classes in proportion to their predictions.
    """
    model, unit = _units(strata)
    influence = np.zeros(len(unit))
    classes = len(space.names)
    reported = np.isin(np.arange(classes), space.reported)
    for number in np.unique(model):
        own = model == number
        predicted, size = keys.predicted(unit[own]), strata.candidates[own]
        flagged = np.bincount(predicted, size, classes) + 1
        wrong = np.bincount(predicted, size * rate[own], classes) + 0.5
        right, elsewhere = flagged - wrong, flagged.sum() - flagged
        missed = flagged * ((wrong / elsewhere).sum() - wrong / elsewhere)
        on_own = reported * (flagged**-2.0 + _RECALL_WEIGHT * (missed / (right + missed) ** 2) ** 2)
        on_true = reported * _RECALL_WEIGHT * flagged * (right / (right + missed) ** 2) ** 2
        influence[own] = (on_own + (on_true.sum() - on_true) / elsewhere)[predicted]
    return influence


class Draw:
    """Chooses each stratum's reviews at random among its candidates, which `take` must see once each."""

    def __init__(self, strata: StratumTotals, reviews: Floats, rng: np.random.Generator) -> None:
        self._keys, sizes = strata.key, strata.candidates.astype(np.int64)
        self._chances = reviews / np.maximum(sizes, 1)
        # Systematic rounding keeps the total, leaves whole numbers alone, and is right on average.
        counts = np.diff(np.floor(np.cumulative_sum(reviews, include_initial=True) + rng.random()))
        self._next = np.cumsum(sizes) - sizes  # candidates are numbered stratum by stratum
        drawn = zip(self._next, sizes, np.minimum(counts.astype(np.int64), sizes), strict=True)
        self._chosen = np.concatenate(
            [NO_INTS, *(first + rng.choice(size, count, replace=False) for first, size, count in drawn)]
        )

    def chances(self, key: Ints) -> Floats:
        return self._chances[self._keys.searchsorted(key)]

    def take(self, key: Ints) -> Mask:
        """Which of the next candidates are chosen."""
        stratum = self._keys.searchsorted(key)
        order, seen = np.argsort(stratum, kind="stable"), np.bincount(stratum, minlength=len(self._keys))
        numbers = np.empty(len(key), np.int64)
        numbers[order] = np.arange(len(key)) + (self._next - (np.cumsum(seen) - seen))[stratum[order]]
        self._next += seen
        return np.isin(numbers, self._chosen)
