"""What `monitor send` makes of a file, and how it and `replay --kafka` fail, with no broker."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from monitor.cli import main
from monitor.config import Config
from monitor.units import HOUR, wall_clock
from tests.harness import free_port

TIME = "2026-01-01T00:00:00Z"
SAMPLE = "id,model,version,timestamp,score,prediction,weight,label\n"


@pytest.fixture
def send(tmp_path, capsys, caplog):
    caplog.set_level("NOTSET", "monitor.decode")  # `send` raises it, and this puts it back

    def dry_run(config, content, *flags):
        """The flags come before the file. Gives the status, and the first record's parts or the error."""
        (tmp_path / "monitor.yaml").write_text(json.dumps(config))
        file = tmp_path / "file"
        file.write_text(content) if isinstance(content, str) else content.to_parquet(file)
        status = main(["send", "--dry-run", "--config", str(tmp_path / "monitor.yaml"), *flags, str(file)])
        out, err = capsys.readouterr()
        return status, dict(line.strip().split(": ", 1) for line in out.splitlines()[1:]) or err

    return dry_run


@pytest.fixture
def sent(send):
    """The first record's value, or the error."""

    def value(*arguments):
        status, shown = send(*arguments)
        assert status == (2 if isinstance(shown, str) else 0)
        return shown if status else json.loads(shown["value"])

    return value


@pytest.mark.parametrize(
    ("config", "columns", "row", "flags", "value"),
    [
        ({}, "id,label", "007,1", [], {"id": "007", "label": 1}),
        (
            {"sample": 1e-9},
            "case,truth",
            "a,0",
            ["--id", "case", "--label", "truth"],
            {"id": "a", "label": 0},
        ),
        (
            {"labels": {"fields": {"id": "case.ref | ref", "label": "marks.1", "weight": "w"}}},
            "id,ref,label,weight",
            "1,a,true,2.5",
            [],
            {"case": {"ref": "a"}, "marks": [None, True], "w": 2.5},
        ),
        ({"labels": {"where": {"op": ["c", "u"]}, "value": 1}}, "id", "a", [], {"op": "c", "id": "a"}),
        ({"classes": ["cat", "dog"]}, "id,label", "a,emu", [], {"id": "a", "label": "emu"}),
        (
            {"classes": ["cat", "dog"], "multilabel": True},
            "id,label",
            'a,"{""cat"": false, ""dog"": true}"',
            [],
            {"id": "a", "label": ["dog"]},
        ),
        (
            {"labels": [{"topic": "reviews"}, {"topic": "refunds", "value": 1, "fields": {"id": "payment"}}]},
            "payment",
            "a",
            ["--source", "refunds"],
            {"payment": "a"},
        ),
    ],
)
def test_a_record_has_the_shape_that_the_config_reads(send, config, columns, row, flags, value):
    status, record = send(config, f"{columns},timestamp\n{row},{TIME}\n", *flags)
    assert status == 0, record
    assert json.loads(record["value"]) == value | {"timestamp": TIME}


def test_fields_go_to_the_key_and_headers_and_old_rows_are_warned_of(send, caplog):
    config = {"labels": {"fields": {"id": "key:", "time": "header:at"}}}
    sent = send(config, f"id,label,at\na,1,{TIME}\n")
    assert sent == (0, {"key": "a", "header at": TIME, "value": '{"label":1}'})
    assert "1 labels are older than" in caplog.text


def test_only_labels_whose_predictions_are_no_longer_stored_are_warned_of(send, caplog):
    join = Config().join
    oldest = wall_clock() - (join.retention - join.wait)
    assert send({}, f"id,label,timestamp\na,1,{oldest + HOUR}\nb,1,{oldest - HOUR}\n")[0] == 0
    assert re.search(r"\b1 labels are older than \w+, the first at \S+ line 3", caplog.text)


def in_parts(*paths):
    return {"predictions": {"fields": {"id": ["customer", "day"]}}, "labels": {"fields": {"id": paths}}}


def test_each_part_of_an_id_goes_to_its_path(send):
    text = f"day,customer,label,timestamp\n2025/03/14,a|b\\,1,{TIME}\n"
    status, record = send(in_parts("key:customer", "run.day"), text)
    assert (status, json.loads(record["key"])) == (0, {"customer": "a|b\\"})
    assert json.loads(record["value"]) == {"run": {"day": "2025-03-14"}, "label": 1, "timestamp": TIME}


@pytest.mark.parametrize(
    ("paths", "flags", "cause"),
    [
        (("customer", "day"), [], "no column `day`; name the right one with --id"),
        (("customer", "day"), ["--id", "id"], "--id: give it once for each"),
        (("user.id", "run.id"), [], "would be read from one column"),
    ],
)
def test_each_part_of_an_id_needs_its_own_column(send, paths, flags, cause):
    status, error = send(in_parts(*paths), "id,customer,label\n1,a,1\n", *flags)
    assert status == 2
    assert cause in error


@pytest.mark.parametrize(
    ("config", "text", "cause"),
    [
        ({}, "id,label\na,1\n,1\n", "line 3: `id` is missing"),
        ({}, f"id,label,timestamp\na,1,{TIME}\nb,1,\n", "line 3: `timestamp` is missing"),
        ({}, "id,label,timestamp\na,1,2199-01-01\n", "rejected as future"),
        ({}, "id,truth\na,1\n", "no column `label`; name the right one with --label"),
        ({}, "id,label\n", "there are no labels"),
        ({"labels": {"fields": {"weight": "w"}}}, "id,label\na,1\n", "no column `w` or `weight`"),
        ({"labels": {"value": 1}}, "id,label\na,1\nb,0\n", "line 3: the label is '0', but `labels.value`"),
        ({"labels": {"where": {"op": "c"}}}, "id,label,op\na,1,d\n", "no labels that `where` keeps"),
        ({"labels": {"items": "all", "fields": {"label": "item:"}}}, "id,label\na,1\n", "labels.items: "),
        ({"schema_registry": {"url": "http://127.0.0.1:1"}}, "id,label\na,1\n", "schema_registry: `send`"),
        ({"labels": {"fields": {"id": "a", "label": "a.b"}}}, "id,label\na,1\n", "`a.b` overlaps"),
        ({"labels": [{"topic": "a"}, {"topic": "b"}]}, "id,label\na,1\n", "choose from 'a', 'b'"),
    ],
)
def test_what_cannot_be_sent_is_refused_by_name(send, config, text, cause):
    status, error = send(config, text)
    assert status == 2
    assert cause in error


def test_records_that_another_source_would_misread_are_refused(send):
    config = {"labels": [{"where": {"kind": "review"}}, {"value": 1}]}
    status, error = send(config, "id,label\na,0\n", "--source", "labels")
    assert status == 2
    assert "labels[1]: it would read other labels" in error


def test_an_unreachable_broker_exits_1(monkeypatch, capsys):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("MONITOR_KAFKA__BOOTSTRAP_SERVERS", address)
    assert main(["replay", "--kafka"]) == 1
    assert f"cannot reach Kafka at {address}" in capsys.readouterr().err


@pytest.mark.parametrize("words", [[], ["--kafka", "predictions.csv"]])
def test_a_replay_takes_files_or_topics(words, capsys):
    assert main(["replay", *words]) == 2
    assert "or give --kafka" in capsys.readouterr().err


def test_the_order_of_dates_is_decided_for_the_whole_file(send):
    status, error = send({}, "id,label,timestamp\na,1,01/02/2025\n")
    assert (status, "--date-order" in error) == (2, True)
    for status, shown in (
        send({}, "id,label,timestamp\na,1,01/02/2025\n", "--date-order", "day_first"),
        send({}, "id,label,timestamp\na,1,01/02/2025\nb,1,13/02/2025\n"),
    ):
        assert status == 0
        assert json.loads(shown["value"])["timestamp"].startswith("2025-02-01")


def test_the_flag_names_a_column_for_each_part_of_an_id(send):
    status, record = send(in_parts("a", "b"), "x,y,label\n1,2,1\n", "--id", "y", "--id", "x")
    assert (status, record["key"]) == (0, "2|1")


@pytest.mark.parametrize(
    ("config", "columns", "flags", "value"),
    [
        ({}, {"prediction": "0.75"}, ["--score", "prediction"], {"score": 0.75}),
        ({}, {"score": np.float32([0.29]), "version": "1.10"}, [], {"score": 0.29, "version": "1.10"}),
        (
            {"predictions": {"fields": {"score": "out.0", "model": "by.name"}}, "segments": ["user.country"]},
            {"score": "85%", "name": "m", "country": "DE"},
            [],
            {"out": [0.85], "by": {"name": "m"}, "user": {"country": "DE"}},
        ),
        (
            {"predictions": {"score_is": "confidence", "where": {"task": "spam"}}},
            {"prediction": [0], "score": 0.9},
            [],
            {"prediction": 0, "score": 0.9, "task": "spam"},
        ),
        (
            {"classes": ["cat", "dog", "fox"], "predictions": {"fields": {"probabilities": "p"}}},
            {"p": ["[0.1, 0.7, 0.2]"]},
            [],
            {"p": [0.1, 0.7, 0.2]},
        ),
        ({"classes": ["a", "b"], "multilabel": True}, {"prediction": [["b"]]}, [], {"prediction": ["b"]}),
        ({"classes": ["a", "b"], "multilabel": True}, {"prediction": ["[]"]}, [], {"prediction": []}),
    ],
)
def test_a_prediction_has_the_shape_that_the_config_reads(sent, config, columns, flags, value):
    frame = pd.DataFrame({"id": ["007"], "timestamp": TIME, **columns})
    assert sent(config, frame, *flags, "--predictions") == {"id": "007", "timestamp": TIME} | value


@pytest.mark.parametrize(
    ("config", "text", "flags", "cause"),
    [
        ({}, "id,p\na,0.5\n", [], "no column `score`; name the right one with --score"),
        ({}, "id,score\na,0.5\nb,7\n", [], "line 3: `score`: '7' is not a number from 0 to 1"),
        ({}, "id,prediction\na,spam\n", [], "1 of the 1 predictions hold no usable answer"),
        ({}, "id,score\na,0.5\n", ["--model", "who"], "no column `who`"),
        ({}, "id,score\na,0.5\n", ["--label", "y"], "--label: predictions have no label"),
        ({}, "id,score\na,0.5\n", ["labels.csv"], "but not both"),
        ({"segments": ["country"]}, "id,score\na,0.5\n", [], "no column `country`"),
        (
            {"labels": {"topic": "predictions", "fields": {"label": "prediction"}}},
            "id,prediction\na,1\n",
            [],
            "labels: it would read",
        ),
    ],
)
def test_predictions_that_cannot_be_sent_are_refused_by_name(sent, config, text, flags, cause):
    assert cause in sent(config, text, *flags, "--predictions")


def test_a_sample_goes_to_the_true_source_with_its_ids_in_parts(sent):
    parts = {"id": ["user", "day"]}
    reviews = {"topic": "people", "fields": parts | {"label": "verdict", "weight": "w"}}
    config = {"predictions": {"fields": parts}, "labels": [{"role": "proxy", "fields": parts}, reviews]}
    rows = f"b|1,m,,{TIME},0.1,0,9,\n'=a\\|b|2025-03-01,m,,{TIME},0.7,1,2.5,0\n"
    expected = {"user": "=a|b", "day": "2025-03-01", "timestamp": TIME, "verdict": 0, "w": 2.5}
    assert sent(config, SAMPLE + rows) == expected
    assert "line 2: the id needs 2 parts" in sent(config, f"{SAMPLE}a,m,,{TIME},0.7,1,2.5,0\n")


def test_a_sample_keeps_its_weights_where_the_config_names_none(sent, caplog):
    record = sent({}, f"{SAMPLE}a,m,,,0.7,1,2.5,0\n")
    assert record.keys() == {"id", "timestamp", "label", "monitor_weight"}
    assert record["monitor_weight"] == 2.5
    assert "not sent" not in caplog.text and "are dated now" in caplog.text


def test_another_file_s_weight_is_sent_only_when_it_is_named(sent, caplog):
    assert sent({}, "id,label,weight\na,1,70\n", "--weight", "weight")["monitor_weight"] == 70
    assert sent({}, "id,label,weight\na,1,70\n").keys() == {"id", "timestamp", "label"}
    assert "give --weight weight" in caplog.text
