"""Every metric, once: its name, its help, and how its value is read from a row.

A new metric is one more entry here. The reference in the docs is generated from this.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from monitor.engine.caveats import CaveatKind
from monitor.engine.counts.activity import DELAY_BOUNDS
from monitor.engine.counts.keys import Kind
from monitor.engine.join.rows import rows_an_event
from monitor.engine.metrics.confusion import ratio
from monitor.events import Reason, Skip
from monitor.outputs.prometheus import rows
from monitor.outputs.prometheus.alert_text import describe
from monitor.outputs.prometheus.rows import Family, Firing, Scrape, Value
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
                help = f"The {side} 95% Wilson bound of that {metric}."
                yield series.gauge(f"{prefix}{metric}_{side}_ratio", help, _bound(metric, side))
    yield rows.SERIES.gauge(
        "window_outcomes", "Outcomes in the window: tp, fp, fn or tn.", _cells, by="outcome"
    )
    yield rows.SERIES.gauge(
        "window_weighted_outcomes",
        "With weights: the sum of those outcomes' weights.",
        _weights,
        by="outcome",
    )
    yield rows.SEGMENTS.gauge(
        "segment_window_outcomes", "Outcomes of one segment in the window.", _cells, by="outcome"
    )
    yield rows.SEGMENTS.gauge(
        "segment_window_weighted_outcomes", "With weights: the sum of theirs.", _weights, by="outcome"
    )
    yield rows.SEGMENT_FIELDS.gauge(
        "segment_field_info", "1 for each segment field, with the name of its label.", _one
    )
    yield rows.ADDED.counter(
        "outcomes_total", "Outcomes counted, corrections included.", _counts, by="outcome"
    )
    yield rows.RETRACTED.counter(
        "outcomes_retracted_total", "Outcomes that a correction took back.", _counts, by="outcome"
    )
    for metric in _AVERAGED:
        help = f"{_TITLES[metric]} over classes: macro, micro or weighted."
        yield rows.AVERAGES.gauge(f"average_{metric}_ratio", help, attrgetter(metric))
    yield rows.MATRIX_CELLS.gauge(
        "confusion_outcomes",
        "The confusion matrix, for a multiclass task of up to 30.",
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
        "1 if the data can tell this model from the next in rank, else 0.",
        lambda row: row.separated_from_next,
    )
    yield gauge(
        "majority_accuracy_ratio",
        "The accuracy of always guessing the commonest class.",
        lambda row: row.majority_accuracy,
    )
    scored = rows.TRADEOFFS.gauge
    yield scored(
        "curve_average_precision_ratio",
        "The area under the precision-recall curve.",
        lambda row: row.average_precision,
    )
    yield scored("curve_roc_auc_ratio", "The area under the ROC curve.", lambda row: row.roc_auc)
    yield rows.CALIBRATION.gauge(
        "calibration_error_ratio",
        "The expected calibration error: the mean gap between scores and the share of positives.",
        lambda row: row.expected_calibration_error,
    )
    yield rows.CALIBRATION.gauge(
        "brier_score_ratio",
        "The mean squared gap between a score and its truth.",
        lambda row: row.brier_score,
    )
    yield scored(
        "advice_threshold_ratio", "The threshold that best meets a goal.", _advised("threshold"), by="goal"
    )
    for metric in _AVERAGED:
        help = f"{_TITLES[metric]} at that threshold."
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
        help = f"{_TITLES[metric]}, estimated for all the predictions made in the window, labelled or not."
        yield gauge(f"estimated_{metric}_ratio", help, attrgetter(metric))
        for side in _SIDES:
            help = f"The {side} 95% bound of that estimate."
            yield gauge(f"estimated_{metric}_{side}_ratio", help, _bound(metric, side))
    yield gauge(
        "label_maturity_ratio",
        "Share that has come of the labels to be expected for those predictions.",
        lambda row: row.maturity,
    )


def _labelling() -> Iterator[Family]:
    yield rows.COVERAGE.gauge(
        "window_predictions",
        "Predictions made in the window, by predicted class.",
        lambda row: row.predictions,
    )
    yield rows.TASK.gauge(
        "classes_per_prediction",
        "How often that counts a prediction: 1, unless the task is multi-label.",
        lambda scrape: rows_an_event(scrape.snapshot.config),
    )
    yield rows.COVERAGE.gauge(
        "label_coverage_ratio",
        "Share of those predictions that have a label so far.",
        lambda row: ratio(row.labelled, row.predictions),
    )
    yield rows.PROXY.gauge(
        "proxy_agreement_ratio",
        "Estimated share of the proxy's labels for those predictions that are the true class.",
        lambda row: row.agreement,
    )
    yield rows.UNANSWERED.gauge(
        "unanswered_ratio",
        "Share of the predictions made in the window to which the model gave no usable answer.",
        lambda row: ratio(row.unanswered, row.predictions),
    )
    yield rows.TASK.gauge(
        "label_warning",
        "1 while the report warns of `biased_labels` or `labels_unmatched`, else 0.",
        _label_warnings,
        by="code",
    )
    yield Family(
        "label_delay_seconds", "histogram", "Time from a prediction to its first label.", rows.TASK, _delays
    )
    yield rows.LABEL_SOURCES.gauge(
        "label_source_last_event_timestamp_seconds",
        "The time of the source's latest accepted label, or when watching it began.",
        lambda row: _seconds(row.last_event),
    )
    yield rows.LABEL_SOURCES.gauge(
        "label_source_silent",
        "1 while the source has had no label for its `max_silence`.",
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
        "1 while a quality rule fires, else 0.",
        lambda state: {state.target.rule.severity: state.firing is not None},
        by="severity",
    )
    yield gauge(
        "alert_floor_ratio",
        "What the figure is tested against: `below`, or the baseline less `drop` or over `change`.",
        lambda state: state.floor,
    )
    yield gauge(
        "alert_baseline_ratio",
        "The figure that is expected now, once the rule is armed.",
        lambda state: state.baseline,
    )
    yield gauge(
        "alert_baseline_slid_from_ratio",
        "An earlier baseline, while the present one has slid more than `drop` under it.",
        lambda state: state.slid_from,
    )
    yield gauge("alert_ceiling_ratio", "A `change` rule's upper limit.", lambda state: state.ceiling)
    yield gauge(
        "alert_expected_lower_ratio",
        "The lower end of the range that is usual at this hour.",
        lambda state: state.band[0] if state.band else None,
    )
    yield gauge(
        "alert_expected_upper_ratio",
        "The upper end of the range that is usual at this hour.",
        lambda state: state.band[1] if state.band else None,
    )
    yield gauge(
        "alert_learning",
        "1 while a learned baseline knows under two days, else 0.",
        lambda state: state.learning if state.target.rule.learns else None,
    )
    yield rows.TASK.gauge(
        "rule_targets",
        "How many series the rule tests; 0 if it matches nothing.",
        lambda scrape: scrape.snapshot.alerts.target_counts,
        by="rule",
    )
    yield rows.TASK.gauge(
        "alerts_held",
        "1 while quality rules are held: not caught up, labels silent, or events lost.",
        _suppressed,
    )
    yield rows.FEED_HOLDS.gauge(
        "feed_hold_until_timestamp_seconds",
        "While rejected or lost events hold a rule: when that ends, if no more are lost.",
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
        "While firing: the figure over the look-back that raised the alert.",
        lambda row: row.alert.figure,
    )
    yield gauge(
        "alert_outcomes", "While firing: the counts behind that figure.", _alert_outcomes, by="outcome"
    )
    yield gauge(
        "alert_predictions",
        "While a flag rate fires: the predictions behind it.",
        _alert_predictions,
        by="flagged",
    )
    yield gauge(
        "alert_missing_flags",
        "While a whole model's flag rate fires: the flags expected of the longest window that has none.",
        lambda row: row.missing_flags,
    )
    yield gauge(
        "alert_onset_timestamp_seconds",
        "While firing: when that look-back began.",
        lambda row: _seconds(row.alert.onset),
    )
    yield gauge(
        "alert_cause_info",
        "While firing: 1 for each likely cause.",
        lambda row: dict.fromkeys(row.alert.causes, 1),
        by="cause",
    )
    yield gauge(
        "alert_description_info",
        "While firing: 1, with the sentences that its notice quotes.",
        lambda row: {describe(row.alert): 1},
        by="description",
    )
    yield rows.INCIDENTS.gauge(
        "alert_incident_info",
        "While firing: 1, with the incident's id, its link under `web.public_url`, and where it mostly lies.",
        _one,
    )
    yield gauge(
        "alert_began_timestamp_seconds",
        "While firing: the best estimate of when the figure changed.",
        lambda row: {row.alert.id: _seconds(row.alert.began_at)},
        by="incident",
    )
    for name, what in (
        ("share", "share of the change"),
        ("before", "figure before the incident"),
        ("during", "figure during the incident"),
    ):
        help = f"While firing: the leading segment's {what}."
        yield gauge(f"alert_leading_segment_{name}_ratio", help, _of_leading_segment(name))


def _alert_outcomes(row: Firing) -> Value:
    return {} if row.alert.metric == "flag_rate" else _cells(row.alert.counts)


def _alert_predictions(row: Firing) -> Value:
    flagged, predictions = row.alert.flagged, row.alert.predictions
    return {"true": flagged, "false": predictions - flagged} if row.alert.metric == "flag_rate" else {}


def _of_leading_segment(name: str) -> Callable[[Firing], Value]:
    return lambda row: getattr(row.alert.segments[0], name) if row.alert.segments else None


def _streams() -> Iterator[Family]:
    gauge, counter = rows.STREAMS.gauge, rows.STREAMS.counter
    yield gauge(
        "last_event_timestamp_seconds",
        "The latest accepted event's time, or when watching began.",
        lambda row: _seconds(row.status.snapshot.alerts.last_event.get(row.stream)),
    )
    yield gauge(
        "max_silence_seconds",
        "How long the stream may go without an event.",
        lambda row: _seconds(row.status.snapshot.alerts.max_silence.get(row.stream)),
    )
    yield counter(
        "events_total",
        "Events read, accepted or not.",
        lambda row: row.status.reading.read.get(row.stream, 0),
    )
    yield counter(
        "rejected_events_total",
        "Events that could not be used.",
        lambda row: {why: row.status.reading.rejected.get((row.stream, why), 0) for why in Reason},
        by="reason",
    )
    yield counter(
        "skipped_records_total",
        "Tombstones, and what `where` or `sample` left out.",
        lambda row: {why: row.status.reading.skipped.get((row.stream, why), 0) for why in Skip},
        by="reason",
    )
    yield gauge(
        "waiting_events",
        "Events whose other side may still come.",
        lambda row: row.status.snapshot.waiting(row.stream),
    )
    yield counter(
        "expired_events_total",
        "Events whose other side never came.",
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
        "Predictions counted under __other__ because of `max_series`.",
        lambda scrape: scrape.snapshot.folded,
    )
    yield gauge(
        "clock_timestamp_seconds",
        "The time that the figures stand at.",
        lambda scrape: _seconds(scrape.snapshot.watermark) or 0,
    )
    yield gauge(
        "complete_since_timestamp_seconds",
        "The time from which the window misses no outcome.",
        _complete_since,
        by="window",
    )
    yield gauge(
        "series_left_out",
        "What this scrape had no room for under `web.max_samples`: models, segments or quiet_alerts.",
        _left_out,
        by="kind",
    )
    yield rows.BUILD.gauge("build_info", "Always 1, even for a task that is stopped.", _one)
    for metric in ("precision", "recall"):
        help = f"The {metric} that a list of tasks shows: of the model that fires, or else of the best."
        yield rows.HEADLINE.gauge(f"task_{metric}_ratio", help, attrgetter(metric))


def _standing() -> Iterator[Family]:
    gauge = rows.STANDING.gauge
    yield gauge(
        "task_running",
        "1 while the task runs; 0 while a bad config, its state or a fault stops it.",
        lambda task: None if task.removed else task.stopped_for is None,
    )
    yield gauge(
        "task_stopped_info",
        "While stopped: 1, with the reason.",
        lambda task: {} if task.stopped_for is None else {task.stopped_for[:_MAX_REASON]: 1},
        by="reason",
    )
    yield gauge(
        "task_removed",
        "1 for a while after a reload has removed the task, which ends its alerts.",
        lambda task: task.removed or None,
    )
    yield rows.ALERT_LABELS.gauge("alert_label_info", "1 for each of the task's `alert_labels`.", _one)


def _complete_since(scrape: Scrape) -> Value:
    snapshot = scrape.snapshot
    if not snapshot.caveats:
        return {}
    began = max(
        (each.outcomes.stop for each in snapshot.caveats if each.kind == CaveatKind.UNREAD), default=0
    )
    return {name: _seconds(max(began, snapshot.complete_since(name))) for name in snapshot.windows}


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
    yield gauge("caught_up", "1 while the clock is within 30 s of the wall clock.", lambda row: row.caught_up)
    yield gauge(
        "checkpoint_timestamp_seconds",
        "When this process last wrote a checkpoint.",
        lambda row: _seconds(row.checkpointed_at),
    )
    yield gauge(
        "wall_clock_jump_seconds",
        "How far the machine's clock has jumped, while that is not believed.",
        lambda row: _seconds(row.wall_clock_jump),
    )
    yield gauge(
        "damaged_states",
        "Damaged states that were set aside, and are still in the state folder.",
        lambda row: row.damaged_states,
    )
    yield gauge(
        "config_last_reload_successful",
        "0 while the config that SIGHUP last asked for is refused.",
        lambda row: row.reload_succeeded,
    )
    yield gauge(
        "config_last_reload_success_timestamp_seconds",
        "When the running config was read.",
        lambda row: _seconds(row.reload_succeeded_at),
    )
    yield gauge(
        "kafka_connected", "1 while the brokers answer and every topic exists.", lambda row: row.connected
    )
    yield rows.LAGS.gauge("kafka_lag_records", "Records not read yet.", lambda row: row.value)
    yield rows.STALLS.gauge(
        "kafka_stalled_offset",
        "The offset that Kafka cannot serve, only while reading is stuck at it.",
        lambda row: row.value,
    )
    yield counter(
        "kafka_gaps_total",
        "Times that records in Kafka were gone or corrupt when they were wanted.",
        lambda row: {cause: row.gaps.get(cause, 0) for cause in GAP_CAUSES},
        by="cause",
    )
    yield counter(
        "kafka_gap_records_total", "Records known to be lost in those gaps.", lambda row: row.gap_records
    )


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
