"""Scores that a file holds in a column for each class, such as `prob_cat` and `prob_dog`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from monitor.config.classes import canonical
from monitor.decode.columns import Field, FieldKind, RowBatch, as_list
from monitor.decode.values import is_null
from monitor.errors import InputError

# Any prefix would also take in features, and one-hot labels such as `true_cat`.
_WORD = r"(?:y|p|pred(?:icted|iction)?|prob(?:a|s|ability|abilities)?|scores?|conf(?:idence)?|class)"
_GAP = r"[\W_]"
_PREFIX = re.compile(rf"{_GAP}*(?:{_WORD}{_GAP}*){{0,4}}", re.IGNORECASE)
_SUFFIX = re.compile(rf"(?:{_GAP}+{_WORD})?[)\]]?", re.IGNORECASE)

Affixes = tuple[str, str]


def _by_class(names: Sequence[str], affixes: Affixes) -> dict[str, str]:
    """The columns with these affixes, under what stands between them."""
    prefix, suffix = affixes
    fitting = (name for name in map(str.strip, names) if name.startswith(prefix) and name.endswith(suffix))
    return {name.removeprefix(prefix).removesuffix(suffix): name for name in fitting}


def find_class_columns(names: Sequence[str], classes: Sequence[str], *, only: bool) -> dict[str, str]:
    """Each class's column, or nothing. Unless `only`, columns that are named alike add their classes."""
    candidates: dict[Affixes, None] = {}
    for name in map(str.strip, names):
        for match in re.finditer(re.escape(classes[0]), name, re.IGNORECASE):
            prefix, suffix = name[: match.start()], name[match.end() :]
            if _PREFIX.fullmatch(prefix) and _SUFFIX.fullmatch(suffix):
                candidates[prefix, suffix] = None
    found = []
    for affixes in candidates:
        columns = _by_class(names, affixes)
        spelled = {canonical(name): name for name in columns}
        if all(canonical(name) in spelled for name in classes):
            listed = {name: columns.pop(spelled[canonical(name)]) for name in classes}
            # With no gap after it, the prefix `p` would also fit `price`.
            is_distinct = re.search(_GAP, "".join(affixes))
            further = {name: column for name, column in columns.items() if is_distinct or name.isdecimal()}
            found.append(listed if only else listed | further)
    if len(found) > 1:
        first, second = (columns[classes[0]] for columns in found[:2])
        raise InputError(
            f"both `{first}` and `{second}` could hold the scores of {classes[0]!r}; "
            "remove one set of columns, or name the predicted class with --prediction"
        )
    return found[0] if found else {}


def score_fields(columns: Sequence[str]) -> list[Field]:
    return [Field(name, FieldKind.SCORE) for name in columns]


def with_score_lists(batch: RowBatch, columns: Sequence[str], path: str) -> RowBatch:
    """Adds the column `path`, with a list of each row's scores."""
    blank = [None] * len(batch)
    rows = zip(*(as_list(batch.columns.get(field, blank)) for field in score_fields(columns)), strict=True)
    lists = [None if all(map(is_null, row)) else list(row) for row in rows]
    return replace(batch, columns={**batch.columns, Field(path, FieldKind.NESTED): lists})
