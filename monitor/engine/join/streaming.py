"""Joins each batch with the stored rows of its ids, and hands on f(old + new) - f(old)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor.config.model import TaskConfig
from monitor.engine.arrays import changes, sort_order
from monitor.engine.counts.tally import Deltas
from monitor.engine.join.matching import NO_LABEL, Grouped, Matches, group_rows, label_delays, match
from monitor.engine.join.outcomes import count_predictions, count_unmatched_labels
from monitor.engine.join.rows import rows_an_event
from monitor.engine.join.runs import RowTable, RunStore, merged
from monitor.engine.limits import ENGINE_LIMITS, EngineLimits
from monitor.events import Ints, Mask
from monitor.units import NEVER


@dataclass(frozen=True, slots=True)
class JoinedBatch:
    deltas: Deltas
    label_delays: Ints  # of the predictions that got their first label
    rows: Grouped
    matches: Matches
    changed: Mask
    excess: Mask  # rows of the batch that were left out, past the limit for one id


def join_batch(
    batch: RowTable,
    pending: RunStore,
    config: TaskConfig,
    limits: EngineLimits = ENGINE_LIMITS,
    upgraded_at: int = NEVER,
) -> JoinedBatch:
    join = config.join
    arrival = sort_order(batch.keys)
    new = batch.take(arrival)
    old = pending.find(new.keys[changes(new.keys)])
    excess = np.zeros(len(batch), bool)
    if (over := _past_the_limit(new, old, limits.events_an_id * rows_an_event(config))).any():
        excess[arrival[over]] = True
        new = new.take(np.flatnonzero(~over))
        old = [table.take(np.flatnonzero(np.isin(table.keys, new.keys))) for table in old]
    table = RowTable.concat([new, *old])
    if new:
        pending.add(new, newest=int(new.body["time"].max()))
    order = sort_order(table.keys)
    is_old = order >= len(new)

    rows = group_rows(table.take(order))
    old_rows = rows.only(is_old)
    after, before = match(rows, join), match(old_rows, join)

    kept = np.flatnonzero(is_old[rows.predictions])
    altered = (
        (after.duplicate[kept] != before.duplicate)
        | (after.first_label[kept] != before.first_label)
        | (after.truth[kept] != before.truth)
        | (after.proxy[kept] != before.proxy)
    )
    several_sources = len(config.label_sources) > 1
    if rows.weighted or several_sources:
        altered |= after.last_label[kept] != before.last_label
    changed = np.ones(len(rows.predictions), bool)
    changed[kept] = altered

    unlabelled_before = np.ones(len(rows.predictions), bool)
    unlabelled_before[kept] = before.first_label == NO_LABEL
    if config.multilabel:  # an event counts once, by its first row
        unlabelled_before &= rows.table.body["value"][rows.predictions] >> config.label_space.group_bits == 0
    parts = [
        *count_predictions(rows, after, changed, config, 1, upgraded_at),
        *count_predictions(old_rows, before, altered, config, -1, upgraded_at),
        count_unmatched_labels(rows, after.unmatched_labels, config, 1),
        count_unmatched_labels(old_rows, before.unmatched_labels, config, -1),
    ]
    deltas = Deltas.concat(parts)
    if several_sources:  # or an outcome that a second source leaves as it was would show as retracted
        deltas = deltas.netted()
    return JoinedBatch(deltas, label_delays(rows, after, unlabelled_before), rows, after, changed, excess)


def _past_the_limit(new: RowTable, old: list[RowTable], limit: int) -> Mask:
    """The new rows whose id has so many before them, stored or in the batch."""
    tables = [new, *old]
    # Only an id that fills its share of some table can be near the limit, and usually none does.
    share = limit // len(tables)
    if not any((table.keys[share:] == table.keys[: max(len(table) - share, 0)]).any() for table in tables):
        return np.zeros(len(new), bool)
    before = np.arange(len(new)) - new.keys.searchsorted(new.keys)
    for table in old:
        before += table.keys.searchsorted(new.keys, side="right") - table.keys.searchsorted(new.keys)
    return before >= limit


def too_late_to_join(ids: Ints, time: Ints, pending: RunStore, stored_from: int, wait: int) -> Mask:
    """Which events might have to do with rows that are gone. Every row from `stored_from` on is stored.

    The rules relate only rows within `wait` of each other, and no chain of them is longer than three. So an
    event is safe three waits after `stored_from`, or after one if its id has no row in that first wait.
    """
    late = time < stored_from + wait
    unsure = np.flatnonzero(~late & (time < stored_from + 3 * wait))
    for table in pending.find(np.unique(ids[unsure])) if len(unsure) else ():
        at_the_edge = (table.body["time"] >= stored_from) & (table.body["time"] < stored_from + wait)
        late[unsure] |= np.isin(ids[unsure], table.keys[at_the_edge])
    return late


def stored_rows(
    pending: RunStore, stored_from: int, wait: int, limits: EngineLimits
) -> Iterator[tuple[Grouped, Mask]]:
    """Every stored row, a part at a time, with a mask of those that can be counted again.

    The first rows of an id that recurs cannot, since they may rest on rows that are gone.
    """
    for rows in map(group_rows, merged(pending.runs, limits.merged_rows)):
        recurs = np.isin(rows.group, rows.group[rows.predictions[rows.repeats]])
        yield rows, ~recurs | (rows.time >= stored_from + 2 * wait)


def count_rows(rows: Grouped, matches: Matches, which: Mask, config: TaskConfig, upgraded_at: int) -> Deltas:
    """All that some of the rows count for."""
    labels = matches.unmatched_labels[which[matches.unmatched_labels]]
    parts = count_predictions(rows, matches, which[rows.predictions], config, 1, upgraded_at)
    return Deltas.concat([*parts, count_unmatched_labels(rows, labels, config, 1)])
