"""Fields, classes and encodings."""

import pytest
import yaml

from monitor.config import load_config
from monitor.doctor.findings import render, without_secrets
from tests.doctor.streams import cases, labels, predictions


def test_ids_are_found_by_overlap_in_keys_and_headers_despite_likelier_names(fill, doctor):
    some = cases()
    made = [(t, body | {"id": f"row{t}"}, {"key": body["id"].encode()}) for t, body in predictions(some)]
    told = [
        (t, {"event_id": f"e-{t}x", "label": b["label"]}, {"headers": [("about", b["id"].encode())]})
        for t, b in labels(some)
    ]
    fill(made, told)
    visit = doctor()
    assert visit.faults == []
    assert visit.fixed == [
        "Ids are in another field: predictions.fields.id",
        "Field not found: labels.fields.id",
    ]
    assert (visit.proposal.predictions.fields.id, visit.proposal.labels.fields.id) == ("key:", "header:about")
    assert "200 sampled ids" in visit.about("Field not found: labels.fields.id")


def test_a_field_that_nothing_resembles_is_named_with_the_fields_there_are(fill, doctor):
    some = cases()
    fill(predictions(some, score=lambda c: None, amount=lambda c: c.made % 977), labels(some))
    visit = doctor()
    assert visit.faults == ["Field not found: predictions.fields.prediction", "Unanswered predictions"]
    assert "`amount`" in visit.about("Field not found: predictions.fields.prediction")


@pytest.mark.parametrize(
    ("names", "guess"),
    [(("no", "yes"), None), (("bravo", "alpha"), "higher scores"), (("alpha", "bravo"), "higher scores")],
)
def test_the_positive_class_is_proposed_and_a_guess_is_called_one(fill, doctor, names, guess):
    some = cases()
    fill(predictions(some), labels(some, label=lambda c: names[c.truth]))
    visit = doctor()
    assert visit.faults == []
    assert visit.fixed == ["Class values not configured"]
    assert (visit.proposal.negative, visit.proposal.positive) == (names[:1], names[1:])
    text = visit.about("Class values")
    assert f"'{names[0]}' (140)" in text
    assert guess in text if guess else "guess" not in text


def test_each_stream_may_have_its_own_words_for_the_classes(fill, doctor):
    some = cases()
    fill(
        predictions(some, prediction=lambda c: c.flagged),
        labels(some, label=lambda c: ("ham", "spam")[c.truth]),
    )
    proposal = doctor().proposal
    assert (proposal.negative, proposal.positive) == (("0", "ham"), ("1", "spam"))


def test_classes_come_from_a_map_of_probabilities_and_no_name_breaks_out_of_the_yaml(fill, doctor):
    names = ["a\nname: injected", "b\u2028max_series: 1\x85#", "null", "\x1b[0m: {é}"]
    some = cases()
    spread = dict(zip(names, (0.7, 0.1, 0.1, 0.1), strict=True))
    fill(
        predictions(some, score=lambda c: None, probs=lambda c: spread, **{"x\nthreshold: 0": lambda c: 5}),
        labels(some, label=lambda c: names[c.made // 60_000 % 4]),
    )
    visit = doctor()
    assert visit.faults == []
    assert visit.fixed == ["Field not found: predictions.fields.score", "Class values not configured"]
    assert sorted(visit.proposal.classes) == sorted(names)
    assert visit.proposal.predictions.fields.probabilities == "probs"
    assert visit.proposal.model_fields_set == {"predictions", "labels", "classes"}


def test_records_that_the_proposal_still_rejects_are_a_fault(fill, doctor):
    some = cases()
    fill(predictions(some, score=lambda c: c.score * 100), labels(some))
    assert "200 rejected as bad_score" in doctor().about("Rejected predictions")


def test_a_filter_that_keeps_nothing(fill, doctor):
    fill(predictions(cases()), labels(cases()))
    assert doctor(labels={"where": {"kind": "review"}}).faults == ["`labels.where` keeps nothing"]


def test_registry_records_without_a_registry(fill, doctor):
    some = cases()
    fill([(c.made, b"\0\0\0\0\7avro") for c in some], labels(some))
    assert "schema 7" in doctor().about("No Schema Registry is set: predictions")


def test_records_that_hold_both_sides_need_no_id(fill, doctor):
    fill([(c.made, {"proba": c.score, "actual": c.truth}) for c in cases()], [])
    visit = doctor(labels={"topic": "predictions"})
    assert visit.faults == []
    assert visit.fixed == [
        "Field not found: predictions.fields.score",
        "Field not found: labels.fields.label",
    ]
    assert "accepts 200 of 200" in visit.about("Readable labels")


def test_known_producers_are_named_and_a_row_without_a_label_is_taken_as_positive(fill, doctor):
    some = cases()
    headers = {"headers": [("ce_type", b"org.kubeflow.serving.inference.response")]}
    rows = [
        (c.labelled, {"after": {"payment": c.id}, "op": "c", "source": {"ts_ms": c.labelled}})
        for c in some
        if c.truth
    ]
    fill([(*record, headers) for record in predictions(some)], rows)
    visit = doctor()
    assert "presets/kserve" in visit.about("The predictions come from KServe")
    assert "presets/debezium" in visit.about("The labels come from Debezium")
    proposal = visit.proposal
    assert (proposal.labels.fields.id, proposal.labels.value, proposal.join.unlabelled) == (
        "after.payment",
        "1",
        "negative",
    )


def test_secrets_are_withheld_and_their_neighbours_kept():
    tree = {
        "kafka": {"sasl": {"mechanism": "PLAIN", "username": "monitor", "password": "hush-1"}},
        "schema_registry": {"url": "https://127.0.0.1:8081", "token": "hush-2"},
    }
    text = render([], *without_secrets(tree, load_config(None, tree, environ={})))
    assert "hush" not in text
    assert "kafka.sasl.password, schema_registry.token" in text
    assert yaml.safe_load(text)["kafka"]["sasl"] == {"mechanism": "PLAIN", "username": "monitor"}


def test_encoded_keys_that_match_are_proposed_and_the_need_for_a_registry_is_named(fill, doctor):
    def keyed(records):
        return [
            (t, body | {"id": None}, {"key": b"\0\0\0\0\7H" + body["id"].encode()}) for t, body in records
        ]

    fill(keyed(predictions(cases())), keyed(labels(cases())))
    visit = doctor()
    assert visit.proposal.predictions.fields.id == visit.proposal.labels.fields.id == "key:"
    assert "no `schema_registry` has decoded" in visit.about("Rejected labels")
