"""Quality rules, on simulated traffic through the whole engine."""

from itertools import chain

import numpy as np
import pytest
from scipy.stats import binomtest

from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, confusion, pairs, replayed, report_of, row_of, values_of
from tests.engine.stories import BAD, GOOD, minute_of
from tests.oracle import L, P

BELOW = [{"metric": "precision", "below": 0.85}]


def backtest(events, watermark, **config):
    return report_of(replayed(events, watermark, **config))["alerts"]


def test_default_rules_page_on_a_drop_and_say_what_happened(run):
    story = run().play(60, GOOD).play(3, BAD)
    [alert] = story.alerts
    assert (alert["rule"], alert["model"], alert["class"]) == ("precision_drop", "m", "1")
    assert (alert["tp"], alert["fp"], alert["figure"]) == (36, 28, 36 / 64)
    assert (alert["baseline"], alert["floor"]) == pytest.approx((0.9, 0.88))
    assert (minute_of(alert["since"]), minute_of(alert["fired_at"])) == (60, 62)
    assert alert["causes"] == ["flags_more"]
    text = story.driver.metrics()
    assert values_of(text, "alert_firing", severity="critical") == [1, 0]
    assert values_of(text, "alert_outcomes") == [36, 28, 4, 12]


@pytest.mark.parametrize("outcomes", [confusion(tp=3, fn=2), confusion(tn=500), confusion(fp=2, tn=9)])
def test_a_handful_of_outcomes_or_an_undefined_figure_is_no_evidence(outcomes, run):
    rules = [{"metric": metric, "below": 0.75} for metric in ("precision", "recall", "f1")]
    assert run(alerts=rules).play(1, outcomes).play(5).alerts == []


def test_f1_is_tested_on_its_own_scale(run):
    rules = [
        {"metric": "f1", "below": 0.89, "name": "under"},
        {"metric": "f1", "below": 0.92, "name": "over"},
    ]
    story = run(alerts=rules).play(10, GOOD * 50)
    assert [(a["rule"], a["figure"]) for a in story.alerts] == [("over", 0.9)]


def test_overwhelming_evidence_does_not_wait_for_the_minute(drive):
    driver = drive(alerts=BELOW).feed().feed(pairs(confusion(tp=15, fp=15)), START + 1000)
    assert driver.report()["alerts"] == []  # enough only at the end of the minute
    driver.feed(pairs(confusion(tp=100, fp=100), START + 1000), START + 2000)
    assert driver.report()["alerts"][0]["fired_at"] == "2026-01-01T00:00:02Z"


def test_nothing_but_recovery_resolves(run):
    story = run().play(60, GOOD).play(5, BAD)
    story.driver.restart()
    story.play(5, BAD, keep=lambda event: isinstance(event, P)).play(40, step=DAY)
    story.driver.restart(alerts=[{"metric": "precision", "drop": 0.02, "name": "renamed"}])
    assert story.play(2).states == [("", "firing")]
    assert values_of(story.driver.metrics(), "alert_baseline_ratio", rule="renamed") == [pytest.approx(0.9)]
    assert story.play(5, BAD).play(64, GOOD).states == [("", "resolved")]


def test_an_incident_does_not_lower_the_baseline_for_the_next(run):
    story = run().play(30, GOOD).play(300, BAD).play(70, GOOD)
    assert values_of(story.driver.metrics(), "alert_baseline_ratio", metric="precision") == [
        pytest.approx(0.9)
    ]
    assert story.play(3, BAD).states == [("", "resolved"), ("", "firing")]


def test_a_figure_just_under_its_floor_pages_once_and_does_not_flap(drive):
    rng, driver = np.random.default_rng(1), drive(alerts=[{"metric": "precision", "below": 0.9}])
    minutes = [
        pairs(confusion(tp=hits, fp=20 - hits), START + minute * MINUTE)
        for minute, hits in enumerate(rng.binomial(20, 0.87, 1500))
    ]
    for stop in range(100, 1501, 100):  # each minute of a batch is checked
        driver.feed(list(chain(*minutes[stop - 100 : stop])), START + stop * MINUTE)
    assert [alert["resolved_at"] for alert in driver.report()["alerts"]] == [None]


def test_a_baseline_is_armed_once_it_is_known_and_forgets_after_four_weeks(run):
    story = run().play(1, GOOD)
    assert values_of(story.driver.metrics(), "alert_baseline_ratio") == []
    story.play(1, confusion(tp=2000), step=29 * DAY).play(8, GOOD, step=HOUR)
    assert values_of(story.driver.metrics(), "alert_baseline_ratio") == pytest.approx([0.9, 0.9, 0.5])
    assert story.alerts == []


def test_a_pinned_baseline_needs_no_history(run):
    [alert] = run(alerts=[{"metric": "precision", "drop": 0.05, "baseline": 0.9}]).play(2, BAD).alerts
    assert (alert["baseline"], alert["floor"]) == pytest.approx((0.9, 0.85))


def test_a_bad_version_pages_against_the_old_baseline_until_it_is_rolled_back(run):
    story = run().play(60, {"v1": GOOD}).play(10, {"v2": BAD})
    assert story.states == [("v2", "firing")]
    assert story.alerts[0]["causes"] == ["new_version", "flags_more"]
    assert story.play(10, {"v1": GOOD}).states == [("v2", "firing")]
    assert story.play(10, {"v1": GOOD}).states == [("v2", "resolved")]
    assert story.play(5, {"v2": BAD}).states == [("v2", "resolved"), ("v2", "firing")]


def test_a_better_canary_does_not_page_the_old_version(run):
    assert run().play(10, {"v1": GOOD}).play(200, {"v1": GOOD, "v2": confusion(tp=100)}).alerts == []


def test_a_version_pages_even_if_its_labels_come_after_it_was_replaced(drive):
    driver = drive(alerts=BELOW)
    first, second = pairs(BAD * 5, version="v1"), pairs(GOOD * 5, START + HOUR, version="v2")
    driver.feed([event for event in first + second if isinstance(event, P)], START + HOUR)
    for events, hour, resolved in ((first, 5, False), (second, 6, True)):
        labels = [event._replace(time=START + hour * HOUR) for event in events if isinstance(event, L)]
        driver.feed(labels, START + hour * HOUR + MINUTE).feed(watermark=START + hour * HOUR + 2 * MINUTE)
        assert [bool(alert["resolved_at"]) for alert in driver.report()["alerts"]] == [resolved]


@pytest.mark.parametrize(("seed", "dated_at_upload"), [(0, True), (1, False)])
def test_a_broken_model_labelled_nightly_pages_once(seed, dated_at_upload, drive):
    rng, driver = np.random.default_rng(seed), drive(join={"wait": "26h"})
    for day in range(16):
        times = (START + day * DAY + np.sort(rng.integers(0, DAY, 300))).tolist()
        truth = rng.random(300) < 0.4
        predicted = np.where(truth, rng.random(300) < 0.9, rng.random(300) < (0.07 if day < 8 else 0.3))
        night = START + (day + 1) * DAY
        driver.feed([P(f"{day}-{n}", times[n], int(predicted[n])) for n in range(300)], night)
        labels = [L(f"{day}-{n}", night if dated_at_upload else times[n], int(truth[n])) for n in range(300)]
        driver.feed(labels, night + 1000)
        for hour in (1, 12):
            driver.feed(watermark=night + hour * HOUR)
    [alert] = driver.report()["alerts"]
    assert (alert["metric"], alert["resolved_at"]) == ("precision", None)
    assert 9 <= minute_of(alert["fired_at"]) / 1440 < 11


def test_rules_keep_their_state_until_caught_up(run):
    story = run(alerts=BELOW).play(10, BAD, caught_up=False)
    assert (story.alerts, values_of(story.driver.metrics(), "alerts_held")) == ([], [1])
    assert story.play(1).play(100, GOOD * 3, caught_up=False).states == [("", "firing")]


def test_a_dead_label_feed_is_neither_a_bad_model_nor_health(run):
    def clicks(event):
        return isinstance(event, P) or event.value == 1

    config = {"join": {"wait": "10m", "unlabelled": "negative"}}
    story = run(**config).play(60, GOOD, keep=clicks).play(45, GOOD, keep=lambda event: isinstance(event, P))
    assert values_of(story.driver.metrics(), "alerts_held") == [1]
    story.driver.restart()
    assert story.play(40, GOOD, keep=clicks).alerts == []
    assert values_of(story.driver.metrics(), "alerts_held") == [0]
    [alert] = story.play(15, BAD, keep=clicks).alerts
    assert alert["baseline"] == pytest.approx(0.9, abs=0.01)
    assert len(backtest(story.events, story.now, **config)) == 1


def test_scopes_pick_a_model_a_class_and_a_segment(drive):
    rule = {"metric": "recall", "below": 0.8}
    scopes = {"all": {}, "b": {"class": "B"}, "de": {"segment": {"land": "de"}}, "other": {"model": "other"}}
    driver = drive(
        classes=["a", "b"],
        segments=["land", "os"],
        alerts=[rule | {"name": n} | s for n, s in scopes.items()],
    )
    events = pairs([(0, 0), (1, 1)] * 500, segment=("us", "x"))
    events += [e for os in "xy" for e in pairs([(1, 0), (1, 1)] * 10, prefix=os, segment=("de", os))]
    report = driver.feed(events, START + MINUTE).report()
    assert [(a["rule"], a["class"], a["fn"]) for a in report["alerts"]] == [("de", "a", 20)]
    tested = [(rule["rule"], rule["class"]) for rule in report["rules"]]
    assert tested == [("all", "a"), ("all", "b"), ("b", "b"), ("de", "a"), ("de", "b")]


def test_min_window_rides_out_a_daily_swing(run):
    def days(story):
        for _ in range(4):
            story.play(2, BAD * 3, step=3 * HOUR).play(6, confusion(tp=300, fp=6), step=3 * HOUR)
        return story

    assert days(run(alerts=BELOW)).alerts
    patient = days(run(alerts=[BELOW[0] | {"min_window": "24h"}]))
    assert patient.alerts == []
    assert patient.play(8, BAD * 3, step=3 * HOUR).states == [("", "firing")]


def test_the_cause_tells_a_shift_in_traffic_from_one_in_coverage(run):
    fewer_positives = run().play(60, GOOD * 5).play(2, confusion(tp=60, fp=40, fn=7, tn=93))
    assert fewer_positives.alerts[0]["causes"] == ["positives_down"]
    unlabelled = run().play(60, GOOD * 5)
    unlabelled.play(3, GOOD * 5, keep=lambda e: isinstance(e, P) or int(e.id.split("-")[1]) % 40 >= 15)
    assert "coverage_down" in unlabelled.alerts[0]["causes"]


def test_a_backtest_lists_what_the_service_raised(run):
    story = run()
    story.batch_minutes = 1
    story.play(20, {"v1": GOOD}).play(5, {"v1": BAD}).play(15, {"v1": GOOD})
    story.play(5, {"v2": BAD}).play(20, {"v1": GOOD})
    assert story.states == [("v1", "resolved"), ("v2", "resolved")]
    assert backtest(story.events[::-1], story.now) == story.alerts


def test_a_backtest_sees_labels_as_they_stood_before_their_correction():
    events = pairs(confusion(fp=50))
    events += [L(event.id, START + HOUR, 1) for event in events if isinstance(event, L)]
    [alert] = backtest(events, START + HOUR, alerts=BELOW)
    assert (minute_of(alert["fired_at"]), alert["fp"]) == (1, 50)


def test_bounds_are_wilson_intervals(drive):
    driver = drive().feed(pairs(confusion(tp=30, fp=10, fn=0, tn=5)))
    bounds = row_of(driver.report(), window="1h")["bounds"]
    for figure, hits, trials in (("precision", 30, 40), ("recall", 30, 30), ("accuracy", 35, 45)):
        assert bounds[figure] == pytest.approx(binomtest(hits, trials).proportion_ci(method="wilson"))
    assert bounds["f1"] == pytest.approx([2 * j / (1 + j) for j in bounds["precision"]])
    assert values_of(driver.metrics(), "f1_lower_ratio", window="1h") == [bounds["f1"][0]]


def test_an_old_incident_stays_out_of_the_baseline_of_later_versions(run):
    story = run().play(6, {"v1": GOOD * 36}, step=4 * HOUR).play(12, {"v2": BAD * 36}, step=4 * HOUR)
    story.play(20, {"v3": GOOD * 36}, step=4 * HOUR).play(5, {"v4": confusion(tp=640, fp=160)}, step=4 * HOUR)
    assert story.states == [("v2", "resolved"), ("v4", "firing")]
    assert story.alerts[1]["baseline"] == pytest.approx(0.9)


def test_a_better_canary_that_was_withdrawn_never_pages_the_champion(run):
    story = run().play(2, {"v0": GOOD * 5}, step=6 * HOUR).play(2, {"v1": GOOD * 5}, step=6 * HOUR)
    story.play(12, {"v1": GOOD * 5, "v2": confusion(tp=500)}, step=6 * HOUR)
    assert story.play(50, {"v1": GOOD * 5}, step=6 * HOUR).alerts == []


def test_versions_that_were_both_running_at_the_start_are_peers(run):
    assert run().play(30, {"a": confusion(tp=100), "b": GOOD}).alerts == []


def test_a_page_for_a_version_that_is_already_gone_lasts_long_enough_to_be_sent(drive):
    events = pairs(BAD * 9, version="v1") + pairs(GOOD * 9, START + HOUR, version="v2")
    driver, night = drive(alerts=BELOW), START + 9 * HOUR
    driver.feed([e for e in events if isinstance(e, P)], night).feed(
        [e for e in events if isinstance(e, L)], night + 1
    )
    for minutes, resolved in ((1, False), (10, False), (20, True)):
        [alert] = driver.feed(watermark=night + minutes * MINUTE).report()["alerts"]
        assert bool(alert["resolved_at"]) == resolved


def test_a_version_that_scores_in_bursts_does_not_look_retired_between_them(run):
    story = run(alerts=BELOW)
    for burst in (GOOD, GOOD, BAD * 9, BAD * 9, BAD * 9):
        story.play(1, {"v1": GOOD, "v2": burst}).play(12, {"v1": GOOD}, step=5 * MINUTE)
    assert story.states == [("v2", "firing")]


def test_an_alert_outlives_all_traffic_but_not_its_model(run):
    story = run(alerts=BELOW).play(1, {"v1": BAD * 9}, step=1000).play(1, {"v2": GOOD})
    assert story.play(20, step=DAY).states == [("v1", "firing")]
    assert story.play(2, GOOD, model="successor").states == [("v1", "resolved")]


def test_an_edited_rule_does_not_page_for_an_incident_that_is_over(run):
    story = run(alerts=[]).play(24, BAD * 9, step=HOUR).play(48, GOOD * 9, step=HOUR)
    story.driver.restart(alerts=BELOW)
    assert story.play(5, GOOD).alerts == []


def test_half_a_nightly_upload_is_not_taken_for_missing_clicks(drive):
    driver = drive(
        join={"wait": "24h", "grace": "26h", "unlabelled": "negative"}, labels={"max_silence": "26h"}
    )
    owed = []
    for hour in range(24 * 5):
        now = START + hour * HOUR
        made = [P(f"{hour}-{n}", now + n, 1) for n in range(100)]
        owed += [L(p.id, p.time + n * 15 * MINUTE, 1) for n, p in enumerate(made[:90])]
        driver.feed(made, now + MINUTE)
        if hour % 24 == 23:
            upload, owed = [e for e in owed if e.time <= now], [e for e in owed if e.time > now]
            for part in range(4):
                driver.feed(upload[part::4], now + 2 * MINUTE + 20_000 * part)
            driver.feed(watermark=now + 5 * MINUTE)
    assert driver.report()["alerts"] == []
    assert values_of(driver.metrics(), "alert_baseline_ratio", metric="precision") == [
        pytest.approx(0.9, abs=0.01)
    ]


def test_rare_labels_do_not_hold_the_rules_for_ever():
    rng, events = np.random.default_rng(0), []
    for n, time in enumerate(np.sort(rng.integers(START, START + 16 * DAY, 900)).tolist()):
        caught = rng.random() < (0.9 if time < START + 10 * DAY else 0.1)
        events += [P(str(n), time, int(caught)), L(str(n), time, 1)]
    alerts = backtest(events, START + 16 * DAY, join={"unlabelled": "negative"})
    assert sorted(alert["metric"] for alert in alerts) == ["flag_rate", "recall"]
