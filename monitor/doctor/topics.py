"""Whether the topics exist, can be decoded and keep enough to rebuild from, and the disk that they take."""

import difflib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from monitor.config import Config
from monitor.config.streams import StreamSection
from monitor.decode import Decoder, Intake
from monitor.doctor.findings import TOLERATED, Finding, Level, roughly, share, size
from monitor.doctor.sampling import count
from monitor.doctor.survey import Survey
from monitor.engine.join.rows import ROW, WEIGHTED_ROW, rows_an_event
from monitor.engine.join.schedule import SCHEDULED
from monitor.errors import MonitorError
from monitor.events import Events, Partition, Records, Skip, Stream
from monitor.sources.kafka.client import Client, Unavailable
from monitor.sources.kafka.libraries import open_admin
from monitor.sources.kafka.positions import partitions_of
from monitor.units import DAY, MINUTE, format_duration, wall_clock

_SETTINGS = ["retention.ms", "retention.bytes", "cleanup.policy"]
_EXTRA_BYTES = 10  # on disk, for each stored row: its key of 8, and an allowance for the file
_TOO_SHORT = "Retention too short to rebuild from"
# The producer, its preset, where its records give it away, and how the value there starts.
_SIGNS = (
    (
        "KServe's logger",
        "kserve-v1.yaml or kserve-v2.yaml",
        "header:ce_type | type",
        "org.kubeflow.serving.inference.",
    ),
    ("Seldon Core", "seldon-core.yaml", "header:type | header:ce_type", "io.seldon.serving."),
    ("SageMaker", "sagemaker.yaml", "captureData.endpointOutput.data | groundTruthData.data", ""),
    ("Debezium", "debezium.yaml", "payload.source.ts_ms | source.ts_ms", ""),
)


class VisibleTopics(NamedTuple):
    partitions: dict[str, list[Partition]]  # of the config's topics that exist
    names: list[str]  # of all topics
    settings: dict[str, dict[str, str]]


def visible_topics(client: Client, config: Config) -> VisibleTopics:
    """Names and settings are left empty if this user may not see them. The service needs neither."""
    found = client.describe({*config.stream_topics, *config.topics})
    visible = VisibleTopics({name: partitions_of({name: topic}) for name, topic in found.items()}, [], {})
    with suppress(MonitorError, Unavailable), closing(open_admin(config.kafka)) as admin:
        visible.names.extend(sorted(name for name in admin.topic_names() if not name.startswith("__")))
        visible.settings.update(admin.topic_settings(found, _SETTINGS))
    return visible


def missing_topic(key: str, topic: str, names: list[str]) -> Finding:
    close = difflib.get_close_matches(topic, names, n=3)
    near = list(dict.fromkeys(close + [name for name in names if topic.lower().rstrip("s") in name.lower()]))
    seen = "No other topic is visible."
    if near:
        seen = f"Near matches: {', '.join(near[:5])}."
    elif names:
        seen = f"None of the {len(names):,} visible topics is like it. They include {', '.join(names[:10])}."
    advice = f"Set `{key}`, or create the topic; the monitor never does."
    return Finding(Level.FAULT, f"Topic not found: {topic}", seen, advice)


class StreamRate(NamedTuple):
    """A stream's recent traffic."""

    records: Mapping[Partition, int]
    span: int
    events_per_record: float
    bytes_per_record: float
    history: int  # how far back the oldest record is
    trimmed: bool  # Kafka has deleted some

    @property
    def measured(self) -> bool:
        """A burst says nothing of the rate."""
        return self.span >= MINUTE or not any(self.records.values())

    @property
    def events_per_ms(self) -> float:
        return sum(self.records.values()) * self.events_per_record / max(self.span, 1)


def check_retention(
    config: Config, topic: str, settings: Mapping[str, str], traffic: StreamRate
) -> Iterator[Finding]:
    """Too little for the windows is a fault. Too little for `history` costs only its older part."""
    lead_in, history = config.join.lead_in, config.history
    needed = max(config.window_lengths.values(), default=0) + lead_in
    whole = max(history.by_minute, history.by_hour) + lead_in
    need = f"A rebuild needs {roughly(needed)}: the longest window, and {roughly(lead_in)} before it."
    otherwise = "or keep the state folder on a lasting volume: a rebuild would give partial figures."
    if "retention.ms" not in settings:
        short = traffic.trimmed and traffic.history < needed
        seen = (
            f"The settings of {topic} could not be read, which takes the DescribeConfigs right. Its stream's "
            f"oldest record is {roughly(traffic.history)} old"
            f"{', and older are gone' * traffic.trimmed}. {need}"
        )
        title = f"{_TOO_SHORT if short else 'Retention unknown'}: {topic}"
        advice = f"Have its `retention.ms` be at least {needed}, {otherwise}"
        yield Finding(Level.FAULT if short else Level.NOTE, title, seen, advice)
        return
    if "delete" not in settings.get("cleanup.policy", "delete"):
        return
    if 0 <= (kept := int(settings["retention.ms"])) < needed:
        seen = f"Its `retention.ms` keeps {roughly(kept)}. {need}"
        advice = f"Set the topic's `retention.ms` to at least {needed}, {otherwise}"
        yield Finding(Level.FAULT, f"{_TOO_SHORT}: {topic}", seen, advice)
    elif 0 <= kept < whole:
        seen = f"Its `retention.ms` keeps {roughly(kept)}. Rebuilding all `history` reads {roughly(whole)}."
        advice = "Keep the state folder on a lasting volume, or back it up."
        yield Finding(Level.NOTE, f"A rebuild would restore part of the history: {topic}", seen, advice)
    busiest = max((count for at, count in traffic.records.items() if at.topic == topic), default=0)
    pace = busiest * traffic.bytes_per_record / traffic.span if traffic.measured and busiest else 0
    if 0 <= (room := int(settings.get("retention.bytes", -1))) < pace * needed:
        seen = (
            f"Its `retention.bytes` keeps {size(room)} a partition, which the busiest fills in about "
            f"{roughly(room / pace)}, or later if it is compressed. {need}"
        )
        advice = f"Set the topic's `retention.bytes` to at least {math.ceil(pace * needed)}, {otherwise}"
        yield Finding(Level.FAULT, f"{_TOO_SHORT}: {topic}", seen, advice)


def estimate_disk(config: Config, flows: Mapping[Stream, Sequence[StreamRate]]) -> Finding:
    join = config.join
    row = WEIGHTED_ROW if config.weighted else ROW
    row_bytes = (row.itemsize + _EXTRA_BYTES) * rows_an_event(config)
    rule = f"An event takes {row_bytes} bytes for {format_duration(join.retention)}, by `wait` and `grace`."
    if not all(traffic.measured for some in flows.values() for traffic in some):
        each = size(1e6 / DAY * row_bytes * join.retention)
        seen = f"{rule} One burst of records gives no rate; a million events a day would need {each}."
        return Finding(Level.NOTE, "Disk for waiting rows", seen)
    rates = {stream: sum(traffic.events_per_ms for traffic in some) for stream, some in flows.items()}
    total = sum(rates.values()) * row_bytes * join.retention
    if join.settle == "after_wait":
        outcome_bytes = SCHEDULED.itemsize + _EXTRA_BYTES
        total += rates[Stream.PREDICTIONS] * outcome_bytes * join.wait
        rule += f" An outcome takes {outcome_bytes} more until it settles."
    daily = " and ".join(f"{rate * DAY:,.0f} {stream}" for stream, rate in rates.items())
    seen = f"The recent rate is {daily} a day. {rule}"
    advice = "Give `--state-dir` that, and room to grow."
    return Finding(Level.NOTE, f"Disk for waiting rows: about {size(total)}", seen, advice)


class DecodedSample(NamedTuple):
    events: list[Events]
    intake: Intake

    @property
    def accepted(self) -> int:
        return sum(len(events.time) for events in self.events)


def decode_sample(config: Config, stream: Stream, batches: Sequence[Records]) -> DecodedSample:
    """Uses the service's decoder, so that the two cannot disagree. No event is late or left to `sample`."""
    intake, now = Intake(), wall_clock()
    decoder = Decoder(config.model_copy(update={"sample": 1.0}), intake, registry=config.schema_registry)
    accepted: list[Events] = []
    for records in batches:
        decoded = decoder.decode_records(records, now=now)
        accepted += [events for events in decoded if events.stream is stream]
    return DecodedSample(accepted, intake)


def check_accepted(
    stream: Stream, before: DecodedSample, after: DecodedSample, *, all_read: bool
) -> Iterator[Finding]:
    read, accepted = after.intake.read[stream], after.accepted
    if not read and (filtered := after.intake.skipped[stream, Skip.FILTERED]):
        seen = f"It leaves out all {filtered:,} sampled records."
        level = Level.FAULT if all_read else Level.UNSURE
        yield Finding(level, f"`{stream}.where` keeps nothing", seen, "Check its paths and values.")
    if not read:
        return
    seen = f"The config below accepts {share(accepted, read)} sampled {stream}"
    seen += "." if accepted == before.accepted else f"; the one given accepts {before.accepted:,}."
    causes = [f"{line.partition(': ')[2]}." for line in after.intake.explain() if line.startswith(stream)]
    if read - accepted > TOLERATED * read:
        advice = "Correct the field or the producer, or leave such records out with `where`."
        yield Finding(Level.FAULT, f"Rejected {stream}", " ".join([seen, *causes]), advice)
    else:
        yield Finding(Level.NOTE, f"Readable {stream}", " ".join([seen, *causes]))
    if stream is Stream.PREDICTIONS and after.intake.unanswered > TOLERATED * read:
        seen = f"{share(after.intake.unanswered, read)} sampled predictions hold no usable answer, and "
        seen += f"count as flagging nothing. The first is at {after.intake.first_unanswered}."
        yield Finding(Level.FAULT, "Unanswered predictions", seen, "Correct the field, or mend the model.")


def check_encoding(
    config: Config, latest: Mapping[Stream, list[Records]], unframed: Intake
) -> Iterator[Finding]:
    for stream, batches in latest.items():
        sampled = count(batches)
        framed = [value for records in batches for value in records.values if value and not value[0]]
        if config.schema_registry is None and len(framed) > TOLERATED * sampled:
            seen = (
                f"{share(len(framed), sampled)} sampled values start with a zero byte, as "
                f"Schema Registry records do. The first names schema {int.from_bytes(framed[0][1:5])}."
            )
            advice = "Set `schema_registry.url`, install the `registry` extra, and run this again."
            yield Finding(Level.FAULT, f"No Schema Registry is set: {stream}", seen, advice)
        if unframed.read[stream] > TOLERATED * sampled:
            seen = " ".join(f"{line}." for line in unframed.explain() if line.startswith(stream))
            advice = "Check that `schema_registry.url` is the registry that the producers use."
            yield Finding(Level.FAULT, f"Records do not fit their schemas: {stream}", seen, advice)


def check_presets(latest: Mapping[Stream, Sequence[Records]]) -> Iterator[Finding]:
    for stream, batches in latest.items():
        survey = Survey(batches, StreamSection())
        for producer, preset, path, start in _SIGNS:
            signs = sum(str(value).startswith(start) for value in survey.values(path))
            if 2 * signs > len(survey):
                seen = f"{share(signs, len(survey))} sampled records have its `{path}`."
                advice = f"The preset config/presets/{preset} reads this shape; prefer it to any guess here."
                yield Finding(Level.NOTE, f"The {stream} come from {producer}", seen, advice)
