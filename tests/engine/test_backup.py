"""`monitor backup`, beside an engine that goes on writing."""

import os
from contextlib import closing

import pytest

from monitor import cli
from monitor.engine.checkpoint.backup import back_up
from monitor.units import MINUTE
from tests.driver import START, Driver, cells, confusion, pairs
from tests.oracle import L, P


def backup(state, out):
    return cli.main(["backup", "--state-dir", str(state), str(out)])


@pytest.fixture
def driver(drive):
    driver = drive().feed([*pairs(confusion(tp=3)), P("waiting", START, 1)])
    driver.engine.checkpoint(0)
    return driver


def test_a_backup_of_a_folder_in_use_serves_as_a_state_folder(driver, tmp_path):
    assert backup(driver.path, tmp_path / "out") == 0
    with closing(Driver(tmp_path / "out")) as restored:
        assert cells(restored.feed([L("waiting", START, 1)]).row()) == (4, 0, 0, 0)


def test_it_is_one_checkpoint_although_others_commit_and_unlink_its_files(driver, tmp_path):
    def checkpoint_and_merge():
        for _ in range(4):
            step = driver.engine.source_position + 1
            driver.feed(pairs(confusion(tp=1), START + step * MINUTE), START + step * MINUTE)
            driver.engine.checkpoint(step)

    back_up(driver.path, tmp_path / "out", checkpoint_and_merge)
    copied, left = ({run.name for run in path.glob("pending/*")} for path in (tmp_path / "out", driver.path))
    assert copied - left
    with closing(Driver(tmp_path / "out")) as restored:
        step = restored.engine.source_position
        assert 0 < step < driver.engine.source_position
        assert cells(restored.feed([L("waiting", START, 1)]).row()) == (4 + step, 0, 0, 0)


@pytest.mark.parametrize("make", [os.mkdir, lambda out: out.touch(), lambda out: out.symlink_to("nowhere")])
def test_nothing_is_overwritten(make, driver, tmp_path, capsys):
    make(tmp_path / "out")
    before = os.lstat(tmp_path / "out")
    assert backup(driver.path, tmp_path / "out") == 2
    assert "already exists" in capsys.readouterr().err
    assert os.lstat(tmp_path / "out")[:7] == before[:7]


@pytest.mark.parametrize("name", ["pending/*.run", "checkpoint.sqlite"])
@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 50), os.unlink])
def test_damaged_state_gives_an_error_and_no_copy(name, damage, driver, tmp_path, capsys):
    driver.close()
    damage(next(driver.path.glob(name)))
    assert backup(driver.path, tmp_path / "out") != 0
    assert str(driver.path) in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [driver.path]


def test_an_interrupted_backup_leaves_nothing(driver, tmp_path):
    def interrupt():
        assert not (tmp_path / "out").exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        back_up(driver.path, tmp_path / "out", interrupt)
    assert list(tmp_path.iterdir()) == [driver.path]
