"""Twenty minutes of traffic, random kills and a broker restart. Run with `make soak`.

One monitor is killed every few seconds, and changes client each time. Another is left alone, since only a
process that lives can show its memory staying flat. Both run three tasks, which must all end exact.
Some ids are scored twice, and some labels come too late for one task's `wait` but in time for another's.
Predictions come as the items of messages of any size, each in a segment, and junk comes on both topics.
"""

import argparse
import math
import pickle
import random
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.measure import disk_bytes, megabytes
from monitor.units import MINUTE, SECOND, wall_clock
from tests import oracle
from tests.faults.rig import RULES, Hooked
from tests.harness import Broker, free_port, wait_until
from tests.traffic import Traffic, as_record, awkward_events

CLIENTS = ("kafka-python", "confluent")
TOPICS = ("predictions", "labels")
WAITS = {"whole": 20 * SECOND, "odd": 10 * SECOND, "even": 30 * SECOND}  # the last two share out the ids
RECURRING_SHARE, DELAY_SECONDS = 0.05, 15
EVENTS_A_MINUTE, KILLS_A_MINUTE = 500_000, 10
MAX_GROWTH, BACKLOG_SECONDS = 1.1, 10
ITEM_FIELDS = {
    "id": "item:id",
    "time": "item:timestamp",
    "prediction": "item:prediction",
    "model": "item:model",
}
# On either topic, each is rejected as one event.
JUNK = [
    b"not JSON",
    b"\x00\x00\x00\x00\x07\x02",
    b"\xff\xfe\xfd",
    b'{"id": "cut short", "results": [{"id": ',
    b"[" * 1000 + b"]" * 1000,
    b'{"id": null, "label": 1, "results": [{"prediction": 1}]}',
    b'{"id": "a", "label": "maybe", "results": [{"id": "a", "prediction": [0, 1, 2]}]}',
    b'{"id": 1, "label": 1, "timestamp": "x", "results": [{"id": 1, "prediction": 1, "timestamp": "x"}]}',
]


def shard_of(event):
    return event.id[0]


def half_of(event):
    return "odd" if int(event.id[-1], 16) % 2 else "even"


def task_config(name):
    predictions, labels = {"items": "results", "fields": ITEM_FIELDS}, {}
    if name != "whole":
        predictions["where"], labels["where"] = {"item:half": name}, {"half": name}
    join = {"wait": f"{WAITS[name] // SECOND}s", "grace": "2m"}
    return {"name": name, "predictions": predictions, "labels": labels, "join": join}


def config_for(broker):
    defaults = {"segments": ["item:shard"], "alerts": RULES}
    return {"kafka": {"bootstrap_servers": broker.address}, "tasks": list(map(task_config, WAITS))} | defaults


@dataclass
class Expected:
    """One task's right counts."""

    total: Counter = field(default_factory=Counter)
    by_shard: Counter = field(default_factory=Counter)
    by_minute: defaultdict = field(default_factory=lambda: defaultdict(Counter))

    def add(self, events, wait):
        for _, p, truth in oracle.outcomes(events, wait=wait):
            cell = oracle.CELLS[p.value, truth]
            self.total[p.model, "", "all", cell] += 1
            self.by_shard[p.model, shard_of(p), cell] += 1
            self.by_minute[p.time // MINUTE * MINUTE][p.model, "", "period", cell] += 1


@dataclass
class Progress:
    """What one part of a soak leaves for the next."""

    port: int = field(default_factory=free_port)
    parts: int = 0
    expected: dict = field(default_factory=lambda: {task: Expected() for task in WAITS})


def sequel(rng, id, first_at):
    """A late label, a second prediction with a label of its own, or both. No two of its times are equal."""
    times = rng.sample(range(first_at + 5 * SECOND, first_at + 40 * SECOND), 3)
    late, (again, labelled) = times[0], sorted(times[1:])
    if rng.random() < 0.6:
        yield oracle.L(id, late, rng.randrange(2))
    if rng.random() < 0.6:
        yield oracle.P(id, again, rng.randrange(2), "champion")
        yield oracle.L(id, labelled, rng.randrange(2))


class CountedTraffic(Traffic):
    """All the events of an id are drawn at once, so the oracle can take each handful alone and forget it."""

    def __init__(self, broker, progress):
        super().__init__(broker, TOPICS, ids_a_second=4000)
        self.junk, self._expected, self._delayed = 0, progress.expected, deque()
        self._rng = random.Random(progress.parts)

    def run(self):
        super().run()
        for _, events in self._delayed:
            self._send(events)

    def next_events(self, _, new_ids):
        rng, now, recurring = self._rng, wall_clock(), int(new_ids * RECURRING_SHARE)
        earlier = list(awkward_events(rng, recurring, now - 40 * SECOND))
        first_times = {event.id: event.time for event in reversed(earlier)}
        later = [event for id, at in first_times.items() for event in sequel(rng, id, at)]
        events = [*earlier, *awkward_events(rng, new_ids - recurring, now)]
        for task, wait in WAITS.items():
            self._expected[task].add([e for e in events + later if task in ("whole", half_of(e))], wait)
        self._delayed.append((time.monotonic() + DELAY_SECONDS, later))
        while self._delayed[0][0] <= time.monotonic():
            events += self._delayed.popleft()[1]
        return events

    def bodies(self, events):
        items = [as_record(event) | {"shard": shard_of(event), "half": half_of(event)} for event in events]
        if events and isinstance(events[0], oracle.P):
            bodies = []
            while items:
                size = self._rng.choice([1, 1, 2, 10, 100, 1000])
                bodies.append(msgspec.json.encode({"results": items[:size]}))
                del items[:size]
        else:
            bodies = list(map(msgspec.json.encode, items))
        self.junk += 1
        bodies.insert(self._rng.randint(0, len(bodies)), self._rng.choice(JUNK))
        return bodies

    def remember(self, events):
        """Ten million would not fit."""


def kill_at_random(monitor, seconds, kills):
    rng, until = random.Random(0), time.monotonic() + seconds
    with monitor.log.open("wb") as log:
        while time.monotonic() < until:
            monitor.config["kafka"]["client"] = CLIENTS[len(kills) % 2]
            with subprocess.Popen(monitor.command(), stdout=log, stderr=log) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(rng.uniform(1, 9))
                process.kill()
            kills.append(process.returncode)


def soak_part(folder, minutes):
    """Carries on from the parts that this folder has seen, and checks the counts of them all."""
    saved = folder / "progress.pickle"
    if not saved.exists() and any(folder.glob("*")):
        sys.exit(f"{folder} holds no finished part of a soak. Give an empty folder.")
    progress = pickle.loads(saved.read_bytes()) if saved.exists() else Progress()
    saved.unlink(missing_ok=True)  # a part that is cut short leaves events that the oracle has forgotten
    verdicts = soak(folder, minutes, progress)
    progress.parts += 1
    saved.write_bytes(pickle.dumps(progress))
    return verdicts


def soak(scratch, minutes, progress):
    with Broker(scratch / "kafka", progress.port) as broker:
        if not progress.parts:
            for topic, partitions in zip(TOPICS, (3, 2), strict=True):
                broker.create_topic(topic, partitions)
        killed = Hooked(scratch / "killed", config_for(broker), pace=500)
        spared = Hooked(scratch / "spared", config_for(broker), pace=None)
        kills, memory, disk = [], [], []
        killer = threading.Thread(target=kill_at_random, args=(killed, 60 * minutes, kills))
        with spared:
            with CountedTraffic(broker, progress) as traffic:
                # Python keeps some of what its first full batch took. That is a step, and not growth.
                spared.freeze()
                time.sleep(BACKLOG_SECONDS)
                spared.thaw()
                killer.start()
                restart = threading.Timer(30 * minutes, broker.restart)
                restart.start()
                while killer.is_alive():
                    killer.join(5)
                    memory.append(megabytes(spared.pid, "RssAnon"))
                    with suppress(FileNotFoundError):  # a run went while the folder was being measured
                        disk.append(disk_bytes(spared.state) / 2**20)
                    print(f"\r{len(kills)} kills, {traffic.sent.total():,} events", end="", file=sys.stderr)
                restart.join()
            with killed:
                verdicts = {
                    f"{m.directory.name}, {task}: {what}": ok
                    for m in (killed, spared)
                    for task, expected in progress.expected.items()
                    for what, ok in checks(m, task, expected)
                }
            rejected = sum(spared.values("rejected_events_total", task="whole"))
            verdicts["all junk rejected"] = rejected == traffic.junk
            spared.terminate()  # or the next part would read some junk again

    early, late = (quarter(memory, n) for n in (1, 3))
    print(f"\n{len(kills)} kills, {traffic.sent.total():,} events, {traffic.junk:,} junk records")
    print(f"{progress.expected['whole'].total.total():,} outcomes by the end of part {progress.parts + 1}")
    for name, samples in (("Memory, less page cache", memory), ("Disk", disk)):
        print(f"{name}, by quarter: {', '.join(f'{quarter(samples, n):.0f}' for n in range(4))} MB")
    return verdicts | {
        "every end was a kill": set(kills) == {-9},
        "enough kills": len(kills) >= KILLS_A_MINUTE * minutes,
        "enough events": traffic.sent.total() > EVENTS_A_MINUTE * minutes,
        "memory flat": late <= MAX_GROWTH * early,
    }


def checks(monitor, task, expected):
    def exact():
        counts = oracle.reported_counts(monitor.report(task))
        return {key: count for key, count in counts.items() if key[2] == "all"} == expected.total

    def unread():
        return sum(monitor.values("kafka_lag_records", task=task))

    # A starved machine leaves a long backlog, so wait for as long as that shrinks.
    before = math.inf
    while not exact() and (left := unread()) != before:
        before = left
        with suppress(AssertionError):
            wait_until(exact, 60)
    yield "counts exact", exact()
    report = monitor.report(task)
    by_shard = {
        (row["model"], row["segment"]["item:shard"], cell): row[cell]
        for row in report["series"]
        for cell in oracle.CELLS.values()
        if row["segment"] and row["window"] == "all"
    }
    yield "each segment exact", by_shard == expected.by_shard
    minutes = expected.by_minute.items()
    yield "each minute exact", all(monitor.period_counts(at, at + MINUTE, task) == n for at, n in minutes)
    alerts = [(alert["rule"], alert["resolved_at"]) for alert in report["alerts"]]
    yield "alerts unchanged", alerts == [("firing", None)] * 2
    yield "state never damaged", monitor.values("damaged_states", task=task) == [0]


def quarter(samples, number):
    return statistics.median(samples[number * len(samples) // 4 : (number + 1) * len(samples) // 4])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument(
        "--folder", type=Path, help="run in parts: each run on this folder carries on the last"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="monitor-soak-") as scratch:
        results = soak_part(arguments.folder or Path(scratch), arguments.minutes)
    for claim, held in results.items():
        print(f"{'ok    ' if held else 'FAILED'} {claim}")
    sys.exit(not all(results.values()))
