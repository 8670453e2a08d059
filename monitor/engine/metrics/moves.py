"""How many predictions a label would move between right and wrong, of those that have none yet.

Each starts as right, or as whatever silence implies. The rate of moves is learned from the labelled ones,
allowing for which kind of label comes sooner, and for their bands of scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from monitor.engine.counts import keys
from monitor.engine.metrics.band_pace import Arrivals, band_shifts
from monitor.engine.metrics.maturity import Maturity
from monitor.engine.metrics.rates import expected_events, pooled_rate
from monitor.engine.metrics.strata import Strata, nearby
from monitor.events import Floats, Ints
from monitor.scores import BAND_COUNT, NO_SCORE

_PACE_ERROR, _PACE_ERROR_OF_REPORTS = 0.08, 0.02  # of the fitted pace of labels
_BAND_PACE_ERROR = 1.0  # of how far a band's pace lies from that of its class
_SETTLED_POWER = 16  # on the share of labels that has come, so that only nearly mature cohorts count
_NEIGHBOURS = nearby(0.2)
_FAINT = 0.05  # events' worth by which a band's neighbours lean on their unit
_PRIOR_TRIALS = 10  # of a unit's usual mix of bands, beside those of a window
_TINY = 1e-6


class Moves(NamedTuple):
    """By unit and window."""

    mean: Floats
    variance: Floats


class _Rates(NamedTuple):
    """What the labels tell of how often a prediction moves."""

    events: Floats  # these two are by cell, scaled to tell as much as plain trials
    trials: Floats
    unseen: Floats  # trials that stand for what is likely; these three are by unit
    rate: Floats
    prior: Floats  # the trials' worth by which a band's `wary_rate` leans on its unit
    band_trials: Floats
    band_rate: Floats
    wary_rate: Floats  # for the variance, since a band that looks safe may not be

    def by_band_at(self, rate: Floats, trials: Floats, evenness: Floats) -> Floats:
        """Each band's rate when these `trials`, by band, put its unit's at this.

        A rise takes the same share of what is left in each. Labels that always favour risky bands cannot show
        that, so as `evenness` falls, bands rise in proportion.
        """
        trials = trials + _PRIOR_TRIALS * _mix(self.band_trials + _TINY)
        usual = (_mix(trials) * self.band_rate).sum(axis=1, keepdims=True)
        scaled = (self.band_rate * rate / self.rate).clip(0, 1)
        risen = 1 - (1 - self.band_rate) * (1 - usual * rate / self.rate).clip(0) / (1 - usual)
        return np.where(rate > self.rate, scaled + evenness * (risen - scaled), scaled)

    def error_of_bands(self, exposure: Floats) -> Floats:
        """The variance that comes of unlabelled predictions lying in other bands than the labelled ones."""
        unmatched = exposure - exposure.sum(axis=2, keepdims=True) * _mix(self.band_trials)[:, None]
        trials = self.band_trials + self.prior
        apart = (unmatched**2 * (self.wary_rate * (1 - self.wary_rate) / (trials + 1))[:, None]).sum(axis=2)
        guessed = (unmatched.clip(0) * (self.prior / trials)[:, None]).sum(axis=2)  # these err together
        variance: Floats = apart + (guessed * 0.5 / self.prior) ** 2
        return variance


class MoveModel:
    """`unit` numbers the rows of `strata` from 0 to under `units`. `within` is by block and window."""

    def __init__(
        self, strata: Strata, unit: Ints, units: int, widths: Ints, within: Floats, maturity: Maturity
    ) -> None:
        self._strata, self._unit, self._units, self._maturity = strata, unit, units, maturity
        self._widths, self._within = widths.astype(np.float64), within
        self._block, self._band, self._made = strata.block, strata.band, strata.made
        self._if_right, self._if_wrong = maturity.arrived(strata.time, keys.predicted(strata.unit))

    def mistakes(
        self, stands_for: Floats, likely: Floats | float = 0.5, *, all_spoken_for: bool = False
    ) -> tuple[Floats, Moves]:
        """How many predictions start as right, and how many of those are mistakes.

        Within its band, each label speaks as loudly as it `stands_for` others. A unit with no labels has the
        `likely` rate. With `all_spoken_for`, weights cover the predictions that never get a label, so those
        are left out.
        """
        (if_right, if_wrong), labelled = self._arrived_by_band(), self._strata.labelled
        sums, squares = (self._by_band(labelled * stands_for**power).sum(axis=1) for power in (1, 2))
        worth = stands_for * (sums / squares.clip(_TINY**2))[self._unit, self._band]  # Kish's
        right, wrong = self._strata.right * worth, self._strata.wrong * worth
        lag = (if_wrong + _TINY) / (if_right + _TINY)
        learned = self._learn(wrong, wrong + lag * right, lambda rate: 1 - rate + rate * lag, likely)
        usual = learned.band_rate[self._unit, self._band]
        chosen = self._chosen(usual * if_wrong + (1 - usual) * if_right, np.ones(len(usual)))
        wrong_out, right_out = 1 - chosen * if_wrong, 1 - chosen * if_right
        waiting = self._made - labelled
        if all_spoken_for:
            never = (1 - chosen) / (usual * wrong_out + (1 - usual) * right_out)
            waiting, wrong_out, right_out = waiting * (1 - never), 1 + _TINY - if_wrong, 1 + _TINY - if_right

        def mistakes(rate: Floats) -> Floats:
            expected: Floats = waiting * rate * wrong_out / (rate * wrong_out + (1 - rate) * right_out)
            return expected

        most = self.by_window(waiting)
        doubt = _PACE_ERROR * (1 - np.minimum(lag, 1 / lag))
        doubt = np.hypot(doubt, _BAND_PACE_ERROR * (if_right - self._if_right))
        return most, self._moves(learned, mistakes, doubt, most)

    def reports(self, *, of_mistakes: bool) -> Moves:
        """Labels that are yet to contradict what silence implies."""
        strata = self._strata
        reported, arrived = (strata.wrong, self._if_wrong) if of_mistakes else (strata.right, self._if_right)
        silent = strata.implied * (strata.is_wrong != of_mistakes)
        most = self.by_window(silent * ((arrived < 1) | (self._maturity.tail > 0)))
        learned = self._learn(reported, self._made * arrived, lambda rate: (1 - rate * arrived) / (1 - rate))
        doubt = _PACE_ERROR_OF_REPORTS * (1 - arrived)
        return self._moves(learned, lambda rate: self._made * rate * (1 - arrived), doubt, most)

    def _arrived_by_band(self) -> tuple[Floats, Floats]:
        """The share of labels that has come, if right and if wrong. Mature cohorts tell what to expect."""
        strata, if_right, if_wrong = self._strata, self._if_right, self._if_wrong
        if not strata.unlabelled[(if_right < 1) & (self._band != NO_SCORE)].any():
            return if_right, if_wrong
        settled = np.minimum(if_right, if_wrong) ** _SETTLED_POWER
        learned = self._learn(strata.wrong * settled, strata.labelled * settled, np.ones_like)
        usual = learned.band_rate[self._unit, self._band]
        labels = self._made * self._chosen(usual * if_wrong + (1 - usual) * if_right, settled)
        sides = (strata.right, if_right, labels * (1 - usual)), (strata.wrong, if_wrong, labels * usual)
        right, wrong = (
            Arrivals(self._by_band(come), self._by_band(eventual * arrived), self._by_band(eventual))
            for come, arrived, eventual in sides
        )
        of_right, of_wrong = band_shifts(right, wrong)
        cells = self._unit, self._block, self._band
        return expit(logit(if_right) + of_right[cells]), expit(logit(if_wrong) + of_wrong[cells])

    def _chosen(self, arrived: Floats, weight: Floats) -> Floats:
        """By cell, the share of its band that ever gets a label."""
        labelled, due = (
            self._by_band(each * weight).sum(axis=1) + _TINY
            for each in (self._strata.labelled, self._made * arrived)
        )
        chosen: Floats = (labelled / due).clip(0, 1 - _TINY)[self._unit, self._band]
        return chosen

    def _learn(
        self,
        events: Floats | Ints,
        trials: Floats,
        noise: Callable[[Floats], Floats],
        likely: Floats | float = 0.5,
    ) -> _Rates:
        """Both are by cell. `noise` is a trial's variance against that of a plain trial, at a rate."""
        unseen = np.broadcast_to(np.maximum(0.5 / likely - 1, 0), self._units)
        rate = pooled_rate(self._by_unit(events), self._by_unit(trials) + unseen)[:, None]
        worth = 1 / noise(rate[self._unit, 0])
        band_events, band_trials = (self._by_band(each * worth).sum(axis=1) for each in (events, trials))
        band_trials, prior = np.maximum(band_trials, band_events), 0.5 / np.minimum(rate, 1 - rate)
        # A band leans on its neighbours by one trial. Leaning on the unit would bias every safe or risky one.
        near = (band_events @ _NEIGHBOURS + _FAINT) / (band_trials @ _NEIGHBOURS + _FAINT / rate)
        band_rate = (band_events + near) / (band_trials + 1)
        wary = (band_events + prior * rate) / (band_trials + prior)
        mean_rate = np.average(band_rate, axis=1, weights=band_trials + _TINY, keepdims=True)
        return _Rates(events * worth, trials * worth, unseen, mean_rate, prior, band_trials, band_rate, wary)

    def _moves(self, rates: _Rates, moved: Callable[[Floats], Floats], doubt: Floats, most: Floats) -> Moves:
        """`moved` gives each cell's moves at a rate. `doubt` is their relative error from the pace."""
        if not most.any():
            return Moves(most, most)
        usual = rates.band_rate[self._unit, self._band]
        risk = usual / rates.rate[self._unit, 0]  # of a cell's band, against its unit
        exposure = (moved(usual) - moved(0.99 * usual)) / (0.01 * usual)  # moves for each unit of rate
        rate, variance = self._rate_by_window(rates, exposure, risk)
        events_in, trials_in, exposure_in = map(
            self._by_window_and_band, (rates.events, rates.trials, exposure)
        )
        band_rates = self._band_rates(rates, rate, trials_in, risk)
        mean = self._moved_by_window(moved, band_rates)

        missed, unsure = _misfit(events_in, trials_in, exposure_in, band_rates)
        mean += missed
        variance += unsure + rates.error_of_bands(exposure_in)
        variance += (rate * self.by_window(self._made * doubt)) ** 2
        variance += (self._unseen_share() * (mean + self.by_window(rates.events) + 1)) ** 2
        return Moves(mean.clip(0, most), np.minimum(variance, (most / 2) ** 2))

    def _rate_by_window(self, rates: _Rates, exposure: Floats, risk: Floats) -> tuple[Floats, Floats]:
        """Each unit's rate, which may change over time, and the variance of the moves that it gives."""
        by_block = self._by_block(exposure * risk)[..., None] * self._within
        events, trials = self._by_block(rates.events), self._by_block(rates.trials * risk)
        trials[:, 0] += rates.unseen
        total, variance = expected_events(events, trials, self._widths, np.dstack([by_block, trials]))
        # Only the course in time is taken from that. Its prior would add mistakes where they are rare.
        level = (rates.rate * trials.sum(axis=1, keepdims=True) + _TINY) / (total[:, -1:] + _TINY)
        rate = (level * total[:, :-1] / by_block.sum(axis=1).clip(_TINY**2)).clip(0, 1)
        return rate, variance[:, :-1]

    def _band_rates(self, rates: _Rates, rate: Floats, trials: Floats, risk: Floats) -> Floats:
        """By unit, window and band, from the `rate` and `trials` of each unit and window."""
        mean_risk = self._by_unit(self._made * risk) / (self._by_unit(self._made) + _TINY)  # 1 among labels
        evenness = np.minimum(mean_risk, 1)[:, None]
        windows = range(rate.shape[1])
        return np.stack([rates.by_band_at(rate[:, [at]], trials[:, at], evenness) for at in windows], axis=1)

    def _moved_by_window(self, moved: Callable[[Floats], Floats], band_rates: Floats) -> Floats:
        mean = np.zeros(band_rates.shape[:2])
        for window, inside in enumerate(self._within.T):
            by_cell = moved(band_rates[self._unit, window, self._band])
            mean[:, window] = self._by_unit(by_cell * inside[self._block])
        return mean

    def _unseen_share(self) -> float:
        """Labels may come at ages that no prediction has reached. Their share is a geometric series."""
        ratio = min(2 * self._maturity.tail, 0.999)
        return self._maturity.tail * ratio / (1 - ratio)

    def _by_window_and_band(self, values: Floats) -> Floats:
        sums: Floats = np.einsum("ubk,bw->uwk", self._by_band(values), self._within)
        return sums

    def _by_unit(self, values: Floats | Ints) -> Floats:
        return np.bincount(self._unit, values, self._units).astype(np.float64).clip(0)

    def _by_block(self, values: Floats | Ints) -> Floats:
        return _summed(values, (self._unit, self._block), (self._units, len(self._within)))

    def _by_band(self, values: Floats | Ints) -> Floats:
        """And by block."""
        shape = (self._units, len(self._within), BAND_COUNT)
        return _summed(values, (self._unit, self._block, self._band), shape)

    def by_window(self, values: Floats | Ints) -> Floats:
        sums: Floats = self._by_block(values) @ self._within
        return sums


def _misfit(events: Floats, trials: Floats, exposure: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """Further moves that a window's own labels show in seldom-reviewed bands, and their variance.

    All four are by unit, window and band. Where labels are spread evenly, there are none.
    """
    even = exposure.sum(axis=2, keepdims=True) / (trials.sum(axis=2, keepdims=True) + 1)
    stands_for = (exposure - even * trials) / (trials + 1)
    found = (stands_for * (events - trials * rates)).sum(axis=2)
    noise = (stands_for**2 * np.maximum(trials * rates * (1 - rates), events * (1 - rates) ** 2)).sum(axis=2)
    believed = (1 - noise / (found**2 + _TINY)).clip(0)  # James and Stein's shrinkage
    return believed * found, np.minimum(found**2, 2 * noise)


def _mix(by_band: Floats) -> Floats:
    shares: Floats = by_band / by_band.sum(axis=1, keepdims=True).clip(_TINY)
    return shares


def _summed(values: Floats | Ints, places: tuple[Ints, ...], shape: tuple[int, ...]) -> Floats:
    sums = np.bincount(np.ravel_multi_index(places, shape), values, int(np.prod(shape)))
    return sums.reshape(shape).astype(np.float64).clip(0)
