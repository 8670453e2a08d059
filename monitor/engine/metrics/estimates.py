"""How good all the predictions of a window were, allowing for labels that are yet to come or never will.

A unit is one model's predictions of one class. Each prediction with no label starts as right, or as whatever
silence implies. The estimate is how many of them a label would move to the other side. That rate is learned
from the labelled ones, allowing for which kind of label comes sooner, and for their bands of scores.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from monitor.config import TaskConfig
from monitor.engine.counts import keys
from monitor.engine.counts.keys import WITH_OUTCOMES, Kind
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.cohorts import Blocks
from monitor.engine.metrics.confusion import Z_95, Cells, ConfusionMatrix, Counts
from monitor.engine.metrics.maturity import Maturity
from monitor.engine.metrics.rates import expected_events, pooled_rate
from monitor.events import Floats, Ints, Mask
from monitor.scores import BAND_COUNT

ESTIMATED = ("precision", "recall", "f1")
_TOO_UNSURE = 0.15  # as a standard deviation
_PACE_ERROR = {True: 0.02, False: 0.08}  # of the fitted pace of labels, by whether silence is a label
_PRIOR_WEIGHTS = 5  # outcomes' worth of a unit's usual weight, beside those of a window
_TINY = 1e-6


class Estimate(NamedTuple):
    """One class of one model. A metric that nothing supports is in neither dict."""

    series: int
    class_index: int
    predictions: int
    flagged: int  # of those, as this class
    labelled: int
    maturity: float
    values: dict[str, float]
    bounds: dict[str, tuple[float, float]]
    counted: ConfusionMatrix  # of those that have a label

    def gap_to(self, matrix: ConfusionMatrix) -> float:
        """How far a metric of the matrix lies outside its bounds, at the most."""
        values = ((matrix.value(metric), *bounds) for metric, bounds in self.bounds.items())
        gaps = (max(low - value, value - high) for value, low, high in values if value is not None)
        return max([0, *(gap for gap in gaps if gap > _TINY)])


class _Moves(NamedTuple):
    """By unit and window, how many predictions a label would move."""

    mean: Floats
    variance: Floats


class Estimator:
    """Estimates every span of `blocks` at once, since they share what is learned."""

    def __init__(self, blocks: Blocks, maturity: Maturity, config: TaskConfig) -> None:
        self._blocks, self._maturity, self._space = blocks, maturity, config.label_space
        self._silence_is_a_label = config.join.unlabelled != "ignore"
        self._within = np.array(list(blocks.within.values()), float).T
        is_count = ~keys.is_weight(blocks.cells.key)
        cells, self._block = blocks.cells[is_count], blocks.block[is_count]
        self._units, self._unit = np.unique(_unit_key(cells.key), return_inverse=True)
        self._band = keys.score_bin(cells.key)
        wrong, kind = keys.predicted(cells.key) != keys.truth(cells.key), keys.kind(cells.key)
        self._right, self._wrong = (cells.count * (kind == Kind.OUTCOME) * side for side in (~wrong, wrong))
        unlabelled = cells.count * (kind == Kind.UNLABELLED)
        self._made = self._right + self._wrong + unlabelled
        self._totals = [
            self._by_window(each)
            for each in (self._made, self._right + self._wrong, self._made * maturity.share(cells.time))
        ]
        if_right, if_wrong = maturity.arrived(cells.time, keys.predicted(cells.key))
        self._presumed_right = np.zeros_like(self._totals[0])
        if self._silence_is_a_label:
            implied = cells.count * (kind == Kind.IMPLIED)
            self._to_wrong = self._reports(self._wrong, if_wrong, implied * ~wrong)
            self._to_right = self._reports(self._right, if_right, implied * wrong)
        else:
            weighed = any(source.fields.weight for source in config.label_sources)
            self._to_wrong = (self._labels_to_come if weighed else self._unlabelled)(if_right, if_wrong)
            self._to_right = _Moves(*np.zeros((2, *self._presumed_right.shape)))

    def estimates(self, unweighted: Collection[str]) -> dict[str, list[Estimate]]:
        """By window. Those that are named get no weights."""
        usual = self._cells(np.ones(len(self._blocks.widths), bool), weights=True)[1]
        return {
            name: list(self._estimates(column, *self._cells(inside, weights=name not in unweighted), usual))
            for column, (name, inside) in enumerate(self._blocks.within.items())
        }

    def _unlabelled(self, if_right: Floats, if_wrong: Floats) -> _Moves:
        """Of the faster kind of label, each shows that a share of a slower one is still out."""
        lag = (if_wrong + _TINY) / (if_right + _TINY)
        unlabelled = self._made - self._right - self._wrong
        early_mistakes = self._wrong * (1 - 1 / lag).clip(0)
        exposure = unlabelled + self._right * (1 - lag).clip(0) + early_mistakes
        self._presumed_right = self._by_window(unlabelled)
        return self._mistakes(lag, exposure, self._by_window(early_mistakes))

    def _labels_to_come(self, if_right: Floats, if_wrong: Floats) -> _Moves:
        """Labels with weights already stand for the predictions that will never get one."""
        lag = (if_wrong + _TINY) / (if_right + _TINY)
        trials = self._by_unit(self._wrong + lag * self._right)
        wrong_share = pooled_rate(self._by_unit(self._wrong), trials)[self._unit]
        chosen = self._made * (trials / (self._by_unit(self._made * if_wrong) + _TINY)).clip(0, 1)[self._unit]
        to_come = chosen * (1 - wrong_share * if_wrong - (1 - wrong_share) * if_right)
        self._presumed_right = np.minimum(self._by_window(to_come), self._totals[0] - self._totals[1])
        return self._mistakes(lag, chosen * (1 - if_wrong), 0)

    def _mistakes(self, lag: Floats, exposure: Floats, seen: Floats | int) -> _Moves:
        mean, variance = self._moves(
            self._wrong,
            self._wrong + lag * self._right,
            lambda rate: 1 - rate + rate * lag,
            exposure,
            1 - np.minimum(lag, 1 / lag),
        )
        return _at_most(self._presumed_right, mean - seen, variance)

    def _reports(self, reported: Ints, arrived: Floats, silent: Ints) -> _Moves:
        most = self._by_window(silent * (arrived < 1 if not self._maturity.tail else 1))
        if not most.any():
            return _Moves(most, most)
        moves = self._moves(
            reported,
            self._made * arrived,
            lambda rate: (1 - rate * arrived) / (1 - rate),
            self._made * (1 - arrived),
            1 - arrived,
        )
        return _at_most(most, *moves)

    def _moves(
        self, events: Ints, trials: Floats, noise: Callable[[Floats], Floats], exposure: Floats, reach: Floats
    ) -> _Moves:
        """All arguments are by cell. `noise` is a trial's variance against that of a plain one, at a rate.
        `reach` is how far the result rests on the fitted pace of labels, from 0 to 1."""
        rate = pooled_rate(self._by_unit(events), self._by_unit(trials))
        worth = 1 / noise(rate[self._unit])
        band_events, band_trials = (self._by_band(each * worth).sum(axis=1) for each in (events, trials))
        band_trials = np.maximum(band_trials, band_events)
        prior = 0.5 / np.minimum(rate, 1 - rate)[:, None]
        band_rate = (band_events + prior * rate[:, None]) / (band_trials + prior)
        risk = (band_rate / rate[:, None])[self._unit, self._band]
        mean, variance = expected_events(
            self._by_block(events * worth),
            self._by_block(trials * worth * risk),
            self._blocks.widths.astype(np.float64),
            self._by_block(exposure * risk)[..., None] * self._within,
        )
        # Where the unlabelled lie in other bands than the labelled, the bands' own rates must be trusted.
        exposed = np.einsum("ubk,bw->uwk", self._by_band(exposure), self._within)
        mix = band_trials / (band_trials.sum(axis=1, keepdims=True) + _TINY)
        unmatched = exposed - exposed.sum(axis=2, keepdims=True) * mix[:, None]
        band_variance = band_rate * (1 - band_rate) / (band_trials + prior + 1)
        variance += (unmatched**2 * band_variance[:, None]).sum(axis=2)
        guessed = (unmatched.clip(0) * (prior / (band_trials + prior))[:, None]).sum(axis=2)
        variance += (guessed * np.minimum(rate, 1 - rate)[:, None]) ** 2  # bands with no labels err together
        pace_error = _PACE_ERROR[self._silence_is_a_label]
        variance += (pace_error * rate[:, None] * self._by_window(self._made * reach)) ** 2
        # Labels may come at ages that no prediction has reached. Their share is summed as a geometric series.
        ratio = min(2 * self._maturity.tail, 0.999)
        unseen = self._maturity.tail * ratio / (1 - ratio)
        return _Moves(mean, variance + (unseen * (mean + self._by_window(events) + 1)) ** 2)

    def _by_unit(self, values: Floats | Ints) -> Floats:
        return np.bincount(self._unit, values, len(self._units)).astype(np.float64).clip(0)

    def _by_block(self, values: Floats | Ints) -> Floats:
        return _summed(values, (self._unit, self._block), (len(self._units), len(self._within)))

    def _by_band(self, values: Floats | Ints) -> Floats:
        """And by block."""
        shape = (len(self._units), len(self._within), BAND_COUNT)
        return _summed(values, (self._unit, self._block, self._band), shape)

    def _by_window(self, values: Floats | Ints) -> Floats:
        sums: Floats = self._by_block(values) @ self._within
        return sums

    def _cells(self, inside: Mask, *, weights: bool) -> tuple[Cells, Cells]:
        """Of these blocks: the outcomes with a label, and those plus the ones that silence implies."""
        cells = self._blocks.cells[inside[self._blocks.block]]
        total = Tally.of(keys.without_bin(cells.key), cells.count)
        both = Tally.of(keys.in_family(total.keys, Kind.OUTCOME), total.counts)
        kinds = WITH_OUTCOMES if weights else (Kind.OUTCOME,)
        return Cells.of(total.only(*kinds)), Cells.of(both.only(*kinds))

    def _estimates(self, column: int, labelled: Cells, known: Cells, usual: Cells) -> Iterator[Estimate]:
        made, with_label, come = (each[:, column] for each in self._totals)
        to_wrong = self._to_wrong.mean[:, column] - self._to_right.mean[:, column]
        variance = self._to_wrong.variance[:, column] + self._to_right.variance[:, column]
        (right, wrong), (usual_right, usual_wrong) = self._sides(known), self._sides(usual)
        right_weight, wrong_weight = _mean_weights(right, usual_right), _mean_weights(wrong, usual_wrong)
        source, truth, share = self._mistaken_for(usual)

        moved = to_wrong[source] * share
        more_right = (self._presumed_right[:, column] - to_wrong) * right_weight
        series, predicted = keys.series(self._units), keys.predicted(self._units)
        added = (
            np.r_[series, series[source]],
            np.r_[predicted, predicted[source]],
            np.r_[predicted, truth],
            *np.c_[more_right, moved * wrong_weight[:, source]],
        )
        completed = Cells._make(map(np.append, known, added)).one_vs_rest(self._space)
        counted = labelled.one_vs_rest(self._space)

        # Standard deviations: of each unit's own moves, and of what other units' moves give to each class.
        own = np.sqrt(variance) * np.stack([right_weight[1], wrong_weight[1]])
        own_by_class = dict(zip(self._units.tolist(), own.T.tolist(), strict=True))
        given = wrong_weight[1, source] ** 2 * (variance[source] * share**2 + np.abs(moved) * (1 - share))
        classes, of_row = np.unique(keys.pack(Kind.OUTCOME, series[source], truth), return_inverse=True)
        missed = dict(zip(classes.tolist(), np.sqrt(np.bincount(of_row, given)).tolist(), strict=True))

        flagged = dict(zip(self._units.tolist(), made.tolist(), strict=True))
        first_group = predicted >> self._space.group_bits == 0  # a case has a prediction in each group
        for number in np.unique(series[made > 0]).tolist():
            total, labels, due = (
                each[first_group & (series == number)].sum() for each in (made, with_label, come)
            )
            maturity = 1.0 if labels == total else float(due / total)
            for index in self._space.reported:
                key = int(keys.pack(Kind.OUTCOME, number, index))
                doubts = (*own_by_class.get(key, (0, 0)), missed.get(key, 0))
                figures = _figures(completed[number][index], *doubts)
                sizes = int(total), int(flagged.get(key, 0)), int(labels)
                yield Estimate(number, index, *sizes, maturity, *figures, counted[number][index])

    def _sides(self, cells: Cells) -> list[Floats]:
        """For the right and the wrong: by unit, the outcomes, their weights and the squares of those."""
        unit, wrong = self._unit_of(cells), cells.predicted != cells.truth
        return [
            np.array([np.bincount(unit, power * side, len(self._units)) for power in cells[3:]], float)
            for side in (~wrong, wrong)
        ]

    def _mistaken_for(self, usual: Cells) -> tuple[Ints, Ints, Floats]:
        """Rows of a unit, a true class, and that class's share of the unit's mistakes."""
        if self._space.paired:
            return np.arange(len(self._units)), keys.predicted(self._units) ^ 1, np.ones(len(self._units))
        mistakes = usual.take(usual.predicted != usual.truth)
        unit = self._unit_of(mistakes)
        return unit, mistakes.truth, mistakes.outcomes / np.bincount(unit, mistakes.outcomes)[unit]

    def _unit_of(self, cells: Cells) -> Ints:
        return self._units.searchsorted(keys.pack(Kind.OUTCOME, cells.series, cells.predicted))


def _unit_key(key: Ints) -> Ints:
    return keys.pack(Kind.OUTCOME, keys.series(key), keys.predicted(key))


def _summed(values: Floats | Ints, places: tuple[Ints, ...], shape: tuple[int, ...]) -> Floats:
    sums = np.bincount(np.ravel_multi_index(places, shape), values, int(np.prod(shape)))
    return sums.reshape(shape).astype(np.float64).clip(0)


def _at_most(most: Floats, mean: Floats, variance: Floats) -> _Moves:
    return _Moves(mean.clip(0, most), np.minimum(variance, (most / 2) ** 2))


def _mean_weights(sums: Floats, usual: Floats) -> Floats:
    """1, the mean weight and the mean square. Without weights in the window, all three are 1."""
    typical = np.where(usual[0] > 0, usual / np.maximum(usual[0], 1), 1)
    if sums[0].any() and (sums == sums[0]).all():
        return np.ones_like(sums)
    means: Floats = (sums + _PRIOR_WEIGHTS * typical) / (sums[0] + _PRIOR_WEIGHTS)
    return means


def _figures(
    matrix: ConfusionMatrix, tp_error: float, fp_error: float, fn_error: float
) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """The bounds are those that the matrix would have if it were counted, widened by the doubt about it.

    What TP gains, FP loses, so the first two errors are of one cause.
    """
    matrix = ConfusionMatrix(*(Counts(*(max(cell, 0) for cell in layer)) for layer in matrix))
    values, bounds = {}, {}
    for metric in ESTIMATED:
        value, plain = matrix.value(metric), matrix.bounds(metric)
        if value is None or plain is None:
            continue
        by_fp, by_fn, by_tp = metric != "recall", metric != "precision", 1 + (metric == "f1")
        trials = max(by_tp * matrix.sums.tp + by_fp * matrix.sums.fp + by_fn * matrix.sums.fn, _TINY)
        own = by_tp * (1 - value) * tp_error + by_fp * value * fp_error
        error = float(np.hypot(own, by_fn * value * fn_error)) / trials
        if error <= _TOO_UNSURE:
            values[metric], bounds[metric] = value, _widened(value, plain, error) if error else plain
    return values, bounds


def _widened(value: float, plain: tuple[float, float], error: float) -> tuple[float, float]:
    """In log odds, since a share near 0 or 1 errs more towards the middle."""
    centre = min(max(value, error), 1 - error)
    reach = Z_95 * error / (centre * (1 - centre))
    below, above = np.hypot(
        expit(logit(centre) + np.array([-reach, reach])) - centre, np.subtract(plain, value)
    )
    return max(value - float(below), 0), min(value + float(above), 1)
