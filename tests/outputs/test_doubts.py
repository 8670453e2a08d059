"""Figures that rejected rows, or rows of unlisted classes, could move beyond their bounds."""

import re
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.events import Lost, Reason, Stream
from monitor.outputs.report import build_report
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.units import HOUR, MINUTE, format_time
from tests.driver import START, Driver, confusion, pairs, row_of


def table(*rows):
    return pd.DataFrame([row[:2] for row in rows for _ in range(row[2])], columns=["prediction", "label"])


BINARY = [("1", "1", 80), ("1", "0", 20), ("0", "1", 20), ("0", "0", 880)]
PETS = [(said, true, 60 if said == true else 5) for said in ("cat", "dog") for true in ("cat", "dog")]


def test_rejected_labels_mark_only_the_figures_that_they_could_move():
    result = monitor.evaluate(table(*BINARY, ("1", "unsure", 14)))
    report = result.to_dict()
    doubt = row_of(report)["doubt"]
    assert (doubt["figures"], doubt["causes"]) == (["precision", "recall"], ["bad_label"])
    assert "14 labels as `bad_label` (check `fields.label`" in doubt["reason"]
    assert "doubt" not in row_of(report, "ranking")
    assert re.search(r"0\.800\* +0\.800\* +0\.800 +0\.960 +\*1", repr(result))
    assert f"*1 {doubt['reason']}" in repr(result)
    assert result.table("series")["doubt"].to_pylist() == [doubt]


def test_a_few_rejected_rows_mark_nothing():
    result = monitor.evaluate(table(*BINARY, ("1", "unsure", 3)))
    assert "doubt" not in row_of(result.to_dict()) | row_of(result.to_dict(), "ranking")
    assert "*" not in repr(result)


def test_one_rejected_weight_is_enough_and_the_terminal_says_that_ratios_are_weighted():
    frame = table(*BINARY).assign(amount="2")
    assert "weighted" not in repr(monitor.evaluate(frame))
    assert "Every ratio is weighted" in repr(monitor.evaluate(frame, weight="amount"))
    frame.loc[0, "amount"] = "lots"
    assert row_of(monitor.evaluate(frame, weight="amount").to_dict())["doubt"]["causes"] == ["bad_weight"]


@pytest.mark.parametrize(
    ("extra", "figure", "words"),
    [
        (("cat", "-1", 70), "precision", ["35% of the labels", "`ignore_labels`"]),
        (("kitten", "cat", 70), "recall", ["35% of the predictions", "`aliases`"]),
    ],
)
def test_unlisted_classes_mark_their_class_the_averages_and_the_ranking(extra, figure, words):
    report = monitor.evaluate(table(*PETS, extra), classes=["cat", "dog"]).to_dict()
    assert row_of(report, **{"class": "cat"})["doubt"]["figures"] == [figure, "f1", "accuracy"]
    assert "doubt" not in row_of(report, **{"class": "dog"})
    for row in (*report["averages"], *report["ranking"]):
        assert {figure if "average" in row else "accuracy", "f1"} == set(row["doubt"]["figures"])
        assert all(word in row["doubt"]["reason"] for word in words)
    assert "unlisted_classes" in [warning["code"] for warning in report["warnings"]]


def test_a_rare_unlisted_class_marks_nothing():
    report = monitor.evaluate(table(*PETS, ("cat", "fox", 2)), classes=["cat", "dog"]).to_dict()
    assert not any("doubt" in row for part in ("series", "averages", "ranking") for row in report[part])
    assert not report["warnings"]


def test_a_period_is_judged_by_its_own_rejections():
    frame = pd.concat(
        [
            table(*BINARY, ("1", "unsure", 90)).assign(timestamp=START),
            table(*BINARY).assign(timestamp=START + HOUR),
        ]
    )
    for start, doubted in ((START, True), (START + HOUR, False)):
        report = monitor.evaluate(frame, start=format_time(start)).to_dict()
        assert ("doubt" in row_of(report, window="period")) == doubted
        assert "doubt" in row_of(report, window="all")


def test_each_window_of_the_service_is_judged_by_its_own_rejections(tmp_path):
    with closing(Driver(tmp_path, alerts=[])) as driver:
        driver.feed(pairs(confusion(80, 20, 20, 80)))
        driver.engine.note_lost([Lost(Stream.PREDICTIONS, Reason.BAD_ID, np.array([START]), np.array([90]))])
        later = START + 20 * MINUTE
        driver.feed(pairs(confusion(80, 20, 20, 80), later), later).restart()
        report = build_report(Status(driver.engine.snapshot(), Reading(), Pipeline()))
    assert {row.window for row in report.series if row.doubt} == {"1h", "24h", "all"}
    assert "90 predictions as `bad_id`" in report.series[-1].doubt.reason
