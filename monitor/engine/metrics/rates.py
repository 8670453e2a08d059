"""What a rate was in each block of time, where some blocks have few trials or none.

A block borrows from its neighbours for as long as the data show no change between them. This is Barry and
Hartigan's product partition model with a beta prior, averaged over a few guesses at how restless the rate is.
"""

import numpy as np
from scipy.special import betaln, logsumexp

from monitor.events import Floats
from monitor.units import DAY, HOUR

# The mean time between changes, and their standard deviation in log odds.
GUESSES = ((20 * DAY, 0.6), (DAY, 0.2), (DAY, 0.6), (2 * HOUR, 0.2), (2 * HOUR, 0.6))
WARY = [0, 2]  # a calm past rules out no fall, lasting or brief, so the error is at least what these give
_LIFE, _SPREAD = np.array(GUESSES).T[..., None]


def pooled_rate(events: Floats, trials: Floats) -> Floats:
    """With Jeffreys' prior."""
    rate: Floats = (events + 0.5) / (np.maximum(trials, events) + 1)
    return rate


def expected_events(
    events: Floats, trials: Floats, widths: Floats, exposure: Floats
) -> tuple[Floats, Floats]:
    """The mean and mean squared error of Σ rate · exposure over the blocks, for each unit and question.

    `events` and `trials` are by unit and block, oldest first, and `exposure` by unit, block and question.
    The first block stands for all earlier time, and shares its rate with no other.
    """
    units, blocks, questions = exposure.shape
    hits, misses, exposed = (_running(each) for each in (events, (trials - events).clip(0), exposure))
    usual = pooled_rate(hits[:, -1:], hits[:, -1:] + misses[:, -1:])
    spread = _SPREAD**2 / np.maximum(widths / _LIFE, 1)  # changes within a wide block average out
    spread[:, 0] = 1
    doubt = 1 / (hits[:, -1:] + 0.5) + 1 / (misses[:, -1:] + 0.5)
    strength = 1 / ((spread[:, None] + doubt) * usual * (1 - usual))
    prior_hits, prior_misses = strength * usual, strength * (1 - usual)
    prior = betaln(prior_hits, prior_misses)

    # Before each block, as log chances: a change there, and none at any boundary so far.
    hazard = (widths + np.roll(widths, 1)) / 2 / _LIFE
    hazard[:, :2] = 1000
    changed, unchanged = np.log(-np.expm1(-hazard.clip(1e-9)))[:, None], -hazard.cumsum(axis=1)[:, None]

    evidence = np.zeros((len(_LIFE), units, blocks + 1))
    mean, square = np.zeros((2, *evidence.shape, questions))
    for stop in range(1, blocks + 1):  # the last run of one rate may start at any block before `stop`
        a = prior_hits[..., :stop] + hits[:, stop, None] - hits[:, :stop]
        b = prior_misses[..., :stop] + misses[:, stop, None] - misses[:, :stop]
        fit = evidence[..., :stop] + betaln(a, b) - prior[..., :stop]
        fit += changed[..., :stop] + unchanged[..., stop - 1, None] - unchanged[..., :stop]
        evidence[..., stop] = np.logaddexp.reduce(fit, axis=2)
        chance = np.exp(fit - evidence[..., stop, None])[..., None, :]
        size = exposed[:, stop, None] - exposed[:, :stop]
        added = (a / (a + b))[..., None] * size
        added_square = added * size * ((a + 1) / (a + b + 1))[..., None]
        before, before_square = mean[:, :, :stop], square[:, :, :stop]
        mean[:, :, stop] = (chance @ (before + added))[:, :, 0]
        square[:, :, stop] = (chance @ (before_square + 2 * before * added + added_square))[:, :, 0]

    belief = np.exp(evidence[..., -1] - logsumexp(evidence[..., -1], axis=0))[..., None]
    expected = (belief * mean[:, :, -1]).sum(axis=0)
    error = square[:, :, -1] - 2 * expected * mean[:, :, -1] + expected**2
    # The prior was fitted to the same trials, so it can add nothing to what they tell when pooled.
    pooled = exposed[:, -1] ** 2 * usual * (1 - usual) / (hits[:, -1:] + misses[:, -1:] + 2)
    return expected, np.maximum.reduce([(belief * error).sum(axis=0), error[WARY].max(axis=0), pooled])


def _running(values: Floats) -> Floats:
    return np.cumulative_sum(values, axis=1, include_initial=True)
