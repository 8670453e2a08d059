"""Awkward traffic for a real broker, remembered for the oracle."""

import random
import threading
import time
from collections import Counter
from contextlib import contextmanager
from uuid import UUID

import msgspec
from confluent_kafka import Producer

from monitor.units import wall_clock
from tests.oracle import L, P


def awkward_events(rng, count, now):
    """Shadow models, duplicates, corrections, early labels and missing labels, with no ties in time."""
    for _ in range(count):
        id, time = str(UUID(int=rng.getrandbits(128))), now - rng.randrange(3000, 6000)
        yield P(id, time, rng.randrange(2), "champion")
        if rng.random() < 0.3:
            yield P(id, time, rng.randrange(2), "shadow")
        if rng.random() < 0.1:
            yield P(id, time + 5, rng.randrange(2), "champion")
        if rng.random() < 0.9:
            yield L(id, time + rng.randrange(-500, 1000), rng.randrange(2))
        if rng.random() < 0.1:
            yield L(id, time + 2000, rng.randrange(2))


def as_record(event):
    if isinstance(event, L):
        return {"id": event.id, "timestamp": event.time, "label": event.value}
    return {"id": event.id, "timestamp": event.time, "prediction": event.value, "model": event.model}


def send(broker, topics, events):
    for topic, side in zip(topics, (P, L), strict=True):
        broker.send(topic, [as_record(event) for event in events if isinstance(event, side)])


class Traffic(threading.Thread):
    """Sends each event once, through any outage. Some are held back, so that pairs straddle checkpoints."""

    def __init__(self, broker, topics, ids_a_second=300):
        super().__init__(daemon=True)
        self.events, self.sent = [], Counter()
        self._broker, self._topics, self._rate = broker, topics, ids_a_second
        self._done, self._sending, self._failures = threading.Event(), threading.Lock(), []
        self.reconnect()

    def reconnect(self):
        settings = {
            "enable.idempotence": True,
            "allow.auto.create.topics": False,
            "linger.ms": 20,
            "log_level": 0,
            "sticky.partitioning.linger.ms": 0,
        }
        limits = {"queue.buffering.max.messages": 2_000_000, "reconnect.backoff.max.ms": 1000}
        reports = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: error and self._failures.append(error),
        }
        self._producer = Producer({"bootstrap.servers": self._broker.address} | settings | limits | reports)

    def run(self):
        rng, held, due = random.Random(1), [], time.monotonic()
        while not self._done.wait((due := due + 0.1) - time.monotonic()):
            held += self.next_events(rng, self._rate // 10)
            rng.shuffle(held)
            self._send(held[1500:])
            del held[1500:]
        self._send(held)

    def next_events(self, rng, new_ids):
        return list(awkward_events(rng, new_ids, wall_clock()))

    def bodies(self, events):
        """The records for some events of one stream."""
        return [msgspec.json.encode(as_record(event)) for event in events]

    def remember(self, events):
        self.events += events

    @contextmanager
    def paused(self):
        with self._sending:
            self._flush()
            yield

    def finish(self):
        self._done.set()
        if self.is_alive():
            self.join()
            self._flush()

    def _send(self, events):
        with self._sending:
            for topic, side in zip(self._topics, (P, L), strict=True):
                some = [event for event in events if isinstance(event, side)]
                for body in self.bodies(some):
                    self._producer.produce(topic, body)
                self.sent[topic] += len(some)
            self.remember(events)
            self._producer.poll(0)  # or delivered records keep their place in its queue

    def _flush(self):
        assert (self._producer.flush(60), self._failures) == (0, [])

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.finish()
