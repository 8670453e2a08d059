"""Opens clients, and writes to topics, with the library that the config names. The other is not imported."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec

from monitor.config.kafka import Kafka
from monitor.errors import InputError, MonitorError
from monitor.sources.kafka.client import Admin, Client, GroupClient, Message, Producer, Unavailable


def check_settings(settings: Kafka) -> None:
    """Raise `InputError` for a library, secret, file or option that no client could be opened with."""
    if _uses_confluent(settings):
        from monitor.sources.kafka.confluent.properties import properties

        properties(settings)
    else:
        from monitor.sources.kafka.kafka_python.connection import arguments

        arguments(settings)


def open_client(settings: Kafka, *, keys: bool, headers: bool) -> Client:
    if _uses_confluent(settings):
        from monitor.sources.kafka.confluent.consumer import ConfluentClient

        return ConfluentClient(settings, keys=keys, headers=headers)
    from monitor.sources.kafka.kafka_python.clients import KafkaPythonClient

    return KafkaPythonClient(settings, keys=keys, headers=headers)


def open_group_client(settings: Kafka, group: str) -> GroupClient:
    if _uses_confluent(settings):
        from monitor.sources.kafka.confluent.cluster import ConfluentGroupClient

        return ConfluentGroupClient(settings, group)
    from monitor.sources.kafka.kafka_python.clients import KafkaPythonGroupClient

    return KafkaPythonGroupClient(settings, group)


def open_producer(settings: Kafka) -> Producer:
    if _uses_confluent(settings):
        from monitor.sources.kafka.confluent.cluster import ConfluentProducer

        return ConfluentProducer(settings)
    from monitor.sources.kafka.kafka_python.clients import KafkaPythonProducer

    return KafkaPythonProducer(settings)


def open_admin(settings: Kafka) -> Admin:
    if _uses_confluent(settings):
        from monitor.sources.kafka.confluent.cluster import ConfluentAdmin

        return ConfluentAdmin(settings)
    from monitor.sources.kafka.kafka_python.clients import KafkaPythonAdmin

    return KafkaPythonAdmin(settings)


def _uses_confluent(settings: Kafka) -> bool:
    if settings.client == "confluent" and not find_spec("confluent_kafka"):
        raise InputError("kafka.client: confluent needs the `fast` extra: pip install '.[fast]' in a clone")
    return settings.client == "confluent"


FLUSH_AFTER = 10_000  # records; few enough to be acknowledged within one timeout


class KafkaWriter:
    """Creates those of `create` that are missing, with the broker's defaults, and never another topic.

    Every fault is a `MonitorError`. All that was sent has been acknowledged once `close` returns.
    """

    def __init__(self, settings: Kafka, create: Collection[str] = ()) -> None:
        self._servers = ", ".join(settings.bootstrap_servers)
        self._sent = 0
        with self._reporting():
            if create:
                with closing(open_admin(settings)) as admin:
                    for topic in sorted(set(create) - set(admin.topic_names())):
                        admin.create_topic(topic)
            self._producer = open_producer(settings)

    def send(
        self, topic: str, value: bytes, key: bytes | None = None, headers: Sequence[tuple[str, bytes]] = ()
    ) -> None:
        """Queue a record. If it cannot be delivered, a later call raises."""
        with self._reporting():
            self._producer.send(topic, Message(value, key, headers))
            self._sent += 1
            if self._sent % FLUSH_AFTER == 0:
                self._producer.flush()

    def close(self) -> None:
        with self._reporting(), closing(self._producer):
            self._producer.flush()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            raise MonitorError(f"cannot write to Kafka at {self._servers}: {error}") from error
