"""Finds the rows of a file that its topic holds already, so that sending it twice changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from monitor.decode import Intake
from monitor.events import Stream
from monitor.replay import read_topics
from monitor.send.rows import CheckedFile
from monitor.send.target import Event, Target, each_event
from monitor.units import MAX_AHEAD, NEVER

Held = dict[str, dict[Event, int]]  # by id, each event's last place


class AlreadySent(NamedTuple):
    events: set[Event]
    corrected: set[Event]  # the labels among them that a different one has followed


def already_sent(target: Target, file: CheckedFile, on_progress: Callable[[float], None]) -> AlreadySent:
    """A row with no time equals any current event that agrees with it.

    A label is current until its id is scored again, and a prediction for `join.wait`.
    """
    own = {row.event for row in file.rows}
    since = min(event.time for event in own)
    if not file.timed:
        since = NEVER if target.stream is Stream.LABELS else since - target.config.join.wait
    held = _held(target, {event.id for event in own}, since, on_progress)
    scored: Held = {}
    if held and not file.timed and target.stream is Stream.LABELS:
        first = min(label.time for labels in held.values() for label in labels)
        scored = _held(target._replace(source=None), held, first, on_progress)

    sent = AlreadySent(set(), set())
    for event in own:
        places = held.get(event.id, {})
        current_from = max((other.time for other in scored.get(event.id, ())), default=since)
        current = [other for other in places if other.time >= current_from]
        if event in places if file.timed else any(map(event.agrees_with, current)):
            sent.events.add(event)
            last = max(places, key=lambda other: (other.time, places[other]))
            if target.stream is Stream.LABELS and not event.agrees_with(last) and last not in own:
                sent.corrected.add(event)
    return sent


def _held(target: Target, ids: Collection[str], since: int, on_progress: Callable[[float], None]) -> Held:
    held: Held = defaultdict(dict)
    start = max(since - MAX_AHEAD, NEVER)
    for events in read_topics(target.config, Intake(), target.section.topic, start, on_progress):
        if target.is_like(events):
            for event, place in zip(each_event(events), events.place.tolist(), strict=True):
                if event.id in ids:
                    held[event.id][event] = max(place, held[event.id].get(event, place))
    return held
