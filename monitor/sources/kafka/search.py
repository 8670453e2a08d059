"""Finds where in each partition a time begins."""

from collections.abc import Collection, Mapping
from time import monotonic

import numpy as np

from monitor.events import Partition, Records
from monitor.sources.kafka.client import TIMEOUT, Client, CorruptBatch, OffsetsLost, TimedOffset, Unavailable

_POLL_SECONDS = 0.05


def first_records(
    client: Client, partitions: Collection[Partition], time: int
) -> dict[Partition, TimedOffset]:
    """The first record dated `time` or later. Partitions with none are left out. It may `assign` the client.

    A broker searches only the first segment that ever held such a record. If DeleteRecords has removed that
    record, the broker answers "none" for as long as it keeps the segment. So such an answer is checked.
    """
    found = client.offsets_at(partitions, time)
    missed = [partition for partition in partitions if partition not in found]
    if not missed:
        return found
    starts, ends = client.start_offsets(missed), client.end_offsets(missed)
    doubted = {at: range(starts[at], ends[at]) for at in missed if 0 < starts[at] < ends[at]}
    try:
        return found | _scan(client, doubted, time)
    except OffsetsLost:
        raise Unavailable("records were deleted while they were being searched by time") from None


def _scan(client: Client, ranges: Mapping[Partition, range], time: int) -> dict[Partition, TimedOffset]:
    found: dict[Partition, TimedOffset] = {}
    left = {at: offsets.start for at, offsets in ranges.items()}
    assigned, moved_at = 0, monotonic()
    while left:
        if len(left) != assigned:  # or it would read on through the partitions that are done
            client.assign(left)
            assigned = len(left)
        for polled in client.poll(_POLL_SECONDS):
            if polled.partition not in found and (first := _first_in(polled, time)):
                found[polled.partition] = first
        before, positions = left, client.positions()
        left = {at: to for at, to in positions.items() if at not in found and to < ranges[at].stop}
        if left != before:
            moved_at = monotonic()
        elif monotonic() - moved_at > TIMEOUT:
            raise Unavailable("no record came during a search by time")
    return found


def _first_in(polled: Records | CorruptBatch, time: int) -> TimedOffset | None:
    if isinstance(polled, CorruptBatch):
        return TimedOffset(polled.offset, time)  # it may have been wanted, so reading must report it
    rows = np.flatnonzero(np.asarray(polled.timestamps) >= time)
    return TimedOffset(polled.offsets[rows[0]], polled.timestamps[rows[0]]) if len(rows) else None
