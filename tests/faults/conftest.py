from contextlib import closing

import pytest

from tests.faults.rig import Rig


@pytest.fixture
def idle_rig(broker, topics, tmp_path):
    with closing(Rig(broker, topics, tmp_path)) as rig:
        yield rig


@pytest.fixture
def rig(idle_rig):
    idle_rig.monitor.start()
    idle_rig.begin()
    return idle_rig
