"""Alerts for a model that has got worse, or that flags more or less than it did."""

from monitor.engine.alerts.causes import CAUSE_TEXT, Cause
from monitor.outputs.prometheus.catalogue import CELLS
from monitor.outputs.prometheus.rules.availability import MUTING, MUTING_FLAG_RATE
from monitor.outputs.prometheus.rules.syntax import (
    MODEL,
    Alert,
    Scope,
    block,
    each,
    query,
    select,
    with_value,
)

QUALITY = "ClassifierQualityLow"
FLAG_RATE = "ClassifierFlagRateChanged"
STOPPED = "ClassifierStoppedFlagging"
MIN_EXPECTED_FLAGS = 50
_IDENTITY = ("task", "rule", "metric", "model", "version", "class", "segment")
_BY = "task, model, version, class"
_RULE_SEVERITY = "{{ $labels.severity }}"
_RATIO, _SHARE, _COUNT = 'printf "%.3f"', "humanizePercentage", 'printf "%.0f"'
_SINCE = " since {{ first . | value | humanizeTimestamp }}"


def quality_low(scope: Scope) -> Alert:
    checking = f"{scope.metric('alerts_held')} == 0"
    expr = _engine_alert(scope, QUALITY, 'metric!="flag_rate"', checking, MUTING)
    description = _description("{{ $labels.metric }}", _quality_evidence(), "was too low")
    return Alert(
        QUALITY,
        _RULE_SEVERITY,
        "A classifier has got worse.",
        description,
        expr,
        incident_url=_incident_url(),
    )


def flag_rate_changed(scope: Scope) -> Alert:
    # Not `alerts_held`, which stays 1 while labels are missing. These rules need none.
    checking = f"{scope.metric('caught_up')} == 1"
    expr = _engine_alert(scope, FLAG_RATE, 'metric="flag_rate"', checking, MUTING_FLAG_RATE)
    description = _description("the flag rate", _flag_rate_evidence(), "was outside its limits")
    summary = "A classifier's flag rate has changed."
    return Alert(FLAG_RATE, _RULE_SEVERITY, summary, description, expr, incident_url=_incident_url())


def _engine_alert(scope: Scope, name: str, only: str, checking: str, muting: tuple[str, ...]) -> str:
    """Fires with the engine's alerts that match `only`, and ends only while a monitor is `checking` them."""
    by = ", ".join((*_IDENTITY, "severity"))
    # The last clause is there because Alertmanager drops the resolved notice of a muted alert.
    return f"""\
max by ({by}) ({scope.metric("alert_firing", only)}) == 1
or
{scope.firing(name, by)}
unless on (task) (
  {checking}
  unless on (task) {scope.active(*muting)}
)"""


def _description(figure: str, evidence: str, last_known: str) -> str:
    return (
        select(*_IDENTITY)
        + MODEL
        + "{{ with $labels.segment }}, segment {{ . }}{{ end }}"
        + " (task {{ $labels.task }}, rule {{ $labels.rule }}): "
        + f"{figure} "
        + _from_one_monitor(
            evidence,
            f"{last_known} at the last check. The alert stays open until the monitor can check again.",
        )
    )


def _incident_url() -> str:
    url = "{{ with " + query(_current("incident_info")) + ' }}{{ first . | label "url" }}{{ end }}'
    return select(*_IDENTITY) + _from_one_monitor(url)


def _from_one_monitor(text: str, otherwise: str = "") -> str:
    """Of several monitors, the one that saw it first speaks, so that figures, segment and link agree."""
    return (
        ("{{ with " + query("bottomk(1, classifier_alert_onset_timestamp_seconds{%s})") + " }}")
        + '{{ $own := printf "%s,instance=%+q" $own (first . | label "instance") }}'
        + text
        + ("{{ else }}" + otherwise if otherwise else "")
        + "{{ end }}"
    )


def _current(name: str, *matchers: str) -> str:
    """The series of the last scrape. One that ends while Prometheus restarts lingers for 5 minutes."""
    series = f"classifier_alert_{name}{{{','.join(('%[1]s', *matchers))}}}"
    last_scrape = "scalar(max(timestamp(classifier_alert_onset_timestamp_seconds{%[1]s})))"
    return f"{series} and timestamp({series}) == {last_scrape}"


def _when_and_where(change: str, show: str) -> str:
    leading = query(_current("incident_info"))
    share, before, during = (f"leading_segment_{name}_ratio" for name in ("share", "before", "during"))
    return (
        with_value(
            _current("began_timestamp_seconds"), f" The {change} began at about %s.", "humanizeTimestamp"
        )
        + ("{{ with " + leading + ' }}{{ with first . | label "leading_segment" }}')
        + " Leading segment: {{ . }}"
        + with_value(f"classifier_alert_{during}{{%s}}", ", %s during the incident", show)
        + with_value(_current(before), " and %s before", show)
        + with_value(f"classifier_alert_{share}{{%s}}", f", with %s of the {change}", _SHARE)
        + ".{{ end }}{{ end }}"
    )


def _quality_evidence() -> str:
    counts = (
        with_value(f'classifier_alert_outcomes{{%s,outcome="{cell}"}}', f"{cell.upper()} %s", _COUNT)
        for cell in CELLS
    )
    cause = "".join(
        f'{{{{ if eq .Labels.cause "{name}" }}}}{text}{{{{ end }}}}' for name, text in CAUSE_TEXT.items()
    )
    return (
        with_value("classifier_alert_figure_ratio{%s}", "is %s", _RATIO)
        + with_value("classifier_alert_floor_ratio{%s}", " against a floor of %s", _RATIO)
        + with_value("classifier_alert_baseline_ratio{%s}", " (baseline %s)", _RATIO)
        + f"{_SINCE}. Counts: {', '.join(counts)}. Likely cause: "
        + each(f"max by (cause) ({_current('cause_info')})", cause, "cause", "; ")
        + "."
        + _when_and_where("fall", _RATIO)
    )


def _flag_rate_evidence() -> str:
    rose = query("classifier_alert_figure_ratio{%[1]s} > classifier_alert_baseline_ratio{%[1]s}")
    new_version = query(_current("cause_info", f'cause="{Cause.NEW_VERSION}"'))
    return (
        ("{{ if " + rose + " }}rose{{ else }}fell{{ end }}")
        + with_value("classifier_alert_figure_ratio{%s}", " to %s", _SHARE)
        + with_value("classifier_alert_baseline_ratio{%s}", ", where %s is expected", _SHARE)
        + with_value("classifier_alert_floor_ratio{%s}", " (limits %s", _SHARE)
        + with_value("classifier_alert_ceiling_ratio{%s}", " to %s)", _SHARE)
        + with_value('classifier_alert_predictions{%s,flagged="true"}', ". It flagged %s", _COUNT)
        + with_value("sum(classifier_alert_predictions{%s})", " of %s predictions", _COUNT)
        + f"{_SINCE}."
        + ("{{ if " + new_version + " }} The change began with this version.{{ end }}")
        + _when_and_where("change", _SHARE)
    )


def stopped_flagging(scope: Scope) -> Alert:
    """It needs no labels, so it comes long before recall falls."""

    def predictions(window: str) -> str:
        # The greatest of several monitors' counts, never their sum.
        return (
            f"max by (task, model, version, window, predicted) ({scope.metric('window_predictions', window)})"
        )

    def by_class(expr: str) -> str:
        return f'label_replace({expr}, "class", "$1", "predicted", "(?s)(.*)")'

    recent, ever = predictions('window!="all"'), predictions('window="all"')
    # A count of zero has no series, so `window_outcomes` lends its list of windows and flagged classes.
    listed = scope.metric("window_outcomes", 'outcome="tp"')
    unflagged = f"""\
group by ({_BY}, window) ({listed})
* on (task, model, version, window) group_left ()
sum without (predicted) ({recent})
unless on ({_BY}, window)
{by_class(recent)}"""
    # The share is the model's, so that a new version that has never flagged is caught.
    share = f"""\
sum by (task, model, class) ({by_class(ever)})
/ on (task, model) group_left ()
sum by (task, model) ({ever})"""
    expected = f"{block(unflagged)} * on (task, model, class) group_left () {block(share)}"
    # Once it fires, a lull in traffic is no recovery.
    still = f"{scope.firing(STOPPED, _BY)} and on ({_BY}) {block(unflagged)}"
    expr = f"max by ({_BY}) {block(expected)} >= {MIN_EXPECTED_FLAGS}\nor\n{still}"
    description = (
        MODEL + " (task {{ $labels.task }}): the model has stopped predicting this class."
        f"{{{{ if ge $value {MIN_EXPECTED_FLAGS}.0 }}}}"
        ' Its usual share would have given about {{ printf "%.0f" $value }} flags,'
        " and there are none.{{ end }}"
    )
    summary = "A classifier has stopped flagging."
    return Alert(STOPPED, "critical", summary, description, scope.held_while_behind(STOPPED, expr, _BY), "5m")
