from tests.harness.server import free_port, is_listening, wait_until  # noqa: F401  # MOVED
