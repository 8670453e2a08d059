"""Periods as users ask for them, and the counts of a period step by step."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.decode import parse_time
from monitor.engine.caveats import Caveat, CaveatKind
from monitor.engine.counts.history import History, Period
from monitor.engine.metrics.maturity import MATURE
from monitor.engine.metrics.timeline import Column, Scope, read_columns
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.errors import InputError
from monitor.events import Floats, Ints
from monitor.outputs.report.model import (
    HistoryPoint,
    HistoryReport,
    HistorySeries,
    PeriodBounds,
    Warning,
    Weights,
)
from monitor.outputs.status import Status
from monitor.units import (
    DAY,
    FOREVER,
    HOUR,
    MINUTE,
    NEVER,
    format_duration,
    format_time,
    parse_duration,
    round_down,
    round_up,
)

MAX_POINTS = 250_000
_USUAL_STEPS = 300
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LOST_PLUS = re.compile(r"(T[\d:.]+) (\d\d:?\d\d)$")  # in a URL, the + of an offset reads as a space


class Bound(NamedTuple):
    time: int
    relative: bool = False  # to the watermark

    def at(self, watermark: int) -> int:
        return self.time + watermark * self.relative


class Bounds(NamedTuple):
    start: Bound = Bound(NEVER)
    stop: Bound = Bound(FOREVER)
    prefix: str = ""  # before `from` and `to`, in messages

    def at(self, watermark: int) -> Period:
        start, stop = self.start.at(watermark), self.stop.at(watermark)
        if start > stop and watermark != NEVER:
            raise InputError(f"{self.prefix}from is after {self.prefix}to")
        return Period(start, stop)


def parse_bounds(start: str | None, stop: str | None, prefix: str = "") -> Bounds:
    """Each is a time, or a duration before the watermark, as in `-6h`. Other text raises `InputError`."""
    bounds = Bounds(prefix=prefix)
    try:
        name = "from"
        bounds = bounds if start is None else bounds._replace(start=_bound(start))
        name = "to"
        if stop and stop == start and _DATE.fullmatch(stop):  # that whole day
            return bounds._replace(stop=Bound(bounds.start.time + DAY))
        return bounds if stop is None else bounds._replace(stop=_bound(stop))
    except ValueError as error:
        raise InputError(
            f"{prefix}{name}: {error}; give a time, or a duration before the clock such as -6h"
        ) from None


def with_period(status: Status, bounds: Bounds) -> Status:
    """Every report and page made from the result has the window `period`."""
    _history(status.snapshot, bounds)
    return replace(status, snapshot=status.snapshot.with_period(*bounds.at(status.snapshot.watermark)))


def build_history(snapshot: Snapshot, bounds: Bounds, step: str | None, model: str | None) -> HistoryReport:
    history, space = _history(snapshot, bounds), snapshot.config.label_space
    period = history.covered(*bounds.at(snapshot.watermark))
    length = history.step_for(period, _parse_step(step) if step else even_step(period, _USUAL_STEPS))
    named = replace(snapshot, series={**snapshot.retired, **snapshot.series})
    rows = [
        (number, name, version, index)
        for number, name, version in named.models(named.series)
        if model in (None, name) and snapshot.may_count_in(named.series[number], period)
        for index in space.reported
    ]
    if (points := max(len(rows), 1) * (round_up(period.stop - period.start, length) // length)) > MAX_POINTS:
        raise InputError(
            f"that is {points:,} points, and the limit is {MAX_POINTS:,}; "
            "ask for a longer step, a shorter period, or one model"
        )
    starts = step_starts(period, length)
    scopes = [Scope((number,), index) for number, _, _, index in rows]
    table = read_columns(history, scopes, [(*period, length)], starts)
    times = list(map(format_time, starts.tolist()))
    maturity = snapshot.maturity.by_slot(starts, period.stop).round(4).tolist()
    series = [
        HistorySeries(name, version, space.names[index], _points(times, maturity, counts))
        for (_, name, version, index), counts in zip(rows, table.transpose(2, 0, 1), strict=True)
        if counts[:, [Column.PREDICTIONS, Column.TP, Column.FP, Column.FN, Column.TN]].any()
    ]
    warnings = period_warnings(snapshot, period)
    return HistoryReport(
        snapshot.config.name, period_bounds(snapshot, period), format_duration(length), series, warnings
    )


def _points(times: list[str], maturity: list[float], table: Floats) -> list[HistoryPoint]:
    counts, sums = table[:, : len(Column)].astype(np.int64), table[:, len(Column) : 2 * len(Column)]
    weights = [map(Weights, *sums[:, Column.TP :].T.tolist())] if sums.size else []
    return list(map(HistoryPoint, times, *counts.T.tolist(), maturity, *weights))


def even_step(period: Period, most: int) -> int:
    """Whole minutes, hours or days that divide the period into at most so many steps."""
    least = max(1, -(-(period.stop - period.start) // (most - 1)))
    return round_up(least, next(unit for unit in (DAY, HOUR, MINUTE) if least >= unit or unit == MINUTE))


def step_starts(period: Period, step: int) -> Ints:
    """Steps are aligned to the epoch, so the first and last may be cut short."""
    starts = np.arange(
        period.start // step * step, period.stop if period.stop > period.start else NEVER, step
    )
    return np.maximum(starts, period.start)


def period_bounds(snapshot: Snapshot, period: Period) -> PeriodBounds:
    return PeriodBounds(*(None if snapshot.watermark == NEVER else format_time(time) for time in period))


def covered_bounds(snapshot: Snapshot) -> PeriodBounds | None:
    """From the minute of the first thing ever counted, to the watermark."""
    history = snapshot.history
    if history is None or history.earliest > snapshot.watermark:
        return None
    return period_bounds(snapshot, Period(round_down(history.earliest, MINUTE), snapshot.watermark))


def complete_since(snapshot: Snapshot, window: str) -> int:
    """The time from which the window misses no outcome, or NEVER if nothing was ever missed."""
    since = snapshot.complete_since(window)
    unread = [each.outcomes.stop for each in snapshot.caveats if each.kind == CaveatKind.UNREAD]
    if window == PERIOD or not unread:
        return since
    # A first run looks back weeks, to before its topics may have existed.
    first_count = round_down(snapshot.history.earliest, MINUTE) if snapshot.history else NEVER
    return max(since, *unread, min(first_count, snapshot.watermark))


def partial_until(snapshot: Snapshot, window: str) -> int | None:
    """That time, if it is after the window's start."""
    since = complete_since(snapshot, window)
    return since if since > snapshot.span_of(window).start else None


def period_warnings(snapshot: Snapshot, period: Period) -> list[Warning]:
    if period.start == period.stop:
        return [Warning("empty_period", "No stored counts lie between those two times.")]
    warnings = []
    missing = snapshot.caveats_in(period, CaveatKind.UNREAD, CaveatKind.LOST)
    if missing:
        warnings.append(Warning("incomplete_period", f"{describe_missing(missing)} from this period."))
    for caveat in snapshot.caveats_in(period, CaveatKind.BY_ARRIVAL):
        why = "The job that writes the deltas topic gives no prediction times, so outcomes"
        if caveat.outcomes.stop != FOREVER:
            why = f"Outcomes from before the upgrade at {format_time(caveat.outcomes.stop - 1)}"
        warnings.append(Warning("dated_by_label", f"{why} go by their label's time, not their prediction's."))
    if immature := _why_immature(snapshot, period):
        message = f"{immature}, so its counted metrics may change. The estimates allow for the rest."
        warnings.append(Warning("immature_period", message))
    return warnings


def _why_immature(snapshot: Snapshot, period: Period) -> str | None:
    maturity = snapshot.maturity.of(period)
    if maturity < MATURE:
        return f"About {int(100 * maturity)}% of this period's labels have come"
    if period.stop - settled_before(snapshot) > (1 - MATURE) * (period.stop - period.start):
        wait = format_duration(snapshot.config.join.wait)
        return f"This period's predictions with no label count only once they are {wait} old"
    return None


def settled_before(snapshot: Snapshot) -> int:
    """Where silence is a label, it does not count yet for the predictions made from this time on."""
    waits = snapshot.config.join.unlabelled != "ignore" and not snapshot.by_arrival
    return snapshot.history.scores.settled_before if snapshot.history and waits else FOREVER


def describe_missing(caveats: Sequence[Caveat]) -> str:
    start, stop = min(each.outcomes.start for each in caveats), max(each.outcomes.stop for each in caveats)
    when = (
        f"before {format_time(stop)}"
        if start <= NEVER
        else f"from {format_time(start)} to {format_time(stop)}"
    )
    causes = ", ".join(sorted({f"`{each.cause}`" for each in caveats if each.cause}))
    return f"Outcomes {when} may be missing{f' ({causes})' if causes else ''}"


def _history(snapshot: Snapshot, bounds: Bounds) -> History:
    if snapshot.history is None:
        raise InputError(f"{bounds.prefix}from and {bounds.prefix}to need a time column; name it with --time")
    return snapshot.history


def _bound(text: str) -> Bound:
    text = text.strip()
    if text.startswith("-") and text[-1].isalpha():
        return Bound(-min(parse_duration(text[1:]), FOREVER), relative=True)
    return Bound(parse_time(_LOST_PLUS.sub(r"\1+\2", text)))


def _parse_step(text: str) -> int:
    try:
        return min(parse_duration(text), FOREVER)
    except ValueError as error:
        raise InputError(f"step: {error}") from None
