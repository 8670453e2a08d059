"""Chooses what the page holds, which bounds its size, and what it opens on."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from monitor.engine.counts.store import ALL
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.outputs.page.model import Focus, ModelKey, Opening
from monitor.outputs.report.model import AlertRecord, Report
from monitor.outputs.status import Status
from monitor.units import SECOND

MAX_RANKS = 100
MAX_LISTED = 500  # the models that a live page offers
_LEADING_RANKS = 12  # the page lists these until it is asked for more
_USUAL_CLASSES = 24
_STEADY_OUTCOMES = 1000  # metrics from a window with fewer jump about


class _Limits(NamedTuple):
    models: int
    classes: int
    class_views: int  # models times windows times classes; each takes 1 to 3 kB without segments


_LIVE = _Limits(40, _USUAL_CLASSES, 1200)  # it asks for any other model or class
_FILE = _Limits(MAX_RANKS, 100, 3000)


def room(snapshot: Snapshot, models: int, *, live: bool) -> tuple[int, int]:
    """How many models the page holds, and how many classes of each."""
    limits = _LIVE if live else _FILE
    per_window = limits.class_views // len(snapshot.windows)
    fewest_models = max(1, min(models, _LEADING_RANKS + 1))
    classes = min(limits.classes, max(_USUAL_CLASSES, per_window // fewest_models))
    classes = min(classes, len(snapshot.config.label_space.reported))
    return min(limits.models, max(fewest_models, per_window // classes)), classes


def firing_first(snapshot: Snapshot, report: Report) -> list[AlertRecord]:
    """The alerts that fire: the critical ones first, and among them the newest."""
    critical = {name for name, rule in snapshot.config.rules.items() if rule.severity == "critical"}
    firing = _newest_first(snapshot, report, resolved=False)
    return sorted(firing, key=lambda record: record.rule not in critical)


def resolved_alerts(snapshot: Snapshot, report: Report) -> list[AlertRecord]:
    return _newest_first(snapshot, report, resolved=True)


def _newest_first(snapshot: Snapshot, report: Report, *, resolved: bool) -> list[AlertRecord]:
    # In a replay with no times, a record has no `resolved_at` whether it fires or not.
    pairs = zip(snapshot.alerts.alerts, report.alerts, strict=True)
    return [record for alert, record in pairs if (alert.resolved_at is not None) == resolved][::-1]


def opening(status: Status, report: Report, firing: Sequence[AlertRecord]) -> Opening | None:
    """The model that fires, else the best-ranked, in a window that has data."""
    known = {(row.model, row.version) for row in report.series}
    if not known:
        return None
    alert = next((alert for alert in firing if (alert.model, alert.version) in known), None)
    if alert:
        key = (alert.model, alert.version)
        return Opening(key, _window(status, report, key, alert.began_at), alert.class_)
    window = _window(status, report, None, None)
    best = next(((rank.model, rank.version) for rank in report.ranking if rank.window == window), min(known))
    return Opening(best, window, None)


def ordered_models(
    snapshot: Snapshot, report: Report, start: Opening | None, firing: Sequence[AlertRecord], focus: Focus
) -> list[ModelKey]:
    """The one asked for, those that fire, the leaders of any window, the rest by rank, then the busiest."""
    if start is None:
        return []
    fires = {(alert.model, alert.version) for alert in firing}
    outcomes = {(rank.model, rank.version, rank.window): rank.outcomes for rank in report.ranking}
    windows = (start.window, *reversed(_rolling(snapshot)), ALL)
    places = {(rank.model, rank.version, rank.window): rank.rank for rank in report.ranking}

    def claim(key: ModelKey) -> tuple[float, ...]:
        asked = key[0] == focus.model and focus.version in (None, key[1])
        ranked = (places.get((*key, window), math.inf) <= _LEADING_RANKS for window in windows)
        return (
            key == start.model,
            asked,
            key in fires,
            *ranked,
            -places.get((*key, start.window), math.inf),
            *(outcomes.get((*key, w), 0) for w in windows),
        )

    known = sorted({(row.model, row.version) for row in report.series})
    return sorted(known, key=claim, reverse=True)


def shown_classes(
    snapshot: Snapshot,
    report: Report,
    models: Sequence[ModelKey],
    firing: Sequence[AlertRecord],
    most: int,
    asked: str | None = None,
) -> dict[ModelKey, list[int]]:
    """By model, in the config's order: the class asked for, those that fire, and the worst anywhere."""
    space = snapshot.config.label_space
    fires = {(alert.model, alert.version, alert.class_) for alert in firing}
    at_best: defaultdict[tuple[str, str, str], float] = defaultdict(lambda: math.inf)
    for row in report.series:
        if not row.segment and "f1" in row.bounds:
            scope = row.model, row.version, row.class_
            at_best[scope] = min(at_best[scope], row.bounds["f1"][1])

    def chosen(key: ModelKey) -> list[int]:
        scopes = {index: (*key, space.names[index]) for index in space.reported}
        claims = {i: (scope[2] != asked, scope not in fires, at_best[scope]) for i, scope in scopes.items()}
        return sorted(sorted(claims, key=claims.__getitem__)[:most])

    return {key: chosen(key) for key in models}


def _window(status: Status, report: Report, key: ModelKey | None, onset: str | None) -> str:
    if status.snapshot.period:
        return PERIOD
    if not status.pipeline:
        return ALL
    snapshot = status.snapshot
    outcomes: Counter[str] = Counter()
    for rank in report.ranking:
        if key in (None, (rank.model, rank.version)):
            outcomes[rank.window] = max(outcomes[rank.window], rank.outcomes)
    filled = [name for name in _rolling(snapshot) if outcomes[name]]
    if onset:
        age = snapshot.watermark - datetime.fromisoformat(onset).timestamp() * SECOND
        fitting = [name for name in filled if snapshot.config.window_lengths[name] >= age]
    else:
        fitting = [name for name in filled if outcomes[name] >= _STEADY_OUTCOMES]
    return (fitting or filled[-1:] or [ALL])[0]


def _rolling(snapshot: Snapshot) -> list[str]:
    """Shortest first."""
    lengths = snapshot.config.window_lengths
    return sorted((name for name in snapshot.windows if name in lengths), key=lengths.__getitem__)
