"""What the rules test: one target for each rule, model, version, class and segment in scope."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.config import Rule, TaskConfig
from monitor.config.rules import EACH
from monitor.engine.counts.series import RETIRED, Series
from monitor.engine.metrics.timeline import Scope
from monitor.units import MINUTE

_CLEAR_LEAD = 5 * MINUTE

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


class Version(NamedTuple):
    """One version of a model, with those of its series that a rule sums."""

    total: Series
    series: tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Target:
    name: str
    rule: Rule
    subject: Subject
    segment: dict[str, str]
    scope: Scope
    total: Series
    family: Sequence[Version]  # oldest first, with this one and those that have retired
    shared_by: int  # how many tests share the rule's budget of false pages: segments, and directions

    @property
    def id(self) -> TargetId:
        return self.rule.signature, self.subject

    def lineage(self) -> list[Version]:
        """The versions that set its standard: those that began clearly before it, and then itself."""
        earlier = [version for version in self.family if _precedes(version.total, self.total)]
        return [*earlier, Version(self.total, self.scope.series)]


def targets_of(
    config: TaskConfig, active: Mapping[int, Series], retired: Mapping[int, Series]
) -> Iterator[Target]:
    task = config.label_space
    for name, rule in config.rules.items():
        families = _families(config, rule, {**retired, **active})
        sharing = Counter(version.total.parent for family in families.values() for version in family)
        classes = (
            task.reported
            if rule.class_ is None
            else [i for i in task.reported if i == task.index(rule.class_)]
        )
        for (model, values), family in sorted(families.items()):
            segment = dict(values)
            tested = [
                v for v in family if v.total.parent in active and rule.version in (None, v.total.key.version)
            ]
            for index in classes:
                for total, series in tested:
                    subject = Subject.of(rule.metric, model, total.key.version, task.names[index], segment)
                    scope, shared_by = Scope(series, index), sharing[total.parent] * (2 if rule.change else 1)
                    yield Target(name, rule, subject, segment, scope, total, family, shared_by)


def _families(
    config: TaskConfig, rule: Rule, series: Mapping[int, Series]
) -> dict[tuple[str, Values], list[Version]]:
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
        families[series[parent].key.model, segment].append(Version(series[parent], tuple(numbers)))
    for family in families.values():
        family.sort(key=lambda version: (version.total.first_seen, version.total.key.version))
    return families


def _precedes(earlier: Series, other: Series) -> bool:
    """Versions that were both running when monitoring began are peers, whichever was seen first."""
    lead = other.first_seen - earlier.first_seen
    return lead >= _CLEAR_LEAD or (lead > 0 and earlier.last_seen <= other.first_seen)
