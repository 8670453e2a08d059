"""Rows to labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.config.streams import ITEM
from monitor.decode.columns import Batch, Field, Kind, as_list
from monitor.decode.fields.categories import NO_CLASS
from monitor.decode.fields.class_sets import ClassSetReader
from monitor.decode.fields.scores import as_float
from monitor.decode.intake import Intake, RowChecks
from monitor.decode.stream_reader import StreamReader, TimeBounds
from monitor.events import Ints, Labels, Reason, Stream

# The truth must not move with the model's threshold.
_LABEL_THRESHOLD = 0.5


class LabelReader(StreamReader):
    """Reads one of the config's `label_sources`."""

    stream = Stream.LABELS

    def __init__(self, config: TaskConfig, intake: Intake, source: int, *, paired: bool) -> None:
        section, task = config.label_sources[source], config.label_space
        self._source = source
        self._label = Field(section.fields.label, Kind.NESTED if task.multilabel else Kind.CATEGORY)
        self._constant = None if section.value is None else task.index(section.value)
        self._sets = ClassSetReader(config) if task.multilabel else None
        own = [self._label] if self._constant is None else []
        super().__init__(config, config.label_key(source), section, own, intake, paired=paired)
        self._rows.meant[self._label] = task.indexes

    def _events(self, batch: Batch, ids: list[str], bounds: TimeBounds, checks: RowChecks) -> Labels | None:
        value = (
            self._read_flags(batch, self._sets, checks) if self._sets else self._read_values(batch, checks)
        )
        weight = self._read_weights(batch, checks)
        time = self._read_times(batch, bounds, checks)
        labels = Labels(ids, time, batch.place, value, weight, self._source)
        if checks.accepted.all():
            return labels
        return labels.only(np.flatnonzero(checks.accepted)) if checks.accepted.any() else None

    def _read_flags(self, batch: Batch, reader: ClassSetReader, checks: RowChecks) -> Ints:
        if self._constant is not None:
            flags = [index == self._constant for index in self._config.label_space.listed]
            return np.tile(np.array(flags, np.int64), (len(batch), 1))
        sets = self._read_sets(reader, batch, self._label, Reason.BAD_LABEL, checks)
        checks.reject(~sets.given, Reason.BAD_LABEL, self._missing)
        return sets.decided(_LABEL_THRESHOLD)

    def _missing(self, _row: int) -> str:
        return f"`{self._label.path}` is missing or empty"

    def _read_values(self, batch: Batch, checks: RowChecks) -> Ints:
        if self._constant is not None:
            return np.full(len(batch), self._constant, np.int64)
        if self._label.path == ITEM:  # only an item can be one-hot: elsewhere [0, 1] could be two labels
            items = list(map(self._hot_class, as_list(batch.columns[self._label])))
            batch = replace(batch, columns={self._label: items})
        value = self._read_classes(batch, self._label, Reason.BAD_LABEL, checks)
        checks.reject(value == NO_CLASS, Reason.BAD_LABEL, self._missing)
        return value

    def _hot_class(self, item: Any) -> Any:
        spellings = self._config.label_space.spellings
        cells = list(map(as_float, item)) if isinstance(item, list) else []
        is_one_hot = len(cells) == len(spellings) == cells.count(0) + 1 and 1 in cells
        return spellings[cells.index(1)][0] if is_one_hot else item
