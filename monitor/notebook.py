"""Turns what a notebook has, such as arrays, lists and dicts of columns, into a replay's inputs."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config import Config
from monitor.config.classes import canonical
from monitor.config.loading import overridden
from monitor.errors import InputError
from monitor.sources.files.arrow import whole_table
from monitor.sources.files.found_classes import in_sorted_order
from monitor.sources.files.opening import Input, MemoryTable

# Columns that are added to a table, under names that it will not have.
_ADDED = {"label": "(labels)", "weight": "(weight)"}


def is_array(data: object) -> bool:
    """Whether it holds a value for each row, and no named columns."""
    if isinstance(data, list | tuple):
        return not (data and isinstance(data[0], Mapping))
    has_columns = hasattr(type(data), "columns") or getattr(getattr(data, "dtype", None), "names", None)
    return hasattr(data, "__array__") and not has_columns and not isinstance(data, str)


def as_inputs(
    config: Config, predictions: Any, labels: Any, weight: Any = None, classes: Any = None
) -> tuple[Config, Input, list[Input]]:
    """Arrays are matched with the predictions by position. `classes` orders a matrix of two columns."""
    is_path = isinstance(predictions, str | os.PathLike)
    lists_sources = _lists_sources(config, labels) and not is_array(predictions)
    fields = config.label_sources[0].fields
    by_id = _is_pandas(labels, "Series") and labels.index.name == fields.id
    if by_id and (is_path or fields.id in getattr(predictions, "columns", ())):
        labels = labels.to_frame(fields.label)
    arrays = {"label": labels} if is_array(labels) and not lists_sources else {}
    if weight is not None:
        arrays["weight"] = weight
    if arrays and (is_path or (labels is not None and "label" not in arrays)):
        raise InputError(
            "an array of labels or weights is matched by position, so the predictions must be an array or "
            "a table, and the labels an array or one of its columns"
        )
    _refuse_other_order(predictions, *arrays.values())
    if is_array(predictions):
        if "label" not in arrays:
            raise InputError("labels: an array of predictions needs an array of labels, in the same order")
        predictions = _prediction_columns(config, _column("predictions", predictions), classes)
    scored = _input("predictions", predictions)
    if arrays:
        assert isinstance(scored, MemoryTable)
        config = overridden(config, {"labels": {"fields": {key: _ADDED[key] for key in arrays}}})
        return config, _with_columns(scored, arrays), []
    if lists_sources:
        return config, scored, [_input(f"labels[{number}]", one) for number, one in enumerate(labels)]
    return config, scored, [] if labels is None else [_input("labels", labels)]


def stacked(config: Config, by_model: Mapping[str, Any], arrays: Mapping[str, Any], classes: Any) -> Any:
    """An array of predictions for each model, and `arrays` of labels and weights, as two tables."""
    _refuse_other_order(*by_model.values(), *arrays.values())
    fields, [labelled, *_] = config.predictions.fields, config.label_sources
    ids = np.arange(len(arrays[labelled.fields.label]))
    tables = []
    for model, values in by_model.items():
        columns = _prediction_columns(config, _column(model, values, len(ids)), classes)
        tables.append(pa.table({fields.id_paths[0]: ids, fields.model: [model] * len(ids), **columns}))
    truth = {name: _column(name, values, len(ids)) for name, values in arrays.items()}
    try:
        predictions = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"predictions: the models' arrays hold different kinds of value: {error}") from None
    return predictions, pa.table({labelled.fields.id_paths[0]: ids, **truth})


def is_two_column_matrix(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and is_array(data[0]) and np.shape(data[0]) == (2,)
    return is_array(data) and tuple(getattr(data, "shape", ()))[1:] == (2,)


def _lists_sources(config: Config, labels: Any) -> bool:
    """Text in a list is a path only if the list is as long as the config's sources."""
    if not isinstance(labels, list | tuple):
        return False
    if all(isinstance(one, str) for one in labels):
        return len(labels) in (0, 1, len(config.label_sources))
    return any(isinstance(one, os.PathLike) or _is_table(one) for one in labels)


def _is_table(data: Any) -> bool:
    if isinstance(data, Mapping):
        return all(map(is_array, data.values()))
    return hasattr(data, "__arrow_c_stream__") and not is_array(data)


def _is_pandas(data: object, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, tuple(getattr(pandas, kind) for kind in kinds))


def _refuse_other_order(*parts: Any) -> None:
    """pandas would match these by index, and scikit-learn by position."""
    indexes = [part.index for part in parts if _is_pandas(part, "Series", "DataFrame")]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and set(index) == set(indexes[0]):
            raise InputError(
                "the pandas inputs have the same index in different orders; match them by index with "
                "`.reindex(...)`, or by position with `.to_numpy()`"
            )


def _input(role: str, data: Any) -> Input:
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        data = {name: [row.get(name) for row in data] for name in {name: 0 for row in data for name in row}}
    if isinstance(data, Mapping):
        _refuse_other_order(*data.values())
        columns: dict[str, Any] = {}
        for name, values in data.items():
            rows = next(map(len, columns.values()), None)
            columns[str(name)] = _column(f"{role}[{name!r}]", values, rows)
        data = pa.table(columns)
    if not _is_table(data):
        raise InputError(
            f"{role}: expected a path, an array, a dict of columns, or a table with `__arrow_c_stream__` "
            f"such as a DataFrame, but got {type(data).__name__}"
        )
    return MemoryTable(f"{role} table", data)


def _column(role: str, values: Any, rows: int | None = None) -> Any:
    """An Arrow array, in which each row of a matrix is a list."""
    if not (is_array(values) or isinstance(values, list | tuple | range)):
        raise InputError(f"{role}: expected a list or an array, but got {type(values).__name__}")
    try:
        column = _arrow_array(values)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{role}: expected values of one type, one for each row: {error}") from None
    if rows is not None and len(column) != rows:
        raise InputError(f"{role}: it has {len(column):,} rows, but should have {rows:,}")
    return column


def _arrow_array(values: Any) -> Any:
    if isinstance(values, list | tuple | range) or _is_pandas(values, "Series"):
        return pa.array(values, from_pandas=True)
    if hasattr(values, "__arrow_c_stream__") or isinstance(values, pa.Array):
        return pa.chunked_array(values if hasattr(values, "__arrow_c_stream__") else [values])
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] > 1:
        return pa.FixedSizeListArray.from_arrays(pa.array(array.ravel()), array.shape[1])
    return pa.array(array.ravel() if array.ndim == 2 else array, from_pandas=True)


def _prediction_columns(config: Config, column: Any, classes: Any) -> dict[str, Any]:
    """Fractions are scores, and anything else is a class."""
    fields, space = config.predictions.fields, config.label_space
    is_matrix = pa.types.is_nested(column.type) and not pa.types.is_struct(column.type)
    cells = pc.list_flatten(column) if is_matrix else column
    if not pa.types.is_floating(cells.type):
        return {fields.prediction: column}
    numbers = np.asarray(cells)
    if not is_matrix:
        return {fields.score if (numbers % 1 > 0).any() else fields.prediction: column}
    if not space.binary or set(pc.list_value_length(column).to_pylist()) != {2}:
        return {fields.probabilities or fields.score: column}
    order = in_sorted_order(one[0] for one in space.spellings) if classes is None else list(map(str, classes))
    matrix = numbers.reshape(-1, 2)
    positive = [space.index(canonical(name)) for name in order].index(1)
    columns = {fields.score: pa.array(matrix[:, positive], from_pandas=True)}
    if "threshold" not in config.model_fields_set:  # as in `predict`, a tie goes to the first class
        likeliest = np.array(order)[matrix.argmax(axis=1)]
        columns[fields.prediction] = pa.array(likeliest, mask=np.isnan(matrix).any(axis=1))
    return columns


def _with_columns(table: MemoryTable, arrays: Mapping[str, Any]) -> MemoryTable:
    is_frame = _is_pandas(table.data, "DataFrame")
    data: Any = table.data if is_frame else whole_table(table.name, table.data)
    for key, values in arrays.items():
        name = _ADDED[key]
        column = _column(name.strip("()"), values, len(data))
        if is_frame:  # as a whole, a frame may have columns that Arrow cannot hold
            data = data.assign(**{name: sys.modules["pandas"].arrays.ArrowExtensionArray(column)})
        else:
            data = data.append_column(name, column)
    return MemoryTable(table.name, data)
