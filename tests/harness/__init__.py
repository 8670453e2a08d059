"""Real servers for tests, each on loopback and stopped by its own process id."""

from tests.harness import programs
from tests.harness.broker import Broker
from tests.harness.prometheus import Prometheus
from tests.harness.server import free_port, wait_until

__all__ = ["Broker", "Prometheus", "free_port", "programs", "wait_until"]
