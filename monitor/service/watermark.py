"""The service's two times: the wall clock, and the watermark up to which a task's records have been read."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from monitor.events import Events, Partition, Published, Stream
from monitor.units import FOREVER, NEVER, SECOND, wall_clock

log = logging.getLogger(__name__)

MAX_STEP = 20 * SECOND  # smaller corrections are followed at once
CAUGHT_UP_WITHIN = 30 * SECOND
BEHIND_LASTS = 15 * SECOND  # three of a job's reports
_TICKING = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # Linux has one that runs on in a suspend


def is_caught_up(watermark: int, now: int) -> bool:
    return abs(now - watermark) <= CAUGHT_UP_WITHIN


class WatermarkTracker:
    """The time up to which every partition has been read, and any job that joins them upstream has too."""

    def __init__(self, *, follows_job: bool = False) -> None:
        self._reached: dict[Partition, int] = {}
        self._job_claim = NEVER if follows_job else FOREVER
        self._job_behind = self._job_behind_until = NEVER

    def reached(self, partition: Partition, time: int) -> None:
        self._reached[partition] = max(time, self._reached.get(partition, NEVER))

    def read(self, partition: Partition, batch: Sequence[Events]) -> None:
        """Takes the median, so that a few events with wild times cannot make their neighbours late."""
        times = [events.time for events in batch if len(events.time)]
        if times:
            every = np.concatenate(times)
            middle = (len(every) - 1) // 2
            every.partition(middle)
            self.reached(partition, int(every[middle]))

    def hear_job(self, published: Sequence[Published], now: int) -> None:
        claims = [time for each in published for time in each.progress]
        behind = [time for each in published for time in each.behind]
        self._job_claim = max(self._job_claim, max(claims, default=NEVER))
        if behind:
            self._job_behind, self._job_behind_until = min(behind), now + BEHIND_LASTS

    @property
    def job_time(self) -> int:
        """What the job claims, unless it lately said that it is behind. So this time can go back."""
        if self._job_claim < self._job_behind_until:
            return min(self._job_claim, self._job_behind)
        return self._job_claim

    def least(self, partitions: Iterable[Partition]) -> int:
        slowest = min((self._reached.get(partition, NEVER) for partition in partitions), default=NEVER)
        return min(slowest, self.job_time)


def _ticks() -> int:
    return time.clock_gettime_ns(_TICKING) // 1_000_000


class SteadyClock:
    """The wall clock, less any jump that the records have not confirmed. Any thread may read it.

    A watermark never goes back, so one wrong leap forward would expire every waiting row and make all later
    events late. A leap back would reject them as coming from the future. `elapsed` never jumps.
    """

    def __init__(self, wall: Callable[[], int] = wall_clock, elapsed: Callable[[], int] = _ticks) -> None:
        self._wall, self.elapsed = wall, elapsed
        self._offset = wall() - elapsed()
        self._lock = threading.Lock()
        self.jump = 0  # how far the machine's clock is from ours
        self._agreeing: set[Stream] = set()

    def now(self) -> int:
        with self._lock:
            wall = self._wall()
            jump = wall - self.elapsed() - self._offset
            if abs(jump - self.jump) > MAX_STEP:
                self._agreeing.clear()
            if abs(jump) <= MAX_STEP:
                self._offset, self.jump = self._offset + jump, 0
                return wall
            if not self.jump:
                log.warning(
                    "The wall clock jumped by %+d s. The old time stands until Kafka's records agree.",
                    jump // SECOND,
                )
            self.jump = jump
            return wall - jump

    def witness(self, streams: Iterable[Stream], produced_at: int) -> None:
        """Take the new time once fresh records of both streams bear it out.

        One is not enough: a sidecar shares its clock, right or wrong, with the model.
        """
        steady = self.now()
        with self._lock:
            if self.jump and abs(produced_at - steady - self.jump) <= MAX_STEP // 2:
                self._agreeing.update(streams)
            if self.jump and len(self._agreeing) == len(Stream):
                self._agreeing.clear()
                log.warning("Kafka's records agree with the wall clock's jump; following it.")
                self._offset, self.jump = self._offset + self.jump, 0
