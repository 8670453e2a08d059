"""Counts for any period: by the minute while they are recent, and by the hour for longer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.config.classes import LabelSpace
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.rollup import Rollup
from monitor.engine.counts.tally import Deltas, Tally
from monitor.units import HOUR, MINUTE, round_down, round_up


class Period(NamedTuple):
    """The times from `start` and before `stop`."""

    start: int
    stop: int

    def overlaps(self, other: "Period") -> bool:
        return self.start < other.stop and other.start < self.stop


class Rollups(NamedTuple):
    """One kind of count, by the minute and by the hour."""

    minutes: Rollup
    hours: Rollup

    def query(self, start: int, stop: int, step: int = HOUR) -> Iterator[Deltas]:
        """In pieces that must be summed. Whole hours are read as such, unless `step` divides them."""
        first, past = max(round_up(start, HOUR), self.hours.start), round_down(stop, HOUR)
        if step % HOUR or past <= first:
            first = past = stop
        yield from self.minutes.query(start, first)
        yield from self.hours.query(first, past)
        yield from self.minutes.query(past, stop)

    def finest(self, start: int, stop: int) -> Iterator[Deltas]:
        """The same, by the minute wherever minutes are still stored."""
        by_minute = min(max(start, round_up(self.minutes.start, HOUR)), stop)
        yield from self.hours.query(start, by_minute)
        yield from self.minutes.query(by_minute, stop)


class Cohorts(NamedTuple):
    """Counts at their prediction's time. `query` gives them as outcomes, and `stored` as they are kept."""

    stored: Rollups
    settled_before: int  # an earlier prediction with no label has the truth that silence implies
    banded: bool  # their bins are bands of scores, which only estimates use

    @property
    def minutes(self) -> Rollup:
        return self.stored.minutes

    @property
    def hours(self) -> Rollup:
        return self.stored.hours

    def query(self, start: int, stop: int, step: int = HOUR) -> Iterator[Deltas]:
        """As `Rollups.query`."""
        middle = min(max(start, self.settled_before), stop)
        for settled, span in ((True, (start, middle)), (False, (middle, stop))):
            for piece in self.stored.query(*span, step) if span[0] < span[1] else ():
                if keys.is_wide(piece.key):
                    piece = piece[keys.family(piece.key) < (Kind.JUDGED if settled else Kind.IMPLIED)]
                    outcomes = keys.in_family(piece.key, Kind.OUTCOME)
                    piece = piece.rekeyed(
                        np.where(keys.of_kind(piece.key, Kind.UNANSWERED), piece.key, outcomes)
                    )
                if self.banded:
                    piece = piece[~keys.of_kind(piece.key, Kind.UNLABELLED)]
                    piece = piece.rekeyed(keys.without_bin(piece.key))
                yield piece


@dataclass(frozen=True, slots=True)
class History:
    """Outcomes and predictions as now corrected, at the prediction's time. It never changes.

    `counts` has no score bins, which makes it small enough for charts and alerts to scan. `scores` repeats
    the outcomes that have a bin, and may not reach as far back.
    """

    counts: Rollups | Cohorts
    scores: Cohorts
    earliest: int  # of anything ever counted
    watermark: int
    label_space: LabelSpace
    weighted: bool

    def covered(self, start: int, stop: int) -> Period:
        """The bounds, narrowed to what is stored and widened to its step."""
        minutes, hours = self.scores.stored
        end = round_up(self.watermark + 1, MINUTE)
        start = min(max(start, self.earliest, min(minutes.start, hours.start)), end)
        if min(stop, end) <= start:
            return Period(start, start)
        start, stop = round_down(start, self._finest_step(start)), min(stop, end)
        return Period(start, round_up(stop, self._finest_step(max(start, round_down(stop, HOUR)))))

    def step_for(self, period: Period, step: int) -> int:
        """The step, widened to whole minutes, or to whole hours where minutes are no longer stored."""
        return round_up(max(step, 1), self._finest_step(period.start))

    def total(self, period: Period) -> Tally:
        """The period must be one that `covered` gave."""
        scored = Tally.sum(self.scores.query(*period))
        unscored = Tally.sum(self.counts.query(*period)) + -scored.without_bins()
        return (scored + unscored).at_least_zero()

    def _finest_step(self, time: int) -> int:
        return MINUTE if time >= self.scores.minutes.start else HOUR
