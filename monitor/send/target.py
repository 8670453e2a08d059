"""The stream that a file is sent to, and what the join sees of each of its events."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from monitor.config import Config
from monitor.config.streams import LabelStream, PredictionStream
from monitor.events import Events, Predictions, Stream


class Slot(NamedTuple):
    """A key of `fields`, or `segment`, and which of its paths. Only an id and the segments have several."""

    key: str
    part: int = 0


LABEL, TIME, WEIGHT = Slot("label"), Slot("time"), Slot("weight")


class Target(NamedTuple):
    config: Config
    source: int | None  # one of the config's sources of labels, or None for the predictions

    @property
    def stream(self) -> Stream:
        return Stream.PREDICTIONS if self.source is None else Stream.LABELS

    @property
    def section(self) -> PredictionStream | LabelStream:
        return self.config.predictions if self.source is None else self.config.label_sources[self.source]

    @property
    def key(self) -> str:
        """What messages call its section."""
        return "predictions" if self.source is None else self.config.label_key(self.source)

    @property
    def constant(self) -> str | None:
        """The label of every record, for a source that has one."""
        return self.section.value if isinstance(self.section, LabelStream) else None

    def is_like(self, events: Events) -> bool:
        """A proxy's label does not stand in for a true one, even where they share a topic."""
        if isinstance(events, Predictions) or self.source is None:
            return events.stream == self.stream
        sources = self.config.label_sources
        return sources[events.source].is_proxy == sources[self.source].is_proxy

    def paths(self) -> dict[Slot, str]:
        fields, segments = self.section.fields, self.config.segments if self.source is None else ()
        weight = fields.weight if self.source is None else self.config.label_weight_path(self.source)
        return (
            {Slot("id", part): path for part, path in enumerate(fields.id_paths)}
            | {Slot(key): path for key, path in fields.paths() if key != "id"}
            | ({WEIGHT: weight} if weight else {})
            | {Slot("segment", part): path for part, path in enumerate(segments)}
        )


class Event(NamedTuple):
    """A label's `value` is a class's index, or a flag for each class of a multi-label task.

    A prediction's is that, its scores, and its `SeriesKey`.
    """

    id: str
    time: int
    value: Any
    weight: float

    def agrees_with(self, other: "Event") -> bool:
        return (self.value, self.weight) == (other.value, other.weight)


def each_event(events: Events) -> Iterator[Event]:
    values: Any = events.value.tolist() if events.value.ndim == 1 else map(tuple, events.value.tolist())
    if isinstance(events, Predictions):
        scores = np.nan_to_num(events.score, nan=-1).reshape(len(events.ids), -1)  # NaN equals nothing
        series = (events.series_keys[number] for number in events.series.tolist())
        values = zip(values, map(tuple, scores.tolist()), series, strict=True)
    weights = [1.0] * len(events.ids) if events.weight is None else events.weight.tolist()
    return map(Event, events.ids, events.time.tolist(), values, weights)
