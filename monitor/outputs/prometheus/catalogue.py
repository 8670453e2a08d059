"""Every metric, once: its name, its help, and how its value is read from a row.

A new metric is one more entry here. The reference in the docs is generated from this.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from monitor.engine.counts.activity import DELAY_BOUNDS
from monitor.engine.counts.keys import Kind
from monitor.engine.join.rows import rows_an_event
from monitor.engine.metrics.confusion import ratio
from monitor.events import Reason, Skip
from monitor.outputs.prometheus import rows
from monitor.outputs.prometheus.alert_text import describe
from monitor.outputs.prometheus.rows import Family, Firing, Scrape, Value
from monitor.outputs.report.periods import complete_since
from monitor.outputs.report.warnings import BIASED_LABELS, LABELS_UNMATCHED
from monitor.sources import GAP_CAUSES
from monitor.units import NEVER, SECOND

PREFIX = "classifier_"
_TITLES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "accuracy": "Accuracy"}
_AVERAGED = ("precision", "recall", "f1")
_SIDES = ("lower", "upper")
_MAX_REASON = 500  # characters


class Buckets(NamedTuple):
    """A histogram's value. There is one more count than bounds, and the counts are not cumulative."""

    bounds: Sequence[float]
    counts: Sequence[int]
    total: float


def _quality() -> Iterator[Family]:
    for prefix, series, where in (
        ("", rows.SERIES, "in the window"),
        ("segment_", rows.SEGMENTS, "of one segment"),
    ):
        for metric, title in _TITLES.items():
            yield series.gauge(f"{prefix}{metric}_ratio", f"{title} {where}.", attrgetter(metric))
            for side in _SIDES:
                help = f"The {side} 95% Wilson bound of {metric}."
                yield series.gauge(f"{prefix}{metric}_{side}_ratio", help, _bound(metric, side))
    yield rows.SERIES.gauge("window_outcomes", "Outcomes: tp, fp, fn or tn.", _cells, by="outcome")
    yield rows.SERIES.gauge(
        "window_weighted_outcomes",
        "The outcomes' summed weights.",
        _weights,
        by="outcome",
    )
    yield rows.SEGMENTS.gauge("segment_window_outcomes", "One segment's outcomes.", _cells, by="outcome")
    yield rows.SEGMENTS.gauge(
        "segment_window_weighted_outcomes", "One segment's summed weights.", _weights, by="outcome"
    )
    yield rows.SEGMENT_FIELDS.gauge("segment_field_info", "Each segment field's label.", _one)
    yield rows.ADDED.counter(
        "outcomes_total", "Outcomes counted, corrections included.", _counts, by="outcome"
    )
    yield rows.RETRACTED.counter(
        "outcomes_retracted_total", "Outcomes that corrections took back.", _counts, by="outcome"
    )
    for metric in _AVERAGED:
        help = f"{_TITLES[metric]} over classes: macro, micro or weighted."
        yield rows.AVERAGES.gauge(f"average_{metric}_ratio", help, attrgetter(metric))
    yield rows.MATRIX_CELLS.gauge(
        "confusion_outcomes",
        "The confusion matrix, for up to 30 classes.",
        lambda row: row.cell.count,
    )


def _bound(metric: str, side: str) -> Callable[[Any], Value]:
    place = _SIDES.index(side)
    return lambda row: row.bounds[metric][place] if metric in row.bounds else None


def _cells(row: Any) -> Value:
    return {"tp": row.tp, "fp": row.fp, "fn": row.fn, "tn": row.tn}


def _counts(row: Any) -> Value:
    return _cells(row.counts)


def _weights(row: Any) -> Value:
    return _cells(row.weighted) if row.weighted else {}


def _one(_: object) -> int:
    return 1


def _tradeoffs() -> Iterator[Family]:
    gauge = rows.RANKS.gauge
    yield gauge("rank", "Place by F1, or macro F1; 1 is best.", lambda row: row.rank)
    yield gauge(
        "rank_separated",
        "1 if clearly ahead of the next model.",
        lambda row: row.separated_from_next,
    )
    yield gauge(
        "majority_accuracy_ratio",
        "Accuracy of always guessing the commonest class.",
        lambda row: row.majority_accuracy,
    )
    scored = rows.TRADEOFFS.gauge
    yield scored(
        "curve_average_precision_ratio",
        "Area under the precision-recall curve.",
        lambda row: row.average_precision,
    )
    yield scored("curve_roc_auc_ratio", "Area under the ROC curve.", lambda row: row.roc_auc)
    yield rows.CALIBRATION.gauge(
        "calibration_error_ratio",
        "Expected calibration error.",
        lambda row: row.expected_calibration_error,
    )
    yield rows.CALIBRATION.gauge(
        "brier_score_ratio",
        "Mean squared error of the scores.",
        lambda row: row.brier_score,
    )
    yield scored(
        "advice_threshold_ratio", "The threshold that best meets a goal.", _advised("threshold"), by="goal"
    )
    for metric in _AVERAGED:
        help = f"{_TITLES[metric]} at the advised threshold."
        yield scored(f"advice_{metric}_ratio", help, _advised(metric), by="goal")
    for metric in _AVERAGED:
        help = f"{_TITLES[metric]} at a configured threshold."
        yield scored(f"what_if_{metric}_ratio", help, _what_if(metric), by="threshold")


def _advised(name: str) -> Callable[[Any], Value]:
    return lambda row: {choice.goal: getattr(choice, name) for choice in row.advice}


def _what_if(metric: str) -> Callable[[Any], Value]:
    return lambda row: {str(choice.threshold): getattr(choice, metric) for choice in row.what_if}


def _estimates() -> Iterator[Family]:
    gauge = rows.ESTIMATES.gauge
    for metric in _AVERAGED:
        help = f"{_TITLES[metric]} of all the window's predictions, labelled or not."
        yield gauge(f"estimated_{metric}_ratio", help, attrgetter(metric))
        for side in _SIDES:
            help = f"The {side} 95% bound of estimated {metric}."
            yield gauge(f"estimated_{metric}_{side}_ratio", help, _bound(metric, side))
    yield gauge(
        "label_maturity_ratio",
        "Share of expected labels that have come.",
        lambda row: row.maturity,
    )


def _labelling() -> Iterator[Family]:
    yield rows.COVERAGE.gauge(
        "window_predictions",
        "Predictions made in the window.",
        lambda row: row.predictions,
    )
    yield rows.TASK.gauge(
        "classes_per_prediction",
        "How often `window_predictions` counts each: 1, unless multi-label.",
        lambda scrape: rows_an_event(scrape.snapshot.config),
    )
    yield rows.COVERAGE.gauge(
        "label_coverage_ratio",
        "Share of predictions labelled so far.",
        lambda row: ratio(row.labelled, row.predictions),
    )
    yield rows.PROXY.gauge(
        "proxy_agreement_ratio",
        "Estimated share of proxy labels that are right.",
        lambda row: row.agreement,
    )
    yield rows.UNANSWERED.gauge(
        "unanswered_ratio",
        "Share of predictions with no usable answer.",
        lambda row: ratio(row.unanswered, row.predictions),
    )
    yield rows.TASK.gauge(
        "label_warning",
        "1 during `biased_labels` or `labels_unmatched`.",
        _label_warnings,
        by="code",
    )
    yield Family(
        "label_delay_seconds",
        "histogram",
        "Histogram of time from prediction to first label.",
        rows.TASK,
        _delays,
    )
    yield rows.LABEL_SOURCES.gauge(
        "label_source_last_event_timestamp_seconds",
        "The latest accepted label, or when watching began.",
        lambda row: _seconds(row.last_event),
    )
    yield rows.LABEL_SOURCES.gauge(
        "label_source_silent",
        "1 while silent beyond `max_silence`.",
        lambda row: row.silent,
    )


def _label_warnings(scrape: Scrape) -> Value:
    raised = {warning.code for warning in scrape.report.warnings}
    return {code: code in raised for code in (BIASED_LABELS, LABELS_UNMATCHED)}


def _delays(scrape: Scrape) -> Buckets:
    activity = scrape.snapshot.activity
    return Buckets(
        [bound / SECOND for bound in DELAY_BOUNDS], activity.delay_counts, activity.delay_sum / SECOND
    )


def _rules() -> Iterator[Family]:
    gauge = rows.RULES.gauge
    yield gauge(
        "alert_firing",
        "1 while the rule fires.",
        lambda state: {state.target.rule.severity: state.firing is not None},
        by="severity",
    )
    yield gauge(
        "alert_floor_ratio",
        "The rule's lower limit.",
        lambda state: state.floor,
    )
    yield gauge(
        "alert_baseline_ratio",
        "The value expected now, once known.",
        lambda state: state.baseline,
    )
    yield gauge(
        "alert_baseline_slid_from_ratio",
        "An earlier baseline, over `drop` above today's.",
        lambda state: state.slid_from,
    )
    yield gauge("alert_ceiling_ratio", "A `change` rule's upper limit.", lambda state: state.ceiling)
    yield gauge(
        "alert_expected_lower_ratio",
        "The lower end of this hour's usual range.",
        lambda state: state.band[0] if state.band else None,
    )
    yield gauge(
        "alert_expected_upper_ratio",
        "The upper end of this hour's usual range.",
        lambda state: state.band[1] if state.band else None,
    )
    yield gauge(
        "alert_learning",
        "1 while the baseline knows under two days.",
        lambda state: state.learning if state.target.rule.learns else None,
    )
    yield rows.TASK.gauge(
        "rule_targets",
        "Series that the rule tests.",
        lambda scrape: scrape.snapshot.alerts.target_counts,
        by="rule",
    )
    yield rows.TASK.gauge(
        "alerts_held",
        "1 while lag, silence or loss pauses rules.",
        _suppressed,
    )
    yield rows.FEED_HOLDS.gauge(
        "feed_hold_until_timestamp_seconds",
        "When lost events will stop pausing rules.",
        lambda hold: _seconds(hold.until),
    )


def _suppressed(scrape: Scrape) -> bool:
    pipeline = scrape.status.pipeline
    return scrape.snapshot.alerts.held or (pipeline is not None and not pipeline.caught_up)


def _firing() -> Iterator[Family]:
    """The diagnosis changes while an alert fires, so none of it may be a label of `alert_firing`."""
    gauge = rows.FIRING.gauge
    yield gauge(
        "alert_figure_ratio",
        "While firing: the value that raised the alert.",
        lambda row: row.alert.figure,
    )
    yield gauge(
        "alert_outcomes",
        "While firing: the outcomes that had come when it fired. The value also allows for missing labels.",
        _alert_outcomes,
        by="outcome",
    )
    yield gauge(
        "alert_predictions",
        "While firing: the predictions behind a flag rate.",
        _alert_predictions,
        by="flagged",
    )
    yield gauge(
        "alert_missing_flags",
        "While firing: flags expected of the longest window without any.",
        lambda row: row.missing_flags,
    )
    yield gauge(
        "alert_onset_timestamp_seconds",
        "While firing: when the tested span began.",
        lambda row: _seconds(row.alert.onset),
    )
    yield gauge(
        "alert_cause_info",
        "While firing: each likely cause.",
        lambda row: dict.fromkeys(row.alert.causes, 1),
        by="cause",
    )
    yield gauge(
        "alert_description_info",
        "While firing: the notice's text.",
        lambda row: {describe(row.alert): 1},
        by="description",
    )
    yield rows.INCIDENTS.gauge(
        "alert_incident_info",
        "While firing: the incident, and where it mostly lies.",
        _one,
    )
    yield gauge(
        "alert_began_timestamp_seconds",
        "While firing: when the change probably began.",
        lambda row: {row.alert.id: _seconds(row.alert.began_at)},
        by="incident",
    )
    for name, what in (
        ("share", "share of the change"),
        ("before", "value before the incident"),
        ("during", "value during the incident"),
    ):
        help = f"While firing: the leading segment's {what}."
        yield gauge(f"alert_leading_segment_{name}_ratio", help, _of_leading_segment(name))


def _alert_outcomes(row: Firing) -> Value:
    return {} if row.alert.metric == "flag_rate" else _cells(row.alert.outcomes)


def _alert_predictions(row: Firing) -> Value:
    flagged, predictions = row.alert.flagged, row.alert.predictions
    return {"true": flagged, "false": predictions - flagged} if row.alert.metric == "flag_rate" else {}


def _of_leading_segment(name: str) -> Callable[[Firing], Value]:
    return lambda row: getattr(row.alert.segments[0], name) if row.alert.segments else None


def _streams() -> Iterator[Family]:
    gauge, counter = rows.STREAMS.gauge, rows.STREAMS.counter
    yield gauge(
        "last_event_timestamp_seconds",
        "The latest accepted event, or when watching began.",
        lambda row: _seconds(row.status.snapshot.alerts.last_event.get(row.stream)),
    )
    yield gauge(
        "max_silence_seconds",
        "The silence allowed.",
        lambda row: _seconds(row.status.snapshot.alerts.max_silence.get(row.stream)),
    )
    yield counter(
        "events_total",
        "Events read, accepted or not.",
        lambda row: row.status.reading.read.get(row.stream, 0),
    )
    yield counter(
        "rejected_events_total",
        "Unusable events.",
        lambda row: {why: row.status.reading.rejected.get((row.stream, why), 0) for why in Reason},
        by="reason",
    )
    yield counter(
        "skipped_records_total",
        "Tombstones, and records that the config leaves out.",
        lambda row: {why: row.status.reading.skipped.get((row.stream, why), 0) for why in Skip},
        by="reason",
    )
    yield gauge(
        "waiting_events",
        "Events still awaiting a match.",
        lambda row: row.status.snapshot.waiting(row.stream),
    )
    yield counter(
        "expired_events_total",
        "Events never matched.",
        lambda row: row.status.pipeline.expired.get(row.stream, 0) if row.status.pipeline else None,
    )


def _task() -> Iterator[Family]:
    gauge, counter = rows.TASK.gauge, rows.TASK.counter
    yield counter(
        "duplicate_predictions_total",
        "Predictions ignored as repeats.",
        lambda scrape: scrape.snapshot.total(scrape.snapshot.activity.added, Kind.DUPLICATE),
    )
    yield counter(
        "folded_predictions_total",
        "Predictions counted as `__other__` beyond `max_series`.",
        lambda scrape: scrape.snapshot.folded,
    )
    yield gauge(
        "clock_timestamp_seconds",
        "The clock, or watermark: every partition is read up to this time.",
        lambda scrape: _seconds(scrape.snapshot.watermark) or 0,
    )
    yield gauge(
        "complete_since_timestamp_seconds",
        "Since when the window misses nothing.",
        _complete_since,
        by="window",
    )
    yield gauge(
        "series_left_out",
        "The models, segments or quiet_alerts beyond `web.max_samples`.",
        _left_out,
        by="kind",
    )
    yield rows.BUILD.gauge("build_info", "Always 1.", _one)
    for metric in ("precision", "recall"):
        help = f"The {metric} of the firing model, or else the best."
        yield rows.HEADLINE.gauge(f"task_{metric}_ratio", help, attrgetter(metric))


def _standing() -> Iterator[Family]:
    gauge = rows.STANDING.gauge
    yield gauge(
        "task_running",
        "0 while the task is stopped.",
        lambda task: None if task.removed else task.stopped_for is None,
    )
    yield gauge(
        "task_stopped_info",
        "Why the task is stopped.",
        lambda task: {} if task.stopped_for is None else {task.stopped_for[:_MAX_REASON]: 1},
        by="reason",
    )
    yield gauge(
        "task_removed",
        "1 briefly after a reload removes the task.",
        lambda task: task.removed or None,
    )
    yield rows.ALERT_LABELS.gauge("alert_label_info", "Each of `alert_labels`.", _one)


def _complete_since(scrape: Scrape) -> Value:
    snapshot = scrape.snapshot
    return {name: _seconds(complete_since(snapshot, name)) for name in snapshot.windows}


def _left_out(scrape: Scrape) -> Value:
    left_out = scrape.status.left_out
    models = len(scrape.snapshot.models(left_out.series))
    return {
        "models": models,
        "segments": len(left_out.series) - models,
        "quiet_alerts": left_out.quiet_alerts,
    }


def _service() -> Iterator[Family]:
    gauge, counter = rows.SERVICE.gauge, rows.SERVICE.counter
    yield gauge("caught_up", "1 while the clock is within 30 s of real time.", lambda row: row.caught_up)
    yield gauge(
        "checkpoint_timestamp_seconds",
        "This process's latest checkpoint.",
        lambda row: _seconds(row.checkpointed_at),
    )
    yield gauge(
        "wall_clock_jump_seconds",
        "A distrusted jump in the machine's time.",
        lambda row: _seconds(row.wall_clock_jump),
    )
    yield gauge(
        "damaged_states",
        "Damaged states set aside in the state folder.",
        lambda row: row.damaged_states,
    )
    yield gauge(
        "config_last_reload_successful",
        "0 after a refused reload.",
        lambda row: row.reload_succeeded,
    )
    yield gauge(
        "config_last_reload_success_timestamp_seconds",
        "When the running config was read.",
        lambda row: _seconds(row.reload_succeeded_at),
    )
    yield gauge(
        "kafka_connected", "1 while brokers answer and every topic exists.", lambda row: row.connected
    )
    yield rows.LAGS.gauge("kafka_lag_records", "Records not read yet.", lambda row: row.value)
    yield rows.STALLS.gauge(
        "kafka_stalled_offset",
        "The offset at which reading is stuck.",
        lambda row: row.value,
    )
    yield counter(
        "kafka_gaps_total",
        "Times that records were gone or corrupt.",
        lambda row: {cause: row.gaps.get(cause, 0) for cause in GAP_CAUSES},
        by="cause",
    )
    yield counter("kafka_gap_records_total", "Records known lost in gaps.", lambda row: row.gap_records)


def _seconds(milliseconds: int | None) -> float | None:
    return None if milliseconds is None or milliseconds == NEVER else milliseconds / SECOND


CATALOGUE = {
    family.name: family
    for part in (
        _quality,
        _tradeoffs,
        _estimates,
        _labelling,
        _rules,
        _firing,
        _streams,
        _task,
        _standing,
        _service,
    )
    for family in part()
}
