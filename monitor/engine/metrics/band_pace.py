"""How much sooner labels come in some bands of scores than in others, as from a queue sorted by score.

The pace of a class averages over its bands. If the risky ones go first, it shows mistakes coming early,
though within a band they do not. So each band's odds of having its label are shifted, by raking, while each
block keeps the pace of its class. Arrays are by unit, block and band.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from monitor.events import Floats

_ROUNDS = 8
_PRIOR = 1  # the precision of a band's shift before any label
_TINY = 1e-6


class Arrivals(NamedTuple):
    """The labels of right predictions, or of wrong ones."""

    come: Floats
    due: Floats  # at the pace of their class
    eventual: Floats

    @property
    def log_odds(self) -> Floats:
        """That a label of each block is due."""
        found: Floats = logit((_of_block(self.due) + _TINY) / (_of_block(self.eventual) + 2 * _TINY))
        return found

    def shifted(self, shift: Floats) -> tuple[Floats, Floats]:
        """The labels that are then due, and how fast they rise with the shift."""
        share = expit(self.log_odds + shift)
        return self.eventual * share, self.eventual * share * (1 - share)

    def step_to_pace(self, shift: Floats) -> Floats:
        """By block, one of Newton's steps back towards the labels that are due in it."""
        due, slope = map(_of_block, self.shifted(shift))
        step: Floats = ((_of_block(self.due) - due) / (slope + _TINY)).clip(-1, 1)
        return step


def band_shifts(right: Arrivals, wrong: Arrivals) -> tuple[Floats, Floats]:
    """In log odds, for the right and the wrong.

    Only the right ones tell which bands are fast, since a fall changes the bands in which mistakes lie.
    """
    scale = (_of_block(right.come) + 1) / (_of_block(right.due) + 1)
    young = expit(-right.log_odds)  # mature cohorts would only add noise
    by_band = np.zeros_like(right.come[:, :1])
    of_right, of_wrong = np.zeros((2, *scale.shape))
    for _ in range(_ROUNDS):
        due, slope = right.shifted(by_band + of_right)
        excess, precision = (
            (young * each).sum(axis=1, keepdims=True) for each in (right.come - scale * due, scale * slope)
        )
        by_band += ((excess - _PRIOR * by_band) / (precision + _PRIOR)).clip(-1, 1)
        of_right += right.step_to_pace(by_band + of_right)
        of_wrong += wrong.step_to_pace(by_band + of_wrong)

    # The bands' order may be newer than the pace of the class. So it may explain that pace's gap between the
    # right and the wrong, but goes beyond that only as far as the mistakes so far bear out.
    gap = right.log_odds - wrong.log_odds
    explained = of_right + (of_wrong - of_right).clip(np.minimum(gap, 0), np.maximum(gap, 0))
    if_new, if_usual = (scale * wrong.shifted(by_band + each)[0] for each in (explained, of_wrong))
    excess, span = (
        (young * (each - if_new)).sum(axis=(1, 2), keepdims=True) for each in (wrong.come, if_usual)
    )
    borne_out = (excess * span / (span**2 + _TINY)).clip(0, 1)
    return by_band + of_right, by_band + explained + borne_out * (of_wrong - explained)


def _of_block(values: Floats) -> Floats:
    sums: Floats = values.sum(axis=2, keepdims=True)
    return sums
