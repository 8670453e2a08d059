"""The samples that a status gives: first of the models, then of the monitor itself."""

from collections.abc import Mapping
from operator import attrgetter, itemgetter

from monitor import __version__
from monitor.config.rules import EACH
from monitor.engine.alerts.records import Alert
from monitor.engine.counts.activity import DELAY_BOUNDS
from monitor.engine.counts.keys import Kind
from monitor.engine.join.rows import rows_an_event
from monitor.engine.metrics.confusion import FIGURES, ClassCounts, one_vs_rest, ratio
from monitor.engine.snapshot import Snapshot
from monitor.events import Reason, Skip, Stream
from monitor.outputs.prometheus.catalogue import CELLS
from monitor.outputs.prometheus.families import Families, Labels, seconds, segment_labels
from monitor.outputs.report.model import Report, SeriesFigures
from monitor.outputs.report.warnings import BIASED_LABELS, LABELS_UNMATCHED
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.sources.kafka.fetched import GAP_CAUSES
from monitor.units import SECOND

MAX_MATRIX_CLASSES = 30


def gather_families(status: Status, report: Report) -> Families:
    families = Families(status.snapshot.config)
    _add_figures(families, report)
    fields = status.snapshot.config.segments
    for field, label in zip(fields, segment_labels(fields), strict=True):
        families.add("segment_field_info", 1, field, label)
    _add_comparisons(families, report, len(status.snapshot.config.classes))
    _add_tradeoffs(families, report)
    _add_outcome_counters(families, status.snapshot, status.left_out.series)
    _add_left_out(families, status)
    for code in (BIASED_LABELS, LABELS_UNMATCHED):
        families.add("label_warning", any(warning.code == code for warning in report.warnings), code)
    _add_alerts(families, status)
    _add_reading(families, status.reading)
    _add_engine(families, status.snapshot)
    families.add("build_info", 1, __version__, status.process.kafka.client)
    if status.pipeline:
        _add_pipeline(families, status.pipeline)
    return families


def _add_figures(families: Families, report: Report) -> None:
    _add_series(families, "", [row for row in report.series if not row.segment])
    _add_series(families, "segment_", [row for row in report.series if row.segment])
    for mean in report.averages:
        for figure in FIGURES[:3]:
            labels = (mean.model, mean.version, mean.window, mean.average)
            families.add(f"average_{figure}_ratio", getattr(mean, figure), *labels)
    for made in report.coverage:
        labels = (made.model, made.version, made.window, made.predicted)
        families.add("window_predictions", made.predictions, *labels)
        families.add("label_coverage_ratio", ratio(made.labelled, made.predictions), *labels)


def _add_series(families: Families, prefix: str, rows: list[SeriesFigures]) -> None:
    labels = [(row.model, row.version, row.class_, row.window, *row.segment.values()) for row in rows]
    for figure in FIGURES:
        families.add_each(f"{prefix}{figure}_ratio", map(attrgetter(figure), rows), labels)
        bounds = [row.bounds.get(figure, (None, None)) for row in rows]
        families.add_each(f"{prefix}{figure}_lower_ratio", map(itemgetter(0), bounds), labels)
        families.add_each(f"{prefix}{figure}_upper_ratio", map(itemgetter(1), bounds), labels)
    for row, labels_of_row in zip(rows, labels, strict=True):
        for cell in CELLS:
            families.add(f"{prefix}window_outcomes", getattr(row, cell), *labels_of_row, cell)
            if row.weighted:
                families.add(
                    f"{prefix}window_weighted_outcomes", getattr(row.weighted, cell), *labels_of_row, cell
                )


def _add_left_out(families: Families, status: Status) -> None:
    numbers, quiet_alerts = status.left_out
    models = len(status.snapshot.models(numbers))
    for kind, count in (
        ("models", models),
        ("segments", len(numbers) - models),
        ("quiet_alerts", quiet_alerts),
    ):
        families.add("series_left_out", count, kind)


def _add_outcome_counters(families: Families, snapshot: Snapshot, left_out: frozenset[int]) -> None:
    task, activity = snapshot.config.label_space, snapshot.activity
    models = snapshot.models(snapshot.series.keys() - left_out)
    for name, tally in (("outcomes_total", activity.added), ("outcomes_retracted_total", activity.retracted)):
        counted = one_vs_rest(tally.of_several([number for number, *_ in models]), task)
        for number, model, version in models:
            classes = counted.get(number, ClassCounts())
            for index in task.reported:
                for cell, count in zip(CELLS, classes[index], strict=True):
                    families.add(name, count, model, version, task.names[index], cell)


def _add_comparisons(families: Families, report: Report, class_count: int) -> None:
    for rank in report.ranking:
        labels = (rank.model, rank.version, rank.window)
        families.add("rank", rank.rank, *labels)
        families.add("rank_separated", rank.separated_from_next, *labels)
        families.add("majority_accuracy_ratio", rank.majority_accuracy, *labels)
    for matrix in report.confusion if class_count <= MAX_MATRIX_CLASSES else ():
        labels = (matrix.model, matrix.version, matrix.window)
        for cell in matrix.cells:
            families.add("confusion_outcomes", cell.count, *labels, cell.predicted, cell.actual)


def _add_tradeoffs(families: Families, report: Report) -> None:
    for row in report.tradeoffs:
        labels = (row.model, row.version, row.class_, row.window)
        families.add("curve_average_precision_ratio", row.average_precision, *labels)
        families.add("curve_roc_auc_ratio", row.roc_auc, *labels)
        for choice in row.advice:
            families.add("advice_threshold_ratio", choice.threshold, *labels, choice.goal)
        for figure in FIGURES[:3]:
            for choice in row.advice:
                families.add(f"advice_{figure}_ratio", getattr(choice, figure), *labels, choice.goal)
            for choice in row.what_if:
                families.add(
                    f"what_if_{figure}_ratio", getattr(choice, figure), *labels, str(choice.threshold)
                )
    for expected in report.estimates:
        labels = (expected.model, expected.version, expected.class_, expected.window)
        families.add("estimated_precision_ratio", expected.precision, *labels)
        families.add("estimated_recall_ratio", expected.recall, *labels)


def _add_alerts(families: Families, status: Status) -> None:
    snapshot = status.snapshot
    for name, count in snapshot.alerts.target_counts.items():
        families.add("rule_targets", count, name)
    for target, floor, ceiling, baseline, band, learning, alert in snapshot.alerts.states:
        rule = target.rule
        each = _segment_text({field: target.segment[field] for field, v in rule.segment.items() if v == EACH})
        labels = (target.name, *target.subject[:4], each)
        families.add("alert_firing", alert is not None, *labels, rule.severity)
        families.add("alert_floor_ratio", floor, *labels)
        families.add("alert_ceiling_ratio", ceiling, *labels)
        families.add("alert_baseline_ratio", baseline, *labels)
        families.add("alert_learning", learning if rule.learns else None, *labels)
        for side, bound in zip(("lower", "upper"), band or (), strict=False):
            families.add(f"alert_expected_{side}_ratio", bound, *labels)
        if alert:
            families.add("alert_figure_ratio", alert.figure, *labels)
            families.add("alert_onset_timestamp_seconds", seconds(alert.onset), *labels)
            if rule.metric == "flag_rate":
                families.add("alert_predictions", alert.flagged, *labels, "true")
                families.add("alert_predictions", alert.predictions - alert.flagged, *labels, "false")
            else:
                for cell, count in zip(CELLS, alert.counts, strict=True):
                    families.add("alert_outcomes", count, *labels, cell)
            _add_diagnosis(families, alert, labels, status.process.web.public_url)
    families.add(
        "alerts_held", snapshot.alerts.held or bool(status.pipeline and not status.pipeline.caught_up)
    )
    for hold in snapshot.alerts.feed_holds:
        families.add("feed_hold_until_timestamp_seconds", seconds(hold.until), hold.stream, hold.reason)
    for stream in Stream:
        families.add("last_event_timestamp_seconds", seconds(snapshot.alerts.last_event.get(stream)), stream)
        families.add("max_silence_seconds", seconds(snapshot.alerts.max_silence.get(stream)), stream)
    for source, heard in zip(snapshot.config.label_names, snapshot.alerts.label_sources, strict=False):
        families.add("label_source_last_event_timestamp_seconds", seconds(heard.last_event), source)
        families.add("label_source_silent", snapshot.watermark > heard.silent_after, source)


def _add_diagnosis(families: Families, alert: Alert, labels: Labels, public_url: str | None) -> None:
    """It changes while the alert fires, so none of it may be a label of `alert_firing`."""
    for cause in alert.causes:
        families.add("alert_cause_info", 1, *labels, cause)
    families.add("alert_began_timestamp_seconds", seconds(alert.began_at), *labels, alert.id)
    url = f"{public_url}/#incident={alert.id}" if public_url else ""
    leading = alert.segments[0] if alert.segments else None
    where = _segment_text(leading.segment) if leading else ""
    families.add("alert_incident_info", 1, *labels, alert.id, url, where)
    if leading:
        families.add("alert_leading_segment_share_ratio", leading.share, *labels)
        families.add("alert_leading_segment_before_ratio", leading.before, *labels)
        families.add("alert_leading_segment_during_ratio", leading.during, *labels)


def _segment_text(segment: Mapping[str, str]) -> str:
    return ", ".join(f"{field}={value}" for field, value in segment.items())


def _add_reading(families: Families, reading: Reading) -> None:
    for stream in Stream:
        families.add("events_total", reading.read.get(stream, 0), stream)
        for reason in Reason:
            families.add("rejected_events_total", reading.rejected.get((stream, reason), 0), stream, reason)
        for skip in Skip:
            families.add("skipped_records_total", reading.skipped.get((stream, skip), 0), stream, skip)


def _add_engine(families: Families, snapshot: Snapshot) -> None:
    activity = snapshot.activity
    for stream in Stream:
        families.add("waiting_events", snapshot.waiting(stream), stream)
    families.add("duplicate_predictions_total", snapshot.total(activity.added, Kind.DUPLICATE))
    families.add("classes_per_prediction", rows_an_event(snapshot.config))
    families.add("folded_predictions_total", snapshot.folded)
    bounds = [bound / SECOND for bound in DELAY_BOUNDS]
    families.add_histogram("label_delay_seconds", bounds, activity.delay_counts, activity.delay_sum / SECOND)
    families.add("clock_timestamp_seconds", seconds(snapshot.watermark) or 0)
    if snapshot.complete_since is not None:
        for name, window in snapshot.windows.items():
            since = max(snapshot.complete_since, window.since)
            families.add("complete_since_timestamp_seconds", seconds(since), name)


def _add_pipeline(families: Families, pipeline: Pipeline) -> None:
    families.add("caught_up", pipeline.caught_up)
    families.add("checkpoint_timestamp_seconds", seconds(pipeline.checkpointed_at))
    families.add("wall_clock_jump_seconds", seconds(pipeline.wall_clock_jump))
    families.add("damaged_states", pipeline.damaged_states)
    families.add("config_last_reload_successful", pipeline.reload_succeeded)
    families.add("config_last_reload_success_timestamp_seconds", seconds(pipeline.reload_succeeded_at))
    families.add("kafka_connected", pipeline.connected)
    for stream in Stream:
        families.add("expired_events_total", pipeline.expired.get(stream, 0), stream)
    for partition, lag in sorted(pipeline.lag.items()):
        families.add("kafka_lag_records", lag, partition.topic, str(partition.number))
    for partition, offset in sorted(pipeline.stalled.items()):
        families.add("kafka_stalled_offset", offset, partition.topic, str(partition.number))
    for cause in GAP_CAUSES:
        families.add("kafka_gaps_total", pipeline.gaps.get(cause, 0), cause)
    families.add("kafka_gap_records_total", pipeline.gap_records)
