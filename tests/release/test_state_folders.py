"""A config and state folder that the release wrote give the release's figures, and carry on as it would."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from monitor.config import load_config
from monitor.engine.checkpoint import StateFolder
from monitor.engine.engine import Engine
from monitor.outputs.report import build_report, report_json
from monitor.outputs.status import Reading, Status
from monitor.units import HOUR, MINUTE, NEVER
from tests.driver import START, Driver, confusion, pairs
from tests.oracle import L, P
from tests.release.scenarios import SCENARIOS, STAGES, report_of

STORED = Path(__file__).parent / "stored"
SCOPE = ("rule", "metric", "model", "version", "class", "segment")
BASELINE_TOLERANCE = 0.015  # the release learned from less of the history, and left incidents out whole


class Upgraded:
    """Today's engine on a stored folder. `released` has what the release reported at each stage."""

    def __init__(self, name, path):
        with tarfile.open(STORED / f"{name}.tar.xz") as archive:
            archive.extractall(path, filter="data")
        self.scenario, self._path = SCENARIOS[name], path
        self.released = json.loads((path / "reports.json").read_text())
        self._open()

    def restart(self, checkpoint=True):
        if checkpoint:
            self.engine.checkpoint(self.engine.source_position)
        self.folder.close()
        self._open()

    def _open(self):
        self.folder = StateFolder(self._path / "state")
        self.engine = Engine(load_config(self._path / "config.yaml", environ={}), self.folder)


@pytest.fixture(params=SCENARIOS)
def upgraded(request, tmp_path):
    opened = Upgraded(request.param, tmp_path)
    yield opened
    opened.folder.close()


def assert_holds(found, released, place):
    """All that was released is there and equal. A mapping may have gained keys."""
    if isinstance(released, dict) and not place.endswith(".segment"):
        for key, value in released.items():
            assert key in found, f"{place}.{key} is gone"
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), f"{place} has {len(found)} items, not {len(released)}"
        for index, value in enumerate(released):
            assert_holds(found[index], value, f"{place}[{index}]")
    else:
        expected = pytest.approx(released, rel=1e-9) if isinstance(released, float) else released
        assert found == expected, f"{place} is {found!r}, not {released!r}"


def without(row, *keys):
    return {key: value for key, value in row.items() if key not in keys}


def counterpart(rows, released, *more_keys):
    wanted = {key: released[key] for key in (*SCOPE, *more_keys)}
    matches = [row for row in rows if all(row[key] == value for key, value in wanted.items())]
    assert len(matches) == 1, f"{len(matches)} rows have {wanted}"
    return matches[0]


def of_released_rules(rows, released):
    names = {rule["rule"] for rule in released["rules"]}
    return [row for row in rows if row["rule"] in names]


def without_advice_for_minimums(report):
    """The release gave it on any number of outcomes, and these states hold few."""
    dropped = ("best_recall", "best_precision")
    tradeoffs = [
        row | {"advice": [choice for choice in row["advice"] if choice["goal"] not in dropped]}
        for row in report["tradeoffs"]
    ]
    return report | {"tradeoffs": tradeoffs}


def assert_same_figures_and_rules(report, released, stage):
    report, released = map(without_advice_for_minimums, (report, released))
    """The release's `estimates` meant something else: they covered only predictions with no label."""
    assert_holds(report, without(released, "alerts", "rules", "estimates"), stage)
    assert len(of_released_rules(report["rules"], released)) == len(released["rules"])
    for rule in released["rules"]:
        found = counterpart(report["rules"], rule)
        assert_holds(found, without(rule, "baseline", "floor", "firing"), f"{stage}.rules")
        for key in ("baseline", "floor"):
            assert found[key] == pytest.approx(rule[key], abs=BASELINE_TOLERANCE), (stage, key, rule)


def assert_as_stored(upgraded):
    report, released = report_of(upgraded.engine), upgraded.released["opened"]
    assert upgraded.engine.watermark == upgraded.released["clock"]
    assert upgraded.engine.source_position == upgraded.released["bookmark"]
    assert_same_figures_and_rules(report, released, "opened")
    assert_holds(of_released_rules(report["alerts"], released), released["alerts"], "opened.alerts")
    for rule in released["rules"]:
        assert counterpart(report["rules"], rule)["firing"] == rule["firing"], rule


def assert_carried_on(upgraded, stage):
    report, stored_alerts = report_of(upgraded.engine), upgraded.released["opened"]["alerts"]
    assert_same_figures_and_rules(report, upgraded.released[stage], stage)
    assert any(alert["resolved_at"] is None for alert in stored_alerts)
    for alert in stored_alerts:
        found = counterpart(report["alerts"], alert, "fired_at")
        if alert["resolved_at"]:
            assert_holds(found, alert, f"{stage}.alerts")
            continue
        assert_holds(found, without(alert, "resolved_at", "causes"), f"{stage}.alerts")
        still_bad = stage in ("labelled", "bad")
        assert (found["resolved_at"] is None) == still_bad, (stage, found)
        assert counterpart(report["rules"], alert)["firing"] == still_bad, (stage, found)


@pytest.mark.parametrize("path", sorted(STORED.glob("config/*.yaml")), ids=lambda path: path.stem)
def test_a_released_config_loads(path):
    assert load_config(path, environ={}).topics


def test_it_opens_with_all_that_the_release_reported_and_the_same_again(upgraded):
    assert_as_stored(upgraded)
    for checkpoint in (False, True):
        upgraded.restart(checkpoint)
        assert_as_stored(upgraded)


def test_it_carries_on_as_the_release_did_through_restarts(upgraded):
    for stage in STAGES:
        upgraded.scenario.carry_on(upgraded.engine, stage)
        upgraded.restart()
        assert_carried_on(upgraded, stage)


def test_the_losses_of_format_2_move_into_the_counts(tmp_path):
    """Written by 98bb8af: 10 good minutes, then 5 bad ones that each lost 80 labels."""
    with tarfile.open(STORED / "losses.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(Driver(tmp_path, alerts=[{"metric": "precision", "below": 0.8}])) as driver:
        engine = driver.restart().engine
        [(cause, lost)] = engine.counts.losses().by_cause(NEVER, START).items()
        assert cause == ("labels", "bad_label")
        assert (lost.time.tolist(), lost.count.tolist()) == (
            [START + n * MINUTE for n in range(10, 15)],
            [80] * 5,
        )
        view = engine.snapshot().alerts
        assert (view.alerts, view.feed_holds) == ([], [(*cause, START + 20 * MINUTE)])
        driver.feed(pairs(confusion(tp=1, fp=10), START + 15 * MINUTE), START + 16 * MINUTE)
        assert [alert["since"] for alert in driver.report()["alerts"]] == ["2026-01-01T00:15:00Z"]


@pytest.mark.parametrize(
    ("join", "opened", "corrected"),
    [
        ({"wait": "3h", "unlabelled": "ignore"}, [(6, 0), (2, 0)], [(5, 1), (4, 0)]),
        ({"wait": "1h", "unlabelled": "negative"}, [(6, 4), (2, 0)], [(7, 3), (4, 1)]),
    ],
)
def test_history_of_format_2_stays_where_it_was_stored(tmp_path, join, opened, corrected):
    """Written by 98bb8af at 02:30. Of 10 flags at 00:10, 6 were confirmed at 01:05. Of 5 at 02:10, 2 were
    at 02:20, which under `negative` had yet to settle."""
    with tarfile.open(STORED / "late-labels.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")

    def hour(number):
        """Its true and false positives, and whether it has the warning."""
        snapshot = driver.engine.snapshot().with_period(START + number * HOUR, START + (number + 1) * HOUR)
        report = json.loads(report_json(build_report(Status(snapshot, Reading()))))
        rows = [row for row in report["series"] if row["window"] == "period"]
        warned = "dated_by_label" in [each["code"] for each in report["warnings"]]
        return (sum(row["tp"] for row in rows), sum(row["fp"] for row in rows)), warned

    with closing(Driver(tmp_path / join["unlabelled"], join=join, alerts=[])) as driver:
        for checkpoint in (False, True):
            driver.restart(checkpoint)
            assert [hour(n) for n in range(3)] == [(each, True) for each in [(0, 0), *opened]]
        events = [L("old0", START + 68 * MINUTE, 0), *(L(f"new{n}", START + 185 * MINUTE, 1) for n in (2, 3))]
        if join["unlabelled"] == "negative":
            events += [
                L(f"old{n}", START + 68 * MINUTE, 1) for n in (8, 9)
            ]  # in place of what silence implied
        events += [P("later", START + 190 * MINUTE, 1), L("later", START + 245 * MINUTE, 1)]
        driver.feed(events, START + 6 * HOUR).restart()
        assert [hour(n) for n in range(3)] == [(each, True) for each in [(0, 0), *corrected]]
        assert [hour(3), hour(4)] == [((1, 0), False), ((0, 0), False)]
