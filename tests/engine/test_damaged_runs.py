"""Damage to a file of rows costs only that file."""

import os
from contextlib import closing

import pytest

from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.engine.checkpoint.folder import run_files
from monitor.engine.engine import Engine
from monitor.errors import DamagedStateError
from monitor.service import open_engine
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, Driver, cells, confusion, pairs, report_of
from tests.oracle import L, P

SETTINGS = {"join": {"wait": "1h"}, "alerts": [{"metric": "precision", "below": 0.9}]}
NOW = START + DAY


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def start(state, settings=SETTINGS):
    """As the service starts, and is then killed. Gives its first report."""
    with closing(StateFolder(state)) as folder:
        return report_of(open_engine(Config.model_validate(settings), folder).snapshot())


@pytest.fixture
def state(drive):
    """An alert, a day-old outcome, and three files: two of waiting rows, and one of deltas not yet due."""
    driver = drive(**SETTINGS).feed(pairs(confusion(tp=7)))
    driver.feed([*pairs(confusion(fp=500), NOW), P("lost", NOW, 1)], NOW).engine.checkpoint("first")
    driver.feed([P("kept", NOW, 1), *pairs(confusion(fn=1), NOW + 3 * MINUTE)], NOW + MINUTE)
    driver.engine.checkpoint("second")
    driver.close()
    return driver.path


@pytest.mark.parametrize("damage", [flip_a_bit, os.unlink, lambda path: os.truncate(path, 0)])
def test_counts_alerts_and_the_other_rows_are_kept(damage, state):
    before = start(state)
    damage(min(state.glob("pending/*.run")))
    after = start(state)
    assert [cells(row) for row in after["series"]] == [cells(row) for row in before["series"]]
    assert [(alert["rule"], alert["resolved_at"]) for alert in after["alerts"]] == [("precision_below", None)]
    with closing(Driver(state, **SETTINGS)) as driver:
        assert (driver.engine.source_position, driver.engine.folder.damaged_count()) == ("second", 1)
        driver.feed([L("lost", NOW, 1), L("kept", NOW, 1)], NOW + HOUR)
        assert cells(driver.row()) == (8, 500, 1, 0)


def test_a_crash_before_the_loss_is_marked_does_not_hide_it(state, caplog):
    flip_a_bit(min(state.glob("pending/*.run")))
    with closing(StateFolder(state)) as folder:
        folder.set_runs_aside([next(run_files(folder.load().values))], NOW)
        Engine(Config.model_validate(SETTINGS), folder)
    start(state)
    assert "are marked as incomplete" in caplog.text


def test_damage_that_a_merge_finds_costs_only_its_file_at_the_next_start(drive):
    driver = drive().feed(pairs(confusion(tp=10)))
    driver.engine.checkpoint(None)
    [run] = driver.path.glob("pending/*")
    with run.open("r+b") as file:
        file.write(b"damage")
    damaged = run.read_bytes()
    with pytest.raises(DamagedStateError):
        for step in (1, 2, 3):
            driver.feed(pairs(confusion(tp=10), START + step), START + step).engine.checkpoint(None)
    driver.close()
    assert {row["tp"] for row in start(driver.path, {})["series"]} == {30}
    assert [path.read_bytes() for path in driver.path.glob("damaged-*/pending/*")] == [damaged]


@pytest.mark.parametrize(
    ("store", "first", "last"),
    [
        ("pending", NOW + MINUTE - 2 * HOUR, NOW + HOUR),
        ("scheduled", NOW + MINUTE + 1, NOW + 3 * MINUTE),
    ],
)
def test_just_the_outcomes_that_it_could_affect_are_marked_across_restarts(store, first, last, state):
    flip_a_bit(min(state.glob(f"{store}/*.run")))
    start(state)
    with closing(Driver(state, **SETTINGS)) as driver:
        driver.feed(watermark=NOW + 5 * MINUTE)
        assert [caveat.outcomes for caveat in driver.engine.snapshot().caveats] == [(first, last + 1)]
        assert "incomplete_window" in [warning["code"] for warning in driver.report()["warnings"]]
        assert cells(driver.row()) == (7, 500, int(store == "pending"), 0)
