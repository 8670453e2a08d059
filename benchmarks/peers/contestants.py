"""How each contestant is run over the backlog, and what it counted."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Consumer, TopicPartition

from benchmarks.measure import Measured, Usage, cpu_seconds
from benchmarks.peers import builds
from benchmarks.peers.backlog import Backlog, Counts, Offsets
from benchmarks.service import Released, check_client_kept
from tests.driver import values_of
from tests.harness import programs
from tests.harness.monitor import Monitor

POLL_SECONDS = 1.0
# RocksDB keeps the state off the heap. In memory, the state is on it, and needs room so that collections are
# rare. The heap is not touched in advance, so room that is never used does not count as memory.
HEAPS = {"rocksdb": 256, "memory": 512}  # MiB
JVM_OPTIONS = (
    "-XX:+UseSerialGC",  # it spends the least CPU on a small heap
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
)


class Progress(NamedTuple):
    events: int
    cpu_seconds: float


@dataclass(frozen=True)
class Result:
    usage: Usage
    events: int
    counts: tuple[int, ...]
    expected: tuple[int, ...]
    start_up_seconds: float = 0  # of CPU, left out for one that read too little to make up for it
    collecting_seconds: float = 0  # of wall time, in the JVM's garbage collector
    half_way: Progress | None = None  # when it was first seen to have read half

    @property
    def rate(self) -> float:
        return self.events / (self.usage.cpu_seconds - self.start_up_seconds)

    @property
    def warm_rate(self) -> float | None:
        """From half-way to its exit, which leaves out start-up and most of a JVM's compiling."""
        if not self.half_way or self.half_way.events > 0.8 * self.events:  # too little is left to measure
            return None
        return (self.events - self.half_way.events) / (self.usage.cpu_seconds - self.half_way.cpu_seconds)

    @property
    def right(self) -> bool:
        return self.counts == self.expected


def ours(backlog: Backlog, folder: Path, client: str, code: type[Monitor] = Monitor) -> Result:
    monitor = code(folder, {"kafka": {"bootstrap_servers": backlog.address, "client": client}})
    expected, deadline = backlog.counts(), time.monotonic() + _patience(backlog)
    counts, caught_up_polls, half_way = Counts(0, 0, 0, 0), 0, None
    with Measured(monitor.command(), monitor.log) as process:
        # Once it has been caught up for a while, wrong counts will not come right.
        while process.running and caught_up_polls < 10 and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            with suppress(OSError):  # not listening yet
                # In this order, any delay between the two counts against us.
                used, page = cpu_seconds(process.pid), monitor.get("/metrics")
                read = int(sum(values_of(page, "events_total")))
                if not half_way and 2 * read >= backlog.events:
                    half_way = Progress(read, used)
                cells = (values_of(page, "window_outcomes", window="all", outcome=c) for c in Counts._fields)
                counts = Counts(*(int(sum(cell)) for cell in cells))
                if counts == expected and read == backlog.events:
                    break
                caught_up_polls += any(values_of(page, "caught_up"))
        usage = process.terminate()
    check_client_kept(monitor)
    return Result(usage, backlog.events, counts, expected, half_way=half_way)


def released(backlog: Backlog, folder: Path, client: str) -> Result:
    return ours(backlog, folder, client, Released)


def bare_fetch(backlog: Backlog, folder: Path, client: str) -> Result:
    """Its counts are of the records that it got, and of the offsets that it passed."""
    program = [sys.executable, str(builds.HERE / "bare_fetch.py")]
    result = _peer(program, backlog, folder, str(backlog.partitions), client)
    return replace(result, expected=(backlog.events, backlog.events))


def bare_loop(backlog: Backlog, folder: Path) -> Result:
    return _peer([sys.executable, str(builds.HERE / "bare_loop.py")], backlog, folder)


def kafka_streams(backlog: Backlog, folder: Path, store: str) -> Result:
    options = [f"-Xms{HEAPS[store]}m", f"-Xmx{HEAPS[store]}m", *JVM_OPTIONS]
    java = [programs.require("java"), *options, "-cp", builds.streams_classpath(), "StreamsApp"]
    # A group of its own, or a later round would start where this one ended.
    result = _peer(java, backlog, folder, str(folder / "state"), folder.name, store)
    (read, used), collecting = _printed(folder, "half-way"), int(*_printed(folder, "collecting-ms")) / 1000
    return replace(result, collecting_seconds=collecting, half_way=Progress(int(read), float(used)))


def quix(backlog: Backlog, folder: Path, budget: float) -> Result:
    """Stops `budget` seconds after its first event, unless that is 0."""
    program, group = [builds.quix_python(), str(builds.HERE / "quix_app.py")], folder.name
    result = _peer(program, backlog, folder, str(folder / "state"), group, str(budget))
    read = _committed(backlog, group)
    if not budget or (events := sum(read.values())) == backlog.events:
        return result
    start_up = float(*_printed(folder, "start-up-seconds"))
    return replace(result, events=events, expected=backlog.counts(read), start_up_seconds=start_up)


def _peer(program: Sequence[str], backlog: Backlog, folder: Path, *arguments: str) -> Result:
    """A peer reads as many events as it is told, prints `counts TP FP FN TN` and exits."""
    command = [*program, backlog.address, str(backlog.events), *arguments]
    with Measured(command, folder / "peer.log") as process:
        usage = process.wait(_patience(backlog))
    return Result(usage, backlog.events, tuple(map(int, _printed(folder, "counts"))), backlog.counts())


def _printed(folder: Path, name: str) -> list[str]:
    """The values on the line of a peer's output that begins with `name`."""
    output = (folder / "peer.log").read_text()
    for line in output.splitlines():
        if line.startswith(f"{name} "):
            return line.split()[1:]
    raise RuntimeError(f"it printed no {name}:\n{output[-4000:]}")


def _patience(backlog: Backlog) -> float:
    """Seconds after which a contestant is taken to have hung."""
    return 120 + backlog.events / 1000


def _committed(backlog: Backlog, group: str) -> Offsets:
    partitions = [TopicPartition(topic, n) for topic in backlog.topics for n in range(backlog.partitions)]
    with closing(Consumer({"bootstrap.servers": backlog.address, "group.id": group})) as consumer:
        return {(at.topic, at.partition): max(at.offset, 0) for at in consumer.committed(partitions, 30)}
