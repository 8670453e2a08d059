"""Reads the counts by prediction time into blocks of time, which are finer towards the present."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.engine.counts import keys
from monitor.engine.counts.history import History, Period, Rollups
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import banded
from monitor.engine.counts.tally import Deltas, Tally
from monitor.engine.metrics.pace import FITTED_FROM
from monitor.events import Ints, Mask
from monitor.units import HOUR, MINUTE, NEVER, round_down, round_up

MAX_CELLS = 2_000_000  # read for the rolling windows; one that would need more has no estimate
_ENOUGH_CELLS = 200_000  # beyond the windows, which only lend their rates
_BY_MINUTE = 2 * HOUR
_AGES = np.round(MINUTE * 1.45 ** np.arange(48)).astype(np.int64)


class Blocks(NamedTuple):
    """Cells as history stores them. Block 0 has all that was not read from there, and counts as mature."""

    cells: Deltas  # at the middle of their minute or hour
    block: Ints  # of each cell
    widths: Ints
    within: dict[str, Mask]  # the blocks of each span that could be read


def read_blocks(
    history: History | None,
    ever: Tally,
    series: Sequence[int],
    windows: dict[str, Period],
    period: dict[str, Period],
    horizon: int,
) -> Blocks:
    """`ever` is the window `all`, which is what a span from NEVER gets. `period` is read at any cost."""
    pieces: dict[Period, Deltas] = {}
    spans = {name: span for name, span in (windows | period).items() if span.start != NEVER}
    if history and history.watermark != NEVER:
        stored = history.counts if isinstance(history.counts, Rollups) else history.counts.stored
        now = round_up(history.watermark + 1, MINUTE)
        spans = {name: _in_steps(span, stored, history.earliest) for name, span in spans.items()}
        asked = [spans[name] for name in period if name in spans]
        oldest = max(now - horizon - FITTED_FROM, history.earliest)
        needed = min((spans[name].start for name in windows if name in spans), default=now)
        wanted = np.zeros(max(series, default=0) + 2, bool)
        wanted[list(series)] = True
        read = 0
        for span in reversed(_divided(now, oldest, list(spans.values()))):
            budget = MAX_CELLS if span.stop > needed else _ENOUGH_CELLS * (span.stop > oldest)
            if read < budget or any(map(span.overlaps, asked)):
                pieces[span], scanned = _read(stored, span, now, wanted)
                read += scanned
    order = sorted(pieces)
    parts = [pieces[span] for span in order]
    parts.insert(0, _rest(ever.of_several(sorted(series)), Tally.sum(parts)))
    starts, stops = np.array([(NEVER, NEVER), *order]).T
    within = {name: np.ones(len(parts), bool) for name in windows.keys() - spans.keys()}
    for name, span in spans.items():
        inside = (starts >= span.start) & (stops <= span.stop)
        if (stops - starts)[inside].sum() == span.stop - span.start:
            within[name] = inside
    block = np.arange(len(parts)).repeat(list(map(len, parts)))
    return Blocks(Deltas.concat(parts), block, stops - starts, within)


def _in_steps(span: Period, stored: Rollups, earliest: int) -> Period:
    start = max(span.start, round_down(min(earliest, span.stop), MINUTE))
    step = MINUTE if start >= stored.minutes.start else HOUR
    return Period(round_down(start, step), round_up(span.stop, MINUTE))


def _divided(now: int, oldest: int, spans: list[Period]) -> list[Period]:
    edges = now - _AGES[: _AGES.searchsorted(now - oldest) + 1]
    edges -= edges % np.where(edges >= now - _BY_MINUTE, MINUTE, HOUR)
    bounds = {now, *edges.tolist(), *(edge for span in spans for edge in span)}
    return [Period(*pair) for pair in pairwise(sorted(bounds))]


def _read(stored: Rollups, span: Period, now: int, wanted: Mask) -> tuple[Deltas, int]:
    """The cells of the wanted series, and how many there were of all series."""
    by_minute, kept, scanned = span.start >= now - _BY_MINUTE, [], 0
    for piece in stored.query(*span, MINUTE if by_minute else HOUR):
        piece = piece[~keys.of_kind(piece.key, Kind.PREDICTION)]
        kept.append(piece[wanted.take(keys.series(piece.key), mode="clip")])
        scanned += len(piece)
    cells = Deltas.concat(kept)
    middle = cells.time if by_minute else np.minimum(cells.time // HOUR * HOUR + HOUR // 2, span.stop - 1)
    return Deltas(middle, cells.key, cells.count), scanned


def _rest(ever: Tally, read: Tally) -> Deltas:
    cells = Deltas(np.full(len(ever), NEVER), ever.keys, ever.counts)
    family = keys.family(cells.key)
    as_in_history = [
        cells[family == Kind.COHORT].in_family(Kind.OUTCOME),
        cells[family >= Kind.IMPLIED],
        banded(cells.only(Kind.UNLABELLED)),
    ]
    rest = (Tally.sum(as_in_history) + -read).at_least_zero()
    return Deltas(np.full(len(rest), NEVER), rest.keys, rest.counts)
