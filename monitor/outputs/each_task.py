"""Renders something of each task of a fleet, so that a slow or faulty task costs only itself."""

import logging
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from monitor.outputs.status import Pipeline, Status, StoppedTask
from monitor.units import MINUTE, SECOND

log = logging.getLogger(__name__)

T = TypeVar("T")

_CPU_A_CALL = SECOND
_ROUND = 45 * SECOND  # a larger fleet gets the CPU to renew every task in this time, so that none piles up
_LONGEST_CALL = 5 * SECOND  # half of what Prometheus allows a scrape by default
_OLDEST = MINUTE  # well under the age at which the alerting rules call a task stalled


@dataclass(frozen=True)
class _Kept(Generic[T]):
    value: T | StoppedTask
    status: weakref.ref[Status]  # so that it does not keep old counts alive
    urgent: object
    at: float
    cost: float


class EachTask(Generic[T]):
    """Keeps each task's last rendering. For one thread only; `clock` gives milliseconds.

    An unchanged status is not rendered again, and a change of alerts, health or config is at once. Other
    changes take turns, the oldest first, where there are too many for one call, and wait a minute at most.
    When a large fleet starts, or changes all at once, the work is spread over several calls.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._called_at = clock, clock()
        self._kept: dict[str, _Kept[T]] = {}

    def renew(self, tasks: Mapping[str, Status], render: Callable[[Status], T]) -> dict[str, T | StoppedTask]:
        """A task for which `render` raises counts as stopped. One still to be rendered is left out."""
        now = self._clock()
        self._kept = {name: kept for name, kept in self._kept.items() if name in tasks}
        share, self._called_at = (now - self._called_at) / _ROUND, now
        room = max(_CPU_A_CALL, share * sum(kept.cost for kept in self._kept.values()))
        overdue, waiting = [], []
        for name, status in tasks.items():
            kept = self._kept.get(name)
            if kept and kept.status() is status and not isinstance(kept.value, StoppedTask):
                continue
            if kept and now - kept.at >= _OLDEST:
                overdue.append(name)
            elif kept and kept.urgent == _urgent(status):
                waiting.append(name)
            elif self._clock() - now < _LONGEST_CALL:
                room -= self._render(name, status, render)
        for name in overdue:
            room -= self._render(name, tasks[name], render)
        for name in sorted(waiting, key=lambda name: self._kept[name].at):
            if self._kept[name].cost <= room:
                room -= self._render(name, tasks[name], render)
        return {name: self._kept[name].value for name in tasks if name in self._kept}

    def _render(self, name: str, status: Status, render: Callable[[Status], T]) -> float:
        """Gives the CPU time that it took."""
        started, last = time.thread_time(), self._kept.get(name)
        value: T | StoppedTask
        try:
            value = render(status)
        except Exception as error:
            reason = f"Its figures cannot be shown ({type(error).__name__}); the log says why."
            value = StoppedTask(reason, status.snapshot.config.alert_labels)
            if not last or last.value != value:
                log.exception("The figures of the task %r cannot be shown.", name)
        cost = (time.thread_time() - started) * SECOND
        self._kept[name] = _Kept(value, weakref.ref(status), _urgent(status), self._clock(), cost)
        return cost


def _urgent(status: Status) -> object:
    alerts, pipeline = status.snapshot.alerts, status.pipeline or Pipeline()
    firing = [state.firing.id for state in alerts.states if state.firing]
    health = (pipeline.connected, pipeline.caught_up, pipeline.stalled, pipeline.reload_succeeded)
    return status.snapshot.config, firing, alerts.held, health
