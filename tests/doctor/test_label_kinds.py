"""Several sources, weights, unlisted classes and multi-label tasks."""

from tests.doctor.streams import cases, labels, predictions


def test_each_source_is_examined_and_edited_and_one_may_be_all_positive(fill, doctor):
    some = cases()
    chargebacks = [(c.labelled, {"id": c.id, "kind": "chargeback"}) for c in some if c.truth]
    reviews = [(c.labelled, {"payment": c.id, "kind": "review", "label": c.truth}) for c in some]
    fill(predictions(some), chargebacks + reviews)
    visit = doctor(
        labels=[
            {"topic": "labels", "where": {"kind": "chargeback"}, "value": "1"},
            {"topic": "labels", "where": {"kind": "review"}},
        ]
    )
    assert visit.faults == []
    assert visit.fixed == ["Field not found: labels[1].fields.id"]
    assert [source.fields.id for source in visit.proposal.label_sources] == ["id", "payment"]
    assert "accepts 60 of 60" in visit.about("Readable labels (labels[0])")


def test_a_weight_makes_up_for_uneven_sampling_and_a_missing_one_is_named(fill, doctor):
    some = cases(600)
    fill(predictions(some), labels([c for n, c in enumerate(some) if c.flagged or n % 7 == 0], w=lambda c: 2))
    assert doctor().faults == ["Unflagged predictions rarely get labels"]
    assert doctor(labels={"fields": {"weight": "w"}}).faults == []
    assert "Field not found: labels.fields.weight" in doctor(labels={"fields": {"weight": "x"}}).faults


def test_an_unlisted_class_is_pointed_out_though_it_is_counted(fill, doctor):
    some = cases()
    fill(
        predictions(some, prediction=lambda c: ("a", "b")[c.flagged], score=lambda c: None),
        labels(some, label=lambda c: ("a", "new")[c.truth]),
    )
    assert doctor(classes=["a", "b"]).proposal.classes == ("a", "b", "new")
    visit = doctor(classes=["a", "b"], unknown_classes="count")
    assert visit.faults == []
    assert "'new' (60). They count as `__other__`" in visit.about("Classes that are not listed")


def test_a_multi_label_task(fill, doctor):
    some = cases()
    fill(
        predictions(some, score=lambda c: {"spam": c.score, "hate": 0.1}),
        labels(some, label=lambda c: ["spam", "scam"] * c.truth),
    )
    visit = doctor(classes=["spam", "hate"], multilabel=True)
    assert visit.faults == []
    assert "accepts 200 of 200" in visit.about("Readable labels")
    assert "'scam' (60)" in visit.about("Classes that are not listed")


def test_a_multi_label_class_that_never_gets_labels_is_named(fill, doctor):
    some = cases()
    fill(
        predictions(some, score=lambda c: {"spam": 0.1, "hate": c.score}),
        labels([c for c in some if not c.flagged], label=lambda c: ["hate"] * c.truth),
    )
    visit = doctor(classes=["spam", "hate"], multilabel=True)
    assert visit.faults == ["Predictions of 'hate' never get labels"]
    assert "0 of 140 matched predictions" in visit.about("Labels come within")


def test_the_weights_of_a_sent_sample_make_up_for_it_too(fill, doctor):
    some = cases(600)
    reviewed = [c for n, c in enumerate(some) if c.flagged or n % 7 == 0]
    fill(predictions(some), labels(reviewed, monitor_weight=lambda c: 1 if c.flagged else 7))
    assert doctor().faults == []
