"""A task in this process, on a real broker, with a clock that the test sets and fetches that are small."""

import json
import random
from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import pytest
from confluent_kafka import Producer

from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.events import Partition
from monitor.service import SteadyClock, Task, open_engine
from monitor.sources import Health
from monitor.sources.kafka.reader import KafkaReader
from monitor.units import DAY, FOREVER, HOUR, MINUTE, SECOND, wall_clock
from tests.driver import report_of, row_of
from tests.harness.reading import IMPATIENT, chosen_client

FOR_EVER = {"retention.ms": "-1"}
PADDING = 10_000  # bytes, so that a fetch holds about a hundred records


class Stepped:
    """Each `read` is a run of the service, at the time given, until nothing more can be read."""

    def __init__(self, broker, folder):
        self.broker, self.folder, self.settings = broker, folder, {}
        self.predictions, self.labels = (f"{name}-{uuid4().hex[:8]}" for name in ("predictions", "labels"))
        for topic in (self.predictions, self.labels):
            broker.create_topic(topic, 1, FOR_EVER)

    def write(self, topic, records):
        """Each is its time in Kafka, and its body."""
        for time, body in records:
            self.broker.producer.send(topic, json.dumps(body).encode(), timestamp_ms=time)
        self.broker.producer.flush()

    def read(self, now):
        config = Config.model_validate(
            {
                "kafka": {"bootstrap_servers": self.broker.address, "client": chosen_client()},
                "predictions": {"topic": self.predictions},
                "labels": {"topic": self.labels},
                "alerts": [],
            }
            | self.settings
        )
        with closing(StateFolder(self.folder)) as folder:
            task = Task(open_engine(config, folder), config, SteadyClock(lambda: now, lambda: 0))
            limits = replace(IMPATIENT, fetch_bytes=1)
            with closing(KafkaReader(config.kafka, task.subscription(), limits, lambda: now)) as reader:
                reader.probe()
                list(task.count(reader.fetch(FOREVER)))
                while reader.behind:
                    list(task.count(reader.fetch(FOREVER)))
            task.checkpoint()
            self.status = task.status(Health())
            return report_of(self.status.snapshot)


@pytest.fixture
def service(broker, tmp_path):
    return Stepped(broker, tmp_path)


def padded(**fields):
    return fields | {"padding": "x" * PADDING}


@pytest.mark.parametrize("resumed", [False, True], ids=["a rebuild", "a catch-up"])
@pytest.mark.parametrize("fast", ["events", "events and records", "events and records, alone"])
def test_a_fast_clock_makes_no_other_event_late(service, fast, resumed):
    now = wall_clock()
    start, predictions, labels = now - 8 * DAY, [], []
    if resumed:
        service.read(start)
    for n in range(600):
        time = start + n * 5 * MINUTE
        if 150 <= n < 300:
            ahead = time + 4 * DAY
            wrong = padded(id="fast", model="fast", prediction=1, timestamp=ahead)
            predictions += [(time if fast == "events" else ahead, wrong)] * 3
            if fast.endswith("alone"):
                continue
        predictions.append((time, padded(id=n, model="sound", prediction=1, timestamp=time)))
        labels.append((time, {"id": n, "label": 1, "timestamp": time}))
    service.write(service.predictions, predictions)
    service.write(service.labels, labels)
    report = service.read(now)
    assert service.status.reading.rejected == {}
    assert row_of(report, model="sound", window="all")["tp"] == len(labels)
    assert service.status.pipeline.caught_up


def test_a_backfill_in_any_order_is_counted_whole_by_a_rebuild(service):
    now, rng = wall_clock(), random.Random(1)
    times = [now - 3 * DAY + n * 7 * MINUTE for n in range(600)]
    service.write(service.predictions, [(t, {"id": t, "prediction": 1}) for t in times])
    rng.shuffle(times)
    service.write(service.labels, [(now, padded(id=t, label=1, timestamp=t)) for t in times])
    assert row_of(service.read(now), window="all")["tp"] == 600


def test_a_rebuild_reads_as_far_back_as_history_reaches(service):
    now = wall_clock()
    times = [now - days * DAY for days in (100, 89, 45, 1)]
    service.write(service.predictions, [(time, {"id": time, "prediction": 1}) for time in times])
    service.write(service.labels, [(time + HOUR, {"id": time, "label": 1}) for time in times])
    assert row_of(service.read(now), window="all")["tp"] == 3
    assert service.status.snapshot.complete_since("all") == now - 90 * DAY


def test_records_behind_an_open_transaction_are_awaited_and_counted(service, broker, client):
    service.settings, start = {"join": {"wait": "10s"}}, wall_clock()
    service.read(start)
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": service.labels})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(service.labels, json.dumps({"id": "inside", "label": 1}), timestamp=start)
    producer.flush()
    service.write(service.labels, [(start, {"id": "behind", "label": 1})])
    service.write(service.predictions, [(start, {"id": id, "prediction": 1}) for id in ("inside", "behind")])

    for waited, caught_up in ((MINUTE, True), (HOUR, False)):
        service.read(start + waited)
        status = service.status
        assert (status.snapshot.watermark, status.pipeline.caught_up) == (start, caught_up)
        assert status.pipeline.lag == {Partition(service.predictions, 0): 0, Partition(service.labels, 0): 2}
        assert (
            f"open at topic {service.labels}, partition 0, offset 0."
            in status.reading.warnings["open_transaction"]
        )

    producer.commit_transaction(30)
    producer.begin_transaction()  # the broker refuses the next one until it has written the last one's marker
    producer.produce(service.predictions, b"{}")
    producer.flush()
    producer.abort_transaction(30)
    assert row_of(service.read(start + HOUR + SECOND), window="all")["tp"] == 2
    assert service.status.reading.rejected == {}
