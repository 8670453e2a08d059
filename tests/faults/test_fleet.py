"""Several tasks in one `monitor run`, under traffic: each stays exact, and each fails alone."""

import json
import os
import random
import tarfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from uuid import uuid4

import msgspec
import pytest
import yaml

from monitor.units import DAY, MINUTE, SECOND, wall_clock
from tests import oracle
from tests.faults.rig import RULES, Hooked
from tests.harness import wait_until
from tests.oracle import L, P
from tests.registry.stand_in import StandIn
from tests.registry.writers import Writers, record
from tests.traffic import Traffic, as_record, awkward_events, send

SHARING = ("spam", "fraud", "churn")
STORED = Path(__file__).parents[1] / "release" / "stored"


def task_of(event):
    """Some events stray from their id's task, so that a join across tasks would show."""
    return SHARING[(int(event.id[0], 16) + (event.time % 8 == 0)) % len(SHARING)]


class SharedTraffic(Traffic):
    def bodies(self, events):
        return [msgspec.json.encode(as_record(event) | {"task": task_of(event)}) for event in events]

    def of(self, task):
        return [event for event in self.events if task_of(event) == task]


class Fleet:
    """A monitor that has yet to start, and traffic for the tasks in `SHARING`."""

    def __init__(self, broker, topics, folder):
        self.topics, self.traffic = topics, SharedTraffic(broker, topics, ids_a_second=600)
        self.monitor = Hooked(folder, {"kafka": {"bootstrap_servers": broker.address}})

    def sharing(self, name, **settings):
        return task_on(self.topics, name, where={"task": name}) | settings

    def start(self, *tasks, **settings):
        self.monitor.config |= {"tasks": list(tasks)} | settings
        self.monitor.start()

    def reload(self, *tasks):
        self.monitor.config["tasks"] = list(tasks)
        self.monitor.reload()

    def watermark(self, task):
        [seconds] = self.monitor.values("clock_timestamp_seconds", task=task) or [0]
        return seconds

    def flows(self, task):
        """Wait until the task has read more, has passed the present, and has checkpointed."""
        monitor, now = self.monitor, time.time()
        read = sum(monitor.values("events_total", task=task))

        def has_moved():
            return (
                sum(monitor.values("events_total", task=task)) > read
                and self.watermark(task) > now
                and monitor.values("checkpoint_timestamp_seconds", task=task) > [now]
            )

        try:
            wait_until(has_moved, 30, f"{task} to move on")
        except AssertionError as error:
            error.add_note(monitor.log.read_text())
            raise

    def counted(self, task):
        return all_time_counts(self.monitor.report(task))

    def assert_exact(self, task, events, wait=DAY, **join):
        expected = oracle.window_counts(events, wall_clock() + DAY, {}, wait=wait, **join)
        assert expected
        with suppress(AssertionError):
            wait_until(lambda: self.counted(task) == expected, 30)
        assert self.counted(task) == expected, self.monitor.log.read_text()

    def verify(self, *sharing):
        self.traffic.finish()
        for task in sharing:
            self.assert_exact(task, self.traffic.of(task))

    def wait_for_log(self, text):
        wait_until(lambda: text in self.monitor.log.read_text(), 30, f"{text!r} in {self.monitor.log}")

    def close(self):
        self.monitor.stop()
        self.traffic.finish()


@pytest.fixture
def fleet(broker, topics, tmp_path):
    with closing(Fleet(broker, topics, tmp_path / "monitor")) as made:
        made.traffic.start()
        yield made


@pytest.fixture
def own_topics(broker):
    return create(broker, unused_topics())


def unused_topics():
    return tuple(f"own-{stream}-{uuid4().hex[:8]}" for stream in ("predictions", "labels"))


def create(broker, topics):
    for topic in topics:
        broker.create_topic(topic, 2)
    return topics


def task_on(topics, name, **stream):
    return {
        "name": name,
        "predictions": {"topic": topics[0]} | stream,
        "labels": {"topic": topics[1]} | stream,
    }


def send_some(broker, topics, seed):
    events = list(awkward_events(random.Random(seed), 200, wall_clock()))
    send(broker, topics, events)
    return events


def all_time_counts(report):
    return Counter({key: n for key, n in oracle.reported_counts(report).items() if key[2] == "all"})


def test_kill_9_under_traffic_leaves_every_task_exact(fleet, broker, own_topics):
    monitor, rng = fleet.monitor, random.Random(0)
    with Traffic(broker, own_topics, ids_a_second=600) as apart:
        fleet.start(
            fleet.sharing("spam"),
            fleet.sharing("fraud", join={"wait": "1s", "grace": "1h"}),
            fleet.sharing("churn", join={"wait": "3s", "grace": "1h", "unlabelled": "negative"}),
            task_on(fleet.topics, "everything"),
            task_on(own_topics, "apart"),
        )
        fleet.flows("apart")
        for client, pace in [("confluent", 250), ("kafka-python", 700)] * 2:
            time.sleep(rng.uniform(0, 0.7))
            monitor.config["kafka"]["client"] = client
            monitor.hook("pace", pace)
            monitor.restart()
            fleet.flows(rng.choice(SHARING))
    fleet.verify("spam")
    fleet.assert_exact("fraud", fleet.traffic.of("fraud"), wait=SECOND)
    fleet.assert_exact("churn", fleet.traffic.of("churn"), wait=3 * SECOND, unlabelled="negative")
    fleet.assert_exact("everything", fleet.traffic.events)
    fleet.assert_exact("apart", apart.events)

    events = fleet.traffic.of("spam")
    minute = events[len(events) // 2].time // MINUTE * MINUTE
    expected = oracle.period_counts(events, minute, minute + MINUTE, wait=DAY)
    assert monitor.period_counts(minute, minute + MINUTE, "spam") == expected
    assert monitor.values("damaged_states") == [0] * 5
    # It resumed, and did not rebuild.
    assert sum(monitor.values("events_total", task="everything")) < len(fleet.traffic.events) / 2


def test_a_reload_adds_and_removes_tasks_and_disturbs_no_other(fleet):
    monitor, (spam, fraud, churn) = fleet.monitor, map(fleet.sharing, SHARING)
    fleet.start(spam, fraud)
    fleet.flows("spam")

    fleet.reload(spam, fraud, churn)
    for task in ("spam", "fraud", "churn"):
        fleet.flows(task)

    fleet.reload(spam, churn)
    monitor.wait_for("clock_timestamp_seconds", [], task="fraud")
    with pytest.raises(OSError, match="404"):
        monitor.report("fraud")
    fleet.flows("churn")

    fleet.reload(spam, fraud, churn)
    fleet.verify(*SHARING)
    # Had it been opened again, or been given a record twice, this would differ.
    assert sum(monitor.values("events_total", task="spam")) == len(fleet.traffic.of("spam"))


def test_the_others_move_on_while_a_new_task_reads_its_backlog(fleet, broker, own_topics):
    monitor, spam, size = fleet.monitor, fleet.sharing("spam"), 300_000
    fleet.start(spam)
    for topic, field in zip(own_topics, ("prediction", "label"), strict=True):
        some = (range(first, first + 1000) for first in range(0, size, 1000))
        broker.send(topic, ({"all": [{"id": id, field: 1} for id in ids]} for ids in some))
    new = task_on(own_topics, "new", items="all")
    new["predictions"]["fields"] = {"id": "item:id", "prediction": "item:prediction"}
    new["labels"]["fields"] = {"id": "item:id", "label": "item:label"}
    fleet.flows("spam")

    fleet.reload(spam, new)
    watermarks = set()

    def has_read_it():
        read = sum(monitor.values("events_total", task="new"))
        if 0 < read < 2 * size:
            watermarks.add(fleet.watermark("spam"))
        return read == 2 * size

    wait_until(has_read_it, 60, "the backlog")
    assert len(watermarks) > 1
    assert monitor.values("window_outcomes", task="new", window="all") == [size, 0, 0, 0]
    fleet.verify("spam")


def test_the_state_folder_of_one_task_moves_in_whole(fleet, broker, own_topics):
    monitor, process = fleet.monitor, fleet.monitor.config
    alone = task_on(own_topics, "alone") | {"alerts": RULES}
    before = send_some(broker, own_topics, seed=1)
    monitor.config = process | alone
    monitor.start()
    fleet.assert_exact("alone", before)
    fired = wait_until(
        lambda: [(a["model"], a["fired_at"]) for a in monitor.report()["alerts"]], 30, "alerts"
    )
    assert monitor.terminate() == 0

    labelled = {event.id for event in before if isinstance(event, L)}
    late = [L(id, wall_clock(), 1) for id in {event.id for event in before} - labelled]
    send(broker, own_topics, late)
    monitor.config = process
    fleet.start(fleet.sharing("spam"), alone)
    fleet.assert_exact("alone", before + late)
    assert sum(monitor.values("events_total", task="alone")) == len(late)  # so the rest came from the state
    assert set(fired) <= {(a["model"], a["fired_at"]) for a in monitor.report("alone")["alerts"]}
    fleet.verify("spam")


def test_a_state_folder_of_the_release_moves_in_whole(fleet, broker, own_topics):
    monitor, folder = fleet.monitor, fleet.monitor.directory
    with tarfile.open(STORED / "binary.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    released = yaml.safe_load((folder / "config.yaml").read_text())
    stored = all_time_counts(json.loads((folder / "reports.json").read_text())["opened"])
    assert stored
    # A task must keep one of its topics through an edit, so it takes two to leave those that were stored.
    for topics in (list(zip(("predictions", "labels"), own_topics, strict=True)), own_topics):
        monitor.stop()
        fleet.start(fleet.sharing("spam"), released | task_on(topics, released["name"]))
        monitor.wait_for_checkpoint(after=0, task=released["name"])
        assert fleet.counted(released["name"]) == stored
    monitor.wait_for("caught_up", [1, 1])
    assert fleet.counted(released["name"]) == stored
    assert not (monitor.state / "checkpoint.sqlite").exists()
    fleet.verify("spam")


def test_a_missing_topic_holds_only_its_task(fleet, broker):
    monitor, missing = fleet.monitor, unused_topics()
    # It shares the predictions, so it must take up those that the others read while it waited.
    fleet.start(fleet.sharing("spam"), task_on((fleet.topics[0], missing[1]), "early"))
    fleet.flows("spam")
    monitor.wait_for("alerts_held", [0], task="spam")
    assert [monitor.values("kafka_connected", task=task) for task in ("spam", "early")] == [[1], [0]]
    assert monitor.values("alerts_held", task="early") == [1]
    assert missing[1] not in broker.admin.list_topics()

    create(broker, missing[1:])
    fleet.verify("spam")
    send(broker, missing, [event for event in fleet.traffic.events if isinstance(event, L)])
    fleet.assert_exact("early", fleet.traffic.events)
    monitor.wait_for("kafka_connected", [1, 1])


def test_damaged_state_costs_only_its_task_a_rebuild(fleet):
    monitor, tasks = fleet.monitor, [fleet.sharing(name) for name in SHARING]

    def checkpoint_of(task):
        [path] = (path for path in monitor.state.rglob("checkpoint.sqlite") if path.parent.name == task)
        return path

    fleet.start(*tasks)
    for task in SHARING:
        fleet.flows(task)
    assert monitor.terminate() == 0
    os.truncate(checkpoint_of("fraud"), 5000)
    monitor.start()
    fleet.flows("fraud")
    assert [monitor.values("damaged_states", task=task) for task in SHARING] == [[0], [1], [0]]

    checkpoint_of("churn").unlink()
    fleet.wait_for_log("was deleted or replaced")
    fleet.flows("spam")
    fleet.verify("spam", "fraud")
    assert sum(monitor.values("events_total", task="spam")) < len(fleet.traffic.of("spam"))
    monitor.reload()
    fleet.verify("churn")


def test_a_bad_config_file_stops_only_its_task(fleet):
    monitor, teams = fleet.monitor, fleet.monitor.directory / "teams"
    teams.mkdir()

    def write(name, **settings):
        (teams / f"{name}.yaml").write_text(yaml.safe_dump(fleet.sharing(name, **settings)))

    write("spam")
    write("fraud", alerts=[{"metric": "f2"}])
    write("churn")
    fleet.start("teams/*.yaml")
    fleet.flows("spam")
    assert "fraud.yaml" in monitor.log.read_text()
    assert "alerts[0].metric" in monitor.log.read_text()
    assert monitor.values("events_total", task="fraud") == []
    assert 'task="fraud"' in monitor.get("/metrics")  # or nobody could be paged

    write("fraud")
    (teams / "churn.yaml").write_text("predictions: {topic: [")
    monitor.reload()
    fleet.flows("fraud")
    monitor.wait_for("config_last_reload_successful", [0], task="churn")
    assert monitor.values("config_last_reload_successful", task="spam") == [1]
    fleet.verify(*SHARING)  # a running task keeps its last good config


def test_a_flood_of_series_takes_no_room_from_another_task(fleet, broker, own_topics):
    monitor, now = fleet.monitor, wall_clock()
    flood = [P(str(n), now, 1, f"model-{n}") for n in range(1500)] + [L(str(n), now, 1) for n in range(1500)]
    send(broker, own_topics, flood)
    fleet.start(task_on(own_topics, "flooded"), fleet.sharing("spam"), web={"max_samples": 5000})
    wait_until(lambda: fleet.counted("flooded").total() == 1500, 30, "the flood")
    fleet.flows("spam")
    fleet.verify("spam")

    assert monitor.values("folded_predictions_total", task="flooded") > [0]
    assert sum(monitor.values("series_left_out", task="flooded")) > 0
    assert sum(monitor.values("series_left_out", task="spam")) == 0
    monitor.wait_for("folded_predictions_total", [0], task="spam")
    assert sum(monitor.values("window_outcomes", task="spam", window="all")) == fleet.counted("spam").total()
    assert sum(not line.startswith("#") for line in monitor.get("/metrics").splitlines()) <= 5000


@pytest.mark.parametrize("fault", [503, "hang"])
def test_a_wait_for_the_registry_holds_only_its_task(fleet, broker, own_topics, request, fault):
    monitor, registry = fleet.monitor, StandIn()
    registry.start()
    request.addfinalizer(registry.stop)
    as_avro = Writers(registry).avro(record(id="string", timestamp="long", prediction="int", model="string"))
    events = list(awkward_events(random.Random(2), 200, wall_clock()))
    broker.send(own_topics[0], [as_avro(as_record(event)) for event in events if isinstance(event, P)])
    send(broker, own_topics, [event for event in events if isinstance(event, L)])
    registry.fault = lambda path: fault
    registry.requests.clear()

    settings = {"url": registry.url, "timeout": "5s"}
    fleet.start(task_on(own_topics, "avro"), fleet.sharing("spam"), schema_registry=settings)
    wait_until(lambda: registry.requests, 30, "a request for the schema")
    for _ in range(2):
        fleet.flows("spam")
    monitor.wait_for("alerts_held", [0], task="spam")
    assert (monitor.values("alerts_held", task="avro"), fleet.counted("avro")) == ([1], {})

    registry.fault = lambda path: None
    fleet.assert_exact("avro", events)
    assert monitor.report("avro")["events"]["rejected"] == {}
    fleet.verify("spam")
