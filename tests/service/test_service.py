"""`monitor run` on real Kafka."""

import json
import random
import subprocess
import sys
import time
from urllib.error import HTTPError

import pytest

from monitor.cli import main
from monitor.units import DAY, HOUR, wall_clock
from tests import oracle
from tests.driver import confusion, pairs
from tests.harness import Prometheus, free_port, programs, wait_until
from tests.harness.monitor import Monitor
from tests.oracle import L, P
from tests.traffic import as_record, send


def test_prometheus_returns_the_right_figures(broker, topics, monitor, tmp_path):
    send(broker, topics, pairs(confusion(tp=6, fp=2, fn=4, tn=8), wall_clock()))
    monitor.start()
    monitor.wait_for("window_outcomes", [6, 2, 4, 8], window="1h")  # or a scrape could catch half of them
    with Prometheus(tmp_path / "prometheus", [monitor.address]) as prometheus:
        for name, expected in (("precision", 0.75), ("recall", 0.6), ("f1", 12 / 18), ("accuracy", 0.7)):
            query = f'classifier_{name}_ratio{{task="classifier", model="m", class="1", window="1h"}}'
            assert [value for _, value in wait_until(lambda q=query: prometheus.query(q))] == [expected]
        lint = [programs.require("promtool"), "check", "metrics"]
        checked = subprocess.run(lint, input=monitor.get("/metrics"), capture_output=True, text=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_a_placeholder_id_is_rejected_past_its_limit_and_named(broker, topics, monitor):
    now = wall_clock()
    send(broker, topics, [P("unknown", now, 1)] * 10_025 + pairs(confusion(tp=3), now))
    with monitor:
        monitor.wait_for("rejected_events_total", [25], stream="predictions", reason="bad_id")
        monitor.wait_for("window_outcomes", [3, 0, 0, 0], window="all")
    assert "the id 'unknown': it already has 10,000 events" in monitor.log.read_text()


def test_a_waiting_prediction_survives_kills_and_clean_stops(broker, topics, monitor):
    send(broker, topics, [P("a", wall_clock(), 1)])
    with monitor:
        monitor.wait_for("waiting_events", [1], stream="predictions")
        monitor.wait_for_checkpoint(after=time.time())
    with monitor:
        send(broker, topics, [L("a", wall_clock(), 1)])
        monitor.wait_for("window_outcomes", [1, 0, 0, 0], window="all")
        assert monitor.terminate() == 0
    with monitor:
        monitor.wait_for("kafka_lag_records", [0] * 5)
        assert monitor.values("window_outcomes", window="1h") == [1, 0, 0, 0]
        assert monitor.values("events_total") == [0, 0]


def test_broken_records_cost_nothing_and_an_empty_partition_holds_nothing_up(broker, topics, monitor):
    monitor.config["windows"] = ["10s"]
    with monitor:
        monitor.wait_for("caught_up", [1])
        tomorrow, long_ago = wall_clock() + DAY, wall_clock() - 9 * DAY
        bad = [None, b"{oops", *({"id": "x", "prediction": 1, "timestamp": t} for t in (tomorrow, long_ago))]
        broker.send(topics[0], [*bad, {"id": "a", "prediction": 1}], partition=0)
        broker.send(topics[1], [{"id": "a", "label": 1}], partition=1)
        monitor.wait_for("f1_ratio", [1], window="10s")
        assert monitor.report()["events"]["rejected"] == {"malformed": 1, "future": 1, "late": 1}
        assert monitor.values("skipped_records_total", stream="predictions", reason="tombstone") == [1]
        assert topics[0] in monitor.log.read_text().partition("malformed")[2]
        monitor.hook("wall-offset", 15)  # a step this small is followed at once
        monitor.wait_for("f1_ratio", [], window="10s")
        assert monitor.values("window_outcomes", window="all") == [1, 0, 0, 0]


def test_an_old_backlog_joins_and_an_edit_needs_a_reset(broker, topics, monitor):
    start = wall_clock() - 6 * HOUR
    send(broker, topics, [P("a", start, 1), P("b", start + 5 * HOUR, 1), L("a", start + HOUR // 2, 1)])
    monitor.config["join"] = {"wait": "1h"}
    with monitor:
        monitor.wait_for("window_outcomes", [1, 0, 0, 0], window="24h")
        second = subprocess.run(monitor.command(), capture_output=True, text=True, timeout=30)
        assert (second.returncode, "in use" in second.stderr) == (1, True)
        assert monitor.terminate() == 0
    monitor.config |= {"positive": 0, "negative": 1}
    edited = subprocess.run(monitor.command(), capture_output=True, text=True, timeout=30)
    assert (edited.returncode, "positive" in edited.stderr) == (2, True)
    monitor.start("--reset-state")
    monitor.wait_for("window_outcomes", [0, 0, 0, 1], window="24h")
    assert monitor.values("complete_since_timestamp_seconds", window="24h") == [start // 60_000 * 60]


def test_probes_and_sigterm_do_not_depend_on_kafka(tmp_path):
    with Monitor(tmp_path, {"kafka": {"bootstrap_servers": f"127.0.0.1:{free_port()}"}}) as monitor:
        assert monitor.get("/-/healthy") == "ok\n"
        assert monitor.values("caught_up") == monitor.values("kafka_connected") == [0]
        assert set(monitor.values("rejected_events_total")) == {0}
        with pytest.raises(HTTPError, match="404"):
            monitor.get("/nowhere")
        assert monitor.terminate() == 0


@pytest.mark.system
def test_the_demo_serves_its_page_and_stops_cleanly(tmp_path):
    with Monitor(tmp_path) as demo:
        wait_until(lambda: "spam-filter" in demo.get("/"), 60, "the page to show the model")
        demo.wait_for("caught_up", [1] * 4)
        assert "keyword-rules" in demo.get("/?task=spam")
        assert demo.terminate() == 0


def test_the_demo_feeds_topics_that_the_default_config_reads(broker, tmp_path):
    with subprocess.Popen([sys.executable, "-m", "monitor", "demo", "--kafka", broker.address]) as demo:
        try:
            with Monitor(tmp_path, {"kafka": {"bootstrap_servers": broker.address}}) as monitor:
                wait_until(
                    lambda: monitor.values("f1_ratio", model="spam-filter", window="5m") > [0.9],
                    60,
                    "a good F1",
                )
        finally:
            demo.terminate()
    assert demo.returncode == 0


def test_labels_uploaded_nightly_give_the_same_counts_as_a_replay(broker, topics, monitor, tmp_path, capsys):
    rng, now = random.Random(5), wall_clock()
    made = [P(str(n), now - rng.randrange(20 * HOUR), rng.randrange(2)) for n in range(2000)]
    upload = [L(p.id, rng.randrange(p.time, now), rng.randrange(2)) for p in made]
    with monitor:
        send(broker, topics, made)
        monitor.wait_for("waiting_events", [2000, 0])
        monitor.wait_for("caught_up", [1])
        send(broker, topics, upload)
        monitor.wait_for("waiting_events", [0, 0])
        live = monitor.report()
    for name, events in (("p", made), ("l", upload)):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(as_record(e)) + "\n" for e in events))
    files = [str(tmp_path / name) for name in ("p.jsonl", "l.jsonl")]
    assert main(["replay", *files, "--json", "--as-of", live["as_of"]]) == 0
    replayed = json.loads(capsys.readouterr().out)
    assert (live["series"], live["events"]) == (replayed["series"], replayed["events"])
    assert sum(oracle.reported_counts(live).values()) > 4000


def test_the_page_names_a_missing_topic_until_it_exists(broker, topics, monitor):
    absent = f"{topics[1]}-to-come"
    monitor.config["labels"] = {"topic": absent}

    def notices():
        return dict(json.loads(monitor.get("/?data"))["notices"])

    with monitor:
        text = wait_until(lambda: notices().get("A topic is missing"))
        assert f"does not have the topic `{absent}`." in text
        assert "Kafka is unreachable" not in notices()
        broker.create_topic(absent)
        wait_until(lambda: list(notices()) == ["No outcomes yet"], 30, "only the wait for events to be left")
        assert f"Labels counted from the topic `{absent}`: 0." in notices()["No outcomes yet"]


def test_edits_keep_the_state_and_a_new_topic_is_read_from_within_grace(broker, topics, monitor):
    chargebacks, now = f"{topics[1]}-chargebacks", wall_clock()
    broker.create_topic(chargebacks, 2)
    for age, id in ((3 * DAY, "too old"), (0, "waiting")):
        broker.producer.send(
            chargebacks, json.dumps({"id": id}).encode(), partition=0, timestamp_ms=now - age
        )
    broker.producer.flush()
    broker.send(topics[0], [{"id": "waiting", "score": 0.6}])
    with monitor:
        monitor.wait_for("waiting_events", [1, 0])
        monitor.wait_for("caught_up", [1])
        assert monitor.terminate() == 0
    monitor.config["labels"] = [{"topic": chargebacks, "value": 1}, monitor.config["labels"]]
    monitor.config["segments"] = ["country"]
    with monitor:
        monitor.wait_for("window_outcomes", [1, 0, 0, 0], window="all")
        monitor.config["threshold"] = 0.7
        monitor.reload()
        wait_until(lambda: "was reloaded" in monitor.log.read_text(), 30, "the reload")
        broker.send(topics[0], [{"id": "next", "score": 0.6}])
        broker.send(topics[1], [{"id": "next", "label": 1}])
        monitor.wait_for("window_outcomes", [1, 0, 1, 0], window="all")
        assert monitor.values("events_total") == [1, 2]
        assert set(monitor.values("rejected_events_total")) == {0}
        [clock] = monitor.values("clock_timestamp_seconds")
        wait_until(lambda: monitor.values("clock_timestamp_seconds") > [clock], 30, "the clock to move")


def test_two_label_sources_with_weights_and_class_lists(broker, topics, monitor):
    labels = [
        {"topic": topics[1], "where": {"kind": "report"}, "value": "spam", "fields": {"id": "post"}},
        {"topic": topics[1], "where": {"kind": "review"}, "fields": {"label": "policies", "weight": "w"}},
    ]
    monitor.config |= {"classes": ["spam", "abuse"], "multilabel": True, "labels": labels}
    records = [
        *((0, {"id": id, "prediction": {"spam": 0.9, "abuse": 0.2}}) for id in "abc"),
        (1, {"kind": "report", "post": "a"}),
        (1, {"kind": "report", "post": "b"}),
        (1, {"kind": "review", "id": "b", "policies": ["abuse"], "w": 4}),
        (1, {"kind": "review", "id": "c", "policies": [], "w": -1}),
    ]
    for at, (side, record) in enumerate(
        records, wall_clock() - len(records)
    ):  # the review is the later label
        broker.send(topics[side], [record | {"timestamp": at}])
    with monitor:
        monitor.wait_for("rejected_events_total", [1], stream="labels", reason="bad_weight")
        monitor.wait_for("precision_ratio", [0.2], window="all", **{"class": "spam"})
        monitor.wait_for("window_weighted_outcomes", [4], window="all", outcome="fn", **{"class": "abuse"})
