"""Chooses ranges of records and reads them, within bounds of time and memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Protocol

from monitor.config.kafka import Kafka
from monitor.events import Partition, Records
from monitor.sources import Subscription
from monitor.sources.kafka.client import Client, OffsetsLost
from monitor.sources.kafka.reader import KafkaReader, PartitionStalled, ReaderLimits, monotonic
from monitor.sources.kafka.search import first_records
from monitor.units import DAY, MAX_AHEAD, NEVER, SECOND, wall_clock

Ranges = Mapping[Partition, range]
Match = Callable[[Records], list[int]]  # chooses rows
Matcher = Callable[[list[Records]], Match]  # from the sampled predictions
_BLOCKS = 6  # of predictions within the span of the labels read, and as many before it
_MOST_BYTES = 64 << 20  # held by each step
_SMALL_FETCHES = ReaderLimits(fetch_bytes=1 << 20)  # so that a step overshoots that by little


class RangeReader:
    """One pass over the ranges. `whole` says afterwards whether it got through them."""

    def __init__(
        self, settings: Kafka, ranges: Ranges, transcode: Callable[[Records], Records], deadline: int
    ) -> None:
        self._settings = settings
        self._ranges = {partition: wanted for partition, wanted in ranges.items() if wanted}
        self._transcode = transcode
        self._deadline = deadline
        self.whole = not self._ranges

    def __iter__(self) -> Iterator[Records]:
        if self.whole or monotonic() > self._deadline:
            return
        wanted = Subscription(sorted({at.topic for at in self._ranges}), NEVER, keys=True, headers=True)
        reader = KafkaReader(self._settings, wanted, _SMALL_FETCHES)
        with closing(reader), suppress(OffsetsLost, PartitionStalled):  # what was read still makes a sample
            for fetch in reader.read_to_end(self._ranges, self._deadline):
                yield from map(self._transcode, fetch.records)
            self.whole = not reader.behind

    def collect(self, most_bytes: int) -> list[Records]:
        batches = []
        for records in self:
            batches.append(records)
            most_bytes -= value_bytes(records)
            if most_bytes < 0:
                break
        return batches


def distinct(batches: Sequence[Records]) -> list[Records]:
    """Without the records that an earlier batch has."""
    seen: defaultdict[Partition, set[int]] = defaultdict(set)
    kept = []
    for records in batches:
        offsets = seen[records.partition]
        kept.append(records.only([row for row, at in enumerate(records.offsets) if at not in offsets]))
        offsets.update(records.offsets)
    return kept


def value_bytes(records: Records) -> int:
    return sum(len(value) for value in records.values if value)


def count(batches: Sequence[Records]) -> int:
    return sum(len(records.offsets) for records in batches)


@dataclass(frozen=True)
class SampleBudget:
    latest: int = 2000  # records of each stream
    predictions: int = 24_000
    labels: int = 250_000  # looked through, not kept
    seconds: float = 15  # for each step


@dataclass(frozen=True)
class Extent:
    """What a stream's topics hold, and their latest records. Times are the records' own."""

    ranges: Ranges
    latest: list[Records]
    oldest: int
    newest: int
    others: int = 0  # records that were read with `latest`, and left out as other tasks'

    @property
    def sampled(self) -> int:
        return count(self.latest) + self.others

    @property
    def held(self) -> int:
        return _total(self.ranges)

    @property
    def trimmed(self) -> bool:
        """Whether Kafka has deleted some records."""
        return any(offsets.start for offsets in self.ranges.values())

    @property
    def all_read(self) -> bool:
        """Half is enough, since the markers of transactions may take every other offset."""
        return 2 * self.sampled >= self.held


@dataclass(frozen=True)
class Overlap:
    """Predictions, and those later labels that may be theirs."""

    predictions: list[Records]
    labels: list[Records]
    labels_read: int
    labels_whole: bool  # every label since the first sampled prediction was read
    predictions_in_span: int
    others: int = 0  # predictions that were sampled too, and left out as other tasks'


class Sampler(Protocol):
    def extent(self, partitions: Sequence[Partition], times: int = 1) -> Extent: ...
    def rates(self, extent: Extent) -> tuple[dict[Partition, int], int]: ...
    def overlap(self, predictions: Extent, labels: Extent, look_back: int, matcher: Matcher) -> Overlap: ...
    def latest_matching(self, extent: Extent, match: Match) -> list[Records]: ...


class TopicSampler:
    """Reads samples of topics within a budget. Any call may raise `Unavailable`."""

    def __init__(
        self, client: Client, settings: Kafka, transcode: Callable[[Records], Records], budget: SampleBudget
    ) -> None:
        self._client = client
        self._settings = settings
        self._transcode = transcode
        self._budget = budget

    def extent(self, partitions: Sequence[Partition], times: int = 1) -> Extent:
        now = wall_clock()
        if not partitions:
            return Extent({}, [], now, now)
        starts, ends = self._client.start_offsets(partitions), self._client.end_offsets(partitions)
        ranges = {at: range(starts[at], ends[at]) for at in partitions}
        latest = self._read(_last(ranges, times * self._budget.latest), self._deadline()).collect(_MOST_BYTES)
        oldest = min((hit.time for hit in first_records(self._client, partitions, 0).values()), default=now)
        newest = max((max(records.timestamps) for records in latest), default=now)
        return Extent(ranges, latest, oldest, min(newest, now))

    def rates(self, extent: Extent) -> tuple[dict[Partition, int], int]:
        """Each partition's records over the stream's last day, and how long a time they took."""
        since = max(extent.oldest, extent.newest - DAY)
        return {at: len(held) for at, held in self._since(extent, since).items()}, extent.newest - since

    def overlap(self, predictions: Extent, labels: Extent, look_back: int, matcher: Matcher) -> Overlap:
        """Blocks of predictions from the last `look_back`, and the labels that `matcher` finds for them.

        The latest records would not do: on busy topics, the latest labels are about older predictions.
        """
        since = max(predictions.oldest, predictions.newest - look_back)
        wanted = self._since(labels, since - MAX_AHEAD)
        if labels.held <= self._budget.labels:
            wanted = labels.ranges
        scanned = _last(wanted, self._budget.labels)
        earlier: list[int] = []
        if scanned != wanted:
            # Predictions that lie whole spans before the labels read show delays longer than one span.
            span = (labels.newest - since) * _total(scanned) // _total(wanted)
            since = labels.newest - span
            earlier = [since - step * span for step in range(1, _BLOCKS + 1)]
        in_span = self._since(predictions, since)
        deadline, sampled = self._deadline(), []
        blocks = list(self._blocks(predictions, in_span, earlier))
        for block in blocks:
            sampled += self._read(block, deadline).collect(_MOST_BYTES // len(blocks))

        kept, read, whole = self._scan(scanned, matcher(sampled))
        return Overlap(sampled, kept, read, whole and not earlier, _total(in_span))

    def latest_matching(self, extent: Extent, match: Match) -> list[Records]:
        """The chosen rows among as many of the latest records as `overlap` looks through."""
        return self._scan(_last(extent.ranges, self._budget.labels), match)[0]

    def _scan(self, ranges: Ranges, match: Match) -> tuple[list[Records], int, bool]:
        """The chosen rows, how many records were read, and whether that was all of them."""
        reading = self._read(ranges, self._deadline())
        kept, read, room = [], 0, _MOST_BYTES
        for records in reading:
            read += len(records.offsets)
            if rows := match(records):
                kept.append(records.only(rows))
                room -= value_bytes(kept[-1])
            if room < 0 or count(kept) > 3 * self._budget.predictions:
                break
        return kept, read, reading.whole

    def _blocks(self, extent: Extent, in_span: Ranges, earlier: list[int]) -> Iterator[Ranges]:
        """A block is from one partition, since a fetch brings far more than a block from each."""
        length = self._budget.predictions // (_BLOCKS + len(earlier))
        if _total(in_span) <= length * _BLOCKS:
            yield in_span
        else:
            busiest = sorted(filter(in_span.get, in_span), key=lambda at: -len(in_span[at]))
            for step, at in zip(range(_BLOCKS), cycle(busiest)):
                held = in_span[at]
                yield {at: held[len(held) * step // _BLOCKS : len(held) * (step + 1) // _BLOCKS][:length]}
        stops = {at: held.start for at, held in in_span.items()}
        for step, moment in enumerate(earlier):
            starts = {at: held.start for at, held in self._since(extent, moment).items()}
            if unread := [at for at in starts if starts[at] < stops[at]]:
                at = unread[step % len(unread)]
                yield {at: range(starts[at], stops[at])[:length]}
                stops[at] = starts[at]

    def _since(self, extent: Extent, moment: int) -> Ranges:
        if moment <= extent.oldest:
            return extent.ranges
        hits = first_records(self._client, extent.ranges, moment)
        return {
            at: range(hits[at].offset if at in hits else held.stop, held.stop)
            for at, held in extent.ranges.items()
        }

    def _read(self, ranges: Ranges, deadline: int) -> RangeReader:
        return RangeReader(self._settings, ranges, self._transcode, deadline)

    def _deadline(self) -> int:
        return monotonic() + round(self._budget.seconds * SECOND)


def _total(ranges: Ranges) -> int:
    return sum(map(len, ranges.values()))


def _last(ranges: Ranges, most: int) -> Ranges:
    """The same share of each partition, so that they cover about the same time."""
    if (total := _total(ranges)) <= most:
        return ranges
    # Two at least, since the last offset may be a transaction's marker.
    return {at: held[-max(2, len(held) * most // total) :] for at, held in ranges.items()}
