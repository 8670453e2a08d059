"""The engine, run to its end over a finite set of events."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from monitor.config import TaskConfig
from monitor.engine.arrays import NO_INTS
from monitor.engine.checkpoint import StateFolder
from monitor.engine.counts.history import Period
from monitor.engine.counts.store import ALL
from monitor.engine.engine import Engine
from monitor.engine.join.offline import OfflineJoin, Outcomes, Step
from monitor.engine.join.score_order import ScoreSorter
from monitor.engine.limits import ENGINE_LIMITS, EngineLimits
from monitor.engine.metrics.curves import ExactByCurve, ExactFigures
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.events import Lost, Stream
from monitor.units import FOREVER, MINUTE, format_time, round_down, round_up

log = logging.getLogger(__name__)

_NOTABLE_SHARE = 0.02  # of the time in which rules were held


class Replay:
    """The engine, on a scratch folder, behind a join that takes events in any order."""

    def __init__(self, config: TaskConfig, limits: EngineLimits = ENGINE_LIMITS) -> None:
        # A replay joins the events itself, whatever the service reads.
        config = config.model_copy(update={"join": config.join.model_copy(update={"deltas_topic": None})})
        self._config, self._scratch = config, TemporaryDirectory(prefix="monitor-replay-")
        endless = config.history.model_copy(update={"by_minute": FOREVER})
        self._engine = Engine(
            config.model_copy(update={"history": endless}), StateFolder(Path(self._scratch.name)), limits
        )
        self.join = OfflineJoin(config, self._engine.series, self._engine.folder.path / "rows", limits)
        self._limits, self._parents = limits, NO_INTS
        self.add, self.note_unusable = self.join.add, self._engine.note_unusable

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.join.close()
        self._engine.folder.close()
        self._scratch.cleanup()

    @property
    def latest(self) -> int:
        return self.join.latest

    def note_deleted(self, before: int) -> None:
        """The source has lost records from before this time."""
        self._engine.note_read_from(before)
        log.warning(
            "Kafka has deleted records from before %s, so outcomes before %s may be missing",
            format_time(before),
            format_time(before + self._config.join.lead_in),
        )

    def keep_mistakes_of(self, period: Period) -> None:
        """Before `finish`: the period that will be reported, which history widens to whole minutes."""
        if self._engine.sampler:
            self._engine.sampler.period = Period(
                round_down(period.start, MINUTE), round_up(period.stop, MINUTE)
            )

    def note_lost(self, lost: Iterable[Lost]) -> None:
        """Before `finish`: the rejected events, at their own times, so that the rules allow for them."""
        self._engine.alerting.completeness.losses.foresee()
        self._engine.note_lost(lost)

    @property
    def paused(self) -> bool:
        """After `finish`: whether pauses in the labels held the rules for a notable share of the time."""
        return self._engine.paused_share() > _NOTABLE_SHARE

    def with_strays(self, snapshot: Snapshot) -> Snapshot:
        """After `finish`: its snapshot, with what lay after the watermark in the window `all`."""
        self._engine.counts.add_to_all(self.join.strays, self._engine.series.parents())
        return replace(snapshot, windows={**snapshot.windows, ALL: self._engine.counts.window(ALL)})

    def with_exact_period(self, snapshot: Snapshot) -> Snapshot:
        """After `finish`: a snapshot that has a period, with that period's exact figures."""
        assert snapshot.period and snapshot.history
        if not self._config.label_space.paired:
            return snapshot
        scores, settled_before = self._sorter(PERIOD), snapshot.history.scores.settled_before
        for batch in self.join.outcomes():
            settled = batch.only(batch.labelled | (batch.time < settled_before))
            self._sort(scores, settled.made_in(*snapshot.period))
        return replace(
            snapshot, exact_figures={**snapshot.exact_figures, snapshot.period: _exact_figures(scores)}
        )

    def _take(self, step: Step) -> None:
        """A long step in which an alert fires or resolves is taken again in halves, to find when it did."""
        engine, incidents = self._engine, self._engine.alerting.incidents
        savepoint, transitions = engine.savepoint() if step.divisible else None, incidents.transitions
        engine.apply(step.deltas, [(Stream.LABELS, step.label_times)], step.stop - 1)
        if savepoint and incidents.transitions != transitions:
            savepoint.roll_back()
            for half in step.halves():
                self._take(half)

    def _sorter(self, window: str) -> ScoreSorter:
        return ScoreSorter(self._engine.folder.path / f"scores of {window}", self._limits)

    def _sort(self, scores: ScoreSorter, outcomes: Outcomes) -> None:
        scores.add(self._parents[outcomes.series], outcomes.truth, outcomes.score, outcomes.weight)

    def finish(
        self, watermark: int, on_progress: Callable[[float], None] = lambda _: None, *, strays: bool = False
    ) -> Snapshot:
        """`strays` says that `with_strays` will follow."""
        engine, scores = self._engine, self._sorter(ALL)
        self._parents = engine.series.parents()  # before any series retires
        self.join.counted_until = FOREVER if strays and self._config.join.settle == "on_label" else watermark

        def sort(outcomes: Outcomes) -> None:
            if self._config.label_space.paired:
                self._sort(scores, outcomes.only(outcomes.settled_at <= self.join.counted_until))

        for step in self.join.steps(watermark, engine.counts, on_progress, sort):
            self._take(step)
        engine.finish()
        if engine.sampler:
            self.join.fill(engine.sampler, watermark, engine.incident_periods())
        snapshot, delays = engine.snapshot(), self.join.activity
        activity = replace(snapshot.activity, delay_counts=delays.delay_counts, delay_sum=delays.delay_sum)
        held = self.paused or bool(snapshot.alerts.feed_holds)
        return replace(
            snapshot,
            config=self._config,
            has_wait=self._config.join.needs_wait,
            activity=activity,
            exact_figures={ALL: _exact_figures(scores)},
            alerts=replace(snapshot.alerts, held=held),
        )


def _exact_figures(scores: ScoreSorter) -> ExactByCurve:
    found: defaultdict[tuple[int, int], ExactFigures] = defaultdict(ExactFigures)
    for ties in scores.ties():
        found[ties.curve].add(ties.score, ties.positive, ties.negative, ties.outcomes)
    return dict(found)
