"""The events of a replay, from one file or several, and the columns that those must have."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from itertools import chain, cycle
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from monitor.config import TaskConfig
from monitor.config.streams import LabelStream, alternatives, names_item
from monitor.decode import Intake
from monitor.decode.budget import Budget
from monitor.decode.columns import Column, Field, FieldKind, RowBatch, Typed, as_list
from monitor.decode.confidence import PREDICTED_NAME, SCORE_IS_CONFIDENCE, ConfidenceCheck
from monitor.decode.decimal_marks import DecimalMarks
from monitor.decode.readers import LabelReader, PredictionReader, StreamReader, read_events
from monitor.decode.selection import RowSelector
from monitor.decode.times import ADVICE, UNREAD, TimeReader
from monitor.decode.values import show
from monitor.errors import InputError
from monitor.events import Events, Ints, Mask, Stream
from monitor.sources.files.class_columns import score_fields, with_score_lists
from monitor.sources.files.opening import STANDARD_INPUT, Input, can_reread, display_name, read_batches
from monitor.sources.files.reading import DEFAULT_SIZES, ReadSizes
from monitor.sources.files.reviews import without_blank_times
from monitor.units import NEVER

log = logging.getLogger(__name__)

MAX_LISTED_COLUMNS = 40
_RANK_SHIFT = 44
AnyInput = TypeVar("AnyInput", bound=Input)

_FLAGS: dict[str, dict[str, str]] = {
    Stream.PREDICTIONS: {
        "id": "--id",
        "time": "--time",
        "prediction": "--prediction",
        "score": "--score",
        "model": "--model",
        "version": "--version-field",
    },
    Stream.LABELS: {"id": "--label-id", "time": "--label-time", "label": "--label", "weight": "--weight"},
}

_MAX_REREAD_COLUMNS = 40


class Need(NamedTuple):
    """One of `paths` must be there."""

    paths: tuple[str, ...]
    setting: str

    @property
    def complaint(self) -> str:
        columns = " or ".join(f"`{path}`" for path in self.paths)
        return f"no column {columns}; name the right one with {self.setting}"


def _setting(reader: StreamReader, key: str) -> str:
    """A flag would set the field in every source of labels, so it is not suggested for one of several."""
    name, flag = f"`{reader.key}.fields.{key}`", _FLAGS.get(reader.key, {}).get(key)
    return f"{flag} ({name})" if flag else name


def _needs(config: TaskConfig, reader: StreamReader) -> Iterator[Need]:
    """What is inside items is no column, and is checked item by item."""
    for paths, name in _wanted(config, reader):
        if not any(map(names_item, paths)):
            yield Need(tuple(part for path in paths for part in alternatives(path)), name)


def _wanted(config: TaskConfig, reader: StreamReader) -> Iterator[Need]:
    section = reader.section
    paths = section.fields.model_dump()
    defaults = type(section.fields)().model_dump()
    decided = bool(config.predictions.fields.probabilities)
    essential = {
        "id": not reader.paired,
        "label": isinstance(section, LabelStream) and section.value is None,
    }
    if isinstance(section, LabelStream) and paths["time"] == config.predictions.fields.time:
        defaults["time"] = paths["time"]  # --time names it for both sides, though labels may have none
    for key, path in section.fields.paths():
        if essential.get(key) or paths[key] != defaults[key]:
            yield Need((path,), _setting(reader, key))
    for path in section.where:
        yield Need((path,), f"`{reader.key}.where`")
    if section.items:
        yield Need((section.items,), f"`{reader.key}.items`")
    if reader.stream is Stream.PREDICTIONS:
        for path in config.segments:
            yield Need((path,), "--segment (`segments`)")
        unnamed = all(paths[key] == defaults[key] for key in ("prediction", "score"))
        if unnamed and not decided:
            either = f"{_setting(reader, 'prediction')} or {_setting(reader, 'score')}"
            yield Need((paths["prediction"], paths["score"]), either)


def list_columns(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > MAX_LISTED_COLUMNS else ""
    return f"its columns are {', '.join(map(show, names[:MAX_LISTED_COLUMNS])) or 'none'}{more}"


class EventFile:
    """Reads the first batch at once, so that a wrong column is reported before any long work.

    A file of a higher `rank` wins a tie in time. `class_columns` together make up `probabilities`.
    """

    def __init__(
        self,
        config: TaskConfig,
        intake: Intake,
        path: Input,
        readers: Sequence[StreamReader],
        sizes: ReadSizes,
        stack: ExitStack,
        rank: int = 0,
        class_columns: Sequence[str] = (),
        reviews: Collection[Input] = (),
    ) -> None:
        self.name = display_name(path)
        self.readers = readers
        self.confidence: ConfidenceCheck | None = None
        self.undated = 0  # the time of every event, if the file has no times
        self._intake = intake
        self._first_place = rank << _RANK_SHIFT
        self._budget = Budget(config, [reader.section for reader in readers])
        self._needs = [need for reader in readers for need in _needs(config, reader)]
        self._present: set[str] = set()
        decide_times_by_file(path, readers, sizes)
        fields = [*(field for reader in readers for field in reader.fields), *score_fields(class_columns)]
        weights = (part for one in readers for part in alternatives(one.section.fields.weight or "") if part)
        self._marks = DecimalMarks(score_fields(list(weights)))
        batches = stack.enter_context(closing(read_batches(path, dict.fromkeys(fields), sizes)))
        if class_columns and (gathered := config.predictions.fields.probabilities):
            batches = (with_score_lists(batch, class_columns, gathered) for batch in batches)
        if path in reviews:
            batches = (without_blank_times(batch) for batch in batches)
        first = next(batches)
        self._batches = chain(iter([first]), batches)  # unlike a list, its iterator lets the first one go
        self._whole_rows = _whole_row_reader(path, first, sizes)
        self.names = first.names
        in_items = [field for reader in readers for field in reader.item_fields]
        self.times = {field.path for field in (*first.columns, *in_items) if field.kind is FieldKind.TIME}
        self._check_columns(first)

    def read(self, now: int) -> Iterator[tuple[list[Events], float]]:
        """Each batch's events, with the fraction of the file read so far."""
        timeline = self._intake.timeline
        for batch in self._batches:
            self._check_columns(batch)
            batch = self._marks.resolved(batch.within(self.name, self._first_place))
            self._intake.reject_broken(self.readers[0].stream, batch)
            for piece in self._budget.cut_batch(batch if self.times else batch.dated(self.undated)):
                read = read_events(self.readers, piece, now)
                if self.confidence:
                    self.confidence.see(read, self._whole_rows)
                yield read, batch.progress
            if timeline:
                timeline.end_batch()
        if timeline:
            timeline.end_file()
        warning = self.confidence.warning() if self.confidence else None
        if warning:
            self._intake.warn_once(SCORE_IS_CONFIDENCE, warning)

    def _check_columns(self, batch: RowBatch) -> None:
        self._present |= {field.path for field in batch.columns}
        times = [field.path for field in batch.columns if field.kind is FieldKind.TIME]
        if times and not self.times:
            raise InputError(
                f"{self.name}: `{times[0]}` first appears at or after {batch.describe(int(batch.place[0]))}; "
                "give every row a time, or none"
            )
        if batch.settled:
            self._require_columns(batch)

    def _require_columns(self, batch: RowBatch) -> None:
        problems = [need.complaint for need in self._needs if self._present.isdisjoint(need.paths)]
        if problems and batch.broken and not self.names:
            place, _, cause = batch.broken[0]
            raise InputError(f"{self.name}, {batch.describe(place)}: {cause}")
        if problems:
            problems.append(list_columns(self.names))
            raise InputError("\n".join(f"{self.name}: {line}" for line in problems))


class FileEvents:
    """The accepted events of a replay, file by file and not ordered by time. Iterable once.

    A bad row is rejected in the `Intake`, and a file that cannot be read on raises `InputError`.
    Where `timed` is false, every event's time is 0. Otherwise a file of labels without times gives `NEVER`.
    """

    def __init__(self, files: Sequence[EventFile], now: int, on_progress: Callable[[float], None]) -> None:
        self.timed = bool(files[0].times)
        self._files = files
        self._now = now
        self._on_progress = on_progress

    def __iter__(self) -> Iterator[Events]:
        for number, file in enumerate(self._files):
            for events, done in file.read(self._now):
                yield from events
                self._on_progress((number + min(done, 1)) / len(self._files))
        self._on_progress(1.0)


def read_files(
    config: TaskConfig,
    intake: Intake,
    predictions: Input,
    labels: Input | Sequence[Input] | None,
    *,
    now: int,
    on_progress: Callable[[float], None],
    sizes: ReadSizes = DEFAULT_SIZES,
    class_columns: Sequence[str] = (),
    reviews: Collection[Input] = (),
    in_rows: Sequence[int] | None = None,
    stack: ExitStack | None = None,
) -> FileEvents:
    """`labels` has a file for each source, or one that all read. Without it, each row holds both sides.

    `reviews` are those that `monitor sample` wrote. `in_rows` limits the sources whose labels the rows hold.
    Both this call and iterating may raise InputError. `stack` closes the files that are not read to the end.
    """
    paths: list[Input] = label_files(labels)
    check_inputs(config, predictions, paths)
    if in_rows is None and len(paths) <= 1:
        _check_constants(config, paths)
    paired = not paths

    opened = partial(EventFile, config, intake, sizes=sizes, stack=stack or ExitStack(), reviews=reviews)
    open_predictions = partial(opened, predictions, class_columns=class_columns)
    sources = config.label_sources
    predictor = PredictionReader(config, intake, paired=paired)
    numbers = range(len(sources)) if in_rows is None else in_rows
    labellers = [LabelReader(config, intake, number, paired=paired) for number in numbers]
    if len(paths) <= 1:
        _check_roles(config, numbers)
    for labeller, path in zip(labellers, cycle(paths)):
        if path in reviews or (
            path == predictions and not (labeller.section.where or config.predictions.where)
        ):
            labeller.make_optional()
    if paired:
        files = [open_predictions([predictor, *labellers])]
    elif len(paths) == 1:
        files = [open_predictions([predictor]), opened(paths[0], labellers)]
    else:
        # A tie in time is broken as it is in Kafka, by the topics' names.
        order = sorted(range(len(sources)), key=lambda number: max(sources[number].topic))
        files = [open_predictions([predictor])]
        files += [opened(path, [labellers[n]], rank=order.index(n)) for n, path in enumerate(paths)]
    for file in files[1:] or files:
        _align_times(files[0], file)
    files[0].confidence = ConfidenceCheck(config, paired=paired or predictions in paths)
    return FileEvents(files, now, on_progress)


def label_files(labels: AnyInput | Sequence[AnyInput] | None) -> list[AnyInput]:
    if labels is None:
        return []
    return list(labels) if isinstance(labels, Sequence) else [labels]


def check_inputs(config: TaskConfig, predictions: Input, labels: Sequence[Input]) -> None:
    if [predictions, *labels].count(STANDARD_INPUT) > 1:
        raise InputError("only one of the files can be standard input")
    sources = config.label_sources
    if len(labels) > 1 and len(labels) != len(sources):
        raise InputError(
            f"there are {len(labels)} files of labels, but `labels` lists {len(sources)}; "
            "give one file for each source, in order, or one for all"
        )


def _check_constants(config: TaskConfig, labels: Sequence[Input]) -> None:
    """Where all the sources read one file."""
    sources = config.label_sources
    for number, source in enumerate(sources):
        others = [other for other in sources if other.topic != source.topic]
        mixed = others and (not labels or source.fields.id in {other.fields.id for other in others})
        if mixed and source.value is not None and not source.where:
            raise InputError(
                f"{config.label_key(number)}: its `value` would label the other sources' rows too; "
                "give each source its own file, or this one a `where`"
            )


def _check_roles(config: TaskConfig, numbers: Sequence[int]) -> None:
    """Where these sources read one file, nothing else would keep a proxy's labels from passing for true."""
    first: dict[str, int] = {}
    for number in numbers:
        source = config.label_sources[number]
        other = first.setdefault(
            repr((source.fields.label, source.value, source.where, source.items)), number
        )
        if config.label_sources[other].is_proxy != source.is_proxy:
            raise InputError(
                f"{config.label_key(other)} and {config.label_key(number)} have different roles, but would "
                "read the same column of one file; give a file for each source, in order. For a source with "
                "no labels yet, a CSV file with only its header will do."
            )


def _align_times(predictions: EventFile, labels: EventFile) -> None:
    """Labels can do without times, since the join dates each at its prediction's. Predictions cannot."""
    ours, theirs = predictions.readers[0], labels.readers[0]
    if labels.times and predictions.times.isdisjoint(alternatives(ours.section.fields.time)):
        raise InputError(
            f"{predictions.name}: no column `{ours.section.fields.time}`, though the labels have times; "
            f"name the right one with {_setting(ours, 'time')}\n"
            f"{predictions.name}: {list_columns(predictions.names)}"
        )
    if predictions.times and not labels.times:
        labels.undated = NEVER
        log.warning(
            "%s: no column `%s`, so each label takes its prediction's time. If it has times, name them "
            "with %s; %s",
            labels.name,
            theirs.section.fields.time,
            _setting(theirs, "time"),
            list_columns(labels.names),
        )


def decide_times_by_file(
    path: Input, readers: Sequence[StreamReader], sizes: ReadSizes = DEFAULT_SIZES
) -> None:
    """From now on, `read` of these readers raises InputError where the file leaves its dates ambiguous."""
    peers: list[_FileTimes] = []
    for reader in readers:
        own = {field: _FileTimes(path, reader, field, peers, sizes) for field in reader.times}
        reader.times |= own
        peers += own.values()


class _FileTimes(TimeReader):
    """Decides once for a whole file how a field's ambiguous dates are read. `peers` read its other times."""

    def __init__(
        self, path: Input, reader: StreamReader, field: Field, peers: list["_FileTimes"], sizes: ReadSizes
    ) -> None:
        super().__init__(reader.times[field].order)
        self._path, self._reader, self._field, self._peers = path, reader, field, peers
        self._sizes = sizes
        self._dotted = ""  # a date that was taken for day first, with nothing to show it
        self._first_number: tuple[str, bool] | None = None  # one that looks like a date, and the verdict

    @cached_property
    def _whole(self) -> TimeReader:
        """A reader that has seen all of the field. For what cannot be read twice, all of it so far."""
        path, field = self._path, self._field
        if not can_reread(path):
            return self
        whole = TimeReader(self.order)
        rows = RowSelector(self._reader.section, [field], self._reader.stream, Intake())
        for batch in read_batches(path, rows.fields, self._sizes):
            whole.read(rows.select(batch).columns.get(field, []))
        return whole

    def _order(self, readings: Ints, column: Column) -> str | None:
        super()._order(readings, column)
        shown = {order: date for peer in self._peers for order, date in peer.shown.items()}
        either = readings[1] != readings[2]
        if not shown and either.any():
            shown = {order: date for peer in self._peers for order, date in peer._whole.shown.items()}
            rows = either & (readings[0] == UNREAD)
            if not shown and rows.any():
                self._refuse(f"{show(as_list(column)[rows.argmax()])} could be day first or month first")
            self._dotted = "" if shown else show(as_list(column)[either.argmax()])
        self.shown |= shown
        day_first = show(shown["day_first"]) if "day_first" in shown else self._dotted
        if day_first and "month_first" in shown:
            self._refuse(f"{day_first} reads as day first, but {show(shown['month_first'])} as month first")
        return next(iter(shown), None)

    def _numbers_are_dates(self, date_like: Mask, column: Column) -> bool:
        if not self._first_number:
            if not date_like.any():
                return False
            self._first_number = show(as_list(column)[date_like.argmax()]), self._whole.date_like_lead > 0
        number, verdict = self._first_number
        if verdict != (self._whole.date_like_lead > 0):
            self._refuse(f"{number} could be a date or epoch seconds", ADVICE)
        return verdict

    def _refuse(self, cause: str, advice: str = "") -> NoReturn:
        advice = advice or f"set --date-order (`{self._reader.key}.date_order`) to day_first or month_first"
        raise InputError(f"{display_name(self._path)}: `{self._field.path}`: {cause}; {advice}")


def _whole_row_reader(path: Input, first: RowBatch, sizes: ReadSizes) -> Callable[[Ints], list[Any]]:
    """Reads the start of a file again, with the columns that no field names, for the `ConfidenceCheck`.

    It gives None for a line past the first batch, and for every line of what can be read only once.
    """
    names = [name for name in first.names if PREDICTED_NAME.search(name.lower())]
    # A batch of text has a bounded size, but one column of a typed source may hold embeddings or images.
    if not any(isinstance(column, Typed) for column in first.columns.values()):
        names += first.names
    fields = [Field(name, FieldKind.CATEGORY) for name in dict.fromkeys(map(str.strip, names)) if name]
    last_line = first.place.max(initial=0)

    def rows_at(lines: Ints) -> list[Any]:
        rows: dict[int, dict[str, Any]] = {}
        if can_reread(path) and lines.min() <= last_line:
            with (
                suppress(InputError),
                closing(read_batches(path, fields[:_MAX_REREAD_COLUMNS], sizes)) as batches,
            ):
                batch = next(batches)
                batch = batch.only(np.flatnonzero(np.isin(batch.place, lines)))
                columns = {field.path: as_list(column) for field, column in batch.columns.items()}
                for row, line in enumerate(batch.place.tolist()):
                    rows[line] = {name: values[row] for name, values in columns.items()}
        return list(map(rows.get, lines.tolist()))

    return rows_at
