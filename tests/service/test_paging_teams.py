"""From one process with many tasks to each team's own pager, through real Prometheus and Alertmanager."""

import pytest
import yaml

from monitor.cli import main
from monitor.outputs.prometheus.rules.alerts import DOWN, QUALITY, STALLED, TASK_STOPPED
from monitor.units import MINUTE, wall_clock
from tests.driver import confusion, pairs
from tests.harness import Prometheus, wait_until
from tests.harness.alertmanager import Alertmanager, Webhook
from tests.harness.monitor import Monitor
from tests.traffic import as_record

pytestmark = pytest.mark.system

TEAMS = ("trust", "payments")
WAIT = {DOWN: "2s", TASK_STOPPED: "2s", STALLED: "20s"}  # in place of minutes


def task(name, team, **more):
    own = {"where": {"task": name}}
    return {"name": name, "alert_labels": {"team": team}, "predictions": own, "labels": own} | more


def test_two_teams_each_get_only_their_own_pages(broker, topics, tmp_path, capsys):
    def pages(team):
        posts = [post for path, post in webhook.posts if path == f"/{team}"]
        return {(post["commonLabels"]["alertname"], post["commonLabels"]["task"]) for post in posts}

    for name, fp in {"spam": 100, "fraud": 0, "refunds": 100}.items():
        events = pairs(confusion(tp=100, fp=fp), wall_clock() - 2 * MINUTE)
        for topic, side in zip(topics, (events[::2], events[1::2]), strict=True):
            broker.send(topic, [as_record(event) | {"task": name} for event in side])
    config = {
        "kafka": {"bootstrap_servers": broker.address},
        "web": {"public_url": "https://ml.example"},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1]},
        "alerts": [{"metric": "precision", "below": 0.9}],
        "tasks": [
            task("spam", "trust"),
            task("misspelt", "trust", windows=["soon"]),
            task("fraud", "payments"),
            task("unplugged", "payments", labels={"topic": f"{topics[1]}-missing"}),
        ],
    }
    with Webhook() as webhook, Monitor(tmp_path / "monitor", config) as monitor:
        assert main(["rules", "--config", str(monitor.config_file)]) == 0
        rules = yaml.safe_load(capsys.readouterr().out)
        for rule in rules["groups"][0]["rules"]:
            rule |= {"for": WAIT[rule["alert"]]} if rule.get("alert") in WAIT else {}
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
        alertmanager = Alertmanager(tmp_path / "alertmanager", webhook)
        for team in TEAMS:
            alertmanager.config["route"]["routes"].insert(
                0, {"matchers": [f'team="{team}"'], "receiver": team}
            )
            hook = {"url": f"{webhook.url}/{team}"}
            alertmanager.config["receivers"].append({"name": team, "webhook_configs": [hook]})
        prometheus = Prometheus(
            tmp_path / "prometheus", [monitor.address], [tmp_path / "rules.yaml"], alertmanager.address
        )
        with alertmanager, prometheus:
            trust, payments = {(QUALITY, "spam"), (TASK_STOPPED, "misspelt")}, {(STALLED, "unplugged")}
            wait_until(
                lambda: pages("trust") >= trust and pages("payments") >= payments, 90, "the first pages"
            )
            [worse], [stopped] = (webhook.notices("trust", name) for name in (QUALITY, TASK_STOPPED))
            assert worse.annotations["incident_url"].startswith("https://ml.example/?task=spam#incident=")
            assert "windows" in stopped.annotations["description"]

            config["tasks"][1] = task("refunds", "payments")
            monitor.reload()
            payments.add((QUALITY, "refunds"))
            wait_until(lambda: pages("payments") >= payments, 90, "the new task's page")
            wait_until(lambda: "resolved" in webhook.statuses("trust", TASK_STOPPED), 30, "the removal")

            monitor.stop()
            trust.add((DOWN, "spam"))
            payments |= {(DOWN, name) for name in ("fraud", "unplugged", "refunds")}
            wait_until(lambda: pages("trust") >= trust and pages("payments") >= payments, 60, "the outage")
            assert [pages(team) for team in (*TEAMS, "pagerduty", "slack")] == [trust, payments, set(), set()]
            assert webhook.statuses("trust", QUALITY) == ["firing"]
