"""The Kafka connector's options."""

import json
from collections.abc import Sequence

from monitor.config import Config
from monitor.config.kafka import Kafka

PASSWORD_VARIABLE = "MONITOR_KAFKA__SASL__PASSWORD"
_SHADED = "org.apache.flink.kafka.shaded.org.apache.kafka.common"


def _common(config: Config, topics: Sequence[str]) -> dict[str, str]:
    properties = {"bootstrap.servers": ",".join(config.kafka.bootstrap_servers)} | _security(config.kafka)
    return {"connector": "kafka", "topic": ";".join(topics)} | {
        f"properties.{k}": v for k, v in properties.items()
    }


def _security(kafka: Kafka) -> dict[str, str]:
    """The password is looked up in the environment of Flink's own processes."""
    properties = {"security.protocol": str(kafka.protocol)}
    if kafka.ssl.ca_file:
        properties |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(kafka.ssl.ca_file)}
    if not kafka.ssl.check_hostname:
        properties["ssl.endpoint.identification.algorithm"] = ""
    sasl = kafka.sasl
    if sasl:
        module = "plain.PlainLoginModule" if sasl.mechanism == "PLAIN" else "scram.ScramLoginModule"
        username = json.dumps(sasl.username, ensure_ascii=False)
        login = f'username={username} password="${{env:{PASSWORD_VARIABLE}}}"'
        properties |= {
            "sasl.mechanism": sasl.mechanism,
            "config.providers": "env",
            "config.providers.env.class": f"{_SHADED}.config.provider.EnvVarConfigProvider",
            "config.providers.env.param.allowlist.pattern": PASSWORD_VARIABLE,
            "sasl.jaas.config": f"{_SHADED}.security.{module} required {login};",
        }
    return properties


def source_options(config: Config, topics: Sequence[str], stream: str) -> dict[str, str]:
    return _common(config, topics) | {
        "properties.group.id": f"classifier-monitor-{config.name}-flink-{stream}",
        "properties.isolation.level": "read_committed",
        "properties.allow.auto.create.topics": "false",
        "scan.startup.mode": "earliest-offset",
        "scan.topic-partition-discovery.interval": "30 s",
    }


def sink_options(config: Config, topic: str) -> dict[str, str]:
    return _common(config, [topic]) | {
        "format": "json",
        "json.encode.ignore-null-fields": "true",
        "sink.delivery-guarantee": "exactly-once",
        "sink.transactional-id-prefix": f"classifier-monitor-{topic}",
        "properties.transaction.timeout.ms": "900000",  # the most that brokers allow by default
        "properties.compression.type": "lz4",
    }
