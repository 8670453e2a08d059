"""The join and the windows as the docs word them: plain loops that forget nothing and share no code with
the engine."""

from collections import Counter, defaultdict
from typing import NamedTuple

CELLS = {(1, 1): "tp", (1, 0): "fp", (0, 1): "fn", (0, 0): "tn"}


class P(NamedTuple):
    id: str
    time: int
    value: int
    model: str = "m"
    version: str = ""
    score: float = float("nan")
    segment: tuple = ()
    place: int = 0


class L(NamedTuple):
    id: str
    time: int
    value: int
    place: int = 0


def outcomes(events, wait, settle="on_label", unlabelled="ignore", serving_model=None):
    """(time, prediction, truth) for every outcome."""
    for time, p, truth, _ in judged(events, wait, settle, unlabelled, serving_model):
        yield time, p, truth


def judged(events, wait, settle="on_label", unlabelled="ignore", serving_model=None):
    """The same, each with the label that gives the truth, or None where silence does."""
    by_id = defaultdict(list)
    for event in sorted(events, key=lambda event: (event.time, event.place)):
        by_id[event.id].append(event)
    for rows in by_id.values():
        predictions = [row for row in rows if isinstance(row, P)]
        labels = [row for row in rows if isinstance(row, L)]
        for maker in {(p.model, p.version) for p in predictions}:
            own = [p for p in predictions if (p.model, p.version) == maker]
            for p, scored_by in shared_out(own, labels, wait):
                if scored_by and settle == "on_label":
                    yield max(p.time, scored_by[0].time), p, scored_by[-1].value, scored_by[-1]
                elif scored_by:
                    yield p.time + wait, p, scored_by[-1].value, scored_by[-1]
                elif unlabelled == "negative":
                    yield p.time + wait, p, 0, None
                elif unlabelled == "served":
                    served = [
                        q
                        for q in predictions
                        if serving_model in (None, q.model) and abs(q.time - p.time) <= wait
                        if not any(q.time <= label.time < p.time for label in labels)
                    ]
                    if served:
                        yield p.time + wait, p, served[0].value, None


def shared_out(predictions, labels, wait):
    """One model's predictions for one id that are no duplicates, each with its labels."""

    def has_a_later_label(p):
        return any(0 <= label.time - p.time <= wait for label in labels)

    counted = []
    for before, p in zip([None, *predictions], predictions, strict=False):
        is_repeat = (
            before
            and p.time - before.time <= wait
            and not any(before.time <= label.time < p.time for label in labels)
        )
        if not is_repeat or (has_a_later_label(p) and not has_a_later_label(before)):
            counted.append((p, []))
    for label in labels:
        if any(0 <= label.time - p.time <= wait for p in predictions):
            owner = [each for each in counted if each[0].time <= label.time][-1:]
        else:
            owner = [each for each in counted if each[0].time > label.time][:1]
        for p, scored_by in owner:
            if abs(label.time - p.time) <= wait:
                scored_by.append(label)
    return counted


def in_window(time, watermark, length):
    return time <= watermark and (length is None or watermark * 60 // length - time * 60 // length < 60)


def window_counts(events, watermark, lengths, **join):
    """Counts by (model, version, window, cell), for a binary task."""
    counts = Counter()
    for time, p, truth in outcomes(events, **join):
        for name, length in (lengths | {"all": None}).items():
            if in_window(time, watermark, length):
                counts[p.model, p.version, name, CELLS[p.value, truth]] += 1
    return counts


def in_period(events, start, stop, watermark=float("inf"), step=60_000, **join):
    """(prediction, truth) for those made in a period. Silence counts once their whole step has waited."""
    for _, p, truth, label in judged(events, **join):
        waited = (p.time // step + 1) * step - 1 + join["wait"] <= watermark
        if start <= p.time < stop and p.time <= watermark and (label or waited):
            yield p, truth


def period_counts(events, start, stop, **join):
    """As `window_counts`, for the window `period`."""
    return Counter(
        (p.model, p.version, "period", CELLS[p.value, truth])
        for p, truth in in_period(events, start, stop, **join)
    )


def reported_counts(report):
    """The same, from a report as JSON."""
    return +Counter(
        {
            (row["model"], row["version"], row["window"], cell): row[cell]
            for row in report["series"]
            for cell in CELLS.values()
            if not row["segment"]
        }
    )
