"""Puts the job together."""

import math
from collections.abc import Iterable

from monitor.config import Config
from monitor.engine.counts.store import SLOTS, waiting_slot
from monitor.errors import InputError
from monitor.events import Stream
from monitor.flink.connector import sink_options
from monitor.flink.entries import NO_ANSWER, stream_statements
from monitor.flink.join import join_statements
from monitor.flink.sql import options, quote
from monitor.units import DAY, MINUTE, SECOND

DEFAULT_TOPIC = "classifier-deltas"
MAX_DOWNTIME = DAY  # Flink expires state by the wall clock, which runs on while a job is down or behind

# A source that was once idle no longer holds the watermark back, however far behind it then is. So the job
# also reports each partition whose newest record is older than this.
MAX_LAG = 20 * SECOND

_HEARTBEAT = """\
CREATE TEMPORARY TABLE heartbeat (
  beat BOOLEAN,
  rowtime AS CURRENT_ROW_TIMESTAMP(),
  WATERMARK FOR rowtime AS rowtime
) WITH ('connector' = 'datagen', 'rows-per-second' = '1', 'scan.parallelism' = '1');"""

_COLUMNS = """\
  v INT, kind STRING, `time` BIGINT, `count` BIGINT, `model` STRING, `version` STRING, segment ARRAY<STRING>,
  predicted INT, actual INT, score DOUBLE, `stream` STRING, reason STRING,
  predicted_at BIGINT, age BIGINT, weight DOUBLE, implied BOOLEAN, unanswered BOOLEAN"""


def flink_job(config: Config, max_downtime: int = MAX_DOWNTIME) -> str:
    """The job's SQL, which holds no secret. Its state outlasts a stop of `max_downtime` milliseconds.

    Raises `InputError`, naming each key that the job cannot honour.
    """
    refuse_what_cannot_be_honoured(config)
    topic = config.join.deltas_topic or DEFAULT_TOPIC
    settings = {
        "pipeline.name": f"classifier-monitor {config.name}",
        "table.local-time-zone": "UTC",
        "table.exec.state.ttl": f"{config.join.retention + max_downtime} ms",
        "table.exec.source.idle-timeout": "10 s",
        "pipeline.object-reuse": "true",
        "state.backend.rocksdb.use-bloom-filter": "true",  # every new id is looked up, and not found
        "execution.checkpointing.mode": "EXACTLY_ONCE",
        "execution.checkpointing.interval": "5 s",
    }
    statements = [
        f"-- Printed by `monitor flink`. Read its results with `join.deltas_topic: {topic}`.",
        "\n".join(f"SET {quote(key)} = {quote(value)};" for key, value in settings.items()),
        *(statement for stream in Stream for statement in stream_statements(config, stream)),
        _HEARTBEAT,
        *join_statements(config),
        f"CREATE TEMPORARY TABLE deltas_topic (\n{_COLUMNS}\n) {options(sink_options(config, topic))};",
        _insert(config),
    ]
    return "\n\n".join(statements) + "\n"


def _common_step(config: Config, windows: Iterable[int]) -> int:
    return math.gcd(MINUTE, waiting_slot(config), *(length // SLOTS for length in windows))


def _finest_step(config: Config) -> int:
    return math.gcd(5 * SECOND, _common_step(config, config.window_lengths.values()))


def _step(config: Config, time: str) -> str:
    """How coarsely a time may be rounded. An old one matters only to history and the long windows."""
    lengths, finest = sorted(config.window_lengths.values()), _finest_step(config)
    coarser = [
        f"WHEN arrival - {time} > {length + MINUTE} THEN {_common_step(config, lengths[n + 1 :])}"
        for n, length in enumerate(lengths)
    ]
    return f"CASE {' '.join(reversed(coarser))} ELSE {finest} END" if coarser else str(finest)


def _slot(time: str, step: str) -> str:
    return f"{time} - MOD(MOD({time}, {step}) + {step}, {step})"


def _insert(config: Config) -> str:
    segments = ", ".join(f"JSON_VALUE(series, '$[{n + 2}]')" for n in range(len(config.segments)))
    segment = (
        f"CASE WHEN series IS NOT NULL THEN ARRAY[{segments}] END"
        if segments
        else "CAST(NULL AS ARRAY<STRING>)"
    )
    groups = (
        "kind, slot, cohort, series, predicted, actual, score, age, weight, implied, `stream`, reason, lane"
    )
    return f"""\
CREATE TEMPORARY VIEW slotted AS
SELECT *, {_slot("at_time", "step")} AS slot, {_slot("predicted_at", "cohort_step")} AS cohort
FROM (
  SELECT *, {_step(config, "predicted_at")} AS cohort_step,
    CASE WHEN kind IN ('outcome', 'read') THEN {_finest_step(config)}
      ELSE {_step(config, "at_time")} END AS step
  FROM deltas
);

INSERT INTO deltas_topic
SELECT 1, kind, CASE WHEN kind IN ('progress', 'behind') THEN MAX(progress) ELSE slot END,
  SUM(CAST(sign AS BIGINT)), JSON_VALUE(series, '$[0]'), JSON_VALUE(series, '$[1]'), {segment},
  predicted, actual, NULLIF(score, {NO_ANSWER}), `stream`, reason, cohort, age, NULLIF(weight, 1),
  CASE WHEN implied THEN TRUE END, CASE WHEN score = {NO_ANSWER} AND kind <> 'outcome' THEN TRUE END
FROM TABLE(TUMBLE(TABLE slotted, DESCRIPTOR(proctime), INTERVAL '5' SECOND))
GROUP BY window_start, window_end, {groups}
HAVING CASE kind
  WHEN 'progress' THEN MAX(progress) IS NOT NULL
  WHEN 'behind' THEN MAX(progress) < UNIX_TIMESTAMP() * 1000 - {MAX_LAG}
  ELSE SUM(CAST(sign AS BIGINT)) <> 0
END;"""


def refuse_what_cannot_be_honoured(config: Config) -> None:
    kafka, predictions, labels = config.kafka, config.predictions, config.label_sources[0]
    shared = set(predictions.topic) & set(labels.topic)
    refusals = {
        "predictions.fields.id": (len(predictions.fields.id_paths) > 1, "reads an id from one path"),
        "labels.fields.id": (len(labels.fields.id_paths) > 1, "reads an id from one path"),
        "multilabel": (config.multilabel, "reads one class an event"),
        **{
            f"{config.label_key(number)}.role": (source.is_proxy, "reads no proxy's labels")
            for number, source in enumerate(config.label_sources)
        },
        "labels": (len(config.label_sources) > 1, "reads one source of labels"),
        "predictions.score_is": (predictions.score_is == "confidence", "reads a score as a probability"),
        "predictions.date_order": (predictions.date_order, "reads only epoch numbers and ISO 8601"),
        "labels.date_order": (labels.date_order, "reads only epoch numbers and ISO 8601"),
        "predictions.items": (predictions.items, "reads one event a record"),
        "labels.items": (labels.items, "reads one event a record"),
        "predictions.fields.probabilities": (
            predictions.fields.probabilities,
            "needs a score or a prediction",
        ),
        "labels.topic": (
            shared and not (predictions.where or labels.where),
            "needs `where` on a shared topic",
        ),
        "schema_registry": (config.schema_registry, "reads plain JSON"),
        "sample": (config.sample < 1, "cannot keep the same ids as the service"),
        "join.unlabelled": (config.join.unlabelled == "served", "knows only `ignore` and `negative`"),
        "windows": (any(n % MINUTE for n in config.window_lengths.values()), "needs whole minutes"),
        "page.show_ids": (config.page.show_ids, "publishes no ids"),
        "kafka.options": (kafka.options, "runs Java's client; add `properties.` options to the SQL instead"),
        "kafka.ssl.ca": (kafka.ssl.ca, "needs `ca_file`"),
        "kafka.ssl.certificate": (kafka.ssl.has("certificate"), "does not do mutual TLS"),
        "kafka.sasl.mechanism": (
            kafka.sasl and kafka.sasl.mechanism == "OAUTHBEARER",
            "knows only PLAIN and SCRAM",
        ),
    }
    refused = [f"{key}: the Flink job {why}" for key, (applies, why) in refusals.items() if applies]
    if refused:
        raise InputError("\n".join(refused))
