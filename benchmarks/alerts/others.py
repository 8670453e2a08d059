"""Methods that a team might use in place of ours."""

import numpy as np

from benchmarks.alerts.runs import Page
from benchmarks.alerts.streams import HOUR
from monitor.events import Ints


class FixedThreshold:
    """Fires when the last hour is under `floor`, and resolves when it is 0.02 over."""

    def __init__(self, runs: int, floor: float = 0.85) -> None:
        self._floor, self._now = floor, 0
        self._last_hour = np.zeros((HOUR, 2, runs))
        self._fired = np.full(runs, -1)
        self._resolved: list[Page] = []

    def feed(self, hits: Ints, misses: Ints) -> None:
        for counts in np.stack([hits, hits + misses], axis=1):
            self._last_hour[self._now % HOUR] = counts
            self._now += 1
            right, trials = self._last_hour.sum(axis=0)
            firing = self._fired >= 0
            for run in np.flatnonzero(firing & (right > (self._floor + 0.02) * trials)).tolist():
                self._resolved.append(Page(run, int(self._fired[run]), self._now))
                self._fired[run] = -1
            self._fired[~firing & (right < self._floor * trials) & (self._now >= HOUR)] = self._now

    def pages(self) -> list[Page]:
        firing = [Page(run, fired, None) for run, fired in enumerate(self._fired.tolist()) if fired >= 0]
        return self._resolved + firing


class Adwin:
    """River's, with its defaults, on single trials. A fall pages, unless one did within the hour."""

    def __init__(self, runs: int) -> None:
        from river.drift import ADWIN  # only this comparison needs River

        self._detectors, self._now = [ADWIN() for _ in range(runs)], 0
        self._random = np.random.default_rng(0)
        self._last_page = [-HOUR] * runs
        self._pages: list[Page] = []

    def feed(self, hits: Ints, misses: Ints) -> None:
        for run, detector in enumerate(self._detectors):
            counts = np.column_stack([hits[:, run], misses[:, run]]).ravel()
            cells = np.arange(len(counts)).repeat(counts)
            shuffled = cells[np.argsort(cells // 2 + self._random.random(len(cells)))]
            for cell in shuffled.tolist():
                before = detector.estimation
                detector.update(1 - cell % 2)
                if detector.drift_detected and detector.estimation < before:
                    self._page(run, self._now + cell // 2 + 1)
        self._now += len(hits)

    def pages(self) -> list[Page]:
        return self._pages

    def _page(self, run: int, minute: int) -> None:
        if minute >= self._last_page[run] + HOUR:
            self._pages.append(Page(run, minute, minute))
            self._last_page[run] = minute
