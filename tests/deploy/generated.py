"""The deployment files that follow from other files."""

from pathlib import Path

import yaml

from monitor.config import Config
from monitor.outputs.prometheus.rules import rule_groups, rules_yaml
from tests.dashboards import pipeline, quality

CONFIG = Path(__file__).parents[2] / "config"

RULE_HEAD = """\
# Written by `make generated` from the default output of `monitor rules`, which covers every task.
# Add the labels that your Prometheus' ruleSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: classifier-monitor
spec:
"""
ALERTMANAGER_HEAD = """\
# Written by `make generated`: the routes and muting of ../alertmanager/alertmanager.yaml, with receivers
# that send nothing.
"""


def prometheus_rule() -> str:
    lines = rules_yaml(rule_groups(Config())).splitlines(keepends=True)
    return RULE_HEAD + "".join(f"  {line}" for line in lines if not line.startswith("#"))


def silent_alertmanager() -> str:
    example = yaml.safe_load((CONFIG / "alertmanager/alertmanager.yaml").read_text())
    silent = {key: example[key] for key in ("route", "inhibit_rules")}
    silent["receivers"] = [{"name": receiver["name"]} for receiver in example["receivers"]]
    return ALERTMANAGER_HEAD + yaml.safe_dump(silent, sort_keys=False, width=110)


def deployment_files() -> dict[Path, str]:
    return {
        CONFIG / "grafana/dashboards/model-quality.json": quality.dashboard(),
        CONFIG / "grafana/dashboards/pipeline-health.json": pipeline.dashboard(),
        CONFIG / "kubernetes/prometheusrule.yaml": prometheus_rule(),
        CONFIG / "compose/alertmanager.yaml": silent_alertmanager(),
    }
