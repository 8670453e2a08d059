"""Says when the monitor cannot see, so that blind never looks healthy."""

from collections.abc import Iterator, Sequence

from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL
from monitor.events import Reason, Stream
from monitor.outputs.page.model import Notice
from monitor.outputs.report.model import Report
from monitor.outputs.report.warnings import BASELINE_SLID, RULES_NOT_ARMED
from monitor.outputs.status import Pipeline, Status
from monitor.units import NEVER, SECOND, format_duration, format_time

_NOTABLE_REJECTED_SHARE = 0.01
_TITLES = {RULES_NOT_ARMED: "Too little data to alert", BASELINE_SLID: "The usual level has slid"}
REJECTIONS = {  # each follows "rejected for"
    Reason.MALFORMED: "being unreadable",
    Reason.TOO_LARGE: "being too large",
    Reason.BAD_ID: "a missing or unusable id",
    Reason.BAD_TIME: "a missing or unreadable time",
    Reason.BAD_PREDICTION: "a missing or unusable prediction",
    Reason.BAD_SCORE: "an unusable score",
    Reason.BAD_LABEL: "a missing or unusable label",
    Reason.BAD_WEIGHT: "an unusable weight",
    Reason.BAD_SERIES: "an unusable model, version or segment",
    Reason.FUTURE: "a time in the future",
    Reason.LATE: "coming too late",
}


def notices(status: Status, report: Report) -> Iterator[Notice]:
    if status.pipeline:
        yield from _of_service(status, status.pipeline)
        if not status.pipeline.reload_succeeded:
            text = "The old config is still in use, and a restart would fail. The log says why."
            yield Notice("New config refused", text)
    for warning in report.warnings:
        title = _TITLES.get(warning.code) or warning.code.replace("_", " ").capitalize()
        yield Notice(title, warning.message)
    events = report.events
    rejected, read = sum(events.rejected.values()), events.predictions + events.labels
    if rejected > _NOTABLE_REJECTED_SHARE * read:
        commonest = max(events.rejected, key=events.rejected.__getitem__)
        why = f"{REJECTIONS[Reason(commonest)]} (`{commonest}`)"
        yield Notice("Events rejected", f"{rejected:,} of {read:,} were not counted, most for {why}.")
    if not any(row.tp + row.fp + row.fn + row.tn for row in report.series if row.window == ALL):
        yield Notice("No outcomes yet", _awaited(status))


def _awaited(status: Status) -> str:
    """What has come so far, and what must happen before there are figures."""
    snapshot, config = status.snapshot, status.snapshot.config
    labelled = snapshot.total(snapshot.windows[ALL].total, Kind.LABELLED)
    predictions, labels = (labelled + snapshot.unmatched(stream) for stream in Stream)
    sides = (
        _arrivals(status, "Predictions", predictions, config.predictions.topic),
        _arrivals(status, "Labels", labels, config.label_topics),
    )
    needs_labels = config.join.unlabelled == "ignore"
    if not predictions:
        awaited = "Waiting for predictions" + (" and labels." if needs_labels and not labels else ".")
    elif labelled or not needs_labels:
        wait = format_duration(config.join.wait)
        awaited = f"Figures appear once a prediction is as old as `join.wait`, which is {wait}."
    elif not labels:
        awaited = "Waiting for labels." if status.pipeline else "Figures need labels."
    else:
        awaited = "Figures appear once a prediction has met a label with the same id."
        awaited += " If none does, `monitor doctor` with this config says why." if status.pipeline else ""
    return " ".join([awaited, *sides])


def _arrivals(status: Status, what: str, count: int, topics: Sequence[str]) -> str:
    if not status.pipeline:
        return f"{what}: {count:,}."
    deltas_topic = status.snapshot.config.join.deltas_topic
    return f"{what} counted from {_topics([deltas_topic] if deltas_topic else topics)}: {count:,}."


def _topics(names: Sequence[str]) -> str:
    return f"the topic{'s' * (len(names) > 1)} " + ", ".join(f"`{name}`" for name in names)


def _of_service(status: Status, pipeline: Pipeline) -> Iterator[Notice]:
    snapshot = status.snapshot
    missing = pipeline.missing_topics
    if missing:
        yield Notice(
            "Topics are missing" if len(missing) > 1 else "A topic is missing",
            f"Kafka answers, but does not have {_topics(missing)}. Nothing is read until every topic exists. "
            "Create what is missing, or correct its name in the config.",
        )
    elif not pipeline.connected:
        yield Notice("Kafka is unreachable", "Nothing is being read. Figures and alerts stay as they were.")
    if not pipeline.caught_up:
        figures = "Nothing has been read yet"
        if snapshot.watermark != NEVER:
            figures = f"Figures are as of {_moment(snapshot.watermark)}"
        lag = sum(pipeline.lag.values())
        backlog = f", with {lag:,} records to go" if lag else ""
        yield Notice("Not caught up", f"{figures}{backlog}. Quality rules are held: none fires or resolves.")
        return
    if snapshot.alerts.held and not snapshot.alerts.feed_holds:  # which have a warning of their own
        why = "No label counts as negative, so they wait until labels have flowed for a whole `join.wait`."
        yield Notice("Quality rules are held", f"None fires or resolves. {why}")
    for stream in Stream:
        last, limit = snapshot.alerts.last_event.get(stream, NEVER), snapshot.alerts.max_silence[stream]
        if last != NEVER and snapshot.watermark - last > limit:
            text = f"None for over {format_duration(limit)}; the last is dated {_moment(last)}."
            sources = snapshot.alerts.label_sources
            if stream == Stream.LABELS and len(sources) > 1:
                named = zip(snapshot.config.label_names, sources, strict=True)
                silent = (f"`{name}`" for name, heard in named if snapshot.watermark > heard.silent_after)
                text += f" Silent sources: {', '.join(silent)}."
            yield Notice(f"{stream.value.capitalize()} have stopped", text)


def _moment(instant: int) -> str:
    return format_time(instant - instant % SECOND).replace("T", " ").replace("Z", " UTC")
