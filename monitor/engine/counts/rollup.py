"""Sparse counts in a fixed number of equal slots of time, kept in chunks that are compressed on disk."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import zstandard
from xxhash import xxh3_64_hexdigest

from monitor.engine.arrays import changes
from monitor.engine.counts.tally import Deltas
from monitor.engine.limits import ENGINE_LIMITS
from monitor.units import MINUTE, NEVER

_LARGE = 255  # stands for a number that does not fit in a byte, and follows in full


class Blob:
    """Bytes that are named by their checksum. `read` is replaced when a checkpoint has moved them to disk.

    The state folder keeps a blob for as long as this object lives, so an old snapshot can still read it.
    """

    def __init__(self, name: str, read: Callable[[], bytes]) -> None:
        self.name, self.read = name, read

    @staticmethod
    def of(data: bytes) -> "Blob":
        return Blob(xxh3_64_hexdigest(data), lambda: data)


class Chunk:
    """Counts in order of slot and key. Their `time` is a slot's number, from `first` to `last`."""

    def __init__(self, first: int, last: int, size: int, content: Deltas | Blob) -> None:
        self.first, self.last, self.size = first, last, size
        self._content = content
        self._blob = content if isinstance(content, Blob) else None

    @staticmethod
    def of(cells: Deltas) -> "Chunk":
        return Chunk(int(cells.time[0]), int(cells.time[-1]), len(cells), cells)

    def cells(self) -> Deltas:
        content = self._content
        return _decompress(content.read(), self.size) if isinstance(content, Blob) else content

    def blob(self) -> Blob:
        self._blob = self._blob or Blob.of(_compress(self.cells()))
        return self._blob

    def evict(self) -> None:
        self._content = self.blob()


def _compress(cells: Deltas) -> bytes:
    """Neighbours differ little, so most differences take one byte before compression."""
    numbers = np.concatenate([np.diff(cells.time, prepend=0), np.diff(cells.key, prepend=0), cells.count])
    small = np.minimum(numbers.view(np.uint64), _LARGE).astype(np.uint8)
    return zstandard.compress(small.tobytes() + numbers[small == _LARGE].astype("<i8").tobytes(), 1)


def _decompress(data: bytes, size: int) -> Deltas:
    plain = zstandard.decompress(data)
    small = np.frombuffer(plain, np.uint8, 3 * size)
    numbers = small.astype(np.int64)
    numbers[small == _LARGE] = np.frombuffer(plain, "<i8", offset=3 * size)
    slot, key, count = numbers.reshape(3, size)
    return Deltas(slot.cumsum(out=slot), key.cumsum(out=key), count)


_PILED_CHUNKS, _PILED_BLOCKS = 32, 3

Block = tuple[Chunk, ...]  # the counts of a range of slots: the sum of a few chunks, largest first


@dataclass(frozen=True, slots=True)
class Rollup:
    """`size` slots that span `length` together, aligned to the epoch, the last of which holds the watermark.

    A rollup never changes: `add` and `advance` give a new one that shares its chunks. Nothing before `start`
    is counted, so nothing there is retracted either. Only the newest block stays in memory. A delta for an
    old slot is a small chunk on top of its block, so a correction does not rewrite history.
    """

    length: int
    size: int
    since: int = NEVER  # when it began to count
    start: int = NEVER
    blocks: tuple[Block, ...] = ()
    read_once: bool = False  # then merging saves only memory, and chunks may pile up first
    block_cells: int = ENGINE_LIMITS.block_cells

    @staticmethod
    def spanning(span: int, step: int) -> "Rollup":
        size = -(-span // step) + 1
        return Rollup(step * size, size)

    @property
    def resolution(self) -> int:
        """The longest step that divides every slot boundary."""
        return 1 if self.length % self.size else self.length // self.size

    @property
    def splits_minutes(self) -> bool:
        return self.resolution % MINUTE != 0

    def slot_of(self, time: Any) -> Any:
        common = math.gcd(self.length, self.size)
        return time * (self.size // common) // (self.length // common)

    def start_of(self, slot: Any) -> Any:
        if not self.length % self.size:
            return slot * self.resolution
        common = math.gcd(self.length, self.size)
        return -(-slot * (self.length // common) // (self.size // common))

    def advance(self, watermark: int) -> "Rollup":
        return self.starting_at(self.start_of(self.slot_of(watermark) - self.size + 1))

    def starting_at(self, time: int) -> "Rollup":
        """Without the slots that begin before then."""
        if time <= self.start:
            return self
        first = self.slot_of(time - 1) + 1
        gone = next((n for n, block in enumerate(self.blocks) if _last(block) >= first), len(self.blocks))
        return replace(self, start=self.start_of(first), blocks=self.blocks[gone:])

    def add(self, deltas: Deltas) -> "Rollup":
        """The deltas must be in time order."""
        deltas = deltas[int(deltas.time.searchsorted(self.start)) :]
        cells = Deltas(self.slot_of(deltas.time), deltas.key, deltas.count).netted()
        if not cells:
            return self
        blocks = list(self.blocks) or [()]
        # The newest block takes all later slots, and the oldest all earlier ones.
        touched = range(self._block_of(int(cells.time[0])), self._block_of(int(cells.time[-1])) + 1)
        cuts = [0, *cells.time.searchsorted([_first(blocks[n]) for n in touched[1:]]).tolist(), len(cells)]
        for n, (start, stop) in reversed(list(zip(touched, pairwise(cuts), strict=True))):
            if start < stop:
                blocks[n : n + 1] = self._compacted((*blocks[n], Chunk.of(cells[np.arange(start, stop)])))
        for block in blocks[touched.start : -1]:
            for chunk in block:
                chunk.evict()
        return replace(self, blocks=tuple(blocks))

    def query(self, start: int, stop: int) -> Iterator[Deltas]:
        """The slots that begin from `start` and before `stop`, in pieces that must be summed."""
        first, past = (self.slot_of(time - 1) + 1 for time in (max(start, self.start), stop))
        for block in self.blocks[self._block_of(first) : self._block_of(past - 1) + 1]:
            for chunk in block:
                if chunk.first < past and chunk.last >= first:
                    cells = chunk.cells()
                    cells = cells[slice(*cells.time.searchsorted([first, past]))]
                    yield Deltas(self.start_of(cells.time), cells.key, cells.count)

    def block_starts(self) -> list[int]:
        """Times at which to divide a long query, so that each part is small."""
        return [self.start_of(_first(block)) for block in self.blocks]

    def stored(self) -> dict[str, Any]:
        blocks = [[[c.first, c.last, c.size, c.blob()] for c in block] for block in self.blocks]
        return {"since": self.since, "start": self.start, "blocks": blocks}

    def restored(self, stored: dict[str, Any], blob: Callable[[str], Blob]) -> "Rollup":
        blocks = tuple(
            tuple(Chunk(first, last, size, blob(name)) for first, last, size, name in block)
            for block in stored["blocks"]
        )
        return replace(self, since=stored["since"], start=stored["start"], blocks=blocks)

    def _block_of(self, slot: int) -> int:
        return max(bisect_right(self.blocks, slot, key=_first) - 1, 0)

    def _compacted(self, block: Block) -> list[Block]:
        """Chunks of a like size are merged, so that a count is rewritten only a few times."""
        sizes = [chunk.size for chunk in block]
        if self.read_once and len(block) <= _PILED_CHUNKS and sum(sizes) <= _PILED_BLOCKS * self.block_cells:
            return [block]
        kept = len(block) - 1
        while kept and sizes[kept - 1] <= 2 * sum(sizes[kept:]):
            kept -= 1
        if sum(sizes) > self.block_cells and _first(block) < _last(block):
            return [(Chunk.of(part),) for part in _split(self._merged(block), self.block_cells // 2)]
        if kept < len(block) - 1:
            merged = self._merged(block[kept:])
            block = block[:kept] + ((Chunk.of(merged),) if merged else ())
        return [block] if block else []

    def _merged(self, chunks: Sequence[Chunk]) -> Deltas:
        cells = Deltas.concat(chunk.cells() for chunk in chunks).netted()
        return cells[int(cells.time.searchsorted(self.slot_of(self.start))) :]


def _first(block: Block) -> int:
    return min(chunk.first for chunk in block)


def _last(block: Block) -> int:
    return max(chunk.last for chunk in block)


def _split(cells: Deltas, most: int) -> Iterator[Deltas]:
    """Halves between two slots, until each part has at most so many cells or is one slot."""
    if len(cells) > most and cells.time[0] < cells.time[-1]:
        boundaries = np.flatnonzero(changes(cells.time))[1:]
        middle = int(boundaries[np.abs(boundaries - len(cells) // 2).argmin()])
        yield from _split(cells[:middle], most)
        yield from _split(cells[middle:], most)
    elif cells:
        yield cells
