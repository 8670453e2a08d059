"""The service's two times: the wall clock, and the watermark up to which a task's records have been read."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from monitor.decode.places import partition_numbers
from monitor.events import Events, Ints, Partition, Published, Records, Stream
from monitor.units import FOREVER, MAX_AHEAD, MINUTE, NEVER, SECOND, wall_clock

log = logging.getLogger(__name__)

MAX_STEP = 20 * SECOND  # smaller corrections are followed at once
CAUGHT_UP_WITHIN = 30 * SECOND
LONGEST_TRANSACTION = 15 * MINUTE  # that a broker allows by default
BEHIND_LASTS = 15 * SECOND  # three of a job's reports
_EARLY_ONE_IN = 20  # one event in so many may be dated long ago without holding up the watermark
_NONE = np.zeros(0, np.int64)
_TICKING = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # Linux has one that runs on in a suspend


def is_caught_up(watermark: int, now: int, *, only_uncommitted: bool = False) -> bool:
    """Some producers always have a transaction open, and the rules must not be held for good by them."""
    return abs(now - watermark) <= CAUGHT_UP_WITHIN + only_uncommitted * LONGEST_TRANSACTION


class _Front:
    """How far a run of times has surely come, though any of their clocks may be wrong.

    A leap forward may be a pause, or a clock that has begun to run fast and will be set back. Nothing tells
    which, so the front stays behind the latest time by the longest leap. Being behind only keeps rows longer.
    """

    def __init__(self, start: int) -> None:
        self._latest, self._leap = start, 0

    def see(self, times: Ints) -> None:
        if len(times):
            before = times[0] if self._latest == NEVER else self._latest
            latest = np.maximum.accumulate(np.concatenate([[before], times]))
            self._latest, self._leap = int(latest[-1]), max(self._leap, int(np.diff(latest).max()))

    @property
    def time(self) -> int:
        return self._latest - self._leap


class _Progress:
    """How far one partition has been read: what its source has proved, and what the records since suggest."""

    def __init__(self, proved: int) -> None:
        self.proved = self.time = proved
        self._records, self._events = _Front(proved), _Front(proved)

    def read(self, record_times: Ints, event_times: Ints | None) -> None:
        self._records.see(record_times)
        bounds = [self._records.time] if len(record_times) else []  # they may have no usable time
        if event_times is not None:
            if not len(event_times):
                return
            self._events.see(event_times)
            early = len(event_times) // _EARLY_ONE_IN
            bounds += [self._events.time, int(np.partition(event_times, early)[early])]
        self.time = max(self.proved, min(bounds, default=self.time))


class WatermarkTracker:
    """The time up to which every partition has been read, and any job that joins them upstream has too.

    Only the source can prove such a time. Within a backlog it is estimated, and errs on the early side: no
    record moves it past its own time in Kafka, nor past its events. `start` is the watermark so far.
    """

    def __init__(self, start: int = NEVER, *, follows_job: bool = False) -> None:
        self._progress: defaultdict[Partition, _Progress] = defaultdict(lambda: _Progress(start))
        self._job_claim = NEVER if follows_job else FOREVER
        self._job_behind = self._job_behind_until = NEVER

    def reached(self, partition: Partition, time: int) -> None:
        if time > self._progress[partition].proved:
            self._progress[partition] = _Progress(time)

    def read(self, parts: Sequence[Records], now: int, events: Sequence[Events] | None = None) -> None:
        """`events` are those that were accepted from these parts of a topic, or None if they hold deltas."""
        times = np.concatenate([_NONE, *(each.time for each in events or ())])
        numbers = partition_numbers(np.concatenate([_NONE, *(each.place for each in events or ())]))
        for records in parts:
            stamps = np.asarray(records.timestamps, np.int64)
            usable = stamps[(stamps >= 0) & (stamps <= now + MAX_AHEAD)]
            own = None if events is None else times[numbers == records.partition.number]
            self._progress[records.partition].read(usable, own)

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
        slowest = min((self._progress[partition].time for partition in partitions), default=NEVER)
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
