"""Reading what topics hold, once, without leaving a trace on the cluster."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager

from monitor.config import Config
from monitor.config.kafka import Kafka, SkipSection
from monitor.decode import Decoder, Intake
from monitor.decode.budget import Budget, part_of
from monitor.errors import MonitorError
from monitor.events import Events, Partition, Records, Stream
from monitor.sources.kafka.client import TIMEOUT, Client, OffsetsLost, Refused, Unavailable
from monitor.sources.kafka.fetched import PollBuffer
from monitor.sources.kafka.libraries import open_client
from monitor.sources.kafka.positions import rebuild
from monitor.sources.kafka.stalls import Stalls
from monitor.sources.registry import RegistryUnavailable, transcoder_for
from monitor.units import MINUTE, NEVER, round_down, wall_clock

log = logging.getLogger(__name__)

POLL_TIMEOUT = 0.1  # seconds
STALL_LIMIT = 60.0  # seconds without progress, from a broker that still answers


class KafkaSource:
    """The configured topics as the source of a replay, whose clock ends at `clock`.

    It reads all that decides the outcomes from the time `start` on.
    """

    def __init__(self, config: Config, clock: int, start: int = NEVER) -> None:
        self.names, self.clock = tuple(config.stream_topics), clock
        self._topics = {Stream.PREDICTIONS: config.predictions.topic, Stream.LABELS: config.label_topics}
        self._start = start

    def origin(self, stream: Stream) -> str:
        return f"topic {', '.join(self._topics[stream])}"

    def open(self, config: Config, intake: Intake, on_progress: Callable[[float], None]) -> "TopicEvents":
        since = round_down(self._start, MINUTE) - config.join.lead_in
        return TopicEvents(config, intake, config.stream_topics, since, on_progress)


class TopicEvents:
    """The accepted events in the records from the time `since` to where the topics end as iterating begins.

    It commits nothing, joins no group and creates no topic. Any fault is a `MonitorError`.
    Once read, `deleted_before` is set if Kafka may have deleted wanted records from before that time.
    """

    timed = True

    def __init__(
        self,
        config: Config,
        intake: Intake,
        topics: Collection[str],
        since: int,
        on_progress: Callable[[float], None],
    ) -> None:
        self.deleted_before: int | None = None
        self._settings, self._topics, self._since = config.kafka, topics, since
        self._decoder, self._transcoder = (
            Decoder(config, intake, registry=config.schema_registry),
            transcoder_for(config, intake),
        )
        self._config, self._on_progress = config, on_progress

    def __iter__(self) -> Iterator[Events]:
        keys, headers = self._decoder.needs_keys, self._decoder.needs_headers
        with (
            faults_explained(self._settings),
            closing(open_client(self._settings, keys=keys, headers=headers)) as client,
        ):
            for records in _read(client, self._ranges(client), self._settings.skip, self._on_progress):
                plain = self._transcoder.transcode(records)
                for piece in Budget.of_topic(self._config, plain.partition.topic).cut(plain):
                    yield from self._decoder.decode_records(piece, now=wall_clock(), late_before=NEVER)

    def _ranges(self, client: Client) -> dict[Partition, range]:
        topics = client.describe(self._topics)
        if missing := [name for name in self._topics if name not in topics]:
            servers = ", ".join(self._settings.bootstrap_servers)
            raise MonitorError(f"Kafka at {servers} has no topic {', '.join(missing)}")
        placed = rebuild(client, topics, self._since, wall_clock())
        if placed.history_from != self._since:
            self.deleted_before = placed.history_from
        ends = client.end_offsets(placed.positions)
        starts = {at: position.offset for at, position in placed.positions.items()}
        return {at: range(start, ends[at]) for at, start in starts.items() if start < ends[at]}


@contextmanager
def faults_explained(settings: Kafka) -> Iterator[None]:
    """For a command that does not wait for an outage to pass."""
    servers = ", ".join(settings.bootstrap_servers)
    try:
        yield
    except RegistryUnavailable as error:
        raise MonitorError(f"cannot use the Schema Registry: {error}") from None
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


def _read(
    client: Client,
    ranges: Mapping[Partition, range],
    skips: Collection[SkipSection],
    on_progress: Callable[[float], None],
) -> Iterator[Records]:
    if not ranges:
        return
    client.assign({at: wanted.start for at, wanted in ranges.items()})
    left = total = sum(map(len, ranges.values()))
    stalls, ends = Stalls(skips), {at: wanted.stop for at, wanted in ranges.items()}
    while left:
        batch, moved_at = PollBuffer(), time.monotonic()
        while left and not batch.full:
            batch.add(client.poll(POLL_TIMEOUT))
            if skipped := stalls.review(client, client.positions(), ends):
                batch.add([skipped])
                client.assign(client.positions() | {skipped.partition: skipped.offset + skipped.records})
            for stall in stalls.found.values():
                raise MonitorError(str(stall))
            before, left = left, sum(max(0, ranges[at].stop - to) for at, to in client.positions().items())
            if left < before:
                moved_at = time.monotonic()
            elif (stalled := time.monotonic() - moved_at) > STALL_LIMIT:
                raise Unavailable(f"no record came for {STALL_LIMIT:.0f} seconds")
            elif stalled > TIMEOUT:
                client.end_offsets(ranges)  # a poll cannot tell an outage from a pause, but this raises
        for corrupt in batch.corrupt:
            place = corrupt.partition.describe(corrupt.offset)
            log.warning(
                "skipped a corrupt batch of %d records at %s: %s", corrupt.records, place, corrupt.fault
            )
        for records in batch.by_partition():
            if count := bisect_left(records.offsets, ranges[records.partition].stop):
                yield part_of(records, slice(count))
        on_progress(1 - left / total)
