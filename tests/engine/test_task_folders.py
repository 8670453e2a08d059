"""Where a task's state lies, how it moves into a fleet, and the backup of a fleet."""

import shutil
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from monitor import cli
from monitor.engine.checkpoint import StateFolder, task_folder
from monitor.errors import MonitorError
from tests.driver import START, Driver, cells, confusion, pairs
from tests.oracle import L, P


def fill(path, name, tp=3):
    with closing(Driver(path, name=name)) as driver:
        driver.feed([*pairs(confusion(tp=tp)), P("waiting", START, 1)]).engine.checkpoint(0)


def true_positives(state, name, *, listed=True):
    """With the label of the prediction that was waiting."""
    with closing(Driver(task_folder(state, name, listed=listed), name=name)) as driver:
        return cells(driver.feed([L("waiting", START, 1)]).row())[0]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def state(tmp_path):
    fill(tmp_path / "state", "spam")
    return tmp_path / "state"


@pytest.mark.parametrize("format", [1, 2])
def test_state_of_an_earlier_format_moves_in_whole(format, tmp_path):
    state = shutil.copytree(Path(__file__).parent / f"state-format-{format}", tmp_path / "state")
    before = contents(state)
    assert task_folder(state, "spam", listed=True) == state / "tasks/spam"
    assert contents(state / "tasks/spam") == before


def test_a_state_is_found_again_without_tasks(state):
    assert task_folder(state, "spam", listed=False) == state
    task_folder(state, "spam", listed=True)
    assert true_positives(state, "spam", listed=False) == 4


def test_the_state_of_another_name_stays(state):
    before = contents(state)
    with closing(StateFolder(state)):
        assert task_folder(state, "Spam", listed=True) not in (state, state / "tasks/spam")
    assert contents(state) == before


def test_a_state_in_use_does_not_move(state):
    with closing(StateFolder(state)), pytest.raises(MonitorError, match="in use by another process"):
        task_folder(state, "spam", listed=True)
    assert true_positives(state, "spam") == 4


def test_a_tasks_own_state_is_never_overwritten(state):
    fill(state / "tasks/spam", "spam", tp=7)
    assert (true_positives(state, "spam"), true_positives(state, "spam", listed=False)) == (8, 4)


@pytest.mark.parametrize("listed", [True, False])
def test_a_crash_at_any_step_of_the_move_loses_nothing(listed, state, tmp_path, monkeypatch):
    fill(state / "previous-1", "spam")
    before, rename = contents(state), Path.rename
    for step in count():
        copy, calls = shutil.copytree(state, tmp_path / str(step)), count()

        def crashing(path, target, calls=calls, step=step):
            if next(calls) == step:
                raise KeyboardInterrupt
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", crashing)
            try:
                task_folder(copy, "spam", listed=True)
                break
            except KeyboardInterrupt:
                pass
        assert contents(task_folder(copy, "spam", listed=listed)) == before
    assert step >= 4


def test_every_name_has_a_folder_of_its_own_under_tasks(tmp_path):
    names = ["a", "A", "a/b", "a-b", "a b", "..", ".", "../a", "é", "è", "x" * 256, "x" * 255, "迷" * 256]
    folders = [task_folder(tmp_path, name, listed=True) for name in names]
    for folder in folders:
        folder.mkdir(parents=True)
    assert len({path.name.lower() for path in (tmp_path / "tasks").iterdir()}) == len(names)


def backup(state, out, *flags):
    return cli.main(["backup", "--state-dir", str(state), str(out), *flags])


def test_a_backup_has_every_task_or_the_one_named(state, tmp_path, capsys):
    fill(task_folder(state, "Card fraud", listed=True), "Card fraud", tp=5)
    assert backup(state, tmp_path / "all") == backup(state, tmp_path / "one", "--task", "Card fraud") == 0
    assert [true_positives(tmp_path / "all", name) for name in ("spam", "Card fraud")] == [4, 6]
    assert true_positives(tmp_path / "one", "Card fraud") == 6
    assert backup(state, tmp_path / "none", "--task", "ham") == 2
    assert "choose from 'Card fraud', 'spam'" in capsys.readouterr().err


def test_a_damaged_task_fails_a_backup_but_the_others_are_copied(state, tmp_path, capsys):
    task_folder(state, "spam", listed=True)
    fill(state / "tasks/fraud", "fraud")
    (state / "tasks/fraud/checkpoint.sqlite").write_bytes(b"rubbish" * 999)
    assert backup(state, tmp_path / "out") == 1
    assert "tasks/fraud" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out/tasks").iterdir()] == ["spam"]
    assert true_positives(tmp_path / "out", "spam") == 4
