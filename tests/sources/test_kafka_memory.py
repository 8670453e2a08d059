"""Records that are small on the wire and large in memory."""

import resource
import subprocess
import sys
from contextlib import closing

import pytest
from confluent_kafka import Producer

from monitor.config.kafka import Kafka
from monitor.events import Partition, Records
from monitor.sources.kafka.fetched import MAX_BYTES, PollBuffer
from monitor.sources.kafka.libraries import open_client
from tests.harness import wait_until

both_libraries = pytest.mark.parametrize("library", ["kafka-python", "confluent"])
CAP = 700 << 20  # of address space for data, which counts each thread's whole stack
COUNT = """
import sys
from monitor.config.kafka import Kafka
from monitor.events import Partition
from monitor.sources.kafka.libraries import open_client
address, client, topic, total = sys.argv[1:]
reader = open_client(Kafka(bootstrap_servers=address, client=client), keys=False, headers=False)
reader.assign({Partition(topic, 0): 0})
offsets = []
while len(offsets) < int(total):
    offsets += [offset for records in reader.poll(0.05) for offset in records.offsets]
reader.close()
assert offsets == list(range(int(total)))
"""


def send_zstd(broker, topic, values):
    settings = {"compression.type": "zstd", "message.max.bytes": 100 << 20, "log_level": 0}
    producer = Producer({"bootstrap.servers": broker.address, **settings})
    for value in values:
        producer.produce(topic, value, partition=0)
    assert producer.flush(60) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@both_libraries
def test_a_sudden_rise_in_compression_is_read_under_a_cap(broker, topics, library):
    send_zstd(broker, topics[0], [b"small"] * 1000 + [bytes(1 << 20)] * 800 + [b"small"] * 1000)
    subprocess.run(
        [sys.executable, "-c", COUNT, broker.address, library, topics[0], "2800"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        check=True,
        timeout=60,
    )


@both_libraries
def test_a_batch_past_the_limit_is_passed_over_and_reported(broker, topics, library):
    for value in (b"before", bytes(65 << 20), b"after"):
        send_zstd(broker, topics[0], [value])
    partition, polled = Partition(topics[0], 0), []
    with closing(
        open_client(Kafka(bootstrap_servers=broker.address, client=library), keys=False, headers=False)
    ) as client:

        def all_is_read():
            polled.extend(client.poll(0.1))
            return client.positions() == {partition: 3}

        client.assign({partition: 0})
        wait_until(all_is_read)
    before, lost, after = polled
    assert (before.values, lost.offset, lost.records, after.values) == ([b"before"], 1, 1, [b"after"])
    assert "decompresses to more than 64 MiB" in lost.fault


@pytest.mark.parametrize("column", [{"keys": [bytes(MAX_BYTES)]}, {"headers": [[("a", bytes(MAX_BYTES))]]}])
def test_keys_and_headers_fill_a_buffer(column):
    buffer = PollBuffer()
    buffer.add([Records(Partition("events", 0), [0], [0], [b""], **{"keys": None, "headers": None} | column)])
    assert buffer.full
