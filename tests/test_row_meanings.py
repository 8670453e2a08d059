"""What a row means when its answer, score or label is not a plain class."""

import json
import random

import numpy as np
import pytest

from monitor.cli import main
from monitor.config import Config
from monitor.replay import replay_source
from monitor.units import MINUTE, SECOND
from tests.decode.feed import Feed
from tests.driver import START, cells, report_of, row_of, values_of
from tests.engine.test_alerts_and_losses import LABELS, PREDICTIONS, Service, renamed
from tests.engine.test_replay_losses import Topics

PETS = ("--classes", "cat,dog")


@pytest.fixture
def run(tmp_path, capsys):
    def run(*flags, command="replay", **files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        status = main([command, *(str(tmp_path / f"{name}.csv") for name in files), "--json", *flags])
        out, error = capsys.readouterr()
        return json.loads(out) if out else (status, error)

    return run


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


def unanswered(report, window="all"):
    row = row_of(report, "unanswered", window=window)
    return row["unanswered"], row["predictions"]


@pytest.mark.parametrize("failure", [None, "", "NULL", float("nan"), "I cannot tell. " * 30])
@pytest.mark.parametrize(
    ("config", "answer", "nothing"),
    [
        ({}, 1, 0),
        ({"classes": ["a", "b"]}, "b", 2),
        ({"classes": ["a", "b"], "multilabel": True}, ["a"], [0, 0]),
    ],
)
def test_no_answer_flags_nothing(config, answer, nothing, failure):
    feed = Feed(**config)
    events = feed.predictions({"id": 1, "prediction": answer}, {"id": 2, "prediction": failure})
    assert (events.value[1].tolist(), events.unanswered.tolist(), feed.rejected) == (
        nothing,
        [False, True],
        {},
    )


@pytest.mark.parametrize(
    "record",
    [
        {"verdict": 1, "version": 7},
        {"label": None, "version": 7},
        {"prediction": None},
        {"prediction": {"a": 1, "b": 2}},
    ],
)
def test_a_record_that_is_no_prediction_is_rejected(record):
    feed = Feed()
    assert feed.predictions({"id": 1, "prediction": 1, "version": 7}, {"id": 2} | record).ids == ["1"]
    assert feed.predictions({"id": 3} | record) is None
    assert feed.rejected == {"bad_prediction": 2}


def test_a_model_without_versions_may_fail_beside_one_that_has_them(run):
    report = run(both="model,version,prediction,label\na,7,1,1\nb,,1,1\nb,,,1\n")
    assert cells(row_of(report, model="b")) == (1, 0, 1, 0)


def test_unknown_answers_can_be_rejected_and_empty_ones_still_count():
    feed = Feed(unknown_classes="reject")
    assert feed.predictions({"id": 1, "prediction": "oops"}, {"id": 2, "prediction": None}).ids == ["2"]
    assert feed.rejected == {"bad_prediction": 1}


def test_recall_counts_the_cases_with_no_answer_in_a_period_too(run):
    rows = [f"2025-03-01T10:0{n}:00Z,{served},1" for n, served in enumerate(["1", "1", "1", "", "timeout"])]
    report = run("--from", "2025-03-01T10:01:00Z", both="\n".join(["timestamp,prediction,label", *rows]))
    assert cells(row_of(report, window="all")) == (3, 0, 2, 0)
    assert (unanswered(report), unanswered(report, "period")) == ((2, 5), (2, 4))
    assert "unanswered" in codes(report)


def test_a_row_that_only_brings_a_label_is_no_failure(run):
    report = run(both="id,prediction,label\na,1,\nb,0,\na,,1\nb,,0\nc,,1\n")
    assert (cells(row_of(report)), unanswered(report)) == ((1, 0, 1, 1), (1, 3))


@pytest.mark.parametrize("served", [("yes", "no", "yes"), ("yes", "0", "yes"), ("", "", "")])
def test_a_file_of_other_classes_stops_with_advice(run, served):
    rows = [f"{one},{truth}" for one, truth in zip(served, "101", strict=True)]
    status, error = run("--positive", "1", "--negative", "0", both="\n".join(["prediction,label", *rows]))
    assert status == 2
    assert "--alias" in error


def test_a_retry_replaces_the_failed_attempt(run):
    report = run(made="id,prediction\na,\na,oops\na,1\nb,1\nb,\nc,\nc,\n", true="id,label\na,1\nb,1\nc,1\n")
    assert (cells(row_of(report)), unanswered(report)) == ((2, 0, 1, 0), (1, 3))


@pytest.mark.parametrize("seed", range(3))
def test_retries_count_alike_in_any_order_and_in_a_replay(drive, seed):
    chance, sent = random.Random(seed), {PREDICTIONS: [], LABELS: []}
    for time in chance.sample(range(START, START + 10 * MINUTE, SECOND), 200):
        event = {"id": chance.randrange(20), "timestamp": time}
        if chance.random() < 0.7:
            sent[PREDICTIONS].append((time, event | {"prediction": chance.choice([0, 1, None, None])}))
        else:
            sent[LABELS].append((time, event | {"label": chance.randrange(2)}))
    config = {"join": {"wait": "2m", "grace": "1h"}}
    service = Service(drive(**config))
    service.now = START + 11 * MINUTE
    for part in range(10):
        service.ingest({where: bodies[part::10] for where, bodies in sent.items()})
    served = service.driver.report()
    replayed = report_of(replay_source(Config.model_validate(config), Topics(sent), service.now).snapshot)
    assert unanswered(served) == unanswered(replayed) > (0, 0)
    assert row_of(served, window="all") == row_of(replayed, window="all")


@pytest.mark.parametrize(
    "rule", [{"metric": "recall", "below": 0.8}, {"metric": "flag_rate", "change": 1.5, "baseline": 0.5}]
)
def test_a_model_that_begins_to_answer_garbage_pages_with_that_cause(drive, rule):
    service = Service(drive(alerts=[rule], join={"wait": "5m"}))
    service.play(20).play(10, prediction=renamed(1, "prediction")).restart()
    [alert] = service.play(1, prediction=renamed(1, "prediction")).driver.report()["alerts"]
    assert ("unanswered" in alert["causes"], service.holds) == (True, [])
    metrics = service.driver.metrics()
    assert values_of(metrics, "unanswered_ratio", window="5m") == [pytest.approx(0.5, abs=0.1)]
    assert "no usable answer more often" in metrics


@pytest.mark.parametrize("failure", ["", "oops", "[1]"])
def test_failing_on_the_hard_cases_earns_no_pass_on_precision(run, failure):
    cases = [(n, int(n % 10 < 6), int(n % 10 < 5)) for n in range(1000)]
    rows = [f"{n},old,{served},{truth}" for n, served, truth in cases]
    rows += [f"{n},new,{served if served == truth else failure},{truth}" for n, served, truth in cases]
    flags = ("--baseline", "old", "--candidate", "new", "--metric", "precision", "--margin", "0.05")
    found = run(*flags, command="compare", both="\n".join(["id,model,prediction,label", *rows]))
    assert (found["bounds"][0] > -0.05, found["verdict"]) == (True, "inconclusive")
    assert "10.0%" in found["reason"]


def test_scores_just_past_the_range_are_rounded_into_it():
    feed = Feed()
    events = feed.predictions(*({"id": 1, "score": s} for s in (1.00002, -1e-9, [0, 1.0001], 1.01)))
    np.testing.assert_array_equal(events.score, [1, 0, 1])
    assert feed.rejected == {"bad_score": 1}


def test_a_class_may_have_a_second_name(run):
    report = run(
        *PETS, "--alias", "0=cat", "--alias", "1=dog", both="prediction,label\n0,cat\n1,cat\ndog,1.0\n"
    )
    assert cells(row_of(report, **{"class": "cat"})) == (1, 0, 1, 1)


@pytest.mark.parametrize(("alias", "cause"), [("x=fox", "not one of"), ("dog=cat", "names two classes")])
def test_a_second_name_must_name_one_class(run, alias, cause):
    status, error = run(*PETS, "--alias", alias, both="prediction,label\ncat,cat\n")
    assert (status, "aliases" in error, cause in error) == (2, True, True)


def test_second_names_and_ignored_labels_may_be_added_to_stored_state(drive):
    driver = drive(classes=["cat", "dog"]).restart(aliases={"LABEL_1": "dog"}, ignore_labels=["?"])
    space = driver.restart().engine.config.label_space
    assert (space.index("label_1"), space.names) == (1, ["cat", "dog", "__other__"])


def test_ignored_and_empty_labels_are_unlabelled(run):
    report = run(*PETS, "--ignore-label", "-1", both="prediction,label\ncat,cat\ncat,-1.0\ncat,\ndog,dog\n")
    assert cells(row_of(report, **{"class": "cat"})) == (1, 0, 0, 1)
    assert (report["events"]["labels"], report["events"]["rejected"]) == (2, {})


@pytest.mark.parametrize(
    ("flags", "asks", "precision"),
    [(PETS, True, 1), (("--classes", "cat,dog,NA"), False, 0.5), ((*PETS, "--ignore-label", "NA"), False, 1)],
)
def test_a_null_word_is_a_class_if_listed_and_else_a_question(run, flags, asks, precision):
    report = run(*flags, both="prediction,label\ncat,cat\ncat,NA\ndog,dog\n")
    assert ("labels_null_or_class" in codes(report)) == asks
    assert row_of(report, **{"class": "cat"})["precision"] == precision


def test_two_unlisted_classes_are_no_hit(run):
    [rank] = run(*PETS, both="prediction,label\ncat,cat\ndog,dog\ncat,cat\nowl,eel\n")["ranking"]
    assert rank["accuracy"] == 0.75


@pytest.mark.parametrize("row", [[0, 1, 1], "[0. 1. 1.]", [False, True, True], [0.2, 0.9, 0.5]])
def test_a_row_of_flags_follows_the_order_of_the_classes(row):
    feed = Feed(classes=["x", "y", "z"], multilabel=True)
    assert feed.labels({"id": 1, "label": row}).value.tolist() == [[0, 1, 1]]
    assert feed.predictions({"id": 1, "prediction": row}).value.tolist() == [[0, 1, 1]]
