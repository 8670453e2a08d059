"""Fits a baseline: the share of successes to expect at each hour of the week, and its overdispersion.

The model is a level plus daily and weekly effects, each shrunk by how well it repeats. The last axis of every
array is the target. SlotTrials may be fractional.
"""

from typing import NamedTuple

import numpy as np

from monitor.events import Floats, Ints, Mask
from monitor.units import DAY, HOUR, MINUTE

WEEK = 7 * DAY
MINUTES_AN_HOUR = HOUR // MINUTE
LOOK_BACKS: Ints = np.array(
    [n * MINUTE for n in (1, 2, 4, 8, 16, 32)]
    + [n * HOUR for n in (1, 2, 4, 8, 16, 24)]
    + [n * DAY for n in (2, 4, 7, 14, 32)]
)
FITTED_FROM = 28 * DAY
MIN_TRIALS = 100
LEARNING = 2 * DAY  # for this long after its first trials, only a large fall fires
TINY = 1e-12
_CYCLES = ((24, 1), (168, 24), (168, 4), (168, 1))  # a period and its step, in hours
_YOUNG_CORRELATION = 0.011  # between trials, times the share: assumed while learning, so that no swing pages
_WEEKEND = 0.065  # how much worse a time of the week may be that has not been seen yet
_HALF_LIFE = 10 * DAY
_BURST = 3.0  # standard deviations
_LEAST_BURST = 4  # successes; a sparse stream has lone minutes with a few trials all the time
_STRETCHES = LOOK_BACKS[LOOK_BACKS >= HOUR] // HOUR  # hours
_LEAST_STRETCHES = 5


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
        overdispersion = self.overdispersion[LOOK_BACKS == HOUR] + young_variance(
            share, self
        ) / trial_variance(share, self.trials)
        odds, factor = share / (1 - share), np.exp(2 * np.sqrt(overdispersion))
        return odds / (odds + factor), odds / (odds + 1 / factor)

    def burst_of(self, hours: SlotTrials) -> Floats:
        """As `burst`, for each of these hours."""
        chance = self.dispersion * hours.trials * trial_variance(self.at(hours.starts), self.trials)
        return np.maximum(_BURST * np.sqrt(chance), self.burst)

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


def fit_baseline(hours: SlotTrials, minutes: SlotTrials, unit: Floats) -> Baseline:
    """From up to 28 days of consecutive hours and 24 hours of consecutive minutes, both ending now."""
    lead, length = int(hours.starts[0]) // HOUR % 168, len(hours.starts)
    successes, trials = counts = np.zeros((2, -(-(lead + length) // 168) * 168, hours.successes.shape[1]))
    filled = slice(lead, lead + length)
    counts[:, filled] = _without_newest(hours, minutes)
    total = trials.sum(axis=0)
    weight = 0.5 ** ((filled.stop - np.arange(len(trials)))[:, None] * HOUR / _HALF_LIFE)
    successes, trials = successes * weight, trials * weight
    level = successes.sum(axis=0) / np.maximum(trials.sum(axis=0), TINY)

    share, residual = np.tile(level, (168, 1)), successes - trials * level
    for period, step in _CYCLES:
        midnight = _midnight(residual, trials) if step == 24 else np.zeros(1, int)
        effect, left = _cycle(
            _roll(residual, -midnight), _roll(trials, -midnight), level * (1 - level), period, step
        )
        share += _roll(np.tile(effect.repeat(step, axis=0), (168 // period, 1)), midnight)
        residual = _roll(left, midnight)
    share = np.clip(share, level / 8, 1 - (1 - level) / 8)

    variance = trial_variance(share, total)
    dispersion, burst, bursty = _minute_noise(minutes, variance[minutes.starts // HOUR % 168])
    burst = np.where(_in_batches(hours, minutes, level), np.inf, burst)
    weeks = trials.reshape(-1, *share.shape)
    chance = (weeks * variance).reshape(trials.shape)
    overdispersion = _overdispersion(residual[filled], chance[filled], (chance * weight * dispersion)[filled])

    age = (length - 1 - (hours.trials.cumsum(axis=0) >= MIN_TRIALS).argmax(axis=0)) * HOUR
    learning = (age < LEARNING) | (total < MIN_TRIALS)
    # A first weekend that pages is blanked. The second gets twice the room, or it would never be learned.
    room = np.select([learning, age < WEEK, age < 2 * WEEK], [0, _WEEKEND, 2 * _WEEKEND], 0)
    allowance = _unseen(np.count_nonzero(weeks, axis=0) > 0) * room * np.minimum(2 * level, 1)
    return Baseline(share, allowance, overdispersion, dispersion, burst, total, learning, bursty, unit)


def young_variance(share: Floats, baseline: Baseline) -> Floats:
    return _YOUNG_CORRELATION * share * baseline.learning


def trial_variance(share: Floats, fitted_to: Floats) -> Floats:
    """Of one trial. A share of 0 or 1 is known only to within half a trial."""
    return np.maximum(share * (1 - share), 0.5 / (fitted_to + 2) + TINY)


def cumulative(columns: Floats) -> Floats:
    running = np.zeros((len(columns), columns.shape[1] + 1, columns.shape[2]))
    columns.cumsum(axis=1, out=running[:, 1:])
    return running


def _without_newest(hours: SlotTrials, minutes: SlotTrials) -> Floats:
    """Successes and trials by hour, less the newest day or quarter of the trials, which may hold a fall."""
    total = hours.trials.sum(axis=0)
    before = total - minutes.trials[::-1].cumsum(axis=0)[::-1]
    newest = np.array(minutes[1:3]) * (before >= np.maximum(0.75 * total, MIN_TRIALS))
    by_hour = np.add.reduceat(newest, np.arange(0, len(before), MINUTES_AN_HOUR), axis=1)
    counts, first = np.array(hours[1:3]), int(hours.starts.searchsorted(minutes.starts[0]))
    counts[:, first : first + by_hour.shape[1]] -= by_hour
    return counts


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
    burst = np.maximum(_BURST * np.sqrt(dispersion * (trials * variance).sum(axis=0) / active), _LEAST_BURST)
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


def _overdispersion(residual: Floats, chance: Floats, noise: Floats) -> Floats:
    """By look-back, the variance beyond chance that stretches of its length have shown."""
    residual, chance, _ = running = cumulative(np.array([residual, chance, noise]))
    span = np.count_nonzero((chance > 0) & (chance < chance[-1]), axis=0) + 1
    overdispersion = {0: residual[0]}
    for hours in _STRETCHES[max(span.max() / _LEAST_STRETCHES, 1) >= _STRETCHES].tolist():
        step = max(hours // 2, 1)
        excess, size, luck = running[:, hours::step] - running[:, :-hours:step]
        beyond = (excess**2 - luck) / (size + TINY)
        measured = np.maximum(beyond.sum(axis=0), 0) / (size.sum(axis=0) + TINY)
        # Stretches are compared with a level that they helped to set, and a few prove nothing.
        measured *= (span + hours) / np.maximum(span - hours, 1)
        overdispersion[hours] = np.where(
            span >= _LEAST_STRETCHES * hours, measured, overdispersion[max(overdispersion)]
        )
    return np.array(
        [overdispersion[min(max(length // HOUR, 1), max(overdispersion))] for length in LOOK_BACKS.tolist()]
    )
