"""Scores and weights as floats, and lists or maps of scores in the spellings that tools give them."""

import ast
import csv
import math
import re
import struct
from contextlib import suppress
from itertools import chain
from operator import countOf
from types import NoneType
from typing import Any

import numpy as np

from monitor.decode.columns import Column, Typed, as_list
from monitor.decode.json_values import embedded
from monitor.decode.values import Number, is_null
from monitor.events import MAX_WEIGHT, Floats, Mask

BAD_WEIGHT = f"is not a number from 0 to {MAX_WEIGHT:.0e}, written without thousands separators or %"

# 1,250 is 1250 or 1.25, and 10% is more likely a chance of being sampled than its inverse.
_AMBIGUOUS = re.compile(r"\s*\+?[1-9]\d{0,2},\d{3}\s*|[^%]*%\s*")

ROUNDING = 0.001
_MAX_PRINTED_LENGTH = 100_000  # a syntax tree takes far more memory than its text
_NAME_KEYS = ("label", "labels", "class", "classes", "class_name", "name", "category", "displaynames")
_SCORE_KEYS = ("score", "scores", "probability", "probabilities", "prob", "confidence", "confidences")

_OPENING = re.compile(r"\s*(?:[\[{]|[\w.]*\()")
_NUMPY_NUMBERS = re.compile(r"\[[\d\s.e+-]*\]")
_POSTGRES_ARRAY = re.compile(r"""\{(?:"(?:[^"\\]|\\.)*"|[^{}"':=>])*\}""")
_WRAPPER = re.compile(r"array|[tT]ensor|DenseVector|Decimal|(?:float|int|str_)\d*")
# A string or a number, and any space that NumPy puts in place of a comma. PyTorch's `<...>` is not Python.
_CELL = re.compile(r"""('(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|[\d.]+)(\s+(?=['"\d.-]))?|grad_fn=<\w+>""")


def read_scores(column: Column | None, size: int) -> tuple[Floats, Mask]:
    """The scores, NaN where there is no number, and which rows hold nothing at all."""
    if column is None:
        return np.full(size, np.nan), np.ones(size, np.bool_)
    if isinstance(column, Typed):
        return np.where(column.missing, np.nan, column.values.astype(np.float64)), column.missing
    values = as_list(column)
    scores = _floats(values)
    missing = np.isnan(scores)
    rows = np.flatnonzero(missing)
    missing[rows] = [is_null(values[row]) for row in rows.tolist()]
    return scores, missing


def read_weights(column: Column | None, size: int, if_missing: float = math.nan) -> tuple[Floats, Mask]:
    """The weights, and the rows that hold no sound one."""
    weights, missing = read_scores(column, size)
    weights[missing] = if_missing
    faulty = ~((weights >= 0) & (weights <= MAX_WEIGHT))
    if column is not None and not isinstance(column, Typed):
        values = as_list(column)
        if str in set(map(type, values)):
            faulty |= np.array([type(v) is str and bool(_AMBIGUOUS.fullmatch(v)) for v in values])
    return weights, faulty


def _floats(values: list[Any]) -> Floats:
    if countOf(map(type, values), float) == len(values):
        return np.frombuffer(struct.pack(f"{len(values)}d", *values)).copy()  # faster than NumPy reads a list
    types = set(map(type, values))
    with suppress(ValueError, OverflowError):
        if types <= {float, int, NoneType}:
            return np.fromiter(values, np.float64, len(values))
        if types <= {str, Number} and "_" not in "".join(values):
            return np.fromiter(map(float, values), np.float64, len(values))
    return np.fromiter(map(as_float, values), np.float64, len(values))


def as_float(value: Any) -> float:
    """NaN for what is no number."""
    # float() reads "0_1" as 1. Between 0 and 1, a comma can only be a decimal comma.
    with suppress(ValueError, OverflowError):
        if isinstance(value, str) and "_" not in value:
            text = value.replace(",", ".").rstrip()
            # Dividing by 100 would round twice, and could miss a threshold.
            return float(text[:-1].rstrip() + "e-2" if text.endswith("%") else text)
        if type(value) in (int, float):
            return float(value)
    return math.nan


def within_range(scores: Floats) -> Floats:
    """Takes back what rounding has added past 0 or 1, as in fastText's 1.00001."""
    return np.where(np.abs(scores - 0.5) <= 0.5 + ROUNDING, scores.clip(0, 1), scores)


def complement(scores: Floats) -> Floats:
    """Unrounded, 1 - 0.9 is under 0.1, and falls into the bin below."""
    return (1 - scores).round(15)


def is_vector(value: Any) -> bool:
    return isinstance(value, list | dict) or (isinstance(value, str) and bool(_OPENING.match(value)))


def parsed(value: Any) -> Any:
    """The list or map that a text spells, or None. Any other value stays as it is."""
    if type(value) is not str:
        return value
    found, text = embedded(value), value.strip()
    if found is not None or not is_vector(text):
        return found
    if "..." in text:
        raise ValueError("the list was shortened with `...` when it was printed; write it in full")
    if _NUMPY_NUMBERS.fullmatch(text):
        return text[1:-1].split()
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError, csv.Error):
        if len(text) > _MAX_PRINTED_LENGTH:
            return None
        if _POSTGRES_ARRAY.fullmatch(text):
            return next(csv.reader([text[1:-1]], escapechar="\\", skipinitialspace=True, strict=True))
        python = _CELL.sub(lambda cell: (cell[1] or "") + ("," if cell[2] else ""), text)
        return _literal(ast.parse(python, mode="eval").body)
    return None


def _literal(node: ast.expr | None) -> Any:
    """Nothing is run."""
    match node:
        case ast.Constant(str() | int() | float() | None as value) | ast.Name(value):
            return value
        case ast.List(cells) | ast.Tuple(cells) | ast.Set(cells) | ast.Call(ast.Name("c"), cells, []):
            return list(map(_literal, cells))
        case ast.Dict(keys, cells):
            return dict(zip(map(_literal, keys), map(_literal, cells), strict=True))
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [inner]) if _WRAPPER.fullmatch(name):
            return _literal(inner)
    raise ValueError


class Ranking(list[tuple[Any, Any]]):
    """Classes and their scores. Unlike a map, it may hold only the top few."""


def unwrapped(value: Any, width: int) -> Any:
    """A plain list or a `Ranking`, if the value is one of the shapes that stand for them."""
    match value:
        case {"type": 1, "values": list(cells)}:  # Spark's dense vector, and then its sparse one
            return cells
        case {"size": size, "indices": list(at), "values": list(cells)} | [size, list(at), list(cells)]:
            by_place = {place: cell for place, cell in zip(at, cells, strict=False) if type(place) is int}
            if size != width or not len(at) == len(cells) == len(by_place.keys() & range(width)):
                raise ValueError(f"the sparse vector does not fit the {width} classes")
            return [by_place.get(place, 0) for place in range(width)]
        case [[first, *_] as only] if type(first) is not str:  # a batch of one
            return unwrapped(only, width)
        case dict() | [dict(), *_]:
            entries = list(map(_entries, value if isinstance(value, list) else [value]))
            return Ranking(chain.from_iterable(entries)) if all(entries) else value
    return value


def _entries(value: Any) -> list[tuple[Any, Any]]:
    """Those of `{label, score}` or of `{labels, scores}`."""
    lowered = {str(key).lower(): cell for key, cell in value.items()} if isinstance(value, dict) else {}
    name = next((lowered[key] for key in _NAME_KEYS if key in lowered), None)
    score = next((lowered[key] for key in _SCORE_KEYS if key in lowered), None)
    if isinstance(name, list) and isinstance(score, list):
        return list(zip(name, score, strict=True)) if len(name) == len(score) else []
    return [] if name is None or score is None else [(name, score)]
