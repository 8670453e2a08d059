"""The service and the release, side by side: at 1,000 events a second and idle, scraped every 15 seconds."""

import random
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks.measure import PeakMemory, cpu_seconds
from benchmarks.rounds import spread, verdict
from benchmarks.service import Released, Traffic, check_client_kept, monitor_of, outcomes
from tests.harness import Broker, wait_until
from tests.harness.monitor import Monitor

SCRAPES, SCRAPE_SECONDS, TIMED_LABELS = 3, 15, 10
CLIENTS = ("kafka-python", "confluent")
CODE = {"today": Monitor, "release": Released}
FIGURES = ("CPU at 1,000 a second", "CPU when idle", "Peak anonymous memory", "Peak resident memory")


def main(scratch: Path, size: float = 1) -> None:
    cases = [(client, code) for client in CLIENTS for code in CODE]
    with Broker(scratch / "kafka") as broker, ExitStack() as running:
        traffic = Traffic(broker)
        monitors = [
            running.enter_context(monitor_of(broker, scratch / f"{client}-{code}", client, CODE[code]))
            for client, code in cases
        ]
        # Sampling four processes more often would hold up the threads that time the labels.
        memory = [running.enter_context(PeakMemory(monitor.pid, every=0.1)) for monitor in monitors]
        with _sending(traffic):
            time.sleep(5)
            busy = _shares_of_a_core(monitors, size)
            delays = _label_delays(broker, monitors)
        for monitor in monitors:
            _check_counts(monitor, traffic)
        time.sleep(6)  # for the last checkpoint that has events in it
        idle = _shares_of_a_core(monitors, size)
    # Each figure is a list: CPU has a value for each interval between scrapes, and memory has one.
    figures = {
        case: (busy[n], idle[n], [memory[n].peak.anonymous], [memory[n].peak.resident])
        for n, case in enumerate(cases)
    }
    print(f"| Client | Code | {' | '.join(FIGURES)} | Slowest of {TIMED_LABELS} labels | Counts |")
    print(f"|---|---|{'--:|' * 5}---|")
    for (client, code), delay in zip(cases, delays, strict=True):
        load, rest, anonymous, resident = map(mean, figures[client, code])
        cost = f"{load:.2%} | {rest:.2%} | {anonymous / 1e6:.0f} MB | {resident / 1e6:.0f} MB"
        print(f"| {client} | {code} | {cost} | {delay:.2f} s | right |")
    print("\n| Client | Figure | Today over the release | Target | Verdict |\n|---|---|--:|---|---|")
    for client in CLIENTS:
        for name, *pair in zip(FIGURES, figures[client, "today"], figures[client, "release"], strict=True):
            ratios = [today / release for today, release in zip(*pair, strict=True)]
            print(f"| {client} | {name} | {spread(ratios)} | at most 1 | {verdict(ratios, most=1)} |")
    print(f"\nAll four ran at once. CPU is a share of one core, over {SCRAPES * SCRAPE_SECONDS * size:g} s.")
    print(f"Its ratio is the median of the {SCRAPES} intervals between scrapes, with the range in brackets.")
    print("Children are included, and a page that a service shares with them counts once.")


@contextmanager
def _sending(traffic: Traffic) -> Iterator[None]:
    done = threading.Event()

    def send() -> None:
        due = time.monotonic()
        while not done.wait((due := due + 0.1) - time.monotonic()):
            traffic.send(50, range(traffic.labels, traffic.predictions))

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        try:
            yield
        finally:
            done.set()
        sender.result()


def _shares_of_a_core(monitors: Sequence[Monitor], size: float) -> list[list[float]]:
    """For each, its share in every interval that ends with a scrape."""
    shares: list[list[float]] = [[] for _ in monitors]
    for _ in range(SCRAPES):
        before, started = [cpu_seconds(monitor.pid) for monitor in monitors], time.monotonic()
        time.sleep(SCRAPE_SECONDS * size)
        for monitor in monitors:
            monitor.get("/metrics")
        for monitor, used, found in zip(monitors, before, shares, strict=True):
            found.append((cpu_seconds(monitor.pid) - used) / (time.monotonic() - started))
    return shares


def _label_delays(broker: Broker, monitors: Sequence[Monitor]) -> list[float]:
    """For each, the longest time from sending a label to seeing it in /metrics."""

    def delay(count: int, sent: float, monitor: Monitor) -> float:
        wait_until(
            lambda: monitor.values("window_outcomes", model="timed", window="5m", outcome="tp") == [count]
        )
        return time.monotonic() - sent

    slowest = [0.0] * len(monitors)
    with ThreadPoolExecutor(len(monitors)) as pool:
        for count in range(1, TIMED_LABELS + 1):
            broker.send("predictions", [{"id": f"timed-{count}", "model": "timed", "prediction": 1}])
            time.sleep(random.random())
            sent = time.monotonic()
            broker.send("labels", [{"id": f"timed-{count}", "label": 1}])
            slowest = list(map(max, slowest, pool.map(partial(delay, count, sent), monitors)))
    return slowest


def _check_counts(monitor: Monitor, traffic: Traffic) -> None:
    events = traffic.predictions + traffic.labels + 2 * TIMED_LABELS
    wait_until(lambda: sum(monitor.values("events_total")) == events, what=f"{events} events")
    for outcome, count in outcomes(traffic.labels).items():
        monitor.wait_for("window_outcomes", [count], model="spam-filter", window="all", outcome=outcome)
    check_client_kept(monitor)
