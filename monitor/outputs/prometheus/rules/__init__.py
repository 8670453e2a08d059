"""The Prometheus rule file, which delivers the monitor's alerts and reports the monitor's own faults."""

import sys
from collections.abc import Sequence
from typing import Any

import yaml

from monitor.config.fleet import FleetConfig
from monitor.config.secrets import http_url
from monitor.errors import InputError
from monitor.outputs.prometheus.rules.alerts import ABSENT, alerting_rules
from monitor.outputs.prometheus.rules.routing import (
    USUAL_LABELS,
    label_dropped,
    label_templates,
    labels_without_monitor,
    remembered_labels,
)
from monitor.outputs.prometheus.rules.syntax import TaskSelector, quoted

RUNBOOK = "docs/runbook.md"
_HEADER = f"# Printed by `monitor rules`. Every alert has an entry in {RUNBOOK}.\n"


def rule_groups(
    fleet: FleetConfig, runbook_url: str = "", ignored_tasks: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The value of `groups:`. A config that sets `name` gets rules for that task alone.

    Raises `InputError` for a task's name that Prometheus cannot match, or a URL that no one could open.
    """
    named = [
        name for name, task in fleet.tasks.items() if not fleet.listed and "name" in task.model_fields_set
    ]
    if any("\ufffd" in task for task in (*named, *ignored_tasks)):
        # Prometheus would load such rules, and then fail every evaluation.
        raise InputError("a task's name holds U+FFFD, which Prometheus cannot match in a rule")
    only = [f"task={quoted(task)}" for task in named]
    tasks = TaskSelector((*only, *(f"task!={quoted(task)}" for task in ignored_tasks)))
    runbook = _runbook_under(runbook_url) if runbook_url else None
    of_tasks = [task.alert_labels for task in fleet.tasks.values()]
    of_tasks += [task.alert_labels for task in fleet.broken.values()]
    names = [*USUAL_LABELS, *sorted(set().union(*of_tasks).difference(USUAL_LABELS))]
    rules = [remembered_labels(tasks)]
    for alert in [*alerting_rules(tasks), label_dropped(tasks, names)]:
        labels = labels_without_monitor(of_tasks) if alert.name == ABSENT else label_templates(names)
        rules.append(alert.as_rule(runbook, labels))
    return [{"name": "-".join(["classifier-monitor", *named]), "rules": rules}]


def _runbook_under(url: str) -> str:
    try:
        http_url(url)
    except ValueError as error:
        raise InputError(f"--runbook-url: {error}") from None
    if "?" in url or "#" in url:
        raise InputError(f"--runbook-url: expected no query (?) or fragment (#), since {RUNBOOK} is added")
    return f"{url.rstrip('/')}/{RUNBOOK}"


def rules_yaml(groups: list[dict[str, Any]]) -> str:
    return _HEADER + yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=sys.maxsize)


class _Dumper(yaml.SafeDumper):
    """Keeps a query's lines as they were written."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
