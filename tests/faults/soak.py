"""Twenty minutes of traffic, random kills and a broker restart. Run with `make soak`.

One monitor is killed every few seconds, and changes client each time. Another is left alone, since only a
process that lives can show its memory staying flat. Both must end with the oracle's counts.
Predictions come as the items of messages of any size, each in a segment, and junk comes on both topics.
"""

import argparse
import random
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from benchmarks.scale.probe import disk_bytes, megabytes

from monitor.units import MINUTE, wall_clock
from tests import oracle
from tests.faults.rig import RULES, Hooked
from tests.harness import Broker, wait_until
from tests.traffic import Traffic, as_record

CLIENTS = ("kafka-python", "confluent")
TOPICS, JOIN = ("predictions", "labels"), {"wait": "20s", "grace": "2m"}
EVENTS_A_MINUTE, KILLS_A_MINUTE = 500_000, 10
MAX_GROWTH, BACKLOG_SECONDS = 1.1, 10
ITEM_FIELDS = {
    "id": "item:id",
    "time": "item:timestamp",
    "prediction": "item:prediction",
    "model": "item:model",
}
SETTINGS = {
    "predictions": {"items": "results", "fields": ITEM_FIELDS},
    "segments": ["item:shard"],
    "join": JOIN,
    "alerts": RULES,
}
# On either topic, each is rejected as one event.
JUNK = [
    b"not JSON",
    b"\x00\x00\x00\x00\x07\x02",
    b"\xff\xfe\xfd",
    b'{"id": "cut short", "results": [{"id": ',
    b"[" * 1000 + b"]" * 1000,
    b'{"id": null, "label": 1, "results": [{"prediction": 1}]}',
    b'{"id": "a", "label": "maybe", "results": [{"id": "a", "prediction": "maybe"}]}',
    b'{"id": 1, "label": 1, "timestamp": "x", "results": [{"id": 1, "prediction": 1, "timestamp": "x"}]}',
]


def shard_of(event):
    return event.id[0]


class CountedTraffic(Traffic):
    """Ids are never used twice, so the oracle can take each handful alone and forget it."""

    def __init__(self, broker):
        super().__init__(broker, TOPICS, ids_a_second=4000)
        self.expected, self.by_minute = Counter(), defaultdict(Counter)
        self.by_shard, self.junk, self._rng = Counter(), 0, random.Random(2)

    def made(self, events):
        self.expected += oracle.window_counts(events, wall_clock() + MINUTE, {}, wait=20_000)
        for _, p, truth in oracle.outcomes(events, wait=20_000):
            minute = p.time // MINUTE * MINUTE
            self.by_minute[minute][p.model, "", "period", oracle.CELLS[p.value, truth]] += 1
            self.by_shard[p.model, shard_of(p), oracle.CELLS[p.value, truth]] += 1

    def bodies(self, events):
        if events and isinstance(events[0], oracle.P):
            items, bodies = [as_record(event) | {"shard": shard_of(event)} for event in events], []
            while items:
                size = self._rng.choice([1, 1, 2, 10, 100, 1000])
                bodies.append(msgspec.json.encode({"results": items[:size]}))
                del items[:size]
        else:
            bodies = super().bodies(events)
        self.junk += 1
        bodies.insert(self._rng.randint(0, len(bodies)), self._rng.choice(JUNK))
        return bodies

    def remember(self, events):
        """Ten million would not fit."""


def kill_at_random(monitor, until, kills):
    rng = random.Random(0)
    with monitor.log.open("wb") as log:
        while time.monotonic() < until:
            monitor.config["kafka"]["client"] = CLIENTS[len(kills) % 2]
            with subprocess.Popen(monitor.command(), stdout=log, stderr=log) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(rng.uniform(1, 9))
                process.kill()
            kills.append(process.returncode)


def soak(scratch, minutes):
    with Broker(scratch / "kafka") as broker:
        for topic, partitions in zip(TOPICS, (3, 2), strict=True):
            broker.create_topic(topic, partitions)
        killed, spared = (
            Hooked(
                scratch / name,
                {"kafka": {"bootstrap_servers": broker.address}} | SETTINGS,
                pace,
            )
            for name, pace in (("killed", 500), ("spared", None))
        )
        started, kills, memory, disk = time.monotonic(), [], [], []
        killer = threading.Thread(
            target=kill_at_random, args=(killed, started + BACKLOG_SECONDS + 60 * minutes, kills)
        )
        with spared:
            with CountedTraffic(broker) as traffic:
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
                    f"{m.directory.name}: {what}": ok
                    for m in (killed, spared)
                    for what, ok in checks(m, traffic)
                }
            verdicts["all junk rejected"] = sum(spared.values("rejected_events_total")) == traffic.junk

    early, late = (quarter(memory, n) for n in (1, 3))
    print(f"\n{len(kills)} kills, {traffic.sent.total():,} events, {traffic.expected.total():,} outcomes")
    print(f"{traffic.junk:,} junk records")
    for name, samples in (("Memory, less page cache", memory), ("Disk", disk)):
        print(f"{name}, by quarter: {', '.join(f'{quarter(samples, n):.0f}' for n in range(4))} MB")
    return verdicts | {
        "every end was a kill": set(kills) == {-9},
        "enough kills": len(kills) >= KILLS_A_MINUTE * minutes,
        "enough events": traffic.sent.total() > EVENTS_A_MINUTE * minutes,
        "memory flat": late <= MAX_GROWTH * early,
    }


def checks(monitor, traffic):
    def exact():
        counts = oracle.reported_counts(monitor.report())
        return {key: count for key, count in counts.items() if key[2] == "all"} == traffic.expected

    try:
        wait_until(exact, 120)
    except AssertionError:  # a starved machine leaves a lag, and a fault leaves none
        lag, rejected = (sum(monitor.values(name)) for name in ("kafka_lag_records", "rejected_events_total"))
        print(
            f"\n{monitor.directory.name}: {lag:,.0f} records unread, {rejected:,.0f} rejected since its start"
        )
    alerts = [(alert["rule"], alert["resolved_at"]) for alert in monitor.report()["alerts"]]
    yield "counts exact", exact()
    by_shard = {
        (row["model"], row["segment"]["item:shard"], cell): row[cell]
        for row in monitor.report()["series"]
        for cell in oracle.CELLS.values()
        if row["segment"] and row["window"] == "all"
    }
    yield "each segment exact", by_shard == traffic.by_shard
    minutes = traffic.by_minute.items()
    yield "each minute exact", all(monitor.period_counts(at, at + MINUTE) == n for at, n in minutes)
    yield "alerts unchanged", alerts == [("firing", None)] * 2
    yield "state never damaged", monitor.values("damaged_states") == [0]


def quarter(samples, number):
    return statistics.median(samples[number * len(samples) // 4 : (number + 1) * len(samples) // 4])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    with TemporaryDirectory(prefix="monitor-soak-") as folder:
        results = soak(Path(folder), parser.parse_args().minutes)
    for claim, held in results.items():
        print(f"{'ok    ' if held else 'FAILED'} {claim}")
    sys.exit(not all(results.values()))
