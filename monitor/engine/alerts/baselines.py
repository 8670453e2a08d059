"""Decides what each target learns from and when, and keeps what it learned until the next lesson."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from monitor.config.rules import Accepted
from monitor.engine.alerts.expectation import DAY, HOUR, MIN_TRIALS, Expectation, given, last_lesson, learn
from monitor.engine.alerts.losses import Losses
from monitor.engine.alerts.observations import Limits, Slots, hits_and_trials, in_units, unit_of
from monitor.engine.alerts.records import Alert, Incidents, Resolution, Span
from monitor.engine.alerts.targets import Target, TargetId
from monitor.engine.counts import keys
from monitor.engine.counts.history import History
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Deltas
from monitor.engine.metrics.timeline import Scope
from monitor.events import Floats, Ints
from monitor.units import FOREVER, MINUTE, NEVER

LEARNED_FROM = 28 * DAY
_TARGETS_AT_ONCE = 200
_UNARMED = given(np.zeros(1))._replace(trials=np.zeros(1), learning=np.ones(1, bool)).packed()[:, 0]


def lesson_at(now: Ints | int, first_trial: Ints) -> Ints:
    """Until it has trials of its own, a target learns as rarely as an old one."""
    return last_lesson(now, np.where(first_trial >= now, NEVER // MINUTE, first_trial))


def _unweighted_hits(shares: Floats) -> Floats:
    """By slot, in events rather than weights."""
    hits: Floats = shares[0] * unit_of(shares[..., None])
    return hits


class Starts:
    """The minute in which each series got going, with outcomes and with predictions. A few test events do
    not start it."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self._minutes: dict[int, dict[int, int]] = {Kind.OUTCOME: {}, Kind.PREDICTION: {}}  # then by series
        for kind, number, minute in stored.get("starts", ()):
            self._minutes[kind][number] = minute
        self._counts = Counter({(kind, number): n for kind, number, n in stored.get("before_starts", ())})

    def stored(self) -> dict[str, Any]:
        return {
            "starts": [(kind, *each) for kind, minutes in self._minutes.items() for each in minutes.items()],
            "before_starts": [(*owner, count) for owner, count in self._counts.items()],
        }

    def add(self, deltas: Deltas) -> None:
        """As `summarized` gives them."""
        for kind, minutes in self._minutes.items():
            own = deltas.only(Kind(kind))
            series = keys.series(own.key)
            rows = np.isin(series, [*{*series.tolist()} - minutes.keys()])
            columns = (column[rows].tolist() for column in (series, own.time // MINUTE, own.count))
            for number, minute, count in zip(*columns, strict=True):
                if number not in minutes:
                    self._counts[kind, number] += count
                    if self._counts[kind, number] >= MIN_TRIALS:
                        minutes[number] = minute
                        del self._counts[kind, number]

    def forget(self, series: Ints) -> None:
        for (kind, minutes), number in product(self._minutes.items(), series.tolist()):
            minutes.pop(number, None)
            del self._counts[kind, number]

    def of(self, target: Target) -> int:
        """The first in its lineage."""
        minutes = self._minutes[Kind.PREDICTION if target.rule.metric == "flag_rate" else Kind.OUTCOME]
        return min(minutes.get(number, FOREVER) for version in target.lineage() for number in version.series)


class Baselines:
    """A baseline depends only on history, incidents, losses and the config, so a restart learns the same one.

    `untrusted` gives the spans in which a target's counts mean nothing. Other times are minutes.
    """

    def __init__(
        self,
        incidents: Incidents,
        untrusted: Callable[[Target], list[Span]],
        losses: Losses,
        starts: Starts,
        wait: int,
    ) -> None:
        self.accepted: Sequence[Accepted] = ()
        self.starts, self._wait = starts, wait
        self._incidents, self._untrusted, self._losses = incidents, untrusted, losses
        self.latest: dict[int, int] = {}  # by series, the last minute in which this process counted anything
        self._learned: dict[TargetId, tuple[int, Floats]] = {}  # when, and what

    def forget(self, target: Target | None = None) -> None:
        if target:
            self._learned.pop(target.id, None)
        else:
            self._learned = {}

    def keep_only(self, targets: Container[TargetId]) -> None:
        self._learned = {id: learned for id, learned in self._learned.items() if id in targets}

    def normal_since(self, target: Target, now: int) -> tuple[int, int]:
        """When its latest new normal began, and how many versions of its lineage that leaves out.

        A version inherits the new normal of an earlier one only if it began after that.
        """
        if not self.accepted or not target.rule.learns:
            return NEVER, 0
        found = [
            (entry.since, place if entry.version is not None else 0)
            for place, version in enumerate(target.lineage())
            for entry in self.accepted
            if entry.since // MINUTE <= now and entry.covers(*version.total.key[:2])
            if entry.covers(*target.total.key[:2]) or entry.since <= target.total.first_seen
        ]
        return max(found, default=(NEVER, 0))

    def accepts(self, since: int, alert: Alert) -> bool:
        """A fall that came well after a new normal began is no part of it. Labels may be `wait` late."""
        return alert.learned and since != NEVER and alert.onset < since + max(self._wait, DAY * MINUTE)

    def first_trials(self, targets: Sequence[Target], now: int) -> Ints:
        """A young stream learns more often than an old one."""
        return np.array(
            [max(self.starts.of(t), self.normal_since(t, now)[0] // MINUTE) for t in targets], np.int64
        )

    def expectations(self, history: History, targets: Sequence[Target], now: int) -> Expectation:
        self.learn_if_due(history, targets, now)
        fixed = Limits([t.rule for t in targets]).share(
            np.array([t.rule.below or t.rule.baseline or 0 for t in targets])
        )
        packed = given(fixed).packed()
        for column, target in enumerate(targets):
            if target.rule.learns:
                alert = self._incidents.firing.get(target.id)
                packed[:, column] = alert.expectation if alert else self._learned[target.id][1]
        return Expectation.unpacked(packed)

    def learn_if_due(self, history: History, targets: Sequence[Target], now: int) -> None:
        learners = [t for t in targets if t.rule.learns and t.id not in self._incidents.firing]
        due = defaultdict(list)
        for target, lesson in zip(
            learners, lesson_at(now, self.first_trials(learners, now)).tolist(), strict=True
        ):
            last = self._learned.get(target.id, (NEVER,))[0]
            if last != lesson and (last // HOUR != lesson // HOUR or self._has_news(target, last)):
                due[lesson].append(target)
        for lesson, group in due.items():
            group.sort(key=lambda target: target.scope)
            for start in range(0, len(group), _TARGETS_AT_ONCE):
                self._learn(history, group[start : start + _TARGETS_AT_ONCE], lesson, now)

    def _has_news(self, target: Target, since: int) -> bool:
        """Without any, another lesson within the hour would give the same."""
        return any(self.latest.get(version.total.parent, FOREVER) >= since for version in target.lineage())

    def _learn(self, history: History, targets: Sequence[Target], lesson: int, now: int) -> None:
        slots = Slots.between(lesson - LEARNED_FROM, lesson - DAY, lesson)
        sources = [(n, *source) for n, target in enumerate(targets) for source in self._sources(target, now)]
        counts, places = slots.read(history, [scope for _, scope, _ in sources])
        shares, has_counts = (
            np.zeros((4 if history.weighted else 2, len(counts), len(targets))),
            counts.sum(axis=(0, 1)) > 0,
        )
        for (column, _, abnormal), place in zip(sources, places.tolist(), strict=True):
            if has_counts[place]:
                own = hits_and_trials(counts[..., place, None], [targets[column].rule.metric])
                shares[..., column] += own[..., 0] * slots.outside(abnormal)
        for column, target in enumerate(targets if self._losses else ()):
            shares[..., column] *= slots.outside(self._losses.held_spans(target))
            shares[..., column] *= self._losses.unskewed(target, slots, _unweighted_hits(shares[..., column]))
        self._learned |= {target.id: (lesson, _UNARMED) for target in targets}
        unit = unit_of(shares)
        shares = in_units(shares, unit)
        if len(armed := np.flatnonzero(shares[1].sum(axis=0) >= MIN_TRIALS)):
            hours, minutes = slots.split(shares[..., armed])
            for column, packed in zip(
                armed.tolist(), learn(hours, minutes, unit[armed]).packed().T, strict=True
            ):
                self._learned[targets[column].id] = (lesson, packed.copy())

    def _sources(self, target: Target, now: int) -> Iterator[tuple[Scope, list[Span]]]:
        """The series of its lineage, with the spans of each that are not normal."""
        since, left_out = self.normal_since(target, now)
        shared = [(NEVER, since), *self._untrusted(target)]
        uneventful: list[int] = []
        for total, series in target.lineage()[left_out:]:
            alerts = self._incidents.of(target.subject._replace(version=total.key.version))
            spans = [alert.span for alert in alerts if alert.learned and not self._is_normal(alert, since)]
            spans += [  # what was accepted for that version alone
                (entry.since, FOREVER)
                for entry in self.accepted
                if since < entry.since <= now * MINUTE and entry.covers(*total.key[:2])
            ]
            if spans:
                yield Scope(series, target.scope.class_index), shared + spans
            else:
                uneventful += series
        if uneventful:
            yield Scope(tuple(uneventful), target.scope.class_index), shared

    def _is_normal(self, alert: Alert, since: int) -> bool:
        ended_unmended = alert.resolution in (
            Resolution.ACCEPTED,
            Resolution.RETIRED,
            Resolution.RULE_CHANGED,
        )
        return ended_unmended and self.accepts(since, alert)
