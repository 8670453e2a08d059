import math
from typing import Any

import numpy as np
import pytest

from monitor.config import Config
from tests.decode.feed import Feed

ABC = ["a", "b", "c"]
NAN = math.nan


def rows(field: str, *values: Any) -> list[dict[str, Any]]:
    return [{"id": number, field: value} for number, value in enumerate(values)]


def multilabel(**config: Any) -> Feed:
    return Feed(**{"classes": ABC, "multilabel": True} | config)


def test_an_unlisted_class_counts_as_other_and_is_told_once(caplog: Any) -> None:
    feed, other = Feed(classes=ABC), Config(classes=ABC).label_space.other
    for _ in range(2):
        assert feed.labels(*rows("label", "b", "new", 7)).value.tolist() == [1, other, other]
    assert feed.predictions(*rows("prediction", "tpyo")).value.tolist() == [other]
    assert not feed.rejected
    assert caplog.messages == [
        "labels: not in `classes`, so counted as __other__: 'new', 7",
        "predictions: not in `classes`, so counted as __other__: 'tpyo'",
    ]


def test_endless_unlisted_classes_do_not_flood_the_log(caplog: Any) -> None:
    feed = Feed(classes=ABC)
    for number in range(50):
        feed.labels(*rows("label", f"new{number}"))
    assert len(caplog.messages) == 13
    assert "further values go unreported" in caplog.messages[-1]


@pytest.mark.parametrize("bad", [None, "", NAN, "NaN", "null", "<NA>", ["a"], {"a": 1}, '["a"]', "x" * 257])
def test_what_cannot_be_a_class_is_not_counted_as_other(bad: Any) -> None:
    feed = Feed(classes=ABC)
    assert feed.labels(*rows("label", bad, "a")).ids == ["1"]
    assert feed.rejected == {"bad_label": 1}


@pytest.mark.parametrize("config", [{}, {"classes": ABC, "unknown_classes": "reject"}])
def test_an_unknown_value_is_rejected_in_a_binary_task_or_on_request(config: Any) -> None:
    feed = Feed(**config)
    assert feed.labels(*rows("label", "new")) is None
    assert feed.rejected == {"bad_label": 1}


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        (["c", " A", "a"], [1, 0, 1]),
        ([], [0, 0, 0]),
        ({}, [0, 0, 0]),
        ('["b"]', [0, 1, 0]),
        (["b", "new"], [0, 1, 0]),
        ({"a": True, "b": False, "new": True}, [1, 0, 0]),
        ({"a": 0, "b": 1, "c": None}, [0, 1, 0]),
        ({"a": "True", "b": 0.2, "c": "0.9"}, [1, 0, 1]),
    ],
)
def test_a_list_or_a_map_gives_a_flag_for_each_class(given: Any, flags: list[int]) -> None:
    feed = multilabel()
    assert feed.labels(*rows("label", given)).value.tolist() == [flags]
    assert feed.predictions(*rows("prediction", given)).value.tolist() == [flags]


@pytest.mark.parametrize(
    "bad",
    [
        *("a", "a,b", "['a'", '["a"', 3),
        *([None], [""], [NAN], [["a"]], [0, 1], [True, False, False, True]),
        *({"a": 2}, {"a": NAN}, {"a": "yes"}, {"a": [1]}, {"a": 1, "A": 0}),
    ],
)
@pytest.mark.parametrize("field", ["label", "prediction"])
def test_a_bad_list_costs_its_neighbours_nothing(field: str, bad: Any) -> None:
    feed = multilabel()
    (events,) = feed.send(f"{field}s", *rows(field, ["a"], bad, ["c"]))
    assert (events.ids, events.value.tolist()) == (["0", "2"], [[1, 0, 0], [0, 0, 1]])
    assert feed.rejected == {f"bad_{field}": 1}
    assert f"offset 11: `{field}`" in feed.intake.explain()[0]


def test_numbered_classes_are_told_from_a_row_of_flags() -> None:
    feed = multilabel(classes=[0, 1, 2])
    assert feed.labels(*rows("label", [0, 1], [0, 1, 1], [2, 1, 0])).value.tolist() == [
        [1, 1, 0],
        [0, 1, 1],
        [1, 1, 1],
    ]
    assert multilabel(classes=[0, 1]).labels(*rows("label", [1, 1])) is None
    assert multilabel(classes=[0, 1]).labels(*rows("label", [1, 0])).value.tolist() == [[1, 1]]


def test_an_unlisted_class_in_a_list_is_told_or_rejected(caplog: Any) -> None:
    multilabel().labels(*rows("label", ["a", "new"]))
    assert caplog.messages == ["labels: not in `classes`, so ignored: 'new'"]
    feed = multilabel(unknown_classes="reject")
    assert feed.labels(*rows("label", ["a", "new"], {"new": False}, ["a"])).ids == ["2"]
    assert "'new' is not among the classes" in feed.intake.explain()[0]


@pytest.mark.parametrize("field", ["prediction", "score", "p"])
def test_each_class_has_its_own_threshold(field: str) -> None:
    feed = multilabel(threshold={"A": 0.9}, predictions={"fields": {"probabilities": "p"}})
    events = feed.predictions(*rows(field, {"a": 0.8, "b": 0.5}, {"a": 0.9, "c": 0.4}))
    assert events.value.tolist() == [[0, 1, 0], [1, 0, 0]]
    np.testing.assert_array_equal(events.score, [[0.8, 0.5, NAN], [0.9, NAN, 0.4]])
    assert feed.labels(*rows("label", {"a": 0.8})).value.tolist() == [[1, 0, 0]]


def test_served_classes_win_and_keep_the_probabilities_as_scores() -> None:
    feed = multilabel(predictions={"fields": {"probabilities": "p"}})
    events = feed.predictions(
        {"id": "a", "prediction": [], "p": [0.9, 0.1, 0.2]},
        {"id": "b", "prediction": ["b"], "score": 0.7},
        {"id": "c", "prediction": ["b"], "p": [0.9]},
    )
    assert events.value.tolist() == [[0, 0, 0], [0, 1, 0], [0, 1, 0]]
    np.testing.assert_array_equal(events.score, [[0.9, 0.1, 0.2], [NAN] * 3, [NAN] * 3])
    assert (feed.rejected, list(feed.intake.warnings)) == ({}, ["bad_scores"])


def test_a_constant_label_is_that_one_class() -> None:
    assert multilabel(labels={"value": "b"}).labels({"id": 1}, {"id": 2}).value.tolist() == [[0, 1, 0]] * 2


def test_an_item_may_be_a_list_of_one_class() -> None:
    feed = multilabel(labels={"items": "all", "fields": {"label": "item:"}})
    assert feed.labels({"id": 1, "all": [["b"], []]}).value.tolist() == [[0, 1, 0], [0, 0, 0]]
