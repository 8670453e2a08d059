"""The join's rules, as one pure function from an id's rows to what is true of its predictions."""

from dataclasses import dataclass

import numpy as np

from monitor.config.model import Join
from monitor.engine.arrays import changes, repeated
from monitor.engine.join.rows import SERVING, WEIGHTED_ROW
from monitor.engine.join.runs import RowTable
from monitor.events import Ints, Mask

NO_LABEL = NO_TRUTH = -1


@dataclass(frozen=True, slots=True)
class Grouped:
    """Row numbers in a table: predictions by id, variant, time and place; labels by id, time and place."""

    table: RowTable
    group: Ints  # for each row, a number that only its id has
    time: Ints
    predictions: Ints
    labels: Ints

    @property
    def weighted(self) -> bool:
        return self.table.body.dtype == WEIGHTED_ROW

    def only(self, rows: Mask) -> "Grouped":
        predictions, labels = self.predictions[rows[self.predictions]], self.labels[rows[self.labels]]
        return Grouped(self.table, self.group, self.time, predictions, labels)


@dataclass(frozen=True, slots=True)
class Matches:
    """For each prediction, whether it is a duplicate, and the range of `labels` that apply to it."""

    duplicate: Mask
    start: Ints
    stop: Ints
    first_label: Ints  # row numbers, or NO_LABEL
    last_label: Ints
    truth: Ints  # a class, or NO_TRUTH
    unmatched_labels: Ints


def group_rows(table: RowTable) -> Grouped:
    """The table must be sorted by key."""
    body = table.body
    id_low, time = body["id_low"].astype(np.int64), np.ascontiguousarray(body["time"])
    new_key, new_id = changes(table.keys), changes(table.keys, id_low)
    group = np.cumsum(new_id, dtype=np.int64)
    predictions, labels = np.flatnonzero(~body["is_label"]), np.flatnonzero(body["is_label"])
    if not np.array_equal(new_key, new_id):  # two ids share a sort key, so their rows may interleave
        order = np.lexsort((id_low, table.keys))
        group[order] = np.cumsum(changes(table.keys[order], id_low[order]))
        predictions, labels = (rows[np.argsort(group[rows])] for rows in (predictions, labels))
    for rows in (predictions, labels):
        # Most ids have one row on each side, and those need no sorting.
        crowded = repeated(group[rows])
        shared = rows[crowded]
        order = np.lexsort((body["place"][shared], time[shared], body["variant"][shared], group[shared]))
        rows[crowded] = shared[order]
    return Grouped(table, group, time, predictions, labels)


def match(rows: Grouped, join: Join) -> Matches:
    body, predictions, labels = rows.table.body, rows.predictions, rows.labels
    duplicate = ~changes(rows.group[predictions], body["variant"][predictions])
    duplicate[1:] &= np.diff(rows.time[predictions]) <= join.wait

    start, stop = _within_wait(rows, labels, join.wait)
    size = len(labels) + 1
    applies_to = np.cumsum(np.bincount(start, minlength=size) - np.bincount(stop, minlength=size))[:-1]
    stop[duplicate] = start[duplicate]
    labelled = np.flatnonzero(stop > start)
    first, last = np.full((2, len(predictions)), NO_LABEL)
    first[labelled], last[labelled] = labels[start[labelled]], labels[stop[labelled] - 1]

    truth = _implied_truth(rows, join)
    truth[labelled] = body["value"][last[labelled]]
    truth[duplicate] = NO_TRUTH
    return Matches(duplicate, start, stop, first, last, truth, labels[applies_to == 0])


def _implied_truth(rows: Grouped, join: Join) -> Ints:
    truth = np.full(len(rows.predictions), NO_TRUTH)
    if join.unlabelled == "negative":  # the even one of each pair of classes
        truth = rows.table.body["value"][rows.predictions].astype(np.int64) & ~1
    if join.unlabelled == "served":
        body = rows.table.body
        served = rows.predictions[body["variant"][rows.predictions] & SERVING != 0]
        served = served[np.lexsort((body["place"][served], rows.time[served], rows.group[served]))]
        start, stop = _within_wait(rows, served, join.wait)
        truth[stop > start] = body["value"][served[start[stop > start]]]
    return truth


def _within_wait(rows: Grouped, others: Ints, wait: int) -> tuple[Ints, Ints]:
    """For each prediction, the range of `others`, which are in order of id and time, that lie near it."""
    if not len(others) or not len(rows.predictions):
        return np.zeros(len(rows.predictions), np.int64), np.zeros(len(rows.predictions), np.int64)
    # Lay the ids' timelines end to end, so that one binary search serves them all.
    origin = int(rows.time.min())
    span = int(rows.time.max()) - origin + 1
    if span * (len(rows.group) + 1) >= 1 << 63:
        raise OverflowError("too many rows, over too many years, to join at once")
    timeline = rows.group[others] * span + (rows.time[others] - origin)
    base, offset = rows.group[rows.predictions] * span, rows.time[rows.predictions] - origin
    start = timeline.searchsorted(base + np.maximum(offset - wait, 0))
    return start, timeline.searchsorted(base + np.minimum(offset + wait, span - 1), side="right")
