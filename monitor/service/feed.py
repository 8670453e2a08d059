"""One source and the tasks that share it, so that each record is fetched and parsed once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from monitor.decode.budget import pieces_to_share
from monitor.decode.parsing import SharedParser
from monitor.service.task import Task
from monitor.service.watermark import SteadyClock
from monitor.sources import Fetch, Health, Source
from monitor.units import SECOND

_PATIENCE = 2 * SECOND  # with a task that waits for a schema, before the others go on without it

Guard = Callable[[Task], AbstractContextManager[None]]


class Feed:
    """A task that cannot keep in step moves from `tasks` to `departed`, and may resume from its position.

    Each task works within `guard`, which may take a task that fails out of `tasks`.
    """

    def __init__(self, source: Source, tasks: Sequence[Task], clock: SteadyClock, guard: Guard) -> None:
        self.source, self.tasks = source, list(tasks)
        self.departed: list[Task] = []
        self.is_level = False  # it has counted all that there was to read
        self._clock, self._guard = clock, guard
        self._steps: Iterator[bool] | None = None
        self._parser: SharedParser | None = None

    def step(self, timeout: int) -> bool:
        """A short wait, or one piece of a fetch for one task. Tells whether there is more to do at once."""
        if self._steps is None:
            fetch = self.source.poll(timeout)
            if fetch is None:
                return False
            self._steps = self._count(fetch)
        is_busy = next(self._steps, None)
        if is_busy is None:
            self._steps = None
        return is_busy is not False

    def health_of(self, task: Task) -> Health:
        health, topics = self.source.health(), task.config.topics
        missing = tuple(topic for topic in health.missing_topics if topic in topics)
        return replace(
            health,
            connected=health.connected or bool(health.missing_topics and not missing),
            missing_topics=missing,
            stalled={at: offset for at, offset in health.stalled.items() if at.topic in topics},
        )

    def _count(self, fetch: Fetch) -> Iterator[bool]:
        if len(self.tasks) == 1:
            yield from self._in_turn(fetch, None)
        else:
            parser = self._parser = self._parser or SharedParser(task.wanted for task in self.tasks)
            part = None
            for piece in pieces_to_share(fetch.records, [task.budgets for task in self.tasks]):
                part = fetch.part(*piece, part)
                parser.offer(part.records)
                yield from self._in_turn(part, parser)
            parser.offer(())
        self.is_level = not any(lag for at, lag in fetch.lag.items() if at not in fetch.uncommitted)

    def _in_turn(self, fetch: Fetch, parser: SharedParser | None) -> Iterator[bool]:
        counting: dict[Task, Iterator[bool]] = {}
        for task in list(self.tasks):
            own = fetch.for_reader(task.config.topics, task.position)
            if own is None:
                self._part_with([task])
            else:
                counting[task] = task.count(own, parser)
        progressed_at = self._clock.elapsed()
        while counting := {task: steps for task, steps in counting.items() if task in self.tasks}:
            for task, steps in list(counting.items()):
                counted = None
                if task in self.tasks:
                    with self._guard(task):
                        counted = next(steps, None)
                if counted is None:
                    del counting[task]
                    continue
                if counted:
                    progressed_at = self._clock.elapsed()
                self.is_level &= counted
                yield counted
            if len(counting) < len(self.tasks) and self._clock.elapsed() - progressed_at > _PATIENCE:
                self._part_with([task for task in counting if task in self.tasks])

    def _part_with(self, tasks: Sequence[Task]) -> None:
        self.tasks = [task for task in self.tasks if task not in tasks]
        self.departed += tasks
