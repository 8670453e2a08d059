"""What the log says of a task's progress: that it has caught up, and each alert that fires or ends."""

import logging

from monitor.engine.alerts.records import Alert
from monitor.outputs.prometheus.alert_text import describe
from monitor.outputs.status import Status
from monitor.outputs.wording import segment_text
from monitor.units import format_time

log = logging.getLogger(__name__)


def log_news(before: Status | None, status: Status) -> None:
    """`before` is the last status of this run. An alert that fired in an earlier run is logged again."""
    if _is_caught_up(status) and not _is_caught_up(before):
        log.info("Caught up to %s.", format_time(status.snapshot.watermark))
    elif _is_caught_up(before) and not _is_caught_up(status):
        log.warning("No longer caught up, so no alert can fire or end for now.")
    was_firing = (
        {alert.id for alert in before.snapshot.alerts.alerts if not alert.resolved_at} if before else ()
    )
    for alert in status.snapshot.alerts.alerts:
        if alert.resolved_at is None and alert.id not in was_firing:
            log.warning("The alert %s is firing: %r", _name(alert), describe(alert))
        elif alert.resolved_at is not None and alert.id in was_firing:
            log.info("The alert %s has ended (%s).", _name(alert), alert.resolution)


def _is_caught_up(status: Status | None) -> bool:
    return bool(status and status.pipeline and status.pipeline.caught_up)


def _name(alert: Alert) -> str:
    """Quoted, since an event's text must not be able to start a line of the log."""
    parts = (alert.model, alert.version, f"class {alert.class_name}", segment_text(alert.segment))
    return f"{alert.rule} for {' '.join(filter(None, parts))!r}"
