"""`monitor replay --kafka` and `monitor send`, on the real broker."""

import json
import random

import pytest
from kafka import TopicPartition

from monitor.cli import main
from monitor.units import HOUR, MINUTE, wall_clock
from tests import oracle
from tests.harness import wait_until


@pytest.fixture
def run(monitor, capsys, caplog):
    caplog.set_level("NOTSET", "monitor.decode")  # `send` raises it, and this puts it back

    def command(name, *flags):
        monitor.command()  # writes the config
        status = main([name, "--config", str(monitor.config_file), *map(str, flags)])
        return status, *capsys.readouterr()

    return command


def replayed(run, *flags):
    status, out, err = run("replay", "--kafka", "--json", *flags)
    assert status == 0, err
    return json.loads(out)


def counts(report, window="all"):
    return {key: count for key, count in oracle.reported_counts(report).items() if key[2] == window}


def cells(report):
    [row] = [row for row in report["series"] if row["window"] == "all"]
    return [row[cell] for cell in ("tp", "fp", "fn", "tn")]


@pytest.mark.parametrize("settle", ["on_label", "after_wait"])
def test_a_replay_equals_the_service_and_leaves_no_trace(broker, topics, monitor, run, settle):
    monitor.config["join"] = {"wait": "1h", "grace": "24h", "settle": settle}
    rng, now = random.Random(5), wall_clock()
    for age in range(10 * HOUR, 80 * MINUTE, -20 * MINUTE):
        for topic, field in zip(topics, ("prediction", "label"), strict=True):
            events = [{"id": rng.randrange(90), field: rng.randrange(2)} for _ in range(20)]
            broker.send(topic, events, timestamp_ms=now - age)
    groups, start = broker.admin.list_groups(), now - 4 * HOUR
    whole, part = replayed(run), replayed(run, "--from", start)
    assert broker.admin.list_groups() == groups
    assert 0 < part["events"]["labels"] < whole["events"]["labels"] == 520
    assert 0 < sum(counts(part, "period").values()) < sum(counts(whole).values())
    with monitor:
        wait_until(lambda: counts(monitor.report()) == counts(whole), 30, "the replay's counts")
        assert monitor.period_counts(start, now) == counts(part, "period")


def test_a_period_that_retention_has_cut_is_flagged(broker, topics, run):
    now = wall_clock()
    for age in (3 * HOUR, HOUR):
        broker.send(topics[0], [{"id": age, "prediction": 1}], partition=0, timestamp_ms=now - age)
    broker.send(topics[1], [{"id": HOUR, "label": 1}])

    def is_flagged(start):
        return "incomplete_period" in [one["code"] for one in replayed(run, "--from", start)["warnings"]]

    assert not is_flagged("-2h")
    broker.admin.delete_records({TopicPartition(topics[0], 0): 1})
    assert (is_flagged("-2h"), is_flagged("-30m")) == (True, False)


def test_a_missing_topic_is_named_and_not_created(broker, topics, monitor, run, tmp_path):
    missing = monitor.config["labels"]["topic"] = f"{topics[1]}-typo"
    (file := tmp_path / "labels.csv").write_text("id,label\na,1\n")
    for status, _, err in (run("replay", "--kafka"), run("send", file)):
        assert status == 1
        assert f"has no topic {missing}" in err
    assert missing not in broker.admin.list_topics()


@pytest.mark.parametrize("timed", [False, True])
def test_a_resend_adds_nothing_and_undoes_no_correction(broker, topics, monitor, run, tmp_path, timed):
    fields = {"id": "key:case.id", "label": "review.verdicts.0", "time": "header:at"}
    monitor.config["labels"] |= {"fields": fields, "where": {"header:type": "review"}}
    broker.send(topics[0], [{"id": name, "prediction": 1} for name in "abc"])
    column, time = (",timestamp", f",{wall_clock() - MINUTE}") if timed else ("", "")
    first, correction = tmp_path / "first.csv", tmp_path / "correction.csv"
    first.write_text(f"id,label{column}\na,1{time}\nb,0{time}\nb,1{time}\nc,0{time}\nnobody,1{time}\n")
    correction.write_text(f"id,label{column}\na,0{time}\n")

    assert run("send", first)[:2] == (0, f"Sent 4 labels to {topics[1]}; 0 were there already.\n")
    assert cells(replayed(run)) == [2, 1, 0, 0]
    assert run("send", correction)[0] == 0
    assert run("send", first)[:2] == (0, f"Sent 0 labels to {topics[1]}; 4 were there already.\n")
    report = replayed(run)
    assert (cells(report), report["events"]["labels"]) == ([1, 2, 0, 0], 5)


def test_a_bad_last_row_sends_nothing(topics, run, tmp_path):
    (file := tmp_path / "labels.csv").write_text("id,label\na,1\nb,maybe\n")
    status, _, err = run("send", file)
    assert status == 2
    assert "labels.csv, line 3: `label`: 'maybe'" in err
    file.write_text("id,label\na,1\n")
    assert run("send", file, "--dry-run")[0] == 0
    assert "Sent 1 labels" in run("send", file)[1]


def test_a_sample_counts_by_its_weights_with_no_config(broker, topics, monitor, run, tmp_path):
    broker.send(topics[0], [{"id": id, "prediction": 1} for id in "abc"])
    broker.send(topics[1], [{"id": "a", "label": 1, "weight": 70}])
    reviews = tmp_path / "reviews.csv"
    reviews.write_text("id,model,version,timestamp,score,prediction,weight,label\nb,,,,,1,8,1\nc,,,,,1,1,0\n")

    def precision(report):
        return [row["precision"] for row in report["series"] if row["window"] == "all"]

    with monitor:
        wait_until(lambda: precision(monitor.report()) == [1], 30, "the plain label")
        assert "Sent 2 labels" in run("send", reviews)[1]
        assert "Sent 0 labels" in run("send", reviews)[1]
        wait_until(lambda: precision(monitor.report()) == [0.9], 30, "the weighted reviews")
    assert precision(replayed(run)) == [0.9]
