"""Sparse counts by key, and changes to them by time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.engine.arrays import NO_INTS, changes, net
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.events import Ints, Mask

_SUMMED_AT_ONCE = 1 << 18
_WORTH_NARROWING = 1000  # rows


@dataclass(frozen=True, slots=True, eq=False)
class Tally:
    """Sorted keys with counts that are not zero. Never changed, so snapshots and checkpoints share it."""

    keys: Ints
    counts: NDArray[Any]  # whole numbers, except in what `weights` gives

    @staticmethod
    def of(key: Ints, count: Ints) -> "Tally":
        count, key = _net(count, key)
        return Tally(key, count)

    @staticmethod
    def sum(pieces: Iterable["Deltas"]) -> "Tally":
        """A few pieces at a time, so that a long period needs little more memory than its result."""
        return sum((Tally.of(piece.key, piece.count) for piece in gathered(pieces, _SUMMED_AT_ONCE)), EMPTY)

    def __len__(self) -> int:
        return len(self.keys)

    def __neg__(self) -> "Tally":
        return Tally(self.keys, -self.counts)

    def __add__(self, other: "Tally") -> "Tally":
        if not other:
            return self
        if not self:
            return Tally(other.keys.copy(), other.counts.copy())  # a slice would pin its whole batch
        at = self.keys.searchsorted(other.keys)
        known = self.keys.take(at, mode="clip") == other.keys
        key, count = self.keys, self.counts.copy()
        if known.all():
            count[at] += other.counts
        else:
            count[at[known]] += other.counts[known]
            new = ~known
            key, count = (
                np.insert(key, at[new], other.keys[new]),
                np.insert(count, at[new], other.counts[new]),
            )
        if count.all():
            return Tally(key, count)
        return Tally(key[count != 0], count[count != 0])

    def at(self, wanted: Ints) -> NDArray[Any]:
        """The count of each of these keys."""
        rows = self.keys.searchsorted(wanted)
        return np.where(np.append(self.keys, -1)[rows] == wanted, np.append(self.counts, 0)[rows], 0)

    def only(self, *kinds: Kind) -> "Tally":
        wanted = keys.of_kind(self.keys, *kinds)
        return Tally(self.keys[wanted], self.counts[wanted])

    def without(self, *kinds: Kind) -> "Tally":
        wanted = ~keys.of_kind(self.keys, *kinds)
        return Tally(self.keys[wanted], self.counts[wanted])

    def without_bins(self) -> "Tally":
        key = keys.without_bin(self.keys)
        starts = np.flatnonzero(changes(key))  # a bin is the last part of a key, so they are still sorted
        return Tally.of(key[starts], np.add.reduceat(self.counts, starts))

    def at_least_zero(self) -> "Tally":
        """A published retraction may come before what it takes back, or after a gap that held it."""
        if (kept := self.counts > 0).all():
            return self
        kept |= keys.is_weight(self.keys)
        return Tally(self.keys[kept], self.counts[kept])

    def of_series(self, number: int) -> "Tally":
        """Fast, but only for the first eight kinds, and not for the digits of weights."""
        start, stop = self.keys.searchsorted(keys.pack(Kind.OUTCOME, np.array([number, number + 1])))
        return Tally(self.keys[start:stop], self.counts[start:stop])

    def of_several(self, numbers: list[int]) -> "Tally":
        """The counts of these series."""
        wanted = np.isin(keys.series(self.keys), numbers)
        return Tally(self.keys[wanted], self.counts[wanted])

    def moved(self, mapping: Ints) -> "Tally":
        return Tally.of(keys.with_series(self.keys, mapping), self.counts)


EMPTY = Tally(NO_INTS, NO_INTS)


@dataclass(frozen=True, slots=True)
class Deltas:
    """Each row adds a count, which may be negative, to a key at a time."""

    time: Ints
    key: Ints
    count: NDArray[Any]  # as in `Tally`

    @staticmethod
    def each(time: Ints, key: Ints, count: int) -> "Deltas":
        return Deltas(time, key, np.full(len(time), count, np.int64))

    @staticmethod
    def concat(parts: Iterable["Deltas"]) -> "Deltas":
        filled = [part for part in parts if part]
        if len(filled) < 2:
            return filled[0] if filled else NO_DELTAS
        return Deltas(
            np.concatenate([part.time for part in filled]),
            np.concatenate([part.key for part in filled]),
            np.concatenate([part.count for part in filled]),
        )

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Ints | Mask | slice) -> "Deltas":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)  # three gathers cost far less than three masked copies
        return Deltas(self.time[rows], self.key[rows], self.count[rows])

    def __neg__(self) -> "Deltas":
        return Deltas(self.time, self.key, -self.count)

    def rekeyed(self, key: Ints) -> "Deltas":
        return Deltas(self.time, key, self.count)

    def only(self, *kinds: Kind) -> "Deltas":
        return self[keys.of_kind(self.key, *kinds)]

    def in_family(self, first: Kind) -> "Deltas":
        return self.rekeyed(keys.in_family(self.key, first))

    def netted(self, resolution: int = 1) -> "Deltas":
        """One row for each time and key, in time order, with times rounded down to the resolution."""
        count, tick, key = _net(self.count, self.time // resolution, self.key)
        return Deltas(tick * resolution, key, count)


NO_DELTAS = Deltas(NO_INTS, NO_INTS, NO_INTS)


def _net(counts: Ints, *columns: Ints) -> list[Ints]:
    """As `net`, where the last column is a key."""
    if len(counts) < _WORTH_NARROWING or not keys.is_wide(columns[-1]):
        return net(counts, *columns)
    narrow, widened = keys.narrowed(columns[-1])
    *netted, key = net(counts, *columns[:-1], narrow)
    return [*netted, widened(key)]


def gathered(pieces: Iterable[Deltas], rows: int) -> Iterator[Deltas]:
    """Pieces joined until they have so many rows, since much of their cost is the same at any size."""
    held: list[Deltas] = []
    for piece in pieces:
        held.append(piece)
        if sum(map(len, held)) > rows:
            joined, held = Deltas.concat(held), []
            yield joined
    yield Deltas.concat(held)
