"""The service's loop: take what was fetched, run the engine, checkpoint, publish."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Protocol, cast

from monitor.config import Config
from monitor.decode import Intake
from monitor.engine.engine import Engine
from monitor.events import Partition, Stream
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.service.feeds import DeltaFeed, EventFeed
from monitor.service.memory import Tidier
from monitor.service.opening import disk_faults_explained
from monitor.service.pieces import to_decode, to_transcode
from monitor.service.reloading import Reloader
from monitor.service.wall import SteadyWall
from monitor.sources.kafka import Fetched, KafkaReader, Position
from monitor.sources.kafka.fetched import CORRUPT_BATCH
from monitor.sources.registry import transcoder_for
from monitor.units import NEVER

CHECKPOINT_SECONDS = 5.0
MAX_CHECKPOINT_SHARE = 0.1  # of the loop's time
_TAKE_SECONDS = 1.0
_BACKLOG_PUBLISH_SECONDS = 0.5


class Source(Protocol):
    @property
    def connected(self) -> bool: ...
    def start(self) -> None: ...
    def take(self, timeout: float) -> Fetched | None: ...
    def commit(self, positions: Mapping[Partition, Position]) -> None: ...
    def stop(self) -> None: ...


class Service:
    def __init__(
        self,
        engine: Engine,
        publish: Callable[[Status], None],
        source: Source | None = None,
        reloader: Reloader | None = None,
    ) -> None:
        self._engine, self._publish = engine, publish
        self._reloader = reloader or Reloader(lambda: self._config)
        self._wall = SteadyWall()
        self._intake = Intake()
        self._feed = (DeltaFeed if engine.config.join.deltas_topic else EventFeed)(engine, self._intake)
        self._transcoder = transcoder_for(self._config, self._intake)
        self._positions = {
            Partition(topic, number): Position(offset, topic_id)
            for topic, number, offset, topic_id in engine.source_position or ()
        }
        self._source = source or self._kafka_reader()
        self._lag: Mapping[Partition, int] = {}
        self._gaps: Counter[str] = Counter()
        self._gap_records = 0
        self._expired_at_start = {stream: engine.snapshot().expired(stream) for stream in Stream}
        self._expired = dict.fromkeys(Stream, 0)
        self._checkpointed_at: int | None = None
        self._next_checkpoint = self._next_publish = 0.0

    @property
    def _config(self) -> Config:
        return cast(Config, self._engine.config)

    def run(self, stop: threading.Event) -> None:
        self._source.start()
        tidier, pieces, folder = Tidier(), self._pieces(), self._engine.folder
        try:
            with disk_faults_explained(folder):
                while not stop.is_set():
                    if reloaded := self._reloader.poll(self._config):
                        self._engine.reconfigure(reloaded)
                        self._feed.follow_config()
                    # What has been shown of an alert must never be taken back by a crash.
                    if self._engine.alerts_unsaved or time.monotonic() >= self._next_checkpoint:
                        self._checkpoint()
                    self._publish_if_due()
                    tidier.poll()
                    piece = next(pieces)
                    folder.check_in_place()  # or files might be written into another state's folder
                    if piece:
                        self._ingest(piece)
                self._checkpoint()
        finally:
            self._source.stop()

    def _kafka_reader(self) -> KafkaReader:
        config, feed = self._config, self._feed
        needed = [*config.window_lengths.values(), *(rule.history_needed for rule in config.alerts)]
        read_from = self._wall.now() - max(needed, default=0) - config.join.lead_in
        if self._positions and self._engine.watermark != NEVER:
            read_from = self._engine.late_before  # a new topic's older records could only be rejected
        return KafkaReader(
            config,
            self._positions,
            max(read_from, 0),
            keys=feed.needs_keys,
            headers=feed.needs_headers,
            now=self._wall.now,
        )

    def _pieces(self) -> Iterator[Fetched | None]:
        """What to count next, or None after a wait. A piece is small, so the loop soon comes round again."""
        while True:
            if (fetched := self._source.take(_TAKE_SECONDS)) is None:
                yield None
                continue
            self._note(fetched)
            for part in to_transcode(fetched, self._config):
                # It is held until its schemas are known, so neither offsets nor the clock pass it.
                while (records := self._transcoder.poll(part.records, _TAKE_SECONDS)) is None:
                    yield None
                yield from to_decode(replace(part, records=records), self._config)

    def _note(self, fetched: Fetched) -> None:
        """What holds for a whole fetch, and must be known before any offset moves."""
        engine = self._engine
        for records in fetched.records:
            if records.partition in fetched.reached and len(records.timestamps):
                self._wall.witness(self._streams_in(records.partition.topic), int(records.timestamps[-1]))
        now = self._wall.now()
        if fetched.history_from is not None:
            engine.read_from = fetched.history_from
            engine.complete_since = fetched.history_from + engine.config.join.lead_in
        for gap in fetched.gaps:
            # What is lost was produced before the first record after it, and matters for `wait` more.
            after = [
                int(r.timestamps[0])
                for r in fetched.records
                if r.partition == gap.partition and len(r.timestamps)
            ]
            resumed = min(after[0], now) if after and gap.cause != CORRUPT_BATCH else now
            engine.complete_since = max(engine.complete_since or NEVER, resumed + engine.config.join.wait)
        self._gaps.update(gap.cause for gap in fetched.gaps)
        self._gap_records += sum(gap.records for gap in fetched.gaps)

    def _ingest(self, piece: Fetched) -> None:
        self._feed.ingest(piece, self._wall.now(), doubt=max(0, self._wall.jump))
        self._positions, self._lag = piece.positions, piece.lag

    def _publish_if_due(self) -> None:
        """A snapshot sums up the windows, which in a backlog is wasted on all but a few batches."""
        if time.monotonic() >= self._next_publish or not any(self._lag.values()):
            self._publish(self._status())
            self._next_publish = time.monotonic() + _BACKLOG_PUBLISH_SECONDS

    def _streams_in(self, topic: str) -> list[Stream]:
        config = self._engine.config
        topics = {Stream.PREDICTIONS: config.predictions.topic, Stream.LABELS: config.label_topics}
        return [stream for stream in Stream if config.join.deltas_topic or topic in topics[stream]]

    def _checkpoint(self) -> None:
        started = time.monotonic()
        self._engine.checkpoint([[*where, at.offset, at.topic_id] for where, at in self._positions.items()])
        self._checkpointed_at = self._wall.now()
        self._source.commit(self._positions)
        took = time.monotonic() - started
        self._next_checkpoint = started + max(CHECKPOINT_SECONDS, min(took / MAX_CHECKPOINT_SHARE, 60))

    def _status(self) -> Status:
        snapshot, intake = self._engine.snapshot(), self._intake
        for stream, before in self._expired_at_start.items():
            self._expired[stream] = max(self._expired[stream], snapshot.expired(stream) - before)
        pipeline = Pipeline(
            connected=self._source.connected,
            caught_up=self._feed.is_caught_up(self._wall.now()),
            lag=self._lag,
            expired=dict(self._expired),
            gaps=dict(self._gaps),
            gap_records=self._gap_records,
            checkpointed_at=self._checkpointed_at,
            wall_clock_jump=self._wall.jump,
            damaged_states=self._engine.folder.damaged_count(),
            reload_succeeded=self._reloader.succeeded,
            reload_succeeded_at=self._reloader.succeeded_at,
            missing_topics=self._source.missing_topics if isinstance(self._source, KafkaReader) else (),
            stalled=self._source.stalled if isinstance(self._source, KafkaReader) else {},
        )
        return Status(
            snapshot,
            Reading(dict(intake.read), dict(intake.rejected), dict(intake.skipped), dict(intake.warnings)),
            pipeline,
            process=self._config,
        )
