"""Labels and tasks in fields whose names say nothing."""

import random

import pytest

from tests.doctor.streams import cases, labels, predictions

WORDS = {"cracks": ("sound", "cracked"), "delays": ("punctual", "late"), "leaks": ("dry", "wet")}
BITS = dict.fromkeys(WORDS, (0, 1))
BIRDS = ("crow", "gull", "wren")
NO_LABEL = "Field not found: labels.fields.label"


def anywhere(case):
    return random.Random(case.id).choice(("no", "pe", "vn"))


def traffic(words, *, model=lambda name: f"{name}-gbm", label="label"):
    """Each value of `unit` has its words for the two classes. `land` is a segment of them all."""
    made, told = [], []
    for name, pair in words.items():
        some = [c._replace(id=f"{name}-{c.id}") for c in cases(100)]
        both = {"land": anywhere, "unit": lambda _, name=name: name}
        made += predictions(some, model=lambda _, name=name: model(name), **both)
        told += labels(some, **both, **{"label": lambda _: None, label: lambda c, pair=pair: pair[c.truth]})
    return made, told


def birds(label):
    """A fifth of the predictions are wrong."""
    some = [c._replace(id=f"b{n}", truth=n % 3, score=n % 5) for n, c in enumerate(cases(90))]
    both = {"land": anywhere, "unit": lambda _: "birds"}
    served = {"score": lambda _: None, "prediction": lambda c: BIRDS[c.truth - (c.score == 0)]}
    return (
        predictions(some, model=lambda _: "birds-cnn", **served, **both),
        labels(some, **both, **{"label": lambda _: None, label: lambda c: BIRDS[c.truth]}),
    )


@pytest.mark.parametrize("label", ["label", "seen"])
@pytest.mark.parametrize("model", [lambda name: f"{name}-gbm", lambda _: None, lambda _: "birds-cnn"])
def test_a_field_whose_values_have_their_own_classes_parts_the_tasks(label, model, fill, doctor):
    fill(*traffic(WORDS, model=model, label=label))
    fill(*birds(label))
    visit = doctor()
    tasks = visit.fleet.tasks
    assert (list(tasks), visit.faults) == (["birds", *WORDS], [])
    for name, config in tasks.items():
        assert config.predictions.where == config.labels.where == {"unit": (name,)}
        assert (config.labels.fields.label, config.labels.value) == (label, None)
    assert tasks["birds"].classes == BIRDS
    assert [tasks[name].positive for name in WORDS] == [("cracked",), ("late",), ("wet",)]


def test_tasks_with_their_own_models_may_share_the_negative_class(fill, doctor):
    fill(*traffic({name: ("ok", pair[1]) for name, pair in WORDS.items()}))
    assert list(doctor().fleet.tasks) == list(WORDS)


@pytest.mark.parametrize(
    ("words", "model", "evidence"),
    [(BITS, str, "different models"), (WORDS, lambda _: "one", "different classes")],
)
def test_a_field_that_may_be_a_segment_is_named_and_the_user_chooses(words, model, evidence, fill, doctor):
    fill(*traffic(words, model=model))
    visit = doctor()
    assert not visit.fleet.listed
    assert evidence in visit.about("`unit` may tell several tasks apart")
    assert not any("tasks" in finding.title for finding in doctor(segments=["unit"]).findings)


def test_segments_of_one_model_raise_no_doubt(fill, doctor):
    fill(*traffic(BITS, model=lambda _: "one"))
    assert not any("task" in finding.title for finding in doctor().findings)


def test_without_models_the_fields_that_both_streams_carry_are_named(fill, doctor):
    fill(*traffic(BITS, model=lambda _: None))
    visit = doctor()
    assert not visit.fleet.listed
    assert "`land`, `unit`" in visit.about("The topics are taken to hold one task")


def test_a_predicted_family_of_classes_is_no_task(fill, doctor):
    names = ("ant", "asp", "bat", "bee")
    some = [c._replace(truth=names[n % 4], score=names[n % 4 - (n % 5 == 0)]) for n, c in enumerate(cases())]
    fill(
        predictions(some, score=lambda _: None, prediction=lambda c: c.score, family=lambda c: c.score[0]),
        labels(some, family=lambda c: c.truth[0]),
    )
    assert doctor().proposal.classes == names


@pytest.mark.parametrize(
    "extra",
    [
        anywhere,
        lambda c: anywhere(c) == "no",
        lambda c: "x" if anywhere(c) == "no" else None,
        lambda c: c.flagged,
        lambda _: "fine",
    ],
    ids=["three values", "two values", "often absent", "the prediction's copy", "one value, seldom flagged"],
)
def test_labels_are_not_taken_as_positive_while_a_field_may_be_the_label(extra, fill, doctor):
    some = cases()
    fill(predictions(some), labels(some, label=lambda _: None, extra=extra))
    visit = doctor()
    config = visit.proposal
    assert (config.labels.value, config.labels.fields.label) == (None, "label")
    assert config.join.unlabelled == "ignore"
    assert NO_LABEL in visit.faults
    assert "It may be in: `extra`" in visit.about(NO_LABEL)


def test_the_label_is_the_field_that_goes_with_the_predictions(fill, doctor):
    some = cases()
    told = labels(some, label=lambda _: None, night=lambda c: anywhere(c) == "no", seen=lambda c: c.truth)
    fill(predictions(some), told)
    assert doctor().proposal.labels.fields.label == "seen"
