"""Whether records can be read. Samples go through the service's decoder, so the two cannot disagree."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from monitor.config import Config
from monitor.config.streams import StreamSection
from monitor.decode import Decoder, Intake
from monitor.doctor.findings import TOLERATED, Finding, Level, share
from monitor.doctor.sampling import count
from monitor.doctor.survey import Survey
from monitor.events import Records, Skip, Stream
from monitor.units import NEVER, wall_clock

_NO_FIELD = "\0"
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


class Event(NamedTuple):
    id: str
    time: int
    value: int  # in a multi-label task, 1 if it has any class
    place: int


class Decoded(NamedTuple):
    events: list[Event]
    intake: Intake


def decode_sample(config: Config, stream: Stream, batches: Sequence[Records]) -> Decoded:
    intake, now = Intake(), wall_clock()
    decoder = Decoder(config.model_copy(update={"sample": 1.0}), intake, registry=config.schema_registry)
    events: list[Event] = []
    for records in batches:
        for some in decoder.decode_records(records, now=now, late_before=NEVER):
            if some.stream is stream:
                value = some.value.max(axis=1) if config.label_space.multilabel else some.value
                events += map(Event, some.ids, some.time.tolist(), value.tolist(), some.place.tolist())
    return Decoded(events, intake)


def arrivals(config: Config, stream: Stream, batches: Sequence[Records]) -> dict[int, int]:
    """Each event's Kafka time, by its place: what the decoder falls back on without a time field."""
    untimed = {
        name: section.model_copy(update={"fields": section.fields.model_copy(update={"time": _NO_FIELD})})
        for name, section in (("predictions", config.predictions), ("labels", config.label_sources[0]))
    }
    return {
        event.place: event.time
        for event in decode_sample(config.model_copy(update=untimed), stream, batches).events
    }


def check_accepted(stream: Stream, before: Decoded, after: Decoded, *, all_read: bool) -> Iterator[Finding]:
    read, accepted = after.intake.read[stream], len(after.events)
    if not read and (filtered := after.intake.skipped[stream, Skip.FILTERED]):
        seen = f"It leaves out all {filtered:,} sampled records."
        level = Level.FAULT if all_read else Level.UNSURE
        yield Finding(level, f"`{stream}.where` keeps nothing", seen, "Check its paths and values.")
    if not read:
        return
    seen = f"The config below accepts {share(accepted, read)} sampled {stream}"
    seen += "." if accepted == len(before.events) else f"; the one given accepts {len(before.events):,}."
    causes = [f"{line.partition(': ')[2]}." for line in after.intake.explain() if line.startswith(stream)]
    if read - accepted > TOLERATED * read:
        advice = "Correct the field or the producer, or leave such records out with `where`."
        yield Finding(Level.FAULT, f"Rejected {stream}", " ".join([seen, *causes]), advice)
    else:
        yield Finding(Level.NOTE, f"Readable {stream}", " ".join([seen, *causes]))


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
