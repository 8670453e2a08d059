"""Estimates in the terminal and in a scrape."""

import io
import re

import pytest
from rich.console import Console

from monitor.outputs.page.incidents import summarize
from monitor.outputs.report import build_report
from monitor.outputs.status import Reading, Status
from monitor.outputs.terminal import print_report
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, confusion, pairs, replayed, row_of, values_of
from tests.misleading_labels import NOW, reviewed_sample, slow_mistakes
from tests.oracle import L, P


def printed(snapshot):
    text = io.StringIO()
    print_report(build_report(Status(snapshot, Reading())), Console(file=text))
    return text.getvalue()


def titles(text):
    return re.findall(r"^(Counted|Estimated),", text, re.MULTILINE)


def test_the_terminal_leads_with_the_estimate_and_says_why_once(drive):
    snapshot = drive(alerts=[]).feed(slow_mistakes(), NOW).engine.snapshot().with_period(NOW - DAY // 24, NOW)
    report, text = build_report(Status(snapshot, Reading())), printed(snapshot)
    [row] = (row for row in report.estimates if row.window == "period")
    assert titles(text) == ["Estimated", "Counted"]
    assert (row.precision, row.maturity) == pytest.approx((0.75, 0.75), abs=0.02)
    low, high = row.bounds["precision"]
    shown = f"period 1,200 900 {row.maturity:.3f} {row.precision:.3f} [{low:.3f}, {high:.3f}]"
    assert shown in " ".join(text.split())
    assert text.count(row.reason) == 1


def test_the_counted_figures_come_first_where_the_two_agree(drive):
    driver = drive(alerts=[]).feed(reviewed_sample(unflagged_share=0.99), NOW)
    assert titles(printed(driver.engine.snapshot())) == ["Counted", "Estimated"]


def test_the_terminal_is_quiet_where_every_prediction_has_a_truth(drive):
    labelled = drive().feed(pairs(confusion(tp=90, fp=10, fn=10)))
    assert "stimate" not in printed(labelled.engine.snapshot())


def test_a_fall_with_prompt_labels_needs_no_estimate(drive):
    driver = drive(alerts=[])
    for minute in range(14):
        time = START + minute * MINUTE
        driver.feed(pairs(confusion(tp=500, fp=500 * (minute >= 10), tn=500), time), time)
    assert "stimate" not in printed(driver.engine.snapshot())


def test_the_estimate_leads_where_a_window_counts_late_labels_of_earlier_predictions(drive):
    earlier = [each for n in range(500) for each in (P(str(n), START, 1), L(str(n), NOW, 0))]
    driver = drive(alerts=[], windows=["5m"], join={"wait": "1d"})
    driver.feed(earlier + pairs(confusion(tp=500, tn=500), NOW), NOW)
    text = printed(driver.engine.snapshot())
    assert titles(text) == ["Estimated", "Counted"]
    assert "late labels for earlier predictions" in text


def test_silence_that_is_a_label_needs_no_estimate_once_it_has_settled(drive):
    events = [P(str(n), START, n % 2) for n in range(100)] + [L(str(n), START, 1) for n in range(30)]
    driver = drive(join={"wait": "1h", "unlabelled": "negative"}, windows=["5m"]).feed(events, START + DAY)
    assert driver.row()["tn"] == 35
    assert "stimate" not in printed(driver.engine.snapshot())


def test_a_scrape_has_each_estimate_with_its_bounds_and_maturity(drive):
    driver = drive(alerts=[]).feed(slow_mistakes(), NOW)
    row, text = row_of(driver.report(), "estimates", window="1h"), driver.metrics()
    for metric, truth in {"precision": 0.75, "recall": 9 / 11, "f1": 18 / 23}.items():
        exported = [
            values_of(text, f"estimated_{metric}{side}_ratio", window="1h")[0]
            for side in ("", "_lower", "_upper")
        ]
        assert exported == [row[metric], *row["bounds"][metric]]
        assert exported[0] == pytest.approx(truth, abs=0.02)
    assert values_of(text, "label_maturity_ratio", window="1h") == [pytest.approx(0.75, abs=0.02)]


def test_an_estimate_that_nothing_supports_is_absent_from_a_scrape(drive):
    text = drive().feed([P(str(n), START, n % 2) for n in range(100)]).metrics()
    assert "\nclassifier_estimated_" not in text


def test_a_firing_alerts_latest_figure_has_the_late_labels_that_its_rule_sees():
    times = range(START, START + 6 * HOUR, 2000)
    events = [P(str(time), time, 1) for time in times]
    events += [L(str(time), time + 3 * HOUR, time // 2000 % 2) for time in times if time < START + 3 * HOUR]
    snapshot = replayed(events, times[-1], alerts=[{"metric": "precision", "below": 0.9}])
    [summary] = summarize(snapshot, [snapshot.alerts.alerts])
    assert summary.now.precision == pytest.approx(0.5, abs=0.02)
