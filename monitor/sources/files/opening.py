"""Opens a file, a folder of parts, a glob or a table in memory, and tells its format."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Generator, Iterator, Sized
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np
from xopen import xopen

from monitor.decode.columns import Field, RowBatch
from monitor.decode.json_values import follow_all
from monitor.errors import InputError
from monitor.sources.files.csv_rows import read_csv
from monitor.sources.files.json_records import read_json
from monitor.sources.files.reading import DEFAULT_SIZES, FileFault, ReadSizes, locate, text_blocks

STANDARD_INPUT = Path("-")

_PARQUET = b"PAR1"
_ARCHIVES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON_LINE = re.compile(r'(?:.*\n){0,3}?\s*\{\s*(?:"|\}(?![,;\t|]))|"\{\\"')  # `{},` starts a CSV row
_JSON_DOCUMENT = re.compile(r'\s*(?:\[\s*(?:[{\]]|"\{)|\{ *\n\s*"|\{".*(?:[,{] *\n[ \t]+"|\[ *\n[ \t]+\{))')

_NOT_DATA = re.compile(r"\..*|_[^=]*|.*(?:\.crc|\.metadata|\.md|\.html|manifest|\$folder\$)")
_TABLE_LOGS = {"_delta_log": "a Delta", "metadata/*.metadata.json": "an Iceberg", ".hoodie": "a Hudi"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class MemoryTable:
    """Stands in for a file. `data` has `__arrow_c_stream__`."""

    name: str
    data: object

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class SavedStream:
    """What standard input or a pipe held, in a scratch file."""

    name: str
    path: Path

    def __str__(self) -> str:
        return self.name


Input = Path | MemoryTable | SavedStream


def display_name(path: Input) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def can_reread(path: Input) -> bool:
    if isinstance(path, MemoryTable):
        return isinstance(path.data, Sized)  # a stream of batches has no length
    if isinstance(path, SavedStream):
        return True
    return not (path == STANDARD_INPUT or path.is_fifo() or path.is_char_device())


@contextmanager
def rereadable(path: Input) -> Iterator[Input]:
    """The input itself, or a copy of one that can be read only once."""
    if isinstance(path, SavedStream) or can_reread(path):
        yield path
    elif isinstance(path, MemoryTable):
        from monitor.sources.files.arrow import whole_table

        yield MemoryTable(path.name, whole_table(path.name, path.data))
    else:
        with tempfile.TemporaryDirectory(prefix="monitor-input-") as folder:
            saved = SavedStream(display_name(path), Path(folder, path.name))
            with _faults_named(saved.name), saved.path.open("wb") as copy, ExitStack() as stack:
                shutil.copyfileobj(_opened(path, stack), copy)
            yield saved


def _opened(path: Path, stack: ExitStack) -> BinaryIO:
    return sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))


def read_batches(
    path: Input, fields: Collection[Field], sizes: ReadSizes = DEFAULT_SIZES
) -> Generator[RowBatch, None, None]:
    """At least one batch, with the columns of `fields`. Raises `InputError` if the file cannot be read on."""
    with _faults_named(display_name(path)):
        if isinstance(path, MemoryTable):
            from monitor.sources.files.arrow import read_table

            yield from read_table(path.data, fields, sizes)
            return
        if isinstance(path, SavedStream):
            path = path.path
        parts = None if path == STANDARD_INPUT else find_parts(path)
        yield from _read_parts(parts, fields, sizes) if parts else _read_file(path, fields, sizes)


class _EmptyFile(FileFault):
    pass


@contextmanager
def _faults_named(name: str) -> Iterator[None]:
    try:
        yield
    except FileFault as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def _read_parts(parts: list[Path], fields: Collection[Field], sizes: ReadSizes) -> Iterator[RowBatch]:
    """The parts as one file, whose places count on from each part to the next."""
    root = os.path.commonpath([part.parent for part in parts])
    last_place = 0
    ending = None
    for number, part in enumerate(parts):
        start = last_place
        with _faults_named(str(part)), suppress(_EmptyFile):
            for own in _read_file(part, fields, sizes):
                batch = _as_part(own.within(str(part.relative_to(root)), start), part, fields)
                ending = replace(batch, columns={f: [] for f in batch.columns}, place=np.arange(0), broken=[])
                places = batch.place[-1:].tolist() + [row.place for row in batch.broken]
                if places:
                    last_place = max(places)
                    yield replace(batch, progress=(number + min(own.progress, 1)) / len(parts))
    if ending is None:
        raise FileFault("every file is empty")
    yield replace(ending, columns={} if last_place else ending.columns, settled=True, progress=1, ids={})


def _read_file(path: Path, fields: Collection[Field], sizes: ReadSizes) -> Iterator[RowBatch]:
    with ExitStack() as stack:
        raw = _opened(path, stack)
        size = os.fstat(raw.fileno()).st_size if raw.seekable() and path != STANDARD_INPUT else 0
        for batch in _read_by_format(path, raw, fields, sizes, stack):
            yield batch if batch.progress or not size else replace(batch, progress=raw.tell() / size)


def _read_by_format(
    path: Path, raw: BinaryIO, fields: Collection[Field], sizes: ReadSizes, stack: ExitStack
) -> Iterator[RowBatch]:
    file = _Unpacked(raw)
    start = file.read(sizes.block_bytes)
    if start.startswith(_PARQUET):
        from monitor.sources.files.arrow import read_parquet

        if not (raw.seekable() and file.plain):
            # Parquet is read from its end.
            raw = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            raw.write(start)
            shutil.copyfileobj(file, raw)
        return read_parquet(raw, fields, sizes)
    if start.startswith(_ARCHIVES):
        raise FileFault("this is a spreadsheet or a zip archive; save it as CSV, or unpack it")
    rest = text_blocks(chain([start], iter(lambda: file.read(sizes.block_bytes), b"")))
    head = next(rest, "")
    if not head.strip() and len(start) < sizes.block_bytes:
        raise _EmptyFile("the file is empty")
    if "\0" in head[:16]:
        raise FileFault("not JSON, CSV or Parquet; text must be UTF-8, or UTF-16 with a byte-order mark")
    blocks = chain([head], rest)
    if _JSON_DOCUMENT.match(head):
        return read_json(blocks, fields, sizes, by_line=False)
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & {".csv", ".tsv"}:
        is_json = head.startswith('{"')
    else:
        is_json = bool(suffixes & {".json", ".jsonl", ".ndjson"} or _JSON_LINE.match(head))
    return read_json(blocks, fields, sizes, by_line=True) if is_json else read_csv(blocks, fields, sizes)


class _Unpacked:
    """A file's bytes, after any compression is undone."""

    def __init__(self, raw: BinaryIO) -> None:
        self._file = xopen(raw, "rb", threads=0)
        self.plain = self._file is raw

    def read(self, size: int = -1, /) -> bytes:
        try:
            return self._file.read(size)
        except Exception as error:  # Each codec has error types of its own.
            raise FileFault(
                str(error) if self.plain else f"the compressed data is damaged: {error}"
            ) from None


def find_parts(path: Path) -> list[Path] | None:
    """In the order of their names, with `part-2` before `part-10`. None if the path names one file."""
    if path.is_dir():
        matches = [path]
    elif path.exists() or not re.search(r"[*?[]", str(path)):
        return None
    else:
        root = next(folder for folder in path.parents if folder.is_dir())
        found = map(Path, glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True))
        matches = [root / match for match in found if not any(map(_NOT_DATA.fullmatch, match.parts))]
    parts = {part for match in matches for part in _files(match)}
    if not parts:
        raise FileFault("the folder has no data files" if path.is_dir() else "no file matches")
    for folder in {folder for part in parts for folder in part.absolute().parents}:
        for log, kind in _TABLE_LOGS.items():
            if any(folder.glob(log)):
                raise FileFault(
                    f"{folder} is {kind} table, whose files may hold rows that were since changed or "
                    "deleted; export the table, or pass it to `monitor.evaluate` as a DataFrame"
                )
    return sorted(parts, key=lambda part: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)), part))


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in path.iterdir():
        if not _NOT_DATA.fullmatch(child.name):
            yield from _files(child)


def _as_part(batch: RowBatch, part: Path, fields: Collection[Field]) -> RowBatch:
    """Adds the columns that folders such as `model=a` stand for."""
    pairs = (folder.split("=", 1) for folder in part.parent.parts if "=" in folder)
    partition = {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}
    values = list(partition.values())
    constants = {
        field: follow_all([values[at]], rest) * len(batch)
        for field, (at, rest) in locate(fields, list(partition)).items()
    }
    return replace(
        batch,
        columns={**constants, **batch.columns},
        names=list(dict.fromkeys([*batch.names, *partition])),
        # Writers of JSON leave out nulls, so a whole part may lack a key.
        settled=batch.settled and "json" not in part.name,
    )
