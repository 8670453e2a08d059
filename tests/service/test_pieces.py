"""However many rows a fetch or a file holds, only so many are in memory at once."""

import json
import resource
import shutil
import threading
import time
import tracemalloc
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor import cli
from monitor.config import Config
from monitor.decode import Intake
from monitor.engine.checkpoint import StateFolder
from monitor.errors import MonitorError
from monitor.events import Partition, Records, Stream
from monitor.service import Service, loop, open_engine
from monitor.sources.files import read_files
from monitor.sources.kafka import Fetched, Position
from monitor.units import MINUTE, wall_clock
from tests.decode.feed import Feed
from tests.driver import report_of, row_of

SMALL_BUDGET = 2 << 20
SCORES = {"predictions": {"items": "out", "fields": {"score": "item:"}}}
MULTILABEL = {"alerts": [], "multilabel": True, "classes": [f"c{n}" for n in range(100)]}


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr("monitor.decode.budget.PIECE_BYTES", SMALL_BUDGET)


class Backlog:
    """All that is left of each partition, in one fetch. Offsets have holes, as in a compacted topic."""

    connected = True

    def __init__(self, topics, source_position=None):
        self.now, self._topics = wall_clock(), topics
        self._next = {Partition(topic, number): offset for topic, number, offset, _ in source_position or ()}

    def take(self, timeout):
        records = []
        for partition, values in self._topics.items():
            if offsets := range(self._next.get(partition, 0), 2 * len(values), 2):
                times = [self.now - MINUTE] * len(offsets)
                records.append(Records(partition, offsets, times, values[-len(offsets) :]))
            self._next[partition] = 2 * len(values)
        positions = {partition: Position(offset) for partition, offset in self._next.items()}
        return Fetched(records, positions, dict.fromkeys(positions, self.now), {}, [], None)

    def start(self): ...
    def commit(self, positions): ...
    def stop(self): ...


def serve(path, settings, topics, until):
    stop, shown = threading.Event(), []

    def publish(status):
        shown[:] = [status]
        if until(status):
            stop.set()

    with closing(StateFolder(path)) as folder:
        engine = open_engine(Config.model_validate(settings), folder)
        Service(engine, publish, Backlog(topics, engine.source_position)).run(stop)
        return engine.snapshot()


def encoded(messages):
    return [json.dumps(message).encode() for message in messages]


HOSTILE = {
    "lists": (SCORES, lambda n: {"id": n, "out": [0.25] * 200}),
    "lines": (SCORES, lambda n: {"id": n, "out": "0\n" * 200}),
    "tensors": (SCORES, lambda n: {"id": n, "out": {"shape": [200, 1], "data": [0] * 200}}),
    "a sudden change": (SCORES, lambda n: {"id": n, "out": [0] * (1 if n < 80 else 1000)}),
    "long ids": (SCORES, lambda n: {"id": f"{n:x>1000}", "out": [0] * 40}),
    "a row for each class": (MULTILABEL, lambda n: {"id": n, "prediction": ["c1"]}),
    "a huge list in a used field": ({}, lambda n: {"id": n, "prediction": [[]] * 1000}),
}


@pytest.mark.parametrize(("settings", "message"), HOSTILE.values(), ids=HOSTILE)
def test_decoding_and_joining_stay_within_the_budget(settings, message, small_budget, tmp_path, monkeypatch):
    peaks, ingest = [], loop.EventFeed.ingest

    def measured(feed, piece, *args, **options):
        tracemalloc.start()
        try:
            ingest(feed, piece, *args, **options)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(loop.EventFeed, "ingest", measured)
    topics = {Partition("predictions", 0): encoded(map(message, range(100)))}
    started = wall_clock()
    serve(tmp_path, settings, topics, lambda status: status.snapshot.watermark >= started)
    assert max(peaks) < 2 * SMALL_BUDGET  # the rest is for the rows that wait to go to disk


def test_stopping_after_every_piece_counts_each_item_once(small_budget, tmp_path):
    settings = SCORES | {"labels": {"items": "out", "fields": {"label": "item:"}}}
    topics = {
        Partition(topic, number): encoded({"id": f"{number}-{n}", "out": [0] * 100} for n in range(10))
        for topic in ("predictions", "labels")
        for number in range(2)
    }
    started, clocks = wall_clock(), []
    while not clocks or clocks[-1] < started:
        snapshot = serve(tmp_path, settings, topics, lambda _: True)
        clocks.append(snapshot.watermark)
        assert len(clocks) < 20
    assert len(clocks) > 3
    assert row_of(report_of(snapshot), window="all")["tn"] == 2000


def test_a_tensor_cannot_make_rows_out_of_nothing():
    feed = Feed(**SCORES)
    feed.send("predictions", {"id": 1, "out": {"shape": [10_000, 0], "data": []}})
    assert feed.rejected == {"malformed": 1}


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_a_file_of_items_is_read_in_pieces(kind, small_budget, tmp_path):
    path, rows = (
        tmp_path / f"p.{kind}",
        [{"id": f"m{n}", "out": [0.25] * 100, "label": 1} for n in range(100)],
    )
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif kind == "csv":
        path.write_text("id,out,label\n" + "".join(f'{row["id"]},"{row["out"]}",1\n' for row in rows))
    else:
        path.write_bytes(b"\n".join(encoded(rows)))
    config = Config.model_validate(SCORES)
    events = read_files(config, Intake(), path, None, now=wall_clock(), on_progress=lambda _: None)
    pieces = [each.ids for each in events if each.stream is Stream.PREDICTIONS]
    assert max(map(len, pieces)) < 5000
    assert len({id for ids in pieces for id in ids}) == sum(map(len, pieces)) == 10_000


def test_a_backlog_of_items_is_counted_under_a_cap_and_through_a_kill(client, monitor, broker, topics):
    monitor.config["predictions"] |= SCORES["predictions"]
    broker.send(topics[0], ({"id": f"m{n}", "out": [0] * 4999 + [1]} for n in range(400)))
    broker.send(topics[1], ({"id": f"m{n}#4999", "label": 1} for n in range(400)))
    for last in (False, True):
        monitor.start()
        resource.prlimit(monitor.pid, resource.RLIMIT_DATA, (400 << 20,) * 2)
        if not last:
            while not sum(monitor.values("events_total")):
                time.sleep(0.05)
            monitor.stop()
    monitor.wait_for("window_outcomes", [400, 0, 0, 0], 60, window="all")
    monitor.wait_for("caught_up", [1])
    coverage = monitor.report()["coverage"]
    assert sum(row["predictions"] for row in coverage if row["window"] == "all") == 2_000_000


def test_running_out_of_memory_ends_with_a_sentence(monkeypatch, capsys):
    monkeypatch.setattr("monitor.commands.check.main", lambda _: bytes(1 << 60))
    assert cli.main(["check"]) == 1
    assert capsys.readouterr().err.startswith("error: out of memory. Raise")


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
    assert row_of(report_of(serve(state, {}, topics, lambda _: True)), window="all")["tp"] == 5
