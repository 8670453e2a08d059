"""A window-limited generalised likelihood ratio test that a share has passed a limit, and that it is back.

At each check, each of a geometric series of look-backs gives a binomial log-likelihood ratio (LLR) of its own
share against the baseline's, and another against the rule's limit. Both are divided by a design effect, as in
quasi-likelihood, for weights, overdispersion and the error of the fitted share. Lone bursts are winsorized
first. A rule fires when both LLRs of one look-back pass a level that was calibrated by simulation.

The last axis of every array is the target.
"""

import math
from typing import NamedTuple

import numpy as np

from monitor.engine.alerts import settings
from monitor.engine.alerts.baseline import (
    LOOK_BACKS,
    MIN_TRIALS,
    TINY,
    WEEK,
    Baseline,
    SlotTrials,
    cumulative,
    trial_variance,
    young_variance,
)
from monitor.engine.alerts.settings import RECOVERY_LEVEL
from monitor.engine.metrics.confusion import effective_size, log_likelihood_ratio
from monitor.events import Floats, Ints, Mask
from monitor.units import DAY, HOUR, MINUTE

BY_MINUTE = 4 * HOUR  # longer look-backs begin on the hour
_CHANCE_WEIGHT, _SWING_WEIGHT = (
    np.interp(np.log(LOOK_BACKS), np.log(list(weights)), list(weights.values()))[:, None]
    for weights in (settings.CHANCE_WEIGHTS, settings.SWING_WEIGHTS)
)
_SHORT_COUNT = np.count_nonzero(LOOK_BACKS <= BY_MINUTE)
_SHORT, _LONG = slice(_SHORT_COUNT), slice(_SHORT_COUNT, None)
_ROUNDING = 0.01  # of an LLR; far more than floats can lose


class LookBackSums(NamedTuple):
    """By minute, look-back and target."""

    successes: Floats
    trials: Floats
    expected: Floats  # successes
    allowance: Floats  # successes
    inflation: Floats | float = 1.0  # how many of these trials are worth one, because of their weights

    def of(self, minutes: Ints, targets: Ints) -> "LookBackSums":
        """As one minute, in which each of these pairs stands for a target."""
        return LookBackSums(
            *(np.broadcast_to(x, self.successes.shape)[minutes, :, targets].T[None] for x in self)
        )


def page_level(false_page_interval: int, shared_by: int = 1) -> float:
    """False pages thin out slightly faster than exp(-level), so a looser budget is granted only in part."""
    change = math.log(false_page_interval * shared_by / (30 * DAY))
    return settings.PAGE_LEVEL + max(change, 0.9 * change)


def look_back_starts(ends: Ints) -> Ints:
    """By minute and look-back."""
    starts = ends[:, None] - LOOK_BACKS
    return np.where(LOOK_BACKS <= BY_MINUTE, starts, _next_hour(starts))


def look_back(hours: SlotTrials, minutes: SlotTrials, baseline: Baseline, ends: Ints) -> LookBackSums:
    """The sums of the look-backs that end as each of `ends` begins.

    `minutes` are consecutive, from an hour's start at least BY_MINUTE before the first end, to the last.
    `hours` reach up to the hour of the last end; those that are empty may be left out.
    """
    starts, last = look_back_starts(ends), (ends - minutes.starts[0]) // MINUTE - 1
    by_minute, by_hour = _columns(minutes, baseline), _columns(hours, baseline)
    hour_row = hours.starts.searchsorted(np.column_stack([starts[:, _LONG], ends // HOUR * HOUR]))
    minute_row = (
        np.column_stack([starts[:, _SHORT], ends // HOUR * HOUR, ends]) - minutes.starts[0]
    ) // MINUTE
    # Minutes lie next to each other in memory, since NumPy is slow over a short last axis, as of few targets.
    sums = np.empty((len(by_minute), LOOK_BACKS.size, minutes.successes.shape[1], ends.size)).transpose(
        0, 3, 1, 2
    )
    fine, coarse = _at(cumulative(by_minute), minute_row), _at(cumulative(by_hour), hour_row)
    sums[:, :, _SHORT] = fine[:, :, -1:] - fine[:, :, :-2]
    sums[:, :, _LONG] = coarse[:, :, -1:] - coarse[:, :, :-1] + (fine[:, :, -1:] - fine[:, :, -2:-1])

    # A lone bad minute counts as little worse than its neighbours.
    excess = by_minute[0] - by_minute[2]
    before, after = _neighbours(excess)
    # Where bursts are usual, one that comes right after other trials is left out whole.
    kept = ~baseline.bursty | (_neighbours(minutes.trials)[0] == 0)
    settled = cumulative(_trim(excess, before, after, baseline.burst, kept)[None])[0]
    # The newest minute has only one neighbour so far.
    recent = settled[last] + _trim(excess, before, before, baseline.burst, kept)[last]
    border_row = (_next_hour(ends - BY_MINUTE) - minutes.starts[0]) // MINUTE
    inflation = _inflation(sums)
    sums[0][:, _SHORT] += recent[:, None] - _at(settled, minute_row[:, :-2])
    sums[0][:, _LONG] += (recent - settled[border_row])[:, None]
    return LookBackSums(sums[0], sums[1], sums[2], sums[3], inflation)


def look_back_by_hour(hours: SlotTrials, baseline: Baseline, ends: Ints) -> LookBackSums:
    """The same, where the ends are whole hours. Look-backs of less than an hour are empty."""
    running, starts = cumulative(_columns(hours, baseline)), look_back_starts(ends)
    sums = running[:, hours.starts.searchsorted(ends), None] - running[:, hours.starts.searchsorted(starts)]
    return LookBackSums(sums[0], sums[1], sums[2], sums[3], _inflation(sums))


def expected_share(sums: LookBackSums) -> Floats:
    return sums.expected / np.maximum(sums.trials, TINY)


def change_llr(sums: LookBackSums, baseline: Baseline, limit: Floats, direction: int) -> Floats:
    """By minute, look-back and target, the LLR that the share is over (+1) or under (-1) the limit.

    Derive `limit` from `expected_share(sums)`. An alert fires when any look-back passes `page_level`.
    """
    learned, effect = np.isfinite(baseline.trials), _design_effect(sums, baseline)
    past_limit = _beyond(sums, limit, direction, baseline) / effect
    usual = (sums.expected + direction * sums.allowance) / np.maximum(sums.trials, TINY)
    unusual = (
        np.minimum(_beyond(sums, usual, direction, baseline), settings.MOST_LLR_A_TRIAL * sums.trials)
        / effect
    )
    found = np.where(learned, np.minimum(unusual, settings.LIMIT_WEIGHT * past_limit), past_limit)
    # A fall that has ended does not fire.
    over = np.logical_or.accumulate(past_limit < -RECOVERY_LEVEL, axis=1)
    testable = (baseline.trials >= MIN_TRIALS) & (~learned | (LOOK_BACKS <= WEEK)[:, None])
    return np.maximum(found, 0) * (testable & ~over)


def llr_bound(sums: LookBackSums, baseline: Baseline, either_way: Mask) -> Floats:
    """By minute and target, what `change_llr` of a fall cannot exceed, nor of a rise where `either_way`.

    It holds for any limit that lies past the expected share, because a log-likelihood ratio only shrinks as
    its line nears the share, and is never more than Pearson's chi-square, which needs no logarithm.
    """
    share, null = _share_and_null(sums, expected_share(sums), baseline)
    short = null - share
    chi_square = sums.trials * short**2 / (null * (1 - null)) * ((short > 0) | either_way)
    bound: Floats = (chi_square / _design_effect(sums, baseline)).max(axis=1) + _ROUNDING
    return bound


def recovery_llr(
    sums: LookBackSums,
    incident: LookBackSums,
    raised_by: float,
    baseline: Baseline,
    limit: Floats,
    direction: int,
) -> Floats:
    """By minute, look-back and target, the LLR that an incident is over; RECOVERY_LEVEL resolves it.

    `incident` has one look-back, from the start of the one that fired. Heed only look-backs begun since it
    fired. A share must be within its limit, and clear of the line halfway to the rest of the incident.
    Within its limit is enough over a day or more that holds twice the trials that the alert was `raised_by`.
    """
    rest = LookBackSums(*(whole - part for whole, part in zip(incident[:4], sums[:4], strict=True)))
    expected, rest_expected = expected_share(sums), expected_share(rest)
    rest_share = rest.successes / np.maximum(rest.trials, TINY)
    fallen = np.where(  # what the same incident would look like at this time of day
        rest_share < rest_expected,
        expected * rest_share / np.maximum(rest_expected, TINY),
        1 - (1 - expected) * (1 - rest_share) / np.maximum(1 - rest_expected, TINY),
    )
    # A stream whose whole days swing is back once it is within a usual day's distance of its limit.
    variance = trial_variance(expected, baseline.trials)
    daily = baseline.overdispersion[LOOK_BACKS == DAY] * variance + young_variance(expected, baseline)
    limit = limit + direction * settings.USUAL_DAY * np.sqrt(daily * variance)
    line = limit + direction * np.maximum(direction * (fallen - limit), 0) / 2
    within = direction * (sums.successes - limit * sums.trials) <= 0
    # The smaller a part of the incident that a look-back is, the likelier that some such part swung upward.
    chances = np.log(np.maximum(incident.trials / np.maximum(sums.trials, TINY), 1))
    overdispersion = baseline.overdispersion * variance * (0.5 + chances) / RECOVERY_LEVEL
    # An incident that lies close to the limit needs up to twice the LLR, so that it cannot flap.
    close = np.maximum(1 - np.abs(line - limit) / np.sqrt(variance) / settings.CLOSE_TO_LIMIT, 0)
    # Light cases cannot speak for heavy ones, so a look-back is worth no more than the weight that it holds.
    # A learned baseline has put weights on the scale of trials. Under a fixed one, the incident's must do.
    inflation = np.maximum(sums.inflation, np.where(np.isfinite(baseline.trials), 1, incident.inflation))
    noise: Floats = (1 + close) * baseline.dispersion * inflation + sums.trials * overdispersion
    lasting = (LOOK_BACKS >= DAY)[:, None] & (sums.trials >= 2 * raised_by)
    return np.where(within, np.where(lasting, np.inf, _beyond(sums, line, -direction, baseline) / noise), 0)


def _inflation(sums: Floats) -> Floats | float:
    """From sums of `_columns`, which end with the squares of weights if there are any."""
    if len(sums) == 4:
        return 1.0
    sides = (np.array([successes, trials - successes]).clip(0) for successes, trials in (sums[:2], sums[4:]))
    inflation: Floats = np.maximum(sums[1], TINY) / np.maximum(effective_size(*sides), TINY)
    return inflation


def _next_hour(times: Ints) -> Ints:
    return -(-times // HOUR) * HOUR


def _at(running: Floats, rows: Ints) -> Floats:
    """`running[..., rows, :]`, with the first axis of `rows` last in memory."""
    return running.swapaxes(-1, -2).take(rows.T, axis=-1).swapaxes(-1, -3)


def _neighbours(values: Floats) -> tuple[Floats, Floats]:
    edge = np.zeros((1, values.shape[1]))
    padded = np.concatenate([edge, values, edge])
    return padded[:-2], padded[2:]


def _trim(excess: Floats, before: Floats, after: Floats, most: Floats, kept: Mask) -> Floats:
    """What to add to the successes of each slot that is a lone burst.

    Its excess is over `most` past its neighbours', and past none.
    It is brought level with them; or, where some of it is `kept`, to `most` past them.
    """
    low, high = np.minimum(np.minimum(before, after), 0), np.maximum(np.maximum(before, after), 0)
    past = excess - np.clip(excess, low, high)
    return np.where(np.abs(past) > most, np.clip(past, -most, most) * kept - past, 0)


def _columns(counts: SlotTrials, baseline: Baseline) -> Floats:
    hour, trials = counts.starts // HOUR % 168, counts.trials
    columns = [counts.successes, trials, trials * baseline.share[hour], trials * baseline.allowance[hour]]
    return np.array(columns + [squares for squares in counts[3:] if squares is not None])


def _beyond(sums: LookBackSums, line: Floats, direction: int, baseline: Baseline) -> Floats:
    """The binomial log-likelihood ratio of a share against a line; negative on the line's other side."""
    share, null = _share_and_null(sums, line, baseline)
    ratio = log_likelihood_ratio(share, null)
    return sums.trials * ratio * np.sign(direction * (share - line)) * ((share - line) * (share - null) > 0)


def _share_and_null(sums: LookBackSums, line: Floats, baseline: Baseline) -> tuple[Floats, Floats]:
    margin = 0.5 / (baseline.trials + 1) + TINY
    share = sums.successes / np.maximum(sums.trials, TINY)
    return np.clip(share, TINY, 1 - TINY), np.clip(line, margin, 1 - margin)


def _design_effect(sums: LookBackSums, baseline: Baseline) -> Floats:
    """How many of a look-back's trials are worth one independent trial against a known share."""
    # Swings that last a day give a shorter look-back no more chances than they give a day.
    slow = np.minimum(baseline.overdispersion, baseline.overdispersion[LOOK_BACKS == DAY])
    slow_weight = np.minimum(_SWING_WEIGHT, _SWING_WEIGHT[LOOK_BACKS == DAY])
    swings = _SWING_WEIGHT * (baseline.overdispersion - slow) + slow_weight * slow
    expected, fit_error = expected_share(sums), _CHANCE_WEIGHT / np.maximum(baseline.trials, 1)
    per_trial = swings * trial_variance(expected, baseline.trials) + fit_error
    learned = _CHANCE_WEIGHT * baseline.dispersion * sums.inflation + sums.trials * (
        per_trial + young_variance(expected, baseline)
    )
    return np.where(np.isfinite(baseline.trials), learned, sums.inflation)
