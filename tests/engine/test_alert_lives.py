"""Swings, flag rates, scopes, edits and rebuilds, through the whole engine."""

import json
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.published import published
from monitor.config import load_config
from monitor.errors import InputError
from monitor.events import SeriesKey
from monitor.units import DAY, HOUR, MINUTE, format_time
from tests.driver import START, confusion, pairs, row_of, values_of
from tests.engine.stories import BAD, GOOD, minute_of
from tests.oracle import L, P

PRECISION = {"metric": "precision", "drop": 0.02}


def feed_counts(driver, hits, trials, start, stop, caught_up=True):
    """Flagged outcomes by the minute, as a join elsewhere would publish them."""
    minutes = np.arange(start, stop).repeat(2)
    actual, ones = np.tile([1, 0], stop - start), np.ones(len(minutes), np.int64)
    count = np.where(actual, hits[minutes], (trials - hits)[minutes])
    columns = (0 * ones, START + minutes * MINUTE, count, ones, actual, np.nan * ones, 0 * ones)
    batch = published(columns, [SeriesKey("m", "")])
    driver.engine.process_published([batch], START + stop * MINUTE, caught_up=caught_up)


def swinging(seed, days, falls=()):
    rng, minutes = np.random.default_rng(seed), np.arange(days * 1440)
    level = 0.9 + 0.05 * np.sin(minutes / 1440 * 2 * np.pi)
    for start, stop in falls:
        level[start:stop] -= 0.2
    trials = rng.poisson(20, len(minutes))
    return rng.binomial(trials, level), trials


def rounded(rows):
    """Sums in another order differ in their last bits."""
    return json.loads(json.dumps(rows), parse_float=lambda text: round(float(text), 9))


def test_a_daily_swing_is_learned_and_a_fall_at_its_peak_still_pages(drive):
    peak = 9 * 1440 + 360
    driver, (hits, trials) = drive(alerts=[PRECISION]), swinging(0, 10)
    hits[peak:] = np.random.default_rng(1).binomial(trials[peak:], 0.86)  # better than any night
    feed_counts(driver, hits, trials, 0, 1440)
    assert driver.report()["rules"][0]["learning"]
    baselines = []
    for start, stop in ((1440, peak - 720), (peak - 720, peak)):
        feed_counts(driver, hits, trials, start, stop)
        [rule] = driver.report()["rules"]
        baselines.append(rule["baseline"])
    assert baselines == pytest.approx([0.85, 0.95], abs=0.015)
    assert (rule["learning"], driver.report()["alerts"]) == (False, [])
    assert rule["usual_range"][0] <= rule["baseline"] <= rule["usual_range"][1]
    feed_counts(driver, hits, trials, peak, peak + 30)
    assert [alert["resolved_at"] for alert in driver.report()["alerts"]] == [None]


def test_a_rebuild_ends_with_the_incidents_and_baseline_of_an_unbroken_run(drive):
    falls, end = [(200, 260), (3000, 3600), (7000, 7030), (8600, 8640)], 8640
    counts, unbroken = swinging(2, 6, falls), drive(alerts=[PRECISION])
    near_a_fall = {minute for span in falls for edge in span for minute in range(edge, min(edge + 6, end))}
    for start, stop in pairwise(sorted({*range(0, end, 197), *near_a_fall, end})):
        feed_counts(unbroken, *counts, start, stop)
    for batch in (700, 9000):
        rebuilt = drive(alerts=[PRECISION])
        for start in range(0, end, batch):
            feed_counts(rebuilt, *counts, start, min(start + batch, end), caught_up=False)
            assert rebuilt.restart().report()["alerts"] == []
        report = rebuilt.feed(watermark=START + end * MINUTE).report()
        assert [alert["resolution"] for alert in report["alerts"]] == ["recovered"] * 3 + [None]
        for part in ("alerts", "rules"):
            assert rounded(report[part]) == rounded(unbroken.report()[part])


def test_a_large_fall_resolves_within_minutes_of_its_end(run):
    [alert] = run().play(60, GOOD).play(20, BAD).play(12, GOOD).alerts
    assert (alert["resolution"], minute_of(alert["resolved_at"]) <= 90) == ("recovered", True)


@pytest.mark.parametrize(("flagged", "cause"), [(40, "flags_more"), (0, "flags_less")])
def test_the_flag_rate_warns_before_any_label(flagged, cause, run):
    def play(minutes, flagged):
        story.play(minutes, confusion(tp=flagged, tn=200 - flagged), keep=lambda event: isinstance(event, P))

    story = run(join={"wait": "60d"})
    play(40, 10)
    play(12, flagged)
    [alert] = story.alerts
    assert (alert["rule"], alert["causes"]) == ("flag_rate_change", [cause])
    assert (alert["floor"], alert["baseline"], alert["ceiling"]) == pytest.approx((0.025, 0.05, 0.1))
    assert alert["figure"] == alert["flagged"] / alert["predictions"] == flagged / 200
    assert values_of(story.driver.metrics(), "alert_firing", severity="warning") == [1]
    play(25, 10)
    assert story.states == [("", "resolved")]


def test_a_star_tests_each_value_of_a_segment_field_on_its_own(drive):
    driver = drive(segments=["land", "os"], alerts=[PRECISION | {"segment": {"land": "*"}}])
    for minute in range(24):
        time = START + minute * MINUTE
        streams = {("de", "x"): BAD if minute >= 20 else GOOD, ("de", "y"): GOOD[:1], ("us", "x"): GOOD * 3}
        driver.feed(
            [e for s, each in streams.items() for e in pairs(each, time, str(s), segment=s)], time + MINUTE
        )
    assert [alert["segment"] for alert in driver.report()["alerts"]] == [{"land": "de"}]
    text = driver.metrics()
    assert [values_of(text, "alert_firing", segment=f"land={land}") for land in ("de", "us")] == [[1], [0]]
    assert values_of(text, "rule_targets") == [2]


def test_a_rule_for_one_version_and_one_that_matches_nothing(run):
    rules = [
        {"metric": "precision", "below": 0.85, "version": version, "name": version}
        for version in ("v2", "v9")
    ]
    story = run(alerts=rules)
    assert story.driver.report()["warnings"] == []
    assert story.play(3, {"v1": BAD, "v2": BAD}).states == [("v2", "firing")]
    [warning] = story.driver.report()["warnings"]
    assert (warning["code"], "'v9'" in warning["message"]) == ("rule_matches_nothing", True)
    assert values_of(story.driver.metrics(), "rule_targets") == [1, 0]


def test_editing_a_firing_rule_keeps_its_incident_and_pages_again(run):
    story = run(alerts=[PRECISION]).play(30, GOOD).play(40, BAD)
    [before] = story.alerts
    story.driver.restart(alerts=[PRECISION | {"drop": 0.05}])
    assert [(a["id"], a["resolution"]) for a in story.alerts] == [(before["id"], "rule_changed")]
    assert story.play(1, BAD).states == [("", "resolved"), ("", "firing")]
    assert story.alerts[1]["baseline"] == pytest.approx(0.9)


def test_accepting_a_version_moves_its_baseline_and_no_other(run):
    story = run(alerts=[PRECISION]).play(20, {"v1": GOOD}).play(20, {"v1": GOOD, "v2": BAD})
    story.driver.restart(accepted=[{"version": "v2", "since": format_time(START + 20 * MINUTE)}])
    assert [alert["resolution"] for alert in story.alerts] == ["accepted"]
    report = story.play(10, {"v1": GOOD, "v2": BAD}).driver.report()
    baselines = [row_of(report, "rules", version=version)["baseline"] for version in ("v1", "v2")]
    assert (baselines, len(report["alerts"])) == (pytest.approx([0.9, 18 / 32]), 1)

    story.play(6, {"v3": BAD})  # its successor is held to the new normal
    story.play(4, {"v2": confusion(tp=3, fp=29)}).driver.restart()
    assert story.states == [("v2", "resolved"), ("v2", "firing")]


def test_a_new_normal_can_be_accepted_before_it_begins(run):
    story = run(alerts=[PRECISION], accepted=[{"since": format_time(START + HOUR)}])
    assert story.play(6, GOOD * 5, step=10 * MINUTE).play(20, BAD).alerts == []
    assert story.driver.report()["rules"][0]["baseline"] == pytest.approx(18 / 32)


def test_an_incident_that_outlasts_history_keeps_its_baseline(run):
    story = run(alerts=[PRECISION]).play(8, GOOD * 9, step=HOUR).play(10, BAD * 9, step=4 * DAY)
    story.driver.restart()
    assert story.play(1, BAD * 9).states == [("", "firing")]
    assert story.play(2, GOOD * 9).states == [("", "resolved")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alerts": [{"metric": "flag_rate", "drop": 0.1}]}, r"alerts\[0\].*takes `change`"),
        ({"alerts": [{"metric": "recall", "change": 2}]}, "`change` goes with `flag_rate`"),
        ({"alerts": [{"metric": "flag_rate", "change": 1}]}, r"alerts\[0\].change"),
        ({"accepted": [{"since": "01/03/2026"}]}, r"accepted\[0\].since.*2026-03-01T12:00:00Z"),
        ({"accepted": [{"model": "m"}]}, r"accepted\[0\].since"),
    ],
)
def test_a_bad_rule_or_acceptance_is_refused_by_place(settings, message):
    with pytest.raises(InputError, match=message):
        load_config(overrides=settings)


RECALL = {"metric": "recall", "drop": 0.02}


def recalled(time, share, size, version="v1", **fields):
    hits = round(share * size)
    return pairs(confusion(tp=hits, fn=size - hits), START + time, version, version=version, **fields)


def play(driver, start, stop, share, versions=("v1",), step=MINUTE):
    events = [e for t in range(start, stop, step) for v in versions for e in recalled(t, share, 20, v)]
    return driver.feed(events, START + stop)


def states(driver):
    return [(alert["version"], alert["resolution"]) for alert in driver.report()["alerts"]]


@pytest.mark.parametrize(("days_apart", "between"), [(1, 0), (1, 1), (2, 0), (7, 0)])
def test_a_bad_batch_is_no_burst(days_apart, between, drive):
    driver, gap = drive(alerts=[RECALL]), days_apart * DAY
    for number in range(6):
        time = number * gap + 9 * HOUR
        trickle = [e for t in range(time - gap, time, 20 * MINUTE) for e in recalled(t, 1, between)]
        driver.feed([*trickle, *recalled(time, 0.9 if number < 5 else 0.3, 600)], START + time + 2 * MINUTE)
        assert states(driver) == ([] if number < 5 else [("v1", None)])


def test_a_test_event_long_before_the_launch_does_not_end_the_learning(drive):
    driver = play(drive(alerts=[RECALL]).feed(recalled(0, 1, 1)), 3 * DAY, 3 * DAY + 2 * HOUR, 0.9)
    assert driver.report()["rules"][0]["learning"]
    assert states(play(driver, 3 * DAY + 2 * HOUR, 3 * DAY + 130 * MINUTE, 0.5)) == [("v1", None)]


def test_accepting_an_older_version_leaves_a_running_one_its_floor(drive):
    driver = drive(alerts=[RECALL], accepted=[{"version": "v1", "since": format_time(START + 4 * HOUR)}])
    play(play(driver, 0, 2 * HOUR, 0.9), 2 * HOUR, 4 * HOUR, 0.9, ("v1", "v2"))
    assert states(play(driver, 4 * HOUR, 5 * HOUR, 0.5, ("v1", "v2"))) == [("v2", None)]


def test_a_fall_long_after_an_accepted_level_is_not_accepted_with_it(drive):
    driver = play(drive(alerts=[RECALL]), 0, 3 * DAY, 0.9, step=HOUR)
    play(driver, 3 * DAY, 4 * DAY, 0.5, step=HOUR).restart(accepted=[{"since": format_time(START)}])
    assert states(play(driver, 4 * DAY, 5 * DAY, 0.5, step=HOUR)) == [("v1", None)]


def test_a_new_rule_is_tested_without_waiting_for_a_label(drive):
    driver = play(drive(alerts=[{"metric": "recall", "below": 0.3}]), 0, HOUR, 0.5).feed(
        watermark=START + 2 * HOUR
    )
    driver.restart(alerts=[{"metric": "recall", "below": 0.9}]).feed(watermark=START + 2 * HOUR + MINUTE)
    assert states(driver) == [("v1", None)]


def test_a_replaced_version_keeps_firing_while_only_its_labels_come(drive):
    driver = drive(alerts=[{"metric": "recall", "below": 0.9}], join={"wait": "30d"})
    driver.feed([P(f"old-{n}", START + n * 1000, n % 2, version="v1") for n in range(1200)], START + HOUR)
    for minute in range(0, 60, 10):
        time = START + 10 * DAY + minute * MINUTE
        labels = [L(f"old-{minute * 20 + n}", time + n * 3000, 1) for n in range(200)]
        driver.feed([*labels, P(f"new-{minute}", time, 1, version="v2")], time + 10 * MINUTE)
    assert states(driver) == [("v1", None)]


def test_a_segment_that_stops_retires_after_a_week(drive):
    driver = drive(segments=["land"], alerts=[{"metric": "recall", "below": 0.9, "segment": {"land": "*"}}])
    driver.feed(recalled(0, 0.2, 200, segment=("de",)), START + MINUTE)
    for day in range(1, 9):
        assert states(driver) == [("v1", None)]
        driver.feed(recalled(day * DAY - HOUR, 1, 20, segment=("fr",)), START + day * DAY)
    assert states(driver) == [("v1", "retired")]
