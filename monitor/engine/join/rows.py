"""An event as a row of 40 bytes, or 48 with a weight. The sort key and `id_low` are a 96-bit id hash."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from monitor.config.model import Join, TaskConfig
from monitor.engine.counts.series import SeriesTable
from monitor.engine.join.runs import RowTable
from monitor.events import Events, Ints, Predictions, SeriesKey
from monitor.scores import score_bins

SERVING = 1  # the bit of `variant` that marks a model whose predictions users saw
ROW = np.dtype(
    [
        ("time", "<i8"),
        ("place", "<i8"),
        ("id_low", "<u4"),
        ("variant", "<u4"),  # a hash of model and version, which stay apart even when their series fold
        ("series", "<u4"),
        ("value", "<u2"),
        ("score_bin", "u1"),
        ("is_label", "?"),
    ]
)


WEIGHTED_ROW = np.dtype([*ROW.descr, ("weight", "<f8")])


def hash_ids(ids: Sequence[str]) -> Ints:
    """Two 64-bit words for each id."""
    return np.frombuffer(b"".join(map(xxh3_128_digest, map(str.encode, ids))), "<i8").reshape(-1, 2)


def rows_an_event(config: TaskConfig) -> int:
    return len(config.label_space.listed) if config.multilabel else 1


def to_rows(
    events: Events, hashes: Ints, series: SeriesTable, config: TaskConfig, dtype: np.dtype[Any]
) -> RowTable:
    """In a multi-label task each class has a row, which its `id_low` keeps apart as a binary task."""
    width = rows_an_event(config)
    body = np.zeros((len(events.time), width), dtype)
    negatives = np.array(config.label_space.listed) - 1 if config.multilabel else 0
    body["time"] = events.time[:, None]
    body["place"] = events.place[:, None]
    body["id_low"] = hashes[:, 1:] ^ negatives
    body["value"] = events.value.reshape(-1, width) + negatives
    if dtype == WEIGHTED_ROW:
        body["weight"] = 1 if events.weight is None else events.weight[:, None]
    if isinstance(events, Predictions):
        variants = np.array([_variant(key, config.join) for key in events.series_keys], np.uint32)
        body["variant"] = variants[events.series, None]
        body["series"] = series.assign(events.series_keys, events.series, events.time)[:, None]
        body["score_bin"] = score_bins(events.score.ravel()).reshape(-1, width)
    else:
        body["is_label"] = True
    return RowTable(hashes[:, 0].repeat(width), body.ravel())


def with_unit_weights(table: RowTable) -> RowTable:
    body = np.ones(len(table), WEIGHTED_ROW)
    body[list(ROW.names or ())] = table.body
    return RowTable(table.keys, body)


def _variant(key: SeriesKey, join: Join) -> int:
    hashed = xxh3_64_intdigest(f"{len(key.model)}:{key.model}{key.version}".encode()) & 0xFFFFFFFF
    return hashed & ~SERVING | SERVING * (join.serving_model in (None, key.model))
