"""Tests targets over a run of minutes at once, and finds the first at which each fires or resolves.

The service's runs are one minute long, and those of a replay or a rebuild are hours.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.engine.alerts import likelihood
from monitor.engine.alerts.baseline import LOOK_BACKS, TINY, WEEK, Baseline
from monitor.engine.alerts.completeness import Completeness, Losses
from monitor.engine.alerts.evidence import Evidence
from monitor.engine.alerts.fitting import Baselines
from monitor.engine.alerts.likelihood import BY_MINUTE, LookBackSums, change_llr
from monitor.engine.alerts.records import Alert, Incidents, Resolution
from monitor.engine.alerts.retirement import retirements
from monitor.engine.alerts.settings import RECOVERY_LEVEL
from monitor.engine.alerts.targets import RuleLimits, RuleTarget, Slots, Span, in_units, successes_and_trials
from monitor.engine.counts.series import SeriesTable
from monitor.engine.counts.store import CountStore
from monitor.engine.metrics.confusion import Counts
from monitor.engine.metrics.timeline import Column
from monitor.events import Floats, Ints, Mask
from monitor.units import HOUR, MINUTE, NEVER, round_down

_TARGETS_A_READ = 600
_CHECKS_AT_ONCE = 4096  # minutes times targets; more would leave the processor's cache
_EXPLAINED = 0.25  # of the level needed; what is left when losses account for half of a change
_OVER = (Resolution.RECOVERED, Resolution.RETIRED)


class Run(NamedTuple):
    """Checks, in order. Each tests the look-backs that stop at its end, which is a time of predictions.

    The ends are consecutive minutes, or else any whole hours. Late labels make a check later than its end.
    """

    ends: Ints
    times: Ints
    by_hour: bool = False

    def only(self, rows: Ints | Mask) -> "Run":
        return Run(self.ends[rows], self.times[rows], self.by_hour)


class _Observed(NamedTuple):
    """What some targets have counted, without the spans that must not be used."""

    slots: Slots
    counts: Floats  # by slot and `Column`
    shares: Floats  # successes and trials, by slot
    dirty: Mask  # by check: whether it has new trials, without which nothing may fire or recover


class Checker:
    """Puts what the rules find in `incidents`: the same, whether minutes come one by one or many at once."""

    def __init__(
        self,
        series: SeriesTable,
        counts: CountStore,
        incidents: Incidents,
        baselines: Baselines,
        completeness: Completeness,
    ) -> None:
        self._series, self._counts, self._incidents = series, counts, incidents
        self._baselines, self._completeness = baselines, completeness

    def check(
        self, evidence: Evidence, targets: Sequence[RuleTarget], run: Run, revised: Collection[RuleTarget]
    ) -> None:
        """The `revised` have new counts in cohorts that were checked before."""
        targets = sorted(targets, key=lambda target: target.scope)
        for group, refits in self._baselines.by_schedule(targets, run.times):
            for number, rows in enumerate(np.split(np.arange(len(run.ends)), refits)):
                for start in range(0, len(group), _TARGETS_A_READ):
                    some = group[start : start + _TARGETS_A_READ]
                    self._check_run(evidence, some, run.only(rows), () if number else revised)

    def check_open_minute(
        self, evidence: Evidence, targets: Sequence[RuleTarget], end: int, watermark: int, surcharge: float
    ) -> None:
        """Fires where the level is passed by `surcharge`. Nothing resolves."""
        targets = [target for target in targets if target.id not in self._incidents.firing]
        minute = round_down(watermark, MINUTE)
        run = Run(np.array([end]), np.array([minute + MINUTE]))
        for start in range(0, len(targets), _TARGETS_A_READ):
            some = targets[start : start + _TARGETS_A_READ]
            baseline = self._baselines.of(evidence, some, minute)
            observed = self._observe(evidence, some, run, some)
            test = _RuleTest(some, observed, baseline, run, self._completeness.losses)
            for _, alert in test.new_alerts(evidence, np.ones(len(some), bool), surcharge):
                self._incidents.put(replace(alert, fired_at=watermark))

    def _check_run(
        self, evidence: Evidence, targets: Sequence[RuleTarget], run: Run, revised: Collection[RuleTarget]
    ) -> None:
        """No fit falls due within the run. A target whose alert changes is checked again from then on."""
        now = int(run.times[0])
        self._baselines.review(evidence, targets, now)
        firing = {t: self._incidents.firing[t.id] for t in targets if t.id in self._incidents.firing}
        changes: dict[RuleTarget, Alert] = {}
        if firing:
            changes |= retirements(self._counts.arrivals(), self._series.entries, firing, run.times)
        slots, counts, shares, dirty = self._observe(evidence, targets, run, revised)
        rows, columns = np.flatnonzero(dirty.any(axis=1)), np.flatnonzero(dirty.any(axis=0))
        armed = self._baselines.armed(evidence, [targets[n] for n in columns.tolist()], now)
        columns, width = columns[armed], max(_CHECKS_AT_ONCE // (len(rows) + 32), 1)
        for start in range(0, len(columns), width):
            part = columns[start : start + width]
            some = [targets[column] for column in part.tolist()]
            observed = _Observed(slots, counts[..., part], shares[..., part], dirty[rows][:, part])
            baseline = self._baselines.of(evidence, some, now)
            test = _RuleTest(some, observed, baseline, run.only(rows), self._completeness.losses)
            changes |= test.new_alerts(evidence, np.array([target not in firing for target in some]), 0)
            for column, target in enumerate(some):
                recovered = test.recovered(column, firing[target]) if target in firing else None
                if recovered and recovered.changed_at <= changes.get(target, recovered).changed_at:
                    changes[target] = recovered
        for target, alert in changes.items():
            self._incidents.put(alert)
            self._baselines.refit(target)
            if run.times[-1] > alert.changed_at:
                self._check_run(evidence, [target], run.only(run.times > alert.changed_at), ())

    def _observe(
        self, evidence: Evidence, targets: Sequence[RuleTarget], run: Run, revised: Collection[RuleTarget]
    ) -> _Observed:
        first, last = int(run.ends[0]), int(run.ends[-1])
        reach = WEEK if all(target.rule.learns for target in targets) else int(LOOK_BACKS[-1])
        by_minute = last if run.by_hour else first - BY_MINUTE - MINUTE
        oldest = min(max(first - reach - HOUR, evidence.earliest), by_minute, first - HOUR)
        slots, metrics = Slots.between(oldest, by_minute, last), [target.rule.metric for target in targets]
        # A doubt about late labels must neither raise an alert nor end one.
        lean = np.array([-1 if target.id in self._incidents.firing else 1 for target in targets])
        counts = evidence.read(slots, [target.scope for target in targets], metrics, lean)
        for column, target in enumerate(targets):
            spans = self._unusable(target, slots, counts[:, Column.PREDICTIONS, column], int(run.times[0]))
            if spans:
                counts[~slots.outside(spans), :, column] = 0
        shares = successes_and_trials(counts, metrics)
        so_far = shares[1].cumsum(axis=0)[slots.stops.searchsorted(run.ends)]
        dirty = shares[1, slots.stops.searchsorted(run.ends)] > 0
        dirty |= np.diff(so_far, axis=0, prepend=so_far[:1]) > 0
        newest = int(run.times.searchsorted(run.times[0], side="right")) - 1
        dirty[newest] |= np.array([target in revised for target in targets]) & (so_far[newest] > 0)
        for column, target in enumerate(targets):
            for alert in self._own_alerts(target):
                dirty[:, column] &= (run.times > alert.changed_at) & (
                    run.ends > (alert.until if alert.fallen else NEVER)
                )
        return _Observed(slots, counts, shares, dirty)

    def _own_alerts(self, target: RuleTarget) -> list[Alert]:
        return [
            each for each in self._incidents.of(target.subject) if each.signature == target.rule.signature
        ]

    def _unusable(self, target: RuleTarget, slots: Slots, predictions: Floats, now: int) -> list[Span]:
        """An incident that is over must not page again, nor what came before an accepted level."""
        spans = self._completeness.incomplete_spans(target)
        since, _ = self._baselines.normal_since(target, now)
        if since != NEVER:
            spans.append((NEVER, since))
        for alert in self._own_alerts(target):
            if alert.resolution not in _OVER:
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
        run: Run,
        losses: Losses,
    ) -> None:
        observed = observed._replace(shares=in_units(observed.shares, baseline.unit))
        self._targets, self._observed, self._baseline = targets, observed, baseline
        self._ends, self._times, self._losses = run.ends, run.times, losses
        self._limits = RuleLimits([target.rule for target in targets])
        hours, minutes = observed.slots.split(observed.shares)
        if run.by_hour:
            self._sums = likelihood.look_back_by_hour(hours, baseline, run.ends)
        else:
            self._sums = likelihood.look_back(hours, minutes, baseline, run.ends)
        self._starts = likelihood.look_back_starts(run.ends)
        self._expected = likelihood.expected_share(self._sums)

    @cached_property
    def _floor(self) -> Floats:
        return self._limits.floor(self._expected)

    @cached_property
    def _ceiling(self) -> Floats:
        return self._limits.ceiling(self._expected)

    def new_alerts(
        self, evidence: Evidence, candidates: Mask, surcharge: float
    ) -> Iterator[tuple[RuleTarget, Alert]]:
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
                soonest = paging & (self._times == self._times[paging.argmax()])
                end = int((own.max(axis=1) * soonest).argmax())
                yield self._targets[column], self._alert(evidence, end, int(own[end].argmax()), column)

    def recovered(self, column: int, alert: Alert) -> Alert | None:
        slots, baseline = self._observed.slots, self._baseline.of([column])
        shares = self._observed.shares[..., column] * (slots.stops > alert.raised_by[0])
        successes, trials, squares = shares[0], shares[1], shares[-1]
        expected = trials * baseline.at(slots.starts)[:, 0]
        running = np.array([successes, trials, expected, np.zeros_like(trials), squares]).cumsum(axis=1)
        running[-1] /= np.maximum(running[1], TINY**2)
        incident = LookBackSums(*running[:, slots.stops.searchsorted(self._ends), None, None])
        sums, target = self._sums_of(column), self._targets[column]
        surges = self._losses.surges(target, round_down(alert.raised_by[0], MINUTE))
        if surges:
            missing = self._losses.most_missing(surges, self._starts, self._times)[..., None]
            sums = sums._replace(successes=_furthest_successes(sums, missing, alert.direction, target))
        limit = (self._ceiling if alert.direction > 0 else self._floor)[..., [column]]
        counts = np.array([alert.predictions, alert.flagged, *alert.counts], float)
        raised_by = successes_and_trials(counts[None, :, None], [alert.metric])[1].item()
        llr = likelihood.recovery_llr(sums, incident, raised_by, baseline, limit, alert.direction)[..., 0]
        usable = self._long_enough()[..., column] & (self._starts >= alert.raised_by[1])
        clear = ((llr > RECOVERY_LEVEL) & usable).any(axis=1) & self._observed.dirty[:, column]
        if not clear.any():
            return None
        alert = replace(alert, fallen=(self._start_of_fall(column, alert), int(self._ends[clear][0])))
        return alert.resolved(int(self._times[clear][0]), Resolution.RECOVERED)

    def _start_of_fall(self, column: int, alert: Alert) -> int:
        """It may have begun before the look-back that raised the alert, and that part must not page again."""
        starts, onset = self._observed.slots.starts, alert.raised_by[0]
        successes, trials = self._observed.shares[:2, starts < onset, column]
        values = np.array([[alert.figure], [alert.baseline or alert.floor]])
        figure, limit = self._limits.share(values)[:, column]
        halfway = self._baseline.at(starts[starts < onset])[:, column] + (figure - limit) / 2
        backwards = np.append(0, alert.direction * (successes - halfway * trials)[::-1].cumsum())
        slots_back = int(backwards.argmax())
        return int(starts[len(trials) - slots_back]) if slots_back else onset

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
        missing = self._losses.most_missing(surges, self._starts, self._times)[..., None]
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
            self._losses.suppress(target, surges, onset, start, int(self._times[end]))
        if fires.any():
            self._losses.release(target, int(self._times[fires.argmax()]) - MINUTE)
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

    def _alert(self, evidence: Evidence, end: int, look_back: int, column: int) -> Alert:
        target, start = self._targets[column], int(self._starts[end, look_back])
        within = slice(*self._observed.slots.starts.searchsorted([start, self._ends[end]]))
        tested = self._observed.counts[within, : len(Column), column].sum(axis=0)
        counts = tested.clip(0).round().astype(int).tolist()
        successes, trials = self._observed.shares[:2, within].sum(axis=1)

        def value_of(share: Floats) -> float:
            return float(self._limits.value(share)[column])

        rule, outcomes = target.rule, Counts(*counts[Column.TP :])
        figure = value_of(np.clip(successes / np.maximum(trials, TINY), 0, 1))
        if len(self._observed.shares) == 2 and (tested == counts).all():
            figure = getattr(outcomes, rule.metric, figure)  # to the last bit
        used = np.zeros(len(self._observed.counts), bool)
        used[within] = self._observed.counts[within, :, column].any(axis=1)
        onset = max(start, target.total.first_seen)
        return Alert(
            rule=target.name,
            metric=rule.metric,
            model=target.subject.model,
            version=target.subject.version,
            class_name=target.subject.class_name,
            segment=target.segment,
            figure=figure,
            floor=rule.below or value_of(self._floor[end, look_back]),
            ceiling=value_of(self._ceiling[end, look_back]) if rule.change else None,
            baseline=value_of(self._expected[end, look_back]) if rule.learns else rule.baseline,
            counts=outcomes,
            labelled=evidence.labelled(self._observed.slots, target.scope, used, outcomes),
            predictions=counts[Column.PREDICTIONS],
            flagged=counts[Column.FLAGS],
            causes=(),
            onset=onset,
            began_at=onset,
            before=(onset - HOUR, onset),
            fired_at=int(self._times[end]),
            raised_by=(onset, int(self._ends[end])),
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
