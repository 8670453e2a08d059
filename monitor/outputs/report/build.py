"""Puts the report together."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.events import Stream
from monitor.outputs.report.doubts import UNLISTED
from monitor.outputs.report.mistakes import MistakeRows, Segment
from monitor.outputs.report.model import AlertRecord, EventCounts, Report, RuleStatus, Warning
from monitor.outputs.report.periods import covered_bounds, partial_until, period_bounds, period_warnings
from monitor.outputs.report.proxies import proxy_rows, sources_disagree
from monitor.outputs.report.unanswered import unanswered_rows, unanswered_warnings
from monitor.outputs.report.warnings import data_warnings, rule_warnings
from monitor.outputs.report.windows import WindowRows
from monitor.outputs.status import Status
from monitor.outputs.wording import model_text
from monitor.units import NEVER, format_time


def build_report(
    status: Status, *, curves: bool = True, details: bool = True, segment: Segment | None = None
) -> Report:
    """Curves are by far its largest part. Metrics do without them, and without the `details`: breakdowns,
    doubts, mistakes, and the search for misread scores. `segment` narrows only the mistakes.
    """
    snapshot = status.snapshot
    as_of = None if snapshot.watermark == NEVER else format_time(snapshot.watermark)
    report = Report(snapshot.config.name, as_of, _event_counts(status), list(status.sources))
    report.covers = covered_bounds(snapshot)
    if snapshot.period:
        report.period = period_bounds(snapshot, snapshot.period)
        report.warnings += period_warnings(snapshot, snapshot.period)
    misread: dict[str, Warning] = {}  # the first of each kind
    for window in snapshot.windows:
        if (since := partial_until(snapshot, window)) is not None:
            report.complete_since[window] = format_time(since)
        rows = WindowRows(status, window, doubts=details)
        report.series += rows.series()
        report.breakdowns += rows.breakdowns() if details else ()
        report.averages += rows.averages()
        report.confusion += rows.confusion()
        report.ranking += rows.ranking()
        report.tradeoffs += rows.tradeoffs()
        estimates = list(rows.estimates())
        report.estimates += estimates
        report.calibration += rows.calibration(estimates)
        report.curves += rows.curves() if curves else ()
        if window != PERIOD:  # history does not know which predictions have a label
            report.coverage += rows.coverage()
        report.unanswered += unanswered_rows(status, window)
        report.proxy += proxy_rows(snapshot, window)
        for warning in rows.misreadings() if details and _is_judged(status, window) else ():
            misread.setdefault(warning.code, warning)
    report.warnings.extend(misread.values())
    report.warnings.extend(_unlisted_classes(report) if status.pipeline is None else ())
    report.alerts.extend(_alert_records(snapshot))
    report.warnings.extend(unanswered_warnings(status))
    report.warnings.extend(sources_disagree(status))
    report.warnings.extend(data_warnings(status))
    report.warnings.extend(rule_warnings(snapshot))
    report.rules.extend(_rule_statuses(snapshot))
    if details and snapshot.config.page.show_ids:
        mistakes = MistakeRows(snapshot, segment or {})
        report.mistakes, report.mistake_counts = list(mistakes.records()), list(mistakes.counts())
    return report


def _is_judged(status: Status, window: str) -> bool:
    """The service goes by its rolling windows, so that a warning ends once the fault is mended."""
    rolling = status.snapshot.config.windows
    return window in rolling if status.pipeline and rolling else window in (ALL, PERIOD)


def _unlisted_classes(report: Report) -> Iterator[Warning]:
    for row in report.averages:
        if row.window == ALL and row.doubt and UNLISTED in row.doubt.causes:
            model = model_text(row.model, row.version)
            yield Warning(UNLISTED, f"The averages of {model} are in doubt. {row.doubt.reason}")
            return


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


def _alert_records(snapshot: Snapshot) -> Iterator[AlertRecord]:
    def when(instant: int | None) -> str | None:
        return None if instant is None or snapshot.watermark == NEVER else format_time(instant)

    for alert in snapshot.alerts.alerts:
        yield AlertRecord(
            *(alert.rule, alert.metric, alert.model, alert.version, alert.class_name, alert.segment),
            *(when(alert.fired_at), when(alert.resolved_at), when(alert.onset)),
            *(alert.figure, alert.floor, alert.baseline),
            *alert.outcomes,
            causes=list(alert.causes),
            id=alert.id,
            resolution=alert.resolution,
            ceiling=alert.ceiling,
            predictions=alert.predictions,
            flagged=alert.flagged,
            began_at=when(alert.began_at),
            ended_at=when(alert.ended_at),
            segments=list(alert.segments),
            during=(alert.during or alert).figure,
        )


def _rule_statuses(snapshot: Snapshot) -> Iterator[RuleStatus]:
    for target, floor, ceiling, baseline, band, learning, firing, slid_from in snapshot.alerts.states:
        scope = (target.name, *target.subject[:4], target.segment)
        yield RuleStatus(
            *scope,
            target.rule.severity,
            floor,
            baseline,
            firing is not None,
            ceiling,
            band,
            learning,
            slid_from,
        )
