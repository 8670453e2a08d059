"""What reading and writing need from a Kafka library.

Any call may raise `Unavailable`, or `MonitorError` for a fault that retrying cannot mend.
None blocks for much longer than `TIMEOUT`, and only `create_topic` creates a topic.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from monitor.events import Partition, Records

TIMEOUT = 10.0  # seconds
ATTEMPTS = 3  # fetches of a corrupt batch; the damage may have happened on the way


class Unavailable(Exception):
    """A fault that may pass."""


class Refused(Unavailable):
    """One side rejected the other's credentials or protocol. Only new secrets or settings can help."""


class OffsetsLost(Exception):
    """The broker's log no longer holds the position of these partitions."""

    def __init__(self, partitions: Collection[Partition]) -> None:
        super().__init__(partitions)
        self.partitions = partitions


class Topic(NamedTuple):
    id: str  # empty when unknown
    partitions: int


class TimedOffset(NamedTuple):
    offset: int
    time: int


class CorruptBatch(NamedTuple):
    """A batch that was passed over because it cannot be decoded."""

    partition: Partition
    offset: int
    records: int
    fault: str


class Message(NamedTuple):
    value: bytes
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class Client(Protocol):
    """Sees committed records only, and belongs to no consumer group. Use it from one thread.

    `assign` comes before `poll` and `positions`.
    """

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Ask a broker afresh. Topics that do not exist are left out."""

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]: ...

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Where the log ends, or its first open transaction begins."""

    def written_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Where the log ends, with the records that an open transaction keeps from being read."""

    def offsets_at(self, partitions: Collection[Partition], time: int) -> dict[Partition, TimedOffset]:
        """The first record dated `time` or later, if the broker finds one. See `search.first_records`."""

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        """Say where to read from. Whatever was read ahead is dropped."""

    def poll(self, timeout: float) -> list[Records | CorruptBatch]:
        """May raise `OffsetsLost`; never jumps over records without saying so."""

    def positions(self) -> dict[Partition, int]:
        """Just after what `poll` has returned or passed over, such as transaction markers. Never fails."""

    def serves(self, partition: Partition, offset: int) -> bool:
        """False only if the leader answers that it has committed records there, and cannot give them."""

    def close(self) -> None: ...


class GroupClient(Protocol):
    """Commits offsets for a group that it never joins."""

    def commit(self, offsets: Mapping[Partition, int]) -> None: ...

    def close(self) -> None: ...


class Producer(Protocol):
    """Records with the same key keep their order, and go to the same partition with either library."""

    def send(self, topic: str, message: Message) -> None:
        """Queue a record. If it cannot be delivered, a later call raises."""

    def flush(self) -> None:
        """Wait until every record is acknowledged."""

    def close(self) -> None: ...


class Admin(Protocol):
    def topic_names(self) -> list[str]: ...

    def topic_settings(self, topics: Collection[str], keys: Collection[str]) -> dict[str, dict[str, str]]:
        """Those of `keys` that have a value, by topic."""

    def create_topic(self, topic: str) -> None:
        """With the broker's defaults. It is no fault if the topic exists."""

    def close(self) -> None: ...
