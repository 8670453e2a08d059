"""What the Kafka reader decides by itself, on the default client."""

import threading
from contextlib import ExitStack

import pytest
from kafka import TopicPartition

from monitor.config.kafka import Kafka
from monitor.errors import MonitorError
from monitor.events import Partition
from monitor.sources import Gap
from monitor.sources.kafka.libraries import KafkaWriter
from monitor.sources.kafka.positions import EndOffsets, Position, from_json
from monitor.sources.kafka.reader import KafkaReader, ReaderLimits, Stalls
from monitor.sources.kafka.sharing import KafkaFetch
from monitor.units import HOUR, SECOND, wall_clock
from tests.harness import Broker, free_port
from tests.harness.reading import Reading

ONLY = Partition("events", 0)


def test_resuming_reads_only_what_is_new(broker, topics):
    broker.send(topics[0], [b"old"], 0)
    with Reading(broker.address, topics) as reading:
        positions = reading.catch_up().positions
    broker.send(topics[0], [b"new"], 0)
    broker.send(topics[1], [b"no position"], 1)
    del positions[Partition(topics[1], 1)]
    with Reading(broker.address, topics, positions, since=wall_clock() + HOUR) as reading:
        reading.catch_up()
    assert sorted(reading.values) == [b"new", b"no position"]
    assert reading.fetched[0].read_from is None
    assert reading.gaps == []


def test_a_rebuild_says_when_wanted_records_were_deleted(broker, topics):
    since = wall_clock() - HOUR
    broker.send(topics[0], [b"deleted"], 0, timestamp_ms=since + 1000)
    broker.send(topics[0], [b"kept"], 0, timestamp_ms=since + 2000)
    broker.admin.delete_records({TopicPartition(topics[0], 0): 1})
    with Reading(broker.address, topics, since=since) as reading:
        assert reading.until(bool, "anything").read_from == since + 2000


def test_a_topic_recreated_while_stopped_and_grown_past_the_position(broker, topics):
    broker.send(topics[1], [b"old"], 0)
    with Reading(broker.address, topics) as reading:
        positions = reading.catch_up().positions
    broker.delete_topic(topics[1])
    broker.create_topic(topics[1], 1)
    broker.send(topics[1], [b"first", b"second"], 0)
    with Reading(broker.address, topics, positions) as reading:
        reading.catch_up()
    assert reading.values == [b"first", b"second"]
    assert reading.gaps == [Gap(Partition(topics[1], 0), "topic_recreated", 0)]


def test_the_writer_reports_a_refused_record(broker, topics):
    topic = f"small-{topics[0]}"
    broker.admin.create_topics({topic: {"configs": {"max.message.bytes": "100"}}}, wait_for_metadata=True)
    writer = KafkaWriter(Kafka(bootstrap_servers=broker.address), [topic])
    writer.send(topic, b"x" * 1000)
    with pytest.raises(MonitorError, match="MessageSizeTooLarge"):
        writer.close()


@pytest.mark.system
def test_a_broker_absent_then_frozen_then_restarted(tmp_path):
    """This belongs to the clients' contract too. They run side by side, to share the waits."""
    broker = Broker(tmp_path)
    with ExitStack() as stack:
        readings = [
            stack.enter_context(Reading(broker.address, ["events"], client=client))
            for client in ("kafka-python", "confluent")
        ]
        stack.enter_context(broker)

        def all_read(value):
            broker.send("events", [value])
            return [reading.catch_up() for reading in readings]

        broker.create_topic("events")
        all_read(b"a")
        broker.freeze()
        for reading in readings:
            reading.take(0)  # or it would wait to hand over a fetch, and not notice
        for reading in readings:
            reading.until_disconnected()
        broker.thaw()
        all_read(b"b")
        broker.restart()
        all_read(b"c")
    assert [(each.values, each.gaps) for each in readings] == [([b"a", b"b", b"c"], [])] * 2


@pytest.mark.system  # it waits for the client to give up
def test_without_a_broker_the_writer_says_so_and_leaks_no_thread():
    address, before = f"127.0.0.1:{free_port()}", set(threading.enumerate())
    with pytest.raises(MonitorError, match=f"cannot write to Kafka at {address}"):
        KafkaWriter(Kafka(bootstrap_servers=address), ["events"])
    assert set(threading.enumerate()) <= before


def test_an_unexpected_failure_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(KafkaReader, "probe", lambda _: 1 / 0)
    with (
        Reading(f"127.0.0.1:{free_port()}", ["events"]) as reading,
        pytest.raises(MonitorError, match="ZeroDivisionError"),
    ):
        reading.take(10)


def at(offset):
    return {ONLY: Position(offset)}


def test_a_reader_that_always_lags_still_reaches_older_targets():
    ends = EndOffsets()
    ends.note(1000, {ONLY: 100}, {ONLY: 100}, at(0))
    assert ends.take_reached(at(50)) == {}
    ends.note(2000, {ONLY: 200}, {ONLY: 200}, at(50))
    assert ends.take_reached(at(150)) == {ONLY: 1000}
    ends.note(3000, {ONLY: 300}, {ONLY: 300}, at(150))
    ends.note(4000, {ONLY: 400}, {ONLY: 400}, at(250))
    assert ends.take_reached(at(400)) == {ONLY: 4000}


def test_a_position_is_stored_as_ever_and_stands_before_unread_records():
    other = Partition("events", 1)
    fetch = KafkaFetch([], {}, positions={ONLY: Position(9, "id"), other: Position(4, "id")})
    stored = [["events", 0, 6, "id"], ["events", 1, 4, "id"]]
    assert fetch.position({ONLY: [6, 8]}) == stored
    assert from_json(stored) == {ONLY: Position(6, "id"), other: Position(4, "id")}


@pytest.mark.parametrize("served", [True, False])
@pytest.mark.parametrize(("others_read", "asked_at"), [(10, 5), (100_000, 30)])
def test_a_pause_prompts_a_question_and_only_the_answer_makes_a_stall(others_read, asked_at, served):
    moving, stalls, asked = Partition("events", 1), Stalls(ReaderLimits()), []
    for second in range(asked_at + 1):
        assert asked == []
        offsets = {ONLY: 7, moving: second * others_read}
        stalls.review(
            lambda *at: asked.append(at) or served, offsets, {ONLY: 8, moving: 10**9}, second * SECOND
        )
    assert set(asked) == {(ONLY, 7)}
    assert stalls.found == ({} if served else {ONLY: 7})
