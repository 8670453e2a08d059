"""Marks the figures that rejected rows, or rows of unlisted classes, could move beyond their bounds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType

from monitor.config.classes import LabelSpace
from monitor.engine.counts import keys
from monitor.engine.counts.history import Rollups
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL, LossCause
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.confusion import Cells, ClassMatrices, ConfusionMatrix, Counts, ratio
from monitor.engine.snapshot import PERIOD
from monitor.events import Reason, Stream
from monitor.outputs.report.model import Doubt
from monitor.outputs.status import Status
from monitor.units import MINUTE, round_down, round_up

Bounds = Mapping[str, tuple[float, float]]

UNLISTED = "unlisted_classes"
_LEAST_CHANGE = 0.001  # a smaller one would not show in three decimals
_ANY_WEIGHT = 1e15
_CLASSES = "`classes`, or `positive` and `negative`"
_SETTINGS = {
    Reason.MALFORMED: "how the records are written",
    Reason.TOO_LARGE: "the size of the records",
    Reason.BAD_ID: "`fields.id`",
    Reason.BAD_TIME: "`fields.time` and `date_order`",
    Reason.BAD_PREDICTION: f"`fields.prediction`, and {_CLASSES}",
    Reason.BAD_SCORE: "`fields.score`",
    Reason.BAD_LABEL: f"`fields.label`, and {_CLASSES}",
    Reason.BAD_WEIGHT: "`fields.weight`",
    Reason.BAD_SERIES: "`fields.model`, `fields.version` and `segments`",
    Reason.FUTURE: "`fields.time` and the producer's clock",
    Reason.LATE: "`join.grace`",
}


def rejected_in(status: Status, window: str) -> Counter[LossCause]:
    """The rejected events that might have been outcomes of the window."""
    snapshot, join = status.snapshot, status.snapshot.config.join
    if window == ALL and status.pipeline is None:  # which includes those that nothing dates
        return Counter({cause: count for cause, count in status.reading.rejected.items() if count})
    found: Counter[LossCause] = Counter()
    if not snapshot.losses or not snapshot.losses.causes:
        return found
    start, stop = snapshot.span_of(window)
    if window != PERIOD:
        start -= join.wait * (join.settle == "after_wait")
        stop += join.grace  # the watermark is that far behind what has been read
    rollups = Rollups(snapshot.losses.minutes, snapshot.losses.hours)
    lost = Tally.sum(rollups.query(round_down(start, MINUTE), round_up(stop, MINUTE))).only(Kind.LOST)
    for number, count in zip(keys.truth(lost.keys).tolist(), lost.counts.tolist(), strict=True):
        if snapshot.losses.causes[number][1] in _SETTINGS:  # a gap has a warning of its own
            found[snapshot.losses.causes[number]] += count
    return found


class Unknown(NamedTuple):
    """The weight of one class's rows whose right place in its matrix is not known."""

    rejected: float = 0
    unlisted: float = 0  # on both sides
    fp: float = 0  # among its false positives, those whose true class is unlisted
    fn: float = 0

    def extremes(self, sums: Counts, metric: str) -> tuple[float, float]:
        """If all of them were mistakes, and if all were hits."""
        absent = self.rejected + self.unlisted
        hits, misses = sums.successes_and_failures(metric)
        mended = self.fp * (metric != "recall") + self.fn * (metric != "precision")
        low = ratio(hits, hits + misses + absent) or 0
        high = 1 - (ratio(misses - mended, hits + misses - mended + absent + self.fp + self.fn) or 0)
        return (2 * low / (1 + low), 2 * high / (1 + high)) if metric == "f1" else (low, high)


class Doubts:
    """For one series in one window. A rejected row could be anyone's, so any series may lack them all."""

    def __init__(self, rejected: Counter[LossCause], cells: Cells, space: LabelSpace) -> None:
        self._multilabel, self._rejected = space.multilabel, rejected
        by_stream = (sum(n for (side, _), n in rejected.items() if side == stream) for stream in Stream)
        typical = ratio(float(cells.weight.sum()), int(cells.outcomes.sum())) or 1
        self._lost = max(by_stream) * typical  # one row may be rejected on both sides
        if any(reason == Reason.BAD_WEIGHT for _, reason in rejected):
            self._lost = _ANY_WEIGHT * typical

        said, true = cells.predicted == space.other, cells.truth == space.other
        self._both = float(cells.weight[said & true].sum())
        self._fp, self._fn = (
            dict(zip(classes[rows].tolist(), cells.weight[rows].tolist(), strict=True))
            for classes, rows in ((cells.predicted, true & ~said), (cells.truth, said & ~true))
        )
        self._unlisted = ""
        if (said | true).any():
            shares = (cells.outcomes[side].sum() / cells.outcomes.sum() for side in (said, true))
            self._unlisted = _describe_unlisted(space.names[space.other or 0], *shares)
        self._left_out = _describe_rejected(rejected) if rejected else ""

    def of_class(self, index: int, matrix: ConfusionMatrix, bounds: Bounds) -> Doubt | UnsetType:
        unknown = self._unknown(index)
        return self._doubt(_beyond(unknown, matrix.sums, bounds), unknown)

    def of_model(
        self, classes: ClassMatrices, indexes: Sequence[int], f1: float, f1_bounds: tuple[float, float]
    ) -> Doubt | UnsetType:
        """For the averages and the ranking: by all the classes pooled, and by macro F1."""
        if not indexes or not (self._lost or self._unlisted):
            return UNSET
        share = 1 if self._multilabel else 1 / len(indexes)
        unknowns = [self._unknown(index, share) for index in indexes]
        matrices = [classes[index] for index in indexes]
        pooled = ConfusionMatrix(
            *(Counts(*map(sum, zip(*layer, strict=True))) for layer in zip(*matrices, strict=True))
        )
        unknown = Unknown(*map(sum, zip(*unknowns, strict=True)))
        bounds = {
            metric: found for metric in ("precision", "recall", "f1") if (found := pooled.bounds(metric))
        }
        figures = _beyond(unknown, pooled.sums, bounds)
        extremes = [each.extremes(matrix.sums, "f1") for each, matrix in zip(unknowns, matrices, strict=True)]
        if "f1" not in figures and _passes(np.mean(extremes, axis=0).tolist(), f1, f1_bounds):
            figures.append("f1")
        return self._doubt(figures, unknown)

    def _unknown(self, index: int, share: float = 1) -> Unknown:
        return Unknown(self._lost * share, self._both * share, self._fp.get(index, 0), self._fn.get(index, 0))

    def _doubt(self, figures: list[str], unknown: Unknown) -> Doubt | UnsetType:
        if not figures:
            return UNSET
        causes, reasons = sorted({str(reason) for _, reason in self._rejected}), [self._left_out]
        if unknown.unlisted or unknown.fp or unknown.fn:
            causes, reasons = [*causes, UNLISTED], [*reasons, self._unlisted]
        return Doubt(figures, causes, " ".join(reasons).strip())


def _beyond(unknown: Unknown, sums: Counts, bounds: Bounds) -> list[str]:
    if not any(unknown):
        return []
    return [
        metric
        for metric, ends in bounds.items()
        if _passes(unknown.extremes(sums, metric), getattr(sums, metric), ends)
    ]


def _passes(extremes: Iterable[float], value: float, bounds: tuple[float, float]) -> bool:
    low, high = extremes
    return low < min(bounds[0], value - _LEAST_CHANGE) or high > max(bounds[1], value + _LEAST_CHANGE)


def _describe_rejected(rejected: Counter[LossCause]) -> str:
    parts = (
        f"{count:,} {stream[:-1] if count == 1 else stream} as `{reason}` (check {_SETTINGS[Reason(reason)]})"
        for (stream, reason), count in sorted(rejected.items(), key=lambda item: (-item[1], item[0]))
    )
    return f"Rejected, and so left out: {'; '.join(parts)}."


def _describe_unlisted(name: str, predictions: float, labels: float) -> str:
    sides = {"predictions": predictions, "labels": labels}
    shares = " and ".join(f"{100 * share:.3g}% of the {side}" for side, share in sides.items() if share)
    advice = "Add them there, or give a class a second name with `aliases` (--alias)."
    if labels:
        advice += " If a label means unlabelled, list it in `ignore_labels` (--ignore-label)."
    return f"{shares} count as `{name}`, since they name none of `classes`. {advice}"
