"""Kafka records to events."""

from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.config.registry import SchemaRegistry
from monitor.decode.columns import RECORD_TIME, Batch, Column, Field, RecordTimes, bytes_text
from monitor.decode.confidence import ENOUGH_ROWS, SCORE_IS_CONFIDENCE, ConfidenceCheck
from monitor.decode.fields.keys import is_encoded, read_keys
from monitor.decode.formats.json_paths import embedded
from monitor.decode.formats.json_rows import JsonRows
from monitor.decode.intake import Intake
from monitor.decode.labels import LabelReader
from monitor.decode.predictions import PredictionReader
from monitor.decode.stream_reader import StreamReader, TimeBounds
from monitor.decode.ties import last_source_wins
from monitor.events import Awaited, Events, Ints, Predictions, Records, Skip, none_awaited
from monitor.packed import NULL, Packed

KEY = "key:"
HEADER = "header:"
ENCODED_KEYS = "encoded_keys"
_TOPIC_SHIFT = 58
_PARTITION_SHIFT = 44


class Decoder:
    """Turns one partition's records into the accepted events of every stream that lists its topic.

    What a record holds never raises: it is counted in the `Intake` as read, rejected or skipped.
    `needs_keys` and `needs_headers` say what the source must supply. Use it from one thread.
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

    def decode_records(self, records: Records, *, now: int, late_before: int) -> list[Events]:
        """Events dated before `late_before` are rejected. A stream with no accepted event is left out."""
        return self._topics[records.partition.topic].decode(
            records, TimeBounds(now, late_before, self._awaited)
        )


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

    def decode(self, records: Records, bounds: TimeBounds) -> list[Events]:
        batch = self._batch(records)
        read = [events for reader in self._readers if (events := reader.read(batch, bounds))]

        def bodies_at(places: Ints) -> list[Any]:
            rows = np.searchsorted(records.offsets, places & (1 << _PARTITION_SHIFT) - 1)
            return [embedded((records.values[row] or b"").decode(errors="replace")) for row in rows.tolist()]

        if read and isinstance(read[0], Predictions):
            self._confidence.see(read[0], bodies_at)
            if warning := self._confidence.warning(ENOUGH_ROWS):
                self._intake.warn_once(SCORE_IS_CONFIDENCE, warning)
        return last_source_wins(read)

    def _batch(self, records: Records) -> Batch:
        base = self._rank << _TOPIC_SHIFT | records.partition.number << _PARTITION_SHIFT
        offsets = records.offsets
        unbroken = len(offsets) > 0 and offsets[-1] - offsets[0] + 1 == len(offsets)
        places = base + (np.arange(offsets[0], offsets[-1] + 1) if unbroken else np.array(offsets, np.int64))

        def describe(place: int) -> str:
            return records.partition.describe(place - base)

        # A record without a readable body belongs to no stream in particular, and is counted once.
        stream = self._readers[0].stream
        rows = np.arange(len(places))
        bodies = Packed.of(records.values)
        if (null := bodies.lengths == NULL).any():
            rows, bodies = np.flatnonzero(~null), bodies.without_nulls()
            self._intake.skipped[stream, Skip.TOMBSTONE] += len(places) - len(rows)
        columns, broken = self._bodies.parse(bodies)
        if broken:
            self._intake.read[stream] += len(broken)
            for position, reason, cause in broken:
                self._intake.reject(stream, reason, 1, describe(int(places[rows[position]])), cause)
            rows = np.delete(rows, [record.position for record in broken])
        for field in self.envelope:
            columns[field] = _from_envelope(records, field, rows.tolist())
        if self._warns_of_keys and any(map(is_encoded, records.keys or ())):
            self._intake.warn_once(
                ENCODED_KEYS,
                f"Topic {records.partition.topic} has keys that a Schema Registry's serializer wrote. "
                f"Set `schema_registry`, or `{KEY}` cannot read them.",
            )
        columns[RECORD_TIME] = RecordTimes(records.timestamps, rows)
        return Batch(columns, places[rows], describe, from_kafka=True)


def _from_envelope(records: Records, field: Field, rows: list[int]) -> Column:
    if field.path.startswith(KEY):
        keys = [records.keys[row] if records.keys else None for row in rows]
        return read_keys(keys, field.path.removeprefix(KEY), field.kind)
    name = field.path.removeprefix(HEADER).strip()
    return [bytes_text(dict(records.headers[row]).get(name)) if records.headers else None for row in rows]
