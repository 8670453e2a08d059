"""Kafka: `KafkaReader` reads it, and `KafkaSource` runs a reader in the background for the service."""

from monitor.sources import Gap as Gap  # MOVED
from monitor.sources.kafka.fetched import Fetched as Fetched  # MOVED
from monitor.sources.kafka.positions import Position as Position  # MOVED
