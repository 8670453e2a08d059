"""Gives each combination of model, version and segment a small number, within `max_series`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monitor.events import Ints, SeriesKey
from monitor.units import NEVER

OTHER = "__other__"
RETIRED = "__retired__"
_CROWDED_SHARE = 0.8
_LAST_TIME = np.iinfo(np.int64).max


@dataclass(frozen=True, slots=True)
class Series:
    """`parent` numbers the total for this model and version; a total is its own parent."""

    key: SeriesKey
    parent: int
    first_seen: int = _LAST_TIME
    last_seen: int = NEVER


class SeriesTable:
    """Number 0 is kept for counts that belong to no series. `entries` and `retired` are replaced, never
    changed. A retired series keeps its number, outside the limit, for as long as history may refer to it.
    """

    def __init__(self, limit: int, stored: Mapping[str, Any] | None = None) -> None:
        self.entries, self.retired = (
            {
                number: Series(SeriesKey(model, version, tuple(segment)), *rest)
                for number, model, version, segment, *rest in (stored or {}).get(part, ())
            }
            for part in ("entries", "retired")
        )
        self.folded = 0
        self.revision = 0  # moves when a series comes or goes, or is found to have begun earlier
        self._limit = limit
        self._reindex()

    def stored(self) -> dict[str, Any]:
        return {
            part: [[n, *s.key, s.parent, s.first_seen, s.last_seen] for n, s in table.items()]
            for part, table in (("entries", self.entries), ("retired", self.retired))
        }

    def rearrange_segments(self, places: Sequence[int | None]) -> None:
        """Give each field the values that stood at its old place. A new one is blank, as if missing."""

        def rearranged(series: Series) -> Series:
            old, new = series.key.segment, OTHER if series.key.version == RETIRED else ""
            values = tuple(new if place is None else old[place] for place in places) if old else ()
            return replace(series, key=series.key._replace(segment=values))

        self.entries, self.retired = (
            {number: rearranged(series) for number, series in table.items()}
            for table in (self.entries, self.retired)
        )
        self._reindex()

    def assign(
        self, keys: Sequence[SeriesKey], rows: Ints, time: Ints, predictions: Ints | None = None
    ) -> Ints:
        """The series number of each row, which indexes `keys` and stands for one prediction unless told."""
        first, last = np.full(len(keys), _LAST_TIME), np.full(len(keys), NEVER)
        np.minimum.at(first, rows, time)
        np.maximum.at(last, rows, time if predictions is None else np.where(predictions > 0, time, NEVER))
        counts = np.bincount(rows, predictions, minlength=len(keys))
        self.entries = dict(self.entries)
        numbers = np.zeros(len(keys), np.int64)
        used = np.flatnonzero(first < _LAST_TIME)
        for index in used[np.argsort(first[used], kind="stable")].tolist():
            key = self._within_limit(keys[index])
            if key != keys[index]:
                self.folded += max(0, int(counts[index]))
            numbers[index] = number = self._number(key)
            for seen in {number, self.entries[number].parent}:
                self._see(seen, int(first[index]), int(last[index]))
        return numbers[rows]

    def parents(self) -> Ints:
        parents = np.zeros(max(self.entries, default=0) + 1, np.int64)
        parents[list(self.entries)] = [series.parent for series in self.entries.values()]
        return parents

    @property
    def crowded(self) -> bool:
        return max(self._totals, self._segments) >= _CROWDED_SHARE * self._limit

    def fold_retired(self, before: int, keep: Collection[int]) -> Ints | None:
        """Fold replaced versions last seen before a time into RETIRED. Gives each number's new number.

        Where room is short, whole models go too, and segments that have had no traffic fold into OTHER.
        """
        latest = latest_by_model(self.entries)
        kept_models = {self.entries[number].key.model for number in keep} | {RETIRED}
        gone = {m for m, seen in latest.items() if seen < before and self.crowded and m not in kept_models}
        replaced = {
            number
            for number, series in self.entries.items()
            if series.key.version != RETIRED and series.last_seen < before <= latest[series.key.model]
        }.difference(keep)
        retired = [
            n for n, series in self.entries.items() if series.parent in replaced or series.key.model in gone
        ]
        idle = [
            n
            for n, series in (self.entries.items() if self._segments >= _CROWDED_SHARE * self._limit else ())
            if series.last_seen < before and series.parent not in keep and set(series.key.segment) - {OTHER}
        ]
        idle = sorted(set(idle).difference(retired))
        if not retired and not idle:
            return None
        self.entries = dict(self.entries)
        heirs = [
            self._number(
                SeriesKey(RETIRED if key.model in gone else key.model, RETIRED, (OTHER,) * len(key.segment))
            )
            for key in (self.entries[number].key for number in retired)
        ]
        for key in [self.entries[number].key for number in idle]:
            heirs.append(self._number(key._replace(segment=(OTHER,) * len(key.segment))))
        retired += idle
        mapping = np.arange(max(self.entries) + 1)
        mapping[retired] = heirs
        self.retired = self.retired | {number: self.entries[number] for number in retired}
        for number, heir in zip(retired, heirs, strict=True):
            folded = self.entries.pop(number)
            self._see(heir, folded.first_seen, folded.last_seen)
        self._reindex()
        return mapping

    def free_retired(self, before: int, most: int) -> int:
        """Free the numbers of those last seen before a time, or before a later one if over `most` would stay.

        Gives the time that was used.
        """
        last_seen = sorted((series.last_seen for series in self.retired.values()), reverse=True)
        before = max([before, *(seen + 1 for seen in last_seen[most : most + 1])])
        if last_seen and last_seen[-1] < before:
            self.retired = {n: series for n, series in self.retired.items() if series.last_seen >= before}
            self._reindex()
        return before

    def _reindex(self) -> None:
        self._numbers: dict[SeriesKey, int] = {series.key: number for number, series in self.entries.items()}
        self._totals = sum(not key.segment for key in self._numbers if key.version != RETIRED)
        self._segments = sum(bool(key.segment) for key in self._numbers if key.version != RETIRED)
        self._retired_numbers = {series.key: number for number, series in self.retired.items()}
        taken = self.entries.keys() | self.retired.keys()
        self._free = sorted(set(range(1, max(taken, default=0))) - taken, reverse=True)
        self.revision += 1

    def _within_limit(self, key: SeriesKey) -> SeriesKey:
        """The segment folds first, so that a flood of segment values cannot hide a new version."""
        if key in self._numbers:
            return key
        others = (OTHER,) * len(key.segment)
        if self._totals >= self._limit and SeriesKey(key.model, key.version) not in self._numbers:
            return SeriesKey(OTHER, OTHER, others)
        return key._replace(segment=others) if self._segments >= self._limit else key

    def _number(self, key: SeriesKey) -> int:
        if key not in self._numbers:
            parent = self._number(key._replace(segment=())) if key.segment else None
            if number := self._retired_numbers.pop(key, 0):
                self.retired = {n: series for n, series in self.retired.items() if n != number}
            else:
                number = self._free.pop() if self._free else len(self.entries) + len(self.retired) + 1
            self.entries[number] = Series(key, parent or number)
            self._numbers[key] = number
            self._totals += not key.segment
            self._segments += bool(key.segment)
            self.revision += 1
        return self._numbers[key]

    def _see(self, number: int, first: int, last: int) -> None:
        series = self.entries[number]
        self.revision += first < series.first_seen
        self.entries[number] = replace(
            series, first_seen=min(series.first_seen, first), last_seen=max(series.last_seen, last)
        )


def latest_by_model(entries: Mapping[int, Series]) -> dict[str, int]:
    """When each model, in any version, last made a prediction."""
    latest: dict[str, int] = {}
    for series in entries.values():
        latest[series.key.model] = max(latest.get(series.key.model, NEVER), series.last_seen)
    return latest
