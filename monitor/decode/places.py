"""Gives each of a topic's records a place: one number that stands for its partition and its offset."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from monitor.events import Headers, Ints, Partition, Records
from monitor.packed import Packed

TOPIC_SHIFT = 58  # a decoder puts its own rank of the topic above the partition
_PARTITION_SHIFT = 44


def partition_numbers(places: Ints) -> Ints:
    return (places % (1 << TOPIC_SHIFT)) >> _PARTITION_SHIFT


class TopicRecords:
    """The records of one or more partitions of a topic, as one run in the order of their places."""

    def __init__(self, parts: Sequence[Records]) -> None:
        self.parts = sorted(parts, key=lambda part: part.partition)
        self.topic = parts[0].partition.topic

    @cached_property
    def places(self) -> Ints:
        return np.concatenate([_places(part) for part in self.parts])

    @cached_property
    def values(self) -> Packed:
        packed = [Packed.of(part.values) for part in self.parts]
        return packed[0] if len(packed) == 1 else Packed.concat(packed)

    @cached_property
    def keys(self) -> list[bytes | None]:
        """Empty unless the source was asked for them, as are `headers`."""
        return list(chain.from_iterable(part.keys or () for part in self.parts))

    @cached_property
    def headers(self) -> list[Headers]:
        return list(chain.from_iterable(part.headers or () for part in self.parts))

    def rows_at(self, places: Ints) -> Ints:
        return self.places.searchsorted(places)

    def times_at(self, places: Ints) -> Ints:
        return self._timestamps[self.rows_at(places)]

    def describe(self, place: int) -> str:
        number, offset = divmod(place, 1 << _PARTITION_SHIFT)
        return Partition(self.topic, number).describe(offset)

    @cached_property
    def _timestamps(self) -> Ints:
        return np.concatenate([np.asarray(part.timestamps, np.int64) for part in self.parts])


def _places(records: Records) -> Ints:
    offsets, base = records.offsets, records.partition.number << _PARTITION_SHIFT
    if len(offsets) > 0 and offsets[-1] - offsets[0] + 1 == len(offsets):
        return np.arange(base + offsets[0], base + offsets[-1] + 1)
    return base + np.array(offsets, np.int64)
