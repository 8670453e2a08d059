"""Whether the values of a field stand for different classifiers, going by their classes and models."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

Rows = Iterable[tuple[str | None, str | None]]  # the field's value, and a class or a model
_ENOUGH = 10  # labels
_MOST_COMPARED = 50  # values of the field
_UNSEEN = 0.05  # the share of labels that may be of classes that the sample missed


class Contrast(NamedTuple):
    """A group is of values that have no class, or no model, in common with the other values."""

    class_groups: int
    model_groups: int  # 0 if no model is named
    classes_differ: bool  # some two values have at most one class in common, such as `ok`
    all_binary: bool

    @property
    def is_certain(self) -> bool:
        if self.model_groups > 1:
            return self.class_groups > 1 or self.classes_differ
        # The two classes of one model may be spelled differently in each country.
        return self.class_groups > 1 and not (self.model_groups == 1 and self.all_binary)

    @property
    def is_possible(self) -> bool:
        """Each country may have its own model, so models alone prove nothing."""
        return self.class_groups > 1 or self.model_groups > 1 or self.classes_differ


def contrast(labelled: Rows, predicted: Rows, models: Rows) -> Contrast:
    truths, answers, makers = _by_value(labelled), _by_value(predicted), _by_value(models)
    busiest = sorted(truths, key=lambda value: -truths[value].total())[:_MOST_COMPARED]
    known = {value: truths[value] for value in busiest if _is_complete(truths[value])}
    # One classifier's errors reach into the classes of its other segments.
    every_class = set[str]().union(*known.values())
    classes = [set(known[value]) | (every_class & set(answers.get(value, ()))) for value in known]
    return Contrast(
        class_groups=_groups(classes),
        model_groups=_groups(set(makers[value]) for value in busiest if value in makers),
        classes_differ=any(len(one & other) <= 1 for one, other in combinations(classes, 2)),
        all_binary=all(len(one) == 2 for one in classes),
    )


def _by_value(rows: Rows) -> Mapping[str, Counter[str]]:
    found = defaultdict[str, Counter[str]](Counter)
    for value, name in rows:
        if value and name:
            found[value][name] += 1
    return dict(found)


def _is_complete(classes: Counter[str]) -> bool:
    """The share of classes seen only once estimates the share unseen (Good-Turing)."""
    once = sum(count == 1 for count in classes.values())
    return len(classes) > 1 and classes.total() >= _ENOUGH and once <= _UNSEEN * classes.total()


def _groups(sets: Iterable[set[str]]) -> int:
    """How many are left when those that overlap are merged."""
    groups: list[set[str]] = []
    for one in sets:
        merged = one.union(*(group for group in groups if group & one))
        groups = [*(group for group in groups if not group & one), merged]
    return len(groups)
