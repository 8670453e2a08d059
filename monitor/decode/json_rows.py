"""JSON records to columns, parsing only the fields that are needed.

pyarrow's reader takes twice as long as msgspec here, and refuses a field whose type varies, as a label's may.
"""

import json
import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import webencodings
from msgspec.structs import astuple

from monitor.decode.columns import BrokenRow, Column, Field, FieldKind, RowBatch
from monitor.decode.json_values import (
    CONNECT_DECIMAL,
    LENIENT_JSON,
    PAYLOAD,
    SHALLOW_BYTES,
    DecimalField,
    coalesce,
    decode_decimals,
    embedded,
    envelope_decimals,
    open_envelope,
    splits,
    too_deep,
    unwrap_all,
)
from monitor.decode.values import MAX_DEPTH, MAX_RECORD_BYTES, Number
from monitor.events import Ints, Mask, Reason
from monitor.packed import Packed

# Declaring `float` keeps these clear of the hook that preserves a number's text.
_PLAIN: dict[FieldKind, Any] = {
    FieldKind.SCORE: float | str | None,
    FieldKind.TIME: int | float | str | None,
    **dict.fromkeys([FieldKind.ID, FieldKind.CATEGORY], str | int | bool | None),
}
_WRAPPED = {kind: _PLAIN[kind] | dict[str, Any] | list[Any] for kind in (FieldKind.SCORE, FieldKind.TIME)}
_BLOCK = 512  # records parsed at a time, so that they are still in the processor's cache when taken apart
_UNFIT_FOR_STRUCT = re.compile(r'["\\\x00-\x1f]')


_Fault = tuple[Reason, str]
TOO_LARGE = Reason.TOO_LARGE, f"the record is over {MAX_RECORD_BYTES >> 20} MiB"
_TOO_DEEP = Reason.TOO_LARGE, f"the record is nested over {MAX_DEPTH} levels deep"


class JsonRows:
    """Parses records into columns. What a record holds never raises: it gives a row, or a `BrokenRow`.

    It expects plain values until a record has others, so that no time goes on looking for wrapped ones.
    """

    def __init__(self, fields: Collection[Field]) -> None:
        self._starts = {field: list(splits(field.path)) for field in fields}
        self._expect(_PLAIN)

    def _expect(self, types_by_kind: dict[FieldKind, Any]) -> None:
        self._plain = types_by_kind is _PLAIN
        types: dict[str, Any] = {}
        for field, starts in self._starts.items():
            for key, rest in starts:
                wanted = Any if rest else types_by_kind.get(field.kind, Any)
                types[key] = wanted if types.get(key, wanted) == wanted else Any
        self._untyped = {key for key, wanted in types.items() if wanted is Any}
        self._slots = {key: f"f{number}" for number, key in enumerate(types)}
        fit = not any(map(_UNFIT_FOR_STRUCT.search, types))
        self._row = msgspec.defstruct(
            "Row",
            [(slot, types[key], None) for key, slot in self._slots.items()],
            rename={slot: key for key, slot in self._slots.items()} if fit else None,
            gc=False,
        )
        self._decoder = msgspec.json.Decoder(self._row, float_hook=Number) if fit else None

    def parse(self, values: Sequence[bytes | None], places: Ints, describe: Callable[[int], str]) -> RowBatch:
        """`places` has a place for each record."""
        cells: dict[str, list[Any]] = {key: [] for key in self._slots}
        faults: dict[int, _Fault] = {}
        records = Packed.of(values)
        plain = _plain_objects(records)
        for start in range(0, len(records), _BLOCK):
            span = slice(start, min(start + _BLOCK, len(records)))
            rows = self._together(records, span) if plain[span].all() else []
            failed: dict[int, _Fault] = {}
            if not rows:
                rows, failed = self._one_by_one(records[span])
            if PAYLOAD in self._slots:
                self._open_envelopes(rows, records[span], failed)
            faults |= {start + position: fault for position, fault in failed.items()}
            _append_rows(list(cells.values()), rows)
        columns: dict[Field, Column] = {}
        for field, starts in self._starts.items():
            column = coalesce([(cells[key], rest) for key, rest in starts])
            if column is not None:
                bare = self._plain and starts[-1][0] not in self._untyped
                columns[field] = column if bare else unwrap_all(column, field.kind)
        broken = [BrokenRow(int(places[position]), *fault) for position, fault in faults.items()]

        def text_at(place: int) -> bytes:
            return records[int(places.searchsorted(place))] or b""

        kept = np.delete(places, list(faults)) if faults else places
        return RowBatch(columns, kept, describe, broken, text_at=text_at)

    def _open_envelopes(self, rows: list[Any], records: Packed, failed: Collection[int]) -> None:
        slot = self._slots[PAYLOAD]
        if any(map(attrgetter(slot), rows)) and _NAMES_DECIMAL in records.data:
            parsed = (record or b"" for position, record in enumerate(records) if position not in failed)
            for row, record in zip(rows, parsed, strict=True):
                setattr(row, slot, _with_decimals(getattr(row, slot), record))

    def _together(self, records: Packed, span: slice) -> list[Any]:
        """The rows of plain objects, from one call. Empty unless each record is one sound document."""
        text = memoryview(records.data)[records.bounds[span.start] : records.bounds[span.stop]]
        try:
            rows = self._decoder.decode_lines(text) if self._decoder else []
        except (ValueError, RecursionError):
            return []
        return rows if len(rows) == span.stop - span.start else []

    def _one_by_one(self, packed: Packed) -> tuple[list[Any], dict[int, _Fault]]:
        """The rows, and the fault of each record that gave none, by its position."""
        rows: list[Any] = []
        failed: dict[int, _Fault] = {}
        refused = _past_limits(packed)
        records = [record or b"" for record in packed]
        for position in refused:
            records[position] = b""
        remaining = iter(records)
        while True:
            try:
                # On an error, the rows so far are kept and the iterator stands after the culprit.
                rows.extend(map(self._decoder.decode if self._decoder else self._lenient, remaining))
                return rows, failed
            except (ValueError, RecursionError):
                position = len(rows) + len(failed)
            try:
                rows.append(self._lenient(records[position]))
            except RecursionError:
                failed[position] = _TOO_DEEP
            except ValueError as error:
                failed[position] = refused.get(position) or (
                    Reason.MALFORMED,
                    _cause(records[position], error),
                )

    def _lenient(self, record: bytes) -> Any:
        body = parse_object(record)
        if self._plain:
            self._expect(_WRAPPED)
        return self._row(*map(body.get, self._slots))


def _append_rows(columns: list[list[Any]], rows: list[Any]) -> None:
    """Slices of one flat list take half the time of `attrgetter`."""
    flat: list[Any] = []
    for cells in map(astuple, rows):
        flat += cells
    for number, column in enumerate(columns):
        column += flat[number :: len(columns)]


class _Envelope(msgspec.Struct):
    schema: msgspec.Raw


_ENVELOPE = msgspec.json.Decoder(_Envelope)
_NAMES_DECIMAL = CONNECT_DECIMAL.encode()
_MAX_CACHED_SCHEMA_BYTES = 1 << 17


def _with_decimals(payload: Any, record: bytes) -> Any:
    """As `open_envelope`, but a schema, which is most of each record, is parsed only once."""
    if _NAMES_DECIMAL not in record:
        return payload
    try:
        schema = bytes(_ENVELOPE.decode(record).schema)
    except ValueError:  # it has none, or it went through `parse_object`
        return payload
    find = _decimals_in if len(schema) <= _MAX_CACHED_SCHEMA_BYTES else _decimals_in.__wrapped__
    return decode_decimals(payload, find(schema))


@lru_cache(maxsize=16)
def _decimals_in(schema: bytes) -> list[DecimalField]:
    return list(envelope_decimals(embedded(schema.decode(errors="replace"))))


def parse_object(record: bytes) -> dict[str, Any]:
    text, _ = webencodings.decode(record, "utf-8", "strict")
    body = LENIENT_JSON.decode(text.rstrip().removesuffix(","))  # as lines copied out of an array end
    if type(body) is str:  # encoded twice
        body = embedded(body)
    if not isinstance(body, dict):
        raise ValueError(f"the record is {'a list, ' * isinstance(body, list)}not a JSON object")
    open_envelope(body)
    return body


def _plain_objects(records: Packed) -> Mask:
    """The records within limits that start and end with a brace.

    JSON allows no newline between `}` and `{` inside a document, so none can run on into the next record.
    """
    data, bounds = np.frombuffer(records.data, np.uint8), records.bounds
    plain: Mask = (data[bounds[:-1]] == ord("{")) & (data[bounds[1:] - 2] == ord("}"))
    if records.lengths.max(initial=0) > SHALLOW_BYTES:
        for start in range(0, len(records), _BLOCK):
            plain[start + _maybe_past_limits(records[start : start + _BLOCK])] = False
    return plain


def _past_limits(records: Packed) -> dict[int, _Fault]:
    refused = {}
    for position in _maybe_past_limits(records).tolist():
        if records.lengths[position] > MAX_RECORD_BYTES:
            refused[position] = TOO_LARGE
        elif too_deep(records[position] or b""):
            refused[position] = _TOO_DEEP
    return refused


def _cause(record: bytes, error: ValueError) -> str:
    if record.startswith(b"\0"):
        return "not JSON: it starts with a zero byte, as Schema Registry records do"
    if isinstance(error, UnicodeDecodeError):
        return f"not UTF-8 text, at byte {error.start}"
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    return str(error)


def _maybe_past_limits(records: Packed) -> Ints:
    """The positions of the few records that could be too long or too deep."""
    found = records.lengths > SHALLOW_BYTES
    if found.any():
        # `[` and `{` differ in one bit.
        openers = np.flatnonzero(np.frombuffer(records.data, np.uint8) | 0x20 == ord("{"))
        counts = np.diff(np.searchsorted(openers, records.bounds))
        found = (counts > MAX_DEPTH) | (records.lengths > MAX_RECORD_BYTES)
    return np.flatnonzero(found)
