"""From Kafka to a page, through real Prometheus and Alertmanager."""

import re
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import yaml

from monitor.outputs.prometheus.rules.alerts import EVENTS_LOST, FLAG_RATE, QUALITY, SILENT
from monitor.units import MINUTE, SECOND, wall_clock
from tests.driver import confusion, pairs
from tests.faults.launcher import fast_time
from tests.harness import Prometheus, wait_until
from tests.harness.alertmanager import Alertmanager, Webhook
from tests.oracle import L, P
from tests.traffic import as_record, send

RULES = Path(__file__).parents[2] / "config/prometheus/rules.yaml"
GOOD, BAD = confusion(tp=200, tn=100), confusion(tp=20, fp=40, tn=40)
# Each scrape becomes an alert of its own, which goes the same way as any other.
HEARTBEAT = {"alert": "Scraped", "expr": "timestamp(up)", "labels": {"at": '{{ $value | printf "%.3f" }}'}}


@pytest.fixture
def webhook():
    with Webhook() as running:
        yield running


@pytest.fixture
def alertmanager(webhook, tmp_path):
    with Alertmanager(tmp_path / "alertmanager", webhook) as running:
        yield running


@pytest.fixture
def prometheus(monitor, alertmanager, tmp_path):
    rules, file = yaml.safe_load(RULES.read_text()), tmp_path / "rules.yaml"
    rules["groups"][0]["rules"].append(HEARTBEAT)
    file.write_text(yaml.safe_dump(rules))
    with Prometheus(tmp_path / "prometheus", [monitor.address], [file], alertmanager.address) as running:
        yield running


@pytest.fixture
def fast_now(monitor):
    """Runs the monitor's clock fast, for what happens only when a minute ends. Call it for the time."""
    start = wall_clock()
    monitor.hook("fast-from", start)
    return partial(fast_time, start)


def await_notices(webhook):
    """Returns once whatever the monitor shows now has had its chance to reach the webhook."""
    after = time.time() + 1  # Alertmanager flushes a group that it already has once a second

    def heard():
        return any(float(notice.labels["at"]) > after for notice in webhook.notices("slack", "Scraped"))

    wait_until(heard, 60, "a later scrape to reach the webhook")


@contextmanager
def serving(broker, topics, outcomes, now):
    done = threading.Event()

    def feed():
        while not done.is_set():
            send(broker, topics, pairs(outcomes, now(), model="spam"))
            done.wait(0.5)

    thread = threading.Thread(target=feed, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_one_page_and_one_resolved_notice_despite_a_kill_and_silent_labels(
    broker, topics, monitor, prometheus, alertmanager, webhook, fast_now
):
    monitor.config["alerts"] = [{"metric": "precision", "below": 0.9}]
    monitor.config["labels"]["max_silence"] = "30s"

    def pages(alert=QUALITY):
        return webhook.statuses("pagerduty", alert)

    with serving(broker, topics, GOOD, fast_now):
        monitor.start()
        wait_until(lambda: prometheus.query("classifier_alert_firing == 0"), 60, "a passing rule")
    assert pages() == []

    with serving(broker, topics, BAD, fast_now):
        wait_until(pages, 90, "a page")
        monitor.stop()
        wait_until(lambda: not prometheus.query("classifier_alert_firing"), 30, "scrapes to fail")
        await_notices(webhook)
        monitor.start()
        wait_until(lambda: prometheus.query("classifier_alerts_held == 0"), 60, "the monitor's return")
        await_notices(webhook)
    assert pages() == ["firing"]

    wait_until(lambda: pages(SILENT["labels"]), 30, "a page for silent labels")
    assert alertmanager.is_muted(QUALITY)
    await_notices(webhook)
    assert pages() == ["firing"]

    with serving(broker, topics, GOOD, fast_now):
        wait_until(lambda: len(pages()) > 1, 150, "a resolved notice")
        await_notices(webhook)
        assert monitor.values("alert_firing") == [0]
        assert pages() == pages(SILENT["labels"]) == ["firing", "resolved"]
        assert webhook.statuses("slack", QUALITY) == ["firing", "resolved"]

    page = webhook.notices("pagerduty", QUALITY)[0]
    assert set(page.labels) == {"alertname", "severity", "task", "rule", "metric", "model", "class"}
    assert re.fullmatch(
        r"Model spam, class 1 \(task classifier, rule precision_below\): precision is 0\.[0-8]\d\d against "
        r"an alert limit of 0\.900 since the fall began at about 20\S+ \S+ \+0000 UTC\. "
        r"Counts: TP \d+, FP [1-9]\d*, FN 0, TN \d+\. (The figure allows for labels that are missing\. )?"
        r"Likely cause: \w.+\.",
        page.annotations["description"],
    )
    assert not page.annotations.get("incident_url")


def test_a_label_producer_with_a_fast_clock_pages_for_the_feed_and_not_for_the_model(
    broker, topics, monitor, prometheus, webhook, fast_now
):
    monitor.config["alerts"] = [{"metric": "precision", "below": 0.8}]
    monitor.config["join"] = {"unlabelled": "negative", "wait": "10s"}
    monitor.config["labels"]["max_silence"] = "5m"

    def serve_until(condition, what):
        def served():
            events = pairs(confusion(tp=180, fp=20), fast_now(), model="spam")
            labels = [label for label in events[1::2] if label.value]
            fast = [L(label.id, label.time + 10 * MINUTE, 1) for label in labels[::2]]
            send(broker, topics, [*events[::2], *labels[1::2], *fast])
            time.sleep(0.3)
            return condition()

        return wait_until(served, 90, what)

    monitor.start()
    serve_until(lambda: any(webhook.notices("pagerduty", name) for name in (QUALITY, EVENTS_LOST)), "a page")
    assert webhook.notices("pagerduty", QUALITY) == []
    [page] = webhook.notices("pagerduty", EVENTS_LOST)
    assert (page.labels["stream"], page.labels["reason"]) == ("labels", "future")
    assert "rejected or lost" in monitor.get("/")

    monitor.wait_for_checkpoint(after=fast_now() / SECOND)
    monitor.stop()
    monitor.start()
    monitor.wait_for("caught_up", [1])
    report = monitor.report()
    assert (report["alerts"], [warning["code"] for warning in report["warnings"]]) == ([], ["events_lost"])
    assert webhook.statuses("pagerduty", EVENTS_LOST) == ["firing"]


def test_a_page_names_the_segment_and_links_to_the_incident(broker, topics, monitor, prometheus, webhook):
    awkward = 'D"E {{ .Labels }} <b>'
    monitor.config["segments"] = ["country"]
    monitor.config["alerts"] = [{"metric": "precision", "below": 0.9}]
    monitor.config["web"] = {"public_url": "https://ml.example/spam/"}
    began = wall_clock() // MINUTE * MINUTE - 3 * MINUTE
    for at in range(began - 10 * MINUTE, began + 3 * MINUTE, MINUTE):
        for country in (awkward, "FR"):
            tp = 40 if country == awkward and at >= began else 98
            events = pairs(confusion(tp=tp, fp=100 - tp), at, country, model="spam")
            broker.send(topics[0], [as_record(event) | {"country": country} for event in events[::2]])
            broker.send(topics[1], [as_record(event) for event in events[1::2]])
    monitor.start()

    [page] = wait_until(lambda: webhook.notices("pagerduty", QUALITY), 90, "a page")
    [alert] = monitor.report()["alerts"]
    assert page.annotations["incident_url"] == f"https://ml.example/spam/#incident={alert['id']}"
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(began / 1000))
    assert f" since the fall began at about {when} +0000 UTC. " in page.annotations["description"]
    assert page.annotations["description"].endswith(
        f" Leading segment: country={awkward}, "
        "0.400 during the incident and 0.980 before, with 100% of the fall."
    )
    assert set(page.labels) == {"alertname", "severity", "task", "rule", "metric", "model", "class"}


def test_a_flag_rate_warns_and_resolves_with_no_label_at_all(
    broker, topics, monitor, prometheus, webhook, fast_now
):
    monitor.config["alerts"] = [{"metric": "flag_rate", "change": 2, "baseline": 0.01, "severity": "warning"}]
    monitor.config["web"] = {"public_url": "https://ml.example"}
    monitor.config["labels"]["max_silence"] = "2s"
    monitor.config["join"] = {"unlabelled": "negative"}  # so that quality rules are held
    monitor.start()
    wait_until(lambda: webhook.statuses("pagerduty", SILENT["labels"]), 60, "a page for silent labels")

    now = fast_now()
    broker.send(topics[0], [as_record(P(str(n), now, int(n % 5 == 0), "fraud")) for n in range(1000)])
    [warning] = wait_until(lambda: webhook.notices("slack", FLAG_RATE), 90, "a warning")
    assert warning.labels == {
        "alertname": FLAG_RATE,
        "severity": "warning",
        "task": "classifier",
        "rule": "flag_rate_change",
        "metric": "flag_rate",
        "model": "fraud",
        "class": "1",
    }
    assert re.fullmatch(
        r"Model fraud, class 1 \(task classifier, rule flag_rate_change\): the flag rate rose to [\d.]+%, "
        r"where 1% is usual \(alert limits 0\.5% to 2%\)\. "
        r"It flagged \d+ of \d+ predictions since the change began at about 20.+ UTC\.",
        warning.annotations["description"],
    )
    [alert] = monitor.report()["alerts"]
    assert warning.annotations["incident_url"] == f"https://ml.example/#incident={alert['id']}"
    assert monitor.values("alerts_held") == [1]

    monitor.config["alerts"][0]["baseline"] = 0.2
    monitor.reload()
    wait_until(
        lambda: webhook.statuses("slack", FLAG_RATE) == ["firing", "resolved"], 30, "a resolved notice"
    )
    assert webhook.notices("pagerduty", FLAG_RATE) == webhook.notices("slack", QUALITY) == []


def test_each_segment_of_one_rule_pages_on_its_own(broker, topics, monitor, prometheus, webhook):
    monitor.config["segments"] = ["country"]
    monitor.config["alerts"] = [
        {"metric": "precision", "below": 0.9, "segment": {"country": "*"}},
        {"metric": "recall", "below": 0.9, "model": "misspelt"},
    ]
    monitor.start()
    for country, outcomes in {"DE": confusion(tp=100, fp=100), "FR": confusion(fp=200), "US": GOOD}.items():
        events = pairs(outcomes, wall_clock(), country, model="spam")
        broker.send(topics[0], [as_record(event) | {"country": country} for event in events[::2]])
        broker.send(topics[1], [as_record(event) for event in events[1::2]])
    wait_until(lambda: len(webhook.notices("pagerduty", QUALITY)) > 1, 90, "two pages")
    await_notices(webhook)

    pages = sorted(webhook.notices("pagerduty", QUALITY), key=lambda page: page.labels["segment"])
    assert [page.labels["segment"] for page in pages] == ["country=DE", "country=FR"]
    for page, evidence in zip(pages, ("Counts: TP [1-9]", "Counts: TP 0,"), strict=True):
        head = f"Model spam, class 1, segment {page.labels['segment']} "
        assert re.match(f"{head}.+{evidence}", page.annotations["description"])
    pending = prometheus.query('ALERTS{alertname="ClassifierRuleMatchesNothing"}')
    assert [labels["rule"] for labels, _ in pending] == ["recall_below"]
