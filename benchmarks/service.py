"""The service under measurement, and numbered events, any of which can be labelled without remembering it."""

import time
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from confluent_kafka import Producer
from xxhash import xxh3_128_hexdigest

from benchmarks import release
from monitor.units import wall_clock
from tests.harness import Broker
from tests.harness.monitor import Monitor

TOPICS = ("predictions", "labels")
_PREDICTION = b'{"id":"%s","timestamp":%d,"model":"spam-filter","version":"v7","score":0.%03d}'
_LABEL = b'{"id":"%s","timestamp":%d,"label":%d}'
_POSITIVE_FROM = 450  # of the score in thousandths, for the label
# Each score once in a thousand, and mixed: in order, every second would be an extreme for the alerts to test.
_SCORES = [number * 619 % 1000 for number in range(1000)]
_TRUTH = [score >= _POSITIVE_FROM for score in _SCORES]
_MOST_QUEUED = 90_000  # the client refuses records past 100,000
_CHUNK = 1000  # records that share one reading of the clock


class Traffic:
    def __init__(self, broker: Broker) -> None:
        for topic in TOPICS:
            broker.create_topic(topic, 4)
        self._producer = Producer(
            {
                "bootstrap.servers": broker.address,
                "linger.ms": 20,
                "log_level": 0,
                "delivery.report.only.error": True,
            }
        )
        self.predictions = self.labels = 0

    def send(self, predictions: int = 0, labels: Iterable[int] = ()) -> None:
        """`labels` are the numbers of predictions that have been sent."""
        numbers = range(self.predictions, self.predictions + predictions)
        self.predictions += self._produce("predictions", _PREDICTION, numbers, _SCORES)
        self.labels += self._produce("labels", _LABEL, labels, _TRUTH)
        self._producer.flush()

    def _produce(self, topic: str, layout: bytes, numbers: Iterable[int], values: Sequence[int]) -> int:
        produce, remaining, sent = self._producer.produce, iter(numbers), 0
        while chunk := list(islice(remaining, _CHUNK)):
            while len(self._producer) > _MOST_QUEUED:
                self._producer.poll(0)
                time.sleep(0.002)
            now = wall_clock()
            for number in chunk:
                record = layout % (xxh3_128_hexdigest(b"%d" % number).encode(), now, values[number % 1000])
                produce(topic, record, None, number // 100 % 4)
            sent += len(chunk)
        return sent


def outcomes(pairs: int) -> dict[str, int]:
    """The right counts once the first `pairs` predictions have their labels."""
    cells = {"tn": range(_POSITIVE_FROM), "fn": range(_POSITIVE_FROM, 500), "tp": range(500, 1000), "fp": ()}
    sent = {score: len(range(first, pairs, 1000)) for first, score in enumerate(_SCORES)}
    return {cell: sum(sent[score] for score in scores) for cell, scores in cells.items()}


class Released(Monitor):
    def command(self, *flags: str) -> list[str]:
        return [*release.python(), *super().command(*flags)[1:]]


def monitor_of(broker: Broker, folder: Path, client: str, code: type[Monitor] = Monitor) -> Monitor:
    return code(folder, {"kafka": {"bootstrap_servers": broker.address, "client": client}})


def check_client_kept(monitor: Monitor) -> None:
    """A figure for `confluent` is void if the service fell back on the other client."""
    for line in monitor.log.read_text().splitlines():
        if "Reading with kafka-python" in line:
            raise RuntimeError(f"the service changed its client: {line}")
