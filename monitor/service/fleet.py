"""The tasks that a config asks for: opens them, stops those that fail, and applies a reload."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from monitor.config import Config, ProcessConfig, TaskConfig
from monitor.config.fleet import BrokenTask, FleetConfig
from monitor.engine.checkpoint import StateFolder, task_folder
from monitor.errors import InputError, MonitorError
from monitor.outputs.status import StoppedTask
from monitor.service.opening import disk_faults_explained, open_engine
from monitor.service.reloading import changes_meaning, needs_restart, reloaded
from monitor.service.task import Task
from monitor.service.watermark import SteadyClock
from monitor.units import MINUTE

log = logging.getLogger(__name__)

_RETRY_AFTER = MINUTE
_at_work: ContextVar[str] = ContextVar("task", default="")


def name_tasks_in_logs() -> None:
    """From now on, each message says which of a fleet's tasks it is about."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(_name_the_task)


def _name_the_task(record: logging.LogRecord) -> bool:
    if name := _at_work.get():
        record.msg, record.args = f"task {name}: {record.getMessage()}", ()
    return True


def _not_started(broken: Mapping[str, BrokenTask]) -> dict[str, StoppedTask]:
    for name, task in broken.items():
        log.error("The task %s was not started: %s", name, task.reason)
    return {name: StoppedTask(*task) for name, task in broken.items()}


class Reload(NamedTuple):
    succeeded: bool
    succeeded_at: int


class Fleet:
    """With `tasks` in its config, a task that fails is stopped and tried again. Otherwise it raises.

    `open_task` is given the task's config. `on_stop` hears of each task before its folder is closed.
    """

    def __init__(
        self, config: FleetConfig, open_task: Callable[[TaskConfig], Task], clock: SteadyClock
    ) -> None:
        self.listed, self.process = config.listed, config.process
        self.running: dict[str, Task] = {}
        self.stopped = _not_started(config.broken)
        self.reloads: dict[str, Reload] = {}
        self.on_stop: Callable[[Task], None] = lambda task: None
        self._open_task, self._clock = open_task, clock
        self._wanted: dict[str, TaskConfig] = dict(config.tasks)
        self._files = dict(config.files)
        self._retry_at: dict[str, int] = {}

    @staticmethod
    def in_folder(
        config: FleetConfig, state_dir: Path, clock: SteadyClock, reset: Collection[str]
    ) -> "Fleet":
        """The states of the tasks named in `reset` are rebuilt."""
        to_reset = set(reset)

        def open_task(task: TaskConfig) -> Task:
            folder = StateFolder(task_folder(state_dir, task.name, listed=config.listed))
            try:
                engine = open_engine(task, folder, reset=task.name in to_reset, now=clock.now)
                to_reset.discard(task.name)
                return Task(engine, config.process, clock, in_fleet=config.listed)
            except BaseException:
                folder.close()
                raise

        return Fleet(config, open_task, clock)

    @staticmethod
    def of(tasks: Sequence[Task], process: ProcessConfig, clock: SteadyClock) -> "Fleet":
        """Of tasks that are open already. One alone counts as a config without `tasks`."""
        by_name = {task.config.name: task for task in tasks}
        configs = {name: Config.model_construct(**dict(task.config)) for name, task in by_name.items()}
        config = FleetConfig(process, configs, {}, {}, listed=len(tasks) > 1)
        return Fleet(config, lambda task: by_name[task.name], clock)

    def start_due(self) -> list[Task]:
        """Opens the tasks that should run and do not, but for those that failed a moment ago."""
        started, now = [], self._clock.elapsed()
        for name, config in self._wanted.items():
            if name not in self.running and now >= self._retry_at.get(name, now):
                with self._isolated(name):
                    self.running[name] = self._open_task(config)
                    self.stopped.pop(name, None)
                    self.reloads.setdefault(name, Reload(True, self._clock.now()))
                    started.append(self.running[name])
        return started

    @contextmanager
    def guard(self, task: Task) -> Iterator[None]:
        """Whatever a task does is done within this."""
        with self._isolated(task.config.name), disk_faults_explained(task.engine.folder):
            yield

    def reload(self, config: FleetConfig) -> None:
        """Raises `InputError` if none of it can apply. A fleet's task whose edit is bad goes on as it was."""
        if config.listed != self.listed:
            raise InputError("`tasks` was added or removed, which takes a restart")
        waiting = [
            key
            for key in ProcessConfig.model_fields
            if getattr(self.process, key) != getattr(config.process, key)
        ]
        if self.listed:
            self._reload_each(config)
        else:
            [task], [edited] = self.running.values(), config.tasks.values()
            waiting += needs_restart(task.config, edited)
            task.reconfigure(reloaded(task.config, edited))
            self.reloads[task.config.name] = Reload(True, self._clock.now())
        if waiting:
            log.warning("%s changed, which takes a restart.", ", ".join(waiting))
        in_force = self._wanted if self.listed else config.tasks
        refused = [name for name in in_force if name in self.reloads and not self.reloads[name].succeeded]
        log.info(
            "The config was reloaded%s, with %d alert rules in force.",
            f" except for {', '.join(refused)}" if refused else "",
            sum(len(each.alerts) for each in in_force.values()),
        )

    def refuse_reload(self, error: object, names: Collection[str] = ()) -> None:
        """For these tasks, or else for all."""
        log.error(
            "The config%s was not reloaded, and the old one stays: %s",
            "".join(f" of {name}" for name in names),
            error,
        )
        for name in names or list(self.reloads):
            self.reloads[name] = self.reloads[name]._replace(succeeded=False)

    def close(self) -> None:
        for name in list(self.running):
            self._stop(name)

    def _reload_each(self, config: FleetConfig) -> None:
        wanted, broken = dict[str, TaskConfig](config.tasks), self._by_running_name(config)
        for name, task in list(self.running.items()):
            try:
                if name in broken:
                    raise InputError(broken.pop(name).reason)
                restarts = (
                    name not in wanted
                    or changes_meaning(task.config, wanted[name])
                    or needs_restart(task.config, wanted[name])
                )
            except InputError as error:
                self.refuse_reload(error, [name])
                wanted[name] = self._wanted[name]
                continue
            self.reloads[name] = Reload(True, self._clock.now())
            with self.guard(task):
                if restarts:
                    log.info(
                        "It starts again, on its state."
                        if name in wanted
                        else "It was removed; its state is kept."
                    )
                    task.checkpoint()
                    self._stop(name)
                elif wanted[name] != self._wanted[name]:
                    task.reconfigure(reloaded(task.config, wanted[name]))
        self._wanted, self._retry_at = wanted, {}
        self._files = {name: path for name, path in (self._files | config.files).items() if name in wanted}
        self.stopped = _not_started(broken)

    def _by_running_name(self, config: FleetConfig) -> dict[str, BrokenTask]:
        """A file that no longer parses cannot give its task's name."""
        names = {path: name for name, path in self._files.items() if name not in config.tasks}
        return {
            names.get(config.files[name], name) if name in config.files else name: broken
            for name, broken in config.broken.items()
        }

    @contextmanager
    def _isolated(self, name: str) -> Iterator[None]:
        if not self.listed:
            yield
            return
        outside = _at_work.set(name)
        try:
            yield
        except Exception as error:
            is_expected = isinstance(error, MonitorError)
            reason = (
                str(error) if is_expected else f"it met an unexpected {type(error).__name__}; see the log"
            )
            log.error("It has stopped, and is tried again each minute: %s", reason, exc_info=not is_expected)
            self._stop(name)
            if name in self._wanted:
                self.stopped[name] = StoppedTask(reason, self._wanted[name].alert_labels)
            self._retry_at[name] = self._clock.elapsed() + _RETRY_AFTER
        finally:
            _at_work.reset(outside)

    def _stop(self, name: str) -> None:
        if task := self.running.pop(name, None):
            self.on_stop(task)
            task.engine.folder.close()
