"""Puts the report together."""

from collections import Counter

import msgspec

from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL
from monitor.engine.snapshot import PERIOD
from monitor.events import Stream
from monitor.outputs.report.alerts import alert_records, mistake_records, rule_statuses, rule_warnings
from monitor.outputs.report.model import EventCounts, Report
from monitor.outputs.report.periods import covered_bounds, period_bounds, period_warnings
from monitor.outputs.report.warnings import data_warnings
from monitor.outputs.report.windows import WindowRows
from monitor.outputs.status import Status
from monitor.units import NEVER, format_time


def build_report(status: Status, *, curves: bool = True, breakdowns: bool = True) -> Report:
    """Curves are by far its largest part. Metrics do without them, and without breakdowns."""
    snapshot = status.snapshot
    as_of = None if snapshot.watermark == NEVER else format_time(snapshot.watermark)
    report = Report(snapshot.config.name, as_of, _event_counts(status), list(status.sources))
    report.covers = covered_bounds(snapshot)
    if snapshot.period:
        report.period = period_bounds(snapshot, snapshot.period)
        report.warnings += period_warnings(snapshot, snapshot.period)
    for window in snapshot.windows:
        rows = WindowRows(snapshot, window)
        report.series += rows.series()
        report.breakdowns += rows.breakdowns() if breakdowns else ()
        report.averages += rows.averages()
        report.confusion += rows.confusion()
        report.ranking += rows.ranking()
        report.tradeoffs += rows.tradeoffs()
        report.curves += rows.curves() if curves else ()
        if window != PERIOD:  # history does not know which predictions have a label
            report.coverage += rows.coverage()
            report.estimates += rows.estimates()
    report.alerts.extend(alert_records(snapshot))
    report.warnings.extend(data_warnings(status))
    report.warnings.extend(rule_warnings(snapshot))
    report.rules.extend(rule_statuses(snapshot))
    report.mistakes.extend(mistake_records(snapshot))
    return report


def report_json(report: Report) -> bytes:
    return msgspec.json.encode(report)


def _event_counts(status: Status) -> EventCounts:
    snapshot, reading = status.snapshot, status.reading
    rejected: Counter[str] = Counter()
    for (_, reason), count in reading.rejected.items():
        rejected[reason.value] += count
    return EventCounts(
        predictions=reading.read.get(Stream.PREDICTIONS, 0),
        labels=reading.read.get(Stream.LABELS, 0),
        rejected=dict(+rejected),
        duplicates=snapshot.total(snapshot.windows[ALL].total, Kind.DUPLICATE),
        waiting={stream.value: snapshot.waiting(stream) for stream in Stream},
        expired={stream.value: snapshot.expired(stream) for stream in Stream},
        folded=snapshot.folded,
    )
