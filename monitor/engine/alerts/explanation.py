"""Explains an alert from history: when its fall began and ended, where it lies, and what came with it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from monitor.engine.alerts.baseline import WEEK
from monitor.engine.alerts.records import Alert, Cause, Resolution, SegmentFinding
from monitor.engine.alerts.targets import RuleLimits, RuleTarget, Slots, Span, successes_and_trials, unit_of
from monitor.engine.counts.history import History
from monitor.engine.counts.series import Series
from monitor.engine.metrics.diagnosis import Breakdown, Trials, change_points
from monitor.engine.metrics.timeline import Column, Scope, read_columns
from monitor.events import Floats, Mask
from monitor.units import DAY, HOUR, MINUTE, NEVER, round_down, round_up

_LONGEST_PAUSE = 4 * HOUR  # between two explanations of a firing alert
_TRIALS_BEFORE = 5000  # or ten times the incident's, if that is more
_OUTCOMES = [Column.TP, Column.FP, Column.FN, Column.TN]
_FLAGGED, _POSITIVE = [Column.TP, Column.FP], [Column.TP, Column.FN]
_SHIFT_LEVEL = 3.0  # standard deviations


def explanation_due(alert: Alert, now: int) -> int:
    """The time as of which to explain it: after 1, 2, 4 and more minutes, and when it has resolved."""
    fired = round_up(alert.fired_at, MINUTE)
    if alert.resolved_at is not None or now < fired:
        return alert.resolved_at or alert.fired_at
    age = now - fired
    if age >= _LONGEST_PAUSE:
        return fired + round_down(age, _LONGEST_PAUSE)
    power_of_two = (1 << (age // MINUTE).bit_length()) // 2
    return fired + power_of_two * MINUTE


class Explainer:
    """Explains one alert. The result depends only on history and on `as_of`.

    `series` includes the retired ones, and `fields` are those of a segment. Counts in the `abnormal` spans
    are not used.
    """

    def __init__(
        self,
        history: History,
        series: Mapping[int, Series],
        fields: Sequence[str],
        target: RuleTarget,
        alert: Alert,
        abnormal: Sequence[Span],
        as_of: int,
    ) -> None:
        self._history, self._series, self._fields = history, series, fields
        self._target, self._alert, self._as_of = target, alert, as_of
        self._limits = RuleLimits([target.rule])
        onset = round_down(alert.onset, MINUTE)
        stop = max(round_up(as_of, MINUTE), onset + MINUTE)  # it may fire at its onset's first instant
        self._earliest = onset - 3 * max(round_down(alert.fired_at, MINUTE) - onset, HOUR)
        self._slots = Slots.between(self._earliest - WEEK, max(self._earliest, stop - 3 * DAY), stop)
        lineage = tuple(number for version in target.lineage() for number in version.series)
        counts, places = self._slots.read(
            self._history, [target.scope, Scope(lineage, target.scope.class_index)]
        )
        self._usable = self._slots.outside(abnormal) | (self._slots.stops > onset)
        self._own, self._pooled = (counts[..., place] * self._usable[:, None] for place in places)
        self._unit = unit_of(successes_and_trials(self._pooled[..., None], [alert.metric])).item()

    def explained(self) -> Alert:
        alert, starts, stops = self._alert, self._slots.starts, self._slots.stops
        during = self._fall()
        before = self._period_before(during)
        causes = [Cause.NEW_VERSION] if self._is_new(during) else []
        findings: list[SegmentFinding] = []
        cells = self._cells()
        if len(cells) > 1 and self._pooled[before].any():
            is_mix, findings = self._locate(cells, before, during)
            causes += [Cause.MIX] * is_mix
        if alert.metric == "flag_rate":
            causes.append(Cause.FLAGS_MORE if alert.direction > 0 else Cause.FLAGS_LESS)
        else:
            lengths = [int(((stops - starts) * self._usable)[span].sum()) for span in (before, during)]
            totals = self._pooled[before].sum(axis=0), self._own[during].sum(axis=0)
            causes += _shifts(*totals, lengths)
        began = int(starts[during.start])
        return replace(
            alert,
            began_at=began,
            ended_at=int(stops[during.stop - 1]) if alert.resolution == Resolution.RECOVERED else None,
            before=(int(starts[before.start]), began),
            segments=tuple(findings),
            causes=tuple(causes) or (Cause.UNKNOWN,),
            diagnosed_at=self._as_of,
        )

    def _fall(self) -> slice:
        """Its slots. Only one that has recovered has an end."""
        alert, slots = self._alert, self._slots
        first, onset = slots.stops.searchsorted([self._earliest, alert.onset], side="right").tolist()
        fired = int(slots.starts.searchsorted(alert.fired_at))
        limit = alert.ceiling if alert.direction > 0 else alert.floor
        shares = self._limits.share(np.array([[alert.baseline or limit], [limit]], float))[:, 0]
        expected, floor = (1 - shares if alert.direction > 0 else shares).tolist()
        suspected = slice(onset - first, max(fired, onset + 1) - first)
        found = change_points(self._trials(self._own[first:]), suspected, expected, floor)
        return slice(
            first + found.start,
            first + found.stop if alert.resolution == Resolution.RECOVERED else len(self._own),
        )

    def _period_before(self, during: slice) -> slice:
        """At least an hour, and as much of a week as it takes to know each segment."""
        enough = max(_TRIALS_BEFORE, 10 * self._trials(self._own[during]).trials.sum())
        earlier = self._trials(self._pooled[: during.start]).trials
        starts = self._slots.starts
        long_enough = (earlier[::-1].cumsum()[::-1] >= enough) & (
            starts[: during.start] <= starts[during.start] - HOUR
        )
        first_counted = int(self._pooled.any(axis=1).argmax())
        return slice(
            min(int(np.flatnonzero(long_enough).max(initial=first_counted)), during.start), during.start
        )

    def _is_new(self, during: slice) -> bool:
        basis = [Column.PREDICTIONS] if self._alert.metric == "flag_rate" else _OUTCOMES
        own, pooled = (counts[: during.start, basis].sum() for counts in (self._own, self._pooled))
        until_fired = self._slots.starts[during] < self._alert.fired_at
        return bool(own < pooled and own <= 3 * self._own[during][until_fired][:, basis].sum())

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
        numbers = [number for each in cells.values() for number in each]
        cell_of = np.arange(len(cells)).repeat([len(each) for each in cells.values()])
        scopes = [Scope((number,), self._target.scope.class_index) for number in numbers]

        def summed(span: slice, counted: Mask | bool) -> Trials:
            spans = [(*part, HOUR) for part in self._usable_parts(span)]
            by_series = self._trials(read_columns(self._history, scopes, spans, np.array([NEVER]))[0].T)
            return Trials(*(np.bincount(cell_of, column * counted).astype(float) for column in by_series))

        own = np.array([self._series[number].parent == self._target.total.parent for number in numbers])
        earlier, now = summed(before, True), summed(during, own)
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

    def _usable_parts(self, span: slice) -> Iterator[Span]:
        edges = np.flatnonzero(np.diff(self._usable[span], prepend=False, append=False))
        for first, past in edges.reshape(-1, 2).tolist():
            yield int(self._slots.starts[span][first]), int(self._slots.stops[span][past - 1])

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


def _shifts(before: Floats, during: Floats, lengths: Sequence[int]) -> Iterator[Cause]:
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
    made = [each[Column.PREDICTIONS] for each in (before, during)]
    coverage = _moved(before[_OUTCOMES].sum(), made[0], during[_OUTCOMES].sum(), made[1], 0.2, of_whole=False)
    if coverage:
        yield Cause.COVERAGE_UP if coverage > 0 else Cause.COVERAGE_DOWN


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
