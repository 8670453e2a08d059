"""Gathers an alert's own outcomes, and those of the normal time before it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from monitor.engine.alerts.records import Alert, AlertsView
from monitor.engine.counts.history import Period
from monitor.engine.counts.store import ALL, SLOTS, Window
from monitor.engine.counts.tally import EMPTY
from monitor.engine.metrics.confusion import Counts, ratio
from monitor.engine.metrics.timeline import Column, Scope
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.events import Ints
from monitor.outputs.page import selection
from monitor.outputs.page.model import (
    AlertNow,
    AlertRow,
    BeforeAndDuring,
    IncidentPage,
    MatrixColumns,
    Slots,
    WindowPage,
)
from monitor.outputs.page.views import CELLS, model_pages, read_timelines, slots_with_maturity
from monitor.outputs.report import build_report
from monitor.outputs.report.model import AlertRecord, Weights
from monitor.outputs.report.periods import even_step, step_starts
from monitor.outputs.status import Status
from monitor.units import FOREVER, HOUR, MINUTE, NEVER

MAX_VALUES = 8  # of each field
MAX_CLASSES = 8
_ENOUGH_BEFORE = 100  # a version with fewer predictions or outcomes is compared with the whole model
_LEAST_LATEST = 5 * MINUTE
_LEAST_CONTEXT = 15 * MINUTE
_COUNTED = CELLS | {"predictions": Column.PREDICTIONS, "flagged": Column.FLAGS}

Members = Mapping[int, tuple[str, dict[str, str]]]  # the version and segment of each of a model's series


def build_incident(status: Status, alert: Alert, record: AlertRecord) -> IncidentPage | None:
    """None where there is no history to draw on, or the config no longer has the alert's class."""
    snapshot, history = status.snapshot, status.snapshot.history
    if (
        history is None
        or snapshot.watermark == NEVER
        or alert.class_name not in snapshot.config.label_space.names
    ):
        return None
    ends = (alert.ended_at, alert.resolved_at, FOREVER)
    during = history.covered(alert.began_at, next(end for end in ends if end is not None))
    before = history.covered(alert.before[0], min(alert.before[1], during.start))

    members = _members(snapshot, alert.model)
    named = [alert.segment | finding.segment for finding in alert.segments]
    segments = [alert.segment, *named, *_single_values(members, alert)]
    scopes = [_scope(snapshot, members, alert, segment) for segment in segments]
    earlier = _rows(snapshot, before, scopes)
    pooled = [_scope(snapshot, members, alert, segment, any_version=True) for segment in segments]
    is_pooled = pooled != scopes and _size(earlier[0]) < _ENOUGH_BEFORE
    if is_pooled:
        earlier = _rows(snapshot, before, pooled)
    whole, *changes = map(BeforeAndDuring, segments, earlier, _rows(snapshot, during, scopes))

    alone = replace(snapshot, windows={ALL: Window(EMPTY)}, alerts=AlertsView())
    alone = alone.with_period(*during)
    report, key = build_report(replace(status, snapshot=alone), curves=False), (alert.model, alert.version)
    classes = selection.shown_classes(alone, report, [key], [record], MAX_CLASSES)
    [model] = model_pages(alone, report, classes, timelines=False)
    model.views = {PERIOD: model.views[PERIOD]}

    margin = max(during.stop - during.start, _LEAST_CONTEXT)
    context = history.covered(during.start - margin, during.stop + margin // 2)
    step = history.step_for(context, even_step(context, SLOTS))
    slots = step_starts(context, step)
    return IncidentPage(
        alert=record,
        window=WindowPage(PERIOD, during, Slots()),
        model=model,
        before=before,
        before_is_pooled=is_pooled,
        whole=whole,
        segments=changes[: len(named)],
        breakdowns=_most_changed(changes[len(named) :], alert),
        slots=slots_with_maturity(snapshot, slots, context.stop),
        timeline=_timelines(snapshot, context, step, slots, scopes[:1])[0],
    )


def latest_rows(snapshot: Snapshot, firing: Sequence[Alert]) -> dict[str, AlertNow]:
    """Each alert's outcomes, as its rule sees them, over as long a time as it took to fire, up to now."""
    snapshot = replace(snapshot, history=snapshot.arrivals)
    history, found = snapshot.history, {}
    if history is None or snapshot.watermark == NEVER:
        return {}
    by_period = defaultdict(list)
    for alert in firing:
        start = max(alert.onset, snapshot.watermark - max(alert.fired_at - alert.onset, _LEAST_LATEST))
        if alert.class_name in snapshot.config.label_space.names:
            by_period[history.covered(start, FOREVER)].append(alert)
    for period, alerts in by_period.items():
        scopes = [_scope(snapshot, _members(snapshot, each.model), each, each.segment) for each in alerts]
        for alert, row in zip(alerts, _rows(snapshot, period, scopes), strict=True):
            found[alert.id] = AlertNow(period.start, row)
    return found


def _members(snapshot: Snapshot, model: str) -> Members:
    return {
        number: (series.key.version, dict(zip(snapshot.config.segments, series.key.segment, strict=False)))
        for number, series in {**snapshot.retired, **snapshot.series}.items()
        if series.key.model == model
    }


def _single_values(members: Members, alert: Alert) -> list[dict[str, str]]:
    """Each value of each field that the rule leaves open, within the rule's own segment."""
    pairs = {
        pair
        for version, values in members.values()
        if version == alert.version and alert.segment.items() <= values.items()
        for pair in values.items()
    }
    return [alert.segment | {field: value} for field, value in sorted(pairs) if field not in alert.segment]


def _scope(
    snapshot: Snapshot, members: Members, alert: Alert, segment: dict[str, str], *, any_version: bool = False
) -> Scope:
    numbers = tuple(
        number
        for number, (version, values) in members.items()
        if (any_version or version == alert.version)
        and (segment.items() <= values.items() if segment else not values)
    )
    # A scope cannot be empty, and series 0 has no outcomes or predictions.
    return Scope(numbers or (0,), snapshot.config.label_space.names.index(alert.class_name))


def _timelines(
    snapshot: Snapshot, period: Period, step: int, starts: Ints, scopes: Sequence[Scope]
) -> list[MatrixColumns]:
    assert snapshot.history is not None
    query = partial(snapshot.history.counts.query, *period, step)
    return read_timelines(snapshot, scopes, query, starts, _COUNTED)


def _rows(snapshot: Snapshot, period: Period, scopes: Sequence[Scope]) -> list[AlertRow]:
    rows = []
    for whole in _timelines(snapshot, period, HOUR, np.array([period.start]), scopes):
        counts = {name: count for name, [count] in whole.counts.items()}
        sums = Counts._make((whole.sums or whole.counts)[cell][0] for cell in CELLS)
        row = AlertRow(
            **counts,
            precision=sums.precision,
            recall=sums.recall,
            f1=sums.f1,
            positive_rate=ratio(sums.tp + sums.fn, sum(sums)),
            flag_rate=ratio(counts["flagged"], counts["predictions"]),
            weighted=Weights(*sums) if whole.sums else None,
        )
        rows.append(row)
    return rows


def _size(row: AlertRow) -> int:
    return max(row.tp + row.fp + row.fn + row.tn, row.predictions)


def _most_changed(changes: Sequence[BeforeAndDuring], alert: Alert) -> list[BeforeAndDuring]:
    """For each field, the values that lost the most against their own metric before."""

    def successes_and_trials(row: AlertRow) -> tuple[float, float]:
        if alert.metric == "flag_rate":
            return row.flagged, row.predictions
        sums = Counts._make(getattr(row.weighted or row, cell) for cell in CELLS)
        return sums.tp, sums.trials(alert.metric)

    def loss(change: BeforeAndDuring) -> float:
        usual = ratio(*successes_and_trials(change.before))
        if usual is None:
            usual = alert.baseline or alert.floor
        successes, trials = successes_and_trials(change.during)
        return alert.direction * (successes - usual * trials)

    by_field = defaultdict(list)
    for change in changes:
        if _size(change.before) or _size(change.during):
            by_field[next(reversed(change.segment))].append(change)
    return [
        each for group in by_field.values() for each in sorted(group, key=loss, reverse=True)[:MAX_VALUES]
    ]
