"""A file's dates are read in one way, whatever the order of its rows and wherever its batches end."""

import io
import json
import sys
from itertools import permutations
from pathlib import Path

import pyarrow as pa
import pytest

from monitor.config import Config
from monitor.decode import Intake, parse_time
from monitor.errors import InputError
from monitor.events import Predictions
from monitor.sources.files import read_files
from monitor.sources.files.opening import MemoryTable
from monitor.sources.files.reading import ReadSizes
from monitor.units import FOREVER

A_BATCH_A_ROW = ReadSizes(batch_rows=1, block_bytes=256)


def lines(values):
    """Each is padded to a block, since a batch ends only between blocks."""
    rows = (value if isinstance(value, dict) else {"timestamp": value} for value in values)
    padded = {"score": 0.9, "label": 1, "padding": " " * A_BATCH_A_ROW.block_bytes}
    return "".join(json.dumps(padded | row) + "\n" for row in rows)


def times_of(source, **config):
    events = read_files(
        Config.model_validate(config),
        Intake(),
        source,
        None,
        now=FOREVER,
        on_progress=lambda _: None,
        sizes=A_BATCH_A_ROW,
    )
    return sorted(time for part in events if isinstance(part, Predictions) for time in part.time.tolist())


@pytest.fixture
def from_file(tmp_path):
    def read(values, **config):
        (path := tmp_path / "scored.jsonl").write_text(lines(values))
        return times_of(path, **config)

    return read


@pytest.fixture
def from_pipe(monkeypatch):
    def read(values):
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(lines(values).encode())))
        )
        return times_of(Path("-"))

    return read


def days(*texts):
    return sorted(parse_time(f"2025-{text}") for text in texts)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1/2/2025", "3/4/2025", "13/2/2025"], days("02-01", "04-03", "02-13")),
        (["1/2/2025", "3/4/2025", "2/13/2025"], days("01-02", "03-04", "02-13")),
        (["01.02.2025", "03.04.2025", "02.13.2025"], days("01-02", "03-04", "02-13")),
        (["01.02.2025", "03.04.2025"], days("02-01", "04-03")),
        ([2024, 5, 6], [5000, 6000, 2_024_000]),
        ([20240101, 45000, 5], [5000]),
    ],
)
def test_the_order_of_rows_changes_nothing(from_file, values, expected):
    for rows in permutations(values):
        assert from_file(rows) == expected, rows


@pytest.mark.parametrize("values", [["1/2/2025", "3/3/2025", "01.02.2025"], ["13/2/2025", "2/13/2025"]])
def test_a_file_that_shows_no_order_or_both_is_refused(from_file, values):
    for rows in permutations(values):
        with pytest.raises(InputError, match=rf"'{values[0]}'.*--date-order \(`predictions.date_order`\)"):
            from_file(rows)


def test_the_setting_decides_and_nothing_is_swapped(from_file):
    assert from_file(["1/2/2025", "13/2/2025"], predictions={"date_order": "month_first"}) == days("01-02")


def test_another_column_of_times_shows_the_order(from_file):
    rows = [
        {"timestamp": "01.02.2025", "seen": "01.03.2025"},
        {"timestamp": "01.04.2025", "seen": "01.13.2025"},
    ]
    assert from_file(rows, labels={"fields": {"time": "seen"}}) == days("01-02", "01-04")


def test_rows_that_are_filtered_out_show_nothing(from_file):
    rows = [{"timestamp": "1/2/2025"}, {"timestamp": "13/2/2025", "label": 0}, {"timestamp": "2/13/2025"}]
    where = {"where": {"label": "1"}}
    assert from_file(rows, predictions=where, labels=where) == days("01-02", "02-13")


def test_a_table_is_surveyed_too():
    table = pa.table({"timestamp": ["1/2/2025", "2/13/2025"], "score": [0.9, 0.1], "label": [1, 0]})
    assert times_of(MemoryTable("scored", table)) == days("01-02", "02-13")


def test_a_pipe_is_refused_where_later_rows_would_decide(from_pipe):
    assert from_pipe(["2/13/2025", "1/2/2025"]) == days("01-02", "02-13")
    for values in (["1/2/2025", "2/13/2025"], ["01.02.2025", "02.13.2025"]):
        with pytest.raises(InputError, match="--date-order"):
            from_pipe(values)
    with pytest.raises(InputError, match="2024 could be a date or epoch seconds"):
        from_pipe([2024, 5, 6])
