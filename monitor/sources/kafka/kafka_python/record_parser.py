"""Reading the records of version 2 batches into columns, with no Python object for a record.

A record is its length, an unused byte, a time delta, an offset delta, a key, a value and headers.
Numbers are zigzag varints, and bytes follow their length, which is negative for null.
Only finding where each record starts needs a loop. Each field is then read for all records at once.
"""

from array import array
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.events import Headers, Ints, Mask, Partition, Records
from monitor.packed import NULL, Packed
from monitor.sources.kafka.client import CorruptBatch
from monitor.sources.kafka.fetched import compact_offsets

_MAX_VARINT_BYTES = 10
_NEVER_FITS = 1 << 40
# From a record's start to the next, by the first byte of its length. The lowest bit means a negative length.
_STEPS = tuple(_NEVER_FITS if low & 1 else 1 + (low >> 7) + (low & 127) // 2 for low in range(256))


class RawBatch(NamedTuple):
    data: bytes
    bounds: list[int]  # where each record starts, and where the last ends
    base_offset: int
    base_time: int
    timed_by_broker: bool  # every record then has the base time


def record_bounds(data: bytes, count: int) -> list[int]:
    """Raises ValueError unless so many records fill the data."""
    bounds, at, steps = [0], 0, _STEPS
    with suppress(IndexError):
        for _ in range(count):
            if (low := data[at]) < 128:
                at += steps[low]
            elif (high := data[at + 1]) < 128:
                at += steps[low] + high * 64
            else:
                size, at = _varint(data, at)
                at += size if size >= 0 else _NEVER_FITS
            bounds.append(at)
    if at != len(data) or len(bounds) != count + 1:
        raise ValueError("the records do not fill the batch")
    return bounds


def parse(
    batches: list[RawBatch], partition: Partition, from_offset: int, *, keys: bool, headers: bool
) -> list[Records | CorruptBatch]:
    """The records from the offset on, if there are any, after each batch whose records are malformed."""
    data = b"".join(batch.data for batch in batches)
    if not data:
        return []
    starts, stops, owner = _spans(batches)
    fields = _Fields(np.frombuffer(data, np.uint8), starts)
    fields.varint()
    fields.at += 1
    _, _, base_offsets, base_times, timed_by_broker = zip(*batches, strict=True)
    # Brokers let a base and a delta overflow, as Java's sums do.
    times = np.array(base_times, np.int64)[owner] + fields.varint() * ~np.array(timed_by_broker)[owner]
    offsets = np.array(base_offsets, np.int64)[owner] + fields.varint()
    key, value = fields.sized(), fields.sized()

    malformed = np.unique(owner[fields.overlong | (fields.at >= stops)])
    parsed: list[Records | CorruptBatch] = [
        CorruptBatch(partition, batch.base_offset, len(batch.bounds) - 1, "a record is longer than it says")
        for batch in (batches[number] for number in malformed.tolist())
    ]
    wanted = offsets >= from_offset
    rows = np.flatnonzero(wanted & ~np.isin(owner, malformed) if parsed else wanted)
    if len(rows):
        records = Records(
            partition,
            compact_offsets(offsets[rows]),
            array("q", times[rows].tobytes()),
            _packed(fields.data, *value[:, rows]),
            list(_packed(fields.data, *key[:, rows])) if keys else None,
            _all_headers(data, fields.at[rows], stops[rows]) if headers else None,
        )
        parsed.append(records)
    return parsed


def _spans(batches: list[RawBatch]) -> tuple[Ints, Ints, Ints]:
    """Where each record starts and stops once the batches are joined, and which batch has it."""
    bounds: list[int] = []
    for batch in batches:
        bounds += batch.bounds[1:]
    sizes = np.array([len(batch.data) for batch in batches])
    owner = np.arange(len(batches)).repeat([len(batch.bounds) - 1 for batch in batches])
    stops = np.fromiter(bounds, np.int64, len(bounds)) + (sizes.cumsum() - sizes)[owner]
    return np.concatenate([[0], stops[:-1]]), stops, owner


class _Fields:
    """Reads the next field of every record. Where a record is malformed, `at` ends up past its end."""

    def __init__(self, data: NDArray[np.uint8], starts: Ints) -> None:
        self.data, self.at = data, starts
        self.overlong: Mask = np.zeros(len(starts), np.bool_)

    def varint(self) -> Ints:
        byte = self.data.take(self.at, mode="clip")
        number, more = (byte & 127).astype(np.uint64), byte >= 128
        self.at = self.at + 1
        for shift in range(7, 7 * _MAX_VARINT_BYTES, 7):
            if not more.any():
                break
            byte = self.data.take(self.at, mode="clip") * more
            number |= (byte & 127).astype(np.uint64) << shift
            self.at += more
            more = byte >= 128
        self.overlong |= more
        return (number >> 1).view(np.int64) ^ -(number & 1).view(np.int64)

    def sized(self) -> Ints:
        """A row of starts, and a row of lengths."""
        lengths = self.varint().clip(NULL, _NEVER_FITS)
        found = np.stack([self.at, lengths])
        self.at += np.maximum(lengths, 0)
        return found


def _packed(data: NDArray[np.uint8], starts: Ints, lengths: Ints) -> Packed:
    """Each is taken with the byte after it, which then becomes the newline."""
    sizes = np.maximum(lengths, 0) + 1
    edges = np.stack([starts, starts + sizes], axis=1).ravel()
    taken = data[: edges[-1]][np.tile([False, True], len(starts)).repeat(np.diff(edges, prepend=0))]
    taken[sizes.cumsum() - 1] = ord("\n")
    return Packed(taken.tobytes(), lengths)


def _all_headers(data: bytes, starts: Ints, stops: Ints) -> list[Headers]:
    spans = zip(starts.tolist(), stops.tolist(), strict=True)
    return [_headers(data[start:stop]) if data[start] else [] for start, stop in spans]


def _headers(data: bytes) -> Headers:
    """As many as can be read: an odd header must not cost its record."""
    headers: list[tuple[str, bytes | None]] = []
    with suppress(ValueError, IndexError):
        count, at = _varint(data, 0)
        for _ in range(count):
            name, at = _bytes(data, at)
            value, at = _bytes(data, at)
            if name is not None:
                headers.append((name.decode(errors="replace"), value))
    return headers


def _bytes(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = _varint(data, at)
    if size < 0:
        return None, at
    if at + size > len(data):
        raise ValueError("a header is longer than its record")
    return data[at : at + size], at + size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) >= 128:
        number |= (byte - 128) << shift
        shift += 7
        at += 1
        if shift > 63:
            raise ValueError("a number is too long")
    number |= byte << shift
    return (number >> 1) ^ -(number & 1), at + 1
