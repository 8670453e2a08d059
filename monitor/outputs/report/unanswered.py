"""The share of each model's predictions that had no usable answer."""

from collections.abc import Iterator

from monitor.engine.counts.store import ALL
from monitor.engine.snapshot import PERIOD
from monitor.outputs.report.model import Unanswered, Warning
from monitor.outputs.status import Status


def unanswered_rows(status: Status, window: str) -> Iterator[Unanswered]:
    snapshot = status.snapshot
    made, unanswered = snapshot.predictions(window), snapshot.unanswered(window)
    for number, model, version in snapshot.models(made.keys() & snapshot.series.keys()):
        yield Unanswered(model, version, window, made[number], unanswered.get(number, 0))


def unanswered_warnings(status: Status) -> Iterator[Warning]:
    """For the model that has the most. The service forgets them with its longest window."""
    snapshot = status.snapshot
    window = PERIOD if snapshot.period else status.warning_window
    rows = (
        [row for row in unanswered_rows(status, window) if row.unanswered]
        if window in snapshot.windows
        else []
    )
    if not rows:
        return
    worst, space = max(rows, key=lambda row: row.unanswered), snapshot.config.label_space
    counted = "as flagging nothing" if space.other is None else f"as `{space.names[space.other]}`"
    yield Warning(
        "unanswered",
        f"{'' if window in (ALL, PERIOD) else f'In the last {window}, '}"
        f"{f'{worst.model} {worst.version}'.strip()} gave no usable answer to {worst.unanswered:,} of "
        f"{worst.predictions:,} cases ({worst.unanswered / worst.predictions:.1%}). They count {counted}. "
        "If they hold a class under a second name, set `aliases` (--alias)."
        + (" Other models have some too; see `unanswered` in the report." if len(rows) > 1 else ""),
    )
