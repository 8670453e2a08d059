"""Format 1 stored rows under the hash of an id as it was written, which may not be its normal form.

Only a later event can tell which id such a hash stands for. When one does, the rows are copied under the
normal form. Nothing looks the originals up again but this, and they expire as usual.
"""

from collections.abc import Sequence

import numpy as np

from monitor.config.model import TaskConfig
from monitor.engine.counts.tally import NO_DELTAS, Deltas
from monitor.engine.join.matching import group_rows, match
from monitor.engine.join.outcomes import count_predictions, count_unmatched_labels
from monitor.engine.join.rows import hash_ids
from monitor.engine.join.run_store import RunStore
from monitor.engine.join.runs import RowTable
from monitor.engine.join.streaming import join_batch
from monitor.events import Events, Mask, Respelled


def adopt_rows(batch: Sequence[Events], pending: RunStore, config: TaskConfig, watermark: int) -> Deltas:
    """Call it before the batch is joined. Counts change only where rows of two spellings now meet."""
    ids = {id_.written: id_ for events in batch for id_ in events.ids if isinstance(id_, Respelled)}
    written, normal = hash_ids(list(ids)), hash_ids(list(ids.values()))
    if not ids or not (found := pending.find(np.unique(written[:, 0]))):
        return NO_DELTAS
    old = RowTable.concat(found).sorted()
    order = np.argsort(written[:, 0])
    owner = order[written[order, 0].searchsorted(old.keys)]
    copies = RowTable(normal[owner, 0], old.body.copy())
    copies.body["id_low"] = normal[owner, 1]

    stored = {row for table in pending.find(np.unique(copies.keys)) for row in _rows(table)}
    wanted = np.flatnonzero(
        np.array([row not in stored for row in _rows(copies)])
        & (old.body["id_low"] == written[owner, 1].astype(np.uint32))
        & (old.body["time"] >= watermark - config.join.retention)  # or its copy may have come and gone
    )
    if not len(wanted):
        return NO_DELTAS
    joined = join_batch(copies.take(wanted), pending, config)
    return Deltas.concat([joined.deltas, *_taken_back(old.take(wanted[~joined.excess]), config)]).netted()


def have_rows(ids: Sequence[str], pending: RunStore, since: int) -> Mask:
    """Which ids were respelled, and have rows from `since` on under their written form."""
    rows = {row: id_.written for row, id_ in enumerate(ids) if isinstance(id_, Respelled)}
    keys = hash_ids(list(rows.values()))[:, 0]
    found = np.zeros(len(ids), bool)
    for table in pending.find(np.unique(keys)):
        found[list(rows)] |= np.isin(keys, table.keys[table.body["time"] >= since])
    return found


def _rows(table: RowTable) -> list[tuple[int, tuple[object, ...]]]:
    return list(zip(table.keys.tolist(), table.body.tolist(), strict=True))


def _taken_back(table: RowTable, config: TaskConfig) -> list[Deltas]:
    rows = group_rows(table)
    matches = match(rows, config.join)
    return [
        *count_predictions(rows, matches, np.ones(len(rows.predictions), bool), config, -1),
        count_unmatched_labels(rows, matches.unmatched_labels, config, -1),
    ]
