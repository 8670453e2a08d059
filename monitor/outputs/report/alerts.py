"""The report's alerts, rules and latest mistakes."""

from collections.abc import Iterator

from monitor.engine.snapshot import Snapshot
from monitor.outputs.report.model import AlertRecord, MistakeRecord, RuleStatus, Warning
from monitor.scores import EDGES, NO_SCORE
from monitor.units import NEVER, format_time


def alert_records(snapshot: Snapshot) -> Iterator[AlertRecord]:
    def when(instant: int | None) -> str | None:
        return None if instant is None or snapshot.watermark == NEVER else format_time(instant)

    for alert in snapshot.alerts.alerts:
        yield AlertRecord(
            *(alert.rule, alert.metric, alert.model, alert.version, alert.class_name, alert.segment),
            *(when(alert.fired_at), when(alert.resolved_at), when(alert.onset)),
            *(alert.figure, alert.floor, alert.baseline),
            *alert.counts,
            causes=list(alert.causes),
            id=alert.id,
            resolution=alert.resolution,
            ceiling=alert.ceiling,
            predictions=alert.predictions,
            flagged=alert.flagged,
            began_at=when(alert.began_at),
            ended_at=when(alert.ended_at),
            segments=list(alert.segments),
        )


def rule_statuses(snapshot: Snapshot) -> Iterator[RuleStatus]:
    for target, floor, ceiling, baseline, band, learning, firing in snapshot.alerts.states:
        scope = (target.name, *target.subject[:4], target.segment)
        yield RuleStatus(
            *scope, target.rule.severity, floor, baseline, firing is not None, ceiling, band, learning
        )


def rule_warnings(snapshot: Snapshot) -> Iterator[Warning]:
    """Before the first prediction there is nothing to match."""
    for name, count in snapshot.alerts.target_counts.items() if snapshot.series else ():
        if not count:
            text = f"The rule {name!r} matches no series, so it cannot fire; check its scope."
            yield Warning("rule_matches_nothing", text)


_MADE_UP_ID = "\0"  # starts the id of a record that holds both sides and has none


def shown_id(id: str) -> str:
    return id.replace(_MADE_UP_ID, "row ", 1) if id.startswith(_MADE_UP_ID) else id


def mistake_records(snapshot: Snapshot) -> Iterator[MistakeRecord]:
    names = snapshot.config.label_space.names
    for mistake in snapshot.mistakes:
        model, version, values = snapshot.series[mistake.series].key
        segment = dict(zip(snapshot.config.segments, values, strict=False))
        time = None if snapshot.watermark == NEVER else format_time(mistake.time)
        score = None if mistake.score_bin == NO_SCORE else float(EDGES[mistake.score_bin - 1])
        id = shown_id(mistake.id)
        yield MistakeRecord(
            model, version, id, time, names[mistake.predicted], names[mistake.truth], score, segment
        )
