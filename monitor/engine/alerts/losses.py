"""Events that were rejected or lost, and the rules that are held because those could explain a change.

Each such event could have been a hit, so a rule must find its evidence with that many added. A steady trickle
is part of what is normal for a stream, so only a surge counts. Times are minutes, except in a `Span`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.config import TaskConfig
from monitor.engine.alerts.expectation import DAY, HOUR, LOOK_BACKS
from monitor.engine.alerts.observations import Slots
from monitor.engine.alerts.records import FeedHold, Span
from monitor.engine.alerts.targets import Target
from monitor.events import Floats, Ints, Lost, Mask, Reason, Stream
from monitor.units import MINUTE, NEVER

_BY_MINUTE = 2 * DAY  # older losses are kept by the hour
_LINGER = 5  # a hold outlasts its cause by this, so that a feed that fails on and off gives one page
_SKEWING = 0.05  # of the hits; more losses than this keep their time out of a baseline
_MAX_HOLDS = 1000
_REJECTIONS = frozenset(Reason)


class _Hold(NamedTuple):
    target: str
    stream: str
    reason: str
    usual_until: int  # the losses from then on are not normal
    start: int
    stop: int


class Surge(NamedTuple):
    """Losses of one kind, by the minute or hour. They may change outcomes for `reach` after that."""

    stream: Stream
    reason: str
    starts: Ints
    stops: Ints
    counts: Ints
    reach: int

    def within(self, starts: Ints, stops: Ints) -> Floats:
        running = np.r_[0.0, self.counts.cumsum()]
        first = self.stops.searchsorted(starts - self.reach, side="right")
        found: Floats = running[self.starts.searchsorted(stops)] - running[first]
        return found


class Losses:
    """False while it knows of none, and then nothing needs to ask it more."""

    def __init__(self, config: TaskConfig, stored: Mapping[str, Any]) -> None:
        self._wait, self._grace = (-(-span // MINUTE) for span in (config.join.wait, config.join.grace))
        self._label_reach = 0 if config.join.settle == "on_label" else self._wait
        self._counts: dict[tuple[Stream, str], Counter[int]] = {
            (Stream(stream), reason): Counter(dict(zip(minutes, counts, strict=True)))
            for stream, reason, minutes, counts in stored.get("lost", ())
        }
        self._holds = [_Hold(*hold) for hold in stored.get("feed_holds", ())]
        self._began, self._by_minute = stored.get("lost_bounds", (None, NEVER // MINUTE))
        self._surges: dict[tuple[int, bool], list[Surge]] = {}  # as last worked out

    def __bool__(self) -> bool:
        return bool(self._counts)

    def stored(self) -> dict[str, Any]:
        return {
            "lost": [(*kind, list(counts), list(counts.values())) for kind, counts in self._counts.items()],
            "feed_holds": [tuple(hold) for hold in self._holds],
            "lost_bounds": (self._began, self._by_minute),
        }

    def watch_from(self, minute: int) -> None:
        """From the first event that it hears of, a minute without losses is a clean one."""
        if self._began is None:
            self._began, self._surges = minute, {}

    def add(self, lost: Lost) -> None:
        minutes, places = np.unique(lost.time // MINUTE, return_inverse=True)
        self.watch_from(int(minutes[0]))
        counts = self._counts.setdefault((lost.stream, str(lost.reason)), Counter())
        for minute, count in zip(minutes.tolist(), np.bincount(places, lost.events).tolist(), strict=True):
            counts[self._slot(minute)] += int(count)
        self._surges = {}

    def age(self, now: int) -> None:
        if (by_minute := (now - _BY_MINUTE) // HOUR * HOUR) <= self._by_minute:
            return
        oldest = now - int(LOOK_BACKS[-1]) - HOUR - self._wait
        self._by_minute, self._surges = by_minute, {}
        self._began = None if self._began is None else max(self._began, oldest)
        self._holds = [hold for hold in self._holds if hold.stop > oldest]
        before, self._counts = self._counts, {}
        for kind, counts in before.items():
            for minute, count in counts.items():
                if minute >= oldest:
                    self._counts.setdefault(kind, Counter())[self._slot(minute)] += count

    def surges(self, target: Target, onset: int) -> list[Surge]:
        """Those that matter to the target, going by what was usual before a change at `onset`."""
        of_flags = target.rule.metric == "flag_rate"  # it needs no labels, and counts a prediction at once
        if (onset, of_flags) not in self._surges:
            self._surges = {key: found for key, found in self._surges.items() if key[0] == onset}
            self._surges[onset, of_flags] = list(self._find_surges(onset, of_flags))
        return [s for s in self._surges[onset, of_flags] if s.stream == Stream.PREDICTIONS or not of_flags]

    def doubt(self, surges: Sequence[Surge], starts: Ints, ends: Ints) -> Floats:
        """By end and look-back, how many events it may lack. One may arrive `grace` after its time."""
        stops = ends[:, None] + self._grace + 1
        return sum((surge.within(starts, stops) for surge in surges), np.zeros(starts.shape))

    def hold(self, target: Target, surges: Sequence[Surge], onset: int, start: int, end: int) -> None:
        """The rule would have fired on the look-back from `start` to `end`. The largest surge is named."""
        surge = max(
            surges, key=lambda surge: self.doubt([surge], np.array([[start]]), np.array([end])).item()
        )
        stop = int(surge.stops[surge.starts <= end + self._grace].max(initial=start)) + surge.reach + _LINGER
        new = _Hold(repr(target.id), surge.stream.value, surge.reason, onset - surge.reach, start, stop)
        for old in [hold for hold in self._holds if hold[:3] == new[:3] and hold.stop >= start]:
            self._holds.remove(old)
            new = old._replace(stop=max(old.stop, stop))
        self._holds, self._surges = [*self._holds, new][-_MAX_HOLDS:], {}

    def release(self, target: Target, now: int) -> None:
        """It has fired, so the losses did not explain its change after all."""
        name = repr(target.id)
        self._holds = [h._replace(stop=min(h.stop, now)) if h.target == name else h for h in self._holds]

    def holds(self, now: int, *, gaps: bool) -> list[FeedHold]:
        """With `gaps`, every gap of the last `wait` is one, whether or not a figure has moved."""
        found = [(Stream(hold.stream), hold.reason, hold.stop) for hold in self._holds]
        for (stream, reason), counts in self._counts.items() if gaps else ():
            if reason not in _REJECTIONS:
                found.append((stream, reason, max(counts) + 1 + self._wait))
        latest = {(stream, reason): stop for stream, reason, stop in sorted(found) if stop > now}
        return [FeedHold(*kind, stop * MINUTE) for kind, stop in latest.items()]

    def held_spans(self, target: Target) -> list[Span]:
        name = repr(target.id)
        return [(hold.start * MINUTE, hold.stop * MINUTE) for hold in self._holds if hold.target == name]

    def unskewed(self, target: Target, slots: Slots, hits: Floats) -> Mask:
        """The slots that a baseline may learn from. If most have losses, those are this stream's normal."""
        starts, stops = slots.starts, slots.stops
        running, clear = np.r_[0.0, hits.cumsum()], np.ones(len(hits), bool)
        for surge in self.surges(target, slots.stop):
            around = running[1:] - running[stops.searchsorted(starts - surge.reach, side="right")]
            clear &= surge.within(starts, stops) <= _SKEWING * around
        return clear if 2 * hits[clear].sum() >= hits.sum() else np.ones(len(hits), bool)

    def _slot(self, minute: int) -> int:
        return minute if minute >= self._by_minute else minute // HOUR * HOUR

    def _find_surges(self, onset: int, at_once: bool) -> Iterator[Surge]:
        for (stream, reason), by_slot in self._counts.items():
            reach = 0 if at_once else self._wait if stream == Stream.PREDICTIONS else self._label_reach
            usual_until = onset - reach
            starts = np.array(sorted(by_slot), np.int64)
            counts = np.array([by_slot[start] for start in starts.tolist()], np.int64)
            stops = starts + np.where(starts < self._by_minute, HOUR, 1)
            normal = np.ones(max(usual_until - self._began, 0), bool)  # by minute
            for hold in self._holds:
                if (hold.stream, hold.reason) == (stream, reason):
                    normal[
                        slice(*np.clip([hold.usual_until, hold.stop], self._began, None) - self._began)
                    ] = 0
            earlier = np.flatnonzero((starts >= self._began) & (starts < usual_until))
            total = counts[earlier[normal[starts[earlier] - self._began]]].sum()
            usual = total / max(int(normal.sum()), 1) * (stops - starts)
            if (over := counts > np.ceil(2 * usual + 3 * np.sqrt(usual))).any():
                yield Surge(stream, reason, starts[over], stops[over], counts[over], reach)
