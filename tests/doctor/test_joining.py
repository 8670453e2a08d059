"""Ids, delays and coverage."""

from base64 import b64encode

import pytest

from monitor.doctor.findings import Level
from monitor.units import DAY, HOUR, MINUTE, SECOND
from tests.doctor.streams import cases, labels, predictions

UNSURE = "The sample is too small to tell"


def test_healthy_topics_have_no_fault_and_the_config_is_unchanged(fill, doctor, clinic):
    fill(predictions(cases()), labels(cases()))
    visit = doctor(name="spam", windows=["1h"])
    assert {finding.level for finding in visit.findings} == {Level.NOTE}
    assert visit.proposal == visit.proposal.model_validate(
        clinic.settings | {"name": "spam", "windows": ["1h"]}
    )


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        (lambda c: f"txn-{c.id}", "by the prefix 'txn-'"),
        (lambda c: c.id.replace("-", ""), "by dashes"),
        (lambda c: c.id[::-1], "Every label since those predictions was read"),
        (lambda c: c.made % 99_991, "never of one form"),
    ],
)
def test_ids_that_never_match(fill, doctor, spelling, cause):
    fill(predictions(cases()), labels(cases(), id=spelling))
    visit = doctor()
    assert visit.faults == ["Ids never match"]
    assert cause in visit.about("Ids never match")


def test_numeric_ids_that_debezium_wrote_without_a_schema(fill, doctor):
    some = [c._replace(id=100_000 + number) for number, c in enumerate(cases())]
    fill(predictions(some), labels(some, id=lambda c: b64encode(c.id.to_bytes(3)).decode()))
    assert "decimal.handling.mode=string" in doctor().about("Ids never match")


def test_a_few_labels_are_too_few_to_tell(fill, doctor):
    some = cases()
    fill(predictions(some[5:]), labels(some[:5]))
    visit = doctor()
    assert visit.faults == []
    assert "by chance" in visit.about(UNSURE)


def test_delays_beyond_wait(fill, doctor):
    some = cases(delay=2 * DAY)
    fill(predictions(some), labels(some))
    visit = doctor()
    assert visit.faults == []
    assert visit.fixed == ["Delays beyond `join.wait`"]
    assert "200 of 200" in visit.about("Delays beyond")
    assert visit.proposal.join.wait == 3 * DAY


def test_delays_beyond_grace(fill, doctor):
    some = cases(delay=4 * HOUR)
    fill(predictions(some), labels(some, timestamp=lambda c: c.made + MINUTE))
    visit = doctor(join={"wait": "1h"})
    assert visit.faults == []
    assert visit.fixed == ["Delays beyond `join.grace`: labels"]
    assert (visit.proposal.join.wait, visit.proposal.join.grace) == (HOUR, 5 * HOUR)


def test_flagged_predictions_that_never_get_labels(fill, doctor):
    some = cases()
    fill(predictions(some), labels([c for c in some if not c.flagged]))
    visit = doctor()
    assert visit.faults == ["Flagged predictions never get labels"]
    assert "'0' 140 of 140, '1' 0 of 60" in visit.about("Flagged")


def test_labels_that_are_only_positive(fill, doctor):
    some = cases()
    fill(predictions(some), labels([c for c in some if c.truth]))
    visit = doctor()
    assert visit.faults == []
    assert visit.fixed == ["Labels are only ever positive"]
    assert visit.proposal.join.unlabelled == "negative"
    assert doctor(join={"unlabelled": "negative"}).faults == []
    assert doctor(join={"unlabelled": "ignore"}).proposal.join.unlabelled == "ignore"


def test_labels_that_are_only_corrections(fill, doctor):
    some = cases()
    fill(predictions(some), labels([c for c in some if c.truth != c.flagged]))
    assert "unlabelled: served" in doctor().about("Labels are only ever corrections")
    assert doctor(join={"unlabelled": "served"}).faults == []


def test_a_prediction_that_is_delivered_twice_is_one_as_in_the_service(fill, doctor):
    some = cases()
    fill(predictions(some) + predictions([c._replace(made=c.made + SECOND) for c in some]), labels(some))
    assert "0 of 200 matched predictions" in doctor().about("Labels come within")


def test_an_id_that_is_used_again_takes_the_label_near_it(fill, doctor):
    some = cases()
    again = [
        c._replace(made=c.made - days * DAY, labelled=c.labelled - days * DAY)
        for c in some
        for days in (0, 3, 6)
    ]
    fill(predictions(again), labels(again))
    visit = doctor()
    assert visit.faults == []
    assert "0 of 600 matched predictions" in visit.about("Labels come within")
