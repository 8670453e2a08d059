"""Kafka records, with their keys and headers, to events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.config.kafka import SchemaRegistry
from monitor.decode.columns import Column, Field, FieldKind, RowBatch
from monitor.decode.confidence import ENOUGH_ROWS, SCORE_IS_CONFIDENCE, ConfidenceCheck
from monitor.decode.ids import id_text
from monitor.decode.intake import Intake
from monitor.decode.json_rows import JsonRows
from monitor.decode.json_values import embedded, follow_all, unwrap, unwrap_all
from monitor.decode.readers import LabelReader, PredictionReader, StreamReader, read_events
from monitor.decode.values import bytes_text
from monitor.events import Awaited, Events, Ints, Records, Skip, none_awaited, respelled
from monitor.packed import NULL, Packed

KEY = "key:"
HEADER = "header:"
ENCODED_KEYS = "encoded_keys"
_TOPIC_SHIFT = 58
_PARTITION_SHIFT = 44

FRAME_BYTES = 5  # a zero, which starts no JSON, then the schema's id
INTEGER_BYTES, UUID_BYTES = 8, 16
_LIKELY_IDS = range(1, 1 << 24)  # registries count up from 1 or from 100,001


class Decoder:
    """Turns one partition's records into the accepted events of every stream that lists its topic.

    What a record holds never raises: it is counted in the `Intake` as read, rejected or skipped.
    `needs_keys` and `needs_headers` say what the source must supply. Use it from one thread.
    `awaited` names ids to keep though `sample` leaves them out.
    """

    def __init__(
        self,
        config: TaskConfig,
        intake: Intake,
        awaited: Awaited = none_awaited,
        registry: SchemaRegistry | None = None,
    ) -> None:
        self._awaited = awaited
        rank = config.topic_order.index
        self._topics = {
            topic: _Topic(config, intake, topic, rank(topic), registry) for topic in config.stream_topics
        }
        paths = [field.path for topic in self._topics.values() for field in topic.envelope]
        self.needs_keys = any(path.startswith(KEY) for path in paths)
        ids_in_headers = registry is not None and registry.schema_id_headers
        self.needs_headers = ids_in_headers or any(path.startswith(HEADER) for path in paths)

    def decode_records(self, records: Records, *, now: int) -> list[Events]:
        """Events dated well after `now` are rejected. A stream with no accepted event is left out."""
        return self._topics[records.partition.topic].decode(records, now, self._awaited)


class _PlacedRecords:
    """Gives each record a place, from its topic's rank, its partition and its offset, and finds it again."""

    def __init__(self, records: Records, rank: int) -> None:
        self.records = records
        self._base = rank << _TOPIC_SHIFT | records.partition.number << _PARTITION_SHIFT
        offsets = records.offsets
        self._gapless = len(offsets) > 0 and offsets[-1] - offsets[0] + 1 == len(offsets)
        numbers = np.arange(offsets[0], offsets[-1] + 1) if self._gapless else np.array(offsets, np.int64)
        self.places: Ints = self._base + numbers

    def describe(self, place: int) -> str:
        return self.records.partition.describe(place - self._base)

    def rows(self, places: Ints) -> Ints:
        rows: Ints = places - self.places[0] if self._gapless else self.places.searchsorted(places)
        return rows

    def times(self, places: Ints) -> Ints:
        return np.fromiter(
            map(self.records.timestamps.__getitem__, self.rows(places).tolist()), np.int64, len(places)
        )

    def bodies(self, places: Ints) -> list[Any]:
        values = (self.records.values[row] or b"" for row in self.rows(places).tolist())
        return [embedded(value.decode(errors="replace")) for value in values]


class _Topic:
    def __init__(
        self, config: TaskConfig, intake: Intake, name: str, rank: int, registry: SchemaRegistry | None
    ) -> None:
        self._intake = intake
        self._rank = rank
        sources = {
            number: source for number, source in enumerate(config.label_sources) if name in source.topic
        }
        shared = name in config.predictions.topic and not config.predictions.where
        paired = {number: shared and not source.where for number, source in sources.items()}
        self._readers: list[StreamReader] = []
        if name in config.predictions.topic:
            self._readers.append(PredictionReader(config, intake, paired=any(paired.values())))
        self._readers += [LabelReader(config, intake, number, paired=paired[number]) for number in sources]
        fields = dict.fromkeys(field for reader in self._readers for field in reader.fields)
        self.envelope = [field for field in fields if field.path.startswith((KEY, HEADER))]
        keyed = any(field.path.startswith(KEY) for field in self.envelope)
        self._warns_of_keys = keyed and registry is None
        self._confidence = ConfidenceCheck(config, paired=bool(sources))
        self._bodies = JsonRows([field for field in fields if field not in self.envelope])

    def decode(self, records: Records, now: int, awaited: Awaited) -> list[Events]:
        placed = _PlacedRecords(records, self._rank)
        read = read_events(self._readers, self._batch(placed), now, awaited)
        self._confidence.see(read, placed.bodies)
        warning = self._confidence.warning(ENOUGH_ROWS)
        if warning:
            self._intake.warn_once(SCORE_IS_CONFIDENCE, warning)
        return read

    def _batch(self, placed: _PlacedRecords) -> RowBatch:
        records, places = placed.records, placed.places
        # A record without a readable body belongs to no stream in particular, and is counted once.
        stream = self._readers[0].stream
        bodies = Packed.of(records.values)
        tombstones = bodies.lengths == NULL
        if tombstones.any():
            places, bodies = places[~tombstones], bodies.without_nulls()
            self._intake.skipped[stream, Skip.TOMBSTONE] += int(tombstones.sum())
        batch = self._bodies.parse(bodies, places, placed.describe)
        batch = replace(batch, record_times=placed.times, from_kafka=True)
        self._intake.reject_broken(stream, batch)
        envelope = {
            field: _from_envelope(records, field, placed.rows(batch.place).tolist())
            for field in self.envelope
        }
        if self._warns_of_keys and any(map(is_encoded, records.keys or ())):
            self._intake.warn_once(
                ENCODED_KEYS,
                f"Topic {records.partition.topic} has keys that a Schema Registry's serializer wrote. "
                f"Set `schema_registry`, or `{KEY}` cannot read them.",
            )
        return replace(batch, columns={**batch.columns, **envelope})


def _from_envelope(records: Records, field: Field, rows: list[int]) -> Column:
    if field.path.startswith(KEY):
        keys = [records.keys[row] if records.keys else None for row in rows]
        return read_keys(keys, field.path.removeprefix(KEY), field.kind)
    name = field.path.removeprefix(HEADER).strip()
    return [bytes_text(dict(records.headers[row]).get(name)) if records.headers else None for row in rows]


class RecordKey(bytes):
    """A key that is a record and was decoded by its schema, as JSON."""


class EncodedKey(bytes):
    """A key that could not be decoded. It is no id, and a rejection shows it so."""

    def __repr__(self) -> str:
        return "a key that no `schema_registry` has decoded"


def has_likely_id(key: bytes) -> bool:
    return len(key) > FRAME_BYTES and not key[0] and int.from_bytes(key[1:FRAME_BYTES]) in _LIKELY_IDS


def is_encoded(key: bytes | None) -> bool:
    """Whether a Schema Registry's serializer wrote the key, as far as its bytes show.

    Raw bytes may also begin with a zero, and only a registry can tell eight of them from an integer.
    """
    if isinstance(key, EncodedKey):
        return True
    if not key or key[0] or len(key) == INTEGER_BYTES or not has_likely_id(key):
        return False
    if len(key) != UUID_BYTES:
        return True
    text = key[FRAME_BYTES + 1 :]  # Avro writes twice a string's length before it
    return key[FRAME_BYTES] == 2 * len(text) and text.isascii()


def _id_of(field: Any, record: str) -> Any:
    """State format 1 has rows under the whole record's text."""
    text = id_text(unwrap(field))
    return respelled(text, record) if text else field


def read_keys(keys: Sequence[bytes | None], path: str, kind: FieldKind) -> list[Any]:
    """The value at the path in each key. With no path, a record of one field stands for that field."""
    values = follow_all(list(map(bytes_text, keys)), path)
    for row, key in enumerate(keys):
        if type(key) is RecordKey:
            fields = None if path else embedded(values[row])
            if isinstance(fields, dict) and len(fields) == 1:
                [only] = fields.values()
                values[row] = _id_of(only, values[row]) if kind is FieldKind.ID else only
        elif is_encoded(key):
            values[row] = EncodedKey() if kind is FieldKind.ID else None
    return unwrap_all(values, kind)
