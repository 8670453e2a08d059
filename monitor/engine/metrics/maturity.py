"""How far the labelling of each cohort has come. A cohort is the predictions of one slot of time.

The share of labels that has come by each age is fitted by the chain-ladder method, apart for each predicted
class and for right and wrong predictions. A pause or a backlog delays labels but keeps their order. So if a
cohort has clearly fewer or more labels than is usual at its age, it is given the age at which that is usual.
"""

import numpy as np

from monitor.engine.counts import keys
from monitor.engine.counts.history import Period, Rollups
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import age_class
from monitor.engine.counts.tally import NO_DELTAS, Deltas
from monitor.events import Floats, Ints, Mask
from monitor.scores import AGE_EDGES
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, round_down, round_up

MATURE = 0.95  # of a period's labels
FITTED_FROM = 28 * DAY  # before the cohorts that may still get labels
BY_MINUTE = 4 * HOUR  # younger cohorts are told apart by the minute
_COMPLETE = 0.98  # of the slowest kind of label
_FITTED_COHORTS = 700
_PRIOR_LABELS = 10  # a class with few labels keeps the pace of all that were right, or wrong
_CLEARLY = 2.5  # standard deviations by which a cohort's share of labels must be off to give it another age
_DOUBLING = 4  # age bins
_TINY = 1e-9


class Maturity:
    """Fitted to a task's label ages as of one watermark. Without those, every cohort is taken to be mature.

    With `silence_is_a_label`, how many labels to expect is unknown, so a cohort goes by its age alone.
    `tail` is 0 once the data show how long labels can take. Until then it is the share of labels that came in
    the later half of the ages seen so far, and `arrived` speaks only of labels that come within those ages.
    """

    def __init__(self, ages: Rollups | None, watermark: int, wait: int, silence_is_a_label: bool) -> None:
        self._now, self._wait, self._by_age_alone = watermark + 1, wait, silence_is_a_label
        self.tail, self.horizon = 0.0, 0  # the age by which nearly all labels have come
        self.starts: Ints = np.array([NEVER])  # of the cohorts
        self._made, self._share = np.zeros(1), np.ones(1)
        self._arrived = np.ones((1, 1, 2))  # by cohort, predicted class, and right or wrong
        self._slowest = np.ones(1)
        counts = Deltas.concat(ages.hours.query(NEVER, FOREVER)) if ages else NO_DELTAS
        if ages and counts:
            self._fit(ages, counts)

    def arrived(self, times: Ints, predicted: Ints) -> Floats:
        """For predictions of these times and classes, the share of labels that came: if right, if wrong."""
        classes = np.minimum(age_class(predicted), self._arrived.shape[1] - 1)
        return self._arrived[self._cohort(times), classes].T

    def share(self, times: Ints) -> Floats:
        """The same for all the predictions of each time together."""
        return self._share[self._cohort(times)]

    def of(self, period: Period) -> float:
        return float(self.by_slot(np.array([period.start]), period.stop)[0])

    def by_slot(self, starts: Ints, stop: int) -> Floats:
        """The share that has come of each slot's expected labels. Each slot lasts until the next."""
        edges = np.minimum(np.append(starts, stop), self._now)
        bounds = np.append(self.starts, max(self._now, self.starts[-1] + 1))
        made, come = (
            np.diff(np.interp(edges, bounds, np.append(0, each.cumsum())))
            for each in (self._made, self._made * self._share)
        )
        return np.where(made > _TINY, come / np.maximum(made, _TINY), 1).clip(0, 1)

    @property
    def mature_before(self) -> int:
        """Every earlier cohort has nearly all its labels, even of the slowest kind."""
        if self._by_age_alone and len(self.starts) > 1:
            return round_down(self._now - self._wait, MINUTE)
        immature = np.flatnonzero((self._slowest < _COMPLETE) & (self._made > 0))
        return int(self.starts[immature[0]]) if len(immature) else FOREVER

    def _cohort(self, times: Ints) -> Ints:
        return self.starts.searchsorted(times, side="right") - 1

    def _fit(self, ages: Rollups, counts: Deltas) -> None:
        first = int(counts.time.min())
        recent = max(round_down(self._now - BY_MINUTE, HOUR), first)
        minutes = Deltas.concat(ages.minutes.query(recent, FOREVER))
        counts = Deltas.concat([counts[counts.time < recent], minutes])
        if not counts:
            return
        oldest = self._now - int(counts.time.min())
        edges = np.minimum(AGE_EDGES[: AGE_EDGES.searchsorted(min(oldest, self._wait)) + 1], self._wait)
        curves = _Curves(self._triangle(counts, edges, recent), edges, by_age_alone=self._by_age_alone)
        self.tail = 0.0 if edges[curves.reach] >= self._wait else curves.tail
        self.horizon = int(edges[curves.horizon])

        young = self._now - np.round(MINUTE * 1.25 ** np.arange(26)).astype(np.int64)
        young = np.append(young, self._now - 1) // MINUTE * MINUTE
        hours = np.unique(counts.time[counts.time < recent])
        self.starts = np.unique(np.r_[NEVER, hours, recent, young[young > recent]])
        cohort = self._cohort(counts.time)
        self._made, labelled = (
            np.bincount(cohort, counts.count * keys.of_kind(counts.key, kind), len(self.starts)).clip(0)
            for kind in (Kind.PREDICTION, Kind.LABELLED)
        )
        stops = np.minimum(np.append(self.starts[1:], self._now), self.starts + HOUR)
        age = self._now - (self.starts + stops) / 2
        stage = curves.stage(np.interp(age, edges, np.arange(len(edges))), labelled, self._made)
        complete = ((labelled >= self._made) & (self._made > 0)) | (self._now - stops >= self._wait)
        complete[0] = True
        self._arrived = np.where(complete[:, None, None], 1, curves.arrived(stage))
        self._share, self._slowest = curves.overall(stage), curves.slowest(stage)
        if self.tail:  # any prediction may yet get a label
            so_far = 1 - self.tail if self._by_age_alone else labelled / np.maximum(self._made, 1)
            doubt = min(1.0, 4 * self.tail)
            self._share = (1 - doubt) * self._share + doubt * np.minimum(self._share, so_far)
            self._slowest = np.zeros(len(stage))
        self._share[complete] = self._slowest[complete] = 1

    def _triangle(self, counts: Deltas, edges: Ints, recent: int) -> "_Triangle":
        """From the cohorts that the fit rests on, at one width unless they are younger than BY_MINUTE."""
        counts = counts[counts.time >= counts.time.max() - self._wait - FITTED_FROM]
        width = round_up(max(int(np.ptp(counts.time)) // _FITTED_COHORTS, 1), HOUR)
        slots = np.where(counts.time < recent, counts.time // width * width, counts.time)
        starts, cohort = np.unique(slots, return_inverse=True)
        stops = np.where(starts < recent, np.minimum(starts + width, recent), starts + MINUTE)
        is_label = keys.of_kind(counts.key, Kind.LABELLED)
        key = counts.key[is_label]
        shape = (len(starts), len(edges), int(keys.predicted(key).max(initial=0)) + 1, 2)
        age_bin = np.minimum(keys.score_bin(key), len(edges) - 1)
        cells = np.ravel_multi_index((cohort[is_label], age_bin, keys.predicted(key), keys.truth(key)), shape)
        labels = np.bincount(cells, counts.count[is_label], np.prod(shape)).reshape(shape).clip(0)
        made = np.bincount(cohort, counts.count * ~is_label).clip(0)
        return _Triangle(made, labels.cumsum(axis=1), stops[:, None] + edges <= self._now)


class _Triangle:
    """By cohort and age bin: the labels that had come, for each class and for right and wrong."""

    def __init__(self, made: Floats, labels: Floats, seen: Mask) -> None:
        self.made, self.labels = made, labels
        self.seen = seen  # whether the whole cohort has reached that age


class _Curves:
    """The share of labels that has come at each stage. A stage is an age bin, or lies between two."""

    def __init__(self, triangle: _Triangle, edges: Ints, *, by_age_alone: bool) -> None:
        made, labels, seen = triangle.made, triangle.labels, triangle.seen
        self._bins, self._by_age_alone = np.arange(len(edges)), by_age_alone
        self.reach = int(self._bins[seen.any(axis=0)].max(initial=0))  # the oldest age that was seen
        by_outcome = _chain_ladder(labels.sum(axis=2), seen)
        self._overall = _chain_ladder(labels.sum(axis=(2, 3)), seen)
        totals = labels[:, -1].sum(axis=0)
        self._occurs = totals.sum(axis=0) > 0
        by_outcome[:, ~self._occurs] = self._overall[:, None]
        self._by_outcome = by_outcome
        self._table = _shrunk(_chain_ladder(labels, seen), totals, by_outcome)
        slowest = by_outcome.min(axis=1)
        self.horizon = int(np.argmax(slowest >= 0.995))
        lately = 1 - slowest[max(self.reach - _DOUBLING, 0)]
        slower_than_seen = labels[:, -1].sum() - labels[:, self.reach].sum() > (1 - _COMPLETE) * totals.sum()
        unseen = not (self._occurs.any() if by_age_alone else self._occurs.all())  # they may be the slow ones
        self.tail = float(lately * (lately > 1 - _COMPLETE))
        if unseen or (slower_than_seen and not self.reach):
            self.tail = 1.0

        overall = labels.sum(axis=(2, 3))
        last = np.maximum(seen.sum(axis=1) - 1, 0)
        due = made * self._overall[last] * seen[:, 0]
        eventual = (overall[np.arange(len(made)), last] * seen[:, 0]).sum() / max(due.sum(), _TINY)
        self._usual = min(eventual, 1) * self._overall  # the share of predictions with a label, by age
        # The first mistakes may have come at an age that no whole cohort has reached, which the fit omits.
        beyond = 1 - (labels[:, self.reach].sum(axis=(0, 1)) + _TINY) / (totals.sum(axis=0) + _TINY)
        if beyond.max() > 1 - _COMPLETE:
            self.tail = max(self.tail, float(beyond.max()))
        old = seen[:, 0] & (slowest[last] >= 0.9)
        if not by_age_alone and old.any():
            final = labels[old, last[old]] / np.maximum(self._table[last[old]], _TINY)
            stages = self.stage(self._bins.astype(np.float64), overall[old], made[old, None])
            self._refit(labels[old], final, stages.round().astype(int), seen[old], totals)

    def stage(self, age: Floats, labelled: Floats, made: Floats) -> Floats:
        """That of cohorts which are as old as the stage `age`, and have so many labels."""
        if self._by_age_alone:
            return age
        usual = np.interp(age, self._bins, self._usual)
        off = labelled / np.maximum(made, 1) - usual
        noise = _CLEARLY**2 * (usual * (1 - usual) + 1 / np.maximum(made, 1)) / np.maximum(made, 1)
        clear = (off**2 > noise) & (age < self.horizon + _DOUBLING) & (made > 0)
        rising = self._usual + self._bins * _TINY
        return np.where(clear, np.interp(usual + off, rising, self._bins), age)

    def arrived(self, stage: Floats) -> Floats:
        return _between(self._table, stage)

    def overall(self, stage: Floats) -> Floats:
        return np.interp(stage, self._bins, self._overall)

    def slowest(self, stage: Floats) -> Floats:
        slowest: Floats = _between(self._by_outcome, stage).min(axis=1)
        return slowest

    def _refit(self, labels: Floats, final: Floats, stages: Ints, seen: Mask, totals: Floats) -> None:
        """By age, pauses blur how far mistakes lag. So old cohorts are gone through again, stage by stage."""
        come, due = np.zeros((2, *self._table.shape))
        cohorts, ages = seen.nonzero()
        np.add.at(come, stages[cohorts, ages], labels[cohorts, ages])
        np.add.at(due, stages[cohorts, ages], final[cohorts])
        by_outcome = (come.sum(axis=1) + self._by_outcome) / (due.sum(axis=1) + 1)
        by_outcome[:, ~self._occurs] = self._overall[:, None]
        self._by_outcome = np.minimum(by_outcome, 1)
        self._table = _shrunk(np.minimum((come + self._table) / (due + 1), 1), totals, self._by_outcome)


def _chain_ladder(labels: Floats, seen: Mask) -> Floats:
    """By age, the share of the labels that come by the oldest age seen. A step compares the same cohorts."""
    earlier, later = (
        np.einsum("ca...,ca->a...", part, seen[:, 1:]) for part in (labels[:, :-1], labels[:, 1:])
    )
    steps = np.where(later > 0, earlier / np.maximum(later, _TINY), 1)
    return np.concatenate([steps[::-1].cumprod(axis=0)[::-1], np.ones((1, *labels.shape[2:]))])


def _shrunk(table: Floats, labels: Floats, by_outcome: Floats) -> Floats:
    own = labels / (labels + _PRIOR_LABELS)
    shrunk: Floats = own * table + (1 - own) * by_outcome[:, None]
    return shrunk


def _between(table: Floats, stage: Floats) -> Floats:
    """The table's rows, interpolated."""
    lower = stage.astype(np.int64)
    part = (stage - lower).reshape(-1, *(1,) * (table.ndim - 1))
    rows: Floats = (1 - part) * table[lower] + part * table.take(lower + 1, axis=0, mode="clip")
    return rows
