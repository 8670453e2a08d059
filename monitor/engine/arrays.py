"""Small array operations that NumPy lacks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.events import Ints, Mask

NO_INTS: Ints = np.empty(0, np.int64)
_MIXER = 0x2545F4914F6CDD1D
_FEW_RUNS = 8
_FEW_ROWS = 1000  # up to here, the calls that pack rows cost more than they save


def changes(*columns: Ints) -> Mask:
    """True at the first row, and wherever a row differs from the one before."""
    changed = np.ones(len(columns[0]), bool)
    np.not_equal(columns[0][1:], columns[0][:-1], out=changed[1:])
    for column in columns[1:]:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def repeated(column: Ints) -> Ints:
    """Where a sorted column holds a value more than once."""
    alone = changes(column)
    alone[:-1] &= alone[1:].copy()
    return np.flatnonzero(~alone)


def ranks(groups: Ints) -> Ints:
    """Each row's place within its run of equal values."""
    places = np.arange(len(groups))
    return places - np.maximum.accumulate(places * changes(groups))


def mixed(*columns: NDArray[Any]) -> Ints:
    """A hash of each row of whole numbers, which is best in its high bits."""
    hashed = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        hashed = (hashed ^ hashed >> 32 ^ column) * _MIXER
    return hashed


def places_in(values: Ints, wanted: Ints) -> Ints:
    """Where each wanted value stands among some in no order, or -1."""
    if not len(values):
        return np.full(len(wanted), -1)
    order = sort_order(values)
    places = order.take(values[order].searchsorted(wanted), mode="clip")
    return np.where(values[places] == wanted, places, -1)


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges [start, start + length), one after another."""
    before = np.cumsum(lengths) - lengths
    rows: Ints = np.repeat(starts - before, lengths) + np.arange(lengths.sum())
    return rows


def slices(ends: Ints) -> list[slice]:
    """From 0 to the first end, and from each end to the next."""
    return [slice(*span) for span in pairwise([0, *ends.tolist()])]


def sort_order(keys: Ints) -> Ints:
    """Like argsort, but several times faster: it sorts values whose low bits are replaced by their places."""
    if not len(keys):
        return NO_INTS
    bits, least = len(keys).bit_length(), int(keys.min())
    room = 63 - bits - (int(keys.max()) - least).bit_length()
    order = (keys - least << bits if room >= 0 else keys >> bits << bits) | np.arange(len(keys))
    order.sort()
    order &= (1 << bits) - 1
    if room < 0:
        roughly = keys.take(order)
        if (roughly[1:] < roughly[:-1]).any():  # some keys differ only in the bits that were replaced
            return order.take(np.argsort(roughly, kind="stable"))
    return order


def net(counts: Ints, *columns: Ints) -> list[Ints]:
    """Sum the counts of equal rows. Gives the counts, then the columns, sorted and with no zero count."""
    if not len(counts):
        return [counts, *columns]
    if len(counts) <= _FEW_ROWS:
        return _net_unpacked(counts, columns)
    least = [int(column.min()) for column in (*columns, counts)]
    widths = [
        (int(column.max()) - low).bit_length() for column, low in zip((*columns, counts), least, strict=True)
    ]
    if sum(widths) > 63:
        return _net_unpacked(counts, columns)

    # Whole rows fit in one integer each, which sorts ten times faster and needs no gathering.
    packed = columns[0] - least[0]
    for column, low, width in zip(columns[1:], least[1:], widths[1:], strict=False):
        _append(packed, column, low, width)
    if (packed[1:] > packed[:-1]).all() and counts.all():  # as when one rollup passes its cells to another
        return [column.copy() for column in (counts, *columns)]
    _append(packed, counts, least[-1], widths[-1])
    # The stable sort merges rows that are already in order, which is faster while there are few such runs.
    packed.sort(kind="stable" if np.count_nonzero(packed[1:] < packed[:-1]) < _FEW_RUNS else None)
    running = _pop(packed, least[-1], widths[-1])
    ends = np.flatnonzero(np.append(packed[1:] != packed[:-1], True))
    sums = running.cumsum(out=running).take(ends)
    sums[1:] -= sums[:-1]
    if not sums.all():
        ends, sums = ends[sums != 0], sums[sums != 0]
    packed = packed.take(ends)
    unpacked = [_pop(packed, low, width) for low, width in zip(least[-2::-1], widths[-2::-1], strict=True)]
    return [sums, *unpacked[::-1]]


def _append(packed: Ints, column: Ints, least: int, width: int) -> None:
    packed <<= width
    packed += column
    packed -= least


def _pop(packed: Ints, least: int, width: int) -> Ints:
    column = packed & (1 << width) - 1
    column += least
    packed >>= width
    return column


def _net_unpacked(counts: Ints, columns: Sequence[Ints]) -> list[Ints]:
    order = np.lexsort(columns[::-1]) if len(columns) > 1 else columns[0].argsort()
    starts = changes(*(column[order] for column in columns)).nonzero()[0]
    sums = np.add.reduceat(counts[order], starts)
    kept = sums.nonzero()[0]
    rows = order[starts[kept]]
    return [sums[kept], *(column[rows] for column in columns)]
