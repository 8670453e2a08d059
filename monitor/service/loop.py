"""The service's loop: reload, checkpoint, publish, and count the next piece of what was fetched."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from monitor.engine.checkpoint.previous import delete_rebuilt_states
from monitor.errors import InputError
from monitor.outputs.status import FleetStatus, Status
from monitor.service.feeds import Feeds, OpenSource
from monitor.service.fleet import Fleet
from monitor.service.memory import tidy
from monitor.service.news import log_news
from monitor.service.reloading import Reloader
from monitor.service.task import Task
from monitor.service.watermark import SteadyClock, is_caught_up
from monitor.sources import Health
from monitor.units import MINUTE, NEVER, SECOND


@dataclass(frozen=True)
class ServiceLimits:
    """What is done for each task is done the more rarely the more tasks there are, up to its limit."""

    poll_timeout: int = SECOND
    checkpoint_every: int = 5 * SECOND
    checkpoint_share: float = 0.1  # of the loop's time; slower checkpoints come less often
    checkpoint_at_least_every: int = MINUTE
    status_every: int = SECOND // 2  # a snapshot of every piece would be wasted
    status_at_least_every: int = 10 * SECOND
    upkeep_of_fleet_every: int = SECOND // 2  # looking at every task after each step would take too long
    tidy_every: int = 30 * SECOND


SERVICE_LIMITS = ServiceLimits()


@dataclass
class _Upkeep:
    """What the loop remembers of one task."""

    started_at: int
    checkpoint_due: int = NEVER
    has_caught_up: bool = False
    status: Status | None = None
    status_at: int = NEVER
    revision: int = -1  # the task's, when that status was made
    urgent: object = None  # likewise, all that must be shown as soon as it changes


class Service:
    """Gives the sources' records to a fleet's tasks until it is told to stop, then writes last checkpoints.

    `publish` gets a status about once a second, even in an outage. An alert is checkpointed before it is
    published, so a crash never takes one back. `on_checkpoint` gets the tasks' stored positions.
    `run` raises `MonitorError` for a fault that stops every task. It closes the sources and the fleet.
    """

    def __init__(
        self,
        fleet: Fleet,
        open_source: OpenSource,
        publish: Callable[[Status | FleetStatus], None],
        clock: SteadyClock,
        limits: ServiceLimits = SERVICE_LIMITS,
        *,
        reloader: Reloader | None = None,
        on_checkpoint: Callable[[Sequence[Any]], None] = lambda positions: None,
    ) -> None:
        self._fleet, self._publish, self._clock, self._limits = fleet, publish, clock, limits
        self._reloader, self._on_checkpoint = reloader, on_checkpoint
        self._feeds = Feeds(open_source, clock, fleet.guard)
        self._upkeep: dict[Task, _Upkeep] = {}
        self._upkeep_due = self._tidy_due = NEVER
        fleet.on_stop = self._forget

    def run(self, stop: threading.Event) -> None:
        with closing(self._fleet), closing(self._feeds):
            self._start_tasks()
            while not stop.is_set():
                if self._clock.elapsed() >= self._upkeep_due:
                    self._keep_up()
                self._feeds.step(self._limits.poll_timeout)
                if not self._upkeep:
                    stop.wait(self._limits.poll_timeout / SECOND)
            self._checkpoint(list(self._upkeep))

    def _keep_up(self) -> None:
        self._reload_if_asked()
        self._start_tasks()
        now = self._clock.elapsed()
        self._checkpoint([task for task in self._upkeep if self._needs_checkpoint(task, now)])
        self._publish_statuses()
        if now >= self._tidy_due:
            tidy()
            self._tidy_due = now + self._limits.tidy_every
        if self._fleet.listed:
            self._upkeep_due = self._clock.elapsed() + self._limits.upkeep_of_fleet_every

    def _start_tasks(self) -> None:
        started = self._fleet.start_due()
        self._upkeep |= {task: _Upkeep(self._clock.now()) for task in started}
        self._feeds.add(started)

    def _forget(self, task: Task) -> None:
        self._upkeep.pop(task, None)
        self._feeds.remove(task)

    def _reload_if_asked(self) -> None:
        try:
            if self._reloader and (config := self._reloader.poll()):
                self._fleet.reload(config)
        except InputError as error:
            self._fleet.refuse_reload(error)

    def _needs_checkpoint(self, task: Task, now: int) -> bool:
        return task.engine.alerts_unsaved or now >= self._upkeep[task].checkpoint_due

    def _checkpoint(self, tasks: Sequence[Task]) -> None:
        limits, sharing = self._limits, len(self._upkeep)
        for task in tasks:
            own, started = self._upkeep[task], self._clock.elapsed()
            with self._fleet.guard(task):
                task.checkpoint()
                affordable = int((self._clock.elapsed() - started) / limits.checkpoint_share)
                pause = min(
                    sharing * max(limits.checkpoint_every, affordable), limits.checkpoint_at_least_every
                )
                own.checkpoint_due = started + max(pause, limits.checkpoint_every)
                self._review_previous_states(task, own)
        if tasks:
            self._on_checkpoint([task.engine.source_position for task in self._upkeep])

    def _review_previous_states(self, task: Task, own: _Upkeep) -> None:
        """Once, when a checkpoint has caught up, and has passed all that an earlier run can have counted."""
        watermark = task.engine.watermark
        if (
            not own.has_caught_up
            and watermark >= own.started_at
            and is_caught_up(watermark, self._clock.now())
        ):
            own.has_caught_up = True
            delete_rebuilt_states(task.engine.folder)

    def _publish_statuses(self) -> None:
        renewed = False
        for feed in self._feeds:
            for task in list(feed.tasks):
                with self._fleet.guard(task):
                    renewed |= self._renew_status(task, feed.health_of(task))
        statuses = {task.config.name: own.status for task, own in self._upkeep.items() if own.status}
        if self._fleet.listed:
            self._publish(FleetStatus(statuses, dict(self._fleet.stopped)))
        elif renewed:
            self._publish(*statuses.values())

    def _renew_status(self, task: Task, health: Health) -> bool:
        limits, own, reload = self._limits, self._upkeep[task], self._fleet.reloads[task.config.name]
        age = self._clock.elapsed() - own.status_at
        urgent = (task.engine.alerting.incidents.transitions, health, reload)
        pause = min(len(self._upkeep) * limits.status_every, limits.status_at_least_every)
        if self._fleet.listed:
            has_news = urgent != own.urgent or (age >= pause and task.revision != own.revision)
            is_due = has_news or age >= limits.status_at_least_every
        else:
            is_due = age >= pause or not any(task.lag.values())
        if is_due:
            status = task.status(health)
            assert status.pipeline is not None
            log_news(own.status, status)
            pipeline = replace(
                status.pipeline, reload_succeeded=reload.succeeded, reload_succeeded_at=reload.succeeded_at
            )
            own.status = replace(status, pipeline=pipeline, process=self._fleet.process)
            own.status_at, own.revision, own.urgent = self._clock.elapsed(), task.revision, urgent
        return is_due
