"""Immutable sorted runs of rows, in memory or mapped from files, and a store that keeps a set of them.

A file holds the keys, then the bodies, then a bitmap of the keys' leading bits, which spares most
searches for an absent key.
"""

import mmap
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from monitor.engine.arrays import ranges, sort_order
from monitor.engine.limits import ENGINE_LIMITS, EngineLimits
from monitor.errors import DamagedStateError
from monitor.events import Ints
from monitor.units import NEVER


@dataclass(frozen=True, slots=True)
class RowTable:
    keys: Ints
    body: NDArray[Any]

    @staticmethod
    def concat(tables: Sequence["RowTable"]) -> "RowTable":
        if len(tables) == 1:
            return tables[0]
        # As plain bytes: NumPy copies structured rows field by field.
        body = np.concatenate([table.body.view(f"V{table.body.itemsize}") for table in tables])
        return RowTable(np.concatenate([table.keys for table in tables]), body.view(tables[0].body.dtype))

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Ints) -> "RowTable":
        return RowTable(self.keys.take(rows), self.body.take(rows))

    def slice(self, start: int, stop: int) -> "RowTable":
        return RowTable(self.keys[start:stop], self.body[start:stop])

    def sorted(self) -> "RowTable":
        return self.take(sort_order(self.keys))


_MAX_NARROW_MERGE = 16  # with more runs, chunks grow rather than reads shrinking
_KEY_BYTES = 8
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True, slots=True, eq=False)
class Run:
    table: RowTable
    newest: int  # the latest time in it, which decides when it expires
    bitmap: NDArray[np.uint8]
    path: Path | None = None
    mapping: mmap.mmap | None = None

    def __len__(self) -> int:
        return len(self.table)

    def find(self, wanted: Ints) -> RowTable:
        """The rows that have any of these keys, which are sorted and distinct."""
        keys = self.table.keys
        leading = _leading_bits(wanted, len(self.bitmap))
        marked = self.bitmap.take(leading >> 3) >> (leading.astype(np.uint8) & 7) & 1
        wanted = wanted.take(np.flatnonzero(marked.view(bool)))
        at = keys.searchsorted(wanted)
        at = at[keys.take(at, mode="clip") == wanted]
        several = np.flatnonzero(keys.take(at + 1, mode="clip") == keys.take(at))
        if len(several):
            lengths = np.ones(len(at), np.int64)
            lengths[several] = keys.searchsorted(keys[at[several]], side="right") - at[several]
            at = ranges(at, lengths)
        return self.table.take(at)

    def read(self, start: int, stop: int) -> RowTable:
        """Past the mapping, so that a scan leaves its pages to the page cache rather than to this process."""
        keys, body = self.table.keys, self.table.body
        if self.path is None:
            return self.table.slice(start, stop)
        with self.path.open("rb", buffering=0) as file:
            parts = (
                os.pread(file.fileno(), (stop - start) * column.itemsize, offset + start * column.itemsize)
                for column, offset in ((keys, 0), (body, keys.nbytes))
            )
            return RowTable(*map(np.frombuffer, parts, (keys.dtype, body.dtype)))

    def release_pages(self) -> None:
        if self.mapping is not None:
            self.mapping.madvise(mmap.MADV_DONTNEED)


def memory_run(table: RowTable, newest: int) -> Run:
    bitmap = np.zeros(_bitmap_bytes(len(table)), np.uint8)
    _mark(bitmap, table.keys)
    return Run(table, newest, bitmap)


def write_run(path: Path, chunks: Iterable[RowTable], rows: int, *, searchable: bool = True) -> None:
    """Write chunks that follow one another in key order, and hold `rows` rows in all.

    A run that will only be merged need not be `searchable`. Its bitmap is one byte, which rules out no key.
    """
    bitmap = np.zeros(_bitmap_bytes(rows), np.uint8) if searchable else np.full(1, 0xFF, np.uint8)
    with path.open("wb") as file:
        done = 0
        for chunk in chunks:
            file.seek(done * _KEY_BYTES)
            file.write(chunk.keys.data)
            file.seek(rows * _KEY_BYTES + done * chunk.body.itemsize)
            file.write(chunk.body.view(np.uint8).data)
            done += len(chunk)
            if searchable:
                _mark(bitmap, chunk.keys)
        file.write(bitmap.data)


def open_run(path: Path, dtype: np.dtype[Any], rows: int, newest: int) -> Run:
    with path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    keys = np.frombuffer(mapping, "<i8", rows)
    body = np.frombuffer(mapping, dtype, rows, offset=keys.nbytes)
    bitmap = np.frombuffer(mapping, np.uint8, offset=keys.nbytes + body.nbytes)
    return Run(RowTable(keys, body), newest, bitmap, path, mapping)


def checksum(path: Path) -> str:
    digest = xxh3_64()
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def merged(runs: Sequence[Run], chunk_rows: int) -> Iterator[RowTable]:
    """All rows in key order, in chunks of bounded size that never split a key."""
    if sum(map(len, runs)) <= chunk_rows:
        yield from [RowTable.concat([run.read(0, len(run)) for run in runs]).sorted()] if runs else []
        return
    stride = max(chunk_rows // len(runs), chunk_rows // _MAX_NARROW_MERGE, 1)
    samples = np.sort(np.concatenate([_sample(run, stride) for run in runs]))
    pivots = np.unique(samples[len(runs) :: len(runs)])
    cuts = [_cuts(run, pivots) for run in runs]
    for bounds in zip(*(pairwise(cut) for cut in cuts), strict=True):
        if chunk := RowTable.concat([run.read(*bound) for run, bound in zip(runs, bounds, strict=True)]):
            yield chunk.sorted()


def _sample(run: Run, stride: int) -> Ints:
    sample = run.table.keys[::stride].copy()
    run.release_pages()
    return sample


def _cuts(run: Run, pivots: Ints) -> list[int]:
    cuts = [0, *run.table.keys.searchsorted(pivots).tolist(), len(run)]
    run.release_pages()
    return cuts


def _bitmap_bytes(rows: int) -> int:
    """A power of two: 8 to 16 bits a row, so that 6% to 12% of absent keys still need a search."""
    return 1 << rows.bit_length()


def _mark(bitmap: NDArray[np.uint8], keys: Ints) -> None:
    """Keys are sorted, so only their stretch of the bitmap is touched."""
    leading = _leading_bits(keys, len(bitmap))
    first = int(leading[0]) >> 3
    bits = np.zeros(((int(leading[-1]) >> 3) - first + 1) * 8, bool)
    bits[leading - first * 8] = True
    bitmap[first : first + len(bits) // 8] |= np.packbits(bits, bitorder="little")


def _leading_bits(keys: Ints, bitmap_bytes: int) -> Ints:
    return (keys >> (62 - bitmap_bytes.bit_length())) + bitmap_bytes * 4


FAN_IN = 4
MAX_MERGE_ROWS = 1 << 24  # bounds the pause that a merge causes, and the disk that it needs
TIME_BUCKETS = 8


class RunStore:
    """Runs merge by size, and only within a time bucket, so that they stay few and expiry is an unlink."""

    def __init__(
        self,
        folder: Path,
        dtype: np.dtype[Any],
        lifetime: int,
        stored: Sequence[Sequence[Any]] = (),
        limits: EngineLimits = ENGINE_LIMITS,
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
            combined = memory_run(
                RowTable.concat(list(self._merged(group))), max(run.newest for run in group)
            )
            self._unwritten = [run for run in self._unwritten if run not in group] + [combined]

    def find(self, keys: Ints) -> list[RowTable]:
        return [found for run in self.runs if (found := run.find(keys))]

    def expire(self, before: int) -> int:
        """Drops the runs that have no row from then on. Gives the time of their newest, or NEVER."""
        dropped = max((run.newest for run in self.runs if run.newest < before), default=NEVER)
        self._written = [run for run in self._written if run.newest >= before]
        self._unwritten = [run for run in self._unwritten if run.newest >= before]
        return dropped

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
