"""Weights such as 2.400, which is 2400 where decimal commas are written."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.decode.columns import Field, FieldKind, RowBatch, Typed, as_list
from monitor.errors import InputError
from monitor.events import Mask

AMBIGUOUS = "could have a decimal point or a thousands separator"

_GROUPED = re.compile(r"\+?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
_EITHER = re.compile(r"\+?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"\+?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+(?=,))([.,])\d+(?:[eE][-+]?\d+| ?%)?")


class DecimalMarks:
    """Reads one file's or stream's weights by the decimal mark that they show, or else its scores do."""

    def __init__(self, weights: Collection[Field]) -> None:
        self._weights = weights
        self._in_scores: set[str] = set()
        self._in_weights: dict[Field, set[str]] = {field: set() for field in weights}
        self._has_whole = self._has_padded = False  # a weight such as 600, and one such as 2.400
        self._taken_for_fraction: dict[Field, str] = {}  # the place and value of the first such weight

    def resolved(self, batch: RowBatch) -> RowBatch:
        """Raises `InputError` where the file leaves a weight ambiguous."""
        if not self._weights:
            return batch
        self._see_scores(batch)
        read = {field: self._read(batch, field) for field in self._weights if field in batch.columns}
        return replace(batch, columns=batch.columns | {f: cells for f, cells in read.items() if cells})

    def ambiguous_rows(self, batch: RowBatch, field: Field) -> Mask:
        """For records, which must not stop the reading: those whose point is in doubt, by all so far."""
        if texts := _texts(batch, field):
            self._see_scores(batch)
            marks, grouped = self._see_weights(field, texts)
            if grouped and self._doubts_points(marks):
                return np.array([type(v) is str and v in grouped for v in as_list(batch.columns[field])])
        return np.zeros(len(batch), np.bool_)

    def _see_scores(self, batch: RowBatch) -> None:
        for field in batch.columns:
            if field.kind is FieldKind.SCORE and field not in self._weights and not self._in_scores:
                self._in_scores = _marks(_texts(batch, field))

    def _see_weights(self, field: Field, texts: set[str]) -> tuple[set[str], set[str]]:
        """The decimal marks that have been shown, and the texts whose points could separate thousands."""
        grouped = set(filter(_GROUPED.fullmatch, texts))
        self._in_weights[field] |= _marks(texts)
        self._has_whole |= any(map(str.isdecimal, texts))
        self._has_padded |= any(text.endswith("0") for text in grouped)
        return self._in_weights[field] or self._in_scores, grouped

    def _doubts_points(self, marks: set[str]) -> bool:
        # What writes 600 would write 2.4, and what writes 2.400 would write 600.000.
        return "," in marks or (self._has_whole and self._has_padded and not marks)

    def _read(self, batch: RowBatch, field: Field) -> list[Any] | None:
        """None if the column is right as it is."""
        texts = _texts(batch, field)
        marks, grouped = self._see_weights(field, texts)
        if marks == {","}:
            if field in self._taken_for_fraction:
                raise _ambiguous(self._taken_for_fraction[field])
            plain = {text: text.replace(".", "").replace(",", ".") for text in grouped}
            plain |= {text: text.replace(",", ".") for text in filter(_EITHER.fullmatch, texts - grouped)}
            return [plain.get(v, v) if type(v) is str else v for v in as_list(batch.columns[field])]
        if grouped and field not in self._taken_for_fraction:
            row, text = next(
                (row, v)
                for row, v in enumerate(as_list(batch.columns[field]))
                if type(v) is str and v in grouped
            )
            self._taken_for_fraction[field] = f"{batch.locate(row)}: `{field.path}`: {text!r}"
        if grouped and self._doubts_points(marks):
            raise _ambiguous(self._taken_for_fraction[field])
        return None


def _texts(batch: RowBatch, field: Field) -> set[str]:
    """A JSON number is no text, and has only one reading."""
    column = batch.columns.get(field, [])
    values = [] if isinstance(column, Typed) else as_list(column)
    return {v for v in values if type(v) is str} if str in set(map(type, values)) else set()


def _marks(texts: Iterable[str]) -> set[str]:
    fractions = filter(None, map(_FRACTION.fullmatch, texts))
    return {match[1] for match in fractions if not _EITHER.fullmatch(match[0])}


def _ambiguous(weight: str) -> InputError:
    return InputError(
        f"{weight} {AMBIGUOUS}; write the weights with one decimal mark, and with no thousands separators"
    )
