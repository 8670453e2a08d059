"""An event as a row of 40 bytes, or 48 with a weight. The sort key and `id_low` are a 96-bit id hash.

A label has no model. If it came in one record with its prediction, its `series` is a hash of that prediction
and its `variant` a hash of the label, by which the join tells a repeated record from a new one. Otherwise
both are 0. A label's `score_bin` has its source's place in the config, and the bit PROXY.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from monitor.config.model import Join, TaskConfig
from monitor.engine.arrays import mixed, places_in
from monitor.engine.counts.series import SeriesTable
from monitor.engine.join.runs import RowTable
from monitor.events import Events, Ints, Labels, Predictions, SeriesKey
from monitor.scores import NO_ANSWER, NO_SCORE, score_bins

SERVING = 1  # the bit of `variant` that marks a model whose predictions users saw
PROXY = 0x80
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


def replay_row(config: TaskConfig) -> np.dtype[Any]:
    """A replay's rows are never kept, so they also have room for a prediction's exact score."""
    return np.dtype([*(WEIGHTED_ROW if config.weighted else ROW).descr, ("score", "<f8")])


def brings_first_weights(events: Events, config: TaskConfig) -> bool:
    """Whether these are true labels with weights, in a task that has had none."""
    if not isinstance(events, Labels) or events.weight is None or config.labels_are_weighted:
        return False
    return not config.label_sources[events.source].is_proxy and bool((events.weight != 1).any())


def hash_ids(ids: Sequence[str]) -> Ints:
    """Two 64-bit words for each id."""
    return np.frombuffer(b"".join(map(xxh3_128_digest, map(str.encode, ids))), "<i8").reshape(-1, 2)


def rows_an_event(config: TaskConfig) -> int:
    return len(config.label_space.listed) if config.multilabel else 1


def to_rows(
    events: Events, hashes: Ints, series: SeriesTable, config: TaskConfig, dtype: np.dtype[Any]
) -> RowTable:
    """In a multi-label task each class has a row, which its `id_low` keeps apart as a binary task."""
    width, fields = rows_an_event(config), dtype.names or ()
    body = np.zeros((len(events.time), width), dtype)
    negatives = np.array(config.label_space.listed) - 1 if config.multilabel else 0
    body["time"] = events.time[:, None]
    body["place"] = events.place[:, None]
    body["id_low"] = hashes[:, 1:] ^ negatives
    body["value"] = events.value.reshape(-1, width) + negatives
    if "weight" in fields:
        body["weight"] = 1 if events.weight is None else events.weight[:, None]
    if isinstance(events, Predictions):
        variants = np.array([_variant(key, config.join) for key in events.series_keys], np.uint32)
        body["variant"] = variants[events.series, None]
        if "score" in fields:
            body["score"] = events.score.reshape(-1, width)
        body["series"] = series.assign(events.series_keys, events.series, events.time)[:, None]
        body["score_bin"] = score_bins(events.score.ravel()).reshape(-1, width)
        if events.unanswered is not None:
            body["score_bin"][events.unanswered] = NO_ANSWER
    else:
        body["is_label"] = True
        body["score_bin"] = events.source | PROXY * config.label_sources[events.source].is_proxy
    return RowTable(hashes[:, 0].repeat(width), body.ravel())


def mark_shared_records(table: RowTable, labels: Labels, predictions: Predictions) -> None:
    """In the labels' rows, marks those that came in one record with one of these predictions."""
    if labels.place.min() > predictions.place.max() or labels.place.max() < predictions.place.min():
        return
    own = np.arange(len(labels.time))
    if labels.ids is not predictions.ids:
        own = places_in(*(mixed(hash_ids(each.ids)[:, 0], each.place) for each in (predictions, labels)))
    makers = np.array([xxh3_64_intdigest(repr(key).encode()) >> 1 for key in predictions.series_keys])
    scores = np.nan_to_num(predictions.score, nan=-1).view(np.int64).reshape(len(predictions.time), -1)
    said = _content_hash(predictions, makers[predictions.series], *scores.T)
    body = table.body.reshape(len(labels.time), -1)
    body["series"] = np.where(own >= 0, said[own], 0)[:, None]
    body["variant"] = np.where(own >= 0, _content_hash(labels), 0)[:, None]


def _content_hash(events: Events, *more: Ints) -> Ints:
    """Of each event's values and weight. It has 32 bits, and is never 0."""
    content = mixed(*events.value.reshape(len(events.time), -1).T + 1, *more)
    if events.weight is not None:  # a weight of 1 is the same as none, whatever else its batch holds
        content = np.where(events.weight == 1, content, mixed(content, events.weight.view(np.int64)))
    return content >> 32 & 0xFFFFFFFF | 1


def score_bins_of(body: NDArray[Any]) -> Ints:
    bins = body["score_bin"].astype(np.int64)
    return np.where(bins == NO_ANSWER, NO_SCORE, bins)


def with_unit_weights(table: RowTable) -> RowTable:
    body = np.ones(len(table), WEIGHTED_ROW)
    body[list(ROW.names or ())] = table.body
    return RowTable(table.keys, body)


def _variant(key: SeriesKey, join: Join) -> int:
    hashed = xxh3_64_intdigest(f"{len(key.model)}:{key.model}{key.version}".encode()) & 0xFFFFFFFF
    return hashed & ~SERVING | SERVING * (join.serving_model in (None, key.model))
