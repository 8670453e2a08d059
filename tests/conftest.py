import gc
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import pytest

from tests.driver import Driver
from tests.harness import Broker, programs

pytest.register_assert_rewrite("tests.flink.comparison")

# A test that uses one of these, even through another fixture, is a system test.
_SERVER_FIXTURES = {"broker", "secured", "prometheus", "alertmanager", "browser"}

# These mostly wait, the first longest. Begun last, one would keep a worker busy after all the others.
_LONG_FILES = (
    "service/test_paging.py",
    "flink/test_smoke.py",
    "manual/test_pages.py",
    "faults/test_process.py",
    "faults/test_fleet.py",
    "sources/test_kafka_contract.py",
    "faults/test_kafka.py",
    "engine/test_against_oracle.py",
    "service/test_service.py",
    "sources/test_kafka_security.py",
    "deploy/test_dockerfile.py",
    "deploy/test_dashboards.py",
    "rules/test_rules.py",
    "service/test_pieces.py",
    "page/test_live_page.py",
    "engine/test_alerts_on_late_labels.py",
    "engine/test_alerts.py",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection imports stays for good, so the garbage collector need not search it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if _SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.system)
    ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(_LONG_FILES)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


@pytest.hookimpl(tryfirst=True)  # before any fixture starts a server
def pytest_runtest_setup(item):
    is_marked = any(map(item.get_closest_marker, ("system", "flink", "kubernetes")))
    programs.quick_test = None if is_marked else item.name


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    """Shared by all tests. A test that stops or freezes a broker starts its own."""
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> str:
    """Each value of `kafka.client`, set in the environment. Only the clients' contract suite uses it."""
    monkeypatch.setenv("MONITOR_KAFKA__CLIENT", request.param)
    return request.param


@pytest.fixture
def topics(broker: Broker) -> tuple[str, str]:
    """New, empty topics for predictions and labels, of 3 and 2 partitions."""
    suffix = uuid4().hex[:8]
    predictions, labels = f"predictions-{suffix}", f"labels-{suffix}"
    broker.create_topic(predictions, 3)
    broker.create_topic(labels, 2)
    return predictions, labels


@pytest.fixture
def drive(tmp_path):
    """Makes an engine, on a state folder of its own, from config keys."""
    drivers = []

    def make(**config):
        drivers.append(Driver(tmp_path / f"state-{len(drivers)}", **config))
        return drivers[-1]

    yield make
    for driver in drivers:
        driver.close()
