"""`--reset-state` loses nothing that the rebuild does not bring back."""

import multiprocessing
import os
import shutil
import signal
import threading
from contextlib import closing
from pathlib import Path

import pytest

from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.events import Partition
from monitor.service import Fleet, Service, Task, open_engine
from monitor.units import DAY
from tests.driver import START, Driver, cells, confusion, pairs
from tests.engine.test_stored_state import CONFIG, FORMAT_1
from tests.oracle import L, P
from tests.service.backlog import Backlog, encoded, stopped_clock


def kafka(predictions=5, labels=5):
    return {
        Partition("predictions", 0): encoded(
            {"id": n, "prediction": 1, "s": "a"} for n in range(predictions)
        ),
        Partition("labels", 0): encoded({"id": n, "label": 1} for n in range(labels)),
    }


def run(state, topics=None, *, reset=False, **settings):
    """Until it has caught up. Without topics it reads nothing, as when one is mistyped."""
    config, clock, stop = Config.model_validate(settings), stopped_clock(), threading.Event()
    if topics is None:
        stop.set()
    with closing(StateFolder(state)) as folder:
        task = Task(open_engine(config, folder, reset=reset, now=clock.now), config, clock)
        source = Backlog(topics or {}, task.position)
        fleet = Fleet.of([task], config, clock)
        Service(fleet, lambda _: source, lambda status: status.pipeline.caught_up and stop.set(), clock).run(
            stop
        )


def true_positives(state):
    with closing(Driver(state)) as driver:
        return driver.row()["tp"]


def kept(state):
    return sorted(state.glob("previous-*"))


def test_the_old_state_outlives_rebuilds_that_never_catch_up_and_can_be_run_again(tmp_path, caplog):
    run(tmp_path, kafka())
    for _ in range(3):
        run(tmp_path, reset=True)
    [old] = kept(tmp_path)
    assert f"--state-dir {old} and without --reset-state" in caplog.text
    run(old, kafka(7, 7))
    assert true_positives(old) == 7


def test_it_goes_once_a_rebuild_has_counted_as_much_even_after_an_edit_and_a_restart(tmp_path):
    run(tmp_path, kafka(), segments=["s"])
    run(tmp_path, reset=True)
    assert len(kept(tmp_path)) == 1
    run(tmp_path, kafka())
    assert true_positives(tmp_path) == 5
    assert {path.name for path in tmp_path.iterdir()} == {"checkpoint.sqlite", "lock", "pending", "scheduled"}


@pytest.mark.parametrize("left", [kafka(4, 4), kafka(5, 0), kafka(0, 0)], ids=["fewer", "no labels", "none"])
def test_it_stays_if_the_rebuild_finds_less(left, tmp_path, caplog):
    run(tmp_path, kafka())
    for _ in range(3):
        run(tmp_path, left, reset=True)
    [old] = kept(tmp_path)
    assert true_positives(old) == 5
    assert f"{old} is kept until you delete it" in caplog.text


def test_it_stays_if_its_history_reaches_further_back(tmp_path, caplog):
    with closing(Driver(tmp_path)) as driver:
        driver.feed(pairs(confusion(tp=2), START - 60 * DAY), START - 60 * DAY).engine.checkpoint(None)
    run(tmp_path, kafka(), reset=True)
    assert [true_positives(old) for old in kept(tmp_path)] == [2]
    assert "from 2025-11-02T00:00:00Z to 2025-11-02T01:00:00Z" in caplog.text


def test_a_second_reset_keeps_what_was_counted_since_the_first(tmp_path):
    run(tmp_path, kafka())
    run(tmp_path, kafka(9, 3), reset=True)
    run(tmp_path, reset=True)
    assert [true_positives(old) for old in kept(tmp_path)] == [5, 3]


def test_a_state_that_cannot_be_compared_stays_as_it_was(tmp_path):
    state = shutil.copytree(FORMAT_1, tmp_path / "state")
    run(state, kafka(), reset=True)
    [old] = kept(state)
    assert (old / "checkpoint.sqlite").read_bytes() == (FORMAT_1 / "checkpoint.sqlite").read_bytes()
    with closing(Driver(old, **CONFIG)) as driver:
        assert driver.row(segment={})["tp"] == 567


def test_a_state_that_a_process_runs_on_is_not_deleted(tmp_path):
    run(tmp_path, kafka())
    run(tmp_path, reset=True)
    [old] = kept(tmp_path)
    with closing(StateFolder(old)):
        run(tmp_path, kafka())
    assert true_positives(old) == 5


@pytest.mark.parametrize("renames", [1, 2, 3, 4])
def test_a_kill_while_it_is_moved_leaves_it_whole(renames, tmp_path):
    with closing(Driver(tmp_path)) as driver:
        driver.feed([*pairs(confusion(tp=2)), P("waiting", START, 1)]).engine.checkpoint(None)

    def reset_until_killed():
        rename, done = Path.rename, []

        def counted(*paths):
            done.append(rename(*paths))
            if len(done) == renames:
                os.kill(os.getpid(), signal.SIGKILL)

        Path.rename = counted
        run(tmp_path, reset=True)

    process = multiprocessing.get_context("fork").Process(target=reset_until_killed)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    run(tmp_path)
    [old] = kept(tmp_path)
    with closing(Driver(old)) as driver:
        assert cells(driver.feed([L("waiting", START, 1)]).row()) == (3, 0, 0, 0)
    assert list(tmp_path.glob("damaged-*")) == []
