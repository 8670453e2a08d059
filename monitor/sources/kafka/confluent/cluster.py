"""Everything on confluent-kafka but reading records: topics, offsets, commits and writing."""

import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import UUID

from confluent_kafka import (
    OFFSET_INVALID,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from monitor.config.kafka import Kafka
from monitor.errors import MonitorError
from monitor.events import Partition
from monitor.sources.kafka.client import TIMEOUT, Message, Refused, TimedOffset, Topic, Unavailable
from monitor.sources.kafka.confluent.properties import properties
from monitor.sources.kafka.security import credentials_refused, handshake_refused, not_connected

BOOTSTRAP_TIMEOUT = 5.0  # seconds
CALLBACK_INTERVAL = 0.05
# librdkafka frees an admin request that it has timed out, and uses it again if the answer then comes, which
# aborts the process. So it is given the longest timeout that it takes, and `_await` keeps the real one.
_NO_TIMEOUT = 3600.0
_Spec: Any = OffsetSpec  # only partly annotated
_PRODUCER_DEFAULTS = {
    "partitioner": "murmur2_random",  # a key goes where kafka-python and Java's client put it
    "enable.idempotence": True,
    "linger.ms": 50,
    "delivery.report.only.error": True,
}
_FATAL = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
)
# The library also calls it an authentication failure when the broker goes away in the middle of one.
_INTERRUPTED = ("Broker transport failure", "Timed out", "Broker handle destroyed", "Disconnected")


class Cluster:
    """Connected once made, with secrets as they are now. `properties` are for further clients."""

    def __init__(self, settings: Kafka) -> None:
        self.faults = ErrorCallback(settings)
        self.properties: dict[str, Any] = properties(settings) | {"error_cb": self.faults}
        if tokens := self.properties.get("oauth_cb"):
            tokens.renew()  # on the library's thread, a failure would end as a timeout
        with ExitStack() as stack:
            with translated_errors():
                self._admin = stack.enter_context(AdminClient(self.properties))
            try:
                with translated_errors():
                    answer = self._admin.describe_cluster(request_timeout=_NO_TIMEOUT)
                    self._await([answer], BOOTSTRAP_TIMEOUT)
                    self.brokers = len(answer.result().nodes)
            except Refused:
                raise
            except Unavailable as error:
                raise not_connected(settings, error, list(self.faults.connection_errors)) from None
            self._stack = stack.pop_all()

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Through the admin client, since a consumer gives no topic ids."""
        described = {}
        with translated_errors():
            answers = self._admin.describe_topics(TopicCollection(list(topics)), request_timeout=_NO_TIMEOUT)
            self._await(answers.values())
            for name, answer in answers.items():
                if not _is_unknown(answer.exception()):
                    topic = answer.result()
                    described[name] = Topic(_topic_id(topic.topic_id), len(topic.partitions))
        return described

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {at: found.offset for at, found in self._offsets(partitions, _Spec.earliest()).items()}

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {at: found.offset for at, found in self._offsets(partitions, _Spec.latest()).items()}

    def written_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        found = self._offsets(partitions, _Spec.latest(), IsolationLevel.READ_UNCOMMITTED)
        return {at: end.offset for at, end in found.items()}

    def offsets_at(self, partitions: Collection[Partition], time: int) -> dict[Partition, TimedOffset]:
        found = self._offsets(partitions, _Spec.for_timestamp(time))
        return {at: TimedOffset(hit.offset, hit.timestamp) for at, hit in found.items() if hit.offset >= 0}

    def close(self) -> None:
        self._stack.close()

    def _offsets(
        self, partitions: Collection[Partition], which: Any, isolation: Any = IsolationLevel.READ_COMMITTED
    ) -> dict[Partition, Any]:
        with translated_errors():
            answers = self._admin.list_offsets(
                {TopicPartition(*at): which for at in partitions},
                isolation_level=isolation,
                request_timeout=_NO_TIMEOUT,
            )
            self._await(answers.values())
            found = {Partition(at.topic, at.partition): answer.result() for at, answer in answers.items()}
        for at, each in found.items():
            if each.offset == OFFSET_INVALID:  # the library reports no error when the leader goes away
                raise Unavailable(f"the leader of {at.topic} partition {at.number} gave no offset")
        return found

    def _await(self, answers: Collection[Future[Any]], timeout: float | None = None) -> None:
        """Left alone, the library would try a wrong password until the request timed out."""
        deadline = time.monotonic() + (timeout or TIMEOUT)
        while True:
            pending = wait(answers, CALLBACK_INTERVAL).not_done
            self._admin.poll(0)
            self.faults.raise_refusal()
            if not pending:
                return
            if time.monotonic() > deadline:
                raise Unavailable("timed out waiting for a broker")


def _is_unknown(error: BaseException | None) -> bool:
    return isinstance(error, KafkaException) and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART


def _topic_id(theirs: Any) -> str:
    """Spelled as by kafka-python, or changing client would look like a recreated topic."""
    high, low = theirs.get_most_significant_bits() % 2**64, theirs.get_least_significant_bits() % 2**64
    return str(UUID(int=high << 64 | low)) if high or low else ""


class ErrorCallback:
    """A client's `error_cb`. Most of librdkafka's errors come this way, while a call merely times out."""

    def __init__(self, settings: Kafka) -> None:
        self._settings = settings
        self._refusal: Refused | None = None
        self.connection_errors: deque[str] = deque(maxlen=20)

    def __call__(self, error: KafkaError) -> None:
        text, sasl = error.str(), self._settings.sasl
        if error.code() in (KafkaError._SSL, KafkaError._TRANSPORT):
            self.connection_errors.append(text)
            self._refusal = handshake_refused(self._settings, text) or self._refusal
        elif error.code() == KafkaError._AUTHENTICATION and sasl:
            if any(words in text for words in _INTERRUPTED):
                return
            refusal = (
                handshake_refused(self._settings, text) if "mechanism handshake failed" in text else None
            )
            self._refusal = refusal or credentials_refused(sasl)

    def raise_refusal(self) -> None:
        refusal, self._refusal = self._refusal, None
        if refusal:
            raise refusal


def translated(error: KafkaError) -> Exception:
    if error.code() in _FATAL:
        return MonitorError(f"cannot use Kafka: {error.str()}")
    return Unavailable(error.str())


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translated(error.args[0]) from None


class ConfluentAdmin(Cluster):
    def topic_names(self) -> list[str]:
        with translated_errors():
            return list(self._admin.list_topics(timeout=TIMEOUT).topics)

    def topic_settings(self, topics: Collection[str], keys: Collection[str]) -> dict[str, dict[str, str]]:
        wanted = [ConfigResource("topic", topic) for topic in topics]
        with translated_errors():
            answers = self._admin.describe_configs(wanted, request_timeout=_NO_TIMEOUT) if wanted else {}
            self._await(answers.values())
        return {
            topic.name: {key: one.value for key, one in answer.result().items() if key in keys and one.value}
            for topic, answer in answers.items()
            if not answer.exception()
        }

    def create_topic(self, topic: str) -> None:
        with translated_errors():
            answer = self._admin.create_topics([NewTopic(topic)], request_timeout=_NO_TIMEOUT)[topic]
            self._await([answer])
            try:
                answer.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise


class ConfluentGroupClient(Cluster):
    """Not a consumer, whose commit has no timeout."""

    def __init__(self, settings: Kafka, group: str) -> None:
        super().__init__(settings)
        self._group = group

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        theirs = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        request = ConsumerGroupTopicPartitions(self._group, theirs)
        with translated_errors():
            answers = self._admin.alter_consumer_group_offsets([request], request_timeout=_NO_TIMEOUT)
            self._await(answers.values())
            for partition in answers[self._group].result().topic_partitions:
                if partition.error:
                    raise translated(partition.error)


class ConfluentProducer(Cluster):
    def __init__(self, settings: Kafka) -> None:
        super().__init__(settings)
        self._undelivered: KafkaError | None = None
        with translated_errors():
            self._producer = Producer(
                _PRODUCER_DEFAULTS | self.properties | {"on_delivery": self._note_delivery}
            )

    def send(self, topic: str, message: Message) -> None:
        with translated_errors():
            self._producer.poll(0)
            self._raise_undelivered()
            try:
                self._producer.produce(topic, message.value, message.key, headers=list(message.headers))
            except BufferError:
                self.flush()
                self._producer.produce(topic, message.value, message.key, headers=list(message.headers))

    def flush(self) -> None:
        with translated_errors():
            waiting = self._producer.flush(TIMEOUT)
        self._raise_undelivered()
        if waiting:
            raise Unavailable(f"timed out with {waiting:,} records unacknowledged")

    def close(self) -> None:
        self._producer.purge(blocking=False)
        super().close()

    def _note_delivery(self, error: KafkaError | None, _: object) -> None:
        self._undelivered = error or self._undelivered

    def _raise_undelivered(self) -> None:
        self.faults.raise_refusal()
        error, self._undelivered = self._undelivered, None
        if error:
            raise translated(error)
