"""A replay's joined rows as Arrow tables, which add up to its report."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config import TaskConfig
from monitor.config.classes import LabelSpace
from monitor.engine.join.joined import Joined
from monitor.engine.join.matching import NO_TRUTH
from monitor.engine.join.offline import OfflineJoin
from monitor.engine.snapshot import Snapshot
from monitor.events import Ints, Mask, SeriesKey
from monitor.outputs.report.mistakes import shown_id

_TIME = pa.timestamp("ms", "UTC")
_COLUMNS = {
    "id": pa.string(),
    "model": pa.string(),
    "version": pa.string(),
    "timestamp": _TIME,
    "label_timestamp": _TIME,
    "score": pa.float64(),
    "predicted": pa.string(),
    "actual": pa.string(),
    "outcome": pa.string(),
    "weight": pa.float64(),
}


def outcome_rows(join: OfflineJoin, snapshot: Snapshot) -> pa.RecordBatchReader:
    """The predictions of the snapshot's period, or all. It reads the join, which must have kept its ids."""
    schema = _schema(snapshot.config)
    return pa.RecordBatchReader.from_batches(schema, _batches(join, snapshot, schema))


def _schema(config: TaskConfig) -> pa.Schema:
    columns = _COLUMNS | ({"class": pa.string()} if config.multilabel else {})
    for name in config.segments:
        while name in columns:
            name = f"segment_{name}"
        columns[name] = pa.string()
    return pa.schema(columns)


def _batches(join: OfflineJoin, snapshot: Snapshot, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    config, space = snapshot.config, snapshot.config.label_space
    model, version, *segments = _series_columns(join, len(config.segments))
    for batch in join.predictions():
        rows = batch.made_in(*snapshot.period) if snapshot.period else batch
        if not len(rows.time):
            continue
        settled = _settled(rows, join, snapshot)
        columns = [
            _shown(rows.ids).cast(pa.string()),
            model.take(rows.series),
            version.take(rows.series),
            pa.array(rows.time, _TIME, mask=np.full(len(rows.time), not join.timed)),
            pa.array(rows.label_time, _TIME, mask=~(rows.labelled & join.timed & join.labels_timed)),
            pa.array(rows.score, mask=np.isnan(rows.score)),
            _named(space.names, rows.predicted, ~rows.unanswered),
            _named(space.names, rows.truth, rows.labelled | settled),
            _outcomes(rows, settled, space),
            pa.array(rows.weight),
            *([pa.array(space.names).take(rows.predicted | 1)] if config.multilabel else []),
            *(values.take(rows.series) for values in segments),
        ]
        yield pa.record_batch(columns, schema)


def _series_columns(join: OfflineJoin, segments: int) -> list[pa.Array]:
    """The model, the version and each segment's value, by the series' number."""
    keys = [SeriesKey("", "")] * (max(join.series, default=0) + 1)
    for number, series in join.series.items():
        keys[number] = series.key
    rows = [(key.model, key.version, *(key.segment or [""] * segments)) for key in keys]
    return [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]


def _settled(rows: Joined, join: OfflineJoin, snapshot: Snapshot) -> Mask:
    """Those that count in the window `period`, or in `all` if there is none."""
    if snapshot.period and snapshot.history:
        due = rows.labelled | (rows.time < snapshot.history.scores.settled_before)
    else:
        due = rows.settled_at <= join.counted_until
    settled: Mask = due & (rows.truth != NO_TRUTH)
    return settled


def _outcomes(rows: Joined, settled: Mask, space: LabelSpace) -> pa.Array:
    if space.paired:
        return _named(("tn", "fn", "fp", "tp"), 2 * (rows.predicted & 1) + (rows.truth & 1), settled)
    correct = (rows.predicted == rows.truth) & (rows.truth != space.other)  # as accuracy counts them
    return _named(("wrong", "correct"), correct.astype(np.int64), settled)


def _named(names: Sequence[str], indexes: Ints, present: Mask) -> pa.Array:
    return pa.array(names, pa.string()).take(pa.array(indexes, mask=~present))


def _shown(ids: pa.Array) -> pa.Array:
    if not pc.starts_with(ids, "\0").true_count:
        return ids
    return pa.array(map(shown_id, ids.to_pylist()))
