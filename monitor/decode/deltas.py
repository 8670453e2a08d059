"""Reads the deltas topic, to which another system publishes the join's results."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec
import numpy as np

from monitor.config import TaskConfig
from monitor.decode.categories import tidy_name
from monitor.decode.intake import Intake
from monitor.decode.values import MAX_NAME_LENGTH
from monitor.errors import MonitorError
from monitor.events import MAX_WEIGHT, Published, Reason, Records, SeriesKey, Stream
from monitor.units import EARLIEST_TIME, MAX_AHEAD, NEVER

VERSION = 1
KINDS = ("outcome", "unlabelled", "labelled", "duplicate", "unmatched_label")  # in the engine's order
_Time = Annotated[int, msgspec.Meta(ge=EARLIEST_TIME, lt=1 << 45)]
_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]


class _Versioned(msgspec.Struct, gc=False):
    v: int


class _Delta(_Versioned):
    kind: Literal[
        "outcome",
        "unlabelled",
        "labelled",
        "duplicate",
        "unmatched_label",
        "read",
        "rejected",
        "progress",
        "behind",
    ]
    time: _Time
    count: Annotated[int, msgspec.Meta(gt=-(1 << 40), lt=1 << 40)] | None = None
    model: _Name | None = None
    version: _Name | None = None
    segment: tuple[_Name, ...] | None = None
    predicted: int | None = None
    actual: int | None = None
    score: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    stream: Stream | None = None
    reason: Reason | None = None
    predicted_at: _Time | None = None
    age: Annotated[int, msgspec.Meta(ge=0, lt=1 << 45)] | None = None
    implied: bool | None = None
    unanswered: bool | None = None
    weight: Annotated[float, msgspec.Meta(ge=0, le=MAX_WEIGHT**2)] | None = None


_NEEDED = {
    "outcome": ("count", "predicted", "actual"),
    "unlabelled": ("count", "predicted"),
    "labelled": ("count", "predicted"),
    "duplicate": ("count",),
    "unmatched_label": ("count",),
    "read": ("count", "stream"),
    "rejected": ("count", "stream", "reason"),
    "progress": (),
    "behind": (),
}
_decode = msgspec.json.Decoder(_Delta).decode


class DeltaDecoder:
    """Turns one partition's records of the deltas topic into changes to counts.

    A bad record is rejected in the `Intake`. Only one in a newer format raises, with `MonitorError`.
    """

    def __init__(self, config: TaskConfig, intake: Intake) -> None:
        self._config, self._intake = config, intake

    def decode_records(self, records: Records, *, now: int) -> Published:
        counted = []
        marks: dict[str, list[int]] = {"progress": [], "behind": []}
        seen: dict[Stream, list[int]] = {}
        for offset, value in zip(records.offsets, records.values, strict=True):
            try:
                delta = self._checked(value or b"", now)
            except (ValueError, RecursionError) as error:
                self._intake.read[Stream.PREDICTIONS] += 1
                self._intake.reject(
                    Stream.PREDICTIONS, Reason.MALFORMED, 1, records.partition.describe(offset), str(error)
                )
                continue
            if delta.kind in KINDS:
                counted.append(delta)
            elif delta.kind in marks:
                marks[delta.kind].append(delta.time)
            elif delta.stream and delta.count:
                self._intake.read[delta.stream] += delta.count
                if delta.kind == "read":
                    seen.setdefault(delta.stream, []).append(delta.time)
                elif delta.reason:
                    place = records.partition.describe(offset)
                    cause, times = "as the job reports", np.array([delta.time], np.int64)
                    self._intake.reject(delta.stream, delta.reason, delta.count, place, cause, times)
        return self._columns(counted, seen, marks)

    def _checked(self, value: bytes, now: int) -> _Delta:
        try:
            delta = _decode(value)
        except msgspec.ValidationError:
            _require_known(msgspec.json.decode(value, type=_Versioned).v)
            raise
        _require_known(delta.v)
        missing = [name for name in _NEEDED[delta.kind] if getattr(delta, name) is None]
        if missing:
            raise ValueError(f"a record of kind {delta.kind} needs `{missing[0]}`")
        space = self._config.label_space
        classes = range(len(space.names if self._config.unknown_classes == "count" else space.listed))
        if (delta.predicted or 0) not in classes or (delta.actual or 0) not in classes:
            raise ValueError(f"a class must be a number from 0 to {classes[-1]}")
        if delta.kind in KINDS[:-1] and len(delta.segment or ()) != len(self._config.segments):
            raise ValueError("`segment` must have one value for each of the config's `segments`")
        if delta.time > now + MAX_AHEAD + self._config.join.wait * (delta.kind == "outcome"):
            raise ValueError("`time` is in the future")
        if delta.predicted_at is not None and delta.predicted_at > now + MAX_AHEAD:
            raise ValueError("`predicted_at` is in the future")
        if delta.age is not None and delta.actual is None:
            raise ValueError("a record with an `age` needs `actual`")
        if (delta.count or 0) < 0 and delta.kind not in KINDS:
            raise ValueError(f"a record of kind {delta.kind} cannot take counts back")
        return delta

    def _columns(
        self, deltas: list[_Delta], seen: dict[Stream, list[int]], marks: dict[str, list[int]]
    ) -> Published:
        numbers: dict[SeriesKey, int] = {}

        def series(delta: _Delta) -> int:
            if delta.kind == "unmatched_label":
                return -1
            key = _series_key(self._config.name, delta.model or "", delta.version or "", delta.segment or ())
            return numbers.setdefault(key, len(numbers))

        rows = [
            (KINDS.index(d.kind), d.time, d.count, d.predicted or 0, d.actual or 0, series(d)) for d in deltas
        ]
        kind, time, count, predicted, actual, numbered = np.array(rows, np.int64).reshape(-1, 6).T
        return Published(
            kind,
            time,
            count,
            predicted,
            actual,
            score=np.array([d.score for d in deltas], np.float64),
            series=numbered,
            predicted_at=np.array(
                [NEVER if d.predicted_at is None else d.predicted_at for d in deltas], np.int64
            ),
            age=np.array([NEVER if d.age is None else d.age for d in deltas], np.int64),
            implied=np.array([d.implied for d in deltas], np.bool_),
            unanswered=np.array([d.unanswered for d in deltas], np.bool_),
            weight=np.array([1 if d.weight is None else d.weight for d in deltas], np.float64),
            series_keys=list(numbers),
            event_times={stream: np.array(found, np.int64) for stream, found in seen.items()},
            **marks,
        )


@lru_cache(maxsize=4096)
def _series_key(task_name: str, model: str, version: str, segment: tuple[str, ...]) -> SeriesKey:
    return SeriesKey(tidy_name(model) or task_name, tidy_name(version), tuple(map(tidy_name, segment)))


def _require_known(version: int) -> None:
    """Skipping what a newer job publishes would look like silence, and lose it for good."""
    if version > VERSION:
        raise MonitorError(
            f"the deltas topic holds format {version}, and this release reads {VERSION}; upgrade it"
        )
