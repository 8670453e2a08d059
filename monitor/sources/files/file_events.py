"""The events of a replay, from one file or several, and the columns that those must have."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from monitor.config import TaskConfig
from monitor.config.streams import LabelStream, alternatives, names_item
from monitor.decode import Intake
from monitor.decode.budget import Budget
from monitor.decode.columns import RECORD_TIME, Batch, Kind, Typed, show
from monitor.decode.confidence import SCORE_IS_CONFIDENCE, ConfidenceCheck
from monitor.decode.labels import LabelReader
from monitor.decode.predictions import PredictionReader
from monitor.decode.stream_reader import StreamReader, TimeBounds
from monitor.decode.ties import last_source_wins
from monitor.errors import InputError
from monitor.events import Events, Predictions, Stream
from monitor.sources.files.chunks import Chunk
from monitor.sources.files.file_times import decide_times_by_file
from monitor.sources.files.opening import STANDARD_INPUT, Input, display_name, read_chunks
from monitor.sources.files.whole_rows import whole_row_reader
from monitor.units import NEVER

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


class Need(NamedTuple):
    """One of `paths` must be there."""

    paths: tuple[str, ...]
    setting: str


def setting(reader: StreamReader, key: str) -> str:
    """A flag would set the field in every source of labels, so it is not suggested for one of several."""
    name, flag = f"`{reader.key}.fields.{key}`", _FLAGS.get(reader.key, {}).get(key)
    return f"{flag} ({name})" if flag else name


def needs(config: TaskConfig, reader: StreamReader, *, paired: bool) -> Iterator[Need]:
    """What is inside items is no column, and is checked item by item."""
    for paths, name in _wanted(config, reader, paired=paired):
        if not any(map(names_item, paths)):
            yield Need(tuple(part for path in paths for part in alternatives(path)), name)


def _wanted(config: TaskConfig, reader: StreamReader, *, paired: bool) -> Iterator[Need]:
    section = reader.section
    paths = section.fields.model_dump()
    defaults = type(section.fields)().model_dump()
    decided = bool(config.predictions.fields.probabilities)
    essential = {
        "id": not paired,
        "label": isinstance(section, LabelStream) and section.value is None,
        "prediction": not (config.label_space.paired or decided),
    }
    for key, path in paths.items():
        if essential.get(key) or path != defaults[key]:
            yield Need((path,), setting(reader, key))
    for path in section.where:
        yield Need((path,), f"`{reader.key}.where`")
    if section.items:
        yield Need((section.items,), f"`{reader.key}.items`")
    if reader.stream is Stream.PREDICTIONS:
        for path in config.segments:
            yield Need((path,), "--segment (`segments`)")
        unnamed = all(paths[key] == defaults[key] for key in ("prediction", "score"))
        if config.label_space.paired and unnamed and not decided:
            either = f"{setting(reader, 'prediction')} or {setting(reader, 'score')}"
            yield Need((paths["prediction"], paths["score"]), either)


def unmet(wanted: Sequence[Need], present: Collection[str]) -> list[str]:
    return [
        f"no column {' or '.join(f'`{path}`' for path in need.paths)}; name the right one with {need.setting}"
        for need in wanted
        if not any(path in present for path in need.paths)
    ]


def list_columns(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > MAX_LISTED_COLUMNS else ""
    return f"its columns are {', '.join(map(show, names[:MAX_LISTED_COLUMNS])) or 'none'}{more}"


class EventFile:
    """Reads the first chunk at once, so that a wrong column is reported before any long work.

    A file of a higher `rank` wins a tie in time.
    """

    def __init__(
        self, path: Input, readers: Sequence[StreamReader], needs: Sequence[Need], intake: Intake, rank: int
    ) -> None:
        self.name = display_name(path)
        self.readers = readers
        decide_times_by_file(path, readers)
        self._first_place = rank << _RANK_SHIFT
        self._needs = needs
        self._intake = intake
        self._present: set[str] = set()
        fields = dict.fromkeys(field for reader in readers for field in reader.fields)
        chunks = read_chunks(path, fields)
        first, done = next(chunks)
        self._chunks = chain(iter([(first, done)]), chunks)
        self.names = first.names
        self.confidence: ConfidenceCheck | None = None
        self.budget: Budget | None = None
        self._whole_rows = whole_row_reader(path, first)
        in_items = [field for reader in readers for field in reader.item_fields]
        self.times = {field.path for field in (*first.columns, *in_items) if field.kind is Kind.TIME}
        self._check_columns(first)

    def read(self, bounds: TimeBounds) -> Iterator[tuple[list[Events], float]]:
        """Each chunk's events, with the fraction of the file read so far."""
        for chunk, done in self._chunks:
            self._check_columns(chunk)
            batch = self._batch(chunk)
            stream = self.readers[0].stream
            for line, reason, cause in chunk.broken:
                self._intake.read[stream] += 1
                self._intake.reject(stream, reason, 1, batch.describe(self._first_place + line), cause)
            for piece in self.budget.cut_batch(batch) if self.budget else [batch]:
                read = [events for reader in self.readers if (events := reader.read(piece, bounds))]
                if self.confidence and read and isinstance(read[0], Predictions):
                    self.confidence.see(read[0], self._whole_rows)
                yield last_source_wins(read), done
        if self.confidence and (warning := self.confidence.warning()):
            self._intake.warn_once(SCORE_IS_CONFIDENCE, warning)

    def _batch(self, chunk: Chunk) -> Batch:
        columns = chunk.columns
        if not self.times:
            size = len(chunk.lines)
            columns = columns | {
                RECORD_TIME: Typed(np.zeros(size, "datetime64[ms]"), np.zeros(size, np.bool_))
            }
        first = self._first_place
        return Batch(
            columns, first + chunk.lines, lambda place: f"{self.name}, {chunk.describe(place - first)}"
        )

    def _check_columns(self, chunk: Chunk) -> None:
        self._present |= {field.path for field in chunk.columns}
        if not self.times and (late := [field.path for field in chunk.columns if field.kind is Kind.TIME]):
            raise InputError(
                f"{self.name}: `{late[0]}` first appears at or after {chunk.describe(int(chunk.lines[0]))}; "
                "give every row a time, or none"
            )
        if chunk.settled and (problems := unmet(self._needs, self._present)):
            if chunk.broken and not self.names:
                line, _, cause = chunk.broken[0]
                raise InputError(f"{self.name}, {chunk.describe(line)}: {cause}")
            raise InputError(
                "\n".join(f"{self.name}: {line}" for line in [*problems, list_columns(self.names)])
            )


class FileEvents:
    """The accepted events of a replay, file by file and not ordered by time. Iterable once.

    A bad row is rejected in the `Intake`, and a file that cannot be read on raises `InputError`.
    Where `timed` is false, every event's time is 0.
    """

    def __init__(self, files: Sequence[EventFile], now: int, on_progress: Callable[[float], None]) -> None:
        self.timed = bool(files[0].times)
        self._files = files
        self._bounds = TimeBounds(now, late_before=NEVER)
        self._on_progress = on_progress

    def __iter__(self) -> Iterator[Events]:
        for number, file in enumerate(self._files):
            for events, done in file.read(self._bounds):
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
) -> FileEvents:
    """`labels` has a file for each source, or one that all read. Without it, each row holds both sides.

    Both this call and iterating may raise InputError.
    """
    paths: list[Input] = label_files(labels)
    _check_paths(config, predictions, paths)
    paired = not paths

    def opened(path: Input, readers: Sequence[StreamReader], rank: int = 0) -> EventFile:
        wanted = [need for reader in readers for need in needs(config, reader, paired=paired)]
        file = EventFile(path, readers, wanted, intake, rank)
        file.budget = Budget(config, [reader.section for reader in readers])
        return file

    sources = config.label_sources
    predictor = PredictionReader(config, intake, paired=paired)
    labellers = [LabelReader(config, intake, number, paired=paired) for number in range(len(sources))]
    if paired:
        files = [opened(predictions, [predictor, *labellers])]
    elif len(paths) == 1:
        files = [opened(predictions, [predictor]), opened(paths[0], labellers)]
    else:
        # A tie in time is broken as it is in Kafka, by the topics' names.
        order = sorted(range(len(sources)), key=lambda number: max(sources[number].topic))
        files = [opened(predictions, [predictor])]
        files += [opened(path, [labellers[n]], order.index(n)) for n, path in enumerate(paths)]
    for file in files[1:] or files:
        _check_times(files[0], file)
    files[0].confidence = ConfidenceCheck(config, paired=paired or predictions in paths)
    return FileEvents(files, now, on_progress)


def label_files(labels: AnyInput | Sequence[AnyInput] | None) -> list[AnyInput]:
    if labels is None:
        return []
    return list(labels) if isinstance(labels, Sequence) else [labels]


def _check_paths(config: TaskConfig, predictions: Input, labels: Sequence[Input]) -> None:
    if [predictions, *labels].count(STANDARD_INPUT) > 1:
        raise InputError("only one of the files can be standard input")
    sources = config.label_sources
    if len(labels) > 1:
        if len(labels) != len(sources):
            raise InputError(
                f"there are {len(labels)} files of labels, but `labels` lists {len(sources)}; "
                "give one file for each source, in order, or one for all"
            )
        return
    for number, source in enumerate(sources):
        others = [other for other in sources if other.topic != source.topic]
        mixed = others and (not labels or source.fields.id in {other.fields.id for other in others})
        if mixed and source.value is not None and not source.where:
            raise InputError(
                f"{config.label_key(number)}: its `value` would label the other sources' rows too; "
                "give each source its own file, or this one a `where`"
            )


def _check_times(predictions: EventFile, labels: EventFile) -> None:
    if labels.times and predictions.times.isdisjoint(
        alternatives(predictions.readers[0].section.fields.time)
    ):
        file, other = predictions, Stream.LABELS
    elif predictions.times and not labels.times:
        file, other = labels, Stream.PREDICTIONS
    else:
        return
    reader = file.readers[0]
    raise InputError(
        f"{file.name}: no column `{reader.section.fields.time}`, though the {other} have times; "
        f"name the right one with {setting(reader, 'time')}\n{file.name}: {list_columns(file.names)}"
    )
