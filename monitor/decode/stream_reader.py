"""Turns a batch of rows into one stream's accepted events."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import compress, islice
from typing import ClassVar, NamedTuple

import numpy as np

from monitor.config import TaskConfig
from monitor.config.streams import LabelStream, PredictionStream, names_item, names_message
from monitor.decode.columns import RECORD_TIME, Batch, Field, Kind, as_coded, is_null, show, take, value_at
from monitor.decode.fields.categories import NO_CLASS, UNFIT_CLASS, UNLISTED_CLASS, ClassReader
from monitor.decode.fields.class_sets import ClassSetReader, ClassSets
from monitor.decode.fields.ids import LostId, all_present, in_sample, place_ids, read_ids
from monitor.decode.fields.scores import BAD_WEIGHT, read_weights
from monitor.decode.fields.times import UNREAD, TimeReader
from monitor.decode.intake import MAX_UNKNOWN_CLASSES, Intake, RowChecks
from monitor.decode.limits import MAX_ID_LENGTH
from monitor.decode.row_selection import RowSelector
from monitor.decode.ties import unify_repeats
from monitor.errors import InputError
from monitor.events import Awaited, Events, Floats, Ints, Mask, Reason, Skip, Stream, none_awaited
from monitor.units import MAX_AHEAD, format_time

_BAD_ID = f"is not an id: text or a number, of at most {MAX_ID_LENGTH:,} characters"


class TimeBounds(NamedTuple):
    now: int
    late_before: int
    awaited: Awaited = none_awaited


class StreamReader(ABC):
    """Checks a batch that holds its `fields`, and returns one stream's accepted events, or None.

    With `paired`, a row holds a prediction and its label, which share an id and a time.
    `section` is the part of the config that it follows, and `key` what messages call that.
    """

    stream: ClassVar[Stream]

    def __init__(
        self,
        config: TaskConfig,
        key: str,
        section: PredictionStream | LabelStream,
        values: list[Field],
        intake: Intake,
        *,
        paired: bool,
    ) -> None:
        self.key, self.section = key, section
        self._config = config
        self._intake = intake
        self._paired = paired
        self._classes = ClassReader(config.label_space)
        own = section.fields
        shared = config.predictions.fields if paired else own
        self._ids = [Field(path, Kind.ID) for path in dict.fromkeys([shared.id, own.id])]
        order = section.date_order or (config.predictions.date_order if paired else None)
        self.times = {Field(path, Kind.TIME): TimeReader(order) for path in (own.time, shared.time)}
        self._weight = Field(own.weight, Kind.SCORE) if own.weight else None
        wanted = [*self._ids, *self.times, *values, *filter(None, [self._weight])]
        self._rows = RowSelector(section, wanted, self.stream, intake)
        self.fields, self.item_fields = self._rows.fields, self._rows.item_fields
        self.times[RECORD_TIME] = TimeReader(order)
        sections: list[PredictionStream | LabelStream] = [config.predictions, *config.label_sources]
        self._numbered = any(s.items and names_message(s.fields.id) for s in sections)
        self._may_repeat = any(names_item(field.path) for field in self._ids)

    def read(self, batch: Batch, bounds: TimeBounds) -> Events | None:
        batch = self._rows.select(batch)
        batch, ids = self._sampled(batch, self._read_ids(batch), bounds)
        if not ids:
            return None
        self._intake.read[self.stream] += len(batch)
        checks = RowChecks(batch, self.stream, self._intake)
        if not all_present(ids):
            lost = {row: text.cause for row, text in enumerate(ids) if isinstance(text, LostId)}
            if lost and not batch.from_kafka:
                raise InputError(f"{batch.locate(min(lost))}: {lost[min(lost)]}")
            faulty, field = np.array([not text for text in ids]), self._ids[0]
            checks.reject(faulty, Reason.BAD_ID, lambda at: lost.get(at) or fault(batch, field, at, _BAD_ID))
        events = self._events(batch, ids, bounds, checks)
        return unify_repeats(events) if events and self._may_repeat else events

    @abstractmethod
    def _events(
        self, batch: Batch, ids: list[str], bounds: TimeBounds, checks: RowChecks
    ) -> Events | None: ...

    def _read_ids(self, batch: Batch) -> list[str]:
        if (ids := batch.ids.get(tuple(self._ids))) is not None:
            return ids
        columns = (batch.columns[field] for field in self._ids if field in batch.columns)
        found = [read_ids(column, numbered=self._numbered) for column in columns]
        if self._paired and not any(map(all_present, found)):
            found.append(place_ids(batch))
        ids, *others = found or [[""] * len(batch)]
        for other in others:
            ids = [a if a or isinstance(a, LostId) else b for a, b in zip(ids, other, strict=True)]
        if self._paired:
            batch.ids[tuple(self._ids)] = ids
        return ids

    def _sampled(self, batch: Batch, ids: list[str], bounds: TimeBounds) -> tuple[Batch, list[str]]:
        if self._config.sample == 1:
            return batch, ids
        kept = in_sample(ids, self._config.sample) | bounds.awaited(ids, self.stream)
        self._intake.skipped[self.stream, Skip.UNSAMPLED] += len(batch) - int(kept.sum())
        return batch.only(np.flatnonzero(kept)), list(compress(ids, kept.tolist()))

    def _read_times(self, batch: Batch, bounds: TimeBounds, checks: RowChecks) -> Ints:
        times = np.full(len(batch), UNREAD)
        rows = np.arange(len(batch))
        for field, reader in self.times.items():
            if len(rows) and (column := batch.columns.get(field)) is not None:
                times[rows], missing = reader.read(column if len(rows) == len(batch) else take(column, rows))
                rows = rows[missing]
        checks.reject(times == UNREAD, Reason.BAD_TIME, lambda row: self._time_fault(batch, row))
        checks.reject(
            times > bounds.now + MAX_AHEAD,
            Reason.FUTURE,
            lambda row: f"it is dated {format_time(int(times[row]))}, over 5 minutes ahead of this machine",
        )
        checks.reject(
            times < bounds.late_before,
            Reason.LATE,
            lambda row: f"it is dated {format_time(int(times[row]))}, longer ago than `join.grace` allows",
        )
        return times

    def _time_fault(self, batch: Batch, row: int) -> str:
        for field, reader in self.times.items():
            if not is_null(value := value_at(batch.columns.get(field), row)):
                return f"`{field.path or 'record time'}`: {reader.cause(value)}"
        return f"`{next(iter(self.times)).path}` is missing or empty"

    def _read_weights(self, batch: Batch, checks: RowChecks) -> Floats | None:
        if (field := self._weight) is None:
            return None
        weights, faulty = read_weights(batch.columns.get(field), len(batch))
        checks.reject(faulty, Reason.BAD_WEIGHT, lambda row: fault(batch, field, row, BAD_WEIGHT))
        return weights

    def _read_classes(self, batch: Batch, field: Field, reason: Reason, checks: RowChecks) -> Ints:
        """Counts or rejects unknown values, and leaves missing ones to the caller."""
        column = as_coded(batch.columns.get(field), len(batch))
        classes = self._classes.read(column)
        if classes.min() >= NO_CLASS:
            return classes

        def shown(rows: Mask) -> Iterator[str]:
            return (show(column.values[code]) for code in np.unique(column.codes[rows]))

        task = self._config.label_space
        if task.other is not None and self._config.unknown_classes == "count":
            unlisted = classes == UNLISTED_CLASS
            self._intake.note_unlisted_classes(
                self.stream, shown(unlisted), f"counted as {task.names[task.other]}"
            )
            classes[unlisted] = task.other
        if (unknown := classes < NO_CLASS).any():
            self._intake.note_unknown_classes(
                self.stream, reason, islice(shown(unknown), MAX_UNKNOWN_CLASSES + 1)
            )
            checks.reject(
                unknown, reason, lambda row: fault(batch, field, row, self._unknown_class(classes[row]))
            )
        return classes

    def _read_sets(
        self, reader: ClassSetReader, batch: Batch, field: Field, reason: Reason, checks: RowChecks
    ) -> ClassSets:
        """Rejects bad values, and leaves missing ones to the caller."""
        column = as_coded(batch.columns.get(field), len(batch))
        sets = reader.read(column)
        self._intake.note_unlisted_classes(self.stream, sets.unlisted, "ignored")
        checks.reject(
            sets.faulty, reason, lambda row: f"`{field.path}`: {reader.cause(value_at(column, row))}"
        )
        return sets

    def _unknown_class(self, index: int) -> str:
        if index == UNFIT_CLASS and not self._config.label_space.binary:
            return "cannot be a class; for lists of classes, set `multilabel` (--multilabel)"
        if not self._config.label_space.binary:
            return "is not among the classes; list it in `classes` (--classes)"
        negative, positive = self._config.label_space.names
        return (
            f"is neither positive ({positive}) nor negative ({negative}); "
            "set `positive` and `negative` (--positive, --negative), or `classes` (--classes)"
        )


def fault(batch: Batch, field: Field, row: int, complaint: str) -> str:
    if is_null(value := value_at(batch.columns.get(field), row)):
        return f"`{field.path}` is missing or empty"
    return f"`{field.path}`: {show(value)} {complaint}"
