"""Dates a replay's rejected events, so that the rules can allow for them as they do in the service."""

from collections import defaultdict

import numpy as np

from monitor.decode.columns import RowBatch
from monitor.decode.times import LATEST_TIME
from monitor.events import Ints, Lost, Mask, Reason, Stream
from monitor.units import MINUTE


class LossTimeline:
    """Puts each rejected event at its own time, or else among the times of its stream's nearest events.

    What is near goes by position, which is a row's place in a file, and a record's time in Kafka. The source
    says when a batch, a file or one partition's records end. A loss that nothing can date is left out.
    """

    def __init__(self) -> None:
        self._lost: defaultdict[tuple[Stream, Reason], list[Lost]] = defaultdict(list)
        self._undated: defaultdict[tuple[Stream, Reason], list[Ints]] = defaultdict(list)  # positions
        self._neighbours: defaultdict[Stream, list[tuple[Ints, Ints]]] = defaultdict(list)  # and times

    def add(self, stream: Stream, reason: Reason, times: Ints) -> None:
        if len(times):
            minutes, events = np.unique(times // MINUTE, return_counts=True)
            self._lost[stream, reason].append(Lost(stream, reason, minutes * MINUTE, events))

    def add_undated(self, stream: Stream, reason: Reason, positions: Ints) -> None:
        if len(positions):
            self._undated[stream, reason].append(positions)

    def add_neighbours(self, stream: Stream, positions: Ints, times: Ints) -> None:
        if len(positions):
            self._neighbours[stream].append((positions, times))

    def end_batch(self) -> None:
        """A file's rows after the last that has a time wait for the next one that has."""
        for (stream, reason), positions in self._take_undated():
            if stream in self._neighbours:
                known, times = self._neighbours_of(stream)
                between = positions <= known[-1]
                self.add(stream, reason, _interpolated(positions[between], known, times))
                positions = positions[~between]
            self.add_undated(stream, reason, positions)
        for stream in self._neighbours:
            known, times = self._neighbours_of(stream)
            self._neighbours[stream] = [(known[-1:], times[-1:])]

    def end_file(self) -> None:
        for (stream, reason), positions in self._take_undated():
            if stream in self._neighbours:
                self.add(stream, reason, _interpolated(positions, *self._neighbours_of(stream)))
        self._neighbours.clear()

    def end_records(self) -> None:
        """A record is taken to be as much later than its event as its neighbours are."""
        for (stream, reason), positions in self._take_undated():
            produced = positions[_is_record_time(positions)]
            if stream in self._neighbours:
                known, times = self._neighbours_of(stream)
                if (stamped := _is_record_time(known)).any():
                    produced = produced - _interpolated(produced, known[stamped], (known - times)[stamped])
            self.add(stream, reason, produced)
        self._neighbours.clear()

    def up_to(self, watermark: int) -> list[Lost]:
        """One for each stream and reason, by the minute."""
        found = []
        for cause, parts in self._lost.items():
            time = np.concatenate([part.time for part in parts])
            events = np.concatenate([part.events for part in parts])
            if (kept := time <= watermark).any():
                found.append(Lost(*cause, time[kept], events[kept]))
        return found

    def _take_undated(self) -> list[tuple[tuple[Stream, Reason], Ints]]:
        taken = [(cause, np.concatenate(parts)) for cause, parts in self._undated.items()]
        self._undated.clear()
        return taken

    def _neighbours_of(self, stream: Stream) -> tuple[Ints, Ints]:
        positions, times = map(np.concatenate, zip(*self._neighbours[stream], strict=True))
        order = positions.argsort(kind="stable")
        return positions[order], times[order]


def positions_of(batch: RowBatch, places: Ints) -> Ints:
    return batch.record_times(places) if batch.from_kafka and batch.record_times else places


def _is_record_time(times: Ints) -> Mask:
    return (times >= 0) & (times <= LATEST_TIME)


def _interpolated(positions: Ints, known: Ints, values: Ints) -> Ints:
    return np.interp(positions, known, values).astype(np.int64)
