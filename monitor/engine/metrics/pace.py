"""The pace of a task's labels: the share of them that has come by each age.

It is fitted by the chain-ladder method, apart for each predicted class and for right and wrong predictions.
"""

from typing import NamedTuple

import numpy as np

from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Deltas
from monitor.events import Floats, Ints, Mask
from monitor.scores import AGE_EDGES
from monitor.units import DAY, HOUR, MINUTE, round_up

FITTED_FROM = 28 * DAY  # before the cohorts that may still get labels
COMPLETE = 0.98  # of the slowest kind of label
_FITTED_COHORTS = 700
_PRIOR_LABELS = 10  # a class with few labels keeps the pace of all that were right, or wrong
_PRIOR_MISTAKES = 2  # and where those are few, that of all labels
_CLEARLY = 2.5  # standard deviations by which a cohort's share of labels must be off to give it another age
_LATELY = 7 * DAY
SETTLED = 0.25  # the `tail` under which there are enough old cohorts to fit the stages to
_DOUBLING = 4  # age bins
_TINY = 1e-9


class _Triangle(NamedTuple):
    """By cohort and age bin: the labels that had come, for each class and for right and wrong."""

    starts: Ints
    made: Floats
    labels: Floats
    seen: Mask  # whether the whole cohort has reached that age

    @staticmethod
    def of(counts: Deltas, edges: Ints, now: int, recent: int) -> "_Triangle":
        """Cohorts have one width, but for those from `recent` on, which are minutes."""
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
        return _Triangle(starts, made, labels.cumsum(axis=1), stops[:, None] + edges <= now)


class Pace:
    """The share of labels that has come at each stage. A stage is an age bin, or lies between two.

    `counts` are label ages as the store keeps them. See `Maturity` for `tail` and `horizon`.
    """

    def __init__(self, counts: Deltas, now: int, recent: int, wait: int, *, by_age_alone: bool) -> None:
        oldest = min(now - int(counts.time.min()), wait)
        self.edges: Ints = np.minimum(AGE_EDGES[: AGE_EDGES.searchsorted(oldest) + 1], wait)
        counts = counts[counts.time >= counts.time.max() - wait - FITTED_FROM]
        starts, made, labels, seen = triangle = _Triangle.of(counts, self.edges, now, recent)
        self._bins, self._by_age_alone = np.arange(len(self.edges)), by_age_alone
        overall, totals = labels.sum(axis=(2, 3)), labels[:, -1].sum(axis=0)
        self._overall, self._by_outcome, self._table = _chain_ladder(labels, seen)
        self._occurs = totals.sum(axis=0) > 0
        slowest = self._by_outcome.min(axis=1)
        self._horizon = int(np.argmax(slowest >= 0.995))
        reach = int(self._bins[seen.any(axis=0)].max(initial=0))  # the oldest age that was seen
        self.horizon, self.spans_wait = int(self.edges[self._horizon]), bool(self.edges[reach] >= wait)
        self.tail = 0.0 if self.spans_wait else self._tail(triangle, slowest, reach)

        last = np.maximum(seen.sum(axis=1) - 1, 0)  # the oldest age that each cohort has reached
        so_far = labels[np.arange(len(made)), last]
        old = seen[:, 0] & (slowest[last] >= 0.9)
        # Reviewers may take more cases or fewer than they did, so the latest that are known set the share.
        latest = old & (starts > starts[old].max() - _LATELY) if old.any() else ~old
        due = made[latest] @ self._by_outcome[last[latest]]
        eventual = (so_far[latest].sum(axis=(0, 1)) / np.maximum(due, _TINY)).sum()
        self._usual = min(eventual, 1) * self._overall  # the share of predictions with a label, by age
        # Labels may have come at ages that no whole cohort has reached, which the chain ladder omits.
        self._come = np.minimum(self._overall, (overall.sum(axis=0) + _TINY) / (totals.sum() + _TINY))
        self._fit_mistakes(triangle, so_far, np.einsum("c,ckw->kw", made, self._table[last]))
        if by_age_alone:
            self._scatter = _scatter(overall, seen, self._overall, last)
            return
        if old.any() and self.tail < SETTLED:
            final = so_far[old] / np.maximum(self._table[last[old]], _TINY)
            size = final.sum(axis=(1, 2))[:, None] / max(self._usual[-1], _TINY)
            stages, _ = self.stage(self._bins.astype(np.float64), labels[old].sum(axis=2), size)
            self._refit(labels[old], final, stages.round().astype(int), seen[old], totals)
        rarer = np.einsum("cakw,ca->aw", labels, seen).min(axis=1)
        self._scatter = np.sqrt((1 - slowest) / (rarer + 1))

    def delay(self, share: float) -> int:
        """The age by which this share of the labels has come."""
        return int(self.edges[np.argmax(self._come >= share)])

    def stage(self, age: Floats, labels: Floats, made: Floats) -> tuple[Floats, Mask]:
        """That of cohorts which are as old as the stage `age`, and whether their labels are unusual for that.

        The last axis of `labels` is right and wrong. Many slow mistakes leave a cohort short of labels, as a
        pause does, but then its labels still stand for as many as are to come.
        """
        usual, eventual, size = np.interp(age, self._bins, self._usual), self._usual[-1], np.maximum(made, 1)
        share = labels.sum(axis=-1) / size
        unusual = (share - usual) ** 2 > _CLEARLY**2 * (usual * (1 - usual) + 1 / size) / size
        arrived = _between(self._by_outcome, age).clip(_TINY)
        off = (labels / arrived).sum(axis=-1) - made * eventual
        noise = (labels * (1 - eventual * arrived) / arrived**2).sum(axis=-1)
        unusual &= (share > usual) | (off < -_CLEARLY * np.sqrt(noise))
        unusual &= (made > 0) & (not self._by_age_alone)
        return np.where(unusual, self.stage_by_share(age, share), age), unusual

    def stage_by_share(self, age: Floats, share: Floats) -> Floats:
        """The age at which this share of predictions usually has a label. A very old cohort keeps its own."""
        found = np.interp(share, self._usual + self._bins * _TINY, self._bins)
        return np.where(age < self._horizon + _DOUBLING, found, age)

    def least_stage(self, labels: Floats, made: Floats) -> Floats:
        """The stage before which so many right and wrong labels would stand for more than are to come."""
        completed = labels @ (1 / self._by_outcome.clip(_TINY)).T
        excess = np.log(completed.clip(_TINY) / (made * self._usual[-1]).clip(_TINY)[:, None])
        past = np.minimum((excess > 0).sum(axis=1), len(self._bins) - 1)
        before, after = (excess[np.arange(len(past)), at] for at in ((past - 1).clip(0), past))
        least: Floats = past - (after / np.minimum(after - before, -_TINY)).clip(0, 1) * (past > 0)
        return least

    def arrived(self, stage: Floats) -> Floats:
        return _between(self._table, stage)

    def overall(self, stage: Floats) -> Floats:
        return np.interp(stage, self._bins, self._overall)

    def slowest(self, stage: Floats) -> Floats:
        slowest: Floats = _between(self._by_outcome, stage).min(axis=1)
        return slowest

    def scatter(self, stage: Floats) -> Floats:
        return np.interp(stage, self._bins, self._scatter, right=0)

    def lag_of(self, labels: Deltas, cohort: Ints, cohorts: int) -> Floats:
        """By cohort and class, the odds of a mistake among labels that come at such ages, over its own."""
        classes = self._table.shape[1]
        predicted = np.minimum(keys.predicted(labels.key), classes - 1)
        wrong = self._wrong_at[np.minimum(keys.score_bin(labels.key), len(self._bins) - 1), predicted]
        mistakes, right = (
            np.bincount(cohort * classes + predicted, labels.count * chance, cohorts * classes)
            .reshape(cohorts, classes)
            .clip(0)
            for chance in (wrong, 1 - wrong)
        )
        lag: Floats = (mistakes / self._wrong + _TINY) / (right / (1 - self._wrong) + _TINY)
        return lag

    def _tail(self, triangle: _Triangle, slowest: Floats, reach: int) -> float:
        reached, ever = (triangle.labels[:, age].sum(axis=(0, 1)) for age in (reach, -1))
        unseen = not (self._occurs.any() if self._by_age_alone else self._occurs.all())  # they may be slow
        if unseen or (not reach and reached.sum() < COMPLETE * ever.sum()):
            return 1.0
        # The first mistakes may have come at an age that no whole cohort has reached, which the fit omits.
        beyond = 1 - ((reached + _TINY) / (ever + _TINY)).min()
        tail = float(max(1 - slowest[max(reach - _DOUBLING, 0)], beyond))
        return tail if tail > 1 - COMPLETE else 0.0

    def _fit_mistakes(self, triangle: _Triangle, so_far: Floats, exposure: Floats) -> None:
        """By class, the share of mistakes among all labels, and among those that come at each age."""
        rates = (so_far.sum(axis=0) + 0.5) / (exposure + 1)
        self._wrong = rates[:, 1] / rates.sum(axis=1)
        coming = np.diff(triangle.labels.sum(axis=0), axis=0, prepend=0)
        self._wrong_at = (coming[..., 1] + self._wrong) / (coming.sum(axis=2) + 1)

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


def _chain_ladder(labels: Floats, seen: Mask) -> list[Floats]:
    """By age, the share of the labels that come by the oldest age seen: of all, by outcome, and by class too.

    Each step in age compares the same cohorts. One with few labels leans on the coarser fit, since a step of
    0 would rule out every earlier label.
    """
    earlier, later = (
        np.einsum("cakw,ca->akw", part, seen[:, 1:]) for part in (labels[:, :-1], labels[:, 1:])
    )
    steps, found = np.ones((len(earlier), 1, 1)), []
    for axes, prior in (((1, 2), _TINY), ((1,), _PRIOR_MISTAKES), ((), _PRIOR_LABELS)):
        come, due = (each.sum(axis=axes, keepdims=True) for each in (earlier, later))
        steps = (come + prior * steps) / (due + prior)
        shares = np.concatenate([steps[::-1].cumprod(axis=0)[::-1], np.ones((1, *steps.shape[1:]))])
        found.append(shares.squeeze(axes))
    return found


def _scatter(labels: Floats, seen: Mask, shares: Floats, last: Ints) -> Floats:
    """By age, the relative standard deviation of the cohorts' labels that chance clearly cannot explain."""
    part = np.minimum(shares / np.maximum(shares[last, None], _TINY), 1)
    expected = labels[np.arange(len(last)), last, None] * part * seen
    chance = expected * (1 - part)
    excess = ((labels * seen - expected) ** 2 - chance).sum(axis=0)
    doubt = _CLEARLY * np.sqrt((2 * chance**2 + chance).sum(axis=0))
    scatter: Floats = np.sqrt((excess - doubt).clip(0) / ((expected**2).sum(axis=0) + _TINY))
    return scatter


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
