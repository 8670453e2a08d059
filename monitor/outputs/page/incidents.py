"""Groups alerts into incidents, and gathers the outcomes before each, during it and now."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from monitor.engine.alerts.records import Alert, AlertsView, Cause
from monitor.engine.counts.history import Period
from monitor.engine.counts.store import ALL, SLOTS, Window
from monitor.engine.counts.tally import EMPTY
from monitor.engine.metrics.confusion import Counts, ratio
from monitor.engine.metrics.timeline import Column, Scope
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.events import Ints
from monitor.outputs.page import selection
from monitor.outputs.page.model import (
    AlertRow,
    BeforeAndDuring,
    IncidentPage,
    IncidentSummary,
    MatrixColumns,
    ScoredOutcomes,
    Slots,
    WindowPage,
)
from monitor.outputs.page.views import (
    CELLS,
    is_unsettled,
    model_pages,
    read_curves,
    read_timelines,
    silence_of,
    slots_with_maturity,
)
from monitor.outputs.report import build_report
from monitor.outputs.report.model import AlertRecord, Weights
from monitor.outputs.report.periods import even_step, step_starts
from monitor.outputs.status import Status
from monitor.units import FOREVER, HOUR, MINUTE, NEVER

MAX_VALUES = 8  # of each field
MAX_CLASSES = 8
_ENOUGH_BEFORE = 100  # a version with fewer predictions or outcomes is compared with the whole model
_ENOUGH_NOW = 100  # trials; "now" is the shortest recent time that has so many
_LEAST_LATEST = 5 * MINUTE  # how far back it may always reach for them
_TOGETHER = 5 * MINUTE  # alerts that began this close share a cause, whatever each was put down to
_MAX_CURVES = 8
_LEAST_CONTEXT = 15 * MINUTE
_FIGURES = {"precision", "recall", "f1", "positive_rate", "flag_rate"}
_COUNTED = CELLS | {"predictions": Column.PREDICTIONS, "flagged": Column.FLAGS}

Members = Mapping[int, tuple[str, dict[str, str]]]  # the version and segment of each of a model's series


def build_incident(status: Status, alert: Alert, record: AlertRecord) -> IncidentPage | None:
    """None where there is no history to draw on, or the config no longer has the alert's class."""
    snapshot, history = status.snapshot, status.snapshot.history
    if history is None or not _can_measure(snapshot, alert):
        return None
    before, during = _periods(snapshot, alert)

    members = _members(snapshot, alert.model)
    named = [alert.segment | finding.segment for finding in alert.segments]
    segments = [alert.segment, *named, *_single_values(members, alert)]
    scopes = [_scope(snapshot, members, alert, segment) for segment in segments]
    earlier, is_pooled = _rows_before(snapshot, before, alert, segments)
    whole, *changes = map(BeforeAndDuring, segments, earlier, _rows(snapshot, during, scopes))

    alone = _only(snapshot, during)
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


def group_alerts(alerts: Sequence[Alert], severities: Mapping[str, str]) -> list[list[Alert]]:
    """The alerts of each incident, in the order given. The first critical one to fire leads its group."""
    groups: list[list[Alert]] = []
    for alert in alerts:
        group = next((each for each in groups if any(_share_cause(alert, other) for other in each)), None)
        if group:
            group.append(alert)
        else:
            groups.append([alert])

    def precedence(alert: Alert) -> tuple[bool, int, str]:
        return severities.get(alert.rule) != "critical", alert.fired_at, alert.rule

    return [sorted(group, key=precedence) for group in groups]


def _share_cause(a: Alert, b: Alert) -> bool:
    if (a.model, a.version, a.class_name, a.segment) != (b.model, b.version, b.class_name, b.segment):
        return False
    if max(a.began_at, b.began_at) >= min(a.period[1], b.period[1]):
        return False
    same_cause = bool(set(a.causes) & set(b.causes) - {Cause.UNKNOWN})
    same_place = any(ours.segment == theirs.segment for ours in a.segments[:1] for theirs in b.segments[:1])
    return same_cause or same_place or abs(a.began_at - b.began_at) <= _TOGETHER


def summarize(snapshot: Snapshot, groups: Sequence[Sequence[Alert]]) -> list[IncidentSummary]:
    """Before and during are as `build_incident` gives them for each group's first alert."""
    summaries = [IncidentSummary([alert.id for alert in group]) for group in groups]
    advised: set[tuple[str, str, str]] = set()
    for group, summary in zip(groups, summaries, strict=True):
        lead = group[0]
        if not _can_measure(snapshot, lead):
            continue
        before, during = _periods(snapshot, lead)
        members = _members(snapshot, lead.model)
        scope = _scope(snapshot, members, lead, lead.segment)
        [summary.during] = _rows(snapshot, during, [scope])
        if lead.resolved_at is not None:
            continue
        [summary.before], _ = _rows_before(snapshot, before, lead, [lead.segment])
        if now := _now(snapshot, group, scope):
            (summary.now_since, stop), summary.now = now
            summary.now_until = stop if stop <= snapshot.watermark else None
        subject = lead.model, lead.version, lead.class_name
        if snapshot.config.label_space.paired and subject not in advised and len(advised) < _MAX_CURVES:
            advised.add(subject)
            summary.scored = _scored(snapshot, during, _scope(snapshot, members, lead, {}))
    return summaries


def _scored(snapshot: Snapshot, period: Period, scope: Scope) -> ScoredOutcomes | None:
    [curve] = read_curves(_only(snapshot, period), PERIOD, [scope])
    return ScoredOutcomes(_rows(snapshot, period, [scope])[0], curve) if curve else None


def _now(snapshot: Snapshot, group: Sequence[Alert], scope: Scope) -> tuple[Period, AlertRow] | None:
    """The newest outcomes that tell of the alerts' metrics; None while the incident has none."""
    lead, latest, metrics = group[0], snapshot.watermark, {alert.metric for alert in group}
    if (silence := silence_of(snapshot)) is None:
        # By each outcome's own time, as rules see it: new predictions may have only their quick labels.
        snapshot = replace(snapshot, history=snapshot.arrivals)
    elif early := metrics.intersection(silence.early_metrics):
        metrics = early
    else:
        latest = silence.settled_before - 1
        if latest < lead.onset:
            return None
    assert snapshot.history is not None
    earliest = max(lead.onset, latest - max(lead.fired_at - lead.onset, _LEAST_LATEST))
    reach = 0
    while True:
        start = max(earliest, latest - reach)
        period = snapshot.history.covered(start, latest + 1)
        [row] = _rows(snapshot, period, [scope])
        if start == earliest or all(_trials(row, metric) >= _ENOUGH_NOW for metric in metrics):
            return period, row
        reach = 2 * reach or MINUTE


def _trials(row: AlertRow, metric: str) -> float:
    return row.predictions if metric == "flag_rate" else Counts(row.tp, row.fp, row.fn, row.tn).trials(metric)


def _can_measure(snapshot: Snapshot, alert: Alert) -> bool:
    has_history = snapshot.history is not None and snapshot.watermark != NEVER
    return has_history and alert.class_name in snapshot.config.label_space.names


def _periods(snapshot: Snapshot, alert: Alert) -> tuple[Period, Period]:
    """Before and during."""
    assert snapshot.history is not None
    ends = (alert.ended_at, alert.resolved_at, FOREVER)
    during = snapshot.history.covered(alert.began_at, next(end for end in ends if end is not None))
    start, stop, silence = alert.before[0], min(alert.before[1], during.start), silence_of(snapshot)
    if silence and alert.metric not in silence.early_metrics and start < silence.settled_before:
        stop = min(stop, silence.settled_before)
    return snapshot.history.covered(start, stop), during


def _only(snapshot: Snapshot, period: Period) -> Snapshot:
    return replace(snapshot, windows={ALL: Window(EMPTY)}, alerts=AlertsView()).with_period(*period)


def _rows_before(
    snapshot: Snapshot, before: Period, alert: Alert, segments: Sequence[dict[str, str]]
) -> tuple[list[AlertRow], bool]:
    """Also whether they are of all the model's versions, as the alert's own had too little."""
    members = _members(snapshot, alert.model)
    own = [_scope(snapshot, members, alert, segment) for segment in segments]
    pooled = [_scope(snapshot, members, alert, segment, any_version=True) for segment in segments]
    rows = _rows(snapshot, before, own)
    if pooled != own and _size(rows[0]) < _ENOUGH_BEFORE:
        return _rows(snapshot, before, pooled), True
    return rows, False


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
    rows, silence = [], silence_of(snapshot)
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
            unsettled=bool(is_unsettled(snapshot, *period)),
        )
        if silence and row.unsettled:
            too_early = dict.fromkeys(_FIGURES.difference(silence.early_metrics))
            row = structs.replace(row, **too_early)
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
