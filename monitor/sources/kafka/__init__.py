"""Kafka: `KafkaReader` reads it, and `KafkaSource` runs a reader in the background for the service."""
