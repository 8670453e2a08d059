"""Where each partition is read from, and how far in wall time it has been read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from monitor.events import Partition
from monitor.sources import LOG_TRUNCATED, OFFSETS_GONE, TOPIC_RECREATED, Gap
from monitor.sources.kafka.client import Client, Topic, Unavailable
from monitor.sources.kafka.search import first_records

_MAX_PROBES = 64  # unreached, for each partition


class Position(NamedTuple):
    offset: int  # the next to read
    topic_id: str = ""  # shows up a recreated topic, when the client can tell it


Positions = Mapping[Partition, Position]


def to_json(positions: Positions) -> list[list[str | int]]:
    """Checkpoints of every format hold this shape."""
    return [[at.topic, at.number, position.offset, position.topic_id] for at, position in positions.items()]


def from_json(stored: Any) -> dict[Partition, Position]:
    return {Partition(topic, number): Position(offset, id) for topic, number, offset, id in stored or ()}


@dataclass(frozen=True)
class Placement:
    positions: dict[Partition, Position]
    gaps: list[Gap] = field(default_factory=list)
    read_from: int | None = None


def partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [Partition(name, number) for name, topic in topics.items() for number in range(topic.partitions)]


def rebuild(client: Client, topics: Mapping[str, Topic], since: int, now: int) -> Placement:
    partitions = partitions_of(topics)
    # Asked first, so that a record which arrives between the questions is not skipped.
    ends = client.end_offsets(partitions)
    firsts = first_records(client, partitions, max(since, 0))
    starts = client.start_offsets(partitions)
    positions, read_from = {}, since
    for partition in partitions:
        offset, time = firsts.get(partition, (ends[partition], now))
        positions[partition] = Position(offset, topics[partition.topic].id)
        # Records were deleted, and no older one is left to show that none of them was wanted.
        if starts[partition] > 0 and offset <= starts[partition]:
            read_from = max(read_from, min(time, now))
    return Placement(positions, read_from=read_from)


def resume(
    client: Client,
    topics: Mapping[str, Topic],
    known: Mapping[Partition, Position],
    lost: Collection[Partition],
    since: int,
) -> Placement:
    """Keep each position that still holds. The rest, and new partitions, go to their earliest record.

    A topic that was not read before begins at the time `since`.
    """
    _refuse_stale_metadata(topics, known)
    read = {partition.topic for partition in known}
    added = {name: topic for name, topic in topics.items() if name not in read}
    positions = rebuild(client, added, since, since).positions if added else {}
    moving = []
    for partition in partitions_of({name: topic for name, topic in topics.items() if name in read}):
        old, topic = known.get(partition), topics[partition.topic]
        if old is None or partition in lost or _recreated(old, topic):
            moving.append(partition)
        else:
            positions[partition] = Position(old.offset, topic.id or old.topic_id)
    gaps = []
    for partition, start in (client.start_offsets(moving) if moving else {}).items():
        topic = topics[partition.topic]
        positions[partition] = Position(start, topic.id)
        if old := known.get(partition):
            gaps.append(_gap(partition, old, topic, start))
    return Placement(positions, gaps)


def _recreated(old: Position, topic: Topic) -> bool:
    return bool(old.topic_id and topic.id) and old.topic_id != topic.id


def _gap(partition: Partition, old: Position, topic: Topic, start: int) -> Gap:
    if _recreated(old, topic):
        return Gap(partition, TOPIC_RECREATED, 0)
    if old.offset < start:
        return Gap(partition, OFFSETS_GONE, start - old.offset)
    return Gap(partition, LOG_TRUNCATED, 0)


def _refuse_stale_metadata(topics: Mapping[str, Topic], known: Mapping[Partition, Position]) -> None:
    """A topic never shrinks. Believing a broker that lags would forget a position, then read it all again."""
    for partition, old in known.items():
        topic = topics.get(partition.topic)
        if topic and topic.id and topic.id == old.topic_id and partition.number >= topic.partitions:
            raise Unavailable(f"a broker does not know of partition {partition.number} of {partition.topic}")


class _Probed(NamedTuple):
    time: int
    offset: int


class EndOffsets:
    """The probed end offsets, which tell how far in wall time each position is.

    A probe is reached once all that had been written by then is read, so an open transaction holds it up.
    Older probes are kept beside the latest, which a reader that lags may never reach.
    """

    def __init__(self) -> None:
        self.offsets: Mapping[Partition, int] = {}  # how far each partition can be read
        self._written: Mapping[Partition, int] = {}
        self._probes: dict[Partition, list[_Probed]] = {}  # oldest first

    def note(
        self, time: int, ends: Mapping[Partition, int], written: Mapping[Partition, int], positions: Positions
    ) -> None:
        """Note the offsets that were asked for after `time`: first `written`, then the readable `ends`."""
        self.offsets, self._written = ends, written
        # A position past the end proves nothing: the log may have been cut short.
        self._probes = {
            at: self._probes.get(at, []) for at, end in ends.items() if end >= positions[at].offset
        }
        for partition, probes in self._probes.items():
            if len(probes) >= _MAX_PROBES:
                del probes[1::2]
            probes.append(_Probed(time, written[partition]))

    def should_fetch(self, positions: Positions, stalled: Collection[Partition] = ()) -> bool:
        """Also for a position past the end, since only a fetch tells whether it is lost."""
        behind = any(positions[at].offset < end and at not in stalled for at, end in self.offsets.items())
        return behind or len(self._probes) < len(self.offsets)

    def lag(self, positions: Positions) -> dict[Partition, int]:
        return {
            at: max(0, max(end, self._written[at]) - positions[at].offset) for at, end in self.offsets.items()
        }

    def uncommitted(self, positions: Positions) -> dict[Partition, int]:
        """The position of each partition that has been read up to an open transaction."""
        offsets = {at: positions[at].offset for at in self.offsets}
        return {
            at: offset for at, offset in offsets.items() if self.offsets[at] <= offset < self._written[at]
        }

    def take_reached(self, positions: Positions) -> dict[Partition, int]:
        reached = {}
        for partition, probes in self._probes.items():
            passed = [n for n, probed in enumerate(probes) if probed.offset <= positions[partition].offset]
            if passed:
                reached[partition] = probes[passed[-1]].time
                del probes[: min(passed[-1] + 1, len(probes) - 1)]  # the latest serves until the next
        return reached
