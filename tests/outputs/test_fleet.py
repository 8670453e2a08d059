"""What a server shows of many tasks."""

import json
import re
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace
from urllib.error import HTTPError

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics

from monitor.addresses import Address
from monitor.config import ProcessConfig
from monitor.outputs import each_task
from monitor.outputs.prometheus import budget
from monitor.outputs.status import FleetStatus, Pipeline, Reading, Status, StoppedTask, task_query
from monitor.outputs.web import WebServer, documents
from monitor.units import MINUTE
from tests.driver import START, Driver, confusion, pairs, samples, values_of
from tests.harness.server import http

AWKWARD = 'spam & <b>"eu"</b> #1/é'
PROCESS = ProcessConfig.model_validate({"web": {"public_url": "https://ml.example", "max_samples": 10_000}})
RULE = {"alerts": [{"metric": "precision", "below": 0.9}]}


def status_of(driver):
    return Status(driver.engine.snapshot(), Reading(), Pipeline(connected=True, caught_up=True), (), PROCESS)


def build_fleet(folder, stack):
    """`ads` is sound, the awkward one fires, `topics` has three classes, and `fraud` is stopped."""

    def task(name, outcomes, **config):
        driver = stack.enter_context(closing(Driver(folder / str(len(name)), name=name, **config)))
        return status_of(driver.feed(pairs(outcomes, model="m")).feed(watermark=START + MINUTE))

    tasks = {
        "ads": task("ads", confusion(tp=190, fp=10, fn=60), alert_labels={"team": "ads"}, **RULE),
        AWKWARD: task(AWKWARD, confusion(tp=100, fp=100), alert_labels={"team": "trust"}, **RULE),
        "topics": task("topics", [(0, 0), (0, 1), (1, 1), (2, 2)], classes=["a", "b", "c"], windows=["2h"]),
    }
    return FleetStatus(tasks, {"fraud": StoppedTask("fraud.yaml: <i>windows</i>: bad", {"team": "risk"})})


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with ExitStack() as stack:
        yield build_fleet(tmp_path_factory.mktemp("fleet"), stack)


@pytest.fixture
def served(fleet):
    clock = SimpleNamespace(now=0)
    with closing(WebServer(Address("127.0.0.1", 0), clock=lambda: clock.now)) as server:

        def get(path):
            try:
                with http.open(server.url + path, timeout=30) as response:
                    return response.status, response.read().decode()
            except HTTPError as error:
                return error.code, error.read().decode()

        server.publish(fleet)
        yield SimpleNamespace(get=get, publish=server.publish, clock=clock)


def scrape(fleet, shown=None):
    return (shown or documents.FleetDocuments(float)).metrics.render(fleet, {}, []).decode()


def of_task(text, task):
    return {key: value for key, value in samples(text).items() if ("task", task) in key[1]}


def test_a_scrape_has_each_family_once_and_each_task_as_it_is_alone(fleet):
    text = scrape(fleet)
    headings = re.findall(r"^# TYPE (\S+)", text, re.MULTILINE)
    assert len(headings) == len(set(headings))
    assert list(parse_openmetrics(documents.FleetDocuments(float).openmetrics.render(fleet, {}, []).decode()))
    for name in ("ads", "topics"):
        assert of_task(text, name) == of_task(
            documents.METRICS.render(fleet.tasks[name], {}, []).decode(), name
        )
    assert [values_of(text, "task_running", task=name) for name in ("ads", "fraud")] == [[1], [0]]
    assert values_of(text, "alert_label_info", task="fraud", label="team", value="risk") == [1]
    assert values_of(text, "task_recall_ratio", task="ads") == [190 / 250]
    assert values_of(text, "task_precision_ratio", task="topics") == [pytest.approx(2.5 / 3)]


def test_an_alerts_link_opens_its_own_task(fleet, served):
    [link] = re.findall(r'url="https://ml.example([^"]+)"', scrape(fleet))
    path, incident = link.split("#incident=")
    page = json.loads(served.get(path + "&data")[1])
    assert (page["task"], page["firing"][0]["id"]) == (AWKWARD, incident)


def test_each_route_answers_for_the_task_that_is_named(served):
    for name in ("ads", AWKWARD):
        report = json.loads(served.get("/api/v1/report" + task_query(name))[1])
        assert report["task"] == name
        assert "unknown_parameter" not in [warning["code"] for warning in report["warnings"]]
    assert served.get("/api/v1/history?task=ads")[0] == 200


@pytest.mark.parametrize("route", ["/api/v1/report?", "/api/v1/history?", "/api/v1/compare?", "/?data&"])
def test_a_route_without_one_running_task_says_why(served, route):
    listed = f"The tasks are: ads, fraud, {AWKWARD}, topics\n"
    assert served.get(route) == (400, f"Name one task, with ?task=NAME. {listed}")
    assert served.get(route + "task=ads&task=topics")[0] == 400
    assert served.get(route + "task=adz") == (404, f"There is no task 'adz'. {listed}")
    code, text = served.get(route + "task=fraud")
    assert code == 503 and "fraud.yaml" in text


def test_a_lone_task_takes_its_own_name_and_no_other(fleet, served):
    served.publish(fleet.tasks["ads"])
    assert [served.get("/api/v1/report" + end)[0] for end in ("", "?task=ads", "?task=topics")] == [
        200,
        200,
        404,
    ]


def test_a_task_whose_report_fails_costs_only_itself(fleet, served, caplog):
    broken = replace(fleet.tasks["ads"], reading=None)
    served.publish(replace(fleet, tasks={**fleet.tasks, "ads": broken}))
    text = served.get("/metrics")[1]
    assert values_of(text, "task_running", task="ads") == [0]
    assert values_of(text, "alert_label_info", task="ads", value="ads") == [1]
    assert of_task(text, "topics") == of_task(scrape(fleet), "topics")
    assert "2 stopped" in served.get("/")[1]
    assert "'ads' cannot be shown" in caplog.text


def test_the_probes_pass_with_every_task_stopped(fleet, served):
    served.publish(FleetStatus({}, fleet.stopped))
    assert [served.get(path)[0] for path in ("/-/healthy", "/-/ready", "/metrics", "/")] == [200] * 4


def test_a_flood_of_series_costs_only_its_own_task(fleet, tmp_path):
    with closing(Driver(tmp_path, name="flood")) as driver:
        driver.feed(
            [e for n in range(150) for e in pairs(confusion(tp=1, fp=1), prefix=f"{n}", model=f"m{n}")]
        )
        text = scrape(replace(fleet, tasks={"flood": status_of(driver), **fleet.tasks}))
    assert values_of(text, "series_left_out", task="flood", kind="models") > [0]
    assert len(samples(text)) <= PROCESS.web.max_samples
    assert all(of_task(text, name) == of_task(scrape(fleet), name) for name in fleet.tasks)


def test_only_a_status_that_changed_is_rendered_again(fleet, monkeypatch):
    shown = documents.FleetDocuments(float)
    scrape(fleet, shown)
    built, build = [], budget.build_report
    monkeypatch.setattr(
        budget, "build_report", lambda status, **k: built.append(status) or build(status, **k)
    )
    changed = replace(fleet.tasks["ads"])
    scrape(replace(fleet, tasks={**fleet.tasks, "ads": changed}), shown)
    assert built == [changed]


def test_costly_tasks_take_turns_but_urgent_news_and_old_figures_do_not_wait(fleet, monkeypatch):
    clock = SimpleNamespace(now=0, cpu=0)
    monkeypatch.setattr(each_task, "time", SimpleNamespace(thread_time=lambda: clock.cpu))
    kept, seconds = each_task.EachTask(lambda: clock.now), {"ads": 0.6, "topics": 0.6, AWKWARD: 1.5}

    def render(status):
        clock.cpu += seconds[status.snapshot.config.name]
        return clock.now // 1000

    def rendered_at(second, **changed):
        clock.now = second * 1000
        tasks = {name: replace(status) for name, status in fleet.tasks.items()} | changed
        return list(map(kept.renew(tasks, render).get, seconds))

    assert [rendered_at(second) for second in (0, 15, 30)] == [[0, 0, 0], [15, 0, 0], [15, 30, 0]]
    assert rendered_at(45, topics=replace(fleet.tasks["topics"], pipeline=Pipeline())) == [15, 45, 0]
    assert rendered_at(60)[2] == 60


def test_a_removed_task_is_marked_for_a_while_and_a_stuck_loop_is_behind(fleet, served):
    def after(minutes, status, name):
        served.publish(status) if status else None
        served.clock.now += minutes * MINUTE
        return values_of(served.get("/metrics")[1], name)

    fewer = FleetStatus(fleet.tasks)
    assert after(10, fewer, "task_removed") == [1]
    assert after(0.4, fewer, "task_removed") == []
    assert after(0, None, "caught_up") == [1] * 3
    assert after(1, None, "caught_up") == [0] * 3
