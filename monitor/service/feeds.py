"""Decodes what was fetched, works out the clock from how far each partition has been read, and hands both
to the engine."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import numpy as np

from monitor.config import Config
from monitor.decode import Decoder, Intake
from monitor.decode.deltas import DeltaDecoder
from monitor.decode.intake import spread
from monitor.engine.engine import Engine
from monitor.engine.join.streaming import MAX_EVENTS_AN_ID
from monitor.events import Events, Lost, Partition, Published, Reason, Stream
from monitor.sources.kafka import Fetched
from monitor.units import MINUTE, NEVER, SECOND

CAUGHT_UP_WITHIN = 30 * SECOND
BEHIND_LASTS = 15 * SECOND  # three of a job's reports


class Progress:
    def __init__(self) -> None:
        self._progress: dict[Partition, int] = {}

    def read(self, partition: Partition, batch: Sequence[Events]) -> None:
        """The median, so that a few events with wild times cannot make their neighbours late."""
        times = [events.time for events in batch if len(events.time)]
        if times:
            every = np.concatenate(times)
            every.partition(middle := (len(every) - 1) // 2)
            self.reached(partition, int(every[middle]))

    def reached(self, partition: Partition, time: int) -> None:
        self._progress[partition] = max(time, self._progress.get(partition, NEVER))

    def least(self, partitions: Iterable[Partition]) -> int:
        return min((self._progress.get(partition, NEVER) for partition in partitions), default=NEVER)


class JobProgress:
    """How far a join that runs elsewhere has read: as it claims, unless it lately said that it is behind."""

    def __init__(self) -> None:
        self._claimed = self._behind = self._doubted_until = NEVER

    def hear(self, batch: Sequence[Published], now: int) -> None:
        self._claimed = max([self._claimed, *(time for each in batch for time in each.progress)])
        if behind := [time for each in batch for time in each.behind]:
            self._behind, self._doubted_until = min(behind), now + BEHIND_LASTS

    @property
    def time(self) -> int:
        return min(self._claimed, self._behind) if self._claimed < self._doubted_until else self._claimed


def is_caught_up(watermark: int, wall: int) -> bool:
    return abs(wall - watermark) <= CAUGHT_UP_WITHIN


class EventFeed:
    """Predictions and labels, for the engine to join."""

    def __init__(self, engine: Engine, intake: Intake) -> None:
        self._engine, self._intake = engine, intake
        self._decoder = Decoder(
            engine.config, intake, engine.awaited, cast(Config, self._engine.config).schema_registry
        )
        self._progress = Progress()
        intake.keep_lost()
        self.needs_keys, self.needs_headers = self._decoder.needs_keys, self._decoder.needs_headers

    def follow_config(self) -> None:
        self._decoder = Decoder(
            self._engine.config,
            self._intake,
            self._engine.awaited,
            cast(Config, self._engine.config).schema_registry,
        )

    def is_caught_up(self, now: int) -> bool:
        return is_caught_up(self._engine.watermark, now)

    def ingest(self, fetched: Fetched, now: int, doubt: int = 0) -> None:
        """It may really be `doubt` later than `now`, so events dated that far ahead are kept."""
        batch: list[Events] = []
        _note_losses(self._engine, self._intake, fetched, now)
        for records in fetched.records:
            decoded = self._decoder.decode_records(
                records, now=now + doubt, late_before=self._engine.late_before
            )
            self._engine.note_lost(self._intake.take_lost(records.timestamps, now))
            self._progress.read(records.partition, decoded)
            batch += decoded
        watermark = max(self._engine.watermark, min(now, _least(self._progress, fetched)))
        for stream, count, id in self._engine.process(
            batch, watermark, caught_up=is_caught_up(watermark, now)
        ):
            cause = (
                f"it already has {MAX_EVENTS_AN_ID:,} events, the most that one id may; is it a placeholder?"
            )
            self._intake.reject(stream, Reason.BAD_ID, count, f"the id {id!r}", cause)


class DeltaFeed:
    """The results of a join that runs elsewhere. The clock waits for that job as well as for its topic."""

    needs_keys = needs_headers = False

    def __init__(self, engine: Engine, intake: Intake) -> None:
        self._engine, self._intake = engine, intake
        self._decoder = DeltaDecoder(engine.config, intake)
        intake.keep_lost()
        self._progress = Progress()
        self._job = JobProgress()

    def follow_config(self) -> None:
        """The job decodes the events, so a reload changes nothing here."""

    def is_caught_up(self, now: int) -> bool:
        """The clock cannot go back, but the job can take back what it claimed."""
        return is_caught_up(min(self._engine.watermark, self._job.time), now)

    def ingest(self, fetched: Fetched, now: int, doubt: int = 0) -> None:
        batch = [self._decoder.decode_records(records, now=now + doubt) for records in fetched.records]
        _note_losses(self._engine, self._intake, fetched, now)
        self._job.hear(batch, now)
        for records in fetched.records:
            if len(records.timestamps):
                self._progress.reached(records.partition, records.timestamps[-1])
        watermark = min(now, self._job.time, _least(self._progress, fetched))
        self._engine.process_published(batch, watermark, caught_up=is_caught_up(watermark, now))


def _note_losses(engine: Engine, intake: Intake, fetched: Fetched, now: int) -> None:
    """The gaps, and what has been rejected of the whole fetch."""
    ends = [r.timestamps[at] for r in fetched.records if len(r.timestamps) for at in (0, -1)]
    engine.note_lost([*intake.take_lost(ends, now), *_lost_in_gaps(engine, fetched, now)])


def _lost_in_gaps(engine: Engine, fetched: Fetched, now: int) -> Iterator[Lost]:
    """They were produced between the clock and the first record after the gap."""
    for gap in fetched.gaps:
        after = (
            r.timestamps[0] for r in fetched.records if r.partition == gap.partition and len(r.timestamps)
        )
        resumed = max(min(next(after, now), now), engine.watermark)
        times = np.arange(
            resumed, resumed - 1 if engine.watermark == NEVER else engine.watermark - 1, -MINUTE
        )[::-1]
        stream = Stream.LABELS if gap.partition.topic in engine.config.label_topics else Stream.PREDICTIONS
        yield spread(stream, gap.cause, max(gap.records, 1), times)
        if stream == Stream.LABELS and gap.partition.topic in engine.config.predictions.topic:
            yield spread(Stream.PREDICTIONS, gap.cause, max(gap.records, 1), times)


def _least(progress: Progress, fetched: Fetched) -> int:
    for partition, reached in fetched.reached.items():
        progress.reached(partition, reached)
    return progress.least(fetched.positions)
