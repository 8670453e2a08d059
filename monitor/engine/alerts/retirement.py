"""Finds the firing alerts whose version, model or segment has stopped predicting."""

from collections.abc import Iterator, Mapping

import numpy as np

from monitor.engine.alerts.baseline import LOOK_BACKS, WEEK
from monitor.engine.alerts.records import Alert, Resolution
from monitor.engine.alerts.targets import RuleTarget, Slots
from monitor.engine.counts.history import History
from monitor.engine.counts.series import Series, latest_by_model
from monitor.engine.metrics.timeline import Column, Scope, read_columns
from monitor.events import Floats, Ints
from monitor.units import DAY, HOUR, MINUTE, NEVER, round_down

_MIN_ABSENCE = 15 * MINUTE
_MISSED_PREDICTIONS = 20  # so that a canary with little traffic does not look replaced


def retirements(
    history: History, series: Mapping[int, Series], firing: Mapping[RuleTarget, Alert], ends: Ints
) -> Iterator[tuple[RuleTarget, Alert]]:
    """A version has retired when it stops while another carries on; a model or segment, after a week.

    `history` has each outcome at its own time, and `ends` are the whole minutes at which to look.
    """
    slots = Slots.between(int(ends[0] - LOOK_BACKS[-1]), int(ends[0]) - 4 * HOUR, int(ends[-1]))
    scopes = []
    for target, alert in firing.items():
        versions = tuple(n for n, s in series.items() if s.key.model == alert.model and not s.key.segment)
        scopes += [Scope((target.total.parent,), 0), Scope(versions, 0), Scope(target.scope.series, 0)]
    counts = read_columns(history, scopes, slots.spans, slots.starts)
    made, settled = counts[:, Column.PREDICTIONS], counts[:, Column.TP : len(Column)].sum(axis=1)
    rows = slots.stops.searchsorted(ends)
    predicted_until, settled_until = (
        np.maximum.accumulate(np.where(each > 0, slots.stops[:, None], slots.first))[rows]
        for each in (made, settled)
    )
    latest, places = latest_by_model(series), np.arange(len(scopes)).reshape(-1, 3)
    for (target, alert), (own, model, segment) in zip(firing.items(), places, strict=True):
        patience = _patience(slots, made[:, own])[rows]
        absent_from = predicted_until[:, own] + patience
        # Where labels take longer than a version lives, it fires after it was replaced. It then stands until
        # its successor's outcomes have taken over too.
        taken_over = settled_until[:, model] > settled_until[:, own] + patience
        replaced = (predicted_until[:, model] > absent_from) & ((alert.fired_at < absent_from) | taken_over)
        others = max((seen for name, seen in latest.items() if name != alert.model), default=NEVER)
        others_until = np.minimum(round_down(others, MINUTE), ends)
        stopped = others_until > predicted_until[:, own] + np.maximum(patience, WEEK)
        stopped |= predicted_until[:, own] > np.maximum(predicted_until, settled_until)[:, segment] + WEEK
        retired = (replaced | stopped) & (ends >= alert.fired_at + _MIN_ABSENCE)  # a page takes time to send
        if retired.any():
            yield target, alert.resolved(int(ends[retired][0]), Resolution.RETIRED)


def _patience(slots: Slots, predictions: Floats) -> Floats:
    """By slot: how long a pause must be, given the pace and the pauses so far, to mean more than usual."""
    active = predictions > 0
    first = slots.starts[active.argmax()]
    until = np.maximum.accumulate(np.where(active, slots.stops, first))
    usual_gap = (until - first) / np.maximum(predictions.cumsum(), 1)
    longest_pause = np.maximum.accumulate(np.where(active, slots.starts - np.append(first, until[:-1]), 0))
    patience: Floats = np.maximum(_MISSED_PREDICTIONS * usual_gap, 2 * np.minimum(longest_pause, DAY))
    return np.maximum(patience, _MIN_ABSENCE)
