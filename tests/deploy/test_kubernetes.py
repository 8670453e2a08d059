"""The manifests, against the schemas of Kubernetes and the Prometheus Operator."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath

import kubernetes_validate
import pydantic
import pytest
import yaml
from cloudcoil.models.prometheus_operator import v1 as operator

from config.generate import CONFIG
from monitor.config import load_fleet
from monitor.outputs.prometheus.rules import rule_groups
from tests.harness import free_port, programs, wait_until
from tests.harness.monitor import Monitor
from tests.harness.server import http

KUBERNETES = "1.36"
MANIFESTS = [
    manifest
    for path in sorted(CONFIG.glob("kubernetes/*.yaml"))
    for manifest in yaml.safe_load_all(path.read_text())
]


def of_kind(*kinds):
    return [manifest for manifest in MANIFESTS if manifest["kind"] in kinds]


def name(manifest):
    return f"{manifest['kind']}/{manifest['metadata']['name']}"


def named(entries, wanted):
    [entry] = (entry for entry in entries if entry["name"] == wanted)
    return entry


def validate(manifest):
    if manifest["apiVersion"] == "monitoring.coreos.com/v1":
        getattr(operator, manifest["kind"]).model_validate(
            manifest, extra="forbid", by_name=False, by_alias=True
        )
    else:
        kubernetes_validate.validate(manifest, KUBERNETES, strict=True)


each_workload = pytest.mark.parametrize("workload", of_kind("Deployment", "StatefulSet"), ids=name)


@pytest.mark.parametrize("manifest", MANIFESTS, ids=name)
def test_each_manifest_fits_its_schema(manifest):
    validate(manifest)


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("StatefulSet", '"livenessProbe"', '"livelinessProbe"'),
        ("Deployment", '"replicas": 1', '"replicas": "one"'),
        ("PodMonitor", '"targetLabel"', '"target_label"'),
        ("PodMonitor", '"15s"', '"15 seconds"'),
        ("PrometheusRule", '"annotations"', '"annotation"'),
    ],
)
def test_a_broken_manifest_does_not(kind, right, wrong):
    manifest = of_kind(kind)[0]
    with pytest.raises((kubernetes_validate.ValidationError, pydantic.ValidationError)):
        validate(json.loads(json.dumps(manifest).replace(right, wrong)))


def config_files(workload):
    """Those in the folder of the monitor's `--config`."""
    pod = workload["spec"]["template"]["spec"]
    container = named(pod["containers"], "monitor")
    path = PurePosixPath(container["args"][container["args"].index("--config") + 1])
    [mount] = (mount for mount in container["volumeMounts"] if mount["mountPath"] == str(path.parent))
    volume = named(pod["volumes"], mount["name"])
    sources = volume["projected"]["sources"] if "projected" in volume else [volume]
    maps = {each["metadata"]["name"]: each["data"] for each in of_kind("ConfigMap")}
    return path.name, {name: text for one in sources for name, text in maps[one["configMap"]["name"]].items()}


def mount(files, folder, version):
    """As the kubelet writes a volume."""
    (folder / f"..{version}").mkdir(parents=True)
    for file, text in files.items():
        (folder / f"..{version}" / file).write_text(text)
        with suppress(FileExistsError):
            (folder / file).symlink_to(f"..data/{file}")
    (folder / "..data_tmp").symlink_to(f"..{version}")
    (folder / "..data_tmp").rename(folder / "..data")


@each_workload
def test_the_monitor_finds_a_valid_config(workload, tmp_path):
    main, files = config_files(workload)
    mount(files, tmp_path, 1)
    fleet = load_fleet(tmp_path / main)
    assert "spam" in fleet.tasks and not fleet.broken


@pytest.mark.system
def test_the_fleet_reloads_when_a_config_map_changes(broker, topics, tmp_path):
    [workload] = (each for each in of_kind("StatefulSet") if each["metadata"]["name"] == "classifier-fleet")
    main, files = config_files(workload)
    mount(files, tmp_path / "etc", 1)
    port = free_port()
    environ = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "MONITOR_KAFKA__BOOTSTRAP_SERVERS": broker.address,
        "MONITOR_PREDICTIONS__TOPIC": topics[0],
        "MONITOR_LABELS__TOPIC": topics[1],
    }
    flags = ["--config", tmp_path / "etc" / main, "--state-dir", tmp_path / "state"]
    command = ["sh", tmp_path / "etc/start.sh", "run", *flags, "--listen", f"127.0.0.1:{port}"]

    def has(task):
        with http.open(f"http://127.0.0.1:{port}/metrics", timeout=5) as answer:
            return f'task="{task}"' in answer.read().decode()

    with subprocess.Popen(command, env=environ) as service:
        try:
            wait_until(lambda: has("spam") and has("fraud"))
            mount(files | {"churn.yaml": "predictions: {where: {task: churn}}"}, tmp_path / "etc", 2)
            wait_until(lambda: has("churn"))
        finally:
            service.terminate()
    assert service.returncode == 0


@each_workload
def test_each_monitor_is_scraped(workload):
    [scraping] = (each["spec"] for each in of_kind("PodMonitor"))
    template = workload["spec"]["template"]
    assert workload["spec"]["replicas"] == 1 or workload["spec"]["volumeClaimTemplates"]
    for selector in (scraping["selector"], workload["spec"]["selector"]):
        assert selector["matchLabels"].items() <= template["metadata"]["labels"].items()
    ports = named(template["spec"]["containers"], "monitor")["ports"]
    assert named(ports, scraping["podMetricsEndpoints"][0]["port"])["containerPort"] == 10470


@each_workload
def test_the_pod_is_restricted_and_bounded(workload):
    pod = workload["spec"]["template"]["spec"]
    assert pod["securityContext"]["runAsNonRoot"] is True
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    for container in pod["containers"]:
        assert container["securityContext"]["allowPrivilegeEscalation"] is False
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["resources"]["requests"] and container["resources"]["limits"]["memory"]


@pytest.mark.system
def test_the_monitor_answers_every_probe(tmp_path):
    paths = {
        setting["httpGet"]["path"]
        for workload in of_kind("Deployment", "StatefulSet")
        for key, setting in named(workload["spec"]["template"]["spec"]["containers"], "monitor").items()
        if key.endswith("Probe")
    }
    with Monitor(tmp_path) as demo:
        assert {demo.get(path) for path in paths} == {"ok\n"}


@pytest.mark.system
def test_the_prometheus_rule_holds_the_default_rules_and_passes_promtool(tmp_path):
    [rule] = of_kind("PrometheusRule")
    assert rule["spec"] == {"groups": rule_groups(load_fleet({}))}
    path = tmp_path / "rules.yaml"
    path.write_text(yaml.safe_dump(rule["spec"]))
    subprocess.run([programs.require("promtool"), "check", "rules", path], check=True)
