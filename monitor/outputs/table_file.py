"""Writes rows as Parquet or CSV, so that the file is either whole or as it was."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from monitor.outputs.csv_file import write_csv

_SUFFIXES = (".parquet", ".csv")


def obstacle_to_writing(path: Path) -> str | None:
    """What would stop `write_rows`, as far as can be told before the rows are made."""
    if path.suffix.lower() not in _SUFFIXES:
        return f"the name must end in {' or '.join(_SUFFIXES)}"
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            return "that is not a file that can be replaced"
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        return error.strerror
    return None


def write_rows(path: Path, rows: pa.RecordBatchReader) -> None:
    with _replacing(Path(os.path.realpath(path))) as file:
        if path.suffix.lower() == ".csv":
            write_csv(file, rows.schema, (pa.Table.from_batches([batch]) for batch in rows))
            return
        with pq.ParquetWriter(file, rows.schema) as writer:
            for batch in rows:
                writer.write_batch(batch)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".monitor-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
