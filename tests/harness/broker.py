"""One real Apache Kafka node."""

import json
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer

from tests.harness import programs
from tests.harness.programs import kafka_classpath
from tests.harness.server import Server, free_port, wait_until

CLUSTER_ID = "Y2xhc3NpZmllci1tb25pdA"
JVM_OPTIONS = (
    *programs.SHORT_LIVED_JVM,
    "-Xms256m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
# Topics are created automatically, as by default, so that a client which asks for that is caught.
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    # After a kill, the node cannot register again until its old session has lapsed.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


class Broker(Server):
    """Its address is known before it starts, and its address and data last across restarts."""

    def __init__(
        self, directory: Path, port: int | None = None, properties: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(directory)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        controller = f"127.0.0.1:{free_port()}"
        self._clients = ExitStack()
        self._properties = {
            **PROPERTIES,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.quorum.bootstrap.servers": controller,
            "log.dirs": directory / "data",
            **(properties or {}),
        }

    def start(self) -> None:
        java = [programs.require("java"), *JVM_OPTIONS, "-cp", kafka_classpath()]
        settings = self.directory / "server.properties"
        if not settings.exists():
            settings.write_text("".join(f"{key}={value}\n" for key, value in self._properties.items()))
            formatting = ["format", "--standalone", "--cluster-id", CLUSTER_ID, "--config", str(settings)]
            subprocess.run(
                [*java, "kafka.tools.StorageTool", *formatting], check=True, stdout=subprocess.DEVNULL
            )
        self._launch([*java, "kafka.Kafka", str(settings)], lambda: "Server started" in self.log.read_text())

    def stop(self) -> None:
        self._close_clients()
        super().stop()

    @cached_property
    def admin(self) -> KafkaAdminClient:
        return self._clients.enter_context(closing(KafkaAdminClient(bootstrap_servers=self.address)))

    @cached_property
    def producer(self) -> KafkaProducer:
        producer = KafkaProducer(bootstrap_servers=self.address, linger_ms=5, batch_size=1 << 18)
        self._clients.callback(producer.close, timeout=1)
        return producer

    def create_topic(self, name: str, partitions: int = 1, settings: Mapping[str, str] | None = None) -> None:
        topic = {"num_partitions": partitions, "replication_factor": 1, "configs": dict(settings or {})}
        self.admin.create_topics({name: topic}, wait_for_metadata=True)

    def grow_topic(self, name: str, partitions: int) -> None:
        self.admin.create_partitions({name: partitions})
        wait_until(
            lambda: len(self.admin.describe_topics([name])[0]["partitions"]) == partitions, 30, "partitions"
        )
        self._close_clients()  # the producer caches the old count

    def delete_topic(self, name: str) -> None:
        self.admin.delete_topics([name])
        wait_until(lambda: name not in self.admin.list_topics(), 30, f"{name} to go")
        self._close_clients()  # or the producer's next refresh would create it again

    def send(
        self,
        topic: str,
        values: Iterable[Mapping[str, Any] | bytes | None],
        partition: int | None = None,
        **options: Any,
    ) -> None:
        """Send and flush. None is a tombstone; `options` may be `key`, `headers` and `timestamp_ms`."""
        sent = []
        for value in values:
            body = json.dumps(value).encode() if isinstance(value, Mapping) else value
            key = {"key": b"tombstone"} if body is None else {}  # the client refuses an empty record
            sent.append(self.producer.send(topic, body, partition=partition, **(key | options)))
        self.producer.flush()
        for future in sent:
            future.get(timeout=30)

    def _close_clients(self) -> None:
        self._clients.close()
        vars(self).pop("admin", None)
        vars(self).pop("producer", None)
