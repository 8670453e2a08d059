"""Warnings that the data, the config and its rules do not fit each other."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from monitor.engine.alerts.baseline import FITTED_FROM, LEARNING, MIN_TRIALS
from monitor.engine.caveats import Caveat, CaveatKind
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.store import ALL
from monitor.engine.metrics.estimates import Estimate
from monitor.engine.metrics.maturity import MATURE
from monitor.engine.snapshot import Snapshot, describe_doomed
from monitor.events import Stream
from monitor.outputs.report.model import Warning
from monitor.outputs.report.periods import describe_missing
from monitor.outputs.status import Status
from monitor.outputs.wording import model_text, window_lead
from monitor.scores import AGE_EDGES
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, SECOND, format_duration, format_time, round_up

BASELINE_SLID = "baseline_slid"
BIASED_LABELS = "biased_labels"
LABELS_UNMATCHED = "labels_unmatched"
RULES_NOT_ARMED = "rules_not_armed"
_MIN_LABELS = 50  # to judge a window by
_MIN_SAMPLE = 100  # labels, to judge whether they are typical
_NOTABLE_BIAS = 0.02
_HARDLY = 0.05  # of the labels that an even sample would give
# Labels that steadily come before their predictions give up to one unmatched for each that is matched.
_UNMATCHED_FOR_EACH_MATCHED = 3
_MAX_WINDOWS_A_FILE = 90  # how many times its longest window may fit into a file
_LONGEST_WINDOW = 3650 * DAY


class _Labels(NamedTuple):
    matched: int
    unmatched: int


def data_warnings(status: Status) -> Iterator[Warning]:
    yield from (Warning(code, message) for code, message in status.reading.warnings.items())
    yield from _partitions_stalled(status)
    yield from _feed_holds(status.snapshot)
    yield from _caveats(status.snapshot)
    yield from _one_class_labels(status.snapshot)
    yield from _biased_labels(status)
    yield from _labels_too_late(status)
    yield from _labels_unmatched(status)
    snapshot, is_replay = status.snapshot, status.pipeline is None
    if snapshot.watermark != NEVER and snapshot.series:
        span = snapshot.watermark - _first_prediction(snapshot)
        if is_replay:
            yield from _windows_too_short(snapshot, span)
        if span > (LEARNING if is_replay else FITTED_FROM):
            yield from _rules_not_armed(snapshot)


def _partitions_stalled(status: Status) -> Iterator[Warning]:
    if stalled := status.pipeline and status.pipeline.stalled:
        places = "; ".join(partition.describe(offset) for partition, offset in sorted(stalled.items()))
        yield Warning(
            "partition_stalled",
            f"Kafka cannot serve {places}. Reading is stuck there, so the figures stand still and no rule is "
            "checked. See docs/runbook.md#classifierpartitionstalled.",
        )


def _feed_holds(snapshot: Snapshot) -> Iterator[Warning]:
    for stream, reason, until in snapshot.alerts.feed_holds:
        yield Warning(
            "events_lost",
            f"Enough {stream} were rejected or lost, as `{reason}`, to explain a change in the figures, so "
            "distrust those. The rules that they affect are held. Mend the feed; the log gives examples. If "
            f"no more are lost, the hold ends by {format_time(until)}.",
        )


def _caveats(snapshot: Snapshot) -> Iterator[Warning]:
    def touching(kind: CaveatKind, windows: Iterable[str]) -> tuple[str, list[Caveat]]:
        found = {name: snapshot.caveats_of(name, kind) for name in windows}
        names = ", ".join(f"`{name}`" for name, caveats in found.items() if caveats)
        return names, [caveat for caveats in found.values() for caveat in caveats]

    # A period has its own warning, and `all` would never lose this one. `complete_since` covers both.
    windows, lost = touching(CaveatKind.LOST, filter(snapshot.windows.__contains__, snapshot.config.windows))
    if lost:
        yield Warning("incomplete_window", f"{describe_missing(lost)} from {windows}.")
    windows, edits = touching(CaveatKind.EDITED, snapshot.windows)
    if edits:
        latest = max(edits, key=lambda edit: edit.outcomes.start)
        message = f"Outcomes in {windows} were counted under two configs: {latest.cause} changed at "
        message += f"{format_time(latest.outcomes.start - 1)}."
        unweighted, _ = touching(CaveatKind.REWEIGHED, snapshot.windows)
        if unweighted:
            message += f" Weights of two kinds cannot be summed, so the metrics of {unweighted} use none."
        yield Warning("config_edited", message)
    if snapshot.doomed_history:
        yield Warning("history_shortened", describe_doomed(snapshot.doomed_history))


def _labels_too_late(status: Status) -> Iterator[Warning]:
    snapshot, window = status.snapshot, status.warning_window
    if window not in snapshot.windows:
        return
    parted = snapshot.windows[window].total.only(Kind.TOO_LATE)
    count = snapshot.total(parted, Kind.TOO_LATE)
    if count:
        furthest = int(AGE_EDGES[keys.score_bin(parted.keys).max()])
        enough = round_up(
            furthest, next((unit for unit in (DAY, HOUR, MINUTE) if furthest > 2 * unit), SECOND)
        )
        yield Warning(
            "labels_too_late",
            f"{window_lead(window)}{count:,} labels lay more than `join.wait` "
            f"({format_duration(snapshot.config.join.wait)}) from their predictions, so the metrics leave "
            f"them out. A `wait` of {format_duration(enough)} would keep them.",
        )


def _one_class_labels(snapshot: Snapshot) -> Iterator[Warning]:
    if snapshot.only_true_class is not None:
        yield Warning(
            "one_class_labels",
            f"Every label so far is `{snapshot.config.label_space.names[snapshot.only_true_class]}`, so the "
            "counted metrics mean little and there is no estimate. If only positives are reported, set "
            "`join.unlabelled` to `negative`. If only mistakes are, set it to `served`.",
        )


def _biased_labels(status: Status) -> Iterator[Warning]:
    """Each class of a model is judged in the shortest window that has enough labels and expects no more."""
    snapshot, config = status.snapshot, status.snapshot.config
    if config.join.unlabelled != "ignore":  # every prediction then has a truth
        return
    lengths, judged = config.window_lengths | {ALL: FOREVER}, set()
    for window in sorted(lengths.keys() & snapshot.estimates.keys(), key=lengths.__getitem__):
        for each in snapshot.estimates[window]:
            series = snapshot.series[each.series]
            gone = status.pipeline and series.last_seen < snapshot.watermark - config.join.wait
            if gone or each[:2] in judged or each.maturity < MATURE or each.labelled < _MIN_SAMPLE:
                continue
            judged.add(each[:2])
            if effect := _bias_of(each, snapshot):
                when, model = window_lead(window, "So far, "), model_text(*series.key[:2])
                name, counts = config.label_space.names[each.class_index], each.counted.counts
                yield Warning(
                    BIASED_LABELS,
                    f"{when}{model} got labels for {counts.tp + counts.fp:,} of its {each.flagged:,} "
                    f"predictions of `{name}`, and for {counts.fn + counts.tn:,} of the other "
                    f"{each.predictions - each.flagged:,}. {effect}",
                )
                return


def _bias_of(estimate: Estimate, snapshot: Snapshot) -> str | None:
    if estimate.is_sample and estimate.gap_to(estimate.counted) > _NOTABLE_BIAS:
        return (
            "The counted metrics and the curves are off, so read the estimates. To put them right too, give "
            "each label the weight 1 / (its chance of being labelled), and name that field as "
            "`labels.fields.weight`."
        )
    age = snapshot.watermark - snapshot.series[estimate.series].first_seen
    if snapshot.watermark != NEVER and snapshot.has_wait and age < snapshot.wait:
        return None  # one side's labels may all be slower than any seen so far
    counts, share = estimate.counted.counts, estimate.labelled / estimate.predictions
    sides = (
        (counts.tp + counts.fp, estimate.flagged),
        (counts.fn + counts.tn, estimate.predictions - estimate.flagged),
    )
    if any(labelled < _HARDLY * share * made and share * made >= _MIN_LABELS for labelled, made in sides):
        return "One side has too few labels to tell how good the model is. Label a random sample of it."
    return None


def _labels_unmatched(status: Status) -> Iterator[Warning]:
    snapshot = status.snapshot
    read, unmatched = status.reading.read.get(Stream.LABELS, 0), snapshot.unmatched(Stream.LABELS)
    if status.pipeline is None and 0 < read < 2 * unmatched:
        found = f"{unmatched:,} of the {read:,} labels match no prediction."
    elif (window := _recent_window(snapshot)) and _has_stopped_matching(snapshot, window):
        (matched, unmatched), when = _labels_in(snapshot, window), window_lead(window, "So far, ")
        found = f"{when}{unmatched:,} labels matched no prediction, and {matched:,} predictions met a label."
    else:
        return
    wait = format_duration(snapshot.config.join.wait)
    advice = "Check that both sides write ids alike"
    advice += f", and that `join.wait` ({wait}) is long enough." if snapshot.has_wait else "."
    advice += " If other classifiers' labels are among them, leave those out with `labels.where`."
    yield Warning(LABELS_UNMATCHED, f"{found} The figures leave those labels out. {advice}")


def _recent_window(snapshot: Snapshot) -> str | None:
    """The shortest that has enough labels, and in which they have had time to meet their predictions."""
    if snapshot.watermark == NEVER or not snapshot.series:
        return None
    join, activity = snapshot.config.join, snapshot.activity
    lag = snapshot.watermark - snapshot.alerts.last_event.get(Stream.PREDICTIONS, NEVER)
    least = 2 * lag
    if join.settle == "after_wait":  # a match then counts at its prediction's time, well before the label's
        delays = sum(activity.delay_counts)
        least = max(least, 2 * activity.delay_sum // delays if delays else join.wait)
    lengths = snapshot.config.window_lengths | {ALL: FOREVER}
    long_enough = (name for name in sorted(lengths, key=lengths.__getitem__) if lengths[name] >= least)
    return next((name for name in long_enough if sum(_labels_in(snapshot, name)) >= _MIN_LABELS), None)


def _has_stopped_matching(snapshot: Snapshot, window: str) -> bool:
    recent, counts = _labels_in(snapshot, window), snapshot.windows[window].total
    if recent.unmatched <= _UNMATCHED_FOR_EACH_MATCHED * recent.matched:
        return False
    if snapshot.total(counts, Kind.UNLABELLED) <= snapshot.total(counts, Kind.LABELLED):
        return False  # the predictions find their labels, so the other labels are only early
    # For one `wait`, labels may belong to predictions from before the start. Then only a fall tells.
    wait = snapshot.config.join.wait
    young_until = max(_first_prediction(snapshot) + wait, snapshot.complete_since(ALL))
    young_until += min(snapshot.config.window_lengths.get(window, wait), wait)  # they stay in the window
    ever = _labels_in(snapshot, ALL)
    return (
        snapshot.watermark >= young_until or ever.matched > ever.unmatched - recent.unmatched + recent.matched
    )


def _labels_in(snapshot: Snapshot, window: str) -> _Labels:
    counts = snapshot.windows[window].total
    matched = Kind.OUTCOME if snapshot.config.join.settle == "on_label" else Kind.LABELLED
    return _Labels(snapshot.total(counts, matched), snapshot.total(counts, Kind.UNMATCHED_LABEL))


def _first_prediction(snapshot: Snapshot) -> int:
    return min(series.first_seen for series in snapshot.series.values())


def _windows_too_short(snapshot: Snapshot, span: int) -> Iterator[Warning]:
    longest = max(snapshot.config.window_lengths.values(), default=FOREVER)
    if span > max(_MAX_WINDOWS_A_FILE * longest, DAY):
        lengths = (round_up(span // parts, DAY if span > parts * DAY else HOUR) for parts in (50, 5))
        better = ", ".join(dict.fromkeys(format_duration(min(each, _LONGEST_WINDOW)) for each in lengths))
        yield Warning(
            "windows_too_short",
            f"The data spans {span / DAY:,.0f} days, but the longest window holds only its last "
            f"{format_duration(longest)}. Read the window `all`, pick a period with --from and --to, "
            f"or give --config a file with `windows: [{better}]`.",
        )


def _rules_not_armed(snapshot: Snapshot) -> Iterator[Warning]:
    states = snapshot.alerts.states
    armed = {state.target.name for state in states if state.floor is not None}
    if names := sorted({state.target.name for state in states} - armed):
        yield Warning(
            RULES_NOT_ARMED,
            f"These rules have too little data to fire: {', '.join(names)}. Learning the usual level takes "
            f"{MIN_TRIALS} trials in the last {FITTED_FROM // DAY} days. "
            "Under `alerts` in the config, give each a fixed `baseline`, or use `below`.",
        )


def rule_warnings(snapshot: Snapshot) -> Iterator[Warning]:
    """Before the first prediction there is nothing to match."""
    for name, count in snapshot.alerts.target_counts.items() if snapshot.series else ():
        if not count:
            text = f"The rule {name!r} matches no series, so it cannot fire; check its scope."
            yield Warning("rule_matches_nothing", text)
    slid = [state for state in snapshot.alerts.states if state.slid_from and state.baseline is not None]
    if slid:
        worst = max(slid, key=lambda state: (state.slid_from or 0) - (state.baseline or 0))
        metric, model, version, class_name, _ = worst.target.subject
        others = f" So have {len(slid) - 1:,} more; see `slid_from` under `rules`." if len(slid) > 1 else ""
        yield Warning(
            BASELINE_SLID,
            f"The usual {metric} of {model_text(model, version)} for class {class_name} has slid from "
            f"{worst.slid_from:.3f} to {worst.baseline:.3f}, too slowly for the rule {worst.target.name!r} "
            f"to fire.{others} Mend the model, or add its new level to `accepted`.",
        )
