"""Faults of the broker and its topics, under traffic."""

import json
import time
from contextlib import closing

import pytest
from confluent_kafka import Producer
from kafka import KafkaConsumer, TopicPartition

from tests.faults.rig import Rig
from tests.harness import Broker, wait_until


@pytest.mark.system
def test_the_broker_absent_at_start_and_then_restarted(tmp_path):
    broker, topics = Broker(tmp_path / "kafka"), ("predictions", "labels")
    with closing(Rig(broker, topics, tmp_path)) as rig:
        rig.monitor.start()
        with broker:
            for topic in topics:
                broker.create_topic(topic, 2)
            rig.begin()
            broker.stop()
            rig.monitor.wait_for("kafka_connected", [0], 60)
            assert rig.monitor.get("/-/healthy") == "ok\n"
            broker.start()
            rig.flows()
            rig.verify()
            assert set(rig.monitor.values("kafka_gaps_total")) == {0}


def test_partitions_added_and_transactions_aborted(rig, broker, topics):
    with rig.traffic.paused():
        broker.grow_topic(topics[1], 4)
        rig.traffic.reconnect()
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": topics[0]})
    producer.init_transactions()
    producer.begin_transaction()
    for n in range(3000):  # enough, if they counted, to resolve one alert or fire the other
        producer.produce(topics[0], json.dumps({"id": n, "model": "champion", "prediction": n % 2}))
        producer.produce(topics[1], json.dumps({"id": n, "label": 1}))
    producer.flush()
    wait_until(lambda: sum(rig.monitor.values("kafka_lag_records")) >= 6000, 60, "the records to be awaited")
    producer.abort_transaction()
    rig.flows()
    rig.verify()
    assert len(rig.monitor.values("kafka_lag_records", topic=topics[1])) == 4
    with closing(KafkaConsumer(bootstrap_servers=broker.address)) as consumer:
        assert min(consumer.end_offsets([TopicPartition(topics[1], n) for n in (2, 3)]).values()) > 0


def test_records_deleted_and_a_topic_recreated_are_reported_as_gaps(rig, broker, topics):
    traffic, monitor = rig.traffic, rig.monitor
    with traffic.paused():
        monitor.wait_for("events_total", [traffic.sent[topic] for topic in topics])
        monitor.terminate()
        read, (predictions_read, labels_read) = len(traffic.events), (traffic.sent[topic] for topic in topics)
    wait_until(lambda: traffic.sent[topics[1]] > labels_read + 100, 60, "labels to lose")
    with traffic.paused():
        broker.admin.delete_records({TopicPartition(topics[1], n): -1 for n in range(2)})
        unread, deleted = len(traffic.events), traffic.sent[topics[1]] - labels_read
    monitor.start()
    monitor.wait_for("kafka_gap_records_total", [deleted])

    with traffic.paused():
        monitor.wait_for("events_total", [traffic.sent[topics[0]] - predictions_read], stream="predictions")
        broker.delete_topic(topics[0])
        broker.create_topic(topics[0], 3)
        traffic.reconnect()
    monitor.wait_for("kafka_gaps_total", [3], cause="topic_recreated")
    rig.flows()
    rig.verify(
        lambda events: [e for n, e in enumerate(events) if not read <= n < unread or hasattr(e, "model")]
    )
    assert all(cause in monitor.log.read_text() for cause in ("offsets_gone", "topic_recreated"))
    assert monitor.values("complete_since_timestamp_seconds", window="all") > [time.time()]
