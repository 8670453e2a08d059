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

    @property
    def is_sample(self) -> bool:
        """Whether more of the missing labels will never come than are still to come."""
        due = self.labelled / max(self.maturity, _TINY)
        return self.labelled > 0 and self.predictions - due > due - self.labelled

    def as_counted(self, matrix: ConfusionMatrix) -> "Estimate":
        """That of exactly these outcomes."""
        counts, figures = matrix.counts, _figures(matrix, 0, 0, 0)
        sizes = sum(counts), counts.tp + counts.fp, sum(counts)
        return Estimate(self.series, self.class_index, *sizes, 1.0, *figures, matrix)

    def gap_to(self, matrix: ConfusionMatrix) -> float:
        """How far a metric of the matrix lies outside its bounds, at the most."""
        values = ((matrix.value(metric), *bounds) for metric, bounds in self.bounds.items())
        gaps = (max(low - value, value - high) for value, low, high in values if value is not None)
        return max([0, *(gap for gap in gaps if gap > _TINY)])


class _Moves(NamedTuple):
    """By unit and window, how many predictions a label would move."""

    mean: Floats
    variance: Floats


class _Rates(NamedTuple):
    """What the labels tell of how often a prediction moves."""

    events: Floats  # these two are by cell, scaled to tell as much as plain trials
    trials: Floats
    rate: Floats  # these two are by unit
    prior: Floats  # the trials' worth by which a band leans on its unit
    band_trials: Floats
    band_rate: Floats

    def by_band_at(self, rate: Floats) -> Floats:
        """Each band's rate when its unit's is this. A rise takes the same share of what is left in each."""
        risen = 1 - (1 - self.band_rate) * (1 - rate) / (1 - self.rate)
        return np.where(rate > self.rate, risen, self.band_rate * rate / self.rate)

    def error_of_bands(self, exposure: Floats) -> Floats:
        """The variance that comes of unlabelled predictions lying in other bands than the labelled ones."""
        mix = self.band_trials / (self.band_trials.sum(axis=1, keepdims=True) + _TINY)
        unmatched = exposure - exposure.sum(axis=2, keepdims=True) * mix[:, None]
        trials = self.band_trials + self.prior
        apart = (unmatched**2 * (self.band_rate * (1 - self.band_rate) / (trials + 1))[:, None]).sum(axis=2)
        guessed = (unmatched.clip(0) * (self.prior / trials)[:, None]).sum(axis=2)  # these err together
        variance: Floats = apart + (guessed * np.minimum(self.rate, 1 - self.rate)) ** 2
        return variance


class Estimator:
    """Estimates every span of `blocks` at once, since they share what is learned."""

    def __init__(self, blocks: Blocks, maturity: Maturity, config: TaskConfig) -> None:
        self._blocks, self._maturity, self._space = blocks, maturity, config.label_space
        self._silence_is_a_label = config.join.unlabelled != "ignore"
        self._within = np.array(list(blocks.within.values()), float).T
        blocks = self._blocks = blocks._replace(
            cells=blocks.cells[(own := keys.family(blocks.cells.key) != Kind.JUDGED)], block=blocks.block[own]
        )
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
            self._presumed_right, self._to_wrong = self._unlabelled(if_right, if_wrong, weighted=weighed)
            self._to_right = _Moves(*np.zeros((2, *self._presumed_right.shape)))

    def estimates(self, unweighted: Collection[str]) -> dict[str, list[Estimate]]:
        """By window. Those that are named get no weights."""
        usual = self._cells(np.ones(len(self._blocks.widths), bool), weights=True)[1]
        return {
            name: list(self._estimates(column, *self._cells(inside, weights=name not in unweighted), usual))
            for column, (name, inside) in enumerate(self._blocks.within.items())
        }

    def _unlabelled(self, if_right: Floats, if_wrong: Floats, *, weighted: bool) -> tuple[Floats, _Moves]:
        """How many predictions start as right, and how many of those are mistakes.

        Labels with weights already stand for the predictions that never get one, so those are left out.
        """
        lag = (if_wrong + _TINY) / (if_right + _TINY)
        learned = self._learn(
            self._wrong, self._wrong + lag * self._right, lambda rate: 1 - rate + rate * lag
        )
        labelled, usual = self._right + self._wrong, learned.band_rate[self._unit, self._band]
        due = self._made * (usual * if_wrong + (1 - usual) * if_right)
        by_band = (self._by_band(labelled).sum(axis=1) + _TINY) / (self._by_band(due).sum(axis=1) + _TINY)
        chosen = by_band.clip(0, 1 - _TINY)[self._unit, self._band]  # the share that ever gets a label
        wrong_out, right_out = 1 - chosen * if_wrong, 1 - chosen * if_right
        waiting = self._made - labelled
        if weighted:
            never = (1 - chosen) / (usual * wrong_out + (1 - usual) * right_out)
            waiting, wrong_out, right_out = waiting * (1 - never), 1 + _TINY - if_wrong, 1 + _TINY - if_right

        def mistakes(rate: Floats) -> Floats:
            expected: Floats = waiting * rate * wrong_out / (rate * wrong_out + (1 - rate) * right_out)
            return expected

        most = self._by_window(waiting)
        return most, self._moves(learned, mistakes, 1 - np.minimum(lag, 1 / lag), most)

    def _reports(self, reported: Ints, arrived: Floats, silent: Ints) -> _Moves:
        """Labels that are yet to contradict what silence implies."""
        most = self._by_window(silent * ((arrived < 1) | (self._maturity.tail > 0)))
        learned = self._learn(reported, self._made * arrived, lambda rate: (1 - rate * arrived) / (1 - rate))
        return self._moves(learned, lambda rate: self._made * rate * (1 - arrived), 1 - arrived, most)

    def _learn(self, events: Ints, trials: Floats, noise: Callable[[Floats], Floats]) -> _Rates:
        """Both are by cell. `noise` is a trial's variance against that of a plain trial, at a rate."""
        rate = pooled_rate(self._by_unit(events), self._by_unit(trials))[:, None]
        worth = 1 / noise(rate[self._unit, 0])
        band_events, band_trials = (self._by_band(each * worth).sum(axis=1) for each in (events, trials))
        band_trials, prior = np.maximum(band_trials, band_events), 0.5 / np.minimum(rate, 1 - rate)
        band_rate = (band_events + prior * rate) / (band_trials + prior)
        return _Rates(events * worth, trials * worth, rate, prior, band_trials, band_rate)

    def _moves(self, rates: _Rates, moved: Callable[[Floats], Floats], reach: Floats, most: Floats) -> _Moves:
        """`moved` gives each cell's moves at a rate. `reach` is how far those rest on the pace of labels."""
        if not most.any():
            return _Moves(most, most)
        usual = rates.band_rate[self._unit, self._band]
        risk = usual / rates.rate[self._unit, 0]
        exposure = (moved(usual) - moved(0.99 * usual)) / (0.01 * usual)  # moves for each unit of rate
        by_block = self._by_block(exposure * risk)[..., None] * self._within
        events, trials = self._by_block(rates.events), self._by_block(rates.trials * risk)
        total, variance = expected_events(events, trials, self._blocks.widths.astype(np.float64), by_block)
        rate = total / by_block.sum(axis=1).clip(_TINY**2)
        mean = np.zeros_like(rate)
        for column, inside in enumerate(self._within.T):
            moves = moved(rates.by_band_at(rate[:, column, None])[self._unit, self._band])
            mean[:, column] = self._by_unit(moves * inside[self._block])

        variance += rates.error_of_bands(np.einsum("ubk,bw->uwk", self._by_band(exposure), self._within))
        pace_error = _PACE_ERROR[self._silence_is_a_label]
        variance += (pace_error * rate * self._by_window(self._made * reach)) ** 2
        # Labels may come at ages that no prediction has reached. Their share is summed as a geometric series.
        ratio = min(2 * self._maturity.tail, 0.999)
        unseen = self._maturity.tail * ratio / (1 - ratio)
        variance += (unseen * (mean + events @ self._within + 1)) ** 2
        return _Moves(mean.clip(0, most), np.minimum(variance, (most / 2) ** 2))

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
            values[metric], bounds[metric] = value, _widened(value, plain, error) if error > _TINY else plain
    return values, bounds


def _widened(value: float, plain: tuple[float, float], error: float) -> tuple[float, float]:
    """In log odds, since a share near 0 or 1 errs more towards the middle."""
    centre = min(max(value, error), 1 - error)
    reach = Z_95 * error / (centre * (1 - centre))
    below, above = np.hypot(
        expit(logit(centre) + np.array([-reach, reach])) - centre, np.subtract(plain, value)
    )
    return max(value - float(below), 0), min(value + float(above), 1)
