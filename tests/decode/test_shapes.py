"""Alternatives, constant labels, probabilities and samples."""

import math

import pytest

from monitor.config import Config, load_config
from monitor.engine.checkpoint.fingerprint import accept_edit, fingerprint_of
from monitor.errors import InputError
from monitor.events import Skip, Stream
from tests.decode.feed import Feed

PROBABILITIES = {"fields": {"probabilities": "p"}}


def test_the_first_alternative_that_is_filled_wins():
    feed = Feed(labels={"fields": {"id": "header:id | a.id | id"}})
    bodies = [{"label": 1, "id": "last", "a": {"id": inner}} for inner in ("x", 0, "", None)]
    assert feed.labels(*bodies, headers=[[("id", b"h")], [], [], []]).ids == ["h", "0", "last", "last"]


def test_a_constant_label_ignores_the_label_field_and_tombstones():
    feed = Feed(positive="fraud", negative="ok", labels={"value": "Fraud"})
    events = feed.labels({"id": 1}, None, {"id": 2, "label": "ok"}, {})
    assert (events.ids, events.value.tolist(), feed.rejected) == (["1", "2"], [1, 1], {"bad_id": 1})


@pytest.mark.parametrize("p", [[0.7, 0.3], {"Spam": 0.3, "ham": 0.7}, '[0.7, "0.3"]'])
def test_the_positive_class_probability_is_the_score(p):
    feed = Feed(positive="spam", negative="ham", threshold=0.3, predictions=PROBABILITIES)
    bodies = [{"p": p, "score": 99}, {"p": p, "prediction": "ham"}, {"score": 0.1}]
    events = feed.predictions(*(body | {"id": 1} for body in bodies))
    assert (events.score.tolist(), events.value.tolist()) == ([0.3, 0.3, 0.1], [1, 0, 0])


def test_the_most_probable_class_stands_in_for_a_served_one():
    feed = Feed(classes=["a", "null", "c"], predictions=PROBABILITIES)
    bodies = [
        {"p": [0.1, 0.2, 0.7]},
        {"p": {"c": 0.1, "a": 0.3, "null": 0.6}},
        {"p": {"c": 0.4, "null": 0.4, "a": 0.2}},
        {"p": [0.1, 0.2, 0.7], "prediction": "a"},
        {},
    ]
    assert feed.predictions(*(body | {"id": 1} for body in bodies)).value.tolist() == [2, 1, 1, 0]
    assert feed.rejected == {"bad_prediction": 1}


@pytest.mark.parametrize(
    ("p", "cause"),
    [
        ([0.9], "a length of 1, but there are 2 classes"),
        ([0.1, 0.2, 0.7], "a length of 3"),
        ({"0": 0.1, "1": 0.8, "2": 0.1}, "the key '2' is not in `positive` or `negative`"),
        ({"1": 0.9}, "each of the 2 classes once"),
        ({"0": 0.1, "1": 0.9, "true": 0.2}, "each of the 2 classes once"),
        (0.9, "0.9 is not a list or a map"),
        *(([bad, 0.9], "not a number from 0 to 1") for bad in (-2.3, math.nan, None, True, [0.1])),
    ],
)
def test_unsound_probabilities_are_rejected(p, cause):
    feed = Feed(predictions=PROBABILITIES)
    assert feed.predictions({"id": "bad", "p": p}, {"id": "a", "p": [0, 1]}).ids == ["a"]
    assert feed.rejected == {"bad_score": 1}
    assert cause in feed.intake.explain()[0]


def test_a_sample_keeps_the_same_ids_on_both_streams():
    feed = Feed(sample=0.25)
    kept = feed.predictions(*({"id": n, "score": 1} for n in range(4000)), {"score": 1}).ids
    labels = [{"id": str(n), "label": 1} for n in range(4000)]
    assert feed.labels(*labels).ids == kept
    assert 900 < len(kept) < 1100
    assert feed.intake.skipped == {(stream, Skip.UNSAMPLED): 4000 - len(kept) for stream in Stream}
    assert (feed.intake.read[Stream.LABELS], feed.rejected) == (len(kept), {"bad_id": 1})
    assert set(Feed(sample=0.1).labels(*labels).ids) < set(kept)
    # Stored state relies on the choice, so it must hold across processes and releases.
    assert kept[:5] == ["1", "7", "8", "14", "18"]


def test_editing_the_sample_changes_what_the_state_means():
    with pytest.raises(InputError, match="sample changed"):
        accept_edit(Config(sample=0.5), fingerprint_of(Config()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample: 0", "sample: Input should be greater than 0"),
        ("sample: 10", "sample: Input should be less than or equal to 1"),
        ("labels: {value: fraud}", "labels.value: 'fraud' is not one of the task's classes"),
        ("labels: {value: null}", "labels.value: 'null' is not one of"),
        ("labels: {value: 1, fields: {label: y}}", "set either it or `labels.fields.label`"),
        ("labels: {items: y}", "labels.items: no field is read from the items"),
        ("labels: {items: 'item:y'}", "labels.items: the list is in the message"),
        ("segments: ['item:tier']", "segments: `item:` needs `predictions.items`"),
        ("labels: {fields: {id: 'a |  | b'}}", "labels.fields.id: an alternative is empty"),
        ("predictions: {items: y, fields: {id: 'item:id', probabilities: p}}", "each item has its own"),
        ("positive: null", "negative: set it with `positive`"),
        ("labels:\n  where: {kind: null}", "line 2: a filter needs a value"),
    ],
)
def test_keys_that_do_not_fit_together_are_named(text, message, tmp_path):
    (tmp_path / "monitor.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "monitor.yaml", environ={})
