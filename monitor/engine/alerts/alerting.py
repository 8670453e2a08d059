"""Decides when rules are checked, and what may be shown of their alerts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.config import TaskConfig
from monitor.engine.alerts import settings
from monitor.engine.alerts.baseline import MIN_TRIALS
from monitor.engine.alerts.checks import Checker, Run
from monitor.engine.alerts.completeness import Completeness, Origin
from monitor.engine.alerts.evidence import Evidence, longest_delay
from monitor.engine.alerts.explanation import Explainer, explanation_due
from monitor.engine.alerts.fitting import Baselines
from monitor.engine.alerts.records import Alert, AlertsView, Incidents, Resolution, RuleState
from monitor.engine.alerts.schedule import LONGEST_RUN, Schedule
from monitor.engine.alerts.targets import RuleLimits, RuleTarget, successes_and_trials, targets_of
from monitor.engine.counts.history import Period
from monitor.engine.counts.series import SeriesTable
from monitor.engine.counts.store import CountStore
from monitor.engine.counts.tally import Deltas
from monitor.engine.metrics.confusion import log_likelihood_ratio
from monitor.engine.metrics.maturity import fit_pace
from monitor.engine.metrics.pace import Pace
from monitor.engine.metrics.timeline import Column, Scopes
from monitor.events import Ints, Stream
from monitor.units import DAY, MINUTE, NEVER, round_down

_STATES_AT_ONCE = 2000
_EXPLAINED_AT_ONCE = 20  # so that a thousand alerts at once do not hold up the counting


class Alerting:
    """Checks the rules at the close of each minute of event time, on counts that it reads from the store.

    Call `set_rules` first. Then tell it of events and counts as they come, and `advance` it. Only dirty
    series are tested, so no alert fires or recovers because data aged out. A backlog is checked too, so a
    rebuild finds the incidents that an unbroken run found. What it finds there is suppressed until the
    engine has caught up: until then, `view` has the alerts as they last stood.
    """

    def __init__(
        self,
        config: TaskConfig,
        series: SeriesTable,
        counts: CountStore,
        stored: Mapping[str, Any],
    ) -> None:
        self._config, self._series, self._counts = config, series, counts
        self.completeness = Completeness(config, counts, stored.get("completeness", {}))
        self.incidents = Incidents(msgspec.convert(stored.get("alerts", ()), list[Alert]))
        self._baselines = Baselines(config, self.incidents, self.completeness, stored.get("baselines", {}))
        self._checker = Checker(series, counts, self.incidents, self._baselines, self.completeness)
        self._schedule = Schedule(stored.get("dirty", {}))
        self._began: int = stored.get("began", NEVER)
        self._shown_until: int = stored.get("shown_until", NEVER)
        self._accepted: list[str] = stored.get("accepted", [])  # the entries that have taken effect
        self._signatures: list[str] = stored.get("signatures", [rule.signature for rule in config.alerts])
        self._suppressed = True
        # Each of these spares work for as long as what it was made from stays the same.
        self._series_revision, self._explained = -1, (NEVER, 0)
        self._pace: Pace | None = None
        self._pace_due = NEVER
        self._known: Evidence | None = None
        self._shown: tuple[object, list[Alert], list[RuleState]]

    def stored(self) -> dict[str, Any]:
        self.incidents.forget_old(self._schedule.checked)
        return {
            "completeness": self.completeness.stored(),
            "alerts": msgspec.to_builtins(self.incidents.all()),
            "baselines": self._baselines.stored(),
            "dirty": self._schedule.stored(),
            "began": self._began,
            "shown_until": self._shown_until,
            "accepted": self._accepted,
            "signatures": self._signatures,
        }

    def mutable_parts(self) -> list[object]:
        """For a `Savepoint`."""
        completeness, baselines = self.completeness, self._baselines
        feeds = [completeness, completeness.losses, completeness.predictions, *completeness.label_sources]
        return [self, self.incidents, self._schedule, baselines, baselines.slides, *feeds]

    def set_rules(self, config: TaskConfig) -> None:
        """An alert whose rule has gone resolves as `rule_changed`. A new rule is tested at the next check."""
        self._config, self._series_revision, self._known = config, -1, None
        self.completeness.reconfigure(config)
        self._baselines.reconfigure(config)
        self._follow_series()
        for id, alert in list(self.incidents.firing.items()):
            if id in self._targets:
                self.incidents.put(replace(alert, rule=self._targets[id].name))
            else:
                self._end(alert, Resolution.RULE_CHANGED, self._schedule.checked)
        for target in self._targets.values():
            if target.rule.signature not in self._signatures:
                self._schedule.revised.update(target.scope.series)
        self._signatures = [rule.signature for rule in config.alerts]
        self._accept(self._schedule.checked)

    def note_events(self, seen: Iterable[tuple[Origin, Ints]], watermark: int) -> None:
        """When events were dated, before they are counted."""
        self._known = None
        for origin, times in seen:
            if len(times):
                self.completeness.note_events(origin, times, watermark)
                if origin != Stream.PREDICTIONS and self.completeness.silence_is_a_label:
                    self._schedule.revised |= self._series.entries.keys()  # earlier outcomes are now complete

    def note_counts(self, deltas: Deltas) -> None:
        """What the store has just added to the evidence."""
        self._known = None
        self._follow_series()
        if not deltas:
            return
        self._schedule.add(deltas)
        self._baselines.note_counts(deltas, self._schedule.checked)
        self.completeness.losses.watch_from(int(deltas.time[0]))
        if not self._suppressed:
            self._untested += self._scopes.timeline([deltas], np.array([NEVER]))

    def forget_series(self, series: Ints) -> None:
        self._baselines.forget_series(series)

    def advance(self, watermark: int, *, caught_up: bool) -> None:
        """Checks everything up to the watermark and shows it, unless the rules are suppressed."""
        if self._began == NEVER:
            self._began = watermark
        if watermark == NEVER or not caught_up or self.completeness.uploading(watermark):
            self._suppressed = True
            return
        self._check_until(round_down(watermark + 1, MINUTE))
        if (watermark + 1) % MINUTE:
            targets = self._targets_of(self._schedule.dirty) if self._suppressed else self._alarming()
            self._check_open_minute(targets, watermark, settings.OPEN_MINUTE_SURCHARGE)
        self._explain(_EXPLAINED_AT_ONCE)
        self._suppressed, self._shown_until = False, watermark + 1

    def catch_up(self, watermark: int, next_watermark: int) -> None:
        """Before the watermark moves: checks what is a day behind it, while history still has its minutes."""
        closed = round_down(watermark + 1, MINUTE)
        until = min(closed, round_down(next_watermark - DAY, MINUTE))
        if until == closed or until >= self._schedule.checked + LONGEST_RUN:
            self._check_until(until)
            self._explain()

    def finish(self, watermark: int) -> None:
        """No more events will come, so the open minute is tested like a closed one."""
        self._check_open_minute(self._targets_of(self._schedule.dirty), watermark, 0)
        self._explain()

    def firing_series(self) -> set[int]:
        return {self._targets[id].total.parent for id in self.incidents.firing}

    def incident_periods(self) -> list[tuple[tuple[int, ...], int, Period]]:
        """Each alert's series, class and predictions, until it fired and since. Firing ones come last."""
        periods = []
        for alert in sorted(self.incidents.all(), key=lambda alert: alert.span[1]):
            if alert.target_id in self._targets:
                scope = self._targets[alert.target_id].scope
                start, stop = alert.period
                fired = min(alert.raised_by[1], stop)
                for bounds in ((min(alert.raised_by[0], start), fired), (fired, stop)):
                    if bounds[0] < bounds[1]:
                        periods.append((scope.series, scope.class_index, Period(*bounds)))
        return periods

    def view(self, watermark: int) -> AlertsView:
        alerts, states = self._alerts_and_states()
        feed_holds = self.completeness.feed_holds(watermark)
        sources = [source.heard(self._began) for source in self.completeness.label_sources]
        true_sources = (source.heard(self._began) for source in self.completeness.true_sources)
        streams = {
            Stream.PREDICTIONS: self.completeness.predictions.heard(self._began),
            Stream.LABELS: min(true_sources, key=lambda source: source.silent_after),
        }
        return AlertsView(
            states=states,
            alerts=alerts,
            target_counts=self._target_counts,
            held=self._suppressed or self.completeness.labels_missing(watermark) or bool(feed_holds),
            last_event={stream: heard.last_event for stream, heard in streams.items()},
            max_silence={stream: heard.max_silence for stream, heard in streams.items()},
            label_sources=sources,
            feed_holds=feed_holds,
        )

    def _check_until(self, until: int) -> None:
        if until <= self._schedule.checked:
            return
        self._follow_series()
        self.completeness.losses.age(self._schedule.checked)
        while self._schedule.checked < until:
            start, stop = self._schedule.next_minutes(until)
            for entry in self._config.accepted:  # a run must not reach the check at which one takes effect
                last_before = round_down(entry.since, MINUTE) - MINUTE
                if start < last_before < stop:
                    stop = last_before
            self._accept(start + MINUTE)
            firing = [self._targets[id] for id in self.incidents.firing]
            targets = list(dict.fromkeys(self._targets_of(self._schedule.dirty) + firing))
            if targets:
                self._check_minutes(targets, start, stop)
            self._schedule.mark_checked(stop)
        for series, run in self._schedule.older_runs(self._evidence(), until):
            targets = [target for target in self._targets_of(series) if target.needs_labels]
            self._checker.check(self._evidence(), targets, run, ())
        self._untested[:] = 0

    def _check_minutes(self, targets: list[RuleTarget], start: int, stop: int) -> None:
        evidence, revised = self._evidence(), set(self._targets_of(self._schedule.revised))
        minutes = np.arange(start, stop, MINUTE) + MINUTE
        prompt, late = Run(minutes, minutes), self._schedule.labelled_run(evidence, start, stop)
        if not (np.array_equal(late.ends, minutes) and np.array_equal(late.times, minutes)):  # or read once
            self._checker.check(evidence, [t for t in targets if t.needs_labels], late, revised)
            targets = [target for target in targets if not target.needs_labels]
        self._checker.check(evidence, targets, prompt, revised)

    def _check_open_minute(self, targets: list[RuleTarget], watermark: int, surcharge: float) -> None:
        stop = round_down(watermark, MINUTE) + MINUTE
        for needs_labels in {target.needs_labels for target in targets}:
            some, evidence = [t for t in targets if t.needs_labels == needs_labels], self._evidence()
            end = self._schedule.newest_end(evidence, stop) if needs_labels else stop
            self._checker.check_open_minute(evidence, some, end, watermark, surcharge)

    def _evidence(self) -> Evidence:
        watermark = self._counts.watermark
        if self._known is None or self._known.history.watermark != watermark:
            heard = self.completeness.labels_heard()
            if watermark >= self._pace_due and not self._counts.by_arrival:
                self._fit_pace(watermark, max(watermark, *heard))
            self._known = Evidence(self._config, self._counts, self._pace, heard, self._schedule.least_delays)
        return self._known

    def _fit_pace(self, watermark: int, as_of: int) -> None:
        """A young stream's pace changes quickly, and a baseline holds only under the pace that it had.

        Fits fall due by the watermark, since in a backlog the labels may have been read months ahead of it.
        """
        unsettled = not self._pace or not self._pace.spans_wait
        wait, silence = longest_delay(self._config.join), self.completeness.silence_is_a_label
        before, self._pace = self._pace, fit_pace(self._counts.label_ages(), as_of, wait, silence)
        age = watermark - self._counts.evidence().earliest
        self._pace_due = watermark + min(max(age // settings.PACE_FITS, MINUTE), DAY)
        if unsettled and self._pace and (silence or not before or before.tail or self._pace.tail):
            self._baselines.keep_only(())

    def _targets_of(self, series: set[int]) -> list[RuleTarget]:
        return [t for t in self._targets.values() if not series.isdisjoint(t.scope.series)] if series else []

    def _alarming(self) -> list[RuleTarget]:
        """The targets whose counts since their last test are, on their own, far past a limit."""
        columns = np.flatnonzero(self._untested[0].any(axis=0))
        if not len(columns):
            return []
        _, states = self._alerts_and_states()
        some = [states[column] for column in columns.tolist()]
        rules = [state.target.rule for state in some]
        counts = self._untested[..., columns].clip(0)
        successes, trials = successes_and_trials(counts, [rule.metric for rule in rules])[:, 0]
        floor = RuleLimits(rules).share(np.array([state.floor or 0.0 for state in some]))
        share = successes / np.maximum(trials, 1)
        nearest = np.clip(share, floor, np.array([state.ceiling or 1.0 for state in some]))
        alarming = columns[trials * log_likelihood_ratio(share, nearest) > settings.OPEN_MINUTE_SURCHARGE]
        self._untested[..., alarming] = 0
        return [states[column].target for column in alarming.tolist()]

    def _accept(self, now: int) -> None:
        """An entry resolves alerts once: when its time comes, or when it is added after that."""
        due = {e.model_dump_json(): e for e in self._config.accepted if e.since < now + MINUTE}
        for entry in (entry for text, entry in due.items() if text not in self._accepted):
            self._baselines.keep_only(())
            for alert in list(self.incidents.firing.values()):
                since, _ = self._baselines.normal_since(self._targets[alert.target_id], now)
                if since == entry.since and self._baselines.accepts(since, alert):
                    self._end(alert, Resolution.ACCEPTED, now)
        self._accepted = list(due)

    def _end(self, alert: Alert, resolution: Resolution, now: int) -> None:
        self.incidents.put(alert.resolved(max(now, self._shown_until, alert.fired_at), resolution))
        for target in self._targets.values():
            if target.subject == alert.subject:
                self._schedule.revised.update(target.scope.series)

    def _explain(self, most: int | None = None) -> None:
        """Brings the explanations of so many alerts up to date, the stalest first."""
        now = self._schedule.checked
        if self._explained == (now, self.incidents.changes):
            return
        known = (alert for alert in self.incidents.all() if alert.target_id in self._targets)
        due = [alert for alert in known if alert.diagnosed_at < explanation_due(alert, now)]
        if not due:
            self._explained = (now, self.incidents.changes)
            return
        stalest = sorted(due, key=lambda alert: alert.diagnosed_at)[:most]
        series = self._series.retired | self._series.entries
        for alert in sorted(stalest, key=lambda alert: alert.fired_at):  # each rests on those before it
            target = self._targets[alert.target_id]
            explainer = Explainer(
                self._evidence(),
                series,
                self._config.segments,
                target,
                alert,
                earlier=[each for each in self.incidents.of(alert.subject) if each.fired_at < alert.fired_at],
                incomplete=self.completeness.incomplete_spans(target),
                as_of=explanation_due(alert, now),
            )
            self.incidents.put(explainer.explained())

    def _alerts_and_states(self) -> tuple[list[Alert], list[RuleState]]:
        self._follow_series()
        made_from = (self._schedule.checked, self.incidents.changes, self._suppressed)
        if self._shown[0] != made_from:
            alerts = list(self._shown_alerts())
            self._shown = (made_from, alerts, list(self._states(alerts)))
        return self._shown[1:]

    def _shown_alerts(self) -> Iterator[Alert]:
        for alert in self.incidents.all():
            found_in_backlog = alert.resolution in (Resolution.RECOVERED, Resolution.RETIRED)
            if alert.fired_at > self._shown_until:
                continue
            if found_in_backlog and alert.changed_at > self._shown_until:
                alert = replace(alert, resolved_at=None, resolution=None)
            yield alert

    def _states(self, alerts: list[Alert]) -> Iterator[RuleState]:
        firing = {alert.target_id: alert for alert in alerts if alert.resolved_at is None}
        targets = list(self._targets.values())
        for start in range(0, len(targets), _STATES_AT_ONCE):
            for state in self._quiet_states(targets[start : start + _STATES_AT_ONCE]):
                alert = firing.get(state.target.id)
                if alert:
                    state = state._replace(
                        floor=alert.floor, ceiling=alert.ceiling, baseline=alert.baseline, firing=alert
                    )
                yield state

    def _quiet_states(self, targets: list[RuleTarget]) -> Iterator[RuleState]:
        """As they would be if nothing fired."""
        limits, now = RuleLimits([target.rule for target in targets]), np.array([self._schedule.checked])
        baseline = self._baselines.of(self._evidence(), targets, self._schedule.checked)
        expected = baseline.at(now)
        shares = np.vstack([limits.floor(expected), limits.ceiling(expected), expected, *baseline.band(now)])
        rows = zip(
            targets,
            baseline.trials.tolist(),
            baseline.learning.tolist(),
            limits.value(shares).T.tolist(),
            strict=True,
        )
        for target, trials, learning, (floor, ceiling, usual, low, high) in rows:
            rule = target.rule
            if trials < MIN_TRIALS:
                yield RuleState(target, learning=learning)
            else:
                yield RuleState(
                    target,
                    floor=rule.below or floor,
                    ceiling=ceiling if rule.change else None,
                    baseline=usual if rule.learns else rule.baseline,
                    band=(low, high) if rule.learns else None,
                    learning=learning,
                    slid_from=self._baselines.slides.slid_from(target),
                )

    def _follow_series(self) -> None:
        if self._series_revision == self._series.revision:
            return
        self._series_revision = self._series.revision
        found = targets_of(self._config, self._series.entries, self._series.retired)
        self._targets = {target.id: target for target in found}
        counted = Counter(target.name for target in self._targets.values())
        self._target_counts = {name: counted[name] for name in self._config.rules}
        self._baselines.keep_only(self._targets)
        self._baselines.slides.keep_only(self._targets)
        self._scopes = Scopes([target.scope for target in self._targets.values()], self._config.label_space)
        self._untested = np.zeros((1, len(Column), len(self._targets)))  # counts of the open minute
        self._shown = (None, [], [])
