"""Finding partitions that the broker holds but cannot serve, and passing over the damage where allowed."""

import logging
from bisect import bisect_left
from collections.abc import Collection, Mapping
from time import monotonic
from typing import NamedTuple

from monitor.config.kafka import SkipSection
from monitor.events import Partition
from monitor.sources.kafka.client import ATTEMPTS, Client, CorruptBatch, Unavailable
from monitor.sources.kafka.fetched import MAX_RECORDS

log = logging.getLogger(__name__)

ASK_AFTER = 5.0  # seconds without progress, and between questions about one partition
ASK_AFTER_IN_BACKLOG = 30.0  # librdkafka reads a backlog unevenly, so there a pause means little


class Stall(NamedTuple):
    partition: Partition
    offset: int
    readable: int | None
    """The next offset that the broker serves, if it has one yet."""

    def __str__(self) -> str:
        topic, number = self.partition
        after = "No later offset is readable yet"
        if self.readable is not None:
            after = f"Offset {self.readable} is readable again"
        return (
            f"Kafka cannot serve {topic} partition {number} at offset {self.offset}, because its log is "
            f"damaged. {after}. Move the partition's leader to a sound replica, or give up the records "
            f'between: add {{topic: "{topic}", partition: {number}, offset: {self.offset}}} to `kafka.skip` '
            "and start again. See docs/faults.md#a-partition-that-kafka-cannot-serve"
        )


class Stalls:
    """Lack of progress only prompts a question. The broker's answer decides, so slowness is never a stall."""

    def __init__(self, skips: Collection[SkipSection]) -> None:
        self.found: dict[Partition, Stall] = {}
        self._allowed = {(Partition(skip.topic, skip.partition), skip.offset) for skip in skips}
        self._waiting: dict[Partition, tuple[float, int]] = {}  # since when, and at which offset

    def review(
        self, client: Client, positions: Mapping[Partition, int], ends: Mapping[Partition, int]
    ) -> CorruptBatch | None:
        """Update `found`, and give what the caller must now pass over. Asks about one partition at most."""
        now = monotonic()
        moved = sum(positions.get(at, offset) - offset for at, (_, offset) in self._waiting.items())
        patience = ASK_AFTER_IN_BACKLOG if moved > MAX_RECORDS else ASK_AFTER
        self._waiting = {
            at: waiting if (waiting := self._waiting.get(at)) and waiting[1] == offset else (now, offset)
            for at, offset in positions.items()
            if offset < ends[at]
        }
        found = {
            at: stall
            for at, stall in self.found.items()
            if at in self._waiting and stall.offset == positions[at]
        }
        skipped = None
        partition = min(self._waiting, key=self._waiting.__getitem__, default=None)
        if partition and now - self._waiting[partition][0] >= patience:
            offset = positions[partition]
            self._waiting[partition] = (now, offset)
            try:
                stall = _examine(client, partition, offset, ends[partition], found.get(partition))
            except Unavailable as error:
                log.debug("Cannot tell whether %s is stalled: %s", partition.describe(offset), error)
            else:
                found.pop(partition, None)
                if stall and (partition, offset) in self._allowed:
                    skipped = self._skip(stall, ends[partition])
                elif stall:
                    found[partition] = stall
        self.found = found  # replaced whole, since another thread reads it
        return skipped

    def _skip(self, stall: Stall, end: int) -> CorruptBatch:
        if stall.readable is None:  # the same damage may hide the next records that are written, too
            self._allowed.add((stall.partition, end))
        records = (stall.readable or end) - stall.offset
        return CorruptBatch(stall.partition, stall.offset, records, "Kafka cannot serve it (`kafka.skip`)")


def _examine(
    client: Client, partition: Partition, offset: int, end: int, known: Stall | None
) -> Stall | None:
    if any(client.serves(partition, offset) for _ in range(1 if known else ATTEMPTS)):
        return None
    if known and known.readable is not None:
        return known
    return Stall(partition, offset, _next_readable(client, partition, offset, end))


def _next_readable(client: Client, partition: Partition, offset: int, end: int) -> int | None:
    """A broker finds a batch by walking from an index entry, so damage hides all up to the next entry.

    The steps double, so that the search ends near this damage and not beyond a later one.
    """
    step = 1
    while offset < end - 1:
        ahead = min(offset + step, end - 1)
        if client.serves(partition, ahead):
            between = range(offset + 1, ahead)
            return between.start + bisect_left(between, True, key=lambda at: client.serves(partition, at))
        offset, step = ahead, 2 * step
    return None
