"""One classifier in the service: from fetched records to counts, alerts and checkpoints."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from monitor.config import ProcessConfig, TaskConfig
from monitor.decode import Decoder, Intake
from monitor.decode.budget import PIECE_BYTES, Budget, Piece, pieces_to_decode, pieces_to_transcode
from monitor.decode.deltas import DeltaDecoder
from monitor.decode.intake import spread
from monitor.decode.parsing import SharedParser, Wanted
from monitor.engine.engine import Engine
from monitor.events import Events, Partition, Records, Stream
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.service.watermark import CAUGHT_UP_WITHIN, SteadyClock, WatermarkTracker, is_caught_up
from monitor.sources import CORRUPT_BATCH, Fetch, Gap, Health, Subscription
from monitor.sources.registry import transcoder_for
from monitor.units import MINUTE, NEVER, SECOND

OPEN_TRANSACTION = "open_transaction"
_SCHEMA_WAIT_SECONDS, _SHARED_SCHEMA_WAIT_SECONDS = 1.0, 0.02
_IDLE_STEP = 10 * SECOND  # by which the watermark of a fleet's task moves while it has no events
_WORTH_JOINING = 2000  # events, which such a task gathers from a backlog


class Task:
    """A classifier's decoder, watermark, engine and state folder. For one thread only.

    Open a source with its `subscription`, and give it each fetch in turn. `position` always stands just
    after what has been counted, and `checkpoint` stores both together. So a task that is opened again on the
    folder counts each record once, wherever it stopped. Nothing in a record makes it raise.
    """

    def __init__(
        self,
        engine: Engine,
        process: ProcessConfig,
        clock: SteadyClock,
        piece_bytes: int = PIECE_BYTES,
        *,
        in_fleet: bool = False,
    ) -> None:
        self.engine, self.intake = engine, Intake()
        self.position: Any = engine.source_position
        self.lag: Mapping[Partition, int] = {}
        self.revision = 0  # it rises when `status` would have news
        self.budgets = {topic: Budget.of_topic(self.config, topic) for topic in self.config.topics}
        self._process, self._clock, self._piece_bytes, self._in_fleet = process, clock, piece_bytes, in_fleet
        self._was_caught_up = False
        self._held: list[Events] = []  # decoded but not yet joined
        self._held_until = engine.watermark  # and the watermark that they bring
        self.intake.keep_lost()
        self._transcoder = transcoder_for(self.config, process.schema_registry, self.intake)
        self._decoder = self._new_decoder()
        self._watermark = WatermarkTracker(engine.watermark, follows_job=bool(self.config.join.deltas_topic))
        self._uncommitted: Mapping[Partition, int] = {}
        self._only_uncommitted_at = NEVER  # when nothing else was last left to read
        self._gaps: Counter[str] = Counter()
        self._gap_records = 0
        self._checkpointed_at: int | None = None
        opened = engine.snapshot()
        self._expired_at_start = {stream: opened.expired(stream) for stream in Stream}
        self._expired = dict.fromkeys(Stream, 0)

    @property
    def config(self) -> TaskConfig:
        return self.engine.config

    @property
    def wanted(self) -> Mapping[str, Wanted]:
        """By topic, what a shared parser must read for it."""
        return self._decoder.wanted if isinstance(self._decoder, Decoder) else {}

    def subscription(self) -> Subscription:
        config, decoder = self.config, self._decoder
        if self.position and self.engine.watermark != NEVER:
            since = self.engine.late_before  # a new topic's older records might be late
        else:
            needed = [config.history.by_minute, config.history.by_hour, *config.window_lengths.values()]
            needed += [rule.history_needed for rule in config.alerts]
            since = self._clock.now() - max(needed) - config.join.lead_in
        keys = isinstance(decoder, Decoder) and decoder.needs_keys
        headers = isinstance(decoder, Decoder) and decoder.needs_headers
        return Subscription(config.topics, max(since, 0), self.position, keys, headers)

    def count(self, fetch: Fetch, shared: SharedParser | None = None) -> Iterator[bool]:
        """Count a fetch in short steps. Between them, the caller may call any other method, or give up.

        A step that only waited for a schema gives False. With `shared`, the fetch must fit its `budgets`.
        """
        self._note(fetch)
        for piece in self._pieces(fetch.records, is_cut=shared is not None):
            if piece is not None:
                self.engine.folder.check_in_place()  # or files might be written into another state's folder
                self._count_piece(piece, fetch, shared)
            yield piece is not None

    def reconfigure(self, config: TaskConfig) -> None:
        """The config may differ only in the keys that a reload applies."""
        self.engine.reconfigure(config)
        self._decoder = self._new_decoder()
        self.revision += 1

    def checkpoint(self) -> None:
        if self._held:
            self._join_held(self._clock.now())
        self.engine.checkpoint(self.position)
        self._checkpointed_at = self._clock.now()

    def status(self, health: Health) -> Status:
        snapshot, intake, now = self.engine.snapshot(), self.intake, self._clock.now()
        for stream, before in self._expired_at_start.items():
            self._expired[stream] = max(self._expired[stream], snapshot.expired(stream) - before)
        # The engine's watermark cannot go back, but a job can take back what it claimed.
        watermark = min(self.engine.watermark, self._watermark.job_time)
        pipeline = Pipeline(
            connected=health.connected,
            missing_topics=health.missing_topics,
            stalled=health.stalled,
            caught_up=self._is_caught_up(watermark, now),
            lag=self.lag,
            expired=dict(self._expired),
            gaps=dict(self._gaps),
            gap_records=self._gap_records,
            checkpointed_at=self._checkpointed_at,
            wall_clock_jump=self._clock.jump,
            damaged_states=self.engine.folder.damaged_count(),
        )
        warnings = dict(intake.warnings)
        if self._uncommitted and now - watermark > CAUGHT_UP_WITHIN:
            warnings[OPEN_TRANSACTION] = _awaiting_commit(self._uncommitted)
        reading = Reading(dict(intake.read), dict(intake.rejected), dict(intake.skipped), warnings)
        return Status(snapshot, reading, pipeline)

    def _is_caught_up(self, watermark: int, now: int) -> bool:
        only_uncommitted = now - self._only_uncommitted_at <= CAUGHT_UP_WITHIN
        only_uncommitted &= not self.config.join.deltas_topic  # a job that dies leaves its transaction open
        return is_caught_up(watermark, now, only_uncommitted=only_uncommitted)

    def _new_decoder(self) -> Decoder | DeltaDecoder:
        if self.config.join.deltas_topic:
            return DeltaDecoder(self.config, self.intake)
        return Decoder(self.config, self.intake, self.engine.awaited, self._process.schema_registry)

    def _streams_in(self, topic: str) -> list[Stream]:
        topics = {Stream.PREDICTIONS: self.config.predictions.topic, Stream.LABELS: self.config.label_topics}
        return [stream for stream in Stream if topic in topics[stream]]

    def _note(self, fetch: Fetch) -> None:
        """What holds for a whole fetch, and must be known before the position moves."""
        first_times = {}
        for records in fetch.records:
            if not len(records.timestamps):
                continue
            first_times[records.partition] = int(records.timestamps[0])
            if fetch.reached[records.partition] != NEVER:  # so its last record is fresh
                streams = self._streams_in(records.partition.topic) or list(Stream)  # deltas come of both
                self._clock.witness(streams, int(records.timestamps[-1]))
        now = self._clock.now()
        if fetch.read_from is not None:
            self.engine.note_read_from(fetch.read_from)
        for gap in fetch.gaps:
            self._note_gap(gap, min(first_times.get(gap.partition, now), now), now)

    def _note_gap(self, gap: Gap, resumed: int, now: int) -> None:
        """What is missed was produced between the watermark and `resumed`, the time of the next record."""
        self._gaps[gap.cause] += 1
        self._gap_records += gap.records
        # A corrupt batch may lie anywhere in its fetch.
        self.engine.note_gap(now if gap.cause == CORRUPT_BATCH else resumed)
        earliest = resumed if self.engine.watermark == NEVER else self.engine.watermark
        minutes = np.arange(max(resumed, earliest), earliest - 1, -MINUTE)[::-1]
        for stream in self._streams_in(gap.partition.topic) or [Stream.PREDICTIONS]:
            self.engine.note_lost([spread(stream, gap.cause, max(gap.records, 1), minutes)])

    def _pieces(self, batch: Sequence[Records], *, is_cut: bool) -> Iterator[Piece | None]:
        """None stands for a wait for schemas, which neither the position nor the watermark may pass."""
        if is_cut and not self._process.schema_registry:
            yield Piece(batch, {})
            return
        wait = _SHARED_SCHEMA_WAIT_SECONDS if self._in_fleet else _SCHEMA_WAIT_SECONDS
        parts: Iterable[Piece] = [Piece(batch, {})]
        if self._process.schema_registry:
            parts = pieces_to_transcode(batch)
        for part in parts:
            while (plain := self._transcoder.poll(part.records, wait)) is None:
                yield None
            for piece in pieces_to_decode(plain, self.config, self._piece_bytes):
                unread = dict(part.unread)
                for partition, offsets in piece.unread.items():
                    later = unread.get(partition)
                    unread[partition] = [*offsets, *later] if later else offsets
                yield Piece(piece.records, unread)

    def _count_piece(self, piece: Piece, fetch: Fetch, shared: SharedParser | None) -> None:
        for partition, time in fetch.reached.items():
            if partition not in piece.unread:
                self._watermark.reached(partition, time)
        now = self._clock.now()
        self._uncommitted = fetch.uncommitted
        self.lag = {at: lag + len(piece.unread.get(at, ())) for at, lag in fetch.lag.items()}
        lagging = {partition for partition, lag in fetch.lag.items() if lag}
        if lagging and lagging <= fetch.uncommitted.keys() and not piece.unread:
            self._only_uncommitted_at = now
        latest = now + max(0, self._clock.jump)  # a jump may prove right, so events that far ahead are kept
        if isinstance(self._decoder, Decoder):
            self._count_events(self._decoder, shared, piece.records, fetch.reached, now, latest)
        else:
            self._count_deltas(self._decoder, piece.records, fetch.reached, now, latest)
        self.position = fetch.position(piece.unread)

    def _count_events(
        self,
        decoder: Decoder,
        shared: SharedParser | None,
        batch: Sequence[Records],
        partitions: Iterable[Partition],
        now: int,
        latest: int,
    ) -> None:
        for parts in shared.grouped(batch) if shared else ([records] for records in batch):
            decoded = decoder.decode_records(*parts, now=latest, shared=shared)
            self._watermark.read(parts, latest, decoded)
            self._held += decoded
        self._note_rejections(batch, now)
        self._held_until = max(self.engine.watermark, min(now, self._watermark.least(partitions)))
        if not self._can_wait(now):
            self._join_held(now, batch)

    def _can_wait(self, now: int) -> bool:
        """A step of the engine has a fixed cost, which a fleet cannot pay for every task at every fetch."""
        caught_up = self._is_caught_up(self._held_until, now)
        if not self._in_fleet or caught_up != self._was_caught_up:
            return False
        if not caught_up and any(self.lag.values()):
            return sum(len(events.time) for events in self._held) < _WORTH_JOINING
        return not self._held and self._held_until // _IDLE_STEP == self.engine.watermark // _IDLE_STEP

    def _join_held(self, now: int, batch: Sequence[Records] = ()) -> None:
        engine, events, self._held = self.engine, self._held, []
        caught_up = self._is_caught_up(self._held_until, now)
        for stream, reason, count, id, cause in engine.process(events, self._held_until, caught_up=caught_up):
            self.intake.reject(stream, reason, count, f"the id {id!r}", cause)
        engine.note_unusable(self.intake.take_unusable())
        self._note_rejections(batch, now)
        self.revision, self._was_caught_up = self.revision + 1, caught_up

    def _count_deltas(
        self,
        decoder: DeltaDecoder,
        batch: Sequence[Records],
        partitions: Iterable[Partition],
        now: int,
        latest: int,
    ) -> None:
        published = [decoder.decode_records(records, now=latest) for records in batch]
        self._note_rejections(batch, now)
        self._watermark.hear_job(published, now)
        self._watermark.read(batch, latest)
        watermark = min(now, self._watermark.least(partitions))
        self.engine.process_published(published, watermark, caught_up=self._is_caught_up(watermark, now))
        self.revision += 1

    def _note_rejections(self, batch: Sequence[Records], now: int) -> None:
        ends = [records.timestamps[at] for records in batch if len(records.timestamps) for at in (0, -1)]
        self.engine.note_lost(self.intake.take_lost(ends, now))


def _awaiting_commit(uncommitted: Mapping[Partition, int]) -> str:
    (partition, offset), *others = sorted(uncommitted.items())
    elsewhere = f", and in {len(others):,} more" if others else ""
    return (
        f"A transaction is open at {partition.describe(offset)}{elsewhere}. The records from there on cannot "
        "be read until its producer commits or aborts it. The clock waits for them, so that none is late."
    )
