"""The one precision and recall that stand for a task in a list of many: those that its page opens on."""

from typing import NamedTuple

from monitor.outputs.page.selection import firing_first, opening
from monitor.outputs.report.model import Report
from monitor.outputs.status import Status


class Headline(NamedTuple):
    model: str
    version: str
    window: str
    class_: str | None  # None for the macro average over classes
    precision: float | None
    recall: float | None
    estimated: bool = False


def headline(status: Status, report: Report) -> Headline | None:
    """Of the model and class that fire, else of the best model. None before the first prediction."""
    start = opening(status, report, firing_first(status.snapshot, report))
    if start is None:
        return None
    scope, space = (*start.model, start.window), status.snapshot.config.label_space
    class_ = space.names[space.reported[0]] if space.binary else start.class_name
    if class_ is None:
        for mean in report.averages:
            if (mean.model, mean.version, mean.window, mean.average) == (*scope, "macro"):
                return Headline(*scope, None, mean.precision, mean.recall)
    for guess in report.estimates:
        misleads = guess.reason and guess.precision is not None and guess.recall is not None
        if misleads and (guess.model, guess.version, guess.window, guess.class_) == (*scope, class_):
            return Headline(*scope, class_, guess.precision, guess.recall, estimated=True)
    for row in report.series:
        if not row.segment and (row.model, row.version, row.window, row.class_) == (*scope, class_):
            return Headline(*scope, class_, row.precision, row.recall)
    return Headline(*scope, class_, None, None)
