"""Compares two models over files or Kafka topics, in pairs where both scored the same ids."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from monitor.config import Config
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.join.offline import Outcomes
from monitor.engine.metrics.comparison import estimate_difference
from monitor.engine.metrics.confusion import Cells
from monitor.events import Floats, Ints
from monitor.outputs.report.comparison import Comparison, Question, is_bounded
from monitor.outputs.report.model import Warning
from monitor.outputs.report.periods import Bounds, with_period
from monitor.replay import EventSource, Replay, replay_source
from monitor.units import MINUTE, round_down, round_up

_LEAST_SHARED = 0.5  # of the outcomes of the model that has fewer; below it, pairing would waste most of them
_CELL_BITS = 32


def compare_source(
    config: Config,
    source: EventSource,
    baseline: str,
    candidate: str,
    metric: str,
    margin: float,
    bounds: Bounds,
    *,
    as_of: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Comparison:
    """Each model is named as MODEL or MODEL:VERSION. The bounds are for one look at the data.

    Raises `InputError` for an unknown model or unusable input, and `MonitorError` for an unreachable broker.
    """
    question, tallies = Question(baseline, candidate, metric, margin), _Tallies()

    def count(run: Replay, watermark: int) -> None:
        numbers, (start, stop) = question.select(run.join.series), bounds.at(watermark)
        start, stop = round_down(start, MINUTE), min(round_up(stop, MINUTE), watermark + 1)
        for outcomes in run.join.outcomes(start, stop):
            tallies.add(*(outcomes.of_series(side) for side in numbers))

    status = replay_source(config, source, as_of, on_progress, count)
    if is_bounded(bounds):
        status = with_period(status, bounds)
    every, (shared, products) = tallies.every(), tallies.shared()
    pairs, totals = (
        shared[0].cases(config.label_space),
        [cells.cases(config.label_space) for cells in every],
    )
    paired = pairs > 0 and pairs >= _LEAST_SHARED * min(totals)
    sides = shared if paired else every
    estimate = estimate_difference(*sides, config.label_space, metric, products=products if paired else None)
    comparison = question.answer(estimate, sides, status, paired=paired)
    if paired and pairs < max(totals):
        left_out = f"{totals[0] - pairs:,} of the baseline's and {totals[1] - pairs:,} of the candidate's"
        comparison.warnings.append(Warning("unpaired_outcomes", f"Outcomes left out, unpaired: {left_out}."))
    return comparison


class _Sums:
    """Columns of numbers, summed by key."""

    def __init__(self, width: int) -> None:
        self.keys: Ints = np.zeros(0, np.int64)
        self.columns: Sequence[Floats] = [np.zeros(0)] * width

    def add(self, key: Ints, columns: Iterable[Floats]) -> None:
        self.keys, rows = np.unique(np.concatenate([self.keys, key]), return_inverse=True)
        self.columns = [
            np.bincount(rows, np.concatenate(both)).astype(np.float64)
            for both in zip(self.columns, columns, strict=True)
        ]


class _Tallies:
    """Each model's confusion matrix, and the joint one of the ids that both scored."""

    def __init__(self) -> None:
        self._baseline, self._candidate, self._joint = _Sums(3), _Sums(3), _Sums(7)

    def add(self, baseline: Outcomes, candidate: Outcomes) -> None:
        self._baseline.add(_cells(baseline), _powers(baseline.weight))
        self._candidate.add(_cells(candidate), _powers(candidate.weight))
        _, old, new = np.intersect1d(baseline.case, candidate.case, return_indices=True)
        old_weight, new_weight = baseline.weight[old], candidate.weight[new]
        self._joint.add(
            _cells(baseline)[old] << _CELL_BITS | _cells(candidate)[new],
            [*_powers(old_weight), *_powers(new_weight), old_weight * new_weight],
        )

    def every(self) -> tuple[Cells, Cells]:
        old, new = self._baseline, self._candidate
        return _confusion(old.keys, old.columns), _confusion(new.keys, new.columns)

    def shared(self) -> tuple[tuple[Cells, Cells], Floats]:
        (old, new), columns = np.divmod(self._joint.keys, 1 << _CELL_BITS), self._joint.columns
        return (_confusion(old, columns[:3]), _confusion(new, columns[3:6])), columns[6]


def _cells(outcomes: Outcomes) -> Ints:
    return keys.pack(Kind.OUTCOME, np.zeros_like(outcomes.truth), outcomes.predicted, outcomes.truth)


def _powers(weight: Floats) -> list[Floats]:
    return [np.ones(len(weight)), weight, weight**2]


def _confusion(cells: Ints, sums: Sequence[Floats]) -> Cells:
    outcomes, weight, square = sums
    return Cells(
        keys.series(cells),
        keys.predicted(cells),
        keys.truth(cells),
        outcomes.astype(np.int64),
        weight,
        square,
    )
