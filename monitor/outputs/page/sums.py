"""Sums outcomes into the lists of numbers that the page's scripts make figures from."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from monitor.engine.counts.tally import Deltas
from monitor.engine.metrics.timeline import Column, Scope, Scopes
from monitor.engine.snapshot import Snapshot
from monitor.events import Floats, Ints

CELLS = (Column.TP, Column.FP, Column.FN, Column.TN)

Query = Callable[[], Iterable[Deltas]]


def sums_by_slot(
    snapshot: Snapshot, scopes: Sequence[Scope], query: Query, starts: Ints, columns: Sequence[Column] = CELLS
) -> NDArray[np.int64 | np.object_]:
    """By slot and scope, `Sums`: counts of the columns, then any sums of weights and of their squares."""

    def table(power: int) -> Floats:
        return Scopes(scopes, snapshot.config.label_space, power).timeline(query(), starts).transpose(0, 2, 1)

    counts = table(0).astype(np.int64)
    if not snapshot.weighted:
        return counts.take(columns, axis=2)
    # A cell with no outcomes may be left with a rounding error, which would pass for a figure.
    sums = [(table(power) * (counts > 0)).take(CELLS, axis=2) for power in (1, 2)]
    # As objects, so that counts stay integers beside the floats.
    return np.concatenate([counts.take(columns, axis=2), *sums], axis=2, dtype=object)
