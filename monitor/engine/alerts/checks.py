"""Tests targets over a run of minutes at once, and finds the first at which each fires or resolves.

The service's runs are one minute long, and those of a replay or a rebuild are hours. A run is given by its
`ends`: the whole minutes at which it is checked. Each check sees the counts from before its end.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.engine.alerts import likelihood
from monitor.engine.alerts.baseline import LOOK_BACKS, TINY, WEEK, Baseline
from monitor.engine.alerts.completeness import Completeness, Losses
from monitor.engine.alerts.fitting import Baselines, last_fit_time
from monitor.engine.alerts.likelihood import BY_MINUTE, RECOVERY_LEVEL, LookBackSums, change_llr
from monitor.engine.alerts.records import Alert, Incidents, Resolution
from monitor.engine.alerts.targets import RuleLimits, RuleTarget, Slots, Span, in_units, successes_and_trials
from monitor.engine.counts.history import History
from monitor.engine.counts.series import Series, SeriesTable, latest_by_model
from monitor.engine.metrics.confusion import Counts
from monitor.engine.metrics.timeline import Column, Scope
from monitor.events import Floats, Ints, Mask
from monitor.units import DAY, HOUR, MINUTE, NEVER, round_down

_TARGETS_A_READ = 600
_CHECKS_AT_ONCE = 4096  # minutes times targets; more would leave the processor's cache
_EXPLAINED = 0.25  # of the level needed; what is left when losses account for half of a change
_MIN_ABSENCE = 15 * MINUTE
_MISSED_PREDICTIONS = 20  # so that a canary with little traffic does not look replaced
_OVER = (Resolution.RECOVERED, Resolution.RETIRED)


class _Observed(NamedTuple):
    """What some targets have counted, without the spans that must not be used."""

    slots: Slots
    counts: Floats  # by slot and `Column`
    shares: Floats  # successes and trials, by slot
    dirty: Mask  # by end: whether it has new trials, without which nothing may fire or recover


class Checker:
    """Puts what the rules find in `incidents`: the same, whether minutes come one by one or many at once."""

    def __init__(
        self, series: SeriesTable, incidents: Incidents, baselines: Baselines, completeness: Completeness
    ) -> None:
        self._series, self._incidents = series, incidents
        self._baselines, self._completeness = baselines, completeness

    def check(
        self, history: History, targets: Sequence[RuleTarget], ends: Ints, revised: Collection[RuleTarget]
    ) -> None:
        """`ends` are consecutive. The `revised` have new counts in minutes that were checked before."""
        targets = sorted(targets, key=lambda target: target.scope)
        learners = [target for target in targets if target.rule.learns]
        refits = np.zeros(len(ends) - 1, bool)
        for first_trial in np.unique(self._baselines.first_trials(learners, int(ends[0]))):
            refits |= np.diff(last_fit_time(ends, first_trial)) != 0
        for run in np.split(ends, np.flatnonzero(refits) + 1):
            for start in range(0, len(targets), _TARGETS_A_READ):
                self._check_run(history, targets[start : start + _TARGETS_A_READ], run, revised)
            revised = ()

    def check_open_minute(
        self, history: History, targets: Sequence[RuleTarget], watermark: int, surcharge: float
    ) -> None:
        """Fires where the level is passed by `surcharge`. Nothing resolves."""
        targets = [target for target in targets if target.id not in self._incidents.firing]
        minute = round_down(watermark, MINUTE)
        ends = np.array([minute + MINUTE])
        for start in range(0, len(targets), _TARGETS_A_READ):
            some = targets[start : start + _TARGETS_A_READ]
            baseline = self._baselines.of(history, some, minute)
            observed = self._observe(history, some, ends, some)
            test = _RuleTest(some, observed, baseline, ends, self._completeness.losses)
            for _, alert in test.new_alerts(np.ones(len(some), bool), surcharge):
                self._incidents.put(replace(alert, fired_at=watermark))

    def _check_run(
        self, history: History, targets: Sequence[RuleTarget], ends: Ints, revised: Collection[RuleTarget]
    ) -> None:
        """No fit falls due within the run. A target whose alert changes is checked again from then on."""
        firing = {t: self._incidents.firing[t.id] for t in targets if t.id in self._incidents.firing}
        changes = dict(_retirements(history, self._series.entries, firing, ends)) if firing else {}
        slots, counts, shares, dirty = self._observe(history, targets, ends, revised)
        rows, columns = np.flatnonzero(dirty.any(axis=1)), np.flatnonzero(dirty.any(axis=0))
        self._baselines.fit_if_due(history, [targets[n] for n in columns.tolist()], int(ends[0]))
        width = max(_CHECKS_AT_ONCE // (len(rows) + 32), 1)
        for start in range(0, len(columns), width):
            part = columns[start : start + width]
            some = [targets[column] for column in part.tolist()]
            observed = _Observed(slots, counts[..., part], shares[..., part], dirty[rows][:, part])
            baseline = self._baselines.of(history, some, int(ends[0]))
            test = _RuleTest(some, observed, baseline, ends[rows], self._completeness.losses)
            changes |= test.new_alerts(np.array([target not in firing for target in some]), 0)
            for column, target in enumerate(some):
                recovered = test.recovered(column, firing[target]) if target in firing else None
                if recovered and recovered.changed_at <= changes.get(target, recovered).changed_at:
                    changes[target] = recovered
        for target, alert in changes.items():
            self._incidents.put(alert)
            self._baselines.refit(target)
            if ends[-1] > alert.changed_at:
                self._check_run(history, [target], ends[ends > alert.changed_at], ())

    def _observe(
        self, history: History, targets: Sequence[RuleTarget], ends: Ints, revised: Collection[RuleTarget]
    ) -> _Observed:
        first = int(ends[0])
        reach = WEEK if all(target.rule.learns for target in targets) else int(LOOK_BACKS[-1])
        slots = Slots.between(first - reach - HOUR, first - BY_MINUTE - MINUTE, int(ends[-1]))
        counts, places = slots.read(history, [target.scope for target in targets])
        counts = counts[..., places]
        for column, target in enumerate(targets):
            spans = self._unusable(target, slots, counts[:, Column.PREDICTIONS, column], first)
            if spans:
                counts[~slots.outside(spans), :, column] = 0
        shares = successes_and_trials(counts, [target.rule.metric for target in targets])
        dirty = shares[1, slots.stops.searchsorted(ends)] > 0
        dirty[0] |= np.array([target in revised for target in targets]) & shares[1].any(axis=0)
        return _Observed(slots, counts, shares, dirty)

    def _unusable(self, target: RuleTarget, slots: Slots, predictions: Floats, now: int) -> list[Span]:
        """An incident that is over must not page again, nor what came before an accepted level."""
        spans = self._completeness.incomplete_spans(target)
        since, _ = self._baselines.normal_since(target, now)
        if since != NEVER:
            spans.append((NEVER, since))
        for alert in self._incidents.of(target.subject):
            if alert.signature != target.rule.signature or alert.resolution not in _OVER:
                continue
            if alert.resolution == Resolution.RETIRED and alert.returned_at is None:
                returned = slots.starts[(predictions > 0) & (slots.starts >= alert.changed_at)]
                if len(returned):
                    alert = replace(alert, returned_at=int(returned[0]))
                    self._incidents.put(alert)
            spans.append(alert.span)
        return spans


class _RuleTest:
    """Every look-back of some targets, at each end of one run. A `column` is a target's place."""

    def __init__(
        self,
        targets: Sequence[RuleTarget],
        observed: _Observed,
        baseline: Baseline,
        ends: Ints,
        losses: Losses,
    ) -> None:
        observed = observed._replace(shares=in_units(observed.shares, baseline.unit))
        self._targets, self._observed, self._baseline = targets, observed, baseline
        self._ends, self._losses = ends, losses
        self._limits = RuleLimits([target.rule for target in targets])
        self._sums = likelihood.look_back(*observed.slots.split(observed.shares), baseline, ends)
        self._starts = likelihood.look_back_starts(ends)
        self._expected = likelihood.expected_share(self._sums)

    @cached_property
    def _floor(self) -> Floats:
        return self._limits.floor(self._expected)

    @cached_property
    def _ceiling(self) -> Floats:
        return self._limits.ceiling(self._expected)

    def new_alerts(self, candidates: Mask, surcharge: float) -> Iterator[tuple[RuleTarget, Alert]]:
        levels = [likelihood.page_level(t.rule.false_page_interval, t.shared_by) for t in self._targets]
        needed, possible = np.array(levels) + surcharge, self._observed.dirty & candidates
        if possible.any():  # a cheap bound spares most pairs of minute and target the full test
            possible &= likelihood.llr_bound(self._sums, self._baseline, self._limits.has_ceiling) > needed
        if not possible.any():
            return
        found = self._llr(possible) * self._long_enough()
        pages = found.max(axis=1) > needed
        for column in np.flatnonzero(pages.any(axis=0)).tolist():
            own, paging = found[..., column], pages[:, column]
            if self._losses:
                own, paging = self._despite_losses(column, own, paging, needed[column])
            if paging.any():
                end = int(paging.argmax())
                yield self._targets[column], self._alert(end, int(own[end].argmax()), column)

    def recovered(self, column: int, alert: Alert) -> Alert | None:
        slots, baseline = self._observed.slots, self._baseline.of([column])
        successes, trials = self._observed.shares[:2, :, column] * (slots.stops > alert.onset)
        expected = trials * baseline.at(slots.starts)[:, 0]
        running = np.array([successes, trials, expected, np.zeros_like(trials)]).cumsum(axis=1)
        incident = LookBackSums(*running[:, slots.stops.searchsorted(self._ends), None, None])
        sums, target = self._sums_of(column), self._targets[column]
        surges = self._losses.surges(target, round_down(alert.onset, MINUTE))
        if surges:
            missing = self._losses.most_missing(surges, self._starts, self._ends)[..., None]
            sums = sums._replace(successes=_furthest_successes(sums, missing, alert.direction, target))
        limit = (self._ceiling if alert.direction > 0 else self._floor)[..., [column]]
        counts = np.array([alert.predictions, alert.flagged, *alert.counts], float)
        raised_by = successes_and_trials(counts[None, :, None], [alert.metric])[1].item()
        llr = likelihood.recovery_llr(sums, incident, raised_by, baseline, limit, alert.direction)[..., 0]
        usable = self._long_enough()[..., column] & (self._starts >= alert.fired_at)
        clear = ((llr > RECOVERY_LEVEL) & usable).any(axis=1) & self._observed.dirty[:, column]
        return alert.resolved(int(self._ends[clear][0]), Resolution.RECOVERED) if clear.any() else None

    def _llr(self, wanted: Mask) -> Floats:
        """By end, look-back and target. It is 0 for the ends and targets that are not `wanted`."""
        ends, columns = wanted.nonzero()
        sums, baseline = self._sums.of(ends, columns), self._baseline.of(columns.tolist())
        limits = RuleLimits([self._targets[column].rule for column in columns.tolist()])
        expected = likelihood.expected_share(sums)
        own = change_llr(sums, baseline, limits.floor(expected), -1)
        if limits.has_ceiling.any():
            own = np.maximum(own, change_llr(sums, baseline, limits.ceiling(expected), 1))
        found = np.zeros_like(self._expected)
        found[ends, :, columns] = own[0].T
        return found

    def _despite_losses(self, column: int, found: Floats, pages: Mask, level: float) -> tuple[Floats, Mask]:
        """The LLRs and the pages that are left if every lost event spoke for the model."""
        target, first = self._targets[column], int(pages.argmax())
        # The change may have begun before the look-back that shows it best, but not before the next longer.
        onset = int(2 * self._starts[first, found[first].argmax()] - self._ends[first])
        surges = self._losses.surges(target, onset)
        if not surges:
            return found, pages
        sums, baseline = self._sums_of(column), self._baseline.of([column])
        missing = self._losses.most_missing(surges, self._starts, self._ends)[..., None]
        left = np.zeros(found.shape)
        for direction in (-1, 1) if target.rule.change else (-1,):
            line = (self._ceiling if direction > 0 else self._floor)[..., [column]]
            # No further than the limit, or a look-back would seem to show that the change is over.
            bounds = np.sort([sums.successes, line * sums.trials], axis=0)
            best = np.clip(_furthest_successes(sums, missing, -direction, target), *bounds)
            left = np.maximum(
                left, change_llr(sums._replace(successes=best), baseline, line, direction)[..., 0]
            )
        left = np.minimum(left, found)
        fires = pages & (left.max(axis=1) > level)
        suppressed = pages & (left.max(axis=1) < _EXPLAINED * level) & ~np.logical_or.accumulate(fires)
        rows = np.flatnonzero(suppressed).tolist()
        for end in dict.fromkeys(rows[:1] + rows[-1:]):
            start = int(self._starts[end, found[end].argmax()])
            self._losses.suppress(target, surges, onset, start, int(self._ends[end]))
        if fires.any():
            self._losses.release(target, int(self._ends[fires.argmax()]) - MINUTE)
        return left, fires

    def _sums_of(self, column: int) -> LookBackSums:
        shape = self._expected.shape
        return LookBackSums(*(np.broadcast_to(part, shape)[..., [column]] for part in self._sums))

    def _long_enough(self) -> Mask:
        """The look-back, and a fitted baseline, must each span `min_window`."""
        enough = np.ones(self._expected.shape, bool)
        for column, target in enumerate(self._targets):
            least = target.rule.min_window
            if least:
                spanned = self._ends[:, None] - target.total.first_seen >= least
                enough[..., column] = (least <= LOOK_BACKS) & spanned
                if target.rule.learns:
                    enough[..., column] &= self._starts - target.family[0].total.first_seen >= least
        return enough

    def _alert(self, end: int, look_back: int, column: int) -> Alert:
        target, start = self._targets[column], int(self._starts[end, look_back])
        within = slice(*self._observed.slots.starts.searchsorted([start, self._ends[end]]))
        counts = self._observed.counts[within, : len(Column), column].sum(axis=0).round().astype(int).tolist()
        successes, trials = self._observed.shares[:2, within].sum(axis=1)

        def value_of(share: Floats) -> float:
            return float(self._limits.value(share)[column])

        rule, outcomes = target.rule, Counts(*counts[Column.TP :])
        figure = value_of(successes / np.maximum(trials, TINY))
        weighted = len(self._observed.shares) > 2
        onset = max(start, target.total.first_seen)
        return Alert(
            rule=target.name,
            metric=rule.metric,
            model=target.subject.model,
            version=target.subject.version,
            class_name=target.subject.class_name,
            segment=target.segment,
            figure=figure if weighted else getattr(outcomes, rule.metric, figure),
            floor=rule.below or value_of(self._floor[end, look_back]),
            ceiling=value_of(self._ceiling[end, look_back]) if rule.change else None,
            baseline=value_of(self._expected[end, look_back]) if rule.learns else rule.baseline,
            counts=outcomes,
            predictions=counts[Column.PREDICTIONS],
            flagged=counts[Column.FLAGS],
            causes=(),
            onset=onset,
            began_at=onset,
            before=(onset - HOUR, onset),
            fired_at=int(self._ends[end]),
            signature=rule.signature,
            learned=rule.learns,
            fitted=tuple(self._baseline.packed()[:, column].tolist()) if rule.learns else (),
        )


def _furthest_successes(sums: LookBackSums, missing: Floats, direction: int, target: RuleTarget) -> Floats:
    """How far up (+1) or down (-1) the missing events could take the successes, of the same trials.

    A label can turn a failure into a success or back. A prediction only adds a trial to a flag rate.
    """
    if target.needs_labels:
        return np.clip(sums.successes + direction * missing, 0, sums.trials)
    return (
        (sums.successes + missing * (direction > 0)) * sums.trials / np.maximum(sums.trials + missing, TINY)
    )


def _retirements(
    history: History, series: Mapping[int, Series], firing: Mapping[RuleTarget, Alert], ends: Ints
) -> Iterator[tuple[RuleTarget, Alert]]:
    """A version has retired when it stops while another carries on; a model or segment, after a week."""
    slots = Slots.between(int(ends[0] - LOOK_BACKS[-1]), int(ends[0]) - 4 * HOUR, int(ends[-1]))
    scopes = []
    for target, alert in firing.items():
        versions = tuple(n for n, s in series.items() if s.key.model == alert.model and not s.key.segment)
        scopes += [Scope((target.total.parent,), 0), Scope(versions, 0), Scope(target.scope.series, 0)]
    counts, places = slots.read(history, scopes)
    made, settled = counts[:, Column.PREDICTIONS], counts[:, Column.TP : len(Column)].sum(axis=1)
    rows = slots.stops.searchsorted(ends)
    predicted_until, settled_until = (
        np.maximum.accumulate(np.where(each > 0, slots.stops[:, None], slots.first))[rows]
        for each in (made, settled)
    )
    latest = latest_by_model(series)
    for (target, alert), (own, model, segment) in zip(firing.items(), places.reshape(-1, 3), strict=True):
        patience = _patience(slots, made[:, own])[rows]
        absent_from = predicted_until[:, own] + patience
        # Where labels take longer than a version lives, it fires after it was replaced. It then stands until
        # its successor's outcomes have taken over too.
        taken_over = settled_until[:, model] > settled_until[:, own] + patience
        replaced = (predicted_until[:, model] > absent_from) & ((alert.fired_at < absent_from) | taken_over)
        others = max((seen for name, seen in latest.items() if name != alert.model), default=NEVER)
        others_until = np.minimum(round_down(others, MINUTE), ends)
        stopped = others_until > predicted_until[:, own] + np.maximum(patience, WEEK)
        stopped |= predicted_until[:, own] > np.maximum(predicted_until, settled_until)[:, segment] + WEEK
        retired = (replaced | stopped) & (ends >= alert.fired_at + _MIN_ABSENCE)  # a page takes time to send
        if retired.any():
            yield target, alert.resolved(int(ends[retired][0]), Resolution.RETIRED)


def _patience(slots: Slots, predictions: Floats) -> Floats:
    """By slot: how long a pause must be, given the pace and the pauses so far, to mean more than usual."""
    active = predictions > 0
    first = slots.starts[active.argmax()]
    until = np.maximum.accumulate(np.where(active, slots.stops, first))
    usual_gap = (until - first) / np.maximum(predictions.cumsum(), 1)
    longest_pause = np.maximum.accumulate(np.where(active, slots.starts - np.append(first, until[:-1]), 0))
    patience: Floats = np.maximum(_MISSED_PREDICTIONS * usual_gap, 2 * np.minimum(longest_pause, DAY))
    return np.maximum(patience, _MIN_ABSENCE)
