"""The join's rules, as one pure function from an id's rows to what is true of its predictions.

Every rule relates rows that are at most `wait` apart. docs/labels.md words them, and tests/oracle.py states
them in plain loops.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.model import Join
from monitor.engine.arrays import NO_INTS, changes, mixed, places_in, repeated
from monitor.engine.join.rows import PROXY, SERVING
from monitor.engine.join.runs import RowTable
from monitor.events import Floats, Ints, Mask
from monitor.scores import NO_ANSWER
from monitor.units import FOREVER

NO_LABEL = NO_TRUTH = -1


@dataclass(frozen=True)
class Grouped:
    """Row numbers in a table: predictions by id, variant, time and place; labels by id, time and place."""

    table: RowTable
    group: Ints  # for each row, a number that only its id has
    time: Ints
    predictions: Ints
    labels: Ints
    proxies: Ints  # labels that decide nothing, in the same order

    @property
    def weighted(self) -> bool:
        return "weight" in (self.table.body.dtype.names or ())

    @cached_property
    def repeats(self) -> Ints:
        """The places in `predictions` of those that follow another of the same id, model and version."""
        return np.flatnonzero(
            ~changes(self.group[self.predictions], self.table.body["variant"][self.predictions])
        )

    @cached_property
    def unanswered(self) -> Mask:
        """For each of `predictions`."""
        found: Mask = self.table.body["score_bin"][self.predictions] == NO_ANSWER
        return found

    def only(self, rows: Mask) -> "Grouped":
        predictions, labels = self.predictions[rows[self.predictions]], self.labels[rows[self.labels]]
        return replace(self, predictions=predictions, labels=labels, proxies=self.proxies[rows[self.proxies]])

    def weights(self, predictions: Ints, labels: Ints) -> Floats:
        """For each of these rows, its weight times that of its label, which may be NO_LABEL."""
        if not self.weighted:
            return np.ones(len(predictions))
        weight = self.table.body["weight"]
        products: Floats = weight[predictions] * np.where(labels != NO_LABEL, weight[labels], 1)
        return products

    def own_labels(self, predictions: Ints) -> Ints:
        """For each of these rows, the label that came in the same record, or NO_LABEL."""
        body = self.table.body
        labels = self.labels[body["series"][self.labels] != 0]
        records = (mixed(self.group[rows], body["place"][rows]) for rows in (labels, predictions))
        found: Ints = np.append(labels, NO_LABEL)[places_in(*records)]
        return found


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
    proxy: Ints  # the class that a proxy gives it, or NO_TRUTH


def group_rows(table: RowTable, group: Ints | None = None) -> Grouped:
    """The table must be sorted by key. Rows are grouped by id, unless `group` numbers them otherwise."""
    body = table.body
    time = np.ascontiguousarray(body["time"])
    predictions, labels = np.flatnonzero(~body["is_label"]), np.flatnonzero(body["is_label"])
    in_order = False
    if group is None:
        group, in_order = _id_numbers(table)
    if not in_order:
        predictions, labels = (rows[np.argsort(group[rows])] for rows in (predictions, labels))
    for rows in (predictions, labels):
        # Most ids have one row on each side, and those need no sorting.
        crowded = repeated(group[rows])
        shared = rows[crowded]
        variant = body["variant"][shared] * (rows is predictions)
        rows[crowded] = shared[np.lexsort((body["place"][shared], time[shared], variant, group[shared]))]
    is_proxy = body["score_bin"][labels] >= PROXY
    return Grouped(table, group, time, predictions, labels[~is_proxy], labels[is_proxy])


def _id_numbers(table: RowTable) -> tuple[Ints, bool]:
    """And whether they rise. They do not where two ids share a sort key, so that their rows interleave."""
    id_low = table.body["id_low"].astype(np.int64)
    new_id = changes(table.keys, id_low)
    group = np.cumsum(new_id, dtype=np.int64)
    if np.array_equal(changes(table.keys), new_id):
        return group, True
    order = np.lexsort((id_low, table.keys))
    group[order] = np.cumsum(changes(table.keys[order], id_low[order]))
    return group, False


def match(rows: Grouped, join: Join) -> Matches:
    start, stop = within_wait(rows, rows.labels, join.wait)
    duplicate = np.zeros(len(rows.predictions), bool)
    if len(rows.repeats) and rows.unanswered.any():
        duplicate = _retried(rows, join.wait)
        kept = ~duplicate
        shared = duplicate[kept], start[kept], stop[kept]
        _share_labels(replace(rows, predictions=rows.predictions[kept]), join.wait, *shared)
        duplicate[kept], start[kept], stop[kept] = shared
    elif len(rows.repeats):
        _share_labels(rows, join.wait, duplicate, start, stop)
    return matches_of(rows, join, duplicate, start, stop)


def matches_of(rows: Grouped, join: Join, duplicate: Mask, start: Ints, stop: Ints) -> Matches:
    """What follows once each prediction has its range of labels."""
    labels, size = rows.labels, len(rows.labels) + 1
    stop = np.where(duplicate, start, stop)
    applies_to = np.cumsum(np.bincount(start, minlength=size) - np.bincount(stop, minlength=size))[:-1]
    labelled = np.flatnonzero(stop > start)
    first, last = np.full((2, len(rows.predictions)), NO_LABEL)
    first[labelled], last[labelled] = labels[start[labelled]], labels[stop[labelled] - 1]
    truth = implied_truth(rows, join)
    truth[labelled] = rows.table.body["value"][last[labelled]]
    truth[duplicate] = NO_TRUTH
    proxy = _proxy_classes(rows, join.wait, duplicate)
    return Matches(duplicate, start, stop, first, last, truth, labels[applies_to == 0], proxy)


def _proxy_classes(rows: Grouped, wait: int, duplicate: Mask) -> Ints:
    """Proxies are shared among an id's predictions as labels are, and the last one of each counts."""
    classes = np.full(len(rows.predictions), NO_TRUTH)
    if len(rows.proxies):
        start, stop = within_wait(rows, rows.proxies, wait)
        if len(rows.repeats):
            _narrow(rows, within_wait(rows, rows.proxies, 0)[0], duplicate, start, stop)
        judged = (stop > start) & ~duplicate
        classes[judged] = rows.table.body["value"][rows.proxies[stop[judged] - 1]]
    return classes


def _retried(rows: Grouped, wait: int) -> Mask:
    """The unanswered predictions whose model went on to answer, within `wait` and before any label."""
    following, _ = within_wait(rows, rows.labels, 0)
    variant, time = rows.table.body["variant"][rows.predictions], rows.time[rows.predictions]
    attempt = np.cumsum(changes(rows.group[rows.predictions], variant, following))
    places = np.arange(len(time))
    answer = np.minimum.accumulate(np.where(rows.unanswered, places[-1], places)[::-1])[::-1]
    answered = ~rows.unanswered[answer] & (attempt[answer] == attempt) & (time[answer] - time <= wait)
    retried: Mask = rows.unanswered & answered
    return retried


def _share_labels(rows: Grouped, wait: int, duplicate: Mask, start: Ints, stop: Ints) -> None:
    """Where a model scored an id again, finds the duplicates and narrows each range of labels, in place."""
    again, before = rows.repeats, rows.repeats - 1
    following, _ = within_wait(rows, rows.labels, 0)  # the first label at or after each prediction
    reaches = stop > following
    time = rows.time[rows.predictions]
    near = time[again] - time[before] <= wait
    no_label_between = following[again] == following[before]
    # A repeat counts after all if its label is too late for the predictions before it.
    first_to_reach = reaches[again] & ~reaches[before]
    duplicate[again] = near & ((no_label_between & ~first_to_reach) | _corrects(rows, again))
    _narrow(rows, following, duplicate, start, stop)


def _narrow(rows: Grouped, following: Ints, duplicate: Mask, start: Ints, stop: Ints) -> None:
    """In place, so that no two predictions of a model share a label. `following` is the first not before."""
    again, before = rows.repeats, rows.repeats - 1
    # A label that an earlier prediction could take is not early for this one.
    start[again] = np.minimum(np.maximum(start[again], stop[before]), following[again])
    counted = np.flatnonzero(~duplicate)
    earlier, later = counted[:-1], counted[1:]
    same_model = np.isin(later, again, kind="table")
    earlier, later = earlier[same_model], later[same_model]
    stop[earlier] = np.minimum(stop[earlier], following[later])


def _corrects(rows: Grouped, again: Ints) -> Mask:
    """Which of these came in a record that repeats the one before it, but for its label."""
    body = rows.table.body
    own, previous = (rows.own_labels(rows.predictions[places]) for places in (again, again - 1))
    both = (own != NO_LABEL) & (previous != NO_LABEL)
    same_prediction = body["series"][own] == body["series"][previous]
    corrects: Mask = both & same_prediction & (body["variant"][own] != body["variant"][previous])
    return corrects


def implied_truth(rows: Grouped, join: Join) -> Ints:
    """For each prediction, the class that silence stands for, or NO_TRUTH."""
    body = rows.table.body
    truth = np.full(len(rows.predictions), NO_TRUTH)
    if join.unlabelled == "negative":  # the even one of each pair of classes
        truth = body["value"][rows.predictions].astype(np.int64) & ~1
    if join.unlabelled == "served":  # silence confirms an answer, and not the lack of one
        serving = body["variant"][rows.predictions] & SERVING != 0
        served = _in_time_order(rows, rows.predictions[serving & ~rows.unanswered])
        start, stop = within_wait(rows, served, join.wait)
        # What was served before the id's last label belongs to an earlier round.
        rounds = rows.time[rows.predictions] - _since_last(rows, rows.labels, rows.predictions)
        start = np.maximum(start, _Timeline(rows, served).after(rows.predictions, rounds))
        truth[stop > start] = body["value"][served[start[stop > start]]]
    return truth


def label_delays(rows: Grouped, matches: Matches, which: Mask | bool = True) -> Ints:
    """How long the chosen predictions waited for their first label, if they have one."""
    labelled = which & (matches.first_label != NO_LABEL)
    delays: Ints = rows.time[matches.first_label[labelled]] - rows.time[rows.predictions[labelled]]
    return np.maximum(delays, 0)


def distance_to_predictions(rows: Grouped, labels: Ints) -> Ints:
    """For each of these rows, how far off the nearest prediction of its id is, or FOREVER."""
    distance = np.full(len(labels), FOREVER)
    if not len(labels) or not len(rows.predictions):
        return distance
    predictions = rows.predictions[np.isin(rows.group[rows.predictions], rows.group[labels], kind="table")]
    predictions = _in_time_order(rows, predictions)
    later = _Timeline(rows, predictions).after(labels, rows.time[labels])
    for places in (later - 1, later) if len(predictions) else ():
        nearest = predictions.take(places, mode="clip")
        own = rows.group[nearest] == rows.group[labels]
        distance[own] = np.minimum(distance, np.abs(rows.time[nearest] - rows.time[labels]))[own]
    return distance


def within_wait(rows: Grouped, others: Ints, wait: int) -> tuple[Ints, Ints]:
    """For each prediction, the range of `others`, which are in order of id and time, that lie near it."""
    timeline, time = _Timeline(rows, others), rows.time[rows.predictions]
    return timeline.after(rows.predictions, time - wait - 1), timeline.after(rows.predictions, time + wait)


def _since_last(rows: Grouped, others: Ints, numbers: Ints) -> Ints:
    """For each of these rows, how long before it the last of `others` with its id came, or FOREVER."""
    if not len(others):
        return np.full(len(numbers), FOREVER)
    places = _Timeline(rows, others).after(numbers, rows.time[numbers] - 1) - 1
    last = others[places]
    found = (places >= 0) & (rows.group[last] == rows.group[numbers])
    return np.where(found, rows.time[numbers] - rows.time[last], FOREVER)


def _in_time_order(rows: Grouped, numbers: Ints) -> Ints:
    return numbers[np.lexsort((rows.table.body["place"][numbers], rows.time[numbers], rows.group[numbers]))]


class _Timeline:
    """Some rows in order of id and time. The ids' times are laid end to end, so one search serves all."""

    def __init__(self, rows: Grouped, numbers: Ints) -> None:
        self._rows, self._points = rows, NO_INTS
        self._origin = self._span = 0
        if len(numbers):
            self._origin = int(rows.time.min()) - 1
            self._span = int(rows.time.max()) - self._origin + 1
            self._points = rows.group[numbers] * self._span + (rows.time[numbers] - self._origin)
        if self._span * (len(rows.group) + 1) >= 1 << 63:
            raise OverflowError("too many rows, over too many years, to join at once")

    def after(self, numbers: Ints, times: Ints) -> Ints:
        """For each of these rows, the place of the first of its id that is later than its given time."""
        offset = np.minimum(np.maximum(times - self._origin, 0), self._span - 1)
        return self._points.searchsorted(self._rows.group[numbers] * self._span + offset, side="right")
