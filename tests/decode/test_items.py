"""Messages that hold many predictions or labels."""

import json
import random

import pytest

from monitor.events import Skip, Stream
from tests.decode.feed import NOW, Feed
from tests.decode.test_records import ODD_VALUES


def listing(*, where=None, **fields):
    return Feed(predictions={"items": "out", "fields": fields, "where": where or {}})


@pytest.mark.parametrize(
    "out",
    [
        [0.2, 0.9],
        [[0.2], [0.9]],
        [{"double": 0.2}, {"N": "0.9"}],
        "[0.2, 0.9]",
        "0.2\r\n0.9\r\n",
        "[0.2]\n[0.9]",
        {"shape": [2], "data": [0.2, 0.9]},
        {"shape": [2, 1], "data": [[0.2], [0.9]]},
        {"shape": [2, 1], "values": [0.2, 0.9]},
    ],
)
def test_each_form_of_list_gives_the_same_items(out):
    events = listing(score="item:").predictions({"id": 7, "model": "m", "out": out})
    assert (events.ids, events.score.tolist(), events.value.tolist()) == (["7", "7#1"], [0.2, 0.9], [0, 1])
    assert (events.time.tolist(), events.series_keys) == ([NOW, NOW], [("m", "", ())])


@pytest.mark.parametrize(
    "out", [[[0.8, 0.2], [0.1, 0.9]], "0.8,0.2\n0.1,0.9", {"shape": [2, 2], "data": [0.8, 0.2, 0.1, 0.9]}]
)
def test_items_may_be_probability_lists(out):
    assert listing(probabilities="item:").predictions({"id": 1, "out": out}).score.tolist() == [0.2, 0.9]


def test_fields_come_from_the_item_or_the_message():
    feed = listing(id="item:id | id", score="item:p", model="item:by | model", time="item:at | timestamp")
    out = [{"p": 0.1, "id": "own", "by": "shadow", "at": NOW - 9}, {"p": 0.6}]
    events = feed.predictions({"id": "m", "model": "main", "timestamp": NOW - 5, "out": out})
    assert (events.ids, events.time.tolist()) == (["own", "m#1"], [NOW - 9, NOW - 5])
    assert [events.series_keys[n].model for n in events.series] == ["shadow", "main"]


def test_a_label_names_the_first_item_with_or_without_its_position():
    labels = [{"id": id_, "label": 1} for id_ in ("a", "a#0", "a#1", "a#10")]
    assert listing(score="item:").labels(*labels).ids == ["a", "a", "a#1", "a#10"]
    assert Feed().labels(*labels).ids == ["a", "a#0", "a#1", "a#10"]


def test_a_bad_or_filtered_item_costs_only_itself_and_keeps_its_position():
    feed = listing(score="item:p", where={"item:env": "prod"})
    out = [{"env": "test", "p": 1}, {"env": "prod", "p": 7}, {"env": "prod", "p": 1}]
    assert feed.predictions({"id": "a", "out": out}).ids == ["a#2"]
    assert (feed.rejected, feed.intake.read) == ({"bad_score": 1}, {Stream.PREDICTIONS: 2})
    assert feed.intake.skipped == {(Stream.PREDICTIONS, Skip.FILTERED): 1}
    assert "offset 10, item 1: `item:p`: 7" in feed.intake.explain()[0]
    lines = listing(score="item:").predictions({"id": "a", "out": '1\n\n"\n0,8\n1'})
    assert (lines.ids, lines.unanswered.tolist()) == (["a", "a#1", "a#2", "a#4"], [False, True, True, False])


@pytest.mark.parametrize(
    ("out", "rejected"),
    [
        ([], {}),
        (None, {"malformed": 1}),
        ("[\n1,\n1", {"malformed": 1}),
        ({"shape": [2, 2], "data": [1, 0, 1]}, {"malformed": 1}),
        ({"shape": [2, 2], "data": [1, 0]}, {"malformed": 1}),
        ({"shape": [10**12, 0], "data": []}, {"too_large": 1}),
        pytest.param([1] * 10_001, {"too_large": 1}, id="long-list"),
        pytest.param("1\n" * 10_001, {"too_large": 1}, id="long-text"),
    ],
)
def test_a_message_without_usable_items_is_rejected_once(out, rejected):
    feed = listing(score="item:")
    events = feed.predictions({"id": "bad", "out": out}, {"id": "good", "out": [1] * 10_000})
    assert (len(events.ids), events.ids[0], feed.rejected) == (10_000, "good", rejected)


def test_a_huge_value_is_not_copied_for_every_item():
    feed = listing(prediction="item:")
    huge = "1" * (2 << 20)
    assert feed.predictions({"id": huge, "score": huge, "timestamp": huge, "out": [1] * 10_000}) is None
    assert feed.rejected == {"bad_id": 10_000}


def test_label_items_may_be_one_hot():
    feed = Feed(classes=["a", "b", "c"], labels={"items": "y", "fields": {"label": "item:"}})
    events = feed.labels({"id": "m", "y": ["b", ["a"], [0, 0, 1.0], [1, 1, 0], [0, 0.9, 0], [0, 1]]})
    assert (events.value.tolist(), feed.rejected) == ([1, 0, 2], {"bad_label": 3})


def test_of_items_with_one_id_the_first_prediction_and_the_last_label_stand():
    feed = Feed(
        predictions={"items": "out", "fields": {"id": "item:0", "score": "item:1", "model": "item:2"}},
        labels={"items": "out", "fields": {"id": "item:0", "label": "item:1"}},
    )
    message = {"out": [["a", 1], ["a", 0], ["b", 1], ["a", 0, "shadow"]]}
    assert feed.predictions(message).value.tolist() == [1, 1, 1, 0]
    assert feed.labels(message).value.tolist() == [0, 0, 1, 0]


def test_items_that_hold_both_sides_need_no_id():
    feed = Feed(
        predictions={"topic": "all", "items": "rows", "fields": {"score": "item:p"}},
        labels={"topic": "all", "items": "rows", "fields": {"label": "item:y"}},
    )
    predictions, labels = feed.send("all", *[{"rows": [{"p": 1}, {"p": 0, "y": 1}]}] * 2)
    assert len(set(predictions.ids)) == 4
    assert labels.ids == predictions.ids[1::2]


@pytest.mark.parametrize("seed", range(6))
def test_fuzzed_items_raise_nothing_and_cost_no_neighbour(seed):
    rng = random.Random(seed)
    shared = {"topic": "all", "items": "absent | out"}
    fields = {"id": "item:id | id", "time": "item:at | timestamp"}
    feed = Feed(
        predictions=shared | {"fields": fields | {"probabilities": "item:p", "model": "item:by | model"}},
        labels=shared | {"fields": fields | {"label": "item:" if seed % 2 else "item:y"}},
        sample=[1, 0.999][seed // 3],
        **({"classes": [0, 1]} if seed % 3 else {}),
    )
    keys = [b"id", b"at", b"by", b"p", b"y", b"0", b"1", b"shape", b"data", b"values"]
    parseable = [value for value in ODD_VALUES if value != b"9" * 5000]

    def odd(depth=0):
        kind = rng.randrange(5 if depth < 3 else 1)
        if kind < 2:
            return rng.choice([*parseable, b"0", b"1", b"2", b"0.5", b'"1,0\\n\\"\\r"'])
        values = [odd(depth + 1) for _ in range(rng.randrange(4))]
        if kind == 2:
            return b"[%s]" % b",".join(values)
        if kind == 3:
            return b"{%s}" % b",".join(b'"%s":%s' % (rng.choice(keys), value) for value in values)
        return json.dumps(odd(depth + 1).decode()).encode()

    good = b'{"id": "good", "at": %d, "by": "m", "p": [0.25, 0.75], "y": 1}' % NOW
    for _ in range(200):
        tensor = b'{"shape": [%s, %s], "data": %s}' % (rng.choice([b"1", b"2", odd()]), odd(2), odd())
        bad = [b'{"id": %s, "model": %s, "out": %s}' % (odd(), odd(), out) for out in (odd(), tensor)]
        mixed = b'{"id": "x", "out": [%s, %s, {"p": %s}, %s, 1]}' % (odd(), good, odd(), odd())
        predictions, labels = feed.send("all", bad[0], mixed, bad[1])
        row = predictions.ids.index("good")
        assert (predictions.value[row], predictions.time[row]) == (1, NOW)
        assert predictions.series_keys[predictions.series[row]].model == "m"
        assert labels.value[labels.ids.index("x#4" if seed % 2 else "good")] == 1
        "".join([*predictions.ids, *labels.ids, *feed.intake.explain()]).encode()


def test_a_wrapped_id_is_read_from_the_key():
    feed = Feed(labels={"fields": {"id": "key:id"}})
    assert feed.labels({"label": 1}, keys=[b'{"id": {"long": 7}}']).ids == ["7"]
