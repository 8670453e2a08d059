"""A config with `tasks`, and the commands that choose among them."""

import json

import jsonschema
import pytest
import yaml

import monitor
from config.generate import CONFIG
from monitor.cli import main
from monitor.config import load_fleet
from monitor.config.fleet import MAX_TASKS
from monitor.config.outputs import TAKEN_LABELS
from monitor.errors import InputError
from monitor.outputs.prometheus.catalogue import CATALOGUE
from monitor.units import HOUR, wall_clock
from tests.harness import wait_until
from tests.harness.monitor import Monitor

FLEET = """
kafka: {bootstrap_servers: kafka:9092}
windows: [1h, 24h]
alert_labels: {team: ml, env: prod}
predictions: {topic: scores, where: {env: prod}}
join: {wait: 2h}
tasks:
  - name: spam
    predictions: {where: {task: spam}}
    labels: {where: {task: spam}}
    alert_labels: {team: trust}
    windows: [5m]
  - teams/*.yaml
"""
FRAUD = "predictions: {where: {task: fraud}}\nlabels: {where: {task: fraud}}\njoin: {wait: 3h}\n"


@pytest.fixture
def write(tmp_path):
    def write(main=FLEET, **teams):
        (tmp_path / "teams").mkdir(exist_ok=True)
        for name, text in ({"fraud": FRAUD} | teams).items():
            (tmp_path / f"teams/{name}.yaml").write_text(text)
        (tmp_path / "monitor.yaml").write_text(main)
        return tmp_path / "monitor.yaml"

    return write


def test_sections_merge_and_lists_replace(write):
    path = write(open="predictions: {where: {}}")
    fleet = load_fleet(path)
    spam, fraud, unfiltered = fleet.tasks.values()
    assert (spam.predictions.topic, spam.predictions.where) == (
        ("scores",),
        {"env": ("prod",), "task": ("spam",)},
    )
    assert (spam.windows, fraud.windows) == (("5m",), ("1h", "24h"))
    assert spam.alert_labels == {"team": "trust", "env": "prod"}
    assert (fraud.name, fraud.join.grace, unfiltered.predictions.where) == ("fraud", 3 * HOUR, {})
    assert fraud.kafka.bootstrap_servers == fleet.process.kafka.bootstrap_servers == ("kafka:9092",)
    assert fleet.files["fraud"] == path.parent / "teams/fraud.yaml"


def test_the_environment_sets_defaults_and_a_task_overrides_them(write, monkeypatch):
    monkeypatch.setenv("MONITOR_JOIN__WAIT", "5h")
    assert [task.join.wait for task in load_fleet(write()).tasks.values()] == [5 * HOUR, 3 * HOUR]


def test_defaults_reach_each_source_of_labels_and_give_way_to_another_kind_of_task():
    def task(defaults, **own):
        return load_fleet(defaults | {"tasks": [{"name": "t", **own}]}).tasks["t"]

    two, where = [{"topic": "a"}, {"topic": "b"}], {"where": {"task": "t"}}
    for config in (task({"labels": two}, labels=where), task({"labels": where}, labels=two)):
        assert [(*one.topic, one.where) for one in config.label_sources] == [
            (t, {"task": ("t",)}) for t in "ab"
        ]
    assert task({"labels": two}, labels={"topic": "c"}).label_topics == ("c",)
    assert task({"positive": "y", "negative": "n"}, classes=["a", "b"]).classes == ("a", "b")
    assert task({"classes": ["a", "b"]}, positive="y", negative="n").label_space.binary


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("join: {wiat: 1h}", "bad", "join.wiat: unknown key; did you mean `wait`?"),
        ("kafka: {client: confluent}", "bad", "kafka: all tasks share it"),
        ("tasks: [more.yaml]", "bad", "tasks: all tasks share it"),
        ("name: [a]", "bad", "name: "),
        ("name: churn\nwindows: [1h", "churn", "not valid YAML"),
        ("name: fraud", "bad", "name: 'fraud' is also the name of"),
        ("name: SPAM", "SPAM", "differs only in case"),
    ],
)
def test_a_fault_breaks_one_task_and_keeps_its_team(text, name, cause, write):
    path = write(bad=f"alert_labels:\n  team: risk\n{text}\n")
    fleet = load_fleet(path)
    assert (set(fleet.tasks), list(fleet.broken)) == ({"spam", "fraud"}, [name])
    assert fleet.tasks["fraud"].join.wait == 3 * HOUR
    reason, labels = fleet.broken[name]
    assert reason.startswith(f"{path.parent}/teams/bad.yaml: ") and cause in reason
    assert labels == {"team": "risk", "env": "prod"}
    assert fleet.files[name].name == "bad.yaml"


def test_of_two_equal_claims_to_a_name_neither_runs(write):
    fleet = load_fleet(write(a="name: churn", b="name: churn"))
    assert (set(fleet.tasks), set(fleet.broken)) == ({"spam", "fraud"}, {"churn", "b"})


def test_entries_that_give_no_task_are_broken_alone(write):
    more = "  - gone/*.yaml\n  - lost.yaml\n  - teams\n  - {windows: [1h]}\n  - [x]\n  - ./teams/fraud.yaml\n"
    fleet = load_fleet(write(FLEET + more, empty="# to do\n"))
    assert set(fleet.tasks) == {"spam", "fraud"}
    assert set(fleet.broken) == {"gone/*.yaml", "lost", "teams", "tasks[5]", "tasks[6]", "empty"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tasks:\n", "line 1: `tasks` is blank"),
        ("tasks: []", "tasks: expected a list"),
        ("tasks: {spam: {}}", "tasks: expected a list"),
        ("tasks: [gone/*.yaml]", "tasks[0]: no file matches"),
        ("task: [teams/*.yaml]", "did you mean `tasks`?"),
        (FLEET + "name: all", "name: with `tasks`, each task has its own"),
        (FLEET + "threshold: 7", "threshold: "),
        (FLEET + "web: {port: 1}", "web.port: unknown key"),
        ("alert_labels: {my-team: a}", "alert_labels.my-team: a label's name is"),
        ("alert_labels: {severity: a}", "alert_labels.severity: metrics or alerts already have"),
        (json.dumps({"tasks": [{"name": n} for n in range(MAX_TASKS + 1)]}), "at most 1,000"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_fault_of_the_main_file_is_refused(text, cause, write):
    path = write(text)
    with pytest.raises(InputError) as error:
        load_fleet(path)
    assert str(error.value).startswith(f"{path}: ") and cause in str(error.value)


def test_no_alert_label_may_be_one_of_a_metric():
    ours = {label for family in CATALOGUE.values() for label in family.labels}
    assert {label for label in ours - TAKEN_LABELS if not label.endswith("*")} == set()


@pytest.mark.parametrize("pattern", ["*.yaml", "**/*.yaml", "*"])
def test_a_mounted_config_map_gives_each_task_once(pattern, tmp_path):
    mount = tmp_path / "etc [1]"
    (mount / "..2026_01_01").mkdir(parents=True)
    (mount / "..data").symlink_to("..2026_01_01")
    for name, text in (("monitor.yaml", f"tasks: ['{pattern}']"), ("fraud.yaml", FRAUD)):
        (mount / "..data" / name).write_text(text)
        (mount / name).symlink_to(f"..data/{name}")
    fleet = load_fleet(mount / "monitor.yaml")
    assert (list(fleet.tasks), fleet.broken, fleet.files) == (["fraud"], {}, {"fraud": mount / "fraud.yaml"})


def test_the_schema_takes_a_fleet():
    schema = jsonschema.Draft202012Validator(json.loads((CONFIG / "schemas/config.schema.json").read_text()))
    assert schema.is_valid(yaml.safe_load(FLEET)) and schema.is_valid(yaml.safe_load(FRAUD))
    for task in ({"name": "a", "kafka": {}}, {"name": "a", "join": {"wiat": "1h"}}, {}):
        assert not schema.is_valid({"tasks": [task]})


def test_check_checks_every_task(write, capsys):
    assert main(["check", "--config", str(write())]) == 0
    assert "2 of 2 tasks are valid" in capsys.readouterr().out
    assert main(["check", "--config", str(write(a="sample: 2", b="windows: [x]"))]) == 2
    said = capsys.readouterr()
    assert "2 of 4 tasks are valid" in said.out
    assert "a.yaml: sample: " in said.err and "b.yaml: windows[0]: " in said.err


@pytest.fixture
def rows(tmp_path):
    lines = ["id,env,task,p,label", "1,prod,spam,1,1", "2,prod,spam,1,0", "1,prod,fraud,1,1"]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    return tmp_path / "rows.csv"


def test_a_replay_runs_the_chosen_task_although_another_is_broken(write, rows, capsys):
    path = write(bad="sample: 2")
    assert (
        main(["replay", str(rows), "--config", str(path), "--task", "spam", "--prediction", "p", "--json"])
        == 0
    )
    assert {row["precision"] for row in json.loads(capsys.readouterr().out)["series"]} == {0.5}
    report = monitor.evaluate(rows, config=path, task="fraud", prediction="p").to_dict()
    assert {row["precision"] for row in report["series"]} == {1}
    with pytest.raises(InputError, match="choose one with `task=`: 'bad', 'fraud', 'spam'"):
        monitor.evaluate(rows, config=path)
    with pytest.raises(InputError, match=r"bad\.yaml: sample"):
        monitor.evaluate(rows, config=path, task="bad")


@pytest.mark.parametrize(
    "command",
    ["replay x", "compare x --baseline a --candidate b", "sample x --budget 1", "send x", "flink", "doctor"],
)
def test_a_command_lists_the_tasks_if_it_needs_one(command, write, capsys):
    words = [*command.split(), "--config", str(write())]
    assert main(words) == 2
    assert "choose one with --task: 'fraud', 'spam'" in capsys.readouterr().err
    assert main([*words, "--task", "ham"]) == 2
    assert "no task is named 'ham'; choose from 'fraud', 'spam'" in capsys.readouterr().err


def test_a_page_never_overwrites_a_tasks_file(write, rows):
    path = write()
    file = path.parent / "teams/fraud.yaml"
    assert main(["replay", str(rows), "--config", str(path), "--task", "spam", "--html", str(file)]) == 2
    assert file.read_text() == FRAUD


@pytest.mark.system
def test_compare_asks_a_service_about_one_task(broker, topics, tmp_path, capsys):
    now = wall_clock() - HOUR
    for task, better in (("spam", "new"), ("fraud", "old")):
        for n in range(200):
            event = {"task": task, "id": n, "timestamp": now + n}
            records = [(topics[1], event | {"label": n % 2})]
            for model in ("old", "new"):
                records.append(
                    (topics[0], event | {"model": model, "prediction": n % 2 if model == better else 1})
                )
            for topic, record in records:
                broker.producer.send(topic, json.dumps(record).encode())
    broker.producer.flush()
    config = {
        "kafka": {"bootstrap_servers": broker.address},
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1]},
        "tasks": [
            {"name": name, **{side: {"where": {"task": name}} for side in ("predictions", "labels")}}
            for name in ("spam", "fraud")
        ],
    }
    with Monitor(tmp_path, config) as service:
        words = ["compare", "--baseline", "old", "--candidate", "new", "--url", f"http://{service.address}"]
        wait_until(lambda: [main([*words, "--task", task]) for task in ("spam", "fraud")] == [0, 3], 30)
        for flags in ([], ["--task", "ham"]):
            capsys.readouterr()
            assert main([*words, *flags]) == 2
            assert "fraud, spam" in capsys.readouterr().err
