"""The engine's state at one instant."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from monitor.config import TaskConfig
from monitor.engine.alerts.records import AlertsView
from monitor.engine.caveats import Caveat, CaveatKind
from monitor.engine.counts import keys
from monitor.engine.counts.activity import Activity
from monitor.engine.counts.history import History, Period, Rollups
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.series import Series
from monitor.engine.counts.store import ALL, LossHistory, Window
from monitor.engine.counts.tally import Tally
from monitor.engine.join.examples import NO_SAMPLE, Example, Sample
from monitor.engine.metrics.cohorts import read_blocks
from monitor.engine.metrics.curves import ExactByCurve
from monitor.engine.metrics.estimates import Estimate, Estimator
from monitor.engine.metrics.maturity import Maturity
from monitor.engine.metrics.strata import Agreement
from monitor.events import Stream
from monitor.units import FOREVER, MINUTE, NEVER, format_time

PERIOD = "period"
MAX_DETAILED = 100  # models, times their classes
_ONE_CLASS_EVIDENCE = 20  # labels, and predictions of other classes that have none
_UNMATCHED = {Stream.PREDICTIONS: Kind.UNLABELLED, Stream.LABELS: Kind.UNMATCHED_LABEL}


@dataclass(frozen=True)
class Snapshot:
    """Nothing in it changes, so any thread may read it, however far the engine has moved on."""

    config: TaskConfig
    watermark: int
    series: dict[int, Series]
    windows: Mapping[str, Window]
    waiting_counts: Tally
    folded: int
    alerts: AlertsView
    activity: Activity = field(default_factory=Activity)
    caveats: Sequence[Caveat] = ()
    doomed_history: Mapping[int, Period] = field(default_factory=dict)  # by step; see `describe_doomed`
    sample: Sample = NO_SAMPLE
    history: History | None = None  # None where events have no times
    arrivals: History | None = None  # the same by each outcome's own time
    label_ages: Rollups | None = None
    losses: LossHistory | None = None
    has_wait: bool = True  # a replay may have none
    retired: Mapping[int, Series] = field(default_factory=dict)  # only history still refers to these
    period: Period | None = None  # what the window `period` covers, if there is one
    weighted: bool = False  # whether any outcome may have a weight
    by_arrival: bool = False  # whether the deltas topic leaves out the predictions' times
    exact_figures: Mapping[Period | str, ExactByCurve] = field(default_factory=dict)  # for `all`, or a period

    @property
    def examples(self) -> Sequence[Example]:
        """A sample of the outcomes, wrong and right, newest first. Empty without `page.show_ids`."""
        return self.sample.examples

    @property
    def mistakes(self) -> Sequence[Example]:
        """The latest for each model, version and predicted class, newest first."""
        return self.sample.mistakes

    def with_period(self, start: int, stop: int) -> "Snapshot":
        """Adds the window `period`, as near to these bounds as history allows."""
        assert self.history is not None
        period = self.history.covered(start, stop)
        total = self.history.total(period)
        counted = np.unique(keys.series(total.keys)).tolist()
        series = self.series | {n: self.retired[n] for n in counted if n in self.retired}
        return replace(
            self, series=series, windows={**self.windows, PERIOD: Window(total)}, period=period
        ).on_one_scale()

    def span_of(self, window: str) -> Period:
        """The times that a window covers."""
        if window == PERIOD and self.period:
            return self.period
        rollup = self.windows[window].rollup
        return Period(rollup.start if rollup else NEVER, self.watermark + 1)

    def caveats_of(self, window: str, *kinds: CaveatKind) -> list[Caveat]:
        """A rolling window goes by the outcome's time, and a period by the prediction's."""
        span = self.span_of(window)
        if window == PERIOD:
            return self.caveats_in(span, *kinds)
        return [each for each in self.caveats if each.kind in kinds and each.outcomes.overlaps(span)]

    def caveats_in(self, period: Period, *kinds: CaveatKind) -> list[Caveat]:
        """Those that concern the predictions made in that time."""
        by_arrival = any(
            each.kind == CaveatKind.BY_ARRIVAL and each.outcomes.overlaps(period) for each in self.caveats
        )
        found = []
        for each in self.caveats:
            start, stop = each.predictions
            if by_arrival:  # the period may hold counts of both datings
                start, stop = min(start, each.outcomes.start), max(stop, each.outcomes.stop)
            if each.kind in kinds and period.overlaps(Period(start, stop)):
                found.append(each._replace(outcomes=Period(start, stop)))
        return found

    def complete_since(self, window: str) -> int:
        """The time from which the window misses no outcome, or NEVER if it misses none."""
        missing = self.caveats_of(window, CaveatKind.UNREAD, CaveatKind.LOST)
        return max([self.windows[window].since, *(each.outcomes.stop for each in missing)])

    @cached_property
    def maturity(self) -> Maturity:
        """How far the labelling of each time's predictions has come."""
        timed = self.history is not None and not self.by_arrival
        return Maturity(
            self.label_ages if timed else None,
            self.watermark,
            self.wait,
            self.config.join.unlabelled != "ignore",
        )

    @cached_property
    def estimates(self) -> dict[str, list[Estimate]]:
        """By window, for the busiest models. There are none where nothing tells what silence means."""
        mixed = [name for name in self.windows if self.caveats_in(self.span_of(name), CaveatKind.REWEIGHED)]
        return self._estimator.estimates(unweighted=mixed) if self._estimator else {}

    @cached_property
    def agreement(self) -> dict[str, list[Agreement]]:
        """By window, how often the proxies' labels are the true ones."""
        return self._estimator.agreement() if self._estimator else {}

    @cached_property
    def _estimator(self) -> Estimator | None:
        if self.by_arrival or self.only_true_class is not None:
            return None
        spans = {name: self.span_of(name) for name in self.windows}
        period = {PERIOD: spans.pop(PERIOD)} if PERIOD in spans else {}
        ever = self.windows[ALL].total
        busiest = self._busiest_lately()
        blocks = read_blocks(self.history, ever, busiest, spans, period, self.maturity.horizon)
        return Estimator(blocks, self.maturity, self.config) if blocks.cells and blocks.within else None

    @cached_property
    def only_true_class(self) -> int | None:
        """The class of every label so far, if it looks as though no other is ever reported."""
        if self.config.join.unlabelled != "ignore" or self.config.label_space.multilabel:
            return None
        ever = self.windows[ALL].total
        outcomes, unlabelled = ever.only(Kind.OUTCOME, Kind.COHORT), ever.only(Kind.UNLABELLED)
        truths = keys.truth(outcomes.keys)
        if not len(truths) or np.ptp(truths):
            return None
        others = unlabelled.counts[keys.predicted(unlabelled.keys) != truths[0]].sum()
        return int(truths[0]) if min(self.total(ever, Kind.LABELLED), others) >= _ONE_CLASS_EVIDENCE else None

    @property
    def most_detailed(self) -> int:
        """How many models have curves and estimates. More would slow scrapes, and nobody reads them."""
        return max(MAX_DETAILED // len(self.config.label_space.reported), 2)

    @property
    def wait(self) -> int:
        return self.config.join.wait if self.has_wait else FOREVER

    def on_one_scale(self) -> "Snapshot":
        """A window whose outcomes were weighed in two ways has its weights taken out."""
        mixed = [name for name in self.windows if self.caveats_of(name, CaveatKind.REWEIGHED)]
        windows = dict(self.windows)
        for name in mixed:
            windows[name] = replace(
                windows[name], total=windows[name].total.without(Kind.WEIGHT, Kind.SQUARE)
            )
        return replace(self, windows=windows) if mixed else self

    def may_count_in(self, series: Series, period: Period) -> bool:
        return series.first_seen < period.stop and series.last_seen + self.config.join.wait >= period.start

    def models(self, numbers: Iterable[int]) -> list[tuple[int, str, str]]:
        """The number, model and version of those series that are not segments, in name order."""
        named = sorted((self.series[number].key, number) for number in numbers)
        return [(number, key.model, key.version) for key, number in named if not key.segment]

    def busiest(self, tally: Tally, most: int) -> list[int]:
        """The models and versions with the highest counts."""
        totals = np.bincount(keys.series(tally.keys), tally.counts)
        numbers = [number for number, *_ in self.models(np.flatnonzero(totals).tolist())]
        return sorted(numbers, key=lambda number: -totals[number])[:most]

    def _busiest_lately(self) -> list[int]:
        """The busiest of the period, then of each window from the shortest on, as far as there is room."""
        found: dict[int, None] = {}
        for name in sorted(self.windows, key=lambda name: (name != PERIOD, -self.span_of(name).start)):
            if len(found) < self.most_detailed:
                made = self.windows[name].total.only(Kind.UNLABELLED, Kind.LABELLED, Kind.PREDICTION)
                found |= dict.fromkeys(self.busiest(made, self.most_detailed))
        return list(found)[: self.most_detailed]

    def unanswered(self, window: str) -> dict[int, int]:
        """By series, the predictions made in the window that named none of the task's classes."""
        other = self.config.label_space.other
        if other is None:
            return self._by_series(self.windows[window].total.only(Kind.UNANSWERED))
        made = self._made(window)
        is_other = keys.predicted(made.keys) == other
        return self._by_series(Tally(made.keys[is_other], made.counts[is_other]))

    def predictions(self, window: str) -> dict[int, int]:
        """By series, all that were made in the window, but for duplicates."""
        return self._by_series(self._made(window))

    def _made(self, window: str) -> Tally:
        kinds = [Kind.PREDICTION] if window == PERIOD else [Kind.UNLABELLED, Kind.LABELLED]
        return self.windows[window].total.only(*kinds)

    def _by_series(self, tally: Tally) -> dict[int, int]:
        first = keys.predicted(tally.keys) >> self.config.label_space.group_bits == 0
        counts = np.bincount(keys.series(tally.keys)[first], tally.counts[first])
        return {number: int(counts[number]) for number in np.flatnonzero(counts).tolist()}

    def waiting(self, stream: Stream) -> int:
        return self.total(self.waiting_counts, _UNMATCHED[stream])

    def unmatched(self, stream: Stream) -> int:
        """Events with no partner since the state was created, waiting or expired."""
        return self.total(self.windows[ALL].total, _UNMATCHED[stream])

    def expired(self, stream: Stream) -> int:
        return self.unmatched(stream) - self.waiting(stream)

    def total(self, tally: Tally, kind: Kind) -> int:
        """Sums over models, without the segments and class groups that would count an event again."""
        counted = tally.only(kind)
        first = keys.predicted(counted.keys) >> self.config.label_space.group_bits == 0
        if segments := [number for number, series in self.series.items() if series.key.segment]:
            first &= ~np.isin(keys.series(counted.keys), segments)
        return int(counted.counts[first].sum())


def describe_doomed(doomed: Mapping[int, Period]) -> str:
    parts = [
        f"by the {'minute' if step == MINUTE else 'hour'} from {format_time(start)} to {format_time(stop)}"
        for step, (start, stop) in doomed.items()
    ]
    return (
        f"`history` is shorter than it was. An hour after the service has caught up, it deletes the counts "
        f"{' and '.join(parts)}. To keep them, undo the edit and start again before then."
    )
