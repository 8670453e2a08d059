"""What needs Kafka: the command as users run it, the choice of a sample, and the topics' settings."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from kafka.admin import ConfigResource

from monitor.config import Config
from monitor.doctor.sampling import SampleBudget
from monitor.units import DAY, SECOND
from tests.doctor.streams import cases, labels, nightly, predictions
from tests.harness import free_port, wait_until
from tests.harness.monitor import Monitor

pytestmark = pytest.mark.system


@pytest.fixture
def clinic(kafka_clinic):
    return kafka_clinic


@pytest.fixture
def settings(clinic):
    return clinic.settings


def run(tmp_path, config, **environ):
    path = tmp_path / "given.yaml"
    path.write_text(json.dumps(config))
    command = [sys.executable, "-m", "monitor", "doctor", "--config", str(path)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environ)


def test_the_proposed_config_runs_and_counts_right(fill, settings, tmp_path):
    some, names = cases(), ("legit", "fraud")
    made = [
        (
            c.made,
            {
                "request": {"txnId": c.id, "user_id": c.made % 7},
                "scoredAt": c.made,
                "model_name": "risk",
                "out": {"probs": [round(1 - c.score, 1), c.score]},
            },
        )
        for c in some
    ]
    told = [
        (c.labelled, {"id": n, "payment": c.id, "closed_at": c.labelled / 1000, "outcome": names[c.truth]})
        for n, c in enumerate(some)
    ]
    fill(made, told)
    done = run(
        tmp_path,
        settings | {"name": "payments"},
        MONITOR_WINDOWS="[24h]",
        MONITOR_KAFKA__OPTIONS__CLIENT_ID="hush-hush",
    )
    assert done.returncode == 0, done.stderr
    assert "hush-hush" not in done.stdout + done.stderr
    assert "# FIXED Field not found: predictions.fields.score" in done.stdout
    assert "FAULT" not in done.stdout
    assert "fixed below, no faults left" in done.stdout
    assert "Secrets must still be supplied" in done.stdout
    proposal = yaml.safe_load(done.stdout)
    assert (proposal["name"], proposal["windows"]) == ("payments", ["24h"])
    assert proposal["predictions"]["fields"]["time"] == "scoredAt"
    with Monitor(tmp_path / "monitor", proposal) as service:
        for outcome, count in {"tp": 40, "fp": 20, "fn": 20, "tn": 120}.items():
            service.wait_for("window_outcomes", [count], outcome=outcome, window="24h", model="risk")


def test_a_missing_topic_is_named_with_near_matches_and_not_created(broker, topics, settings, tmp_path):
    mistyped = topics[1].replace("labels", "lables")
    done = run(tmp_path, settings | {"labels": {"topic": mistyped}})
    assert done.returncode == 0, done.stderr
    assert f"# FAULT Topic not found: {mistyped}\n#   Near matches: {topics[1]}" in done.stdout
    assert "# UNSURE No predictions to sample" in done.stdout
    assert mistyped not in broker.admin.list_topics()


def test_no_broker_is_exit_1(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    done = run(tmp_path, {"kafka": {"bootstrap_servers": address}})
    assert (done.returncode, done.stdout) == (1, "")
    assert f"error: cannot reach Kafka at {address}" in done.stderr


def test_busy_topics_with_delayed_labels_are_not_blamed(fill, doctor):
    """Labels lag by 1,000 records, so the latest 100 of each stream share no id."""
    delay = 1000 * 10 * SECOND
    some = cases(4000, 10 * SECOND, delay=0)
    due = [c._replace(labelled=c.made + delay) for c in some[:-1000]]
    fill(predictions(some), labels(due))
    visit = doctor(SampleBudget(latest=100, predictions=1200, labels=400))
    assert visit.faults == []
    assert "median is 2.8h" in visit.about("Labels come within")
    visit = doctor(SampleBudget(latest=100, predictions=120, labels=50))
    assert visit.faults == []
    assert "too many labels" in visit.about("The sample is too small to tell")


def test_a_sample_that_skips_nights_does_not_take_later_labels_for_slow_ones(fill, doctor):
    some = nightly()
    fill(predictions(some), labels(some))
    visit = doctor(SampleBudget(latest=100, predictions=600, labels=500))
    assert (visit.faults, visit.fixed) == ([], [])
    assert "The median is 12h, and the longest 12h" in visit.about("Labels come within")


def test_labels_that_are_rare_on_a_shared_topic_are_looked_for_further_back(fill, doctor, topics):
    some = cases()
    fill(predictions(some, kind=lambda c: "made") + labels(some[:50], kind=lambda c: "told"), [])
    shared = {
        "predictions": {"where": {"kind": "made"}},
        "labels": {"topic": topics[0], "where": {"kind": "told"}},
    }
    visit = doctor(SampleBudget(latest=30), **shared)
    assert visit.faults == []
    assert "accepts 50 of 50" in visit.about("Readable labels")


def test_retention_too_short_by_time_and_by_size(broker, topics, fill, doctor):
    fill(predictions(cases()), labels(cases()))
    limits = ({"retention.ms": str(2 * DAY)}, {"retention.bytes": "50000"})
    broker.admin.alter_configs([ConfigResource("TOPIC", *pair) for pair in zip(topics, limits, strict=True)])
    visit = wait_until(lambda: len((visit := doctor()).faults) == 2 and visit, 10, "both faults")
    assert f"`retention.ms` to at least {DAY + Config().join.lead_in}" in visit.about(
        f"Retention too short to rebuild from: {topics[0]}"
    )
    assert "keeps 50.0 kB" in visit.about(f"Retention too short to rebuild from: {topics[1]}")
    assert doctor(windows=["1h"], join={"wait": "30m"}).faults == []


def test_with_a_flink_job_its_topic_is_what_must_be_there_and_be_kept(broker, topics, fill, doctor):
    fill(predictions(cases()), labels(cases()))
    join = {"deltas_topic": f"deltas-{topics[0]}", "wait": "100d"}
    assert "`join.deltas_topic`" in doctor(join=join).about(f"Topic not found: deltas-{topics[0]}")
    broker.create_topic(join["deltas_topic"])
    broker.admin.alter_configs([ConfigResource("TOPIC", join["deltas_topic"], {"retention.ms": str(DAY)})])
    visit = doctor(join=join)
    assert visit.about(f"Retention too short to rebuild from: deltas-{topics[0]}")
    assert len(visit.faults) == 1
