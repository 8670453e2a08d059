"""What `monitor send` makes of a file, and how it and `replay --kafka` fail, with no broker."""

import json
import re

import pytest

from monitor.cli import main
from monitor.config import Config
from monitor.units import HOUR, wall_clock
from tests.harness import free_port

TIME = "2026-01-01T00:00:00Z"


@pytest.fixture
def send(tmp_path, capsys, caplog):
    caplog.set_level("NOTSET", "monitor.decode")  # `send` raises it, and this puts it back

    def dry_run(config, text, *flags):
        (tmp_path / "monitor.yaml").write_text(json.dumps(config))
        (tmp_path / "labels.csv").write_text(text)
        files = ["--config", str(tmp_path / "monitor.yaml"), str(tmp_path / "labels.csv")]
        status = main(["send", "--dry-run", *files, *flags])
        out, err = capsys.readouterr()
        return status, dict(line.strip().split(": ", 1) for line in out.splitlines()[1:]) or err

    return dry_run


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
