"""Bins of scores and of ages. The edges are part of the state format and of the deltas topic."""

import numpy as np

from monitor.events import Floats, Ints
from monitor.units import MINUTE

NO_SCORE = 0
NO_ANSWER = 255  # in a row of the join only: it has no score, and its class is that of flagging nothing

# Confident models pile their scores up near 0 and 1, where hundredths alone would lose the ranking.
_TAIL = [float(f"{digits}e-{power}") for power in range(3, 8) for digits in (1, 1.5, 2, 3, 5, 7)]
_SHOULDER = [0.015, 0.025, 0.035, 0.045]
HUNDREDTHS = [hundredth / 100 for hundredth in range(101)]
EDGES: Floats = np.unique(
    HUNDREDTHS + [edge for low in _TAIL + _SHOULDER for edge in (low, round(1 - low, 9))]
)
BIN_COUNT = len(EDGES) + 1

# A table spares all but a few scores a search: -1 marks a cell with an edge inside, and the last is NaN's.
_CELLS = 1 << 13
_FIRST, _LAST = (EDGES.searchsorted((np.arange(_CELLS + 1) + end) / _CELLS, side="right") for end in (0, 1))
_BIN_OF_CELL: Ints = np.append(np.where(_FIRST == _LAST, _FIRST, -1), NO_SCORE)


def score_bins(scores: Floats) -> Ints:
    """Bin b holds EDGES[b - 1] <= score < EDGES[b]; the last holds exactly 1, and NaN is NO_SCORE."""
    cell = np.where(scores >= 0, scores * _CELLS, _CELLS + 1).astype(np.int64)
    bins = _BIN_OF_CELL.take(cell)
    split = np.flatnonzero(bins < 0)
    bins[split] = EDGES.searchsorted(scores[split], side="right")
    return bins


# Coarser bands, within which predictions are taken to be alike in their chance of being wrong.
_BAND_EDGES = (0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99, 0.999)
BAND_OF_BIN: Ints = np.append(NO_SCORE, np.searchsorted(_BAND_EDGES, EDGES, side="right"))
BAND_COUNT = len(_BAND_EDGES) + 1

# Four to each doubling, from about a second to 30 years.
AGE_EDGES: Ints = np.round(MINUTE * 2 ** (np.arange(-24, 97) / 4)).astype(np.int64)


def age_bins(ages: Ints) -> Ints:
    """Bin b holds AGE_EDGES[b - 1] < age <= AGE_EDGES[b]; the last also holds all that is older."""
    return np.minimum(AGE_EDGES.searchsorted(ages), len(AGE_EDGES) - 1)
