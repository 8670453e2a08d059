"""`monitor run` on real Kafka, with a stand-in for the registry."""

import json
import time

import pytest

from monitor.cli import main
from tests.harness import wait_until
from tests.harness.monitor import Monitor
from tests.registry.writers import Writers, record

FIRST_ID = 2**62  # neighbours would collide as floats
# Scores and labels, at a threshold of 0.29: 4 TP, 3 FP, 2 FN and 1 TN.
CASES = [(0.29, True)] * 4 + [(0.9, False)] * 3 + [(0.28, True)] * 2 + [(0.0, False)]


@pytest.fixture
def monitor(tmp_path, broker, topics, registry):
    config = {
        "kafka": {"bootstrap_servers": broker.address},
        "schema_registry": {"url": registry.url, "timeout": "1m"},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1]},
        "threshold": 0.29,
    }
    service = Monitor(tmp_path / "monitor", config)
    yield service
    service.stop()


def traffic(writers):
    predictions, labels = [], []
    for prediction, label in writers:
        for score, truth in CASES:
            id = FIRST_ID + len(labels)
            predictions.append(prediction({"id": id, "score": score}))
            labels.append(label({"id": id, "label": truth}))
    return predictions, labels


def test_every_format_and_version_in_one_topic_gives_right_counts(
    broker, topics, monitor, registry, write, capsys
):
    avro_label = write.avro(record(id="long", label="boolean"))
    as_json = write.json({"title": "Event", "type": "object", "required": ["id"]})
    in_header = Writers(registry, in_header=True).protobuf("Prediction")
    predictions, labels = traffic(
        [
            (write.avro(record(id="long", score="float")), avro_label),
            (write.avro(record(score=["null", "double"], model=["null", "string"], id="long")), dict),
            (write.protobuf("Prediction"), write.protobuf("Rich.Label")),
            (as_json, as_json),
            (dict, avro_label),
            (in_header, dict),
        ]
    )
    broker.send(topics[0], [b"\0\0\0\0\x63", predictions[0][:-1], *predictions[: -len(CASES)]], partition=0)
    for value, headers in predictions[-len(CASES) :]:
        broker.send(topics[0], [value], headers=headers)
    broker.send(topics[1], labels)
    with monitor:
        monitor.wait_for("window_outcomes", [24, 18, 12, 6], window="all")
        assert monitor.report()["events"]["rejected"] == {"malformed": 2}
        assert f"topic {topics[0]}, partition 0, offset 0" in monitor.log.read_text()
    assert main(["replay", "--config", str(monitor.config_file), "--kafka", "--json"]) == 0
    replayed = json.loads(capsys.readouterr().out)
    [row] = [row for row in replayed["series"] if row["window"] == "all"]
    assert [row[outcome] for outcome in ("tp", "fp", "fn", "tn")] == [24, 18, 12, 6]
    assert replayed["events"]["rejected"] == {"malformed": 2}


def test_an_outage_holds_the_stream_and_loses_nothing(broker, topics, monitor, registry, write):
    predictions, labels = traffic([(write.protobuf("Prediction"), dict)])
    with monitor:
        monitor.wait_for("caught_up", [1])
        registry.stop()
        broker.send(topics[0], predictions)
        broker.send(topics[1], labels)
        wait_until(lambda: "Holding the stream" in monitor.log.read_text())
        watermark = monitor.values("clock_timestamp_seconds")
        monitor.wait_for_checkpoint(after=time.time() + 2)
        assert monitor.values("clock_timestamp_seconds") == watermark
        assert monitor.get("/-/healthy") == "ok\n"
        assert monitor.report()["events"]["rejected"] == {}
        assert monitor.log.read_text().count("Holding the stream") == 1

        registry.requests.clear()
        registry.fault = lambda path: "hang"
        registry.start()
        wait_until(lambda: registry.requests)
        assert monitor.terminate() == 0  # it would give up before the request's timeout of a minute

    registry.requests.clear()
    registry.fault = lambda path: 403
    with monitor:
        wait_until(lambda: len(registry.requests) > 1)
        registry.fault = lambda path: None
        monitor.wait_for("window_outcomes", [4, 3, 2, 1], window="all")
        monitor.wait_for("caught_up", [1])
        events = monitor.report()["events"]
        assert (events["rejected"], events["duplicates"]) == ({}, 0)
