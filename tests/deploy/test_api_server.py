"""The manifests, applied to a real API server in a namespace that allows only `restricted` pods."""

import re

import pytest
import yaml

from config.generate import CONFIG, ROOT
from tests.harness.api_server import ApiServer, Etcd

pytestmark = pytest.mark.kubernetes

FILES = sorted([*CONFIG.glob("kubernetes/*.yaml"), *CONFIG.glob("rollouts/*.yaml")])
# Their definitions come with the Prometheus Operator and Argo Rollouts.
CUSTOM_KINDS = {"PodMonitor", "PrometheusRule", "AnalysisTemplate"}
RESTRICTED = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "ml", "labels": {"pod-security.kubernetes.io/warn": "restricted"}},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    with Etcd(folder / "etcd") as etcd, ApiServer(folder / "api", etcd) as running:
        yield running


@pytest.fixture(scope="module")
def apply(server):
    def run(text, *flags):
        strictly = ("--validate=strict", "--warnings-as-errors")
        return server.kubectl("apply", "--namespace=ml", "--filename=-", *strictly, *flags, stdin=text)

    assert run(yaml.safe_dump(RESTRICTED)).returncode == 0
    return run


def test_the_command_of_the_manual_applies(server, monkeypatch):
    monkeypatch.chdir(ROOT)
    [arguments] = re.findall(r"^kubectl (.*)", (ROOT / "docs/operate.md").read_text(), re.MULTILINE)
    applied = server.kubectl(*arguments.split())
    assert "statefulset.apps/classifier-monitor created" in applied.stdout, applied.stderr


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_each_manifest_applies(path, apply):
    kinds = [manifest["kind"] for manifest in yaml.safe_load_all(path.read_text())]
    applied = apply(path.read_text())
    undefined = set(re.findall(r'no matches for kind "(\w+)"', applied.stderr))
    if undefined and set(kinds) == undefined <= CUSTOM_KINDS:
        pytest.skip(f"the server has no definition of {', '.join(undefined)}")
    assert applied.returncode == 0, applied.stderr
    assert applied.stdout.count(" created\n") == len(kinds)


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("livenessProbe", "livelinessProbe", "unknown field"),
        ("{name: monitor-tmp, emptyDir", "{name: scratch, emptyDir", "Not found"),
        ("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", "would violate PodSecurity"),
    ],
)
def test_a_broken_manifest_does_not(right, wrong, complaint, apply):
    text = (CONFIG / "kubernetes/sidecar.yaml").read_text().replace("spam-filter", "broken")
    applied = apply(text.replace(right, wrong), "--dry-run=server")
    assert applied.returncode != 0
    assert complaint in applied.stderr
