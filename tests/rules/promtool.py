"""Writes cases as a `promtool test rules` suite, and runs it. Series have one sample a minute."""

import os
import re
import subprocess
from functools import cache
from typing import NamedTuple

import yaml

from monitor.outputs.prometheus.rules.syntax import quoted
from tests.harness import programs

# promtool evaluates every rule every minute. A longer case loads only the rules that bear on its alert; a
# shorter one loads all, and so also shows that none fails on its series.
_LONG_CASE_MINUTES = 30


class Firing(NamedTuple):
    description: str
    labels: dict[str, str]
    link: str = ""


class Case(NamedTuple):
    """`expected` gives, for some minutes, everything that fires under the alert's name."""

    alert: str
    name: str
    series: list[dict[str, str]]
    expected: dict[int, list[Firing]]


def firing(description, severity="critical", link="", **labels):
    return [Firing(description, {"task": "mail", "severity": severity} | labels, link)]


def series(metric, values, /, **labels):
    """`values` is in promtool's notation, where `1x3` is four samples and `_x3` is three gaps."""
    labels = {"task": "mail", "job": "monitors", "instance": "a:1"} | labels
    listed = ",".join(f"{name}={quoted(value)}" for name, value in labels.items() if value)
    name = metric if metric.startswith("process_") else f"classifier_{metric}"
    return {"series": f"{name}{{{listed}}}", "values": values}


def life(value, first, last):
    """Scraped from minute `first` to minute `last`, and then gone."""
    return f"{f'_x{first} ' if first else ''}{value}x{last - first} stale"


def healthy(first=0, last=100, **labels):
    return [
        series("build_info", life(1, first, last), **labels),
        series("caught_up", life(1, first, last), **labels),
        series("alerts_held", life(0, first, last), **labels),
        series("clock_timestamp_seconds", life(f"{first * 60}+60", first, last), **labels),
    ]


def check(directory, rules, case, alone=False, **annotations):
    """`alone` loads only the rules that bear on the case's alert, which is quicker."""
    group = _group(rules)
    [fixed] = [rule["annotations"] for rule in group["rules"] if rule.get("alert") == case.alert]
    checks = [
        {
            "alertname": case.alert,
            "eval_time": f"{minute}m",
            "exp_alerts": [
                {
                    "exp_labels": {name: value for name, value in alert.labels.items() if value},
                    "exp_annotations": fixed
                    | annotations
                    | {"description": alert.description}
                    | ({"incident_url": alert.link} if "incident_url" in fixed else {}),
                }
                for alert in alerts
            ],
        }
        for minute, alerts in case.expected.items()
    ]
    test = {"interval": "1m", "input_series": case.series, "alert_rule_test": checks}
    if alone or max(case.expected) > _LONG_CASE_MINUTES:
        needed = _with_those_it_reads(case.alert, group["rules"])
        rules = yaml.dump({"groups": [group | {"rules": needed}]}, Dumper=yaml.CSafeDumper)
    _run(directory, rules, test)


@cache
def _group(rules):
    [group] = yaml.load(rules, yaml.CSafeLoader)["groups"]
    return group


def _with_those_it_reads(alert, rules):
    """One alert affects another only through `ALERTS`, and every one reads the recorded labels."""
    recorded, *rules = rules
    names = [alert]
    for name in names:
        [rule] = (rule for rule in rules if rule["alert"] == name)
        text = "\n".join([rule["expr"], *rule["annotations"].values()])
        patterns = re.findall(r'ALERTS{alertname=~?"([^"]+)"', text)
        assert len(patterns) == text.count("ALERTS"), f"{name} reads alerts without naming them"
        read = (rule["alert"] for rule in rules if re.fullmatch("|".join(patterns), rule["alert"]))
        names += [each for each in read if each not in names]
    return [recorded, *(rule for rule in rules if rule["alert"] in names)]


def check_query(directory, query, inputs, expected):
    """`expected` gives, for some minutes, the value of the query's one series, which has no labels."""
    checks = [
        {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": value}]}
        for minute, value in expected.items()
    ]
    _run(directory, "groups: []", {"interval": "1m", "input_series": inputs, "promql_expr_test": checks})


def _run(directory, rules, test):
    (directory / "rules.yaml").write_text(rules)
    (directory / "suite.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    command = [programs.require("promtool"), "test", "rules", "suite.yaml"]
    thrifty = os.environ | {"GOGC": "400", "GOMAXPROCS": "1"}
    ran = subprocess.run(command, cwd=directory, env=thrifty, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
