"""Decides when rules are checked, and what may be shown of their alerts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.config import TaskConfig
from monitor.engine.alerts.baselines import Baselines, Starts
from monitor.engine.alerts.checks import Checker
from monitor.engine.alerts.evaluation import resolved
from monitor.engine.alerts.expectation import MIN_TRIALS
from monitor.engine.alerts.explanation import Counted, Explainer, explanation_due
from monitor.engine.alerts.losses import Losses
from monitor.engine.alerts.observations import Limits, hits_and_trials
from monitor.engine.alerts.records import Alert, AlertsView, Incidents, Resolution, RuleState, Span
from monitor.engine.alerts.silence import Feeds, Origin
from monitor.engine.alerts.targets import Target, targets_of
from monitor.engine.counts import keys
from monitor.engine.counts.history import Period
from monitor.engine.counts.series import SeriesTable
from monitor.engine.counts.store import CountStore
from monitor.engine.counts.tally import Deltas
from monitor.engine.metrics.confusion import log_likelihood_ratio
from monitor.engine.metrics.timeline import Column, Scopes
from monitor.events import Ints, Stream
from monitor.units import DAY, FOREVER, MINUTE, NEVER

_EARLY_SURCHARGE = 7.0  # evidence; so that testing within a minute adds next to nothing to the budget
_STATES_AT_ONCE = 2000
_EXPLAINED_AT_ONCE = 20  # so that a thousand alerts at once do not hold up the counting


class Alerting:
    """Checks the rules at the close of each minute of event time, on counts that it reads from the store.

    A backlog is checked too, so a rebuild finds the incidents that an unbroken run found. What it finds is
    shown only once the engine has caught up: until then, `view` has the alerts as they last stood.
    """

    def __init__(
        self, config: TaskConfig, series: SeriesTable, counts: CountStore, stored: Mapping[str, Any]
    ) -> None:
        self._config, self._series, self._counts = config, series, counts
        self.feeds = Feeds(config, stored)
        self.losses = Losses(config, stored)
        self.classes_added: dict[int, int] = dict(stored.get("classes_added", ()))  # by an edit, and when
        self._incidents = Incidents(msgspec.convert(stored.get("alerts", ()), list[Alert]))
        self._baselines = Baselines(
            self._incidents, self._untrusted, self.losses, Starts(stored), config.join.wait
        )
        self._checker = Checker(series, self._incidents, self._baselines, self._untrusted, self.losses)
        self._began: int = stored.get("began", NEVER)
        self._shown_until: int = stored.get("shown_until", NEVER)
        self._checked: int = stored.get("checked", NEVER // MINUTE)  # every minute before this one
        self._first_news: int = stored.get("first_news", FOREVER)  # the first minute that needs a check
        self._last_news: dict[int, int] = dict(stored.get("last_news", ()))  # by series, the last
        self._revised: set[int] = set(stored.get("revised", ()))  # series with new counts in checked minutes
        self._accepted: list[str] = stored.get("accepted", [])  # the entries that have taken effect
        self._signatures: list[str] = stored.get("signatures", [rule.signature for rule in config.alerts])
        self._held, self._revision, self._explained = True, -1, (NEVER, 0)
        self._shown: tuple[object, list[Alert], list[RuleState]]  # what it was made from comes first
        self.set_rules(config)

    def stored(self) -> dict[str, Any]:
        self._incidents.forget_old(self._checked * MINUTE)
        return self.feeds.stored() | {
            **self.losses.stored(),
            "alerts": msgspec.to_builtins(self._incidents.all()),
            **self._baselines.starts.stored(),
            "signatures": self._signatures,
            "began": self._began,
            "classes_added": list(self.classes_added.items()),
            "shown_until": self._shown_until,
            "checked": self._checked,
            "first_news": self._first_news,
            "last_news": list(self._last_news.items()),
            "revised": sorted(self._revised),
            "accepted": self._accepted,
        }

    @property
    def transitions(self) -> int:
        """Moves when an alert fires or resolves."""
        return self._incidents.transitions

    def firing_series(self) -> set[int]:
        return {self._targets[id].total.parent for id in self._incidents.firing}

    def incident_periods(self) -> list[tuple[tuple[int, ...], int, Period]]:
        """Each alert's series and class, until it fired and from then on. Those that fire come last."""
        return [
            (target.scope.series, target.scope.class_index, Period(*bounds))
            for alert in sorted(self._incidents.all(), key=lambda alert: alert.span[1])
            if (target := self._targets.get(alert.target_id))
            for bounds in (
                (min(alert.onset, alert.began_at), alert.fired_at),
                (alert.fired_at, alert.span[1]),
            )
        ]

    def set_rules(self, config: TaskConfig) -> None:
        """An alert whose rule has gone resolves as `rule_changed`. A new rule is tested at the next check."""
        self._config, self._baselines.accepted = config, config.accepted
        self.feeds.reconfigure(config)
        self._baselines.forget()
        self._revision = -1
        self._follow_series()
        for id, alert in list(self._incidents.firing.items()):
            if id in self._targets:
                self._incidents.put(replace(alert, rule=self._targets[id].name))
            else:
                self._end(alert, Resolution.RULE_CHANGED)
        new = (target for target in self._targets.values() if target.rule.signature not in self._signatures)
        self._revised.update(number for target in new for number in target.scope.series)
        self._signatures = [rule.signature for rule in config.alerts]
        self._accept()

    def forget(self, series: Ints) -> None:
        self._baselines.starts.forget(series)

    def see(self, seen: Iterable[tuple[Origin, Ints]], watermark: int, complete_since: int | None) -> None:
        """Note when events were dated, before they are counted."""
        self.feeds.note_loss(watermark, complete_since)
        for origin, times in seen:
            if len(times):
                self.feeds.see(origin, times, watermark)
                if origin != Stream.PREDICTIONS and self.feeds.silence_is_a_label:  # earlier outcomes count
                    self._revised |= self._series.entries.keys()

    def add(self, deltas: Deltas) -> None:
        """Note what the store has just counted, as `summarized` gives it."""
        self._follow_series()
        series, minutes = keys.series(deltas.key), deltas.time // MINUTE
        new = int(minutes.searchsorted(self._checked))
        self._revised.update(series[:new].tolist())
        if new < len(minutes):
            self._first_news = min(self._first_news, int(minutes[new]))
        for number, minute in dict(zip(series[new:].tolist(), minutes[new:].tolist(), strict=True)).items():
            self._last_news[number] = max(minute, self._last_news.get(number, NEVER))
        self._baselines.starts.add(deltas)
        if len(minutes):
            self.losses.watch_from(int(minutes[0]))
        self._baselines.latest |= dict.fromkeys(
            series.tolist(), max(self._checked, int(minutes.max(initial=NEVER)))
        )
        if not self._held:
            self._unscreened += self._scopes.timeline([deltas], np.array([NEVER]))

    def work_off(self, watermark: int, next_clock: int) -> None:
        """Check a backlog a day behind the clock, when its late events are in, and while history has it."""
        until = min(watermark + 1, next_clock - DAY) // MINUTE
        if until >= self._checked + DAY // MINUTE // 4 or until == (watermark + 1) // MINUTE:
            self._check_until(until)
            self.explain()

    def step(self, watermark: int, *, caught_up: bool) -> None:
        if self._began == NEVER:
            self._began = watermark
        if watermark == NEVER or not caught_up or self.feeds.uploading(watermark):
            self._held = True
            return
        self._check_until((watermark + 1) // MINUTE)
        if (watermark + 1) % MINUTE:
            self.check_early(watermark, _EARLY_SURCHARGE, screened=not self._held)
        self.explain(_EXPLAINED_AT_ONCE)
        self._held, self._shown_until = False, watermark + 1

    def check_early(self, watermark: int, surcharge: float = 0, *, screened: bool = False) -> None:
        """Test the minute under way; if `screened`, only where the latest counts alone are alarming."""
        news = self._last_news.keys() | self._revised
        targets = self._alarming(surcharge) if screened else self._with_any(news)
        if targets := [target for target in targets if target.id not in self._incidents.firing]:
            self._checker.check_early(self._counts.history(), targets, watermark, surcharge)

    def view(self, watermark: int) -> AlertsView:
        self._follow_series()
        feed_holds = self.losses.holds(watermark // MINUTE, gaps=self.feeds.after_gap(watermark))
        held = self._held or self.feeds.labels_missing(watermark) or bool(feed_holds)
        key = (self._checked, self._revision, self._incidents.changes, self._held)
        if self._shown[0] != key:
            alerts = list(self._shown_alerts())
            self._shown = (key, alerts, list(self._states(alerts)))
        sources = [source.heard(self._began) for source in self.feeds.label_sources]
        streams = {
            Stream.PREDICTIONS: self.feeds.predictions.heard(self._began),
            Stream.LABELS: min(sources, key=lambda source: source.silent_after),
        }
        return AlertsView(
            states=self._shown[2],
            alerts=self._shown[1],
            target_counts=self._target_counts,
            held=held,
            last_event={stream: heard.last_event for stream, heard in streams.items()},
            max_silence={stream: heard.max_silence for stream, heard in streams.items()},
            label_sources=sources,
            feed_holds=feed_holds,
        )

    def _check_until(self, until: int) -> None:
        """Minutes without new counts are skipped, so no alert fires or recovers because data aged out."""
        if until <= self._checked:
            return
        self._follow_series()
        self.losses.age(self._checked)
        while self._checked < until:
            first = self._checked if self._revised else min(max(self._checked, self._first_news), until - 1)
            accepted = [entry.since // MINUTE for entry in self._config.accepted]
            last = max([first, *self._last_news.values()]) + 1 if self._first_news <= first + 1 else first + 1
            last = min([last, until, first + DAY // MINUTE // 4, *(m - 1 for m in accepted if m - 1 > first)])
            self._accept(first + 1)
            firing = [self._targets[id] for id in self._incidents.firing]
            if targets := dict.fromkeys([*self._with_any(self._last_news.keys() | self._revised), *firing]):
                ends, revised = np.arange(first, last) + 1, set(self._with_any(self._revised))
                self._checker.check(self._counts.history(), list(targets), ends, revised)
            self._last_news = {number: minute for number, minute in self._last_news.items() if minute >= last}
            self._first_news = max(self._first_news, last) if self._last_news else FOREVER
            self._checked, self._revised = last, set()
        self._unscreened[:] = 0

    def _with_any(self, series: set[int]) -> list[Target]:
        return [t for t in self._targets.values() if not series.isdisjoint(t.scope.series)] if series else []

    def _alarming(self, level: float) -> list[Target]:
        columns = np.flatnonzero(self._unscreened[0].any(axis=0))
        if not len(columns):
            return []
        states = self.view(self._shown_until).states
        some = [states[column] for column in columns.tolist()]
        limits, rules = Limits([s.target.rule for s in some]), [s.target.rule.metric for s in some]
        hits, trials = hits_and_trials(self._unscreened[..., columns].clip(0), rules)[:, 0]
        floor = limits.share(np.array([state.floor or 0.0 for state in some]))
        share = hits / np.maximum(trials, 1)
        nearest = np.clip(share, floor, np.array([state.ceiling or 1.0 for state in some]))
        alarming = columns[trials * log_likelihood_ratio(share, nearest) > level]
        self._unscreened[..., alarming] = 0
        return [states[column].target for column in alarming.tolist()]

    def _accept(self, now: int | None = None) -> None:
        """An entry resolves alerts once: when its time comes, or when it is added after that."""
        time = (self._checked if now is None else now) * MINUTE
        due = {
            entry.model_dump_json(): entry for entry in self._config.accepted if entry.since < time + MINUTE
        }
        for entry in (entry for text, entry in due.items() if text not in self._accepted):
            self._baselines.forget()
            for alert in list(self._incidents.firing.values()):
                since, _ = self._baselines.normal_since(self._targets[alert.target_id], time // MINUTE)
                if since == entry.since and self._baselines.accepts(since, alert):
                    self._end(alert, Resolution.ACCEPTED, time)
        self._accepted = list(due)

    def _end(self, alert: Alert, resolution: Resolution, time: int = NEVER) -> None:
        time = max(time, self._checked * MINUTE, self._shown_until, alert.fired_at)
        self._incidents.put(resolved(alert, time, resolution))
        self._revised.update(
            n for t in self._targets.values() if t.subject == alert.subject for n in t.scope.series
        )

    def explain(self, most: int | None = None) -> None:
        """Bring the explanations of so many alerts up to date, the stalest first."""
        now = self._checked * MINUTE
        if self._explained == (now, self._incidents.changes):
            return
        due = [
            a
            for a in self._incidents.all()
            if a.diagnosed_at < explanation_due(a, now) and a.target_id in self._targets
        ]
        for alert in sorted(due, key=lambda alert: alert.diagnosed_at)[:most]:
            target, series = self._targets[alert.target_id], self._series.retired | self._series.entries
            abnormal = [
                other.span for other in self._incidents.of(alert.subject) if other.fired_at < alert.fired_at
            ]
            counted = Counted(self._counts.history(), series, self._config.segments)
            abnormal += self._untrusted(target)
            self._incidents.put(
                Explainer(counted, target, alert, abnormal, explanation_due(alert, now)).explained()
            )
        if not due:
            self._explained = (now, self._incidents.changes)

    def _untrusted(self, target: Target) -> list[Span]:
        needs_labels = target.rule.metric != "flag_rate"
        spans = self.feeds.untrusted() if needs_labels else []
        if (added := self.classes_added.get(target.scope.class_index)) is None:
            return spans
        # Its earlier predictions were stored as OTHER, and pass for misses until the last has its label.
        misses_last = self._config.join.wait if needs_labels and not self._config.multilabel else 0
        return [*spans, (NEVER, added + misses_last)]

    def _shown_alerts(self) -> Iterator[Alert]:
        for alert in self._incidents.all():
            found_in_backlog = alert.resolution in (Resolution.RECOVERED, Resolution.RETIRED)
            if alert.fired_at > self._shown_until:
                continue
            if found_in_backlog and (alert.resolved_at or NEVER) > self._shown_until:
                alert = replace(alert, resolved_at=None, resolution=None)
            yield alert

    def _states(self, alerts: list[Alert]) -> Iterator[RuleState]:
        firing = {alert.target_id: alert for alert in alerts if alert.resolved_at is None}
        targets, now = list(self._targets.values()), self._checked
        for start in range(0, len(targets), _STATES_AT_ONCE):
            some = targets[start : start + _STATES_AT_ONCE]
            limits = Limits([target.rule for target in some])
            expectation = self._baselines.expectations(self._counts.history(), some, now)
            expected, band = expectation.at(np.array([now])), expectation.band(np.array([now]))
            shares = (limits.floor(expected), limits.ceiling(expected), expected, *band)
            figures = [limits.figure(share[0]).tolist() for share in shares]
            for target, trials, learning, (floor, ceiling, baseline, *usual) in zip(
                some,
                expectation.trials.tolist(),
                expectation.learning.tolist(),
                zip(*figures, strict=True),
                strict=True,
            ):
                rule, alert = target.rule, firing.get(target.id)
                state = RuleState(target, learning=learning)
                if trials >= MIN_TRIALS:
                    state = state._replace(
                        floor=rule.below or floor,
                        ceiling=ceiling if rule.change else None,
                        baseline=baseline if rule.learns else rule.baseline,
                        band=(usual[0], usual[1]) if rule.learns else None,
                    )
                yield (
                    state._replace(
                        floor=alert.floor, ceiling=alert.ceiling, baseline=alert.baseline, firing=alert
                    )
                    if alert
                    else state
                )

    def _follow_series(self) -> None:
        if self._revision != self._series.revision:
            self._revision = self._series.revision
            found = targets_of(self._config, self._series.entries, self._series.retired)
            self._targets = {target.id: target for target in found}
            counted = Counter(target.name for target in self._targets.values())
            self._target_counts = {name: counted[name] for name in self._config.rules}
            self._baselines.keep_only(self._targets)
            self._scopes = Scopes(
                [target.scope for target in self._targets.values()], self._config.label_space
            )
            self._unscreened = np.zeros((1, len(Column), len(self._targets)))
            self._shown = (None, [], [])
