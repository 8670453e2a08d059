"""Topics that several classifiers share."""

import json
import random

import pytest

import monitor
from monitor.config import load_fleet
from monitor.units import DAY
from tests.doctor.streams import cases, labels, nightly, predictions
from tests.doctor.test_in_kafka import run

NAMES = ("fraud", "spam", "toxic")
SPAM = {"where": {"task": "spam"}}


def traffic(ours="task", theirs="task", *, same_ids=True):
    """Spam has a precision of 2/3. The others have other truths, and fraud spells its classes out."""
    made, told, rng = [], [], random.Random(5)
    for number, name in enumerate(NAMES):
        some = [c._replace(id=c.id if same_ids else f"{name}-{c.id}") for c in cases(100)]
        if name != "spam":
            truths = [c.flagged if name == "fraud" else int(rng.random() < 0.3) for c in some]
            some = [
                c._replace(truth=t, labelled=c.labelled + number) for c, t in zip(some, truths, strict=True)
            ]
        fields = {"label": lambda c: ("legit", "fraud")[c.truth]} if name == "fraud" else {}
        made += predictions(some, **({ours: lambda _, name=name: name} if ours else {}))
        told += labels(some, **fields, **({theirs: lambda _, name=name: name} if theirs else {}))
    return made, told


def precision(config, made, told, folder):
    paths = [folder / "made.jsonl", folder / "told.jsonl"]
    for path, records in zip(paths, (made, told), strict=True):
        path.write_text("".join(json.dumps(body) + "\n" for _, body in records))
    series = monitor.evaluate(*paths, config).to_dict()["series"]
    return next(row["precision"] for row in series if row["window"] == "all")


@pytest.mark.parametrize(
    ("ours", "theirs", "same_ids"),
    [("task", "task", True), ("task", "task", False), ("useCase", "queue", False), ("head", "head", True)],
)
def test_each_task_is_proposed_with_its_own_filters_and_classes(
    ours, theirs, same_ids, fill, doctor, tmp_path
):
    made, told = traffic(ours, theirs, same_ids=same_ids)
    fill(made, told)
    visit = doctor(windows=["1h"])
    tasks = visit.fleet.tasks
    assert (tuple(tasks), visit.fleet.broken, visit.faults) == (NAMES, {}, [])
    for name, config in tasks.items():
        assert (config.predictions.where, config.labels.where) == ({ours: (name,)}, {theirs: (name,)})
        assert config.windows == ("1h",)
    assert [config.positive for config in tasks.values()] == [("fraud",), ("1",), ("1",)]
    assert "Class values not configured (fraud)" in visit.fixed
    assert "rate is 1,455 predictions" in visit.about("Disk for waiting rows")  # 100 in 99 minutes
    assert precision(tasks["spam"], made, told, tmp_path) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("given", "forgotten"),
    [
        ({"predictions": SPAM}, ["labels"]),
        ({"labels": SPAM}, ["predictions"]),
        ({"name": "spam"}, ["predictions", "labels"]),
    ],
)
def test_a_forgotten_where_is_named_and_set(given, forgotten, fill, doctor, tmp_path):
    made, told = traffic()
    fill(made, told)
    visit = doctor(**given)
    assert visit.fixed == [f"`{side}.where` lets other tasks' {side} in" for side in forgotten]
    assert (visit.faults, visit.proposal.classes) == ([], ())
    assert precision(visit.proposal, made, told, tmp_path) == pytest.approx(2 / 3)


def test_labels_on_a_shared_topic_are_known_by_their_ids(fill, doctor):
    made, told = traffic(None, same_ids=False)
    fill([record for record in made if record[1]["id"].startswith("spam")], told)
    assert doctor().proposal.labels.where == {"task": ("spam",)}


def test_where_the_ids_cannot_tell_the_user_must_choose(fill, doctor):
    made, told = traffic(None)
    fill(made[:100], told)
    visit = doctor()
    assert "`labels.where` lets other tasks' labels in" in visit.faults
    assert visit.proposal.labels.where == {}


@pytest.mark.parametrize("same_ids", [True, False])
def test_labels_that_name_no_task_are_a_fault_if_ids_are_shared(same_ids, fill, doctor):
    fill(*traffic(theirs=None, same_ids=same_ids))
    visit = doctor()
    assert visit.about("Labels do not say whose they are")
    assert ("Labels do not say whose they are: labels" in visit.faults) == same_ids


def test_a_field_that_only_holds_the_tasks_name_is_no_filter(fill, doctor):
    some = cases()
    fill(predictions(some, task=lambda _: "spam"), labels(some, reason=lambda c: "spam" if c.truth else "ok"))
    assert doctor(predictions=SPAM).proposal.labels.where == {}


def test_segments_shadow_models_and_nightly_runs_are_one_task(fill, doctor):
    some = nightly(nights=4, customers=60)
    both = {"land": lambda c: "de" if c.id < "c3" else "fr", "run": lambda c: f"r{c.made // DAY % 7}"}
    made = [one for name in "ab" for one in predictions(some, model=lambda _, name=name: name, **both)]
    fill(made, [one for name in "ab" for one in labels(some, model=lambda _, name=name: name, **both)])
    visit = doctor()
    assert not visit.fleet.listed
    assert visit.proposal.labels.where == visit.proposal.predictions.where == {}


@pytest.mark.system
def test_in_kafka_it_proposes_a_fleet_and_then_examines_one_task_of_it(kafka_clinic, tmp_path):
    made, told = traffic()
    kafka_clinic.fill(made, told)
    done = run(tmp_path, kafka_clinic.settings, MONITOR_KAFKA__OPTIONS__CLIENT_ID="hush-hush")
    assert done.returncode == 0, done.stderr
    assert "hush-hush" not in done.stdout
    print(done.stdout)
    (tmp_path / "fleet.yaml").write_text(done.stdout)
    fleet = load_fleet(tmp_path / "fleet.yaml")
    assert tuple(fleet.tasks) == NAMES
    assert precision(fleet.tasks["spam"], made, told, tmp_path) == pytest.approx(2 / 3)

    listed = kafka_clinic.settings | {"tasks": [{"name": "ours", "predictions": SPAM}]}
    done = run(tmp_path, listed)
    print(done.stdout)
    assert "# FIXED `labels.where` lets other tasks' labels in" in done.stdout
    assert "Set below: `labels.where: {task: spam}`." in done.stdout
