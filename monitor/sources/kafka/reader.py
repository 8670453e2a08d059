"""The one loop that reads Kafka, for the service, replays, `send` and the doctor."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from monitor.config.kafka import Kafka
from monitor.errors import MonitorError
from monitor.events import Partition, Records
from monitor.sources import CORRUPT_BATCH, Gap, Subscription
from monitor.sources.kafka.client import (
    ATTEMPTS,
    Client,
    CorruptBatch,
    OffsetsLost,
    Refused,
    Topic,
    Unavailable,
)
from monitor.sources.kafka.fetched import MAX_BYTES, MAX_RECORDS, PollBuffer
from monitor.sources.kafka.libraries import open_client
from monitor.sources.kafka.positions import (
    EndOffsets,
    Placement,
    Position,
    from_json,
    rebuild,
    resume,
)
from monitor.sources.kafka.sharing import KafkaFetch
from monitor.sources.registry import RegistryUnavailable
from monitor.units import FOREVER, MINUTE, NEVER, SECOND, format_duration, wall_clock

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05  # all of it is spent when only transaction markers are left to read
_TASKS_A_STEP, _MOST_STEPS = 5, 5


@dataclass(frozen=True)
class ReaderLimits:
    fetch_bytes: int = MAX_BYTES
    fetch_records: int = MAX_RECORDS
    probe_every: int = SECOND
    reconnect_after: int = 15 * SECOND  # a client never goes back to the bootstrap addresses by itself
    stall_after: int = 5 * SECOND  # without progress, before the broker is asked whether it can serve
    stall_in_backlog_after: int = 30 * SECOND  # librdkafka reads a backlog unevenly
    give_up_after: int = MINUTE  # without progress towards an end, from a broker that still answers
    pause_when_refused: int = 5 * SECOND  # some directories lock an account that fails too often
    log_change_after: int = 5 * SECOND

    def shared_by(self, tasks: int) -> "ReaderLimits":
        """Each fetch costs every task a fixed amount of work, so many tasks get fewer and larger ones."""
        factor = min(1 + tasks // _TASKS_A_STEP, _MOST_STEPS)
        return replace(self, probe_every=factor * self.probe_every, fetch_records=factor * self.fetch_records)


READER_LIMITS = ReaderLimits()


class TopicsMissing(Unavailable):
    def __init__(self, topics: Collection[str]) -> None:
        super().__init__(", ".join(topics))
        self.topics = tuple(topics)


class PartitionStalled(MonitorError):
    def __init__(self, partition: Partition, offset: int) -> None:
        topic, number = partition
        super().__init__(
            f"Kafka cannot serve {topic} partition {number} at offset {offset}, because its log is damaged. "
            "Move the partition's leader to a sound replica, or give up the damaged records: add "
            f'{{topic: "{topic}", partition: {number}, offset: {offset}}} to `kafka.skip` and start again. '
            "See docs/runbook.md#classifierpartitionstalled"
        )


def monotonic() -> int:
    """The time for deadlines."""
    return time.monotonic_ns() // 1_000_000


class KafkaReader:
    """Gives each committed record of a subscription once, in its partition's order, or reports a `Gap`.

    To follow the topics for ever, call `probe`, then `fetch` while it is `behind`, and repeat. After
    `Unavailable`, the next probe goes on from the last fetch. To stop at an end, iterate `read_to_end`.
    It blocks, and is for one thread. It commits nothing, joins no group and creates no topic.
    """

    def __init__(
        self,
        settings: Kafka,
        subscription: Subscription,
        limits: ReaderLimits = READER_LIMITS,
        now: Callable[[], int] = wall_clock,
    ) -> None:
        self._settings, self._subscription, self._limits, self._now = settings, subscription, limits, now
        self._positions = from_json(subscription.position)
        self._given = dict(self._positions)  # as the last fetch left them
        self._client: Client | None = None
        self._assigned = False
        self._answered_at = 0
        self._ends = EndOffsets()
        self._stop_at: Mapping[Partition, int] | None = None
        self._stalls = Stalls(limits)
        self._skips = {(Partition(skip.topic, skip.partition), skip.offset) for skip in settings.skip}
        self._lost: Collection[Partition] = ()
        self._gaps: list[Gap] = []
        self._read_from: int | None = None

    @property
    def behind(self) -> bool:
        return self._assigned and self._ends.should_fetch(self._positions, self._stalls.found)

    @property
    def stalled(self) -> Mapping[Partition, int]:
        """The offsets that the broker holds but cannot serve. Any thread may ask."""
        return self._stalls.found

    def probe(self) -> None:
        """Note the time, follow any change to the topics, then ask where each partition ends."""
        try:
            now = self._now()
            self._place(self._describe(), now)
            written = self._connected().written_offsets(self._positions)
            ends = self._connected().end_offsets(self._positions)
            self._review_stalls(ends)
            self._reading()
            self._ends.note(now, ends, written, self._positions)
        except Unavailable:
            if monotonic() - self._answered_at > self._limits.reconnect_after:
                self.close()
            raise
        self._answered_at = monotonic()

    def fetch(self, deadline: int) -> KafkaFetch:
        """Read until the probed end offsets, a full buffer, or the `monotonic` deadline."""
        buffer, positions = PollBuffer(self._limits.fetch_bytes, self._limits.fetch_records), self._positions
        try:
            while self.behind:
                self._poll(buffer)
                if buffer.full or monotonic() >= deadline:
                    break
        except OffsetsLost as lost:
            self._lost = lost.partitions
            self.close()
        except Unavailable:
            self._positions = positions  # the buffer is dropped, so it must be read again
            self.close()
            raise
        fetch = KafkaFetch(
            records=buffer.by_partition(),
            reached=dict.fromkeys(self._positions, NEVER) | self._ends.take_reached(self._positions),
            lag=self._ends.lag(self._positions),
            uncommitted=self._ends.uncommitted(self._positions),
            gaps=self._gaps + [_gap_of(corrupt) for corrupt in buffer.corrupt],
            read_from=self._read_from,
            positions=dict(self._positions),
            before=self._given,
        )
        self._gaps, self._read_from, self._given = [], None, dict(self._positions)
        return fetch

    def read_to_end(
        self, ranges: Mapping[Partition, range] | None = None, deadline: int = FOREVER
    ) -> Iterator[KafkaFetch]:
        """Read these offsets, or else to where the topics end now. It gives one fetch at least.

        It waits out no fault, but raises `Unavailable`, `OffsetsLost` or `PartitionStalled`.
        If the `monotonic` deadline cuts it short, it is still `behind`.
        """
        if ranges is None:
            self.probe()
            ends = self._ends.offsets
        else:
            self._positions = {at: Position(wanted.start) for at, wanted in ranges.items()}
            ends = {at: wanted.stop for at, wanted in ranges.items()}
            self._reading()
        self._stop_at = ends
        self._ends.note(self._now(), ends, ends, self._positions)  # so that no lag is left at the end
        moved_at = monotonic()
        while True:
            lag = self._ends.lag(self._positions)
            fetch = self.fetch(min(deadline, monotonic() + self._limits.probe_every))
            if self._lost:
                raise OffsetsLost(self._lost)
            yield fetch
            if not self.behind or monotonic() >= deadline:
                return
            if fetch.lag != lag:
                moved_at = monotonic()
            else:
                self._explain_pause(ends, monotonic() - moved_at)

    def close(self) -> None:
        """Drop the client and what it has read ahead, as is done whenever a position must jump."""
        client, self._client, self._assigned = self._client, None, False
        if client:
            client.close()

    def _connected(self) -> Client:
        if not self._client:
            wanted = self._subscription
            self._client = open_client(self._settings, keys=wanted.keys, headers=wanted.headers)
            self._answered_at = monotonic()
        return self._client

    def _reading(self) -> Client:
        client = self._connected()
        if not self._assigned:
            client.assign({at: to.offset for at, to in self._positions.items() if at not in self.stalled})
            self._assigned = True
        return client

    def _describe(self) -> dict[str, Topic]:
        topics = self._connected().describe(self._subscription.topics)
        if missing := [name for name in self._subscription.topics if name not in topics]:
            if self._assigned:
                self.close()  # or it would keep asking after the topic, many times a second
            raise TopicsMissing(missing)
        return topics

    def _place(self, topics: dict[str, Topic], now: int) -> None:
        since = self._subscription.since
        if self._positions:
            placed = resume(self._connected(), topics, self._positions, self._lost, since)
        else:
            placed = rebuild(self._connected(), topics, since, now)
        if placed.positions == self._positions and not placed.gaps:
            return
        if self._describe() != topics:
            raise Unavailable("a topic changed while its offsets were being looked up")
        if self._assigned:
            self.close()
        _log_changes(self._positions, placed)
        self._positions, self._lost, self._ends = placed.positions, (), EndOffsets()
        self._gaps += placed.gaps
        if placed.read_from is not None:
            self._read_from = placed.read_from

    def _poll(self, buffer: PollBuffer) -> None:
        client = self._reading()
        polled = client.poll(_POLL_SECONDS)
        buffer.add(polled if self._stop_at is None else _before(self._stop_at, polled))
        offsets = client.positions()
        self._positions = {
            at: Position(offsets.get(at, old.offset), old.topic_id) for at, old in self._positions.items()
        }

    def _explain_pause(self, ends: Mapping[Partition, int], pause: int) -> None:
        self._connected().end_offsets(ends)  # a poll cannot tell an outage from a pause, but this raises
        self._review_stalls(ends)
        for partition, offset in self.stalled.items():
            raise PartitionStalled(partition, offset)
        if pause > self._limits.give_up_after:
            raise Unavailable(f"no record came for {format_duration(self._limits.give_up_after)}")
        self._reading()

    def _review_stalls(self, ends: Mapping[Partition, int]) -> None:
        """A stalled partition is left out of the assignment, so that it cannot hold up the others."""
        before = self.stalled
        offsets = {at: position.offset for at, position in self._positions.items()}
        self._stalls.review(self._connected().serves, offsets, ends, monotonic())
        if self.stalled == before:
            return
        try:
            for partition, offset in self.stalled.items():
                if (partition, offset) in self._skips:
                    self._skip_damage(partition, ends[partition])
        except Unavailable:
            self._stalls.found = before  # so that the next review finds it anew, and skips it
            raise
        finally:
            self.close()

    def _skip_damage(self, partition: Partition, end: int) -> None:
        client, stuck = self._connected(), self._positions[partition]
        served = (offset for offset in range(stuck.offset + 1, end) if client.serves(partition, offset))
        resumed = next(served, end)
        if resumed == end:  # the same damage may hide the next records that are written, too
            self._skips.add((partition, end))
        self._positions[partition] = Position(resumed, stuck.topic_id)
        self._stalls.forget(partition)
        fault = "Kafka cannot serve it (`kafka.skip`)"
        self._gaps.append(_gap_of(CorruptBatch(partition, stuck.offset, resumed - stuck.offset, fault)))


class Stalls:
    """Finds partitions that the broker holds but cannot serve.

    Lack of progress only prompts a question. The broker's answer decides, so slowness is never a stall.
    """

    def __init__(self, limits: ReaderLimits) -> None:
        self.found: Mapping[Partition, int] = {}  # replaced whole, since another thread reads it
        self._limits = limits
        self._offsets: Mapping[Partition, int] = {}  # of the partitions that had unread records
        self._still_since: dict[Partition, int] = {}

    def review(
        self,
        serves: Callable[[Partition, int], bool],
        offsets: Mapping[Partition, int],
        ends: Mapping[Partition, int],
        now: int,
    ) -> None:
        """Update `found`. It asks about one partition at most."""
        moved = sum(offsets.get(at, old) - old for at, old in self._offsets.items())
        patience = self._limits.stall_in_backlog_after if moved > MAX_RECORDS else self._limits.stall_after
        unread = {at: offset for at, offset in offsets.items() if offset < ends[at]}
        still = {at for at in unread if unread[at] == self._offsets.get(at)}
        self._offsets = unread
        self._still_since = {at: self._still_since[at] if at in still else now for at in unread}
        self.found = {at: offset for at, offset in self.found.items() if at in still}

        partition = min(self._still_since, key=self._still_since.__getitem__, default=None)
        if partition is None or now - self._still_since[partition] < patience:
            return
        self._still_since[partition], offset = now, offsets[partition]
        try:
            served = any(serves(partition, offset) for _ in range(1 if partition in self.found else ATTEMPTS))
        except Unavailable as error:
            log.debug("Cannot tell whether %s is stalled: %s", partition.describe(offset), error)
            return
        if served:
            self.forget(partition)
        else:
            self.found = {**self.found, partition: offset}

    def forget(self, partition: Partition) -> None:
        self.found = {at: offset for at, offset in self.found.items() if at != partition}


@contextmanager
def faults_explained(settings: Kafka) -> Iterator[None]:
    """Turns a fault of Kafka into a `MonitorError`, for a command that does not wait for it to pass."""
    servers = ", ".join(settings.bootstrap_servers)
    try:
        yield
    except RegistryUnavailable as error:
        raise MonitorError(f"cannot use the Schema Registry: {error}") from None
    except TopicsMissing as missing:
        raise MonitorError(f"Kafka at {servers} has no topic {missing}") from None
    except Refused as error:
        raise MonitorError(f"cannot use Kafka at {servers}: {error}") from None
    except Unavailable as error:
        raise MonitorError(
            f"cannot reach Kafka at {servers} ({error}); check `kafka.bootstrap_servers`, and that the "
            "addresses which the brokers advertise can be reached from here"
        ) from None
    except OffsetsLost as lost:
        topics = ", ".join(sorted({partition.topic for partition in lost.partitions}))
        raise MonitorError(
            f"Kafka deleted records of {topics} while they were being read; try again"
        ) from None


def _before(
    ends: Mapping[Partition, int], polled: list[Records | CorruptBatch]
) -> Iterator[Records | CorruptBatch]:
    for each in polled:
        if isinstance(each, CorruptBatch) or each.offsets[-1] < ends[each.partition]:
            yield each
        elif each.offsets[0] < ends[each.partition]:
            yield each.only(slice(bisect_left(each.offsets, ends[each.partition])))


def _gap_of(corrupt: CorruptBatch) -> Gap:
    log.warning(
        "Gap in %s partition %d at offset %d (%s, %d records missed); skipped the batch: %s",
        *corrupt.partition,
        corrupt.offset,
        CORRUPT_BATCH,
        corrupt.records,
        corrupt.fault,
    )
    return Gap(corrupt.partition, CORRUPT_BATCH, corrupt.records)


def _log_changes(known: Mapping[Partition, Position], placed: Placement) -> None:
    for gap in placed.gaps:
        log.warning(
            "Gap in %s partition %d at offset %d (%s, %s records missed); reading from the earliest, %d",
            *gap.partition,
            known[gap.partition].offset,
            gap.cause,
            gap.records or "an unknown number of",
            placed.positions[gap.partition].offset,
        )
    if known:
        for partition in sorted(placed.positions.keys() - known.keys()):
            offset = placed.positions[partition].offset
            log.info("Found %s partition %d; reading it from offset %d", *partition, offset)
