"""Alerts for when the monitor is down, behind or without events."""

from monitor.events import Stream
from monitor.outputs.prometheus.rules.syntax import TASK, Alert, Scope, each, query, select, with_value

DOWN = "ClassifierMonitorDown"
STALLED = "ClassifierClockStalled"
PARTITION_STALLED = "ClassifierPartitionStalled"
EVENTS_LOST = "ClassifierEventsLost"
SILENT = {Stream.PREDICTIONS: "ClassifierPredictionsSilent", Stream.LABELS: "ClassifierLabelsSilent"}
# What the Alertmanager example mutes quality alerts for. Labels that come without new predictions are
# still evidence, so silent predictions mute nothing.
MUTING = (DOWN, STALLED, PARTITION_STALLED, SILENT[Stream.LABELS])
MUTING_FLAG_RATE = (DOWN, STALLED, PARTITION_STALLED)  # a flag rate needs no labels


def monitor_down(scope: Scope) -> Alert:
    """Known by its task, since the scrape job's name is the user's to choose, and a lost pod has no `up`."""
    scraped = scope.metric("build_info")
    return Alert(
        DOWN,
        "critical",
        "A classifier's monitor is down.",
        f"{TASK}: no monitor answers scrapes, so a fall in quality would go unseen.",
        f"""\
(
  max by (task) (last_over_time({scraped}[10m]))
  or {scope.firing(DOWN)}
)
unless on (task) {scraped}""",
        "2m",
    )


def monitor_absent(scope: Scope) -> Alert:
    return Alert(
        "ClassifierMonitorAbsent",
        "critical",
        "Prometheus has found no classifier monitor.",
        "These rules are loaded, but no monitor{{ with $labels.task }} of task {{ . }}{{ end }} is scraped.",
        f"absent({scope.metric('build_info')})\nunless on () {scope.active(DOWN)}",
        "10m",
    )


def clock_stalled(scope: Scope) -> Alert:
    # The look-back bridges a crash loop. The clock is read too, since a hung loop cannot lower `caught_up`.
    # A stalled partition has its own page. Muting this one instead could lose its resolved notice.
    expr = f"""\
(
  max by (task) (max_over_time({scope.metric("caught_up")}[2m])) == 0
  or
  time() - max by (task) ({scope.metric("clock_timestamp_seconds")}) > 120
)
unless on (task) ({scope.active(PARTITION_STALLED)} unless on (task) {scope.firing(STALLED)})
or
{scope.firing(STALLED)}
unless on (task) {scope.metric("build_info")}"""
    watermark = "max(classifier_clock_timestamp_seconds{%s})"
    lag = "max(sum by (instance) (classifier_kafka_lag_records{%s}))"
    description = (
        select("task")
        + f"{TASK}: the monitor has not caught up with Kafka, so quality rules are held."
        + with_value(f"{watermark} > 0", " Its figures stand at %s.", "humanizeTimestamp")
        + with_value(f"{lag} > 0", " It has %s records to read.", 'printf "%.0f"')
        + "{{ if printf `max(classifier_kafka_connected{%s}) == 0` $own | query }}"
        + " The brokers do not answer, or a topic is missing.{{ end }}"
    )
    return Alert(STALLED, "critical", "A classifier's figures are out of date.", description, expr, "3m")


def partition_stalled(scope: Scope) -> Alert:
    by = "task, topic, partition"
    # The look-back bridges a restart, after which the monitor takes a while to find the same fault.
    expr = f"max by ({by}) (last_over_time({scope.metric('kafka_stalled_offset')}[2m]))"
    description = (
        f"{TASK}: Kafka cannot serve topic {{{{ $labels.topic }}}}, partition {{{{ $labels.partition }}}}, "
        'offset {{ printf "%.0f" $value }}. Reading is stuck there, so quality rules are held.'
    )
    summary = "A classifier's monitor is stuck at a record that Kafka cannot serve."
    return Alert(PARTITION_STALLED, "critical", summary, description, expr, "2m")


def events_lost(scope: Scope) -> Alert:
    by = "task, stream, reason"
    until = "max(classifier_feed_hold_until_timestamp_seconds{%s})"
    description = (
        select("task", "stream", "reason")
        + f"{TASK}: enough {{{{ $labels.stream }}}} were rejected or lost, as {{{{ $labels.reason }}}}, to "
        + "explain a change in the model's figures, so the rules that they affect are held. Mend the feed."
        + with_value(until, " If no more are lost, the hold ends by %s.", "humanizeTimestamp")
    )
    held = f"max by ({by}) ({scope.metric('feed_hold_until_timestamp_seconds')})"
    summary = "A classifier's feed is losing events, which skews its figures."
    return Alert(
        EVENTS_LOST, "critical", summary, description, scope.held_while_behind(EVENTS_LOST, held, by)
    )


def _silent_sources() -> str:
    silent = "max by (source) (classifier_label_source_silent{%s}) == 1"
    names = each(silent, "{{ .Labels.source }}", "source")
    return "{{ if " + query(silent) + " }} Silent sources: " + names + ".{{ end }}"


def stream_silent(scope: Scope, stream: Stream) -> Alert:
    only = f'stream="{stream}"'
    expr = f"""\
max by (task) (
  {scope.metric("clock_timestamp_seconds")}
  - ignoring (stream) {scope.metric("last_event_timestamp_seconds", only)}
  > ignoring (stream) {scope.metric("max_silence_seconds", only)}
  and {scope.metric("caught_up")} == 1
)"""
    last, limit = (
        f"max(classifier_{name}_seconds{{%s,{only}}})" for name in ("last_event_timestamp", "max_silence")
    )
    description = (
        select("task")
        + f"{TASK}: no {stream} have been accepted"
        + with_value(last, " since %s", "humanizeTimestamp")
        + with_value(limit, f"; {stream}.max_silence is %s", "humanizeDuration")
        + "."
        + (_silent_sources() if stream == Stream.LABELS else "")
    )
    name, summary = SILENT[stream], f"A classifier's {stream} have stopped."
    return Alert(name, "critical", summary, description, scope.held_while_behind(name, expr))
