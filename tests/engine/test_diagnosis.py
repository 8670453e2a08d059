"""What an alert says of when and where its fall happened."""

import numpy as np
import pytest

from monitor.units import FOREVER, HOUR, MINUTE
from tests.driver import START, cells, confusion, pairs, replayed, report_of, row_of
from tests.engine.stories import minute_of
from tests.oracle import L, P

SOUND, WEAK, BROKEN = (confusion(tp=tp, fp=20 - tp, tn=20) for tp in (19, 12, 4))
CELLS = [(land, os) for land in ("de", "fr", "us") for os in ("ios", "web")]
NORMAL = dict.fromkeys(CELLS, SOUND)
CONFIG = {"segments": ["land", "os"], "alerts": [{"metric": "precision", "below": 0.9}]}


def story(normal, fallen, minutes=60, **config):
    """The fall lasts from minute 20 to minute 27."""
    events = [
        event
        for minute in range(minutes)
        for cell, outcomes in (fallen if 20 <= minute < 27 else normal).items()
        for event in pairs(outcomes, START + minute * MINUTE, str(cell), segment=cell)
    ]
    return report_of(replayed(events, START + minutes * MINUTE, **CONFIG | config))


@pytest.mark.parametrize(
    ("broken", "named"),
    [
        ([("de", "ios"), ("de", "web")], [{"land": "de"}]),
        ([("fr", "web")], [{"land": "fr", "os": "web"}]),
        ([("de", "ios"), ("us", "web")], [{"land": "de", "os": "ios"}, {"land": "us", "os": "web"}]),
        (CELLS, []),
    ],
)
def test_the_fewest_fields_that_explain_a_fall_are_named(broken, named):
    [alert] = story(NORMAL, NORMAL | dict.fromkeys(broken, BROKEN))["alerts"]
    assert [found["segment"] for found in alert["segments"]] == named
    for found in alert["segments"]:
        assert (found["share"], found["before"], found["during"]) == pytest.approx(
            (1 / len(named), 0.95, 0.2)
        )
    assert (minute_of(alert["began_at"]), minute_of(alert["ended_at"])) == (20, 27)
    assert minute_of(alert["resolved_at"]) > 27


def test_a_fall_that_goes_on_has_no_end():
    [alert] = story(NORMAL, dict.fromkeys(CELLS, BROKEN), minutes=26)["alerts"]
    assert (minute_of(alert["began_at"]), alert["ended_at"]) == (20, None)


def test_traffic_that_moves_to_a_weak_segment_is_a_change_of_mix():
    [alert] = story(NORMAL | {("de", "ios"): WEAK[::4]}, NORMAL | {("de", "ios"): WEAK[::4] * 40})["alerts"]
    assert (alert["causes"][0], alert["segments"]) == ("mix", [])


def test_a_new_segment_is_named_with_no_figure_before():
    [alert] = story(NORMAL, NORMAL | {("jp", "ios"): BROKEN * 3})["alerts"]
    [found] = alert["segments"]
    assert (found["segment"], found["before"], found["during"]) == ({"land": "jp"}, None, pytest.approx(0.2))


def test_a_rise_in_the_flag_rate_is_located_too():
    quiet, rule = dict.fromkeys(CELLS, confusion(tp=2, tn=38)), {"metric": "flag_rate", "change": 2}
    [alert] = story(quiet, quiet | {("us", "ios"): confusion(fp=40)}, alerts=[rule | {"baseline": 0.05}])[
        "alerts"
    ]
    [found] = alert["segments"]
    assert found["segment"] == {"land": "us", "os": "ios"}
    assert (found["before"], found["during"]) == pytest.approx((0.05, 1))


def test_more_negatives_are_not_taken_for_fewer_positives():
    [alert] = story(NORMAL, dict.fromkeys(CELLS, SOUND + confusion(fp=15, tn=15)))["alerts"]
    assert alert["causes"] == ["negatives_up"]


def test_breakdowns_sum_over_the_other_fields():
    report = story(NORMAL | {("de", "ios"): WEAK}, {}, minutes=2)
    assert len([row for row in report["breakdowns"] if row["window"] == "all"]) == 5
    assert cells(row_of(report, "breakdowns", window="all", segment={"land": "de"})) == (62, 18, 0, 80)
    assert cells(row_of(report, "breakdowns", window="5m", segment={"os": "ios"})) == (100, 20, 0, 120)


def test_an_alert_at_the_first_instant_of_its_minute_is_explained(drive):
    [alert] = drive(alerts=CONFIG["alerts"]).feed(pairs(BROKEN * 20), START).report()["alerts"]
    assert minute_of(alert["began_at"]) == minute_of(alert["fired_at"]) == 0


NOON, TWO = 12 * 60, 14 * 60
LATE = {"segments": ["land"], "alerts": [{"metric": "precision", "below": 0.85}]}


def late_labels(delay, falls=((NOON, TWO),), hours=24):
    """Precision is 0.9, and 0.55 during the falls, which lie in `de`. A `delay` is in hours."""
    random, events = np.random.default_rng(0), []
    for minute in range(hours * 60):
        fallen = any(start <= minute < stop for start, stop in falls)
        for land, tp in (("de", 2 if fallen else 9), ("fr", 9)):
            for n, (predicted, truth) in enumerate(confusion(tp=tp, fp=10 - tp, tn=2)):
                id, time = f"{minute}-{land}-{n}", START + minute * MINUTE
                late = delay(random, predicted == truth)
                events += [P(id, time, predicted, segment=(land,))]
                events += [] if late is None else [L(id, time + int(late * HOUR), truth)]
    return events


def two_to_four_hours(random, right):
    return random.uniform(2, 4)


def feed_until(driver, events, minute):
    """Half an hour at a time."""
    for now in range(max(driver.engine.watermark, START), START + minute * MINUTE, 30 * MINUTE):
        first = now if now > START else START - 1
        driver.feed([each for each in events if first < each.time <= now + 30 * MINUTE], now + 30 * MINUTE)
    return driver.report()["alerts"]


def times_of(alert):
    return minute_of(alert["began_at"]), alert["ended_at"] and minute_of(alert["ended_at"])


def findings_of(alert):
    return [(each["segment"], each["before"], each["during"]) for each in alert["segments"]]


@pytest.mark.parametrize("join", [{}, {"wait": "5h"}, {"wait": "5h", "settle": "after_wait"}])
@pytest.mark.parametrize("how", ["live", "replay"])
def test_a_fall_with_late_labels_is_dated_by_its_predictions(how, join, drive):
    events, config = late_labels(two_to_four_hours), LATE | {"join": join}
    if how == "live":
        [alert] = feed_until(drive(**config), events, 24 * 60)
    else:
        [alert] = report_of(replayed(events, START + 24 * HOUR, **config))["alerts"]
    assert minute_of(alert["fired_at"]) > TWO
    assert times_of(alert) == (NOON, TWO)
    assert findings_of(alert) == [({"land": "de"}, pytest.approx(0.9), pytest.approx(0.2))]
    assert alert["causes"] == ["positives_down"]


def test_a_replay_without_a_wait_dates_a_fall_whose_labels_take_days():
    events = late_labels(lambda random, right: random.uniform(50, 52))
    [alert] = report_of(replayed(events, START + 80 * HOUR, **LATE))["alerts"]
    assert times_of(alert) == (NOON, TWO)


def test_predictions_that_silence_has_yet_to_judge_do_not_pass_for_a_recovery(drive):
    events = late_labels(lambda random, right: 0.5 if right else None, falls=[(NOON, FOREVER)])
    driver = drive(**LATE, join={"wait": "5h", "unlabelled": "negative"})
    [alert] = feed_until(driver, events, 20 * 60)
    assert times_of(alert) == (NOON, None)
    assert findings_of(alert) == [({"land": "de"}, pytest.approx(0.9), pytest.approx(0.2))]


def test_young_cohorts_are_not_flattered_by_the_mistakes_that_they_still_lack(drive):
    events = late_labels(lambda random, right: random.uniform(0, 0.2 if right else 4), [(NOON, FOREVER)])
    [alert] = feed_until(drive(**LATE, join={"wait": "5h"}), events, 15 * 60)
    assert times_of(alert) == (pytest.approx(NOON, abs=5), None)
    assert findings_of(alert) == [
        ({"land": "de"}, pytest.approx(0.9, abs=0.02), pytest.approx(0.2, abs=0.04))
    ]


def test_a_resolved_alert_is_refined_across_a_restart_until_its_labels_are_in(drive):
    events = late_labels(lambda random, right: 8 if random.random() < 0.5 else 0, [(NOON, TWO)], hours=30)
    held_up = {each.id for each in events if isinstance(each, P) and NOON <= minutes_in(each) < NOON + 60}
    events = [
        each._replace(time=START + 20 * HOUR) if isinstance(each, L) and each.id in held_up else each
        for each in events
    ]
    driver = drive(**LATE, join={"wait": "9h"})
    [alert] = feed_until(driver, events, 19 * 60)
    assert (alert["resolution"], times_of(alert)) == ("recovered", (NOON + 60, TWO))
    assert times_of(feed_until(driver.restart(), events, 30 * 60)[0]) == (NOON, TWO)
    assert driver.engine.snapshot().alerts.alerts[0].diagnosed_at == FOREVER


def minutes_in(event):
    return (event.time - START) // MINUTE


def test_each_of_two_falls_within_the_labels_delay_has_its_own_times():
    falls = [(NOON, TWO), (17 * 60, 18 * 60)]
    events = late_labels(lambda random, right: random.uniform(6, 6.5), falls)
    alerts = report_of(replayed(events, START + 30 * HOUR, **LATE))["alerts"]
    assert list(map(times_of, alerts)) == falls


def test_a_fall_is_traced_back_past_the_look_back_that_fired():
    """It deepens after ten hours, and only then is it large enough to page."""
    minutes = [19] * 600 + [17] * 600 + [14] * 10
    events = [
        event
        for minute, tp in enumerate(minutes)
        for event in pairs(confusion(tp=tp, fp=20 - tp), START + minute * MINUTE)
    ]
    rule = {"metric": "precision", "baseline": 0.95, "drop": 0.1}
    [alert] = report_of(replayed(events, START + len(minutes) * MINUTE, alerts=[rule]))["alerts"]
    assert minute_of(alert["fired_at"]) > 1200
    assert minute_of(alert["began_at"]) == 600
