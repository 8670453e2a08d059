"""Renders something of each task of a fleet: once for each status, and so that a fault costs one task."""

import logging
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from monitor.outputs.status import Status, StoppedTask

log = logging.getLogger(__name__)

T = TypeVar("T")


class EachTask(Generic[T]):
    """`render` takes a status and any further arguments, and its result must not refer to the status."""

    def __init__(self, render: Callable[..., T]) -> None:
        self._render = render
        self._rendered: WeakKeyDictionary[Status, tuple[tuple[Hashable, ...], T]] = WeakKeyDictionary()
        self._failing: set[str] = set()

    def __call__(self, status: Status, *arguments: Hashable) -> T | StoppedTask:
        kept, config = self._rendered.get(status), status.snapshot.config
        if kept and kept[0] == arguments:
            return kept[1]
        try:
            rendered = self._render(status, *arguments)
        except Exception as error:
            if config.name not in self._failing:
                log.exception("The figures of the task %r cannot be shown.", config.name)
            self._failing.add(config.name)
            reason = f"Its figures cannot be shown ({type(error).__name__}); the log says why."
            return StoppedTask(reason, config.alert_labels)
        self._failing.discard(config.name)
        self._rendered[status] = arguments, rendered
        return rendered
