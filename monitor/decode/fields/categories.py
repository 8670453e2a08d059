"""Fields with few distinct values: classes, models, versions, segments and filters."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any
from unicodedata import normalize

import numpy as np

from monitor.config.classes import LabelSpace, canonical
from monitor.decode.columns import NULL_MARKERS, Coded, Number, as_text, is_blank, is_null
from monitor.decode.fields.ids import id_text
from monitor.decode.formats.json_paths import embedded
from monitor.decode.limits import MAX_NAME_LENGTH
from monitor.events import Ints, Mask, SeriesKey

NO_CLASS = -1
UNLISTED_CLASS = -2  # it could be a class, but the config does not list it
UNFIT_CLASS = -3  # NaN, a list, an object, or text that is too long

# Null markers that may as well be a name: NA is Namibia, and a tier may be `none`.
NULL_WORDS = {"na", "n/a", "nat", "none", "nil", "undefined"}
NEVER_NAMES = NULL_MARKERS - NULL_WORDS


class ClassReader:
    def __init__(self, classes: LabelSpace) -> None:
        self._index = lru_cache(maxsize=4096)(classes.index)
        self._spelled = {name: classes.indexes[canonical(name)] for name in chain(*classes.spellings)}

    def read(self, column: Coded) -> Ints:
        """A null marker is NO_CLASS, unless it is a listed class."""
        found = [NO_CLASS if (index := self.index(v)) < 0 and is_null(v) else index for v in column.values]
        return np.array(found, np.int64)[column.codes]

    def index(self, value: Any) -> int:
        """The class's index, or NO_CLASS, UNLISTED_CLASS or UNFIT_CLASS."""
        if type(value) is str and value in self._spelled:
            return self._spelled[value]
        if is_blank(value):
            return NO_CLASS
        text = (as_text(value) or "").strip()
        index = self._index(text) if len(text) <= MAX_NAME_LENGTH else None
        if index is None and isinstance(value, Number):
            index = self._index(id_text(value)[: MAX_NAME_LENGTH + 1])
        if index is not None:
            return index
        return UNLISTED_CLASS if _could_be_class(text) else UNFIT_CLASS


def _could_be_class(text: str) -> bool:
    if len(text) > MAX_NAME_LENGTH or text.lower() in NEVER_NAMES or text.lower() == "nan":
        return False
    return not text.startswith(("[", "{")) or embedded(text) is None


def matches(column: Coded, wanted: Collection[str]) -> Mask:
    """`wanted` holds canonical spellings."""
    texts = ((as_text(value) or "").strip() for value in column.values)
    found = [len(text) <= MAX_NAME_LENGTH and canonical(text) in wanted for text in texts]
    return np.array(found, np.bool_)[column.codes]


def tidy_name(text: str) -> str:
    return normalize("NFC", text[:MAX_NAME_LENGTH].strip())


def read_names(column: Coded, default: str) -> tuple[Coded, Mask]:
    """The column as distinct texts, and the rows whose value cannot serve as a name."""
    texts = [as_text(value) for value in column.values]
    unfit = np.array([text is None or len(text) > MAX_NAME_LENGTH for text in texts], np.bool_)
    names: dict[str, int] = {}
    tidy = (tidy_name(text or "") for text in texts)
    codes = [names.setdefault(default if name.lower() in NEVER_NAMES else name, len(names)) for name in tidy]
    return Coded(list(names), np.array(codes, np.int64)[column.codes]), unfit[column.codes]


def combine_series(names: Sequence[Coded], rows: Ints | slice) -> tuple[Ints, list[SeriesKey]]:
    """Number the combinations of model, version and segments that occur in the given rows."""
    series = np.zeros_like(names[0].codes[rows])
    keys: list[tuple[str, ...]] = [()]
    for column in names:
        width = len(column.values)
        used = [*range(len(keys))]
        if width > 1:
            used, series = _renumbered(series * width + column.codes[rows], len(keys) * width)
        keys = [(*keys[pair // width], column.values[pair % width]) for pair in used]
    return series, [SeriesKey(key[0], key[1], key[2:]) for key in keys]


def _renumbered(codes: Ints, limit: int) -> tuple[list[int], Ints]:
    if limit > len(codes):
        used, dense = np.unique(codes, return_inverse=True)
        return used.tolist(), dense
    occurs = np.bincount(codes, minlength=limit) > 0
    return np.flatnonzero(occurs).tolist(), (np.cumsum(occurs) - 1)[codes]
