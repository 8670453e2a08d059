"""Kafka records, with their keys and headers, to rows. Tasks that read one topic parse it once."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import is_
from typing import Any, NamedTuple

from monitor.decode.categories import indexed
from monitor.decode.columns import Column, Field, FieldKind, RowBatch, as_coded
from monitor.decode.ids import id_text
from monitor.decode.json_rows import JsonRows
from monitor.decode.json_values import embedded, follow_all, unwrap, unwrap_all
from monitor.decode.places import TopicRecords
from monitor.decode.values import bytes_text
from monitor.events import Partition, Records, respelled
from monitor.packed import NULL

KEY = "key:"
HEADER = "header:"

FRAME_BYTES = 5  # a zero, which starts no JSON, then the schema's id
INTEGER_BYTES, UUID_BYTES = 8, 16
_LIKELY_IDS = range(1, 1 << 24)  # registries count up from 1 or from 100,001


class Wanted(NamedTuple):
    """What one task reads of a topic."""

    fields: Sequence[Field]
    filters: Sequence[Field]  # those among them that its `where` tests


class Parsed(NamedTuple):
    records: TopicRecords
    batch: RowBatch  # with the places of `TopicRecords`
    tombstones: int
    has_encoded_keys: bool


class RecordParser:
    def __init__(self, fields: Collection[Field]) -> None:
        self._envelope = [field for field in fields if field.path.startswith((KEY, HEADER))]
        self._keyed = any(field.path.startswith(KEY) for field in self._envelope)
        self._bodies = JsonRows([field for field in fields if field not in self._envelope])

    def parse(self, parts: Sequence[Records]) -> Parsed:
        """The parts are of one topic."""
        records = TopicRecords(parts)
        places, bodies = records.places, records.values
        tombstones = bodies.lengths == NULL
        if tombstones.any():
            places, bodies = places[~tombstones], bodies.without_nulls()
        batch = self._bodies.parse(bodies, places, records.describe)
        envelope = {
            field: _from_envelope(records, field, records.rows_at(batch.place).tolist())
            for field in self._envelope
        }
        batch = replace(batch, columns={**batch.columns, **envelope})
        encoded = self._keyed and any(map(is_encoded, records.keys))
        return Parsed(records, batch, len(records.places) - len(places), encoded)


class SharedParser:
    """Parses every field that any of some tasks wants, and indexes the rows by what their filters test."""

    def __init__(self, tasks: Iterable[Mapping[str, Wanted]]) -> None:
        fields: dict[str, dict[Field, None]] = {}
        self._filters: dict[str, set[Field]] = {}
        for topic, wanted in (each for task in tasks for each in task.items()):
            fields.setdefault(topic, {}).update(dict.fromkeys(wanted.fields))
            self._filters.setdefault(topic, set()).update(wanted.filters)
        self._parsers = {topic: RecordParser(own) for topic, own in fields.items()}
        self._offered: dict[str, list[Records]] = {}
        self._parsed: dict[tuple[Partition, ...], Parsed] = {}

    def offer(self, batch: Sequence[Records]) -> None:
        """The records that tasks will now ask for. Earlier ones are let go."""
        self._offered, self._parsed = _by_topic(batch), {}

    def grouped(self, batch: Sequence[Records]) -> Iterator[Sequence[Records]]:
        """A topic's partitions go together, since a task pays a fixed cost for each group that it decodes.

        If a task has other records than were offered, they go one by one, so that it shares the rest.
        """
        for topic, parts in _by_topic(batch).items():
            offered = self._offered.get(topic, ())
            if len(parts) == len(offered) and all(map(is_, parts, offered)):
                yield parts
            else:
                yield from ([part] for part in parts)

    def parsed(self, parts: Sequence[Records]) -> Parsed | None:
        """Of one of those groups. None unless these very records were offered."""
        topic, partitions = parts[0].partition.topic, tuple(part.partition for part in parts)
        if not set(map(id, parts)).issubset(map(id, self._offered.get(topic, ()))):
            return None
        if partitions not in self._parsed:
            self._parsed[partitions] = self._parsers[topic].parse(parts)
            batch = self._parsed[partitions].batch
            for field in self._filters[topic] & batch.columns.keys():
                batch.columns[field] = indexed(as_coded(batch.columns[field], len(batch)))
        return self._parsed[partitions]


def _by_topic(batch: Sequence[Records]) -> dict[str, list[Records]]:
    topics: dict[str, list[Records]] = {}
    for records in batch:
        topics.setdefault(records.partition.topic, []).append(records)
    return topics


def _from_envelope(records: TopicRecords, field: Field, rows: list[int]) -> Column:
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
