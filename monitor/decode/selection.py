"""Picks one stream's rows from a batch: applies `where`, splits `items`, and resolves `a | b`."""

import csv
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from monitor.config.classes import canonical
from monitor.config.streams import (
    ITEM,
    LabelStream,
    PredictionStream,
    StreamSection,
    alternatives,
    names_item,
)
from monitor.decode.categories import NULL_WORDS, matches
from monitor.decode.columns import (
    BrokenRow,
    Column,
    Field,
    FieldKind,
    RowBatch,
    Typed,
    as_coded,
    as_list,
    take,
)
from monitor.decode.ids import is_no_id, item_id, read_ids
from monitor.decode.intake import Intake
from monitor.decode.json_values import embedded, follow_all, unwrap_all
from monitor.decode.values import MAX_ID_LENGTH, MAX_ITEMS, is_blank, is_null
from monitor.events import Ints, Reason, Skip, Stream


class RowSelector:
    """Makes a batch with a row for each of one stream's events, and counts the rest in the `Intake`.

    `fields` are what a source must read, and `item_fields` what is found inside the items.
    """

    def __init__(
        self, section: StreamSection, wanted: Collection[Field], stream: Stream, intake: Intake
    ) -> None:
        self._stream = stream
        self._intake = intake
        where = {Field(path, FieldKind.CATEGORY): set(map(canonical, v)) for path, v in section.where.items()}
        self._item_where = {field: values for field, values in where.items() if names_item(field.path)}
        self._where = {field: values for field, values in where.items() if field not in self._item_where}
        # The null markers that are values of a field, and so do not give way to its next alternative.
        self.meant: dict[Field, Collection[str]] = {
            f: NULL_WORDS for f in wanted if f.kind is FieldKind.CATEGORY
        }
        self.meant |= {field: NULL_WORDS | values for field, values in where.items()}
        self._several = [field for field in wanted if parts(field) != [field]]
        used = [part for field in (*wanted, *self._item_where) for part in parts(field)]
        first = [*self._where]
        self._splitter = None
        if section.items:
            source = Field(section.items, FieldKind.NESTED)
            self._splitter = ItemSplitter(source, used, _unnumbered(section), stream, intake)
            first.append(self._splitter.source)
        used += [part for field in first for part in parts(field)]
        self.fields = [field for field in used if not field.path.startswith(ITEM)]
        self.item_fields = self._splitter.own if self._splitter else []

    def make_items_optional(self) -> None:
        if self._splitter:
            self._splitter.optional = True

    def select(self, batch: RowBatch) -> RowBatch:
        """The result has a column for each wanted field that any row holds."""
        batch = self._filtered(batch, self._where)
        if self._splitter:
            batch = self._splitter.split(self._merged(batch, [self._splitter.source]))
            batch = self._filtered(batch, self._item_where)
        return self._merged(batch, self._several)

    def _filtered(self, batch: RowBatch, where: dict[Field, set[str]]) -> RowBatch:
        batch = self._merged(batch, where)
        for field, wanted in where.items():
            rows = np.flatnonzero(matches(as_coded(batch.columns.get(field), len(batch)), wanted))
            if len(rows) < len(batch):
                self._intake.skipped[self._stream, Skip.FILTERED] += len(batch) - len(rows)
                batch = batch.only(rows)
        return batch

    def _merged(self, batch: RowBatch, fields: Iterable[Field]) -> RowBatch:
        """Adds a column for each field, with each row's first alternative that has a value."""
        added: dict[Field, Column] = {}
        for field in fields:
            found = [batch.columns[part] for part in parts(field) if part in batch.columns]
            if found and field not in batch.columns:
                added[field] = self._first_filled(field, found) if len(found) > 1 else found[0]
        return replace(batch, columns={**batch.columns, **added}) if added else batch

    def _first_filled(self, field: Field, columns: list[Column]) -> list[Any]:
        meant = self.meant.get(field, ())

        def is_missing(value: Any) -> bool:
            return value is None or (is_null(value) and canonical(value) not in meant)

        gives_way = is_no_id if field.kind is FieldKind.ID else is_missing
        first, *others = map(_plain, columns)
        for other in others:
            first = [b if gives_way(a) else a for a, b in zip(first, other, strict=True)]
        return first


def _unnumbered(section: StreamSection) -> set[str]:
    """The paths of the id's parts that no item's position follows."""
    if not isinstance(section, PredictionStream | LabelStream):
        return set()
    plain = set(section.fields.id_paths) - {section.fields.numbered_path}
    return {part for path in plain for part in alternatives(path)}


def parts(field: Field) -> list[Field]:
    return [Field(path, field.kind) for path in alternatives(field.path)]


def _plain(column: Column) -> list[Any]:
    if isinstance(column, Typed) and column.values.dtype.kind == "M":
        column = Typed(column.values.astype("datetime64[ms]").astype(np.str_), column.missing)
    return as_list(column)


class ItemSplitter:
    """Splits messages that hold many events into a row for each. An item inherits its message's fields."""

    def __init__(
        self, source: Field, fields: Collection[Field], unnumbered: set[str], stream: Stream, intake: Intake
    ) -> None:
        self.source = source
        self.optional = False  # if so, a message without the list has lost nothing
        self._unnumbered = unnumbered
        self.own = [field for field in fields if field.path.startswith(ITEM)]
        self._inherited = [field for field in fields if field not in self.own]
        self._stream = stream
        self._intake = intake

    def split(self, batch: RowBatch) -> RowBatch:
        lists = self._lists(batch)
        counts = np.fromiter(map(len, lists), np.int64, len(lists))
        messages = np.repeat(np.arange(len(batch)), counts)
        positions = np.arange(len(messages)) - (np.cumsum(counts) - counts)[messages]
        items = list(chain.from_iterable(lists))
        columns: dict[Field, Column] = {field: _from_items(items, field) for field in self.own}
        for field in self._inherited:
            column = batch.columns.get(field)
            if column is not None:
                numbered = field.kind is FieldKind.ID and field.path not in self._unnumbered
                columns[field] = _from_messages(column, field.kind, len(batch), messages, numbered=numbered)
        return replace(batch, columns=columns, place=batch.place[messages], positions=positions, ids={})

    def _lists(self, batch: RowBatch) -> list[list[Any]]:
        """A message whose items cannot be told apart is rejected as one event."""
        lists, broken = [], []
        for row, value in enumerate(as_list(batch.columns.get(self.source, [None] * len(batch)))):
            try:
                lists.append(as_items(value))
            except BadItems as error:
                lists.append([])
                cause = f"`{self.source.path}` {error.complaint}"
                if self.optional and is_null(value):
                    self._intake.skipped[self._stream, Skip.UNLABELLED] += 1
                else:
                    broken.append(BrokenRow(int(batch.place[row]), error.reason, cause))
        self._intake.reject_broken(self._stream, replace(batch, broken=broken))
        return lists


def _from_items(items: list[Any], field: Field) -> list[Any]:
    path = field.path.removeprefix(ITEM).strip()
    if path:
        return unwrap_all(follow_all(items, path), field.kind)
    if field.kind is FieldKind.NESTED:
        return items
    # Servers write one value a row as [[1], [0]].
    if list in set(map(type, items)):
        items = [item[0] if isinstance(item, list) and len(item) == 1 else item for item in items]
    return unwrap_all(items, field.kind)


def _from_messages(column: Column, kind: FieldKind, size: int, messages: Ints, *, numbered: bool) -> Column:
    if isinstance(column, list):
        # Too long for any field, and it would be copied for every item.
        column = [
            f"{value[:MAX_ID_LENGTH]}..." if isinstance(value, str) and len(value) > MAX_ID_LENGTH else value
            for value in column
        ]
    if numbered:
        return _numbered(column, np.bincount(messages, minlength=size).tolist())
    return take(as_coded(column, size) if kind is FieldKind.CATEGORY else column, messages)


def _numbered(column: Column, counts: list[int]) -> list[Any]:
    """An id for each item. What is no id stays as it is, to be rejected."""
    endings = [item_id("", position) for position in range(max(counts, default=0))]
    ids: list[Any] = []
    for text, value, count in zip(read_ids(column), as_list(column), counts, strict=True):
        if not text:
            ids += [value] * count
        elif type(text) is str:
            ids += [text + ending for ending in endings[:count]]
        else:
            ids += [item_id(text, position) for position in range(count)]
    return ids


class BadItems(Exception):
    def __init__(self, reason: Reason, complaint: str) -> None:
        self.reason, self.complaint = reason, complaint


def as_items(value: Any) -> list[Any]:
    """A list, a tensor's rows or a text's lines. Anything else is one item."""
    if is_blank(value):
        raise BadItems(Reason.MALFORMED, "is missing or empty")
    if type(value) is str:  # not a Number
        value = _from_text(value.rstrip())
    if isinstance(value, dict) and "shape" in value:
        value = _from_tensor(value)
    items = value if isinstance(value, list) else [value]
    _check_count(len(items))
    return items


def _check_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise BadItems(Reason.TOO_LARGE, f"holds over {MAX_ITEMS:,} items")


def _from_text(text: str) -> Any:
    if _is_json(text):
        parsed = embedded(text)
        if parsed is not None:
            return parsed
        # A document cut short must not be read as lines, whose positions would mean nothing.
        if embedded(text.partition("\n")[0]) is None:
            raise BadItems(Reason.MALFORMED, "is text that is not valid JSON")
    _check_count(text.count("\n") + 1)
    return [_from_line(line.strip()) for line in text.split("\n")]


def _from_line(line: str) -> Any:
    if _is_json(line):
        return embedded(line)
    try:
        return next(csv.reader([line], skipinitialspace=True, strict=True)) or None
    except csv.Error:
        return None


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("[", "{"))


def _from_tensor(tensor: dict[str, Any]) -> Any:
    """The Open Inference Protocol keeps a tensor's cells in `data`, and Seldon in `values`, row after row."""
    shape, cells = tensor["shape"], tensor.get("data", tensor.get("values"))
    if not isinstance(cells, list):
        return tensor
    if isinstance(shape, list) and len(shape) in (1, 2) and all(type(n) is int and n >= 0 for n in shape):
        count, width = shape[0], shape[1] if len(shape) == 2 else 1
        _check_count(count)
        if len(cells) == count and (width == 1 or all(isinstance(cell, list) for cell in cells)):
            return cells
        if width and len(cells) == count * width:  # or a few bytes would make thousands of empty rows
            return [cells[row * width : (row + 1) * width] for row in range(count)]
    raise BadItems(Reason.MALFORMED, "is a tensor whose `shape` is not the rows and columns of its data")
