"""The Compose file, and the files that it mounts."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

from config.generate import CONFIG
from monitor.config import load_config
from monitor.sources import simulator
from tests.harness import programs

TEXT = (CONFIG / "compose.yaml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]


def run(*command):
    return subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def check_schema(path):
    return run(sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", path)


@pytest.fixture
def inside(tmp_path):
    """Finds a path of a container, in a folder that holds what the service mounts."""

    def find(service, path):
        for source, target, *_ in (volume.split(":") for volume in SERVICES[service]["volumes"]):
            mounted = tmp_path / service / target.lstrip("/")
            if source.startswith(".") and not mounted.exists():
                mounted.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if (CONFIG / source).is_dir() else shutil.copy)(CONFIG / source, mounted)
        return tmp_path / service / path.lstrip("/")

    return find


def config_file(service):
    [flag] = (flag for flag in SERVICES[service]["command"] if flag.startswith("--config.file="))
    return flag.partition("=")[2]


def container_address(service):
    [port] = SERVICES[service]["ports"]
    return f"{service}:{port.rpartition(':')[2]}"


def test_it_fits_the_compose_schema_and_a_misspelt_key_does_not(tmp_path):
    checked = check_schema(CONFIG / "compose.yaml")
    assert checked.returncode == 0, checked.stdout
    broken = tmp_path / "compose.yaml"
    broken.write_text(TEXT.replace("healthcheck:", "health_check:"))
    checked = check_schema(broken)
    assert checked.returncode == 1 and "health_check" in checked.stdout


def test_ports_are_on_loopback_and_nothing_needs_filling_in():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    assert "$" not in TEXT


def test_the_monitor_reads_what_the_traffic_writes(inside):
    config = load_config(inside("monitor", SERVICES["monitor"]["command"][-1]), environ={})
    broker = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].removeprefix("PLAINTEXT://")
    assert config.kafka.bootstrap_servers == (broker,) == (SERVICES["traffic"]["command"][-1],)
    assert config.predictions.topic == (simulator.PREDICTIONS.topic,)
    assert config.labels.topic == (simulator.LABELS.topic,)


@pytest.mark.system
def test_prometheus_loads_the_rules_and_names_the_other_services(inside):
    path = inside("prometheus", config_file("prometheus"))
    settings = yaml.safe_load(path.read_text())
    [scrape], [alerting] = settings["scrape_configs"], settings["alerting"]["alertmanagers"]
    assert scrape["static_configs"] == [{"targets": [container_address("monitor")]}]
    assert alerting["static_configs"] == [{"targets": [container_address("alertmanager")]}]

    command = (programs.require("promtool"), "check", "config", path)
    checked = run(*command)
    assert checked.returncode == 0 and "rules found" in checked.stdout, checked.stdout
    path.with_name("rules.yaml").write_text("groups: [{name: a, rules: [{alert: A, expr: 'max by ('}]}]")
    assert run(*command).returncode != 0


@pytest.mark.system
def test_alertmanager_accepts_its_config_and_sends_nothing(inside):
    path = inside("alertmanager", config_file("alertmanager"))
    settings = yaml.safe_load(path.read_text())
    assert all(receiver.keys() == {"name"} for receiver in settings["receivers"])

    command = (programs.require("amtool"), "check-config", path)
    checked = run(*command)
    assert checked.returncode == 0, checked.stdout
    path.write_text(json.dumps(settings | {"receivers": settings["receivers"][1:]}))
    assert run(*command).returncode != 0


def test_grafana_finds_prometheus_and_the_dashboards(inside):
    def provisioned(kind, key):
        [path] = inside("grafana", f"/etc/grafana/provisioning/{kind}").iterdir()
        [entry] = yaml.safe_load(path.read_text())[key]
        return entry

    source = provisioned("datasources", "datasources")
    scraping = yaml.safe_load(inside("prometheus", config_file("prometheus")).read_text())["global"]
    assert source["url"] == f"http://{container_address('prometheus')}"
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]

    boards = set(inside("grafana", provisioned("dashboards", "providers")["options"]["path"]).iterdir())
    assert (
        inside("grafana", SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
        in boards
    )
