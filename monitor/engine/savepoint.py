"""Lets a replay take back a step."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np

_MUTABLE = (dict, list, set, np.ndarray)


class Savepoint:
    """The attributes of some objects, as they are now.

    Dicts, lists, sets and arrays are copied, within dicts too. All else must be immutable or among `objects`.
    """

    def __init__(self, objects: Iterable[object]) -> None:
        self._saved = [(each, _copied(vars(each))) for each in objects]

    def roll_back(self) -> None:
        """Call it once at the most."""
        for each, attributes in self._saved:
            each.__dict__ = attributes


def _copied(container: Any) -> Any:
    copied = copy(container)
    if isinstance(container, dict):
        for key, value in container.items():
            if isinstance(value, _MUTABLE):
                copied[key] = _copied(value)
    return copied
