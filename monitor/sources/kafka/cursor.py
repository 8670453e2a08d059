"""One client's way through the topics: probe, poll, hand over. Blocking, and for one thread only."""

import logging
import time
from collections.abc import Callable, Collection, Mapping

from monitor.config.kafka import SkipSection
from monitor.events import Partition
from monitor.sources.kafka.client import Client, CorruptBatch, OffsetsLost, Topic, Unavailable
from monitor.sources.kafka.fetched import CORRUPT_BATCH, Fetched, Gap, PollBuffer, Position
from monitor.sources.kafka.positions import Placement, Progress, rebuild, resume
from monitor.sources.kafka.stalls import Stalls
from monitor.units import wall_clock

log = logging.getLogger(__name__)

POLL_TIMEOUT = 0.05  # seconds; all of it is spent when only transaction markers are left to read
RECONNECT_AFTER = 15.0  # a client never goes back to the bootstrap addresses by itself


class TopicsMissing(Unavailable):
    def __init__(self, topics: Collection[str]) -> None:
        super().__init__(", ".join(topics))
        self.topics = tuple(topics)


class Cursor:
    """Owns the positions. Whenever one must jump, the client is replaced, and its read-ahead with it."""

    def __init__(
        self,
        connect: Callable[[], Client],
        topics: Collection[str],
        positions: Mapping[Partition, Position],
        rebuild_from: int,
        now: Callable[[], int] = wall_clock,
        skips: Collection[SkipSection] = (),
    ) -> None:
        self._stalls = Stalls(skips)
        self._now = now
        self._connect = connect
        self._topics = topics
        self._positions = dict(positions)
        self._rebuild_from = rebuild_from
        self._client: Client | None = None
        self._assigned = False
        self._answered_at = 0.0
        self._progress = Progress()
        self._lost: Collection[Partition] = ()
        self._gaps: list[Gap] = []
        self._history_from: int | None = None

    def probe(self) -> None:
        """Note the time, follow any change to the topics, then ask where each partition ends."""
        try:
            now = self._now()
            self._place(self._describe(), now)
            ends = self._connected().end_offsets(self._positions)
            self._review_stalls(ends)
            self._reading()
            self._progress.aim(now, ends, self._positions)
        except Unavailable:
            if time.monotonic() - self._answered_at > RECONNECT_AFTER:
                self.close()
            raise
        self._answered_at = time.monotonic()

    @property
    def behind(self) -> bool:
        return self._assigned and self._progress.should_fetch(self._positions, self._stalls.found)

    @property
    def stalled(self) -> dict[Partition, int]:
        """Any thread may ask."""
        return {at: stall.offset for at, stall in self._stalls.found.items()}

    def fetch(self, deadline: float) -> Fetched:
        """After a probe, read until its end offsets, a full batch, or the monotonic `deadline`."""
        batch, positions = PollBuffer(), self._positions
        try:
            while self.behind:
                self._poll(batch)
                if batch.full or time.monotonic() >= deadline:
                    break
        except OffsetsLost as lost:
            self._lost = lost.partitions
            self.close()
        except Unavailable:
            self._positions = positions  # the batch is dropped, so it must be read again
            self.close()
            raise
        fetched = Fetched(
            records=batch.by_partition(),
            positions=dict(self._positions),
            reached=self._progress.take_reached(self._positions),
            lag=self._progress.lag(self._positions),
            gaps=self._gaps + [_report(corrupt) for corrupt in batch.corrupt],
            history_from=self._history_from,
        )
        self._gaps, self._history_from = [], None
        return fetched

    def close(self) -> None:
        client, self._client, self._assigned = self._client, None, False
        if client:
            client.close()

    def _connected(self) -> Client:
        if not self._client:
            self._client = self._connect()
            self._answered_at = time.monotonic()
        return self._client

    def _reading(self) -> Client:
        client = self._connected()
        if not self._assigned:
            client.assign({at: to for at, to in self._offsets().items() if at not in self._stalls.found})
            self._assigned = True
        return client

    def _offsets(self) -> dict[Partition, int]:
        return {at: position.offset for at, position in self._positions.items()}

    def _review_stalls(self, ends: Mapping[Partition, int]) -> None:
        before = self._stalls.found
        skipped = self._stalls.review(self._connected(), self._offsets(), ends)
        found = self._stalls.found
        for partition, stall in found.items():
            if stall != before.get(partition):
                log.error("%s", stall)
        for partition in before.keys() - found.keys():
            log.info("Reading %s partition %d again", *partition)
        if skipped:
            topic_id = self._positions[skipped.partition].topic_id
            self._positions[skipped.partition] = Position(skipped.offset + skipped.records, topic_id)
            self._gaps.append(_report(skipped))
        if skipped or found.keys() != before.keys():
            self.close()

    def _describe(self) -> dict[str, Topic]:
        topics = self._connected().describe(self._topics)
        if missing := [name for name in self._topics if name not in topics]:
            if self._assigned:
                self.close()  # or it would keep asking after the topic, many times a second
            raise TopicsMissing(missing)
        return topics

    def _place(self, topics: dict[str, Topic], now: int) -> None:
        if self._positions:
            placed = resume(self._connected(), topics, self._positions, self._lost, self._rebuild_from)
        else:
            placed = rebuild(self._connected(), topics, self._rebuild_from, now)
        if placed.positions == self._positions and not placed.gaps:
            return
        if self._describe() != topics:
            raise Unavailable("a topic changed while its offsets were being looked up")
        if self._assigned:
            self.close()
        _log_changes(self._positions, placed)
        self._positions, self._lost, self._progress = placed.positions, (), Progress()
        self._gaps += placed.gaps
        if placed.history_from is not None:
            self._history_from = placed.history_from

    def _poll(self, batch: PollBuffer) -> None:
        client = self._reading()
        batch.add(client.poll(POLL_TIMEOUT))
        offsets = client.positions()
        self._positions = {
            at: Position(offsets.get(at, old.offset), old.topic_id) for at, old in self._positions.items()
        }


def _report(corrupt: CorruptBatch) -> Gap:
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
