"""The product's engine as a method. Each run is a model. The release runs this module too."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import numpy as np

from benchmarks.alerts.runs import Page
from benchmarks.published import published
from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.engine.counts.keys import Kind, pack
from monitor.engine.counts.tally import Deltas
from monitor.engine.counts.weights import with_weights
from monitor.engine.engine import Engine
from monitor.events import Ints, SeriesKey
from monitor.units import MINUTE

START = 29_460_960  # in minutes: a Tuesday, at midnight


class Ours:
    """Hits are true positives and misses false ones; or, if not `labelled`, flags and other predictions."""

    settings: ClassVar[dict[str, object]] = {"windows": ["5m"]}

    def __init__(self, runs: int, rule: dict[str, object] | None = None, *, labelled: bool = True) -> None:
        config = Config.model_validate(
            self.settings | {"max_series": runs} | ({"alerts": [rule]} if rule else {})
        )
        self._scratch = TemporaryDirectory()
        self._engine = Engine(config, StateFolder(Path(self._scratch.name)))
        self._models = [SeriesKey(str(run), "") for run in range(runs)]
        self._labelled, self._now = labelled, START

    def feed(self, hits: Ints, misses: Ints) -> None:
        counts = np.stack([misses, hits])
        hit, minute, run = cells = np.nonzero(counts)
        ones = np.ones_like(hit)
        kind, predicted = (Kind.OUTCOME, ones) if self._labelled else (Kind.UNLABELLED, hit)
        columns = (
            kind * ones,
            (self._now + minute) * MINUTE,
            counts[cells],
            predicted,
            hit,
            np.nan * ones,
            run,
        )
        self._now += len(hits)
        self._engine.process_published([published(columns, self._models)], self._now * MINUTE - 1)

    def pages(self) -> list[Page]:
        return [
            Page(
                int(alert.model),
                alert.fired_at // MINUTE - START,
                alert.resolved_at and alert.resolved_at // MINUTE - START,
            )
            for alert in self._engine.snapshot().alerts.alerts
        ]


class Weighted(Ours):
    """Each trial weighs a log-normal amount, whose logarithm has the standard deviation `spread`."""

    settings: ClassVar[dict[str, object]] = {"windows": [], "predictions": {"fields": {"weight": "amount"}}}

    def __init__(self, runs: int, rule: dict[str, object], spread: float) -> None:
        super().__init__(runs, rule)
        self._random, self._spread = np.random.default_rng(runs), spread

    def feed(self, hits: Ints, misses: Ints) -> None:
        counts = np.stack([misses, hits])
        hit, minute, run = (column.repeat(counts[counts > 0]) for column in np.nonzero(counts))
        times = (self._now + minute) * MINUTE
        series = self._engine.series.assign(self._models, run, times)
        outcomes = Deltas.each(times, pack(Kind.OUTCOME, series, 1, hit), 1)
        amounts = self._random.lognormal(4, self._spread, len(hit)).round(2)
        self._now += len(hits)
        made = Deltas.each(times, pack(Kind.LABELLED, series, 1, hit), 1)  # or the model would look retired
        cohorts = with_weights(outcomes, amounts).in_family(Kind.COHORT)
        self._engine.apply(Deltas.concat([made, cohorts]), [], self._now * MINUTE - 1)
