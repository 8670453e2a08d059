"""Kafka records to events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monitor.config import TaskConfig
from monitor.config.kafka import SchemaRegistry
from monitor.decode.columns import Field, FieldKind, RowBatch
from monitor.decode.confidence import ENOUGH_ROWS, SCORE_IS_CONFIDENCE, ConfidenceCheck
from monitor.decode.intake import Intake
from monitor.decode.json_values import embedded
from monitor.decode.parsing import HEADER, KEY, Parsed, RecordParser, SharedParser, Wanted
from monitor.decode.places import TOPIC_SHIFT, TopicRecords
from monitor.decode.readers import LabelReader, PredictionReader, StreamReader, read_events
from monitor.events import Awaited, Events, Ints, Records, Skip, none_awaited

ENCODED_KEYS = "encoded_keys"


class Decoder:
    """Turns records into the accepted events of every stream that lists their topic.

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

    def decode_records(self, *parts: Records, now: int, shared: SharedParser | None = None) -> list[Events]:
        """Each part is of another partition of one topic.

        Events dated well after `now` are rejected. A stream with no accepted event is left out.
        """
        parsed = shared.parsed(parts) if shared else None
        return self._topics[parts[0].partition.topic].decode(parts, parsed, now, self._awaited)


class _Topic:
    def __init__(
        self, config: TaskConfig, intake: Intake, name: str, rank: int, registry: SchemaRegistry | None
    ) -> None:
        self._intake = intake
        self._first_place = rank << TOPIC_SHIFT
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

    def decode(
        self, parts: Sequence[Records], parsed: Parsed | None, now: int, awaited: Awaited
    ) -> list[Events]:
        parsed = parsed or self._parser.parse(parts)
        read = read_events(self._readers, self._own_batch(parsed), now, awaited)
        self._confidence.see(read, lambda places: _bodies(parsed.records, places - self._first_place))
        warning = self._confidence.warning(ENOUGH_ROWS)
        if warning:
            self._intake.warn_once(SCORE_IS_CONFIDENCE, warning)
        return read

    def _own_batch(self, parsed: Parsed) -> RowBatch:
        columns, records = parsed.batch.columns, parsed.records
        batch = replace(
            parsed.batch.shifted(self._first_place),
            columns={field: columns[field] for field in self.wanted.fields if field in columns},
            ids={},
            record_times=lambda places: records.times_at(places - self._first_place),
            from_kafka=True,
        )
        # A record without a readable body belongs to no stream in particular, and is counted once.
        stream = self._readers[0].stream
        if parsed.tombstones:
            self._intake.skipped[stream, Skip.TOMBSTONE] += parsed.tombstones
        self._intake.reject_broken(stream, batch)
        if self._warns_of_keys and parsed.has_encoded_keys:
            self._intake.warn_once(
                ENCODED_KEYS,
                f"Topic {parsed.records.topic} has keys that a Schema Registry's serializer wrote. "
                f"Set `schema_registry`, or `{KEY}` cannot read them.",
            )
        return batch


def _bodies(records: TopicRecords, places: Ints) -> list[Any]:
    values = (records.values[row] or b"" for row in records.rows_at(places).tolist())
    return [embedded(value.decode(errors="replace")) for value in values]
