"""The alert that has no monitor to take its labels from still reaches a team."""

import pytest

from monitor.config.fleet import load_fleet
from monitor.outputs.prometheus.rules import rule_groups, rules_yaml
from tests.rules.pipeline_cases import absent
from tests.rules.promtool import check, firing

pytestmark = pytest.mark.system

UID = "0b7c1f52-9d3e-4a61-8c27-5e4f6a7b8c9d"


def rule_group(file):
    group = f"/etc/prometheus/rules/prometheus-k8s-rulefiles-0/{file}-{UID}.yaml;classifier-monitor"
    return f'prometheus_rule_group_rules{{namespace="monitoring",rule_group="{group}"}}'


OURS, OTHERS = rule_group("ml-prod-classifier-monitor"), rule_group("apps-node-exporter")
FAILING = 'up{job="classifier-monitor",namespace="trust"}'
SHARED = {"team": "a {{ b }}", "namespace": "risk"}
TASKS = [{"name": name, "alert_labels": SHARED | {"owner": name}} for name in ("one", "two")]


@pytest.mark.parametrize(
    ("config", "series", "labels"),
    [
        ({}, [OURS, OTHERS], {"namespace": "ml-prod"}),
        ({}, [OURS, FAILING], {"namespace": "trust"}),
        ({}, [OTHERS], {}),
        ({"tasks": TASKS}, [OURS, FAILING], SHARED),
    ],
)
def test_an_absent_monitor_is_routed(tmp_path, config, series, labels):
    inputs = [{"series": each, "values": "0x20"} for each in series]
    expected = firing("These rules are loaded, but no monitor is scraped.", task="", **labels)
    check(
        tmp_path, rules_yaml(rule_groups(load_fleet(config))), absent("", inputs, {10: expected}), alone=True
    )
