"""One reading of the topics, examined once for each task that shares them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from monitor.config.classes import canonical
from monitor.doctor.sampling import Extent, Match, Matcher, Overlap, Sampler, count
from monitor.doctor.sharing import Side
from monitor.doctor.survey import Survey
from monitor.events import Partition, Records

Partitions = tuple[Partition, ...]
_NO_TASK = ""  # such a record may be unreadable, which each task should hear of


class Resampler:
    """Remembers what a sampler read. After `divide`, a pass for one task gets only that task's records."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._extents: dict[tuple[Partitions, int], Extent] = {}
        self._overlaps: dict[tuple[Partitions, int], Overlap] = {}
        self._asked: Counter[Partitions] = Counter()  # in this pass; sources of labels may share a topic
        self._paths: Mapping[Side, str | None] = {}
        self._task: str | None = None
        self._rows: dict[int, Mapping[str, set[int]]] = {}  # each task's, by the `id` of a remembered batch

    def divide(self, paths: Mapping[Side, str | None]) -> None:
        """Where each side names its task, if it does."""
        self._paths = paths

    def again(self, task: str | None) -> Self:
        self._asked.clear()
        self._task = task and canonical(task)
        return self

    def extent(self, partitions: Sequence[Partition], times: int = 1) -> Extent:
        key = tuple(partitions), times
        if key not in self._extents:
            self._extents[key] = self._sampler.extent(partitions, times)
        whole = self._extents[key]
        own = self._own(whole.latest)
        return replace(whole, latest=own, others=count(whole.latest) - count(own))

    def overlap(self, predictions: Extent, labels: Extent, look_back: int, matcher: Matcher) -> Overlap:
        partitions = tuple(labels.ranges)
        self._asked[partitions] += 1
        key = partitions, self._asked[partitions]
        if key not in self._overlaps:
            self._overlaps[key] = self._sampler.overlap(predictions, labels, look_back, matcher)
        whole = self._overlaps[key]
        own = self._own(whole.predictions)
        others = count(whole.predictions) - count(own)
        return replace(whole, predictions=own, labels=self._own(whole.labels), others=others)

    def rates(self, extent: Extent) -> tuple[dict[Partition, int], int]:
        return self._sampler.rates(extent)

    def latest_matching(self, extent: Extent, match: Match) -> list[Records]:
        return self._sampler.latest_matching(extent, match)

    def _own(self, batches: list[Records]) -> list[Records]:
        if self._task is None:
            return batches
        own = []
        for records in batches:
            if id(records) not in self._rows:
                self._rows[id(records)] = self._rows_by_task(records)
            by_task = self._rows[id(records)]
            if rows := by_task[self._task] | by_task[_NO_TASK]:
                own.append(records.only(sorted(rows)))
        return own

    def _rows_by_task(self, records: Records) -> Mapping[str, set[int]]:
        by_task = defaultdict[str, set[int]](set)
        readers = {s: path for s, path in self._paths.items() if records.partition.topic in s.section.topic}
        if None not in readers.values():
            for side, path in readers.items():
                survey = Survey([records], side.section.model_copy(update={"where": {}}))
                for row, value in zip(survey.positions, survey.column(str(path)), strict=True):
                    if value is not None:
                        by_task[canonical(str(value))].add(row)
        by_task[_NO_TASK] |= set(range(len(records.offsets))).difference(*by_task.values())
        return by_task
