"""The service's loop and its clock, with no server."""

import gc
import shutil
import threading
import weakref
from contextlib import closing

import pytest

from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.errors import MonitorError
from monitor.events import Partition, Stream
from monitor.service import Fleet, Service, ServiceLimits, SteadyClock, Task, open_engine
from monitor.service.memory import tidy
from monitor.sources import simulator
from monitor.units import HOUR, SECOND
from tests.driver import START, report_of, row_of
from tests.service.backlog import encoded, serve, stopped_clock


def test_the_demo_has_a_day_of_history_once_it_has_caught_up(tmp_path):
    config, clock, stop = Config.model_validate(simulator.CONFIG), stopped_clock(), threading.Event()

    def publish(status):
        if status.pipeline.caught_up:
            stop.set()

    with closing(StateFolder(tmp_path)) as folder:
        task, source = Task(open_engine(config, folder), config, clock), simulator.SimulatedSource(clock.now)
        fleet = Fleet.of([task], config, clock)
        Service(fleet, lambda _: source, publish, clock, ServiceLimits(poll_timeout=0)).run(stop)
        report = report_of(task.engine.snapshot())
    totals = [row for row in report["series"] if row["model"] == "spam-filter" and not row["segment"]]
    day, hour = (row_of({"series": totals}, window=window) for window in ("24h", "1h"))
    assert 0.9 < day["f1"] < 1
    assert day["tp"] > 1.5 * hour["tp"]
    assert report["alerts"] == []


def test_an_alert_is_checkpointed_before_it_is_published(tmp_path):
    """The clock stands still, so no checkpoint but the first is due."""
    topics = {
        Partition("predictions", 0): encoded({"id": n, "prediction": 1} for n in range(500)),
        Partition("labels", 0): encoded({"id": n, "label": 0} for n in range(500)),
    }
    stored, seen = [], []

    def note(status):
        seen.append((len(status.snapshot.alerts.alerts), len(stored)))
        return len(seen) == 3

    settings = {"alerts": [{"metric": "precision", "below": 0.9}]}
    serve(tmp_path, settings, topics, note, on_checkpoint=stored.append)
    assert seen == [(0, 1), (1, 2), (1, 2)]


def swap_for_a_copy(state):
    shutil.copytree(state.rename(state.with_name("old")), state)


LOSSES = {
    "the folder": shutil.rmtree,
    "a copy in its place": swap_for_a_copy,
    "the checkpoint": lambda state: (state / "checkpoint.sqlite").unlink(),
    "the lock": lambda state: (state / "lock").unlink(),
    "a run": lambda state: min(state.glob("pending/*.run")).unlink(),
    "the folder of runs": lambda state: shutil.rmtree(state / "pending"),
}


@pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)
def test_state_that_is_lost_under_the_service_is_named_and_comes_back(lose, tmp_path):
    state, left = tmp_path / "state", []
    topics = {Partition("predictions", 0): encoded({"id": n, "prediction": 1} for n in range(5))}
    serve(state, {}, topics, lambda _: True)
    topics[Partition("labels", 0)] = encoded({"id": n, "label": 1} for n in range(5))

    def lose_and_stop(_):
        lose(state)
        left.extend(sorted(state.rglob("*")))
        return True

    with pytest.raises(MonitorError, match=f"{state}.* was deleted or replaced while .* otherwise rebuilds"):
        serve(state, {}, topics, lose_and_stop)
    assert sorted(state.rglob("*")) == left
    report = report_of(serve(state, {}, topics, lambda _: True))
    if lose in (LOSSES["a run"], LOSSES["the folder of runs"]):  # the rest of the state is kept
        assert report["events"]["waiting"]["labels"] == 5
        assert "incomplete_window" in [warning["code"] for warning in report["warnings"]]
    else:
        assert row_of(report, window="all")["tp"] == 5


def test_small_corrections_are_followed_and_a_jump_only_once_both_streams_agree():
    machine = {"wall": START, "elapsed": 0}
    clock = SteadyClock(lambda: machine["wall"], lambda: machine["elapsed"])
    machine["wall"] += 5 * SECOND
    assert (clock.now(), clock.jump) == (START + 5 * SECOND, 0)

    machine.update(wall=START + HOUR, elapsed=10 * SECOND)
    clock.witness(Stream, START + 14 * SECOND)
    clock.witness([Stream.PREDICTIONS], START + HOUR)
    assert (clock.now(), clock.jump) == (START + 15 * SECOND, HOUR - 15 * SECOND)
    clock.witness([Stream.LABELS], START + HOUR - SECOND)
    assert (clock.now(), clock.jump) == (START + HOUR, 0)


def test_cycles_are_freed_although_the_collector_never_runs_by_itself():
    class Connection:
        pass

    connection = Connection()
    connection.itself, left = connection, weakref.ref(connection)
    gc.disable()
    try:
        del connection
        assert left() is not None
        tidy()
        assert left() is None
    finally:
        gc.enable()
