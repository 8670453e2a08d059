"""Reading history again neither raises an alert that had ended, nor lets one that is open resolve."""

import numpy as np
import pytest

from benchmarks import label_streams
from monitor.events import Labels, Predictions, SeriesKey
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, confusion, pairs, values_of
from tests.oracle import P

GOOD, BAD = confusion(tp=18, fp=1, fn=1, tn=18), confusion(tp=18, fp=18, fn=1, tn=18)


def play(driver, minutes, events_at):
    for minute in minutes:
        time = START + minute * MINUTE
        driver.feed(events_at(minute, time), time + 1000)


def read_backlog(driver, minutes, events_at):
    events = [event for minute in minutes for event in events_at(minute, START + minute * MINUTE)]
    driver.feed(events, START + minutes[-1] * MINUTE + 1000, caught_up=False)


def firing(driver):
    return [alert["version"] for alert in driver.report()["alerts"] if not alert["resolved_at"]]


def test_a_version_that_was_rolled_back_long_ago_pages_only_if_it_returns(drive):
    def traffic(minute, time):
        deployed = 120 <= minute < 150 or minute >= 320
        return pairs(BAD, time, version="v2") if deployed else pairs(GOOD, time, version="v1")

    driver = drive()
    for start in range(0, 300, 20):
        read_backlog(driver, range(start, start + 20), traffic)
        assert firing(driver) == []
    for minute in range(300, 320):
        play(driver, [minute], traffic)
        assert firing(driver) == []
    assert [alert["resolution"] for alert in driver.report()["alerts"]] == ["retired"]
    play(driver, range(320, 330), traffic)
    assert firing(driver) == ["v2"]


def test_a_version_that_is_still_bad_pages_at_once(drive):
    def traffic(minute, time):
        return pairs(BAD, time, version="v2") if minute >= 120 else pairs(GOOD, time, version="v1")

    driver = drive()
    read_backlog(driver, range(300), traffic)
    play(driver, [300], traffic)
    assert firing(driver) == ["v2"]


def test_rules_show_as_held_until_they_have_been_checked(drive):
    def labels_four_minutes_late(_, time):
        labels = [e for e in pairs(BAD, time - 4 * MINUTE) if not isinstance(e, P) and e.value]
        return [e for e in pairs(BAD, time) if isinstance(e, P)] + labels

    driver = drive(
        join={"wait": "10m", "unlabelled": "negative"}, alerts=[{"metric": "precision", "below": 0.9}]
    )
    read_backlog(driver, range(120), labels_four_minutes_late)
    for minute in range(120, 160):
        play(driver, [minute], labels_four_minutes_late)
        assert firing(driver) or values_of(driver.metrics(), "alerts_held") == [1]
    assert firing(driver)
    play(driver.restart(), [160], labels_four_minutes_late)
    assert values_of(driver.metrics(), "alerts_held") == [0]


def rebuilt(payments, days, predictions_ahead):
    """The alerts and the rule's state after a backlog in which one topic is read whole before the other."""
    start, end = label_streams.START, label_streams.START + days * DAY - HOUR
    rows, ids = np.arange(len(payments.time)), list(map(str, range(len(payments.time))))
    flagged = (payments.score >= 0.5).astype(np.int64)
    made = Predictions(ids, payments.time, rows, flagged, payments.score, 0 * rows, [SeriesKey("m", "")])
    charged = Labels(ids, payments.label_time, rows, 0 * rows + 1).only(rows[payments.label_time < end])
    first, second = (made, charged) if predictions_ahead else (charged, made)
    rules = [{"metric": "recall", "drop": 0.02}]
    with label_streams.feeding(
        {"m": payments}, join=label_streams.JOINS["chargebacks"], alerts=rules
    ) as feed:
        feed.engine.process([first], start, caught_up=False)
        feed.engine.snapshot()
        for until in range(start + 20 * DAY - HOUR, end + 1, 20 * DAY):
            part = np.flatnonzero((second.time >= until - 20 * DAY) & (second.time < until))
            feed.engine.process([second.only(part)], until, caught_up=until == end)
        return feed.engine.snapshot().alerts


@pytest.mark.parametrize("predictions_ahead", [True, False])
def test_a_fall_in_young_payments_pages_whichever_topic_is_read_first(predictions_ahead):
    fall = label_streams.START + 59 * DAY
    payments = label_streams.simulate("chargebacks", 80, 7, "recall", fall, rate=2)
    [alert] = [each for each in rebuilt(payments, 80, predictions_ahead).alerts if each.resolved_at is None]
    assert abs(alert.began_at - fall) < 5 * DAY


def test_the_baseline_is_the_same_whichever_topic_is_read_first():
    payments = label_streams.simulate("chargebacks", 100, 7, rate=0.1)
    [one], [other] = (rebuilt(payments, 100, ahead).states for ahead in (True, False))
    assert one.baseline == pytest.approx(other.baseline, abs=0.002)
