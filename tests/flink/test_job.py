"""The job on real Flink and Kafka gives the report that the single process gives."""

import json
import random
import subprocess
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks import release
from monitor.config import Config
from monitor.flink import flink_job
from monitor.flink.connector import PASSWORD_VARIABLE
from monitor.flink.join import KEPT_EVENTS
from monitor.units import MINUTE, SECOND, wall_clock
from tests.flink.comparison import configs, equal_estimates, equal_outcomes, job_keys, send
from tests.harness import wait_until
from tests.harness.flink import Flink
from tests.harness.monitor import Monitor
from tests.harness.secured import PASSWORD, USER, SecuredBroker

pytestmark = [pytest.mark.flink, pytest.mark.timeout(900)]

MODES = {
    "on_label": {"settle": "on_label", "weighted": True},
    "after_wait": {"settle": "after_wait"},
    "negative": {"unlabelled": "negative", "weighted": True},
}


@pytest.fixture(scope="module")
def flink(tmp_path_factory):
    with Flink(tmp_path_factory.mktemp("flink"), variables={PASSWORD_VARIABLE: PASSWORD}) as cluster:
        yield cluster


@pytest.mark.parametrize("mode", MODES)
def test_the_report_equals_the_single_process_even_after_a_task_manager_dies(
    mode, flink, broker, topics, tmp_path
):
    config, scaled = configs(broker, topics, **MODES[mode])
    rng = random.Random(mode)
    with ExitStack() as stack:
        single, fleet = (
            stack.enter_context(Monitor(tmp_path / n, c)) for n, c in (("single", config), ("fleet", scaled))
        )
        send(broker, topics, rng, 500)
        job = stack.enter_context(flink.running(flink_job(Config.model_validate(scaled))))

        before = equal_outcomes(single, fleet)
        assert before > 300

        checkpoints = flink.checkpoints(job)
        while flink.checkpoints(job)["completed"] == checkpoints["completed"]:
            send(broker, topics, rng, 100)
            time.sleep(0.3)
        for _ in range(8):  # past the checkpoint, and long enough for deltas to reach an open transaction
            send(broker, topics, rng, 100)
            time.sleep(0.3)
        flink.task_managers[0].stop()
        send(broker, topics, rng, 500)
        if mode == "negative":
            fleet.wait_for("caught_up", [0], timeout=60)
            assert (fleet.values("alerts_held"), single.values("caught_up")) == ([1], [1])
        flink.task_managers[0].start()
        assert equal_outcomes(single, fleet) > before + 800
        assert flink.checkpoints(job)["restored"] > checkpoints["restored"]
        assert fleet.values("caught_up") == [1]

        if mode == "on_label":  # a job with other windows takes over from a savepoint
            resume = f"SET 'execution.state-recovery.path' = '{flink.stop_with_savepoint(job)}';\n"
            send(broker, topics, rng, 500)
            edited = Config.model_validate(scaled | {"windows": ["1h", "2h", "24h"]})
            stack.enter_context(flink.running(resume + flink_job(edited)))
            assert equal_outcomes(single, fleet) > before + 1200
            assert equal_estimates(single, fleet)


@pytest.mark.parametrize("state_format", [1, 2])
def test_the_service_reads_the_deltas_of_the_released_job(state_format, flink, broker, topics, tmp_path):
    config, scaled = configs(broker, topics)
    old_config = tmp_path / "released.yaml"
    old_config.write_text(
        json.dumps(
            scaled | {"join": scaled["join"] | {"flink_state_format": state_format}}, ensure_ascii=False
        )
    )
    sql = subprocess.check_output(
        [*release.python(), "-m", "monitor", "flink", "--config", old_config], text=True
    )
    send(broker, topics, random.Random(1), 500, as_released=True)
    with (
        Monitor(tmp_path / "single", config) as single,
        Monitor(tmp_path / "fleet", scaled) as fleet,
        flink.running(sql),
    ):
        assert equal_outcomes(single, fleet, dated=False) > 300
        assert fleet.report()["estimates"] == []


UUID = "3f2b8c1e-9a4d-4e6f-b1c2-7d8e9f0a1b2"
# The JSON of a prediction's id, and a label's id.
SAME_IDS = [
    *[("42.0", 42), ("40.0", "40"), ("1e3", 1000), ("7.5", "7.5"), ('"true"', "true"), ('"101.0"', 101)],
    *[('"102.000000#2"', "102#2"), ('"1.2e+07"', 12_000_000), ('"1.3E7"', 13_000_000), ('"-0.0"', 0)],
    *[('"\'-x7"', "-x7"), ('"=\\"00101\\""', "00101"), ('"1.2e+12"', 1_200_000_000_000)],
    *[(f'"{UUID.upper()}C"', f"{UUID}c"), (f'"{{{UUID}d}}"', f"urn:uuid:{UUID}d")],
    *[
        ('"PyuMHppNTm+xwn2OnwobLg=="', f"{UUID}e"),
        ('"12345678901234567890123.00"', "12345678901234567890123"),
    ],
]
OTHER_IDS = [
    *[('"007"', 7), ("true", "false"), ("[1]", 1), ('"1e5"', 100_000), ('"4E10"', 40_000_000_000)],
    *[
        ('"1.10"', "1.1"),
        ('"ABC"', "abc"),
        ('"\'x8"', "x8"),
        ('" NaN "', "nan"),
        ('"1.23457E+11"', 123457000000),
    ],
    *[('"1.79e+18"', 1790000000000000000), ('"9007199254740994.0"', 9007199254740994), ('"1,5e+3"', 1500)],
]


def test_odd_records_are_read_as_the_single_process_reads_them(flink, broker, topics, tmp_path):
    config = {
        "kafka": {"bootstrap_servers": broker.address},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1], "where": {"kind": "truth"}, "fields": {"id": "ref | id"}},
        "positive": ["1", "groß", "é"],
        "negative": "0",
        "windows": ["1h"],
    }
    scaled = config | {"join": job_keys(topics)}
    broker.create_topic(scaled["join"]["deltas_topic"])
    second = (datetime.now(UTC) - timedelta(minutes=1)).strftime("%Y-%m-%dT%H:%M:%S")
    scores = [
        '"NaN"',
        '"0.9f"',
        "true",
        '"0,8"',
        "1e-400",
        "1e400",
        "1.0004",
        "-0.0004",
        "2",
        '"85 %"',
        "null",
    ]
    classes = ["[0]", '{"a": 0}', '"groß"', '"e\\u0301"', '"1,0"', "null", '""', '"NULL"', '"f"', '"error"']
    times = ['{"a": 1}', "1e99", '"NULL"', *(f'"{second}{tail}"' for tail in (",123z", " +00:00", " UTC"))]
    odd = [
        *({"prediction": each} for each in classes),
        *({"score": each, "prediction": served} for each in scores for served in ("0", "null")),
        *({"version": each} for each in ["[1]", "1.10", '"e\\u0301"', '"a\\u00a0"', '"a\\nb|["', '"NULL"']),
        *({"timestamp": each} for each in times),
    ]
    labels = [{"ref": "nan", "id": f"odd{n}"} for n in range(len(odd))]
    odd += [{"id": spelling} for spelling, _ in SAME_IDS + OTHER_IDS]
    labels += [{"id": other} for _, other in SAME_IDS + OTHER_IDS]
    for n, spellings in enumerate(odd):
        name = f'"odd{n}"'
        fields = {"id": name, "model": name, "prediction": "1", "score": "0.9"} | spellings
        broker.send(topics[0], [("{" + ",".join(f'"{k}":{v}' for k, v in fields.items()) + "}").encode()])
    broker.send(
        topics[1], [b"{oops", {"kind": "other"}, *(each | {"label": 1, "kind": "truth"} for each in labels)]
    )
    with (
        Monitor(tmp_path / "single", config) as single,
        Monitor(tmp_path / "fleet", scaled) as fleet,
        flink.running(flink_job(Config.model_validate(scaled))),
    ):
        equal_outcomes(single, fleet)
        joined = {row["model"] for row in fleet.report()["series"] if row["tp"]}
        ids = range(len(odd) - len(SAME_IDS + OTHER_IDS), len(odd))
        assert [f"odd{n}" in joined for n in ids] == [True] * len(SAME_IDS) + [False] * len(OTHER_IDS)

        broker.send(topics[0], [{"id": "unknown", "score": 0.9}] * 5000)
        rejected = sum(single.values("rejected_events_total", reason="bad_id", stream="predictions"))
        rejected += 5000 - KEPT_EVENTS - 1
        fleet.wait_for("rejected_events_total", [rejected], 120, reason="bad_id", stream="predictions")


def test_nightly_ids_and_unlisted_classes_count_as_in_the_single_process(flink, broker, topics, tmp_path):
    """A night lasts half a wait, and there are more than an id's history holds."""
    config = {
        "kafka": {"bootstrap_servers": broker.address},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1]},
        "classes": ["cat", "dog"],
        "aliases": {"LABEL_0": "cat"},
        "ignore_labels": [-100, "unsure"],
        "windows": ["1h"],
        "join": {"wait": "20s", "grace": "1h"},
    }
    scaled = config | {"join": config["join"] | job_keys(topics)}
    broker.create_topic(scaled["join"]["deltas_topic"])
    rng, start, nights = random.Random(2), wall_clock() - 16 * MINUTE, 80

    def events(field, values, some, delay):
        times = (start + night * 10 * SECOND + delay for night in some)
        return [{"id": n, "timestamp": at, field: rng.choice(values)} for at in times for n in range(3)]

    with (
        Monitor(tmp_path / "single", config) as single,
        Monitor(tmp_path / "fleet", scaled) as fleet,
        flink.running(flink_job(Config.model_validate(scaled))),
    ):
        for first in range(0, nights, 20):
            some = range(first, first + 20)
            broker.send(topics[0], events("prediction", ["cat", "dog", "label_0", "fox", None], some, 0))
            broker.send(topics[1], events("label", ["cat", "dog", "LABEL_0", "owl"] * 3 + [-100], some, 3000))
            fleet.wait_for("events_total", [3 * some.stop], 120, stream="predictions")
        assert equal_outcomes(single, fleet) > 2.5 * nights
        assert sum(fleet.values("rejected_events_total")) == 0
        assert sum(fleet.values("confusion_outcomes", window="1h", actual="__other__")) > 20


def test_a_backlog_behind_idle_topics_shows_as_blind_and_never_pages(flink, broker, topics, tmp_path):
    """Flink's watermark runs on here, and the predictions, whose labels are still to come, all look wrong."""
    config = {
        "kafka": {"bootstrap_servers": broker.address},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1], "max_silence": "1h"},
        "join": {"wait": "4s", "grace": "1h", "unlabelled": "negative"} | job_keys(topics),
        "alerts": [{"metric": "precision", "below": 0.9}],
    }
    broker.create_topic(config["join"]["deltas_topic"], 2)
    then, ids = wall_clock() - 10 * MINUTE, []

    def send_old(topic, some, fields):
        broker.send(topic, [{"id": n} | fields for n in some], timestamp_ms=then)

    with (
        Monitor(tmp_path / "fleet", config) as fleet,
        flink.running(flink_job(Config.model_validate(config))),
    ):
        fleet.wait_for("caught_up", [1], timeout=90)
        shown = set()
        for _ in range(45):
            ids += range(len(ids), len(ids) + 20)
            send_old(topics[0], ids[-20:], {"score": 0.9})
            time.sleep(1)
            shown |= {*fleet.values("caught_up")}
        assert (shown, fleet.values("alerts_held")) == ({0, 1}, [1])
        assert sum(fleet.values("window_outcomes", window="all", outcome="fp")) > 300
        send_old(topics[1], ids, {"label": 1})
        fleet.wait_for("window_outcomes", [len(ids)], timeout=60, window="all", outcome="tp")
        fleet.wait_for("alerts_held", [0], timeout=90)
        assert fleet.report()["alerts"] == []


def test_keys_headers_classes_and_a_secured_cluster(flink, tmp_path):
    with SecuredBroker(tmp_path / "kafka") as broker:
        for topic in ("events", "deltas"):
            broker.create_topic(topic, 2)
        config = {
            "kafka": broker.settings(
                "SASLTLS", sasl={"mechanism": "SCRAM-SHA-512", "username": USER, "password": PASSWORD}
            ),
            "classes": ["null", "012", "It's"],
            "predictions": {"topic": "events", "where": {"header:type": "scored"}, "fields": {"id": "key:"}},
            "labels": {
                "topic": "events",
                "where": {"header:type": "closed"},
                "fields": {"id": "a.ref | ref"},
                "value": "012",
            },
            "join": {"deltas_topic": "deltas"},
        }
        for n, predicted in enumerate(["NULL", "012", " it's ", "12"]):
            broker.send("events", [{"prediction": predicted}], key=b"%d" % n, headers=[("type", b"scored")])
            broker.send("events", [{"ref": n} if n % 2 else {"a.ref": str(n)}], headers=[("type", b"closed")])
        with (
            Monitor(tmp_path / "fleet", config) as fleet,
            flink.running(flink_job(Config.model_validate(config))),
        ):
            fleet.wait_for("confusion_outcomes", [1, 1, 1, 1], timeout=90, window="5m", actual="012")
            fleet.wait_for("caught_up", [1])


def test_an_id_is_forgotten_once_it_has_had_no_event_for_as_long_as_state_is_kept(
    flink, broker, topics, tmp_path
):
    config = {
        "kafka": {"bootstrap_servers": broker.address},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1]},
        "join": {"wait": "1s", "grace": "1s"} | job_keys(topics),
    }
    kept_seconds = 3 * 1 + 1 + 12
    broker.create_topic(config["join"]["deltas_topic"])
    then = wall_clock()  # of every event, so that only expiry can part them

    def send_then(topic, ids, **fields):
        broker.send(topic, [{"id": each} | fields for each in ids], partition=0, timestamp_ms=then)

    def outcomes():
        cells = ("tp", "fp", "fn", "tn")
        return {cell: sum(fleet.values("window_outcomes", window="all", outcome=cell)) for cell in cells}

    send_then(topics[0], ["alone", "crowded", "crowded"], prediction=1)
    with (
        Monitor(tmp_path / "fleet", config) as fleet,
        flink.running(flink_job(Config.model_validate(config), max_downtime=12 * SECOND)) as job,
    ):
        tasks = " ".join(vertex["name"] for vertex in flink.api(f"jobs/{job}")["vertices"])
        assert tasks.count("OverAggregate") == 3, "the plan keeps some state twice"

        fleet.wait_for("events_total", [3], timeout=120, stream="predictions")
        send_then(topics[0], ["busy"], prediction=1)
        for _ in range(kept_seconds + 2):
            time.sleep(1)
            send_then(topics[0], ["busy"], prediction=0)
        # An id's first prediction counts. So each id that is remembered is predicted positive.
        send_then(topics[0], ["crowded", "crowded"], prediction=0)
        send_then(topics[1], ["alone", "crowded"], label=1)
        send_then(topics[1], ["busy"], label=0)
        fleet.wait_for("events_total", [3], timeout=90, stream="labels")
        with suppress(AssertionError):
            wait_until(lambda: outcomes() == {"tp": 0, "fp": 1, "fn": 1, "tn": 0}, 60)
        assert outcomes() == {"tp": 0, "fp": 1, "fn": 1, "tn": 0}
