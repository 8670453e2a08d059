"""However reading ends, its threads and clients are closed, and not left to the garbage collector."""

import gc
import json
import signal
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import monitor
from monitor.cli import main
from monitor.config import Config
from monitor.errors import InputError
from monitor.replay import FileSource, TopicSource, replay_source
from monitor.units import HOUR, wall_clock


@pytest.fixture
def new_threads():
    before = set(threading.enumerate())
    gc.disable()
    yield lambda: [thread.name for thread in set(threading.enumerate()) - before]
    gc.enable()
    gc.collect()


@pytest.fixture
def reviewed(broker, topics, tmp_path, caplog):
    """The config file of topics with weighted reviews, at which a replay starts again."""
    caplog.set_level("NOTSET", "monitor.decode")  # `send` raises it, and this puts it back
    settings = {
        "kafka": {"bootstrap_servers": broker.address},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1]},
        "join": {"wait": "3d"},
    }
    config, time = tmp_path / "monitor.yaml", wall_clock() - HOUR
    config.write_text(json.dumps(settings))
    predictions = [f"p{n},{time + n},{n / 400},{'ab'[n % 2]}" for n in range(400)]
    (tmp_path / "p.csv").write_text("\n".join(["id,timestamp,score,model", *predictions]))
    reviews = monitor.sample(tmp_path / "p.csv", budget=80, seed=1).to_pandas()
    reviews.assign(label=1).to_csv(tmp_path / "l.csv", index=False)
    for file in (["--predictions", f"{tmp_path}/p.csv"], [f"{tmp_path}/l.csv"]):
        assert main(["send", "--config", str(config), *file]) == 0
    return config


def run(*words):
    return subprocess.run(
        [sys.executable, "-m", "monitor", *words], capture_output=True, text=True, timeout=30
    )


def config_in(file):
    return Config.model_validate_json(file.read_text())


def test_commands_exit_after_starting_again(reviewed):
    sampled = run("sample", "--config", reviewed, "--kafka", "--from", "-2h", "--budget", "20")
    assert (sampled.returncode, len(sampled.stdout.splitlines())) == (0, 21)
    compared = run("compare", "--config", reviewed, "--kafka", "--baseline", "a", "--candidate", "b")
    assert compared.returncode == 4 and compared.stdout


@pytest.fixture
def ctrl_c_interrupts():
    """A shell starts a background job with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_interrupts")
def test_topics_are_closed_after_a_restart_and_after_ctrl_c(reviewed, new_threads):
    config = config_in(reviewed)
    status = replay_source(config, TopicSource(config, wall_clock()))
    assert status.snapshot.config.labels_are_weighted
    assert new_threads() == []

    batches = iter(range(100))

    class Interrupted(TopicSource):
        def events(self, *arguments):
            with closing(super().events(*arguments)) as recorded:
                many = next(recorded).only(np.zeros(1 << 17, np.int64))
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                for _ in batches:  # a topic that takes long to read
                    yield many

    with pytest.raises(KeyboardInterrupt) as kept:
        replay_source(config.with_sent_weights(), Interrupted(config, wall_clock()))
    assert new_threads() == [], kept
    assert list(batches)


def test_a_file_is_closed_after_a_restart(tmp_path, new_threads):
    pq.write_table(pa.table({"id": ["a", "b"], "prediction": [1, 0]}), tmp_path / "p.parquet")
    pq.write_table(pa.table({"id": ["a"], "label": [1], "monitor_weight": [3]}), tmp_path / "l.parquet")
    status = replay_source(Config(), FileSource(tmp_path / "p.parquet", tmp_path / "l.parquet"))
    assert status.snapshot.config.labels_are_weighted
    assert new_threads() == []


def test_a_pass_over_the_joined_rows_is_closed_after_an_error(tmp_path, new_threads):
    def inspect(join, snapshot):
        batches = join.outcomes()
        next(batches)
        raise InputError("no room")

    (tmp_path / "rows.csv").write_text("id,prediction,label\na,1,1")
    with pytest.raises(InputError, match="no room") as kept:
        replay_source(Config(), FileSource(tmp_path / "rows.csv"), inspect=inspect)
    assert new_threads() == [], kept
