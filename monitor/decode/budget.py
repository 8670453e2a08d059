"""Bounds the memory that records will take once decoded and joined, and cuts them into pieces that fit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.config import TaskConfig
from monitor.config.streams import LabelStream, PredictionStream, alternatives, names_message
from monitor.decode.columns import Field, FieldKind, RowBatch, as_list
from monitor.decode.values import MAX_ID_LENGTH, MAX_ITEMS
from monitor.events import Ints, Partition, Records
from monitor.packed import Packed

PIECE_BYTES = 128 << 20
ENCODED_PIECE_BYTES = 2 << 20  # Avro and Protobuf grow several times over once they are read
ROW_BYTES = 450  # an event's row, with its share of what decoding and joining make on the way
VALUE_BYTES = 130  # a parsed JSON value
_PRINTED_BYTES = 32  # for each byte of a list of classes, which NumPy prints with no commas
_ID_COPIES = 4  # of a message's id, for each item

# One of these comes before each value but the first. A backslash may spell any of them, or a line's end.
_MARKS = b",[{\\\n"
_NOT_MARKS = bytes(set(range(256)) - set(_MARKS))
_BLOCK_BYTES = 1 << 17  # small enough to stay in the processor's cache


Section = PredictionStream | LabelStream


class Budget:
    """What records cost at most when these sections of the config read them. Nothing is parsed to tell."""

    def __init__(self, config: TaskConfig, sections: Sequence[Section]) -> None:
        self._event_bytes = ROW_BYTES * (len(config.label_space.listed) if config.multilabel else 1)
        self._plain = sum(not section.items for section in sections)
        self._lists = [section.items for section in sections if section.items]
        inherited = (sum(map(names_message, section.fields.id_paths)) for section in _sections(config))
        self._id_copies = _ID_COPIES * max(inherited)
        self._text_bytes = _PRINTED_BYTES * config.multilabel
        self._a_row_each = not (self._lists or config.multilabel)
        self.terms = (self._event_bytes, self._plain, len(self._lists), self._id_copies, self._text_bytes)

    @staticmethod
    def of_topic(config: TaskConfig, topic: str) -> "Budget":
        return Budget(config, [s for s in _sections(config) if topic in s.topic])

    def total(self, records: Records) -> int:
        """The sum of `costs`, which for records of one event each takes no look at each record."""
        if not self._a_row_each:
            return int(self.costs(records).sum())
        size = len(records.values)
        envelope = [*(records.keys or ()), *(value for row in records.headers or () for _, value in row)]
        values = _count_marks(Packed.of(records.values).data) + _count_marks(b"".join(filter(None, envelope)))
        return values * VALUE_BYTES + size * self._plain * self._event_bytes

    def costs(self, records: Records) -> Ints:
        texts = _whole(records)
        values = _values_in_each(texts)
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        parsed = values * VALUE_BYTES + lengths * self._text_bytes
        return parsed + self._rows_cost([values] * len(self._lists), lengths)

    def cut_batch(self, batch: RowBatch) -> Iterator[RowBatch]:
        """Pieces of a file's rows, which are already parsed but for any text that holds items."""
        if self._a_row_each or not len(batch):
            yield batch
            return
        values = [_values_at(batch, path) for path in self._lists]
        costs = sum(values) * VALUE_BYTES + self._rows_cost(values, np.full(len(batch), MAX_ID_LENGTH))
        yield from (batch.only(np.arange(span.start, span.stop)) for span in spans(costs, PIECE_BYTES))

    def _rows_cost(self, values: Sequence[Ints], lengths: Ints) -> Ints:
        """A list has no more items than values, and an id is no longer than its message."""
        item_bytes = self._event_bytes + self._id_copies * np.minimum(lengths, MAX_ID_LENGTH)
        items = sum(np.minimum(each, MAX_ITEMS) for each in values)
        costs: Ints = self._plain * self._event_bytes + items * item_bytes
        return costs


def _sections(config: TaskConfig) -> list[Section]:
    return [config.predictions, *config.label_sources]


class Piece(NamedTuple):
    records: Sequence[Records]
    unread: dict[Partition, Sequence[int]]  # the offsets that later pieces hold


def pieces_to_decode(
    batch: Sequence[Records], config: TaskConfig, limit: int = PIECE_BYTES
) -> Iterable[Piece]:
    budgets = [(Budget.of_topic(config, records.partition.topic), records) for records in batch]
    if sum(budget.total(records) for budget, records in budgets) <= limit:
        return [Piece(batch, {})]
    return _cut(batch, [budget.costs(records) for budget, records in budgets], limit)


def pieces_to_share(batch: Sequence[Records], tasks: Sequence[Mapping[str, Budget]]) -> Iterable[Piece]:
    """Pieces that fit each task, given its budget for each of its topics."""
    topics = {records.partition.topic for records in batch}
    budgets = {
        topic: {own[topic].terms: own[topic] for own in tasks if topic in own}.values() for topic in topics
    }
    batch = [records for records in batch if budgets[records.partition.topic]]
    each = [(budgets[records.partition.topic], records) for records in batch]
    if sum(max(budget.total(records) for budget in own) for own, records in each) <= PIECE_BYTES:
        return [Piece(batch, {})]
    costs = [np.maximum.reduce([budget.costs(records) for budget in own]) for own, records in each]
    return _cut(batch, costs, PIECE_BYTES)


def pieces_to_transcode(batch: Sequence[Records]) -> Iterable[Piece]:
    sizes = [np.maximum(Packed.of(records.values).lengths, 0) for records in batch]
    if sum(each.sum() for each in sizes) <= ENCODED_PIECE_BYTES:
        return [Piece(batch, {})]
    return _cut(batch, sizes, ENCODED_PIECE_BYTES)


def _cut(batch: Sequence[Records], costs: Sequence[Ints], limit: int) -> Iterator[Piece]:
    """Takes the partitions one after another, so each piece could have been a smaller fetch."""
    for span in spans(np.concatenate(costs), limit):
        taken, unread, first = [], {}, 0
        for records in batch:
            start, stop, size = max(span.start - first, 0), max(span.stop - first, 0), len(records.values)
            if start < min(stop, size):
                taken.append(records.only(slice(start, stop)))
            if stop < size:
                unread[records.partition] = records.offsets[stop:]
            first += size
        yield Piece(taken, unread)


def spans(costs: Ints, limit: int) -> Iterator[slice]:
    """Consecutive stretches that each cost at most `limit`, or else are one record."""
    spent, start = np.concatenate([[0], np.cumsum(costs)]), 0
    while start < len(costs):
        stop = max(start + 1, int(spent.searchsorted(spent[start] + limit, side="right")) - 1)
        yield slice(start, stop)
        start = stop


def parseable(lines: list[bytes]) -> list[list[bytes]]:
    """The lines, in parts whose parsed values fit the budget. There is at least one part."""
    most = PIECE_BYTES // VALUE_BYTES
    if len(lines) + _count_marks(b"".join(lines)) <= most:
        return [lines]
    return [lines[span] for span in spans(_values_in_each(lines), most)]


def _whole(records: Records) -> list[bytes]:
    """Each record with its key and headers, if fields are read from those."""
    texts = [value or b"" for value in records.values]
    if records.keys:
        texts = [text + (key or b"") for text, key in zip(texts, records.keys, strict=True)]
    if records.headers:
        rows = zip(texts, records.headers, strict=True)
        texts = [b"".join([text, *(value or b"" for _, value in row)]) for text, row in rows]
    return texts


def _values_in_each(texts: Sequence[bytes]) -> Ints:
    return np.fromiter((len(text.translate(None, _NOT_MARKS)) + 1 for text in texts), np.int64, len(texts))


def _count_marks(text: bytes) -> int:
    data = np.frombuffer(text, np.uint8)
    blocks = (data[start : start + _BLOCK_BYTES] for start in range(0, len(data), _BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == mark)) for block in blocks for mark in _MARKS)


def _values_at(batch: RowBatch, path: str) -> Ints:
    values = np.ones(len(batch), np.int64)
    for part in alternatives(path):
        if (column := batch.columns.get(Field(part, FieldKind.NESTED))) is not None:
            values += np.fromiter(map(_values_in, as_list(column)), np.int64, len(batch))
    return values


def _values_in(value: Any) -> int:
    if isinstance(value, str):
        return sum(map(value.count, _MARKS.decode()))
    if isinstance(value, dict):  # a tensor's cells are one level down
        return sum(len(inner) for inner in value.values() if isinstance(inner, list))
    return len(value) if isinstance(value, list) else 0
