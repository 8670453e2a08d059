"""Every alerting rule. The monitor judges a model's quality, and Prometheus the monitor's health."""

from monitor.events import Stream
from monitor.outputs.prometheus.rules.syntax import (
    AlertingRule,
    TaskSelector,
    bind_own,
    block,
    each,
    growth,
    query,
    with_value,
)
from monitor.outputs.report.warnings import BIASED_LABELS, LABELS_UNMATCHED

QUALITY = "ClassifierQualityLow"
FLAG_RATE = "ClassifierFlagRateChanged"
STOPPED = "ClassifierStoppedFlagging"
DOWN = "ClassifierMonitorDown"
ABSENT = "ClassifierMonitorAbsent"
TASK_STOPPED = "ClassifierTaskStopped"
STALLED = "ClassifierClockStalled"
PARTITION_STALLED = "ClassifierPartitionStalled"
EVENTS_LOST = "ClassifierEventsLost"
SILENT = {Stream.PREDICTIONS: "ClassifierPredictionsSilent", Stream.LABELS: "ClassifierLabelsSilent"}
# What the Alertmanager example mutes quality alerts for. Labels that come without new predictions are
# still evidence, so silent predictions mute nothing.
MUTING = (DOWN, STALLED, PARTITION_STALLED, SILENT[Stream.LABELS])
MUTING_FLAG_RATE = (DOWN, STALLED, PARTITION_STALLED)  # a flag rate needs no labels

_MIN_MISSING_FLAGS = 50
_IDENTITY = ("task", "rule", "metric", "model", "version", "class", "segment")
_QUARTER, _HOUR = ("15m", 900), ("1h", 3600)
_SHARE = "{{ $value | humanizePercentage }}"
_TASK = "Task {{ $labels.task }}"
_MODEL = (
    "Model {{ $labels.model }}{{ with $labels.version }}, version {{ . }}{{ end }}, class {{ $labels.class }}"
)


def alerting_rules(tasks: TaskSelector) -> list[AlertingRule]:
    """In the order of evaluation. Those that can be muted come first, to resolve a turn after the mute."""
    return [
        quality_low(tasks),
        flag_rate_changed(tasks),
        stopped_flagging(tasks),
        monitor_down(tasks),
        monitor_absent(tasks),
        task_stopped(tasks),
        partition_stalled(tasks),
        clock_stalled(tasks),
        events_lost(tasks),
        *(stream_silent(tasks, stream) for stream in Stream),
        rejects_high(tasks),
        labels_unmatched(tasks),
        labels_biased(tasks),
        series_overflow(tasks),
        metrics_left_out(tasks),
        kafka_gap(tasks),
        rule_matches_nothing(tasks),
        baseline_slid(tasks),
        reload_failed(tasks),
        state_damaged(tasks),
    ]


def quality_low(tasks: TaskSelector) -> AlertingRule:
    checking = f"{tasks.metric('alerts_held')} == 0"
    expr = _while_firing(tasks, QUALITY, 'metric!="flag_rate"', checking, MUTING)
    return _of_monitors_alert(
        QUALITY, "A classifier has got worse.", expr, "{{ $labels.metric }} was too low"
    )


def flag_rate_changed(tasks: TaskSelector) -> AlertingRule:
    # Not `alerts_held`, which stays 1 while labels are missing. These rules need none.
    checking = f"{tasks.metric('caught_up')} == 1"
    expr = _while_firing(tasks, FLAG_RATE, 'metric="flag_rate"', checking, MUTING_FLAG_RATE)
    summary = "A classifier's flag rate has changed."
    return _of_monitors_alert(FLAG_RATE, summary, expr, "the flag rate was outside its limits")


def _while_firing(tasks: TaskSelector, name: str, only: str, checking: str, muting: tuple[str, ...]) -> str:
    """Fires with the monitor's alerts that match `only`, and ends only while a monitor is `checking` them."""
    by = ", ".join((*_IDENTITY, "severity"))
    # The last clause is there because Alertmanager drops the resolved notice of a muted alert.
    return f"""\
max by ({by}) ({tasks.metric("alert_firing", only)}) == 1
or
{tasks.firing(name, by)}
unless on (task) (
  {checking}
  unless on (task) {tasks.active(*muting)}
)"""


def _of_monitors_alert(name: str, summary: str, expr: str, last_known: str) -> AlertingRule:
    """Quotes the monitor's description and link. They change as it fires, so they are annotations."""
    unchecked = f"{last_known} at the last check. The alert stays open until the monitor can check again."
    description = (
        bind_own(*_IDENTITY)
        + _MODEL
        + "{{ with $labels.segment }}, segment {{ . }}{{ end }}"
        + " (task {{ $labels.task }}, rule {{ $labels.rule }}): "
        + _label_of("alert_description_info", "description", otherwise=unchecked)
    )
    link = bind_own(*_IDENTITY) + _label_of("alert_incident_info", "url")
    return AlertingRule(name, "{{ $labels.severity }}", summary, description, expr, incident_url=link)


def _label_of(info: str, label: str, otherwise: str = "") -> str:
    """Of several monitors, the one whose look-back starts first speaks, so that text and link agree.

    The newest series is taken, since one that ends while Prometheus restarts lingers for 5 minutes.
    """
    first_monitor = "bottomk(1, classifier_alert_onset_timestamp_seconds{%[1]s})"
    newest = f"topk(1, timestamp(classifier_{info}{{%[1]s}}) and on (instance) {first_monitor})"
    shown = f'{{{{ first . | label "{label}" }}}}'
    return "{{ with " + query(newest) + " }}" + shown + "{{ else }}" + otherwise + "{{ end }}"


def stopped_flagging(tasks: TaskSelector) -> AlertingRule:
    """Pages for a flag rate alert under which there are no flags at all."""
    by = "task, model, version, class"
    missing = f"max by ({by}) ({tasks.metric('alert_missing_flags')})"
    # Once it fires, a lull in traffic is no recovery.
    expr = f"{missing} >= {_MIN_MISSING_FLAGS}\nor\n{missing} and {tasks.firing(STOPPED, by)}"
    description = (
        _MODEL + " (task {{ $labels.task }}): the model has stopped predicting this class."
        f"{{{{ if ge $value {_MIN_MISSING_FLAGS}.0 }}}}"
        ' Its usual share would have given about {{ printf "%.0f" $value }} flags,'
        " and there are none.{{ end }}"
    )
    summary = "A classifier has stopped flagging."
    return AlertingRule(
        STOPPED, "critical", summary, description, tasks.held_while_behind(STOPPED, expr, by), "5m"
    )


def monitor_down(tasks: TaskSelector) -> AlertingRule:
    """Known by its task, since the scrape job's name is the user's to choose, and a lost pod has no `up`."""
    scraped = tasks.metric("build_info")
    return AlertingRule(
        DOWN,
        "critical",
        "A classifier's monitor is down.",
        f"{_TASK}: no monitor answers scrapes, so a fall in quality would go unseen.",
        f"""\
(
  max by (task) (
    last_over_time({scraped}[10m])
    unless on (job, instance, task) last_over_time({tasks.metric("task_removed")}[10m])
  )
  or {tasks.firing(DOWN)}
)
unless on (task) {scraped}""",
        "2m",
    )


def monitor_absent(tasks: TaskSelector) -> AlertingRule:
    return AlertingRule(
        ABSENT,
        "critical",
        "Prometheus has found no classifier monitor.",
        "These rules are loaded, but no monitor{{ with $labels.task }} of task {{ . }}{{ end }} is scraped.",
        f"absent({tasks.metric('build_info')})\nunless on () {tasks.active(DOWN)}",
        "10m",
    )


def task_stopped(tasks: TaskSelector) -> AlertingRule:
    # The look-back bridges the retries of a task that fails again soon after it starts.
    expr = f"""\
max by (task) (min_over_time({tasks.metric("task_running")}[1m])) == 0
unless on (task) {tasks.metric("task_removed")}
or
{tasks.firing(TASK_STOPPED)}
unless on (task) {tasks.metric("build_info")}"""
    reasons = each(
        "max by (reason) (classifier_task_stopped_info{%s})", " {{ .Labels.reason }}", "reason", ""
    )
    description = f"{bind_own('task')}{_TASK} is stopped, so a fall in quality would go unseen.{reasons}"
    return AlertingRule(
        TASK_STOPPED, "critical", "A classifier is not being monitored.", description, expr, "3m"
    )


def clock_stalled(tasks: TaskSelector) -> AlertingRule:
    # The look-back bridges a crash loop. A hung loop cannot lower `caught_up`, so the watermark is read.
    # A stalled partition has its own page. Muting this one instead could lose its resolved notice.
    expr = f"""\
(
  max by (task) (max_over_time({tasks.metric("caught_up")}[2m])) == 0
  or
  time() - max by (task) ({tasks.metric("clock_timestamp_seconds")}) > 120
)
unless on (task) ({tasks.active(PARTITION_STALLED)} unless on (task) {tasks.firing(STALLED)})
or
{tasks.firing(STALLED)}
unless on (task) {tasks.metric("build_info")}"""
    watermark = "max(classifier_clock_timestamp_seconds{%s})"
    lag = "max(sum by (instance) (classifier_kafka_lag_records{%s}))"
    description = (
        bind_own("task")
        + f"{_TASK}: the monitor has not caught up with Kafka, so quality rules are held."
        + with_value(f"{watermark} > 0", " Its figures stand at %s.", "humanizeTimestamp")
        + with_value(f"{lag} > 0", " It has %s records to read.", 'printf "%.0f"')
        + "{{ if printf `max(classifier_kafka_connected{%s}) == 0` $own | query }}"
        + " The brokers do not answer, or a topic is missing.{{ end }}"
    )
    return AlertingRule(
        STALLED, "critical", "A classifier's figures are out of date.", description, expr, "3m"
    )


def partition_stalled(tasks: TaskSelector) -> AlertingRule:
    by = "task, topic, partition"
    # The look-back bridges a restart, after which the monitor takes a while to find the same fault.
    expr = f"max by ({by}) (last_over_time({tasks.metric('kafka_stalled_offset')}[2m]))"
    description = (
        f"{_TASK}: Kafka cannot serve topic {{{{ $labels.topic }}}}, partition {{{{ $labels.partition }}}}, "
        'offset {{ printf "%.0f" $value }}. Reading is stuck there, so quality rules are held.'
    )
    summary = "A classifier's monitor is stuck at a record that Kafka cannot serve."
    return AlertingRule(PARTITION_STALLED, "critical", summary, description, expr, "2m")


def events_lost(tasks: TaskSelector) -> AlertingRule:
    by = "task, stream, reason"
    until = "max(classifier_feed_hold_until_timestamp_seconds{%s})"
    description = (
        bind_own("task", "stream", "reason")
        + f"{_TASK}: enough {{{{ $labels.stream }}}} were rejected or lost, as {{{{ $labels.reason }}}}, to "
        + "explain a change in the model's figures, so the rules that they affect are held. Mend the feed."
        + with_value(until, " If no more are lost, the hold ends by %s.", "humanizeTimestamp")
    )
    held = f"max by ({by}) ({tasks.metric('feed_hold_until_timestamp_seconds')})"
    summary = "A classifier's feed is losing events, which skews its figures."
    return AlertingRule(
        EVENTS_LOST, "critical", summary, description, tasks.held_while_behind(EVENTS_LOST, held, by)
    )


def _silent_sources() -> str:
    silent = "max by (source) (classifier_label_source_silent{%s}) == 1"
    names = each(silent, "{{ .Labels.source }}", "source")
    return "{{ if " + query(silent) + " }} Silent sources: " + names + ".{{ end }}"


def stream_silent(tasks: TaskSelector, stream: Stream) -> AlertingRule:
    only = f'stream="{stream}"'
    expr = f"""\
max by (task) (
  {tasks.metric("clock_timestamp_seconds")}
  - ignoring (stream) {tasks.metric("last_event_timestamp_seconds", only)}
  > ignoring (stream) {tasks.metric("max_silence_seconds", only)}
  and {tasks.metric("caught_up")} == 1
)"""
    last, limit = (
        f"max(classifier_{name}_seconds{{%s,{only}}})" for name in ("last_event_timestamp", "max_silence")
    )
    description = (
        bind_own("task")
        + f"{_TASK}: no {stream} have been accepted"
        + with_value(last, " since %s", "humanizeTimestamp")
        + with_value(limit, f"; {stream}.max_silence is %s", "humanizeDuration")
        + "."
        + (_silent_sources() if stream == Stream.LABELS else "")
    )
    name, summary = SILENT[stream], f"A classifier's {stream} have stopped."
    return AlertingRule(name, "critical", summary, description, tasks.held_while_behind(name, expr))


def rejects_high(tasks: TaskSelector) -> AlertingRule:
    rejected, read = (growth(tasks.metric(f"{kind}events_total"), *_QUARTER) for kind in ("rejected_", ""))
    share = f"(sum without (reason) {rejected} >= 10)\n/\n{read}"
    expr = f"max by (task, stream) {block(share)} > 0.05"
    own = " ".join(growth("classifier_rejected_events_total{%[1]s}", *_QUARTER).split())
    reasons = f"max by (reason) {own} > 0"
    description = (
        bind_own("task", "stream")
        + f"{_TASK}: {_SHARE} of {{{{ $labels.stream }}}} were rejected in the last 15 minutes, as "
        + each(reasons, "{{ .Labels.reason }}", "reason")
        + "."
    )
    summary = "Many of a classifier's events cannot be used."
    return AlertingRule("ClassifierRejectsHigh", "warning", summary, description, expr, "5m")


def labels_unmatched(tasks: TaskSelector) -> AlertingRule:
    labels = 'stream="labels"'
    # Waiting labels count too: expiry alone would tell only after `join.wait`.
    expired, read = (growth(tasks.metric(f"{kind}events_total", labels), *_HOUR) for kind in ("expired_", ""))
    unmatched = f"delta({tasks.metric('waiting_events', labels)}[1h])\n+\n{expired} >= 20"
    share = f"{block(unmatched)}\n/\n({read} > 0)"
    expr = f"max by (task) {block(share)} > 0.2\nor\n0 * ({_warned(tasks, LABELS_UNMATCHED)})"
    # The report's own warning gives no share, so its value is 0.
    which = "{{ if gt $value 0.0 }}" + _SHARE + " of the last hour's{{ else }}most recent{{ end }}"
    description = f"{_TASK}: {which} labels match no prediction."
    summary = "Many of a classifier's labels match no prediction."
    return AlertingRule("ClassifierLabelsUnmatched", "warning", summary, description, expr, "15m")


def labels_biased(tasks: TaskSelector) -> AlertingRule:
    name = "ClassifierLabelsBiased"
    description = (
        f"{_TASK}: the labelled predictions are no fair sample, so the counted metrics are off. "
        "The monitor's page has the estimates, and says what to do."
    )
    expr = tasks.held_while_behind(name, _warned(tasks, BIASED_LABELS))
    return AlertingRule(
        name, "warning", "A classifier's labels are a biased sample.", description, expr, "15m"
    )


def _warned(tasks: TaskSelector, code: str) -> str:
    only = f'code="{code}"'
    return f"max by (task) ({tasks.metric('label_warning', only)}) == 1"


def series_overflow(tasks: TaskSelector) -> AlertingRule:
    expr = f"max by (task) {growth(tasks.metric('folded_predictions_total'), *_HOUR)} > 0"
    description = (
        f"{_TASK}: there are more models, versions and segments than max_series. "
        'About {{ printf "%.0f" $value }} predictions of the last hour were counted under __other__.'
    )
    return AlertingRule(
        "ClassifierSeriesOverflow", "warning", "A classifier has too many series.", description, expr
    )


def metrics_left_out(tasks: TaskSelector) -> AlertingRule:
    return AlertingRule(
        "ClassifierMetricsLeftOut",
        "warning",
        "A classifier's monitor leaves series out of its metrics.",
        f"{_TASK}: there are too many series to export, so dashboards lack some. The monitor's page has all.",
        f"max by (task) ({tasks.metric('series_left_out')}) > 0",
        "15m",
    )


def kafka_gap(tasks: TaskSelector) -> AlertingRule:
    expr = f"max by (task, cause) {growth(tasks.metric('kafka_gaps_total'), *_HOUR)} > 0"
    description = (
        f"{_TASK}: records were gone from Kafka before they were read ({{{{ $labels.cause }}}}). "
        "The figures leave them out."
    )
    return AlertingRule(
        "ClassifierKafkaGap", "warning", "A classifier's monitor missed records.", description, expr
    )


def rule_matches_nothing(tasks: TaskSelector) -> AlertingRule:
    name, by = "ClassifierRuleMatchesNothing", "task, rule"
    recent = tasks.metric("window_predictions", 'window!="all"')
    # Without traffic no rule has a series. Once it fires, a lull is no remedy.
    expr = f"""\
max by ({by}) ({tasks.metric("rule_targets")}) == 0
and on (task) ({recent} > 0 or {tasks.firing(name)})"""
    description = (
        f"{_TASK}: rule {{{{ $labels.rule }}}} matches no series, so it cannot fire. "
        "Compare its model, version, class and segment with the traffic."
    )
    summary = "A classifier's alert rule matches nothing."
    return AlertingRule(name, "warning", summary, description, tasks.held_while_behind(name, expr, by), "15m")


def baseline_slid(tasks: TaskSelector) -> AlertingRule:
    name, by = "ClassifierBaselineSlid", "task, rule, metric, model, version"
    expr = f"max by ({by}) ({tasks.metric('alert_baseline_slid_from_ratio')})"
    description = (
        f"{_TASK}: the usual {{{{ $labels.metric }}}} of {{{{ $labels.model }}}} was "
        '{{ $value | printf "%.3f" }}, and has fallen too slowly for rule {{ $labels.rule }} to fire.'
    )
    summary = "A classifier has slowly got worse."
    return AlertingRule(name, "warning", summary, description, tasks.held_while_behind(name, expr, by), "15m")


def reload_failed(tasks: TaskSelector) -> AlertingRule:
    return AlertingRule(
        "ClassifierReloadFailed",
        "warning",
        "A classifier's monitor refused its new config.",
        f"{_TASK}: the old config is still in use, and a restart would fail. The log says why.",
        f"min by (task) ({tasks.metric('config_last_reload_successful')}) == 0",
        "5m",
    )


def state_damaged(tasks: TaskSelector) -> AlertingRule:
    return AlertingRule(
        "ClassifierStateDamaged",
        "warning",
        "A classifier's monitor found its state damaged.",
        f"{_TASK}: damaged state was set aside. The log says what may be missing.",
        f"max by (task) ({tasks.metric('damaged_states')}) > 0",
    )
