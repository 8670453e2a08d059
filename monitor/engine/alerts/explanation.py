"""Explains an alert from history: when its fall began and ended, where it lies, and what came with it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.engine.alerts.baseline import WEEK
from monitor.engine.alerts.evidence import Evidence
from monitor.engine.alerts.records import Alert, Cause, During, Resolution, SegmentFinding
from monitor.engine.alerts.targets import (
    RuleLimits,
    RuleTarget,
    Span,
    outside,
    successes_and_trials,
    unit_of,
)
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.series import Series
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.confusion import Counts
from monitor.engine.metrics.diagnosis import Breakdown, Fall, Trials, find_fall
from monitor.engine.metrics.timeline import Column, Scope
from monitor.events import Floats, Ints, Mask
from monitor.units import FOREVER, HOUR, MINUTE, round_down, round_up

_LONGEST_PAUSE = 4 * HOUR  # between two explanations of an alert
_NOTABLE_FAILURES = 0.01  # a rise in the share of predictions with no usable answer
_NEAR = 3 * HOUR  # to a likely change point; other times are read by the hour
_TRIALS_BEFORE = 5000  # or ten times the incident's, if that is more
_OUTCOMES = [Column.TP, Column.FP, Column.FN, Column.TN]
_FLAGGED, _POSITIVE = [Column.TP, Column.FP], [Column.TP, Column.FN]
_CELLS_A_READ = 500
_SHIFT_LEVEL = 3.0  # standard deviations


def explanation_due(alert: Alert, now: int) -> int:
    """The time as of which to explain it: when it fires or resolves, and 1, 2, 4 and more minutes later."""
    changed = round_up(alert.changed_at, MINUTE)
    age = now - changed
    if age < 0:
        return alert.changed_at
    if age >= _LONGEST_PAUSE:
        return changed + round_down(age, _LONGEST_PAUSE)
    power_of_two = (1 << (age // MINUTE).bit_length()) // 2
    return changed + power_of_two * MINUTE


class _Grid(NamedTuple):
    """Slots that are minutes or hours, in any mix."""

    starts: Ints
    stops: Ints

    @property
    def spans(self) -> list[tuple[int, int, int]]:
        steps = self.stops - self.starts
        edges = np.flatnonzero(np.diff(steps, prepend=0, append=0)).tolist()
        return [(int(self.starts[a]), int(self.stops[b - 1]), int(steps[a])) for a, b in pairwise(edges)]


class Explainer:
    """Explains one alert from the predictions made until `as_of`, or until it resolved, as now labelled.

    `series` includes the retired ones, and `fields` are those of a segment. The `earlier` alerts are of the
    same subject. Outcomes in the `incomplete` spans are not used. A resolved alert whose cohorts are mature
    is marked as diagnosed for ever.
    """

    def __init__(
        self,
        evidence: Evidence,
        series: Mapping[int, Series],
        fields: Sequence[str],
        target: RuleTarget,
        alert: Alert,
        *,
        earlier: Sequence[Alert],
        incomplete: Iterable[Span],
        as_of: int,
    ) -> None:
        self._evidence, self._history, self._series, self._fields = evidence, evidence.history, series, fields
        self._target, self._alert, self._earlier = target, alert, earlier
        self._as_of, self._limits = as_of, RuleLimits([target.rule])
        self._unusable = list(incomplete)
        self._unusable += [
            each.period for each in earlier if each.resolution in (Resolution.ACCEPTED, Resolution.RETIRED)
        ]
        self._onset, self._fired = round_down(alert.raised_by[0], MINUTE), alert.raised_by[1]
        until = round_up(min(as_of, alert.until), MINUTE)
        self._stop = max(until, self._onset + MINUTE)  # it may fire at its onset's first instant
        if round_down(self._stop, HOUR) < self._history.counts.minutes.start:
            self._stop = round_up(self._stop, HOUR)
        self._recovered = [
            each.period
            for each in earlier
            if each.resolution == Resolution.RECOVERED and each.changed_at <= alert.fired_at
        ]
        reach = alert.raised_by[0] - 3 * max(self._fired - alert.raised_by[0], HOUR)
        # An earlier fall may only have seemed to end, so the search takes in its beginning.
        self._earliest = min([reach, *(start - HOUR for start, stop in self._recovered if stop > reach)])

    def explained(self) -> Alert:
        alert, fall = self._alert, self._fall()
        recovered = alert.resolution == Resolution.RECOVERED
        mature = not self._target.needs_labels or self._stop <= self._evidence.maturity.mature_before
        final = alert.resolved_at is not None and mature
        alert = replace(
            alert,
            ended_at=int(self._stops[fall.slots.stop - 1]) if recovered else None,
            diagnosed_at=FOREVER if final else self._as_of,
        )
        if alert.causes and alert.before[0] < self._history.counts.hours.start:
            return alert  # it has outlasted the history of its beginning
        during = fall.slots if recovered or fall.over else slice(fall.slots.start, len(self._starts))
        normal = outside(self._starts, self._stops, (each.period for each in self._earlier))
        self._usable[: during.start] &= normal[: during.start]
        own, pooled = self._usable_counts()
        before = self._period_before(during, own, pooled, normal)
        causes = [Cause.NEW_VERSION] if self._is_new(during, own, pooled) else []
        causes += [Cause.UNANSWERED] * self._answers_less(before, during)
        findings: list[SegmentFinding] = []
        cells = self._cells()
        if len(cells) > 1 and pooled[before].any():
            is_mix, findings = self._locate(cells, before, during)
            causes += [Cause.MIX] * is_mix
        causes += self._what_moved(before, during)
        began = int(self._starts[during.start])
        return replace(
            alert,
            began_at=began,
            before=(int(self._starts[before.start]), int(self._starts[before.stop])),
            segments=tuple(findings),
            causes=tuple(causes) or (Cause.UNKNOWN,),
            during=self._measured(own[during], during),
        )

    def _measured(self, slots: Floats, span: slice) -> During | None:
        successes, trials = (float(part.sum()) for part in self._trials(slots))
        figure = self._value(min(max(successes / trials, 0), 1) if trials > 0 else None)
        if figure is None:
            return None
        counts = slots[:, : len(Column)].sum(axis=0).clip(0).round().astype(int).tolist()
        tested, grid = Counts(*counts[Column.TP :]), _Grid(self._starts[span], self._stops[span])
        used = self._usable[span] & (grid.stops <= self._evidence.usable_until)
        labelled = self._evidence.labelled(grid, self._target.scope, used, tested)
        return During(figure, tested, counts[Column.PREDICTIONS], counts[Column.FLAGS], labelled)

    def _fall(self) -> Fall:
        """Labels may take weeks, so it searches by the hour, and then by the minute near what it found."""
        likely = [self._onset, self._stop]
        self._read(likely)
        fall = self._search()
        edges = [fall.slots.start, fall.slots.stop - 1]
        starts, stops = self._starts[edges], self._stops[edges]
        coarse = (stops - starts > MINUTE) & (starts >= self._history.counts.minutes.start)
        if starts[0] >= self._earliest and not coarse.any():
            return fall
        self._earliest = min(self._earliest, int(starts[0]) - _NEAR)
        self._read([*likely, *starts.tolist()])
        return self._search()

    def _read(self, likely: Sequence[int]) -> None:
        """Sets the slots, which are minutes near the `likely` times, and their counts."""
        history, index = self._history, self._target.scope.class_index
        hours = np.arange(round_down(self._earliest - WEEK, HOUR), self._stop, HOUR)
        fine = (np.abs(hours[:, None] - likely) <= _NEAR).any(axis=1) & (
            hours >= history.counts.minutes.start
        )
        minutes = (hours[fine, None] + np.arange(0, HOUR, MINUTE)).ravel()
        self._starts = np.union1d(hours, minutes[minutes < self._stop])
        self._stops = np.append(self._starts[1:], self._stop)
        lineage = tuple(number for version in self._target.lineage() for number in version.series)
        self._scopes = [self._target.scope, Scope(lineage, index)]
        self._counts = self._read_slots(slice(None), self._scopes, self._alert.metric)
        self._usable = outside(self._starts, self._stops, self._unusable) | (self._stops > self._onset)
        shares = successes_and_trials(self._counts[1, self._usable, :, None], [self._alert.metric])
        self._unit = unit_of(shares).item()

    def _read_slots(self, span: slice, scopes: Sequence[Scope], metric: str) -> Floats:
        """By scope, slot and `Column`."""
        grid = _Grid(self._starts[span], self._stops[span])
        return self._evidence.read(grid, scopes, [metric] * len(scopes)).transpose(2, 0, 1)

    def _usable_counts(self) -> Floats:
        """Of the target and of its lineage."""
        return self._counts * self._usable[:, None]

    def _search(self) -> Fall:
        alert, starts, stops = self._alert, self._starts, self._stops
        first, onset = stops.searchsorted([self._earliest, self._onset], side="right").tolist()
        suspected = slice(onset, max(int(starts.searchsorted(self._fired)), onset + 1))
        limit = alert.ceiling if alert.direction > 0 else alert.floor
        shares = self._limits.share(np.array([[alert.baseline or limit], [limit]], float))[:, 0]
        expected, floor = (1 - shares if alert.direction > 0 else shares).tolist()
        claimed = ~outside(starts, stops, self._recovered)
        fall = find_fall(self._trials(self._usable_counts()[0]), first, suspected, expected, floor, claimed)
        # With too few labels, the look-back that fired is all that is known.
        return fall or Fall(slice(onset, len(starts)), False)

    def _period_before(self, during: slice, own: Floats, pooled: Floats, normal: Mask) -> slice:
        """At least an hour, and as much of a week as it takes to know each segment, between incidents."""
        enough = max(_TRIALS_BEFORE, 10 * self._trials(own[during]).trials.sum())
        ages = (self._starts[during.start] - self._starts)[: during.start]
        trials = self._trials(pooled[: during.start]).trials * (ages <= WEEK)
        spells = (~normal[: during.start]).cumsum()
        sizes = np.minimum(np.bincount(spells, trials, 1), _TRIALS_BEFORE)
        rows = np.flatnonzero((spells == len(sizes) - 1 - sizes[::-1].argmax()) & normal[: during.start])
        if not len(rows):
            return slice(during.start, during.start)
        long_enough = (trials[rows][::-1].cumsum()[::-1] >= enough) & (ages[rows] >= HOUR)
        first_counted = rows[(pooled[rows].any(axis=1) & (ages[rows] <= WEEK)).argmax()]
        return slice(int(rows[long_enough].max(initial=first_counted)), int(rows[-1]) + 1)

    def _is_new(self, during: slice, own: Floats, pooled: Floats) -> bool:
        basis = [Column.PREDICTIONS] if self._alert.metric == "flag_rate" else _OUTCOMES
        own_before, pooled_before = (counts[: during.start, basis].sum() for counts in (own, pooled))
        until_fired = own[during][self._starts[during] < self._fired][:, basis].sum()
        return bool(own_before < pooled_before and own_before <= 3 * until_fired)

    def _answers_less(self, before: slice, during: slice) -> bool:
        own, lineage = self._scopes
        (failed_before, made_before), (failed, made) = (
            self._failed(before, lineage),
            self._failed(during, own),
        )
        rose = _moved(failed_before, made_before, failed, made, 0.5) > 0
        return rose and failed / made - failed_before / made_before >= _NOTABLE_FAILURES

    def _failed(self, span: slice, scope: Scope) -> tuple[int, int]:
        """How many predictions named none of the task's classes, and how many there were."""
        spans, other = _Grid(self._starts[span], self._stops[span]).spans, self._history.label_space.other
        pieces = (piece for each in spans for piece in self._history.counts.query(*each))
        counts = Tally.sum(piece.only(Kind.PREDICTION, Kind.UNANSWERED) for piece in pieces)
        counts = counts.of_several(list(scope.series))
        made = counts.only(Kind.PREDICTION)
        failed = counts.only(Kind.UNANSWERED).counts
        if other is not None:
            failed = made.counts[keys.predicted(made.keys) == other]
        return int(failed.sum()), int(made.counts.sum())

    def _what_moved(self, before: slice, during: slice) -> Iterable[Cause]:
        if self._alert.metric == "flag_rate":
            return [Cause.FLAGS_MORE if self._alert.direction > 0 else Cause.FLAGS_LESS]
        own, pooled = self._read_slots(slice(None), self._scopes, "f1") * self._usable[:, None]
        plain = self._read_slots(slice(None), self._scopes, "flag_rate")  # which corrects nothing
        labelled, made = plain[..., _OUTCOMES].sum(axis=2), plain[..., Column.PREDICTIONS]
        due = made * self._evidence.maturity.share(self._stops - 1) * self._usable
        kept = np.minimum((pooled[:, _OUTCOMES].sum(axis=1) + 1) / (made[1] + 1), 1)
        lengths = (self._stops - self._starts) * self._usable * kept
        totals = pooled[before].sum(axis=0), own[during].sum(axis=0)
        causes = list(_shifts(*totals, [lengths[span].sum() for span in (before, during)]))
        if not self._evidence.silence_is_a_label:
            (own_labels, labels), (own_due, all_due) = labelled * self._usable, due
            sums = (
                labels[before].sum(),
                all_due[before].sum(),
                own_labels[during].sum(),
                own_due[during].sum(),
            )
            if coverage := _moved(*sums, 0.2, of_whole=False):
                causes.append(Cause.COVERAGE_UP if coverage > 0 else Cause.COVERAGE_DOWN)
        return causes

    def _cells(self) -> dict[tuple[str, ...], list[int]]:
        """The segments that the target sums, each with its series in the whole lineage."""
        lineage = self._target.lineage()
        totals, summed = {v.total.parent for v in lineage}, {n for v in lineage for n in v.series}
        cells = defaultdict(list)
        for number, entry in self._series.items():
            if entry.key.segment and entry.parent in totals and {number, entry.parent} & summed:
                cells[entry.key.segment].append(number)
        return dict(sorted(cells.items()))

    def _locate(
        self, cells: Mapping[tuple[str, ...], list[int]], before: slice, during: slice
    ) -> tuple[bool, list[SegmentFinding]]:
        parent, index = self._target.total.parent, self._target.scope.class_index
        own = [[n for n in numbers if self._series[n].parent == parent] for numbers in cells.values()]

        def summed(span: slice, members: Sequence[Sequence[int]]) -> Trials:
            totals = np.zeros((len(members), self._counts.shape[2]))
            present = [place for place, numbers in enumerate(members) if numbers]
            for start in range(0, len(present), _CELLS_A_READ):
                some = present[start : start + _CELLS_A_READ]
                counts = self._read_slots(
                    span, [Scope(tuple(members[n]), index) for n in some], self._alert.metric
                )
                totals[some] = counts[:, self._usable[span]].sum(axis=1)
            return self._trials(totals.clip(0))

        earlier, now = summed(before, list(cells.values())), summed(during, own)
        values = list(cells)
        codes = np.column_stack(
            [np.unique(column, return_inverse=True)[1] for column in zip(*values, strict=True)]
        )
        breakdown = Breakdown(codes, earlier, now)
        if breakdown.is_mix():
            return True, []
        return False, [
            SegmentFinding(
                {self._fields[field]: values[int(group.cells.argmax())][field] for field in group.fields},
                breakdown.share_of_fall(group),
                self._value(earlier.share(group.cells)),
                self._value(now.share(group.cells)) or 0.0,
            )
            for group in breakdown.groups()
        ]

    def _trials(self, counts: Floats) -> Trials:
        """From rows of counts by `Column`, turned so that the alert is for a fall."""
        successes, trials = (
            successes_and_trials(counts[..., None], [self._alert.metric])[:2, :, 0] * self._unit
        )
        return Trials(trials - successes if self._alert.direction > 0 else successes, trials)

    def _value(self, share: float | None) -> float | None:
        if share is None:
            return None
        return float(self._limits.value(np.array([1 - share if self._alert.direction > 0 else share]))[0])


def _shifts(before: Floats, during: Floats, lengths: Sequence[float]) -> Iterator[Cause]:
    """What else clearly moved, from the counts by `Column` in two periods and the lengths of those."""

    def moved(part: list[Column], whole: list[Column], by: float) -> int:
        return _moved(before[part].sum(), before[whole].sum(), during[part].sum(), during[whole].sum(), by)

    def pace_moved(part: list[Column]) -> int:
        return _moved(before[part].sum(), lengths[0], during[part].sum(), lengths[1], 0.1, of_whole=False)

    flags = moved(_FLAGGED, _OUTCOMES, 0.05)
    if flags:
        yield Cause.FLAGS_MORE if flags > 0 else Cause.FLAGS_LESS
    # Their share also moves when only the negatives do, so their number must have moved too.
    positives = moved(_POSITIVE, _OUTCOMES, 0.1)
    if positives and pace_moved(_POSITIVE) == positives:
        yield Cause.POSITIVES_UP if positives > 0 else Cause.POSITIVES_DOWN
    elif positives < 0 and pace_moved([Column.FP, Column.TN]) > 0:
        yield Cause.NEGATIVES_UP


def _moved(
    part_before: float, whole_before: float, part: float, whole: float, by: float, *, of_whole: bool = True
) -> int:
    """+1 or -1 if a share, or else a rate, clearly moved by at least this fraction of itself; or 0."""
    if min(whole, whole_before) <= 0:
        return 0
    now, before = part / whole, part_before / whole_before
    pooled = (part + part_before) / (whole + whole_before)
    noise = math.sqrt(pooled * (1 - pooled * of_whole) * (1 / whole + 1 / whole_before))
    return (1 if now > before else -1) if abs(now - before) > max(_SHIFT_LEVEL * noise, by * before) else 0
