"""Where each task keeps its state, and how a lone task's state joins a fleet."""

import json
import logging
import re
import sqlite3
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from monitor.engine.checkpoint.folder import (
    DATABASE,
    HEAD,
    JOINING,
    TASKS,
    Database,
    StateFolder,
    is_damage,
)
from monitor.errors import DamagedStateError, MonitorError

log = logging.getLogger(__name__)


def task_folder(state_dir: Path, name: str, *, listed: bool) -> Path:
    """`listed` says whether the config has `tasks`. If so, a state of this name in `state_dir` itself moves
    in, for which `state_dir` is locked briefly. Raises `MonitorError` if it cannot, and loses nothing."""
    own = state_dir / TASKS / folder_name(name)
    try:
        if any(state_dir.glob(f"{JOINING}*")):
            StateFolder(state_dir).close()  # finishes the move that a crash cut short
        has_own = any(own.glob("*"))
        if not listed:
            return own if has_own and stored_name(state_dir) != name else state_dir
        if stored_name(state_dir) != name:
            return own
        if has_own:
            log.warning("%r has its state in %s, so its other state in %s is not used.", name, own, state_dir)
            return own
        with closing(StateFolder(state_dir)) as lone:
            if stored_name(state_dir) == name:  # now that nothing else can change it
                lone.move_under_tasks(own.name)
                log.info("The state of %r was moved from %s to %s.", name, state_dir, own)
    except OSError as error:
        raise MonitorError(f"cannot use {own} as the state folder: {error.strerror}") from None
    return own


def state_folders(state_dir: Path) -> list[Path]:
    """Those that hold a checkpoint: `state_dir` itself, and its tasks'."""
    if any(state_dir.glob(f"{JOINING}*")):
        raise MonitorError(f"a state in {state_dir} is moving under {TASKS}/; let `monitor run` finish that")
    folders = (state_dir, *sorted(state_dir.glob(f"{TASKS}/*")))
    return [folder for folder in folders if (folder / DATABASE).is_file()]


def folder_name(name: str) -> str:
    """A plain name as it is. Any other gets a digest, so that no two meet even where case is ignored."""
    if re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,99}", name):
        return name
    readable = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:60] or "task"
    return f"{readable}+{xxh3_64_hexdigest(name.encode(errors='replace'))}"


def stored_name(folder: Path) -> str | None:
    """The task whose state this is, in any format. None if there is none yet, or if it is damaged."""
    if not (folder / DATABASE).is_file():
        return None
    file = (folder / DATABASE).stat()
    return _name_in(folder / DATABASE, (file.st_ino, file.st_size, file.st_ctime_ns))


@lru_cache(maxsize=1)  # each task of a fleet asks about the same file
def _name_in(path: Path, _version: tuple[int, ...]) -> str | None:
    try:
        database = Database(path)
        with closing(database.connection):
            values = json.loads(database.read(HEAD))["values"]
    except (sqlite3.DatabaseError, UnicodeDecodeError, DamagedStateError) as error:
        if not is_damage(error):
            raise MonitorError(f"cannot open {path}: {error}") from None
        log.warning("%s is damaged, so it cannot be told whose state it is. It is left as it is.", path)
        return None
    name: str | None = values.get("fingerprint", values.get("meaning", {})).get("name")
    return name
