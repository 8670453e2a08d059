"""Ids of several parts."""

import pytest

from monitor.config import Config, load_config
from monitor.engine.checkpoint.fingerprint import fingerprint_of
from monitor.errors import InputError
from tests.decode.feed import Feed

PARTS = {"fields": {"id": ["a", "b"]}}


def label_ids(*pairs, **keys):
    feed = Feed(predictions=PARTS, labels=PARTS | keys)
    return list(feed.labels(*({"a": a, "b": b, "label": 1} for a, b in pairs)).ids)


def test_each_part_is_in_its_normal_form():
    assert label_ids((101, "x"), ("101.0", '="x"')) == ["101|x"] * 2


def test_parts_cannot_run_into_each_other():
    pairs = [("a", "bc"), ("ab", "c"), ("a|b", "c"), ("a", "b|c"), ("a\\", "b|c"), ("a|b\\", "c")]
    assert len(set(label_ids(*pairs))) == len(pairs)


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ("2025-03-14 00:00:00", "2025-03-14"),
        ("2025-03-14T00:00:00.000Z", "2025-03-14"),
        ("2025/3/14", "2025-03-14"),
        ("14-Mar-2025", "2025-03-14"),
        ("2025-03-14 10:00:00+01:00", "2025-03-14T09:00:00Z"),
        ("2025-03-14 00:00:00.000120", "2025-03-14T00:00:00.00012Z"),
        ("2025-03-14-retry", "2025-03-14-retry"),
        ("2025-13-14", "2025-13-14"),
        ("14/03/2025", "14/03/2025"),
        (20250314, "20250314"),
    ],
)
def test_a_date_has_one_spelling(written, normal):
    assert label_ids(("c", written)) == [f"c|{normal}"]


def test_the_order_of_dates_on_one_side_serves_both():
    feed = Feed(predictions=PARTS, labels=PARTS | {"date_order": "day_first"})
    body = {"a": "c", "b": "01/02/2025", "label": 1, "score": 1}
    assert feed.predictions(body).ids == feed.labels(body).ids == ["c|2025-02-01"]


@pytest.mark.parametrize(
    ("part", "cause"),
    [(None, "`b` is missing"), ("NULL", "`b` is missing"), ([1], "`b`: a list"), ("1.2E+12", "lost digits")],
)
def test_an_id_with_a_bad_part_is_bad(part, cause):
    feed = Feed(predictions=PARTS, labels=PARTS)
    assert feed.labels({"a": "c", "b": part, "label": 1}) is None
    assert feed.rejected == {"bad_id": 1}
    assert cause in feed.intake.explain()[0]


@pytest.mark.parametrize(
    ("paths", "ids"),
    [
        (["a", "b"], ["r|2025-03-14", "r|2025-03-14#1"]),
        (["a", "item:sku"], ["r|x", "r|y"]),
        (["item:sku", "a"], ["x|r", "y|r"]),
    ],
)
def test_a_position_follows_only_an_id_with_no_part_from_the_item(paths, ids):
    feed = Feed(predictions={"items": "all", "fields": {"id": paths, "score": "item:p"}}, labels=PARTS)
    message = {"a": "r", "b": "2025/03/14", "all": [{"sku": "x", "p": 1}, {"sku": "y", "p": 0}]}
    assert feed.predictions(message).ids == ids


def test_a_single_path_is_stored_as_it_always_was():
    for written in ("ref", ["ref"]):
        config = Config.model_validate({"predictions": {"fields": {"id": written}}})
        assert fingerprint_of(config)["predictions.fields.id"] == "ref"


@pytest.mark.parametrize(
    ("paths", "cause"), [([], "list from 1 to 8"), (["a", "a"], "a path is listed twice")]
)
def test_a_bad_list_is_refused(paths, cause):
    with pytest.raises(InputError, match=f"labels.fields.id: {cause}"):
        load_config({"labels": {"fields": {"id": paths}}}, environ={})


def test_both_sides_list_equally_many_paths():
    with pytest.raises(InputError, match=r"labels\[1\].fields.id: it lists 1 and .* lists 2"):
        load_config({"predictions": PARTS, "labels": [PARTS, {"topic": "refunds"}]}, environ={})
