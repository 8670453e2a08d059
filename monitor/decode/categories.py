"""Fields with few distinct values: classes, sets of classes, models, versions, segments and filters."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from monitor.config import TaskConfig
from monitor.config.classes import LabelSpace, canonical
from monitor.decode.columns import Coded
from monitor.decode.ids import id_text
from monitor.decode.json_values import embedded
from monitor.decode.scores import (
    Ranking,
    as_float,
    complement,
    is_vector,
    parsed,
    read_scores,
    unwrapped,
    within_range,
)
from monitor.decode.values import MAX_NAME_LENGTH, NULL_MARKERS, Number, as_text, is_blank, is_null, show
from monitor.events import Floats, Ints, Mask, SeriesKey

NO_CLASS = -1
UNLISTED_CLASS = -2  # it could be a class, but the config does not list it
UNFIT_CLASS = -3  # NaN, a list, an object, or text that is too long

# Null markers that may as well be a name: NA is Namibia, and a tier may be `none`.
NULL_WORDS = {"na", "n/a", "nat", "none", "nil", "undefined"}
NEVER_NAMES = NULL_MARKERS - NULL_WORDS

_FLAGS = {"true": True, "t": True, "false": False, "f": False}


class ClassReader:
    """Finds the class that a value spells. No value raises."""

    def __init__(self, space: LabelSpace) -> None:
        self._index = lru_cache(maxsize=4096)(space.index)
        self._spelled = {name: space.indexes[canonical(name)] for name in chain(*space.spellings)}

    def read(self, column: Coded) -> Ints:
        """A null marker is NO_CLASS, unless it is a listed class."""
        pairs = zip(map(self.index, column.values), column.values, strict=True)
        found = [NO_CLASS if index < 0 and is_null(value) else index for index, value in pairs]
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
        return UNLISTED_CLASS if could_be_class(text) else UNFIT_CLASS


def could_be_class(text: str) -> bool:
    if len(text) > MAX_NAME_LENGTH or text.lower() in NEVER_NAMES or text.lower() == "nan":
        return False
    return not is_structure(text)


def is_structure(value: Any) -> bool:
    """A list or an object, or text that spells one."""
    if isinstance(value, str):
        return value.lstrip().startswith(("[", "{")) and embedded(value) is not None
    return isinstance(value, list | dict)


def rows_where(column: Coded, test: Callable[[Any], bool]) -> Mask:
    return np.array(list(map(test, column.values)), np.bool_)[column.codes]


@dataclass(frozen=True, slots=True)
class Indexed(Coded):
    """A column that many filters will test."""

    rows: dict[str | None, Ints]  # by canonical spelling


def indexed(column: Coded) -> Indexed:
    numbers: dict[str | None, int] = {}
    spelling = np.array(
        [numbers.setdefault(_filtered_as(value), len(numbers)) for value in column.values], np.int64
    )
    of_row = spelling[column.codes]
    order, ends = np.argsort(of_row, kind="stable"), np.bincount(of_row, minlength=len(numbers)).cumsum()
    return Indexed(column.values, column.codes, dict(zip(numbers, np.split(order, ends[:-1]), strict=False)))


def matches(column: Coded, wanted: Collection[str]) -> Mask:
    """`wanted` holds canonical spellings."""
    if isinstance(column, Indexed):
        found = np.zeros(len(column.codes), np.bool_)
        for spelling in filter(column.rows.__contains__, wanted):
            found[column.rows[spelling]] = True
        return found
    return np.array([_filtered_as(value) in wanted for value in column.values], np.bool_)[column.codes]


def _filtered_as(value: Any) -> str | None:
    text = (as_text(value) or "").strip()
    return canonical(text) if len(text) <= MAX_NAME_LENGTH else None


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
        used = list(range(len(keys)))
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


class ClassSets(NamedTuple):
    """`flags` and `scores` have a column for each class. Multiclass tasks have `likeliest` in their place."""

    given: Mask  # the rows that hold a sound value
    faulty: Mask
    flags: Mask
    scores: Floats  # NaN where there is none
    likeliest: Ints  # a class's index; a tie goes to the first listed
    unlisted: list[str]  # the classes that were ignored, as messages show them

    def decided(self, thresholds: Floats | float) -> Ints:
        return (self.flags | (self.scores >= thresholds)).astype(np.int64)


class ClassSetReader:
    """Reads each row alone, so that a bad value costs no other row anything.

    With `scores_only`, a list holds a score for each class in the config's order, and a map holds no flags.
    """

    def __init__(self, config: TaskConfig, *, scores_only: bool = False) -> None:
        self._space, self._classes = config.label_space, ClassReader(config.label_space)
        self._columns = {index: column for column, index in enumerate(config.label_space.listed)}
        self._ignores_unlisted = config.multilabel and config.unknown_classes == "count"
        self._scores_only = scores_only
        self._numbered = any(name.isdigit() for name in config.label_space.indexes)

    def read(self, column: Coded) -> ClassSets:
        size, width, rows = len(column.values), len(self._columns), column.codes
        given, faulty = np.zeros((2, size), np.bool_)
        unlisted: dict[str, None] = {}
        lines = {}
        for code in np.flatnonzero(np.bincount(rows)).tolist():
            try:
                value = column.values[code]
                if not is_null(value):
                    lines[code] = self._cells(value, unlisted)
            except ValueError:
                faulty[code] = True
        given[list(lines)] = True
        codes = np.flatnonzero(given).repeat([len(cells) for _, cells in lines.values()])
        places = np.fromiter(chain.from_iterable(places for places, _ in lines.values()), np.int64)
        cells = list(chain.from_iterable(cells for _, cells in lines.values()))
        numbers = within_range(read_scores(cells, len(cells))[0])
        flags = np.zeros((size, width * self._space.paired), np.bool_)
        for at in np.flatnonzero(~((numbers >= 0) & (numbers <= 1))).tolist():
            flag = self._flag(cells[at])
            if flag is None:
                faulty[codes[at]] = True
            elif flag:
                flags[codes[at], places[at]] = True
        scores, likeliest = np.full(flags.shape, np.nan), np.full(size, NO_CLASS)
        if self._space.paired:
            scores[codes, places] = np.where(faulty[codes], np.nan, numbers)
        else:
            highest, first = np.zeros(size), np.full(size, width)
            np.fmax.at(highest, codes, numbers)
            np.minimum.at(first, codes, np.where(numbers == highest[codes], places, width))
            likeliest = np.array([*self._space.listed, NO_CLASS])[first]
        if self._space.binary:  # a ranking may name the likelier class alone
            scores = np.where(np.isnan(scores), complement(scores[:, ::-1]), scores)
        sound = (given & ~faulty)[rows]
        return ClassSets(sound, faulty[rows], flags[rows], scores[rows], likeliest[rows], list(unlisted))

    def is_no_answer(self, value: Any) -> bool:
        """Text such as an error's, which is neither a list nor a class that should have been in one."""
        if not isinstance(value, str | float) or is_vector(value):
            return False
        return all(self._classes.index(word) < 0 for word in re.split("[,;|]", str(value)))

    def cause(self, value: Any) -> str:
        """Why `read` refused a value."""
        try:
            _, cells = self._cells(value, {})
        except ValueError as error:
            return str(error)
        numbers = zip(cells, within_range(np.array(list(map(as_float, cells)))), strict=True)
        bad = next(cell for cell, number in numbers if not 0 <= number <= 1 and self._flag(cell) is None)
        return f"{show(bad)} is not {'' if self._scores_only else 'true, false or '}a number from 0 to 1"

    def _cells(self, value: Any, unlisted: dict[str, None]) -> tuple[Collection[int], Collection[Any]]:
        """The columns that the value speaks of, and its flag or score for each, not yet checked."""
        found, width = parsed(value), len(self._columns)
        if not isinstance(found, dict) or max(map(self._classes.index, found), default=-1) < 0:
            found = unwrapped(found, width)  # not a map by class, whose classes may be `name` and `score`
        if isinstance(found, dict) and self._space.multilabel:
            # A Parquet struct has every class, with null for those left out.
            found = Ranking(pair for pair in found.items() if pair[1] is not None)
        if isinstance(found, (Ranking, dict)):
            pairs = found.items() if isinstance(found, dict) else found
            placed = ((self._column(name, unlisted), cell) for name, cell in pairs)
            kept = [(at, cell) for at, cell in placed if at is not None]
            by_column = dict(kept)
            if isinstance(found, dict) and not len(kept) == len(by_column) == width:
                raise ValueError(f"the map must name each of the {width} classes once")
            if len(by_column) < len(kept):
                raise ValueError("it names a class twice")
            return by_column.keys(), by_column.values()
        if not isinstance(found, list):
            raise ValueError(f"{show(value)} is not a list or a map by class")
        if self._scores_only:
            if len(found) != width:
                raise ValueError(f"the list has a length of {len(found)}, but there are {width} classes")
            return range(width), found
        if self._is_indicator_row(found):
            return range(width), found
        named = [self._column(name, unlisted) for name in found]
        columns = [at for at in named if at is not None]
        return columns, [True] * len(columns)

    def _is_indicator_row(self, cells: list[Any]) -> bool:
        """Whether the list has a flag or a score for each class, as [0, 1, 1] has, and not classes."""
        if not cells or not all(self._flag(cell) is not None or 0 <= as_float(cell) <= 1 for cell in cells):
            return False
        width, named = len(self._columns), set(map(self._classes.index, cells))
        if len(cells) != width:
            if max(named) < 0 and not self._numbered:
                raise ValueError(f"the list has {len(cells)} flags or scores, but there are {width} classes")
            return False
        if named == self._columns.keys():
            return False
        if width <= 2 and max(named) >= 0:  # a longer row of flags repeats itself, as no list of classes does
            raise ValueError("the list could hold classes, or a flag for each class; use a map by class")
        return True

    def _column(self, name: Any, unlisted: dict[str, None]) -> int | None:
        index = self._classes.index(name)
        if index >= 0:
            return self._columns[index]
        if index != UNLISTED_CLASS:
            raise ValueError(f"it holds {show(name)}, which cannot be a class")
        if self._space.binary:
            raise ValueError(f"the key {show(name)} is not in `positive` or `negative`")
        if not self._ignores_unlisted:
            raise ValueError(f"{show(name)} is not among the classes; list it in `classes` (--classes)")
        unlisted[show(name)] = None
        return None

    def _flag(self, cell: Any) -> bool | None:
        flag = _FLAGS.get(cell.strip().lower()) if isinstance(cell, str) else cell
        return flag if isinstance(flag, bool) and not self._scores_only else None
