import subprocess
import sys
from pathlib import Path

import pytest

from monitor.cli import main
from monitor.config import Config, load_config, secrets
from monitor.errors import InputError
from monitor.units import HOUR

CONFIGS = Path(__file__).parent.parent / "config"


@pytest.fixture
def load(tmp_path):
    def read(text, **environ):
        (tmp_path / "monitor.yaml").write_text(text)
        return load_config(tmp_path / "monitor.yaml", environ=environ)

    return read


def test_the_example_spells_out_the_defaults():
    assert load_config(CONFIGS / "example.yaml", environ={}).model_dump() == Config().model_dump()


def test_an_empty_file_and_empty_keys_give_the_defaults(load):
    assert load("") == load("kafka:\njoin: null\n") == Config()


def test_grace_follows_wait_and_unlabelled_negative_implies_after_wait(load):
    join = load("join: {wait: 1h30m, unlabelled: negative}").join
    assert (join.grace, join.settle) == (1.5 * HOUR, "after_wait")


def test_class_names_are_never_retyped(load):
    task = load("classes: [no, null, 012, 12, 1.10]").label_space
    assert [task.names[index] for index in task.listed] == ["no", "null", "012", "12", "1.10"]


def test_the_environment_overrides_the_file(load):
    config = load(
        "kafka: {bootstrap_servers: a}\njoin: {wait: 1h}",
        MONITOR_KAFKA__BOOTSTRAP_SERVERS="b:1, c",
        MONITOR_WINDOWS="[1m, 2m]",
        MONITOR_JOIN__GRACE="2h",
        MONITOR_PORT="tcp://set-by-kubernetes",
    )
    assert config.kafka.bootstrap_servers == ("b:1", "c:9092")
    assert (config.windows, config.join.wait, config.join.grace) == (("1m", "2m"), HOUR, 2 * HOUR)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("join: {wiat: 1h}", r"join.wiat: unknown key; did you mean `wait`"),
        ("labels: {fields: {scor: s}}", "labels.fields.scor: unknown key$"),
        ("labels: [{}, {fields: {wieght: w}}]", r"labels\[1\].fields.wieght: .* did you mean `weight`"),
        ("alerts: [{metric: f1, below: 0.5, clas: a}]", "did you mean `class`"),
        ("weight: w", "there is `predictions.fields.weight`"),
        ("wait: 1h", "wait: unknown key here"),
        ("join: {wait: 24}", "join.wait: '24' is not a duration"),
        ("join: {wait: 1M}", "join.wait: '1M' is not a duration"),
        ("threshold: 50", "threshold: Input should be less than or equal to 1"),
        ("threshold: nan", "threshold: "),
        ("positive: spam", "negative: set it with `positive`"),
        ("{positive: 0, negative: 0}", "'0' names two classes"),
        ("classes: [a, A]", "classes: 'A' names two classes"),
        ("windows: [60m, 1h]", "windows: two have the same length"),
        ("windows: [5m, all]", r"windows\[1\]: 'all' is not a duration"),
        ("alerts: [{metric: f1}]", r"alerts\[0\]: set either `below` or `drop`"),
        ("labels: {topic: 'a b'}", r"labels.topic\[0\]: use only letters"),
        ("name: a\nname: b", "line 2: `name` is set twice"),
        ("name: a\n\tjoin: b", "line 2: not valid YAML"),
        ("- a", "expected keys with values"),
        ("a: &a [*a]", "levels deep"),
        ("name: " + "[" * 5000, "levels deep"),
    ],
)
def test_errors_name_the_key_and_the_cause(text, message, load):
    with pytest.raises(InputError, match=message):
        load(text)


def test_an_error_never_quotes_a_url_that_may_hold_a_password(load):
    with pytest.raises(InputError, match=r"kafka.bootstrap_servers: expected HOST:PORT") as error:
        load("kafka: {bootstrap_servers: 'kafka://user:hunter2@host'}")
    assert "hunter2" not in str(error.value)


def test_labels_are_one_source_or_several(load):
    assert load("labels: [{topic: a}]").labels == load("labels: {topic: a}").labels
    config = load("labels: [{topic: b}, {topic: [a, b], value: 1}]", MONITOR_LABELS__FIELDS__ID="key")
    assert config.label_topics == ("b", "a")
    assert [source.fields.id for source in config.label_sources] == ["key", "key"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("labels: [{}, {fields: {id: ''}}]", "labels[1].fields.id: "),
        ("labels: [{}, {value: 7}]", "labels[1].value: '7' is not one of"),
        (
            "labels: [{}, {fields: {weight: 'item:w'}}]",
            "labels[1].fields.weight: `item:` needs `labels[1].items`",
        ),
        ("labels: [{topic: a}, {topic: a}]", "labels[1]: this source is listed twice"),
        ("labels: []", "labels: list from 1 to 8 sources"),
        (f"labels: {[{'topic': [f'{s}{n}' for n in range(16)]} for s in 'ab']}", "at most 32 topics"),
        ("multilabel: true", "multilabel: list the task's `classes`"),
        (f"multilabel: true\nclasses: {list(range(101))}", "at most 100"),
        ("threshold: {1: 0.4}", "threshold: a map by class needs `multilabel: true`"),
        ("{multilabel: true, classes: [a, b], threshold: {c: 0.4}}", "threshold: 'c' is not in `classes`"),
        (
            "{multilabel: true, classes: [a, b], threshold: {a: 0.4, A: 1}}",
            "threshold: a class is named twice",
        ),
        ("{multilabel: true, classes: [a, b], threshold: {a: 2}}", "threshold.a: "),
        ("threshold: nan", "threshold: "),
    ],
)
def test_a_fault_in_sources_or_thresholds_is_named_once(load, text, cause):
    with pytest.raises(InputError) as raised:
        load(text)
    (line,) = str(raised.value).splitlines()
    assert cause in line


def test_a_listed_other_stays_apart_from_the_unlisted_classes(load):
    task = load("classes: [a, __other__]").label_space
    assert task.index("__other__") in task.reported
    assert task.other not in task.reported
    assert task.has_figures(task.index("__other__"))
    assert len(set(task.names)) == 3


RICH = """
classes: [a, b]
multilabel: true
threshold: {a: 0.2}
predictions: {max_silence: 90s, fields: {weight: amount}}
labels: [{topic: x, value: a}, {topic: y, fields: {weight: w}}]
join: {wait: 1h30m, unlabelled: negative}
alerts: [{metric: recall, drop: 0.1, class: a}]
accepted: [{since: 2026-03-01T12:00:00.5Z}]
kafka: {sasl: {mechanism: plain, username: u, password_file: p}}
schema_registry: {url: "http://127.0.0.1:1"}
"""


@pytest.mark.parametrize("mode", ["python", "json"])
@pytest.mark.parametrize("by_alias", [False, True])
def test_a_config_loads_its_own_dump(mode, by_alias, load):
    shipped = [load_config(path, environ={}) for path in (CONFIGS / "presets").glob("*.yaml")]
    for config in (Config(), load(RICH), load("positive: spam\nnegative: ham"), *shipped):
        assert Config.model_validate(config.model_dump(mode=mode, by_alias=by_alias)) == config


def test_a_json_dump_masks_secrets_and_the_mask_is_never_used_as_one(load):
    config = load("web: {token: hunter2}")
    assert secrets.read(Config.model_validate(config.model_dump()).web, "web", "token") == "hunter2"
    assert "hunter2" not in config.model_dump_json()
    with pytest.raises(InputError, match=r"web\.token: this is the mask"):
        secrets.read(Config.model_validate_json(config.model_dump_json()).web, "web", "token")


def test_check_describes_the_task(tmp_path, capsys):
    (tmp_path / "c.yaml").write_text(RICH.partition("kafka:")[0])
    assert main(["check", "--config", str(tmp_path / "c.yaml")]) == 0
    described = "2-class multi-label task 'classifier', 2 label sources, weighted by `amount` and `w`"
    assert described in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "library", "extra"),
    [
        ("schema_registry: {url: 'http://127.0.0.1:1'}", "fastavro", "registry"),
        ("kafka: {client: confluent}", "confluent_kafka", "fast"),
    ],
)
def test_check_notices_a_missing_extra(text, library, extra, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    program = f"import sys; sys.modules[{library!r}] = None; from monitor.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "check", "--config", str(tmp_path / "c.yaml")]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 2
    assert f"needs the `{extra}` extra" in ran.stderr
