"""Every metric, once. The reference in the docs is generated from this."""

from typing import Literal, NamedTuple

from monitor.engine.metrics.confusion import FIGURES

PREFIX = "classifier_"
CELLS = ("tp", "fp", "fn", "tn")
SEGMENT_LABELS = "segment_*"


class Spec(NamedTuple):
    """`task` is on every metric, so it is left out of `labels`."""

    type: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    help: str


def _gauge(labels: str, help: str) -> Spec:
    return Spec("gauge", tuple(labels.split()), help)


def _counter(labels: str, help: str) -> Spec:
    return Spec("counter", tuple(labels.split()), help)


_TITLES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "accuracy": "Accuracy"}
_MODEL = "model version window"
_CLASS = "model version class window"
_SEGMENT = f"{_CLASS} {SEGMENT_LABELS}"
_RULE = "rule metric model version class segment"

CATALOGUE: dict[str, Spec] = {
    **{f"{name}_ratio": _gauge(_CLASS, f"{_TITLES[name]} in the window.") for name in FIGURES},
    **{
        f"{prefix}{name}_{side}_ratio": _gauge(labels, f"The {side} 95% Wilson bound of that {name}.")
        for prefix, labels in (("", _CLASS), ("segment_", _SEGMENT))
        for name in FIGURES
        for side in ("lower", "upper")
    },
    "window_outcomes": _gauge(f"{_CLASS} outcome", "Outcomes in the window: tp, fp, fn or tn."),
    "window_weighted_outcomes": _gauge(
        f"{_CLASS} outcome", "With weights: the sum of those outcomes' weights."
    ),
    "outcomes_total": _counter("model version class outcome", "Outcomes counted, corrections included."),
    "outcomes_retracted_total": _counter(
        "model version class outcome", "Outcomes that a correction took back."
    ),
    **{
        f"average_{name}_ratio": _gauge(
            f"{_MODEL} average", f"{_TITLES[name]} over classes: macro, micro or weighted."
        )
        for name in FIGURES[:3]
    },
    **{f"segment_{name}_ratio": _gauge(_SEGMENT, f"{_TITLES[name]} of one segment.") for name in FIGURES},
    "segment_window_outcomes": _gauge(f"{_SEGMENT} outcome", "Outcomes of one segment in the window."),
    "segment_field_info": _gauge("field label", "1 for each segment field, with the name of its label."),
    "segment_window_weighted_outcomes": _gauge(f"{_SEGMENT} outcome", "With weights: the sum of theirs."),
    "confusion_outcomes": _gauge(
        f"{_MODEL} predicted actual", "The confusion matrix, for a multiclass task of up to 30."
    ),
    "rank": _gauge(_MODEL, "Place by F1, or macro F1; 1 is best."),
    "rank_separated": _gauge(_MODEL, "1 if the data can tell this model from the next in rank, else 0."),
    "majority_accuracy_ratio": _gauge(_MODEL, "The accuracy of always guessing the commonest class."),
    "curve_average_precision_ratio": _gauge(_CLASS, "The area under the precision-recall curve."),
    "curve_roc_auc_ratio": _gauge(_CLASS, "The area under the ROC curve."),
    "advice_threshold_ratio": _gauge(f"{_CLASS} goal", "The threshold that best meets a goal."),
    **{
        f"{kind}_{name}_ratio": _gauge(f"{_CLASS} {label}", f"{_TITLES[name]} at {where}.")
        for kind, label, where in (
            ("advice", "goal", "that threshold"),
            ("what_if", "threshold", "a configured threshold"),
        )
        for name in FIGURES[:3]
    },
    **{
        f"estimated_{name}_ratio": _gauge(_CLASS, f"Expected {name} of the window's unsettled predictions.")
        for name in FIGURES[:2]
    },
    "window_predictions": _gauge(
        f"{_MODEL} predicted", "Predictions made in the window, by predicted class."
    ),
    "classes_per_prediction": _gauge(
        "", "How often that counts a prediction: 1, unless the task is multi-label."
    ),
    "label_coverage_ratio": _gauge(
        f"{_MODEL} predicted", "Share of those predictions that have a label so far."
    ),
    "label_warning": _gauge(
        "code", "1 while the report warns of `biased_labels` or `labels_unmatched`, else 0."
    ),
    "alert_firing": _gauge(f"{_RULE} severity", "1 while a quality rule fires, else 0."),
    "alert_floor_ratio": _gauge(
        _RULE, "What the figure is tested against: `below`, or the baseline less `drop` or over `change`."
    ),
    "alert_baseline_ratio": _gauge(_RULE, "The figure that is expected now, once the rule is armed."),
    "alert_ceiling_ratio": _gauge(_RULE, "A `change` rule's upper limit."),
    **{
        f"alert_expected_{side}_ratio": _gauge(
            _RULE, f"The {side} end of the range that is usual at this hour."
        )
        for side in ("lower", "upper")
    },
    "alert_learning": _gauge(_RULE, "1 while a learned baseline knows under two days, else 0."),
    "rule_targets": _gauge("rule", "How many series the rule tests; 0 if it matches nothing."),
    "alert_figure_ratio": _gauge(_RULE, "While firing: the figure over the look-back that raised the alert."),
    "alert_outcomes": _gauge(f"{_RULE} outcome", "While firing: the counts behind that figure."),
    "alert_predictions": _gauge(f"{_RULE} flagged", "While a flag rate fires: the predictions behind it."),
    "alert_onset_timestamp_seconds": _gauge(_RULE, "While firing: when that look-back began."),
    "alert_cause_info": _gauge(f"{_RULE} cause", "While firing: 1 for each likely cause."),
    "alert_incident_info": _gauge(
        f"{_RULE} incident url leading_segment",
        "While firing: 1, with the incident's id, its link under `web.public_url`, and where it mostly lies.",
    ),
    "alert_began_timestamp_seconds": _gauge(
        f"{_RULE} incident", "While firing: the best estimate of when the figure changed."
    ),
    **{
        f"alert_leading_segment_{name}_ratio": _gauge(_RULE, f"While firing: the leading segment's {what}.")
        for name, what in (
            ("share", "share of the change"),
            ("before", "figure before the incident"),
            ("during", "figure during the incident"),
        )
    },
    "alerts_held": _gauge(
        "", "1 while quality rules are held: not caught up, labels silent, or events lost."
    ),
    "feed_hold_until_timestamp_seconds": _gauge(
        "stream reason", "While rejected or lost events hold a rule: when that ends, if no more are lost."
    ),
    "last_event_timestamp_seconds": _gauge(
        "stream", "The latest accepted event's time, or when watching began."
    ),
    "max_silence_seconds": _gauge("stream", "How long the stream may go without an event."),
    "label_source_last_event_timestamp_seconds": _gauge(
        "source", "The time of the source's latest accepted label, or when watching it began."
    ),
    "label_source_silent": _gauge("source", "1 while the source has had no label for its `max_silence`."),
    "label_delay_seconds": Spec("histogram", (), "Time from a prediction to its first label."),
    "events_total": _counter("stream", "Events read, accepted or not."),
    "rejected_events_total": _counter("stream reason", "Events that could not be used."),
    "skipped_records_total": _counter("stream reason", "Tombstones, and what `where` or `sample` left out."),
    "duplicate_predictions_total": _counter("", "Predictions ignored as repeats."),
    "folded_predictions_total": _counter("", "Predictions counted under __other__ because of `max_series`."),
    "waiting_events": _gauge("stream", "Events whose other side may still come."),
    "expired_events_total": _counter("stream", "Events whose other side never came."),
    "caught_up": _gauge("", "1 while the clock is within 30 s of the wall clock."),
    "clock_timestamp_seconds": _gauge("", "The time that the figures stand at."),
    "complete_since_timestamp_seconds": _gauge("window", "The time from which the window misses no outcome."),
    "checkpoint_timestamp_seconds": _gauge("", "When this process last wrote a checkpoint."),
    "wall_clock_jump_seconds": _gauge(
        "", "How far the machine's clock has jumped, while that is not believed."
    ),
    "damaged_states": _gauge("", "Damaged states that were set aside, and are still in the state folder."),
    "config_last_reload_successful": _gauge("", "0 while the config that SIGHUP last asked for is refused."),
    "config_last_reload_success_timestamp_seconds": _gauge("", "When the running config was read."),
    "kafka_connected": _gauge("", "1 while the brokers answer and every topic exists."),
    "kafka_lag_records": _gauge("topic partition", "Records not read yet."),
    "kafka_stalled_offset": _gauge(
        "topic partition", "The offset that Kafka cannot serve, only while reading is stuck at it."
    ),
    "kafka_gaps_total": _counter(
        "cause", "Times that records in Kafka were gone or corrupt when they were wanted."
    ),
    "kafka_gap_records_total": _counter("", "Records known to be lost in those gaps."),
    "series_left_out": _gauge(
        "kind", "What this scrape had no room for under `web.max_samples`: models, segments or quiet_alerts."
    ),
    "build_info": _gauge("release client", "Always 1."),
}
