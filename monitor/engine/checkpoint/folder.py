"""The state folder: a lock, and a SQLite file whose one transaction commits position and state together."""

import fcntl
import json
import os
import shutil
import sqlite3
import threading
import weakref
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from monitor.engine.counts.rollup import Blob
from monitor.engine.join.runs import sync
from monitor.errors import DamagedStateError, InputError, MonitorError

FORMAT = 3
DATABASE = "checkpoint.sqlite"
PENDING, SCHEDULED = "pending", "scheduled"
_CONTENTS = (DATABASE, f"{DATABASE}-journal", PENDING, SCHEDULED)
_HEAD = "head"
_DAMAGED = "damaged-"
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


class StateFolder:
    """Holds one checkpoint, and is locked from creation until `close`, or until the process ends.

    `load` comes first, and raises `DamagedStateError` unless every part matches its checksum. After `save`
    returns, or after a crash at any moment, the folder holds either the whole new checkpoint or the old one.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database: _Database | None = None
        self._on_disk: set[str] = set()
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
            self._database = _Database(self.path / DATABASE)
            self._opened[self.path / DATABASE] = (self.path / DATABASE).stat()
            return self._verified(self._database)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE:
                raise MonitorError(f"cannot open {self.path / DATABASE}: {error}") from None
            raise DamagedStateError(f"{self.path / DATABASE} cannot be read: {error}") from None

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
            connection.executemany("DELETE FROM parts WHERE name = ?", zip(self._on_disk - needed))
            for blob in new:
                _put(connection, blob.name, blob.read())
            _put_head(connection, head)
        self._on_disk = needed
        for blob in new:
            blob.read = partial(self._database.read, blob.name)
            self._in_use.add(blob)

    def erase(self) -> None:
        """Empty the checkpoint first: a crash half way then leaves only files that nothing names."""
        self._disconnect()
        (self.path / f"{DATABASE}-journal").unlink(missing_ok=True)
        self._create()
        for name in (PENDING, SCHEDULED):
            shutil.rmtree(self.path / name, ignore_errors=True)

    def damaged_count(self) -> int:
        return sum(1 for _ in self.path.glob(f"{_DAMAGED}*"))

    def set_aside(self, now: int) -> Path:
        self._disconnect()
        target = self.path / f"{_DAMAGED}{now}"
        target.mkdir(exist_ok=True)
        for path in (self.path / content for content in _CONTENTS):
            if path.exists():
                path.rename(target / path.name)
        return target

    def close(self) -> None:
        self._disconnect()
        self._lock.close()

    def _disconnect(self) -> None:
        self._database, self._on_disk, self._in_use = None, set(), weakref.WeakSet()
        self._opened.pop(self.path / DATABASE, None)

    def _create(self) -> None:
        """Built aside and renamed, so that a checkpoint with no head is always damage."""
        draft = self.path / f"{DATABASE}.new"
        draft.unlink(missing_ok=True)
        with sqlite3.connect(draft) as connection:
            connection.execute("CREATE TABLE parts (name TEXT PRIMARY KEY, digest TEXT, data BLOB)")
            _put_head(connection, json.dumps({"format": FORMAT, "values": {}}).encode())
        connection.close()
        draft.rename(self.path / DATABASE)
        sync(self.path)

    def _verified(self, database: "_Database") -> Checkpoint:
        if database.connection.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("its pages are inconsistent")
        digests = dict(database.connection.execute("SELECT name, digest FROM parts"))
        head = json.loads(database.read(_HEAD))
        if head["format"] > FORMAT:
            raise InputError(
                f"{self.path} holds state of format {head['format']}, and this release reads up to {FORMAT}; "
                "run the newer release, or rebuild from Kafka with --reset-state"
            )
        digests.pop(_HEAD, None)
        # Format 1 lists its parts' checksums. Since then, a part's checksum is its name.
        if digests != head.get("digests", {name: name for name in digests}):
            raise sqlite3.DatabaseError("its parts are not those that its head lists")
        for name in digests:
            database.read(name)
        self._on_disk = set(digests)
        return Checkpoint(head["format"], head["values"], list(digests))


class _Database:
    """Any thread may read it. It stays open for as long as a snapshot refers to one of its blobs."""

    def __init__(self, path: Path) -> None:
        self._path, self.lock = path, threading.Lock()
        self.connection = sqlite3.connect(path, check_same_thread=False)
        weakref.finalize(self, self.connection.close)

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
    _put(connection, _HEAD, head)
