"""Decides when each target's baseline is fitted and to which counts, and keeps it until the next fit."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.engine.alerts.baseline import (
    FITTED_FROM,
    LEARNING,
    MIN_TRIALS,
    Baseline,
    fit_baseline,
    fixed_baseline,
)
from monitor.engine.alerts.completeness import Completeness
from monitor.engine.alerts.records import Alert, Incidents, Resolution
from monitor.engine.alerts.targets import (
    RuleLimits,
    RuleTarget,
    Slots,
    Span,
    TargetId,
    in_units,
    successes_and_trials,
    unit_of,
)
from monitor.engine.counts import keys
from monitor.engine.counts.history import History
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Deltas
from monitor.engine.metrics.timeline import Scope
from monitor.events import Floats, Ints
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, round_down

_TARGETS_AT_ONCE = 200
_UNARMED = fixed_baseline(np.zeros(1))._replace(trials=np.zeros(1), learning=np.ones(1, bool)).packed()[:, 0]
_UNMENDED = (Resolution.ACCEPTED, Resolution.RETIRED, Resolution.RULE_CHANGED)
# A stream is fitted every minute at first, and at each of these steps once it has the age beside it.
_FIT_STEPS = ((15 * MINUTE, 15 * MINUTE), (HOUR, 2 * HOUR), (6 * HOUR, LEARNING))


def last_fit_time(now: Ints | int, first_trial: Ints) -> Ints:
    """When a fit was last due. A target with no trials yet is fitted as rarely as an old one."""
    first_trial = np.where(first_trial >= now, NEVER, first_trial)
    due = np.asarray(now)
    for step, age in _FIT_STEPS:
        rounded = now // step * step
        due = np.where(rounded - first_trial >= age, rounded, due)
    return due


class Baselines:
    """The baseline of each target.

    One depends only on history, incidents, completeness and the config, so a restart fits the same one. While
    an alert fires, its target keeps the baseline that it had. `now` is always a whole minute.
    """

    def __init__(
        self, config: TaskConfig, incidents: Incidents, completeness: Completeness, stored: Mapping[str, Any]
    ) -> None:
        self._config, self._incidents, self._completeness = config, incidents, completeness
        # By kind and series: when it reached MIN_TRIALS, so that a few test events do not start it.
        self._starts = {(kind, number): time for kind, number, time in stored.get("starts", ())}
        self._before_start = Counter(
            {(kind, number): n for kind, number, n in stored.get("before_start", ())}
        )
        self._last_counted: dict[int, int] = {}  # by series, in this process
        self._fits: dict[TargetId, tuple[int, Floats]] = {}  # when, and the packed result

    def stored(self) -> dict[str, Any]:
        return {
            "starts": [(*owner, time) for owner, time in self._starts.items()],
            "before_start": [(*owner, count) for owner, count in self._before_start.items()],
        }

    def reconfigure(self, config: TaskConfig) -> None:
        self._config = config
        self.keep_only(())

    def keep_only(self, targets: Container[TargetId]) -> None:
        self._fits = {id: fit for id, fit in self._fits.items() if id in targets}

    def refit(self, target: RuleTarget) -> None:
        self._fits.pop(target.id, None)

    def forget_series(self, series: Ints) -> None:
        for kind in (Kind.OUTCOME, Kind.PREDICTION):
            for number in series.tolist():
                self._starts.pop((kind, number), None)
                del self._before_start[kind, number]

    def note_counts(self, deltas: Deltas, now: int) -> None:
        """The deltas are as `summarized` gives them."""
        latest = int(deltas.time.max(initial=now))
        self._last_counted |= dict.fromkeys(keys.series(deltas.key).tolist(), latest)
        for kind in (Kind.OUTCOME, Kind.PREDICTION):
            own = deltas.only(kind)
            series = keys.series(own.key)
            rows = np.isin(series, [n for n in set(series.tolist()) if (kind, n) not in self._starts])
            columns = (column[rows].tolist() for column in (series, own.time, own.count))
            for number, time, count in zip(*columns, strict=True):
                if (kind, number) not in self._starts:
                    self._before_start[kind, number] += count
                    if self._before_start[kind, number] >= MIN_TRIALS:
                        self._starts[kind, number] = time
                        del self._before_start[kind, number]

    def normal_since(self, target: RuleTarget, now: int) -> tuple[int, int]:
        """When its latest accepted level began, and how many versions of its lineage that leaves out.

        A version inherits the accepted level of an earlier one only if it began after that.
        """
        if not self._config.accepted or not target.rule.learns:
            return NEVER, 0
        found = [
            (entry.since, place if entry.version is not None else 0)
            for place, version in enumerate(target.lineage())
            for entry in self._config.accepted
            if entry.since < now + MINUTE and entry.covers(*version.total.key[:2])
            if entry.covers(*target.total.key[:2]) or entry.since <= target.total.first_seen
        ]
        return max(found, default=(NEVER, 0))

    def accepts(self, since: int, alert: Alert) -> bool:
        """A fall that came well after an accepted level began is no part of it. Labels may be `wait` late."""
        return alert.learned and since != NEVER and alert.onset < since + max(self._config.join.wait, DAY)

    def first_trials(self, targets: Sequence[RuleTarget], now: int) -> Ints:
        """When each target's lineage started, or its accepted level if that is later."""
        found = []
        for target in targets:
            kind = Kind.OUTCOME if target.needs_labels else Kind.PREDICTION
            start = min(self._starts.get((kind, n), FOREVER) for v in target.lineage() for n in v.series)
            found.append(max(start, round_down(self.normal_since(target, now)[0], MINUTE)))
        return np.array(found, np.int64)

    def of(self, history: History, targets: Sequence[RuleTarget], now: int) -> Baseline:
        self.fit_if_due(history, targets, now)
        rules = [target.rule for target in targets]
        fixed = RuleLimits(rules).share(np.array([rule.below or rule.baseline or 0 for rule in rules]))
        packed = fixed_baseline(fixed).packed()
        for column, target in enumerate(targets):
            if target.rule.learns:
                alert = self._incidents.firing.get(target.id)
                packed[:, column] = alert.fitted if alert else self._fits[target.id][1]
        return Baseline.unpacked(packed)

    def fit_if_due(self, history: History, targets: Sequence[RuleTarget], now: int) -> None:
        learners = [t for t in targets if t.rule.learns and t.id not in self._incidents.firing]
        times = last_fit_time(now, self.first_trials(learners, now)).tolist()
        due = defaultdict(list)
        for target, time in zip(learners, times, strict=True):
            if self._is_stale(target, time):
                due[time].append(target)
        for time, group in due.items():
            group.sort(key=lambda target: target.scope)
            for start in range(0, len(group), _TARGETS_AT_ONCE):
                self._fit(history, group[start : start + _TARGETS_AT_ONCE], time, now)

    def _is_stale(self, target: RuleTarget, due: int) -> bool:
        """Within one hour of the clock, only new counts can change a fit."""
        last = self._fits[target.id][0] if target.id in self._fits else NEVER
        if last == due:
            return False
        return last // HOUR != due // HOUR or any(
            self._last_counted.get(version.total.parent, FOREVER) >= last for version in target.lineage()
        )

    def _fit(self, history: History, targets: Sequence[RuleTarget], time: int, now: int) -> None:
        slots = Slots.between(time - FITTED_FROM, time - DAY, time)
        shares = self._normal_trials(history, targets, slots, now)
        unit = unit_of(shares)
        shares = in_units(shares, unit)
        self._fits |= {target.id: (time, _UNARMED) for target in targets}
        armed = np.flatnonzero(shares[1].sum(axis=0) >= MIN_TRIALS)
        if len(armed):
            hours, minutes = slots.split(shares[..., armed])
            fitted = fit_baseline(hours, minutes, unit[armed]).packed()
            for column, packed in zip(armed.tolist(), fitted.T, strict=True):
                self._fits[targets[column].id] = (time, packed.copy())

    def _normal_trials(
        self, history: History, targets: Sequence[RuleTarget], slots: Slots, now: int
    ) -> Floats:
        """As `successes_and_trials`, for each target's lineage, without incidents and incomplete data."""
        sources = [(n, *source) for n, target in enumerate(targets) for source in self._sources(target, now)]
        counts, places = slots.read(history, [scope for _, scope, _ in sources])
        shares = np.zeros((4 if history.weighted else 2, len(counts), len(targets)))
        has_counts = counts.sum(axis=(0, 1)) > 0
        for (column, _, abnormal), place in zip(sources, places.tolist(), strict=True):
            if has_counts[place]:
                own = successes_and_trials(counts[..., place, None], [targets[column].rule.metric])
                shares[..., column] += own[..., 0] * slots.outside(abnormal)
        if self._completeness.losses:
            for column, target in enumerate(targets):
                shares[..., column] *= self._completeness.losses.sound_slots(
                    target, slots, shares[..., column]
                )
        return shares

    def _sources(self, target: RuleTarget, now: int) -> Iterator[tuple[Scope, list[Span]]]:
        """The series of its lineage, with the spans of each that are not normal."""
        since, left_out = self.normal_since(target, now)
        shared = [(NEVER, since), *self._completeness.incomplete_spans(target)]
        uneventful: list[int] = []
        for total, series in target.lineage()[left_out:]:
            spans = [
                alert.span
                for alert in self._incidents.of(target.subject._replace(version=total.key.version))
                if alert.learned and not (alert.resolution in _UNMENDED and self.accepts(since, alert))
            ]
            spans += [  # what was accepted for that version alone
                (entry.since, FOREVER)
                for entry in self._config.accepted
                if since < entry.since <= now and entry.covers(*total.key[:2])
            ]
            if spans:
                yield Scope(series, target.scope.class_index), shared + spans
            else:
                uneventful += series
        if uneventful:
            yield Scope(tuple(uneventful), target.scope.class_index), shared
