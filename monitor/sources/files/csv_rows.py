"""CSV. Every cell stays text, so that ids and class names are never retyped.

pyarrow and DuckDB parse several times as fast, but both silently drop the rows between two stray quotes,
and give wrong line numbers after a cell of two lines.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from monitor.decode.columns import BrokenRow, Column, Field, RowBatch
from monitor.decode.json_rows import TOO_LARGE
from monitor.decode.json_values import follow_all, splits, unwrap_all
from monitor.decode.values import MAX_COLUMNS, MAX_RECORD_BYTES, encodable
from monitor.events import Reason
from monitor.sources.files.reading import FileFault, ReadSizes, fold, line_batches, locate

MAX_ROW_LINES = 10_000
_PLAIN_LINES = 512  # parsed at a time, so that their cells are still in the processor's cache when sorted
_BAD_QUOTE = "a quote is not closed, or has text after it"
# What database shells print around their rows.
_RULER_OR_FOOTER = re.compile(r"[+|: ]*--[-+|:,; \t]*|\(\d+ rows?(?: affected)?\)\s*")

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
_MAX_TITLE_SIZE = 1 << 20
_QUOTED_AND_SPACED = re.compile(r'"[^"]*"(?: "[^"]*")+')  # R's default


class CsvHeader(NamedTuple):
    line: int
    separator: str
    names: list[str]
    row_names: bool = False  # each row starts with a cell that has no name
    trailing: bool = False  # each row ends with a separator


def read_csv(blocks: Iterable[str], fields: Collection[Field], sizes: ReadSizes) -> Iterator[RowBatch]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    parser = None
    lines: list[str] = []
    for more, last in line_batches(blocks, lambda text: text.split("\n"), sizes):
        lines += more
        if parser is None:
            header = _find_header(lines, fields)
            parser = _CsvParser(header, fields)
            del lines[: header.line]
            if lines and _RULER_OR_FOOTER.fullmatch(lines[0]):
                lines[0] = ""
        yield parser.consume(lines, last=last)


class _CsvParser:
    def __init__(self, header: CsvHeader, fields: Collection[Field]) -> None:
        self._header = header
        self._width = len(header.names) + header.row_names + header.trailing
        self._located = locate(fields, [""] * header.row_names + header.names)
        self._used = sorted({position for position, _ in self._located.values()})
        self._next_line = header.line + 1

    def consume(self, lines: list[str], *, last: bool) -> RowBatch:
        """Takes whole rows off the front of `lines`, leaving one that may go on in the next batch."""
        cells, plain = self._plain_start(lines)
        rows, starts, broken, consumed = self._split(lines, plain, last)
        if not all(map(str.isascii, lines[plain:])):
            rows, starts = _without_stray_bytes(rows, starts, broken)
        for number, column in enumerate(cells.values()):
            column += map(str.strip, map(itemgetter(number), rows))
        columns: dict[Field, Column] = {
            field: unwrap_all(follow_all(cells[at], rest), field.kind) if rest else cells[at]
            for field, (at, rest) in self._located.items()
        }
        first = self._next_line
        self._next_line += consumed
        del lines[:consumed]
        placed = [row._replace(place=row.place + first) for row in sorted(broken)]
        places = np.concatenate([np.arange(plain), np.array(starts, np.int64)]) + first
        return RowBatch(columns, places, "line {}".format, placed, names=self._header.names)

    def _plain_start(self, lines: list[str]) -> tuple[dict[int, list[str]], int]:
        """The used columns of the lines at the start that are each one sound row, and their number."""
        cells: dict[int, list[str]] = {at: [] for at in self._used}
        for start in range(0, len(lines), _PLAIN_LINES):
            rows = self._plain_rows(lines[start : start + _PLAIN_LINES])
            columns = [list(map(str.strip, map(itemgetter(at), rows))) for at in self._used]
            if not (rows and any(map(all, columns))):  # with no full column, some row may be blank
                return cells, start
            for column, more in zip(cells.values(), columns, strict=True):
                column += more
        return cells, len(lines)

    def _plain_rows(self, lines: list[str]) -> list[list[str]]:
        """A row for each line, from one call. Empty if any line needs the care of `_split`."""
        text = "".join(lines)
        if len(text) > MAX_RECORD_BYTES or not (text.isascii() or encodable(text) == text):
            return []
        try:
            rows = list(self._reader(lines))
        except csv.Error:
            return []
        if len(rows) != len(lines) or set(map(len, rows)) != {self._width} or self._header.names in rows:
            return []
        return [] if self._header.trailing and any(map(itemgetter(-1), rows)) else rows

    def _reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self._header.separator, skipinitialspace=True, strict=True)

    def _split(
        self, lines: list[str], start: int, last: bool
    ) -> tuple[list[Any], list[int], list[BrokenRow], int]:
        """After a broken row, reading resumes on that row's second line, so that it swallows nothing."""
        rows: list[Any] = []
        starts: list[int] = []
        broken: list[BrokenRow] = []
        names, trailing, width = self._header.names, self._header.trailing, self._width
        used_cells = itemgetter(*self._used, 0, 0)  # always a tuple
        escaped = -1  # the start of a row that is being read again, with backslashes as escapes

        def feed(begin: int) -> Iterator[str]:
            for at in range(begin, len(lines)):
                if at - start >= MAX_ROW_LINES or len(lines[at]) > MAX_RECORD_BYTES:
                    raise csv.Error
                yield (_doubled_quotes(lines[at]) if start == escaped else lines[at]) + "\n"
            if start < len(lines) and not last:
                raise EOFError

        while start < len(lines):
            begin = start
            reader = self._reader(feed(begin))
            cause = _BAD_QUOTE
            try:
                for row in reader:
                    end = begin + reader.line_num
                    if end - start > 1 and (len(row) != width or self._are_rows(lines[start:end])):
                        break
                    if row != names and "".join(row).strip():
                        if len(row) != width or (trailing and row[-1]):
                            cause = f"the row has {len(row)} cells, but the header has {len(names)}"
                            cause += " and the first rows have one more" * (width > len(names))
                            break
                        rows.append(used_cells(row))
                        starts.append(start)
                    start = end
            except EOFError:
                break
            except csv.Error:
                pass
            if start != escaped and any('\\"' in line for line in lines[start : begin + reader.line_num]):
                escaped = start
            elif start < len(lines):
                overlong = len(lines[start]) > MAX_RECORD_BYTES
                if not _RULER_OR_FOOTER.fullmatch(lines[start]):
                    broken.append(BrokenRow(start, *(TOO_LARGE if overlong else (Reason.MALFORMED, cause))))
                start += 1
        return rows, starts, broken, start

    def _are_rows(self, lines: list[str]) -> bool:
        """Two stray quotes make one valid cell of all the rows between them."""
        return all(line.count(self._header.separator) == self._width - 1 for line in lines)


def _without_stray_bytes(
    rows: list[Any], starts: list[int], broken: list[BrokenRow]
) -> tuple[list[Any], list[int]]:
    sound = []
    for at, row in enumerate(rows):
        text = "".join(row[:-2])
        if text.isascii() or encodable(text) == text:
            sound.append(at)
        else:
            broken.append(BrokenRow(starts[at], Reason.MALFORMED, "not UTF-8 text; save the file as UTF-8"))
    return [rows[at] for at in sound], [starts[at] for at in sound]


def _find_header(lines: Sequence[str], fields: Collection[Field]) -> CsvHeader:
    """The first line that names the most fields; failing that, the first with the most cells."""
    wanted = {fold(key) for field in fields for key, _ in splits(field.path)}
    candidates: dict[tuple[int, int, int], CsvHeader] = {}
    size = 0
    for number, line in enumerate(lines[:MAX_TITLE_LINES], 1):
        if len(line) > MAX_RECORD_BYTES or max(map(line.count, SEPARATORS)) >= MAX_COLUMNS:
            if any(named for named, _, _ in candidates):
                break
            raise FileFault(f"line {number} has over {MAX_COLUMNS:,} columns or {MAX_RECORD_BYTES >> 20} MiB")
        for separator in " " if _QUOTED_AND_SPACED.fullmatch(line) else SEPARATORS:
            names = _cells(line, separator)
            filled = [fold(name) for name in names if name.strip()]
            if filled:
                named = len(wanted.intersection(filled))
                rank = (named, -number, len(filled)) if named else (0, len(filled), -number)
                candidates.setdefault(rank, CsvHeader(number, separator, names))
        size += len(line)
        if size > _MAX_TITLE_SIZE:
            break
    if not candidates:
        raise FileFault(f"no header in the first {MAX_TITLE_LINES} lines")
    header = candidates[max(candidates)]
    return _with_extra_cell(header, lines[header.line : header.line + MAX_TITLE_LINES])


def _with_extra_cell(header: CsvHeader, lines: Sequence[str]) -> CsvHeader:
    """Where the first rows have one cell too many and nothing shows which, they are left to be rejected."""
    # A quote after a backslash may end a cell early, so such a line shows nothing.
    lines = [line for line in lines if '\\"' not in line] or list(map(_doubled_quotes, lines))
    extra = [len(_cells(line, header.separator)) - len(header.names) for line in lines]
    wide = [line for line, count in zip(lines, extra, strict=True) if count == 1]
    if len(wide) <= extra.count(0):
        return header
    if all(line.rstrip(" ").endswith(header.separator) for line in wide):
        return header._replace(trailing=True)
    firsts = {line.partition(header.separator)[0] for line in wide}
    named = len(firsts) == len(wide) and all(cell.isdecimal() or cell.startswith('"') for cell in firsts)
    decimal_commas = header.separator == "," and all(re.search(r",[01],\d", line) for line in wide)
    return header._replace(row_names=named and not decimal_commas)


def _doubled_quotes(line: str) -> str:
    """Other backslashes stay, so that the null marker `\\N` does not become `N`."""
    return "\\".join(part.replace('\\"', '""') for part in line.split("\\\\"))


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
