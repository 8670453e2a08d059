"""Whether the predictions of one class get labels far more often than those of another."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from monitor.engine.counts import keys
from monitor.engine.counts.activity import DELAY_BOUNDS
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.confusion import wilson
from monitor.engine.snapshot import Snapshot
from monitor.units import FOREVER, NEVER

_RATIO = 2
_DEVIATIONS = 3  # of each share's bound: the question is asked at every scrape
_MIN_LABELS = 20  # of the class that gets more
_MIN_DELAYS = 100  # to tell how long labels take
_MIN_SIGN_OF_LABELS = 5  # with fewer, a class's labels may all be slower than any seen so far

ByClass = Mapping[tuple[int, int], int]  # by series and predicted class


class _LabelRate(NamedTuple):
    predicted: int
    labelled: int
    predictions: int

    def bound(self, side: int) -> float:
        """Wilson's, below for -1 and above for 1."""
        return wilson(self.labelled, self.predictions, _DEVIATIONS)[side > 0]


class LabelBias(NamedTuple):
    series: int
    window: str
    most: _LabelRate
    least: _LabelRate  # without the predictions whose labels may still come


def find_label_bias(snapshot: Snapshot, *, current: bool) -> LabelBias | None:
    """The first bias beyond doubt, in the shortest window that shows one.

    If `current`, a model is left out once it has no traffic, or a shorter window shows it evenly labelled.
    """
    lengths = snapshot.config.window_lengths | {ALL: FOREVER}
    reach = max(snapshot.config.window_lengths.values(), default=0) + snapshot.config.join.wait
    models = [
        number
        for number, series in snapshot.series.items()
        if not series.key.segment and (not current or series.last_seen >= snapshot.watermark - reach)
    ]
    young = cache(lambda age: _by_class(_unlabelled_within(snapshot, age), Kind.UNLABELLED, models))

    def due(number: int, seen: _LabelRate) -> _LabelRate:
        if snapshot.watermark == NEVER:  # without times, no label is on its way
            return seen
        age = _label_horizon(snapshot) if seen.labelled >= _MIN_SIGN_OF_LABELS else snapshot.config.join.wait
        older = seen.predictions - young(age).get((number, seen.predicted), 0)
        return seen._replace(predictions=max(older, seen.labelled))

    even = set()
    for window in sorted(lengths.keys() & snapshot.windows.keys(), key=lengths.__getitem__):
        for (number, group), classes in _coverage(snapshot, window, models).items():
            if len(classes) < 2 or (number, group) in even:
                continue
            if current and max(c.bound(1) for c in classes) < _RATIO * min(c.bound(-1) for c in classes):
                even.add((number, group))
            elif enough := [each for each in classes if each.labelled >= _MIN_LABELS]:
                most = max(enough, key=lambda each: each.bound(-1))
                limit = most.bound(-1) / _RATIO
                short = (due(number, each) for each in classes if each.bound(1) < limit)
                if least := next((each for each in short if each.bound(1) < limit), None):
                    return LabelBias(number, window, most, least)
    return None


def _coverage(snapshot: Snapshot, window: str, models: list[int]) -> dict[tuple[int, int], list[_LabelRate]]:
    """By series, and by the group of classes among which a prediction chooses."""
    total = snapshot.windows[window].total
    labelled, unlabelled = (_by_class(total, kind, models) for kind in (Kind.LABELLED, Kind.UNLABELLED))
    groups = defaultdict(list)
    for key in sorted({*labelled, *unlabelled}):
        (number, predicted), hits = key, labelled.get(key, 0)
        group = predicted >> snapshot.config.label_space.group_bits
        groups[number, group].append(_LabelRate(predicted, hits, hits + unlabelled.get(key, 0)))
    return groups


def _by_class(tally: Tally, kind: Kind, models: list[int]) -> ByClass:
    wanted = keys.of_kind(tally.keys, kind) & np.isin(keys.series(tally.keys), models)
    counted = Tally.of(keys.without_bin(tally.keys[wanted]), tally.counts[wanted]).at_least_zero()
    named = zip(keys.series(counted.keys).tolist(), keys.predicted(counted.keys).tolist(), strict=True)
    return dict(zip(named, counted.counts.tolist(), strict=True))


def _label_horizon(snapshot: Snapshot) -> int:
    """The age past which a prediction is unlikely to get a label: twice the longest delay seen."""
    counts, wait = snapshot.activity.delay_counts, snapshot.config.join.wait
    if sum(counts) < _MIN_DELAYS:
        return wait
    longest = max(bound for bound, count in zip((*DELAY_BOUNDS, wait), counts, strict=True) if count)
    return min(2 * longest, wait)


def _unlabelled_within(snapshot: Snapshot, age: int) -> Tally:
    """Has at least the unlabelled predictions that are younger than `age`."""
    levels = (window.rollup for window in snapshot.windows.values() if window.rollup)
    reaching = [rollup for rollup in levels if rollup.start <= snapshot.watermark - age]
    if not reaching:
        return snapshot.waiting_counts
    rollup = min(reaching, key=lambda each: each.length)
    first_slot = rollup.start_of(rollup.slot_of(snapshot.watermark - age))
    return Tally.sum(piece.only(Kind.UNLABELLED) for piece in rollup.query(first_slot, FOREVER))
