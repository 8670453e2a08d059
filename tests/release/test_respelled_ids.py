"""Rows that the release stored still join, though their ids now have another normal form."""

import tarfile
from pathlib import Path

import pytest

from monitor.config import Config
from monitor.engine import engine as engine_module
from monitor.engine.checkpoint import StateFolder
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL
from monitor.engine.engine import Engine
from tests.harness.reading import FedTask
from tests.release.respelled import CONFIGS, LABELLED, MESSAGES, MINUTE, PREDICTED, SPLIT, START, records


class Upgraded:
    def __init__(self, path, name):
        with tarfile.open(Path(__file__).parent / "stored/respelled.tar.xz") as archive:
            archive.extractall(path, filter="data")
        self._path, self._config = path / name, Config.model_validate(CONFIGS[name])
        self.engine = Engine(self._config, StateFolder(self._path))

    def restart(self, *, killed=False):
        if not killed:
            self.engine.checkpoint([])
        self.engine.folder.close()
        self.engine = Engine(self._config, StateFolder(self._path))

    def send(self, topic, ids, minute, **fields):
        FedTask(self.engine).ingest([records(topic, ids, minute, **fields)], START + minute * MINUTE)

    @property
    def counts(self):
        """Outcomes, predictions with no label, labels with no prediction, and duplicates."""
        snapshot = self.engine.snapshot()
        kinds = (Kind.OUTCOME, Kind.UNLABELLED, Kind.UNMATCHED_LABEL, Kind.DUPLICATE)
        return tuple(snapshot.total(snapshot.windows[ALL].total, kind) for kind in kinds)


@pytest.fixture
def upgrade(tmp_path):
    opened = []
    yield lambda name: opened.append(Upgraded(tmp_path, name)) or opened[0]
    opened[0].engine.folder.close()


@pytest.mark.parametrize("killed", [False, True])
def test_waiting_rows_join_and_are_deduplicated(upgrade, killed):
    state = upgrade("whole")
    assert state.counts == (0, 61, 61, 0)
    state.restart(killed=killed)
    state.send("labels", PREDICTED, 1, label=1)
    state.restart(killed=killed)
    if killed:
        state.send("labels", PREDICTED, 1, label=1)
    assert state.counts == (60, 1, 61, 0)
    state.send("predictions", PREDICTED, 1, score=0.9)
    state.restart()
    state.send("predictions", LABELLED, 59, score=0.9)
    state.send("labels", PREDICTED, 59, label=0)
    assert state.counts == (120, 1, 1, 60)


def test_stored_rows_of_two_spellings_meet(upgrade):
    state = upgrade("whole")
    state.send("predictions", [SPLIT.upper()], 0, score=0.9)
    assert state.counts == (1, 60, 60, 1)


def test_items_join(upgrade):
    state = upgrade("items")
    state.send("labels", [f"{id_}#{n}" for id_ in MESSAGES for n in range(2)], 1, label=1)
    assert state.counts == (100, 0, 0, 0)


def test_what_the_release_sampled_joins(upgrade):
    state = upgrade("sampled")
    _, predictions, labels, _ = state.counts
    assert 15 < predictions < 45
    state.send("predictions", LABELLED, 59, score=0.9)
    assert state.counts[::2] == (labels, 0)
    state.send("labels", PREDICTED, 59, label=1)
    assert state.counts[0] == predictions + labels


def test_nothing_is_looked_up_once_the_rows_have_expired(upgrade, monkeypatch):
    state = upgrade("sampled")
    state.send("labels", ["other"], 131, label=1)
    state.restart()
    monkeypatch.setattr(engine_module, "adopt_rows", None)
    monkeypatch.setattr(engine_module, "have_rows", None)
    state.send("predictions", PREDICTED, 132, score=0.9)
    state.send("labels", PREDICTED, 132, label=1)
    assert 15 < state.counts[0] < 45
