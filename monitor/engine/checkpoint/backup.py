"""Copies one whole checkpoint out of a state folder, which a service may be writing.

A read of the database holds up the service's next commit, and a run is unlinked only after a commit that no
longer names it. So one short read takes the head, opens its runs, and takes the parts not yet copied.
Everything slow happens before or after that read.
"""

import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from monitor.engine.checkpoint.folder import DATABASE, HEAD, SCHEMA, TASKS, Database, RunFile, run_files
from monitor.engine.checkpoint.task_folders import state_folders
from monitor.engine.join.runs import sync
from monitor.errors import DamagedStateError, InputError, MonitorError

_PART = "SELECT name, digest, data FROM parts WHERE name = ?"
_PUT = "INSERT OR REPLACE INTO parts VALUES (?, ?, ?)"


def back_up(state: Path, out: Path, between_steps: Callable[[], None] = lambda: None) -> None:
    """`out` appears whole and verified, or not at all. `between_steps` runs where a service may commit."""
    if not (state / DATABASE).is_file():
        raise InputError(f"{state} holds no {DATABASE}; give the service's state folder as --state-dir")
    with _drafted(state, out) as draft:
        _copy(state, draft, between_steps)
        _verify(draft, state)


def back_up_fleet(state: Path, out: Path) -> list[str]:
    """Copies each task's checkpoint to the same place under `out`. Says why for each that it could not."""
    folders, failures = state_folders(state), []
    with _drafted(state, out) as draft:
        (draft / TASKS).mkdir()
        if state in folders:  # of a task that has yet to move in
            _copy(state, draft, lambda: None)
            _verify(draft, state)
        for folder in (folder for folder in folders if folder != state):
            try:
                back_up(folder, draft / TASKS / folder.name)
            except MonitorError as error:
                failures.append(str(error).replace(str(draft), str(out)))
        if len(failures) == len(folders):
            raise MonitorError("\n".join(failures))
    return failures


@contextmanager
def _drafted(state: Path, out: Path) -> Iterator[Path]:
    """A folder that becomes `out` if the block ends well."""
    _require_unused(out)
    draft = out.with_name(f".{out.name}.partial-{uuid4().hex[:8]}")
    try:
        draft.mkdir(state.stat().st_mode & 0o777 | 0o700)  # no more public than the state
        yield draft
        for path in (*draft.rglob("*"), draft):
            sync(path)
        _require_unused(out)
        draft.rename(out)
        sync(out.parent)
    except (OSError, sqlite3.Error, UnicodeDecodeError, DamagedStateError) as error:
        cause = str(error).replace(str(draft), str(out))
        raise MonitorError(f"cannot back up {state} to {out}: {cause}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _require_unused(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} already exists; a backup overwrites nothing, so name a new folder")


def _copy(state: Path, draft: Path, between_steps: Callable[[], None]) -> None:
    source = Database(state / DATABASE)
    with ExitStack() as stack:
        stack.callback(source.connection.close)
        copy = stack.enter_context(closing(sqlite3.connect(draft / DATABASE)))
        copy.execute(SCHEMA)
        for name, _ in _parts(source.connection):
            between_steps()
            copy.executemany(_PUT, source.connection.execute(_PART, [name]).fetchall())
        copied = _parts(copy)
        between_steps()

        source.connection.execute("BEGIN")
        wanted = _parts(source.connection)
        rest = [source.connection.execute(_PART, [name]).fetchone() for name, _ in wanted - copied]
        runs = {
            run: stack.enter_context(run.within(state).open("rb"))
            for run in run_files(json.loads(source.read(HEAD))["values"])
        }
        source.connection.rollback()

        copy.executemany("DELETE FROM parts WHERE name = ?", [(name,) for name, _ in copied - wanted])
        copy.executemany(_PUT, rest)
        copy.commit()
        for run, file in runs.items():
            between_steps()
            _copy_run(run, file, draft)


def _parts(connection: sqlite3.Connection) -> set[tuple[str, str]]:
    return set(connection.execute("SELECT name, digest FROM parts"))


def _copy_run(run: RunFile, file: BinaryIO, draft: Path) -> None:
    run.within(draft).parent.mkdir(exist_ok=True)
    with run.within(draft).open("wb") as copy:
        shutil.copyfileobj(file, copy)


def _verify(draft: Path, state: Path) -> None:
    database = Database(draft / DATABASE)
    with closing(database.connection):
        values = database.verified().values
    for run in run_files(values):
        if not run.is_sound(draft):
            raise DamagedStateError(f"{run.within(state)} does not match its checksum")
