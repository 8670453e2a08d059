"""Calibration, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss

import monitor
from monitor.engine.limits import EngineLimits
from monitor.units import HOUR, SECOND, format_time
from tests.driver import START, replayed, report_of, row_of, values_of
from tests.oracle import L, P


def column(row, name):
    return np.array([each[name] for each in row["bins"]])


def expect_near(row, truth, score, margin=1e-12):
    rates, means = calibration_curve(truth, score, n_bins=10)
    sizes = column(row, "weight" if "weight" in row["bins"][0] else "count")
    assert sizes.sum() == pytest.approx(len(truth))
    assert column(row, "positive_rate") == pytest.approx(rates, abs=1e-12)
    assert column(row, "score") == pytest.approx(means, abs=margin)
    error = np.average(abs(rates - means), weights=sizes)
    assert row["expected_calibration_error"] == pytest.approx(error, abs=margin)
    assert row["brier_score"] == pytest.approx(brier_score_loss(truth, score), abs=2 * margin)


def overconfident(size, digits=15):
    rng = np.random.default_rng(8)
    score = rng.beta(0.6, 0.9, size).round(digits)
    return (rng.random(size) < 0.2 + 0.6 * score).astype(int), score


def events_of(truth, score):
    made = [P(str(n), START, int(each >= 0.5), score=each) for n, each in enumerate(score)]
    return made + [L(str(n), START, int(each)) for n, each in enumerate(truth)]


@pytest.mark.parametrize("digits", [1, 15])  # with one, every score is on an edge
@pytest.mark.parametrize("weight", [None, "amount"])
def test_a_replay_is_exact_for_all_and_for_a_period(digits, weight):
    truth, score = overconfident(900, digits)
    n = np.arange(900)
    frame = pd.DataFrame({"id": n, "timestamp": START + 20 * SECOND * n, "label": truth, "score": score})
    frame = frame.assign(model=np.where(n % 2, "a", "b"), amount=1 + n % 3, shop=n % 5)
    period = {"start": format_time(START + HOUR), "end": format_time(START + 3 * HOUR)}
    found = monitor.evaluate(frame, weight=weight, segments="shop", **period)
    for window, rows in (("all", frame), ("period", frame[180:540])):
        for model, own in rows.groupby("model"):
            row = row_of(found.to_dict(), "calibration", window=window, model=model)
            repeated = own.loc[own.index.repeat(own.amount if weight else 1)]
            expect_near(row, repeated.label, repeated.score)
            assert (row["exact"], column(row, "count").sum()) == (True, len(own))
    assert (
        found.table("calibration")["brier_score"][0].as_py()
        == found.to_dict()["calibration"][0]["brier_score"]
    )


def test_scores_that_are_sorted_through_many_files_give_the_same():
    truth, score = overconfident(2000, 2)
    limits = EngineLimits(merged_rows=128, replay_spill_rows=512)
    report = report_of(replayed(events_of(truth, score), START + HOUR, chunk=500, limits=limits, alerts=[]))
    expect_near(row_of(report, "calibration", window="all"), truth, score)


def test_each_class_of_a_multilabel_task_has_its_own():
    names, (truth, score) = np.array(["a", "b", "c"]), (each.reshape(-1, 3) for each in overconfident(900))
    frame = pd.DataFrame({"score": score.tolist(), "label": [names[row > 0].tolist() for row in truth]})
    report = monitor.evaluate(frame, classes=names.tolist(), multilabel=True).to_dict()
    for place, name in enumerate(names):
        expect_near(row_of(report, "calibration", **{"class": name}), truth[:, place], score[:, place])


def test_the_service_is_within_half_a_score_bin_and_exports_gauges(drive):
    truth, score = overconfident(2000)
    driver = drive().feed(events_of(truth, score), START + SECOND)
    row = row_of(driver.report(), "calibration", window="1h")
    expect_near(row, truth, score, margin=0.005)
    assert (row["exact"], row["caution"]) == (False, None)
    for gauge, key in (("calibration_error", "expected_calibration_error"), ("brier_score", "brier_score")):
        assert values_of(driver.metrics(), f"{gauge}_ratio", window="1h") == [pytest.approx(row[key])]


def test_labels_that_favour_flags_bring_a_caution():
    truth, score = overconfident(8000)
    frame = pd.DataFrame({"id": range(8000), "label": truth, "score": score})
    labels = frame[(frame.score >= 0.5) | (frame.id % 10 == 0)][["id", "label"]]
    [row] = monitor.evaluate(frame.drop(columns="label"), labels).to_dict()["calibration"]
    assert "not typical" in row["caution"]
