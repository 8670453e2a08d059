"""How good all the predictions of a window were, allowing for labels that are yet to come or never will.

A unit is one model's predictions of one class. Its labelled outcomes are completed with the moves that labels
would bring about among the rest. A proxy's verdicts split each unit, and that is heeded only where it gives a
smaller variance, so a bad proxy costs nothing. The method is post-stratification.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from monitor.config import TaskConfig
from monitor.engine.counts import keys
from monitor.engine.counts.keys import WITH_OUTCOMES, Kind, Verdict
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.cohorts import Blocks
from monitor.engine.metrics.confusion import Z_95, Cells, ConfusionMatrix, Counts
from monitor.engine.metrics.maturity import Maturity
from monitor.engine.metrics.moves import MoveModel, Moves
from monitor.engine.metrics.strata import Agreement, Strata
from monitor.events import Floats, Ints, Mask

ESTIMATED = ("precision", "recall", "f1")
_TOO_UNSURE = 0.15  # as a standard deviation
_USUAL_REACH = 0.8  # of the share that a proxy usually judges, for a block to count as judged
_CLEAR_GAIN = 0.8  # of the variance; a smaller gain is as likely to be luck in the variance's estimate
_VERDICTS = 3  # that can be told before a true label comes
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


class Estimator:
    """Estimates every span of `blocks` at once, since they share what is learned."""

    def __init__(self, blocks: Blocks, maturity: Maturity, config: TaskConfig) -> None:
        self._maturity, self._space = maturity, config.label_space
        plain = keys.family(blocks.cells.key) != Kind.JUDGED
        self._blocks = blocks._replace(cells=blocks.cells[plain], block=blocks.block[plain])
        self._within = np.array(list(blocks.within.values()), float).T
        weights_are_chances = config.labels_are_weighted and not config.predictions.fields.weight
        self._strata = strata = Strata.of(blocks, weighted=weights_are_chances)
        self._units, self._unit = np.unique(strata.unit, return_inverse=True)
        model, due = self._model(self._within), strata.made * maturity.share(strata.time)
        self._totals = [model.by_window(each) for each in (strata.made, strata.labelled, due)]
        none = np.zeros_like(self._totals[0])
        self._presumed_right, self._to_right = none, Moves(none, none)
        # A sample's weights then serve only to learn the rates, since the size of each stratum is known.
        self._learns_by_weight = (
            weights_are_chances and config.join.unlabelled == "ignore" and _weights_fit_a_sample(strata, due)
        )
        if config.join.unlabelled != "ignore":
            self._to_wrong, self._to_right = model.reports(of_mistakes=True), model.reports(of_mistakes=False)
        elif config.labels_are_weighted and not self._learns_by_weight:
            self._presumed_right, self._to_wrong = model.mistakes(np.ones(len(due)), all_spoken_for=True)
        else:
            stands_for = strata.others_by_weight() if self._learns_by_weight else strata.others_by_verdict()
            self._presumed_right, self._to_wrong = model.mistakes(stands_for)
            if strata.verdict.any():
                self._to_wrong = self._narrowed(self._to_wrong, stands_for)

    def estimates(self, unweighted: Collection[str]) -> dict[str, list[Estimate]]:
        """By window. Those that are named get no weights."""
        usual = self._cells(np.ones(len(self._blocks.widths), bool), weights=True)[1]
        return {
            name: list(self._estimates(column, *self._cells(inside, weights=name not in unweighted), usual))
            for column, (name, inside) in enumerate(self._blocks.within.items())
        }

    def agreement(self) -> dict[str, list[Agreement]]:
        """By window."""
        windows = self._blocks.within.items() if self._strata.verdict.any() else ()
        return {name: self._strata.agreement(inside) for name, inside in windows}

    def _model(self, within: Floats) -> MoveModel:
        return MoveModel(
            self._strata, self._unit, len(self._units), self._blocks.widths, within, self._maturity
        )

    def _narrowed(self, plain: Moves, stands_for: Floats) -> Moves:
        """Each verdict has a rate of its own. Time that the proxy has yet to reach goes without."""
        strata, widths = self._strata, self._blocks.widths
        made, judged = (
            np.bincount(strata.block, each, len(widths))
            for each in (strata.made, strata.made * (strata.verdict > 0))
        )
        reached = judged >= _USUAL_REACH * made * judged.sum() / made[judged > 0].sum()
        ever = np.ones(len(widths))
        unlabelled, rest = self._model(np.c_[self._within * ~reached[:, None], ever]).mistakes(stands_for)
        usual_rate = (rest.mean[:, -1] + 0.5) / (unlabelled[:, -1] + 1)
        likely = np.where(np.arange(_VERDICTS) == Verdict.DISAGREES, 0.5, usual_rate[:, None]).ravel()

        rows = reached[strata.block]
        unit = (self._unit * _VERDICTS + strata.known_verdict)[rows]
        model = MoveModel(strata.only(rows), unit, len(likely), widths, self._within, self._maturity)
        _, by_verdict = model.mistakes(
            stands_for[rows] if self._learns_by_weight else np.ones(len(unit)), likely
        )
        mean, variance = (
            each.reshape(len(self._units), _VERDICTS, -1).sum(axis=1) + other[:, :-1]
            for each, other in zip(by_verdict, rest, strict=True)
        )
        helps = variance < _CLEAR_GAIN * plain.variance
        return Moves(np.where(helps, mean, plain.mean), np.where(helps, variance, plain.variance))

    def _cells(self, inside: Mask, *, weights: bool) -> tuple[Cells, Cells]:
        """Of these blocks: the outcomes with a label, and those plus the ones that silence implies."""
        cells = self._blocks.cells[inside[self._blocks.block]]
        total = Tally.of(keys.without_bin(cells.key), cells.count)
        both = Tally.of(keys.in_family(total.keys, Kind.OUTCOME), total.counts)
        kinds = WITH_OUTCOMES if weights else (Kind.OUTCOME,)
        known_kinds = (Kind.OUTCOME,) if self._learns_by_weight else kinds
        return Cells.of(total.only(*kinds)), Cells.of(both.only(*known_kinds))

    def _estimates(self, column: int, labelled: Cells, known: Cells, usual: Cells) -> Iterator[Estimate]:
        made, with_label, come = (each[:, column] for each in self._totals)
        to_wrong = self._to_wrong.mean[:, column] - self._to_right.mean[:, column]
        variance = self._to_wrong.variance[:, column] + self._to_right.variance[:, column]
        (right, wrong), (usual_right, usual_wrong) = self._sides(known), self._sides(usual)
        right_weight, wrong_weight = _mean_weights(right, usual_right), _mean_weights(wrong, usual_wrong)
        source, truth, share, share_variance = self._mistaken_for(usual)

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
        given = (
            variance[source] * share**2 + np.abs(moved) * (1 - share) + to_wrong[source] ** 2 * share_variance
        )
        given *= wrong_weight[1, source] ** 2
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

    def _mistaken_for(self, usual: Cells) -> tuple[Ints, Ints, Floats, Floats]:
        """Rows of a unit, a true class, that class's share of the unit's mistakes, and its variance."""
        if self._space.paired:
            whole = np.ones(len(self._units))
            return np.arange(len(whole)), keys.predicted(self._units) ^ 1, whole, 0 * whole
        mistakes = usual.take(usual.predicted != usual.truth)
        unit = self._unit_of(mistakes)
        seen = np.bincount(unit, mistakes.outcomes)[unit]
        share = mistakes.outcomes / seen
        return unit, mistakes.truth, share, share * (1 - share) / seen

    def _unit_of(self, cells: Cells) -> Ints:
        return self._units.searchsorted(keys.pack(Kind.OUTCOME, cells.series, cells.predicted))


def _weights_fit_a_sample(strata: Strata, due: Floats) -> bool:
    """Whether few predictions get a label, and the weights stand for no more than there are."""
    few = strata.labelled.sum() < due.sum() / 2
    return bool(few and strata.labelled @ strata.weight < 2 * strata.made.sum())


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
