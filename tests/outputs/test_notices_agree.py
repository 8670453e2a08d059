"""What a notice, the terminal, the advice and the fleet's page say can be acted on as it stands."""

import logging
import re
from time import monotonic

import pytest
from rich.console import Console

from monitor.config.rules import Accepted
from monitor.outputs.each_task import EachTask
from monitor.outputs.page.fleet import render_fleet_page
from monitor.outputs.prometheus.alert_text import describe
from monitor.outputs.report import build_report
from monitor.outputs.report.periods import parse_bounds
from monitor.outputs.status import Reading, Status
from monitor.outputs.terminal import print_report
from monitor.units import MINUTE
from tests.driver import START, confusion, pairs, row_of, values_of
from tests.service.test_sharing import Cluster, config


def test_a_notice_and_the_terminal_give_the_figure_since_the_fall_began(drive):
    driver = drive(alerts=[{"metric": "precision", "below": 0.85, "min_window": "30m"}])
    for minute in range(63):
        now = START + minute * MINUTE
        outcomes = confusion(tp=87, fp=13) if minute < 60 else confusion(tp=200, fp=300)
        driver.feed(pairs(outcomes, now), now)
    status = Status(driver.engine.snapshot(), Reading())
    [alert] = status.snapshot.alerts.alerts
    assert alert.onset < START + 40 * MINUTE and alert.figure > 0.6

    text = describe(alert)
    assert text.startswith("precision is 0.400 against")
    assert re.findall(r"\d\d:\d\d:\d\d", text) == ["01:00:00"]
    tp, fp = map(int, re.search(r"TP (\d+), FP (\d+)", text).groups())
    assert tp / (tp + fp) == 0.4
    console = Console(record=True)
    print_report(build_report(status), console)
    assert re.search(r"still firing +0\.400 +0\.850", console.export_text())

    pasted = re.search(r"about (.+ UTC)", text)[1]
    assert Accepted(since=pasted).since == parse_bounds(pasted, None).start.time == START + 60 * MINUTE


@pytest.mark.parametrize(("end", "later"), [(" +0000 UTC.", 0), (".25 +0000 UTC", 250), (" UTC", 0)])
def test_a_time_is_accepted_as_it_was_shown(end, later):
    assert Accepted(since=f"2026-01-01 00:00:00{end}").since == START + later


def test_a_time_in_two_zones_is_refused():
    with pytest.raises(ValueError, match="is not a time"):
        Accepted(since="2026-01-01 00:00:00 +0100 UTC")


@pytest.mark.parametrize(
    ("goal", "on_top", "advised"), [(0.9, 1, False), (0.9, 15, False), (0.9, 40, True), (0.1, 1, False)]
)
def test_advice_for_a_goal_rests_on_enough_outcomes(drive, goal, on_top, advised):
    events = pairs(confusion(tp=on_top), START, "top", score=0.99)
    events += pairs(confusion(tp=20, fp=500), START, "rest", score=0.7)
    driver = drive(tradeoff={"min_precision": goal}).feed(events)
    goals = [choice["goal"] for choice in row_of(driver.report(), "tradeoffs", window="all")["advice"]]
    assert "best_f1" in goals and ("best_recall" in goals) == advised
    gauges = values_of(driver.metrics(), "advice_threshold_ratio", window="all", goal="best_recall")
    assert len(gauges) == advised


def test_a_refused_reload_shows_on_the_page_and_the_log_counts_the_rules_in_force(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    rules = {"alerts": [{"metric": "precision", "below": 0.5}]}
    cluster, edits = Cluster(6), {"x": rules, "y": rules}

    def edit(status, reloader):
        if "x" in status.tasks and edits["x"] == rules:
            edits["x"] = {"threshold": 7}
            reloader.request()
        pipelines = [each.pipeline for each in status.tasks.values()]
        return all(each.caught_up for each in pipelines) and any(
            not each.reload_succeeded for each in pipelines
        )

    cluster.send("x", 20)
    status = cluster.serve(tmp_path, lambda: config(**edits), edit)
    assert "The config was reloaded except for x, with 2 alert rules in force." in caplog.text
    [row] = (
        row
        for row in render_fleet_page(status, EachTask(monotonic)).decode().split("<tr>")
        if "refused" in row
    )
    assert "?task=x" in row and "The old config is still in use" in row
