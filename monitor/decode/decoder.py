"""Kafka records to events."""

from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.config.kafka import SchemaRegistry
from monitor.decode.columns import Field, FieldKind, RowBatch
from monitor.decode.confidence import ENOUGH_ROWS, SCORE_IS_CONFIDENCE, ConfidenceCheck
from monitor.decode.intake import Intake
from monitor.decode.json_values import embedded
from monitor.decode.parsing import HEADER, KEY, Parsed, RecordParser, SharedParser, Wanted, offsets_of
from monitor.decode.readers import LabelReader, PredictionReader, StreamReader, read_events
from monitor.events import Awaited, Events, Ints, Records, Skip, none_awaited

ENCODED_KEYS = "encoded_keys"
_TOPIC_SHIFT = 58
_PARTITION_SHIFT = 44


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
        self.wanted = {name: topic.wanted for name, topic in self._topics.items()}
        paths = [field.path for wanted in self.wanted.values() for field in wanted.fields]
        self.needs_keys = any(path.startswith(KEY) for path in paths)
        ids_in_headers = registry is not None and registry.schema_id_headers
        self.needs_headers = ids_in_headers or any(path.startswith(HEADER) for path in paths)

    def decode_records(
        self, records: Records, *, now: int, shared: SharedParser | None = None
    ) -> list[Events]:
        """Events dated well after `now` are rejected. A stream with no accepted event is left out."""
        parsed = shared.parsed(records) if shared else None
        return self._topics[records.partition.topic].decode(records, parsed, now, self._awaited)


class _PlacedRecords:
    """Gives each record a place, from its topic's rank, its partition and its offset, and finds it again."""

    def __init__(self, records: Records, rank: int) -> None:
        self.records = records
        self._base = rank << _TOPIC_SHIFT | records.partition.number << _PARTITION_SHIFT

    def placed(self, batch: RowBatch) -> RowBatch:
        """From a batch whose places are offsets."""
        return replace(batch.shifted(self._base), record_times=self.times, from_kafka=True)

    def rows(self, places: Ints) -> Ints:
        return offsets_of(self.records).searchsorted(places - self._base)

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
        fields = list(dict.fromkeys(field for reader in self._readers for field in reader.fields))
        filters = [
            Field(path, FieldKind.CATEGORY) for reader in self._readers for path in reader.section.where
        ]
        self.wanted = Wanted(fields, [field for field in filters if field in fields])
        self._warns_of_keys = any(field.path.startswith(KEY) for field in fields) and registry is None
        self._confidence = ConfidenceCheck(config, paired=bool(sources))
        self._parser = RecordParser(fields)

    def decode(self, records: Records, parsed: Parsed | None, now: int, awaited: Awaited) -> list[Events]:
        placed = _PlacedRecords(records, self._rank)
        batch = self._batch(placed, parsed or self._parser.parse(records))
        read = read_events(self._readers, batch, now, awaited)
        self._confidence.see(read, placed.bodies)
        warning = self._confidence.warning(ENOUGH_ROWS)
        if warning:
            self._intake.warn_once(SCORE_IS_CONFIDENCE, warning)
        return read

    def _batch(self, placed: _PlacedRecords, parsed: Parsed) -> RowBatch:
        columns = parsed.batch.columns
        own = {field: columns[field] for field in self.wanted.fields if field in columns}
        batch = placed.placed(replace(parsed.batch, columns=own, ids={}))
        # A record without a readable body belongs to no stream in particular, and is counted once.
        stream = self._readers[0].stream
        if parsed.tombstones:
            self._intake.skipped[stream, Skip.TOMBSTONE] += parsed.tombstones
        self._intake.reject_broken(stream, batch)
        if self._warns_of_keys and parsed.has_encoded_keys:
            self._intake.warn_once(
                ENCODED_KEYS,
                f"Topic {placed.records.partition.topic} has keys that a Schema Registry's serializer wrote. "
                f"Set `schema_registry`, or `{KEY}` cannot read them.",
            )
        return batch
