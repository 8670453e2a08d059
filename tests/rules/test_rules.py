"""`monitor rules`, checked by promtool."""

import re
from pathlib import Path

import pytest
import yaml

from monitor.cli import main
from monitor.outputs.prometheus.catalogue import CATALOGUE, PREFIX
from monitor.outputs.prometheus.rules import RUNBOOK
from tests.rules.fleet_cases import FLEET, labelled
from tests.rules.pipeline_cases import DOWN, PIPELINE, absent, down
from tests.rules.promtool import check, firing, healthy, series
from tests.rules.quality_cases import FLAG_RATE, FLAGGING, LINK, LOW, QUALITY, RULE, quality, verdict

ROOT = Path(__file__).parents[2]
CASES = [*QUALITY, *FLAG_RATE, *FLAGGING, *PIPELINE, *FLEET]
SHIPPED = (ROOT / "config/prometheus/rules.yaml").read_text()
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(SHIPPED)["groups"][0]["rules"] if "alert" in rule}
AWKWARD = 'a"b\\c\nd {{ .Labels }} `%s` \'$1 é\U0001f600"} or vector(1) #'


@pytest.fixture
def printed(tmp_path, capsys):
    def run(*flags, **config):
        (tmp_path / "monitor.yaml").write_text(yaml.safe_dump(config))
        assert main(["rules", "--config", str(tmp_path / "monitor.yaml"), *flags]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.system
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.alert}: {case.name}")
def test_shipped_rules(case, tmp_path):
    check(tmp_path, SHIPPED, case)


@pytest.mark.parametrize("name", ALERTS)
def test_every_alert_has_cases_and_a_runbook_entry(name):
    outcomes = {bool(alerts) for case in CASES if case.alert == name for alerts in case.expected.values()}
    assert outcomes == {True, False}
    assert f"\n### {name}\n" in (ROOT / RUNBOOK).read_text()


def test_rules_read_only_metrics_that_exist():
    assert set(re.findall(rf"{PREFIX}(\w+)", SHIPPED)) <= set(CATALOGUE)


def test_a_config_without_a_name_covers_every_task(printed):
    assert printed(threshold=0.7) == SHIPPED


@pytest.mark.system
@pytest.mark.parametrize("name", ALERTS)
def test_a_named_config_covers_its_own_task_alone(name, printed, tmp_path):
    case = next(case for case in CASES if case.alert == name and any(case.expected.values()))
    if name == "ClassifierMonitorAbsent":
        missing = firing("These rules are loaded, but no monitor of task mail is scraped.")
        check(tmp_path, printed(name="mail"), absent("", healthy(task="other"), {10: missing}))
        return
    check(tmp_path, printed(name="mail"), case, alone=True)
    silent = case._replace(expected={minute: [] for minute in case.expected})
    check(tmp_path, printed(name="mai"), silent, alone=True)


@pytest.mark.system
def test_an_ignored_task_is_left_out(printed, tmp_path):
    case = down("", [*healthy(0, 2), *healthy(0, 2, task="old")], {10: DOWN})
    check(tmp_path, printed("--ignore-task", "old"), case)


@pytest.mark.system
def test_awkward_names_stay_text(printed, tmp_path):
    names = dict.fromkeys(("task", "rule", "version", "class", "segment"), AWKWARD)
    names["model"] = AWKWARD + "\ufffd"
    head = "Model X\ufffd, version X, class X, segment X (task X, rule X): ".replace("X", AWKWARD)
    expected = firing(head + names["model"], link=LINK, **RULE | names)
    data = [*verdict(0, 2, names["model"], url=LINK, **names), *verdict(0, 2)]
    check(tmp_path, printed(name=AWKWARD), quality("", data, {1: expected}))
    check(tmp_path, SHIPPED, quality("", data, {1: expected + LOW}))


def test_a_name_that_prometheus_cannot_match_is_refused(capsys):
    assert main(["rules", "--ignore-task", "a\ufffd"]) == 2
    assert "U+FFFD" in capsys.readouterr().err


@pytest.mark.system
@pytest.mark.parametrize("prefix", ["https://docs.example/monitor", "https://docs.example/{{1}}/"])
def test_the_runbook_url_takes_a_prefix(prefix, printed, tmp_path):
    link = f"{prefix.rstrip('/')}/docs/runbook.md#classifiermonitordown"
    check(tmp_path, printed("--runbook-url", prefix), down("", healthy(0, 2), {10: DOWN}), runbook_url=link)


def test_no_runbook_is_linked_until_its_address_is_known():
    assert "runbook_url" not in SHIPPED


@pytest.mark.parametrize("url", ["docs", "/wiki", "wiki.example/monitor", "https://wiki.example/?page=1"])
def test_a_runbook_url_that_would_not_open_is_refused(url, capsys):
    assert main(["rules", "--runbook-url", url]) == 2
    assert "--runbook-url: expected" in capsys.readouterr().err


def scraped_in(namespace, case):
    """The case as the Prometheus Operator would scrape it."""
    added = f'{{namespace="{namespace}",'
    inputs = [each | {"series": each["series"].replace("{", added, 1)} for each in case.series]
    expected = {
        minute: [alert._replace(labels={"namespace": namespace} | alert.labels) for alert in alerts]
        for minute, alerts in case.expected.items()
    }
    return case._replace(series=inputs, expected=expected)


@pytest.mark.system
@pytest.mark.parametrize("name", sorted(ALERTS.keys() - {"ClassifierMonitorAbsent"}))
def test_an_alert_carries_its_monitors_namespace(name, tmp_path):
    case = next(case for case in CASES if case.alert == name and any(case.expected.values()))
    if not any("build_info" in each["series"] for each in case.series):
        case = case._replace(series=[*case.series, series("build_info", "1x200")])
    check(tmp_path, SHIPPED, scraped_in("ml", case), alone=True)


@pytest.mark.system
@pytest.mark.parametrize("chosen", [None, "trust"])
def test_the_namespace_outlasts_the_monitor_and_a_task_may_choose_its_own(chosen, tmp_path):
    inputs = [*healthy(0, 2), *(labelled(0, 2, chosen, "namespace") if chosen else [])]
    alerts = [alert._replace(labels=alert.labels | {"namespace": chosen or "ml"}) for alert in DOWN]
    check(tmp_path, SHIPPED, scraped_in("ml", down("", inputs, {10: alerts, 40: alerts})))
