"""Gathers a client's polls until they are large enough to decode cheaply."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence, Sized
from itertools import chain
from typing import TypeVar

from monitor.events import Ints, Partition, Records
from monitor.packed import Packed
from monitor.sources.kafka.client import CorruptBatch

MAX_RECORDS = 16_000
MAX_BYTES = 16 << 20
HEADER_OVERHEAD = 64  # bytes that even an empty one takes

T = TypeVar("T")


class PollBuffer:
    def __init__(self, max_bytes: int = MAX_BYTES, max_records: int = MAX_RECORDS) -> None:
        self._max_bytes, self._max_records = max_bytes, max_records
        self._parts: defaultdict[Partition, list[Records]] = defaultdict(list)
        self.corrupt: list[CorruptBatch] = []
        self._records = 0
        self._bytes = 0

    def add(self, polled: Iterable[Records | CorruptBatch]) -> None:
        for records in polled:
            if isinstance(records, CorruptBatch):
                self.corrupt.append(records)
                continue
            self._parts[records.partition].append(records)
            self._records += len(records.values)
            self._bytes += _size(records)

    @property
    def full(self) -> bool:
        return self._records >= self._max_records or self._bytes >= self._max_bytes

    def by_partition(self) -> list[Records]:
        return [_merged(parts) for parts in self._parts.values()]


def compact_offsets(offsets: Ints) -> Sequence[int]:
    first, last = int(offsets[0]), int(offsets[-1])
    return range(first, last + 1) if last - first + 1 == len(offsets) else array("q", offsets.tobytes())


def _size(records: Records) -> int:
    headers = list(chain.from_iterable(records.headers or ()))
    parts: Iterable[Sized | None] = chain(records.keys or (), chain.from_iterable(headers))
    envelope = sum(map(len, filter(None, parts))) + HEADER_OVERHEAD * len(headers)
    return len(Packed.of(records.values).data) + envelope


def _merged(parts: Sequence[Records]) -> Records:
    first = parts[0]
    if len(parts) == 1:
        return first
    values = Packed.concat([Packed.of(part.values) for part in parts])
    span = range(first.offsets[0], parts[-1].offsets[-1] + 1)
    return Records(
        first.partition,
        offsets=span if len(span) == len(values) else _joined_numbers(part.offsets for part in parts),
        timestamps=_joined_numbers(part.timestamps for part in parts),
        values=values,
        keys=None if first.keys is None else _joined(part.keys or () for part in parts),
        headers=None if first.headers is None else _joined(part.headers or () for part in parts),
    )


def _joined_numbers(columns: Iterable[Sequence[int]]) -> Sequence[int]:
    joined = array("q")
    for column in columns:
        joined.extend(column)
    return joined


def _joined(columns: Iterable[Sequence[T]]) -> list[T]:
    return list(chain.from_iterable(columns))
