"""What passes between the layers: raw records, then columns of accepted events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
MAX_WEIGHT = 1e12
Headers = Sequence[tuple[str, bytes | None]]


class Stream(StrEnum):
    PREDICTIONS = "predictions"
    LABELS = "labels"


class Reason(StrEnum):
    """Why an event was rejected."""

    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    BAD_ID = "bad_id"
    BAD_TIME = "bad_time"
    BAD_PREDICTION = "bad_prediction"
    BAD_SCORE = "bad_score"
    BAD_LABEL = "bad_label"
    BAD_WEIGHT = "bad_weight"
    BAD_SERIES = "bad_series"
    FUTURE = "future"
    LATE = "late"


class Skip(StrEnum):
    """Why a sound record was passed over."""

    TOMBSTONE = "tombstone"
    FILTERED = "filtered"
    UNSAMPLED = "unsampled"
    UNLABELLED = "unlabelled"


class Partition(NamedTuple):
    topic: str
    number: int

    def describe(self, offset: int) -> str:
        return f"topic {self.topic}, partition {self.number}, offset {offset}"


@dataclass(frozen=True, slots=True)
class Records:
    """Records of one partition, in offset order. Keys and headers are None unless they are needed."""

    partition: Partition
    offsets: Sequence[int]
    timestamps: Sequence[int]
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Headers] | None = None

    def only(self, rows: slice | Sequence[int]) -> "Records":
        """The records at these positions, which must ascend."""
        if not isinstance(rows, slice) and len(rows) == len(self.offsets):
            return self

        def picked(column: Sequence[Any]) -> Sequence[Any]:
            return column[rows] if isinstance(rows, slice) else [column[row] for row in rows]

        return Records(
            self.partition,
            picked(self.offsets),
            picked(self.timestamps),
            picked(self.values),
            self.keys and picked(self.keys),
            self.headers and picked(self.headers),
        )


class SeriesKey(NamedTuple):
    """Who made a prediction, and its value for each configured segment field."""

    model: str
    version: str
    segment: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Labels:
    """Accepted labels. `place` breaks ties in time; `value` is an index into the label space.

    In a multi-label task, `value` has a column for each class that the config lists, of 0 or 1.
    `weight` is None where none was read, and `source` is a place in the config's `label_sources`.
    """

    stream: ClassVar = Stream.LABELS
    ids: Sequence[str]
    time: Ints
    place: Ints
    value: Ints
    weight: Floats | None = None
    source: int = 0

    def only(self, rows: Ints) -> "Labels":
        ids = [self.ids[row] for row in rows.tolist()]
        weight = None if self.weight is None else self.weight[rows]
        return Labels(ids, self.time[rows], self.place[rows], self.value[rows], weight, self.source)


@dataclass(frozen=True, slots=True)
class Predictions:
    """Accepted predictions. `score` is NaN where none came; `series` is an index into `series_keys`.

    `value` and `weight` are as in `Labels`, and `score` has the shape of `value`.
    `unanswered` marks those whose model gave no usable answer, if there are any. They flag nothing.
    """

    stream: ClassVar = Stream.PREDICTIONS
    ids: Sequence[str]
    time: Ints
    place: Ints
    value: Ints
    score: Floats
    series: Ints
    series_keys: Sequence[SeriesKey]
    weight: Floats | None = None
    unanswered: Mask | None = None

    def only(self, rows: Ints) -> "Predictions":
        ids = [self.ids[row] for row in rows.tolist()]
        time, place, value = self.time[rows], self.place[rows], self.value[rows]
        weight = None if self.weight is None else self.weight[rows]
        unanswered = None if self.unanswered is None else self.unanswered[rows]
        return Predictions(
            ids, time, place, value, self.score[rows], self.series[rows], self.series_keys, weight, unanswered
        )


Events = Predictions | Labels


class Lost(NamedTuple):
    """Events that were never counted: `events` of them at each `time`, which is when they were produced."""

    stream: Stream
    reason: str  # a `Reason`, or the cause of a gap
    time: Ints
    events: Ints


class Unusable(NamedTuple):
    """Predictions that were rejected only for their class or score. `series` indexes `series_keys`."""

    time: Ints
    series: Ints
    series_keys: Sequence[SeriesKey]


@dataclass(frozen=True, slots=True)
class Published:
    """Changes to counts, from a join that ran elsewhere. `series` indexes `series_keys`, or is -1."""

    kind: Ints
    time: Ints
    count: Ints
    predicted: Ints
    actual: Ints
    score: Floats
    series: Ints
    predicted_at: Ints  # of an outcome, or NEVER if the join does not say
    age: Ints  # of a prediction at its first label, or NEVER likewise
    implied: Mask  # the outcomes whose truth silence gives
    unanswered: Mask
    weight: Floats
    series_keys: Sequence[SeriesKey]
    event_times: Mapping[Stream, Ints]
    progress: Sequence[int]  # the join has read all that was produced before each of these times
    behind: Sequence[int]  # or rather, some of its input has only been read up to these


# The rest serves the migration of state format 1, which stored rows under their ids as they were written.


class Respelled(str):
    """An id's normal form, where it was `written` otherwise."""

    __slots__ = ("written",)
    written: str


def respelled(normal: str, written: str) -> str:
    if normal == written:
        return written
    text = Respelled(normal)
    text.written = written
    return text


# Which of a stream's ids have rows waiting, and so must be kept though `sample` leaves them out.
Awaited = Callable[[Sequence[str], Stream], Mask]


def none_awaited(ids: Sequence[str], stream: Stream) -> Mask:
    return np.zeros(len(ids), np.bool_)
