import html
import io
import json
import subprocess
import sys
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta

import jsonschema
import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import yaml

import monitor
from config.generate import ROOT
from monitor.api import Keywords
from monitor.cli import main
from monitor.config import Config
from monitor.options import OPTIONS
from tests.api.frames import predictions_and_labels
from tests.driver import cells, row_of

CONFIG = {
    "join": {"wait": "10m"},
    "alerts": [{"metric": "recall", "below": 0.8}],
    "page": {"show_ids": True},
    "threshold": 0.9,
}
FLAGS = ["--segment", "country", "--threshold", "0.29", "--from", "-1h", "--to", "2026-03-01T02:30:00Z"]
KEYWORDS = {
    "segments": ["country"],
    "threshold": 0.29,
    "start": timedelta(hours=-1),
    "end": datetime(2026, 3, 1, 2, 30, tzinfo=UTC),
}
PAIRS = {"prediction": [1, 1, 0, 0], "label": [1, 0, 1, 1]}


def printed_by(*words):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as out:
        main(list(map(str, words)))
    return out.buffer.getvalue()


def counts(report):
    return [[row[key] for key in ("tp", "fp", "fn", "tn")] for row in report.to_dict()["series"]]


def schema(name):
    return json.loads((ROOT / f"config/schemas/{name}.schema.json").read_text())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    paths = folder / "p.parquet", folder / "l.parquet", folder / "config.yaml"
    for frame, path in zip(predictions_and_labels(), paths, strict=False):
        frame.to_parquet(path)
    paths[2].write_text(yaml.safe_dump(CONFIG))
    return paths


@pytest.fixture(scope="module")
def replayed(files):
    return json.loads(printed_by("replay", *files[:2], "--config", files[2], "--json", *FLAGS))


@pytest.fixture(scope="module")
def report():
    return monitor.evaluate(*predictions_and_labels(), CONFIG, segments="country", threshold=0.5, start="-1h")


def test_paths_give_what_replay_prints(files, replayed):
    assert replayed["period"]
    assert monitor.evaluate(str(files[0]), *files[1:], **KEYWORDS).to_dict() == replayed


@pytest.mark.parametrize(
    ("read", "config"), [(pd.read_parquet, CONFIG), (pl.read_parquet, Config.model_validate(CONFIG))]
)
def test_tables_give_what_replay_prints(files, replayed, read, config):
    report = monitor.evaluate(read(files[0]), read(files[1]), config, **KEYWORDS)
    assert report.to_dict() == replayed | {"sources": ["predictions table", "labels table"]}


def test_a_stream_is_read_whole_whatever_its_batches():
    repeats = 50_000  # more rows than one chunk holds
    table = pa.table({name: np.tile(values, repeats) for name, values in PAIRS.items()})
    assert counts(monitor.evaluate(table.to_reader(max_chunksize=900))) == [
        [repeats, repeats, 2 * repeats, 0]
    ]


@pytest.mark.parametrize(
    "labels",
    [
        pd.DataFrame({"id": [1, 2, 3, 4, None], "label": [1, 0, 1, 1, None]}),  # the gap makes floats
        pd.DataFrame({"id": [1, 2, 3, 4], "label": [True, False, True, True]}).set_index("id"),
        pd.DataFrame({"id": list("1234"), "label": pd.Categorical(list("1011"), list("10x"))}),
        pd.DataFrame({"id": [1, 2, 3, 4], "label": [1, 0, 1, 1], "unused": [{}, 1, "a", object()]}),
        pl.DataFrame({"id": list("1234"), "label": list("1011")}).cast(pl.Categorical),
        pl.DataFrame({"id": list("1234"), "label": list("1011")}).cast({"label": pl.Enum(["0", "1"])}),
        pl.DataFrame({"id": [b"1", b"2", b"3", b"4"], "label": list("1011"), "unused": None}),
    ],
)
def test_column_types_do_not_change_the_counts(labels):
    predictions = pa.table({"id": [1, 2, 3, 4], "prediction": PAIRS["prediction"]})
    assert counts(monitor.evaluate(predictions, labels)) == [[1, 1, 2, 0]]


def test_nested_columns_and_arrays_of_classes():
    frame = pl.DataFrame({"out": [{"tags": ["a", "b"], "by": "m"}] * 2, "label": [["a"], ["a", "b"]]})
    report = monitor.evaluate(
        frame, prediction="out.tags", model="out.by", classes=np.array(["a", "b"]), multilabel=True
    )
    assert counts(report) == [[2, 0, 0, 0], [1, 1, 0, 0]]
    assert report.table("series")["model"].to_pylist() == ["m", "m"]


def test_each_source_of_labels_may_have_its_table():
    config = {"labels": [{"topic": "bad", "value": 1}, {"topic": "good", "value": 0}]}
    predictions = pa.table({"id": [1, 2, 3, 4], "prediction": PAIRS["prediction"]})
    labels = [pa.table({"id": [1, 3, 4]}), pl.DataFrame({"id": [2]})]
    assert counts(monitor.evaluate(predictions, labels, config)) == [[1, 1, 2, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scor": "p"}, "unknown keyword `scor`; did you mean `score`?"),
        ({"score": "p"}, "predictions table: no column `p`; name the right one with `score=`"),
        ({"predictions": pd.DataFrame({"y": [1], 7: [1]})}, "its columns are 'y', '7'"),
        ({"score": "p --id"}, "no column `p --id`; name the right one with `score=`"),
        ({"multilabel": True}, "(`classes=`)"),
        ({"threshold": 2}, "config: threshold: "),
        ({"start": "soon"}, "`start=`: "),
        ({"as_of": "2026-03-01"}, "`as_of=` needs a time column; name it with `time=`"),
        ({"config": {"treshold": 1}}, "did you mean `threshold`?"),
        ({"config": 3}, "config: expected a path, a dict or a Config, but got int"),
        ({"predictions": "missing.csv"}, "missing.csv: No such file"),
        ({"labels": 4}, "labels: expected a path, an array"),
        ({"predictions": pl.Series([1, 0])}, "an array of predictions needs an array of labels"),
        ({"predictions": pd.DataFrame(PAIRS)[:0]}, "predictions table: there are no predictions"),
        ({"predictions": pd.DataFrame(PAIRS | {"label": [1, "a", 0, 0]})}, "column label"),
    ],
)
def test_bad_input_raises_one_exception(arguments, message):
    with pytest.raises(monitor.InputError) as raised:
        monitor.evaluate(**{"predictions": pa.table(PAIRS)} | arguments)
    assert message in str(raised.value)


def test_type_checkers_know_every_keyword():
    assert set(Keywords.__annotations__) == {option.keyword for option in OPTIONS}


def test_a_keyword_for_the_labels_overrules_one_for_both_sides():
    predictions = pa.table({"a": [1, 2, 3, 4], "prediction": PAIRS["prediction"]})
    labels = pa.table({"b": [1, 2, 3, 4], "label": PAIRS["label"]})
    assert counts(monitor.evaluate(predictions, labels, label_id="b", id="a")) == [[1, 1, 2, 0]]


def test_every_list_is_a_table_with_the_same_columns_when_empty(report):
    whole, small = report.to_dict(), monitor.evaluate(pa.table(PAIRS))
    assert whole["alerts"] and not small.to_dict()["alerts"]
    for name, rows in whole.items():
        if isinstance(rows, list):
            table = report.table(name)
            assert (len(table), table.schema) == (len(rows), small.table(name).schema)
            assert len(table.to_pandas()) == len(pl.DataFrame(table)) == len(rows)
    series = report.table("series").drop_columns(["weighted", "doubt"])
    assert series.to_pylist(maps_as_pydicts="strict") == whole["series"]
    with pytest.raises(monitor.InputError, match=r"no list 'events'; its lists are .*series"):
        report.table("events")


def test_a_notebook_shows_users_text_as_text():
    name = "</pre><img src=x>[bold]"
    report = monitor.evaluate(pa.table(PAIRS | {"model": [name] * 4}))
    assert "4 predictions and 4 labels" in repr(report)
    assert name in repr(report)
    assert html.escape(name) in report._repr_html_()
    assert "<img" not in report._repr_html_()


def test_the_page_outlives_the_replay(report):
    assert '"DE"' in report.to_html()


def test_importing_the_package_loads_no_large_library():
    script = """
import sys, monitor
assert not {"numpy", "pydantic", "pyarrow"} & set(sys.modules)
assert "evaluate" in dir(monitor) and monitor.evaluate
assert not {"pandas", "polars"} & set(sys.modules)
import monitor.replay
assert monitor.replay is sys.modules["monitor.replay"]
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_real_reports_fit_the_schema(report):
    frame = pa.table({"prediction": list("abc"), "label": list("abb"), "w": [1, 2, 3]})
    validator = jsonschema.Draft202012Validator(schema("report"))
    validator.validate(report.to_dict())
    validator.validate(monitor.evaluate(frame, classes=list("abc"), weight="w").to_dict())
    assert not validator.is_valid(report.to_dict() | {"series": [{"tp": 1}]})


@pytest.mark.parametrize(
    "path",
    [
        ROOT / "config/example.yaml",
        ROOT / "config/compose/monitor.yaml",
        *sorted(ROOT.glob("config/presets/*")),
    ],
    ids=lambda path: path.name,
)
def test_shipped_configs_fit_the_schema(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), schema("config"))


@pytest.mark.parametrize(
    "config", [{"treshold": 0.5}, {"threshold": 2}, {"join": {"wait": 5}}, {"alerts": [{"metric": "auc"}]}]
)
def test_the_schema_refuses_mistakes(config):
    assert not jsonschema.Draft202012Validator(schema("config")).is_valid(config)


def test_compare_gives_what_the_command_prints(tmp_path):
    old, labels = predictions_and_labels()
    new = old.assign(score=old["score"] * 0.8, model="new")
    both, paths = pd.concat([old.assign(model="old"), new]), (tmp_path / "p.parquet", tmp_path / "l.parquet")
    both.to_parquet(paths[0])
    labels.to_parquet(paths[1])
    flags = "--baseline old --candidate new --metric recall --margin 0.02 --from -2h --json"
    printed = printed_by("compare", *paths, *flags.split())
    asked = {"baseline": "old", "metric": "recall", "margin": 0.02, "start": "-2h"}
    result = monitor.compare(both, labels, candidate="new", **asked)
    assert (result.verdict, result.paired) == ("worse", True)
    assert msgspec.json.encode(result) == printed.strip()
    with pytest.raises(monitor.InputError, match="the known ones are: 'new', 'old'"):
        monitor.compare(both, labels, candidate="nwe", **asked)


def test_an_id_may_be_a_list_of_columns():
    predictions = pa.table({"a": ["x", "xy"], "b": ["yz", "z"], "prediction": [1, 0]})
    labels = pa.table({"a": ["xy", "x"], "b": ["z", "yz"], "label": [0, 1]})
    report = monitor.evaluate(predictions, labels, id=["a", "b"]).to_dict()
    assert cells(row_of(report, window="all")) == (1, 0, 0, 1)
