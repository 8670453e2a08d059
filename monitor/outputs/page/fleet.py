"""The fleet's page: one row for each task, worst first."""

from collections import Counter
from collections.abc import Mapping
from enum import IntEnum
from html import escape
from typing import NamedTuple

from monitor.outputs.each_task import EachTask
from monitor.outputs.headline import Headline, headline
from monitor.outputs.page.frame import filled, framed, read_asset
from monitor.outputs.page.notices import notices
from monitor.outputs.page.selection import firing_first
from monitor.outputs.report import build_report
from monitor.outputs.report.model import AlertRecord, Report
from monitor.outputs.status import FleetStatus, Status, StoppedTask, task_query
from monitor.outputs.wording import model_text, segment_text

_STYLES = ("assets/base.css", "assets/fleet.css", "assets/media.css")
_ALERTS_NAMED = 3


class State(IntEnum):
    """Worst first."""

    CRITICAL = 0
    STOPPED = 1
    BEHIND = 2
    WARNING = 3
    NOTICE = 4
    SOUND = 5


_TONES = {State.CRITICAL: "bad", State.STOPPED: "bad", State.SOUND: "good"}
_TALLIED = {
    State.CRITICAL: "with critical alerts",
    State.STOPPED: "stopped",
    State.BEHIND: "not caught up",
    State.WARNING: "with warning alerts",
    State.NOTICE: "with notices",
}


class TaskRow(NamedTuple):
    state: State
    words: str
    figures: Headline | None = None
    details: str = ""  # HTML
    alerts: int = 0


_NOT_RENDERED = TaskRow(State.NOTICE, "Loading")


def render_fleet_page(fleet: FleetStatus, kept: EachTask[TaskRow]) -> bytes:
    """One HTML document that loads nothing, and asks its own address for fresh rows."""
    found = dict.fromkeys(fleet.tasks, _NOT_RENDERED) | kept.renew(fleet.tasks, _row_of)
    labels: dict[str, Mapping[str, str]] = {
        name: status.snapshot.config.alert_labels for name, status in fleet.tasks.items()
    }
    rows = {}
    for name, row in {**found, **fleet.stopped}.items():
        if isinstance(row, StoppedTask):
            labels[name] = row.alert_labels
            row = TaskRow(State.STOPPED, "Stopped", details=escape(row.reason))
        rows[name] = row
    order = sorted(rows, key=lambda name: (rows[name].state, -rows[name].alerts, name))
    title = f"{len(rows):,} task{'s' * (len(rows) != 1)}"
    tally = _tally(Counter(row.state for row in rows.values()))
    table = "\n".join(_html(name, rows[name], labels[name]) for name in order)
    body = filled("assets/fleet.html", title=title, tally=tally, rows=table)
    return framed(f"{title} · classifier-monitor", body, _STYLES, read_asset("scripts/fleet.js"), live=True)


def _row_of(status: Status) -> TaskRow:
    report = build_report(status, curves=False)
    firing, noticed = firing_first(status.snapshot, report), list(notices(status, report))
    state, words = _verdict(status, report, firing, [title for title, _ in noticed])
    details = [_alert_link(report.task, alert) for alert in firing[:_ALERTS_NAMED]]
    if len(firing) > _ALERTS_NAMED:
        details.append(f"and {len(firing) - _ALERTS_NAMED:,} more")
    details += [escape(title if firing else text.replace("`", "")) for title, text in noticed[:1]]
    return TaskRow(state, words, headline(status, report), "<br>".join(details), len(firing))


def _verdict(
    status: Status, report: Report, firing: list[AlertRecord], titles: list[str]
) -> tuple[State, str]:
    """The words are those of the badge on the task's own page."""
    pipeline = status.pipeline
    behind = pipeline and not (pipeline.connected and pipeline.caught_up)
    if firing:
        words = f"{len(firing):,} alert{'s' * (len(firing) != 1)} firing"
        if any(rule.firing and rule.severity == "critical" for rule in report.rules):
            return State.CRITICAL, words
        return State.BEHIND if behind else State.WARNING, words
    if titles:
        return State.BEHIND if behind else State.NOTICE, titles[0]
    if all(rule.floor is None for rule in report.rules):
        return State.NOTICE, "Too little data to alert yet" if report.rules else "No quality rules"
    return State.SOUND, "No alerts firing"


def _alert_link(task: str, alert: AlertRecord) -> str:
    text = f"{alert.metric.replace('_', ' ')} of {model_text(alert.model, alert.version)}"
    if alert.segment:
        text += f", {segment_text(alert.segment)}"
    text += f": {alert.during:.3f} since it began"
    return f'<a href="{task_query(task)}#incident={escape(alert.id)}">{escape(text)}</a>'


def _tally(states: Counter[State]) -> str:
    pills = [_pill(state, f"{states[state]:,} {words}") for state, words in _TALLIED.items() if states[state]]
    return " ".join(pills) or _pill(State.SOUND, "No alerts firing")


def _pill(state: State, words: str) -> str:
    return f'<span class="pill {_TONES.get(state, "warn")}">{escape(words)}</span>'


def _html(name: str, row: TaskRow, labels: Mapping[str, str]) -> str:
    figures, owners = row.figures, ", ".join(map("=".join, labels.items()))
    ratios = (figures.precision, figures.recall) if figures else (None, None)
    precision, recall = ("&ndash;" if value is None else f"{value:.3f}" for value in ratios)
    return (
        f'<tr><td><a href="{task_query(name)}">{escape(name)}</a> <small>{escape(owners)}</small></td>'
        f'<td class="words" data-heading="State">{_pill(row.state, row.words)}</td>'
        f'<td class="ratio" data-heading="Precision">{precision}</td>'
        f'<td class="ratio" data-heading="Recall">{recall}</td>'
        f'<td class="words quiet" data-heading="Model">{escape(_scope(figures)) if figures else ""}</td>'
        f'<td class="words details" data-heading="Alerts and notices">{row.details}</td></tr>'
    )


def _scope(figures: Headline) -> str:
    parts = [
        model_text(figures.model, figures.version),
        "macro average" if figures.class_ is None else f"class {figures.class_}",
        figures.window,
    ]
    return " · ".join(parts + ["estimated"] * figures.estimated)
