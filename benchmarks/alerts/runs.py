"""Plays streams through a method, healthy and with falls. Times are minutes since the streams began."""

import multiprocessing
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from benchmarks.alerts.streams import DAY, HOUR, Streams
from monitor.events import Floats, Ints

T = TypeVar("T")


class Page(NamedTuple):
    run: int
    fired: int
    resolved: int | None


class Method(Protocol):
    """Watches many runs at once, and is checked at the end of every minute."""

    def feed(self, hits: Ints, misses: Ints) -> None:
        """The next minutes, by minute and run."""

    def pages(self) -> list[Page]: ...


class Falls(NamedTuple):
    """Each size is planted at each time, in every run, and watched for at most `horizon`."""

    sizes: Sequence[float] = ()
    times: Sequence[int] = ()
    horizon: int = 4 * HOUR


class Result(NamedTuple):
    pages: list[Page]  # of the healthy streams
    delays: Floats  # by size of fall, its time, and run; infinite if none paged, NaN if the run was firing
    minutes: int
    runs: int

    def medians(self) -> list[float]:
        return [float(np.nanmedian(delays)) for delays in self.delays]

    def pages_a_run(self, start: int, stop: int) -> float:
        return sum(start <= page.fired < stop for page in self.pages) / self.runs

    def pages_a_month(self, start: int) -> float:
        return self.pages_a_run(start, self.minutes) * 30 * DAY / (self.minutes - start)

    def share_firing(self, start: int) -> float:
        firing = np.zeros((self.minutes, self.runs), bool)
        for page in self.pages:
            firing[page.fired : page.resolved, page.run] = True
        return float(firing[start:].mean())


def play(method: Method, streams: Streams, falls: Falls, seed: int) -> Result:
    """A fall is played in a forked process, so that many can share one healthy history."""
    random, (minutes, runs) = np.random.default_rng(seed), streams.trials.shape
    delays: list[list[list[float]]] = [[] for _ in falls.sizes]
    done = 0
    for stop in sorted({*falls.times, *range(DAY, minutes, DAY), minutes}):
        method.feed(*streams.draw(random, slice(done, stop)))
        done = stop
        for found, size in zip(delays, falls.sizes, strict=True) if stop in falls.times else ():
            fallen = streams.draw(random, slice(stop, stop + falls.horizon), size)
            found.append(_forked(partial(_delays, method, stop, *fallen)))
    return Result(method.pages(), np.array(delays), minutes, runs)


def _delays(method: Method, start: int, hits: Ints, misses: Ints) -> list[float]:
    quiet = set(range(hits.shape[1])) - {page.run for page in method.pages() if page.resolved is None}
    first: dict[int, float] = {}
    done = 0
    while done < len(hits) and not quiet <= first.keys():
        span = slice(done, done := 2 * done + 15)
        method.feed(hits[span], misses[span])
        new = sorted((page for page in method.pages() if page.fired > start), key=lambda page: -page.fired)
        first = {page.run: page.fired - start for page in new}
    return [first.get(run, np.inf) if run in quiet else np.nan for run in range(hits.shape[1])]


def _forked(function: Callable[[], T]) -> T:
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(function()))
    process.start()
    sender.close()  # so that the process's death ends the wait
    result: T = results.recv()
    process.join()
    return result
