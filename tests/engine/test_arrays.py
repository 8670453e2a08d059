"""The fast array operations equal their plain forms."""

from collections import Counter

import numpy as np
import pytest

from monitor.engine.arrays import net, sort_order
from monitor.scores import EDGES, score_bins


@pytest.mark.parametrize("size", [500, 3000])
@pytest.mark.parametrize("bits", [3, 20, 40, 62])
def test_net_sums_equal_rows_whether_or_not_they_fit_one_integer(bits, size):
    rng = np.random.default_rng(bits)
    first, second = (rng.choice(rng.integers(-(2**bits), 2**bits, 9), size) for _ in range(2))
    counts, expected = rng.integers(-2, 3, size), Counter()
    for count, *row in zip(counts, first, second, strict=True):
        expected[tuple(row)] += count
    found = [((a, b), count) for count, a, b in zip(*net(counts, first, second), strict=True)]
    assert found == sorted((row, count) for row, count in expected.items() if count)


@pytest.mark.parametrize("bits", [5, 50, 63])
def test_sort_order_sorts_keys_that_differ_only_in_their_last_bits(bits):
    rng = np.random.default_rng(bits)
    keys = rng.choice(rng.integers(-(2**bits), 2**bits, 50), 2000) ^ rng.integers(0, 8, 2000)
    order = sort_order(keys)
    assert (keys[order].tolist(), sorted(order)) == (sorted(keys), list(range(2000)))


def test_score_bins_are_exact_on_both_sides_of_every_edge():
    near = np.concatenate([EDGES, np.nextafter(EDGES, 0), np.nextafter(EDGES, 1), np.linspace(0, 1, 20_001)])
    assert score_bins(near).tolist() == (near[:, None] >= EDGES).sum(axis=1).tolist()
    assert score_bins(np.array([np.nan])).tolist() == [0]


@pytest.mark.parametrize(
    ("counts", "keys", "expected"),
    [
        ([1, -2, 3], [4, 5, 6], [[1, -2, 3], [4, 5, 6]]),
        ([1, 0, 3], [4, 5, 6], [[1, 3], [4, 6]]),
        ([1, 2, 3], [4, 4, 6], [[3, 3], [4, 6]]),
    ],
)
@pytest.mark.parametrize("padding", [0, 2000], ids=["few rows", "enough rows to pack"])
def test_net_of_rows_that_are_already_in_order(counts, keys, expected, padding):
    more = [[1] * padding, list(range(10, 10 + padding))]
    netted = net(np.array(counts + more[0]), np.array(keys + more[1]))
    assert [column.tolist() for column in netted] == [expected[0] + more[0], expected[1] + more[1]]
