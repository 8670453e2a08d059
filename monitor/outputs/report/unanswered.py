"""The share of each model's predictions that had no usable answer."""

from collections.abc import Iterator

from monitor.engine.snapshot import PERIOD
from monitor.outputs.report.model import Unanswered, Warning
from monitor.outputs.status import Status
from monitor.outputs.wording import model_text, window_lead


def unanswered_rows(status: Status, window: str) -> Iterator[Unanswered]:
    snapshot = status.snapshot
    made, unanswered = snapshot.predictions(window), snapshot.unanswered(window)
    for number, model, version in snapshot.models(made.keys() & snapshot.series.keys()):
        yield Unanswered(model, version, window, made[number], unanswered.get(number, 0))


def unanswered_warnings(status: Status) -> Iterator[Warning]:
    """For the model that has the most. The service forgets them with its longest window."""
    snapshot = status.snapshot
    window = PERIOD if snapshot.period else status.warning_window
    if window not in snapshot.windows:
        return
    rows = [row for row in unanswered_rows(status, window) if row.unanswered]
    if not rows:
        return
    worst, space = max(rows, key=lambda row: row.unanswered), snapshot.config.label_space
    counted = "They count as flagging nothing."
    if space.other is not None:
        counted = f"They name none of `classes`, and count as `{space.names[space.other]}`."
    yield Warning(
        "unanswered",
        f"{window_lead(window)}{model_text(worst.model, worst.version)} gave no usable answer to "
        f"{worst.unanswered:,} of {worst.predictions:,} cases ({worst.unanswered / worst.predictions:.1%}). "
        f"{counted} If they hold a class under a second name, set `aliases` (--alias)."
        + (" Other models have some too; see `unanswered` in the report." if len(rows) > 1 else ""),
    )
