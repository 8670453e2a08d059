"""The state folder: a lock, and a SQLite file whose one transaction commits position and state together."""

import fcntl
import json
import os
import re
import shutil
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from monitor.engine.counts.rollup import Blob
from monitor.engine.join.runs import checksum, sync
from monitor.errors import DamagedStateError, InputError, MonitorError

FORMAT = 3
DATABASE = "checkpoint.sqlite"
PENDING, SCHEDULED = "pending", "scheduled"
_CONTENTS = (DATABASE, f"{DATABASE}-journal", PENDING, SCHEDULED)
SCHEMA = "CREATE TABLE parts (name TEXT PRIMARY KEY, digest TEXT, data BLOB)"
HEAD = "head"
DAMAGED, PREVIOUS = "damaged", "previous"  # why a state was set aside, which begins its folder's name
TASKS = "tasks"  # holds a state folder for each task of a fleet
_MOVING, _DELETING, JOINING = ".moving-", ".deleting-", ".joining-"
_LOCK_WAIT_SECONDS = 60  # for a backup's read, or a checkpoint's commit
_NOT_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
}


class Checkpoint(NamedTuple):
    format: int
    values: dict[str, Any]
    parts: list[str]  # the names of its blobs


class RunFile(NamedTuple):
    """A file of rows, as a checkpoint names it."""

    store: str  # PENDING or SCHEDULED
    name: str
    newest: int
    checksum: str

    def within(self, folder: Path) -> Path:
        return folder / self.store / self.name

    def is_sound(self, folder: Path) -> bool:
        return self.within(folder).is_file() and checksum(self.within(folder)) == self.checksum


def run_files(values: dict[str, Any]) -> Iterator[RunFile]:
    for store in (PENDING, SCHEDULED):
        for name, _, newest, digest in values.get(store, ()):
            yield RunFile(store, name, newest, digest)


def is_damage(error: Exception) -> bool:
    """Whether an error in reading a database is the file's fault, and not the disk's or a lock's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF not in _NOT_DAMAGE


class StateFolder:
    """Holds one checkpoint, and is locked from creation until `close`, or until the process ends.

    `load` comes first, and raises `DamagedStateError` unless every part matches its checksum. After `save`
    returns, or after a crash at any moment, the folder holds either the whole new checkpoint or the old one.
    A state that is set aside becomes a state folder of its own inside this one, whole even after a crash.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database: Database | None = None
        self._on_disk: set[str] = set()
        self._dropped: set[tuple[str, str]] = set()  # runs that the stored checkpoint may still name
        self._in_use: weakref.WeakSet[Blob] = weakref.WeakSet()
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / "lock").open("a")
        except OSError as error:
            raise MonitorError(f"cannot use {path} as the state folder: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise MonitorError(
                f"{path} is in use by another process; stop that one, or give this one its own --state-dir"
            ) from None
        self._opened = {place: place.stat() for place in (path, path / "lock")}
        self._finish_moves()

    def displaced(self) -> Path | None:
        """The folder, its lock or its checkpoint, if that is no longer the one that this process opened."""
        for path, opened in self._opened.items():
            try:
                if not os.path.samestat(path.stat(), opened):
                    return path
            except (FileNotFoundError, NotADirectoryError):
                return path
            except OSError:  # a failing disk, which the next write reports
                continue
        return None

    def check_in_place(self) -> None:
        path = self.displaced()
        if path:
            raise DamagedStateError(f"{path} was deleted or replaced")

    def load(self) -> Checkpoint:
        if not (self.path / DATABASE).exists():
            if any(self.path.glob(f"{PENDING}/*.run")):
                raise DamagedStateError(f"{self.path / DATABASE} is missing")
            self._create()
        try:
            self._database = Database(self.path / DATABASE)
            self._opened[self.path / DATABASE] = (self.path / DATABASE).stat()
            checkpoint = self._database.verified()
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if not is_damage(error):
                raise MonitorError(f"cannot open {self.path / DATABASE}: {error}") from None
            raise DamagedStateError(f"{self.path / DATABASE} cannot be read: {error}") from None
        self._on_disk, values = set(checkpoint.parts), checkpoint.values
        for store, name in self._dropped:
            values[store] = [entry for entry in values[store] if entry[0] != name]
        return checkpoint

    def blob(self, name: str) -> Blob:
        assert self._database is not None, "load comes first"
        if name not in self._on_disk:
            raise DamagedStateError(f"{self.path / DATABASE} lacks its part {name!r}")
        blob = Blob(name, partial(self._database.read, name))
        self._in_use.add(blob)
        return blob

    def save(self, values: dict[str, Any]) -> None:
        """The values are JSON, in which a `Blob` stands as its name. Only new blobs are written."""
        assert self._database is not None, "load comes first"
        self.check_in_place()
        new: list[Blob] = []

        def named(blob: Blob) -> str:
            if blob not in self._in_use:
                new.append(blob)
            return blob.name

        head = json.dumps({"format": FORMAT, "values": values}, default=named).encode()
        needed = {blob.name for blob in (*self._in_use, *new)}
        with self._database.lock, self._database.connection as connection:
            connection.execute("PRAGMA secure_delete = ON")  # or ids would stay in the file's free pages
            connection.executemany("DELETE FROM parts WHERE name = ?", zip(self._on_disk - needed))
            for blob in new:
                _put(connection, blob.name, blob.read())
            _put_head(connection, head)
        self._on_disk, self._dropped = needed, set()
        for blob in new:
            blob.read = partial(self._database.read, blob.name)
            self._in_use.add(blob)

    def damaged_count(self) -> int:
        return sum(1 for _ in self.path.glob(f"{DAMAGED}-*"))

    def previous_states(self) -> list[Path]:
        return sorted(path for path in self.path.iterdir() if re.fullmatch(rf"{PREVIOUS}-\d+", path.name))

    def set_aside(self, why: str, now: int) -> Path:
        """Moves the whole state, and leaves this folder empty."""
        self._disconnect()
        target = self._unused_path(why, now)
        target.with_name(_MOVING + target.name).mkdir()
        sync(self.path)
        self._finish_moves()
        return target

    def move_under_tasks(self, name: str) -> None:
        """Moves the whole state, with those that were set aside, to `tasks/NAME`, which must be unused."""
        self._disconnect()
        (self.path / TASKS).mkdir(exist_ok=True)
        (self.path / f"{JOINING}{name}").mkdir()
        sync(self.path)
        self._finish_moves()

    def set_runs_aside(self, runs: list[RunFile], now: int) -> Path:
        """`load` then leaves them out. The stored checkpoint names them until the next `save`, so after a
        crash they are found missing again."""
        target = self._unused_path(DAMAGED, now)
        for run in runs:
            run.within(target).parent.mkdir(parents=True, exist_ok=True)
            if run.within(self.path).exists():
                run.within(self.path).rename(run.within(target))
            self._dropped.add((run.store, run.name))
        return target

    def delete(self, aside: Path) -> None:
        """A state that was set aside. Raises `MonitorError` if a process runs on it."""
        with closing(StateFolder(aside)):
            aside.rename(aside.with_name(_DELETING + aside.name))
        self._finish_moves()

    def close(self) -> None:
        self._disconnect()
        self._lock.close()

    def _unused_path(self, why: str, now: int) -> Path:
        return next(path for time in count(now) if not (path := self.path / f"{why}-{time}").exists())

    def _finish_moves(self) -> None:
        """Each takes several steps, so a folder's name says what a crash has left to do."""
        for draft in list(self.path.glob(f"{_MOVING}*")):
            self._move(_CONTENTS, draft, draft.with_name(draft.name.removeprefix(_MOVING)))
        for draft in list(self.path.glob(f"{JOINING}*")):
            aside = [path.name for path in (*self.previous_states(), *self.path.glob(f"{DAMAGED}-*"))]
            self._move((*_CONTENTS, *aside), draft, self.path / TASKS / draft.name.removeprefix(JOINING))
        for unwanted in list(self.path.glob(f"{_DELETING}*")):
            shutil.rmtree(unwanted, ignore_errors=True)

    def _move(self, names: Iterable[str], draft: Path, target: Path) -> None:
        for name in names:
            if (self.path / name).exists():
                (self.path / name).rename(draft / name)
        sync(draft)
        draft.rename(target)
        for folder in {target.parent, self.path}:
            sync(folder)

    def _disconnect(self) -> None:
        self._dropped = set()
        self._database, self._on_disk, self._in_use = None, set(), weakref.WeakSet()
        self._opened.pop(self.path / DATABASE, None)

    def _create(self) -> None:
        """Built aside and renamed, so that a checkpoint with no head is always damage."""
        draft = self.path / f"{DATABASE}.new"
        draft.unlink(missing_ok=True)
        with sqlite3.connect(draft) as connection:
            connection.execute(SCHEMA)
            _put_head(connection, json.dumps({"format": FORMAT, "values": {}}).encode())
        connection.close()
        draft.rename(self.path / DATABASE)
        sync(self.path)


class Database:
    """Any thread may read it. It stays open for as long as a snapshot refers to one of its blobs."""

    def __init__(self, path: Path) -> None:
        self._path, self.lock = path, threading.Lock()
        existing = f"{path.absolute().as_uri()}?mode=rw"
        self.connection = sqlite3.connect(existing, _LOCK_WAIT_SECONDS, check_same_thread=False, uri=True)
        weakref.finalize(self, self.connection.close)

    def verified(self) -> Checkpoint:
        if self.connection.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("its pages are inconsistent")
        digests = dict(self.connection.execute("SELECT name, digest FROM parts"))
        head = json.loads(self.read(HEAD))
        if head["format"] > FORMAT:
            raise InputError(
                f"{self._path.parent} holds state of format {head['format']}, "
                f"and this release reads up to {FORMAT}; "
                "run the newer release, or rebuild from Kafka with --reset-state"
            )
        digests.pop(HEAD, None)
        # Format 1 lists its parts' checksums. Since then, a part's checksum is its name.
        if digests != head.get("digests", {name: name for name in digests}):
            raise sqlite3.DatabaseError("its parts are not those that its head lists")
        for name in digests:
            self.read(name)
        return Checkpoint(head["format"], head["values"], list(digests))

    def read(self, name: str) -> bytes:
        with self.lock:
            found = self.connection.execute(
                "SELECT digest, data FROM parts WHERE name = ?", [name]
            ).fetchall()
        digest, data = found[0] if found else (None, None)
        if not isinstance(data, bytes) or xxh3_64_hexdigest(data) != digest:
            raise DamagedStateError(f"{self._path}: part {name!r} is missing or does not match its checksum")
        return data


def _put(connection: sqlite3.Connection, name: str, data: bytes) -> None:
    connection.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", (name, xxh3_64_hexdigest(data), data))


def _put_head(connection: sqlite3.Connection, head: bytes) -> None:
    _put(connection, HEAD, head)
