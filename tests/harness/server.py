"""What every server needs: a port, a child process with a log file, and a way to wait for it."""

import os
import random
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar
from urllib.request import ProxyHandler, build_opener

T = TypeVar("T")

# A port may go unused for a while, as when its server is down. So that nothing else takes it, these lie below
# the ports that the kernel hands out, and each of pytest's workers has its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = list(range(20_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))))
random.Random().shuffle(_ports)

http = build_opener(ProxyHandler({}))  # never through a proxy that the environment names


def free_port() -> int:
    """A loopback port that is free now, and never the same one twice."""
    while True:
        port = _ports.pop()
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(fn: Callable[[], T | None], timeout: float = 60, what: str = "a condition") -> T:
    """Call `fn` until it returns something truthy. An OSError, such as a refused connection, is a no."""
    began = time.monotonic()
    while True:
        try:
            if value := fn():
                return value
            last = repr(value)
        except OSError as error:
            last = repr(error)
        if (waited := time.monotonic() - began) > timeout:
            raise AssertionError(f"waited {timeout:g} s for {what}; last saw {last}")
        time.sleep(min(max(0.05, waited / 50), 0.25))  # asking costs CPU; benchmarks time it, so err by 2%


class Server(ABC):
    """Keeps its files in `directory`. As a context manager, it starts and stops."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.log = directory / "server.log"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process, "the server is not running"
        return self._process.pid

    @abstractmethod
    def start(self) -> None:
        """Return once the server is ready."""

    def stop(self) -> None:
        """Kill it: a clean shutdown takes seconds, and what it wrote outlives it anyway."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        """Leave its connections open and unanswered."""
        self._signal(signal.SIGSTOP)
        assert self._process
        # On a busy machine, its threads run on for a moment.
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def wait(self) -> int:
        assert self._process, "the server is not running"
        return self._process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _signal(self, number: signal.Signals) -> None:
        assert self._process, "the server is not running"
        self._process.send_signal(number)

    def _launch(self, command: Sequence[str], ready: Callable[[], object]) -> None:
        assert not self._process, "the server is already running"
        with self.log.open("wb") as log:
            process = self._process = subprocess.Popen(command, stdout=log, stderr=log)
        name = type(self).__name__
        try:
            wait_until(lambda: process.poll() is not None or ready(), 120, f"{name} to start; see {self.log}")
            assert process.poll() is None, f"{name} exited:\n{self.log.read_text()[-4000:]}"
        except BaseException:
            self.stop()
            raise
