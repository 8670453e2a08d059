"""JSON files: a record on each line, records one after another, or a whole table in one object."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from monitor.decode.budget import parseable
from monitor.decode.columns import Column, Field, FieldKind, RowBatch, pick
from monitor.decode.json_rows import TOO_LARGE, JsonRows, parse_object
from monitor.decode.json_values import LENIENT_JSON, embedded, follow_all, splits, unwrap_all
from monitor.decode.values import MAX_RECORD_BYTES
from monitor.sources.files.reading import FileFault, ReadSizes, as_bytes, line_batches

_SAMPLED_RECORDS = 20
_RECORD_START = re.compile(r"[^\s,\[\]]")

_TOO_LARGE_A_TABLE = (
    f"{TOO_LARGE[1]}; if it is a whole table in one JSON object, write an object for each row, "
    "as pandas does with `orient='records'`"
)


def read_json(
    blocks: Iterable[str], fields: Collection[Field], sizes: ReadSizes, *, by_line: bool
) -> Iterator[RowBatch]:
    parser = JsonRows(fields)
    start = 1
    describe = ("line {}" if by_line else "record {}").format
    texts = line_batches(blocks, _split_lines, sizes) if by_line else _records(blocks, sizes)
    for lines, last in _within_budget(texts):
        filled = np.flatnonzero(np.fromiter(map(bytes.strip, lines), np.bool_, len(lines)))
        records = lines if len(filled) == len(lines) else pick(lines, filled)
        is_only_record = start == 1 and last and len(records) == 1
        table = _read_table(records[0], fields) if is_only_record else None
        if table is not None:
            yield table
            return
        batch = parser.parse(records, filled + start, describe)
        start += len(lines)
        names = _keys(records[:_SAMPLED_RECORDS])
        nulls = {f: [None] * len(batch) for f in fields if f.path in names and f not in batch.columns}
        yield replace(batch, columns={**batch.columns, **nulls}, names=names, settled=last)


def _split_lines(text: str) -> list[bytes]:
    return as_bytes(text).split(b"\n")


def _within_budget(batches: Iterable[tuple[list[bytes], bool]]) -> Iterator[tuple[list[bytes], bool]]:
    for lines, last in batches:
        parts = parseable(lines)
        yield from ((part, last and part is parts[-1]) for part in parts)


def _records(blocks: Iterable[str], sizes: ReadSizes) -> Iterator[tuple[list[bytes], bool]]:
    """A fault ends the file, since nothing shows where the next record starts."""
    records: list[bytes] = []
    text, line, size = "", 1, 0
    unparsed = 0
    for block in chain(blocks, [None]):
        text += block or ""
        if block is not None and len(text) < min(2 * unparsed, MAX_RECORD_BYTES):
            continue  # a long record is not parsed again for every block
        at = _next_record(text, 0)
        while at < len(text):
            try:
                end = LENIENT_JSON.raw_decode(text, at)[1]
            except (ValueError, RecursionError) as error:
                if block is not None and len(text) - at <= MAX_RECORD_BYTES:
                    break  # the next block may complete it
                raise FileFault(_fault(error, text, at, line)) from None
            records.append(as_bytes(text[at:end]))
            at = _next_record(text, end)
        text, line, size = text[at:], line + text.count("\n", 0, at), size + at
        unparsed = len(text)
        if block is None or len(records) >= sizes.batch_rows or size >= sizes.batch_bytes:
            yield records, block is None
            records, size = [], 0


def _next_record(text: str, at: int) -> int:
    start = _RECORD_START.search(text, at)
    return start.start() if start else len(text)


def _fault(error: Exception, text: str, start: int, first_line: int) -> str:
    line = first_line + text.count("\n", 0, start)
    if not isinstance(error, json.JSONDecodeError):
        return f"the record at line {line} is nested too deeply, or has too long a number"
    at_end = error.pos > len(text) - len("-Infinity") or error.msg.startswith("Unterminated")
    if at_end and len(text) - start > MAX_RECORD_BYTES:
        return f"at line {line}, {_TOO_LARGE_A_TABLE}"
    return f"not valid JSON: {error.msg.removesuffix(' at')} at line {first_line + error.lineno - 1}"


def _keys(records: list[bytes]) -> list[str]:
    keys: dict[str, object] = {}
    for record in records:
        try:
            keys |= parse_object(record)
        except (ValueError, RecursionError):
            continue
    return list(keys)


def _read_table(record: bytes, fields: Collection[Field]) -> RowBatch | None:
    """A whole table in one object, as pandas' `to_json` writes it. None for an ordinary record."""
    if len(record) > MAX_RECORD_BYTES:
        raise FileFault(_TOO_LARGE_A_TABLE)
    try:
        rows = _rows(embedded(record.decode()), fields)
        names = list({name: None for row in rows for name in row.keys()})  # noqa: SIM118
    except (AttributeError, TypeError, ValueError):  # some part lacks the layout's shape
        return None
    columns: dict[Field, Column] = {}
    for field in fields:
        values = unwrap_all(follow_all(rows, field.path), field.kind)
        if field.path in names or values.count(None) < len(values):
            columns[field] = values
    return RowBatch(columns, np.arange(len(rows)) + 1, "row {}".format, names=names) if columns else None


def _rows(body: dict[str, Any], fields: Collection[Field]) -> list[dict[str, Any]]:
    parts = list(body.values())
    if any(field.path in body for field in fields if field.kind is not FieldKind.NESTED):  # by column
        if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
            return [{"index": key} | {name: body[name][key] for name in body} for key in parts[0]]
        if all(isinstance(part, list) for part in parts):
            return [dict(zip(body, row, strict=True)) for row in zip(*parts, strict=True)]
    if any(key in body for field in fields for key, _ in splits(field.path)):
        return []
    if "columns" in body and "data" in body:
        return [dict(zip(map(str, body["columns"]), row, strict=True)) for row in body["data"]]
    if all(isinstance(part, dict) for part in parts):
        return [{"index": key} | row for key, row in body.items()]
    [rows] = (part for part in parts if isinstance(part, list) and part)
    return rows
