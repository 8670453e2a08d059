"""Where records come from, and the protocol by which the service reads them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

from monitor.errors import MonitorError
from monitor.events import Partition, Records
from monitor.units import NEVER

OFFSETS_GONE = "offsets_gone"
TOPIC_RECREATED = "topic_recreated"
LOG_TRUNCATED = "log_truncated"
CORRUPT_BATCH = "corrupt_batch"
GAP_CAUSES = (OFFSETS_GONE, TOPIC_RECREATED, LOG_TRUNCATED, CORRUPT_BATCH)


@dataclass(frozen=True)
class Subscription:
    """What to read. A topic that `position` does not cover is read from the record time `since`."""

    topics: Sequence[str]
    since: int
    position: Any = None  # as `Fetch.position` gave it
    keys: bool = False
    headers: bool = False


class Gap(NamedTuple):
    """Reading could not go on from where it was."""

    partition: Partition
    cause: str
    records: int  # how many were missed, or 0 if that is unknown


@dataclass(frozen=True)
class Fetch:
    """The next records of a source, and how far they bring the reading."""

    records: Sequence[Records]
    """At most one entry for each partition."""
    reached: Mapping[Partition, int]
    """For every partition, a time by which it held no more than has now been given, or else `NEVER`."""
    lag: Mapping[Partition, int] = field(default_factory=dict)
    """How many records are known to follow these, whether or not they can be read yet."""
    uncommitted: Mapping[Partition, int] = field(default_factory=dict)
    """The offset of each open transaction that reading waits for. `reached` waits for it too."""
    gaps: Sequence[Gap] = ()
    read_from: int | None = None
    """On the first fetch of a reading with no position: the record time from which nothing is missing."""

    def position(self, unread: Mapping[Partition, Sequence[int]]) -> Any:
        """JSON that resumes just after this fetch, or before the offsets at its end that are `unread`.

        Only the source looks inside it. It is None for a source that cannot resume.
        """
        return None

    def part(
        self, records: Sequence[Records], unread: Mapping[Partition, Sequence[int]], last: Self | None
    ) -> Self:
        """A smaller fetch, of the records after the `last` part and before those still `unread`."""
        return replace(
            self,
            records=records,
            reached={at: NEVER if at in unread else time for at, time in self.reached.items()},
            lag={at: lag + len(unread.get(at, ())) for at, lag in self.lag.items()},
            gaps=() if last else self.gaps,
            read_from=None if last else self.read_from,
        )

    def for_reader(self, topics: Collection[str], position: Any) -> Self | None:
        """What is new in it to a reader of these topics, which may be ahead of the source.

        It is None if the reader would miss something, and so needs a source that is opened at its position.
        """
        return replace(
            self,
            records=[records for records in self.records if records.partition.topic in topics],
            reached={at: time for at, time in self.reached.items() if at.topic in topics},
            lag={at: lag for at, lag in self.lag.items() if at.topic in topics},
            uncommitted={at: offset for at, offset in self.uncommitted.items() if at.topic in topics},
            gaps=[gap for gap in self.gaps if gap.partition.topic in topics],
        )


class SourceRefused(MonitorError):
    """The source cannot be used at all, whatever is read from it."""


@dataclass(frozen=True)
class Health:
    connected: bool = True
    missing_topics: tuple[str, ...] = ()  # the source answers but lacks these, so it is not `connected`
    stalled: Mapping[Partition, int] = field(default_factory=dict)  # offsets that it holds but cannot serve


class Source(Protocol):
    """An endless supply of records, for one thread.

    Each record is given once, in its partition's order, or else a `Gap` reports it. A source that is opened
    at a fetch's position goes on from there. Outages are retried for ever, and show only in `health`.
    """

    def poll(self, timeout: int) -> Fetch | None:
        """The next fetch, or None after `timeout`. Raises `MonitorError` if retrying cannot mend a fault.

        While the source is connected, a fetch comes about once a second, even with no records.
        """

    def health(self) -> Health:
        """Never blocks."""

    def close(self) -> None:
        """Returns promptly, even in an outage."""
