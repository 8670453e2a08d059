"""Holds deltas until the watermark reaches their time. They go to disk, as a long `wait` makes many."""

from collections.abc import Iterator

import numpy as np

from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Deltas
from monitor.engine.join.runs import RowTable, RunStore
from monitor.units import FOREVER

SCHEDULED = np.dtype([("key", "<i8"), ("count", "<i8")])


def hold(store: RunStore, deltas: Deltas) -> None:
    body = np.empty(len(deltas), SCHEDULED)
    body["key"], body["count"] = deltas.key, deltas.count
    table = RowTable(deltas.time, body).sorted()
    store.add(table, newest=int(table.keys[-1]))


def next_time(store: RunStore, after: int) -> int:
    later = (run.table.keys[run.table.keys.searchsorted(after, side="right") :] for run in store.runs)
    return min((int(times[0]) for times in later if len(times)), default=FOREVER)


def release(store: RunStore, after: int, until: int, most: int) -> Iterator[Deltas]:
    """What falls due between two watermarks, in pieces of bounded size that never split an instant."""
    spans = [
        run.table.slice(*run.table.keys.searchsorted([after, until], side="right")) for run in store.runs
    ]
    due = [span for span in spans if span]
    if sum(map(len, due)) > most and until - after > 1:
        middle = (after + until) // 2
        yield from release(store, after, middle, most)
        yield from release(store, middle, until, most)
    elif due:
        table = RowTable.concat(due)
        deltas = Deltas(table.keys, table.body["key"], table.body["count"])
        # An outcome that was corrected before its time must show as neither added nor retracted.
        corrected = (deltas.count < 0) & keys.of_kind(deltas.key, Kind.OUTCOME, Kind.DUPLICATE)
        yield deltas.netted() if corrected.any() else deltas
