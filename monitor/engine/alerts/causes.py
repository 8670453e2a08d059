"""Likely causes of a fall, from what else clearly moved with it."""

import math
from collections.abc import Iterator
from enum import StrEnum

from monitor.engine.metrics.timeline import Column
from monitor.events import Floats


class Cause(StrEnum):
    NEW_VERSION = "new_version"
    MIX = "mix"
    FLAGS_MORE = "flags_more"
    FLAGS_LESS = "flags_less"
    POSITIVES_UP = "positives_up"
    POSITIVES_DOWN = "positives_down"
    NEGATIVES_UP = "negatives_up"
    COVERAGE_UP = "coverage_up"
    COVERAGE_DOWN = "coverage_down"
    UNKNOWN = "unknown"


CAUSE_TEXT = {
    Cause.NEW_VERSION: "a new version began",
    Cause.MIX: "each segment held its figure, and traffic moved to the weaker ones",
    Cause.FLAGS_MORE: "the model flags more than before",
    Cause.FLAGS_LESS: "the model flags less than before",
    Cause.POSITIVES_UP: "the share of true positives in the traffic rose",
    Cause.POSITIVES_DOWN: "the share of true positives in the traffic fell",
    Cause.NEGATIVES_UP: "more negative cases came, and no fewer positive ones",
    Cause.COVERAGE_UP: "label coverage rose",
    Cause.COVERAGE_DOWN: "label coverage fell",
    Cause.UNKNOWN: "nothing else is known to have moved",
}

OUTCOMES = [Column.TP, Column.FP, Column.FN, Column.TN]
_FLAGGED, _POSITIVE = [Column.TP, Column.FP], [Column.TP, Column.FN]
_LEVEL = 3.0  # standard deviations


def shifts(before: Floats, during: Floats, minutes: tuple[int, int]) -> Iterator[Cause]:
    """From the counts by `Column` in two periods, and the lengths of those."""

    def moved(part: list[Column], whole: list[Column], by: float) -> int:
        return _moved(before[part].sum(), before[whole].sum(), during[part].sum(), during[whole].sum(), by)

    def pace_moved(part: list[Column]) -> int:
        return _moved(before[part].sum(), minutes[0], during[part].sum(), minutes[1], 0.1, of_whole=False)

    if flags := moved(_FLAGGED, OUTCOMES, 0.05):
        yield Cause.FLAGS_MORE if flags > 0 else Cause.FLAGS_LESS
    # Their share also moves when only the negatives do, so their number must have moved too.
    positives = moved(_POSITIVE, OUTCOMES, 0.1)
    if positives and pace_moved(_POSITIVE) == positives:
        yield Cause.POSITIVES_UP if positives > 0 else Cause.POSITIVES_DOWN
    elif positives < 0 and pace_moved([Column.FP, Column.TN]) > 0:
        yield Cause.NEGATIVES_UP
    made = [each[Column.PREDICTIONS] for each in (before, during)]
    if coverage := _moved(
        before[OUTCOMES].sum(), made[0], during[OUTCOMES].sum(), made[1], 0.2, of_whole=False
    ):
        yield Cause.COVERAGE_UP if coverage > 0 else Cause.COVERAGE_DOWN


def _moved(
    part_before: float, whole_before: float, part: float, whole: float, by: float, *, of_whole: bool = True
) -> int:
    """+1 or -1 if a share, or else a rate, clearly moved by at least this fraction of itself; or 0."""
    if min(whole, whole_before) <= 0:
        return 0
    now, before = part / whole, part_before / whole_before
    pooled = (part + part_before) / (whole + whole_before)
    noise = math.sqrt(pooled * (1 - pooled * of_whole) * (1 / whole + 1 / whole_before))
    return (1 if now > before else -1) if abs(now - before) > max(_LEVEL * noise, by * before) else 0
