import pytest

from monitor.engine.checkpoint import StateFolder
from monitor.errors import DamagedStateError, MonitorError
from monitor.units import HOUR, MINUTE
from tests.driver import START, cells, confusion, pairs
from tests.oracle import L, P


def test_a_waiting_prediction_survives_restarts(drive):
    driver = drive().feed([P("a", START, 1)]).restart().feed([L("a", START, 1)]).restart().restart()
    assert cells(driver.row("5m")) == (1, 0, 0, 0)


def test_a_new_window_starts_from_what_stored_windows_know(drive):
    driver = drive(windows=["1h"]).feed(pairs(confusion(tp=2)), START + 10 * MINUTE)
    driver.restart(windows=["2h", "5m"], alerts=[])
    assert cells(driver.row("2h")) == (2, 0, 0, 0)
    assert cells(driver.row("5m")) == (0, 0, 0, 0)
    assert driver.engine.snapshot().windows["5m"].since == START + 10 * MINUTE + 5000


def test_a_new_window_never_retracts_what_it_did_not_count(drive):
    driver = drive(windows=["1h"]).feed([P("a", START, 1), L("a", START, 1)]).restart(windows=["5m"])
    driver.feed([L("a", START + 1, 0)], START + MINUTE)
    assert (cells(driver.row("5m")), cells(driver.row())) == ((0, 0, 0, 0), (0, 1, 0, 0))


def test_a_folder_in_use_is_refused(drive):
    with pytest.raises(MonitorError, match="in use by another process"):
        StateFolder(drive().path)


def test_files_stay_few_and_go_when_their_rows_expire(drive):
    driver = drive(join={"wait": "1h"})
    for step in range(32):
        driver.feed(pairs(confusion(tp=10), START + step), START + step).engine.checkpoint(None)
    assert 1 <= len(list(driver.path.glob("pending/*"))) <= 5
    driver.feed(watermark=START + 5 * HOUR).engine.checkpoint(None)
    assert list(driver.path.glob("*/*.run")) == []


def test_a_merge_does_not_give_damaged_rows_a_sound_checksum(drive):
    driver = drive()

    def add_a_run(step):
        driver.feed(pairs(confusion(tp=10), START + step), START + step).engine.checkpoint(None)

    add_a_run(0)
    with next(driver.path.glob("pending/*")).open("r+b") as run:
        run.write(b"damage")
    with pytest.raises(DamagedStateError):
        for step in (1, 2, 3):
            add_a_run(step)
    with pytest.raises(DamagedStateError):
        driver.restart(checkpoint=False)


def test_retired_versions_leave_the_windows_and_then_free_their_series(drive):
    driver = drive(join={"wait": "1m"}, windows=["5m"], max_series=5)
    for release in range(40):
        now = START + release * 10 * MINUTE
        driver.feed(pairs(confusion(tp=1), now, version=f"v{release}"), now).feed(watermark=now + MINUTE)
    rows = driver.report()["series"]
    assert [row["version"] for row in rows if row["window"] == "5m"] == ["v39"]
    assert {row["version"]: row["tp"] for row in rows if row["window"] == "all"} == {
        "__retired__": 39,
        "v39": 1,
    }
    assert len(driver.engine.snapshot().series) <= 5

    later = START + 100 * 24 * HOUR  # history has let go of them, so their numbers are used again
    driver.feed(watermark=later).feed(pairs(confusion(tp=1), later, version="v40"), later)
    assert [n for n, series in driver.engine.snapshot().series.items() if series.key.version == "v40"] == [1]


@pytest.mark.parametrize("field", ["version", "model"])
def test_series_stay_bounded_as_names_and_segments_come_and_go(field, drive):
    driver = drive(join={"wait": "1m"}, windows=["5m"], max_series=30, segments=["s"])
    for day in range(20):
        now = START + day * 24 * HOUR
        events = [
            pairs([(1, 1)], now, str(n), segment=(f"{day}-{n}",), **{field: str(day)}) for n in range(10)
        ]
        driver.feed(events[0], now).feed([event for pair in events[1:] for event in pair], now + MINUTE)
    report = driver.report()
    assert len(driver.engine.snapshot().series) <= 40
    assert sum(row["tp"] for row in report["series"] if row["window"] == "all" and not row["segment"]) == 200
    assert report["events"]["folded"] == 0
