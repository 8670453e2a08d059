"""What must hold on a real broker whichever library is chosen. Every test here runs on both."""

from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer, TopicPartition

from monitor.config.kafka import Kafka
from monitor.errors import MonitorError
from monitor.events import Partition, Records
from monitor.sources import Gap, Health, Subscription
from monitor.sources.kafka.libraries import KafkaWriter, open_admin, open_client
from monitor.sources.kafka.reader import KafkaReader
from monitor.units import HOUR, NEVER, wall_clock
from tests.harness import wait_until
from tests.harness.reading import IMPATIENT, Reading
from tests.sources import batches

pytestmark = pytest.mark.usefixtures("client")

# Each is longer than the broker's index interval, so damage to one hides no later one.
BEFORE, LOST, AFTER = (word.ljust(5000) for word in (b"before", b"lost", b"after"))


def test_records_keep_their_columns_and_empty_partitions_are_reached(broker, topics):
    now = wall_clock()
    broker.send(topics[0], [b"a", None], 1, key=b"k", headers=[("h", b"v")], timestamp_ms=now)
    with Reading(broker.address, topics, keys_and_headers=True) as reading:
        last = reading.catch_up()
    written = Partition(topics[0], 1)
    [records] = [records for fetch in reading.fetched for records in fetch.records]
    assert replace(records, offsets=list(records.offsets), timestamps=list(records.timestamps)) == Records(
        written, [0, 1], [now, now], [b"a", None], [b"k", b"k"], [[("h", b"v")]] * 2
    )
    empty = [
        Partition(topics[0], 0),
        Partition(topics[0], 2),
        Partition(topics[1], 0),
        Partition(topics[1], 1),
    ]
    assert {at: position.offset for at, position in last.positions.items()} == dict.fromkeys(empty, 0) | {
        written: 2
    }
    assert last.lag == dict.fromkeys(last.positions, 0)


def test_every_codec_is_read_once_from_a_shared_topic(broker, topics):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        with closing(KafkaProducer(bootstrap_servers=broker.address, compression_type=codec)) as producer:
            producer.send(topics[0], codec.encode() * 500, partition=0).get(30)
    with Reading(broker.address, (topics[0], topics[0])) as reading:
        reading.catch_up()
    assert reading.values == [codec.encode() * 500 for codec in codecs]


def test_only_committed_records_are_read_and_an_open_transaction_is_awaited(broker, topics):
    producer = KafkaProducer(bootstrap_servers=broker.address, transactional_id=topics[0])
    with closing(producer), Reading(broker.address, topics) as reading:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topics[0], b"committed", partition=0)
        producer.commit_transaction()
        producer.begin_transaction()
        producer.send(topics[0], b"aborted", partition=0).get(30)
        written, idle, opened = Partition(topics[0], 0), Partition(topics[0], 1), wall_clock()
        waiting = reading.until(lambda fetch: fetch.reached[idle] > opened and fetch.uncommitted, "the wait")
        producer.abort_transaction()
        last = reading.catch_up()
    assert (waiting.uncommitted, waiting.lag[written]) == ({written: 2}, 1)
    assert waiting.reached[written] <= opened
    assert (last.positions[written].offset, last.uncommitted, last.lag[written]) == (4, {}, 0)
    assert reading.values == [b"committed"]


def test_a_backlog_comes_in_bounded_batches(broker, topics):
    values = [b"%10000d" % number for number in range(500)]
    broker.send(topics[0], values, 0)
    with Reading(broker.address, topics, limits=replace(IMPATIENT, fetch_bytes=1_500_000)) as reading:
        reading.catch_up()
    first, written = next(batch for batch in reading.fetched if batch.records), Partition(topics[0], 0)
    assert reading.values == values
    assert first.reached[written] == NEVER
    assert 0 < first.lag[written] == 500 - first.positions[written].offset
    assert first.positions[written].offset == sum(len(records.values) for records in first.records)


def test_a_rebuild_starts_at_the_given_time(broker, topics):
    since = wall_clock() - HOUR
    broker.send(topics[0], [b"deleted", b"old"], 0, timestamp_ms=since - 1)
    broker.send(topics[0], [b"wanted"], 0, timestamp_ms=since + 5)
    broker.send(topics[1], [b"old"], 0, timestamp_ms=since - 1)
    broker.admin.delete_records({TopicPartition(topics[0], 0): 1})
    with Reading(broker.address, topics, since=since) as reading:
        reading.catch_up()
        reading.catch_up()
    assert reading.values == [b"wanted"]
    assert [fetch.read_from for fetch in reading.fetched[:2]] == [since, None]


def test_a_rebuild_finds_the_records_that_follow_deleted_segments(broker, topics):
    topic, since = f"rolled-{topics[0]}", wall_clock() - HOUR
    broker.create_topic(topic, 3, {"segment.ms": "1000"})  # of the records' own times
    logs = [
        {b"deleted": 1000, b"kept": 9000},
        {b"deleted": 1000, b"old": -1, b"wanted": 5000},
        {b"deleted": -2, b"old": -1},
    ]
    for number, log in enumerate(logs):
        for value, after in log.items():
            broker.send(topic, [value], number, timestamp_ms=since + after)
    broker.admin.delete_records({TopicPartition(topic, number): 1 for number in range(3)})
    with Reading(broker.address, [topic], since=since) as reading:
        reading.catch_up()
    assert (sorted(reading.values), reading.gaps) == ([b"kept", b"wanted"], [])
    assert reading.fetched[0].read_from == since + 9000


@pytest.mark.parametrize("named", [False, True])
def test_lag_tools_see_commits(broker, topics, named):
    group = topics[1] if named else f"classifier-monitor-{topics[0]}"
    broker.send(topics[0], [b"a", b"b"], 2)
    with Reading(broker.address, topics, **({"group_id": group} if named else {})) as reading:
        reading.commit(reading.catch_up().positions)
    committed = wait_until(lambda: broker.admin.list_group_offsets(group)[group], 30, "a commit")
    assert committed[TopicPartition(topics[0], 2)].offset == 2


def values_to_the_end(address, client, topics, ranges=None, **kafka):
    settings = Kafka.model_validate({"bootstrap_servers": address, "client": client} | kafka)
    with closing(KafkaReader(settings, Subscription(topics, 0), replace(IMPATIENT, fetch_bytes=1))) as reader:
        for fetch in reader.read_to_end(ranges):
            for records in fetch.records:
                yield from records.values


def test_reading_to_an_end_leaves_out_later_records(broker, topics, client):
    values = [b"%10000d" % number for number in range(300)]
    broker.send(topics[0], values, 0)
    reading = values_to_the_end(broker.address, client, topics)
    first = next(reading)
    broker.send(topics[0], [b"later"], 0)
    assert [first, *reading] == values
    ranges = {Partition(topics[0], 0): range(5, 8)}
    assert list(values_to_the_end(broker.address, client, topics, ranges)) == values[5:8]


def test_a_topic_is_created_written_and_described(broker, topics, client):
    settings, wanted = Kafka(bootstrap_servers=broker.address, client=client), (topics[0], f"new-{topics[1]}")
    with closing(KafkaWriter(settings, wanted)) as writer:
        writer.send(wanted[0], b"a")
        writer.send(wanted[1], b"b")
    assert sorted(values_to_the_end(broker.address, client, wanted)) == [b"a", b"b"]
    with closing(open_admin(settings)) as admin:
        assert wanted[1] in admin.topic_names()
        assert admin.topic_settings(wanted[1:], ["cleanup.policy"]) == {
            wanted[1]: {"cleanup.policy": "delete"}
        }


def test_a_missing_topic_is_awaited_and_never_created(broker, topics, caplog):
    missing = f"missing-{topics[1]}"
    broker.send(topics[0], [b"a"])
    with Reading(broker.address, (topics[0], missing)) as reading:
        wait_until(lambda: missing in caplog.text, 60, "the topic to be missed")
        assert reading.source.health() == Health(connected=False, missing_topics=(missing,))
        assert reading.take(0) is None
        assert missing not in broker.admin.list_topics()
        assert sum(missing in message for message in caplog.messages) == 1
        broker.create_topic(missing)
        reading.catch_up()
        assert reading.connected
    assert reading.values == [b"a"]


def test_deleted_offsets_are_a_counted_gap(broker, topics):
    broker.send(topics[0], [b"read"], 0)
    with Reading(broker.address, topics) as reading:
        positions = reading.catch_up().positions
    broker.send(topics[0], [b"gone", b"gone", b"kept"], 0)
    broker.send(topics[0], [b"neighbour"], 1)
    broker.admin.delete_records({TopicPartition(topics[0], 0): 3})
    with Reading(broker.address, topics, positions) as reading:
        reading.catch_up()
    assert sorted(reading.values) == [b"kept", b"neighbour"]
    assert reading.gaps == [Gap(Partition(topics[0], 0), "offsets_gone", 2)]


def test_a_position_past_the_end_is_a_truncated_log(broker, topics):
    written = Partition(topics[0], 0)
    broker.send(topics[0], [b"a"], 0)
    with Reading(broker.address, topics) as reading:
        positions = reading.catch_up().positions
    positions[written] = positions[written]._replace(offset=10)
    with Reading(broker.address, topics, positions) as reading:
        reading.until(lambda fetch: fetch.reached[written] != NEVER, "the partition's end")
    assert reading.values == [b"a"]
    assert reading.gaps == [Gap(written, "log_truncated", 0)]


def test_an_added_partition_is_read_from_its_start(broker, topics):
    broker.send(topics[1], [b"before"], 0)
    with Reading(broker.address, topics) as reading:
        reading.catch_up()
        broker.grow_topic(topics[1], 3)
        broker.send(topics[1], [b"after"], 2)
        assert Partition(topics[1], 2) in reading.catch_up().positions
    assert reading.values == [b"before", b"after"]
    assert reading.gaps == []


def test_a_topic_recreated_while_reading(broker, topics):
    broker.send(topics[1], [b"old"], 0)
    with Reading(broker.address, topics) as reading:
        reading.catch_up()
        broker.delete_topic(topics[1])
        reading.until_disconnected()
        assert topics[1] not in broker.admin.list_topics()
        broker.create_topic(topics[1], 1)
        broker.send(topics[1], [b"new"], 0)
        assert Partition(topics[1], 1) not in reading.catch_up().positions
    assert reading.values == [b"old", b"new"]
    assert reading.gaps == [Gap(Partition(topics[1], 0), "topic_recreated", 0)]


class Latin1(str):
    def encode(self, *_: object) -> bytes:
        return super().encode("latin-1")


@pytest.mark.parametrize("wanted", [False, True])
def test_a_header_name_that_is_not_utf8_costs_nothing(broker, topics, wanted):
    broker.send(topics[0], [b"odd"], 0, headers=[(Latin1("é"), b"1"), ("model", b"m")])
    broker.send(topics[0], [b"after"], 0)
    with Reading(broker.address, topics, keys_and_headers=wanted) as reading:
        reading.catch_up()
    assert reading.values == [b"odd", b"after"]
    assert reading.gaps == []
    if wanted:
        assert reading.headers == [[("\ufffd", b"1"), ("model", b"m")], []]


def test_records_around_an_odd_header_name_keep_their_own_headers(broker, topics):
    broker.send(topics[0], [b"before"], 0, headers=[("model", b"a")])
    broker.send(topics[0], [b"odd"], 0, headers=[("model", b"b"), (Latin1("é"), b"1"), (Latin1("ü"), b"2")])
    broker.send(topics[0], [b"bare"], 0)
    broker.send(topics[0], [b"after"], 0, headers=[("model", b"c")])
    with Reading(broker.address, topics, keys_and_headers=True) as reading:
        reading.catch_up()
    assert reading.headers == [
        [("model", b"a")],
        [("model", b"b"), ("\ufffd", b"1"), ("\ufffd", b"2")],
        [],
        [("model", b"c")],
    ]


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("damage", [batches.flip_a_bit, batches.claim_gzip, batches.overstate_offsets])
def test_a_batch_damaged_on_disk_is_a_counted_gap(broker, topics, caplog, damage, last):
    segment = broker.directory / "data" / f"{topics[0]}-0" / f"{0:020}.log"
    broker.send(topics[0], [b"before"], 0)
    start = segment.stat().st_size
    batches.produce(broker, topics[0], [b"lost"] * 3)
    with segment.open("r+b") as file:
        file.seek(start)
        damaged = damage(file.read())
        file.seek(start)
        file.write(damaged)
    with Reading(broker.address, topics) as reading:
        if last:
            reading.catch_up()
        broker.send(topics[0], [b"after"], 0)
        reading.catch_up()
    assert reading.values == [b"before", b"after"]
    assert reading.gaps == [Gap(Partition(topics[0], 0), "corrupt_batch", 3)]
    assert sum(f"{topics[0]} partition 0 at offset 1 " in line for line in caplog.messages) == 1


def zeroed(batch):
    return bytes(len(batch))


def endless(batch):
    return batches.put(batch, batches.LENGTH, ">i", 1 << 30)


def damaged_log(broker, topic, damage, after=(AFTER,)):
    """Offset 0 is sound, and 1 to 3 are damaged. Gives a function that mends them."""
    segment = broker.directory / "data" / f"{topic}-0" / f"{0:020}.log"
    broker.send(topic, [BEFORE], 0)
    start = segment.stat().st_size
    batches.produce(broker, topic, [LOST] * 3)
    sound = segment.read_bytes()[start:]
    broker.send(topic, after, 0)

    def write(batch):
        with segment.open("r+b") as file:
            file.seek(start)
            file.write(batch)

    write(damage(sound))
    return lambda: write(sound)


@pytest.mark.parametrize("damage", [zeroed, endless])
def test_a_stall_is_named_spares_other_partitions_and_can_be_skipped(broker, topics, caplog, damage):
    damaged_log(broker, topics[0], damage)
    partition = Partition(topics[0], 0)
    elsewhere = {"topic": topics[0], "partition": 0, "offset": 0}
    with Reading(broker.address, topics, skip=[elsewhere]) as reading:
        reading.until(lambda _: reading.stalled, "the stall")
        broker.send(topics[0], [b"neighbour"], 1)
        last = reading.until(lambda _: b"neighbour" in reading.values, "the other partition")
        assert reading.stalled == {partition: 1} and reading.connected
    assert (reading.values, reading.gaps) == ([BEFORE, b"neighbour"], [])
    assert {fetch.reached[partition] for fetch in reading.fetched} == {NEVER}
    (line,) = [line for line in caplog.messages if "cannot serve" in line]
    assert f"{topics[0]} partition 0 at offset 1," in line
    assert f'{{topic: "{topics[0]}", partition: 0, offset: 1}} to `kafka.skip`' in line

    with Reading(broker.address, topics, last.positions, skip=elsewhere | {"offset": 1}) as reading:
        reading.catch_up()
    assert (reading.values, reading.gaps) == ([AFTER], [Gap(partition, "corrupt_batch", 3)])
    assert reading.stalled == {}


def test_a_mended_log_is_read_whole(broker, topics):
    mend = damaged_log(broker, topics[0], zeroed, after=())
    with Reading(broker.address, topics) as reading:
        reading.until(lambda _: reading.stalled, "the stall")
        mend()
        reading.catch_up()
    assert (reading.values, reading.gaps, reading.stalled) == ([BEFORE, *[LOST] * 3], [], {})


def test_an_open_transaction_is_not_damage(broker, topics, client):
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": topics[0], "log_level": 0})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topics[0], b"open", partition=0)
    producer.flush()
    settings = Kafka(bootstrap_servers=broker.address, client=client)
    with closing(open_client(settings, keys=False, headers=False)) as opened:
        assert opened.serves(Partition(topics[0], 0), 0)
    producer.abort_transaction(30)


def test_reading_to_an_end_stops_at_a_stall_or_skips_it(broker, topics, client):
    damaged_log(broker, topics[0], zeroed)
    with pytest.raises(MonitorError, match=f'{{topic: "{topics[0]}", partition: 0, offset: 1}}'):
        list(values_to_the_end(broker.address, client, topics))
    skip = {"topic": topics[0], "partition": 0, "offset": 1}
    assert list(values_to_the_end(broker.address, client, topics, skip=skip)) == [BEFORE, AFTER]
