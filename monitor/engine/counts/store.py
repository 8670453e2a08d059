"""The store of counts: the rolling windows, the window `all`, the events that wait, history and losses."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from monitor.config import TaskConfig
from monitor.engine.counts import keys
from monitor.engine.counts.history import Cohorts, History, Period, Rollups
from monitor.engine.counts.keys import WITH_OUTCOMES, Kind
from monitor.engine.counts.rollup import Blob, Rollup
from monitor.engine.counts.tally import NO_DELTAS, Deltas, Tally
from monitor.engine.limits import ENGINE_LIMITS, EngineLimits
from monitor.events import Ints, Lost, Stream
from monitor.scores import BAND_OF_BIN
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, SECOND, round_down, round_up

ALL, WAITING = "all", "waiting"
SLOTS = 60
# Each of these is kept by the minute and by the hour. Only the first dates an outcome by its own time.
COUNTS = ("minutes", "hours")
COHORTS, SCORES = ("cohorts by minute", "cohorts by hour"), ("scores by minute", "scores by hour")
AGES = ("ages by minute", "ages by hour")
# What rules test: cohorts without scores. A replay fills this and AGES in the order in which labels came.
EVIDENCE = ("evidence by minute", "evidence by hour")
HISTORY = (*COUNTS, *COHORTS, *SCORES, *EVIDENCE)
LOSSES = ("losses by minute", "losses by hour")
ALERTS_NEED = {MINUTE: 4 * DAY, HOUR: 35 * DAY}  # of counts by each step, however short `history` is
AGE_CLASSES = 32  # predicted classes whose labels are timed apart; the later ones are timed together
_WAITING_SLOT_LENGTHS = (SECOND, 5 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 30 * DAY)
_MAX_WAITING_SLOTS = 300

LossCause = tuple[Stream, str]  # a `Reason`, or the cause of a gap


@dataclass(frozen=True, slots=True)
class Window:
    """Counts by key over some span of time. A rolling window also has them by slot, in `rollup`."""

    total: Tally
    since: int = NEVER
    rollup: Rollup | None = None


class LossHistory(NamedTuple):
    """The counts of LOST and UNUSABLE, which may be dated after the watermark. It never changes."""

    causes: tuple[LossCause, ...]  # by the number in a key
    minutes: Rollup
    hours: Rollup

    def by_cause(self, start: int, by_minute: int) -> dict[LossCause, Deltas]:
        """In time order: by the hour from `start`, and by the minute from `by_minute`, a whole hour."""
        pieces = [*self.hours.query(start, by_minute), *self.minutes.query(by_minute, FOREVER)]
        lost = Deltas.concat(pieces).only(Kind.LOST).netted()
        numbers = keys.truth(lost.key)
        return {self.causes[number]: lost[numbers == number] for number in np.unique(numbers).tolist()}

    def unusable(self, period: Period) -> Tally:
        return Tally.sum(
            piece.only(Kind.UNUSABLE) for piece in Rollups(self.minutes, self.hours).query(*period)
        )


class CountStore:
    """Every count lives in a `Rollup` of this store, and comes in through `add` or `add_lost`.

    Windows keep a running total beside their slots. What `window`, `history` and `losses` give never
    changes, and counts everything added so far. A rolling window is stored under its length, so it may be
    renamed.
    """

    def __init__(
        self,
        config: TaskConfig,
        watermark: int,
        stored: Mapping[str, Any],
        blob: Callable[[str], Blob],
        limits: EngineLimits = ENGINE_LIMITS,
    ) -> None:
        self.watermark, self._segmented = watermark, bool(config.segments)
        self._space, self._join, self._limits = config.label_space, config.join, limits
        self.weighted: bool = stored.get("weighted", False) or config.weighted  # whether any count may be
        self.by_arrival: bool = stored.get("by_arrival", False)  # a join elsewhere gives no prediction times
        self._earliest: int = stored.get("earliest", FOREVER)
        self._loss_causes = [(Stream(stream), reason) for stream, reason in stored.get("loss_causes", ())]
        blank = {
            name: replace(each, block_cells=limits.block_cells)
            for name, each in blank_rollups(config).items()
        }
        saved = stored.get("rollups", {})
        self._shorter: dict[str, Rollup] = {}  # what history is to shrink to
        self._unscored_before: dict[str, int] = dict(stored.get("unscored_before", {}))  # by window
        kept = {
            name: self._restored(name, blank.get(name) or Rollup(int(name), SLOTS), each, blob)
            for name, each in saved.items()
        }
        self._rollups = {name: kept.get(name, rollup) for name, rollup in blank.items()}
        if watermark != NEVER:
            donors = [rollup for name, rollup in kept.items() if name.isdigit()]
            for name in blank.keys() - kept.keys() - {WAITING}:
                self._rollups[name] = self._new_window(blank[name], donors)
        self._totals = {
            name: Tally.sum(rollup.query(NEVER, FOREVER))
            for name, rollup in self._rollups.items()
            if name not in (*HISTORY, *AGES, *LOSSES)
        }
        self.resolution = math.gcd(*(rollup.resolution for rollup in self._rollups.values()))
        self._buffer: list[Deltas] = []
        self._new: dict[tuple[str, str], list[Deltas]] = {AGES: [], EVIDENCE: []}
        self._buffered = 0

    def advance(self, watermark: int) -> None:
        self.watermark = watermark

    def add(self, deltas: Deltas, parents: Ints, upgraded_at: int = NEVER) -> Deltas:
        """Count deltas, none after the watermark. Gives what they add to the evidence, in time order.

        Until `upgraded_at` the evidence has outcomes at their own time, and no cohort may be mixed in. Those
        that settled after `wait` are the exception, since the upgrade could tell their cohorts.
        """
        deltas = deltas.netted(self.resolution)
        known = deltas.rekeyed(deltas.key & ~keys.EVIDENCE_ONLY)
        since = NEVER if self._join.settle == "after_wait" else round_down(upgraded_at, MINUTE)
        evidence = self._with_totals(_evidence(known[known.time >= since]), parents).netted(MINUTE)
        self._new[AGES].append(_ages(known))
        self._new[EVIDENCE].append(evidence)
        deltas = _without_ages(deltas[deltas.key < keys.EVIDENCE_ONLY])
        self._earliest = int(deltas.time.min(initial=self._earliest))
        if self._segmented:
            deltas = self._with_totals(deltas, parents).netted(self.resolution)
        self._buffer.append(deltas)
        self._buffered += len(known)
        if self._buffered > self._limits.buffered_deltas:
            self._flush()
        return evidence

    def add_lost(self, lost: Lost) -> None:
        cause = (lost.stream, str(lost.reason))
        if cause not in self._loss_causes:
            self._loss_causes.append(cause)
        key = keys.pack(Kind.LOST, np.zeros_like(lost.time), truth=self._loss_causes.index(cause))
        deltas = Deltas(lost.time, key, lost.events).netted(MINUTE)
        for name in LOSSES:
            self._add_to(name, deltas)

    def add_unusable(self, time: Ints, series: Ints, parents: Ints) -> None:
        deltas = self._with_totals(Deltas.each(time, keys.pack(Kind.UNUSABLE, series), 1), parents)
        for name in LOSSES:
            self._add_to(name, deltas.netted(MINUTE))

    def losses(self) -> LossHistory:
        minutes, hours = (self._rollups[name] for name in LOSSES)
        return LossHistory(tuple(self._loss_causes), minutes, hours)

    def window(self, length: int | str) -> Window:
        self._flush()
        rollup = self._rollups[str(length)]
        return Window(
            self._totals[str(length)].at_least_zero(), rollup.since, None if length == ALL else rollup
        )

    def history(self) -> History:
        self._flush()
        return self._history()

    def arrivals(self) -> History:
        """As `history`, but `counts` has each outcome at its own time."""
        return replace(self.history(), counts=self._pair(COUNTS))

    def evidence(self) -> History:
        """As `history`, but `counts` is far smaller, and takes no label for granted that has yet to come."""
        self._flush_evidence()
        return replace(self._history(), counts=Cohorts(self._pair(EVIDENCE), NEVER, banded=False))

    def label_ages(self) -> Rollups:
        """For the whole task, by prediction time: how many were made, and how late their labels came."""
        self._flush_evidence()
        return self._pair(AGES)

    def coarsened(self, time: Ints, watermark: int) -> Ints:
        """Times rounded down as far as they can be without changing any count at this watermark."""
        fine = [rollup.advance(watermark).start for rollup in self._rollups.values() if rollup.splits_minutes]
        rounded, recent = time // MINUTE * MINUTE, np.flatnonzero(time >= min(fine, default=FOREVER))
        rounded[recent] = time[recent] // self.resolution * self.resolution
        return rounded

    def move_series(self, mapping: Ints) -> None:
        """In the window `all`. The rolling windows must have drained, and history keeps the old numbers."""
        self._flush()
        moves = self._totals[ALL].moved(mapping) + -self._totals[ALL]
        self._add_to(ALL, Deltas(np.zeros(len(moves), np.int64), moves.keys, moves.counts))

    def add_to_all(self, deltas: Deltas, parents: Ints) -> None:
        """Count deltas in the window `all` alone, whatever their times."""
        self._add_to(ALL, _for_all(self._with_totals(_without_ages(deltas), parents)).netted(DAY))

    def add_to_cohorts(self, deltas: Deltas, parents: Ints) -> None:
        """Count by prediction time alone what the other rollups have already."""
        deltas = self._with_totals(deltas, parents).netted(MINUTE)
        for name, part in _by_prediction_time(deltas, NO_DELTAS).items():
            self._add_to(name, part)
        self._new[EVIDENCE].append(_evidence(deltas[keys.family(deltas.key) >= Kind.COHORT]))
        self._add_to(ALL, banded(deltas[keys.family(deltas.key) >= Kind.COHORT]))

    def add_waiting(self, deltas: Deltas, parents: Ints) -> None:
        """Count the events with no partner among deltas that the other rollups have already."""
        self._add_to(WAITING, _unmatched(self._with_totals(deltas, parents)).netted())

    @property
    def doomed(self) -> dict[int, Period]:
        """By step, the history that `shorten_history` would delete."""
        names = {
            step: name for step, name in zip((MINUTE, HOUR), SCORES, strict=True) if name in self._shorter
        }
        return {
            step: Period(
                max(self._rollups[name].start, self._earliest),
                self._shorter[name].advance(self.watermark).start,
            )
            for step, name in names.items()
        }

    def shorten_history(self) -> None:
        """Until this is called, history stays as long as it was when the state was written."""
        for name, shorter in self._shorter.items():
            self._rollups[name] = replace(self._rollups[name], length=shorter.length, size=shorter.size)
        self._shorter = {}

    def history_start(self) -> int:
        return min(self._rollups[name].advance(self.watermark).start for name in (*COUNTS, *COHORTS))

    def cut_history(self, before: int) -> None:
        for name in HISTORY:
            self._rollups[name] = self._rollups[name].starting_at(before)

    def stored(self) -> dict[str, Any]:
        self._flush()
        return {
            "earliest": self._earliest,
            "weighted": self.weighted,
            "by_arrival": self.by_arrival,
            "loss_causes": self._loss_causes,
            "unscored_before": {
                name: at for name, at in self._unscored_before.items() if name in self._rollups
            },
            "rollups": {n: rollup.stored() for n, rollup in self._rollups.items()},
        }

    def _restored(
        self, name: str, blank: Rollup, stored: dict[str, Any], blob: Callable[[str], Blob]
    ) -> Rollup:
        rollup = blank.restored(stored, blob)
        if name in HISTORY and blank.advance(self.watermark).start > max(rollup.start, self._earliest):
            self._shorter[name] = blank
            longer = Rollup.spanning(self.watermark - rollup.start, blank.resolution)
            rollup = replace(rollup, length=longer.length, size=longer.size)
        return rollup.advance(self.watermark)

    def _new_window(self, blank: Rollup, stored: list[Rollup]) -> Rollup:
        """Filled from a stored window whose slots fit in its own, and with older outcomes from history."""
        window, history = blank.advance(self.watermark), self._history()
        fitting = (each for each in stored if blank.length % each.length == 0)
        donor = min(fitting, key=lambda each: each.start, default=None)
        by_donor = window.starting_at(donor.start).start if donor else self.watermark + 1
        pieces, start = [], by_donor
        if blank.length >= SLOTS * MINUTE and window.start < by_donor:
            by_donor = by_donor if by_donor % MINUTE == 0 else self.watermark + 1
            start = min(by_donor, min(rollup.start for rollup in history.scores.stored))
            pieces += [
                piece.only(*WITH_OUTCOMES) for piece in self._pair(COUNTS).finest(window.start, by_donor)
            ]
            self._unscored_before[str(blank.length)] = by_donor
        window = window.starting_at(start)
        for piece in chain(pieces, donor.query(by_donor, FOREVER) if donor else ()):
            window = window.add(piece)
        return replace(window, since=window.start if start > blank.advance(self.watermark).start else NEVER)

    def _flush(self) -> None:
        """Many small additions cost little more than one, as long as nothing is read between them."""
        self._flush_evidence()
        for name, rollup in self._rollups.items():
            self._rollups[name] = moved = rollup.advance(self.watermark)
            if name in self._totals and moved is not rollup:
                self._totals[name] += -Tally.sum(rollup.query(rollup.start, moved.start))
        deltas = Deltas.concat(self._buffer)
        deltas = deltas.netted(self.resolution) if len(self._buffer) > 1 else deltas
        self._buffer, self._buffered = [], 0
        if not deltas:
            return
        summary = _summarized(deltas)
        parts = {
            ALL: _for_all(replace(deltas, time=np.zeros_like(deltas.time))),
            WAITING: _unmatched(deltas),
            **dict.fromkeys(COUNTS, summary),
            **_by_prediction_time(deltas, summary.only(Kind.PREDICTION)),
        }
        rolling = deltas[keys.family(deltas.key) < Kind.COHORT]
        for name in self._rollups:
            if name not in (*AGES, *EVIDENCE, *LOSSES):
                self._add_to(name, parts.get(name, rolling))

    def _flush_evidence(self) -> None:
        for names, pieces in self._new.items():
            deltas = Deltas.concat(pieces).netted(MINUTE)
            pieces.clear()
            for name in names:
                self._rollups[name] = self._rollups[name].advance(self.watermark)
                self._add_to(name, deltas)

    def _pair(self, names: tuple[str, str]) -> Rollups:
        return Rollups(*(self._rollups[name] for name in names))

    def _history(self) -> History:
        settled_before = NEVER
        if self._join.unlabelled != "ignore":
            settled_before = round_down(self.watermark + 1 - self._join.wait, MINUTE)
            if round_down(settled_before, HOUR) < self._pair(SCORES).minutes.start:
                settled_before = round_down(settled_before, HOUR)
        counts = Cohorts(self._pair(COHORTS), settled_before, banded=True)
        scores = Cohorts(self._pair(SCORES), settled_before, banded=False)
        return History(counts, scores, self._earliest, self.watermark, self._space, self.weighted)

    def _with_totals(self, deltas: Deltas, parents: Ints) -> Deltas:
        """Count each segment's deltas for its model too. Only the model keeps score bins, to save memory."""
        if not self._segmented:
            return deltas
        series = keys.series(deltas.key)
        parts = deltas[parents[series] != series]  # rows from before the first segment field name their total
        totals = deltas.rekeyed(keys.with_series(deltas.key, parents))
        return Deltas.concat([totals, parts.rekeyed(keys.without_bin(parts.key))])

    def _add_to(self, name: str, deltas: Deltas) -> None:
        rollup = self._rollups[name]
        deltas = deltas[int(deltas.time.searchsorted(rollup.start)) :]
        older = int(deltas.time.searchsorted(self._unscored_before.get(name, NEVER)))
        if older:  # that part came from history, which has only outcomes, and no scores
            outcomes = deltas[:older].only(*WITH_OUTCOMES)
            deltas = Deltas.concat([outcomes.rekeyed(keys.without_bin(outcomes.key)), deltas[older:]])
        if deltas:
            self._rollups[name] = rollup.add(deltas)
            if name in self._totals:
                self._totals[name] += Tally.of(deltas.key, deltas.count)


def blank_rollups(config: TaskConfig) -> dict[str, Rollup]:
    # Labels take up to `wait` to come, and their pace is fitted to the cohorts before those.
    maturing = {MINUTE: DAY, HOUR: config.join.wait + ALERTS_NEED[HOUR]}
    spans = {MINUTE: config.history.by_minute, HOUR: max(config.history.by_hour, config.history.by_minute)}
    if "by_hour" not in config.history.model_fields_set:  # or a long `wait` would leave no period mature
        spans[HOUR] = max(spans[HOUR], maturing[HOUR])
    rollups = {str(length): Rollup(length, SLOTS) for length in config.window_lengths.values()}
    rollups[ALL] = Rollup.spanning(FOREVER, round_up(FOREVER, DAY))  # whole days keep the resolution coarse
    # An event's other side may be dated `wait` after it, and may arrive `grace` after that.
    rollups[WAITING] = Rollup.spanning(config.join.wait + config.join.grace, waiting_slot(config))
    for step, counts, cohorts, scores, ages, evidence, losses in zip(
        spans, COUNTS, COHORTS, SCORES, AGES, EVIDENCE, LOSSES, strict=True
    ):
        kept = max(spans[step], ALERTS_NEED[step])
        rollups[counts] = Rollup.spanning(kept, step)
        rollups[cohorts] = rollups[evidence] = Rollup.spanning(max(kept, maturing[step]), step)
        rollups[ages] = Rollup.spanning(max(spans[step] * (step == HOUR), maturing[step]), step)
        rollups[scores] = Rollup.spanning(spans[step], step)
        rollups[losses] = Rollup.spanning(kept + config.join.wait, step)  # a loss changes outcomes that late
    return rollups


def waiting_slot(config: TaskConfig) -> int:
    patience = config.join.wait + config.join.grace
    return next(step for step in _WAITING_SLOT_LENGTHS if patience <= step * _MAX_WAITING_SLOTS)


def _summarized(deltas: Deltas) -> Deltas:
    """Outcomes and predictions by the minute, without score bins."""
    outcomes = deltas.only(*WITH_OUTCOMES)
    return Deltas.concat([outcomes.rekeyed(keys.without_bin(outcomes.key)), _made(deltas)]).netted(MINUTE)


def _evidence(deltas: Deltas) -> Deltas:
    outcomes, unanswered = _cohort_outcomes(deltas), deltas.only(Kind.UNANSWERED)
    return Deltas.concat([outcomes.rekeyed(keys.without_bin(outcomes.key)), _made(deltas), unanswered])


def _made(deltas: Deltas) -> Deltas:
    made = deltas.only(Kind.UNLABELLED, Kind.LABELLED)
    return made.rekeyed(keys.pack(Kind.PREDICTION, keys.series(made.key), keys.predicted(made.key)))


def _cohort_outcomes(deltas: Deltas) -> Deltas:
    """Those at the prediction's time. One with a label gets an outcome's own kind."""
    family = keys.family(deltas.key)
    labelled = deltas[family == Kind.COHORT].in_family(Kind.OUTCOME)
    return Deltas.concat([labelled, deltas[family == Kind.IMPLIED]])


def _unmatched(deltas: Deltas) -> Deltas:
    unmatched = deltas.only(Kind.UNLABELLED, Kind.UNMATCHED_LABEL)
    return unmatched.rekeyed(keys.without_bin(unmatched.key))


def _ages(deltas: Deltas) -> Deltas:
    """With no series. A label is counted by its age, its prediction's class, and whether that was wrong."""
    made, labelled = deltas.only(Kind.UNLABELLED, Kind.LABELLED), deltas.only(Kind.LABELLED)
    predicted, none = keys.predicted(labelled.key), np.zeros(len(labelled), np.int64)
    wrong = (predicted != keys.truth(labelled.key)).astype(np.int64)
    by_age = keys.pack(Kind.LABELLED, none, age_class(predicted), wrong, keys.score_bin(labelled.key))
    predictions = keys.pack(Kind.PREDICTION, np.zeros(len(made), np.int64))
    return Deltas.concat([labelled.rekeyed(by_age), made.rekeyed(predictions)])


def age_class(predicted: Ints) -> Ints:
    """Of the later classes, the two of each pair stay apart."""
    return np.where(predicted < AGE_CLASSES, predicted, AGE_CLASSES + (predicted & 1))


def _without_ages(deltas: Deltas) -> Deltas:
    labelled = keys.of_kind(deltas.key, Kind.LABELLED)
    return deltas.rekeyed(np.where(labelled, keys.without_truth(deltas.key), deltas.key))


def banded(deltas: Deltas) -> Deltas:
    """With a band of scores in place of each score bin. A stratum has its band already."""
    by_band = keys.without_bin(deltas.key) | BAND_OF_BIN[keys.score_bin(deltas.key)]
    return deltas.rekeyed(np.where(keys.family(deltas.key) == Kind.JUDGED, deltas.key, by_band))


def _for_all(deltas: Deltas) -> Deltas:
    """The window `all` outlives history, so it keeps its own counts by prediction time."""
    cohorts = keys.family(deltas.key) >= Kind.COHORT
    return Deltas.concat([deltas[~cohorts], banded(deltas[cohorts])])


def _by_prediction_time(deltas: Deltas, predictions: Deltas) -> dict[str, Deltas]:
    """The parts for COHORTS and SCORES."""
    outcomes, judged = _cohort_outcomes(deltas), deltas[keys.family(deltas.key) == Kind.JUDGED]
    cohorts = Deltas.concat(
        [banded(outcomes), banded(deltas.only(Kind.UNLABELLED, Kind.UNANSWERED)), predictions, judged]
    ).netted(MINUTE)
    scores = outcomes[keys.score_bin(outcomes.key) > 0].netted(MINUTE)
    return dict.fromkeys(COHORTS, cohorts) | dict.fromkeys(SCORES, scores)
