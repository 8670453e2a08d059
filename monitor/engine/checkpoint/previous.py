"""The states that `--reset-state` sets aside. One is deleted only when another has counted as much."""

import logging
import shlex
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from monitor.engine.checkpoint.folder import DATABASE, FORMAT, PREVIOUS, Database, StateFolder
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.rollup import Blob, Rollup
from monitor.engine.counts.series import SeriesTable
from monitor.engine.counts.store import COUNTS
from monitor.engine.counts.tally import Deltas
from monitor.errors import MonitorError
from monitor.units import FOREVER, HOUR, NEVER, format_time

log = logging.getLogger(__name__)

Volume = Counter[tuple[int, Kind]]  # how many predictions and outcomes history has in each hour


def set_aside_for_rebuild(folder: StateFolder, now: int) -> None:
    """Leaves the folder empty. An unfinished rebuild that adds nothing to a kept state is not kept, so that a
    flag left on in a crash loop does not fill the disk."""
    earlier = folder.previous_states()
    if (folder.path / DATABASE).exists():
        kept = folder.set_aside(PREVIOUS, now)
        volume = _volume(kept) if earlier else None
        if volume is not None and any(_covers(_volume(other), volume) for other in earlier):
            folder.delete(kept)
    for kept in folder.previous_states():
        log.warning(
            "The state is being rebuilt, and an earlier one is kept in %s. %s", kept, _how_to_go_back(kept)
        )
    log.warning("Remove --reset-state now, or the next start rebuilds the state again.")


def delete_rebuilt_states(folder: StateFolder) -> None:
    """Call it after a checkpoint that has caught up. It says why each state that stays is kept."""
    states = folder.previous_states()
    rebuilt = (_volume(folder.path) if states else None) or Volume()
    for kept in states:
        volume = _volume(kept)
        if volume is None:
            why = "it is damaged or of another format, so it cannot be compared with the present state"
        elif hours := [hour for hour, _ in volume - rebuilt]:
            span = f"from {format_time(min(hours))} to {format_time(max(hours) + HOUR)}"
            why = f"it has predictions or outcomes {span} that the rebuild did not bring back"
        else:
            try:
                folder.delete(kept)
            except (MonitorError, OSError) as error:
                log.warning("%s is no longer needed, but was not deleted: %s", kept, error)
            else:
                log.info("The rebuild has counted all that %s held, so that was deleted.", kept)
            continue
        log.warning("%s is kept until you delete it: %s. %s", kept, why, _how_to_go_back(kept))


def _how_to_go_back(kept: Path) -> str:
    return (
        "To go back to it, stop the monitor, and start it with the config of that time, "
        f"with --state-dir {shlex.quote(str(kept))} and without --reset-state."
    )


def _covers(volume: Volume | None, other: Volume) -> bool:
    return volume is not None and not other - volume


def _volume(state: Path) -> Volume | None:
    """Whatever the classes and segments, so that it compares across edits. None if it cannot be read."""
    try:
        database = Database(state / DATABASE)
        with closing(database.connection):
            return _read_volume(database)
    except (MonitorError, sqlite3.Error, UnicodeDecodeError):
        return None


def _read_volume(database: Database) -> Volume | None:
    checkpoint, volume = database.verified(), Volume()
    if not checkpoint.values:
        return volume
    if checkpoint.format != FORMAT:
        return None
    table = SeriesTable(0, checkpoint.values["series"])
    segments = [number for number, series in (table.entries | table.retired).items() if series.key.segment]
    stored = checkpoint.values["counts"]["rollups"][COUNTS[1]]
    hours = Rollup(HOUR, 1).restored(stored, lambda name: Blob(name, partial(database.read, name)))
    for piece in hours.query(NEVER, FOREVER):
        totals = piece[~np.isin(keys.series(piece.key), segments)]
        for kind in (Kind.PREDICTION, Kind.OUTCOME):
            counted = totals.only(kind)
            summed = Deltas(counted.time, np.zeros_like(counted.key), counted.count).netted()
            for hour, count in zip(summed.time.tolist(), summed.count.tolist(), strict=True):
                volume[hour, kind] += count
    return +volume
