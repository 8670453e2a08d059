"""The Flink job's CPU per event, against the release's job and the single process. Run `make bench-flink`."""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition

from benchmarks import release
from benchmarks.measure import cpu_seconds, disk_bytes
from benchmarks.rounds import ROUNDS, interleaved, spread
from benchmarks.service import Traffic, outcomes
from monitor.units import wall_clock
from tests.harness import Broker, wait_until
from tests.harness.flink import Flink
from tests.harness.monitor import Monitor

JOB, RELEASED, SINGLE = "The job", "The release's job", "The single process"
PAIRS = 330_000  # after a shorter first turn, Java is still compiling in the measured ones
SINGLE_SHARE = 5  # times the pairs, or the single process's turn would be too short to measure
STAGES = {"Source": "reading", "OverAgg": "joining", "WindowAgg": "summing"}  # by the names of their threads


class Turn(NamedTuple):
    events: int
    seconds: float
    cpu: float
    stages: Counter[str]

    @property
    def rate(self) -> float:
        return self.events / self.cpu


@dataclass
class Contestant:
    """Has a broker to itself, so that it is idle outside its turn. `pid` is the process that joins."""

    broker: Broker
    traffic: Traffic
    monitor: Monitor
    pid: int
    pairs: int

    def turn(self) -> Turn:
        cpu, stages, started = cpu_seconds(self.pid), _stages(self.pid), time.monotonic()
        self.monitor.freeze()  # so that it reads whole batches
        self.traffic.send(self.pairs, range(self.traffic.labels, self.traffic.labels + self.pairs))
        self.monitor.thaw()
        _wait_for_outcomes(self.monitor, self.traffic.labels)
        used = cpu_seconds(self.pid) - cpu
        turn = Turn(2 * self.pairs, time.monotonic() - started, used, _stages(self.pid) - stages)
        expected = outcomes(self.traffic.labels)
        found = {
            cell: sum(self.monitor.values("window_outcomes", window="all", outcome=cell)) for cell in expected
        }
        if found != expected:
            raise RuntimeError(f"{self.monitor.directory} counts {found}, and not {expected}")
        return turn


def start(stack: ExitStack, folder: Path, pairs: int, python: Sequence[str] | None = None) -> Contestant:
    """The job that `python` prints, or else the single process. Today's service reads either job."""
    broker = stack.enter_context(Broker(folder / "kafka"))
    traffic = Traffic(broker)
    broker.create_topic("deltas")
    join = {"deltas_topic": "deltas"} if python else {}
    config = {"kafka": {"bootstrap_servers": broker.address}, "join": join}
    monitor = stack.enter_context(Monitor(folder / "monitor", config))
    if not python:
        return Contestant(broker, traffic, monitor, monitor.pid, pairs)
    if python == release.python():  # the faster of its two plans
        config = config | {"join": join | {"flink_state_format": 2}}
    (folder / "job.yaml").write_text(json.dumps(config))
    sql = subprocess.check_output(
        [*python, "-m", "monitor", "flink", "--config", folder / "job.yaml"], text=True
    )
    flink = stack.enter_context(Flink(folder / "flink", parallelism=1, optimised=True))
    stack.enter_context(flink.running(sql))
    return Contestant(broker, traffic, monitor, flink.task_managers[0].pid, pairs)


def report(rounds: list[dict[str, Turn]]) -> None:
    for name in (JOB, RELEASED, SINGLE):
        turns = [each[name] for each in rounds]
        print(f"{name}: {spread([turn.rate for turn in turns], ',.0f')} events per CPU-second")
        for stage in turns[0].stages:
            print(f"  {stage} alone: {spread([turn.events / turn.stages[stage] for turn in turns], ',.0f')}")
    gains = [each[JOB].rate / each[RELEASED].rate for each in rounds]
    print(f"The job's rate is {spread(gains)} times the release's")
    costs = [each[SINGLE].rate / each[JOB].rate for each in rounds]
    print(f"An event costs the job {spread(costs, '.1f')} times what it costs the single process")


def service_rate(job: Contestant) -> float:
    broker, monitor = job.broker, job.monitor
    deltas, cpu, now = 2 * job.pairs, cpu_seconds(monitor.pid), wall_clock() - 60_000
    shared = {"v": 1, "kind": "outcome", "time": now, "count": 1, "predicted": 1, "actual": 1}
    monitor.freeze()
    broker.send("deltas", (shared | {"model": f"m{n % 7}", "score": n % 100 / 100} for n in range(deltas)))
    monitor.thaw()
    _wait_for_outcomes(monitor, job.traffic.labels + deltas)
    return deltas / (cpu_seconds(monitor.pid) - cpu)


def main(scratch: Path, pairs: int, rounds: int) -> None:
    with ExitStack() as stack:
        contestants = {
            JOB: start(stack, scratch / "job", pairs, [sys.executable]),
            RELEASED: start(stack, scratch / "release", pairs, release.python()),
            SINGLE: start(stack, scratch / "single", SINGLE_SHARE * pairs),
        }
        with ThreadPoolExecutor() as pool:  # a turn that is not measured, in which Java compiles the jobs
            list(pool.map(Contestant.turn, contestants.values()))
        job = contestants[JOB]
        records = _records(job.broker)
        results = interleaved({name: each.turn for name, each in contestants.items()}, rounds)
        report(results)
        print("All counts are exact")
        state = disk_bytes(scratch / "job/flink/checkpoints") / job.traffic.labels
        print(f"Checkpointed state: {state:.0f} bytes for an id with a prediction and a label")
        busy = sum(each[JOB].seconds for each in results)
        print(f"Deltas: {(_records(job.broker) - records) / busy:,.0f} records a second")
        print(f"The service: {service_rate(job):,.0f} deltas per CPU-second")


def _stages(pid: int) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            for prefix, stage in STAGES.items():
                if (thread / "comm").read_text().startswith(prefix):
                    seconds[stage] += int((thread / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def _wait_for_outcomes(monitor: Monitor, count: int) -> None:
    def reached() -> bool:
        time.sleep(1)
        return sum(monitor.values("window_outcomes", window="all")) >= count

    wait_until(reached, 900, "every outcome")


def _records(broker: Broker) -> int:
    with closing(KafkaConsumer(bootstrap_servers=broker.address)) as consumer:
        return sum(consumer.end_offsets([TopicPartition("deltas", 0)]).values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=PAIRS, help="predictions, each with a label, in a turn")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="monitor-bench-") as folder:
        main(Path(folder), arguments.pairs, arguments.rounds)
