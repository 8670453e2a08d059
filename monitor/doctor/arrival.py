"""Which predictions get labels, and what that does to the metrics."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from monitor.config import Config
from monitor.decode.values import show
from monitor.doctor.findings import Draft, Finding, Level, share
from monitor.engine.counts.series import SeriesTable
from monitor.engine.join.matching import NO_LABEL, group_rows, match
from monitor.engine.join.rows import ROW, brings_first_weights, hash_ids, to_rows
from monitor.engine.join.runs import RowTable
from monitor.engine.metrics.confusion import wilson
from monitor.events import Events

_MIN_LABELS = 20
_DEVIATIONS = 3


class JoinedPrediction(NamedTuple):
    """A multi-label prediction is one of these for each class."""

    id: str
    time: int
    predicted: int
    actual: int
    delay: int | None  # until its first label, or None if it has none


def join_sample(config: Config, sample: Sequence[Events]) -> list[JoinedPrediction]:
    """Uses the engine's join."""
    if not sample:
        return []
    series, tables = SeriesTable(config.max_series), []
    ids: dict[int, str] = {}
    for events in sample:
        hashes = hash_ids(events.ids)
        ids.update(zip(hashes[:, 0].tolist(), events.ids, strict=True))
        tables.append(to_rows(events, hashes, series, config, ROW))
    rows = group_rows(RowTable.concat(tables).sorted())
    found = match(rows, config.join)
    joined, body = [], rows.table.body
    for number in np.flatnonzero(~found.duplicate):
        row, label = rows.predictions[number], found.first_label[number]
        joined.append(
            JoinedPrediction(
                id=ids[int(rows.table.keys[row])],
                time=int(rows.time[row]),
                predicted=int(body["value"][row]),
                actual=int(found.truth[number]),
                delay=None if label == NO_LABEL else int(rows.time[label] - rows.time[row]),
            )
        )
    return joined


def check_label_kinds(
    draft: Draft, labels: Sequence[Events], joined: Sequence[JoinedPrediction]
) -> Iterator[Finding]:
    config = draft.config
    if config.join.unlabelled != "ignore" or config.multilabel:
        return
    values = [value for events in labels for value in events.value.tolist()]
    pairs = [one for one in joined if one.delay is not None]
    if config.label_space.binary and len(values) >= _MIN_LABELS and set(values) == {1}:
        seen = (
            f"All {len(values):,} sampled labels are positive, such as that of {show(labels[0].ids[0])}. "
            "No false positive would ever be counted."
        )
        advice = "If no label means negative, set `join.unlabelled: negative`."
        if not draft.given("join.unlabelled"):
            advice = (
                draft.edit({"join.unlabelled": "negative"}) + " Remove it unless no label means negative."
            )
        yield Finding(Level.FAULT, "Labels are only ever positive", seen, advice)
    elif len(pairs) >= _MIN_LABELS and all(one.predicted != one.actual for one in pairs):
        example = min(one.id for one in pairs)
        seen = f"All {len(pairs):,} matched labels contradict their prediction, such as {show(example)}."
        advice = (
            "If labels are only given as corrections, set `join.unlabelled: served`, which is optimistic."
        )
        yield Finding(Level.FAULT, "Labels are only ever corrections", seen, advice)


def check_coverage(
    draft: Draft, labels: Sequence[Events], joined: Sequence[JoinedPrediction]
) -> Iterator[Finding]:
    config, space = draft.config, draft.config.label_space
    if any(brings_first_weights(events, config) for events in labels):
        config = config.with_sent_weights()
    timed = [(one.time, one.delay) for one in joined if one.delay is not None]
    if not timed:
        return
    # Predictions too young for their labels would count against whichever class is commoner lately.
    due = max(time + delay for time, delay in timed) - median(delay for _, delay in timed)
    mature = [one for one in joined if one.time <= due]
    made = Counter(one.predicted for one in mature)
    labelled = Counter(one.predicted for one in mature if one.delay is not None)
    by_class = ", ".join(
        f"{show(space.names[value])} {share(labelled[value], count)}" for value, count in made.most_common(8)
    )
    seen = f"Sampled predictions with a label among those read, by predicted class: {by_class}."
    short = _short_of_labels(made, labelled, space.group_bits)
    rare = next((value for value in short if _misleads(config, value, labelled[value])), None)
    if rare is None:
        yield Finding(Level.NOTE, "Label coverage", seen)
        return
    unlabelled = [(one.time, one.id) for one in mature if one.predicted == rare and one.delay is None]
    if unlabelled:
        seen += f" {show(min(unlabelled)[1])} has none."
    who = f"Predictions of {show(space.names[rare])}"
    if space.binary:
        who = "Flagged predictions" if rare else "Unflagged predictions"
    advice = (
        "The counted metrics will be biased, and the estimates need some labels of each predicted class. If "
        "there can be none, as a declined payment is never charged back, label a random holdout that the "
        "model does not act on, and select it with `predictions.where`. If labels are sampled at known "
        "rates, name their weight as `labels.fields.weight`."
    )
    yield Finding(Level.FAULT, f"{who} {'rarely' if labelled[rare] else 'never'} get labels", seen, advice)


def _short_of_labels(made: Counter[int], labelled: Counter[int], group_bits: int) -> Iterator[int]:
    """The predicted classes that clearly get labels less than half as often as another of their group."""
    bounds = {value: wilson(labelled[value], count, _DEVIATIONS) for value, count in made.items()}
    enough = [value for value in made if labelled[value] >= _MIN_LABELS]
    for value, (_, at_most) in sorted(bounds.items()):
        if any(
            2 * at_most < bounds[other][0] for other in enough if other >> group_bits == value >> group_bits
        ):
            yield value


def _misleads(config: Config, predicted: int, labelled: int) -> bool:
    if labelled and config.labels_are_weighted:
        return False  # a weight makes up for few labels, though not for none
    if config.join.unlabelled == "negative":  # silence is then a label, and rightly common among negatives
        return predicted in config.label_space.reported
    return config.join.unlabelled == "ignore"
