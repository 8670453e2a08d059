"""A set of sorted runs in a folder: new rows gather in memory, and each checkpoint writes only those."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from monitor.engine.limits import ENGINE_LIMITS, EngineLimits
from monitor.engine.join.runs import RowTable, Run, checksum, memory_run, merged, open_run, sync, write_run
from monitor.errors import DamagedStateError
from monitor.events import Ints

FAN_IN = 4
MAX_MERGE_ROWS = 1 << 24  # bounds the pause that a merge causes, and the disk that it needs
TIME_BUCKETS = 8


class RunStore:
    """Runs merge by size, and only within a time bucket, so that they stay few and expiry is an unlink."""

    def __init__(
        self, folder: Path, dtype: np.dtype[Any], lifetime: int, stored: Sequence[Sequence[Any]] = (), limits: EngineLimits = ENGINE_LIMITS
    ) -> None:
        self._folder, self.dtype = folder, dtype
        self._merged = partial(merged, chunk_rows=limits.merged_rows)
        self._bucket_length = max(1, lifetime // TIME_BUCKETS)
        self._checksums = {folder / name: digest for name, _, _, digest in stored}
        self._verify(self._checksums)
        self._written = [open_run(folder / name, dtype, rows, newest) for name, rows, newest, _ in stored]
        self._unwritten: list[Run] = []
        self._next_number = max((int(path.stem) for path in self._checksums), default=0) + 1
        folder.mkdir(exist_ok=True)

    @property
    def runs(self) -> list[Run]:
        return self._written + self._unwritten

    @property
    def unwritten_rows(self) -> int:
        return sum(map(len, self._unwritten))

    def add(self, table: RowTable, newest: int) -> None:
        """The table must be sorted, and not empty."""
        self._unwritten.append(memory_run(table, newest))
        if len(self._unwritten) > 2 * FAN_IN and (group := _similar_sizes(self._unwritten)):
            combined = memory_run(RowTable.concat(list(self._merged(group))), max(run.newest for run in group))
            self._unwritten = [run for run in self._unwritten if run not in group] + [combined]

    def find(self, keys: Ints) -> list[RowTable]:
        return [found for run in self.runs if (found := run.find(keys))]

    def expire(self, before: int) -> None:
        self._written = [run for run in self._written if run.newest >= before]
        self._unwritten = [run for run in self._unwritten if run.newest >= before]

    def spill(self) -> None:
        """Move the rows in memory to a file."""
        if self._unwritten:
            self._written.append(self._write(self._unwritten))
            self._unwritten = []

    def convert(self, dtype: np.dtype[Any], converted: Callable[[RowTable], RowTable]) -> None:
        """Rewrite every row. The old files stay until a checkpoint has named the new ones."""
        self._verify(run.path for run in self._written if run.path and run.path in self._checksums)
        self.dtype = dtype
        self._written = [self._write([run], map(converted, self._merged([run]))) for run in self.runs]
        self._unwritten = []

    def prepare_checkpoint(self) -> list[Any]:
        """Make every row durable, and give the list of files that the checkpoint must name."""
        for path in filter(None, (run.path for run in self._written)):
            path.stat()  # a deleted file is still mapped, so nothing else would miss it
        self.spill()
        while group := self._next_merge():
            # Or damage would come out with a checksum of its own.
            self._verify(run.path for run in group if run.path and run.path in self._checksums)
            combined = self._write(group)
            self._written = [run for run in self._written if run not in group] + [combined]
        files = {run.path: run for run in self._written if run.path}
        fresh = [path for path in files if path not in self._checksums]
        for path in fresh:
            sync(path)
        if fresh:
            sync(self._folder)
        self._checksums = {path: self._checksums.get(path) or checksum(path) for path in files}
        return [[path.name, len(run), run.newest, self._checksums[path]] for path, run in files.items()]

    def remove_unnamed_files(self) -> None:
        """Call only when the committed checkpoint names just the present runs."""
        for path in self._folder.glob("*.run"):
            if path not in self._checksums:
                path.unlink()

    def _verify(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if not path.is_file() or checksum(path) != self._checksums[path]:
                raise DamagedStateError(f"{path} is missing or does not match its checksum")

    def _next_merge(self) -> list[Run]:
        buckets = defaultdict(list)
        for run in self._written:
            if len(run) <= MAX_MERGE_ROWS // FAN_IN:
                buckets[run.newest // self._bucket_length].append(run)
        return next(filter(None, map(_similar_sizes, buckets.values())), [])

    def _write(self, runs: list[Run], chunks: Iterable[RowTable] | None = None) -> Run:
        path = self._folder / f"{self._next_number:012}.run"
        self._next_number += 1
        rows = sum(map(len, runs))
        write_run(path, chunks or (self._merged(runs) if len(runs) > 1 else [runs[0].table]), rows)
        return open_run(path, self.dtype, rows, max(run.newest for run in runs))


def _similar_sizes(runs: list[Run]) -> list[Run]:
    """The smallest FAN_IN runs of which none dwarfs another, so that a row is rewritten only a few times."""
    by_size = sorted(runs, key=len)
    for start in range(len(by_size) - FAN_IN + 1):
        group = by_size[start : start + FAN_IN]
        if len(group[-1]) < FAN_IN * len(group[0]):
            return group
    return []
