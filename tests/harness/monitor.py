"""The product, run as its users run it."""

import json
import signal
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tests import oracle
from tests.driver import values_of
from tests.harness.server import Server, free_port, http, wait_until


class Monitor(Server):
    """`monitor run` with this config, or `monitor demo` with none."""

    def __init__(self, directory: Path, config: dict[str, Any] | None = None) -> None:
        super().__init__(directory)
        self.address = f"127.0.0.1:{free_port()}"
        self.config = config
        self.config_file, self.state = directory / "monitor.yaml", directory / "state"

    def command(self, *flags: str) -> list[str]:
        job = ["demo"]
        if self.config is not None:
            self.config_file.write_text(json.dumps(self.config))
            job = ["run", "--config", str(self.config_file), "--state-dir", str(self.state)]
        return [sys.executable, "-m", "monitor", *job, "--listen", self.address, *flags]

    def start(self, *flags: str) -> None:
        self._launch(self.command(*flags), lambda: self.get("/-/ready"))

    def terminate(self) -> int:
        """Send SIGTERM, and give the exit status."""
        assert self._process, "the monitor is not running"
        self._signal(signal.SIGTERM)
        status = self._process.wait(timeout=30)
        self._process = None
        return status

    def reload(self) -> None:
        self.command()  # writes the config
        self._signal(signal.SIGHUP)

    def get(self, path: str, timeout: float = 10) -> str:
        with http.open(f"http://{self.address}{path}", timeout=timeout) as response:
            return str(response.read().decode())

    def report(self, task: str | None = None, period: tuple[int, int] | None = None) -> Any:
        query: dict[str, object] = {"task": task} if task else {}
        if period:
            query["from"], query["to"] = period
        return json.loads(self.get(f"/api/v1/report?{urlencode(query)}".removesuffix("?")))

    def period_counts(self, start: int, stop: int, task: str | None = None) -> dict[tuple[str, ...], int]:
        counts = oracle.reported_counts(self.report(task, (start, stop)))
        return {key: count for key, count in counts.items() if key[2] == "period"}

    def values(self, name: str, **labels: str) -> list[float]:
        return list(values_of(self.get("/metrics"), name, **labels))

    def wait_for(self, name: str, expected: list[float], timeout: float = 60, **labels: str) -> None:
        try:
            wait_until(lambda: self.values(name, **labels) == expected, timeout, f"{name} to be {expected}")
        except AssertionError as error:
            error.add_note(f"it is {self.values(name, **labels)}; the log:\n{self.log.read_text()}")
            raise

    def wait_for_checkpoint(self, after: float, **labels: str) -> None:
        wait_until(
            lambda: self.values("checkpoint_timestamp_seconds", **labels) > [after], 90, "a checkpoint"
        )
