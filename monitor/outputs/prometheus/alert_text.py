"""What the log and a notice say of an alert that fires. The alerting rules quote it from a label."""

from datetime import timedelta

from monitor.engine.alerts.records import CAUSE_TEXT, Alert, Cause
from monitor.outputs.wording import segment_text
from monitor.units import EPOCH, NEVER


def describe(alert: Alert) -> str:
    """The evidence, and then the diagnosis.

    Each new text is a new series in Prometheus, so it holds nothing that moves between two diagnoses.
    """
    evidence = _flag_rate_evidence(alert) if alert.metric == "flag_rate" else _quality_evidence(alert)
    return evidence + _when_and_where(alert)


def _quality_evidence(alert: Alert) -> str:
    usual = "" if alert.baseline is None else f" (usual level {alert.baseline:.3f})"
    tp, fp, fn, tn = alert.counts
    causes = "; ".join(CAUSE_TEXT[Cause(cause)] for cause in sorted(alert.causes))
    return (
        f"{alert.metric} is {alert.figure:.3f} against an alert limit of {alert.floor:.3f}{usual} "
        f"since {_time(alert.onset)}. Counts: TP {tp}, FP {fp}, FN {fn}, TN {tn}. Likely cause: {causes}."
    )


def _flag_rate_evidence(alert: Alert) -> str:
    assert alert.baseline is not None and alert.ceiling is not None
    moved = "rose" if alert.figure > alert.baseline else "fell"
    new_version = " The change began with this version." if Cause.NEW_VERSION in alert.causes else ""
    failing = f" Likely cause: {CAUSE_TEXT[Cause.UNANSWERED]}." if Cause.UNANSWERED in alert.causes else ""
    return (
        f"the flag rate {moved} to {_percent(alert.figure)}, where {_percent(alert.baseline)} is usual "
        f"(alert limits {_percent(alert.floor)} to {_percent(alert.ceiling)}). "
        f"It flagged {alert.flagged} of {alert.predictions} predictions "
        f"since {_time(alert.onset)}.{new_version}{failing}"
    )


def _when_and_where(alert: Alert) -> str:
    change, show = ("change", _percent) if alert.metric == "flag_rate" else ("fall", _ratio)
    # An alert from an older state may have no diagnosis yet.
    when = "" if alert.began_at == NEVER else f" The {change} began at about {_time(alert.began_at)}."
    if not alert.segments:
        return when
    leading = alert.segments[0]
    before = "" if leading.before is None else f" and {show(leading.before)} before"
    return (
        f"{when} Leading segment: {segment_text(leading.segment)}, {show(leading.during)} during the incident"
        f"{before}, with {_percent(leading.share)} of the {change}."
    )


def _ratio(value: float) -> str:
    return f"{value:.3f}"


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _time(instant: int) -> str:
    """As Prometheus writes the times in the other alerts' notices."""
    moment = EPOCH + timedelta(milliseconds=instant)
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + " +0000 UTC"
