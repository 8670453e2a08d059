"""Rows to predictions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from monitor.config import TaskConfig
from monitor.decode.columns import Batch, Coded, Field, Kind, as_coded, as_list, pick
from monitor.decode.fields.categories import NO_CLASS, combine_series, read_names
from monitor.decode.fields.class_sets import ClassSetReader, ClassSets
from monitor.decode.fields.scores import complement, read_scores
from monitor.decode.fields.vectors import is_vector
from monitor.decode.intake import Intake, RowChecks
from monitor.decode.limits import MAX_NAME_LENGTH
from monitor.decode.stream_reader import StreamReader, TimeBounds, fault
from monitor.events import Floats, Ints, Mask, Predictions, Reason, Stream

_BAD_NAME = f"is not text of at most {MAX_NAME_LENGTH} characters"
_BAD_SCORE = "is not a number from 0 to 1, or a percentage with its % sign"
_NO_SIDE = "is missing or empty, and a confidence needs the predicted class; name its field with --prediction"


class PredictionReader(StreamReader):
    stream = Stream.PREDICTIONS

    def __init__(self, config: TaskConfig, intake: Intake, *, paired: bool) -> None:
        fields = config.predictions.fields
        multilabel = config.label_space.multilabel
        self._served = Field(fields.prediction, Kind.NESTED if multilabel else Kind.CATEGORY)
        self._score = Field(fields.score, Kind.NESTED if multilabel else Kind.SCORE)
        self._sets, self._score_sets = ClassSetReader(config), ClassSetReader(config, scores_only=True)
        self._thresholds = np.array([config.threshold_of(index) for index in config.label_space.listed])
        self._names = [
            Field(path, Kind.CATEGORY) for path in (fields.model, fields.version, *config.segments)
        ]
        self._probabilities = Field(fields.probabilities, Kind.NESTED) if fields.probabilities else None
        own = [self._served, self._score, *self._names, *filter(None, [self._probabilities])]
        super().__init__(config, "predictions", config.predictions, own, intake, paired=paired)
        self._rows.meant[self._served] = config.label_space.indexes

    def _events(
        self, batch: Batch, ids: list[str], bounds: TimeBounds, checks: RowChecks
    ) -> Predictions | None:
        decide = self._read_multilabel if self._config.label_space.multilabel else self._read_decisions
        value, score = decide(batch, checks)
        weight = self._read_weights(batch, checks)
        names = self._read_names(batch, checks)
        time = self._read_times(batch, bounds, checks)
        rows: Ints | slice = slice(None)
        if not checks.accepted.all():
            rows = np.flatnonzero(checks.accepted)
            ids = pick(ids, rows)
        if not ids:
            return None
        series, keys = combine_series(names, rows)
        weight = None if weight is None else weight[rows]
        return Predictions(ids, time[rows], batch.place[rows], value[rows], score[rows], series, keys, weight)

    def _read_multilabel(self, batch: Batch, checks: RowChecks) -> tuple[Ints, Floats]:
        """As in a binary task, what was served wins, and probabilities stand in for the score."""
        lone, unscored = read_scores(batch.columns.get(self._score), len(batch))
        # One number for the whole prediction says nothing of any class.
        scored = list(self._read_vectors(batch, ~(unscored | ((lone >= 0) & (lone <= 1))), checks))
        served = self._read_sets(self._sets, batch, self._served, Reason.BAD_PREDICTION, checks)
        value, score, decided = served.decided(self._thresholds), served.scores, served.given
        for sets in scored:
            score[sets.given] = sets.scores[sets.given]
            unserved = sets.given & ~served.given
            value[unserved] = sets.decided(self._thresholds)[unserved]
            decided = decided | sets.given
        checks.reject(~decided, Reason.BAD_PREDICTION, lambda _: self._undecided())
        return value, score

    def _read_decisions(self, batch: Batch, checks: RowChecks) -> tuple[Ints, Floats]:
        column, binary = batch.columns.get(self._score), self._config.label_space.binary
        score, unscored = read_scores(column, len(batch))
        lone = (score >= 0) & (score <= 1)
        faulty = ~(lone | unscored)
        vectors = faulty.copy()
        if column is not None and faulty.any():
            vectors &= [is_vector(value) for value in as_list(column)]
        faulty &= ~vectors
        scored = list(self._read_vectors(batch, vectors, checks))
        for sets in scored if binary else ():
            score[sets.given] = sets.scores[sets.given, 1]
            faulty &= ~sets.given
        checks.reject(faulty, Reason.BAD_SCORE, partial(fault, batch, self._score, complaint=_BAD_SCORE))
        value = self._read_classes(batch, self._served, Reason.BAD_PREDICTION, checks)
        if self._config.predictions.score_is == "confidence":
            cause = f"`{self._served.path}` {_NO_SIDE}"
            checks.reject(lone & (value == NO_CLASS), Reason.BAD_PREDICTION, lambda _: cause)
            score = np.where(lone & (value == 0), complement(score), score)
        if binary:
            value = np.where((value == NO_CLASS) & (score >= 0), score >= self._config.threshold_of(1), value)
        for sets in () if binary else reversed(scored):
            value = np.where((value == NO_CLASS) & sets.given, sets.likeliest, value)
        checks.reject(value == NO_CLASS, Reason.BAD_PREDICTION, lambda _: self._undecided())
        return value, score

    def _read_vectors(self, batch: Batch, in_score: Mask, checks: RowChecks) -> Iterator[ClassSets]:
        """Scores by class: those in the `score` field of the given rows, then `probabilities`, which win."""
        read = partial(self._read_sets, self._score_sets, reason=Reason.BAD_SCORE, checks=checks)
        if in_score.any():
            cells = zip(as_list(batch.columns[self._score]), in_score.tolist(), strict=True)
            column = [cell if wanted else None for cell, wanted in cells]
            yield read(replace(batch, columns={self._score: column}), self._score)
        if self._probabilities and self._probabilities in batch.columns:
            yield read(batch, self._probabilities)

    def _undecided(self) -> str:
        if self._config.label_space.multilabel and not self._probabilities:
            return (
                f"`{self._served.path}` is missing or empty, and `{self._score.path}` has no score by class"
            )
        if self._probabilities or self._config.label_space.binary:
            other = self._probabilities or self._score
            return f"`{self._served.path}` and `{other.path}` are both missing or empty"
        return f"`{self._served.path}` is missing or empty, and a score cannot choose among several classes"

    def _read_names(self, batch: Batch, checks: RowChecks) -> list[Coded]:
        names: list[Coded] = []
        for field in self._names:
            default = "" if names else self._config.name
            column, unfit = read_names(as_coded(batch.columns.get(field), len(batch)), default)
            checks.reject(unfit, Reason.BAD_SERIES, partial(fault, batch, field, complaint=_BAD_NAME))
            names.append(column)
        return names
