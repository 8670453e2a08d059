"""`monitor compare` on files, and against a web server."""

import csv
import json
import os
import socket
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn import metrics

from monitor.addresses import Address
from monitor.cli import main
from monitor.config import load_config
from monitor.config.outputs import Web
from monitor.outputs.status import Pipeline
from monitor.outputs.web import WebServer
from monitor.replay import replay

ROOT = Path(__file__).parents[2]
START = 1_700_000_040
FIELDS = {name: name for name in ("id", "time", "prediction", "model", "version")}
MODELS = ("--baseline", "spam:1", "--candidate", "spam:2")


@pytest.fixture
def compare(capsys):
    def run(*words):
        status = main(["compare", "--json", *map(str, words)])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out else err

    return run


@pytest.fixture
def write(tmp_path):
    def files(truth, old, new, weight=None, **settings):
        """One id a second. A prediction of None is left out."""
        label_fields = {"id": "id", "time": "time", "label": "label"}
        label_fields |= {} if weight is None else {"weight": "weight"}
        config = {"predictions": {"fields": FIELDS}, "labels": {"fields": label_fields}, **settings}
        (tmp_path / "c.yaml").write_text(json.dumps(config))
        with (tmp_path / "p.csv").open("w") as file:
            csv.writer(file).writerow([*FIELDS, "country"])
            for version, served in enumerate((old, new), 1):
                csv.writer(file).writerows(
                    (i, START + i, p, "spam", version, i % 3) for i, p in enumerate(served) if p is not None
                )
        with (tmp_path / "l.csv").open("w") as file:
            csv.writer(file).writerow(["id", "time", "label", "weight"])
            csv.writer(file).writerows(
                (i, START + i, t, 1 if weight is None else weight[i]) for i, t in enumerate(truth)
            )
        return "--config", tmp_path / "c.yaml", tmp_path / "p.csv", tmp_path / "l.csv"

    return files


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(files, pipeline=None, **settings):
            server = stack.enter_context(closing(WebServer(Address("127.0.0.1", 0), Web(**settings))))
            server.publish(replace(replay(load_config(files[1]), *files[2:]), pipeline=pipeline))
            return server.url

        yield start


def shadow(base_rate, lost_positives=21):
    """4,000 ids. Only the baseline is right on 42, and only the candidate on 3."""
    positives = int(4000 * base_rate)
    truth = (np.arange(4000) < positives).astype(int)
    old = truth.copy()
    old[positives - positives // 10 : positives + positives // 10] ^= 1
    new = old.copy()
    new[:lost_positives] = 0
    new[4000 - 42 + lost_positives :] = 1
    new[positives - 1 : positives + 2] ^= 1
    assert (((old == truth) & (new != truth)).sum(), ((old != truth) & (new == truth)).sum()) == (42, 3)
    return truth, old, new


def noisy(classes, size=3000, errors=(0.1, 0.3)):
    random = np.random.default_rng(1)
    truth = random.integers(classes, size=size)
    served = (np.where(random.random(size) < e, random.integers(classes, size=size), truth) for e in errors)
    return truth, *served


@pytest.mark.parametrize(("base_rate", "lost_positives"), [(0.02, 0), (0.1, 21), (0.2, 0), (0.2, 42)])
def test_42_disagreements_against_3_are_worse(compare, write, base_rate, lost_positives):
    status, found = compare(*MODELS, *write(*shadow(base_rate, lost_positives)))
    assert (status, found["verdict"], found["paired"]) == (3, "worse", True)


def test_a_loss_as_large_as_the_margin_is_inconclusive(compare, write):
    files = write(*shadow(0.5))
    status, found = compare(*MODELS, *files)
    assert (status, found["difference"]) == (4, pytest.approx(-0.01, abs=0.001))
    assert compare(*MODELS, *files, "--margin", 0)[0] == 3
    assert compare(*MODELS, *files, "--margin", 0.02)[0] == 0


@pytest.mark.parametrize(("size", "status"), [(1, 4), (30, 4), (200, 4), (3000, 0)])
def test_agreement_passes_only_on_enough_ids(compare, write, size, status):
    truth = (np.arange(size) + 1) % 2
    assert compare(*MODELS, *write(truth, truth, truth))[0] == status


@pytest.mark.parametrize("metric", ["precision", "recall", "f1", "accuracy"])
@pytest.mark.parametrize(("classes", "weighted"), [(2, False), (4, True)])
def test_files_and_service_agree_with_scikit_learn(compare, write, serve, metric, classes, weighted):
    truth, old, new = noisy(classes, 600)
    weight = np.random.default_rng(2).choice([0.5, 1, 7.25], 600) if weighted else None
    settings = {"classes": ["0", "1", "2", "3"]} if classes > 2 else {}
    files = write(truth, old, new, weight, segments=["country"], **settings)
    options = {"average": "macro"} if classes > 2 and metric != "accuracy" else {}
    score = getattr(metrics, f"{metric}_score")
    before, after = (score(truth, served, sample_weight=weight, **options) for served in (old, new))
    for source in (files, ("--url", serve(files))):
        found = compare(*MODELS, "--metric", metric, *source)[1]
        assert found["baseline"] == {"name": "spam:1", "value": pytest.approx(before), "outcomes": 600}
        assert found["difference"] == pytest.approx(after - before)
        assert found["bounds"][0] < found["difference"] < found["bounds"][1]


def test_multi_label_tasks_use_the_macro_average(compare, write, serve):
    tables = [each.reshape(-1, 3) for each in noisy(2, 9000)]
    lists = [
        [json.dumps([name for name, on in zip("abc", row, strict=True) if on]) for row in t] for t in tables
    ]
    files = write(*lists, classes=list("abc"), multilabel=True)
    before, after = (metrics.f1_score(tables[0], served, average="macro") for served in tables[1:])
    for source, paired in ((files, True), (("--url", serve(files)), False)):
        status, found = compare(*MODELS, *source)
        assert (status, found["paired"], found["candidate"]["outcomes"]) == (3, paired, 3000)
        assert found["difference"] == pytest.approx(after - before)


def test_a_canary_is_unpaired_and_a_partial_shadow_paired(compare, write):
    truth, old, new = noisy(2)
    canary = [p if i % 4 == 0 else None for i, p in enumerate(new)]
    rest = [p if i % 4 else None for i, p in enumerate(old)]
    status, found = compare(*MODELS, *write(truth, rest, canary))
    assert (status, found["paired"], found["baseline"]["outcomes"]) == (3, False, 2250)
    status, found = compare(*MODELS, *write(truth, old, canary))
    assert (status, found["paired"], found["baseline"]["outcomes"]) == (3, True, 750)
    assert [warning["code"] for warning in found["warnings"]] == ["unpaired_outcomes"]


def test_a_period_chooses_the_outcomes(compare, write, serve):
    files = write(*noisy(2))
    for source in (files, ("--url", serve(files))):
        found = compare(*MODELS, *source, "--from", START + 600, "--to", START + 1800)[1]
        assert found["candidate"]["outcomes"] == 1200
        status, found = compare(*MODELS, *source, "--to", START - 600)
        assert (status, found["difference"], found["bounds"]) == (4, None, [-1, 1])


def test_a_moving_start_widens_the_services_bounds(compare, write, serve):
    url = serve(write(*noisy(2)))
    moving = compare(*MODELS, "--url", url, "--from", "-30m")[1]
    fixed = compare(*MODELS, "--url", url, "--from", moving["period"]["from"])[1]
    assert moving["difference"] == fixed["difference"]
    assert moving["bounds"][0] < fixed["bounds"][0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--candidate", "ham"), "no model 'ham'; the known ones are: 'spam:1', 'spam:2'"),
        (("--candidate", "spam"), "share a version"),
        (("--metric", "auc"), "metric: expected one of"),
        (("--margin", "nan"), "margin: expected"),
    ],
)
def test_bad_questions_are_refused(compare, write, serve, words, message):
    files = write(*noisy(2, 20))
    for source in (files, ("--url", serve(files))):
        status, error = compare(*MODELS, *source, *words)
        assert status == 2
        assert message in error


def test_credentials_are_sent_and_never_shown(compare, write, serve, monkeypatch):
    url = serve(write(*noisy(2)), token="right-secret")
    monkeypatch.setenv("MONITOR_WEB__TOKEN", "right-secret")
    assert compare(*MODELS, "--url", url)[0] == 3
    monkeypatch.setenv("MONITOR_WEB__TOKEN", "wrong-secret")
    for address, expected in ((url, 1), (url.replace("//", "//me:secret@"), 2)):
        status, error = compare(*MODELS, "--url", address)
        assert status == expected
        assert "secret" not in error


def test_an_outage_is_never_a_verdict(compare, write, serve):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, error = compare(*MODELS, "--url", f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert status == 1
    assert "cannot reach" in error
    status, error = compare(*MODELS, "--url", serve(write(*noisy(2)), Pipeline(connected=False)))
    assert status == 1
    assert "cannot read its Kafka topics" in error


def test_the_rollout_template_asks_what_the_service_answers(write, serve):
    spec = yaml.safe_load((ROOT / "config/rollouts/analysis-template.yaml").read_text())["spec"]
    given = {"url": serve(write(*noisy(2))), "baseline": "spam:1", "candidate": "spam:2"}
    (metric,) = spec["metrics"]
    url = metric["provider"]["web"]["url"]
    for arg in spec["args"]:
        url = url.replace("{{args." + arg["name"] + "}}", given.get(arg["name"]) or arg["value"])
    with urllib.request.urlopen(url) as response:
        found = json.load(response)
    result = found[metric["provider"]["web"]["jsonPath"].strip("{$.}")]
    assert (metric["failureCondition"], found["warnings"]) == (f'result == "{result}"', [])


def test_the_ci_example_fails_a_worse_candidate(write, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [ROOT / "config/rollouts/ci-gate.sh", *MODELS, *write(*shadow(0.1))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        check=False,
    )
    assert done.returncode == 3, done.stderr
    assert json.loads((tmp_path / "comparison.json").read_text())["verdict"] == "worse"


@pytest.mark.parametrize(("classes", "metric"), [(2, "recall"), (2, "accuracy"), (3, "f1")])
def test_a_prediction_with_no_usable_class_flags_nothing(compare, write, serve, classes, metric):
    truth, old, _ = noisy(classes)
    failed = (old != truth) | ((truth == 1) & (np.arange(len(truth)) % 8 > 0))
    settings = {"classes": ["0", "1", "2"]} if classes > 2 else {}
    files = write(truth, old, np.where(failed, "", old.astype(str)), segments=["country"], **settings)
    options = {"average": "macro", "labels": [0, 1, 2]} if classes > 2 and metric != "accuracy" else {}
    unflagged = np.where(failed, 3 if classes > 2 else 0, old)
    expected = getattr(metrics, f"{metric}_score")(truth, unflagged, **options)
    for source in (files, ("--url", serve(files))):
        status, found = compare(*MODELS, *source, "--metric", metric, "--each", "country")
        assert (status, found["candidate"]["value"]) == (3, pytest.approx(expected))
        assert [each["verdict"] for each in found["segments"]] == ["worse"] * 3
        assert [warning["code"] for warning in found["warnings"]] == ["unusable_predictions"]
        assert compare("--baseline", "spam:2", "--candidate", "spam:1", *source, "--metric", metric)[0] == 0


def test_one_unusable_prediction_leaves_the_rest_in_pairs(compare, write):
    truth, old, _ = noisy(2)
    status, found = compare(
        *MODELS,
        *write(truth, old, np.where(np.arange(len(old)) == (truth & old).argmax(), "", old.astype(str))),
    )
    assert (status, found["paired"]) == (0, True)
    assert found["difference"] == pytest.approx(-1 / 3000, rel=0.1)


def test_a_candidate_with_no_usable_prediction_is_worse_without_times_too(compare, tmp_path):
    rows = [
        f"{i},{model},{served},{i % 2}" for i in range(500) for model, served in (("a", i % 2), ("b", ""))
    ]
    (tmp_path / "both.csv").write_text("\n".join(["id,model,prediction,label", *rows]))
    status, found = compare("--baseline", "a", "--candidate", "b", "--model", "model", tmp_path / "both.csv")
    assert (status, found["difference"]) == (3, -1)
