"""Tells a version that was replaced from one that is only quiet. Times are minutes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from monitor.engine.alerts.evaluation import resolved
from monitor.engine.alerts.expectation import DAY, HOUR, LOOK_BACKS, WEEK
from monitor.engine.alerts.observations import Slots
from monitor.engine.alerts.records import Alert, Resolution
from monitor.engine.alerts.targets import Target
from monitor.engine.counts.history import History
from monitor.engine.counts.series import Series, latest_by_model
from monitor.engine.metrics.timeline import Column, Scope
from monitor.events import Floats, Ints
from monitor.units import MINUTE, NEVER

MIN_ABSENCE = 15
_MISSED_PREDICTIONS = 20  # so that a canary with little traffic does not look replaced


def retirements(
    history: History, series: Mapping[int, Series], firing: Sequence[tuple[Target, Alert]], ends: Ints
) -> Iterator[Alert | None]:
    """A version has retired when it stops while another carries on; a model or segment, after a week."""
    slots = Slots.between(int(ends[0] - LOOK_BACKS[-1]), int(ends[0]) - 4 * HOUR, int(ends[-1]))
    scopes = [
        Scope(numbers, 0)
        for target, _ in firing
        for numbers in ((target.total.parent,), _versions(series, target.subject.model), target.scope.series)
    ]
    counts, places = slots.read(history, scopes)
    made, settled = counts[:, Column.PREDICTIONS], counts[:, Column.TP : len(Column)].sum(axis=1)
    rows = slots.stops.searchsorted(ends)
    predicted_until, settled_until = (
        np.maximum.accumulate(np.where(each > 0, slots.stops[:, None], slots.first))[rows]
        for each in (made, settled)
    )
    latest = latest_by_model(series)
    for (_, alert), (own, model, segment) in zip(firing, places.reshape(-1, 3), strict=True):
        patience, fired = _patience(slots, made[:, own])[rows], alert.fired_at / MINUTE
        absent_from = predicted_until[:, own] + patience
        # Where labels take longer than a version lives, it fires after it was replaced. It then stands until
        # its successor's outcomes have taken over too.
        taken_over = (fired < absent_from) | (settled_until[:, model] > settled_until[:, own] + patience)
        replaced = (predicted_until[:, model] > absent_from) & taken_over
        others = max((seen for name, seen in latest.items() if name != alert.model), default=NEVER)
        stopped = np.minimum(others // MINUTE, ends) > predicted_until[:, own] + np.maximum(patience, WEEK)
        stopped |= predicted_until[:, own] > np.maximum(predicted_until, settled_until)[:, segment] + WEEK
        at = np.flatnonzero(
            (replaced | stopped) & (ends >= fired + MIN_ABSENCE)
        )  # a page needs time to be sent
        yield resolved(alert, int(ends[at[0]]) * MINUTE, Resolution.RETIRED) if len(at) else None


def _versions(series: Mapping[int, Series], model: str) -> tuple[int, ...]:
    return tuple(
        number for number, entry in series.items() if entry.key.model == model and not entry.key.segment
    )


def _patience(slots: Slots, predictions: Floats) -> Floats:
    """By slot: how long a pause must be, given the pace and the pauses so far, to mean more than usual."""
    active = predictions > 0
    first = slots.starts[active.argmax()]
    until = np.maximum.accumulate(np.where(active, slots.stops, first))
    usual_gap = (until - first) / np.maximum(predictions.cumsum(), 1)
    longest_pause = np.maximum.accumulate(np.where(active, slots.starts - np.append(first, until[:-1]), 0))
    patience: Floats = np.maximum(_MISSED_PREDICTIONS * usual_gap, 2 * np.minimum(longest_pause, DAY))
    return np.maximum(patience, MIN_ABSENCE)
