"""What the rules test, and how its counts are read from history as successes and trials.

There is one target for each rule, model, version, class and segment in scope. Precision, recall and the flag
rate are shares of trials, and so is J = TP / (TP + FP + FN) = F1 / (2 - F1).
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from monitor.config import Rule, TaskConfig
from monitor.config.rules import EACH
from monitor.engine.alerts.baseline import MINUTES_AN_HOUR, SlotTrials
from monitor.engine.counts.series import RETIRED, Series
from monitor.engine.metrics.timeline import Column, Scope
from monitor.events import Floats, Ints, Mask
from monitor.units import HOUR, MINUTE, round_down

_CLEAR_LEAD = 5 * MINUTE
_SUMMED = {  # the columns of each metric's successes and misses
    "precision": ([Column.TP], [Column.FP]),
    "recall": ([Column.TP], [Column.FN]),
    "f1": ([Column.TP], [Column.FP, Column.FN]),
}

Span = tuple[int, int]  # from one time, and before another
Values = tuple[tuple[str, str], ...]  # of segment fields


class Subject(NamedTuple):
    """What is measured, whichever rule tests it."""

    metric: str
    model: str
    version: str
    class_name: str
    segment: str

    @staticmethod
    def of(metric: str, model: str, version: str, class_name: str, segment: Mapping[str, str]) -> "Subject":
        return Subject(metric, model, version, class_name, json.dumps(sorted(segment.items())))


TargetId = tuple[str, Subject]  # a rule's signature, which stays when it is renamed or given another severity


class VersionSeries(NamedTuple):
    """One version of a model, with those of its series that a rule sums."""

    total: Series
    series: tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class RuleTarget:
    """One rule, applied to one subject."""

    name: str
    rule: Rule
    subject: Subject
    segment: dict[str, str]
    scope: Scope
    total: Series
    family: Sequence[VersionSeries]  # oldest first, with this one and those that have retired
    shared_by: int  # how many tests share the rule's budget of false pages: segments, and directions

    @property
    def id(self) -> TargetId:
        return self.rule.signature, self.subject

    @property
    def needs_labels(self) -> bool:
        return self.rule.metric != "flag_rate"

    def lineage(self) -> list[VersionSeries]:
        """The versions that set its standard: those that began clearly before it, and then itself."""
        earlier = [version for version in self.family if _precedes(version.total, self.total)]
        return [*earlier, VersionSeries(self.total, self.scope.series)]


def targets_of(
    config: TaskConfig, active: Mapping[int, Series], retired: Mapping[int, Series]
) -> Iterator[RuleTarget]:
    space = config.label_space
    for name, rule in config.rules.items():
        families = _families(config, rule, {**retired, **active})
        sharing = Counter(version.total.parent for family in families.values() for version in family)
        classes = [i for i in space.reported if rule.class_ is None or i == space.index(rule.class_)]
        for (model, values), family in sorted(families.items()):
            segment = dict(values)
            tested = [
                v for v in family if v.total.parent in active and rule.version in (None, v.total.key.version)
            ]
            for index in classes:
                for total, series in tested:
                    subject = Subject.of(rule.metric, model, total.key.version, space.names[index], segment)
                    scope, shared_by = Scope(series, index), sharing[total.parent] * (2 if rule.change else 1)
                    yield RuleTarget(name, rule, subject, segment, scope, total, family, shared_by)


def _families(
    config: TaskConfig, rule: Rule, series: Mapping[int, Series]
) -> dict[tuple[str, Values], list[VersionSeries]]:
    """For each model and segment that the rule covers, its versions, oldest first."""
    members: defaultdict[tuple[int, Values], list[int]] = defaultdict(list)
    for number, entry in sorted(series.items()):
        model, version, values = entry.key
        if rule.model not in (None, model) or version == RETIRED or bool(values) != bool(rule.segment):
            continue
        own = dict(zip(config.segments, values, strict=False))
        if all(
            value == EACH or own[field].casefold() == value.casefold()
            for field, value in rule.segment.items()
        ):
            segment = tuple((field, own[field] if v == EACH else v) for field, v in rule.segment.items())
            members[entry.parent, segment].append(number)
    families = defaultdict(list)
    for (parent, segment), numbers in members.items():
        families[series[parent].key.model, segment].append(VersionSeries(series[parent], tuple(numbers)))
    for family in families.values():
        family.sort(key=lambda version: (version.total.first_seen, version.total.key.version))
    return families


def _precedes(earlier: Series, other: Series) -> bool:
    """Versions that were both running when monitoring began are peers, whichever was seen first."""
    lead = other.first_seen - earlier.first_seen
    return lead >= _CLEAR_LEAD or (lead > 0 and earlier.last_seen <= other.first_seen)


class Slots(NamedTuple):
    """Whole hours from `first`, then single minutes from `by_minute`, which is on the hour, until `stop`."""

    first: int
    by_minute: int
    stop: int

    @staticmethod
    def between(first: int, by_minute: int, stop: int) -> "Slots":
        return Slots(round_down(first, HOUR), round_down(by_minute, HOUR), stop)

    @property
    def starts(self) -> Ints:
        return np.concatenate(
            [np.arange(self.first, self.by_minute, HOUR), np.arange(self.by_minute, self.stop, MINUTE)]
        )

    @property
    def stops(self) -> Ints:
        return np.append(self.starts[1:], self.stop)

    @property
    def spans(self) -> Sequence[tuple[int, int, int]]:
        return (self.first, self.by_minute, HOUR), (self.by_minute, self.stop, MINUTE)

    def outside(self, spans: Iterable[Span]) -> Mask:
        return outside(self.starts, self.stops, spans)

    def split(self, shares: Floats) -> tuple[SlotTrials, SlotTrials]:
        """From `successes_and_trials`: all of it by the hour, up to that of `stop`, and the minutes."""
        old = (self.by_minute - self.first) // HOUR
        minutes, hours = shares[:, old:], np.arange(self.first, self.stop + 1, HOUR)
        filled = np.zeros((len(shares), (len(hours) - old) * MINUTES_AN_HOUR, shares.shape[2]))
        filled[:, : minutes.shape[1]] = minutes
        recent = filled.reshape(len(shares), -1, MINUTES_AN_HOUR, shares.shape[2]).sum(axis=2)
        by_hour = np.concatenate([shares[:, :old], recent], axis=1)
        return SlotTrials(hours, *by_hour), SlotTrials(self.starts[old:], *minutes)


def outside(starts: Ints, stops: Ints, spans: Iterable[Span]) -> Mask:
    """The slots that no span touches."""
    clear = np.ones(len(starts), bool)
    for start, stop in spans:
        clear[stops.searchsorted(start, side="right") : starts.searchsorted(stop)] = False
    return clear


def columns_of(metric: str) -> list[Column]:
    """Those that its trials are made of."""
    successes, misses = _SUMMED.get(metric, ([Column.PREDICTIONS], []))
    return successes + misses


def successes_and_trials(counts: Floats, metrics: Sequence[str]) -> Floats:
    """From counts by slot, column and target, to the parts of `SlotTrials` by slot and target."""
    factors = np.array([_factors(metric, counts.shape[1] > len(Column)) for metric in metrics])
    shares: Floats = np.einsum("sct,thc->hst", counts, factors)
    return shares


@cache
def _factors(metric: str, weighted: bool) -> Floats:
    """By part and column. A flag rate is never weighted."""
    successes, trials = _SUMMED[metric][0] if metric in _SUMMED else [Column.FLAGS], columns_of(metric)
    factors = np.zeros((4, 3 * len(Column)) if weighted else (2, len(Column)))
    for part, row in enumerate(factors):
        layer = (1 + part // 2) * (weighted and metric in _SUMMED)
        row[np.array(trials if part % 2 else successes) + layer * len(Column)] = 1
    return factors


def in_units(shares: Floats, unit: Floats) -> Floats:
    """Weights times each target's `unit`, and their squares likewise."""
    return shares if len(shares) == 2 else shares * np.array([unit, unit, unit**2, unit**2])[:, None]


def unit_of(shares: Floats) -> Floats:
    """By target, what makes its trials add up to their effective sample size."""
    trials, squares = shares[1].sum(axis=0), shares[-1].sum(axis=0)
    unit: Floats = np.divide(trials, squares, out=np.ones_like(trials), where=squares > 0)
    return unit


class RuleLimits:
    """How each of some rules turns an expected share into limits, and a share into its metric's value.

    The last axis is the rule.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._is_f1 = np.array([rule.metric == "f1" for rule in rules], bool)
        self._drop = np.array([rule.drop or 0.0 for rule in rules])
        self._change = np.array([rule.change or 1.0 for rule in rules])
        self.has_ceiling = self._change > 1

    def value(self, share: Floats) -> Floats:
        return np.where(self._is_f1, 2 * share / (1 + share), share)

    def share(self, value: Floats) -> Floats:
        return np.where(self._is_f1, value / (2 - value), value)

    def floor(self, expected: Floats) -> Floats:
        return self.share(np.maximum(self.value(expected) / self._change - self._drop, 0))

    def ceiling(self, expected: Floats) -> Floats:
        return np.where(self.has_ceiling, np.minimum(expected * self._change, 1), 1)
