"""Batches of rows that have been parsed but not yet checked, held by column."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from operator import countOf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.decode.values import as_text
from monitor.events import Ints, Mask, Reason


class FieldKind(Enum):
    ID = auto()
    TIME = auto()
    SCORE = auto()
    CATEGORY = auto()
    NESTED = auto()  # a list or an object


class Field(NamedTuple):
    path: str
    kind: FieldKind


@dataclass(frozen=True, slots=True)
class Coded:
    """Row i holds `values[codes[i]]`."""

    values: list[Any]
    codes: Ints


@dataclass(frozen=True, slots=True)
class Typed:
    """Numbers or datetimes from a source that has types of its own."""

    values: NDArray[Any]
    missing: Mask


# Any column can be read as a list. The other two kinds save making a Python object for each row.
Column = list[Any] | Coded | Typed


class BrokenRow(NamedTuple):
    """A record or line that did not parse."""

    place: int
    reason: Reason
    cause: str


@dataclass(frozen=True, slots=True)
class RowBatch:
    """Rows from Kafka or from a file. Every column is as long as `place`, and none is changed in place.

    A place is a number that stands for an offset or a line. It orders the rows, and `describe` puts it
    into words. A field that no row has may be left out of `columns`.
    """

    columns: dict[Field, Column]
    place: Ints
    describe: Callable[[int], str]
    broken: Sequence[BrokenRow] = ()  # these have no row in the columns
    # The time at each of some places, for rows whose own fields hold none. Kafka's is negative if unknown.
    # It is a function because most rows have a time of their own, and then the look-up is saved.
    record_times: Callable[[Ints], Ints] | None = None
    text_at: Callable[[int], bytes] | None = None  # the JSON at a place, which tells null from absent
    positions: Ints | None = None  # in their messages, where the rows are items
    from_kafka: bool = False  # such records cannot be written again, so none may stop the reading

    names: Sequence[str] = ()  # all of a file's columns, for messages
    settled: bool = True  # no later batch of the file can bring a new column
    progress: float = 0  # the fraction of the file that has been read

    # Ids are costly to make, so the two streams of a paired row share them.
    ids: dict[tuple[tuple[Field, ...], ...], list[str]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.place)

    def only(self, rows: Ints) -> "RowBatch":
        columns = {field: take(column, rows) for field, column in self.columns.items()}
        positions = None if self.positions is None else self.positions[rows]
        return replace(self, columns=columns, place=self.place[rows], positions=positions, ids={})

    def shifted(self, start: int) -> "RowBatch":
        """The same rows, with places that count on from `start`."""
        describe, text_at = self.describe, self.text_at
        return replace(
            self,
            place=self.place + start,
            broken=[row._replace(place=row.place + start) for row in self.broken],
            describe=lambda place: describe(place - start),
            text_at=None if text_at is None else lambda place: text_at(place - start),
        )

    def within(self, name: str, start: int = 0) -> "RowBatch":
        """Likewise, and described as part of `name`."""
        describe = self.describe
        return replace(self, describe=lambda place: f"{name}, {describe(place)}").shifted(start)

    def dated(self, time: int) -> "RowBatch":
        """The same rows, with this time for any that has none of its own."""
        return replace(self, record_times=lambda places: np.full(len(places), time))

    def locate(self, row: int) -> str:
        item = "" if self.positions is None else f", item {self.positions[row]}"
        return self.describe(int(self.place[row])) + item


def pick(values: list[Any], rows: Ints) -> list[Any]:
    return [values[row] for row in rows.tolist()]


def take(column: Column, rows: Ints) -> Column:
    if isinstance(column, Coded):
        return Coded(column.values, column.codes[rows])
    if isinstance(column, Typed):
        return Typed(column.values[rows], column.missing[rows])
    return pick(column, rows)


def as_list(column: Column) -> list[Any]:
    if isinstance(column, Coded):
        return pick(column.values, column.codes)
    if isinstance(column, Typed):
        return list(np.where(column.missing, np.array(None), column.values.astype(object)))
    return column


def value_at(column: Column | None, row: int) -> Any:
    return None if column is None else as_list(take(column, np.array([row])))[0]


def as_coded(column: Column | None, size: int) -> Coded:
    """Group equal values, so that each is checked once."""
    if column is None:
        return Coded([None], np.zeros(size, np.int64))
    if isinstance(column, Coded):
        return column
    values = as_list(column)
    if size and type(values[0]) is str and values.count(values[0]) == size:
        return Coded(values[:1], np.zeros(size, np.int64))
    if size and type(values[0]) is int and countOf(map(type, values), int) == size:
        with suppress(ValueError):  # unless each fits a byte, as the numbers of classes do
            numbers = np.frombuffer(bytes(values), np.uint8)
            occurs = np.bincount(numbers) > 0
            return Coded(np.flatnonzero(occurs).tolist(), (occurs.cumsum() - 1)[numbers])
    try:
        distinct = list(dict.fromkeys(values))
    except TypeError:
        return Coded(values, np.arange(size))
    # True equals 1, but is spelled differently.
    if (0 in distinct or 1 in distinct) and {bool, int} <= set(map(type, values)):
        return as_coded([as_text(value) if isinstance(value, bool) else value for value in values], size)
    if len(distinct) == 1:
        return Coded(distinct, np.zeros(size, np.int64))
    codes = {value: code for code, value in enumerate(distinct)}
    return Coded(distinct, np.fromiter(map(codes.__getitem__, values), np.int64, size))
