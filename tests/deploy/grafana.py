"""Stands in for Grafana: finds the queries, and fills in variables as its Prometheus plugin does."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from config.generate import CONFIG

DASHBOARDS = [json.loads(path.read_text()) for path in sorted(CONFIG.glob("grafana/dashboards/*.json"))]
[_SOURCE] = yaml.safe_load((CONFIG / "grafana/provisioning/datasources/prometheus.yaml").read_text())[
    "datasources"
]
SCRAPE_SECONDS = int(_SOURCE["jsonData"]["timeInterval"].removesuffix("s"))
RATE_SECONDS = 4 * SCRAPE_SECONDS  # the least that Grafana makes $__rate_interval


class Query(NamedTuple):
    place: str
    text: str
    legend: str


def queries(board: Any) -> Iterator[Query]:
    for note in board["annotations"]["list"]:
        yield Query(note["name"], note["expr"], note["titleFormat"] + note["textFormat"])
    for panel in board["panels"]:
        for target in panel.get("targets", ()):
            yield Query(f"{panel['title']} {target['refId']}", target["expr"], target.get("legendFormat", ""))


def overrides(panel: Any, target: str) -> dict[str, Any]:
    """What a panel sets for one column's heading, or for one query's letter."""
    own = (each for each in panel["fieldConfig"].get("overrides", ()) if each["matcher"]["options"] == target)
    return {setting["id"]: setting["value"] for each in own for setting in each["properties"]}


def variables(board: Any) -> dict[str, Any]:
    return {each["name"]: each for each in board["templating"]["list"] if each["type"] == "query"}


def fill(board: Any, text: str, chosen: Mapping[str, str]) -> str:
    """A variable that is not in `chosen` has the value that the dashboard opens with."""

    def value(match: re.Match[str]) -> str:
        variable = variables(board)[match[1]]
        picked = chosen[match[1]] if match[1] in chosen else variable["current"]["value"]
        if picked == "$__all":
            return str(variable["allValue"])
        if variable["multi"] or variable["includeAll"]:
            picked = re.sub(r"[\\$^*{}\[\]+?.()|]", r"\\\g<0>", picked)
        return picked.replace("\\", "\\\\")

    text = text.replace("$__rate_interval_ms", f"{RATE_SECONDS}000")
    # Grafana leaves the $1 of a `label_replace` alone, since no variable has that name.
    return re.sub(
        r"\$([a-z]\w*)", value, text.replace("$__rate_interval", f"{RATE_SECONDS}s").replace("$__range", "1h")
    )
