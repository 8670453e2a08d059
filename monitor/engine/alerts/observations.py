"""Reads targets' counts from history as hits and trials, which is all that the statistics know of them.

Precision, recall and the flag rate are shares of trials, and so is J = TP / (TP + FP + FN) = F1 / (2 - F1).
Times here are whole minutes since the epoch, except in a `Span`.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from monitor.config import Rule
from monitor.engine.alerts.expectation import HOUR, Counts
from monitor.engine.alerts.records import Span
from monitor.engine.counts.history import History
from monitor.engine.metrics.timeline import Column, Scope, read_columns
from monitor.events import Floats, Ints, Mask
from monitor.units import MINUTE

_SUMMED = {  # the columns of each metric's hits and misses
    "precision": ([Column.TP], [Column.FP]),
    "recall": ([Column.TP], [Column.FN]),
    "f1": ([Column.TP], [Column.FP, Column.FN]),
}


class Slots(NamedTuple):
    """Whole hours from `first`, then single minutes from `by_minute`, which is on the hour, until `stop`."""

    first: int
    by_minute: int
    stop: int

    @staticmethod
    def between(first: int, by_minute: int, stop: int) -> "Slots":
        return Slots(first // HOUR * HOUR, by_minute // HOUR * HOUR, stop)

    @property
    def starts(self) -> Ints:
        return np.concatenate(
            [np.arange(self.first, self.by_minute, HOUR), np.arange(self.by_minute, self.stop)]
        )

    @property
    def stops(self) -> Ints:
        return np.append(self.starts[1:], self.stop)

    def read(self, history: History, scopes: Sequence[Scope]) -> tuple[Floats, Ints]:
        """Counts by slot, `Column` and distinct scope, and which of those each given scope is."""
        distinct = {scope: n for n, scope in enumerate(dict.fromkeys(scopes))}
        first, by_minute, stop = (minute * MINUTE for minute in self)
        spans = (first, by_minute, HOUR * MINUTE), (by_minute, stop, MINUTE)
        counts = read_columns(history, list(distinct), spans, self.starts * MINUTE)
        return counts, np.array([distinct[scope] for scope in scopes], np.int64)

    def outside(self, spans: Iterable[Span]) -> Mask:
        """The slots that no span touches."""
        starts, stops = self.starts * MINUTE, self.stops * MINUTE
        clear = np.ones(len(starts), bool)
        for start, stop in spans:
            clear[stops.searchsorted(start, side="right") : starts.searchsorted(stop)] = False
        return clear

    def split(self, shares: Floats) -> tuple[Counts, Counts]:
        """From what `hits_and_trials` gave: all of it by the hour, up to that of `stop`, and the minutes."""
        old = (self.by_minute - self.first) // HOUR
        minutes, hours = shares[:, old:], np.arange(self.first, self.stop + 1, HOUR)
        filled = np.zeros((len(shares), (len(hours) - old) * HOUR, shares.shape[2]))
        filled[:, : minutes.shape[1]] = minutes
        recent = filled.reshape(len(shares), -1, HOUR, shares.shape[2]).sum(axis=2)
        return Counts(hours, *np.concatenate([shares[:, :old], recent], axis=1)), Counts(
            self.starts[old:], *minutes
        )


def hits_and_trials(counts: Floats, metrics: Sequence[str]) -> Floats:
    """From counts by slot, column and target, to the parts of `Counts` by slot and target."""
    factors = np.array([_factors(metric, counts.shape[1] > len(Column)) for metric in metrics])
    shares: Floats = np.einsum("sct,thc->hst", counts, factors)
    return shares


@cache
def _factors(metric: str, weighted: bool) -> Floats:
    """By part and column. A flag rate is never weighted."""
    hits, misses = _SUMMED.get(metric, ([Column.FLAGS], []))
    trials = hits + misses if misses else [Column.PREDICTIONS]
    factors = np.zeros((4, 3 * len(Column)) if weighted else (2, len(Column)))
    for part, row in enumerate(factors):
        layer = (1 + part // 2) * (weighted and metric in _SUMMED)
        row[np.array(trials if part % 2 else hits) + layer * len(Column)] = 1
    return factors


def in_units(shares: Floats, unit: Floats) -> Floats:
    """Weights times each target's `unit`, and their squares likewise."""
    return shares if len(shares) == 2 else shares * np.array([unit, unit, unit**2, unit**2])[:, None]


def unit_of(shares: Floats) -> Floats:
    """By target, what makes its trials add up to their effective sample size."""
    trials, squares = shares[1].sum(axis=0), shares[-1].sum(axis=0)
    unit: Floats = np.divide(trials, squares, out=np.ones_like(trials), where=squares > 0)
    return unit


class Limits:
    """How each of some rules turns an expected share into limits. The last axis is the rule."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._is_f1 = np.array([rule.metric == "f1" for rule in rules], bool)
        self._drop = np.array([rule.drop or 0.0 for rule in rules])
        self._change = np.array([rule.change or 1.0 for rule in rules])
        self.has_ceiling = self._change > 1

    def figure(self, share: Floats) -> Floats:
        return np.where(self._is_f1, 2 * share / (1 + share), share)

    def share(self, figure: Floats) -> Floats:
        return np.where(self._is_f1, figure / (2 - figure), figure)

    def floor(self, expected: Floats) -> Floats:
        return self.share(np.maximum(self.figure(expected) / self._change - self._drop, 0))

    def ceiling(self, expected: Floats) -> Floats:
        return np.where(self.has_ceiling, np.minimum(expected * self._change, 1), 1)
