"""The service on real Kafka with 3 M, then 30 M, predictions waiting."""

import time
from pathlib import Path

from benchmarks.measure import PeakMemory, cpu_seconds, disk_bytes
from benchmarks.service import Traffic, check_client_kept, monitor_of
from tests.harness import Broker, wait_until
from tests.harness.monitor import Monitor

PAIRS = 1_500_000  # in each measured backlog: as many new predictions as labels for old ones
STRIDES = (2, 20)  # waiting predictions for each of those labels


def main(scratch: Path, size: float = 1) -> None:
    step = max(1, round(PAIRS * size / 10))
    pairs, rates = 10 * step, []
    with Broker(scratch / "kafka") as broker:
        traffic = Traffic(broker)
        with monitor_of(broker, scratch / "monitor", "confluent") as monitor:
            print("| Waiting | Events per CPU-second | Anonymous memory | Resident memory | Disk a row |")
            print("|--:|--:|--:|--:|--:|")
            with PeakMemory(monitor.pid) as memory:
                for turn, stride in enumerate(STRIDES):
                    waiting = stride * pairs
                    traffic.send(waiting - traffic.predictions + traffic.labels)
                    _catch_up(monitor, traffic)
                    monitor.freeze()
                    # Spread over all that wait; even numbers in one turn and odd in the other.
                    for start in range(0, pairs, step):
                        traffic.send(step, (n * stride + turn for n in range(start, start + step)))
                    before = cpu_seconds(monitor.pid)
                    monitor.thaw()
                    _catch_up(monitor, traffic)
                    rates.append(2 * pairs / (cpu_seconds(monitor.pid) - before))
                    monitor.wait_for("waiting_events", [waiting, 0])
                    a_row = disk_bytes(monitor.state) / (traffic.predictions + traffic.labels)
                    peaks = " | ".join(f"{peak / 1e6:,.0f} MB" for peak in memory.peak)
                    print(f"| {waiting:,} | {rates[-1]:,.0f} | {peaks} | {a_row:.1f} bytes |", flush=True)
            check_client_kept(monitor)

            monitor.stop()
            started = time.perf_counter()
            monitor.start()
            assert sum(monitor.values("window_outcomes", window="all")) == traffic.labels
            print(f"\nThe second rate over the first: {rates[1] / rates[0]:.2f}")
            print(f"From start to serving right counts, after kill -9: {time.perf_counter() - started:.1f} s")


def _catch_up(monitor: Monitor, traffic: Traffic) -> None:
    events = traffic.predictions + traffic.labels
    wait_until(lambda: time.sleep(0.5) or sum(monitor.values("events_total")) == events, 900, "the backlog")
    monitor.wait_for_checkpoint(after=time.time())
