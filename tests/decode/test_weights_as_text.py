"""A record's weight of "2.400" is 2.4, unless its stream gives a reason to doubt the point."""

import pytest

from tests.decode.feed import Feed


def read(*batches, score=1):
    feed, weights = Feed(predictions={"fields": {"weight": "w"}}), []
    for batch in batches:
        events = feed.predictions(*({"id": n, "score": score, "w": w} for n, w in enumerate(batch)))
        weights += events.weight.tolist() if events else []
    return weights, feed


@pytest.mark.parametrize(
    ("batches", "score", "weights"),
    [
        ([["2.400", "600.000"]], 1, [2.4, 600]),  # as from a column with three decimals
        ([["600", "0.5"], ["2.400"]], 1, [600, 0.5, 2.4]),
        ([["600", "2.400"]], "0.7", [600, 2.4]),
        ([["2,5", 2.4, 1.234]], "0,7", [2.5, 2.4, 1.234]),
    ],
)
def test_a_point_is_a_decimal_point(batches, score, weights):
    found, feed = read(*batches, score=score)
    assert (found, feed.rejected) == (weights, {})


@pytest.mark.parametrize(
    ("batches", "score", "weights"),
    [
        ([["2.400", "600"]], 1, [600]),
        ([["600"], ["2.400", 2.4]], 1, [600, 2.4]),
        ([["2,5"], ["2.400", "7"]], 1, [2.5, 7]),
        ([["2.400", 3]], "0,7", [3]),
    ],
)
def test_a_point_that_may_separate_thousands_costs_only_its_record(batches, score, weights):
    found, feed = read(*batches, score=score)
    assert (found, feed.rejected) == (weights, {"bad_weight": 1})
    assert "`w`: '2.400' could have a decimal point or a thousands separator" in feed.intake.explain()[0]
