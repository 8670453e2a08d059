"""Runs the engine over recorded events, such as those of files."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, Self

import numpy as np

from monitor.config import Config
from monitor.decode import Intake
from monitor.engine.checkpoint import StateFolder
from monitor.engine.counts.store import ALL
from monitor.engine.engine import Engine
from monitor.engine.join.mismatch import FirstIds
from monitor.engine.join.offline import OfflineJoin
from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.events import Events, Stream
from monitor.outputs.status import Reading, Status
from monitor.sources.files import read_files
from monitor.sources.files.file_events import label_files
from monitor.sources.files.opening import Input, display_name
from monitor.sources.kafka.history import KafkaSource, TopicEvents
from monitor.units import FOREVER, NEVER, format_time, wall_clock

log = logging.getLogger(__name__)

_READING_SHARE = 0.6  # of the time that a replay takes
_NOTABLE_SHARE = 0.02  # of the time in which rules were held, or of the labels that match nothing


class RecordedEvents(Protocol):
    """Accepted events in any order. Iterable once. Where `timed` is false, every event's time is 0."""

    @property
    def timed(self) -> bool: ...

    def __iter__(self) -> Iterator[Events]: ...


class EventSource(Protocol):
    """Where a replay's events come from."""

    @property
    def names(self) -> tuple[str, ...]:
        """What the report calls the source."""

    def origin(self, stream: Stream) -> str:
        """What an error calls the place that this stream is read from."""

    def open(self, config: Config, intake: Intake, on_progress: Callable[[float], None]) -> RecordedEvents:
        """Counts what it reads and rejects in `intake`. This call and iterating may raise `MonitorError`."""


class FileSource:
    """`labels` is one file, or one for each of the config's sources. With none, each row holds both sides."""

    def __init__(self, predictions: Input, labels: Input | Sequence[Input] | None = None) -> None:
        self._predictions, self._labels = predictions, label_files(labels)
        self.names = tuple(map(_name_of, (predictions, *self._labels)))

    def origin(self, stream: Stream) -> str:
        apart = stream is Stream.LABELS and self._labels
        return ", ".join(map(str, self._labels if apart else [self._predictions]))

    def open(self, config: Config, intake: Intake, on_progress: Callable[[float], None]) -> RecordedEvents:
        return read_files(
            config, intake, self._predictions, self._labels, now=wall_clock(), on_progress=on_progress
        )


class Replay:
    """The engine, on a scratch folder, behind a join that takes events in any order."""

    def __init__(self, config: Config) -> None:
        self._config, self._scratch = config, TemporaryDirectory(prefix="monitor-replay-")
        endless = config.history.model_copy(update={"by_minute": FOREVER})
        self._engine = Engine(
            config.model_copy(update={"history": endless}), StateFolder(Path(self._scratch.name))
        )
        self.join = OfflineJoin(config, self._engine.series, self._engine.folder.path / "rows")
        self.add = self.join.add

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.folder.close()
        self._scratch.cleanup()

    @property
    def latest(self) -> int:
        return self.join.latest

    def note_deleted(self, before: int) -> None:
        """The source has lost records from before this time."""
        self._engine.read_from, self._engine.complete_since = before, before + self._config.join.lead_in
        log.warning(
            "Kafka has deleted records from before %s, so outcomes before %s may be missing",
            *map(format_time, (before, self._engine.complete_since)),
        )

    def finish(self, watermark: int, on_progress: Callable[[float], None] = lambda _: None) -> Snapshot:
        engine, alerting = self._engine, self._engine.alerting
        for deltas, labels, until in self.join.steps(watermark, engine.counts, on_progress):
            engine.apply(deltas, [(Stream.LABELS, labels)], until)
        alerting.check_early(watermark)
        alerting.explain()
        if engine.sampler:
            self.join.fill(engine.sampler, watermark, alerting.incident_periods())
        snapshot, delays = engine.snapshot(), self.join.activity
        activity = replace(snapshot.activity, delay_counts=delays.delay_counts, delay_sum=delays.delay_sum)
        held = alerting.feeds.share_untrusted(watermark) > _NOTABLE_SHARE
        return replace(
            snapshot, config=self._config, activity=activity, alerts=replace(snapshot.alerts, held=held)
        )


def replay(
    config: Config,
    predictions: Path,
    labels: Path | Sequence[Path] | None = None,
    as_of: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Status:
    """Raises `InputError` for a file that cannot be used. History is kept by the minute, all of it.

    `labels` is one file, or one for each of the config's sources.
    """
    return replay_source(config, FileSource(predictions, labels), as_of, on_progress)


def replay_source(
    config: Config,
    source: EventSource,
    as_of: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
    inspect: Callable[[Replay, int], None] | None = None,
) -> Status:
    """`inspect` is given the finished `Replay` and its clock, while its scratch rows still exist."""
    if as_of is None and isinstance(source, KafkaSource):
        as_of = source.clock  # topics are known to be complete up to now, even where they are idle
    intake = Intake()
    recorded = source.open(config, intake, lambda f: on_progress(f * _READING_SHARE))
    first_ids = FirstIds()
    with Replay(config) as run:
        kept = recorded if as_of is None else (_up_to(as_of, events, intake) for events in recorded)
        run.add(first_ids.keeping(kept))
        if as_of is not None and not recorded.timed:
            raise InputError("--as-of needs a time column; name it with --time")
        _require_usable_events(intake, source, config)
        if isinstance(recorded, TopicEvents) and recorded.deleted_before is not None:
            run.note_deleted(recorded.deleted_before)
        # With no times, every event stands at 0, and all has settled one `wait` later.
        watermark = config.join.wait if not recorded.timed else run.latest if as_of is None else as_of
        snapshot = run.finish(watermark, lambda f: on_progress(_READING_SHARE + f * (1 - _READING_SHARE)))
        if inspect:
            inspect(run, watermark)
    _warn(intake, snapshot, first_ids)
    if not recorded.timed:
        snapshot = replace(snapshot, watermark=NEVER, windows={ALL: snapshot.windows[ALL]}, history=None)
    return Status(
        snapshot, Reading(intake.read, intake.rejected, intake.skipped, intake.warnings), sources=source.names
    )


def _name_of(path: Input) -> str:
    """Without its folders, since reports are passed around. A file's name need not be valid UTF-8."""
    return os.fsencode(Path(display_name(path)).name).decode(errors="replace")


def _up_to(as_of: int, events: Events, intake: Intake) -> Events:
    kept = np.flatnonzero(events.time <= as_of)
    if len(kept) == len(events.time):
        return events
    intake.read[events.stream] -= len(events.time) - len(kept)
    return events.only(kept)


def _require_usable_events(intake: Intake, source: EventSource, config: Config) -> None:
    for stream in (Stream.PREDICTIONS, Stream.LABELS):
        origin = source.origin(stream)
        rejected = sum(count for (side, _), count in intake.rejected.items() if side == stream)
        if intake.read[stream] > rejected:
            continue
        if rejected:
            raise InputError("\n".join([f"{origin}: none of the {stream} can be used", *intake.explain()]))
        if stream == Stream.PREDICTIONS:
            filtered = " that `where` keeps" if config.predictions.where else ""
            filtered += " in the `sample`" if config.sample < 1 else ""
            raise InputError(f"{origin}: there are no predictions{filtered} (up to --as-of, if given)")


def _warn(intake: Intake, snapshot: Snapshot, first_ids: FirstIds) -> None:
    for line in intake.explain():
        log.warning("%s", line)
    read, unmatched = intake.read[Stream.LABELS], snapshot.unmatched(Stream.LABELS)
    # Ids are logged and kept out of the report, which is passed around.
    if unmatched > _NOTABLE_SHARE * read and (
        why := first_ids.explain(mostly_unmatched=2 * unmatched > read)
    ):
        log.warning("labels: %s of %s match no prediction. %s", f"{unmatched:,}", f"{read:,}", why)
    if snapshot.alerts.held:
        log.warning(
            "rules were held after pauses in the labels; if those are normal, raise labels.max_silence"
        )
    if snapshot.config.join.settle == "after_wait":
        log.info("predictions of the last join.wait have not settled; a later --as-of includes them")
