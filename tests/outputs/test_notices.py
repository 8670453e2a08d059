"""What the report and the page say when the monitor cannot see."""

import pytest

from monitor.outputs.page.notices import notices
from monitor.outputs.report import build_report
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.units import HOUR, MINUTE
from tests.driver import START
from tests.oracle import L, P


def shown(driver, **pipeline):
    status = Status(driver.engine.snapshot(), Reading(), Pipeline(connected=True, caught_up=True, **pipeline))
    return {notice.title: notice.text for notice in notices(status, build_report(status))}


def warned_minutes(driver, minutes, events_of):
    warned = []
    for minute in range(minutes):
        time = START + minute * MINUTE
        if "Labels unmatched" in shown(driver.feed(events_of(minute, time), time)):
            warned.append(minute)
    return warned


def made(minute, time, count=30):
    return [P(f"{minute}-{n}", time, 1) for n in range(count)]


def labels(minute, time, count=30, prefix=""):
    return [L(f"{prefix}{minute}-{n}", time, 1) for n in range(count)]


@pytest.mark.parametrize("join", [{"wait": "10m"}, {"wait": "24h"}, {"wait": "24h", "settle": "after_wait"}])
def test_labels_that_stop_matching_are_told_of_within_minutes_until_they_match_again(join, drive):
    def events(minute, time):
        return made(minute, time) + labels(minute, time, prefix="new:" * (30 <= minute < 40))

    assert warned_minutes(drive(alerts=[], join=join), 50, events) == list(range(33, 41))


def test_labels_that_never_match_are_told_of_after_one_wait_and_one_window(drive):
    def events(minute, time):
        return made(minute, time) + labels(minute, time, prefix="other:")

    assert warned_minutes(drive(alerts=[], join={"wait": "10m"}), 17, events) == [15, 16]


HARMLESS = {
    "dated before their predictions": lambda m, t: labels(m, t) + (made(m - 8, t, 300) if m >= 8 else []),
    "in early batches": lambda m, t: (
        made(m, t) + [label for n in range(10 * (m % 10 == 0)) for label in labels(m + 6 + n, t)]
    ),
    "predictions arrive late": lambda m, t: labels(m, t) + made(m - 4, t - 4 * MINUTE, 300),
    "of predictions before the start": lambda m, t: made(m, t) + labels(m, t, 2) + labels(m - 15, t),
    "a few strays": lambda m, t: made(m, t) + labels(m - 15, t) + labels(m, t, 12, "stray:"),
}


@pytest.mark.parametrize("settle", ["on_label", "after_wait"])
@pytest.mark.parametrize("case", HARMLESS)
def test_labels_that_are_only_early_or_old_raise_no_alarm(case, settle, drive):
    assert warned_minutes(drive(alerts=[], join={"wait": "20m", "settle": settle}), 45, HARMLESS[case]) == []


def test_a_first_run_says_what_it_waits_for(drive):
    driver = drive(predictions={"topic": "scores"}, labels={"topic": ["reports", "audits"]})
    counted = "Predictions counted from the topic `scores`: {}. "
    counted += "Labels counted from the topics `reports`, `audits`: {}."
    assert shown(driver)["No outcomes yet"] == "Waiting for predictions and labels. " + counted.format(0, 0)
    driver.feed(made(0, START))
    assert shown(driver)["No outcomes yet"] == "Waiting for labels. " + counted.format(30, 0)
    text = shown(driver.feed(labels(1, START, 2)))["No outcomes yet"]
    assert "`monitor doctor`" in text
    assert text.endswith(counted.format(30, 2))
    assert shown(driver.feed(labels(0, START, 1))) == {}


def test_a_first_run_says_when_it_waits_only_for_time_to_pass(drive):
    driver = drive(join={"wait": "1h", "settle": "after_wait"}).feed(made(0, START) + labels(0, START))
    assert "as old as `join.wait`, which is 1h" in shown(driver)["No outcomes yet"]
    assert "No outcomes yet" not in shown(driver.feed(watermark=START + HOUR))
