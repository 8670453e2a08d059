"""One class against the rest, slot by slot: what charts draw and what rules test."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain, starmap
from typing import NamedTuple

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.arrays import NO_INTS
from monitor.engine.counts import keys
from monitor.engine.counts.history import History
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Deltas, gathered
from monitor.engine.counts.weights import weighted_deltas
from monitor.events import Floats, Ints


class Column(IntEnum):
    PREDICTIONS = 0  # these two by the prediction's own time, labelled or not
    FLAGS = 1
    TP = 2
    FP = 3
    FN = 4
    TN = 5


class Scope(NamedTuple):
    series: tuple[int, ...]  # whose counts are summed
    class_index: int


class Scopes:
    """Sums counts for many scopes at once. The cost follows the cells that are given, and the result."""

    def __init__(self, scopes: Sequence[Scope], space: LabelSpace, power: int = 0) -> None:
        """With a `power`, it sums that power of the outcomes' weights, and no predictions."""
        self._bits, self._power = space.group_bits, power
        sizes = np.array([len(scope.series) for scope in scopes], np.int64)
        series = np.array([number for scope in scopes for number in scope.series], np.int64)
        classes = np.array([scope.class_index for scope in scopes], np.int64).repeat(sizes)
        self._firsts = np.cumsum(sizes) - sizes
        self._watched = np.append(np.bincount(series) > 0, False)
        # The sum over a group's classes stands in for TN, until `timeline` subtracts the rest from it.
        wanted = [
            _cell(series, classes >> self._bits * (column in _OF_ANY_CLASS), column) for column in Column
        ]
        self._cells, places = np.unique(np.concatenate([NO_INTS, *wanted]), return_inverse=True)
        self._places = places.reshape(len(Column), -1)

    def timeline(self, pieces: Iterable[Deltas], starts: Ints) -> Floats:
        """Counts by slot, `Column` and scope. Each slot lasts until the next, and the last has no end."""
        table = np.zeros((len(starts), len(self._cells)))
        for piece in gathered(pieces, _SMALL_PIECE) if table.size else ():
            piece = piece[self._watched.take(keys.series(piece.key), mode="clip") & (piece.time >= starts[0])]
            piece = weighted_deltas(piece, self._power) if self._power else piece
            cells, rows = _cells_of(piece.key, self._bits)
            places = self._cells.searchsorted(cells)
            known = self._cells.take(places, mode="clip") == cells
            slots = starts.searchsorted(piece.time, side="right")[rows[known]] - 1
            np.add.at(
                table.reshape(-1), slots * len(self._cells) + places[known], piece.count[rows[known]] * 1.0
            )
        counts = table.take(self._places, axis=1)
        if counts.shape[2] > len(self._firsts):
            counts = np.add.reduceat(counts, self._firsts, axis=2)
        counts[:, Column.TN] -= counts[:, Column.TP : Column.TN].sum(axis=1)
        return counts.clip(0, out=counts)  # as in `Tally.at_least_zero`


def read_columns(
    history: History, scopes: Sequence[Scope], spans: Sequence[tuple[int, int, int]], starts: Ints
) -> Floats:
    """Counts by slot, `Column` and scope, from spans as `Rollups.query` takes them.

    With weights, the columns come three times: counts, sums of weights, and sums of their squares.
    """
    layers = [
        Scopes(scopes, history.label_space, power).timeline(
            chain.from_iterable(starmap(history.counts.query, spans)), starts
        )
        for power in range(3 if history.weighted else 1)
    ]
    return np.concatenate(layers, axis=1) if history.weighted else layers[0]


_SMALL_PIECE = 1 << 14
_OF_ANY_CLASS = (Column.PREDICTIONS, Column.TN)


def _cell(series: Ints, class_index: Ints | int, column: Ints | int) -> Ints:
    return series << 13 | class_index << 3 | column


def _cells_of(key: Ints, group_bits: int) -> tuple[Ints, Ints]:
    """The cells that keys count for, each with the row of its key."""
    series, predicted, truth = keys.series(key), keys.predicted(key), keys.truth(key)
    known = predicted != keys.UNKNOWN_CLASS
    made, settled = keys.kind(key) == Kind.PREDICTION, keys.kind(key) == Kind.OUTCOME
    parts = [
        (
            _cell(series, predicted >> group_bits, np.where(made, Column.PREDICTIONS, Column.TN)),
            (made | settled) & known,
        ),
        (
            _cell(series, predicted, np.where(made, Column.FLAGS, Column.TP + (predicted != truth))),
            made | settled,
        ),
        (_cell(series, truth, Column.FN), settled & (predicted != truth)),
    ]
    rows = [np.flatnonzero(counted) for _, counted in parts]
    cells = [every[at] for (every, _), at in zip(parts, rows, strict=True)]
    return np.concatenate(cells), np.concatenate(rows)
