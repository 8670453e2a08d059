"""Faults of the process, its disk and its machine, under traffic."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from monitor.units import DAY, HOUR, MINUTE, SECOND, wall_clock
from tests.faults.launcher import STEPS
from tests.faults.rig import RULES, Hooked
from tests.harness import programs, wait_until
from tests.harness.monitor import Monitor
from tests.oracle import P, outcomes

YEAR = 365 * 86400


def test_kill_9_at_every_step_of_a_checkpoint_and_a_merge(rig):
    monitor = rig.monitor
    monitor.stop()
    for step in STEPS:
        monitor.hook("kill-at", step)
        ended = monitor.run_to_its_end()
        assert (ended.returncode, f"killed at {step}" in ended.stderr) == (-signal.SIGKILL, True), (
            ended.stderr
        )
    monitor.hook("kill-at", None)
    monitor.start()
    rig.verify()
    assert monitor.values("damaged_states") == [0]
    # Where silence is a label, every prediction that is no duplicate has one outcome.
    predictions = [event for event in rig.traffic.events if isinstance(event, P)]
    counted = outcomes(rig.traffic.events, wait=DAY, settle="after_wait", unlabelled="negative")
    repeats = len(predictions) - len(list(counted))
    wait_until(
        lambda: monitor.report()["events"]["duplicates"] == repeats, 30, "each duplicate to count once"
    )
    assert (
        sum(monitor.values("events_total")) < len(rig.traffic.events) / 2
    )  # it resumed, and did not rebuild


def test_damaged_state_is_set_aside_and_lost_state_is_rebuilt(rig):
    def flip_a_bit(path):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)

    def named_run(state):
        return min(state.glob("pending/*.run"))

    damages = [  # each with how many are then set aside, and what the log says
        (lambda state: flip_a_bit(named_run(state)), 1, "the rest of the state is kept"),
        (lambda state: os.truncate(state / "checkpoint.sqlite", 5000), 2, "The state was moved to"),
        (shutil.rmtree, 0, "serving on"),
    ]

    monitor = rig.monitor
    for damage, count, message in damages:
        monitor.wait_for("alerts_held", [0])
        assert monitor.terminate() == 0
        damage(monitor.state)
        monitor.start()
        assert monitor.values("damaged_states") == [len(list(monitor.state.glob("damaged-*")))] == [count]
        assert message in monitor.log.read_text()
    rig.verify()


def test_a_backup_under_traffic_restores_exact_counts_and_survives_a_mistyped_reset(rig, tmp_path):
    monitor, out = rig.monitor, tmp_path / "backup"
    rig.flows()
    backup = [sys.executable, "-m", "monitor", "backup", "--state-dir", monitor.state, out]
    subprocess.run(backup, check=True, timeout=60)
    rig.flows()
    assert monitor.terminate() == 0

    sound, monitor.state = monitor.config, out
    monitor.config = sound | {"labels": {"topic": "mistyped"}}
    for _ in range(2):
        monitor.start("--reset-state")
        assert monitor.terminate() == 0
    monitor.config, monitor.state = sound, min(out.glob("previous-*"))
    monitor.start()
    assert monitor.values("alert_firing", rule="firing") == [1, 1]
    rig.verify()
    assert monitor.values("damaged_states") == [0]


@pytest.fixture
def small_disk(idle_rig, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = [programs.require("mount"), "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        programs.unavailable("this user may not mount a tmpfs")
    yield disk
    idle_rig.monitor.stop()
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_ends_the_process_with_advice_and_costs_nothing(idle_rig, small_disk):
    monitor = idle_rig.monitor
    monitor.state = small_disk / "state"
    monitor.start()
    idle_rig.begin()
    filler = small_disk / "filler"

    def fill():
        with pytest.raises(OSError, match="No space"), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    wait_until(lambda: fill() or "free or repair the disk" in monitor.log.read_text())
    assert monitor.wait() == 1
    monitor.stop()
    filler.unlink()
    monitor.start()
    idle_rig.verify()
    assert monitor.values("damaged_states") == [0]


def test_a_second_process_and_edits_to_the_config(rig):
    monitor = rig.monitor
    second = monitor.run_to_its_end()
    assert (second.returncode, "in use by another process" in second.stderr) == (1, True)
    sound = monitor.config
    for edit, key in (
        ({"alerts": [{"metric": "f2"}]}, "alerts[0].metric"),
        ({"sample": 0.1}, "sample"),
    ):
        monitor.config = sound | edit
        monitor.reload()
        wait_until(lambda key=key: key in monitor.log.read_text(), 30, "the refusal")
        monitor.wait_for("config_last_reload_successful", [0])
    monitor.config = {}
    monitor.reload()
    wait_until(lambda: "sets no key" in monitor.log.read_text(), 30, "the refusal")
    monitor.config = sound | {"alerts": [{"metric": "f1", "below": 0.2}, *RULES], "windows": ["2h"]}
    monitor.reload()
    monitor.wait_for("alert_floor_ratio", [0.2, 0.2], rule="f1_below")
    assert monitor.values("config_last_reload_successful") == [1]
    assert "windows changed, which takes a restart" in monitor.log.read_text()

    monitor.stop()
    monitor.config = sound | {"join": {"settle": "after_wait"}}
    edited = monitor.run_to_its_end()
    assert (edited.returncode, "join.settle" in edited.stderr) == (2, True)
    monitor.config = sound
    monitor.start()
    rig.verify()


def test_the_wall_clock_jumping_either_way(rig):
    monitor = rig.monitor
    for offset in (YEAR, -3600, 0):
        monitor.hook("wall-offset", offset)
        monitor.wait_for("wall_clock_jump_seconds", [pytest.approx(offset, abs=1)])
        rig.flows()
        assert monitor.values("clock_timestamp_seconds") == [pytest.approx(time.time(), abs=30)]

    assert "The wall clock jumped" in monitor.log.read_text()
    monitor.stop()
    monitor.hook("wall-offset", -3600)
    refused = monitor.run_to_its_end()
    assert (refused.returncode, "Set its clock" in refused.stderr) == (1, True)
    monitor.hook("wall-offset", 0)
    monitor.start()
    rig.verify()


def monitor_on(broker, topics, folder, **settings):
    streams = {"predictions": {"topic": topics[0]}, "labels": {"topic": topics[1], "max_silence": "1h"}}
    return Hooked(folder, {"kafka": {"bootstrap_servers": broker.address}} | streams | settings)


def test_a_clock_that_is_put_right_loses_none_of_the_hour_that_it_skips(broker, topics, tmp_path):
    monitor = monitor_on(broker, topics, tmp_path)
    monitor.hook("wall-offset", -3600)

    def send_pair(at):
        for topic, field in zip(topics, ("prediction", "label"), strict=True):
            broker.send(topic, [{"id": at, field: 1}], timestamp_ms=at)

    with monitor:
        monitor.wait_for("caught_up", [1])
        monitor.hook("wall-offset", 0)
        monitor.wait_for("wall_clock_jump_seconds", [pytest.approx(3600, abs=1)])
        for at in range(wall_clock() - HOUR, wall_clock() - MINUTE, 2 * MINUTE):
            send_pair(at)
        monitor.wait_for("events_total", [30, 30])
        send_pair(wall_clock())
        monitor.wait_for("window_outcomes", [31], window="all", outcome="tp")
        assert monitor.values("wall_clock_jump_seconds") == [0]


def test_predictions_read_before_their_labels_page_nobody(broker, topics, tmp_path):
    """The model is perfect, so the rule fires if a backlog or a rebuild is ever judged half read."""
    join = {"wait": "3s", "grace": "1h", "unlabelled": "negative"}
    rule = {"metric": "precision", "below": 0.99}
    monitor = monitor_on(broker, topics, tmp_path, join=join, alerts=[rule])
    size = 40_000  # several batches

    def judged_whole():
        monitor.wait_for("window_outcomes", [size, 0, 0, 0], 60, window="all")
        monitor.wait_for("alerts_held", [0])
        assert monitor.report()["alerts"] == []

    monitor.hook("wall-offset", -5)  # so that the events below are new to it, and their wait is already over
    with monitor:
        monitor.wait_for("caught_up", [1])
        assert monitor.terminate() == 0
    monitor.hook("wall-offset", 0)
    then = wall_clock() - 4 * SECOND
    for topic, field in zip(topics, ("prediction", "label"), strict=True):
        broker.send(topic, ({"id": n, "timestamp": then, field: 1} for n in range(size)))
    for _ in ("the backlog", "a rebuild"):
        with monitor:
            judged_whole()
        shutil.rmtree(monitor.state)


def test_signals_during_start_up_are_handled_once_it_is_loaded(broker, topics, tmp_path):
    command = Monitor.command(monitor_on(broker, topics, tmp_path))
    with subprocess.Popen([command[0], "-X", "importtime", *command[1:]], stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if b"pydantic" in line)
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert (b"stopped" in process.stderr.read(), process.wait(30)) == (True, 0)
