"""Tests targets over a run of minutes at once, and finds the first at which each fires or recovers.

The service's runs are one minute long, and those of a replay or a rebuild are hours. Times are minutes.
A cheap bound on the evidence rules out most pairs of minute and target, and only the rest are tested in full.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.engine.alerts import evidence
from monitor.engine.alerts.evidence import BY_MINUTE, RECOVERY_LEVEL, Sums
from monitor.engine.alerts.expectation import HOUR, LOOK_BACKS, TINY, WEEK, Expectation
from monitor.engine.alerts.losses import Losses
from monitor.engine.alerts.observations import Limits, Slots, hits_and_trials, in_units
from monitor.engine.alerts.records import Alert, Resolution
from monitor.engine.alerts.targets import Target
from monitor.engine.metrics.confusion import Counts
from monitor.engine.metrics.timeline import Column
from monitor.events import Floats, Ints, Mask
from monitor.units import MINUTE

_EXPLAINED = 0.25  # of the evidence needed; what is left when losses account for half of a change


def slots_for(targets: Sequence[Target], first_end: int, last_end: int) -> Slots:
    reach = WEEK if all(target.rule.learns for target in targets) else int(LOOK_BACKS[-1])
    return Slots.between(first_end - reach - HOUR, first_end - BY_MINUTE - 1, last_end)


class Observed(NamedTuple):
    """What some targets have counted, without the spans that must not be used."""

    slots: Slots
    counts: Floats  # by slot and `Column`
    shares: Floats  # hits and trials, by slot
    news: Mask  # by end: whether it has new trials, without which nothing may fire or recover


class RuleTest:
    """`ends` are the times of the checks. Each check sees the minutes before it."""

    def __init__(
        self,
        targets: Sequence[Target],
        observed: Observed,
        expectation: Expectation,
        ends: Ints,
        losses: Losses,
    ) -> None:
        self._losses = losses
        observed = observed._replace(shares=in_units(observed.shares, expectation.unit))
        self._targets, self._observed, self._expectation, self._ends = targets, observed, expectation, ends
        self._limits = Limits([target.rule for target in targets])
        self._sums = evidence.look_back(*observed.slots.split(observed.shares), expectation, ends)
        self._starts = evidence.look_back_starts(ends)
        self._expected = evidence.expected_share(self._sums)

    @cached_property
    def _floor(self) -> Floats:
        return self._limits.floor(self._expected)

    @cached_property
    def _ceiling(self) -> Floats:
        return self._limits.ceiling(self._expected)

    def new_alerts(self, candidates: Mask, surcharge: float) -> Iterator[tuple[Target, Alert]]:
        levels = [
            evidence.page_level(t.rule.false_page_interval / MINUTE, t.shared_by) for t in self._targets
        ]
        needed, possible = np.array(levels) + surcharge, self._observed.news & candidates
        if possible.any():
            possible &= (
                evidence.evidence_bound(self._sums, self._expectation, self._limits.has_ceiling) > needed
            )
        if not possible.any():
            return
        found = self._evidence(possible) * self._long_enough()
        pages = found.max(axis=1) > needed
        for column in np.flatnonzero(pages.any(axis=0)).tolist():
            own, paging = found[..., column], pages[:, column]
            if self._losses:
                own, paging = self._despite_losses(column, own, paging, levels[column] + surcharge)
            if paging.any():
                end = int(paging.argmax())
                yield self._targets[column], self._alert(end, int(own[end].argmax()), column)

    def _evidence(self, wanted: Mask) -> Floats:
        """By end, look-back and target. It is 0 for the ends and targets that are not `wanted`."""
        ends, columns = wanted.nonzero()
        sums, expectation = self._sums.of(ends, columns), self._expectation.of(columns.tolist())
        limits = Limits([self._targets[column].rule for column in columns.tolist()])
        expected = evidence.expected_share(sums)
        own = evidence.evidence(sums, expectation, limits.floor(expected), -1)
        if limits.has_ceiling.any():
            own = np.maximum(own, evidence.evidence(sums, expectation, limits.ceiling(expected), 1))
        found = np.zeros_like(self._expected)
        found[ends, :, columns] = own[0].T
        return found

    def _despite_losses(self, column: int, found: Floats, pages: Mask, level: float) -> tuple[Floats, Mask]:
        """The evidence and the pages that are left if every lost event spoke for the model."""
        target, first = self._targets[column], int(pages.argmax())
        # The change may have begun before the look-back that shows it best, but not before the next longer.
        onset = int(2 * self._starts[first, found[first].argmax()] - self._ends[first])
        if not (surges := self._losses.surges(target, onset)):
            return found, pages
        sums, expectation = self._sums_of(column), self._expectation.of([column])
        doubt = self._losses.doubt(surges, self._starts, self._ends)[..., None]
        left = np.zeros(found.shape)
        for limit, direction in ((self._floor, -1), (self._ceiling, 1))[: 1 + bool(target.rule.change)]:
            line = limit[..., [column]]
            # No further than the limit, or a look-back would pass for evidence that the change is over.
            bounds = np.sort([sums.hits, line * sums.trials], axis=0)
            best = sums._replace(hits=np.clip(_hits_at_most(sums, doubt, -direction, target), *bounds))
            left = np.maximum(left, evidence.evidence(best, expectation, line, direction)[..., 0])
        left = np.minimum(left, found)
        fires = pages & (left.max(axis=1) > level)
        held = pages & (left.max(axis=1) < _EXPLAINED * level) & ~np.logical_or.accumulate(fires)
        rows = np.flatnonzero(held).tolist()
        for end in dict.fromkeys(rows[:1] + rows[-1:]):
            start = int(self._starts[end, found[end].argmax()])
            self._losses.hold(target, surges, onset, start, int(self._ends[end]))
        if fires.any():
            self._losses.release(target, int(self._ends[fires.argmax()]) - 1)
        return left, fires

    def _sums_of(self, column: int) -> Sums:
        return Sums(*(np.broadcast_to(part, self._expected.shape)[..., [column]] for part in self._sums))

    def recovered(self, column: int, alert: Alert) -> Alert | None:
        slots, expectation = self._observed.slots, self._expectation.of([column])
        hits, trials = self._observed.shares[:2, :, column] * (slots.stops * MINUTE > alert.onset)
        running = np.array([hits, trials, trials * expectation.at(slots.starts)[:, 0], 0 * hits]).cumsum(
            axis=1
        )
        incident = Sums(*running[:, slots.stops.searchsorted(self._ends), None, None])
        sums, target = self._sums_of(column), self._targets[column]
        if self._losses and (surges := self._losses.surges(target, alert.onset // MINUTE)):
            doubt = self._losses.doubt(surges, self._starts, self._ends)[..., None]
            sums = sums._replace(hits=_hits_at_most(sums, doubt, alert.direction, target))
        limit = (self._ceiling if alert.direction > 0 else self._floor)[..., [column]]
        counts = np.array([alert.predictions, alert.flagged, *alert.counts], float)
        raised_by = hits_and_trials(counts[None, :, None], [alert.metric])[1].item()
        clear = (
            evidence.recovery(sums, incident, raised_by, expectation, limit, alert.direction) > RECOVERY_LEVEL
        )
        usable = self._long_enough()[..., column] & (self._starts * MINUTE >= alert.fired_at)
        at = np.flatnonzero((clear[..., 0] & usable).any(axis=1) & self._observed.news[:, column])
        return resolved(alert, int(self._ends[at[0]]) * MINUTE, Resolution.RECOVERED) if len(at) else None

    def _long_enough(self) -> Mask:
        """The look-back, and a learned baseline, must each span `min_window`."""
        enough = np.ones(self._expected.shape, bool)
        for column, target in enumerate(self._targets):
            if least := target.rule.min_window:
                spanned = self._ends[:, None] * MINUTE - target.total.first_seen >= least
                before = self._starts * MINUTE - target.family[0].total.first_seen >= least
                enough[..., column] = (
                    (least <= LOOK_BACKS * MINUTE) & spanned & (before | (not target.rule.learns))
                )
        return enough

    def _alert(self, end: int, look_back: int, column: int) -> Alert:
        target, slots, start = self._targets[column], self._observed.slots, int(self._starts[end, look_back])
        within = slice(*slots.starts.searchsorted([start, self._ends[end]]))
        counts = self._observed.counts[within, : len(Column), column].sum(axis=0).round().astype(int).tolist()
        hits, trials = self._observed.shares[:2, within].sum(axis=1)
        shares = (
            hits / np.maximum(trials, TINY),
            *(x[end, look_back] for x in (self._floor, self._ceiling, self._expected)),
        )
        figure, floor, ceiling, baseline = (float(self._limits.figure(share)[column]) for share in shares)
        rule, outcomes = target.rule, Counts(*counts[Column.TP :])
        onset = max(start * MINUTE, target.total.first_seen)
        return Alert(
            *(target.name, *target.subject[:4], target.segment),
            figure=figure if len(self._observed.shares) > 2 else getattr(outcomes, rule.metric, figure),
            floor=rule.below or floor,
            baseline=rule.baseline or (baseline if rule.learns else None),
            counts=outcomes,
            causes=(),
            onset=onset,
            began_at=onset,
            before=(onset - HOUR * MINUTE, onset),
            fired_at=int(self._ends[end]) * MINUTE,
            signature=rule.signature,
            learned=rule.learns,
            ceiling=ceiling if rule.change else None,
            predictions=counts[Column.PREDICTIONS],
            flagged=counts[Column.FLAGS],
            expectation=tuple(self._expectation.of([column]).packed()[:, 0].tolist()) if rule.learns else (),
        )


def _hits_at_most(sums: Sums, lost: Floats, direction: int, target: Target) -> Floats:
    """The furthest up (+1) or down (-1) that so many more events could take the hits, of the same trials.

    A label can turn a miss into a hit or back. A prediction only adds a trial to a flag rate.
    """
    if target.rule.metric == "flag_rate":
        return (sums.hits + lost * (direction > 0)) * sums.trials / np.maximum(sums.trials + lost, TINY)
    return np.clip(sums.hits + direction * lost, 0, sums.trials)


def resolved(alert: Alert, time: int, resolution: Resolution) -> Alert:
    return replace(alert, resolved_at=time, resolution=resolution, expectation=())
