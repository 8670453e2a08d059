"""Runs the rules over the minutes that have not been checked, in order, and records what they find."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from msgspec.structs import replace

from monitor.engine.alerts.baselines import Baselines, lesson_at
from monitor.engine.alerts.evaluation import Observed, RuleTest, slots_for
from monitor.engine.alerts.losses import Losses
from monitor.engine.alerts.observations import Slots, hits_and_trials
from monitor.engine.alerts.records import Alert, Incidents, Resolution, Span
from monitor.engine.alerts.retirement import retirements
from monitor.engine.alerts.targets import Target
from monitor.engine.counts.history import History
from monitor.engine.counts.series import SeriesTable
from monitor.engine.metrics.timeline import Column
from monitor.events import Floats, Ints
from monitor.units import MINUTE, NEVER

_TARGETS_A_READ = 600
_CHECKS_AT_ONCE = 4096  # minutes times targets; more would leave the processor's cache


class Checker:
    """Gives the same alerts whether minutes come one by one or many at once. Times are minutes."""

    def __init__(
        self,
        series: SeriesTable,
        incidents: Incidents,
        baselines: Baselines,
        untrusted: Callable[[Target], list[Span]],
        losses: Losses,
    ) -> None:
        self._losses = losses
        self._series, self._incidents, self._baselines, self._untrusted = (
            series,
            incidents,
            baselines,
            untrusted,
        )

    def check(
        self, history: History, targets: Sequence[Target], ends: Ints, revised: Collection[Target]
    ) -> None:
        """`ends` are consecutive. The `revised` have new counts in minutes that were checked before."""
        targets = sorted(targets, key=lambda target: target.scope)
        learners = [target for target in targets if target.rule.learns]
        lessons = np.zeros(len(ends) - 1, bool)
        for first_trial in np.unique(self._baselines.first_trials(learners, int(ends[0]))):
            lessons |= np.diff(lesson_at(ends, first_trial)) != 0
        for run in np.split(ends, np.flatnonzero(lessons) + 1):
            for start in range(0, len(targets), _TARGETS_A_READ):
                self._check_run(history, targets[start : start + _TARGETS_A_READ], run, revised)
            revised = ()

    def check_early(
        self, history: History, targets: Sequence[Target], watermark: int, surcharge: float
    ) -> None:
        """Test the minute that is under way. Nothing resolves."""
        ends = np.array([watermark // MINUTE + 1])
        for start in range(0, len(targets), _TARGETS_A_READ):
            some = targets[start : start + _TARGETS_A_READ]
            expectation = self._baselines.expectations(history, some, watermark // MINUTE)
            evaluation = RuleTest(
                some, self._observe(history, some, ends, some), expectation, ends, self._losses
            )
            for _, alert in evaluation.new_alerts(np.ones(len(some), bool), surcharge):
                self._incidents.put(replace(alert, fired_at=watermark))

    def _check_run(
        self, history: History, targets: Sequence[Target], ends: Ints, revised: Collection[Target]
    ) -> None:
        """No lesson falls within the run. A target whose alert changes is checked again from then on."""
        firing = [(t, self._incidents.firing[t.id]) for t in targets if t.id in self._incidents.firing]
        changes: dict[Target, Alert] = {}
        if firing:
            retired = retirements(history, self._series.entries, firing, ends)
            changes = {target: alert for (target, _), alert in zip(firing, retired, strict=True) if alert}
        slots, counts, shares, news = self._observe(history, targets, ends, revised)
        rows, columns = np.flatnonzero(news.any(axis=1)), np.flatnonzero(news.any(axis=0))
        self._baselines.learn_if_due(history, [targets[n] for n in columns.tolist()], int(ends[0]))
        width = max(_CHECKS_AT_ONCE // (len(rows) + 32), 1)
        for part in (columns[start : start + width] for start in range(0, len(columns), width)):
            some = [targets[column] for column in part.tolist()]
            observed = Observed(slots, counts[..., part], shares[..., part], news[rows][:, part])
            evaluation = RuleTest(
                some,
                observed,
                self._baselines.expectations(history, some, int(ends[0])),
                ends[rows],
                self._losses,
            )
            changes |= evaluation.new_alerts(np.array([t.id not in self._incidents.firing for t in some]), 0)
            for column, target in enumerate(some):
                alert = self._incidents.firing.get(target.id)
                if alert and (recovered := evaluation.recovered(column, alert)):
                    changes[target] = min(recovered, changes.get(target, recovered), key=_changed_at)
        for target, alert in changes.items():
            self._incidents.put(alert)
            self._baselines.forget(target)
            if len(rest := ends[ends * MINUTE > _changed_at(alert)]):
                self._check_run(history, [target], rest, ())

    def _observe(
        self, history: History, targets: Sequence[Target], ends: Ints, revised: Collection[Target]
    ) -> Observed:
        slots = slots_for(targets, int(ends[0]), int(ends[-1]))
        counts, places = slots.read(history, [target.scope for target in targets])
        counts = counts[..., places]
        for column, target in enumerate(targets):
            if spans := self._unusable(target, slots, counts[:, Column.PREDICTIONS, column], int(ends[0])):
                counts[~slots.outside(spans), :, column] = 0
        shares = hits_and_trials(counts, [target.rule.metric for target in targets])
        news = shares[1, slots.stops.searchsorted(ends)] > 0
        news[0] |= np.array([target in revised for target in targets]) & shares[1].any(axis=0)
        return Observed(slots, counts, shares, news)

    def _unusable(self, target: Target, slots: Slots, predictions: Floats, now: int) -> list[Span]:
        """An incident that is over must not page again, nor what came before a new normal."""
        spans = list(self._untrusted(target))
        if (since := self._baselines.normal_since(target, now)[0]) != NEVER:
            spans.append((NEVER, since))
        for alert in self._incidents.of(target.subject):
            if alert.signature != target.rule.signature or alert.resolution not in _OVER:
                continue
            if alert.resolution == Resolution.RETIRED and alert.returned_at is None:
                times = slots.starts[predictions > 0] * MINUTE
                if len(returned := times[times >= _changed_at(alert)]):
                    self._incidents.put(alert := replace(alert, returned_at=int(returned[0])))
            spans.append(alert.span)
        return spans


_OVER = (Resolution.RECOVERED, Resolution.RETIRED)


def _changed_at(alert: Alert) -> int:
    return alert.fired_at if alert.resolved_at is None else alert.resolved_at
