"""However many rows a fetch or a file holds, only so many are in memory at once."""

import resource
import tracemalloc
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor import cli
from monitor.config import Config
from monitor.decode import Intake
from monitor.engine.checkpoint import StateFolder
from monitor.events import Partition, Stream
from monitor.service import Task, open_engine
from monitor.sources.files import read_files
from monitor.units import wall_clock
from tests.decode.feed import Feed
from tests.driver import START, report_of, row_of
from tests.harness import wait_until
from tests.service.backlog import SMALL_PIECES, Backlog, encoded, serve, stopped_clock

SCORES = {"predictions": {"items": "out", "fields": {"score": "item:"}}}
MULTILABEL = {"alerts": [], "multilabel": True, "classes": [f"c{n}" for n in range(100)]}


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
def test_decoding_and_joining_stay_within_the_budget(settings, message, tmp_path):
    config, peaks = Config.model_validate(settings), []
    fetch = Backlog({Partition("predictions", 0): encoded(map(message, range(100)))}).poll(0)
    with closing(StateFolder(tmp_path)) as folder:
        task = Task(open_engine(config, folder), config, stopped_clock(), SMALL_PIECES)
        tracemalloc.start()
        try:
            for _ in task.count(fetch):
                peaks.append(tracemalloc.get_traced_memory()[1])
                tracemalloc.clear_traces()
        finally:
            tracemalloc.stop()
    assert len(peaks) > 1
    assert max(peaks) < 2 * SMALL_PIECES  # the rest is for the rows that wait to go to disk


def test_stopping_after_every_piece_counts_each_item_once(tmp_path):
    settings = SCORES | {"labels": {"items": "out", "fields": {"label": "item:"}}}
    topics = {
        Partition(topic, number): encoded({"id": f"{number}-{n}", "out": [0] * 100} for n in range(10))
        for topic in ("predictions", "labels")
        for number in range(2)
    }
    watermarks = []
    while not watermarks or watermarks[-1] < START:
        snapshot = serve(tmp_path, settings, topics, lambda _: True)
        watermarks.append(snapshot.watermark)
        assert len(watermarks) < 20
    assert len(watermarks) > 3
    assert row_of(report_of(snapshot), window="all")["tn"] == 2000


def test_a_tensor_cannot_make_rows_out_of_nothing():
    feed = Feed(**SCORES)
    feed.send("predictions", {"id": 1, "out": {"shape": [10_000, 0], "data": []}})
    assert feed.rejected == {"malformed": 1}


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_a_file_of_items_is_read_in_pieces(kind, tmp_path):
    path, rows = (
        tmp_path / f"p.{kind}",
        [{"id": f"m{n}", "out": [0.25] * 5000, "label": 1} for n in range(50)],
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
    assert max(map(len, pieces)) < 250_000
    assert len({id for ids in pieces for id in ids}) == sum(map(len, pieces)) == 250_000


def test_a_backlog_of_items_is_counted_under_a_cap_and_through_a_kill(monitor, broker, topics):
    monitor.config["predictions"] |= SCORES["predictions"]
    broker.send(topics[0], ({"id": f"m{n}", "out": [0] * 4999 + [1]} for n in range(400)))
    broker.send(topics[1], ({"id": f"m{n}#4999", "label": 1} for n in range(400)))
    for last in (False, True):
        monitor.start()
        resource.prlimit(monitor.pid, resource.RLIMIT_DATA, (400 << 20,) * 2)
        if not last:
            wait_until(lambda: sum(monitor.values("events_total")), 60, "the first piece")
            monitor.stop()
    monitor.wait_for("window_outcomes", [400, 0, 0, 0], 60, window="all")
    monitor.wait_for("caught_up", [1])
    coverage = monitor.report()["coverage"]
    assert sum(row["predictions"] for row in coverage if row["window"] == "all") == 2_000_000


def test_running_out_of_memory_ends_with_a_sentence(monkeypatch, capsys):
    monkeypatch.setattr("monitor.commands.check.main", lambda _: bytes(1 << 60))
    assert cli.main(["check"]) == 1
    assert capsys.readouterr().err.startswith("error: out of memory. Raise")
