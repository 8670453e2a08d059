"""A whole replay, from a source to the status that outputs show."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from monitor.config import Config
from monitor.decode import Intake, parse_time
from monitor.engine.counts.store import ALL
from monitor.engine.join.file_rows import describe_ties
from monitor.engine.join.mismatch import FirstIds
from monitor.engine.join.offline import OfflineJoin
from monitor.engine.join.rows import brings_first_weights
from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.events import Events, Unusable
from monitor.outputs.report.periods import Bounds, with_period
from monitor.outputs.status import Reading, Status
from monitor.prefetch import closing_source
from monitor.replay.backtest import Replay
from monitor.replay.checks import describe_repeats, log_warnings, require_answers, require_usable_events
from monitor.replay.sources import EventSource, FileSource, StartAgain
from monitor.units import FOREVER, NEVER, format_time

_READING_SHARE = 0.6  # of the time that a replay takes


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
    inspect: Callable[[OfflineJoin, Snapshot], None] | None = None,
    period: Bounds | None = None,
    *,
    keep_ids: bool = False,
    comparing: bool = False,
) -> Status:
    """`inspect` is given the join and the final snapshot, while the join's scratch rows still exist.

    With `keep_ids`, it may call the join's `predictions`. With `comparing`, most answers may be unknown.
    """
    as_of = source.complete_until if as_of is None else as_of
    with source.opened(config) as task:
        while True:
            try:
                with Replay(task) as run:
                    if keep_ids:
                        run.join.keep_ids()
                    job = _Job(run, task, source, as_of, on_progress)
                    job.read(comparing=comparing)
                    status = job.finish(period)
                    if inspect:
                        inspect(run.join, status.snapshot)
                    return status
            except StartAgain as found:
                task = found.config


def parse_as_of(text: str | None) -> int | None:
    try:
        return None if text is None else parse_time(text)
    except ValueError as error:
        raise InputError(f"--as-of: {error}") from None


@dataclass
class _Job:
    """One attempt at a replay: `read`, then `finish`."""

    run: Replay
    config: Config
    source: EventSource
    as_of: int | None
    on_progress: Callable[[float], None]
    intake: Intake = field(default_factory=lambda: Intake(dates_losses=True))
    first_ids: FirstIds = field(default_factory=FirstIds)

    def read(self, *, comparing: bool) -> None:
        run, source, intake, as_of = self.run, self.source, self.intake, self.as_of
        reading = source.events(self.config, intake, lambda done: self.on_progress(done * _READING_SHARE))
        # Left to the garbage collector, a Kafka client may be closed at exit, and wait for a dead thread.
        with closing_source(reading) as recorded:
            kept = recorded if as_of is None else (_up_to(as_of, events, intake) for events in recorded)
            run.add(self.first_ids.keeping(_until_first_weights(kept, self.config)), source.layout)
        run.note_unusable(_unusable_up_to(as_of, intake))
        run.join.timed = source.timed
        if as_of is not None and not source.timed:
            raise InputError("--as-of needs a time column; name it with --time")
        require_usable_events(intake, source, self.config)
        require_answers(intake, source, comparing=comparing)
        if source.deleted_before is not None:
            run.note_deleted(source.deleted_before)

    def finish(self, period: Bounds | None) -> Status:
        run, intake, snapshot = self.run, self.intake, self._counted(period)
        if run.join.repeated_ids:
            intake.warnings["repeated_ids"] = describe_repeats(run.join.repeated_ids, self.source.layout)
        if run.join.tied_labels:
            intake.warnings["tied_labels"] = describe_ties(run.join.tied_labels)
        log_warnings(intake, snapshot, self.first_ids, paused=run.paused)
        if not self.source.timed:
            snapshot = replace(snapshot, watermark=NEVER, windows={ALL: snapshot.windows[ALL]}, history=None)
        reading = Reading(intake.read, intake.rejected, intake.skipped, intake.warnings)
        status = Status(snapshot, reading, sources=self.source.names)
        if period is None:
            return status
        return replace(status, snapshot=run.with_exact_period(with_period(status, period).snapshot))

    def _counted(self, period: Bounds | None) -> Snapshot:
        run, intake, timed = self.run, self.intake, self.source.timed
        watermark, strays = run.join.end_of_bulk() if self.as_of is None else (self.as_of, 0)
        if not timed:
            watermark = self.config.join.wait  # every event stands at 0, and all has settled one `wait` later
        elif intake.timeline:
            run.note_lost(intake.timeline.up_to(watermark))
        if period and timed:
            run.keep_mistakes_of(period.at(watermark))
        rest = 1 - _READING_SHARE
        snapshot = run.finish(
            watermark, lambda done: self.on_progress(_READING_SHARE + done * rest), strays=strays > 0
        )
        if not strays:
            return snapshot
        intake.warnings["stray_times"] = (
            f"{strays:,} events are dated long after all the others, up to {format_time(run.latest)}. "
            "They count only in the window `all`. If their times are right, give the last as --as-of."
        )
        return run.with_strays(snapshot)


def _until_first_weights(recorded: Iterable[Events], config: Config) -> Iterator[Events]:
    """The rows of a task without weights have no room for them."""
    for events in recorded:
        if brings_first_weights(events, config):
            raise StartAgain(config.with_sent_weights())
        yield events


def _up_to(as_of: int, events: Events, intake: Intake) -> Events:
    kept = np.flatnonzero(events.time <= as_of)
    if len(kept) == len(events.time):
        return events
    intake.read[events.stream] -= len(events.time) - len(kept)
    return events.only(kept)


def _unusable_up_to(as_of: int | None, intake: Intake) -> Iterator[Unusable]:
    for time, series, names in intake.take_unusable():
        kept = time <= (FOREVER if as_of is None else as_of)
        yield Unusable(time[kept], series[kept], names)
