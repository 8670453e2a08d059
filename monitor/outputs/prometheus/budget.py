"""Keeps a scrape within `web.max_samples`, by leaving out whole series before their metrics are computed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.config import TaskConfig
from monitor.config.rules import EACH
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL
from monitor.engine.snapshot import Snapshot
from monitor.outputs.prometheus.rows import MAX_MATRIX_CLASSES
from monitor.outputs.report import build_report
from monitor.outputs.report.model import Report
from monitor.outputs.report.warnings import data_warnings
from monitor.outputs.status import LeftOut, Status
from monitor.units import HOUR

# The most samples that each of these has.
_OWN_SAMPLES = 300  # the monitor's own, apart from one for each partition and rule
_QUIET_RULE_SAMPLES = 7
_FIRING_RULE_SAMPLES = 24
_RATIO_SAMPLES = 12  # four ratios with their bounds
_TRADEOFF_SAMPLES = 20  # with the two of calibration
_ESTIMATE_SAMPLES = 10  # three ratios with their bounds, and the maturity

_LEAST_SHARE = 5000  # of a task in a fleet, so that many ordinary tasks do not crowd each other out


def _row_samples(config: TaskConfig) -> int:
    """For one class of one series in one window."""
    return _RATIO_SAMPLES + 4 * (1 + config.weighted)


def _model_samples(config: TaskConfig) -> int:
    """The most for one version of a model, without its segments and alerts."""
    space = config.label_space
    classes = len(space.reported)
    each_window = classes * _row_samples(config) + 2 * len(space.names) + 4 + (0 if space.binary else 9)
    each_window += classes * _ESTIMATE_SAMPLES
    if space.paired:
        each_window += classes * (_TRADEOFF_SAMPLES + 3 * len(config.tradeoff.thresholds))
    elif len(config.classes) <= MAX_MATRIX_CLASSES:
        each_window += len(space.names) ** 2
    return each_window * (len(config.windows) + 1) + 8 * classes


def most_samples(config: TaskConfig) -> int:
    """An upper bound for a scrape with every series in use, no rule firing, and nothing left out."""
    classes, models = len(config.label_space.reported), config.max_series
    segments = config.max_series if config.segments else 0
    samples = _OWN_SAMPLES + models * _model_samples(config)
    samples += segments * classes * (len(config.windows) + 1) * _row_samples(config)
    for rule in config.alerts:
        series = segments if EACH in rule.segment.values() else models
        samples += series * (classes if rule.class_ is None else 1) * _QUIET_RULE_SAMPLES
    return samples


def shared_budget(tasks: Mapping[str, Status]) -> dict[str, int]:
    """Each task's part of `web.max_samples`. Only those that want the most are cut, and all to one size."""
    wanted = {name: _samples_wanted(status.snapshot) for name, status in tasks.items()}
    budgets: dict[str, int] = {}
    room = whole = min((status.process.web.max_samples for status in tasks.values()), default=0)
    for name in sorted(wanted, key=wanted.__getitem__):
        share = max(room // (len(wanted) - len(budgets)), min(_LEAST_SHARE, whole))
        budgets[name] = min(wanted[name], share)
        room -= budgets[name]
    return budgets


def _samples_wanted(snapshot: Snapshot) -> int:
    """A budget under which nothing is left out."""
    config = snapshot.config
    segments = sum(bool(series.key.segment) for series in snapshot.series.values())
    rules = (_FIRING_RULE_SAMPLES if each.firing else _QUIET_RULE_SAMPLES for each in snapshot.alerts.states)
    each_segment = len(config.label_space.reported) * len(snapshot.windows) * _row_samples(config)
    models = len(snapshot.series) - segments
    return _OWN_SAMPLES + sum(rules) + models * _model_samples(config) + segments * each_segment


def within_budget(status: Status, budget: int | None = None) -> tuple[Status, Report]:
    """What to render a scrape of so many samples from; by default, all of `web.max_samples`.

    Room goes to firing alerts, which are never left out, then to models, quiet alerts and segments.
    """
    snapshot, config = status.snapshot, status.snapshot.config
    budget = budget or status.process.web.max_samples
    if _samples_wanted(snapshot) <= budget:
        return status, _report_of(status)
    states = snapshot.alerts.states
    firing = [state for state in states if state.firing]
    quiet = sorted((state for state in states if not state.firing), key=lambda one: bool(one.target.segment))
    room = budget - _OWN_SAMPLES - _FIRING_RULE_SAMPLES * len(firing)
    models, segments = _by_priority(snapshot)
    kept = models[: max(room // _model_samples(config), 1)]
    room = max(room - len(kept) * _model_samples(config), 0)
    kept_quiet = quiet[: room // _QUIET_RULE_SAMPLES]
    room -= len(kept_quiet) * _QUIET_RULE_SAMPLES
    parents = set(kept)
    wanted = [number for number in segments if snapshot.series[number].parent in parents]
    kept += wanted[: _segments_that_fit(snapshot, wanted, room)]
    left_out = LeftOut(frozenset(snapshot.series.keys() - kept), len(quiet) - len(kept_quiet))
    if not any(left_out):
        return status, _report_of(status)
    alerts = replace(snapshot.alerts, states=[*firing, *kept_quiet])
    report = _report_of(replace(status, snapshot=_only(snapshot, kept)))
    report.warnings = list(data_warnings(status))  # they weigh all labels against all predictions
    return replace(status, snapshot=replace(snapshot, alerts=alerts), left_out=left_out), report


def _report_of(status: Status) -> Report:
    return build_report(status, curves=False, details=False)


def _by_priority(snapshot: Snapshot) -> tuple[list[int], list[int]]:
    """Models and segments: those seen in the last hour, so that a new version shows, and then the busiest."""
    ever, series = snapshot.windows[ALL].total.only(Kind.UNLABELLED, Kind.LABELLED), snapshot.series
    made = np.bincount(keys.series(ever.keys), ever.counts, max(series, default=0) + 1).tolist()
    lately = max((one.last_seen for one in series.values()), default=0) - HOUR
    ordered = sorted(series, key=lambda number: (series[number].last_seen < lately, -made[number]))
    return [n for n in ordered if not series[n].key.segment], [n for n in ordered if series[n].key.segment]


def _segments_that_fit(snapshot: Snapshot, numbers: list[int], room: int) -> int:
    classes, samples = len(snapshot.config.label_space.reported), _row_samples(snapshot.config)
    if len(numbers) * classes * samples * len(snapshot.windows) <= room:
        return len(numbers)
    rows = np.zeros(max(snapshot.series) + 1, np.int64)
    for window in snapshot.windows.values():
        # A segment has rows only for the classes that occur in it, and a cell names two at most.
        cells = np.bincount(keys.series(window.total.only(Kind.OUTCOME).keys), minlength=len(rows))
        rows += 1 if snapshot.config.label_space.binary else np.minimum(2 * cells, classes)
    return int(np.cumsum(rows[numbers] * samples).searchsorted(room, "right"))


def _only(snapshot: Snapshot, numbers: list[int]) -> Snapshot:
    windows = snapshot.windows.items()
    return replace(
        snapshot,
        series={number: snapshot.series[number] for number in numbers},
        windows={name: replace(window, total=window.total.of_several(numbers)) for name, window in windows},
    )
