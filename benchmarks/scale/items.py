"""The memory that a backlog of messages with many items takes, under a cap, with its counts checked."""

import json
import resource
import time
from pathlib import Path

from confluent_kafka import Producer

from benchmarks.measure import megabytes
from monitor.units import wall_clock
from tests.harness import Broker
from tests.harness.monitor import Monitor

MESSAGES, ITEMS, LABELLED_EVERY = 30_000, 100, 10
CAP_MB = 500
RUNS = ((1, ("kafka-python", "confluent")), (10, ("confluent",)))  # ten times is 33 M rows, so it runs once
_SCORES = [round((item + 0.5) / ITEMS, 3) for item in range(ITEMS)]
_LABELS = [int(item % 10 < 3 if score < 0.5 else item % 10 < 9) for item, score in enumerate(_SCORES)]
_OUTCOMES = {"tp": (True, 1), "fp": (True, 0), "fn": (False, 1), "tn": (False, 0)}


def main(scratch: Path, size: float = 1) -> None:
    print(f"| Messages of {ITEMS} scores, a tenth of them labelled | Client | Seconds | ", end="")
    print(f"Peak anonymous memory, capped at {CAP_MB} MB | Slowest probe | Counts |\n{'|---' * 6}|")
    with Broker(scratch / "kafka") as broker:
        for times, clients in RUNS:
            messages = times * LABELLED_EVERY * round(MESSAGES * size / LABELLED_EVERY)
            streams = _send(broker, messages)
            for client in clients:
                config = streams | {"kafka": {"bootstrap_servers": broker.address, "client": client}}
                with Monitor(scratch / f"{client}-{times}", config) as monitor:
                    figures = _read(monitor, messages)
                print(f"| {messages:,} | {client} | {figures} |", flush=True)


def _send(broker: Broker, messages: int) -> dict[str, object]:
    producer = Producer({"bootstrap.servers": broker.address, "linger.ms": 20, "log_level": 0})
    streams: dict[str, object] = {}
    for stream, field, items in (("predictions", "score", _SCORES), ("labels", "label", _LABELS)):
        broker.create_topic(topic := f"{stream}-{messages}", 4)
        streams[stream] = {"topic": topic, "items": "out", "fields": {field: "item:"}}
        layout = b'{"id":"m%d","timestamp":%d,"out":' + json.dumps(items).encode() + b"}"
        for number in range(0, messages, LABELLED_EVERY if stream == "labels" else 1):
            producer.produce(topic, layout % (number, wall_clock()), partition=number % 4)
            if number % 10_000 == 0:
                producer.flush()
        producer.flush()
    return streams


def _read(monitor: Monitor, messages: int) -> str:
    # This limit counts all private memory, even what is reserved and never touched, but no mapped file.
    resource.prlimit(monitor.pid, resource.RLIMIT_DATA, (CAP_MB * 10**6,) * 2)
    started, peak, slowest = time.monotonic(), 0.0, 0.0
    labelled = messages // LABELLED_EVERY
    events = (messages + labelled) * ITEMS
    while True:
        asked = time.monotonic()
        monitor.get("/-/healthy")
        slowest = max(slowest, time.monotonic() - asked)
        if sum(monitor.values("events_total")) == events and monitor.values("caught_up") == [1]:
            break
        for _ in range(100):
            peak = max(peak, megabytes(monitor.pid, "RssAnon"))
            time.sleep(0.02)
    took = time.monotonic() - started
    pairs = [(score >= 0.5, label) for score, label in zip(_SCORES, _LABELS, strict=True)]
    for outcome, pair in _OUTCOMES.items():
        monitor.wait_for("window_outcomes", [labelled * pairs.count(pair)], window="all", outcome=outcome)
    coverage = monitor.report()["coverage"]
    assert sum(row["predictions"] for row in coverage if row["window"] == "all") == messages * ITEMS
    return f"{took:.0f} | {peak:.0f} MB | {slowest:.2f} s | exact"
