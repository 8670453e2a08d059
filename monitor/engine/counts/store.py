"""The store of counts: the rolling windows, the window `all`, the events that wait, and history."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.engine.counts import keys
from monitor.engine.counts.chunks import Blob
from monitor.engine.counts.history import History, Rollups
from monitor.engine.counts.keys import WITH_OUTCOMES, Kind
from monitor.engine.counts.rollup import Rollup
from monitor.engine.counts.tally import Deltas, Tally
from monitor.events import Ints
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, SECOND, round_up

ALL, WAITING = "all", "waiting"
SLOTS = 60
COUNTS, SCORES = ("minutes", "hours"), ("scores by minute", "scores by hour")
ALERTS_NEED = {MINUTE: 4 * DAY, HOUR: 35 * DAY}  # of counts by each step, however short `history` is
_WAITING_SLOT_LENGTHS = (SECOND, 5 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 30 * DAY)
_MAX_WAITING_SLOTS = 300
_MAX_BUFFERED = 1 << 16


@dataclass(frozen=True, slots=True)
class Window:
    """Counts by key over some span of time. A rolling window also has them by slot, in `level`."""

    total: Tally
    since: int = NEVER
    level: Rollup | None = None


class CountStore:
    """Every count lives in a `Level` of this store, and comes in through `add`.

    Windows keep a running total beside their slots. What `window` and `history` give never changes, and
    counts everything added so far. A rolling window is stored under its length, so it may be renamed.
    """

    def __init__(
        self, config: TaskConfig, watermark: int, stored: Mapping[str, Any], blob: Callable[[str], Blob]
    ) -> None:
        self._clock, self._segmented = watermark, bool(config.segments)
        self._task = config.label_space
        self.weighted: bool = stored.get("weighted", False) or config.weighted  # whether any count may be
        self._earliest: int = stored.get("earliest", FOREVER)
        blank, saved = blank_levels(config), stored.get("levels", {})
        kept = {
            name: (blank.get(name) or Rollup(int(name), SLOTS)).restored(level, blob).advance(watermark)
            for name, level in saved.items()
        }
        donors = [level for name, level in kept.items() if name.isdigit()]
        self._levels = {
            name: kept.get(name) or (_new_window(level, watermark, donors) if saved else level)
            for name, level in blank.items()
        }
        self._totals = {
            name: Tally.sum(level.query(NEVER, FOREVER))
            for name, level in self._levels.items()
            if name not in (*COUNTS, *SCORES)
        }
        self.resolution = math.gcd(*(level.resolution for level in self._levels.values()))
        self._buffer: list[Deltas] = []
        self._buffered = 0

    def advance(self, watermark: int) -> None:
        self._clock = watermark

    def add(self, deltas: Deltas, parents: Ints) -> Deltas:
        """Count deltas, none later than the clock. Gives them back netted, with totals beside segments."""
        deltas = deltas.netted(self.resolution)
        if self._segmented:
            deltas = _with_totals(deltas, parents).netted(self.resolution)
        self._buffer.append(deltas)
        self._buffered += len(deltas)
        if self._buffered > _MAX_BUFFERED:
            self._flush()
        return deltas

    def window(self, length: int | str) -> Window:
        self._flush()
        level = self._levels[str(length)]
        return Window(
            self._totals[str(length)].at_least_zero(), level.since, None if length == ALL else level
        )

    def history(self) -> History:
        self._flush()
        counts, scores = (Rollups(*(self._levels[name] for name in names)) for names in (COUNTS, SCORES))
        return History(counts, scores, self._earliest, self._clock, self._task, self.weighted)

    def coarsened(self, time: Ints, watermark: int) -> Ints:
        """Times rounded down as far as they can be without changing any count at this clock."""
        fine = [
            level.advance(watermark).start for level in self._levels.values() if level.resolution % MINUTE
        ]
        rounded, recent = time // MINUTE * MINUTE, np.flatnonzero(time >= min(fine, default=FOREVER))
        rounded[recent] = time[recent] // self.resolution * self.resolution
        return rounded

    def move_series(self, mapping: Ints) -> None:
        """In the window `all`. The rolling windows must have drained, and history keeps the old numbers."""
        self._flush()
        moves = self._totals[ALL].moved(mapping) + -self._totals[ALL]
        self._add_to(ALL, Deltas(np.zeros(len(moves), np.int64), moves.keys, moves.counts))

    def history_start(self) -> int:
        return min(self._levels[name].advance(self._clock).start for name in COUNTS)

    def cut_history(self, before: int) -> None:
        for name in (*COUNTS, *SCORES):
            self._levels[name] = self._levels[name].starting_at(before)

    def stored(self) -> dict[str, Any]:
        self._flush()
        return {
            "earliest": self._earliest,
            "weighted": self.weighted,
            "levels": {n: level.stored() for n, level in self._levels.items()},
        }

    def _flush(self) -> None:
        """Many small additions cost little more than one, as long as nothing is read between them."""
        for name, level in self._levels.items():
            self._levels[name] = moved = level.advance(self._clock)
            if name in self._totals and moved is not level:
                self._totals[name] += -Tally.sum(level.query(level.start, moved.start))
        deltas = Deltas.concat(self._buffer)
        deltas = deltas.netted(self.resolution) if len(self._buffer) > 1 else deltas
        self._buffer, self._buffered = [], 0
        if not deltas:
            return
        self._earliest = min(self._earliest, int(deltas.time[0]))
        unmatched, outcomes = deltas.only(Kind.UNLABELLED, Kind.UNMATCHED_LABEL), deltas.only(*WITH_OUTCOMES)
        parts = {
            WAITING: unmatched.rekeyed(keys.without_bin(unmatched.key)),
            **dict.fromkeys(COUNTS, summarized(deltas)),
            **dict.fromkeys(SCORES, outcomes[keys.score_bin(outcomes.key) > 0]),
        }
        for name in self._levels:
            self._add_to(name, parts.get(name, deltas))

    def _add_to(self, name: str, deltas: Deltas) -> None:
        level = self._levels[name]
        if deltas := deltas[int(deltas.time.searchsorted(level.start)) :]:
            self._levels[name] = level.add(deltas)
            if name in self._totals:
                self._totals[name] += Tally.of(deltas.key, deltas.count)


def blank_levels(config: TaskConfig) -> dict[str, Rollup]:
    spans = {MINUTE: config.history.by_minute, HOUR: max(config.history.by_hour, config.history.by_minute)}
    return {
        **{str(length): Rollup(length, SLOTS) for length in config.window_lengths.values()},
        ALL: Rollup.spanning(FOREVER, round_up(FOREVER, DAY)),  # whole days keep the common resolution coarse
        # An event's other side may be dated `wait` after it, and may arrive `grace` after that.
        WAITING: Rollup.spanning(config.join.wait + config.join.grace, waiting_slot(config)),
        **{n: Rollup.spanning(max(spans[s], ALERTS_NEED[s]), s) for n, s in zip(COUNTS, spans, strict=True)},
        **{name: Rollup.spanning(spans[step], step) for name, step in zip(SCORES, spans, strict=True)},
    }


def waiting_slot(config: TaskConfig) -> int:
    patience = config.join.wait + config.join.grace
    return next(step for step in _WAITING_SLOT_LENGTHS if patience <= step * _MAX_WAITING_SLOTS)


def summarized(deltas: Deltas) -> Deltas:
    """Outcomes and predictions by the minute, without score bins."""
    outcomes, made = deltas.only(*WITH_OUTCOMES), deltas.only(Kind.UNLABELLED, Kind.LABELLED)
    predictions = keys.pack(Kind.PREDICTION, keys.series(made.key), keys.predicted(made.key))
    parts = [outcomes.rekeyed(keys.without_bin(outcomes.key)), made.rekeyed(predictions)]
    return Deltas.concat(parts).netted(MINUTE)


def _with_totals(deltas: Deltas, parents: Ints) -> Deltas:
    """Count each segment's deltas for its model too. Only the model keeps score bins, to save memory."""
    series = keys.series(deltas.key)
    parts = deltas[parents[series] != series]  # rows from before the first segment field name their total
    totals = deltas.rekeyed(keys.with_series(deltas.key, parents))
    return Deltas.concat([totals, parts.rekeyed(keys.without_bin(parts.key))])


def _new_window(blank: Rollup, watermark: int, stored: list[Rollup]) -> Rollup:
    """A window added to the config takes what it can from a stored one whose slots fit inside its own."""
    if watermark == NEVER:
        return blank
    donor = min(
        (each for each in stored if blank.length % each.length == 0), key=lambda d: d.start, default=None
    )
    level = blank.starting_at(donor.start if donor else watermark + 1)
    for piece in donor.query(NEVER, FOREVER) if donor else ():
        level = level.add(piece)
    return replace(level, since=level.start)
