"""Percentages, vectors, confidences and null markers."""

import math

import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.config import Config
from monitor.scores import score_bins
from tests.decode.feed import Feed

ABC = ["a", "b", "c"]
WORDS = {"positive": "spam", "negative": "ham"}
CONFIDENCE = {"score_is": "confidence"}
MARKERS = ["\\N", "NULL", "NA", "None", "<NA>", "#N/A", " n/a "]


def rows(field, *values, **others):
    return [{"id": number, field: value} | others for number, value in enumerate(values)]


def entries(name="label", score="score", **by_class):
    return [{name: key, score: value} for key, value in by_class.items()]


def test_a_percentage_is_exactly_its_decimal():
    texts = [f"{tenths // 10},{tenths % 10}\u202f%" for tenths in range(1001)]
    assert Feed().predictions(*rows("score", *texts)).score.tolist() == [n / 1000 for n in range(1001)]
    assert Feed(threshold=0.29).predictions(*rows("score", "29%", " 28.9 % ")).value.tolist() == [1, 0]


@pytest.mark.parametrize("bad", [90, "90", "101%", "-1%", "%", "9%%", "nan%", "NaN", math.nan])
def test_what_is_no_score_is_left_out_with_its_cause(bad, caplog):
    scores = Feed().predictions(*rows("score", bad, "9%", prediction=1)).score
    np.testing.assert_array_equal(scores, [math.nan, 0.09])
    assert "is not a number from 0 to 1, or a percentage with its % sign" in caplog.text


def test_a_weight_is_never_a_percentage():
    feed = Feed(labels={"fields": {"weight": "w"}})
    assert feed.labels(*rows("w", "10%", "10 % ", "NA", "10", label=1)).weight.tolist() == [10]
    assert feed.rejected == {"bad_weight": 3}


VECTORS = [
    [0.1, 0.9],
    [[0.1, 0.9]],
    ["10%", "90%"],
    str(np.array([0.1, 0.9])),
    str(np.array([[0.1, 0.9]])),
    repr(np.array([0.1, 0.9], np.float32)),
    repr(np.array([[0.1, 0.9]])),
    repr(list(np.array([0.1, 0.9]))),
    repr(dict(zip(np.array(["ham", "spam"]), np.array([0.1, 0.9]), strict=True))),
    "[1.e-01\n 9.e-01 ]",
    "tensor([[0.1000, 0.9000]], device='cuda:0', grad_fn=<SoftmaxBackward0>)",
    "tf.Tensor([0.1 0.9], shape=(2,), dtype=float32)",
    *("(0.1, 0.9)", "{0.1,0.9}", "c(0.1, 0.9)", "DenseVector([0.1, 0.9])", "(2,[1,0],[0.9,0.1])"),
    "{'spam': 0.9, 'ham': 0.1}",
    {"type": 1, "size": None, "indices": None, "values": [0.1, 0.9]},
    {"type": 0, "size": 2, "indices": [1], "values": [0.9]},
    entries(spam=0.9, ham=0.1),
    [entries(ham=0.1, spam=0.9)],
    repr(entries(spam=0.9, ham=0.1)),
    entries("Name", "Score", spam=0.9, ham=0.1),
    entries("class", "probability", ham=0.1, spam=0.9),
    {"sequence": "buy now", "labels": ["spam", "ham"], "scores": [0.9, 0.1]},
]


@pytest.mark.parametrize("field", ["score", "p"])
@pytest.mark.parametrize(
    "task", [WORDS, {"classes": ["ham", "spam"]}, {"classes": ["ham", "spam"], "multilabel": True}]
)
def test_every_spelling_of_a_vector_gives_one_result_in_every_task(task, field):
    feed = Feed(**task, predictions={"fields": {"probabilities": "p"}})
    events = feed.predictions(*rows(field, *VECTORS))
    assert feed.intake.explain() == []
    assert events.value.tolist() == [[0, 1] if "multilabel" in task else 1] * len(VECTORS)
    if task is WORDS or "multilabel" in task:
        assert events.score.reshape(len(VECTORS), -1)[:, -1].tolist() == [0.9] * len(VECTORS)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("[0.1 ... 0.9]", "shortened"),
        ("tensor([0.1, ..., 0.9])", "shortened"),
        ("[0.1 0.2 0.7]", "a length of 3"),
        ("[0,1 0,9]", "a length of 4"),
        ([[0.1, 0.9], [0.2, 0.8]], "a list is not a number"),
        ("[-2.3  0.9]", "'-2.3' is not a number from 0 to 1"),
        ("log([0.1, 0.9])", "is not a list or a map"),
        ("c(spam = 0.9, ham = 0.1)", "is not a list or a map"),
        ("[0.1 0.9", "is not a list or a map"),
        ("(" * 5000, "is not a list or a map"),
        ("(3,[1],[1.0])", "does not fit the 2 classes"),
        ("(2,[2],[1.0])", "does not fit the 2 classes"),
        ("(2,[1,1],[0.1,0.9])", "does not fit the 2 classes"),
        (entries(spam=0.9) * 2, "names a class twice"),
        (entries(spam=0.5, eggs=0.4), "'eggs' is not in `positive` or `negative`"),
        ({"labels": ["spam", "ham"], "scores": [0.9]}, "'labels' is not in"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_unsound_vector_is_rejected_alone(bad, cause):
    feed = Feed(**WORDS)
    assert feed.predictions(*rows("score", 0.3, bad, "[0.2 0.8]")).score.tolist() == [0.3, 0.8]
    assert feed.rejected == {"bad_score": 1}
    assert cause in feed.intake.explain()[0]


def test_a_ranking_may_hold_only_its_top_classes():
    tops = rows("score", entries(ham=0.9), entries(spam=0.7), {"label": "ham", "score": 0.8})
    assert Feed(**WORDS).predictions(*tops).score.tolist() == [0.1, 0.7, 0.2]
    tops = rows("score", entries(c=0.4), entries(b=0.2, c=0.3), entries(c=0.4, b=0.4))
    assert Feed(classes=ABC).predictions(*tops).value.tolist() == [2, 2, 1]
    events = Feed(classes=ABC, multilabel=True).predictions(*rows("score", entries(c=0.8, a=0.2)))
    assert events.value.tolist() == [[0, 0, 1]]
    np.testing.assert_array_equal(events.score, [[0.2, math.nan, 0.8]])


def test_classes_may_be_called_name_and_score():
    feed = Feed(classes=["name", "score"], multilabel=True)
    assert feed.labels(*rows("label", {"name": 0.9, "score": 0.1})).value.tolist() == [[1, 0]]


def test_lists_of_classes_as_tools_print_them():
    names = ["it's 1 2", "a,b"]
    printed = [repr(names), repr(tuple(names)), repr(set(names)), str(np.array(names)), repr(np.array(names))]
    printed += ["""{"it's 1 2","a,b"}""", """c("it's 1 2", "a,b")""", "{c}", "('c',)", "['none']"]
    feed = Feed(classes=[*names, "c"], multilabel=True)
    flags = feed.labels(*rows("label", *printed, "{t,f,t}", "[1 0 1]", "{c,NULL}", "{c -> 1}")).value.tolist()
    assert flags == [[1, 1, 0]] * 7 + [[0, 0, 1]] * 2 + [[0, 0, 0]] + [[1, 0, 1]] * 2
    assert feed.rejected == {"bad_label": 2}


def test_a_confidence_in_the_negative_class_falls_into_the_bin_of_its_complement():
    hundredths = np.arange(101)
    feed = Feed(predictions=CONFIDENCE)
    events = feed.predictions(*rows("score", *(hundredths / 100).tolist(), prediction=0))
    assert score_bins(events.score).tolist() == score_bins((100 - hundredths) / 100).tolist()
    assert feed.predictions(*rows("score", 0.9, prediction=1)).score.tolist() == [0.9]
    assert feed.predictions(*rows("score", [0.9, 0.1], prediction=0)).score.tolist() == [0.1]


def test_a_confidence_needs_its_class():
    feed = Feed(predictions=CONFIDENCE)
    assert feed.predictions({"id": "a", "score": 0.9}, {"id": "b", "prediction": 0}).ids == ["b"]
    assert feed.rejected == {"bad_prediction": 1}
    assert "`prediction` is missing or empty, and a confidence needs" in feed.intake.explain()[0]


@pytest.mark.parametrize(
    ("config", "other"),
    [
        ({"classes": ABC, "predictions": CONFIDENCE}, "`classes`"),
        ({"predictions": CONFIDENCE | {"fields": {"probabilities": "p"}}}, "fields.probabilities"),
    ],
)
def test_a_confidence_is_refused_where_it_means_nothing(config, other):
    with pytest.raises(ValueError, match=f"predictions.score_is: .*{other}"):
        Config.model_validate(config)


def test_a_table_of_confidences_is_ranked_by_the_positive_class():
    frame = pd.DataFrame(
        {"said": [1, 1, 1, 0, 0], "score": [0.9, 0.7, 0.8, 0.9, 0.8], "label": [1, 1, 0, 1, 0]}
    )
    report = monitor.evaluate(frame, prediction="said", score_is="confidence").to_dict()
    assert [row["roc_auc"] for row in report["curves"]] == [0.5]


@pytest.mark.parametrize("marker", MARKERS)
def test_a_null_marker_in_an_optional_field_is_no_value(marker):
    feed = Feed(predictions={"fields": {"probabilities": "p", "score": "first | score"}})
    events = feed.predictions(
        {"id": 1, "prediction": 1, "score": marker, "p": marker},
        {"id": 2, "prediction": marker, "first": marker, "score": 0.2},
    )
    assert (events.value.tolist(), feed.rejected) == ([1, 0], {})
    feed = Feed(classes=ABC, multilabel=True)
    assert feed.predictions(*rows("prediction", marker, score=[1, 0, 0])).value.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("task", [{}, {"classes": ABC}, {"classes": ABC, "multilabel": True}])
def test_a_null_marker_is_a_missing_label(task):
    feed = Feed(**task)
    assert feed.labels(*rows("label", *MARKERS)) is None
    assert feed.intake.explain()[0].endswith("offset 10: `label` is missing or empty")


def test_a_marker_that_is_a_listed_class_or_a_wanted_value_stays():
    section = {"fields": {"label": "first | label"}, "where": {"region | other": "NULL"}}
    feed = Feed(classes=["none", "NA", "c"], labels=section)
    bodies = rows("first", "None", "NA", "n/a", label="c", region="NULL", other="x")
    assert feed.labels(*bodies).value.tolist() == [0, 1, 2]


def test_only_a_marker_that_cannot_be_a_name_empties_one():
    bodies = [{"id": 1, "score": 1, "model": m, "version": m, "a": m, "b": "b"} for m in MARKERS[:5]]
    events = Feed(name="task", segments=["a | b"]).predictions(*bodies)
    empty = ("task", "", ("b",))
    names = [empty, empty, ("NA", "NA", ("NA",)), ("None", "None", ("None",)), empty]
    assert [events.series_keys[series] for series in events.series] == names


def test_the_booleans_of_databases_are_the_default_classes():
    assert Feed().labels(*rows("label", "t", "f", "TRUE", "F")).value.tolist() == [1, 0, 1, 0]
    assert Feed(positive="f", negative="0").labels(*rows("label", "f")).value.tolist() == [1]
    assert Feed(classes=[0, 1, 2], unknown_classes="reject").labels(*rows("label", "f")) is None
