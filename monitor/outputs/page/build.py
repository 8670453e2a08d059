"""Puts the page's data together."""

from monitor.engine.alerts.causes import CAUSE_TEXT
from monitor.engine.counts.history import Period
from monitor.engine.counts.store import ALL
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.outputs.page import selection
from monitor.outputs.page.incidents import build_incident, latest_figures
from monitor.outputs.page.model import Examples, Focus, Page, Pair, WindowPage
from monitor.outputs.page.notices import notices
from monitor.outputs.page.stored import add_stored_counts
from monitor.outputs.page.views import model_pages, slots_of
from monitor.outputs.report.alerts import shown_id
from monitor.outputs.report.model import Report
from monitor.outputs.status import Status
from monitor.scores import EDGES
from monitor.units import FOREVER, NEVER

MAX_ALERTS = 50
MAX_INCIDENTS = 40  # in a file
_ALL_TIME = Period(NEVER, FOREVER)


def build_page(status: Status, report: Report, build: str, focus: Focus) -> Page:
    """A file holds all that its reader may choose. A live page asks for a period or an incident."""
    live = status.pipeline is not None
    snapshot, config = status.snapshot, status.snapshot.config
    task = config.label_space
    severities = {name: rule.severity for name, rule in config.rules.items()}
    # In a replay with no times, an alert has no `resolved_at` whether it fires or not.
    alerts = {
        record.id: (alert, record)
        for alert, record in zip(snapshot.alerts.alerts, report.alerts, strict=True)
    }
    resolved = [record for alert, record in reversed(alerts.values()) if alert.resolved_at is not None]
    firing = [record for alert, record in reversed(alerts.values()) if alert.resolved_at is None]
    firing.sort(key=lambda alert: severities.get(alert.rule) != "critical")
    opening = selection.opening(status, report, firing)
    shown = selection.shown_models(snapshot, report, opening, firing, focus)
    models = model_pages(snapshot, report, selection.shown_classes(snapshot, report, shown, firing))
    if live:
        opened = [focus.incident] if focus.incident in alerts else []
    else:
        opened = [record.id for record in (*firing, *resolved)][:MAX_INCIDENTS]
    return Page(
        build=build,
        task=report.task,
        live=live,
        as_of=report.as_of,
        sources=status.sources,
        covers=report.covers,
        events=report.events,
        notices=list(notices(status, report)),
        firing=firing[:MAX_ALERTS],
        firing_count=len(firing),
        latest=latest_figures(snapshot, [alerts[record.id][0] for record in firing[:MAX_ALERTS]]),
        resolved=resolved[:MAX_ALERTS],
        resolved_count=len(resolved),
        incidents={id: found for id in opened if (found := build_incident(status, *alerts[id]))},
        severities=severities,
        causes={cause.value: text for cause, text in CAUSE_TEXT.items()},
        armed_rules=sum(rule.floor is not None for rule in report.rules),
        learning_rules=sum(rule.learning for rule in report.rules),
        rule_count=len(report.rules),
        binary=task.binary,
        paired=task.paired,
        weighted=snapshot.weighted,
        class_count=len(task.reported),
        pairs={
            task.names[index]: Pair(task.names[index - 1], config.threshold_of(index))
            for index in (task.reported if task.paired else ())
        },
        segment_fields=config.segments,
        show_ids=config.page.show_ids,
        examples=_examples(snapshot) if config.page.show_ids else Examples(),
        goals=config.tradeoff.model_dump(),
        edges=EDGES.tolist(),
        windows=[_window_page(snapshot, report, name) for name in snapshot.windows],
        steps=None if live else add_stored_counts(snapshot, models),
        models=models,
        model_count=len({(row.model, row.version) for row in report.series}),
        opening=opening,
    )


def _examples(snapshot: Snapshot) -> Examples:
    names, series = snapshot.config.label_space.names, {**snapshot.retired, **snapshot.series}
    rows = [
        (time, number, names[predicted], names[truth], score_bin, shown_id(id))
        for time, number, predicted, truth, score_bin, id in snapshot.examples
        if number in series
    ]
    return Examples({row[1]: series[row[1]].key for row in rows}, rows)


def _window_page(snapshot: Snapshot, report: Report, name: str) -> WindowPage:
    window = snapshot.windows[name]
    starts = slots_of(snapshot, name)[0].tolist()
    since = max(window.since, NEVER if snapshot.complete_since is None else snapshot.complete_since)
    ranking = [rank for rank in report.ranking if rank.window == name]
    partial = since > (starts[0] if starts and name != ALL else NEVER)
    period = Period(starts[0], FOREVER) if starts and window.level else _ALL_TIME
    if name == PERIOD and snapshot.period:
        period = snapshot.period
    return WindowPage(
        name, period, starts, since if partial else None, ranking[: selection.MAX_RANKS], len(ranking)
    )
