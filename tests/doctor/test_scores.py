"""Confidences, vectors and null markers."""

from tests.doctor.streams import cases, labels, predictions


def test_a_confidence_is_found_with_the_field_of_its_class(fill, doctor):
    some = cases()
    fields = {"score": lambda c: max(c.score, 1 - c.score), "mood": lambda c: ("ham", "spam")[c.flagged]}
    fill(predictions(some, **fields), labels(some, label=lambda c: ("ham", "spam")[c.truth]))
    visit = doctor(positive="spam", negative="ham")
    assert visit.faults == []
    assert visit.fixed == ["The score of the predictions is a confidence"]
    proposed = visit.proposal.predictions
    assert (proposed.fields.prediction, proposed.score_is) == ("mood", "confidence")


def test_printed_vectors_and_null_markers_are_no_fault(fill, doctor):
    some = cases()
    fields = {
        "score": lambda c: f"[{1 - c.score} {c.score}]",
        "prediction": lambda c: c.flagged if c.truth else "NA",
    }
    fill(predictions(some, **fields), labels(some))
    assert doctor().faults == []


def test_the_classes_of_a_ranking_are_proposed(fill, doctor):
    some, names = cases(), ("ham", "spam")
    ranked = predictions(
        some, score=lambda c: None, out=lambda c: [{"label": names[c.flagged], "score": 0.8}]
    )
    fill(ranked, labels(some, label=lambda c: names[c.truth]))
    visit = doctor(predictions={"fields": {"probabilities": "out"}})
    assert visit.faults == []
    assert visit.fixed == ["Class values not configured"]
    assert visit.proposal.positive == ("spam",)
