"""Opens the engine on its state folder, and explains the faults of the disk."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from monitor.config import TaskConfig
from monitor.engine.checkpoint import StateFolder
from monitor.engine.checkpoint.folder import DAMAGED, SCHEDULED, RunFile, run_files
from monitor.engine.checkpoint.previous import set_aside_for_rebuild
from monitor.engine.counts.history import Period
from monitor.engine.engine import Engine
from monitor.errors import DamagedStateError, MonitorError
from monitor.units import MAX_AHEAD, NEVER, format_time, wall_clock

log = logging.getLogger(__name__)

DAMAGED_STATE = "damaged_state"  # as a cause of incomplete outcomes


@contextmanager
def disk_faults_explained(folder: StateFolder) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error, DamagedStateError) as error:
        gone = folder.displaced() or (error.filename if isinstance(error, FileNotFoundError) else None)
        if gone:
            raise MonitorError(
                f"{gone} was deleted or replaced while the monitor ran. Start again: the monitor resumes if "
                f"{folder.path} then holds a checkpoint, and otherwise rebuilds its state from Kafka."
            ) from error
        if isinstance(error, DamagedStateError):
            raise MonitorError(f"{error}. Start again, and what is damaged is set aside.") from error
        raise MonitorError(
            f"cannot write the state: {error}. The last checkpoint is whole: free or repair the disk, "
            "then start again."
        ) from error


def open_engine(
    config: TaskConfig, folder: StateFolder, *, reset: bool = False, now: Callable[[], int] = wall_clock
) -> Engine:
    """What is damaged or reset is set aside. Raises `MonitorError` with advice for any other fault."""
    with disk_faults_explained(folder):
        if reset:
            set_aside_for_rebuild(folder, now())
        try:
            engine = _open_what_is_sound(config, folder, now())
        except DamagedStateError as damage:
            kept = folder.set_aside(DAMAGED, now())
            log.error("%s. The state was moved to %s, and is being rebuilt from Kafka.", damage, kept)
            engine = Engine(config, folder)
    if engine.watermark > now() + MAX_AHEAD:
        raise MonitorError(
            f"the state stands at {format_time(engine.watermark)}, but this machine says that it is "
            f"{format_time(now())}. Set its clock; if that is right, rebuild with --reset-state."
        )
    return engine


def _open_what_is_sound(config: TaskConfig, folder: StateFolder, now: int) -> Engine:
    """Counts and alerts do not rest on the files of rows, so they outlive damage to one."""
    try:
        return Engine(config, folder)
    except DamagedStateError:
        damaged = [run for run in run_files(folder.load().values) if not run.is_sound(folder.path)]
        if not damaged:
            raise
    kept = folder.set_runs_aside(damaged, now)
    engine = Engine(config, folder)
    for run in damaged:
        start, stop = _affected_by(run, engine)
        if start < stop:
            engine.note_incomplete(start, stop, DAMAGED_STATE)
        log.error(
            "%s is missing or does not match its checksum. What is left of it is in %s, and the rest of the "
            "state is kept. %s",
            run.within(folder.path),
            kept,
            f"Outcomes from {format_time(start)} to {format_time(stop)} are marked as incomplete."
            if start < stop
            else "No outcome depends on it.",
        )
    engine.checkpoint(engine.source_position)
    return engine


def _affected_by(run: RunFile, engine: Engine) -> Period:
    """The times of the outcomes that may be missing or wrong without this file."""
    join = engine.config.join
    if run.store == SCHEDULED:
        return Period(engine.watermark + 1, run.newest + 1)
    # The oldest event that is still accepted can correct an outcome `wait` before it. A row's partner may
    # come `wait` after it, and under `after_wait` a prediction is counted `wait` later again.
    reach = join.wait * (2 if join.settle == "after_wait" else 1)
    return Period(max(engine.late_before - join.wait, NEVER + 1), run.newest + reach + 1)
