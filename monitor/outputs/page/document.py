"""Puts the page's data together, and inlines it with the styles and scripts in one document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import msgspec

from monitor.engine.alerts.records import CAUSE_TEXT
from monitor.engine.counts.history import Period
from monitor.engine.metrics.comparison import MIN_TO_RANK
from monitor.engine.metrics.maturity import MATURE
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.outputs.page import selection
from monitor.outputs.page.frame import digest, filled, framed, read_asset
from monitor.outputs.page.incidents import build_incident, group_alerts, summarize
from monitor.outputs.page.model import (
    BinaryClass,
    Focus,
    IncidentPage,
    IncidentSummary,
    ModelPage,
    Page,
    SampledOutcomes,
    WindowPage,
)
from monitor.outputs.page.notices import REJECTIONS, notices
from monitor.outputs.page.stored import add_stored_counts
from monitor.outputs.page.views import model_pages, silence_of, slots_of, slots_with_maturity
from monitor.outputs.report.mistakes import shown_id
from monitor.outputs.report.model import AlertRecord, Report
from monitor.outputs.report.periods import partial_until
from monitor.outputs.status import Status
from monitor.scores import EDGES
from monitor.units import FOREVER, NEVER

MAX_ALERTS = 50
MAX_INCIDENTS = 40  # in a file
_STYLES = ("vendor/uPlot.min.css", "assets/base.css", "assets/parts.css", "assets/media.css")
_SCRIPTS = (  # they share one scope, in this order
    "dom statistics formats standings typed choice periods unsettled charts touch alerts controls "
    "headline incident tables threshold calibration csv mistakes main"
)


@dataclass(frozen=True)
class PageLimits:
    live_bytes: int = 600_000  # of models in a live page, which is fetched every few seconds
    stored_counts: int = 120_000  # in a file; each takes about 7 bytes, and a sum of weights is several


_LIMITS = PageLimits()


def render_page(status: Status, report: Report, limits: PageLimits = _LIMITS) -> bytes:
    """One HTML document that loads nothing. The report must be that of the status.

    With `status.pipeline` it is a live page, which asks its own address for fresh data and for what the
    reader chooses. Without, it is a file that holds all that its reader may choose.
    """
    # Without a "<", no text can end the element that holds the data.
    data = render_page_data(status, report, Focus(), limits).decode().replace("<", "\\u003c")
    body = filled("assets/page.html", data=data)
    return framed("classifier-monitor", body, _STYLES, _script(), live=status.pipeline is not None)


def render_page_data(status: Status, report: Report, focus: Focus, limits: PageLimits = _LIMITS) -> bytes:
    """What an open page fetches to refresh itself."""
    return msgspec.json.encode(_page(status, report, focus, limits))


def _page(status: Status, report: Report, focus: Focus, limits: PageLimits) -> Page:
    live = status.pipeline is not None
    snapshot, config = status.snapshot, status.snapshot.config
    space = config.label_space
    severities = {name: rule.severity for name, rule in config.rules.items()}
    firing, resolved = selection.firing_first(snapshot, report), selection.resolved_alerts(snapshot, report)
    opening = selection.opening(status, report, firing)
    ordered = selection.ordered_models(snapshot, report, opening, firing, focus)
    most_models, most_classes = selection.room(snapshot, len(ordered), live=live)
    shown = ordered[:most_models]
    classes = selection.shown_classes(snapshot, report, shown, firing, most_classes, focus.class_name)
    models = model_pages(snapshot, report, classes)
    if live:
        models = _within(models, limits.live_bytes)
    summaries, incidents = _incidents(status, firing, resolved, severities, focus)
    return Page(
        build=digest(_script()),
        task=report.task,
        live=live,
        connected=status.pipeline is None or status.pipeline.connected,
        caught_up=status.pipeline is None or status.pipeline.caught_up,
        as_of=report.as_of,
        sources=status.sources,
        covers=report.covers,
        events=report.events,
        notices=list(notices(status, report)),
        firing=firing[:MAX_ALERTS],
        firing_count=len(firing),
        resolved=resolved[:MAX_ALERTS],
        resolved_count=len(resolved),
        summaries=summaries,
        incidents=incidents,
        severities=severities,
        causes={cause.value: text for cause, text in CAUSE_TEXT.items()},
        rejections={reason.value: text for reason, text in REJECTIONS.items()},
        armed_rules=sum(rule.floor is not None for rule in report.rules),
        learning_rules=sum(rule.learning for rule in report.rules),
        rule_count=len(report.rules),
        binary=space.binary,
        paired=space.paired,
        weighted=snapshot.weighted,
        class_count=len(space.reported),
        class_names=[space.names[index] for index in space.reported],
        min_to_rank=MIN_TO_RANK,
        pairs={
            space.names[index]: BinaryClass(space.names[index - 1], config.threshold_of(index))
            for index in (space.reported if space.paired else ())
        },
        segment_fields=config.segments,
        show_ids=config.page.show_ids,
        examples=_examples(snapshot) if config.page.show_ids else SampledOutcomes(),
        goals=config.tradeoff.model_dump(),
        edges=EDGES.tolist(),
        mature=MATURE,
        silence=silence_of(snapshot),
        windows=[_window_page(snapshot, report, name) for name in snapshot.windows],
        steps=None if live else add_stored_counts(snapshot, models, limits.stored_counts),
        listed=sorted(ordered[: selection.MAX_LISTED] if live else shown),
        models=models,
        model_count=len({(row.model, row.version) for row in report.series}),
        opening=opening,
    )


def _incidents(
    status: Status,
    firing: Sequence[AlertRecord],
    resolved: Sequence[AlertRecord],
    severities: Mapping[str, str],
    focus: Focus,
) -> tuple[list[IncidentSummary], dict[str, IncidentPage]]:
    """The summaries of those that are listed, and by each alert's id, those that the reader may open."""
    alerts = {alert.id: alert for alert in status.snapshot.alerts.alerts}
    records = {record.id: record for record in (*firing, *resolved)}
    groups = []
    for listed in (firing[:MAX_ALERTS], resolved[:MAX_ALERTS]):
        groups += group_alerts([alerts[record.id] for record in listed], severities)
    opened = (
        [id for id in records if id == focus.incident] if status.pipeline else list(records)[:MAX_INCIDENTS]
    )
    leads = {id: id for id in opened} | {alert.id: group[0].id for group in groups for alert in group}
    built = {id: build_incident(status, alerts[id], records[id]) for id in {leads[id] for id in opened}}
    incidents = {id: incident for id in opened if (incident := built[leads[id]])}
    return summarize(status.snapshot, groups), incidents


def _within(models: Sequence[ModelPage], room: int) -> list[ModelPage]:
    """The first that fit in so many bytes, and always two: the opening one, and any that was asked for."""
    for kept, model in enumerate(models):
        room -= len(msgspec.json.encode(model))
        if room < 0:
            return list(models[: max(kept, 2)])
    return list(models)


def _examples(snapshot: Snapshot) -> SampledOutcomes:
    names, series = snapshot.config.label_space.names, {**snapshot.retired, **snapshot.series}
    timed = zip(snapshot.examples, snapshot.sample.outcome_times, strict=True)
    rows = [
        (time, outcome_time, number, names[predicted], names[truth], score_bin, shown_id(id))
        for (time, number, predicted, truth, score_bin, id), outcome_time in timed
        if number in series
    ]
    return SampledOutcomes({row[2]: series[row[2]].key for row in rows}, rows)


def _window_page(snapshot: Snapshot, report: Report, name: str) -> WindowPage:
    span = snapshot.span_of(name)
    slots = slots_with_maturity(snapshot, slots_of(snapshot, name)[0], span.stop)
    ranking = [rank for rank in report.ranking if rank.window == name]
    period = span if name == PERIOD else Period(max(span.start, NEVER), FOREVER)
    since = partial_until(snapshot, name)
    made = None if name == PERIOD else _made(snapshot, span)
    return WindowPage(name, period, slots, since, ranking[: selection.MAX_RANKS], len(ranking), made)


def _made(snapshot: Snapshot, span: Period) -> Period | None:
    """When the predictions were made whose outcomes lie in this time, if each comes `wait` later."""
    join, history = snapshot.config.join, snapshot.history
    if join.settle != "after_wait" or history is None or snapshot.watermark == NEVER:
        return None
    first = NEVER if snapshot.by_arrival and span.start != NEVER else history.earliest
    return Period(max(span.start - join.wait, first), span.stop - join.wait)


@cache
def _script() -> str:
    library = f"/*!\n{read_asset('vendor/uPlot.LICENSE')}\n*/\n{read_asset('vendor/uPlot.iife.min.js')}"
    own = "\n".join(read_asset(f"scripts/{name}.js") for name in _SCRIPTS.split())
    return f'{library}\n(() => {{\n"use strict";\n{own}}})();\n'
