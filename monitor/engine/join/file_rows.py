"""What only files need before the join: a case for each row with both sides, and an order for labels."""

from dataclasses import replace

import numpy as np

from monitor.engine.arrays import changes, mixed, ranks, repeated
from monitor.engine.join.matching import NO_LABEL, Grouped, group_rows
from monitor.engine.join.runs import RowTable
from monitor.events import Ints
from monitor.units import FOREVER, NEVER


def one_case_a_row(rows: Grouped, *, timed: bool) -> Grouped:
    """Groups the rows of an id again, so that each is scored against its own label.

    A row shares its group only with its exact repeats, and with other models' rows for the same id and time
    that have the same label or none. Rows that hold just one side of an id are left to join each other.
    """
    if not (np.diff(rows.group[rows.predictions]) == 0).any():
        return rows
    rows = _without_label_rows(rows)
    body, predictions = rows.table.body, rows.predictions
    own = rows.own_labels(predictions)
    has_own = own != NO_LABEL
    label = np.where(has_own, mixed(body["variant"][own], rows.time[own]) | 1, 0)
    case = mixed(rows.group[predictions], rows.time[predictions], _occurrence(rows, own, label, timed=timed))

    cases, case_of = np.unique(case, return_inverse=True)
    shared_label = np.zeros(len(cases), np.int64)
    shared_label[case_of[has_own]] = label[has_own]
    identity = rows.group.copy()
    identity[predictions] = mixed(case, np.where(has_own, label, shared_label[case_of]))
    identity[own[has_own]] = identity[predictions[has_own]]

    own_proxy = replace(rows, labels=rows.proxies).own_labels(predictions)
    identity[own_proxy[own_proxy != NO_LABEL]] = identity[predictions[own_proxy != NO_LABEL]]

    lone_labels = rows.labels[body["series"][rows.labels] == 0]
    awaiting = predictions[~has_own & np.isin(rows.group[predictions], rows.group[lone_labels])]
    identity[awaiting] = rows.group[awaiting]
    return group_rows(rows.table, np.unique(identity, return_inverse=True)[1])


def _without_label_rows(rows: Grouped) -> Grouped:
    """A row with a label and no answer only brings the label, if its id has an answer that lacks one."""
    if not rows.unanswered.any():
        return rows
    own, ids = rows.own_labels(rows.predictions), rows.group[rows.predictions]
    case = mixed(ids, rows.table.body["variant"][rows.predictions])
    brings = rows.unanswered & (own != NO_LABEL) & np.isin(case, case[~rows.unanswered & (own == NO_LABEL)])
    body = rows.table.body.copy()
    body["series"][own[brings]] = 0
    kept = np.delete(np.arange(len(body)), rows.predictions[brings])
    return group_rows(RowTable(rows.table.keys[kept], body[kept]))


def _occurrence(rows: Grouped, own: Ints, label: Ints, *, timed: bool) -> Ints:
    """Numbers one model's distinct rows for each id and time, from 0."""
    body, predictions = rows.table.body, rows.predictions
    model = mixed(rows.group[predictions], body["variant"][predictions], rows.time[predictions])
    if not timed:
        return ranks(model)
    unlabelled = mixed(*(body[name][predictions] for name in ("series", "value", "score_bin")))
    content = np.where(own != NO_LABEL, mixed(body["series"][own], label), unlabelled)
    order = np.lexsort((content, model))
    distinct = np.cumsum(changes(model[order], content[order]))
    occurrence = np.empty(len(order), np.int64)
    occurrence[order] = distinct - distinct[np.arange(len(order)) - ranks(model[order])]
    return occurrence


def with_labels_dated(rows: Grouped, latest: int) -> Grouped:
    """A label with no time takes that of its id's first prediction, or `latest`. The table is changed."""
    labels = np.append(rows.labels, rows.proxies)
    undated = labels[rows.time[labels] == NEVER]
    if not len(undated):
        return rows
    first = np.full(rows.group.max() + 1, FOREVER)
    np.minimum.at(first, rows.group[rows.predictions], rows.time[rows.predictions])
    rows.table.body["time"][undated] = np.minimum(first[rows.group[undated]], latest)
    return group_rows(rows.table)


def with_majority_last(rows: Grouped) -> tuple[Grouped, int]:
    """Orders the labels of one id and time so that the commonest decides. Also gives the number of ties."""
    case = changes(rows.group[rows.labels], rows.time[rows.labels]).cumsum()
    shared = repeated(case)
    if not len(shared):
        return rows, 0
    labels = rows.labels.copy()
    order, ties = by_votes(case[shared], rows.table.body["value"][labels[shared]].astype(np.int64))
    labels[shared] = labels[shared[order]]
    return replace(rows, labels=labels), ties


def by_votes(case: Ints, value: Ints) -> tuple[Ints, int]:
    """The rows by case, each ending with its commonest value, and in how many cases two values are tied.

    The later row wins a tie.
    """
    _, first, choice, votes = np.unique(
        mixed(case, value), return_index=True, return_inverse=True, return_counts=True
    )
    most = np.zeros(case.max() + 1, np.int64)
    np.maximum.at(most, case[first], votes)
    leaders = np.bincount(case[first], votes == most[case[first]])
    return np.lexsort((votes[choice], case)), int((leaders > 1).sum())


def describe_ties(count: int) -> str:
    return (
        f"{count:,} cases have labels that disagree, with no majority and no time to order them. The last "
        "line of each counts. To choose another, give the labels times, or keep one for each id."
    )
