"""The file that `monitor sample` wrote, which is read by its own columns whatever the config's paths are."""

import logging
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple, TypeVar

from monitor.config import Config
from monitor.config.streams import LabelStream, PredictionStream, alternatives
from monitor.decode.columns import Field, FieldKind, RowBatch, as_list
from monitor.decode.scores import read_weights
from monitor.decode.values import is_null
from monitor.sources.files.opening import Input, display_name, read_batches
from monitor.sources.files.reading import ReadSizes, fold, locate

log = logging.getLogger(__name__)

COLUMNS = ("id", "model", "version", "timestamp", "score", "prediction", "weight")
_WEIGHT = Field("weight", FieldKind.SCORE)
_FIRST_ROWS = ReadSizes(batch_rows=1000)
Section = TypeVar("Section", PredictionStream, LabelStream)


class Header(NamedTuple):
    names: Sequence[str]
    has_weights: bool  # a column `weight` that could be 1 over a chance

    @staticmethod
    def of(path: Input) -> "Header":
        with closing(read_batches(path, [Field("id", FieldKind.ID), _WEIGHT], _FIRST_ROWS)) as batches:
            first = next(batches)
        weights, _ = read_weights(first.columns.get(_WEIGHT), len(first))
        return Header(first.names, _WEIGHT in first.columns and not (weights < 1).any())

    @property
    def is_sample(self) -> bool:
        """With fewer of the columns, `weight` may as well be a parcel's."""
        return self.has_weights and set(COLUMNS) <= set(map(fold, self.names))


def has_column(names: Sequence[str], path: str) -> bool:
    return bool(locate([Field(part, FieldKind.CATEGORY) for part in alternatives(path)], names))


def without_blank_times(batch: RowBatch) -> RowBatch:
    """Predictions that had no times leave the column empty."""
    blank = [
        f for f in batch.columns if f.kind is FieldKind.TIME and all(map(is_null, as_list(batch.columns[f])))
    ]
    return replace(
        batch, columns={field: batch.columns[field] for field in batch.columns if field not in blank}
    )


class ReviewFiles:
    """Such files among a replay's labels. Where no labels are given, the predictions may be one."""

    def __init__(self, predictions: Input, labels: Sequence[Input]) -> None:
        self._labels, self._alone = labels or [predictions], not labels
        self._headers = {path: Header.of(path) for path in self._labels}
        self._names = {path: header.names for path, header in self._headers.items() if header.is_sample}

    @property
    def paths(self) -> Collection[Input]:
        return self._names.keys()

    def fitted(self, config: Config) -> Config:
        """It is not checked again, since an id of several parts is now read whole, from one column."""
        if not self._names:
            return config
        sources = config.label_sources
        if len(self._labels) == 1:  # no other source may take the reviews for its own
            sources = (next((source for source in sources if not source.is_proxy), sources[0]),)
        if self._alone:
            config = _as_predictions(config, self._names[self._labels[0]])
        weighted = not (self._alone and config.predictions.fields.weight == "weight")
        fitted = tuple(
            _as_labels(source, self._names[path], weighted=weighted) if path in self._names else source
            for source, path in zip(sources, cycle(self._labels))
        )
        return config.model_copy(update={"labels": fitted if len(fitted) > 1 else fitted[0]})

    def announce(self, config: Config) -> None:
        for path, header in self._headers.items():
            name = display_name(path)
            if header.is_sample:
                log.info("%s has the columns of a sample, so each label counts by its weight", name)
            elif header.has_weights and not config.weighted:
                log.warning(
                    "%s: `weight` is not used. If it has a sample's weights, give --weight weight", name
                )
        if len(self.fitted(config).segments) < len(config.segments):
            log.warning("the sample has no segments; for those, give it beside the predictions' own file")


def _as_predictions(config: Config, names: Sequence[str]) -> Config:
    own = {"prediction": "prediction", "score": "score", "model": "model", "version": "version"}
    section = _fitted(config.predictions, names, own)
    if section.fields.probabilities and not has_column(names, section.fields.probabilities):
        section = section.model_copy(
            update={"fields": section.fields.model_copy(update={"probabilities": None})}
        )
    config = config.model_copy(update={"predictions": section.model_copy(update={"score_is": "probability"})})
    if all(has_column(names, path) for path in config.segments):
        return config
    return config.model_copy(update={"segments": (), "alerts": ()})


def _as_labels(source: LabelStream, names: Sequence[str], *, weighted: bool) -> LabelStream:
    own = {"label": "label"} | ({"weight": "weight"} if weighted else {})
    return _fitted(source, names, own).model_copy(update={"value": None})


def _fitted(section: Section, names: Sequence[str], own: dict[str, str]) -> Section:
    """A field keeps its path if the file has that column too, as when the reviewers added it."""
    paths = {"id": "id"}
    for key, name in {"time": "timestamp", **own}.items():
        path = getattr(section.fields, key)
        if has_column(names, name) and not (path and has_column(names, path)):
            paths[key] = name
    where = {path: values for path, values in section.where.items() if has_column(names, path)}
    fields = section.fields.model_copy(update=paths)
    return section.model_copy(update={"fields": fields, "where": where, "items": None})
