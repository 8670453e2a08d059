"""Edits of the config, and a flood of segments, that must neither lose counts nor mix them up."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.units import DAY, HOUR, MINUTE
from tests import oracle
from tests.driver import START, cells, columns, confusion, pairs, report_of, row_of
from tests.engine.test_against_oracle import WINDOWS, scenario
from tests.oracle import L, P


def warnings_of(report):
    return {warning["code"]: warning["message"] for warning in report["warnings"]}


@pytest.mark.parametrize("window", ["7d", "30d", "36h"])
def test_a_new_window_is_filled_from_history_and_takes_corrections(window, drive):
    driver, events = drive(alerts=[], join={"wait": "3d"}), []
    for hour in range(0, 10 * 24, 4):
        events += (batch := pairs(confusion(tp=2, fn=1), START + hour * HOUR, score=0.7))
        driver.feed(batch, START + hour * HOUR)
    driver.restart(windows=["24h", window])
    length, now = driver.engine.config.window_lengths[window], driver.engine.watermark
    corrections = [L(event.id, now, 0, place=1) for event in events[-54::2]]
    for batch, watermark in (([], now), (corrections, now), ([], now + DAY)):
        events += batch
        found = oracle.reported_counts(driver.feed(batch, watermark).restart().report())
        assert found == oracle.window_counts(events, watermark, {"24h": DAY, window: length}, wait=3 * DAY)
    assert driver.report()["complete_since"] == {}


def test_outcomes_from_before_a_weight_was_added_never_weigh_1_beside_heavier_ones(drive):
    driver = drive().feed(pairs(confusion(tp=90, fp=10)))
    driver.restart(labels={"fields": {"weight": "amount"}})
    predictions, labels = columns(pairs(confusion(tp=1, fp=9), START + 2 * HOUR))
    weight = np.array([900.0] + [100] * 9)
    driver.engine.process([predictions, replace(labels, weight=weight)], START + 2 * HOUR)

    report = driver.restart().report()
    assert row_of(report, window="1h")["precision"] == 0.5
    assert row_of(report, window="24h")["precision"] == 91 / 110
    assert "the metrics of `24h`, `all` use none" in warnings_of(report)["config_edited"]
    snapshot = driver.engine.snapshot()
    assert (
        row_of(report_of(snapshot.with_period(START, START + DAY)), window="period")["precision"] == 91 / 110
    )
    later = report_of(snapshot.with_period(START + HOUR, START + DAY))
    assert row_of(later, window="period")["precision"] == 0.5


def test_a_window_says_so_while_it_spans_an_edit(drive):
    driver = drive(join={"wait": "1h"}).feed(pairs(confusion(tp=5))).restart(threshold=0.3)
    assert (
        "`5m`, `1h`, `24h`, `all` were"
        in warnings_of(driver.feed([], START + MINUTE).report())["config_edited"]
    )
    message = warnings_of(driver.feed([], START + 3 * HOUR).report())["config_edited"]
    assert message.startswith("Outcomes in `24h`, `all` were counted under two configs: threshold changed")


@pytest.mark.parametrize("seed", range(20))
def test_after_an_edit_of_wait_the_stored_events_count_as_if_it_had_always_been_so(seed, drive):
    rng, events, join, _, config = scenario(seed)
    config["join"]["grace"] = "1h"
    config["windows"].append("1h")
    driver = drive(**config | {"join": config["join"] | {"wait": rng.choice(["1s", "9s", "1m"])}})
    driver.feed(events[::2], START + 60_000).restart(join=config["join"])
    report = driver.feed(events[1::2], START + 125_000).report()
    expected = oracle.window_counts(events, START + 125_000, WINDOWS | {"1h": HOUR}, **join)
    assert oracle.reported_counts(report) == expected
    assert report["events"] == drive(**config).feed(events, START + 125_000).report()["events"]


def test_a_shorter_history_says_what_it_will_delete_and_waits_an_hour(drive, caplog):
    def stored():
        return row_of(report_of(driver.engine.snapshot().with_period(0, 2 * START)), window="period")["tp"]

    driver, now = drive(), START + 10 * DAY
    driver.feed(pairs(confusion(tp=5))).feed(pairs(confusion(tp=1), now), now)
    driver.restart(history={"by_minute": "1d", "by_hour": "2d"})
    assert "by the hour from 2026-01-01T00:00:00Z to 2026-01-09T00:00:00Z" in caplog.text
    driver.feed([], now + DAY, caught_up=False).feed([], now + DAY).feed([], now + DAY + 59 * MINUTE)
    assert "history_shortened" in warnings_of(driver.report())
    assert stored() == 6

    assert "history_shortened" not in warnings_of(driver.restart(history={}).report())
    assert stored() == 6
    driver.restart(history={"by_minute": "1d", "by_hour": "2d"})
    driver.feed([], now + DAY + HOUR).feed([], now + DAY + 2 * HOUR)
    assert stored() == 1


def test_one_off_segments_give_way_to_current_ones(drive):
    driver = drive(segments=["shop"], max_series=50, alerts=[])
    driver.feed([P(f"old{n}", START, 1, segment=(f"once{n}",)) for n in range(50)])
    for day in range(1, 21):
        driver.feed(pairs([(1, 1)], START + day * DAY, segment=("steady",)), START + day * DAY)
    rows = [row for row in driver.report()["series"] if row["window"] == "24h" and row["segment"]]
    assert [(row["segment"], cells(row)) for row in rows] == [({"shop": "steady"}, (1, 0, 0, 0))]
    assert driver.row(segment={})["tp"] == 20
