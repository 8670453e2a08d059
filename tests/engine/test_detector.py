"""The statistical method: what a baseline is fitted to, and how much a look-back can prove."""

import numpy as np
import pytest

from monitor.engine.alerts import likelihood
from monitor.engine.alerts.baseline import LOOK_BACKS, SlotTrials, fit_baseline, fixed_baseline
from monitor.engine.alerts.likelihood import LookBackSums
from monitor.events import Labels, Predictions, SeriesKey
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START
from tests.engine.stories import minute_of

PRECISION = [{"metric": "precision", "drop": 0.02}]
PAGE_LEVEL = likelihood.page_level(30 * DAY)
HOURS = 28 * 24


def feed_flags(driver, minutes, right, until, weights=None):
    """One flag in each of these minutes, labelled at once."""
    time, place, ones = START + minutes * MINUTE, np.arange(len(minutes)), np.ones_like(minutes)
    ids = [f"{until}-{n}" for n in place.tolist()]
    made = Predictions(ids, time, place, ones, ones * np.nan, 0 * ones, [SeriesKey("m", "")], weights)
    driver.engine.process([made, Labels(ids, time, place, right.astype(np.int64))], START + until * MINUTE)


def by_hour(shares, trials):
    starts = START + np.arange(HOURS + 1) * HOUR
    trials = np.append(np.broadcast_to(trials, HOURS), 0.0)[:, None]
    return SlotTrials(starts, trials * np.append(shares, 0)[:, None], trials)


def fitted(shares, trials=600, **more):
    """From four weeks of hours. The last day's minutes split each hour evenly."""
    hours = by_hour(shares, trials)
    starts = hours.starts[-25] + np.arange(24 * 60) * MINUTE
    minutes = SlotTrials(starts, *(each[-25:-1].repeat(60, axis=0) / 60 for each in hours[1:3]))
    return fit_baseline(hours, minutes, np.ones(1), **more)


def llr_of(baseline, successes, trials, look_back):
    counted = (look_back == LOOK_BACKS)[None, :, None]
    share = baseline.share.mean()
    sums = LookBackSums(successes * counted, trials * counted, trials * share * counted, 0.0 * counted)
    return likelihood.change_llr(sums, baseline, np.array([share - 0.02]), -1).max()


def test_a_fall_on_the_fourth_day_of_a_calm_stream_pages_within_the_hour(drive):
    rng, driver, began = np.random.default_rng(0), drive(alerts=PRECISION), 3 * 1440 + 600
    minutes = np.arange(began + 240).repeat(60)
    broken = (minutes >= began) & (rng.random(len(minutes)) < 1 / 12)
    feed_flags(driver, minutes, rng.random(len(minutes)) < np.where(broken, 0.05, 0.92), began + 240)
    [alert] = driver.report()["alerts"]
    assert began < minute_of(alert["fired_at"]) <= began + 60


def test_a_fall_among_heavy_cases_does_not_recover_on_light_ones(drive):
    rng, began, ended = np.random.default_rng(0), 3 * 1440, 4 * 1440
    driver = drive(alerts=PRECISION, predictions={"fields": {"weight": "amount"}})
    minutes = np.arange(ended + 720).repeat(5)
    # During the fall, heavy cases come only in the first half of every four hours.
    falling = (minutes >= began) & (minutes < ended)
    heavy = (rng.random(len(minutes)) < 0.04) & ~(falling & (minutes % 240 >= 120))
    right = rng.random(len(minutes)) < np.where(heavy & falling, 0.2, 0.9)
    feed_flags(driver, minutes, right, ended + 720, np.where(heavy, 1000.0, 1.0))
    [alert] = driver.report()["alerts"]
    assert began < minute_of(alert["fired_at"]) < ended < minute_of(alert["resolved_at"])


def test_a_handful_of_mistakes_does_not_page_however_high_the_baseline():
    baseline = fixed_baseline(np.array([0.99]))._replace(trials=np.array([300.0]))
    assert llr_of(baseline, 0, 4, 4 * HOUR) < PAGE_LEVEL < llr_of(baseline, 0, 8, 4 * HOUR)


def test_a_fall_of_some_days_does_not_become_its_own_baseline():
    baseline = fitted(np.where(np.arange(HOURS) < 23 * 24, 0.9, 0.7))
    assert baseline.share == pytest.approx(0.9)
    assert baseline.overdispersion == pytest.approx(0)


def test_a_week_that_is_far_worse_than_any_other_pages_though_days_swing():
    days = np.random.default_rng(0).normal(0.75, 0.1, 28)
    baseline, trials = fitted(days.repeat(24), trials=10), 7 * 24 * 10
    level = baseline.share.mean()
    assert llr_of(baseline, (level - 0.05) * trials, trials, 7 * DAY) < PAGE_LEVEL
    assert llr_of(baseline, (level - 0.2) * trials, trials, 7 * DAY) > PAGE_LEVEL


@pytest.mark.parametrize("swing", [0, 0.05])
def test_a_recovered_incident_counts_only_as_far_as_the_stream_usually_swings(swing):
    shares = 0.8 + swing * np.random.default_rng(0).normal(size=HOURS)
    incident = np.arange(HOURS) // 48 == 5
    without = fitted(shares, 6000 * ~incident)
    counted = fitted(shares, 6000 * ~incident, recovered=by_hour(np.full(HOURS, 0.1), 6000 * incident))
    # Two of the 22 days that are fitted lie two standard deviations low.
    assert without.share.mean() - counted.share.mean() == pytest.approx(2 * swing * 2 / 22, abs=0.001)
    daily = LOOK_BACKS == DAY
    assert (counted.overdispersion[daily] > without.overdispersion[daily] + 1e-9) == bool(swing)


def test_successes_slightly_over_their_trials_are_no_fall():
    baseline = fitted(np.full(HOURS, 1.01))
    assert baseline.share == pytest.approx(1)
    assert np.isfinite(baseline.packed()).all()
    assert llr_of(baseline, 101, 100, HOUR) == 0
