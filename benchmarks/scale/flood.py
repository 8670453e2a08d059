"""What a flood of web requests costs the process, and how much it slows the reading of a backlog."""

import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event

from benchmarks.measure import cpu_seconds
from benchmarks.service import Traffic, check_client_kept, monitor_of, outcomes
from monitor.addresses import parse_address
from tests.harness import Broker, wait_until
from tests.harness.monitor import Monitor

PAIRS, CLIENTS, IDLE_SECONDS = 3_000_000, 100, 10
REQUESTS = [
    *(b"GET %s HTTP/1.1\r\nHost: x\r\n\r\n" % path for path in (b"/", b"/metrics", b"/api/v1/report", b"/x")),
    b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\na\r\n" * 5000,
]


def main(scratch: Path, size: float = 1) -> None:
    pairs = round(PAIRS * size)
    with Broker(scratch / "kafka") as broker:
        Traffic(broker).send(pairs, range(pairs))
        print("| Web clients | Seconds to read the backlog | CPU afterwards |\n|---|---|---|")
        for clients in (0, CLIENTS):
            with (
                monitor_of(broker, scratch / str(clients), "confluent") as monitor,
                _flooded(monitor) if clients else nullcontext(),
            ):
                started = time.monotonic()
                wait_until(lambda: time.sleep(0.2) or sum(monitor.values("events_total")) == 2 * pairs, 600)
                took = time.monotonic() - started
                monitor.wait_for_checkpoint(after=time.time())  # with the last merges
                before = cpu_seconds(monitor.pid)
                time.sleep(IDLE_SECONDS)
                share = (cpu_seconds(monitor.pid) - before) / IDLE_SECONDS
                for outcome, count in outcomes(pairs).items():
                    monitor.wait_for("window_outcomes", [count], window="all", outcome=outcome)
                check_client_kept(monitor)
                print(f"| {clients} | {took:.1f} | {share:.1%} |")


@contextmanager
def _flooded(monitor: Monitor) -> Iterator[None]:
    done = Event()

    def ask(request: bytes) -> None:
        while not done.is_set():
            with suppress(OSError), socket.create_connection(parse_address(monitor.address)) as client:
                client.sendall(request)
                while client.recv(1 << 20):
                    pass

    with ThreadPoolExecutor(CLIENTS) as pool:
        try:
            pool.map(ask, REQUESTS * (CLIENTS // len(REQUESTS)))
            yield
        finally:
            done.set()
