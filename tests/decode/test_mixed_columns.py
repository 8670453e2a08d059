"""A column is read at once, and an odd value in it alone. Both must give what each value gives by itself."""

import random

import pytest

from monitor.decode.ids import id_text, read_ids
from monitor.decode.times import TimeReader
from monitor.decode.values import Number

UUID = "abcdef12-0000-4000-8000-00000000ffff"
JUNK = [None, True, "", "x", "\\N", " null ", [1], {"a": 1}]
IDS = [*JUNK, "é", "a\0b", "\udca0", 7, 10**30, Number("42.0"), "101.0", UUID, UUID.upper(), "x" * 2000]
TIMES = [
    *JUNK,
    1704067200,
    1704067200000,
    10**25,
    Number("1704067200.5"),
    "2024-01-01T00:00:00Z",
    "01/02/2024",
]


@pytest.mark.parametrize("seed", range(3))
def test_neighbours_change_no_id_and_no_time(seed):
    rng = random.Random(seed)
    for _ in range(50):
        ids, times = rng.choices(IDS, k=rng.randrange(6)), rng.choices(TIMES, k=rng.randrange(1, 6))
        assert read_ids(ids) == list(map(id_text, ids))
        alone = [[part.item() for part in TimeReader("day_first").read([time])] for time in times]
        assert list(map(list, zip(*TimeReader("day_first").read(times), strict=True))) == alone
