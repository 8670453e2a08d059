import numpy as np
import pytest

from monitor.engine.join.runs import RowTable, open_run, write_run


@pytest.mark.parametrize("searchable", [True, False])
def test_a_written_run_finds_its_keys_and_no_others(tmp_path, searchable):
    keys = np.sort(np.random.default_rng(1).integers(-(2**63), 2**63, 2000))
    table, path = RowTable(keys[::2].copy(), np.arange(1000)), tmp_path / "0.run"
    write_run(path, [table.slice(0, 400), table.slice(400, 1000)], 1000, searchable=searchable)
    found = open_run(path, table.body.dtype, 1000, 0).find(keys)
    assert (found.keys.tolist(), found.body.tolist()) == (table.keys.tolist(), table.body.tolist())
