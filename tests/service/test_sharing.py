"""Tasks that share a source, over a log in memory that keeps Kafka's positions."""

import random
import threading
from collections import Counter

import pytest

from monitor.config.fleet import load_fleet
from monitor.decode.parsing import RecordParser
from monitor.errors import MonitorError
from monitor.events import Partition, Records
from monitor.service import Fleet, Reloader, Service, ServiceLimits, SteadyClock
from monitor.sources import LOG_TRUNCATED, Gap, Health
from monitor.sources.kafka.positions import Position, from_json, to_json
from monitor.sources.kafka.sharing import KafkaFetch, combined
from monitor.units import SECOND
from tests.driver import START, report_of, row_of
from tests.service.backlog import encoded

TOPICS = [Partition(topic, number) for topic in ("predictions", "labels") for number in range(2)]


class Cluster:
    """Each fetch takes a second, and gives a few records of each partition."""

    def __init__(self, seed):
        self.random, self.elapsed = random.Random(seed), 0
        self.clock = SteadyClock(lambda: START + self.elapsed, lambda: self.elapsed)
        self.log, self.sent, self.open, self.denied = {at: [] for at in TOPICS}, Counter(), [], None

    def send(self, names, count):
        for _ in range(count):
            name = self.random.choice(names)
            self.sent[name] += 1
            event = {"id": self.sent[name], "timestamp": START, "task": name, "prediction": 1, "label": 1}
            for topic in ("predictions", "labels"):
                self.log[Partition(topic, self.random.randrange(2))] += encoded([event])

    def serve(self, folder, load, on_status):
        """Until `on_status` gives true. Returns the last status."""
        stop, reloader, seen = threading.Event(), Reloader(load), []

        def publish(status):
            seen.append(status)
            assert len(seen) < 300
            if on_status(status, reloader):
                stop.set()

        fleet = Fleet.in_folder(load(), folder, self.clock, ())
        limits = ServiceLimits(poll_timeout=0, upkeep_of_fleet_every=0)
        Service(fleet, lambda each: Source(self, each), publish, self.clock, limits, reloader=reloader).run(
            stop
        )
        return seen[-1]

    def is_counted(self, status, names):
        reports = (report_of(status.tasks[name].snapshot) for name in names if name in status.tasks)
        found = [[row["tp"] for row in each["series"] if row["window"] == "all"] for each in reports]
        return found == [[self.sent[name]] for name in names]


class Source:
    def __init__(self, cluster, subscriptions):
        self._cluster, wanted = cluster, combined(subscriptions)
        self._topics, self._given = wanted.topics, from_json(wanted.position)
        cluster.open.append(self)

    def poll(self, timeout):
        cluster = self._cluster
        cluster.elapsed += SECOND
        if cluster.denied in self._topics:
            raise MonitorError(f"not allowed to read {cluster.denied}")
        if self.health().missing_topics:
            return None
        records, positions, lag = [], {}, {}
        for at, values in cluster.log.items():
            start = self._given.get(at, Position(0)).offset
            offsets = range(start, min(start + cluster.random.randrange(40), len(values)))
            records += [Records(at, offsets, [START] * len(offsets), values[start : offsets.stop])] * bool(
                offsets
            )
            positions[at], lag[at] = Position(offsets.stop), len(values) - offsets.stop
        reached = {at: START if behind else cluster.clock.now() for at, behind in lag.items()}
        before, self._given = self._given, positions
        return KafkaFetch(records, reached, lag, positions=positions, before=before)

    def health(self):
        missing = tuple(set(self._topics) - {"predictions", "labels"})
        return Health(not missing, missing)

    def close(self):
        self._cluster.open.remove(self)


def config(*names, **others):
    tasks = [
        {"name": name, **{side: {"where": {"task": name}} for side in ("predictions", "labels")}}
        for name in names
    ]
    return load_fleet(
        {"alerts": [], "windows": [], "tasks": tasks + [{"name": n} | v for n, v in others.items()]}
    )


@pytest.mark.parametrize("seed", range(3))
def test_tasks_that_stopped_at_different_places_each_count_every_record_once(seed, tmp_path):
    cluster = Cluster(seed)
    for names in ("ab", "bc", "a", "abc"):
        cluster.send("abc", 60)
        steps = iter(range(cluster.random.randrange(2, 9)))
        cluster.serve(
            tmp_path, lambda names=names: config(*names), lambda *_, steps=steps: next(steps, None) is None
        )

    def is_done(status, _):
        return not any(
            any(each.pipeline.lag.values()) for each in status.tasks.values()
        ) and cluster.is_counted(status, "abc")

    status = cluster.serve(tmp_path, lambda: config(*"abc"), is_done)
    assert [report_of(each.snapshot)["events"]["duplicates"] for each in status.tasks.values()] == [0] * 3
    assert cluster.open == []


def test_each_record_is_parsed_once(tmp_path, monkeypatch):
    cluster, parsed, parse = Cluster(3), [], RecordParser.parse
    monkeypatch.setattr(RecordParser, "parse", lambda own, parts: parsed.extend(parts) or parse(own, parts))
    cluster.send("abcd", 100)
    cluster.serve(tmp_path, lambda: config(*"abcd"), lambda status, _: cluster.is_counted(status, "abcd"))
    assert sum(len(part.values) for part in parsed) == 200


def test_a_task_that_a_reload_adds_reads_alone_and_then_shares(tmp_path):
    cluster, names, sources = Cluster(4), ["a"], []
    cluster.send("ab", 100)

    def grow(status, reloader):
        sources.append(len(cluster.open))
        if names == ["a"] and cluster.is_counted(status, "a"):
            names.append("b")
            reloader.request()
        return cluster.is_counted(status, "ab") and sources[-1] == 1

    cluster.serve(tmp_path, lambda: config(*names), grow)
    assert max(sources) == 2


def test_a_missing_or_denied_topic_stops_only_its_own_task(tmp_path):
    cluster = Cluster(5)
    cluster.denied = "secret"
    cluster.send("ab", 50)
    others = {"typo": {"labels": {"topic": "lables"}}, "denied": {"labels": {"topic": "secret"}}}
    status = cluster.serve(
        tmp_path,
        lambda: config("a", "b", **others),
        lambda status, _: status.stopped and cluster.is_counted(status, "ab"),
    )
    assert {name: each.reason for name, each in status.stopped.items()} == {
        "denied": "not allowed to read secret"
    }
    assert {name: each.pipeline.missing_topics for name, each in status.tasks.items()} == {
        "a": (),
        "b": (),
        "typo": ("lables",),
    }


def test_a_bad_edit_leaves_its_task_running_and_a_new_window_restarts_only_its_own(tmp_path):
    cluster, edits = Cluster(6), {"x": {}, "y": {}}
    cluster.send("a", 20)

    def edit(status, reloader):
        if not edits["x"] and cluster.is_counted(status, "a"):
            edits.update(x={"threshold": 7}, y={"windows": ["2h"]})
            reloader.request()
        return "y" in status.tasks and "2h" in status.tasks["y"].snapshot.windows

    status = cluster.serve(tmp_path, lambda: config("a", **edits), edit)
    assert {name: each.pipeline.reload_succeeded for name, each in status.tasks.items()} == {
        "a": True,
        "x": False,
        "y": True,
    }
    assert row_of(report_of(status.tasks["x"].snapshot), window="all")["tp"] == 20
    assert sum(status.tasks["a"].reading.read.values()) == 40  # so it did not start again


AT = TOPICS[0]


@pytest.mark.parametrize(
    ("own", "gaps"),
    [
        (Position(4, "t"), []),
        (Position(12, "other"), []),
        (Position(31, "t"), []),
        (Position(12, "t"), [Gap(AT, LOG_TRUNCATED, 0)]),
    ],
    ids=["behind the source", "in a topic that was deleted", "past the log's end", "ahead of a gap"],
)
def test_a_reader_that_would_miss_something_gets_nothing(own, gaps):
    ends = {"before": {AT: Position(5, "t")}, "positions": {AT: Position(10, "t")}}
    fetch = KafkaFetch([], {AT: START}, {AT: 20}, gaps=gaps, **ends)
    assert fetch.for_reader([AT.topic], to_json({AT: own})) is None
    assert fetch.for_reader([AT.topic], to_json(ends["before"])).gaps == gaps
