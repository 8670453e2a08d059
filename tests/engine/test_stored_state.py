"""State that was stored by a release, by a newer one, or by a failing disk."""

import json
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from monitor.config import Config
from monitor.engine.checkpoint import StateFolder, folder
from monitor.errors import InputError
from monitor.service import open_engine
from monitor.units import HOUR, MINUTE
from tests.driver import START, Driver, cells, pairs, report_of, row_of, values_of
from tests.oracle import L

# Written by the release that introduced the format. Never write it again: a new format adds a folder.
FORMAT_1 = Path(__file__).parent / "state-format-1"
CONFIG = {"name": "spam", "segments": ["land"], "join": {"wait": "1h"}}
WATERMARK = START + 63 * MINUTE


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "state")


def test_state_of_format_1_opens_whole(state):
    """An hour of (9, 1, 1, 9) a minute, then 3 minutes of (9, 11, 1, 9), with one prediction waiting for its
    label, one label for its prediction, and one outcome for the watermark."""
    driver = Driver(state, **CONFIG)
    assert (driver.engine.watermark, driver.engine.source_position) == (
        WATERMARK,
        [["predictions", 0, 1234, "topic-id"]],
    )
    report = driver.report()
    assert cells(row_of(report, window="all", segment={"land": "de"})) == (567, 93, 63, 567)
    assert cells(row_of(report, window="5m", segment={})) == (36, 34, 4, 36)
    assert cells(row_of(report, "curves", window="all")["points"][81]) == (0, 0, 630, 660)
    assert cells(row_of(report, "curves", window="all")["points"][80]) == (567, 93, 63, 567)
    assert report["events"]["waiting"] == {"predictions": 1, "labels": 1}
    assert [(alert["rule"], alert["resolved_at"]) for alert in report["alerts"]] == [("precision_drop", None)]
    assert values_of(driver.metrics(), "alert_baseline_ratio") == pytest.approx([0.9, 0.9])

    driver.restart().feed([L("waiting", WATERMARK, 1)], WATERMARK + HOUR)
    assert cells(driver.row(segment={})) == (569, 93, 63, 567)
    driver.close()


def test_state_of_format_2_opens_whole(tmp_path):
    """As format 1, but with 31 false positives in the last 3 minutes, and positive labels that weigh 2.5."""
    state = shutil.copytree(FORMAT_1.with_name("state-format-2"), tmp_path / "state")
    with closing(Driver(state, **CONFIG, labels={"fields": {"weight": "w"}})) as driver:
        report = report_of(driver.engine.snapshot().with_period(START, START + HOUR))
        assert row_of(report, window="all", segment={})["weighted"] == {
            "tp": 1417.5,
            "fp": 153,
            "fn": 157.5,
            "tn": 567,
        }
        assert cells(row_of(report, window="period", segment={"land": "de"})) == (540, 60, 60, 540)
        assert cells(row_of(report, "curves", window="all")["points"][80]) == (630, 720, 0, 0)
        [alert] = report["alerts"]
        assert (alert["rule"], alert["began_at"], alert["resolved_at"]) == (
            "precision_drop",
            "2026-01-01T01:00:00Z",
            None,
        )
        driver.feed([L("waiting", WATERMARK, 1)], WATERMARK + HOUR)
        assert cells(driver.row(segment={})) == (568, 153, 63, 567)


def test_state_of_format_3_opens_whole(tmp_path):
    """The minutes of format 1, with a judge that always agrees with the model, and sampled ids."""
    state = shutil.copytree(FORMAT_1.with_name("state-format-3"), tmp_path / "state")
    sources = [{"topic": "labels"}, {"topic": "judge", "role": "proxy"}]
    with closing(Driver(state, **CONFIG, labels=sources, page={"show_ids": True})) as driver:
        report = report_of(driver.engine.snapshot().with_period(START, START + HOUR))
        assert cells(row_of(report, window="all", segment={})) == (567, 93, 63, 567)
        assert cells(row_of(report, window="period", segment={"land": "de"})) == (540, 60, 60, 540)
        assert row_of(report, "proxy", window="period")["agreed"] == 1080
        assert len(report["mistakes"]) == 120
        assert [(each["rule"], each["resolved_at"]) for each in report["alerts"]] == [
            ("precision_drop", None)
        ]
        driver.feed([L("waiting", WATERMARK, 1)], WATERMARK + MINUTE)
        assert driver.row(segment={})["tp"] == 568


def opened(state):
    with closing(StateFolder(state)) as locked:
        return json.dumps(report_of(open_engine(Config.model_validate(CONFIG), locked).snapshot()))


def contents(state):
    return {path: path.read_bytes() for path in state.rglob("*") if path.is_file() and path.name != "lock"}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return opened(shutil.copytree(FORMAT_1, tmp_path_factory.mktemp("sound") / "state"))


@pytest.mark.parametrize(
    "step", [(folder, "_put"), (folder, "_put_head"), (StateFolder, "save")], ids=lambda s: s[1]
)
def test_a_kill_during_the_migration_loses_nothing(step, state, sound):
    def migrate_until_killed():
        original = getattr(*step)
        setattr(*step, lambda *given: (original(*given), os.kill(os.getpid(), signal.SIGKILL)))
        Driver(state, **CONFIG)

    process = multiprocessing.get_context("fork").Process(target=migrate_until_killed)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert opened(state) == sound
    assert list(state.glob("damaged-*")) == []


def test_periods_begin_with_the_first_whole_minute_after_the_migration(state):
    with closing(Driver(state, **CONFIG)) as driver:
        driver.feed(pairs([(1, 0)], WATERMARK + MINUTE, segment=("de",)), WATERMARK + 2 * MINUTE)
        report = report_of(driver.engine.snapshot().with_period(START, START + 9 * HOUR))
    assert report["period"] == {"from": "2026-01-01T01:04:00Z", "to": "2026-01-01T01:06:00Z"}
    assert cells(row_of(report, window="period", segment={})) == (1, 1, 0, 0)  # with the one that was due


def test_a_newer_format_is_refused_and_left_alone(state):
    with closing(sqlite3.connect(state / folder.DATABASE)) as connection, connection:
        folder._put_head(connection, json.dumps({"format": folder.FORMAT + 1, "values": {}}).encode())
    before = contents(state)
    with pytest.raises(InputError, match=r"format 4, and this release reads up to 3.*--reset-state"):
        opened(state)
    assert contents(state) == before


@pytest.mark.parametrize("seed", range(40))
def test_damage_is_harmless_or_is_set_aside(seed, state, sound):
    rng = random.Random(seed)
    path = rng.choice([state / "checkpoint.sqlite"] * 3 + sorted(state.glob("*/*.run")))
    data = bytearray(path.read_bytes())
    if seed % 10 == 0:
        path.unlink()
    elif seed % 10 < 3:
        os.truncate(path, rng.choice([0, rng.randrange(len(data))]))
    else:
        data[rng.randrange(len(data) if seed % 2 else min(len(data), 4200))] ^= 1 << rng.randrange(8)
        path.write_bytes(data)
    damaged = contents(state)
    report = opened(state)
    if path.suffix == ".run":  # it costs only its own rows
        [kept] = state.glob("damaged-*")
        assert cells(row_of(json.loads(report), window="all", segment={})) == (567, 93, 63, 567)
        assert list(contents(kept).values()) == ([damaged[path]] if path in damaged else [])
    elif report != sound:
        [kept] = state.glob("damaged-*")
        assert json.loads(report)["series"] == []
        assert {state / path.relative_to(kept): data for path, data in contents(kept).items()} == damaged
