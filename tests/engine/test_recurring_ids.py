"""Ids that are scored again, in the service's engine and in a replay of files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import monitor
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, Driver, cells, columns, replayed, report_of, row_of
from tests.oracle import L, P


def true_cells(truth, predicted):
    tn, fp, fn, tp = confusion_matrix(truth, predicted, labels=[0, 1]).ravel().tolist()
    return tp, fp, fn, tn


def nightly(seed, nights=10, customers=200):
    rng = np.random.default_rng(seed)
    night, customer = np.divmod(np.arange(nights * customers), customers)
    time = START + night * DAY + rng.integers(0, 10 * MINUTE, len(night))
    truth = rng.random(len(night)) < 0.3
    predicted = truth ^ (rng.random(len(night)) < 0.25)
    return pd.DataFrame({"id": customer, "timestamp": time, "prediction": predicted * 1, "label": truth * 1})


def warnings_of(report):
    return {warning["code"]: warning["message"] for warning in report["warnings"]}


def evaluated(*frames, **keywords):
    report = monitor.evaluate(*frames, **keywords).to_dict()
    return cells(row_of(report, window="all")), warnings_of(report)


@pytest.mark.parametrize("labelled_share", [1, 0.5])
def test_customers_scored_each_night_count_each_night(labelled_share, drive):
    frame = nightly(1)
    labelled = frame.sample(frac=labelled_share, random_state=2)
    predictions = [P(str(r.id), r.timestamp, r.prediction) for r in frame.itertuples()]
    labels = [L(str(r.id), r.timestamp + 12 * HOUR, r.label) for r in labelled.itertuples()]
    events = sorted(predictions + predictions[::7] + labels, key=lambda event: event.time)
    driver = drive()
    for start in range(0, len(events), 150):
        driver.feed(events[start : start + 150], events[start].time)
        if start % 900 == 0:
            driver.restart()
    expected = true_cells(labelled.label, labelled.prediction)
    assert cells(driver.feed([], START + 11 * DAY).row()) == expected
    replay = replayed(events, START + 11 * DAY, join={"wait": "24h"})
    assert cells(row_of(report_of(replay), window="all")) == expected


def test_each_row_of_a_file_is_scored_against_its_own_label():
    frame = nightly(3)
    expected = true_cells(frame.label, frame.prediction)
    assert evaluated(frame)[0] == expected
    assert (
        evaluated(frame.assign(label_time=frame.timestamp + 3 * DAY), label_time="label_time")[0] == expected
    )
    assert evaluated(pd.concat([frame, frame[::3]]))[0] == expected  # exact repeats count once

    found, warnings = evaluated(frame.drop(columns="timestamp"))
    assert found == expected
    assert warnings["repeated_ids"].startswith("1,800 predictions repeat")


def test_rows_with_one_id_and_time_count_unless_every_value_repeats():
    frame = pd.DataFrame({"score": [0.911, 0.912, 0.912, 0.912], "label": [1, 1, 0, 0]})
    assert evaluated(frame.assign(id="a", timestamp=START))[0] == (2, 1, 0, 0)


def test_a_row_with_no_label_takes_only_that_of_another_model_for_the_same_case():
    rows = [("m", 0, 1, "1"), ("shadow", 0, 0, None), ("m", DAY, 1, None)]
    frame = pd.DataFrame(rows, columns=["model", "timestamp", "prediction", "label"])
    report = monitor.evaluate(frame.assign(id="a", timestamp=frame.timestamp + START)).to_dict()
    assert cells(row_of(report, window="all", model="m")) == (1, 0, 0, 0)
    assert cells(row_of(report, window="all", model="shadow")) == (0, 0, 1, 0)


def test_a_record_that_repeats_its_prediction_with_another_label_is_a_correction(drive):
    driver = drive(predictions={"topic": "both"}, labels={"topic": "both"})
    records = [(0.91, 1), (0.91, 0), (0.912, 1)]  # a correction, and then a new prediction
    for n, (score, label) in enumerate(records):
        time = START + n * HOUR
        driver.feed([P("a", time, 1, score=score, place=n), L("a", time, label, place=n)], time)
    assert cells(driver.row()) == (1, 1, 0, 0)


def slow_mistakes():
    frame = nightly(4, nights=1, customers=2000)
    delay = np.where(frame.prediction == frame.label, HOUR, 4 * DAY)
    return (
        frame,
        frame.drop(columns="label"),
        frame[["id", "label"]].assign(timestamp=frame.timestamp + delay),
    )


def test_a_replay_keeps_slow_labels_unless_a_wait_is_set():
    frame, predictions, labels = slow_mistakes()
    found, warnings = evaluated(predictions, labels)
    assert found == true_cells(frame.label, frame.prediction)
    assert "labels_too_late" not in warnings

    message = evaluated(predictions, labels, wait="24h")[1]["labels_too_late"]
    assert message.startswith(f"{(frame.prediction != frame.label).sum()} labels lay")
    assert "A `wait` of 5d would keep them" in message


def test_the_service_tells_of_labels_too_late_and_a_longer_wait_takes_them_in(drive):
    driver = drive().feed([P("a", START, 1), P("b", START, 1)])
    driver.feed([L("a", START + 30 * HOUR, 0)], START + 30 * HOUR)
    assert "1 labels lay more than `join.wait` (24h)" in warnings_of(driver.report())["labels_too_late"]

    driver.restart(join={"wait": "3d"})
    assert cells(driver.row()) == (0, 1, 0, 0)
    assert "labels_too_late" not in warnings_of(driver.report())
    assert driver.report()["events"]["waiting"] == {"predictions": 1, "labels": 0}
    driver.feed([L("b", START + 60 * HOUR, 1)], START + 60 * HOUR)
    assert cells(driver.row()) == (1, 1, 0, 0)
    assert driver.report()["events"]["waiting"] == {"predictions": 0, "labels": 0}


def test_one_row_dated_months_ahead_leaves_the_windows_as_they_were():
    frame = nightly(5, nights=1, customers=500)
    stray = pd.DataFrame({"id": [999], "timestamp": [START + 100 * DAY], "prediction": [1], "label": [1]})
    report = monitor.evaluate(pd.concat([frame, stray])).to_dict()
    tp, *others = true_cells(frame.label, frame.prediction)
    assert cells(row_of(report, window="1h")) == (tp, *others)
    assert cells(row_of(report, window="all")) == (tp + 1, *others)
    assert "stray_times" in warnings_of(report)


def test_a_backfill_counts_while_its_predictions_are_stored_and_marks_what_is_lost(drive):
    driver, ages = drive(windows=["1h", "7d"]), range(0, 6 * 24, 6)
    now = START + 6 * DAY
    for age in reversed(ages):
        driver.feed([P(str(age), now - age * HOUR, 1)], now - age * HOUR).restart()
    labels = [L(str(age), now - age * HOUR + MINUTE, 1) for age in ages if age]
    [refused] = driver.engine.process(columns(labels), now)

    counted = driver.row()["tp"]
    assert counted >= 3 * 24 // 6
    assert (refused.reason, refused.events) == ("late", len(labels) - counted)
    report = driver.restart().report()
    assert report["complete_since"].keys() == {"7d", "all"}
    assert "from `7d`." in warnings_of(report)["incomplete_window"]


def test_rows_that_format_2_joined_by_its_own_rules_are_counted_again(tmp_path):
    """The folder has the first three nights, with the last night's labels still to come."""
    shutil.unpack_archive(Path(__file__).parents[1] / "release/stored/nightly.tar.xz", tmp_path)
    frame, driver = nightly(6, nights=5, customers=30), Driver(tmp_path / "nightly", join={"wait": "2d"})
    assert cells(driver.row()) == true_cells(frame.label[:60], frame.prediction[:60])
    predictions = [P(str(r.id), r.timestamp, r.prediction) for r in frame[90:].itertuples()]
    labels = [L(str(r.id), r.timestamp + 12 * HOUR, r.label) for r in frame[60:].itertuples()]
    driver.restart(checkpoint=False).restart().feed(predictions + labels, START + 5 * DAY)
    assert cells(driver.row()) == true_cells(frame.label, frame.prediction)
    assert driver.report()["events"]["duplicates"] == 0
    driver.close()
