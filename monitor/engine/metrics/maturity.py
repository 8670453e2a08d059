"""How far the labelling of each cohort has come. A cohort is the predictions of one slot of time.

A pause or a backlog delays labels but keeps their order. So if a cohort has clearly fewer or more labels than
is usual at its age, it is given the age at which that is usual, which is called its stage.
"""

from functools import cached_property

import numpy as np

from monitor.engine.counts import keys
from monitor.engine.counts.history import Period, Rollups
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import age_class
from monitor.engine.counts.tally import NO_DELTAS, Deltas
from monitor.engine.metrics.pace import COMPLETE, Pace
from monitor.events import Floats, Ints
from monitor.units import FOREVER, HOUR, MINUTE, NEVER, round_down

MATURE = 0.95  # of a period's labels
_BY_MINUTE = 4 * HOUR  # younger cohorts are told apart by the minute
_TINY = 1e-9


class Maturity:
    """A task's cohorts as of one watermark. Without label ages, every cohort is taken to be mature.

    With `silence_is_a_label`, how many labels to expect is unknown, so a cohort goes by its age alone.
    `tail` is 0 once the data show how long labels can take. Until then it is the share of labels that came in
    the later half of the ages seen so far, and `arrived` speaks only of labels that come within those ages.
    A `pace` that was fitted a little earlier spares most of the work.
    """

    def __init__(
        self,
        ages: Rollups | None,
        watermark: int,
        wait: int,
        silence_is_a_label: bool,
        pace: Pace | None = None,
    ) -> None:
        self._now, self._wait, self._by_age_alone = watermark + 1, wait, silence_is_a_label
        self.tail, self.horizon = 0.0, 0  # the age by which nearly all labels have come
        self.starts: Ints = np.array([NEVER])  # of the cohorts
        self._made, self._share = np.zeros(1), np.ones(1)
        self._arrived = np.ones((1, 1, 2))  # by cohort, predicted class, and right or wrong
        self._arrived_by_share = self._arrived
        self._slowest, self._stage, self._unusual = np.ones(1), np.full(1, np.inf), np.zeros(1, bool)
        self._counts = _by_cohort(ages, self._now)
        self._pace = pace or _fitted(self._counts, self._now, wait, silence_is_a_label)
        if self._pace and self._counts:
            self._place_cohorts(self._pace, self._counts)

    def arrived(self, times: Ints, predicted: Ints) -> Floats:
        """For predictions of these times and classes, the share of labels that came: if right, if wrong."""
        classes = np.minimum(age_class(predicted), self._arrived.shape[1] - 1)
        return self._arrived[self._cohort(times), classes].T

    def by_class(self, times: Ints) -> Floats:
        """The same, with a last axis of the classes that are timed apart."""
        return self._arrived[self._cohort(times)].transpose(2, 0, 1)

    def lags(self, times: Ints) -> Floats:
        """How the labels so far misstate the odds of a mistake, by reading, time and predicted class.

        The first reading goes by the cohort's stage. By the second, a cohort with unusually many or few
        labels was not hurried or held up: more or fewer of its cases were chosen. The third goes by the share
        with a label alone, for cohorts that are too small to show that they are unusual.
        """
        return self._lags[:, self._cohort(times)]

    @cached_property
    def _lags(self) -> Floats:
        by_stage, by_share = (
            (each[..., 1] + _TINY) / (each[..., 0] + _TINY)
            for each in (self._arrived, self._arrived_by_share)
        )
        by_ages = by_stage
        if self._pace and self._unusual.any():
            labels = self._counts.only(Kind.LABELLED)
            found = self._pace.lag_of(labels, self._cohort(labels.time), len(self.starts))
            by_ages = np.where(self._unusual[:, None], found, by_stage)
        return np.array([by_stage, by_ages, by_share])

    def scatter(self, times: Ints) -> Floats:
        """The relative standard deviation of `arrived`, going by the earlier cohorts at that stage."""
        stage = self._stage[self._cohort(times)]
        return self._pace.scatter(stage) if self._pace else np.zeros(len(times))

    def share(self, times: Ints) -> Floats:
        """The share that has come of all the labels that each time's predictions are to get."""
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
        immature = np.flatnonzero((self._slowest < COMPLETE) & (self._made > 0))
        return int(self.starts[immature[0]]) if len(immature) else FOREVER

    def _cohort(self, times: Ints) -> Ints:
        return self.starts.searchsorted(times, side="right") - 1

    def _place_cohorts(self, pace: Pace, counts: Deltas) -> None:
        self.tail, self.horizon = pace.tail, pace.horizon
        recent = _by_minute_from(self._now)
        young = self._now - np.round(MINUTE * 1.25 ** np.arange(26)).astype(np.int64)
        young = np.append(young, self._now - 1) // MINUTE * MINUTE
        hours = np.unique(counts.time[counts.time < recent])
        self.starts = np.unique(np.r_[NEVER, hours, recent, young[young > recent]])
        cohort = self._cohort(counts.time)
        column = np.where(keys.of_kind(counts.key, Kind.LABELLED), keys.truth(counts.key), 2)
        sums = np.bincount(3 * cohort + column, counts.count, 3 * len(self.starts)).reshape(-1, 3).clip(0)
        labels, self._made = sums[:, :2], sums[:, 2]  # right and wrong
        labelled = labels.sum(axis=1)
        stops = np.minimum(np.append(self.starts[1:], self._now), self.starts + HOUR)
        age = self._now - (self.starts + stops) / 2
        by_age = np.interp(age, pace.edges, np.arange(len(pace.edges)))
        stage, unusual = pace.stage(by_age, labels, self._made)
        short = np.flatnonzero(stage < by_age)
        least = pace.least_stage(labels[short], self._made[short])
        stage[short] = np.clip(least, stage[short], by_age[short])
        all_labelled = (labelled >= self._made) & (self._made > 0)
        complete = all_labelled | (self._now - stops >= self._wait)
        complete[0] = True
        self._stage, self._unusual = np.where(complete, np.inf, stage), unusual & ~all_labelled
        by_share = pace.stage_by_share(by_age, labelled / np.maximum(self._made, 1))
        self._arrived, self._arrived_by_share = (
            np.where(complete[:, None, None], 1, pace.arrived(each)) for each in (stage, by_share)
        )
        self._share, self._slowest = pace.overall(stage), pace.slowest(stage)
        if self.tail:  # any prediction may yet get a label
            so_far = 1 - self.tail if self._by_age_alone else labelled / np.maximum(self._made, 1)
            doubt = min(1.0, 4 * self.tail)
            self._share = (1 - doubt) * self._share + doubt * np.minimum(self._share, so_far)
            self._slowest = np.zeros(len(stage))
        self._share[complete] = self._slowest[complete] = 1


def fit_pace(ages: Rollups | None, watermark: int, wait: int, silence_is_a_label: bool) -> Pace | None:
    """None while there is nothing to fit it to."""
    return _fitted(_by_cohort(ages, watermark + 1), watermark + 1, wait, silence_is_a_label)


def _fitted(counts: Deltas, now: int, wait: int, by_age_alone: bool) -> Pace | None:
    return Pace(counts, now, _by_minute_from(now), wait, by_age_alone=by_age_alone) if counts else None


def _by_minute_from(now: int) -> int:
    return round_down(now - _BY_MINUTE, HOUR)


def _by_cohort(ages: Rollups | None, now: int) -> Deltas:
    if ages is None:
        return NO_DELTAS
    recent = _by_minute_from(now)
    recent = recent if recent >= ages.minutes.start else now  # labels may have stopped long ago
    return Deltas.concat([*ages.hours.query(NEVER, recent), *ages.minutes.query(recent, now)])
