"""A replay's ROC AUC and average precision, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import monitor
from monitor.engine.limits import EngineLimits
from monitor.units import DAY, HOUR, MINUTE, SECOND, format_time
from tests.driver import START, replayed, report_of, row_of
from tests.oracle import L, P


def expect_exact(row, truth, score, weight=None):
    wanted = [area(truth, score, sample_weight=weight) for area in (average_precision_score, roc_auc_score)]
    assert row["exact"]
    assert [row["average_precision"], row["roc_auc"]] == pytest.approx(wanted, abs=1e-12)


def narrow(rng, truth):
    """All in one bin, and with many ties."""
    return (0.412 + 0.0005 * (truth + rng.normal(size=truth.shape))).round(4).clip(0.41, 0.419)


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    label = rng.integers(2, size=900)
    return pd.DataFrame(
        {
            "id": range(900),
            "timestamp": START + 20 * SECOND * np.arange(900),
            "model": rng.choice(["a", "b"], 900),
            "shop": rng.choice(["x", "y", "z"], 900),
            "label": label,
            "score": narrow(rng, label),
            "amount": rng.exponential(size=900) * rng.integers(4, size=900),
        }
    )


@pytest.mark.parametrize("weight", [None, "amount"])
def test_each_model_has_exact_areas_for_all_and_for_a_period(frame, weight):
    start, stop = START + HOUR, START + 3 * HOUR
    period = {"start": format_time(start), "end": format_time(stop)}
    report = monitor.evaluate(frame, weight=weight, segments="shop", **period).to_dict()
    for window, rows in (("all", frame), ("period", frame[frame.timestamp.between(start, stop - 1)])):
        for model, own in rows.groupby("model"):
            for part in ("curves", "tradeoffs"):
                row = row_of(report, part, window=window, model=model)
                expect_exact(row, own.label, own.score, own[weight] if weight else None)
    assert not row_of(report, "curves", window="1h", model="a")["exact"]


def test_stray_times_count_and_rows_with_no_score_do_not(frame):
    frame = frame.assign(model="a", prediction=1)
    frame.loc[5, "timestamp"] += 100 * DAY
    frame.loc[::7, "score"] = None
    scored = frame.dropna()
    expect_exact(
        row_of(monitor.evaluate(frame).to_dict(), "curves", window="all"), scored.label, scored.score
    )


def test_silence_counts_once_it_has_settled(frame):
    frame = frame.assign(model="a")
    config = {"join": {"unlabelled": "negative", "wait": "30m"}}
    labels, last = frame[frame.label == 1][["id", "timestamp", "label"]], frame.timestamp.max()
    report = monitor.evaluate(frame.drop(columns="label"), labels, config, start=format_time(START)).to_dict()
    for window in ("all", "period"):
        row = row_of(report, "curves", window=window)
        assert row["exact"]
    settled = frame[frame.timestamp <= last - 30 * MINUTE]
    expect_exact(row_of(report, "curves", window="all"), settled.label, settled.score)


def test_each_class_of_a_multilabel_task_has_its_own():
    rng, names = np.random.default_rng(4), np.array(["a", "b", "c"])
    truth = rng.random((300, 3)) < 0.4
    scores = narrow(rng, truth)
    frame = pd.DataFrame({"score": scores.tolist(), "label": [names[row].tolist() for row in truth]})
    report = monitor.evaluate(frame, classes=names.tolist(), multilabel=True).to_dict()
    for place, name in enumerate(names):
        expect_exact(row_of(report, "curves", **{"class": name}), truth[:, place], scores[:, place])


@pytest.mark.parametrize("digits", [0, 2, 15])
def test_scores_that_are_sorted_through_many_files_give_the_same(digits):
    rng = np.random.default_rng(5)
    truth = rng.integers(2, size=3000)
    scores = rng.beta(1 + truth, 2).round(digits)
    events = [P(str(n), START, 1, score=score, model="ab"[n % 2]) for n, score in enumerate(scores)]
    events += [L(str(n), START, int(label)) for n, label in enumerate(truth)]
    limits = EngineLimits(merged_rows=128, replay_spill_rows=512)
    report = report_of(replayed(events, START + HOUR, chunk=500, limits=limits, alerts=[]))
    for first, model in enumerate("ab"):
        expect_exact(row_of(report, "curves", window="all", model=model), truth[first::2], scores[first::2])
