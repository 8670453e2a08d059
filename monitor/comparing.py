"""Compares two models over files or Kafka topics, in pairs where both scored the same ids."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np

from monitor.config import Config
from monitor.engine.counts.history import Period
from monitor.engine.join.offline import OfflineJoin, Outcomes
from monitor.engine.metrics.confusion import Cells
from monitor.engine.metrics.footing import Matched
from monitor.engine.snapshot import Snapshot
from monitor.events import Floats, Ints
from monitor.outputs.report.comparison import Comparison, Contest, Question, Trial
from monitor.outputs.report.periods import Bounds
from monitor.replay import EventSource, replay_source

_JOINT_SHAPE = (1 << 22, 1 << 10, 1 << 10, 1 << 10)  # contest, the two predicted classes, and the true one


def compare_source(
    config: Config,
    source: EventSource,
    question: Question,
    bounds: Bounds,
    *,
    as_of: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Comparison:
    """The bounds are for one look at the data. The field `question.each` need not be in the config.

    Raises `InputError` for an unknown model or unusable input, and `MonitorError` for an unreachable broker.
    """
    if question.each:  # the other fields would only use up series
        config = config.model_copy(update={"segments": (question.each,), "alerts": ()})
    answers = []

    def answer(join: OfflineJoin, snapshot: Snapshot) -> None:
        answers.append(Trial(snapshot, question, bounds).once(partial(_pairs, join, snapshot.watermark)))

    replay_source(config, source, as_of, on_progress, answer, comparing=True)
    return answers[0]


def _pairs(
    join: OfflineJoin, watermark: int, period: Period | None, contests: list[Contest]
) -> list[Matched]:
    """A `Pairing`. A pair is in a segment's contest only if both of its predictions are."""
    baseline, candidate = (
        [number for number, series in join.series.items() if series.parent in totals]
        for totals in contests[0]
    )
    contest_of = np.zeros(max(chain(join.series, *chain(*contests))) + 1, np.int64)
    for place, contest in enumerate(contests[1:], 1):
        contest_of[contest.baseline + contest.candidate] = place
    joint = _Joint(contest_of)
    for batch in join.outcomes():
        outcomes = batch.only(batch.known_at <= watermark).made_in(*period) if period else batch
        joint.add(outcomes.of_series(baseline), outcomes.of_series(candidate))
    matched = joint.matched()
    return [matched, *map(matched.of_series, range(1, len(contests)))]


class _Joint:
    """The joint confusion matrix of the ids that both models scored, with a contest in place of a series."""

    def __init__(self, contest_of: Ints) -> None:
        self._contest_of = contest_of
        self._keys: Ints = np.zeros(0, np.int64)
        self._sums: Sequence[Floats] = [np.zeros(0)] * 6

    def add(self, baseline: Outcomes, candidate: Outcomes) -> None:
        _, *rows = np.intersect1d(baseline.case, candidate.case, return_indices=True)
        old, new = (
            Outcomes._make(column[kept] for column in side)
            for side, kept in zip((baseline, candidate), rows, strict=True)
        )
        contest = self._contest_of[old.series]
        contest[contest != self._contest_of[new.series]] = 0
        key = np.ravel_multi_index((contest, old.predicted, new.predicted, old.truth), _JOINT_SHAPE)
        terms = (
            np.ones(len(key)),
            old.weight,
            old.weight**2,
            new.weight,
            new.weight**2,
            old.weight * new.weight,
        )
        self._keys, cells = np.unique(np.concatenate([self._keys, key]), return_inverse=True)
        self._sums = [
            np.bincount(cells, np.concatenate(both)).astype(np.float64)
            for both in zip(self._sums, terms, strict=True)
        ]

    def matched(self) -> Matched:
        contest, old, new, truth = np.unravel_index(self._keys, _JOINT_SHAPE)
        pairs, old_weight, old_square, new_weight, new_square, products = self._sums
        outcomes = pairs.astype(np.int64)
        return Matched(
            Cells(contest, old, truth, outcomes, old_weight, old_square),
            Cells(contest, new, truth, outcomes, new_weight, new_square),
            products,
        )
