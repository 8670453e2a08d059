import math
from typing import Any

import pytest

from monitor.events import SeriesKey
from tests.decode.feed import Feed


def test_a_class_matches_whatever_its_type_case_or_padding() -> None:
    values = [1, 1.0, "1", True, " True ", 0, 0.0, "0", False, "FALSE"]
    assert Feed().labels(*({"id": "a", "label": v} for v in values)).value.tolist() == [1] * 5 + [0] * 5


def test_unknown_classes_are_named_with_the_setting_to_change() -> None:
    feed = Feed()
    assert feed.labels({"id": "a", "label": "spam"}, {"id": "b", "label": "ham"}) is None
    (line,) = feed.intake.explain()
    for part in ("2 rejected", "'spam', 'ham'", "--positive", "topic labels, partition 3, offset 10"):
        assert part in line


@pytest.mark.parametrize("label", [math.nan, None, "", " ", [1], {}, 2])
def test_an_empty_or_odd_label_is_no_class(label: Any) -> None:
    feed = Feed(classes=["nan", "null", "1"], unknown_classes="reject")
    assert feed.labels({"id": "a", "label": label}, {"id": "b", "label": "null"}).ids == ["b"]
    assert feed.rejected == {"bad_label": 1}


def test_a_served_prediction_wins_and_needs_no_score() -> None:
    events = Feed().predictions(*({"id": "a", "prediction": 1, "score": s} for s in (0.3, None, "")))
    assert events.value.tolist() == [1, 1, 1]
    assert events.score[0] == 0.3
    assert math.isnan(events.score[1])


@pytest.mark.parametrize("threshold", [0.5, 0.29, 0.7])
def test_a_score_at_the_threshold_is_positive(threshold: float) -> None:
    scores = [threshold, str(threshold), math.nextafter(threshold, 0)]
    events = Feed(threshold=threshold).predictions(*({"id": "a", "score": s} for s in scores))
    assert events.value.tolist() == [1, 1, 0]


@pytest.mark.parametrize("score", [math.nan, math.inf, 2.0, -0.1, True, "NaN", "0_1", "180%", [0.5], 10**400])
def test_a_bad_score_costs_a_served_prediction_only_its_score(score: Any) -> None:
    feed = Feed()
    events = feed.predictions({"id": "a", "prediction": 1, "score": score}, {"id": "b", "score": 1})
    assert (events.value.tolist(), math.isnan(events.score[0]), events.unanswered) == ([1, 1], True, None)
    assert (feed.rejected, list(feed.intake.warnings)) == ({}, ["bad_scores"])


def test_multiclass_needs_a_served_prediction() -> None:
    feed = Feed(classes=["a", "b", "c"])
    assert feed.predictions({"id": 1, "score": 0.9}, {"id": 2, "prediction": "C"}).value.tolist() == [2]
    assert feed.rejected == {"bad_prediction": 1}


def test_ids_are_text() -> None:
    feed = Feed()
    ids = [
        b"42",
        b"42.0",
        b'"42"',
        b'"012"',
        b'"42.0"',
        b"9007199254740993.0",
        b"null",
        b'""',
        b"true",
        b"NaN",
    ]
    events = feed.labels(*(b'{"label": 1, "id": %s}' % id_ for id_ in ids))
    assert events.ids == ["42", "42", "42", "012", "42", "9007199254740993"]
    assert feed.rejected == {"bad_id": 4}


def test_series_keep_their_spelling_and_take_defaults() -> None:
    events = Feed(name="spam", segments=["tier"]).predictions(
        b'{"id": 1, "score": 1, "version": 1.10, "tier": true}',
        b'{"id": 2, "score": 1, "version": 1.1, "tier": 1, "model": "m"}',
        b'{"id": 3, "score": 1, "version": 1.10, "tier": NaN}',
        b'{"id": 4, "score": 7, "model": "rejected"}',
    )
    keys = [("spam", "1.10", ("true",)), ("m", "1.1", ("1",)), ("spam", "1.10", ("",))]
    assert [events.series_keys[index] for index in events.series] == keys
    assert len(events.series_keys) == 3


def test_awkward_names_survive_as_valid_text() -> None:
    events = Feed().predictions({"id": "\udca0", "score": 1, "model": "\udca0", "version": 'a"b\n<script>'})
    assert events.ids == ["\\udca0"]
    assert events.series_keys == [SeriesKey("\\udca0", 'a"b\n<script>')]


def test_overlong_names_are_rejected() -> None:
    feed = Feed()
    models = ["m" * 256, "m" * 257, {"a": 1}]
    assert feed.predictions(*({"id": n, "score": 1, "model": m} for n, m in enumerate(models))).ids == ["0"]
    assert feed.rejected == {"bad_series": 2}
    assert len(feed.intake.explain()[0]) < 250


def test_an_accent_matches_whether_or_not_it_is_a_character_of_its_own() -> None:
    feed = Feed(classes=["caf\u00e9", "tea"])
    events = feed.predictions(*({"id": 1, "prediction": n, "model": n} for n in ("caf\u00e9", "cafe\u0301")))
    assert (events.value.tolist(), events.series_keys) == ([0, 0], [SeriesKey("caf\u00e9", "")])
