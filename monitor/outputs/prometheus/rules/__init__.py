"""Prometheus alerting rules. They deliver the engine's quality alerts, and report the monitor's faults."""

from monitor.outputs.prometheus.rules.groups import rule_groups, rules_yaml

__all__ = ["rule_groups", "rules_yaml"]
