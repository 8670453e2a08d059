"""Warnings that the monitor carried on, but left events out or needs a person's attention."""

from monitor.outputs.prometheus.rules.counters import growth
from monitor.outputs.prometheus.rules.syntax import TASK, Alert, Scope, block, each, select
from monitor.outputs.report.warnings import BIASED_LABELS, LABELS_UNMATCHED

_SHARE = "{{ $value | humanizePercentage }}"
_QUARTER, _HOUR = ("15m", 900), ("1h", 3600)


def rejects_high(scope: Scope) -> Alert:
    rejected, read = (growth(scope.metric(f"{kind}events_total"), *_QUARTER) for kind in ("rejected_", ""))
    share = f"(sum without (reason) {rejected} >= 10)\n/\n{read}"
    expr = f"max by (task, stream) {block(share)} > 0.05"
    own = " ".join(growth("classifier_rejected_events_total{%[1]s}", *_QUARTER).split())
    reasons = f"max by (reason) {own} > 0"
    description = (
        select("task", "stream")
        + f"{TASK}: {_SHARE} of {{{{ $labels.stream }}}} were rejected in the last 15 minutes, as "
        + each(reasons, "{{ .Labels.reason }}", "reason")
        + "."
    )
    summary = "Many of a classifier's events cannot be used."
    return Alert("ClassifierRejectsHigh", "warning", summary, description, expr, "5m")


def labels_unmatched(scope: Scope) -> Alert:
    labels = 'stream="labels"'
    # Waiting labels count too: expiry alone would tell only after `join.wait`.
    expired, read = (growth(scope.metric(f"{kind}events_total", labels), *_HOUR) for kind in ("expired_", ""))
    unmatched = f"delta({scope.metric('waiting_events', labels)}[1h])\n+\n{expired} >= 20"
    share = f"{block(unmatched)}\n/\n({read} > 0)"
    expr = f"max by (task) {block(share)} > 0.2\nor\n0 * ({_warned(scope, LABELS_UNMATCHED)})"
    # The report's own warning gives no share, so its value is 0.
    which = "{{ if gt $value 0.0 }}" + _SHARE + " of the last hour's{{ else }}most recent{{ end }}"
    description = f"{TASK}: {which} labels match no prediction."
    summary = "Many of a classifier's labels match no prediction."
    return Alert("ClassifierLabelsUnmatched", "warning", summary, description, expr, "15m")


def labels_biased(scope: Scope) -> Alert:
    name = "ClassifierLabelsBiased"
    description = (
        f"{TASK}: one predicted class is labelled over twice as often as another, so recall and F1 are off. "
        "The monitor's page names the classes. Set labels.fields.weight."
    )
    expr = scope.held_while_behind(name, _warned(scope, BIASED_LABELS))
    return Alert(name, "warning", "A classifier's labels are a biased sample.", description, expr, "15m")


def _warned(scope: Scope, code: str) -> str:
    only = f'code="{code}"'
    return f"max by (task) ({scope.metric('label_warning', only)}) == 1"


def series_overflow(scope: Scope) -> Alert:
    expr = f"max by (task) {growth(scope.metric('folded_predictions_total'), *_HOUR)} > 0"
    description = (
        f"{TASK}: there are more models, versions and segments than max_series. "
        'About {{ printf "%.0f" $value }} predictions of the last hour were counted under __other__.'
    )
    return Alert(
        "ClassifierSeriesOverflow", "warning", "A classifier has too many series.", description, expr
    )


def metrics_left_out(scope: Scope) -> Alert:
    return Alert(
        "ClassifierMetricsLeftOut",
        "warning",
        "A classifier's monitor leaves series out of its metrics.",
        f"{TASK}: there are too many series to export, so dashboards lack some. The monitor's page has all.",
        f"max by (task) ({scope.metric('series_left_out')}) > 0",
        "15m",
    )


def kafka_gap(scope: Scope) -> Alert:
    expr = f"max by (task, cause) {growth(scope.metric('kafka_gaps_total'), *_HOUR)} > 0"
    description = (
        f"{TASK}: records were gone from Kafka before they were read ({{{{ $labels.cause }}}}). "
        "The figures leave them out."
    )
    return Alert("ClassifierKafkaGap", "warning", "A classifier's monitor missed records.", description, expr)


def rule_matches_nothing(scope: Scope) -> Alert:
    name, by = "ClassifierRuleMatchesNothing", "task, rule"
    recent = scope.metric("window_predictions", 'window!="all"')
    # Without traffic no rule has a series. Once it fires, a lull is no remedy.
    expr = f"""\
max by ({by}) ({scope.metric("rule_targets")}) == 0
and on (task) ({recent} > 0 or {scope.firing(name)})"""
    description = (
        f"{TASK}: rule {{{{ $labels.rule }}}} matches no series, so it cannot fire. "
        "Compare its model, version, class and segment with the traffic."
    )
    summary = "A classifier's alert rule matches nothing."
    return Alert(name, "warning", summary, description, scope.held_while_behind(name, expr, by), "15m")


def reload_failed(scope: Scope) -> Alert:
    return Alert(
        "ClassifierReloadFailed",
        "warning",
        "A classifier's monitor refused its new config.",
        f"{TASK}: the old config is still in use, and a restart would fail. The log says why.",
        f"min by (task) ({scope.metric('config_last_reload_successful')}) == 0",
        "5m",
    )


def state_damaged(scope: Scope) -> Alert:
    return Alert(
        "ClassifierStateDamaged",
        "warning",
        "A classifier's monitor found its state damaged.",
        f"{TASK}: the state was set aside and rebuilt from the records that Kafka still has.",
        f"max by (task) ({scope.metric('damaged_states')}) > 0",
    )
