"""# MOVED: this whole file goes once the tests that import it use `FedTask`."""

from typing import Any

from monitor.config import ProcessConfig
from monitor.service import SteadyClock, Task
from monitor.service.watermark import WatermarkTracker as Progress  # MOVED
from monitor.sources import Health

__all__ = ["DeltaFeed", "EventFeed", "Progress"]


class EventFeed:  # MOVED
    def __init__(self, engine: Any, intake: Any) -> None:
        self._now = 0
        self._task = Task(engine, ProcessConfig(), SteadyClock(lambda: self._now, lambda: self._now))
        intake.__dict__ = self._task.intake.__dict__

    def ingest(self, fetch: Any, now: int) -> None:
        self._now = now
        list(self._task.count(fetch))

    def is_caught_up(self, now: int) -> Any:
        self._now = now
        return getattr(self._task.status(Health()).pipeline, "caught_up", None)


DeltaFeed = EventFeed  # MOVED
