"""CSV that is safe to open in a spreadsheet, written a table at a time."""

from collections.abc import Iterable
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from monitor.decode.ids import FORMULA

_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
_NEEDS_QUOTES = r'[",;\t\r\n]|^ | $'  # a spreadsheet may also split at a semicolon or a tab
_TEXT = pa.large_string()
_ROWS_AT_ONCE = 1 << 13  # their text is copied several times


def write_csv(file: BinaryIO, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """In UTF-8, with a header. A null is an empty cell, and times are ISO 8601 in UTC.

    Text that a spreadsheet would take for a formula gets an apostrophe before it, unless it is a number.
    """
    _write_rows(file, [pa.array([name]) for name in schema.names])
    for table in tables:
        for batch in table.to_batches(_ROWS_AT_ONCE):
            _write_rows(file, batch.columns)


def _write_rows(file: BinaryIO, columns: list[pa.Array]) -> None:
    rows = _joined(*(_cells(column).fill_null("") for column in columns), between=",")
    lines = pa.LargeListArray.from_arrays([0, len(rows)], _joined(rows, "\n"))
    file.write(pc.binary_join(lines, pa.scalar("", _TEXT))[0].as_buffer())


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _cells(column.dictionary).take(column.indices)
    if pa.types.is_timestamp(column.type):
        in_utc = column.cast(pa.timestamp(column.type.unit)).cast(_TEXT)
        return _joined(pc.replace_substring(in_utc, " ", "T"), "Z")
    text = column.cast(_TEXT)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return text
    formula = pc.match_substring_regex(text, f"^{FORMULA}")
    if formula.true_count:
        formula = pc.and_not(formula, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(formula, _joined("'", text), text)
    quoted = pc.match_substring_regex(text, _NEEDS_QUOTES)
    if quoted.true_count:
        text = pc.if_else(quoted, _joined('"', pc.replace_substring(text, '"', '""'), '"'), text)
    return text


def _joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    texts = (pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, between))
    return pc.binary_join_element_wise(*texts)
