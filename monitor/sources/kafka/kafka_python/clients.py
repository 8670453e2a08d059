"""The clients, on kafka-python. They use some of its private parts, so its minor version is pinned."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import FetchRequest, IsolationLevel
from kafka.protocol.metadata import MetadataRequest
from kafka.record import MemoryRecords

from monitor.config.kafka import Kafka
from monitor.events import Partition, Records
from monitor.sources.kafka.client import (
    TIMEOUT,
    CorruptBatch,
    Message,
    OffsetsLost,
    TimedOffset,
    Topic,
    Unavailable,
)
from monitor.sources.kafka.kafka_python.batches import UNIT, FailedFetches, PartitionBatches
from monitor.sources.kafka.kafka_python.connection import connect, translated_errors

TIMEOUT_MS = int(TIMEOUT * 1000)
_READ_COMMITTED = 1
_LAST_VERSION_WITH_NAMES = 12
_DAMAGE = (errors.CorruptRecordError.errno, errors.UnknownError.errno)
_CONSUMER = {"enable_auto_commit": False, "metrics_enabled": False}
_READING = {
    "isolation_level": "read_committed",
    "auto_offset_reset": "none",
    "max_poll_records": (2 << 20) // UNIT,
    "fetch_max_bytes": 2 << 20,  # the library copies each response several times
    # A broker answers a connection's requests in order, so a long poll would hold up the next probe.
    "fetch_max_wait_ms": 10,
}


class KafkaPythonClient:
    """A `Client`. The library fetches, and `PartitionBatches` parses what it fetched."""

    def __init__(self, settings: Kafka, *, keys: bool, headers: bool) -> None:
        self._consumer = connect(KafkaConsumer, settings, **_CONSUMER, **_READING)
        self._consumer._fetcher.PartitionRecords = self._batches
        self._parse = self._consumer._fetcher._parse_fetched_data
        self._consumer._fetcher._parse_fetched_data = self._parse_unless_damaged
        self._uncommitted = copy(self._consumer._fetcher)  # on the same connections; it never fetches
        self._uncommitted._isolation_level = IsolationLevel.READ_UNCOMMITTED
        self._keys, self._headers = keys, headers
        self._failures: dict[Any, FailedFetches] = {}

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        described = {}
        with translated_errors():
            for topic in self._metadata(topics).topics:
                error = errors.for_code(topic.error_code)
                if error is errors.NoError:
                    described[topic.name] = Topic(str(topic.topic_id or ""), len(topic.partitions))
                elif error is not errors.UnknownTopicOrPartitionError:
                    raise error(topic.name)
        return described

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with translated_errors():
            return _ours(self._consumer.beginning_offsets(_theirs(partitions), TIMEOUT_MS))

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with translated_errors():
            return _ours(self._consumer.end_offsets(_theirs(partitions), TIMEOUT_MS))

    def written_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The library has one isolation level for all requests, so the answer comes from a second fetcher."""
        with translated_errors():
            return _ours(self._uncommitted.end_offsets(_theirs(partitions), TIMEOUT_MS))

    def offsets_at(self, partitions: Collection[Partition], time: int) -> dict[Partition, TimedOffset]:
        with translated_errors():
            found = self._consumer.offsets_for_times(dict.fromkeys(_theirs(partitions), time), TIMEOUT_MS)
        return {Partition(*at): TimedOffset(hit.offset, hit.timestamp) for at, hit in found.items() if hit}

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.assign(_theirs(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)
            self._failures[partition] = FailedFetches(partition)

    def poll(self, timeout: float) -> list[Records | CorruptBatch]:
        with translated_errors():
            try:
                polled = self._consumer.poll(timeout_ms=timeout * 1000)
            except errors.OffsetOutOfRangeError as error:
                raise OffsetsLost(_ours(error.args[0])) from error
            except errors.LogTruncationError as error:
                raise OffsetsLost(_ours(error.divergent_offsets)) from error
        return [item for taken in polled.values() for item in filter(None, taken)]

    def positions(self) -> dict[Partition, int]:
        # The public position() can block or raise, and scans every partition on each call.
        assignment = self._consumer._subscription.assignment
        return {Partition(*partition): state.position.offset for partition, state in assignment.items()}

    def serves(self, partition: Partition, offset: int) -> bool:
        manager = self._consumer._manager

        async def ask(leader: int) -> Any:
            return await manager.wait_for(
                manager.send(_one_batch_request(partition, offset), leader), TIMEOUT_MS
            )

        with translated_errors():
            self._metadata({partition.topic, *(at.topic for at in self._failures)})
            leader = manager.cluster.leader_for_partition(TopicPartition(*partition))
            if leader is None or leader < 0:
                raise Unavailable("the partition has no leader")
            return _is_served(manager.run(ask, leader), offset)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)

    def _metadata(self, topics: Collection[str]) -> Any:
        """The public calls answer from a cache, or list the whole cluster, and give no topic ids."""
        manager = self._consumer._manager
        wanted = [MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics]
        request = MetadataRequest(topics=wanted, allow_auto_topic_creation=False)

        async def ask() -> Any:
            response = await manager.wait_for(manager.send(request), TIMEOUT_MS)
            # Offset requests never look for a new leader by themselves.
            manager.cluster.update_metadata(response)
            return response

        return manager.run(ask)

    def _parse_unless_damaged(self, fetch: Any) -> Any:
        """The library would raise, which stops every partition. This one stays put, and is found stalled."""
        if _shows_damage(fetch.partition_data):
            self._consumer._subscription.move_partition_to_end(fetch.topic_partition)
            return None
        return self._parse(fetch)

    def _batches(self, offset: int, partition: Any, batches: Any, **fetch: Any) -> PartitionBatches:
        aborted, on_drain = fetch["aborted_transactions"], fetch["on_drain"]
        failures = self._failures[partition]
        return PartitionBatches(
            offset, partition, batches, aborted, on_drain, failures, keys=self._keys, headers=self._headers
        )


class KafkaPythonGroupClient:
    """A consumer of its own, because one with a group stops fetching while the coordinator is away."""

    def __init__(self, settings: Kafka, group: str) -> None:
        self._consumer = connect(KafkaConsumer, settings, group_id=group, **_CONSUMER)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        theirs = {TopicPartition(*at): OffsetAndMetadata(offset, "", -1) for at, offset in offsets.items()}
        with translated_errors():
            self._consumer.commit(theirs, timeout_ms=TIMEOUT_MS)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


def _theirs(partitions: Collection[Partition]) -> list[Any]:
    return [TopicPartition(*partition) for partition in partitions]


def _ours(offsets: Mapping[Any, int]) -> dict[Partition, int]:
    return {Partition(*partition): offset for partition, offset in offsets.items()}


class KafkaPythonProducer:
    def __init__(self, settings: Kafka) -> None:
        self._undelivered: Exception | None = None
        self._producer = connect(
            KafkaProducer, settings, linger_ms=50, batch_size=1 << 18, max_block_ms=TIMEOUT_MS
        )

    def send(self, topic: str, message: Message) -> None:
        self._raise_undelivered()
        with translated_errors():
            sent = self._producer.send(topic, message.value, key=message.key, headers=list(message.headers))
        sent.add_errback(self._note_undelivered)

    def flush(self) -> None:
        with translated_errors():
            self._producer.flush(TIMEOUT)
        self._raise_undelivered()

    def close(self) -> None:
        with translated_errors():
            self._producer.close(timeout=1)

    def _note_undelivered(self, error: Exception) -> None:
        self._undelivered = error

    def _raise_undelivered(self) -> None:
        error, self._undelivered = self._undelivered, None
        if error:
            raise Unavailable(str(error))


class KafkaPythonAdmin:
    def __init__(self, settings: Kafka) -> None:
        self._admin = connect(KafkaAdminClient, settings, request_timeout_ms=TIMEOUT_MS)

    def topic_names(self) -> list[str]:
        with translated_errors():
            return list(self._admin.list_topics())

    def topic_settings(self, topics: Collection[str], keys: Collection[str]) -> dict[str, dict[str, str]]:
        wanted = [ConfigResource("TOPIC", topic, dict.fromkeys(keys)) for topic in topics]
        with translated_errors():
            described = self._admin.describe_configs(wanted, config_filter="all") if wanted else {}
        return {
            topic: {key: entry["value"] for key, entry in entries.items() if entry["value"]}
            for topic, entries in described.get("topic", {}).items()
        }

    def create_topic(self, topic: str) -> None:
        with translated_errors(), suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics([topic], wait_for_metadata=True)

    def close(self) -> None:
        self._admin.close()


def _one_batch_request(partition: Partition, offset: int) -> Any:
    """A broker sends the first batch whole, however few bytes are asked for."""
    topic = FetchRequest.FetchTopic
    wanted = topic.FetchPartition(partition=partition.number, fetch_offset=offset, partition_max_bytes=1)
    return FetchRequest(
        max_wait_ms=0,
        min_bytes=0,
        max_bytes=1,
        isolation_level=_READ_COMMITTED,
        topics=[topic(topic=partition.topic, partitions=[wanted])],
        forgotten_topics_data=[],
        min_version=FetchRequest.min_version_for_isolation_level(_READ_COMMITTED),
        max_version=_LAST_VERSION_WITH_NAMES,
    )


def _is_served(response: Any, offset: int) -> bool:
    """Judges the answer to `_one_batch_request`. Raises `Unavailable` if it proves nothing."""
    answers = [answer for topic in response.responses for answer in topic.partitions]
    if not answers or response.throttle_time_ms:
        raise Unavailable("the broker put off the request")
    (answer,) = answers
    if answer.error_code in _DAMAGE:
        return False
    if answer.error_code == errors.OffsetOutOfRangeError.errno:
        return True  # reading it will report the gap
    if answer.error_code:
        raise Unavailable(errors.for_code(answer.error_code).__name__)
    return bool(offset >= answer.last_stable_offset or MemoryRecords(answer.records or b"").has_next())


def _shows_damage(answer: Any) -> bool:
    """Whether one partition's share of a response is such an error, or bytes with no whole batch."""
    if answer.error_code:
        return answer.error_code in _DAMAGE
    return bool(answer.records) and not MemoryRecords(answer.records).has_next()
