"""Parquet files and tables in memory. Imported only when needed, since pyarrow is large."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any, BinaryIO
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from monitor.decode.columns import Coded, Column, Field, FieldKind, RowBatch, Typed
from monitor.decode.ids import CheckedIds, suspects
from monitor.decode.json_values import follow_all, unwrap_all
from monitor.decode.values import Number, bytes_text, narrow_number
from monitor.errors import InputError
from monitor.events import Floats
from monitor.prefetch import prefetched
from monitor.sources.files.reading import FileFault, ReadSizes, locate

_PARQUET_ROWS = 1 << 15  # so that their ids stay in the processor's cache until they are hashed

_TEXT = (pa.string(), pa.large_string())
_MAX_NESTED_BYTES = 2 << 20  # each few of them become a Python object
_NARROW_FLOATS: dict[Any, Any] = {pa.float32(): np.float32, pa.float16(): np.float16}


def read_parquet(file: BinaryIO, fields: Collection[Field], sizes: ReadSizes) -> Iterator[RowBatch]:
    try:
        # Without these options, whole row groups are read ahead and memory grows with the file.
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        names = parquet.schema_arrow.names
        located = locate(fields, names)
        used = list({names[at] for at, _ in located.values()})
        rows = _rows_a_batch(parquet.metadata, used, sizes)
        batches = parquet.iter_batches(rows, columns=used, use_threads=False)
        with closing(prefetched(batches)) as ahead:
            yield from row_batches(ahead, names, located, parquet.metadata.num_rows)
        pa.default_memory_pool().release_unused()
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise FileFault(f"not readable as Parquet: {error}") from None


def _rows_a_batch(metadata: Any, used: Collection[str], sizes: ReadSizes) -> int:
    """Few enough for the row group whose rows are largest. A value takes 8 bytes, however it is packed."""
    starts = tuple(f"{name}." for name in used)
    leaves = [
        n for n in range(metadata.num_columns) if f"{metadata.schema.column(n).path}.".startswith(starts)
    ]
    rows = min(_PARQUET_ROWS, sizes.batch_rows)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = sum(
            max(8 * leaf.num_values, leaf.total_uncompressed_size) for leaf in map(group.column, leaves)
        )
        if size:
            rows = min(rows, max(1, group.num_rows * sizes.batch_bytes // size))
    return rows


def read_table(data: object, fields: Collection[Field], sizes: ReadSizes) -> Iterator[RowBatch]:
    """`data` has `__arrow_c_stream__`."""
    with _table_faults():
        all_names, reader = _open(data, fields)
        names = reader.schema.names
        located = locate(fields, names)
        used = sorted({at for at, _ in located.values()})
        schema = pa.schema(map(_without_views, map(reader.schema.field, used)))
        table = pa.Table.from_batches((batch.select(used).cast(schema) for batch in reader), schema)
        # A stream's own batches may be of any size.
        rows = sizes.batch_rows
        parts = (table.slice(at, rows).combine_chunks() for at in range(0, len(table), rows))
        batches = (batch for part in parts for batch in part.to_batches())
        for batch in row_batches(batches, names, located, len(table)):
            yield replace(batch, names=all_names)


def whole_table(name: str, data: object) -> Any:
    try:
        with _table_faults():
            return pa.RecordBatchReader.from_stream(data).read_all()
    except FileFault as error:
        raise InputError(f"{name}: {error}") from None


@contextmanager
def _table_faults() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, TypeError, ValueError, OverflowError) as error:
        raise FileFault(f"not readable as an Arrow table: {'; '.join(map(str, error.args))}") from None


def _open(data: Any, fields: Collection[Field]) -> tuple[list[str], Any]:
    """The names of all columns, and a reader of at least those that `fields` use."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        # Its own stream drops an index of evenly spaced ids, and fails on any column of mixed types.
        levels = [name for name in data.index.names if name is not None and name not in data.columns]
        frame = data.reset_index(levels).reset_index(drop=True)
        names = list(map(str, frame.columns))
        used = sorted({at for at, _ in locate(fields, names).values()})
        return names, pa.RecordBatchReader.from_stream(frame.iloc[:, used].rename(columns=str))
    reader = pa.RecordBatchReader.from_stream(data)
    return reader.schema.names, reader


def _without_views(field: Any) -> Any:
    """polars holds text as views, which few of Arrow's functions take."""
    type_ = field.type
    if pa.types.is_string_view(type_):
        return field.with_type(pa.large_string())
    if pa.types.is_binary_view(type_):
        return field.with_type(pa.large_binary())
    if pa.types.is_dictionary(type_):
        values = _without_views(pa.field("values", type_.value_type)).type
        return field.with_type(pa.dictionary(pa.int32(), values))
    if pa.types.is_struct(type_):
        return field.with_type(pa.struct(map(_without_views, type_)))
    return field


def row_batches(
    batches: Iterable[Any], names: Sequence[str], located: Mapping[Field, tuple[int, str]], total: int
) -> Iterator[RowBatch]:
    """At least one batch. Arrow's hold `total` rows, of the columns that `locate` found among `names`."""
    done = 0
    for batch in (part for whole in batches for part in _within_budget(whole)):
        columns = {f: _column(batch.column(names[at]), rest, f.kind) for f, (at, rest) in located.items()}
        rows = np.arange(done, done + batch.num_rows) + 1
        done += batch.num_rows
        yield RowBatch(columns, rows, "row {}".format, names=names, progress=done / max(total, 1))
    if not done:
        yield RowBatch({field: [] for field in located}, np.arange(0), "row {}".format, names=names)


def _within_budget(batch: Any) -> Iterator[Any]:
    nested = sum(column.nbytes for column in batch.columns if pa.types.is_nested(column.type))
    if batch.num_rows > 1 and nested > _MAX_NESTED_BYTES:
        yield from _within_budget(batch.slice(0, batch.num_rows // 2))
        yield from _within_budget(batch.slice(batch.num_rows // 2))
    else:
        yield batch


def _column(array: Any, path: str, kind: FieldKind) -> Column:
    if pa.types.is_dictionary(array.type) and (path or kind is not FieldKind.CATEGORY):
        array = array.dictionary_decode()
    while path and pa.types.is_struct(array.type):
        step, _, rest = path.partition(".")
        if array.type.get_field_index(step) < 0 or array.type.get_field_index(path) >= 0:
            break
        array, path = pc.struct_field(array, [step]), rest
    if path or pa.types.is_nested(array.type):
        return unwrap_all(follow_all(_values(array), path), kind)
    if pa.types.is_float16(array.type) and kind is not FieldKind.ID:
        array = pa.array([None if v is None else float(v) for v in _values(array)], pa.float64())
    numeric = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    dated = pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)
    if (kind is FieldKind.TIME and (numeric or dated)) or (kind is FieldKind.SCORE and numeric):
        values = array.to_numpy(zero_copy_only=False) if dated else array.fill_null(0).to_numpy()
        if values.dtype == np.float32:
            values = _shortest_decimals(values) if kind is FieldKind.SCORE else values.astype(np.float64)
        elif values.dtype.kind in "iu":
            values = values.astype(np.float64 if values.max(initial=0) >= 2**63 else np.int64)
        return Typed(values, array.is_null().to_numpy(zero_copy_only=False))
    if kind is FieldKind.CATEGORY and not isinstance(array.type, pa.BaseExtensionType):
        coded = array.dictionary_encode()
        codes = coded.indices.cast(pa.int64()).fill_null(len(coded.dictionary)).to_numpy()
        return Coded([*_values(coded.dictionary), None], codes)
    integers = pa.types.is_integer(array.type)
    if integers:
        array = array.cast(pa.string())
    if kind is FieldKind.ID and array.type in _TEXT and len(array) and not array.null_count:
        _, offsets, text = array.buffers()
        width = np.int32 if array.type == pa.string() else np.int64
        ends = np.frombuffer(offsets, width, array.offset + len(array) + 1)[array.offset :]
        if integers or not len(suspects(text[ends[0] : ends[-1]].to_pybytes(), ends - ends[0], gap=0)):
            return CheckedIds(_values(array))
    return unwrap_all(_values(array), kind)


def _values(array: Any) -> list[Any]:
    if array.type in _TEXT:
        texts: list[Any] = array.to_numpy(zero_copy_only=False).tolist()
        return texts
    return [_plain(value, array.type) for value in array.to_pylist()]


def _plain(value: Any, type_: Any) -> Any:
    """The value as the JSON reader would give it."""
    if isinstance(value, float | np.floating):
        if not np.isfinite(value):
            return float(value)
        return narrow_number(_NARROW_FLOATS[type_](value)) if type_ in _NARROW_FLOATS else Number(value)
    if isinstance(value, Decimal):
        return Number(value)
    if isinstance(value, bytes):
        return bytes_text(value)
    if isinstance(value, date | UUID):
        return str(value)
    if isinstance(value, dict | list) and isinstance(type_, pa.BaseExtensionType):
        type_ = type_.storage_type
    if isinstance(value, dict):
        return {field.name: _plain(value[field.name], field.type) for field in type_}
    if isinstance(value, list) and pa.types.is_map(type_):
        return {str(key): _plain(item, type_.item_type) for key, item in value}
    return [_plain(item, type_.value_type) for item in value] if isinstance(value, list) else value


def _shortest_decimals(narrow: NDArray[np.float32]) -> Floats:
    """The float32 nearest to 0.29 is under 0.29, and would miss that threshold if it were only widened."""
    with np.errstate(invalid="ignore", over="ignore"):
        wide = narrow.astype(np.float64)
        rows = np.arange(len(wide))
        for decimals in (7, 8, 9):
            rounded = wide[rows].round(decimals)
            same = rounded.astype(np.float32) == narrow[rows]
            wide[rows[same]] = rounded[same]
            rows = rows[~same]
    wide[rows] = pa.array(narrow[rows]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return wide
