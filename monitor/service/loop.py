"""The service's loop: reload, checkpoint, publish, and count the next piece of what was fetched."""

import ctypes
import gc
import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monitor.config import Config, ProcessConfig, TaskConfig, load_config
from monitor.config.loading import given_keys
from monitor.engine.checkpoint.fingerprint import accept_edit, fingerprint_of
from monitor.engine.checkpoint.previous import delete_rebuilt_states
from monitor.errors import InputError
from monitor.outputs.status import Status
from monitor.service.opening import disk_faults_explained
from monitor.service.task import Task
from monitor.service.watermark import SteadyClock, is_caught_up
from monitor.sources import Source
from monitor.units import MINUTE, NEVER, SECOND, wall_clock

log = logging.getLogger(__name__)

# The streams are here for `max_silence`; any other edit to them takes a restart.
RELOADED = ("alerts", "accepted", "tradeoff", "page", "threshold", "unknown_classes", "predictions", "labels")
_DEFAULT_PROCESS = ProcessConfig()
_DECODED_ANEW = ("threshold", "unknown_classes")


@dataclass(frozen=True)
class ServiceLimits:
    poll_timeout: int = SECOND
    checkpoint_every: int = 5 * SECOND
    checkpoint_share: float = 0.1  # of the loop's time; slower checkpoints come less often
    checkpoint_at_least_every: int = MINUTE
    publish_in_backlog_every: int = SECOND // 2  # a snapshot of every piece would be wasted
    tidy_every: int = 30 * SECOND


SERVICE_LIMITS = ServiceLimits()


class Service:
    """Gives a source's records to a task until it is told to stop, and then writes a last checkpoint.

    `publish` gets a status about once a second, even in an outage. An alert is checkpointed before it is
    published, so a crash never takes one back. `on_checkpoint` gets each position that has been stored.
    `run` raises `MonitorError` for a fault of the disk or the source. The caller closes the source.
    """

    def __init__(
        self,
        task: Task,
        source: Source,
        publish: Callable[[Status], None],
        process: ProcessConfig,
        clock: SteadyClock,
        limits: ServiceLimits = SERVICE_LIMITS,
        *,
        reloader: "Reloader | None" = None,
        on_checkpoint: Callable[[Any], None] = lambda position: None,
    ) -> None:
        self._task, self._source, self._publish = task, source, publish
        self._process, self._clock, self._limits = process, clock, limits
        self._reloader, self._on_checkpoint = reloader, on_checkpoint
        self._started_at = clock.now()
        self._checkpoint_due = self._publish_due = self._tidy_due = NEVER
        self._has_caught_up = False

    def run(self, stop: threading.Event) -> None:
        task, steps = self._task, self._steps()
        with disk_faults_explained(task.engine.folder):
            while not stop.is_set():
                self._reload_if_asked()
                if task.engine.alerts_unsaved or self._clock.elapsed() >= self._checkpoint_due:
                    self._checkpoint()
                if self._clock.elapsed() >= self._publish_due or not any(task.lag.values()):
                    self._publish(self._status())
                    self._publish_due = self._clock.elapsed() + self._limits.publish_in_backlog_every
                if self._clock.elapsed() >= self._tidy_due:
                    tidy()
                    self._tidy_due = self._clock.elapsed() + self._limits.tidy_every
                next(steps)
            self._checkpoint()

    def _steps(self) -> Iterator[None]:
        """Each is a short wait or a piece of a fetch, so the loop soon comes round again."""
        while True:
            fetch = self._source.poll(self._limits.poll_timeout)
            if fetch is None:
                yield
            else:
                yield from self._task.count(fetch)

    def _reload_if_asked(self) -> None:
        config = self._reloader.poll(self._task.config, self._process) if self._reloader else None
        if config:
            self._task.reconfigure(config)

    def _checkpoint(self) -> None:
        limits, started = self._limits, self._clock.elapsed()
        self._task.checkpoint()
        self._on_checkpoint(self._task.position)
        affordable = int((self._clock.elapsed() - started) / limits.checkpoint_share)
        pause = max(limits.checkpoint_every, min(affordable, limits.checkpoint_at_least_every))
        self._checkpoint_due = started + pause
        self._review_previous_states()

    def _review_previous_states(self) -> None:
        """Once, when a checkpoint has caught up, and has passed all that an earlier run can have counted."""
        engine = self._task.engine
        if self._has_caught_up or engine.watermark < self._started_at:
            return
        if is_caught_up(engine.watermark, self._clock.now()):
            self._has_caught_up = True
            delete_rebuilt_states(engine.folder)

    def _status(self) -> Status:
        status, reloader = self._task.status(self._source.health()), self._reloader
        assert status.pipeline is not None
        pipeline = replace(
            status.pipeline,
            reload_succeeded=reloader.succeeded if reloader else True,
            reload_succeeded_at=reloader.succeeded_at if reloader else self._started_at,
        )
        return replace(status, pipeline=pipeline, process=self._process)


class Reloader:
    """Reads the config again on request, for the keys that can change under a running task."""

    def __init__(self, load: Callable[[], Config], now: Callable[[], int] = wall_clock) -> None:
        self._load, self._now = load, now
        self._requested = False  # set by a signal handler, which must take no lock
        self.succeeded = True
        self.succeeded_at = now()

    def request(self) -> None:
        self._requested = True

    def poll(self, running: TaskConfig, process: ProcessConfig = _DEFAULT_PROCESS) -> TaskConfig | None:
        """The config to carry on with, if a reload was asked for and the file is sound."""
        if not self._requested:
            return None
        self._requested = False
        try:
            edited = self._load()
            _require_no_restart(accept_edit(edited, fingerprint_of(running)).keys)
        except InputError as error:
            log.error("The config was not reloaded, and the old one stays: %s", error)
            self.succeeded = False
            return None
        self.succeeded, self.succeeded_at = True, self._now()
        kept = {key: getattr(running, key) for key in TaskConfig.model_fields if key not in RELOADED}
        fixed = {key: getattr(process, key) for key in ProcessConfig.model_fields} | kept
        if waiting := [key for key, value in fixed.items() if value != getattr(edited, key)]:
            log.warning("%s changed, which takes a restart.", ", ".join(waiting))
        log.info("The config was reloaded, with %d alert rules.", len(edited.alerts))
        return TaskConfig.model_construct(**kept, **{key: getattr(edited, key) for key in RELOADED})


def load_again(path: Path | None) -> Config:
    if path and not given_keys(path, environ={}):
        raise InputError(f"{path} sets no key, as if it were half written; the defaults take a restart")
    return load_config(path)


def _require_no_restart(edited: list[str]) -> None:
    """The rest of the file may rest on such an edit, as a rule does on a new class, so none of it applies."""
    if keys := [key for key in edited if key not in _DECODED_ANEW]:
        raise InputError(f"{', '.join(keys)} changed, which takes a restart; the state is kept through it")


_malloc_trim, _mallopt = (getattr(ctypes.CDLL(None), name, None) for name in ("malloc_trim", "mallopt"))
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def collect_rarely() -> None:
    """Batches hold no cycles, and scanning them for some at the default pace costs a tenth of the CPU."""
    gc.freeze()
    gc.set_threshold(100_000)


def reuse_memory() -> None:
    """Call it before any thread starts. What one thread frees then serves the next batch of any other.

    By default each thread has a heap of its own, and large arrays go back to the kernel to be zeroed again.
    """
    if _malloc_trim and _mallopt:  # only glibc has both
        _mallopt(_M_ARENA_MAX, 1)
        _mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        _mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def tidy() -> None:
    """A broken connection leaves cycles that hold fetched bytes, and glibc keeps what a backlog needed."""
    gc.collect()
    if _malloc_trim:
        _malloc_trim(0)
