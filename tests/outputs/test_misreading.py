"""Scores that are reversed, in another order than the classes, or inside one bin."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import monitor
from monitor.engine.metrics.confusion import Cells
from monitor.engine.metrics.curves import curve_of
from monitor.engine.metrics.order import better_order, is_reversed
from monitor.outputs.report import build_report
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.scores import BIN_COUNT, score_bins
from monitor.units import DAY, MINUTE
from tests.driver import START, Driver, pairs, row_of
from tests.oracle import L, P


def warnings_of(frame, **keywords):
    return {
        each["code"]: each["message"] for each in monitor.evaluate(frame, **keywords).to_dict()["warnings"]
    }


def service_warnings(driver):
    report = build_report(Status(driver.engine.snapshot(), Reading(), Pipeline()))
    return {each.code: each.message for each in report.warnings}


def scored(scores, truth, time=START):
    events = [P(f"{time}-{n}", time, int(score >= 0.5), score=score) for n, score in enumerate(scores)]
    return events + [L(f"{time}-{n}", time, int(label)) for n, label in enumerate(truth)]


def binary(rows=400, skill=2.0, seed=1):
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < 0.25
    return expit(skill * (truth - 0.5) + rng.normal(size=rows)), truth


@pytest.mark.parametrize("served", [False, True])
def test_a_list_with_the_positive_class_first_is_named_and_the_advice_mends_it(served):
    score, truth = binary()
    frame = pd.DataFrame({"score": np.c_[score, 1 - score].tolist(), "label": np.where(truth, "bad", "ok")})
    if served:
        frame["prediction"] = np.where(score > 0.5, "bad", "ok")
    [(code, message)] = warnings_of(frame, positive="bad", negative="ok").items()
    assert code == "scores_reversed"
    assert "[ok, bad]" in message and "`score.0`" in message
    assert not warnings_of(frame, positive="bad", negative="ok", score="score.0")


@pytest.mark.parametrize("count", [3, 12])
def test_the_order_that_is_proposed_is_the_true_one(count):
    rng, classes = np.random.default_rng(2), [f"c{n}" for n in range(count, 0, -1)]
    written, truth = classes[1:] + classes[:1], rng.integers(count, size=50 * count)
    scores = softmax(2.5 * np.eye(count)[truth] + rng.normal(size=(len(truth), count)), axis=1)
    frame = pd.DataFrame({"score": scores.tolist(), "label": np.array(written)[truth]})
    config = {"predictions": {"fields": {"probabilities": "score"}}}
    assert (
        f"`[{', '.join(written)}]`"
        in warnings_of(frame, config=config, classes=classes)["classes_out_of_order"]
    )
    assert not warnings_of(frame, config=config, classes=written)


def cells_of(predicted, truth):
    (predicted, truth), counts = np.unique([predicted, truth], axis=1, return_counts=True)
    return Cells(np.zeros_like(truth), predicted, truth, counts, counts, counts)


@pytest.mark.parametrize("classes", [2, 3, 10, 200])
@pytest.mark.parametrize("rows", [6, 40, 600, 5000])
def test_no_other_order_is_proposed_for_a_model_that_guesses_or_says_one_class(classes, rows):
    rng = np.random.default_rng(rows + classes)
    for _ in range(15):
        truth, guesses = (rng.choice(classes, rows, p=rng.dirichlet(np.ones(classes))) for _ in range(2))
        assert not better_order(cells_of(guesses, truth), classes)
        assert not better_order(cells_of(np.zeros_like(truth), truth), classes)


@pytest.mark.parametrize(("rows", "skill"), [(8, -9), (30, 0), (300, 0), (20_000, 0), (20_000, -0.1)])
def test_few_rows_and_weak_scores_are_not_called_reversed(rows, skill):
    for seed in range(30):
        score, truth = binary(rows, skill, seed)
        counts = np.zeros((2, 2, BIN_COUNT), np.int64)
        np.add.at(counts, (0, truth.astype(int), score_bins(score)), 1)
        assert not is_reversed(curve_of(counts))


def test_the_service_warns_of_reversed_scores_until_they_have_left_its_windows(tmp_path):
    score, truth = binary()
    with closing(Driver(tmp_path, alerts=[])) as driver:
        driver.feed(scored(1 - score, truth), START + MINUTE)
        assert "in the last 5m look reversed" in service_warnings(driver)["scores_reversed"]
        driver.feed(scored(score[:50], truth[:50], START + 2 * DAY), START + 2 * DAY)
        assert not service_warnings(driver)


def test_the_service_names_two_classes_that_are_swapped(tmp_path):
    with closing(Driver(tmp_path, classes=["a", "b", "c", "d"], alerts=[])) as driver:
        driver.feed(pairs([(0, 0), (1, 3), (2, 2), (3, 1)] * 30), START + MINUTE)
        assert "`[a, d, c, b]`" in service_warnings(driver)["classes_out_of_order"]


@pytest.mark.parametrize("spelling", ["narrow", "spread", "hard", "two values"])
def test_the_service_says_when_bins_hide_the_ranking(tmp_path, spelling):
    score, truth = binary()
    hard = score.round()
    score = {"narrow": 0.7 + score / 200, "spread": score, "hard": hard, "two values": 0.1 + 0.8 * hard}[
        spelling
    ]
    with closing(Driver(tmp_path, alerts=[])) as driver:
        driver.feed(scored(score, truth), START + MINUTE)
        assert list(service_warnings(driver)) == ["scores_in_one_bin"] * (spelling == "narrow")
        assert not row_of(driver.report(), "curves", window="all")["exact"]


def test_a_replay_says_that_only_the_curve_suffers_from_narrow_scores():
    score, truth = binary()
    found = warnings_of(pd.DataFrame({"score": 0.7 + score / 200, "label": truth}))
    assert "are exact" in found["scores_in_one_bin"]
    assert not warnings_of(pd.DataFrame({"score": 0.7, "label": truth}))
