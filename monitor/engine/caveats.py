"""The spans of time whose counts are not what they seem: events were lost, or the config was edited."""

from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.config.model import Join
from monitor.engine.counts.history import Period
from monitor.events import Ints, Stream
from monitor.units import FOREVER, MINUTE, NEVER

_MOST_OF_A_KIND = 100  # past this, the two that lie nearest become one


class CaveatKind(StrEnum):
    UNREAD = "unread"  # before a rebuild began
    LOST = "lost"
    BY_ARRIVAL = "by arrival"  # history has outcomes at their own time there, and not at their prediction's
    EDITED = "edited"
    REWEIGHED = "reweighed"  # outcomes there have weights on two scales


class Caveat(NamedTuple):
    """An empty span stands for an instant, and touches only what has counts on both sides of it."""

    kind: CaveatKind
    cause: str  # why events were lost, or the keys that were edited
    outcomes: Period  # the times of the outcomes that it concerns
    predictions: Period  # and of their predictions

    @staticmethod
    def of(kind: CaveatKind, cause: str, events: Period, streams: Collection[Stream], join: Join) -> "Caveat":
        """From the times of the events themselves. Their partners may lie up to `wait` away."""
        settles_later = Stream.PREDICTIONS in streams or join.settle == "after_wait"
        outcomes = Period(events.start, events.stop + join.wait * settles_later)
        predictions = Period(events.start - join.wait * (Stream.LABELS in streams), events.stop)
        return Caveat(kind, cause, outcomes, predictions)

    @staticmethod
    def restored(stored: Sequence[object]) -> "Caveat":
        kind, cause, outcomes, predictions = stored
        assert isinstance(outcomes, Sequence) and isinstance(predictions, Sequence)
        return Caveat(CaveatKind(str(kind)), str(cause), Period(*outcomes), Period(*predictions))


UNDATED = Caveat(CaveatKind.BY_ARRIVAL, "", Period(NEVER, FOREVER), Period(NEVER, FOREVER))


def spans_of(times: Ints) -> list[Period]:
    """From the first to just after the last of each run of times that no pause of over a minute divides."""
    times = np.sort(times)
    breaks = np.flatnonzero(np.diff(times) > MINUTE)
    breaks = np.sort(breaks[np.argsort(np.diff(times)[breaks])[-_MOST_OF_A_KIND:]])
    firsts, lasts = times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]]
    return list(map(Period, firsts.tolist(), (lasts + 1).tolist()))


def with_caveats(known: Sequence[Caveat], new: Iterable[Caveat]) -> tuple[Caveat, ...]:
    """Those of one kind and cause merge where they overlap, so the list stays short however long it runs."""
    alike: dict[tuple[CaveatKind, str], list[Caveat]] = {}
    for caveat in sorted({*known, *new}):
        earlier = alike.setdefault(caveat[:2], [])
        if earlier and caveat.outcomes.start <= earlier[-1].outcomes.stop:
            caveat = _joined(earlier.pop(), caveat)
        earlier.append(caveat)
    for group in alike.values():
        while len(group) > _MOST_OF_A_KIND:
            pauses = [b.outcomes.start - a.outcomes.stop for a, b in pairwise(group)]
            nearest = pauses.index(min(pauses))
            group[nearest : nearest + 2] = [_joined(group[nearest], group[nearest + 1])]
    return tuple(caveat for group in alike.values() for caveat in group)


def _joined(first: Caveat, second: Caveat) -> Caveat:
    def cover(one: Period, other: Period) -> Period:
        return Period(min(one.start, other.start), max(one.stop, other.stop))

    return first._replace(
        outcomes=cover(first.outcomes, second.outcomes),
        predictions=cover(first.predictions, second.predictions),
    )
