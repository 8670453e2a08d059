"""Decides which tasks share a source. In the end all do, but for those that would hold the others up."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from monitor.errors import InputError, MonitorError
from monitor.service.feed import Feed, Guard
from monitor.service.task import Task
from monitor.service.watermark import SteadyClock
from monitor.sources import Source, SourceRefused, Subscription
from monitor.units import FOREVER, MINUTE, NEVER, SECOND

log = logging.getLogger(__name__)

OpenSource = Callable[[Sequence[Subscription]], Source]  # one source that gives all that they ask for

_NEAR = 10 * MINUTE  # tasks whose watermarks are further apart do not start together
_MERGE_EVERY = 5 * SECOND
_SHARED_POLL = 50  # milliseconds, for all sources together


class Feeds:
    """Any grouping gives exact counts, since a task leaves a source that cannot serve its position."""

    def __init__(self, open_source: OpenSource, clock: SteadyClock, guard: Guard) -> None:
        self._open_source, self._clock, self._guard = open_source, clock, guard
        self._feeds: list[Feed] = []
        self._is_busy = self._has_read = False
        self._merge_due = 0

    def __iter__(self) -> Iterator[Feed]:
        return iter(self._feeds)

    def add(self, tasks: Sequence[Task]) -> None:
        """They read apart from the others until they have caught up."""
        groups: list[list[Task]] = []
        for task in sorted(tasks, key=_progress):
            if not groups or _progress(task) - _progress(groups[-1][0]) > _NEAR:
                groups.append([])
            groups[-1].append(task)
        for group in groups:
            self._open(group)

    def remove(self, task: Task) -> None:
        for feed in self._feeds:
            feed.tasks = [other for other in feed.tasks if other is not task]
            feed.departed = [other for other in feed.departed if other is not task]

    def step(self, timeout: int) -> None:
        """A step of each source."""
        if len(self._feeds) > 1:
            timeout = 0 if self._is_busy else min(timeout, max(_SHARED_POLL // len(self._feeds), 1))
        self._is_busy = False
        for feed in list(self._feeds):
            try:
                self._is_busy |= feed.step(timeout)
            except MonitorError as error:
                self._isolate(feed, error)
            else:
                self._has_read |= feed.is_level
                self._regroup(feed)
        self._merge()

    def close(self) -> None:
        for feed in list(self._feeds):
            self._replace([feed])

    def _regroup(self, feed: Feed) -> None:
        departed, feed.departed = feed.departed, []
        # If all have left, they would do so again from a source of their own.
        for group in [departed] if feed.tasks else [[task] for task in departed]:
            self._open(group)
        missing = set(feed.source.health().missing_topics)
        sound = [task for task in feed.tasks if missing.isdisjoint(task.config.topics)] if missing else []
        if sound or not feed.tasks:
            self._replace([feed], sound, [task for task in feed.tasks if task not in sound])

    def _isolate(self, feed: Feed, error: MonitorError) -> None:
        """A fault such as a denied topic names no task, so halve them until those that meet it are found."""
        is_general = isinstance(error, InputError | SourceRefused)
        if is_general and not self._has_read:
            raise error
        tasks = sorted(feed.tasks + feed.departed, key=lambda task: task.config.topics)
        alike = [list(group) for _, group in groupby(tasks, lambda task: task.config.topics)]
        if len(alike) > 1 and not is_general:
            cut = sum(map(len, alike[: len(alike) // 2]))
            self._replace([feed], tasks[:cut], tasks[cut:])
            return
        self._replace([feed])
        for task in tasks:
            with self._guard(task):
                raise error

    def _merge(self) -> None:
        if len(self._feeds) < 2 or self._clock.elapsed() < self._merge_due:
            return
        self._merge_due = self._clock.elapsed() + _MERGE_EVERY
        level = [feed for feed in self._feeds if feed.is_level and feed.source.health().connected]
        if len(level) > 1:
            self._replace(level, [task for feed in level for task in feed.tasks])
            log.info("%d tasks now share one consumer.", len(self._feeds[-1].tasks))

    def _replace(self, feeds: Sequence[Feed], *groups: Sequence[Task]) -> None:
        for feed in feeds:
            self._feeds.remove(feed)
            feed.source.close()
        for group in groups:
            self._open(group)

    def _open(self, tasks: Sequence[Task]) -> None:
        if tasks:
            source = self._open_source([task.subscription() for task in tasks])
            self._feeds.append(Feed(source, tasks, self._clock, self._guard))


def _progress(task: Task) -> int:
    """One that has never read is far from all that have."""
    return task.engine.watermark if task.position else NEVER - FOREVER
