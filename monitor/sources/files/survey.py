"""Reads files ahead of a replay, for what the config leaves open: the classes, and where their scores are."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from monitor.config import Config
from monitor.config.loading import overridden
from monitor.config.model import MAX_CLASSES
from monitor.config.streams import LabelStream, PredictionFields, PredictionStream
from monitor.decode import Intake
from monitor.decode.categories import could_be_class
from monitor.decode.columns import Field, FieldKind, RowBatch, Typed, as_coded, as_list
from monitor.decode.id_parts import id_fields
from monitor.decode.scores import Ranking, is_vector, parsed, unwrapped
from monitor.decode.selection import RowSelector
from monitor.decode.values import as_text, show
from monitor.errors import InputError
from monitor.events import Stream
from monitor.sources.files.class_columns import find_class_columns
from monitor.sources.files.found_classes import Values, for_vector, from_labels, from_served, in_sorted_order
from monitor.sources.files.opening import Input, display_name, read_batches
from monitor.sources.files.reading import DEFAULT_SIZES, ReadSizes
from monitor.sources.files.reviews import ReviewFiles, has_column

_FIRST_ROWS = ReadSizes(batch_rows=1000)
_MAX_VALUES = 100 * MAX_CLASSES  # so that a column of free text cannot fill the memory
_MAX_SHOWN = 20
_GATHERED = "a column for each class"  # stands in as the path of `probabilities`


class Survey(NamedTuple):
    config: Config  # with what the files showed
    class_columns: Sequence[str] = ()  # in the order of the classes
    provisional: bool = False  # the first rows are binary, and the rest has not been read
    note: str = ""  # tells the reader which classes were taken
    reviews: Collection[Input] = ()  # the inputs that `monitor sample` wrote


def leaves_classes_open(config: Config) -> bool:
    binary = (
        config.predictions.score_is == "confidence"
        or config.join.unlabelled == "negative"
        or any(source.value is not None for source in config.label_sources)
    )
    return not (
        binary or config.model_fields_set & {"classes", "positive", "negative", "threshold", "aliases"}
    )


def survey(config: Config, predictions: Input, labels: Sequence[Input], *, whole: bool = False) -> Survey:
    """Each input is read more than once. Unless `whole`, a file that starts as binary is taken for that."""
    reviews = ReviewFiles(predictions, labels)
    if not whole:
        reviews.announce(config)
    found = _survey(config, _Files(config, predictions, labels or [predictions], reviews), whole=whole)
    found = found._replace(config=reviews.fitted(found.config), reviews=reviews.paths)
    classes = found.config.label_space.names[: len(found.config.classes)]
    if config.classes or not classes:
        return found
    shown = ", ".join(map(show, classes[:_MAX_SHOWN])) + (", ..." if len(classes) > _MAX_SHOWN else "")
    return found._replace(
        note=f"No classes are set, so these {len(classes):,} were taken from the data: {shown}. "
        "To choose others, set `classes` (--classes), or `positive` and `negative`."
    )


def sources_in(config: Config, predictions: Input) -> list[int]:
    """The sources of labels that have their columns in the predictions' own file."""
    ids = id_fields(config.predictions.fields.id_paths)  # they help to find a header
    with closing(read_batches(predictions, ids, _FIRST_ROWS)) as batches:
        names = next(batches).names

    def is_there(source: LabelStream) -> bool:
        paths = [source.items or source.fields.label] if source.value is None else source.where
        return any(has_column(names, path) for path in paths)

    return [number for number, source in enumerate(config.label_sources) if is_there(source)]


def _survey(config: Config, files: "_Files", *, whole: bool) -> Survey:
    has_decisions = files.has_served or files.has_scores
    if not leaves_classes_open(config):
        listed = [spellings[0] for spellings in config.label_space.spellings]
        return Survey(config) if has_decisions else files.by_class_columns(listed, configured=True)
    if classes := files.classes_of_vectors():
        return Survey(files.with_classes(classes))
    if files.has_served:
        if not whole and files.starts_as_binary():
            return Survey(config, provisional=True)
        served, actual = files.served(), files.actual()
        return Survey(files.with_classes(from_served(served, actual if actual.counts else served)))
    if has_decisions:
        return Survey(config)
    return files.by_class_columns(from_labels(files.actual()), configured=False)


class _Files:
    def __init__(
        self, config: Config, predictions: Input, labels: Sequence[Input], reviews: ReviewFiles
    ) -> None:
        self._config, self._predictions, self._labels = config, predictions, labels
        fitted = reviews.fitted(config)
        self._section, self._sources = fitted.predictions, fitted.label_sources
        fields = self._section.fields
        self._served = Field(fields.prediction, FieldKind.CATEGORY)
        scores = Field(fields.probabilities or fields.score, FieldKind.SCORE)
        [first] = self._batches(predictions, self._section, [self._served, scores], start=True)
        self._names = first.names
        # A column that the user named and the file lacks is an error, which the replay reports.
        defaults = PredictionFields()
        self.has_served = self._served in first.columns or fields.prediction != defaults.prediction
        self.has_scores = scores in first.columns or scores.path != defaults.score
        column = first.columns.get(scores, [])
        cells = [] if isinstance(column, Typed) else as_list(column)[: _FIRST_ROWS.batch_rows]
        vectors = list(filter(is_vector, cells))
        self._vectors = vectors if 2 * len(vectors) > len(cells) else []

    def starts_as_binary(self) -> bool:
        return {*self.served(start=True).counts, *self.actual(start=True).counts} <= {"0", "1"}

    def served(self, *, start: bool = False) -> Values:
        values = Values()
        for batch in self._batches(self._predictions, self._section, [self._served], start=start):
            _count(values, batch, self._served)
        return values

    def actual(self, *, start: bool = False) -> Values:
        values = Values()
        for section, path in zip(self._sources, cycle(self._labels)):
            field = Field(section.fields.label, FieldKind.CATEGORY)
            for batch in self._batches(path, section, [field], start=start):
                _count(values, batch, field)
        for label in self._config.ignore_labels:
            values.discard(label)
        return values

    def classes_of_vectors(self) -> list[str]:
        """Maps name their classes. A ranking may leave some out, and a list names none."""
        named, ranked, widths = Values(), Values(), []
        for vector in self._vectors:
            with suppress(ValueError):
                found = unwrapped(parsed(vector), 0)
                if isinstance(found, dict):
                    for name in found:
                        _add(named, name, 1)
                elif isinstance(found, Ranking):
                    for name, _ in found:
                        _add(ranked, name, 1)
                elif isinstance(found, list):
                    widths.append(len(found))
        if len(named.names) > 2:
            return in_sorted_order(named.names.values())
        if ranked.names:
            return from_served(ranked, self.actual())
        width = int(np.bincount(widths).argmax()) if widths else 0
        return for_vector(width, self.actual()) if width > 2 else []

    def by_class_columns(self, classes: Sequence[str], *, configured: bool) -> Survey:
        try:
            columns = find_class_columns(self._names, classes, only=configured) if classes else {}
        except InputError as error:
            raise InputError(f"{display_name(self._predictions)}: {error}") from None
        if not columns:
            return Survey(self._config)
        config = self._config
        if not configured:
            columns = {name: columns[name] for name in in_sorted_order(columns)}
            config = config if list(columns) == ["0", "1"] else self.with_classes(list(columns))
        gathered = {"predictions": {"fields": {"probabilities": _GATHERED}}}
        return Survey(overridden(config, gathered), list(columns.values()))

    def with_classes(self, classes: list[str]) -> Config:
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{display_name(self._predictions)}: the labels and predictions have over {MAX_CLASSES:,} "
                "different values; name the right columns with --label and --prediction, "
                "or list the classes that matter with --classes"
            )
        return overridden(self._config, {"classes": classes}) if classes else self._config

    @staticmethod
    def _batches(
        path: Input, section: PredictionStream | LabelStream, fields: list[Field], *, start: bool
    ) -> Iterator[RowBatch]:
        stream = Stream.LABELS if isinstance(section, LabelStream) else Stream.PREDICTIONS
        rows = RowSelector(section, fields, stream, Intake())
        ids = id_fields(section.fields.id_paths) if start else ()  # they help to find a header
        with closing(
            read_batches(path, [*rows.fields, *ids], _FIRST_ROWS if start else DEFAULT_SIZES)
        ) as read:
            for batch in islice(read, 1 if start else None):
                yield rows.select(batch.within(display_name(path)))


def _count(values: Values, batch: RowBatch, field: Field) -> None:
    column = as_coded(batch.columns.get(field), len(batch))
    for value, count in zip(column.values, np.bincount(column.codes).tolist(), strict=False):
        if count and len(values.counts) < _MAX_VALUES:
            _add(values, value, count)


def _add(values: Values, value: Any, count: int) -> None:
    text = (as_text(value) or "").strip()
    if could_be_class(text):
        values.add(text, count)
