"""Finds the schema id that a value or key names, before its payload or in a header, and gives its JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from monitor.config import TaskConfig
from monitor.config.kafka import SchemaRegistry
from monitor.config.streams import LabelStream, PredictionStream, alternatives
from monitor.decode import Intake
from monitor.decode.json_values import embedded
from monitor.decode.parsing import (
    FRAME_BYTES,
    INTEGER_BYTES,
    UUID_BYTES,
    EncodedKey,
    RecordKey,
    has_likely_id,
)
from monitor.decode.values import MAX_RECORD_BYTES
from monitor.events import Headers, Records, Stream
from monitor.sources.registry.json_schema import JsonSchemaReader
from monitor.sources.registry.rest_api import SchemaId
from monitor.sources.registry.schema_cache import BackgroundLookup, Readers, SchemaCache
from monitor.sources.registry.values import TooLarge, Unreadable

_GUID_FRAME_BYTES = 17  # a one, then the schema's GUID


class Frame(NamedTuple):
    schema: SchemaId
    payload: bytes
    in_header: bool


class Framing:
    """Finds the frames of one topic's values, or of its keys."""

    def __init__(self, topic: str, part: str) -> None:
        self._part = part
        self.subject = f"{topic}-{part}"
        self._header = f"__{part}_schema_id"
        self._prefix = b""
        self._schema = SchemaId(self.subject, 0)

    def frame(self, raw: bytes | None, headers: Headers) -> Frame | None:
        if raw is None:
            return None
        header = dict(headers).get(self._header) if headers else None
        if header:
            size = _GUID_FRAME_BYTES if header[0] else FRAME_BYTES
            if header[0] <= 1 and len(header) >= size:
                # Protobuf's message indexes follow the id, wherever that is.
                return Frame(self._named(header[:size]), header[size:] + raw, True)
        if len(raw) < FRAME_BYTES or raw[0]:
            return None
        schema = self._named(raw[:FRAME_BYTES])
        if self._part == "key" and len(raw) in (INTEGER_BYTES, UUID_BYTES):
            if not has_likely_id(raw):
                return None
            schema = SchemaId(schema.subject, schema.id, True)
        return Frame(schema, raw[FRAME_BYTES:], False)

    def _named(self, prefix: bytes) -> SchemaId:
        if prefix != self._prefix:  # neighbours mostly share a schema
            id = UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:])
            self._prefix, self._schema = prefix, SchemaId(self.subject, id)
        return self._schema


class _Framed(NamedTuple):
    records: Records
    values: list[Frame | None]
    keys: list[Frame | None]


class RegistryTranscoder:
    """The `Transcoder` of a config with a `schema_registry` section."""

    def __init__(self, config: TaskConfig, section: SchemaRegistry, intake: Intake) -> None:
        self._intake = intake
        self._schemas = SchemaCache(section)
        self._lookup = BackgroundLookup(self._schemas)
        self._reads_headers = section.schema_id_headers
        self._prediction_topics = config.predictions.topic
        self._keyed: set[str] = set()
        # Elsewhere the key is a last resort, which a record may not need.
        self._always_keyed: set[str] = set()
        streams: list[PredictionStream | LabelStream] = [config.predictions, *config.label_sources]
        for stream in streams:
            segments = config.segments if stream is config.predictions else None
            for paths in map(alternatives, _texts([stream.model_dump(), segments])):
                from_key = [path.startswith("key:") for path in paths]
                if from_key[0]:
                    self._always_keyed.update(stream.topic)
                if any(from_key):
                    self._keyed.update(stream.topic)

    def transcode(self, records: Records) -> Records:
        framed = self._framed(records)
        return self._convert(framed, self._schemas.look_up(_ids([framed])))

    def poll(self, batch: Sequence[Records], timeout: float) -> list[Records] | None:
        framed = list(map(self._framed, batch))
        readers = self._lookup.poll(_ids(framed), timeout)
        if readers is None:
            return None
        converted = [self._convert(part, readers) for part in framed]
        return [records for records in converted if len(records.values)]

    def _framed(self, records: Records) -> _Framed:
        values = self._frames(records, records.values, "value")
        if records.keys is None or records.partition.topic not in self._keyed:  # it may then hold anything
            return _Framed(records, values, [None] * len(values))
        return _Framed(records, values, self._frames(records, records.keys, "key"))

    def _frames(self, records: Records, column: Sequence[bytes | None], part: str) -> list[Frame | None]:
        framing = Framing(records.partition.topic, part)
        headers = records.headers if self._reads_headers else None
        frames = list(map(framing.frame, column, headers or repeat(())))
        if part == "key" and any(raw and not frame for raw, frame in zip(column, frames, strict=True)):
            self._schemas.with_raw_keys.add(framing.subject)
        return frames

    def _convert(self, framed: _Framed, readers: Readers) -> Records:
        records = framed.records
        if not readers:
            return records
        key_needed = records.partition.topic in self._always_keyed
        rows: list[int] = []
        values: list[bytes | None] = []
        keys: list[bytes | None] = []
        for row, value in enumerate(records.values):
            key = None if records.keys is None else records.keys[row]
            try:
                if value is not None:  # a tombstone stays one, whatever its key
                    if frame := framed.values[row]:
                        value = _value(value, frame, readers)
                    if key is not None and (frame := framed.keys[row]):
                        key = _key(key, frame, readers, key_needed)
            except Unreadable as error:
                self._reject(records, row, error)
                continue
            rows.append(row)
            values.append(value)
            keys.append(key)
        return replace(records.only(rows), values=values, keys=None if records.keys is None else keys)

    def _reject(self, records: Records, row: int, error: Unreadable) -> None:
        stream = Stream.PREDICTIONS if records.partition.topic in self._prediction_topics else Stream.LABELS
        place = records.partition.describe(records.offsets[row])
        self._intake.read[stream] += 1
        self._intake.reject(stream, error.reason, 1, place, str(error))


def _ids(batch: Sequence[_Framed]) -> Counter[SchemaId]:
    return Counter(frame.schema for part in batch for frame in (*part.values, *part.keys) if frame)


def _value(raw: bytes, frame: Frame, readers: Readers) -> bytes:
    try:
        return _unframed(frame, readers, "value")
    except Unreadable:
        # A producer of plain JSON may have copied the headers of the record that it answers.
        copied = frame.in_header and not isinstance(readers[frame.schema], JsonSchemaReader)
        if copied and _is_json_object(raw):
            return raw
        raise


def _is_json_object(raw: bytes) -> bool:
    return (
        raw.startswith(b"{")
        and len(raw) <= MAX_RECORD_BYTES
        and embedded(raw.decode(errors="replace")) is not None
    )


def _key(raw: bytes, frame: Frame, readers: Readers, needed: bool) -> bytes:
    try:
        text = _unframed(frame, readers, "key")
    except Unreadable:
        if frame.schema.maybe_raw:
            return raw
        if needed:
            raise
        return EncodedKey(raw)
    return RecordKey(text) if text.startswith(b"{") else text


def _unframed(frame: Frame, readers: Readers, part: str) -> bytes:
    try:
        reader = readers[frame.schema]
        if isinstance(reader, str):
            raise Unreadable(reader)
        text = _bounded(reader(_bounded(frame.payload)))
        # A key that is one string must equal the same id in a body, so it loses its quotes.
        return msgspec.json.decode(text, type=str).encode() if text.startswith(b'"') else text
    except Unreadable as error:
        fault = error
    except RecursionError:
        fault = TooLarge("it is nested too deeply")
    except Exception as error:  # the libraries raise many kinds for bad bytes, and some quote them
        fault = Unreadable(f"it does not fit that schema ({type(error).__name__})")
    raise type(fault)(f"the {part} has schema id {frame.schema.id}, but {fault}")


def _bounded(content: bytes) -> bytes:
    if len(content) > MAX_RECORD_BYTES:
        raise TooLarge(f"it is over {MAX_RECORD_BYTES >> 20} MiB")
    return content


def _texts(setting: Any) -> Iterator[str]:
    if isinstance(setting, str):
        yield setting
    elif isinstance(setting, dict | list | tuple):
        for inner in setting.items() if isinstance(setting, dict) else setting:
            yield from _texts(inner)
