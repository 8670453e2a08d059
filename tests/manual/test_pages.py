"""Every example of the manual, run as written. Each test supplies only what the page's reader would have."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import trustme
import yaml

from monitor.cli import _parser
from monitor.units import DAY, HOUR, MINUTE, wall_clock
from tests.driver import cells, row_of
from tests.harness import Broker, Prometheus, programs, wait_until
from tests.harness.server import http
from tests.manual.reader import PAGES, ROOT, Reader, blocks_of, missing, run

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    """Not the shared broker, since the pages choose the topics' names."""
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def reader(request, kafka, tmp_path, monkeypatch):
    """Of the page that the test is named after."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MONITOR_KAFKA__BOOTSTRAP_SERVERS", kafka.address)
    Path("config").symlink_to(ROOT / "config")
    [page] = [page for page in PAGES if request.node.name == f"test_{page.stem.lower()}"]
    reading = Reader(page)
    yield reading
    reading.close()
    assert not reading.unread
    assert not reading.left_to_the_test


def take(reader, start):
    """What the reader could not run, for the test to check in another way."""
    taken = [text for text in reader.left_to_the_test if text.startswith(start)]
    reader.left_to_the_test = [text for text in reader.left_to_the_test if text not in taken]
    assert taken
    return taken


def get(reader, path):
    with http.open(reader.url + path, timeout=10) as response:
        return response.read().decode()


def cases(count, span, seed, prefix=""):
    """Scored cases of the last `span`, with a precision near 0.89 and a recall near 0.84."""
    random = np.random.default_rng(seed)
    truth = random.random(count) < 0.25
    columns = {
        "id": [f"{prefix}c{number}" for number in range(count)],
        "timestamp": wall_clock() - span + np.arange(count) * (span - MINUTE) // count,
        "score": (1 / (1 + np.exp(2.9 - 4.5 * truth - 1.6 * random.standard_normal(count)))).round(4),
        "label": truth.astype(int),
    }
    return pd.DataFrame(columns)


def save(frame, *more):
    frame[["id", "timestamp", "score", *more]].to_csv("predictions.csv", index=False)
    frame[["id", "timestamp", "label"]].to_csv("labels.csv", index=False)


def publish(kafka, topic, frame):
    kafka.create_topic(topic)
    kafka.send(topic, frame.to_dict("records"))


def save_scored():
    scored = cases(5000, DAY, 1).rename(columns={"score": "probability", "label": "churned"})
    scored[["probability", "churned"]].to_csv("scored.csv", index=False)


def save_secrets(*names):
    authority = trustme.CA()
    issued = authority.issue_cert("monitor.test")
    authority.cert_pem.write_to_path("ca.pem")
    issued.cert_chain_pems[0].write_to_path("tls.crt")
    issued.private_key_pem.write_to_path("tls.key")
    for name in names:
        Path(name).write_text("a secret\n")


def test_every_page_with_an_example_has_a_test():
    assert {f"test_{page.stem.lower()}" for page in PAGES if blocks_of(page.read_text())} <= globals().keys()


def test_a_line_that_is_not_printed_is_found():
    [block] = blocks_of("# A\n```sh\necho a\n```\nIt prints:\n```text\na   b\nc\n```\n")
    assert missing(block.prints, " a b\nc d\n") == ["c"]


def test_readme(reader):
    save_scored()
    reader.follow()
    wait_until(lambda: "spam-filter" in get(reader, "/?task=spam"))
    assert "\nmake lint test " in (ROOT / ".ci/run").read_text() and take(reader, "make test")
    take(reader, "pip install .")  # as the Dockerfile's test does
    [records] = take(reader, "{")
    for name, record in zip(("prediction", "label"), records.splitlines(), strict=True):
        Path(f"{name}.json").write_text(record)
    report = json.loads(run("monitor replay prediction.json label.json --json"))
    assert cells(row_of(report, window="all")) == (1, 0, 0, 0)


def test_tutorial(reader, kafka):
    programs.require("prometheus")
    reader.follow("1. Install")
    take(reader, ("python3 -m venv", "pip install ."))
    reader.step()  # before any traffic, for which this broker would create the topics itself
    wait_until(lambda: {"mail-scores", "mail-reviews"} <= set(kafka.admin.list_topics()))
    assert '"state": "firing"' in reader.follow()
    assert Path("prometheus-data/wal").is_dir()  # Debian's default is the system service's folder


def test_connect(reader, kafka):
    mails = cases(1000, HOUR, 2)
    publish(kafka, "spam-scores", mails.drop(columns="label"))
    publish(kafka, "spam-reports", mails.drop(columns="score").replace({"label": {0: "ham", 1: "spam"}}))
    save_secrets("kafka-password", "oauth-secret", "registry-password")
    reader.follow()
    assert json.loads(run("monitor replay --config monitor.yaml --kafka --json"))["events"]["labels"] == 1000


def test_labels(reader, kafka):
    payments = cases(20_000, 80 * DAY, 3).assign(holdout=True)
    delay = np.minimum(2 + 13 * np.random.default_rng(3).lognormal(0, 0.8, len(payments)), 59) * DAY
    charged = payments.assign(payment_id=payments.id, timestamp=payments.timestamp + delay.astype(int))
    charged = charged[(charged.label == 1) & (charged.timestamp < wall_clock())]
    payments.drop(columns="label").to_csv("payments.csv", index=False)
    charged[["payment_id", "timestamp"]].to_csv("chargebacks.csv", index=False)
    estimated = re.search(
        r"period .*? \[(.*?), (.*?)\] .*? \[(.*?), (.*?)\]", reader.follow("Fraud with 60-day labels")
    )
    young = payments[payments.timestamp > wall_clock() - 14 * DAY]
    flagged, truth = young.score >= 0.5, young.label == 1
    assert float(estimated[1]) < truth[flagged].mean() < float(estimated[2])
    assert float(estimated[3]) < flagged[truth].mean() < float(estimated[4])

    posts = cases(4000, 23 * HOUR, 4)
    judged = posts.label ^ (np.random.default_rng(4).random(len(posts)) < 0.05)
    publish(kafka, "posts", posts.drop(columns="label"))
    publish(kafka, "judge", posts.drop(columns="score").assign(label=judged))
    kafka.create_topic("reviews")
    reader.follow("Reviews and a judge")
    reviews = pd.read_csv("reviews.csv")
    reviews.assign(label=reviews.id.map(posts.set_index("id").label)).to_csv("reviews.csv", index=False)
    assert "Sent 300 labels" in reader.follow()
    report = json.loads(run("monitor replay --config posts.yaml --kafka --json"))
    assert sum(row_of(report, window="all")["weighted"].values()) == pytest.approx(len(posts), rel=0.25)


def test_alerts(reader):
    mails = cases(30_000, 3 * DAY, 5).assign(model="spam", country=["DE", "FR"] * 15_000)
    mails.loc[mails.index[-2000::2], "label"] = 0
    save(mails, "model", "country")
    assert "precision_drop" in reader.follow()


def test_operate(reader, kafka):
    events = pd.concat(
        cases(count, HOUR, 6).assign(task=task) for task, count in (("spam", 300), ("churn", 200))
    )
    publish(kafka, "predictions", events.drop(columns="label"))
    publish(kafka, "labels", events.drop(columns="score"))
    save_secrets("web-password")

    def wait_for(count, query=""):
        wait_until(lambda: json.loads(get(reader, f"/api/v1/report{query}"))["events"]["labels"] == count)

    reader.follow("Run it in production")
    wait_for(300)
    wait_until(lambda: "classifier_checkpoint_timestamp_seconds{" in get(reader, "/metrics"))
    reader.follow("Watch a fleet")
    assert Path("backup/checkpoint.sqlite").exists()
    wait_for(200, "?task=churn")
    assert sum(cells(row_of(json.loads(get(reader, "/api/v1/report?task=spam")), window="all"))) == 300
    assert (
        Path("state/tasks/spam/checkpoint.sqlite").exists() and not Path("state/checkpoint.sqlite").exists()
    )

    reader.follow()
    # No engine or cluster is at hand. tests/deploy checks the files that these name, and runs the `kubectl`.
    commands = take(reader, ("docker", "kubectl"))
    build, start, compose, apply = (shlex.split(text.replace("\\\n", "")) for text in commands)
    assert Path(compose[compose.index("-f") + 1]).exists() and Path(apply[-1]).exists()
    image = build[build.index("-t") + 1]
    assert _parser().parse_args(start[start.index(image) + 1 :]).listen


def test_runbook(reader):
    programs.require("promtool")
    programs.require("amtool")
    assert reader.follow() == "trust\n"
    assert "blob/main/docs/runbook.md#classifierqualitylow" in Path("rules.yaml").read_text()


def test_evaluate(reader, kafka):
    save_scored()
    mails = cases(30_000, 12 * HOUR, 7).assign(model="spam", version=["1", "2"] * 15_000)
    save(mails, "model", "version")
    reader.follow("Gate a canary")
    assert Path("report.html").exists() and 0 < len(pd.read_parquet("rows.parquet")) < len(mails)

    publish(kafka, "canary", mails)
    config = {"predictions": {"topic": "canary"}, "labels": {"topic": "canary"}}
    Path("canary.yaml").write_text(yaml.safe_dump(config))
    reader.leave_running("monitor run --config canary.yaml")
    wait_until(lambda: 'classifier_caught_up{task="classifier"} 1' in get(reader, "/metrics"))
    assert "pass" in reader.follow("Ask the running service")
    template = yaml.safe_load(Path("config/rollouts/analysis-template.yaml").read_text())["spec"]
    [step] = yaml.safe_load(Path("rollout-step.yaml").read_text())
    given = {each["name"]: each.get("value") for each in template["args"] + step["analysis"]["args"]}
    asked = template["metrics"][0]["provider"]["web"]["url"].removeprefix("{{args.url}}")
    assert json.loads(get(reader, re.sub(r"{{args\.(\w+)}}", lambda name: given[name[1]], asked)))["verdict"]

    reader.follow("Python")
    assert reader.names["result"].verdict == "worse" and len(reader.names["reviews"]) == 100
    assert reader.names["series"].tp.tolist() == [1, 1, 0]

    kafka.create_topic("verdicts")
    Path("monitor.yaml").write_text("labels: {topic: verdicts}")
    Path("verdicts.csv").write_text(f"ticket,verdict,closed_at\nt1,1,{wall_clock()}\n")
    assert "Sent 1 label" in reader.follow()


def test_page(reader):
    reader.follow()
    wait_until(lambda: "spam-filter" in get(reader, "/?task=spam"))


def test_flink(reader, kafka):
    reader.follow()
    assert "classifier-deltas" in Path("job.sql").read_text()  # tests/flink submits such jobs
    [deltas] = take(reader, "{")
    kafka.create_topic("classifier-deltas")
    records = list(map(json.loads, deltas.splitlines()))
    later = wall_clock() - records[-1]["time"]  # a new service passes over what is older than its history
    for record in records:
        record |= {key: record[key] + later for key in ("time", "predicted_at") if key in record}
    kafka.send("classifier-deltas", records)
    reader.leave_running("monitor run --config monitor.yaml")
    wait_until(lambda: json.loads(get(reader, "/api/v1/report"))["series"])
    assert cells(row_of(json.loads(get(reader, "/api/v1/report")), window="all")) == (0, 12, 0, 0)


def test_inputs(reader):
    reader.follow()
    report = json.loads(run("monitor replay --config monitor.yaml predictions.jsonl labels.csv --json"))
    assert cells(row_of(report, window="all")) == (1, 0, 1, 1)


def test_config(reader):
    assert reader.follow()


def test_metrics(reader, tmp_path):
    reader.follow()
    [query] = take(reader, "sum(")
    reader.leave_running("monitor demo")
    with Prometheus(tmp_path / "prometheus", [reader.url.removeprefix("http://")]) as prometheus:
        [(_, recall)] = wait_until(lambda: prometheus.query(query))
    assert 0.5 < recall < 1
