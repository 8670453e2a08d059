"""The service: a loop that gives its sources' records to tasks, and publishes what they have counted."""

from monitor.service.fleet import Fleet
from monitor.service.loop import SERVICE_LIMITS, Service, ServiceLimits
from monitor.service.memory import collect_rarely, reuse_memory
from monitor.service.opening import open_engine
from monitor.service.reloading import Reloader, load_again
from monitor.service.task import Task
from monitor.service.watermark import SteadyClock

__all__ = [
    "SERVICE_LIMITS",
    "Fleet",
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
