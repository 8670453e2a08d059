"""Ids that are scored again, and findings that a later edit would outdate."""

import random
from collections import Counter

import pyarrow as pa

import monitor
from monitor.units import DAY, HOUR, format_time
from tests.doctor.streams import cases, labels, nightly, predictions
from tests.driver import cells, row_of

AGAIN = "Ids are scored again within `join.wait`"


def counted(config, made, told):
    """With the `wait` that the service would have."""
    tables = (pa.Table.from_pylist([body for _, body in records]) for records in (made, told))
    report = monitor.evaluate(*tables, config, wait=f"{config.join.wait}ms").to_dict()
    return cells(row_of(report, window="all"))


def truth(labelled):
    found = Counter((c.flagged, c.truth) for c in labelled)
    return found[1, 1], found[1, 0], found[0, 1], found[0, 0]


def test_a_nightly_stream_has_its_true_delay_and_figures(fill, doctor):
    some = nightly()
    fill(predictions(some), labels(some))
    visit = doctor()
    assert (visit.faults, visit.fixed) == ([], [])
    assert "0 of 2,000 matched" in visit.about("Labels come within")
    assert "The median is 12h, and the longest 12h" in visit.about("Labels come within")
    assert counted(visit.proposal, predictions(some), labels(some)) == truth(some)


def test_where_some_nights_get_no_label_the_wait_ends_before_the_next_night(fill, doctor):
    some = nightly()
    labelled = random.Random(3).sample(some, 800)
    fill(predictions(some), labels(labelled))
    visit = doctor(join={"wait": "3d"})
    assert (visit.faults, visit.fixed) == ([], [AGAIN])
    assert (visit.proposal.join.wait, visit.proposal.join.grace) == (19 * HOUR, 3 * DAY)
    assert counted(visit.proposal, predictions(some), labels(labelled)) == truth(labelled)
    assert f"at least {DAY + visit.proposal.join.lead_in}," in visit.about("Retention unknown: predictions")
    assert doctor(join={"wait": "19h"}).fixed == []


def test_an_id_of_several_parts_is_kept_and_shows_a_delay_of_several_nights(fill, doctor):
    some = nightly(customers=30, delay=36 * HOUR)
    run = {"run": lambda c: format_time(c.made)}
    fill(predictions(some, **run), labels(some, **run))
    parts = {"fields": {"id": ["id", "run"]}}
    visit = doctor(predictions=parts, labels=parts)
    assert (visit.faults, visit.proposal.join.wait) == ([], 2 * DAY)
    visit = doctor(predictions=parts, labels={"fields": {"id": ["id", "night"]}})
    assert "`night` holds a value in 0 of" in visit.about("Field not found: labels.fields.id")


def test_labels_that_the_service_still_takes_need_no_longer_grace(fill, doctor):
    some = cases(delay=2 * HOUR)
    fill(predictions(some), labels(some, timestamp=lambda c: c.made))
    visit = doctor(join={"wait": "1h"})
    assert (visit.faults, visit.fixed) == ([], [])


def test_what_a_later_source_sets_holds_for_the_findings_on_an_earlier_one(fill, doctor):
    some = cases()
    slow = [c._replace(made=c.made - 4 * DAY) for c in some[100:]]
    quick_labels = labels(some[:100], kind=lambda c: "quick")
    fill(predictions(some[:100] + slow), quick_labels + labels(slow, kind=lambda c: "slow"))
    visit = doctor(labels=[{"where": {"kind": kind}} for kind in ("quick", "slow")])
    assert visit.proposal.join.wait == 6 * DAY
    assert "18d before it" in visit.about("Retention unknown: predictions")
