import pytest

from tests.faults.rig import Hooked


@pytest.fixture
def monitor(tmp_path, broker, topics):
    """Not started yet, so that a test can add to its config."""
    config = {
        "kafka": {"bootstrap_servers": broker.address},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1]},
    }
    service = Hooked(tmp_path / "monitor", config)
    yield service
    service.stop()
