"""What a notebook has, checked against scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import monitor


def fitted(names):
    features, truth = make_classification(150, n_informative=4, n_classes=len(names), random_state=5)
    truth = np.array(names)[truth]
    model = LogisticRegression().fit(features, truth)
    return model.classes_, model.predict_proba(features), model.predict(features), truth


def f1_by_class(evaluation):
    return {row["class"]: row["f1"] for row in evaluation.to_dict()["series"]}


def expected(truth, served, classes, **keywords):
    scores = f1_score(truth, served, labels=classes, average=None, **keywords)
    return pytest.approx(dict(zip(map(str, classes), scores, strict=True)), rel=1e-4)


@pytest.mark.parametrize("kind", [np.array, list, pd.Series, pl.Series, pa.array, pd.Categorical])
@pytest.mark.parametrize("names", [[0, 1, 2], ["oak", "ash", "elm"]])
def test_arrays_of_classes(kind, names):
    classes, _, served, truth = fitted(names)
    found = monitor.evaluate(kind(served.tolist()), kind(truth.tolist()))
    assert f1_by_class(found) == expected(truth, served, classes)


@pytest.mark.parametrize("kind", [np.array, np.ndarray.tolist, np.float32])
@pytest.mark.parametrize("names", [[10, 2, 33], ["oak", "ash", "elm"]])
def test_the_matrix_of_predict_proba(kind, names):
    classes, matrix, served, truth = fitted(names)
    assert f1_by_class(monitor.evaluate(kind(matrix), truth)) == expected(truth, served, classes)
    turned = monitor.evaluate(kind(matrix[:, ::-1]), truth, classes=classes[::-1])
    assert f1_by_class(turned) == expected(truth, served, classes)


@pytest.mark.parametrize(
    ("names", "keywords", "positive"),
    [
        ([0, 1], {}, 1),
        ([0, 1], {"positive": 0}, 0),
        (["legit", "fraud"], {"classes": ["fraud", "legit"]}, "legit"),
        (["legit", "fraud"], {"classes": ["fraud", "legit"], "positive": "fraud"}, "fraud"),
        (["legit", "fraud"], {"negative": "legit", "positive": "fraud", "threshold": 0.5}, "fraud"),
    ],
)
def test_a_matrix_of_two_classes_is_binary(names, keywords, positive):
    _, matrix, served, truth = fitted(names)
    assert f1_by_class(monitor.evaluate(matrix, truth, **keywords)) == expected(truth, served, [positive])


def test_scores_weights_and_columns():
    _, matrix, served, truth = fitted([0, 1])
    weight = np.arange(len(truth)) % 5 + 0.5
    want = expected(truth, served, [1], sample_weight=weight)
    assert f1_by_class(monitor.evaluate(matrix[:, 1], truth, weight=weight)) == want
    columns = {"p": matrix[:, 1], "y": truth.tolist(), "w": weight}
    assert f1_by_class(monitor.evaluate(columns, score="p", label="y", weight="w")) == want
    frame = pd.DataFrame({"label": served, "w": weight}, index=np.arange(len(truth))[::-1])
    found = monitor.evaluate(frame, pd.Series(truth, frame.index), prediction="label", weight="w")
    assert f1_by_class(found) == want
    assert f1_by_class(monitor.evaluate(served, truth, positive=0)) == expected(truth, served, [0])


def test_a_series_indexed_by_id_is_joined():
    labels = pd.Series([0, 1], pd.Index(["b", "a"], name="id"))
    frame = pd.DataFrame({"id": ["a", "b"], "score": [0.9, 0.1]})
    assert f1_by_class(monitor.evaluate(frame, labels)) == {"1": 1}


def test_compare_takes_an_array_for_each_model():
    _, matrix, served, truth = fitted([0, 1, 2])
    found = monitor.compare({"old": truth, "new": served}, truth, baseline="old", candidate="new")
    assert (found.verdict, found.paired, found.baseline.value) == ("worse", True, 1)
    same = monitor.compare({"old": served, "new": matrix}, truth, baseline="old", candidate="new")
    assert same.difference == 0


@pytest.mark.parametrize(
    ("predictions", "labels", "message"),
    [
        ([1, 0, 1], [1, 0], "labels: it has 2 rows, but should have 3"),
        ([1, 0], None, "needs an array of labels"),
        ([1, "a"], [1, 0], "predictions: expected values of one type"),
        ({"score": [0.5], "label": [1, 0]}, None, r"predictions\['label'\]: it has 2 rows"),
        (pd.Series([1, 0]), pd.Series([0, 1], [1, 0]), "same index in different orders"),
        ("scored.csv", [1, 0], "matched by position"),
    ],
)
def test_inputs_that_do_not_fit(predictions, labels, message):
    with pytest.raises(monitor.InputError, match=message):
        monitor.evaluate(predictions, labels)
