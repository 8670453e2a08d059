"""Fits a baseline: the share of successes to expect at each hour of the week, and how far counts stray.

The mean is a level plus additive daily and weekly effects. Each set of effects is a random effect, whose
variance is estimated by moments from how well it repeats, and is shrunk to match (empirical Bayes).

The variance is quasi-binomial with a beta-binomial term. Among n trials with the share p, and v = p(1 - p),
the successes have the variance n v (dispersion + n v overdispersion). The dispersion comes from differences
between neighbouring minutes. The overdispersion is estimated for each look-back, from stretches of that
length, on residuals that leave each period out of its own prediction.

The last axis of every array is the target. Counts may be fractional, and successes slightly over trials.
"""

from typing import NamedTuple

import numpy as np

from monitor.engine.alerts import settings
from monitor.events import Floats, Ints, Mask
from monitor.units import DAY, HOUR, MINUTE

WEEK = 7 * DAY
MINUTES_AN_HOUR = HOUR // MINUTE
LOOK_BACKS: Ints = np.array(
    [n * MINUTE for n in (1, 2, 4, 8, 16, 32)]
    + [n * HOUR for n in (1, 2, 4, 8, 16, 24)]
    + [n * DAY for n in (2, 4, 7, 14, 32)]
)
FITTED_FROM, MIN_TRIALS, LEARNING = settings.FITTED_FROM, settings.MIN_TRIALS, settings.LEARNING
TINY = 1e-12
_STRETCHES = LOOK_BACKS[LOOK_BACKS >= HOUR] // HOUR  # hours


class SlotTrials(NamedTuple):
    """By slot, oldest first. No slot may span two hours of the clock."""

    starts: Ints
    successes: Floats
    trials: Floats
    success_squares: Floats | None = None  # with weights, the sums of their squares
    squares: Floats | None = None


class Baseline(NamedTuple):
    """What is normal for each of some targets."""

    share: Floats  # by hour of the week
    allowance: Floats  # by hour of the week: how far off `share` may be, where that hour is not known yet
    overdispersion: Floats  # by look-back: the variance of its log-odds around `share`, beyond chance
    dispersion: Floats  # a minute's variance, over that of independent trials
    burst: Floats  # the most successes by which a minute may differ from both of its neighbours
    trials: Floats  # that it was fitted to; infinite for a fixed baseline
    learning: Mask
    bursty: Mask  # whether the last day had a burst
    unit: Floats  # the trials that a weight of 1 stands for

    def at(self, times: Ints) -> Floats:
        return self.share[times // HOUR % 168]

    def band(self, times: Ints) -> tuple[Floats, Floats]:
        """Where an hour's true share lies 19 times in 20. Few trials scatter further."""
        share = np.clip(self.at(times), TINY, 1 - TINY)
        while_young = young_variance(share, self) / trial_variance(share, self.trials)
        overdispersion = self.overdispersion[LOOK_BACKS == HOUR] + while_young
        odds, factor = share / (1 - share), np.exp(2 * np.sqrt(overdispersion))
        return odds / (odds + factor), odds / (odds + 1 / factor)

    def of(self, targets: list[int]) -> "Baseline":
        return Baseline.unpacked(self.packed()[:, targets])

    def packed(self) -> Floats:
        """One column of numbers for each target. A firing alert stores its own, so the order is fixed."""
        return np.vstack(self, dtype=np.float64)

    @staticmethod
    def unpacked(packed: Floats) -> "Baseline":
        share, allowance, overdispersion, rest = np.split(packed, np.cumsum([168, 168, len(LOOK_BACKS)]))
        return Baseline(
            share, allowance, overdispersion, rest[0], rest[1], rest[2], rest[3] > 0, rest[4] > 0, rest[5]
        )


def fixed_baseline(share: Floats) -> Baseline:
    """For `below` and a pinned baseline: the same share at all times, with independent trials."""
    one, never = np.ones_like(share), np.zeros((168, share.size))
    overdispersion = np.zeros((LOOK_BACKS.size, share.size))
    return Baseline(
        np.tile(share, (168, 1)),
        never,
        overdispersion,
        one,
        one * np.inf,
        one * np.inf,
        one == 0,
        one == 0,
        one,
    )


def fit_baseline(
    hours: SlotTrials, minutes: SlotTrials, unit: Floats, recovered: SlotTrials | None = None
) -> Baseline:
    """From up to 28 days of consecutive hours and 24 hours of consecutive minutes, both ending now.

    Neither holds any incident. `recovered` has the same hours, with the counts of incidents that recovered.
    """
    counts = _without_newest(hours, minutes)
    baseline = _fit(counts, hours, minutes, unit)
    if recovered is None:
        return baseline
    # In the first week, seasons that are not yet learned would pass for the usual swing.
    incidents = _winsorized(recovered, baseline) * (_age(hours) >= WEEK)
    if not incidents.any():
        return baseline
    widened = _fit(counts + incidents, hours, minutes, unit)
    return widened._replace(allowance=baseline.allowance)  # an hour seen only in an incident is still unknown


def young_variance(share: Floats, baseline: Baseline) -> Floats:
    return settings.YOUNG_CORRELATION * share * baseline.learning


def trial_variance(share: Floats, fitted_to: Floats) -> Floats:
    """Of one trial. A share of 0 or 1 is known only to within half a trial."""
    return np.maximum(share * (1 - share), 0.5 / (fitted_to + 2) + TINY)


def cumulative(columns: Floats) -> Floats:
    running = np.zeros((len(columns), columns.shape[1] + 1, columns.shape[2]))
    columns.cumsum(axis=1, out=running[:, 1:])
    return running


def _fit(counts: Floats, hours: SlotTrials, minutes: SlotTrials, unit: Floats) -> Baseline:
    """`counts` are the successes and trials of each hour that set the standard."""
    lead, length = int(hours.starts[0]) // HOUR % 168, len(hours.starts)
    successes, trials = whole_weeks = np.zeros((2, -(-(lead + length) // 168) * 168, counts.shape[2]))
    filled = slice(lead, lead + length)
    whole_weeks[:, filled] = counts
    total = trials.sum(axis=0)
    level = np.clip(successes.sum(axis=0) / np.maximum(total, TINY), 0, 1)
    share, residual = _seasons(successes - trials * level, trials, level)

    variance = trial_variance(share, total)
    dispersion, burst, bursty = _minute_noise(minutes, variance[minutes.starts // HOUR % 168])
    burst = np.where(_in_batches(hours, minutes, level), np.inf, burst)
    weeks = trials.reshape(-1, *share.shape)
    chance = (weeks * variance).reshape(trials.shape)[filled]
    overdispersion = _overdispersion(residual[filled], chance, dispersion)

    age = _age(hours)
    learning = (age < LEARNING) | (total < MIN_TRIALS)
    allowance = _unseen(np.count_nonzero(weeks, axis=0) > 0) * _room(share, level, age) * ~learning
    return Baseline(share, allowance, overdispersion, dispersion, burst, total, learning, bursty, unit)


def _age(hours: SlotTrials) -> Ints:
    """How long ago each target reached MIN_TRIALS."""
    age: Ints = hours.starts[-1] - hours.starts[(hours.trials.cumsum(axis=0) >= MIN_TRIALS).argmax(axis=0)]
    return age


def _without_newest(hours: SlotTrials, minutes: SlotTrials) -> Floats:
    """Successes and trials by hour, less the newest, which may hold a fall that has yet to fire."""
    so_far = hours.trials.cumsum(axis=0)
    total = so_far[-1]
    before = total - minutes.trials[::-1].cumsum(axis=0)[::-1]
    newest = np.array(minutes[1:3]) * (before >= np.maximum(settings.LEAST_KEPT * total, MIN_TRIALS))
    by_hour = np.add.reduceat(newest, np.arange(0, len(before), MINUTES_AN_HOUR), axis=1)
    counts, first = np.array(hours[1:3]), int(hours.starts.searchsorted(minutes.starts[0]))
    counts[:, first : first + by_hour.shape[1]] -= by_hour

    days = slice(-settings.HELD_OUT // HOUR, None)
    old_enough = hours.starts[days, None] - hours.starts[(so_far > 0).argmax(axis=0)] >= settings.KEPT_WHOLE
    counts[:, days] *= ~(old_enough & ((so_far - hours.trials)[days] >= np.maximum(total / 2, MIN_TRIALS)))
    return counts


def _winsorized(incidents: SlotTrials, baseline: Baseline) -> Floats:
    """Their successes and trials, drawn towards the baseline until they look like a usual bad spell."""
    expected, level = baseline.at(incidents.starts) * incidents.trials, baseline.share.mean(axis=0)
    excess = incidents.successes - expected
    swing = np.sqrt(baseline.overdispersion[LOOK_BACKS <= DAY].max(axis=0)) * level * (1 - level)
    most = settings.INCIDENT_SWING * swing * incidents.trials.sum(axis=0)
    kept = np.minimum(most / (np.abs(excess.sum(axis=0)) + TINY), 1)
    return np.array([expected + kept * excess, incidents.trials])


def _seasons(residual: Floats, trials: Floats, level: Floats) -> tuple[Floats, Floats]:
    """The share at each hour of the week, and the residuals that are left."""
    share = np.tile(level, (168, 1))
    for period, step in settings.CYCLES:
        midnight = _midnight(residual, trials) if step == 24 else np.zeros(1, int)
        effect, left = _cycle(
            _roll(residual, -midnight), _roll(trials, -midnight), level * (1 - level), period, step
        )
        share += _roll(np.tile(effect.repeat(step, axis=0), (168 // period, 1)), midnight)
        residual = _roll(left, midnight)
    return np.clip(share, level / settings.MOST_SEASONAL, 1 - (1 - level) / settings.MOST_SEASONAL), residual


def _room(share: Floats, level: Floats, age: Ints) -> Floats:
    """How far under the level an unseen time of the week may lie."""
    least, most = settings.UNSEEN_ROOM
    swing = np.clip(np.ptp(share, axis=0) / (level * (1 - level) + TINY), least, most)
    log_odds = swing * (age < 2 * WEEK)
    room: Floats = level - level / (level + (1 - level) * np.exp(log_odds))
    return room


def _unseen(seen: Mask) -> Mask:
    """The hours of the week in, or shortly before, a gap at a time of day that has trials on other days."""
    hour = np.arange(168)[:, None]
    usual = np.tile(seen.reshape(7, 24, -1).any(axis=0), (7, 1))
    gap = usual & ~seen[(hour + np.arange(-1, 2)) % 168].any(axis=1)
    return np.asarray(gap[(hour + np.arange(-1, 12)) % 168].any(axis=1))


def _midnight(residual: Floats, trials: Floats) -> Ints:
    """The hour at which to part each target's days so that they differ most, for want of its time zone."""
    week = np.array([residual, trials]).reshape(2, -1, 168, trials.shape[1]).sum(axis=1)
    running = cumulative(np.concatenate([week, week[:, :23]], axis=1))
    excess, count = (running[:, 24:] - running[:, :-24]).reshape(2, 7, 24, -1)
    hour: Ints = (excess**2 / (count + 1)).sum(axis=0).argmax(axis=0)
    return hour


def _roll(values: Floats, by: Ints) -> Floats:
    return (
        np.take_along_axis(values, (np.arange(len(values))[:, None] - by) % len(values), axis=0)
        if by.any()
        else values
    )


def _cycle(
    residual: Floats, trials: Floats, variance: Floats, period: int, step: int
) -> tuple[Floats, Floats]:
    """Each step's effect, shrunk by how well it repeats, and what the other periods fail to predict."""
    shape = (-1, period // step, step, trials.shape[1])
    by_step = trials.reshape(shape)
    excess, count = residual.reshape(shape).sum(axis=2), by_step.sum(axis=2)
    all_excess, all_count, squares = excess.sum(axis=0), count.sum(axis=0), excess**2
    pairs = (all_count**2 - (count**2).sum(axis=0)).sum(axis=0)
    signal = np.maximum((all_excess**2 - squares.sum(axis=0)).sum(axis=0), 0) / np.maximum(pairs, 1)
    noise = (squares / (count + TINY)).sum(axis=(0, 1)) - signal * all_count.sum(axis=0)
    noise = np.maximum(noise / np.maximum(np.count_nonzero(count, axis=(0, 1)), 1), variance + TINY)
    prior = noise / (signal + TINY**2) + 1e-6
    others = (all_excess - excess) / (all_count - count + prior)
    return all_excess / (all_count + prior), residual - (by_step * others[:, :, None]).reshape(trials.shape)


def _minute_noise(minutes: SlotTrials, variance: Floats) -> tuple[Floats, Floats, Mask]:
    """From how neighbouring minutes differ: the dispersion, the size of a burst, and whether one came."""
    successes, trials = minutes.successes, minutes.trials
    gap = (successes[1:] * trials[:-1] - successes[:-1] * trials[1:]) ** 2
    scale = trials[1:] * trials[:-1] * (trials[1:] + trials[:-1]) * variance[1:]
    gap, pairs = gap / (scale + TINY), np.count_nonzero(scale, axis=0) + 30
    most = 16 * np.maximum(np.minimum(gap, 16).sum(axis=0) / pairs, 1)  # bursts are dealt with apart
    dispersion = np.maximum(np.minimum(gap, most).sum(axis=0) / pairs, 1)
    active = np.maximum(np.count_nonzero(trials, axis=0), 1)
    burst = np.maximum(
        settings.BURST * np.sqrt(dispersion * (trials * variance).sum(axis=0) / active), settings.LEAST_BURST
    )
    return dispersion, burst, (gap > most).sum(axis=0) >= 2


def _in_batches(hours: SlotTrials, minutes: SlotTrials, level: Floats) -> Mask:
    """Whether lone minutes may hold much of a stream's trials, so that none can be taken for a burst."""
    trials = minutes.trials
    total, active = trials.sum(axis=0), np.maximum(np.count_nonzero(trials, axis=0), 1)
    lone = (np.count_nonzero(trials[1:] * trials[:-1], axis=0) < active / 2) & (total >= 10 * active)
    large = (trials >= 10 * total / active) & (np.abs(minutes.successes - level * trials) <= trials / 4)
    paused = total * np.count_nonzero(hours.trials, axis=0) < hours.trials.sum(axis=0) / 4
    batches: Mask = lone | paused | ((trials * large).sum(axis=0) > total / 4)
    return batches


def _overdispersion(residual: Floats, chance: Floats, dispersion: Floats) -> Floats:
    """By look-back, the variance beyond chance that stretches of its length have shown."""
    _, chance = running = cumulative(np.array([residual, chance]))
    span = np.count_nonzero((chance > 0) & (chance < chance[-1]), axis=0) + 1
    found, shorter = [np.zeros_like(dispersion)], 1
    for hours in _STRETCHES.tolist():
        measurable = (span >= settings.LEAST_STRETCHES * hours) | (hours == 1)
        # In a young stream, a swing may last all day.
        variance = found[-1] * (shorter / hours) ** (settings.SWING_DECAY * (measurable | (hours > 24)))
        if measurable.any():
            step = max(hours // 2, 1)
            excess, size = running[:, hours::step] - running[:, :-hours:step]
            measured = (excess**2 / (size + TINY) - dispersion * size / (size + TINY)).sum(axis=0) / (
                size.sum(axis=0) + TINY
            )
            # Stretches are compared with a level that they helped to set.
            measured *= (span + hours) / np.maximum(span - hours, 1)
            variance = np.maximum(variance, measured * measurable)
        found.append(variance)
        shorter = hours
    return np.array(found[1:])[np.searchsorted(_STRETCHES * HOUR, LOOK_BACKS)]
