"""Checks a batch of rows, and turns it into accepted predictions and labels."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice
from typing import Any, ClassVar, NamedTuple

import numpy as np

from monitor.config import TaskConfig
from monitor.config.classes import canonical
from monitor.config.streams import ITEM, SENT_WEIGHT, LabelStream, PredictionStream, names_item
from monitor.decode.categories import (
    NO_CLASS,
    NULL_WORDS,
    UNFIT_CLASS,
    UNLISTED_CLASS,
    ClassReader,
    ClassSetReader,
    ClassSets,
    combine_series,
    is_structure,
    matches,
    read_names,
    rows_where,
)
from monitor.decode.columns import (
    Coded,
    Field,
    FieldKind,
    RowBatch,
    as_coded,
    as_list,
    pick,
    take,
    value_at,
)
from monitor.decode.decimal_marks import AMBIGUOUS, DecimalMarks
from monitor.decode.id_parts import IdForm, id_fields
from monitor.decode.ids import LostId, all_present, in_sample, place_ids, read_ids
from monitor.decode.intake import MAX_UNKNOWN_CLASSES, Intake, RowChecks
from monitor.decode.scores import (
    BAD_WEIGHT,
    as_float,
    complement,
    is_vector,
    read_scores,
    read_weights,
    within_range,
)
from monitor.decode.selection import RowSelector
from monitor.decode.times import LATEST_TIME, UNREAD, TimeReader
from monitor.decode.unanswered import BlankAnswers
from monitor.decode.values import MAX_ID_LENGTH, MAX_NAME_LENGTH, is_null, show
from monitor.errors import InputError
from monitor.events import (
    Awaited,
    Events,
    Floats,
    Ints,
    Labels,
    Mask,
    Predictions,
    Reason,
    Skip,
    Stream,
    Unusable,
    none_awaited,
)
from monitor.units import MAX_AHEAD, NEVER, format_time

log = logging.getLogger(__name__)

BAD_SCORES = "bad_scores"
_SCORES_LEFT_OUT = (
    "Some scores are not probabilities from 0 to 1. Those predictions count by their served class, but the "
    "curves, ROC AUC and threshold advice leave them out, so distrust those. Name a field of probabilities "
    "as `predictions.fields.score` (--score)."
)
_BAD_ID = f"is not an id: text or a number, of at most {MAX_ID_LENGTH:,} characters"

_BAD_NAME = f"is not text of at most {MAX_NAME_LENGTH} characters"
_BAD_SCORE = "is not a number from 0 to 1, or a percentage with its % sign"
_NO_SIDE = "is missing or empty, and a confidence needs the predicted class; name its field with --prediction"

# The truth must not move with the model's threshold.
_LABEL_THRESHOLD = 0.5


class _Faults(NamedTuple):
    rows: Mask
    cause: Callable[[int], str]


class _Answers(NamedTuple):
    value: Ints
    score: Floats
    blank: Mask  # the rows that hold no answer
    unknown: _Faults  # and those whose answer means nothing


def read_events(
    readers: Sequence["StreamReader"], batch: RowBatch, now: int, awaited: Awaited = none_awaited
) -> list[Events]:
    """Each reader's accepted events, if it has any. They are in the readers' order, with proxies last."""
    read = [reader.read(batch, now, awaited) for reader in readers]
    proxies = [events for reader, events in zip(readers, read, strict=True) if events and reader.is_proxy]
    others = [events for reader, events in zip(readers, read, strict=True) if events and not reader.is_proxy]
    return _last_source_wins(others) + _last_source_wins(proxies)


class StreamReader(ABC):
    """Checks a batch that holds its `fields`, and returns one stream's accepted events, or None.

    Each row is accepted, or counted in the `Intake` as skipped or rejected. Only a file's rows can raise,
    with `InputError`: for ids that have lost digits, or for dates that could be read in two ways.

    With `paired`, a row holds a prediction and its label, which share an id and a time.
    `section` is the part of the config that it follows, and `key` what messages call that.
    """

    stream: ClassVar[Stream]
    is_proxy = False

    def __init__(
        self,
        config: TaskConfig,
        key: str,
        section: PredictionStream | LabelStream,
        values: list[Field],
        weight: str | None,
        intake: Intake,
        *,
        paired: bool,
    ) -> None:
        self.key, self.section = key, section
        self._config = config
        self._intake = intake
        self.paired = paired
        self._classes = ClassReader(config.label_space)
        own = section.fields
        shared = config.predictions.fields if paired else own
        # The fields of the id's parts, and then those of the id that stands in where that one is missing.
        self._ids = tuple(dict.fromkeys(id_fields(fields.id_paths) for fields in (shared, own)))
        self._id_form = IdForm.of(config, config.predictions if paired else section)
        order = section.date_order or (config.predictions.date_order if paired else None)
        self.times = {Field(path, FieldKind.TIME): TimeReader(order) for path in (own.time, shared.time)}
        self._weight = Field(weight, FieldKind.SCORE) if weight else None
        weights = [self._weight] if self._weight else []
        self._marks = DecimalMarks(weights)
        wanted = [*chain(*self._ids), *self.times, *values, *weights]
        self._rows = RowSelector(section, wanted, self.stream, intake)
        self.fields, self.item_fields = self._rows.fields, self._rows.item_fields
        self._may_repeat = any(names_item(field.path) for field in chain(*self._ids))

    def read(self, batch: RowBatch, now: int, awaited: Awaited = none_awaited) -> Events | None:
        batch = self._rows.select(batch)
        batch, ids = self._sampled(batch, self._read_ids(batch), awaited)
        if not ids:
            return None
        self._intake.read[self.stream] += len(batch)
        checks = RowChecks(batch, self.stream, self._intake)
        if not all_present(ids):
            lost = {row: text.cause for row, text in enumerate(ids) if isinstance(text, LostId)}
            if lost and not batch.from_kafka:
                raise InputError(f"{batch.locate(min(lost))}: {lost[min(lost)]}")
            faulty = np.array([not text for text in ids])
            checks.reject(faulty, Reason.BAD_ID, lambda row: lost.get(row) or self._id_fault(batch, row))
        events = self._events(batch, ids, now, checks)
        return _unify_repeats(events) if events and self._may_repeat else events

    @abstractmethod
    def _events(self, batch: RowBatch, ids: list[str], now: int, checks: RowChecks) -> Events | None: ...

    def _read_ids(self, batch: RowBatch) -> list[str]:
        ids = batch.ids.get(self._ids)
        if ids is not None:
            return ids
        present = (fields for fields in self._ids if all(field in batch.columns for field in fields))
        found = [self._id_form.read([batch.columns[field] for field in fields]) for fields in present]
        if self.paired and not any(map(all_present, found)):
            found.append(place_ids(batch))
        ids = found[0] if found else [""] * len(batch)
        for other in found[1:]:
            ids = [a if a or isinstance(a, LostId) else b for a, b in zip(ids, other, strict=True)]
        if self.paired:
            batch.ids[self._ids] = ids
        return ids

    def _id_fault(self, batch: RowBatch, row: int) -> str:
        fields = self._ids[0]
        unfit = (field for field in fields if not read_ids([value_at(batch.columns.get(field), row)])[0])
        return _fault(batch, next(unfit, fields[-1]), row, _BAD_ID)

    def _sampled(self, batch: RowBatch, ids: list[str], awaited: Awaited) -> tuple[RowBatch, list[str]]:
        if self._config.sample == 1:
            return batch, ids
        kept = in_sample(ids, self._config.sample) | awaited(ids, self.stream)
        self._intake.skipped[self.stream, Skip.UNSAMPLED] += len(batch) - int(kept.sum())
        return batch.only(np.flatnonzero(kept)), list(compress(ids, kept.tolist()))

    def _read_times(self, batch: RowBatch, now: int, checks: RowChecks) -> Ints:
        """The last of a row's checks."""
        times = np.full(len(batch), UNREAD)
        rows = np.arange(len(batch))
        for field, reader in self.times.items():
            column = batch.columns.get(field)
            if len(rows) and column is not None:
                times[rows], missing = reader.read(column if len(rows) == len(batch) else take(column, rows))
                rows = rows[missing]
        if len(rows) and batch.record_times:
            stamps = batch.record_times(batch.place[rows])
            unknown = batch.from_kafka & ((stamps < 0) | (stamps > LATEST_TIME))
            times[rows] = np.where(unknown, UNREAD, stamps)
        checks.reject(times == UNREAD, Reason.BAD_TIME, lambda row: self._time_fault(batch, row))
        checks.reject(
            times > now + MAX_AHEAD,
            Reason.FUTURE,
            lambda row: f"it is dated {format_time(int(times[row]))}, over 5 minutes ahead of this machine",
        )
        checks.date_losses(times, (times != UNREAD) & (times != NEVER) & (times <= now + MAX_AHEAD))
        return times

    def _time_fault(self, batch: RowBatch, row: int) -> str:
        for field, reader in self.times.items():
            value = value_at(batch.columns.get(field), row)
            if not is_null(value):
                return f"`{field.path}`: {reader.cause(value)}"
        if batch.record_times and batch.record_times(batch.place[[row]])[0] > LATEST_TIME:
            return "the record's own time is after the year 9999"
        return f"`{next(iter(self.times)).path}` is missing or empty"

    def _read_weights(self, batch: RowBatch, checks: RowChecks) -> Floats | None:
        field = self._weight
        if field is None:
            return None
        column, optional = batch.columns.get(field), field.path == SENT_WEIGHT
        if column is None and optional:
            return None
        weights, faulty = read_weights(column, len(batch), if_missing=1 if optional else np.nan)
        checks.reject(faulty, Reason.BAD_WEIGHT, lambda row: _fault(batch, field, row, BAD_WEIGHT))
        if batch.from_kafka:  # a file's marks are settled before it gets here
            cause = partial(_fault, batch, field, complaint=f"{AMBIGUOUS}; write it as a JSON number")
            checks.reject(self._marks.ambiguous_rows(batch, field), Reason.BAD_WEIGHT, cause)
        return weights

    def _read_classes(self, batch: RowBatch, field: Field, checks: RowChecks) -> tuple[Coded, Ints]:
        """Counts unlisted classes as OTHER where the config says so, and leaves the rest to the caller."""
        column = as_coded(batch.columns.get(field), len(batch))
        classes = self._classes.read(column)
        if classes.min() >= 0:
            return column, classes
        self._ask_about_null_words(column, (classes == NO_CLASS) & checks.accepted)
        space = self._config.label_space
        if space.other is not None and self._config.unknown_classes == "count":
            unlisted = (classes == UNLISTED_CLASS) & checks.accepted
            self._intake.note_unlisted_classes(
                self.stream, map(show, _distinct(column, unlisted)), f"counted as {space.names[space.other]}"
            )
            classes[unlisted] = space.other
        return column, classes

    def _ask_about_null_words(self, column: Coded, missing: Mask) -> None:
        """Among classes that are words, `none` may be one more."""
        space = self._config.label_space
        words = (value for value in _distinct(column, missing) if isinstance(value, str))
        word = next((word.strip() for word in words if word.strip().lower() in NULL_WORDS), None)
        if word is None or all(name.isdigit() for name in space.indexes):
            return
        setting = "`negative` (--negative)" if space.binary else "`classes` (--classes)"
        message = f"Some {self.stream} are `{word}`, which was read as a missing value. Is it a class? "
        message += f"If so, list it in {setting}."
        if self.stream is Stream.LABELS:
            message += " If it means unlabelled, list it in `ignore_labels` (--ignore-label)."
        self._intake.warn_once(f"{self.stream}_null_or_class", message)

    def _reject_unknown(
        self, batch: RowBatch, field: Field, column: Coded, classes: Ints, unknown: Mask, checks: RowChecks
    ) -> None:
        reason = Reason.BAD_LABEL if self.stream is Stream.LABELS else Reason.BAD_PREDICTION
        if (unknown := unknown & checks.accepted).any():
            shown = map(show, islice(_distinct(column, unknown), MAX_UNKNOWN_CLASSES + 1))
            self._intake.note_unknown_classes(self.stream, reason, shown)
            checks.reject(
                unknown, reason, lambda row: _fault(batch, field, row, self._unknown_class(classes[row]))
            )

    def _read_sets(self, reader: ClassSetReader, batch: RowBatch, field: Field) -> tuple[ClassSets, _Faults]:
        column = as_coded(batch.columns.get(field), len(batch))
        sets = reader.read(column)
        self._intake.note_unlisted_classes(self.stream, sets.unlisted, "ignored")
        return sets, _Faults(
            sets.faulty, lambda row: f"`{field.path}`: {reader.cause(value_at(column, row))}"
        )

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


def _distinct(column: Coded, rows: Mask) -> Iterator[Any]:
    return (column.values[code] for code in np.unique(column.codes[rows]))


def _fault(batch: RowBatch, field: Field, row: int, complaint: str) -> str:
    value = value_at(batch.columns.get(field), row)
    if is_null(value):
        return f"`{field.path}` is missing or empty"
    return f"`{field.path}`: {show(value)} {complaint}"


class PredictionReader(StreamReader):
    """Reads the config's `predictions`. A class that was served wins over the one that a score gives.

    A model that gave no usable answer has flagged nothing, and is accepted as such.
    """

    stream = Stream.PREDICTIONS

    def __init__(self, config: TaskConfig, intake: Intake, *, paired: bool) -> None:
        fields = config.predictions.fields
        multilabel = config.label_space.multilabel
        self._served = Field(fields.prediction, FieldKind.NESTED if multilabel else FieldKind.CATEGORY)
        self._score = Field(fields.score, FieldKind.NESTED if multilabel else FieldKind.SCORE)
        self._sets, self._score_sets = ClassSetReader(config), ClassSetReader(config, scores_only=True)
        self._thresholds = np.array([config.threshold_of(index) for index in config.label_space.listed])
        self._names = [
            Field(path, FieldKind.CATEGORY) for path in (fields.model, fields.version, *config.segments)
        ]
        self._probabilities = Field(fields.probabilities, FieldKind.NESTED) if fields.probabilities else None
        own = [self._served, self._score, *self._names]
        if self._probabilities:
            own.append(self._probabilities)
        super().__init__(config, "predictions", config.predictions, own, fields.weight, intake, paired=paired)
        self._rows.meant[self._served] = config.label_space.indexes
        answers = [self._served, self._score, *filter(None, [self._probabilities])]
        self._blanks = BlankAnswers(answers, self._names[:2], paired=paired)

    def _events(self, batch: RowBatch, ids: list[str], now: int, checks: RowChecks) -> Predictions | None:
        decide = self._read_multilabel if self._config.label_space.multilabel else self._read_decisions
        answers = decide(batch, checks)
        value, score = answers.value, answers.score
        blank = self._blanks.of_the_model(batch, answers.blank, checks.accepted)
        checks.reject(answers.blank & ~blank, Reason.BAD_PREDICTION, lambda _: self._undecided())
        weight = self._read_weights(batch, checks)
        names = self._read_names(batch, checks)
        time = self._read_times(batch, now, checks)
        unanswered = self._flag_nothing(batch, answers, checks.accepted)
        rows: Ints | slice = slice(None)
        if not checks.accepted.all():
            rows = np.flatnonzero(checks.accepted)
            ids = pick(ids, rows)
            if len(unusable := np.flatnonzero(checks.sound_otherwise & ~checks.accepted)):
                self._intake.unusable.append(Unusable(time[unusable], *combine_series(names, unusable)))
        if not ids:
            return None
        series, keys = combine_series(names, rows)
        weight = None if weight is None else weight[rows]
        unanswered = None if unanswered is None else unanswered[rows]
        return Predictions(
            ids, time[rows], batch.place[rows], value[rows], score[rows], series, keys, weight, unanswered
        )

    def _flag_nothing(self, batch: RowBatch, answers: _Answers, accepted: Mask) -> Mask | None:
        """Gives the unanswered rows their class, in place, and tells which they are."""
        unknown = answers.unknown.rows & accepted
        unanswered = unknown | (answers.blank & accepted)
        self._intake.answered += int(np.count_nonzero(accepted & ~unanswered))
        if not unanswered.any():
            return None
        answers.value[unanswered] = self._config.label_space.other or 0
        answers.score[unanswered] = np.nan
        row = int((unknown if unknown.any() else unanswered).argmax())
        cause = answers.unknown.cause(row) if unknown.any() else self._undecided()
        self._intake.note_unanswered(
            int(unanswered.sum()), int(unknown.sum()), f"{batch.locate(row)}: {cause}"
        )
        return unanswered

    def _read_multilabel(self, batch: RowBatch, checks: RowChecks) -> _Answers:
        """As in a binary task, what was served wins, and probabilities stand in for the score."""
        lone, unscored = read_scores(batch.columns.get(self._score), len(batch))
        # One number for the whole prediction says nothing of any class.
        scored = list(self._read_vectors(batch, ~unscored & np.isnan(lone)))
        served, faults = self._read_sets(self._sets, batch, self._served)
        unknown = faults.rows & (self._config.unknown_classes == "count")
        if unknown.any():
            unknown &= rows_where(as_coded(batch.columns[self._served], len(batch)), self._sets.is_no_answer)
        for _, bad_scores in scored:
            self._drop_scores(batch, bad_scores, served.given, ~unknown, checks)
        checks.reject(faults.rows & ~unknown, Reason.BAD_PREDICTION, faults.cause)
        value, score, decided = served.decided(self._thresholds), served.scores, served.given
        for sets, _ in scored:
            score[sets.given] = sets.scores[sets.given]
            unserved = sets.given & ~served.given
            value[unserved] = sets.decided(self._thresholds)[unserved]
            decided = decided | sets.given
        lone_score = ~decided & ~unknown & ~np.isnan(lone)
        checks.reject(lone_score, Reason.BAD_PREDICTION, lambda _: self._undecided())
        return _Answers(value, score, ~decided & ~unknown, _Faults(unknown, faults.cause))

    def _read_decisions(self, batch: RowBatch, checks: RowChecks) -> _Answers:
        column, binary = batch.columns.get(self._score), self._config.label_space.binary
        score, unscored = read_scores(column, len(batch))
        score = within_range(score)
        lone = (score >= 0) & (score <= 1)
        faulty = ~(lone | unscored)
        vectors = faulty.copy()
        if column is not None and faulty.any():
            vectors &= [is_vector(value) for value in as_list(column)]
        faulty &= ~vectors
        no_number = faulty & np.isnan(score)
        score[faulty] = np.nan
        scored = list(self._read_vectors(batch, vectors))
        for sets, _ in scored:
            faulty &= ~sets.given
            if binary:
                score[sets.given] = sets.scores[sets.given, 1]
        value, unknown = self._read_served(batch, checks)
        served, unserved = value >= 0, value == NO_CLASS
        bad_score = partial(_fault, batch, self._score, complaint=_BAD_SCORE)
        self._drop_scores(batch, _Faults(faulty, bad_score), served, unserved & ~no_number, checks)
        for _, bad_scores in scored:
            self._drop_scores(batch, bad_scores, served, unserved, checks)
        if self._config.predictions.score_is == "confidence":
            cause = f"`{self._served.path}` {_NO_SIDE}"
            checks.reject(lone & unserved, Reason.BAD_PREDICTION, lambda _: cause)
            score = np.where(lone & (value == 0), complement(score), score)
        if binary:
            value = np.where(unserved & (score >= 0), score >= self._config.threshold_of(1), value)
        else:
            for sets, _ in reversed(scored):
                value = np.where((value == NO_CLASS) & sets.given, sets.likeliest, value)
            checks.reject(lone & (value == NO_CLASS), Reason.BAD_PREDICTION, lambda _: self._undecided())
        garbled = faulty & (value == NO_CLASS)
        meaningless = _Faults(
            unknown.rows | garbled, lambda row: bad_score(row) if garbled[row] else unknown.cause(row)
        )
        return _Answers(value, score, (value == NO_CLASS) & ~garbled, meaningless)

    def _read_served(self, batch: RowBatch, checks: RowChecks) -> tuple[Ints, _Faults]:
        """The classes, and the answers that are none. A list or an object is a fault of the feed."""
        column, value = self._read_classes(batch, self._served, checks)
        unknown = value < NO_CLASS
        if unknown.any():
            refused = rows_where(column, is_structure) | (self._config.unknown_classes == "reject")
            self._reject_unknown(batch, self._served, column, value, unknown & refused, checks)
        return value, _Faults(
            unknown, lambda row: _fault(batch, self._served, row, self._unknown_class(value[row]))
        )

    def _drop_scores(
        self, batch: RowBatch, faults: _Faults, served: Mask, needed: Mask, checks: RowChecks
    ) -> None:
        """A class that was served stands without its score. A row that `needed` the score is rejected."""
        checks.reject(faults.rows & needed & ~served, Reason.BAD_SCORE, faults.cause)
        if (kept := faults.rows & served).any() and BAD_SCORES not in self._intake.warnings:
            row = int(kept.argmax())
            log.warning("predictions: a score is left out at %s: %s", batch.locate(row), faults.cause(row))
            self._intake.warn_once(BAD_SCORES, _SCORES_LEFT_OUT)

    def _read_vectors(self, batch: RowBatch, in_score: Mask) -> Iterator[tuple[ClassSets, _Faults]]:
        """Scores by class: those in the `score` field of the given rows, then `probabilities`, which win."""
        if in_score.any():
            cells = zip(as_list(batch.columns[self._score]), in_score.tolist(), strict=True)
            column = [cell if wanted else None for cell, wanted in cells]
            yield self._read_sets(
                self._score_sets, replace(batch, columns={self._score: column}), self._score
            )
        if self._probabilities and self._probabilities in batch.columns:
            yield self._read_sets(self._score_sets, batch, self._probabilities)

    def _undecided(self) -> str:
        if self._config.label_space.multilabel and not self._probabilities:
            return (
                f"`{self._served.path}` is missing or empty, and `{self._score.path}` has no score by class"
            )
        if self._probabilities or self._config.label_space.binary:
            other = self._probabilities or self._score
            return f"`{self._served.path}` and `{other.path}` are both missing or empty"
        return f"`{self._served.path}` is missing or empty, and a score cannot choose among several classes"

    def _read_names(self, batch: RowBatch, checks: RowChecks) -> list[Coded]:
        names: list[Coded] = []
        for field in self._names:
            default = "" if names else self._config.name
            column, unfit = read_names(as_coded(batch.columns.get(field), len(batch)), default)
            checks.reject(unfit, Reason.BAD_SERIES, partial(_fault, batch, field, complaint=_BAD_NAME))
            names.append(column)
        return names


class LabelReader(StreamReader):
    """Reads one of the config's `label_sources`."""

    stream = Stream.LABELS

    def __init__(self, config: TaskConfig, intake: Intake, source: int, *, paired: bool) -> None:
        section, space = config.label_sources[source], config.label_space
        self._source = source
        self._label = Field(
            section.fields.label, FieldKind.NESTED if space.multilabel else FieldKind.CATEGORY
        )
        self._constant = None if section.value is None else space.index(section.value)
        self._sets = ClassSetReader(config) if space.multilabel else None
        own = [self._label] if self._constant is None else []
        weight = config.label_weight_path(source)
        super().__init__(config, config.label_key(source), section, own, weight, intake, paired=paired)
        self._rows.meant[self._label] = space.indexes
        self._ignored = set(map(canonical, config.ignore_labels))
        self._required, self.is_proxy = not section.is_proxy, section.is_proxy
        if paired:
            self.make_optional()

    def make_optional(self) -> None:
        """The rows are predictions too, so one without a label is unlabelled, and no label was lost."""
        self._required = False
        self._rows.make_items_optional()

    def _events(self, batch: RowBatch, ids: list[str], now: int, checks: RowChecks) -> Labels | None:
        if self._ignored and self._constant is None:
            column = as_coded(batch.columns.get(self._label), len(batch))
            checks.skip(matches(column, self._ignored), Skip.UNLABELLED)
        value = (
            self._read_flags(batch, self._sets, checks) if self._sets else self._read_values(batch, checks)
        )
        weight = self._read_weights(batch, checks)
        time = self._read_times(batch, now, checks)
        labels = Labels(ids, time, batch.place, value, weight, self._source)
        if checks.accepted.all():
            return labels
        return labels.only(np.flatnonzero(checks.accepted)) if checks.accepted.any() else None

    def _read_flags(self, batch: RowBatch, reader: ClassSetReader, checks: RowChecks) -> Ints:
        if self._constant is not None:
            flags = [index == self._constant for index in self._config.label_space.listed]
            return np.tile(np.array(flags, np.int64), (len(batch), 1))
        sets, faults = self._read_sets(reader, batch, self._label)
        checks.reject(faults.rows & (not self.is_proxy), Reason.BAD_LABEL, faults.cause)
        self._leave_out_missing(~sets.given, checks)
        return sets.decided(_LABEL_THRESHOLD)

    def _leave_out_missing(self, missing: Mask, checks: RowChecks) -> None:
        if self._required:
            self._intake.empty_labels += int(np.count_nonzero(missing & checks.accepted))
            checks.reject(missing, Reason.BAD_LABEL, lambda _: f"`{self._label.path}` is missing or empty")
        else:
            checks.skip(missing, Skip.UNLABELLED)

    def _read_values(self, batch: RowBatch, checks: RowChecks) -> Ints:
        if self._constant is not None:
            return np.full(len(batch), self._constant, np.int64)
        if self._label.path == ITEM:  # only an item can be one-hot: elsewhere [0, 1] could be two labels
            items = list(map(self._hot_class, as_list(batch.columns[self._label])))
            batch = replace(batch, columns={self._label: items})
        column, value = self._read_classes(batch, self._label, checks)
        missing = value < 0 if self.is_proxy else value == NO_CLASS  # a judge may fail to answer too
        if (value == UNFIT_CLASS).any():  # pandas has NaN for an empty cell
            missing |= (value < 0) & rows_where(column, lambda cell: str(cell).strip().lower() == "nan")
        self._reject_unknown(batch, self._label, column, value, (value < 0) & ~missing, checks)
        self._leave_out_missing(missing, checks)
        return value

    def _hot_class(self, item: Any) -> Any:
        spellings = self._config.label_space.spellings
        cells = list(map(as_float, item)) if isinstance(item, list) else []
        is_one_hot = len(cells) == len(spellings) == cells.count(0) + 1 and 1 in cells
        return spellings[cells.index(1)][0] if is_one_hot else item


def _unify_repeats(events: Events) -> Events:
    """Makes alike the items of a message that share an id and a time, since the join cannot order them.

    The last label stands for all, as does each model's first prediction.
    """
    keys = _keys(events)
    if len(set(keys)) == len(keys):
        return events
    if isinstance(events, Labels):
        last = {key: row for row, key in enumerate(keys)}
        return events.only(np.array([last[key] for key in keys]))
    first: dict[Any, int] = {}
    makers = [events.series_keys[series][:2] for series in events.series.tolist()]
    rows = np.array([first.setdefault(key, row) for row, key in enumerate(zip(keys, makers, strict=True))])
    used, series = np.unique(events.series[rows], return_inverse=True)
    series_keys = [events.series_keys[number] for number in used.tolist()]
    return replace(events.only(rows), series=series, series_keys=series_keys)


def _last_source_wins(batch: Sequence[Events]) -> list[Events]:
    """Where several sources read the same label from one record, keeps that of the one listed last."""
    labels = [events for events in batch if isinstance(events, Labels)]
    if len(labels) < 2:
        return list(batch)
    last = {key: events.source for events in labels for key in _keys(events)}
    kept = (
        events.only(np.flatnonzero([last[k] == events.source for k in _keys(events)])) for events in labels
    )
    predictions: list[Events] = [events for events in batch if isinstance(events, Predictions)]
    return predictions + [events for events in kept if events.ids]


def _keys(events: Events) -> list[tuple[str, int, int]]:
    return list(zip(events.ids, events.time.tolist(), events.place.tolist(), strict=True))
