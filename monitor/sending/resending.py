"""Finds which of a file's labels the topics hold already, so that sending it again adds nothing."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from monitor.config import Config
from monitor.decode import Intake
from monitor.events import Labels
from monitor.replay import read_topics
from monitor.send import Label, LabelFile, each_label
from monitor.units import MAX_AHEAD, NEVER


class AlreadySent(NamedTuple):
    labels: set[Label]
    corrected: set[Label]  # those of them that a different label has followed


def already_sent(
    config: Config, source: int, file: LabelFile, on_progress: Callable[[float], None]
) -> AlreadySent:
    """A row with no time is the same as a label of any time that has its id, class and weight."""
    ids = {row.label.id for row in file.rows}
    since = min(row.label.time for row in file.rows) - MAX_AHEAD if file.timed else NEVER
    held: defaultdict[str, dict[Label, int]] = defaultdict(dict)  # each label's last place, by id
    for events in read_topics(config, Intake(), config.label_sources[source].topic, since, on_progress):
        if isinstance(events, Labels):
            for label, place in zip(each_label(events), events.place.tolist(), strict=True):
                if label.id in ids:
                    held[label.id][label] = max(place, held[label.id].get(label, place))
    sent = AlreadySent(set(), set())
    for label in (row.label for row in file.rows):
        places = held.get(label.id, {})
        if label in places if file.timed else any(_agree(label, other) for other in places):
            sent.labels.add(label)
            if not _agree(label, max(places, key=lambda other: (other.time, places[other]))):
                sent.corrected.add(label)
    return sent


def _agree(one: Label, other: Label) -> bool:
    return (one.value, one.weight) == (other.value, other.weight)
