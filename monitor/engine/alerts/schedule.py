"""Which minutes are still to be checked, for which series, and which cohorts each check ends at."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from monitor.engine.alerts import settings
from monitor.engine.alerts.checks import Run
from monitor.engine.alerts.evidence import Evidence
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Deltas
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, round_down, round_up

LONGEST_RUN = 6 * HOUR
_OLDER_ENDS = 100  # at the most, in one check


class Schedule:
    """Every minute before `checked` has had its check. Only series with counts that none has seen get one.

    A check ends at the newest cohort that has a label. Labels also come for older cohorts, so once an hour
    there are checks that end at those too.
    """

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.checked: int = stored.get("checked", round_down(NEVER, MINUTE))
        self.revised: set[int] = set(stored.get("revised", ()))  # with such counts before `checked`
        self._last: dict[int, int] = dict(stored.get("last", ()))  # for the others, their last such minute
        self._first: int = stored.get("first", FOREVER)  # and the first of any
        self._labelled_until: int = stored.get("labelled_until", self.checked)
        self._tested_until: int = stored.get("tested_until", self.checked)
        self._older: dict[int, int] = dict(stored.get("older", ()))  # by series, its oldest such cohort
        self._older_checked: int = stored.get("older_checked", self.checked)
        # By series: its newest cohort with a label, and how old that was then. Models may differ widely.
        self._newest: dict[int, int] = dict(stored.get("newest", ()))
        self.least_delays: dict[int, int] = dict(stored.get("least_delays", ()))

    def stored(self) -> dict[str, Any]:
        return {
            "checked": self.checked,
            "revised": sorted(self.revised),
            "last": list(self._last.items()),
            "first": self._first,
            "labelled_until": self._labelled_until,
            "tested_until": self._tested_until,
            "older": list(self._older.items()),
            "older_checked": self._older_checked,
            "newest": list(self._newest.items()),
            "least_delays": list(self.least_delays.items()),
        }

    @property
    def dirty(self) -> set[int]:
        return self._last.keys() | self.revised

    def add(self, deltas: Deltas) -> None:
        """What the evidence has gained, in time order."""
        new = int(deltas.time.searchsorted(self.checked))
        self.revised.update(keys.series(deltas.key[:new]).tolist())
        self._first = int(deltas.time[new:].min(initial=self._first))
        for number, minute in _latest_by_series(deltas[new:]).items():
            self._last[number] = max(minute, self._last.get(number, NEVER))
        labels = deltas.only(Kind.OUTCOME)
        self._labelled_until = max(self._labelled_until, int(labels.time.max(initial=NEVER)) + MINUTE)
        for number, minute in _latest_by_series(labels).items():
            if minute >= self._newest.get(number, NEVER):
                self._newest[number] = minute
                self.least_delays[number] = round_down(max(self.checked - minute, 0), LONGEST_RUN)
        skipped = min(self._labelled_until - LONGEST_RUN, self.checked)  # the next run will not reach these
        old = labels[: int(labels.time.searchsorted(max(self._tested_until - HOUR, skipped)))]
        numbers, first = np.unique(keys.series(old.key), return_index=True)
        for number, minute in zip(numbers.tolist(), old.time[first].tolist(), strict=True):
            self._older[number] = min(minute, self._older.get(number, FOREVER))

    def next_minutes(self, until: int) -> tuple[int, int]:
        """The start and stop of the minutes to check next. Idle ones are skipped, but for the very last."""
        start = self.checked if self.revised else min(max(self.checked, self._first), until - MINUTE)
        last = max([start, *self._last.values()]) if self._first <= start + MINUTE else start
        return start, min(last + MINUTE, until, start + LONGEST_RUN)

    def newest_end(self, evidence: Evidence, stop: int) -> int:
        """Of the cohorts before `stop`, the end of the last that says anything of quality."""
        labelled_until = FOREVER if evidence.silence_is_a_label else self._labelled_until
        return round_down(min(stop, labelled_until, evidence.usable_until), MINUTE)

    def labelled_run(self, evidence: Evidence, start: int, stop: int) -> Run:
        """The checks of quality for these minutes.

        Where many are checked at once, a check is dated when most of its newest labels will have come.
        """
        last = self.newest_end(evidence, stop)
        first = min(max(self._tested_until, last - LONGEST_RUN, evidence.earliest) + MINUTE, last)
        self._tested_until = max(self._tested_until, last)
        if first - LONGEST_RUN < evidence.history.counts.minutes.start:
            ends = np.unique(-(-np.arange(first, last + 1, MINUTE) // HOUR) * HOUR)
            return Run(ends, np.full(len(ends), stop), by_hour=True)
        ends = np.arange(first, last + 1, MINUTE)
        closed = max(stop, round_down(max(evidence.history.watermark, evidence.as_of) + 1, MINUTE))
        times = ends + evidence.delay(0.9)
        times = np.where(times > start, np.minimum(times, closed), stop)
        return Run(ends, np.minimum.accumulate(times[::-1])[::-1])

    def older_runs(self, evidence: Evidence, now: int) -> Iterator[tuple[set[int], Run]]:
        """The series with new labels for older cohorts, and their checks, if those are due."""
        if not self._older or now // HOUR == self._older_checked // HOUR:
            return
        older, self._older, self._older_checked = self._older, {}, now
        age = max(min(evidence.delay(0.95), evidence.delay(0.5) + settings.PAST_BASELINE), DAY)
        by_delay = defaultdict(set)
        for number in older:
            delay = self.least_delays.get(number, 0)
            by_delay[delay if delay > evidence.delay(0.5) else 0].add(number)
        for delay, series in by_delay.items():
            oldest = max(min(older[number] for number in series) + 1, now - max(age, delay + DAY))
            first, last = round_up(oldest, HOUR), round_down(self.newest_end(evidence, now), HOUR)
            if delay:
                last = min(last, round_up(max(self._newest[number] for number in series) + 1, HOUR))
            if first <= last:
                step = round_up(max((last - first) // _OLDER_ENDS, 1), HOUR)
                ends = np.arange(last, first - 1, -step)[::-1]
                yield series, Run(ends, np.full(len(ends), now), by_hour=True)

    def mark_checked(self, until: int) -> None:
        self._last = {number: minute for number, minute in self._last.items() if minute >= until}
        self._first = max(self._first, until) if self._last else FOREVER
        self.checked, self.revised = until, set()


def _latest_by_series(deltas: Deltas) -> dict[int, int]:
    """The deltas must be in time order."""
    return dict(zip(keys.series(deltas.key).tolist(), deltas.time.tolist(), strict=True))
