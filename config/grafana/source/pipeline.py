"""The pipeline health dashboard."""

from config.grafana.source.frame import Annotation, Row, render
from config.grafana.source.panels import Line, graph, naming_only_what_occurs, number, status
from config.grafana.source.promql import TARGET, gauge, of_monitors, per_second, rate, select, total

STREAM, INSTANCE = "{{stream}}", "{{instance}}"


def now() -> Row:
    panels = [
        status("Up", "Whether the last scrape worked.", of_monitors(f"up{{{TARGET}}}"), INSTANCE, good=1),
        status(
            "Kafka connected",
            "Whether the brokers answer and every topic exists.",
            select("kafka_connected"),
            INSTANCE,
            good=1,
        ),
        status(
            "Caught up",
            "Whether the clock is within 30 s of the wall clock. Until it is, rules keep their state.",
            select("caught_up"),
            INSTANCE,
            good=1,
        ),
        number(
            "Monitors",
            "One is enough for a task: each reads every event. More cost Kafka traffic and change no count.",
            "none",
            f"count({select('build_info')})",
        ),
    ]
    return Row("Now", [panels])


def events() -> Row:
    read = graph("Events read", "Accepted or not.", "cps", Line(rate("events_total"), STREAM))
    silence = graph(
        "Silence",
        "Time since each stream's latest event, against the most that it may be.",
        "s",
        Line(f"time() - {gauge('last_event_timestamp_seconds')}", STREAM),
        Line(gauge("max_silence_seconds"), f"{STREAM} limit", "red"),
    )
    rejected = graph(
        "Rejected events",
        "Events that could not be used. The monitor's log gives the partition and offset of some.",
        "cps",
        Line(total("reason", rate("rejected_events_total")), "{{reason}}"),
    )
    set_aside = graph(
        "Skipped, repeated and folded",
        "Tombstones, records that `where` left out, duplicates, and predictions past `max_series`.",
        "cps",
        Line(total("reason", rate("skipped_records_total")), "{{reason}}"),
        Line(rate("duplicate_predictions_total"), "duplicate"),
        Line(rate("folded_predictions_total"), "folded"),
    )
    return Row("Events", [[read, silence], [*map(naming_only_what_occurs, (rejected, set_aside))]])


def join() -> Row:
    waiting = graph(
        "Waiting", "Events whose other side may still come.", "short", Line(gauge("waiting_events"), STREAM)
    )
    expired = graph(
        "Expired",
        "Events whose other side never came. Many labels here point to mismatched ids or a short `wait`.",
        "cps",
        Line(rate("expired_events_total"), STREAM),
    )
    buckets = rate("label_delay_seconds_bucket")
    delay = graph(
        "Label delay",
        "Time from a prediction to its first label. Labels later than `wait` are not seen here.",
        "s",
        *(Line(f"histogram_quantile({rank / 100}, {buckets})", f"p{rank}") for rank in (50, 90, 99)),
    )
    return Row("Join", [[waiting, expired, delay]])


def kafka() -> Row:
    lag = graph(
        "Lag",
        "Records not read yet.",
        "short",
        Line(total("topic", gauge("kafka_lag_records")), "{{topic}}"),
    )
    clock = graph(
        "Clock lag",
        "How far the figures are behind the wall clock, scrape delay included.",
        "s",
        Line(f"time() - {select('clock_timestamp_seconds')}", INSTANCE),
    )
    gaps = graph(
        "Gaps",
        "Times since the monitor started that records were gone from Kafka before it read them.",
        "short",
        Line(gauge("kafka_gaps_total"), "{{cause}}"),
    )
    return Row("Kafka", [[lag, clock, gaps]])


def process() -> Row:
    cpu = graph(
        "CPU",
        "100% is one core.",
        "percentunit",
        Line(of_monitors(per_second(f"process_cpu_seconds_total{{{TARGET}}}")), INSTANCE),
    )
    memory = graph(
        "Memory",
        "Resident, with the mapped state files that the kernel can reclaim.",
        "bytes",
        Line(of_monitors(f"process_resident_memory_bytes{{{TARGET}}}"), INSTANCE),
    )
    checkpoint = graph(
        "Checkpoint age",
        "A restart reads again what came since the last checkpoint.",
        "s",
        Line(f"time() - {select('checkpoint_timestamp_seconds')}", INSTANCE),
    )
    return Row("Process", [[cpu, memory, checkpoint]])


def dashboard() -> str:
    firing = 'ALERTS{alertname=~"Classifier.+", alertstate="firing", task="$task"}'
    return render(
        "classifier-pipeline",
        "Classifier / Pipeline health",
        "Whether the monitor can see: Kafka, events, the join and the process.",
        [],
        [Annotation("Alerts", f"max by (alertname, severity) ({firing})", "{{alertname}}", "{{severity}}")],
        [now(), events(), join(), kafka(), process()],
    )
