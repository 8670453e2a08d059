"""Sorts any number of outcomes by their exact scores, through scratch files."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.engine.arrays import changes
from monitor.engine.join.runs import RowTable, Run, merged, open_run, write_run
from monitor.engine.limits import EngineLimits
from monitor.events import Floats, Ints
from monitor.units import NEVER

_CLASS_BITS = 16
# The weights of one curve's outcomes that have one score. The row's key falls as the score rises.
_TIE = np.dtype([("curve", "<i8"), ("positive", "<f8"), ("negative", "<f8"), ("outcomes", "<i8")])

_SUMS = ("positive", "negative", "outcomes")


class Ties(NamedTuple):
    """Part of one curve: the weights of the positives and negatives at each score, from the highest down."""

    curve: tuple[int, int]  # a model's series and a positive class
    score: Floats
    positive: Floats
    negative: Floats
    outcomes: Ints


class ScoreSorter:
    """Ties are summed before they are stored, so that no score has more rows than fit in memory."""

    def __init__(self, scratch: Path, limits: EngineLimits) -> None:
        scratch.mkdir()
        self._scratch, self._limits = scratch, limits
        self._held: list[RowTable] = []
        self._runs: list[Run] = []

    def add(self, series: Ints, truth: Ints, score: Floats, weight: Floats) -> None:
        """The classes are in pairs, and the odd one is positive. Outcomes with no score are left out."""
        body = np.empty(len(score), _TIE)
        body["curve"] = series << _CLASS_BITS | truth | 1
        body["positive"] = weight * (truth & 1)
        body["negative"] = weight - body["positive"]
        body["outcomes"] = 1
        table = RowTable(-np.abs(score).view(np.int64), body)  # such floats are in the order of their bits
        self._held.append(table.take(np.flatnonzero(~np.isnan(score))))
        if sum(map(len, self._held)) >= self._limits.replay_spill_rows // 2:
            self._spill()

    def ties(self) -> Iterator[Ties]:
        """After the last `add`. Each curve's parts come in order."""
        self._spill()
        for chunk in merged(self._runs, self._limits.merged_rows):
            for curve, ties in _by_curve(chunk):
                yield Ties(curve, (-ties.keys).view(np.float64), *(ties.body[name] for name in _SUMS))

    def _spill(self) -> None:
        held, self._held = self._held, []
        if not any(held):
            return
        parts = [ties for _, ties in _by_curve(RowTable.concat(held).sorted())]
        table = RowTable.concat(parts).sorted() if len(parts) > 1 else parts[0]
        path = self._scratch / f"{len(self._runs)}.run"
        write_run(path, [table], len(table), searchable=False)
        self._runs.append(open_run(path, _TIE, len(table), NEVER))


def _by_curve(table: RowTable) -> Iterator[tuple[tuple[int, int], RowTable]]:
    """Each curve of a sorted table, and its rows summed to one for each score."""
    if np.ptp(table.body["curve"]):
        table = table.take(table.body["curve"].argsort(kind="stable"))
    starts = np.flatnonzero(changes(table.body["curve"])).tolist()
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
        own = table.slice(start, stop)
        firsts = np.flatnonzero(changes(own.keys))
        ties = own.take(firsts)
        for name in _SUMS if len(ties) < len(own) else ():
            ties.body[name] = np.add.reduceat(own.body[name], firsts)
        yield divmod(int(own.body["curve"][0]), 1 << _CLASS_BITS), ties
