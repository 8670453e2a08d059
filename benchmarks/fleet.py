"""Many tasks on two shared topics: one process for all, against a process of the release for each.

Each contestant reads a backlog, follows steady traffic, and then has nothing to read. Its counts are checked.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from confluent_kafka import Producer
from xxhash import xxh3_128_hexdigest

from benchmarks import release
from benchmarks.measure import SAMPLE_SECONDS, Memory, PeakMemory, cpu_seconds
from benchmarks.rounds import verdict
from benchmarks.service import Released, check_client_kept
from monitor.units import wall_clock
from tests import oracle
from tests.harness import Broker, wait_until
from tests.harness.monitor import Monitor

PARTITIONS = 4
# These three are for each task. Every prediction but the newest has a label.
BACKLOG_PREDICTIONS, PREDICTIONS_A_SECOND, UNLABELLED = 5000, 20, 100
STEADY_SECONDS, IDLE_SECONDS, SCRAPE_SECONDS, SENDS_A_SECOND = 60, 30, 15, 10
MOST_MEGABYTES, MOST_OF_RELEASE, MOST_FOR_TEN_TIMES_THE_TASKS = 300, 0.2, 10

_PREDICTION = b'{"task":"%s","id":"%s","timestamp":%d,"model":"filter","version":"v7","score":0.%03d}'
_LABEL = b'{"task":"%s","id":"%s","timestamp":%d,"label":%d}'
_STARTING_AT_ONCE = 4


class Contestant(NamedTuple):
    title: str
    tasks: int
    is_fleet: bool


CONTESTANTS = {
    "fleet": Contestant("30 tasks in one process", 30, is_fleet=True),
    "release": Contestant("30 processes of the release", 30, is_fleet=False),
    "large": Contestant("300 tasks in one process", 300, is_fleet=True),
}


@dataclass(frozen=True)
class Cost:
    backlog: float  # CPU-seconds, with start-up
    steady: float
    idle: float  # as a share of one core
    peak: Memory  # summed over the processes

    @property
    def total(self) -> float:
        return self.backlog + self.steady


class Traffic:
    """The tasks' events, interleaved. No two tasks have the same right counts."""

    def __init__(self, broker: Broker, prefix: str, tasks: int) -> None:
        self.topics = {stream: f"{prefix}-{stream}" for stream in ("predictions", "labels")}
        for topic in self.topics.values():
            broker.create_topic(topic, PARTITIONS)
        self.expected: dict[str, Counter[str]] = {f"task-{number}": Counter() for number in range(tasks)}
        settings = {"linger.ms": 20, "log_level": 0, "delivery.report.only.error": True}
        self._producer = Producer({"bootstrap.servers": broker.address} | settings)
        self._sent = 0

    def config_of(self, task: str) -> dict[str, Any]:
        streams = {stream: {"topic": topic, "where": {"task": task}} for stream, topic in self.topics.items()}
        return {"name": task} | streams

    def send(self, predictions: int) -> None:
        """That many for each task, and as many labels for earlier ones."""
        for number in range(self._sent, self._sent + predictions):
            now = wall_clock()
            for index, task in enumerate(self.expected):
                id, score, _ = _example(index, number)
                self._produce("predictions", _PREDICTION % (task.encode(), id, now, score), id)
                if number >= UNLABELLED:
                    id, score, truth = _example(index, number - UNLABELLED)
                    self._produce("labels", _LABEL % (task.encode(), id, now, truth), id)
                    self.expected[task][oracle.CELLS[score >= 500, truth]] += 1
            if number % 100 == 0:  # the client's queue is bounded
                self._producer.flush()
        self._sent += predictions
        self._producer.flush()

    def _produce(self, stream: str, record: bytes, id: bytes) -> None:
        self._producer.produce(self.topics[stream], record, None, int(id[:2], 16) % PARTITIONS)


def _example(task: int, number: int) -> tuple[bytes, int, bool]:
    """An id, a score in thousandths, and the truth."""
    id, score = xxh3_128_hexdigest(b"%d %d" % (task, number)), number * 619 % 1000
    return id.encode(), score, score >= 350 + task


class Process(NamedTuple):
    monitor: Monitor
    tasks: Sequence[str | None]  # as its routes take them
    expected: Sequence[Counter[str]]

    def cpu_once_exact(self) -> float:
        for task, expected in zip(self.tasks, self.expected, strict=True):
            self._wait_for(task, expected)
        return cpu_seconds(self.monitor.pid)

    def _wait_for(self, task: str | None, expected: Counter[str]) -> None:
        def is_exact() -> bool:
            counts = oracle.reported_counts(self.monitor.report(task))
            found = {cell: count for (_, _, window, cell), count in counts.items() if window == "all"}
            if found != expected:
                time.sleep(1)  # asking costs the contestant CPU
            return found == expected

        wait_until(is_exact, 600, f"{task or self.monitor.directory.name} to count {expected}")


def _processes(traffic: Traffic, kafka: dict[str, str], folder: Path, is_fleet: bool) -> list[Process]:
    if is_fleet:
        config = {"kafka": kafka, "tasks": [traffic.config_of(task) for task in traffic.expected]}
        return [Process(Monitor(folder, config), list(traffic.expected), list(traffic.expected.values()))]
    return [
        Process(Released(folder / task, {"kafka": kafka} | traffic.config_of(task)), [None], [expected])
        for task, expected in traffic.expected.items()
    ]


def measure(broker: Broker, folder: Path, contestant: Contestant, client: str) -> Cost:
    traffic = Traffic(broker, folder.name, contestant.tasks)
    traffic.send(BACKLOG_PREDICTIONS)
    kafka = {"bootstrap_servers": broker.address, "client": client}
    processes = _processes(traffic, kafka, folder, contestant.is_fleet)
    monitors, samplers = [process.monitor for process in processes], []

    def cpu() -> float:
        return sum(cpu_seconds(monitor.pid) for monitor in monitors)

    with ExitStack() as stack:

        def read_backlog(process: Process) -> float:
            """Its wait for the other processes is not counted."""
            stack.enter_context(process.monitor)
            sampler = PeakMemory(process.monitor.pid, SAMPLE_SECONDS * len(processes))
            samplers.append(stack.enter_context(sampler))
            return process.cpu_once_exact()

        with ThreadPoolExecutor(_STARTING_AT_ONCE) as pool:
            backlog = sum(pool.map(read_backlog, processes))
        before = cpu()
        _scrape_for(STEADY_SECONDS, monitors, lambda: traffic.send(PREDICTIONS_A_SECOND // SENDS_A_SECOND))
        steady = sum(process.cpu_once_exact() for process in processes) - before
        before, started = cpu(), time.monotonic()
        _scrape_for(IDLE_SECONDS, monitors, lambda: None)
        idle = (cpu() - before) / (time.monotonic() - started)
        for monitor in monitors:
            check_client_kept(monitor)
    peak = Memory(*map(sum, zip(*(sampler.peak for sampler in samplers), strict=True)))
    return Cost(backlog, steady, idle, peak)


def _scrape_for(seconds: int, monitors: Sequence[Monitor], send: Callable[[], None]) -> None:
    """Scrapes have a thread of their own, so that a slow one holds up no traffic."""
    started, scrapes = time.monotonic(), []
    with ThreadPoolExecutor(1) as pool:
        for tick in range(seconds * SENDS_A_SECOND):
            if tick % (SCRAPE_SECONDS * SENDS_A_SECOND) == 0:
                scrapes += [pool.submit(monitor.get, "/metrics", timeout=120) for monitor in monitors]
            send()
            time.sleep(max(0, started + (tick + 1) / SENDS_A_SECOND - time.monotonic()))
    for scrape in scrapes:
        scrape.result()


def _row(contestant: Contestant, cost: Cost) -> str:
    cpu = " | ".join(f"{seconds:.1f} s" for seconds in (cost.backlog, cost.steady, cost.total))
    memory = " | ".join(f"{size / 1e6:,.0f} MB" for size in cost.peak)
    return f"| {contestant.title} | {cpu} | {cost.idle:.1%} | {memory} |"


def _targets_met(costs: dict[str, Cost]) -> bool:
    verdicts = []

    def judge(claim: str, value: float, most: float) -> None:
        verdicts.append(verdict([value], most=most))
        print(f"{claim}. The target of at most {most} is {verdicts[-1]}.")

    def compare(ours: str, theirs: str, most: float) -> None:
        if ours in costs and theirs in costs:
            total, backlog, steady, idle = (
                getattr(costs[ours], phase) / getattr(costs[theirs], phase)
                for phase in ("total", "backlog", "steady", "idle")
            )
            claim = f"{CONTESTANTS[ours].title} take {total:.2f} times the CPU of {CONTESTANTS[theirs].title}"
            judge(f"{claim} (backlog {backlog:.2f}, steady {steady:.2f}, idle {idle:.2f})", total, most)

    if "fleet" in costs:
        megabytes = costs["fleet"].peak.resident / 1e6
        judge(f"{CONTESTANTS['fleet'].title} peak at {megabytes:.0f} MB", megabytes, MOST_MEGABYTES)
    compare("fleet", "release", MOST_OF_RELEASE)
    compare("large", "fleet", MOST_FOR_TEN_TIMES_THE_TASKS)
    return "missed" not in verdicts


def main(scratch: Path, chosen: Sequence[str], client: str) -> bool:
    release.python()  # compiles both trees
    costs = {}
    print("| Contestant | Backlog | Steady | Both | Idle, of a core | Anonymous memory | Resident memory |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with Broker(scratch / "kafka") as broker:
        for name in chosen:
            costs[name] = measure(broker, scratch / name, CONTESTANTS[name], client)
            print(_row(CONTESTANTS[name], costs[name]), flush=True)
    print("\nEvery task's counts are exact.")
    return _targets_met(costs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--client", choices=("kafka-python", "confluent"), default="kafka-python")
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="monitor-bench-") as folder:
        raise SystemExit(not main(Path(folder), arguments.only, arguments.client))
