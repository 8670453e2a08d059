"""The text of a replay's ids, kept on disk in the order of the join's rows, which hold only their hashes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.engine.arrays import mixed, places_in
from monitor.events import Ints, Respelled

_BLOCK_IDS = 1 << 10
_SPILL_BYTES = 1 << 23
_CLASS_BITS = 16  # of `id_low`, which differ between the rows of one multi-label event
# `written` is null where it is the normal form, and a label needs no `normal`.
_SCHEMA = pa.schema(
    {"key": pa.int64(), "name": pa.int64(), "normal": pa.large_string(), "written": pa.large_string()}
)


class _Block(NamedTuple):
    first_key: int
    last_key: int
    offset: int
    size: int


class IdStore:
    """Call `add` for all events and then `flush`, before `find`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._held: list[pa.RecordBatch] = []
        self._blocks = np.zeros((0, len(_Block._fields)), np.int64)

    def add(self, ids: Sequence[str], hashes: Ints, *, of_labels: bool) -> None:
        normal = written = pa.nulls(len(ids), pa.large_string())
        if not of_labels:
            normal = pa.array(list(ids), pa.large_string())
        if Respelled in set(map(type, ids)):
            written = pa.array(list(map(_other_spelling, ids)), pa.large_string())
        keys = hashes[:, 0]
        self._held.append(pa.record_batch([keys, _names(keys, hashes[:, 1]), normal, written], _SCHEMA))
        if sum(batch.nbytes for batch in self._held) >= _SPILL_BYTES:
            self.flush()

    def flush(self) -> None:
        held, self._held = pa.Table.from_batches(self._held, _SCHEMA), []
        blocks = []
        with self._path.open("ab") as file:
            for block in held.sort_by("key").to_batches(_BLOCK_IDS):
                keys = block["key"].to_numpy()
                blocks.append(_Block(keys[0], keys[-1], file.tell(), file.write(block.serialize())))
        self._blocks = np.vstack([self._blocks, *blocks])

    def find(self, keys: Ints, id_low: Ints) -> pa.Array:
        """The ids of these predictions' rows, which should span few keys.

        Each is spelled as it was written, or in its normal form if its events spell it in several ways.
        """
        if not len(keys):
            return pa.array([], pa.large_string())
        near = self._between(keys.min(), keys.max())
        names, normal, written = near["name"].to_numpy(), near["normal"], near["written"]
        predictions = np.flatnonzero(normal.is_valid().to_numpy())
        found = predictions[places_in(names[predictions], _names(keys, id_low))]
        if written.null_count == len(written):
            return normal.take(found).combine_chunks()
        spelling = written.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
        _, first, name_of = np.unique(names, return_index=True, return_inverse=True)
        differs = np.bincount(name_of, spelling != spelling[first][name_of]) > 0
        as_written = (spelling[found] >= 0) & ~differs[name_of[found]]
        both = pa.chunked_array([*normal.chunks, *written.chunks])
        return both.take(found + len(normal) * as_written).combine_chunks()

    def _between(self, least: int, most: int) -> pa.Table:
        first_key, last_key, _, _ = self._blocks.T
        batches = []
        with self._path.open("rb", buffering=0) as file:
            for block in map(_Block._make, self._blocks[(first_key <= most) & (last_key >= least)].tolist()):
                file.seek(block.offset)
                batch = pa.ipc.read_record_batch(pa.py_buffer(file.read(block.size)), _SCHEMA)
                keys = batch["key"].to_numpy()
                batches.append(batch[keys.searchsorted(least) : keys.searchsorted(most, side="right")])
        return pa.Table.from_batches(batches, _SCHEMA).combine_chunks()


def _names(keys: Ints, id_low: Ints) -> Ints:
    """One number for each id, which differs even between ids that share a key."""
    return mixed(keys, id_low.astype(np.uint32) >> _CLASS_BITS)


def _other_spelling(id: str) -> str | None:
    """What guards an id from a spreadsheet is no part of its spelling."""
    return id.written if isinstance(id, Respelled) and id.written[0] not in "='" else None
