"""Decides when each target's baseline is fitted and to which counts, and keeps it until the next fit."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.config import TaskConfig
from monitor.engine.alerts import settings
from monitor.engine.alerts.baseline import (
    FITTED_FROM,
    LEARNING,
    MIN_TRIALS,
    WEEK,
    Baseline,
    fit_baseline,
    fixed_baseline,
)
from monitor.engine.alerts.completeness import Completeness
from monitor.engine.alerts.evidence import Evidence
from monitor.engine.alerts.records import Alert, Incidents, Resolution
from monitor.engine.alerts.slides import Slides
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
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Deltas
from monitor.engine.metrics.timeline import Scope
from monitor.events import Floats, Ints, Mask
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, round_down, round_up

_TARGETS_AT_ONCE = 200
_UNARMED = fixed_baseline(np.zeros(1))._replace(trials=np.zeros(1), learning=np.ones(1, bool)).packed()[:, 0]
_UNMENDED = (Resolution.ACCEPTED, Resolution.RETIRED, Resolution.RULE_CHANGED)


class _Start(NamedTuple):
    """When a stream reached MIN_TRIALS, so that a few test events do not start it, and its age then."""

    time: int
    age: int = 0


class _Source(NamedTuple):
    """Some series of a target's lineage, with their spans that are not normal."""

    scope: Scope
    abnormal: tuple[Span, ...]
    recovered: tuple[Span, ...]  # incidents, which a baseline takes in only in part


_NOT_YET = _Start(FOREVER)


def last_fit_time(now: Ints | int, starts: Ints) -> Ints:
    """When a fit was last due, for each `_Start`. Before that, one is due as rarely as for an old stream."""
    time, age = starts.reshape(-1, 2).T
    first_trial = np.where(time >= now, NEVER, time - age)
    due = np.asarray(now)
    for step, least_age in settings.FIT_STEPS:
        rounded = now // step * step
        due = np.where(rounded - first_trial >= least_age, rounded, due)
    return due


class Baselines:
    """The baseline of each target.

    One depends only on the evidence, incidents, completeness and the config, so a restart fits the same one.
    While an alert fires, its target's baseline rests on the time before it. `now` is always a whole minute.
    """

    def __init__(
        self, config: TaskConfig, incidents: Incidents, completeness: Completeness, stored: Mapping[str, Any]
    ) -> None:
        self._config, self._incidents, self._completeness = config, incidents, completeness
        self._starts = {(kind, number): _Start(*start) for kind, number, *start in stored.get("starts", ())}
        self._before_start = Counter(
            {(kind, number): n for kind, number, n in stored.get("before_start", ())}
        )
        self._halfway = {(kind, number): time for kind, number, time in stored.get("halfway", ())}
        self._last_counted: dict[int, int] = {}  # by series, in this process
        self._fits: dict[TargetId, tuple[int, Floats]] = {}  # when, and the packed result
        self._reviewed: dict[str, int] = {}  # by firing alert, the fit that was last due
        self.slides = Slides(stored.get("slides", ()))

    def stored(self) -> dict[str, Any]:
        return {
            "starts": [(*owner, *start) for owner, start in self._starts.items()],
            "before_start": [(*owner, count) for owner, count in self._before_start.items()],
            "halfway": [(*owner, time) for owner, time in self._halfway.items()],
            "slides": self.slides.stored(),
        }

    def reconfigure(self, config: TaskConfig) -> None:
        self._config = config
        self.keep_only(())

    def keep_only(self, targets: Container[TargetId]) -> None:
        self._fits = {id: fit for id, fit in self._fits.items() if id in targets}
        self._reviewed = {}

    def refit(self, target: RuleTarget) -> None:
        self._fits.pop(target.id, None)

    def forget_series(self, series: Ints) -> None:
        for kind in (Kind.OUTCOME, Kind.PREDICTION):
            for number in series.tolist():
                self._starts.pop((kind, number), None)
                self._halfway.pop((kind, number), None)
                del self._before_start[kind, number]

    def note_counts(self, deltas: Deltas, now: int) -> None:
        """The deltas are what was added to the evidence."""
        latest = int(deltas.time.max(initial=now))
        self._last_counted |= dict.fromkeys(keys.series(deltas.key).tolist(), latest)
        for kind in (Kind.OUTCOME, Kind.PREDICTION):
            own = deltas.only(kind, Kind.IMPLIED) if kind == Kind.OUTCOME else deltas.only(kind)
            series = keys.series(own.key)
            rows = np.isin(series, [n for n in set(series.tolist()) if (kind, n) not in self._starts])
            columns = (column[rows].tolist() for column in (series, own.time, own.count))
            for number, time, count in zip(*columns, strict=True):
                if (kind, number) not in self._starts:
                    self._count_towards_start((kind, number), time, count, now)

    def _count_towards_start(self, owner: tuple[Kind, int], time: int, count: int, now: int) -> None:
        self._before_start[owner] += count
        if 2 * self._before_start[owner] >= MIN_TRIALS:
            self._halfway.setdefault(owner, time)
        if self._before_start[owner] >= MIN_TRIALS:
            space = self._config.label_space
            needs = 2 * max(time - self._halfway.pop(owner), 0) * (1 if space.paired else len(space.reported))
            self._starts[owner] = _Start(max(time, now - MINUTE), settings.SLOW_START * needs)
            del self._before_start[owner]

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
        """A fall that began well after an accepted level is no part of it."""
        return alert.learned and since != NEVER and alert.raised_by[0] < since + DAY

    def by_schedule(self, targets: Sequence[RuleTarget], times: Ints) -> list[tuple[list[RuleTarget], Ints]]:
        """The targets in groups, each with the places among these times at which a fit falls due."""
        starts = [self._start_of(target, int(times[0])) for target in targets]
        due = {
            each: np.flatnonzero(np.diff(last_fit_time(times, np.array(each)))) + 1 for each in set(starts)
        }
        groups: dict[bytes, tuple[list[RuleTarget], Ints]] = {}
        for target, start in zip(targets, starts, strict=True):
            groups.setdefault(due[start].tobytes(), ([], due[start]))[0].append(target)
        return list(groups.values())

    def armed(self, evidence: Evidence, targets: Sequence[RuleTarget], now: int) -> Mask:
        """Which of them can fire or recover."""
        return self.of(evidence, targets, now).trials >= MIN_TRIALS if targets else np.zeros(0, bool)

    def review(self, evidence: Evidence, targets: Sequence[RuleTarget], now: int) -> None:
        """Corrects the baselines of firing alerts by what has been learned since, when a fit is due."""
        firing = [t for t in targets if t.rule.learns and t.id in self._incidents.firing]
        for target, due in zip(firing, self._last_due(firing, now), strict=True):
            alert = self._incidents.firing[target.id]
            if due <= alert.fired_at or self._reviewed.get(alert.id) == due:
                continue
            self._reviewed[alert.id] = due
            if self._was_unfounded(evidence, target, alert, due):
                self._incidents.put(alert.resolved(now, Resolution.WITHDRAWN))
            elif target.needs_labels and alert.raised_by[0] > due - evidence.delay(0.99) - HOUR:
                [packed] = self._fitted(evidence, [target], round_down(alert.raised_by[0], MINUTE), now)
                if packed is not _UNARMED:
                    self._incidents.put(replace(alert, fitted=tuple(packed.tolist())))

    def of(self, evidence: Evidence, targets: Sequence[RuleTarget], now: int) -> Baseline:
        self._fit_if_due(evidence, targets, now)
        rules = [target.rule for target in targets]
        fixed = RuleLimits(rules).share(np.array([rule.below or rule.baseline or 0 for rule in rules]))
        packed = fixed_baseline(fixed).packed()
        for column, target in enumerate(targets):
            if target.rule.learns:
                alert = self._incidents.firing.get(target.id)
                packed[:, column] = alert.fitted if alert else self._fits[target.id][1]
        return Baseline.unpacked(packed)

    def _start_of(self, target: RuleTarget, now: int) -> _Start:
        """That of its lineage, or its accepted level if that is later."""
        kind = Kind.OUTCOME if target.needs_labels else Kind.PREDICTION
        start = min(self._starts.get((kind, n), _NOT_YET) for v in target.lineage() for n in v.series)
        return max(start, _Start(round_down(self.normal_since(target, now)[0], MINUTE)))

    def _last_due(self, targets: Sequence[RuleTarget], now: int) -> list[int]:
        starts = np.array([self._start_of(target, now) for target in targets], np.int64)
        due: list[int] = last_fit_time(now, starts).tolist()
        return due

    def _fit_if_due(self, evidence: Evidence, targets: Sequence[RuleTarget], now: int) -> None:
        learners = [t for t in targets if t.rule.learns and t.id not in self._incidents.firing]
        due = defaultdict(list)
        # A backlog's checks are dated by labels that were read ahead, far past the cohorts counted so far.
        counted = min(now, round_down(evidence.history.watermark + DAY, MINUTE))
        for target, time in zip(learners, self._last_due(learners, counted), strict=True):
            if self._is_stale(target, time):
                # Later cohorts have too few labels to set a baseline.
                delay = evidence.usual_delay(target.total.parent) if target.needs_labels else 0
                due[time, time - delay].append(target)
        for (time, until), group in due.items():
            group.sort(key=lambda target: target.scope)
            for start in range(0, len(group), _TARGETS_AT_ONCE):
                some = group[start : start + _TARGETS_AT_ONCE]
                for target, packed in zip(some, self._fitted(evidence, some, until, now), strict=True):
                    self._fits[target.id] = (time, packed)
                if not (evidence.pace and evidence.pace.tail and evidence.delay(0.9)):
                    since = [self.normal_since(target, now)[0] for target in some]
                    self.slides.note(some, self.of(evidence, some, now), since, time)

    def _is_stale(self, target: RuleTarget, due: int) -> bool:
        """Within one hour of the clock, only new counts can change a fit."""
        last = self._fits[target.id][0] if target.id in self._fits else NEVER
        if last == due:
            return False
        return last // HOUR != due // HOUR or any(
            self._last_counted.get(version.total.parent, FOREVER) >= last for version in target.lineage()
        )

    def _fitted(
        self, evidence: Evidence, targets: Sequence[RuleTarget], until: int, now: int
    ) -> list[Floats]:
        """Each target's packed baseline, from the cohorts before `until`."""
        oldest = min(max(until - FITTED_FROM, evidence.earliest), until - MINUTE)
        slots = Slots.between(oldest, max(until - DAY, oldest), until)
        shares, recovered = self._normal_trials(evidence, targets, slots, now)
        unit = unit_of(shares)
        shares, recovered = in_units(shares, unit), in_units(recovered, unit)
        found = [_UNARMED] * len(targets)
        armed = np.flatnonzero(shares[1].sum(axis=0) >= MIN_TRIALS)
        if len(armed):
            incidents = slots.split(recovered[..., armed])[0] if recovered.any() else None
            fitted = fit_baseline(*slots.split(shares[..., armed]), unit[armed], incidents).packed()
            for column, packed in zip(armed.tolist(), fitted.T, strict=True):
                found[column] = packed.copy()
        return found

    def _was_unfounded(self, evidence: Evidence, target: RuleTarget, alert: Alert, now: int) -> bool:
        """Whether a young baseline now looks like just one of the stretches that have come since."""
        began = min(version.total.first_seen for version in target.lineage())
        length = round_up(max(alert.raised_by[0] - max(began, self.normal_since(target, now)[0]), 1), HOUR)
        start, stop = round_up(alert.raised_by[1], HOUR), round_down(now, HOUR)
        if length > WEEK or stop - start < max(settings.LATER_STRETCHES * length, LEARNING):
            return False
        slots = Slots(max(start, stop - FITTED_FROM), stop, stop)
        counts = evidence.read(slots, [target.scope], [alert.metric])
        by_hour = successes_and_trials(counts, [alert.metric])[:2, :, 0]
        successes, trials = np.add.reduceat(by_hour, np.arange(0, len(counts), length // HOUR), axis=1)
        full = trials > trials.mean() / 2
        shares = successes[full] / trials[full]
        level = Baseline.unpacked(np.array(alert.fitted)[:, None]).share.mean()
        return bool(
            len(shares) >= settings.LATER_STRETCHES
            and abs(level - shares.mean()) < settings.USUAL_STRETCH * shares.std()
        )

    def _normal_trials(
        self, evidence: Evidence, targets: Sequence[RuleTarget], slots: Slots, now: int
    ) -> tuple[Floats, Floats]:
        """As `successes_and_trials`, for each target's lineage: what is normal, and recovered incidents."""
        sources = [(n, each) for n, target in enumerate(targets) for each in self._sources(target, now)]
        metrics = [targets[column].rule.metric for column, _ in sources]
        counts = evidence.read(slots, [source.scope for _, source in sources], metrics)
        own, outside = successes_and_trials(counts, metrics), cache(slots.outside)
        shares, recovered = np.zeros((2, *own.shape[:2], len(targets)))
        for place, (column, source) in enumerate(sources):
            usable = own[..., place] * outside(source.abnormal)
            shares[..., column] += usable * outside(source.recovered)
            if source.recovered:
                recovered[..., column] += usable * ~outside(source.recovered)
        losses = self._completeness.losses
        for column, target in enumerate(targets) if losses else ():
            shares[..., column] *= losses.sound_slots(target, slots, shares[..., column])
        return shares, recovered

    def _sources(self, target: RuleTarget, now: int) -> Iterator[_Source]:
        since, left_out = self.normal_since(target, now)
        shared = ((NEVER, since), *self._completeness.incomplete_spans(target))
        uneventful: list[int] = []
        for total, series in target.lineage()[left_out:]:
            alerts = [
                alert
                for alert in self._incidents.of(target.subject._replace(version=total.key.version))
                if alert.learned and alert.resolution != Resolution.WITHDRAWN
                if not (alert.resolution in _UNMENDED and self.accepts(since, alert))
            ]
            recovered = tuple(alert.span for alert in alerts if alert.resolution == Resolution.RECOVERED)
            spans = [alert.span for alert in alerts if alert.resolution != Resolution.RECOVERED]
            spans += [  # what was accepted for that version alone
                (entry.since, FOREVER)
                for entry in self._config.accepted
                if since < entry.since <= now and entry.covers(*total.key[:2])
            ]
            if spans or recovered:
                yield _Source(Scope(series, target.scope.class_index), (*shared, *spans), recovered)
            else:
                uneventful += series
        if uneventful:
            yield _Source(Scope(tuple(uneventful), target.scope.class_index), shared, ())
