"""Opens the engine on its state folder, and explains the faults of the disk."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from monitor.config import TaskConfig
from monitor.engine.checkpoint import StateFolder
from monitor.engine.checkpoint.folder import DAMAGED
from monitor.engine.checkpoint.previous import set_aside_for_rebuild
from monitor.engine.engine import Engine
from monitor.errors import DamagedStateError, MonitorError
from monitor.units import MAX_AHEAD, format_time, wall_clock

log = logging.getLogger(__name__)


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
            engine = Engine(config, folder)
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
