"""What rules test: each cohort's counts so far, corrected for the labels that it has yet to get.

A cohort is the predictions of one slot of time. Its outcomes are thinned until each kind that a metric
compares is labelled as often as the rarest, so what is left is a fair sample of the cohort. That allows for
mistakes that are labelled later than right answers, and for reviewers who favour flagged cases. Where
silence is a label, the reports so far are projected instead, and count for as many trials as they are worth.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from monitor.config import TaskConfig
from monitor.config.model import Join
from monitor.engine.alerts import settings
from monitor.engine.alerts.targets import columns_of
from monitor.engine.counts.history import Cohorts, History
from monitor.engine.counts.store import CountStore, age_class
from monitor.engine.metrics.confusion import Counts
from monitor.engine.metrics.maturity import Maturity
from monitor.engine.metrics.pace import SETTLED, Pace
from monitor.engine.metrics.timeline import Column, Scope, read_columns
from monitor.events import Floats, Ints, Mask
from monitor.units import FOREVER, MINUTE, round_down

_SIDES = ((Column.TP, Column.FP), (Column.TN, Column.FN))  # right and wrong, of the flagged and of the rest
_TINY = 1e-9


class Grid(Protocol):
    """Consecutive slots, and the same as runs of one step, which is how history is read."""

    @property
    def starts(self) -> Ints: ...
    @property
    def stops(self) -> Ints: ...
    @property
    def spans(self) -> Sequence[tuple[int, int, int]]: ...


class Evidence:
    """The store's counts as they stand. Make a new one when they change.

    `heard` has the times of the latest label of the quietest source and of the busiest. In a backlog, those
    may be far past the watermark. Where another system does the join, outcomes are at their own time, and
    are taken as they are.
    """

    def __init__(
        self,
        config: TaskConfig,
        counts: CountStore,
        pace: Pace | None,
        heard: tuple[int, int],
        least_delays: Mapping[int, int],
    ) -> None:
        self.history, self.pace, self._join = counts.evidence(), pace, config.join
        self._ages, self._least_delays = counts.label_ages(), least_delays
        self._labels_are_weighted = config.labels_are_weighted
        self.silence_is_a_label = config.join.unlabelled != "ignore"
        quietest, busiest = heard
        self.as_of = max(self.history.watermark, busiest)
        self._corrects = not counts.by_arrival
        # How old a cohort must be before it is used.
        self.held = config.join.wait if self._corrects and config.join.settle == "after_wait" else 0
        if self.silence_is_a_label:  # a pause cannot be told from a feed that has died, so time stands still
            self.as_of = quietest
            if pace and pace.spans_wait:
                self.held = min(settings.SOURCES_APART * (busiest - quietest), config.join.wait)

    @property
    def earliest(self) -> int:
        """No cohort is older."""
        return min(self.history.counts.hours.block_starts(), default=FOREVER)

    @property
    def usable_until(self) -> int:
        """Later cohorts are left out."""
        if self.silence_is_a_label or self.held:
            return round_down(self.as_of + 1 - self.held, MINUTE)
        return FOREVER

    def delay(self, share: float) -> int:
        """The age, in whole minutes, by which this share of a cohort's labels can be used."""
        return round_down(max(self.pace.delay(share) if self.pace else 0, self.held), MINUTE)

    def usual_delay(self, series: int) -> int:
        """The task's median, unless even the first labels of this series come later."""
        return max(self.delay(0.5), self._least_delays.get(series, 0))

    @cached_property
    def maturity(self) -> Maturity:
        ages = self._ages if self.pace else None
        return Maturity(ages, self.as_of, longest_delay(self._join), self.silence_is_a_label, self.pace)

    def read(
        self, grid: Grid, scopes: Sequence[Scope], metrics: Sequence[str], lean: Ints | int = 0
    ) -> Floats:
        """As `read_columns`, with one metric for each scope. Counts may be fractional.

        Where the correction is in doubt, `lean` settles that for the model (+1) or against it (-1).
        """
        counts = _read(self.history, grid, scopes)
        lean = np.broadcast_to(lean, len(scopes))
        needs_labels = np.array([metric != "flag_rate" for metric in metrics])
        some = np.flatnonzero(needs_labels & (self.silence_is_a_label or _partly_labelled(counts))).tolist()
        if self._corrects and some:
            compared = np.array([np.isin(list(Column), columns_of(metrics[n])) for n in some]).T
            own = [scopes[n] for n in some]
            counts[..., some] = self._corrected(counts[..., some], grid, own, compared, lean[some])
        counts[grid.stops > self.usable_until] *= ~needs_labels
        return counts

    def labelled(self, grid: Grid, scope: Scope, used: Mask, tested: Counts) -> Counts | None:
        """The plain outcomes of the `used` slots, unless they are those that were `tested`."""
        cells = _read(self.history, grid, [scope])[used, Column.TP : len(Column), 0].sum(axis=0)
        counts = Counts(*cells.clip(0).round().astype(int).tolist())
        return None if counts == tested else counts

    def _corrected(
        self, counts: Floats, grid: Grid, scopes: Sequence[Scope], compared: Mask, lean: Ints
    ) -> Floats:
        """`compared` says, by `Column` and scope, which outcomes its metric is made of."""
        times, classes = grid.stops - 1, np.array([scope.class_index for scope in scopes])
        if self.silence_is_a_label:
            with_implied = _read(_with_implied(self.history), grid, scopes)
            counts, worth = self._projected(counts, with_implied, times, classes, lean)
            worth = np.where(compared, worth, np.inf).min(axis=1, keepdims=True)
            trials = (counts.reshape(len(counts), -1, *compared.shape) * compared).sum(axis=2)
            has_trials = (trials > 0).all(axis=1, keepdims=True)
            factors = (worth * has_trials).repeat(len(Column), axis=1)
        else:
            shares = self._labelled_shares(counts, times, classes, lean) + _TINY**2
            rarest = np.where(compared, shares, np.inf).min(axis=1, keepdims=True)
            factors = rarest / shares
        corrected: Floats = counts * np.tile(factors, (counts.shape[1] // len(Column), 1))
        return corrected

    def _labelled_shares(self, counts: Floats, times: Ints, classes: Ints, lean: Ints) -> Floats:
        """By slot, `Column` and scope, the share of such cases that have a label."""
        shares = np.ones((len(counts), len(Column), len(classes)))
        scatter = settings.SCATTER_DOUBT * self.maturity.scatter(times)[:, None]
        expected, totals = self.maturity.share(times)[:, None] + _TINY, counts.sum(axis=0)
        # If unflagged cases are labelled only when missed, how often is the very thing to be measured.
        by_side = totals[Column.TN] > settings.REVIEWED_SHARE * (totals[Column.TN] + totals[Column.FN])
        by_side &= not self._labels_are_weighted  # then the weights say how cases were chosen
        doubt = settings.LAG_DOUBT if self.maturity.tail < SETTLED else 1  # a young fit may be wholly wrong
        log_lags = self._by_side(np.log(self.maturity.lags(times)), classes)
        for (right, wrong), made, readings in zip(_SIDES, _made_by_side(counts), log_lags, strict=True):
            log_lag = np.choose(
                lean + 1, [readings.min(axis=0), readings[:2].max(axis=0), readings.max(axis=0)]
            )
            lag = np.exp(log_lag + lean * (doubt * np.abs(log_lag) + scatter))
            labelled = counts[:, right] + counts[:, wrong]
            covered = expected * np.where(by_side, _coverage(labelled, made * expected), 1)
            rate = totals[wrong] / (totals[wrong] + (counts[:, right] * lag).sum(axis=0) + _TINY)
            shares[:, right] = covered / (1 - rate + rate * lag)
            shares[:, wrong] = shares[:, right] * lag
        return shares

    def _projected(
        self, labelled: Floats, with_implied: Floats, times: Ints, classes: Ints, lean: Ints
    ) -> tuple[Floats, Floats]:
        """The counts as they will settle, and by slot, `Column` and scope what each of those is worth."""
        by_layer = (len(labelled), -1, len(Column), len(classes))
        labelled, settled = labelled.reshape(by_layer), with_implied.reshape(by_layer).copy()
        implied = (settled - labelled).sum(axis=0)[0]
        worth = np.ones_like(labelled[:, 0])
        table = self.maturity.by_class(times)
        scatter = settings.SCATTER_DOUBT * self.maturity.scatter(times)[:, None]
        sides = zip(_SIDES, _made_by_side(labelled[:, 0]), self._by_side(table, classes), strict=True)
        for side, made, arrived in sides:
            silent = implied[list(side)]
            arrived = np.where(silent.any(axis=0), arrived, 1).clip(_TINY)
            silent = silent / (silent.sum(axis=0) + _TINY)
            # A report that is yet to come takes a case from where silence has put it.
            for own, other, favour in ((0, 1, lean), (1, 0, -lean)):
                come, reports = arrived[own], labelled[:, :, side[own]]
                doubt = np.minimum(settings.PACE_DOUBT * (1 - come) + scatter * (come < 1), 1)
                moved = reports * (((1 + favour * doubt) / come - 1) * silent[other])[:, None]
                settled[:, :, side[own]] += moved
                settled[:, :, side[other]] -= moved
                rate = (reports[:, 0].sum(axis=0) / ((made * come).sum(axis=0) + 1)).clip(0, 1 - 1e-3)
                useful = come / (1 + (doubt / settings.USEFUL_DOUBT) ** 2)
                left = useful * (1 - rate) / (1 - rate * come)
                for column, value in ((side[own], useful), (side[other], left)):
                    worth[:, column] = np.minimum(worth[:, column], 1 + silent[other] * (value - 1))
        return settled.reshape(with_implied.shape), worth

    def _by_side(self, table: Floats, classes: Ints) -> tuple[Floats, Floats]:
        """From a last axis of predicted classes, to one of scopes: for the flagged, and for the rest."""
        own = table.take(age_class(classes), axis=-1, mode="clip")
        if self.history.label_space.paired:
            return own, table.take(age_class(classes ^ 1), axis=-1, mode="clip")
        return own, np.broadcast_to(table.mean(axis=-1, keepdims=True), own.shape)


def longest_delay(join: Join) -> int:
    """A replay may have no `wait`, and its labels may then be of any age."""
    return join.wait if join.needs_wait else FOREVER


def _read(history: History, grid: Grid, scopes: Sequence[Scope]) -> Floats:
    distinct = {scope: n for n, scope in enumerate(dict.fromkeys(scopes))}
    counts = read_columns(history, list(distinct), grid.spans, grid.starts)
    return counts[..., [distinct[scope] for scope in scopes]]


def _with_implied(history: History) -> History:
    assert isinstance(history.counts, Cohorts)
    return replace(history, counts=history.counts._replace(settled_before=FOREVER))


def _partly_labelled(counts: Floats) -> Mask:
    """By scope: whether some of its predictions have a label, and some have none."""
    labelled = counts[:, Column.TP : len(Column)].sum(axis=1)
    partly: Mask = (labelled < counts[:, Column.PREDICTIONS]).any(axis=0) & labelled.any(axis=0)
    return partly


def _made_by_side(counts: Floats) -> tuple[Floats, Floats]:
    return counts[:, Column.FLAGS], counts[:, Column.PREDICTIONS] - counts[:, Column.FLAGS]


def _coverage(labelled: Floats, expected: Floats) -> Floats:
    """By slot and scope, the labels for each one expected, over a run of slots that has enough of them."""
    runs = ((labelled.cumsum(axis=0) - labelled) // settings.COVERAGE_LABELS).astype(np.int64)
    runs = (np.diff(runs, axis=0, prepend=0) > 0).cumsum(axis=0) + len(runs) * np.arange(runs.shape[1])
    come, due = (np.bincount(runs.ravel(), each.ravel())[runs] for each in (labelled, expected))
    return np.where(due > 0, come / np.maximum(due, _TINY**2), 1)
