"""`monitor sample`, and a replay of the file once it has labels."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.cli import main

COLUMNS = ["id", "model", "version", "timestamp", "score", "prediction", "weight"]
START = pd.Timestamp("2025-03-01", tz="UTC")


def traffic(size=3000, seed=3):
    rng = np.random.default_rng(seed)
    truth = (rng.random(size) < 0.2).astype(int)
    score = 1 / (1 + np.exp(-rng.normal(np.where(truth, 1.5, -2.5), 1.5)))
    times = START + pd.to_timedelta(np.arange(size) * 10_001, "ms")
    ids = [f"p{number}" for number in range(size)]
    return pd.DataFrame({"id": ids, "timestamp": times, "score": score}), dict(zip(ids, truth, strict=True))


def sampled(*arguments, **keywords):
    return monitor.sample(*arguments, **{"budget": 200, "seed": 1, **keywords}).to_pandas()


def totals(report):
    return [row for row in report["series"] if row["window"] == "all" and not row["segment"]]


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        assert main(list(words)) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return command


def test_the_weights_stand_for_the_unlabelled_predictions_of_the_period():
    frame, truth = traffic()
    labels = frame[::10][["id", "timestamp"]].assign(label=lambda rows: rows.id.map(truth))
    period = {"start": frame.timestamp[1000], "end": frame.timestamp[2500]}
    chosen, candidates = (
        sampled(frame, labels, **period),
        frame[1000:2500].drop(labels.index, errors="ignore"),
    )
    assert list(chosen) == COLUMNS and len(chosen) == chosen.id.nunique() == 200
    own = candidates.set_index("id").loc[chosen.id]
    assert own.score.tolist() == chosen.score.tolist() and own.timestamp.tolist() == chosen.timestamp.tolist()
    flagged = (candidates.score >= 0.5).sum()
    assert chosen.groupby("prediction").weight.sum().tolist() == pytest.approx([1350 - flagged, flagged])
    assert chosen.equals(sampled(frame, labels, **period))
    assert not chosen.equals(sampled(frame, labels, **period, seed=2))


def test_reviews_go_where_the_judge_disagrees():
    frame, truth = traffic()
    judged = frame.assign(judge=frame.id.map(truth))
    config = {
        "labels": [{"topic": "judge", "role": "proxy", "fields": {"label": "judge"}}, {"topic": "people"}]
    }
    with_judge, without = sampled(judged, config=config), sampled(frame)
    found = [(rows.prediction.astype(int) != rows.id.map(truth)).sum() for rows in (with_judge, without)]
    assert len(with_judge) == 200 and found[0] > 1.5 * found[1]


def test_an_id_that_two_models_scored_is_listed_once_with_its_chance(caplog):
    frame, _ = traffic(300)
    both = pd.concat([frame.assign(model="old"), frame.assign(model="new", score=frame.score**2)])
    samples = [sampled(both, budget=150, seed=seed) for seed in range(12)]
    assert all(rows.id.is_unique and set(rows.model) == {"old"} for rows in samples)
    assert np.mean([len(rows) for rows in samples]) == pytest.approx(150, rel=0.05)
    assert np.mean([rows.weight.sum() for rows in samples]) == pytest.approx(300, rel=0.05)
    assert "need the reviews' weights" in caplog.text


def test_an_id_that_recurs_after_the_wait_is_another_review():
    rows = pd.DataFrame({"id": "a", "timestamp": [START, START + pd.Timedelta("3D")], "score": 0.9})
    assert sampled(rows, wait="1d").weight.tolist() == [1, 1]


def test_several_classes_need_no_labels_either():
    frame = pd.DataFrame({"id": range(1000), "prediction": ["cat"] * 900 + ["dog"] * 80 + ["fox"] * 20})
    weights = sampled(frame, budget=60).groupby("prediction").weight
    assert weights.sum().to_dict() == pytest.approx({"cat": 900, "dog": 80, "fox": 20})
    assert weights.mean().is_monotonic_decreasing


@pytest.mark.parametrize(
    ("columns", "keywords", "cause"),
    [
        ({"id": [1]}, {"budget": 0}, "the budget must be"),
        ({"id": [1]}, {"seed": -1}, "the seed must be"),
        ({"id": [1]}, {"multilabel": True, "classes": ["a", "b"]}, "binary or multiclass"),
        ({"id": [1]}, {"config": {"join": {"unlabelled": "negative"}}}, "would count it twice"),
        ({"id": [1]}, {"start": "-1h"}, "need a time column"),
        ({"id": [1], "label": [1]}, {}, "no prediction without a label"),
        ({}, {}, "name the column with `id=`"),
    ],
)
def test_what_cannot_be_sampled_is_refused(columns, keywords, cause):
    with pytest.raises(monitor.InputError, match=cause):
        sampled({"score": [0.9], **columns}, **keywords)


def test_a_second_weighted_sample_of_one_period_is_warned_of(caplog):
    frame, truth = traffic()
    first = sampled(frame).assign(label=lambda rows: rows.id.map(truth))
    assert "counts twice" not in caplog.text
    assert not set(sampled(frame, first).id) & set(first.id)
    assert "counts twice" in caplog.text


OWN_PATHS = {"id": ["user", "day"], "time": "at", "score": "p"}
PEOPLE = {"topic": "people", "where": {"op": "c"}, "fields": {"id": ["u", "d"], "label": "verdict"}}
JUDGE = {"topic": "judge", "role": "proxy", "fields": {"id": ["user", "day"], "time": "at"}}


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    "files", [["reviews.csv"], ["all.csv", "reviews.csv"], ["all.csv", "judge.csv", "reviews.csv"]]
)
def test_a_replay_takes_the_reviewed_file_as_it_is(run, tmp_path, files, timed):
    frame, truth = traffic(600)
    frame = frame.assign(
        user="=" + frame.id + "|x", day="2025/03/01", country="DE", label=frame.id.map(truth)
    )
    frame = frame.drop(columns="id").rename(columns={"timestamp": "at", "score": "p"})
    paths = OWN_PATHS if timed else OWN_PATHS | {"time": "timestamp"}
    judge = JUDGE if timed else JUDGE | {"fields": {"id": ["user", "day"]}}
    config = {"predictions": {"fields": paths}, "labels": [judge, PEOPLE], "segments": ["country"]}
    (tmp_path / "monitor.yaml").write_text(json.dumps(config))
    frame.drop(columns="label").to_csv("all.csv")
    frame.to_csv("judge.csv")

    text = run("sample", "--config", "monitor.yaml", "--budget", "100", "--seed", "1", "all.csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert all(row["id"].startswith("'=p") and bool(row["timestamp"]) == timed for row in rows)
    expected = dict.fromkeys(["tn", "fn", "fp", "tp"], 0)
    for row in rows[:90]:
        row["label"] = truth[row["id"][2:].partition("\\")[0]]
        expected[list(expected)[2 * int(row["prediction"]) + row["label"]]] += float(row["weight"])
    pd.DataFrame(rows, dtype=object).to_csv("reviews.csv", index=False)

    report = json.loads(run("replay", "--config", "monitor.yaml", "--json", *files))
    [total] = totals(report)
    assert {cell: total["weighted"][cell] for cell in expected} == pytest.approx(expected)
    assert not report["events"]["rejected"]


def test_a_column_that_only_shares_the_name_is_no_weight(caplog):
    frame = {"id": [1, 2], "score": [0.9, 0.8], "label": [1, 0], "weight": [70, 30]}
    assert totals(monitor.evaluate(frame).to_dict())[0]["precision"] == 0.5
    assert "give --weight weight" in caplog.text


def test_a_judge_s_file_is_not_taken_for_true_labels(tmp_path):
    frame, truth = traffic(300)
    judged = pd.DataFrame({"id": list(truth), "label": list(truth.values())})[:200]
    config = {"labels": [{"topic": "judge", "role": "proxy"}, {"topic": "people"}]}
    with pytest.raises(monitor.InputError, match="have different roles"):
        sampled(frame, judged, config)
    (none_yet := tmp_path / "people.csv").write_text("id,label\n")
    assert sampled(frame, [judged, none_yet], config).weight.sum() == pytest.approx(300)
