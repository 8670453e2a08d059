"""Writes the files that follow from the source. Run it with `make generated`; a test compares them."""

import json
from pathlib import Path

import msgspec
import yaml
from pydantic.json_schema import GenerateJsonSchema

from config.grafana.source import fleet, pipeline, quality
from config.reference import config_tables, metric_tables
from monitor.config import Config, TaskConfig
from monitor.config.base import as_list, read_duration
from monitor.config.fleet import MAX_TASKS, FleetConfig
from monitor.config.kafka import upper
from monitor.config.rules import read_instant
from monitor.outputs.prometheus.rules import rule_groups, rules_yaml
from monitor.outputs.report.model import Report

CONFIG = Path(__file__).parent
ROOT = CONFIG.parent
REFERENCE = ROOT / "docs/reference"
GENERATED_BELOW = "<!-- `make generated` writes the rest. -->\n"

DIALECT = "https://json-schema.org/draft/2020-12/schema"
SCALAR = ["string", "number", "boolean"]
RULE_HEAD = """\
# Written by `make generated` from the default output of `monitor rules`, which covers every task.
# Add the labels that your Prometheus' ruleSelector asks for. Keep the name: where there is no monitor to take
# `namespace` from, an alert finds this object's by it.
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


class AsWritten(GenerateJsonSchema):
    """Describes what a user writes in YAML, where pydantic would describe the value after it is read."""

    def function_before_schema(self, schema):
        read, reader = super().function_before_schema(schema), schema["function"]["function"]
        if reader is read_duration:
            return {"type": "string", "description": "A duration, such as 90s or 24h."}
        if reader is read_instant:
            return {"type": "string", "description": "A time, such as 2026-03-01T12:00:00Z."}
        if reader is as_list:
            return {"anyOf": [read["items"], read]}
        if reader is upper:
            return {"enum": [*read["enum"], *map(str.lower, read["enum"])]}
        return read

    def str_schema(self, schema):
        return super().str_schema(schema) | {"type": SCALAR}

    def default_schema(self, schema):
        """A key that is left blank takes its default."""
        inner = self.generate_inner(schema["schema"])
        if "anyOf" in inner and "maxLength" in inner:  # pydantic puts a list's limits beside its choices
            inner["maxItems"] = inner.pop("maxLength")
        return {"anyOf": [inner, {"type": "null"}]}

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema):
        return False


def as_text(title, schema):
    return json.dumps({"$schema": DIALECT, **schema, "title": title}, indent=2) + "\n"


def config_schema():
    schema = Config.model_json_schema(schema_generator=AsWritten)
    task = {key: {"$ref": f"#/properties/{key}"} for key in TaskConfig.model_fields}
    inline = {"type": "object", "properties": task, "required": ["name"], "additionalProperties": False}
    files = {"type": "string", "description": "A task's file, or a glob such as teams/*.yaml."}
    listed = {"type": "array", "items": {"anyOf": [inline, files]}, "minItems": 1, "maxItems": MAX_TASKS}
    schema["properties"]["tasks"] = {"anyOf": [listed, files]}
    schema["dependentSchemas"] = {"tasks": {"properties": {"name": {"type": "null"}}}}
    return as_text("classifier-monitor config", schema)


def report_schema():
    schema = msgspec.json.schema(Report)
    report = schema["$defs"]["Report"]
    report["required"] = list(report["properties"])  # those with defaults are always written too
    return as_text("classifier-monitor report", schema)


def prometheus_rule(rules):
    lines = rules.splitlines(keepends=True)
    return RULE_HEAD + "".join(f"  {line}" for line in lines if not line.startswith("#"))


def silent_alertmanager():
    example = yaml.safe_load((CONFIG / "alertmanager/alertmanager.yaml").read_text())
    silent = {key: example[key] for key in ("route", "inhibit_rules")}
    silent["receivers"] = [{"name": receiver["name"]} for receiver in example["receivers"]]
    return ALERTMANAGER_HEAD + yaml.safe_dump(silent, sort_keys=False, width=110)


def with_tables(page, tables):
    """The page's hand-written head, and then the tables."""
    head, mark, _ = page.read_text().partition(GENERATED_BELOW)
    return head + mark + tables


def generated_files():
    rules = rules_yaml(rule_groups(FleetConfig(Config(), {}, {}, {}, listed=True)))
    return {
        REFERENCE / "config.md": with_tables(REFERENCE / "config.md", config_tables()),
        REFERENCE / "metrics.md": with_tables(REFERENCE / "metrics.md", metric_tables()),
        CONFIG / "prometheus/rules.yaml": rules,
        CONFIG / "kubernetes/prometheusrule.yaml": prometheus_rule(rules),
        CONFIG / "compose/alertmanager.yaml": silent_alertmanager(),
        CONFIG / "grafana/dashboards/fleet.json": fleet.dashboard(),
        CONFIG / "grafana/dashboards/model-quality.json": quality.dashboard(),
        CONFIG / "grafana/dashboards/pipeline-health.json": pipeline.dashboard(),
        CONFIG / "schemas/config.schema.json": config_schema(),
        CONFIG / "schemas/report.schema.json": report_schema(),
    }


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.write_text(content)
