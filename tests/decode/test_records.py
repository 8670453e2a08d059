import json
import random
from typing import Any

import pytest

from monitor.decode import Intake
from monitor.decode.values import MAX_RECORD_BYTES
from monitor.events import Reason, Skip, Stream
from tests.decode.feed import NOW, Feed

GOOD = {"id": "good", "label": 1}


def test_a_tombstone_is_skipped_and_places_stay_right() -> None:
    feed = Feed()
    events = feed.predictions(None, b"{", {"id": "a", "score": 1})
    assert events.place.tolist() == [1 << 58 | 3 << 44 | 12]
    assert feed.intake.skipped == {(Stream.PREDICTIONS, Skip.TOMBSTONE): 1}
    assert feed.intake.read == {Stream.PREDICTIONS: 2}
    assert "offset 11" in feed.intake.explain()[0]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        pytest.param(b"", "malformed", id="empty"),
        pytest.param(b'["secret"]', "malformed", id="list"),
        pytest.param(b'{"id": "secret\xff"}', "malformed", id="not-utf8"),
        pytest.param(b'{"id": "secret', "malformed", id="cut"),
        pytest.param(b'{"x":' + b"[" * 200_000 + b"]" * 200_000 + b"}", "too_large", id="deep"),
        pytest.param(b'{"id": 1, "label": 1}' + b" " * MAX_RECORD_BYTES, "too_large", id="long"),
    ],
)
def test_a_broken_record_costs_only_itself(
    body: bytes, reason: str, caplog: pytest.LogCaptureFixture
) -> None:
    feed = Feed()
    assert feed.labels(GOOD, body, GOOD).ids == ["good", "good"]
    assert feed.rejected == {reason: 1}
    assert "offset 11" in caplog.text
    assert "secret" not in caplog.text


TWO_DOCUMENTS = b'{"id": "x", "label": 1}\n{"id": "y", "label": 1}'


@pytest.mark.parametrize(
    "halves",
    [
        (b'{"id": "z", "label": 1, "more": {}', b"{}}"),
        (b'{"id": "z", "label": 1, "more": [{}', b"{}]}"),
        (b'{"id": "z", "label": 1, "more": [{},', b"{}]}"),
        (b'{"id": "z", "label": 1, "more": "}', b'{"}'),
        (b'{"label": 1, "id": "}', b'{"}'),
        (b'{"id": "z", "label": 1, "}', b'{": 1}'),
    ],
)
def test_records_are_never_read_across_their_edges(halves: tuple[bytes, bytes]) -> None:
    feed = Feed()
    assert feed.labels(GOOD, *halves, TWO_DOCUMENTS, GOOD).ids == ["good", "good"]
    assert feed.rejected == {"malformed": 3}


def test_a_record_reads_the_same_whatever_its_neighbours_are() -> None:
    choose = random.Random(5).choice
    odd = [
        None,
        b"",
        b"{",
        b"{}",
        b"{}{}",
        TWO_DOCUMENTS,
        b' {"id": "s", "label": 0} ',
        b'{\n"id": 7,\n"label": 1}',
    ]
    for _ in range(40):
        bodies = [choose([{"id": f"a{n}", "label": n % 2}] * 30 + odd) for n in range(12)]
        together, apart = Feed(), Feed()
        alone = [events for body in bodies if (events := apart.labels(body))]
        events = together.labels(*bodies)
        assert list(zip(events.ids, events.value, strict=True)) == [
            (one.ids[0], one.value[0]) for one in alone
        ]
        assert together.rejected == apart.rejected


def test_nan_in_an_unrelated_field_loses_nothing() -> None:
    assert Feed().labels(GOOD | {"features": [float("nan"), float("-inf")]}).ids == ["good"]


@pytest.mark.parametrize(
    "body",
    [
        {"out": {"data": [0.2, 0.8]}},
        {"out.data.1": 0.8},
        {"out.data": [0.2, 0.8]},
        {"out": {"data.1": 0.8}},
        {"out": '{"data": [NaN, 0.8]}'},
    ],
)
def test_paths_go_through_lists_dotted_keys_and_json_text(body: dict[str, Any]) -> None:
    feed = Feed(predictions={"fields": {"score": "out.data.1"}})
    assert feed.predictions(body | {"id": 1}).score.tolist() == [0.8]
    assert feed.predictions({"id": 2, "out": {"data": "ab"}}, body | {"id": 1}).ids == ["1"]


def test_a_field_name_may_hold_a_quote() -> None:
    assert Feed(labels={"fields": {"label": 'a"b'}}).labels({"id": 1, 'a"b': 0}).value.tolist() == [0]


def test_keys_and_headers_are_fields() -> None:
    feed = Feed(predictions={"fields": {"id": "key:", "model": "header:ce.model"}})
    assert (feed.decoder.needs_keys, feed.decoder.needs_headers) == (True, True)
    assert (Feed().decoder.needs_keys, Feed().decoder.needs_headers) == (False, False)
    events = feed.predictions(
        None, {"score": 1}, {"score": 1}, keys=[b"x", b"k", None], headers=[[], [("ce.model", b"m")], []]
    )
    assert (events.ids, events.series_keys[0].model) == (["k"], "m")


def test_where_tells_streams_on_one_topic_apart() -> None:
    feed = Feed(
        predictions={"topic": "all", "where": {"type": "p"}},
        labels={"topic": "all", "where": {"type": ["l", "fix"]}},
    )
    bodies = [{"type": "p", "id": 1, "score": 1}, {"type": "fix", "id": 2, "label": 0}, {"type": "other"}]
    assert [events.ids for events in feed.send("all", *bodies)] == [["1"], ["2"]]
    assert feed.intake.read == {Stream.PREDICTIONS: 1, Stream.LABELS: 1}
    assert feed.intake.skipped[Stream.LABELS, Skip.FILTERED] == 2
    assert not feed.rejected


def test_a_record_may_hold_both_sides() -> None:
    feed = Feed(predictions={"topic": "all", "fields": {"time": "at"}}, labels={"topic": "all"})
    predictions, labels = feed.send("all", {"score": 1, "label": 1, "at": NOW - 5}, {"score": 1})
    assert len(set(predictions.ids)) == 2
    assert (labels.ids, labels.time.tolist()) == (predictions.ids[:1], [NOW - 5])
    assert (feed.rejected, feed.intake.skipped["labels", "unlabelled"]) == ({}, 1)


def test_warnings_come_at_a_bounded_rate(caplog: pytest.LogCaptureFixture) -> None:
    intake = Intake(monotonic=map(float, range(25)).__next__)
    for _ in range(25):
        intake.reject(Stream.LABELS, Reason.LATE, 2, "here", "why")
    assert len(caplog.records) == 3
    assert intake.explain() == ["labels: 50 rejected as late, first at here: why"]


ODD_VALUES = [
    *(b"null", b"true", b"NaN", b"-Infinity", b"1e999", b"1e99999999999999999999", b"-0.0", b"0.5", b"1"),
    *(b"9" * 30, b"9" * 5000, b"-9223372036854775808", b"1.5e300", b"[]", b"[[1]]", b'{"0": {}}', b'""'),
    *(b'"\\udca0"', b'"\\u0000"', b'"\\u00b2"', b'"2023-13-45"', b'"9999-12-31T23:59:59-23:00"', b'"1e99"'),
    *(b'"{\\"x\\": ["', b'"31/31/2023"', b'"11111.1.1"', b'"%s"' % (b"1" * 5000)),
]


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_records_raise_nothing_and_cost_no_neighbour(seed: int) -> None:
    rng = random.Random(seed)
    feed = Feed(predictions={"topic": "all"}, labels={"topic": "all"}, segments=["user.x.0"])
    good = {"id": "good", "timestamp": NOW, "score": 0.75, "prediction": 0, "label": 1, "model": "m"}
    names = [*good, "version", "user"]

    def damaged() -> bytes:
        values = {name: json.dumps(value).encode() for name, value in good.items()}
        values |= {name: rng.choice(ODD_VALUES) for name in rng.sample(names, rng.randint(1, 2))}
        body = bytearray(b"{%s}" % b",".join(b'"%s":%s' % (k.encode(), v) for k, v in values.items()))
        if rng.random() < 0.3:
            body[rng.randrange(len(body))] = rng.randrange(256)
        return bytes(body)

    for _ in range(300):
        feed.send("all", damaged())
        predictions, labels = feed.send("all", good, *(damaged() for _ in range(rng.randint(1, 3))))
        assert (predictions.ids[0], predictions.time[0], predictions.score[0]) == ("good", NOW, 0.75)
        assert predictions.series_keys[predictions.series[0]] == ("m", "", ("",))
        assert (labels.ids[0], predictions.value[0], labels.value[0]) == ("good", 0, 1)
        texts = [*predictions.ids, *(key.model for key in predictions.series_keys), *feed.intake.explain()]
        "".join(texts).encode()
