"""Files as people save them, and as producers write them, through `monitor replay`."""

import gzip
import json
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.cli import main
from monitor.units import DAY, format_time
from tests.decode.feed import NOW, Feed
from tests.decode.preset_records import COUNTS, PRESETS, SAMPLES
from tests.driver import cells, row_of

SAVED = (
    "\ufeffModel report;;\r\n\r\n ID ;Score;Label\r\n012;0,8;1\r\n;;\r\n12;0,8;0\r\n13;0,25;1\r\n".encode()
)


@pytest.fixture
def replay(tmp_path, capsys):
    """Each file is bytes, text, a list of JSON objects or a map of Parquet columns."""

    def run(*contents, config="", flags=(), status=0):
        (tmp_path / "monitor.yaml").write_text(config)
        paths = [tmp_path / f"file{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if isinstance(content, list):
                content = "".join(json.dumps(row) + "\n" for row in content)
            if isinstance(content, dict):
                pq.write_table(pa.table(content), path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["replay", "--json", "--config", tmp_path / "monitor.yaml", *flags, *paths]
        assert main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


def counts(report, **wanted):
    return cells(row_of(report, window="all", **wanted))


def test_a_spreadsheet_export_is_read_from_a_file_and_from_a_pipe(replay):
    packed = gzip.compress(SAVED)
    command = [sys.executable, "-m", "monitor", "replay", "-", "--json"]
    piped = json.loads(subprocess.run(command, input=packed, capture_output=True, check=True).stdout)
    for report in (piped, replay(SAVED), replay(packed)):
        assert (counts(report), report["events"]["rejected"]) == ((1, 1, 1, 0), {})
        flagged = {point["threshold"]: point["tp"] for point in report["curves"][0]["points"]}
        assert [flagged[threshold] for threshold in (0.25, 0.26, 0.8, 0.81)] == [2, 1, 1, 0]


def test_ids_012_and_12_stay_two_ids(replay):
    report = replay("id,score\n012,0.9\n12,0.1\n", [{"id": 12, "label": 0}, {"id": "012", "label": 1}])
    assert counts(report) == (1, 0, 0, 1)


@pytest.mark.parametrize(
    "content",
    [
        "prediction,label\nnull,null\nnull,ok\nok,ok\nok,ok\nnull,\n",
        [
            {"prediction": p, "label": y}
            for p, y in [("null", "null"), ("null", "ok"), ("ok", "ok"), ("ok", "ok"), ("null", None)]
        ],
    ],
    ids=["csv", "json"],
)
@pytest.mark.parametrize("config", ["positive: null\nnegative: ok", "classes: [null, ok]"])
def test_a_class_may_be_named_null_while_an_absent_value_stays_missing(content, config, replay):
    report = replay(content, config=config)
    assert counts(report, **{"class": "null"}) == (1, 1, 0, 2)
    assert report["events"]["labels"] == 4


def test_a_cut_last_line_is_counted_and_reported(replay, caplog):
    report = replay('{"score": 0.9, "label": 1}\n{"score": 0.2, "label": 1}\n{"score": 0.9, "label": 1')
    assert (counts(report), report["events"]["rejected"]) == ((1, 0, 1, 0), {"malformed": 1})
    assert "line 3: not valid JSON" in caplog.text


@pytest.mark.parametrize(
    ("preset", "flags"),
    [("sagemaker", ["--time", "timestamp"]), ("debezium", ["--as-of", format_time(NOW + 31 * DAY)])],
)
def test_a_preset_replays_its_producers_files(preset, flags, replay):
    records = list(SAMPLES[preset][0](NOW))
    files = [
        [r.body for r in records if r.stream == stream and r.body] for stream in ("predictions", "labels")
    ]
    report = replay(*files, config=(PRESETS / f"{preset}.yaml").read_text(), flags=flags)
    assert (counts(report), report["events"]["rejected"]) == (COUNTS, {})


@pytest.mark.parametrize(
    "content",
    [
        'p,label\n"[0.71, 0.29]",1\n"{""1"": 0.1, ""0"": 0.9}",1\n',
        {"p": pa.array([[0.71, 0.29], [0.9, 0.1]], pa.list_(pa.float32())), "label": [1, 1]},
        {
            "p": pa.array([{"1": 0.29, "0": 0.71}, {"0": 0.9, "1": 0.1}], pa.map_(pa.string(), pa.float32())),
            "label": [1, 1],
        },
    ],
    ids=["csv", "parquet-list", "parquet-map"],
)
def test_a_column_may_hold_probabilities(content, replay):
    report = replay(content, config="threshold: 0.29\npredictions: {fields: {probabilities: p}}")
    assert counts(report) == (1, 0, 1, 0)


def test_parquet_items_bring_their_own_times_and_alternatives_mix_types(replay):
    item = pa.struct({"p": pa.float32(), "at": pa.int64()})
    predictions = {
        "id": ["a"],
        "out": pa.array([[{"p": 0.29, "at": NOW}, {"p": 0.1, "at": NOW}]], pa.list_(item)),
    }
    labels = {"id": ["a", "a#1"], "fixed": [None, datetime(2024, 1, 1, 2)], "seen": [NOW, NOW]}
    config = """
        threshold: 0.29
        predictions: {items: out, fields: {score: "item:p", time: "item:at"}}
        labels: {value: 1, fields: {time: fixed | seen}}
    """
    report = replay(predictions, labels, config=config)
    assert (counts(report), report["as_of"]) == ((1, 0, 1, 0), "2024-01-01T02:00:00Z")


def test_a_missing_list_is_named(replay, caplog):
    message = replay(
        "id,label\n1,1\n", config="predictions: {items: a | b, fields: {score: 'item:'}}", status=2
    )
    assert "no column `a` or `b`; name the right one with `predictions.items`" in message + caplog.text


def test_a_replay_samples_the_ids_that_the_service_does(replay):
    rows = [{"id": n, "score": 1, "label": n % 2} for n in range(200)]
    truths = Feed(sample=0.3).labels(*rows).value.tolist()
    for files in ([rows], [rows, rows[::-1]]):
        assert counts(replay(*files, config="sample: 0.3")) == (truths.count(1), truths.count(0), 0, 0)


def test_an_id_of_two_columns_joins_a_typed_date_with_a_written_one(replay):
    days = [datetime(2025, 3, 14), datetime(2025, 3, 15)]
    predictions = {"customer": [7, 7], "run": days, "score": [0.9, 0.1]}
    labels = "who,day,label\n7,2025-03-15,0\n7,2025-03-14,1\n"
    flags = ["--id", "customer", "--id", "run", "--label-id", "who", "--label-id", "day"]
    assert counts(replay(predictions, labels, flags=flags)) == (1, 0, 0, 1)
    assert "no column `run`" in replay(predictions, "customer,label\n7,1\n", flags=flags[:4], status=2)


def test_labels_without_times_count_at_their_predictions_times(replay):
    predictions = "id,at,score\n1,2025-03-10 09:10,0.9\n2,2025-03-14 09:20,0.7\n3,2025-03-14 09:30,0.8\n"
    report = replay(predictions, "id,label\n1,1\n2,1\n3,0\n", flags=["--time", "at"])
    assert counts(report) == (2, 1, 0, 0)
    assert cells(row_of(report, window="1h")) == (1, 1, 0, 0)
