"""What the log and a notice say of an alert that fires. The alerting rules quote it from a label."""

from datetime import timedelta

from monitor.engine.alerts.records import CAUSE_TEXT, Alert, Cause, During
from monitor.outputs.wording import segment_text
from monitor.units import EPOCH


def describe(alert: Alert) -> str:
    """The evidence, and then the diagnosis.

    Each new text is a new series in Prometheus, so it holds nothing that moves between two diagnoses.
    """
    evidence = _flag_rate_evidence if alert.metric == "flag_rate" else _quality_evidence
    return evidence(alert, *_measured(alert)) + _where(alert)


def _measured(alert: Alert) -> tuple[During, str]:
    """And since when. The look-back may start long before the change, so a diagnosis replaces it."""
    if alert.during is None:
        raised_by = During(alert.figure, alert.counts, alert.predictions, alert.flagged, alert.labelled)
        return raised_by, _time(alert.onset)
    return alert.during, f"the {_change(alert)} began at about {_time(alert.began_at)}"


def _change(alert: Alert) -> str:
    return "change" if alert.metric == "flag_rate" else "fall"


def _quality_evidence(alert: Alert, during: During, since: str) -> str:
    usual = "" if alert.baseline is None else f" (usual level {alert.baseline:.3f})"
    tp, fp, fn, tn = during.labelled or during.counts
    missing = " The figure allows for labels that are missing." if during.labelled else ""
    causes = "; ".join(CAUSE_TEXT[Cause(cause)] for cause in sorted(alert.causes))
    return (
        f"{alert.metric} is {during.figure:.3f} against an alert limit of {alert.floor:.3f}{usual} "
        f"since {since}. Counts: TP {tp}, FP {fp}, FN {fn}, TN {tn}.{missing} Likely cause: {causes}."
    )


def _flag_rate_evidence(alert: Alert, during: During, since: str) -> str:
    assert alert.baseline is not None and alert.ceiling is not None
    moved = "rose" if alert.direction > 0 else "fell"
    new_version = " The change began with this version." if Cause.NEW_VERSION in alert.causes else ""
    failing = f" Likely cause: {CAUSE_TEXT[Cause.UNANSWERED]}." if Cause.UNANSWERED in alert.causes else ""
    return (
        f"the flag rate {moved} to {_percent(during.figure)}, where {_percent(alert.baseline)} is usual "
        f"(alert limits {_percent(alert.floor)} to {_percent(alert.ceiling)}). "
        f"It flagged {during.flagged} of {during.predictions} predictions "
        f"since {since}.{new_version}{failing}"
    )


def _where(alert: Alert) -> str:
    show = _percent if alert.metric == "flag_rate" else _ratio
    if not alert.segments:
        return ""
    leading = alert.segments[0]
    before = "" if leading.before is None else f" and {show(leading.before)} before"
    return (
        f" Leading segment: {segment_text(leading.segment)}, {show(leading.during)} during the incident"
        f"{before}, with {_percent(leading.share)} of the {_change(alert)}."
    )


def _ratio(value: float) -> str:
    return f"{value:.3f}"


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _time(instant: int) -> str:
    """As Prometheus writes the times in the other alerts' notices."""
    moment = EPOCH + timedelta(milliseconds=instant)
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + " +0000 UTC"
