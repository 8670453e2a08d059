"""Relates the outcomes that raised an alert to the predictions behind them, which are older."""

from typing import NamedTuple

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.counts.store import AGE_CLASSES
from monitor.engine.metrics.maturity import Maturity
from monitor.engine.metrics.timeline import Column
from monitor.events import Floats, Ints
from monitor.units import FOREVER, HOUR

_TINY = 1e-9
_ROUNDS = 20


class LabelDelay(NamedTuple):
    """An outcome is from `least` to `most` later than its prediction. By default it is no later."""

    least: int = 0
    most: int = 0
    mature_before: int = FOREVER
    maturity: Maturity | None = None  # without it, a cohort counts only once it is mature

    def arrived(self, stops: Ints, counts: Floats, space: LabelSpace, class_index: int) -> Floats:
        """For the slots that end at these times, the share of each `Column` that their `counts` have yet."""
        arrived = np.ones((len(stops), len(Column)))
        if self.maturity is None:
            arrived[stops > self.mature_before, Column.TP :] = 0
            return arrived
        # Classes past AGE_CLASSES share one pace, so the first few stand for all.
        timed = range(min(len(space.names), AGE_CLASSES + 2))
        others = [class_index ^ 1] if space.paired else [each for each in timed if each != class_index]
        own, rest = (
            np.mean([self.maturity.arrived(stops - 1, np.full(len(stops), each)) for each in classes], axis=0)
            for classes in ([class_index], others)
        )
        hours, flags = (stops - 1) // HOUR - (stops[0] - 1) // HOUR, counts[:, Column.FLAGS]
        for columns, shares, made in (
            ([Column.TP, Column.FP], own.T, flags),
            ([Column.TN, Column.FN], rest.T, counts[:, Column.PREDICTIONS] - flags),
        ):
            arrived[:, columns] = _feasible(shares, counts[:, columns], made, hours)
        return arrived


def _feasible(arrived: Floats, labels: Floats, made: Floats, hours: Ints) -> Floats:
    """The shares, raised until no hour expects more labels than it has predictions.

    A cohort with many mistakes is labelled slowly, so it passes for one that a pause has held up.
    """
    room, arrived = np.maximum(np.bincount(hours, made), 1), np.maximum(arrived, _TINY)
    for _ in range(_ROUNDS):
        excess = np.bincount(hours, (labels / arrived).sum(axis=1)) / room
        arrived = np.minimum(arrived * np.maximum(excess, 1)[hours, None], 1)
    return arrived


def thinning(arrived: Floats, columns: list[Column]) -> Floats:
    """By slot and `Column`, the factor that takes each count back to the maturity of the slowest of these.

    Where mistakes are labelled later than right answers, young cohorts would otherwise look too good.
    """
    factors: Floats = arrived[:, columns].min(axis=1, keepdims=True) / np.maximum(arrived, _TINY)
    return factors
