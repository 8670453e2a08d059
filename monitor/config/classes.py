"""Which values stand for which class."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}|(-?(?:0|[1-9]\d*))(?:\.0+|(?:\.0+)?e\+00)")
OTHER = "__other__"
_TRUTH_VALUES = {"true": "1", "false": "0"}
_POSTGRES_BOOLEANS = {"t": "1", "f": "0"}  # only in a binary task: among many classes, F is a grade


def canonical(text: str) -> str:
    """One spelling for `1`, `1.0` and `True`, and for ` Spam` and `spam`. `012` stays apart from `12`."""
    folded = unicodedata.normalize("NFC", text.strip().casefold())
    whole = _WHOLE_NUMBER.fullmatch(folded)
    return (whole[1] or whole[2]) if whole else _TRUTH_VALUES.get(folded, folded)


class LabelSpace:
    """A task's classes, by index. They fall into groups, and an event has one class of each group.

    A binary task is one group: 0 is negative and 1 is positive. A multi-label task has such a pair for each
    of its classes. A multiclass task is one group, with OTHER for every class that is not listed.
    `listed` has the indexes in the config's order, and `reported` those that have metrics.

    Stored rows hold indexes, so a class keeps the place and the name that it had in `earlier`, which is the
    `numbered` of the task that wrote them. New classes come after those, wherever the config lists them.
    """

    def __init__(
        self,
        spellings: Sequence[Sequence[str]],
        *,
        binary: bool,
        multilabel: bool = False,
        earlier: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.binary, self.multilabel = binary, multilabel
        self.spellings = [list(group) for group in spellings]
        self.paired = binary or multilabel
        self.group_bits = 1 if self.paired else 10  # an index, shifted right by these, is its group
        given = [",".join(group) for group in spellings]
        other = None if self.paired else _name_for_unlisted(given)
        if binary:
            self.numbered, self.listed = list(earlier or given), [0, 1]
        else:
            self.numbered, self.listed = _numbered(given, earlier, other)
        self.names = self.numbered
        if multilabel:
            self.names = [name for listed in self.numbered for name in (f"not {listed}", listed)]
            self.listed = [2 * place + 1 for place in self.listed]
        self.other = None if other is None else self.numbered.index(other)
        self.reported = [1] if binary else self.listed
        self.indexes: dict[str, int] = {}
        for index, group in zip(self.listed, spellings, strict=True):
            if taken := [spelling for spelling in group if canonical(spelling) in self.indexes]:
                raise ValueError(f"{taken[0]!r} names two classes")
            self.indexes |= dict.fromkeys(map(canonical, group), index)
        for alias, name in (aliases or {}).items():
            self._add_alias(alias, name)

    def _add_alias(self, alias: str, name: str) -> None:
        index = self.index(name)
        if index is None:
            raise ValueError(f"{name!r} is not one of the task's classes; list it in `classes` (--classes)")
        if self.indexes.setdefault(canonical(alias), index) != index:
            raise ValueError(f"{alias!r} names two classes")
        self.spellings[self.listed.index(index)].append(alias)

    def has_figures(self, index: int) -> bool:
        return bool(index & 1) if self.paired else index != self.other

    def index(self, text: str) -> int | None:
        key = canonical(text)
        if self.binary and key not in self.indexes:
            key = _POSTGRES_BOOLEANS.get(key, key)
        return self.indexes.get(key)


def _name_for_unlisted(given: list[str]) -> str:
    """A listed OTHER is a class like any other, with metrics, so the unlisted ones need another name."""
    name, taken = OTHER, set(map(canonical, given))
    while name in taken:
        name += "_"
    return name


def _numbered(given: list[str], earlier: Sequence[str], other: str | None) -> tuple[list[str], list[int]]:
    """The names by place, and the place of each given one."""
    names: dict[str, str] = {}
    for name in (*(earlier or given), *filter(None, [other]), *given):
        names.setdefault(canonical(name), name)
    places = {key: place for place, key in enumerate(names)}
    return list(names.values()), [places[canonical(name)] for name in given]
