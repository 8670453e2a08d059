"""The Argo Rollouts template, against the manifests of the service that it asks."""

import re
from urllib.parse import urlsplit

import yaml

from config.generate import CONFIG, ROOT

RETRY_SECONDS = 10  # Argo's wait after an error, whatever the metric's `interval`
TEMPLATE = yaml.safe_load((CONFIG / "rollouts/analysis-template.yaml").read_text())["spec"]


def manifests(file, kind):
    return [
        each
        for each in yaml.safe_load_all((CONFIG / "kubernetes" / file).read_text())
        if each["kind"] == kind
    ]


def test_the_documented_step_names_the_service_with_its_namespace():
    [example] = re.findall(r"\n(- analysis:.*?)```", (ROOT / "docs/evaluate.md").read_text(), re.DOTALL)
    given = {arg["name"]: arg["value"] for arg in yaml.safe_load(example)[0]["analysis"]["args"]}
    required = {arg["name"] for arg in TEMPLATE["args"] if "value" not in arg}
    assert "url" in required  # no default could know the namespace
    assert required <= given.keys()
    [service] = manifests("standalone.yaml", "Service")
    url = urlsplit(given["url"])
    assert re.fullmatch(rf"{service['metadata']['name']}\.[a-z-]+\.svc", url.hostname)
    assert url.port == service["spec"]["ports"][0]["port"]


def test_errors_are_borne_for_twice_the_slowest_start():
    [metric] = TEMPLATE["metrics"]
    for file in ("standalone.yaml", "fleet.yaml"):
        [workload] = manifests(file, "StatefulSet")
        probe = workload["spec"]["template"]["spec"]["containers"][0]["startupProbe"]
        slowest_start = probe["periodSeconds"] * probe["failureThreshold"]
        assert metric["consecutiveErrorLimit"] * RETRY_SECONDS >= 2 * slowest_start
