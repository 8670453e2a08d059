"""The service: a loop that gives a source's records to a task, and publishes what the task has counted."""

from monitor.service.loop import (
    SERVICE_LIMITS,
    Reloader,
    Service,
    ServiceLimits,
    collect_rarely,
    load_again,
    reuse_memory,
)
from monitor.service.opening import open_engine
from monitor.service.task import Task
from monitor.service.watermark import SteadyClock

__all__ = [
    "SERVICE_LIMITS",
    "Reloader",
    "Service",
    "ServiceLimits",
    "SteadyClock",
    "Task",
    "collect_rarely",
    "load_again",
    "open_engine",
    "reuse_memory",
]
