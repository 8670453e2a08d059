"""What a multiclass task reports of values that are not among its classes."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import monitor
from tests.driver import START, row_of, values_of
from tests.oracle import P

CLASSES = ["cat", "dog", "fox"]


def test_averages_equal_scikit_learn_s_and_the_rest_is_unanswered():
    rng, size = np.random.default_rng(0), 2000
    truth = rng.choice([*CLASSES, "emu"], size)
    said = np.where(rng.random(size) < 0.8, truth, rng.choice([*CLASSES, "NOT_PARSABLE", ""], size))
    report = monitor.evaluate({"prediction": said, "label": truth}, classes=CLASSES).to_dict()
    for row in report["averages"]:
        expected = precision_recall_fscore_support(truth, said, labels=CLASSES, average=row["average"])
        assert (row["precision"], row["recall"], row["f1"]) == pytest.approx(expected[:3])
    assert len(report["averages"]) == 3
    assert row_of(report, "unanswered")["unanswered"] == np.count_nonzero(~np.isin(said, CLASSES))
    assert "accuracy" in row_of(report, "ranking")["doubt"]["figures"]


def test_the_service_tells_of_garbage_before_any_label_comes(drive):
    driver = drive(classes=CLASSES)
    other = driver.engine.config.label_space.other
    driver.feed([P(str(n), START, value) for n, value in enumerate([0, 1, 2, other])])
    assert set(values_of(driver.metrics(), "unanswered_ratio")) == {0.25}
    [warning] = (one for one in driver.report()["warnings"] if one["code"] == "unanswered")
    assert "1 of 4 cases (25.0%). They name none of `classes`" in warning["message"]
