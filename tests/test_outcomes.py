"""`monitor replay --outcomes` and `table("outcomes")` give the joined rows, which add up to the report."""

import csv
import errno
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import monitor
from monitor.cli import main
from monitor.outputs import table_file

CELLS = ("tp", "fp", "fn", "tn")
START = 1_700_000_040  # a whole minute


def rows_of(evaluation, *columns):
    rows = evaluation.table("outcomes").sort_by("id").to_pylist()
    return [tuple(row[name] for name in columns) for row in rows]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.csv").write_text(
        "id,timestamp,score,weight\n"
        f"=A1,{START},0.123456789,@x\n-7,{START},0.9,-1\n-7,{START},0.9,-1\nc,{START},,b\nd,{START},0.7,b\n"
    )
    (tmp_path / "l.csv").write_text(
        f"id,timestamp,label\n=A1,{START + 1},0\n=A1,{START + 2},1\n-7,{START},1\nc,{START},1\nz,{START},1\n"
    )
    return ["replay", "p.csv", "l.csv", "--segment", "weight"]


def test_csv_has_each_counted_prediction_and_no_formula(files, tmp_path):
    assert main([*files, "--outcomes", "out.csv"]) == 0
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert ",".join(header) == (
        "id,model,version,timestamp,label_timestamp,score,predicted,actual,outcome,weight,segment_weight"
    )
    at, later = "2023-11-14T22:14:00.000Z", "2023-11-14T22:14:02.000Z"
    assert sorted([row[0], *row[3:]] for row in rows) == [
        ["'=A1", at, later, "0.123456789", "0", "1", "fn", "1", "'@x"],
        ["-7", at, at, "0.9", "1", "1", "tp", "1", "-1"],
        ["c", at, at, "", "", "1", "fn", "1", "b"],
        ["d", at, "", "0.7", "1", "", "", "1", "b"],
    ]


def test_parquet_is_the_table_that_python_gets(files):
    assert main([*files, "--outcomes", "out.parquet"]) == 0
    table = monitor.evaluate("p.csv", "l.csv", segments="weight").table("outcomes")
    assert pq.read_table("out.parquet").equals(table)
    assert sorted(table["id"].to_pylist()) == ["-7", "=A1", "c", "d"]
    assert table["timestamp"][0].as_py() == datetime.fromtimestamp(START, UTC)


def test_an_empty_period_has_the_columns_and_no_rows(files):
    assert main([*files, "--outcomes", "out.parquet", "--to", "2020-01-01"]) == 0
    assert pq.read_table("out.parquet").shape == (0, 11)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("l.csv", "that is the labels file"),
        ("link.csv", "that is the predictions file"),
        ("out.xlsx", "must end in .parquet or .csv"),
        ("absent/out.csv", "No such file"),
        ("folder.csv", "not a file that can be replaced"),
    ],
)
def test_a_file_that_must_not_be_written_is_refused(files, tmp_path, capsys, name, cause):
    (tmp_path / "link.csv").symlink_to("p.csv")
    (tmp_path / "folder.csv").mkdir()
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}
    assert main([*files, "--outcomes", name]) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_rows_do_not_become_a_part_of_their_input(files, tmp_path, capsys):
    (tmp_path / "parts").mkdir()
    (tmp_path / "p.csv").rename("parts/p.csv")
    assert main(["replay", "parts", "l.csv", "--outcomes", "parts/out.csv"]) == 2
    assert "the next replay would read it" in capsys.readouterr().err


def test_a_failure_midway_leaves_the_earlier_file(files, tmp_path, monkeypatch, capsys):
    def fill_disk(file, *_):
        file.write(b"id,")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(table_file, "write_csv", fill_disk)
    (tmp_path / "out.csv").write_text("earlier")
    assert main([*files, "--outcomes", "out.csv"]) == 1
    assert "--outcomes out.csv: No space left" in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["l.csv", "out.csv", "p.csv"]


@pytest.mark.parametrize("bounds", [{}, {"as_of": START + 9000}, {"start": START + 1830, "end": "-10m"}])
@pytest.mark.parametrize(
    "join", [{}, {"unlabelled": "negative"}, {"unlabelled": "served"}, {"settle": "after_wait"}]
)
def test_the_rows_add_up_to_the_report(join, bounds):
    predictions = [
        {"id": n, "timestamp": START + 37 * n, "score": n * 7 % 10 / 10, "region": f"r{n % 2}"}
        for n in range(400)
    ]
    labels = [
        {"id": n, "timestamp": START + 37 * n + n * 53 % 4000, "label": n % 5 < 2, "w": 1 + n % 4}
        for n in range(380)
        if n % 3
    ]
    config = {"join": {"wait": "1h", **join}, "alerts": [], "windows": []}
    evaluation = monitor.evaluate(predictions, labels, config, segments="region", weight="w", **bounds)
    rows = rows_of(evaluation, "region", "outcome", "weight")
    window = "period" if "start" in bounds else "all"
    reported = [row for row in evaluation.to_dict()["series"] if row["window"] == window and row["segment"]]
    assert len(reported) == 2
    for row in reported:
        for cell in CELLS:
            weights = [weight for *key, weight in rows if key == [row["segment"]["region"], cell]]
            assert (len(weights), sum(weights)) == (row[cell], row["weighted"][cell])


def test_multiclass_rows_tell_an_unlisted_class_from_no_answer():
    served, truth = ["cat", "dog", "fox", None, "fox", "cat"], ["cat", "cat", "dog", "dog", "owl", "owl"]
    data = {"id": list("abcdef"), "prediction": served, "label": truth}
    evaluation = monitor.evaluate(data, classes=iter(["cat", "dog", "emu"]))
    assert rows_of(evaluation, "predicted", "actual", "outcome", "timestamp") == [
        ("cat", "cat", "correct", None),
        ("dog", "cat", "wrong", None),
        ("__other__", "dog", "wrong", None),
        (None, "dog", "wrong", None),
        ("__other__", "__other__", "wrong", None),
        ("cat", "__other__", "wrong", None),
    ]
    [ranked] = [row for row in evaluation.to_dict()["ranking"] if row["window"] == "all"]
    assert ranked["accuracy"] == pytest.approx(1 / 6)


def test_multi_label_has_a_row_for_each_class():
    data = {"id": ["a", "b"], "prediction": [["x"], ["x", "y"]], "label": [["x", "y"], []]}
    evaluation = monitor.evaluate(data, classes=["x", "y"], multilabel=True)
    assert sorted(rows_of(evaluation, "id", "class", "predicted", "actual", "outcome")) == [
        ("a", "x", "x", "x", "tp"),
        ("a", "y", "not y", "y", "fn"),
        ("b", "x", "x", "not x", "fp"),
        ("b", "y", "y", "not y", "fp"),
    ]


def test_a_label_without_a_time_is_given_none():
    predictions = {"id": [1], "timestamp": [START], "score": [0.9]}
    evaluation = monitor.evaluate(predictions, {"id": [1], "label": [1]})
    assert rows_of(evaluation, "label_timestamp", "outcome") == [(None, "tp")]


def test_arrays_are_numbered():
    evaluation = monitor.evaluate([0.9, 0.2, 0.8], [1, 1, 0])
    assert rows_of(evaluation, "id", "outcome") == [("row 1", "tp"), ("row 2", "fn"), ("row 3", "fp")]


def test_rows_are_refused_if_they_could_not_be_those_of_the_report():
    data = {"score": [0.9, 0.2], "label": [1, 0]}
    streamed, changed = monitor.evaluate(pa.table(data).to_reader()), monitor.evaluate(data)
    data["label"][0] = 0
    with pytest.raises(monitor.InputError, match="not a stream"):
        streamed.table("outcomes")
    with pytest.raises(monitor.InputError, match="have changed"):
        changed.table("outcomes")
