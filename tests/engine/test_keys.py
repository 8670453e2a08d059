import numpy as np
import pytest

from monitor.engine.counts import keys


@pytest.mark.parametrize("kind", [0, 7, 8, 9, 63])
def test_every_part_of_a_key_reads_back(kind):
    series, predicted, truth, score_bin = (np.array([0, 1, most]) for most in (2**22 - 1, 1023, 1023, 255))
    key = keys.with_place(keys.pack(kind, series, predicted, truth, score_bin), np.array([0, -8, 7]))
    assert keys.kind(key).tolist() == [kind] * 3
    assert keys.of_kind(key, kind).all() and not keys.of_kind(key, kind ^ 8).any()
    assert keys.kind(keys.with_kind(key, 63 - kind)).tolist() == [63 - kind] * 3
    assert keys.place(key).tolist() == [0, -8, 7]
    parts = (keys.series, keys.predicted, keys.truth, keys.score_bin)
    assert np.array_equal([part(key) for part in parts], [series, predicted, truth, score_bin])
