"""Files that need no config, though they are not binary."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import f1_score

import monitor


def written(tmp_path, header, rows, name="scored.csv"):
    path = tmp_path / name
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


def totals(report):
    return {row["class"]: row for row in report["series"] if row["window"] == "all"}


def macro_f1(report):
    [row] = (row for row in report["averages"] if row["average"] == "macro" and row["window"] == "all")
    return row["f1"]


def noisy(classes, size=200):
    random = np.random.default_rng(3)
    truth = random.choice(classes, size)
    return np.where(random.random(size) < 0.7, truth, random.choice(classes, size)), truth


@pytest.mark.parametrize(
    "classes",
    [
        [0, 1, 2],
        [1, 2, 3, 10],
        [-1, 0, 1],
        ["ash", "Elm", "oak"],
        ["hate", "none", "spam"],
        ["true", "false", "mixed"],
    ],
)
def test_classes_come_from_the_file(tmp_path, classes):
    served, truth = noisy(classes)
    report = monitor.evaluate(
        written(tmp_path, "prediction,label", zip(served, truth, strict=True))
    ).to_dict()
    assert set(totals(report)) == set(map(str, classes))
    assert macro_f1(report) == pytest.approx(f1_score(truth, served, average="macro"))
    [note] = (one["message"] for one in report["warnings"] if one["code"] == "classes_from_file")
    assert all(repr(str(name)) in note for name in classes)


@pytest.mark.parametrize(
    "strays",
    [
        [(1, 2)] * 3,
        [(2, 1)] * 3,
        [(2, 2)] * 4,
        [("error",) * 2] * 20,
        [(0, -1)] * 90,
        [("NOT_PARSABLE", 0)] * 90,
        [("unknown",) * 2] * 20,
    ],
)
def test_a_binary_file_with_strays_stays_binary(tmp_path, strays):
    rows = [(1, 1), (0, 0), (1, 0), (0, 0)] * 50 + strays
    found = totals(monitor.evaluate(written(tmp_path, "prediction,label", rows)).to_dict())
    assert {name: (row["tp"], row["fp"]) for name, row in found.items()} == {"1": (50, 50)}


def test_markers_are_no_classes(tmp_path):
    rows = [(0, 0), (1, 1), (2, 2), (3, 2), (1, -100), ("NOT_PARSABLE", 1), (2, "NA")] * 3
    report = monitor.evaluate(written(tmp_path, "prediction,label", rows)).to_dict()
    assert set(totals(report)) == {"0", "1", "2", "3"}


@pytest.mark.parametrize("row", [("-", "-"), (9, 9)], ids=["units", "totals"])
def test_a_spreadsheets_extra_row_brings_no_class(tmp_path, row):
    path = written(tmp_path, "prediction,label", [(0, 0), (1, 1), (2, 2)] * 3 + [row])
    assert set(totals(monitor.evaluate(path).to_dict())) == {"0", "1", "2"}


def test_an_ignored_label_is_no_class(tmp_path):
    path = written(tmp_path, "prediction,label", [(0, 0), (1, 1), (0, 9), (1, 9)])
    assert set(totals(monitor.evaluate(path, ignore_labels=[9]).to_dict())) == {"1"}


@pytest.mark.parametrize("early", [[0, 1], [0, 1, 2]])
def test_a_class_that_comes_late_through_a_pipe_is_kept(early):
    rows = "".join(f"{name},{name}\n" for name in early) * 50_000 + "7,7\n" * 12
    done = subprocess.run(
        [sys.executable, "-m", "monitor", "replay", "-", "--json"],
        input="prediction,label\n" + rows,
        capture_output=True,
        text=True,
        check=True,
    )
    report = json.loads(done.stdout)
    assert {name: row["tp"] for name, row in totals(report).items()} == {
        **{str(name): 50_000 for name in early},
        "7": 12,
    }
    assert report["sources"] == ["standard input"]


def test_a_stream_of_batches_is_read_whole():
    table = pa.table({"prediction": [0, 1, 2, 2], "label": [0, 1, 2, 1]})
    assert totals(monitor.evaluate(table.to_reader()).to_dict())["2"]["fp"] == 1


SCORES = [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6], [0.5, 0.1, 0.4]]
TREES = ["ash", "elm", "oak", "oak"]
TREES_F1 = f1_score(TREES, ["ash", "elm", "oak", "ash"], average="macro")


@pytest.mark.parametrize("classes", [None, ["ash", "elm", "oak"]])
@pytest.mark.parametrize("shape", [list, lambda row: dict(zip(TREES, row, strict=False))])
def test_probabilities_need_no_prediction(tmp_path, classes, shape):
    path = tmp_path / "scored.jsonl"
    lines = (json.dumps({"p": shape(row), "label": name}) for row, name in zip(SCORES, TREES, strict=True))
    path.write_text("\n".join(lines))
    assert macro_f1(monitor.evaluate(path, score="p", classes=classes).to_dict()) == pytest.approx(TREES_F1)


@pytest.mark.parametrize("classes", [None, ["oak", "ash", "elm"]])
@pytest.mark.parametrize("form", ["{}", "prob_{}", "y_pred_proba_{}", ".pred_{}", "{}_score", "P({})"])
def test_a_column_for_each_class(tmp_path, classes, form):
    header = ",".join([*map(form.format, TREES[:3]), "price", "label"])
    path = written(tmp_path, header, ([*row, 9, name] for row, name in zip(SCORES, TREES, strict=True)))
    assert macro_f1(monitor.evaluate(path, classes=classes).to_dict()) == pytest.approx(TREES_F1)


def test_the_column_of_a_class_with_no_label_counts(tmp_path):
    path = written(tmp_path, "p_0,p_1,p_2,label", [(0.1, 0.2, 0.7, 1), (0.8, 0.1, 0.1, 0)])
    assert totals(monitor.evaluate(path).to_dict())["2"]["fp"] == 1


def test_two_sets_of_columns_are_ambiguous(tmp_path):
    path = written(tmp_path, "p_a,p_b,score_a,score_b,label", [(1, 0, 0, 1, "a"), (0, 1, 1, 0, "b")])
    with pytest.raises(monitor.InputError, match="both `p_a` and `score_a`"):
        monitor.evaluate(path)


def test_a_thousand_classes_fit_and_more_are_refused(tmp_path):
    path = written(tmp_path, "prediction,label", ((n, n) for n in range(1000)))
    assert len(totals(monitor.evaluate(path).to_dict())) == 1000
    with pytest.raises(monitor.InputError, match="over 1,000 different values"):
        monitor.evaluate(written(tmp_path, "prediction,label", ((n, n) for n in range(1001))))


def test_mostly_unusable_rows_stop_a_replay(tmp_path):
    path = written(tmp_path, "score,label", [(0.9, 1), (0.1, "no"), (0.2, "no")])
    with pytest.raises(
        monitor.InputError, match=r"(?s)most of the labels cannot be used \(2 of 3\).*`negative`"
    ):
        monitor.evaluate(path)


@pytest.mark.parametrize("apart", [False, True])
def test_mostly_unlabelled_rows_do_not(tmp_path, apart):
    path = written(tmp_path, "id,score,label", [(1, 0.9, 1), (2, 0.1, ""), (3, 0.2, "NA")])
    labels = written(tmp_path, "id,label", [(1, 1), (2, ""), (3, "NA")], "labels.csv") if apart else None
    assert totals(monitor.evaluate(path, labels).to_dict())["1"]["tp"] == 1
