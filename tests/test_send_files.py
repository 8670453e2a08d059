"""What `monitor send` makes of a file of predictions, and of a reviewed sample, with no broker."""

import json

import numpy as np
import pandas as pd
import pytest

from monitor.cli import main

TIME = "2026-01-01T00:00:00Z"
SAMPLE = "id,model,version,timestamp,score,prediction,weight,label\n"


@pytest.fixture
def send(tmp_path, capsys, caplog):
    caplog.set_level("NOTSET", "monitor.decode")  # `send` raises it, and this puts it back

    def dry_run(config, content, *flags):
        """The flags come before the file. Gives the first record, or the error."""
        (tmp_path / "monitor.yaml").write_text(json.dumps(config))
        file = tmp_path / "file"
        file.write_text(content) if isinstance(content, str) else content.to_parquet(file)
        status = main(["send", "--dry-run", "--config", str(tmp_path / "monitor.yaml"), *flags, str(file)])
        out, err = capsys.readouterr()
        assert status == (0 if out else 2)
        return json.loads(out.partition("value: ")[2]) if out else err

    return dry_run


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
def test_a_prediction_has_the_shape_that_the_config_reads(send, config, columns, flags, value):
    frame = pd.DataFrame({"id": ["007"], "timestamp": TIME, **columns})
    assert send(config, frame, *flags, "--predictions") == {"id": "007", "timestamp": TIME} | value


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
def test_predictions_that_cannot_be_sent_are_refused_by_name(send, config, text, flags, cause):
    assert cause in send(config, text, *flags, "--predictions")


def test_a_sample_goes_to_the_true_source_with_its_ids_in_parts(send):
    parts = {"id": ["user", "day"]}
    reviews = {"topic": "people", "fields": parts | {"label": "verdict", "weight": "w"}}
    config = {"predictions": {"fields": parts}, "labels": [{"role": "proxy", "fields": parts}, reviews]}
    rows = f"b|1,m,,{TIME},0.1,0,9,\n'=a\\|b|2025-03-01,m,,{TIME},0.7,1,2.5,0\n"
    expected = {"user": "=a|b", "day": "2025-03-01", "timestamp": TIME, "verdict": 0, "w": 2.5}
    assert send(config, SAMPLE + rows) == expected
    assert "line 2: the id needs 2 parts" in send(config, f"{SAMPLE}a,m,,{TIME},0.7,1,2.5,0\n")


def test_a_sample_keeps_its_weights_where_the_config_names_none(send, caplog):
    record = send({}, f"{SAMPLE}a,m,,,0.7,1,2.5,0\n")
    assert record.keys() == {"id", "timestamp", "label", "monitor_weight"}
    assert record["monitor_weight"] == 2.5
    assert "not sent" not in caplog.text and "are dated now" in caplog.text


def test_another_file_s_weight_is_sent_only_when_it_is_named(send, caplog):
    assert send({}, "id,label,weight\na,1,70\n", "--weight", "weight")["monitor_weight"] == 70
    assert send({}, "id,label,weight\na,1,70\n").keys() == {"id", "timestamp", "label"}
    assert "give --weight weight" in caplog.text
