"""Reading a backlog of large records that compress a thousandfold, under a memory cap."""

import resource
import time
from pathlib import Path

from confluent_kafka import Producer

from benchmarks.measure import megabytes
from benchmarks.service import TOPICS, monitor_of
from monitor.units import wall_clock
from tests.harness import Broker
from tests.harness.monitor import Monitor

BACKLOGS = (15_000, 150_000)
ORDINARY = 20_000  # small records come first, so that the ratio rises with no warning
PARTITIONS, PADDING = 16, b"x" * 100_000
TARGET_MB = 500
# For each process. RLIMIT_DATA also counts what is reserved and never touched, such as threads' stacks.
CAP_MIB = 700
TIME_LIMIT = 900  # seconds


def main(scratch: Path, size: float = 1) -> None:
    with Broker(scratch / "kafka") as broker:
        print(
            "| zstd records of 100 KB | Client | Peak memory, with the worker | Seconds |\n|--:|---|--:|--:|"
        )
        for topic in TOPICS:
            broker.create_topic(topic, PARTITIONS)
        _send(broker, range(ORDINARY), b"")
        sent = ORDINARY
        for backlog in (round(records * size) for records in BACKLOGS):
            _send(broker, range(sent, sent := ORDINARY + backlog), PADDING)
            for client in ("kafka-python", "confluent"):
                with monitor_of(broker, scratch / f"{client}-{backlog}", client) as monitor:
                    started = time.monotonic()
                    peak = _peak_until_read(monitor, sent)
                    print(f"| {backlog:,} | {client} | {peak:.0f} MB | {time.monotonic() - started:.0f} |")
                    assert peak < TARGET_MB


def _send(broker: Broker, numbers: range, padding: bytes) -> None:
    producer = Producer({"bootstrap.servers": broker.address, "compression.type": "zstd", "linger.ms": 50})
    for number in numbers:
        partition, now = number // 100 % PARTITIONS, wall_clock()
        prediction = b'{"id":"%d","timestamp":%d,"score":0.9,"text":"%s"}' % (number, now, padding)
        producer.produce("predictions", prediction, partition=partition)
        producer.produce(
            "labels", b'{"id":"%d","timestamp":%d,"label":1}' % (number, now), partition=partition
        )
        if number % 1000 == 0:
            producer.flush()
    assert producer.flush(60) == 0


def _peak_until_read(monitor: Monitor, pairs: int) -> float:
    """The service's peak plus its worker's, though they need not fall together."""
    resource.prlimit(monitor.pid, resource.RLIMIT_DATA, (CAP_MIB << 20, CAP_MIB << 20))
    peak, deadline = 0.0, time.monotonic() + TIME_LIMIT
    while sum(monitor.values("events_total")) < 2 * pairs:
        assert time.monotonic() < deadline, monitor.log.read_text()
        for _ in range(25):
            peak = max(peak, megabytes(monitor.pid, "VmHWM"))
            time.sleep(0.02)
    time.sleep(2)  # for any record that would be counted twice
    assert monitor.values("events_total") == [pairs, pairs]
    assert not any(monitor.values("kafka_gaps_total"))
    return peak
