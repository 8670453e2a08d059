"""Sums of weights, and of their squares, kept as whole numbers so that a correction takes back exactly.

A weight is split into digits, and each digit is counted under a key of its own. What is stored is how far a
weight is from 1, so outcomes without weights need no keys, and may share a window with those that have them.
"""

import numpy as np

from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Deltas, Tally
from monitor.events import Floats, Ints

_DIGIT_BITS = 24  # which leaves a key room for 2**39 outcomes
_LOWEST_LEADING = -6
_KINDS = {1: Kind.WEIGHT, 2: Kind.SQUARE}
_DIGITS = {1: 3, 2: 2}  # squares only size the bounds, so they need fewer


def with_weights(outcomes: Deltas, weight: Floats) -> Deltas:
    """The outcomes, and the sums that go with them. All the outcomes of a row have its weight."""
    parts, rows = [outcomes], np.flatnonzero(weight != 1)
    weighed = outcomes[rows]
    for power, kind in _KINDS.items():
        key = keys.with_kind(weighed.key if power == 1 else keys.without_bin(weighed.key), kind)
        parts.append(Deltas(weighed.time, key, -weighed.count))
        rest = weight[rows] ** power
        leading = np.maximum((np.frexp(rest)[1] - 1) // _DIGIT_BITS, _LOWEST_LEADING).astype(np.int64)
        for lower in range(_DIGITS[power]):
            worth = np.ldexp(1.0, _DIGIT_BITS * (leading - lower))
            digit = np.floor(rest / worth + 0.5 * (lower + 1 == _DIGITS[power]))
            rest = rest - digit * worth
            counts = weighed.count * digit.astype(np.int64)
            parts.append(Deltas(weighed.time, keys.with_place(key, leading - lower), counts)[counts != 0])
    return Deltas.concat(parts)


def weighted(tally: Tally, power: int = 1) -> Tally:
    """The outcomes alone, each key with the sum of a power of its weights."""
    if not tally.only(_KINDS[power]):
        outcomes = tally.only(Kind.OUTCOME)
        return outcomes if power == 1 else outcomes.without_bins()
    sums = weighted_deltas(Deltas(np.zeros(len(tally), np.int64), tally.keys, tally.counts), power)
    distinct, rows = np.unique(sums.key, return_inverse=True)
    return Tally(distinct, np.bincount(rows, sums.count, len(distinct)).astype(np.float64).clip(0))


def weighted_deltas(deltas: Deltas, power: int = 1) -> Deltas:
    """The same, as rows that must be summed. Squares have no score bins."""
    own = deltas.only(Kind.OUTCOME, _KINDS[power])
    key: Ints = keys.with_kind(own.key if power == 1 else keys.without_bin(own.key), Kind.OUTCOME)
    own = own.rekeyed(key).netted()  # the ones cancel as whole numbers, before any rounding
    sums = np.ldexp(own.count, _DIGIT_BITS * keys.place(own.key))
    return Deltas(own.time, keys.with_place(own.key, 0), sums)
