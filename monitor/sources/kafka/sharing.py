"""One reading of Kafka for several readers, each of which has a position of its own."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from monitor.events import Partition, Records
from monitor.sources import Fetch, Subscription
from monitor.sources.kafka.positions import Position, Positions, from_json, to_json


@dataclass(frozen=True, kw_only=True)
class KafkaFetch(Fetch):
    positions: Positions  # of every partition, just after these records
    before: Positions = field(default_factory=dict)  # as the last fetch or the subscription left them

    def position(self, unread: Mapping[Partition, Sequence[int]]) -> Any:
        return to_json(self._held_at(unread))

    def part(
        self, records: Sequence[Records], unread: Mapping[Partition, Sequence[int]], last: Self | None
    ) -> Self:
        before = last.positions if last else self.before
        return replace(super().part(records, unread, last), positions=self._held_at(unread), before=before)

    def for_reader(self, topics: Collection[str], position: Any) -> Self | None:
        own = super().for_reader(topics, position)
        assert own is not None
        positions = {at: to for at, to in self.positions.items() if at.topic in topics}
        ahead = {
            at: to for at, to in from_json(position).items() if at in positions and to != self.before.get(at)
        }
        if not all(self._will_reach(at, to) for at, to in ahead.items()):
            return None
        records, lag = {each.partition: each for each in own.records}, dict(own.lag)
        for at, (offset, _) in ahead.items():
            if at in records and (read := bisect_left(records[at].offsets, offset)):
                records[at] = records[at].only(slice(read, None))
            if (lead := offset - positions[at].offset) > 0:
                positions[at], lag[at] = positions[at]._replace(offset=offset), lag[at] - lead
        unread = [each for each in records.values() if len(each.offsets)]
        return replace(own, records=unread, lag=lag, positions=positions)

    def _will_reach(self, at: Partition, to: Position) -> bool:
        """Whether this reading began before that position, and passes it in the same, unbroken log."""
        before, after = self.before.get(at), self.positions[at]
        if before is None or any(gap.partition == at for gap in self.gaps):
            return False
        same_log = to.topic_id in ("", after.topic_id)
        return same_log and before.offset <= to.offset <= after.offset + self.lag.get(at, 0)

    def _held_at(self, unread: Mapping[Partition, Sequence[int]]) -> Positions:
        held = {at: self.positions[at]._replace(offset=int(offsets[0])) for at, offsets in unread.items()}
        return {**self.positions, **held}


def combined(subscriptions: Sequence[Subscription]) -> Subscription:
    """All that any of them would read. A partition for which one has no position gets none."""
    readers = Counter(topic for each in subscriptions for topic in set(each.topics))
    own = [
        {at: to for at, to in from_json(each.position).items() if at.topic in each.topics}
        for each in subscriptions
    ]
    placed = Counter(at for positions in own for at in positions)
    known = {at: to for at, to in earliest(own).items() if placed[at] == readers[at.topic]}
    return Subscription(
        list(dict.fromkeys(topic for each in subscriptions for topic in each.topics)),
        min(each.since for each in subscriptions),
        to_json(known),
        any(each.keys for each in subscriptions),
        any(each.headers for each in subscriptions),
    )


def earliest(readers: Sequence[Positions]) -> Positions:
    least: dict[Partition, Position] = {}
    for positions in readers:
        for at, to in positions.items():
            least[at] = min(to, least.get(at, to))
    return least
