"""A `KafkaSource` that remembers what it handed over, and a `Task` that a test feeds by hand."""

import os
from collections.abc import Callable, Sequence
from typing import Self

from monitor.config import ProcessConfig
from monitor.config.kafka import Kafka
from monitor.engine.engine import Engine
from monitor.events import Partition, Records
from monitor.service import SteadyClock, Task
from monitor.sources import Fetch, Gap, Health, Subscription
from monitor.sources.kafka.positions import Positions, to_json
from monitor.sources.kafka.reader import ReaderLimits
from monitor.sources.kafka.sharing import KafkaFetch
from monitor.sources.kafka.source import Committer, KafkaSource
from monitor.units import SECOND, wall_clock
from tests.harness.server import wait_until

IMPATIENT = ReaderLimits(
    probe_every=100, reconnect_after=3 * SECOND, stall_after=300, pause_when_refused=100, log_change_after=0
)


def chosen_client() -> str:
    """As set by the `client` fixture."""
    return os.environ.get("MONITOR_KAFKA__CLIENT", "kafka-python")


class Reading:
    def __init__(
        self,
        address: str,
        topics: Sequence[str],
        positions: Positions | None = None,
        since: int = 0,
        *,
        keys_and_headers: bool = False,
        limits: ReaderLimits = IMPATIENT,
        **kafka: object,
    ) -> None:
        self._settings = Kafka.model_validate(
            {"bootstrap_servers": address, "client": chosen_client()} | kafka
        )
        self._subscription = Subscription(
            list(dict.fromkeys(topics)), since, to_json(positions or {}), keys_and_headers, keys_and_headers
        )
        self._limits = limits
        self.fetched: list[KafkaFetch] = []

    def __enter__(self) -> Self:
        self.source = KafkaSource(self._settings, self._subscription, self._limits)
        self._committer = Committer(self._settings, task_name=self._subscription.topics[0])
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()
        self._committer.close()

    def take(self, seconds: float) -> KafkaFetch | None:
        return self.source.poll(round(seconds * SECOND))

    def commit(self, positions: Positions) -> None:
        self._committer.offer([to_json(positions)])

    def until(self, condition: Callable[[KafkaFetch], object], what: str) -> KafkaFetch:
        def step() -> KafkaFetch | None:
            if fetch := self.take(0.5):
                self.fetched.append(fetch)
            return fetch if fetch and condition(fetch) else None

        return wait_until(step, 60, what)

    def catch_up(self) -> KafkaFetch:
        """Read until every partition is said to hold nothing more from before this call."""
        now = wall_clock()
        return self.until(lambda fetch: min(fetch.reached.values()) > now, "catching up")

    def until_disconnected(self) -> None:
        wait_until(lambda: not (self.take(0) or self.connected), 60, "the loss to show")

    @property
    def connected(self) -> bool:
        return self.source.health().connected

    @property
    def stalled(self) -> dict[Partition, int]:
        return dict(self.source.health().stalled)

    @property
    def values(self) -> list[bytes | None]:
        return [value for fetch in self.fetched for records in fetch.records for value in records.values]

    @property
    def gaps(self) -> list[Gap]:
        return [gap for fetch in self.fetched for gap in fetch.gaps]

    @property
    def headers(self) -> list:
        return [one for fetch in self.fetched for records in fetch.records for one in records.headers]


class FedTask(Task):
    """Its clock stands at the time that it was last given."""

    def __init__(self, engine: Engine) -> None:
        self.now = 0
        super().__init__(engine, ProcessConfig(), SteadyClock(lambda: self.now, lambda: self.now))

    def ingest(self, batch: Sequence[Records], now: int, gaps: Sequence[Gap] = ()) -> None:
        """These are all the partitions, and all that they hold by now."""
        self.now = now
        list(self.count(Fetch(batch, {records.partition: now for records in batch}, gaps=gaps)))

    def is_caught_up(self, now: int) -> bool:
        self.now = now
        return self.status(Health()).pipeline.caught_up
