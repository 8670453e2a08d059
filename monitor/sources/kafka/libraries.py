"""Opens clients from the library that the config names. The other is never imported, to save memory."""

from importlib.util import find_spec

from monitor.config.kafka import Kafka
from monitor.errors import InputError
from monitor.sources.kafka.client import Admin, Client, GroupClient, Producer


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
