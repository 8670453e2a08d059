"""The shipped Alertmanager config. Whatever runs here sends to a loopback webhook only."""

import subprocess
from datetime import UTC, datetime

import pytest
import yaml

from monitor.outputs.prometheus.rules.alerts import (
    DOWN,
    FLAG_RATE,
    MUTING,
    MUTING_FLAG_RATE,
    QUALITY,
    SILENT,
    STOPPED,
)
from tests.harness import programs, wait_until
from tests.harness.alertmanager import SHIPPED, Alertmanager, Webhook

pytestmark = pytest.mark.system


@pytest.fixture
def webhook():
    with Webhook() as running:
        yield running


def amtool(*arguments):
    ran = subprocess.run([programs.require("amtool"), *arguments], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout.strip()


def alert(name, **labels):
    return {"labels": {"alertname": name, "task": "mail", "severity": "critical"} | labels}


def ended(alert):
    return alert | {"endsAt": datetime.now(UTC).isoformat()}


def test_the_config_is_valid():
    assert "SUCCESS" in amtool("check-config", str(SHIPPED))


@pytest.mark.parametrize(
    ("severity", "receivers"), [("critical", "pagerduty,slack"), ("warning", "slack"), ("other", "slack")]
)
def test_routes_follow_severity(severity, receivers):
    assert amtool("config", "routes", "test", f"--config.file={SHIPPED}", f"severity={severity}") == receivers


def test_it_mutes_for_the_alerts_that_the_rules_wait_for():
    rules = yaml.safe_load(SHIPPED.read_text())["inhibit_rules"]
    assert [(*rule["target_matchers"], *rule["source_matchers"]) for rule in rules] == [
        (f'alertname="{target}"', f'alertname=~"{"|".join(sources)}"')
        for target, sources in ((QUALITY, MUTING), (FLAG_RATE, MUTING_FLAG_RATE))
    ]


def test_a_flag_rate_is_muted_by_an_outage_but_not_by_silence_or_other_alerts(tmp_path, webhook):
    with Alertmanager(tmp_path, webhook) as alertmanager:
        alertmanager.post(*map(alert, (*SILENT.values(), STOPPED, QUALITY)))
        wait_until(lambda: alertmanager.is_muted(QUALITY))
        alertmanager.post(alert(FLAG_RATE, severity="warning"))
        wait_until(lambda: webhook.statuses("slack", FLAG_RATE))
        alertmanager.post(alert(DOWN))
        wait_until(lambda: alertmanager.is_muted(FLAG_RATE))


def test_a_mute_delays_a_new_page_and_neither_resolves_nor_repeats_an_old_one(tmp_path, webhook):
    def heard():
        return [(each.labels["model"], each.status) for each in webhook.notices("pagerduty", QUALITY)]

    def flush(alertmanager, name):
        """A marker is heard a `group_wait` after it fires, and a `group_interval` later as it resolves."""
        alertmanager.post(alert(name))
        wait_until(lambda: webhook.statuses("pagerduty", name))
        alertmanager.post(ended(alert(name)))
        wait_until(lambda: "resolved" in webhook.statuses("pagerduty", name))

    old, new = alert(QUALITY, model="old"), alert(QUALITY, model="new")
    with Alertmanager(tmp_path, webhook) as alertmanager:
        alertmanager.post(old)
        wait_until(heard)
        alertmanager.post(alert(DOWN))
        wait_until(lambda: alertmanager.is_muted(QUALITY))
        alertmanager.post(new, alert(QUALITY, model="elsewhere", task="other"))
        wait_until(lambda: len(heard()) > 1)
        flush(alertmanager, "first")
        assert heard() == [("old", "firing"), ("elsewhere", "firing")]
        alertmanager.post(ended(alert(DOWN)))
        wait_until(lambda: len(heard()) > 2)
        flush(alertmanager, "second")
        alertmanager.post(ended(old))
        wait_until(lambda: len(heard()) > 3)
        assert heard()[2:] == [("new", "firing"), ("old", "resolved")]


@pytest.mark.parametrize(
    "links", [{"incident": "https://ml.example/spam/#incident=a1", "runbook": "https://docs.example/#a"}, {}]
)
def test_the_receivers_read_their_secrets_and_say_what_happened(links, tmp_path, webhook):
    (tmp_path / "key").write_text("a-test-key")
    (tmp_path / "url").write_text(f"{webhook.url}/slack")
    pagerduty, slack = yaml.safe_load(SHIPPED.read_text())["receivers"]
    [to_pagerduty], [to_slack] = pagerduty["pagerduty_configs"], slack["slack_configs"]
    to_pagerduty |= {"url": f"{webhook.url}/pagerduty", "routing_key_file": str(tmp_path / "key")}
    to_slack |= {"api_url_file": str(tmp_path / "url")}
    alertmanager = Alertmanager(tmp_path, webhook)
    alertmanager.config["receivers"] = [
        {"name": "pagerduty", "pagerduty_configs": [to_pagerduty]},
        {"name": "slack", "slack_configs": [to_slack]},
    ]
    notes = {"summary": "Worse.", "description": "Model <!channel> fell."}
    notes |= {f"{name}_url": url for name, url in links.items()}
    with alertmanager:
        alertmanager.post(alert(QUALITY) | {"annotations": notes})
        wait_until(lambda: len(webhook.posts) == 2)
        page, [message] = dict(webhook.posts)["/pagerduty"], dict(webhook.posts)["/slack"]["attachments"]
        assert (page["routing_key"], page["payload"]["summary"]) == ("a-test-key", notes["description"])
        assert page.get("links", []) == [{"text": f"Open the {name}", "href": links[name]} for name in links]
        lines = [f"{name.title()}: {url}" for name, url in links.items()]
        assert message["text"].split("\n") == ["Model &lt;!channel&gt; fell.", *lines]
        alertmanager.post(ended(alert(QUALITY)))
        wait_until(lambda: len(webhook.posts) == 4)
    assert dict(webhook.posts)["/pagerduty"]["event_action"] == "resolve"
    assert dict(webhook.posts)["/slack"]["attachments"][0]["title"].startswith("[RESOLVED]")
