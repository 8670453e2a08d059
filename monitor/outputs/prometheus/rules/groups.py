"""Gathers the alerts into a rule file."""

import sys
from collections.abc import Sequence
from typing import Any

import yaml

from monitor.config import TaskConfig
from monitor.errors import InputError
from monitor.events import Stream
from monitor.outputs.prometheus.rules import availability, model_quality, pipeline_warnings
from monitor.outputs.prometheus.rules.syntax import Scope, quoted

_HEADER = "# Printed by `monitor rules`. Every alert has an entry in docs/runbook.md.\n"


def rule_groups(
    config: TaskConfig, runbook_url: str = "", ignored_tasks: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The value of `groups:`. A config that sets `name` gets rules for that task alone."""
    named = "name" in config.model_fields_set
    if any("\ufffd" in task for task in (config.name, *ignored_tasks)):
        # Prometheus would load such rules, and then fail every evaluation.
        raise InputError("a task's name holds U+FFFD, which Prometheus cannot match in a rule")
    only = [f"task={quoted(config.name)}"] if named else []
    scope = Scope((*only, *(f"task!={quoted(task)}" for task in ignored_tasks)))
    # One group, evaluated in order. Alerts that can be muted come first, to resolve a turn after the mute.
    alerts = (
        model_quality.quality_low(scope),
        model_quality.flag_rate_changed(scope),
        model_quality.stopped_flagging(scope),
        availability.monitor_down(scope),
        availability.monitor_absent(scope),
        availability.partition_stalled(scope),
        availability.clock_stalled(scope),
        availability.events_lost(scope),
        *(availability.stream_silent(scope, stream) for stream in Stream),
        pipeline_warnings.rejects_high(scope),
        pipeline_warnings.labels_unmatched(scope),
        pipeline_warnings.labels_biased(scope),
        pipeline_warnings.series_overflow(scope),
        pipeline_warnings.metrics_left_out(scope),
        pipeline_warnings.kafka_gap(scope),
        pipeline_warnings.rule_matches_nothing(scope),
        pipeline_warnings.reload_failed(scope),
        pipeline_warnings.state_damaged(scope),
    )
    prefix = runbook_url.rstrip("/") + "/" if runbook_url else ""
    name = f"classifier-monitor-{config.name}" if named else "classifier-monitor"
    return [{"name": name, "rules": [alert.as_rule(prefix) for alert in alerts]}]


def rules_yaml(groups: list[dict[str, Any]]) -> str:
    return _HEADER + yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=sys.maxsize)


class _Dumper(yaml.SafeDumper):
    """Keeps a query's lines as they were written."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
