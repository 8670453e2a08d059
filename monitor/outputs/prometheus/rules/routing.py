"""Gives each alert its task's `alert_labels`, and the namespace in which its monitor is scraped.

Their values come from the monitor's metrics, so a reload can change them. Their names are in the rules, since
neither PromQL nor a template can add a label that it does not name.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from monitor.outputs.prometheus.catalogue import PREFIX
from monitor.outputs.prometheus.rules.alerts import DOWN
from monitor.outputs.prometheus.rules.syntax import AlertingRule, TaskSelector, literal

NAMESPACE = "namespace"  # the Prometheus Operator routes by it, and its scrapes add it
USUAL_LABELS = ("team", "owner", "service", NAMESPACE)
REMEMBERED = "task:alert_label:last"
_SHIPPED_NAME = "classifier-monitor"  # of the job and the PrometheusRule in config/kubernetes
# The Prometheus Operator names a rule file NAMESPACE-NAME-UID.yaml.
_OWN_RULE_GROUP = f".*/([^/]+)-{_SHIPPED_NAME}-[0-9a-f-]{{36}}[.]yaml;.*"


def remembered_labels(tasks: TaskSelector) -> dict[str, Any]:
    """A recording rule. The labels outlast their monitor, so that its outage still pages the right team."""
    exported = tasks.metric("alert_label_info")
    scraped = _scraped_namespace(tasks.metric("build_info", f'{NAMESPACE}!=""'))
    expr = f"""\
max by (task, label, value) ({exported})
or on (task, label)
max by (task, label, value) (label_replace({scraped}, "label", "{NAMESPACE}", "", ""))
or on (task, label)
(
  {tasks.select(REMEMBERED)}
  unless on (task) ({exported} or {tasks.metric("task_running")} == 1)
)
and on (task) (last_over_time({tasks.metric("build_info")}[10m]) or {tasks.active(DOWN)})"""
    return {"record": REMEMBERED, "expr": expr}


def label_templates(names: Sequence[str]) -> dict[str, str]:
    """Prometheus drops a label that comes out empty. A task's first scrape may not be recorded yet."""
    templates = {}
    for name in names:
        own = f'{{task=%+[1]q,label="{name}"}}'
        sources = [f"{PREFIX}alert_label_info{own}", f"{REMEMBERED}{own}"]
        if name == NAMESPACE:
            sources.append(_scraped_namespace(f"{PREFIX}build_info{{task=%+[1]q}}"))
        templates[name] = _first_value(f"printf `{' or on () '.join(sources)}` $labels.task | query")
    return templates


def labels_without_monitor(of_tasks: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """With no metrics to read, an alert takes the `alert_labels` that all the config's tasks share.

    Unless they name a namespace, it takes that of the scrapes that fail, or else that of the rules.
    """
    failing = _scraped_namespace(f'up{{job="{_SHIPPED_NAME}",{NAMESPACE}!=""}}')
    own_group = f'prometheus_rule_group_rules{{rule_group=~"{_OWN_RULE_GROUP}"}}'
    of_rules = f'label_replace({own_group}, "value", "$1", "rule_group", "{_OWN_RULE_GROUP}")'
    templates = {NAMESPACE: _first_value(f"query `{failing} or on () {of_rules}`")}
    for name, value in of_tasks[0].items() if of_tasks else ():
        if all(labels.get(name) == value for labels in of_tasks):
            templates[name] = literal(value)
    return templates


def _first_value(pipeline: str) -> str:
    return "{{ with " + pipeline + ' }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'


def _scraped_namespace(series: str) -> str:
    """Puts it in `value`, where an alert label's value is."""
    return f'label_replace({series}, "value", "$1", "{NAMESPACE}", "(.*)")'


def label_dropped(tasks: TaskSelector, names: Sequence[str]) -> AlertingRule:
    unknown = tasks.metric("alert_label_info", f'label!~"{"|".join(names)}"')
    return AlertingRule(
        "ClassifierAlertLabelDropped",
        "warning",
        "A classifier's alerts lack one of its labels.",
        "Task {{ $labels.task }}: the rules do not know the label {{ $labels.label }}, so its alerts may be "
        "routed wrongly. Print them again with `monitor rules --config`.",
        f"max by (task, label) ({unknown})",
        "5m",
    )
