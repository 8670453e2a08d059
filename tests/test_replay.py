import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.cli import main
from tests.driver import cells, row_of


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, caplog):
    """Writes files, replays them, and gives the status, the report or table, and the messages."""
    monkeypatch.chdir(tmp_path)

    def replay(flags, files):
        for name, content in files.items():
            lines = (
                content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
            )
            (tmp_path / name).write_text(lines)
        status = main(["replay", *flags.split()])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in flags and out else out, err + caplog.text

    return replay


def counts(report, window="all"):
    return cells(row_of(report, window=window))


@pytest.mark.parametrize(
    "files",
    [
        {
            "p.jsonl": [{"id": i, "prediction": p} for i, p in zip("abc", [1, True, 0], strict=True)],
            "l.jsonl": [{"id": i, "label": y} for i, y in zip("abc", ["1", 1.0, "False"], strict=True)],
        },
        {"p.csv": "id,prediction\na,1\nb,true\nc,0\n", "l.csv": "id,label\na,1\nb,1.0\nc,False\n"},
    ],
)
def test_a_class_matches_whatever_its_type(files, run):
    _, report, _ = run(" ".join([*files, "--json"]), files)
    assert counts(report) == (2, 0, 0, 1)
    assert report["as_of"] is None
    assert [row["window"] for row in report["series"]] == ["all"]


def test_unknown_classes_are_an_error_that_names_them(run):
    files = {"d.csv": "prediction,label\nspam,spam\nham,ham\n"}
    status, out, messages = run("d.csv", files)
    assert (status, out) == (2, "")
    assert all(word in messages for word in ("'spam'", "'ham'", "positive"))
    assert counts(run("d.csv --json --positive spam --negative ham", files)[1]) == (1, 0, 0, 1)


def test_a_served_prediction_wins_over_the_score(run):
    assert (
        counts(run("d.jsonl --json", {"d.jsonl": [{"prediction": 1, "score": 0.3, "label": 1}]})[1])[0] == 1
    )


@pytest.mark.parametrize("score", [0.5, 0.29, 0.7])
def test_a_score_at_the_threshold_is_positive(score, run):
    _, report, _ = run(f"d.csv --json --threshold {score}", {"d.csv": f"score,label\n{score},1\n"})
    assert counts(report) == (1, 0, 0, 0)


def test_bad_labels_and_scores_are_rejected_and_reported(run):
    nan = float("nan")
    rows = [(0.9, 1), (0.9, nan), (0.9, None), (0.9, ""), (nan, 1), (2.0, 1)]
    status, report, messages = run("d.jsonl --json", {"d.jsonl": [{"score": s, "label": y} for s, y in rows]})
    assert (status, counts(report)) == (0, (1, 0, 1, 0))
    assert report["events"]["rejected"] == {"bad_score": 1}
    assert "d.jsonl" in messages


def test_every_spelling_of_an_instant_is_that_instant(run):
    times = ["2024-01-01T00:00:00.0000000Z", "2024-01-01T05:30:00+05:30", "2024-01-01 00:00:00", 1704067200]
    files = {
        "p.jsonl": [{"id": n, "timestamp": time, "prediction": 1} for n, time in enumerate(times)],
        "l.jsonl": [{"id": n, "timestamp": 1704067200000, "label": 1} for n in range(4)],
    }
    _, report, _ = run("p.jsonl l.jsonl --json --wait 0s", files)
    assert (report["as_of"], counts(report)) == ("2024-01-01T00:00:00Z", (4, 0, 0, 0))


def test_an_event_from_the_future_costs_its_neighbours_nothing(run):
    rows = "timestamp,prediction,label\n2024-01-01,1,1\n2999-01-01,1,1\n2024-01-01,0,0\n"
    _, report, _ = run("d.csv --json", {"d.csv": rows})
    assert (counts(report, "5m"), list(report["events"]["rejected"])) == ((1, 0, 0, 1), ["future"])


def test_as_of_leaves_out_later_events_and_corrections(run):
    files = {
        "p.csv": "id,timestamp,prediction\na,2024-01-01T00:00Z,1\nb,2024-01-01T03:00Z,1\n",
        "l.csv": "id,timestamp,label\na,2024-01-01T02:00Z,0\na,2024-01-01T00:10Z,1\n",
    }
    _, report, _ = run("p.csv l.csv --json --as-of 2024-01-01T01:00Z", files)
    assert (counts(report, "1h"), counts(report, "5m")) == ((1, 0, 0, 0), (0, 0, 0, 0))
    assert (report["events"]["predictions"], report["events"]["labels"]) == (1, 1)


def test_from_and_to_add_the_window_period(run):
    files = {
        "d.csv": "timestamp,prediction,label\n2017-03-01T02:10Z,1,1\n2017-03-01T03:40Z,1,0\n2024-01-01,0,1\n"
    }
    _, report, _ = run("d.csv --json --from 2017-03-01T02:10Z --to 2017-03-01T03:40Z", files)
    assert report["period"] == {"from": "2017-03-01T02:10:00Z", "to": "2017-03-01T03:40:00Z"}
    assert (counts(report, "period"), counts(report)) == ((1, 0, 0, 0), (1, 1, 1, 0))
    assert counts(run("d.csv --json --from -6h", files)[1], "period") == (0, 0, 1, 0)
    assert "warning: No stored counts" in run("d.csv --to 2001-01-01", files)[1]


def test_without_times_everything_settles_at_the_end(run):
    files = {"p.csv": "id,prediction\na,1\nb,1\n", "l.csv": "id,label\na,1\n"}
    files["c.yaml"] = "join: {unlabelled: negative}"
    assert counts(run("p.csv l.csv --json --config c.yaml", files)[1]) == (1, 1, 0, 0)


def test_parquet_with_named_columns_prints_a_table_with_three_decimals(run, tmp_path):
    pq.write_table(pa.table({"p": [0.9, 0.8, 0.7], "y": [True, True, False]}), tmp_path / "d.parquet")
    status, table, _ = run("d.parquet --score p --label y", {})
    assert status == 0
    assert "classifier 1 all 2 1 0 0 0.667 1.000 0.800 0.667" in " ".join(table.split())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("missing.csv", "missing.csv"),
        ("d.csv --label truth", "truth"),
        ("d.csv --as-of soon", "--as-of"),
        ("d.csv --as-of 2024-01-01", "needs a time column"),
        ("d.csv --from soon", "--from: 'soon'"),
        ("d.csv --to -1h", "need a time column"),
        ("d.csv --threshold 2", "threshold"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(flags, message, run):
    status, _, messages = run(flags, {"d.csv": "prediction,label\n1,1\n"})
    assert status == 2
    assert message in messages


SCORED = "id,score,label\na,0.9,1\nb,0.2,1\n"


def test_a_report_names_its_files_and_period(run, tmp_path):
    (tmp_path / "private").mkdir()
    files = {
        "private/p.csv": "id,timestamp,prediction\na,2026-01-01T10:00:00Z,1\n",
        "l.csv": "id,timestamp,label\na,2026-01-01T12:30:00Z,1\n",
    }
    _, report, _ = run("private/p.csv l.csv --json", files)
    assert report["sources"] == ["p.csv", "l.csv"]
    assert report["covers"] == {"from": "2026-01-01T10:00:00Z", "to": "2026-01-01T12:30:00Z"}
    _, text, _ = run("private/p.csv l.csv", {})
    assert "p.csv and l.csv, from 2026-01-01T10:00:00Z to 2026-01-01T12:30:00Z" in text
    assert run("d.csv --json", {"d.csv": SCORED})[1]["covers"] is None


@pytest.mark.parametrize("out", ["p.csv", "./folder/../l.csv", "c.yaml", "soft.html", "hard.html"])
def test_the_page_is_never_written_over_an_input(out, run, tmp_path):
    files = {"p.csv": "id,score\na,0.9\n", "l.csv": "id,label\na,1\n", "c.yaml": "name: mail\n"}
    assert run("p.csv l.csv --config c.yaml --html old.html", files | {"old.html": "old"})[0] == 0
    (tmp_path / "folder").mkdir()
    (tmp_path / "soft.html").symlink_to("p.csv")
    (tmp_path / "hard.html").hardlink_to("l.csv")
    status, printed, message = run(f"p.csv l.csv --config c.yaml --html {out}", {})
    assert (status, printed, "give the page another name" in message) == (2, "", True)
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_the_page_is_not_written_over_redirected_input(run, tmp_path, monkeypatch):
    (tmp_path / "d.csv").write_text(SCORED)
    with (tmp_path / "d.csv").open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert run("- --html d.csv", {})[0] == 2
    assert (tmp_path / "d.csv").read_text() == SCORED


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_page_is_written_when_nobody_reads_the_output(flags, tmp_path):
    (tmp_path / "d.csv").write_text("id,score,label\n" + "".join(f"{n},{n / 200},1\n" for n in range(200)))
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-u", "-m", "monitor", "replay", tmp_path / "d.csv", *flags]
    done = subprocess.run(
        [*command, "--html", tmp_path / "out.html"], stdout=writing, stderr=subprocess.PIPE, timeout=60
    )
    os.close(writing)
    assert done.stderr == b""
    assert "</html>" in (tmp_path / "out.html").read_text()


def test_years_of_sparse_data_are_warned_of_and_the_advice_helps(run):
    days = [
        {"id": n, "timestamp": 1_500_000_000 + n * 5 * 86400, "prediction": 1, "label": n % 2}
        for n in range(101)
    ]
    _, report, _ = run("d.jsonl --json", {"d.jsonl": days})
    warnings = {warning["code"]: warning["message"] for warning in report["warnings"]}
    assert list(warnings) == ["windows_too_short", "rules_not_armed"]
    assert "`windows: [10d, 100d]`" in warnings["windows_too_short"]
    assert "precision_drop, recall_drop" in warnings["rules_not_armed"]
    config = "windows: [10d, 100d]\nalerts: [{metric: precision, drop: 0.1, baseline: 0.5}]"
    assert run("d.jsonl --json --config c.yaml", {"c.yaml": config})[1]["warnings"] == []


def test_a_file_whose_labels_mostly_match_nothing_is_warned_of(run):
    files = {"p.csv": "id,prediction\na,1\nb,1\nc,0\n", "l.csv": "id,label\na,1\nB,1\nC,0\n"}
    assert "warning: 2 of the 3 labels match no prediction." in run("p.csv l.csv", files)[1]


@pytest.mark.parametrize(
    ("ours", "theirs", "how"),
    [
        ("ab{n}x", "AB{n}X", "The prediction 'ab1000x' and the label 'AB1000X' differ in letter case."),
        ("{n}", "txn-{n}", "differ by the prefix 'txn-'."),
        ("{n:06}", "{n}", "differ by leading zeros"),
        ("{n}", "{n:,}", "differ by thousands separators"),
        ("a{n}z", "a{n}z ", "differ by spaces, quotes or braces"),
        ("7-{n}", "7{n}", "differ by dashes"),
        ("{n}", "{n}x{n}=", "A prediction has the id '1000' and a label '1000x1000='. One is a number and"),
        ("{n}", "9{n}", "a label '91000'. Each is a number."),
    ],
)
def test_where_nothing_joins_an_id_of_each_side_is_shown(run, ours, theirs, how):
    files = {
        "p.jsonl": [{"id": ours.format(n=n), "prediction": 1} for n in range(1000, 1020)],
        "l.jsonl": [{"id": theirs.format(n=n), "label": 1} for n in range(1000, 1020)],
    }
    status, report, messages = run("p.jsonl l.jsonl --json", files)
    assert status == 0
    assert "labels: 20 of 20 match no prediction." in messages
    assert how in messages
    assert "1000" not in json.dumps(report["warnings"])


def test_ids_are_shown_where_only_some_are_misspelled_but_not_where_some_are_only_unknown(run):
    predictions = [{"id": f"{n:03}", "prediction": 1} for n in range(80, 140)]
    unknown = [{"id": f"{n:03}", "label": 1} for n in range(80, 160)]
    assert (
        "match no prediction" not in run("p.jsonl l.jsonl", {"p.jsonl": predictions, "l.jsonl": unknown})[2]
    )
    messages = run("p.jsonl l.jsonl", {"l.jsonl": [{"id": n, "label": 1} for n in range(80, 140)]})[2]
    assert (
        "20 of 60 match no prediction. The prediction '080' and the label '80' differ by leading" in messages
    )
