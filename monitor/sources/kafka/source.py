"""The service's side of Kafka. It runs on background threads, so that nothing else ever waits on a broker."""

import logging
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from monitor.config.kafka import Kafka
from monitor.errors import InputError, MonitorError
from monitor.events import Partition
from monitor.sources import Fetch, Health, SourceRefused, Subscription
from monitor.sources.kafka.client import GroupClient, Refused, Unavailable
from monitor.sources.kafka.libraries import open_group_client
from monitor.sources.kafka.positions import from_json
from monitor.sources.kafka.reader import (
    READER_LIMITS,
    KafkaReader,
    PartitionStalled,
    ReaderLimits,
    TopicsMissing,
    monotonic,
)
from monitor.sources.kafka.sharing import earliest
from monitor.units import MINUTE, NEVER, SECOND, wall_clock

log = logging.getLogger(__name__)

_CLOSE_WITHIN = 1500  # a thread that still waits on a broker then ends when its request times out
_COMMIT_EVERY = SECOND
_COMMIT_AGAIN_AFTER = 5 * SECOND
_LOG_REPEAT_AFTER = MINUTE
_DISCONNECTED = Health(connected=False)


class KafkaSource:
    """A `Source` of every partition of the subscribed topics. It gives nothing while one is missing."""

    def __init__(
        self,
        settings: Kafka,
        subscription: Subscription,
        limits: ReaderLimits = READER_LIMITS,
        now: Callable[[], int] = wall_clock,
    ) -> None:
        self._reader, self._limits = KafkaReader(settings, subscription, limits, now), limits
        self._servers = ", ".join(settings.bootstrap_servers)
        recovery = f"Reading {', '.join(subscription.topics)} from Kafka at {self._servers}"
        self._outage = OutageLog(recovery, limits.log_change_after)
        self._health = _DISCONNECTED
        self._admitted = False
        self._queue: queue.Queue[Fetch | MonitorError] = queue.Queue()
        self._taken, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-reader", daemon=True)
        self._thread.start()

    def poll(self, timeout: int) -> Fetch | None:
        try:
            item = self._queue.get(timeout=timeout / SECOND)
        except queue.Empty:
            return None
        self._taken.set()
        if isinstance(item, MonitorError):
            raise item
        return item

    def health(self) -> Health:
        return self._health

    def close(self) -> None:
        self._closing.set()
        self._taken.set()
        self._thread.join(_CLOSE_WITHIN / SECOND)

    def _run(self) -> None:
        try:
            with closing(self._reader):
                while not self._closing.is_set():
                    deadline = monotonic() + self._limits.probe_every
                    self._read_until(deadline)
                    # Sleeping lets records gather at the broker, so that one fetch brings them all.
                    self._closing.wait((deadline - monotonic()) / SECOND)
        except MonitorError as error:
            self._hand_over(error)
        except Exception as error:
            log.exception("The Kafka reader failed")
            self._hand_over(MonitorError(f"the Kafka reader failed: {error!r}"))
        finally:
            self._disconnected()

    def _read_until(self, deadline: int) -> None:
        reader = self._reader
        try:
            reader.probe()
            self._connected(reader.stalled)
            self._hand_over(reader.fetch(deadline))
            self._outage.succeeded()
            while reader.behind and monotonic() < deadline and not self._closing.is_set():
                # With the probe's deadline, the last fetch would be small, and cost each task as much as any.
                self._hand_over(reader.fetch(monotonic() + self._limits.probe_every))
        except TopicsMissing as missing:
            self._admitted = True
            self._disconnected(missing.topics)
            self._outage.failed(f"Waiting for topics that Kafka at {self._servers} does not have: {missing}")
        except (Refused, InputError) as error:
            self._refused(error)
        except Unavailable as error:
            self._disconnected()
            self._outage.failed(f"Cannot read from Kafka at {self._servers}, and will keep trying: {error}")

    def _connected(self, stalled: Mapping[Partition, int]) -> None:
        before = self._health.stalled
        for partition, offset in stalled.items() - before.items():
            log.error("%s", PartitionStalled(partition, offset))
        for partition in before.keys() - stalled.keys():
            log.info("Reading %s partition %d again", *partition)
        self._health, self._admitted = Health(stalled=stalled), True

    def _disconnected(self, missing_topics: tuple[str, ...] = ()) -> None:
        self._health = replace(self._health, connected=False, missing_topics=missing_topics)

    def _refused(self, error: Refused | InputError) -> None:
        """Settings that never worked are a mistake. Ones that did are probably being rotated."""
        self._disconnected()
        if not self._admitted:
            if isinstance(error, InputError):
                raise error
            raise SourceRefused(f"cannot connect to Kafka at {self._servers}: {error}") from error
        self._reader.close()
        self._outage.failed(f"Cannot connect to Kafka at {self._servers}, and will keep trying: {error}")
        self._closing.wait(self._limits.pause_when_refused / SECOND)

    def _hand_over(self, item: Fetch | MonitorError) -> None:
        """Waits until it is taken, so that only one fetch is in memory beside the one being worked on."""
        self._taken.clear()
        self._queue.put(item)
        if not self._closing.is_set():
            self._taken.wait()


class Committer:
    """Commits the earliest of the tasks' latest positions to a consumer group, and once more on closing.

    Only lag tools read it back, so a failure costs only a log line.
    """

    def __init__(self, settings: Kafka, task_name: str) -> None:
        self._settings, self._group = settings, settings.group_id or f"classifier-monitor-{task_name}"
        self._client: GroupClient | None = None
        self._offered: Mapping[Partition, int] = {}
        self._committed: Mapping[Partition, int] | None = None
        self._outage = OutageLog("Committing offsets again", _COMMIT_AGAIN_AFTER)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-committer", daemon=True)
        self._thread.start()

    def offer(self, positions: Sequence[Any]) -> None:
        """Never blocks."""
        self._offered = {at: to.offset for at, to in earliest(list(map(from_json, positions))).items()}

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_WITHIN / SECOND)

    def _run(self) -> None:
        pause = _COMMIT_EVERY
        while not self._closing.wait(pause / SECOND):
            pause = _COMMIT_EVERY if self._commit() else _COMMIT_AGAIN_AFTER
        self._commit()
        self._disconnect()

    def _commit(self) -> bool:
        offsets = self._offered
        if offsets is self._committed or not offsets:
            return True
        try:
            self._client = self._client or open_group_client(self._settings, self._group)
            self._client.commit(offsets)
        except (Unavailable, MonitorError) as error:
            self._outage.failed(f"Cannot commit offsets, which only lag tools need: {error}")
            self._disconnect()
            return False
        self._committed = offsets
        self._outage.succeeded()
        return True

    def _disconnect(self) -> None:
        if self._client:
            self._client.close()
            self._client = None


class OutageLog:
    """Logs a fault that lasts, at a bounded rate."""

    def __init__(self, recovery: str, change_after: int) -> None:
        self._recovery, self._change_after = recovery, change_after
        self._logged_at = NEVER
        self._message = ""  # empty while all is well

    def failed(self, message: str) -> None:
        quiet = _LOG_REPEAT_AFTER if message == self._message else self._change_after
        if monotonic() - self._logged_at >= quiet:
            log.warning("%s", message)
            self._logged_at, self._message = monotonic(), message

    def succeeded(self) -> None:
        if self._message:
            log.info("%s", self._recovery)
            self._message = ""
