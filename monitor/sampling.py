"""Chooses the predictions to review, in a few passes over a replay's joined rows."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config import Config, TaskConfig
from monitor.engine.arrays import changes
from monitor.engine.counts.history import Period
from monitor.engine.join.joined import Joined
from monitor.engine.join.offline import OfflineJoin
from monitor.engine.metrics.allocation import NO_STRATA, Draw, StratumTotals, allocate, stratum_keys
from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.events import Floats, Ints
from monitor.outputs.report.comparison import is_bounded
from monitor.outputs.report.periods import Bounds
from monitor.replay import EventSource, replay_source
from monitor.scores import score_bins
from monitor.sources.files.reviews import COLUMNS
from monitor.units import FOREVER, NEVER, format_time

log = logging.getLogger(__name__)

MAX_BUDGET = 1_000_000  # the chosen rows are held in memory
_MOST_PASSES, _NEAR_ENOUGH = 4, 0.02  # to fit the budget, where models share ids


def sample_source(
    config: Config,
    source: EventSource,
    budget: int,
    bounds: Bounds,
    *,
    seed: int | None = None,
    as_of: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> pa.Table:
    """About `budget` unlabelled predictions of the period, in an order that tells nothing about them.

    Raises `InputError` if there are none, and `MonitorError` for an unreachable broker.
    """
    _require_sampleable(config, budget, seed)
    chosen = []

    def choose(join: OfflineJoin, snapshot: Snapshot) -> None:
        if is_bounded(bounds) and not join.timed:
            raise InputError("--from and --to need a time column; name it with --time")
        pool = _Pool(join, snapshot.config, bounds.at(snapshot.watermark), snapshot.watermark)
        chosen.append(pool.sample(budget, np.random.default_rng(seed)))
        if join.timed:
            log.info("start the next sample with --from %s", format_time(pool.end))

    config = config.model_copy(update={"segments": (), "alerts": ()})
    replay_source(config, source, as_of, on_progress, choose, keep_ids=True)
    return chosen[0]


def _require_sampleable(config: Config, budget: object, seed: object) -> None:
    if not (isinstance(budget, int | np.integer) and 1 <= budget <= MAX_BUDGET):
        raise InputError(f"the budget must be a whole number of reviews, from 1 to {MAX_BUDGET:,}")
    if not (seed is None or (isinstance(seed, int | np.integer) and seed >= 0)):
        raise InputError("the seed must be a whole number, 0 or more")
    if config.multilabel:
        raise InputError("multilabel: reviews can be chosen only for a binary or multiclass task")
    if config.join.unlabelled != "ignore":
        raise InputError(
            f"join.unlabelled: with `{config.join.unlabelled}`, every prediction has an outcome already, and "
            "weighted reviews would count it twice; give the reviews a task of their own, with `ignore`"
        )


class _Candidates(NamedTuple):
    """Unlabelled predictions. Those that one label would decide lie together, and make up one review."""

    rows: Joined
    stratum: Ints
    starts: Ints  # of each review's rows

    def chances(self, draw: Draw) -> Floats:
        """Of each review. Each model's predictions are drawn apart, and any of them brings the review."""
        own = draw.chances(self.stratum)
        missed = np.multiply.reduceat(1 - own, self.starts)
        return np.where(np.diff(self.starts, append=len(own)) == 1, own[self.starts], 1 - missed)


class _Pool:
    """The predictions that a replay has joined, of which those in `period` may be chosen."""

    def __init__(self, join: OfflineJoin, config: TaskConfig, period: Period, watermark: int) -> None:
        self._join, self._config, self._period = join, config, period
        self._watermark = watermark
        self._seen_before = period.start  # just after the latest prediction whose time is no stray
        self._wait = config.join.wait if config.join.needs_wait else FOREVER
        numbers = range(max(join.series) + 1)
        self._parents = np.array([join.series[n].parent if n in join.series else 0 for n in numbers])

    @property
    def end(self) -> int:
        """After `sample`: the first time that it leaves out. Predictions yet to come are the next one's."""
        return min(self._period.stop, self._seen_before)

    def sample(self, budget: int, rng: np.random.Generator) -> pa.Table:
        strata, reviews = self._count()
        if not reviews:
            raise InputError(
                "there is no prediction without a label"
                + (" in the period" if self._period != (NEVER, FOREVER) else "")
            )
        draws, shared = budget, reviews < strata.candidates.sum()
        if shared:
            draws = self._draws_for(budget, strata, rng) if budget < reviews else int(strata.candidates.sum())
            log.warning(
                "several models scored the same ids, so even the estimates need the reviews' weights; keep "
                "the column `weight`, which `monitor send` passes on"
            )
        draw = Draw(strata, allocate(strata, draws, self._config.label_space), rng)
        table = pa.concat_tables(self._chosen(batch, draw) for batch in self._candidates())
        log.info(
            "chose %s of %s unlabelled predictions, with %s labels to learn from",
            *(f"{int(count):,}" for count in (len(table), reviews, strata.labels.sum())),
        )
        return table

    def _count(self) -> tuple[StratumTotals, int]:
        """The strata, with the labels of any time, and how many reviews there are to choose from."""
        strata, reviews, sampled_before = NO_STRATA, 0, False
        weighted = self._config.labels_are_weighted
        for rows in self._join.predictions():
            latest = rows.time.max(initial=NEVER, where=rows.time <= self._watermark)
            self._seen_before = max(self._seen_before, int(latest) + 1)
            known = rows.only(rows.labelled)
            strata = strata.plus(
                StratumTotals.of_labels(self._strata_of(known), known.truth != known.predicted, known.weight)
            )
            sampled_before |= weighted and bool((known.made_in(*self._period).weight > 1).any())
            if batch := self._candidates_in(rows):
                strata = strata.plus(StratumTotals.of_candidates(batch.stratum))
                reviews += len(batch.starts)
        if sampled_before:
            log.warning(
                "some of these predictions have weighted labels, which already stand for the rest. With a "
                "second sample, that time counts twice; start with --from where the last sample ended."
            )
        return strata, reviews

    def _draws_for(self, budget: int, strata: StratumTotals, rng: np.random.Generator) -> int:
        """Two models may draw the same id, so it takes more draws than reviews."""
        draws = budget
        for _ in range(_MOST_PASSES):
            draw = Draw(strata, allocate(strata, draws, self._config.label_space), rng)
            expected = sum(float(batch.chances(draw).sum()) for batch in self._candidates())
            draws = round(draws * budget / expected)
            if abs(expected - budget) <= _NEAR_ENOUGH * budget:
                break
        return draws

    def _strata_of(self, rows: Joined) -> Ints:
        return stratum_keys(self._parents[rows.series], rows.predicted, score_bins(rows.score), rows.proxy)

    def _candidates(self) -> Iterator[_Candidates]:
        return filter(None, map(self._candidates_in, self._join.predictions()))

    def _candidates_in(self, joined: Joined) -> _Candidates | None:
        rows = joined.only(~joined.labelled).made_in(*self._period)
        if not len(rows.time):
            return None
        if pc.starts_with(rows.ids, "\0").true_count:
            raise InputError(
                "a review needs its prediction's id, and some have none; name the column with --id"
            )
        by_time = np.lexsort((rows.time, rows.case))
        time = rows.time[by_time]
        is_first = changes(rows.case[by_time]) | (np.diff(time, prepend=time[0]) > self._wait)
        # Reviews are listed under one model wherever they can be, so that the file alone speaks for that one.
        rows = _taken(rows, by_time[np.lexsort((rows.series[by_time], is_first.cumsum()))])
        return _Candidates(rows, self._strata_of(rows), np.flatnonzero(is_first))

    def _chosen(self, batch: _Candidates, draw: Draw) -> pa.Table:
        taken = np.logical_or.reduceat(draw.take(batch.stratum), batch.starts)
        rows, space = _taken(batch.rows, batch.starts[taken]), self._config.label_space
        makers = [self._join.series[number].key for number in rows.series.tolist()]
        words = dict(enumerate(space.names)) | {
            index: spellings[0] for index, spellings in zip(space.listed, space.spellings, strict=True)
        }
        columns = [
            rows.ids.cast(pa.string()),
            pa.array([key.model for key in makers], pa.string()),
            pa.array([key.version for key in makers], pa.string()),
            pa.array(rows.time, pa.timestamp("ms", "UTC"), mask=np.full(len(makers), not self._join.timed)),
            pa.array(rows.score, mask=np.isnan(rows.score)),
            pa.array([words[index] for index in rows.predicted.tolist()], pa.string(), mask=rows.unanswered),
            pa.array(1 / batch.chances(draw)[taken]),
        ]
        return pa.table(columns, names=COLUMNS)


def _taken(rows: Joined, places: Ints) -> Joined:
    return Joined._make([rows.ids.take(places), *(column[places] for column in rows[1:])])
