"""Tells a task's classes from the values that its files hold."""

from collections import Counter
from collections.abc import Iterable

from monitor.config.classes import canonical
from monitor.decode.values import is_null

_BINARY_PAIRS = {"0", "1"}, {"f", "t"}
# Beside a binary pair, other values are classes once they have so many of the labels.
_ENOUGH_SHARE = 0.2
_ENOUGH_PREDICTED_SHARE, _ENOUGH_PREDICTED = 0.05, 10  # for those that the model also gives
_NO_ANSWER = {"unknown"}


class Values:
    """How often each value occurs in a column. Spellings of one class count together, under the first."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.names: dict[str, str] = {}

    def add(self, text: str, count: int = 1) -> None:
        key = canonical(text)
        self.counts[key] += count
        self.names.setdefault(key, key if _is_whole(key) and not text.isalpha() else text)

    def discard(self, text: str) -> None:
        self.counts.pop(canonical(text), None)
        self.names.pop(canonical(text), None)


def in_sorted_order(names: Iterable[str]) -> list[str]:
    """That of scikit-learn's `classes_`, and so of the columns of `predict_proba`."""
    names = list(names)
    return sorted(names, key=int) if all(map(_is_whole, names)) else sorted(names)


def from_served(predicted: Values, actual: Values) -> list[str]:
    """The classes of a multiclass task. There are none if the task is binary, with or without strays."""
    names = predicted.names | actual.names
    for key in _placeholders(names) | _totals(predicted) | _totals(actual):
        del names[key]
    shared = names.keys() & predicted.counts.keys() & actual.counts.keys()
    forms = {_form(names[key]) for key in shared if not is_null(key)}
    named = bool(forms - {"index", "negative"})

    def is_class(key: str) -> bool:
        if is_null(key):  # `none` among `hate` and `spam`, but not Python's `None`
            return key in shared and _form(names[key]) in forms
        return _form(names[key]) in forms or (named and key in actual.counts)

    classes = set(filter(is_class, names))
    if not _has_third_class({key: names[key] for key in classes - _NO_ANSWER}, shared, actual.counts):
        return []
    return in_sorted_order(names[key] for key in classes - (_NO_ANSWER - shared))


def _placeholders(keys: Iterable[str]) -> set[str]:
    """One `-` or `?` stands for no value, while `+` and `-` together are classes."""
    symbols = {key for key in keys if not any(map(str.isalnum, key))}
    return symbols if len(symbols) == 1 else set()


def _totals(column: Values) -> set[str]:
    """A spreadsheet's row of totals holds the sum of a column of indexes."""
    numbers = sorted((key for key in column.counts if _is_whole(key)), key=int)
    if len(numbers) < 2:
        return set()
    *rest, last = numbers
    is_sum = column.counts[last] == 1 and int(last) == sum(int(key) * column.counts[key] for key in rest)
    is_apart = int(last) > int(rest[-1]) + 1 and int(rest[-1]) <= len(rest)
    return {last} if is_sum and is_apart else set()


def _has_third_class(names: dict[str, str], shared: set[str], labels: Counter[str]) -> bool:
    pair = next((pair for pair in _BINARY_PAIRS if pair <= names.keys()), None)
    if pair is None:
        return sum(key in labels for key in names) > 2
    is_numbered = all(_is_whole(names[key]) for key in pair)
    further = {key for key in names.keys() - pair if _is_whole(key) or not is_numbered}
    total = sum(labels[key] for key in names)
    predicted = sum(labels[key] for key in further & shared)
    return (
        sum(labels[key] for key in further & shared if _form(key) != "negative") >= _ENOUGH_PREDICTED
        or predicted >= max(2, _ENOUGH_PREDICTED_SHARE * total)
        or sum(labels[key] for key in further) >= max(1 if predicted else 2, _ENOUGH_SHARE * total)
    )


def from_labels(actual: Values) -> list[str]:
    """Where no class was served. A negative number among indexes marks a row as unlabelled."""
    names = [name for key, name in actual.names.items() if not is_null(key) and key not in _NO_ANSWER]
    indexes = [name for name in names if _form(name) == "index"]
    return in_sorted_order(indexes if len(indexes) > 2 and 2 * len(indexes) > len(names) else names)


def for_vector(width: int, actual: Values) -> list[str]:
    """The class at each place of a list of scores. There are none if the labels do not show them."""
    names = from_labels(actual)
    for found in (names, actual.names.values()):
        if len(found) == width:
            return in_sorted_order(found)
    indexes = list(map(str, range(width)))
    return indexes if names and set(names) <= set(indexes) else []


def _is_whole(text: str) -> bool:
    return text.isascii() and text.removeprefix("-").isdecimal()


def _form(name: str) -> str:
    """A task's classes are written alike, and a stray such as `-100` or `NOT_PARSABLE` seldom is."""
    if _is_whole(name):
        return "negative" if name.startswith("-") else "index"
    return "upper" if name.isupper() else "lower" if name.islower() else "mixed"
