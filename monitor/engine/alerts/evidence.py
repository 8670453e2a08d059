"""The evidence that a share has passed a limit, and that it is back, as log-likelihood ratios.

Times are whole minutes since the epoch. The last axis of every array is the target.
"""

import math
from typing import NamedTuple

import numpy as np

from monitor.engine.alerts.expectation import (
    DAY,
    HOUR,
    LOOK_BACKS,
    MIN_TRIALS,
    TINY,
    WEEK,
    Counts,
    Expectation,
    cumulative,
    trial_variance,
    young_variance,
)
from monitor.engine.metrics.confusion import effective_size, log_likelihood_ratio
from monitor.events import Floats, Ints, Mask

BY_MINUTE = 4 * HOUR  # longer look-backs begin on the hour
RECOVERY_LEVEL = 7.0
# The longer a look-back or the slower a straying, the fewer chances it has to page, and the less it weighs.
_CHANCE_WEIGHT = np.interp(np.log(LOOK_BACKS), np.log([32, 4 * HOUR]), [1.05, 0.8])[:, None]
_FAST_WEIGHT, _SLOW_WEIGHT = 0.9, 0.53
_LIMIT_WEIGHT = 1.5  # the budget is spent against the expected share, so the limit needs less evidence
_USUAL_DAY = 1.5  # standard deviations
_SHORT_COUNT = np.count_nonzero(LOOK_BACKS <= BY_MINUTE)
_SHORT, _LONG = slice(_SHORT_COUNT), slice(_SHORT_COUNT, None)
_ROUNDING = 0.01  # evidence; far more than floats can lose


class Sums(NamedTuple):
    """By minute, look-back and target."""

    hits: Floats
    trials: Floats
    expected: Floats  # hits
    allowance: Floats  # hits
    inflation: Floats | float = 1.0  # how many of these trials are worth one, because of their weights

    def of(self, minutes: Ints, targets: Ints) -> "Sums":
        """As one minute, in which each of these pairs stands for a target."""
        return Sums(*(np.broadcast_to(x, self.hits.shape)[minutes, :, targets].T[None] for x in self))


def page_level(false_page_interval: float, shared_by: int = 1) -> float:
    """False pages thin out slightly faster than exp(-level), so a looser budget is granted only in part."""
    change = math.log(false_page_interval * shared_by / (30 * DAY))
    return 9.8 + max(change, 0.9 * change)


def look_back_starts(ends: Ints) -> Ints:
    """By minute and look-back."""
    starts = ends[:, None] - LOOK_BACKS
    return np.where(LOOK_BACKS <= BY_MINUTE, starts, _next_hour(starts))


def look_back(hours: Counts, minutes: Counts, expectation: Expectation, ends: Ints) -> Sums:
    """The sums of the look-backs that end as each of `ends` begins.

    `minutes` are consecutive, from an hour's start at least BY_MINUTE before the first end, to the last.
    `hours` reach up to the hour of the last end; those that are empty may be left out.
    """
    starts, last = look_back_starts(ends), ends - 1 - minutes.starts[0]
    by_minute, by_hour = _columns(minutes, expectation), _columns(hours, expectation)
    hour_row = hours.starts.searchsorted(np.column_stack([starts[:, _LONG], ends // HOUR * HOUR]))
    minute_row = np.column_stack([starts[:, _SHORT], ends // HOUR * HOUR, ends]) - minutes.starts[0]
    # Minutes lie next to each other in memory, since NumPy is slow over a short last axis, as of few targets.
    sums = np.empty((len(by_minute), LOOK_BACKS.size, minutes.hits.shape[1], ends.size)).transpose(0, 3, 1, 2)
    fine, coarse = _at(cumulative(by_minute), minute_row), _at(cumulative(by_hour), hour_row)
    sums[:, :, _SHORT] = fine[:, :, -1:] - fine[:, :, :-2]
    sums[:, :, _LONG] = coarse[:, :, -1:] - coarse[:, :, :-1] + (fine[:, :, -1:] - fine[:, :, -2:-1])

    inflation: Floats | float = 1.0
    if len(sums) > 4:
        sides = (np.array([hits, trials - hits]).clip(0) for hits, trials in (sums[:2], sums[4:]))
        inflation = np.maximum(sums[1], TINY) / np.maximum(effective_size(*sides), TINY)

    # A lone bad minute counts as little worse than its neighbours, and so does an older lone hour.
    excess = by_minute[0] - by_minute[2]
    before, after = _neighbours(excess)
    # Where bursts are usual, one that comes right after other trials is left out whole.
    kept = ~expectation.bursty | (_neighbours(minutes.trials)[0] == 0)
    settled = cumulative(_trim(excess, before, after, expectation.burst, kept)[None])[0]
    recent = (
        settled[last] + _trim(excess, before, before, expectation.burst, kept)[last]
    )  # one neighbour so far
    sums[0][:, _SHORT] += recent[:, None] - _at(settled, minute_row[:, :-2])
    excess = by_hour[0] - by_hour[2]
    older = cumulative(_trim(excess, *_neighbours(excess), expectation.burst_of(hours), True)[None])[0]
    border = _next_hour(ends - BY_MINUTE)
    since_border = recent - settled[border - minutes.starts[0]] + older[np.searchsorted(hours.starts, border)]
    sums[0][:, _LONG] += since_border[:, None] - _at(older, hour_row[:, :-1])
    return Sums(sums[0], sums[1], sums[2], sums[3], inflation)


def expected_share(sums: Sums) -> Floats:
    return sums.expected / np.maximum(sums.trials, TINY)


def evidence(sums: Sums, expectation: Expectation, limit: Floats, direction: int) -> Floats:
    """By minute, look-back and target, that the share is over (+1) or under (-1) the limit.

    Derive `limit` from `expected_share(sums)`. An alert fires when any look-back passes `page_level`.
    """
    learned, effect = np.isfinite(expectation.trials), _design_effect(sums, expectation)
    past_limit = _beyond(sums, limit, direction, expectation) / effect
    usual = (sums.expected + direction * sums.allowance) / np.maximum(sums.trials, TINY)
    unusual = _beyond(sums, usual, direction, expectation) / effect
    found = np.where(learned, np.minimum(unusual, _LIMIT_WEIGHT * past_limit), past_limit)
    over = np.logical_or.accumulate(past_limit < -RECOVERY_LEVEL, axis=1)  # a fall that has ended is no news
    testable = (expectation.trials >= MIN_TRIALS) & (~learned | (LOOK_BACKS <= WEEK)[:, None])
    return np.maximum(found, 0) * (testable & ~over)


def evidence_bound(sums: Sums, expectation: Expectation, either_way: Mask) -> Floats:
    """By minute and target, what `evidence` of a fall cannot exceed, nor of a rise where `either_way`.

    It holds for any limit that lies past the expected share, because a log-likelihood ratio only shrinks as
    its line nears the share, and is never more than Pearson's chi-square, which needs no logarithm.
    """
    share, null = _share_and_null(sums, expected_share(sums), expectation)
    short = null - share
    chi_square = sums.trials * short**2 / (null * (1 - null)) * ((short > 0) | either_way)
    bound: Floats = (chi_square / _design_effect(sums, expectation)).max(axis=1) + _ROUNDING
    return bound


def recovery(
    sums: Sums, incident: Sums, raised_by: float, expectation: Expectation, limit: Floats, direction: int
) -> Floats:
    """By minute, look-back and target, the evidence that an incident is over; RECOVERY_LEVEL resolves it.

    `incident` has one look-back, from the start of the one that fired. Heed only look-backs begun since it
    fired. A share must be within its limit, and clear of the line halfway to the rest of the incident.
    Within its limit is enough over a day or more that holds twice the trials that the alert was `raised_by`.
    """
    rest = Sums(*(whole - part for whole, part in zip(incident[:4], sums[:4], strict=True)))
    expected, rest_expected = expected_share(sums), expected_share(rest)
    rest_share = rest.hits / np.maximum(rest.trials, TINY)
    fallen = np.where(  # what the same incident would look like at this time of day
        rest_share < rest_expected,
        expected * rest_share / np.maximum(rest_expected, TINY),
        1 - (1 - expected) * (1 - rest_share) / np.maximum(1 - rest_expected, TINY),
    )
    # A stream whose whole days stray is back once it is within a usual day's distance of its limit.
    variance = trial_variance(expected, expectation.trials)
    daily = expectation.stray[LOOK_BACKS == DAY] * variance + young_variance(expected, expectation)
    limit = limit + direction * _USUAL_DAY * np.sqrt(daily * variance)
    line = limit + direction * np.maximum(direction * (fallen - limit), 0) / 2
    within = direction * (sums.hits - limit * sums.trials) <= 0
    # The smaller a part of the incident that a look-back is, the likelier that some such part strayed upward.
    chances = np.log(np.maximum(incident.trials / np.maximum(sums.trials, TINY), 1))
    stray = expectation.stray * variance * (0.5 + chances) / RECOVERY_LEVEL
    # An incident that lies close to the limit needs up to twice the evidence, so that it cannot flap.
    close = np.maximum(1 - 6 * np.abs(line - limit) / np.sqrt(variance), 0)
    noise: Floats = (1 + close) * expectation.dispersion * sums.inflation + sums.trials * stray
    lasting = (LOOK_BACKS >= DAY)[:, None] & (sums.trials >= 2 * raised_by)
    return np.where(
        within, np.where(lasting, np.inf, _beyond(sums, line, -direction, expectation) / noise), 0
    )


def _next_hour(times: Ints) -> Ints:
    return -(-times // HOUR) * HOUR


def _at(running: Floats, rows: Ints) -> Floats:
    """`running[..., rows, :]`, with the first axis of `rows` last in memory."""
    return running.swapaxes(-1, -2).take(rows.T, axis=-1).swapaxes(-1, -3)


def _neighbours(values: Floats) -> tuple[Floats, Floats]:
    edge = np.zeros((1, values.shape[1]))
    padded = np.concatenate([edge, values, edge])
    return padded[:-2], padded[2:]


def _trim(excess: Floats, before: Floats, after: Floats, most: Floats, kept: Mask | bool) -> Floats:
    """What to add to the hits of each slot whose excess is over `most` past its neighbours', and past none.

    It is brought level with them; or, where some of it is `kept`, to `most` past them.
    """
    low, high = np.minimum(np.minimum(before, after), 0), np.maximum(np.maximum(before, after), 0)
    past = excess - np.clip(excess, low, high)
    return np.where(np.abs(past) > most, np.clip(past, -most, most) * kept - past, 0)


def _columns(counts: Counts, expectation: Expectation) -> Floats:
    hour, trials = counts.starts // HOUR % 168, counts.trials
    columns = [counts.hits, trials, trials * expectation.share[hour], trials * expectation.allowance[hour]]
    return np.array(columns + [squares for squares in counts[3:] if squares is not None])


def _beyond(sums: Sums, line: Floats, direction: int, expectation: Expectation) -> Floats:
    """The binomial log-likelihood ratio of a share against a line; negative on the line's other side."""
    share, null = _share_and_null(sums, line, expectation)
    ratio = log_likelihood_ratio(share, null)
    return sums.trials * ratio * np.sign(direction * (share - line)) * ((share - line) * (share - null) > 0)


def _share_and_null(sums: Sums, line: Floats, expectation: Expectation) -> tuple[Floats, Floats]:
    doubt = 0.5 / (expectation.trials + 1) + TINY
    return np.clip(sums.hits / np.maximum(sums.trials, TINY), TINY, 1 - TINY), np.clip(line, doubt, 1 - doubt)


def _design_effect(sums: Sums, expectation: Expectation) -> Floats:
    """How many of a look-back's trials are worth one independent trial against a known share."""
    slow = np.minimum(expectation.stray, expectation.stray[LOOK_BACKS == DAY])
    stray = _FAST_WEIGHT * _CHANCE_WEIGHT * (expectation.stray - slow) + _SLOW_WEIGHT * slow
    expected = expected_share(sums)
    per_trial = stray * trial_variance(expected, expectation.trials) + _CHANCE_WEIGHT / np.maximum(
        expectation.trials, 1
    )
    learned = _CHANCE_WEIGHT * expectation.dispersion * sums.inflation + sums.trials * (
        per_trial + young_variance(expected, expectation)
    )
    return np.where(np.isfinite(expectation.trials), learned, sums.inflation)
