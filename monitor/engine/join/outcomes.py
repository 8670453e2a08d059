"""Turns matched rows, or the results of a join that ran elsewhere, into count deltas."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.config.model import Join, TaskConfig
from monitor.engine.arrays import ranges
from monitor.engine.counts.keys import EVIDENCE_ONLY, Kind, in_family, pack, stratum, with_kind
from monitor.engine.counts.series import SeriesTable
from monitor.engine.counts.tally import Deltas
from monitor.engine.counts.weights import with_weights
from monitor.engine.join.matching import (
    NO_LABEL,
    NO_TRUTH,
    Grouped,
    Matches,
    distance_to_predictions,
    implied_truth,
)
from monitor.engine.join.rows import score_bins_of
from monitor.events import Ints, Mask, Published
from monitor.scores import age_bins, score_bins
from monitor.units import FOREVER, MAX_AHEAD, NEVER


@dataclass(frozen=True, slots=True)
class _Predictions:
    numbers: Ints
    time: Ints
    series: Ints
    predicted: Ints
    score_bin: Ints

    @staticmethod
    def at(rows: Grouped, numbers: Ints) -> "_Predictions":
        body = rows.table.body.take(numbers)
        time, series, predicted = (body[name].astype(np.int64) for name in ("time", "series", "value"))
        return _Predictions(numbers, time, series, predicted, score_bins_of(body))

    def outcomes(self, rows: Grouped, time: Ints, truth: Ints, labels: Ints | None, sign: int) -> Deltas:
        """Each weighs its prediction's weight times that of its label, if it has one."""
        counted = Deltas.each(
            time, pack(Kind.OUTCOME, self.series, self.predicted, truth, self.score_bin), sign
        )
        if not rows.weighted:
            return counted
        weight = rows.table.body["weight"]
        return with_weights(counted, weight[self.numbers] * (1 if labels is None else weight[labels]))

    def dated_twice(
        self, rows: Grouped, time: Ints, truth: Ints, labels: Ints | None, sign: int, upgraded_at: int
    ) -> list[Deltas]:
        """The outcomes at their own time, and again at the prediction's. Silence implies those with no label.

        History has those up to `upgraded_at` at their own time, so that is where a correction must go.
        """
        # One with a weight has several rows, so they carry its number in place of a time.
        counted = self.outcomes(rows, np.arange(len(time)), truth, labels, sign)
        time, made = (time[counted.time], self.time[counted.time]) if rows.weighted else (time, self.time)
        key = in_family(counted.key, Kind.IMPLIED if labels is None else Kind.COHORT)
        if (old := time <= upgraded_at).any():
            made, key = np.where(old, time, made), np.where(old, in_family(key, Kind.COHORT), key)
        return [Deltas(time, counted.key, counted.count), Deltas(made, key, counted.count)]


def count_predictions(
    rows: Grouped, matches: Matches, which: Mask, config: TaskConfig, sign: int, upgraded_at: int = NEVER
) -> list[Deltas]:
    """Everything that the chosen predictions count for, times `sign`."""
    join = config.join
    has_label = matches.last_label != NO_LABEL
    chosen = np.flatnonzero(which & has_label)
    labelled = _Predictions.at(rows, rows.predictions[chosen])
    silent = np.flatnonzero(which & ~has_label & ~matches.duplicate)
    unlabelled = _Predictions.at(rows, rows.predictions[silent])
    duplicates = _Predictions.at(rows, rows.predictions[which & matches.duplicate])

    labelled_at, truth = rows.time[matches.first_label[chosen]], matches.truth[chosen]
    settled = _outcome_time(labelled.time, labelled_at, join)
    waiting = pack(Kind.UNLABELLED, unlabelled.series, unlabelled.predicted, 0, unlabelled.score_bin)
    by_age = pack(
        Kind.LABELLED, labelled.series, labelled.predicted, truth, age_bins(labelled_at - labelled.time)
    )
    repeated = pack(Kind.DUPLICATE, duplicates.series, _groups(duplicates.predicted, config))
    parts = [
        *labelled.dated_twice(rows, settled, truth, matches.last_label[chosen], sign, upgraded_at),
        Deltas.each(labelled.time, by_age, sign),
        Deltas.each(unlabelled.time, waiting, sign),
        Deltas.each(duplicates.time, repeated, sign),
    ]
    if rows.unanswered.any():
        failed = _Predictions.at(rows, rows.predictions[which & rows.unanswered & ~matches.duplicate])
        key = pack(Kind.UNANSWERED, failed.series, _groups(failed.predicted, config))
        parts.append(Deltas.each(failed.time, key, sign))
    if len(rows.proxies):
        parts += _judged(rows, matches, which & (matches.proxy != NO_TRUTH), sign)
    if len(config.label_sources) > 1:
        parts.append(_labelled_twice(rows, matches, chosen, sign))
    if join.unlabelled != "ignore":
        silent = silent[matches.truth[silent] != NO_TRUTH]
        implied = _Predictions.at(rows, rows.predictions[silent])
        settled = implied.time + join.wait
        parts += implied.dated_twice(rows, settled, matches.truth[silent], None, sign, upgraded_at)
    return parts


def _judged(rows: Grouped, matches: Matches, which: Mask, sign: int) -> list[Deltas]:
    def by_stratum(chosen: Mask, truth: Ints | int) -> _Predictions:
        made, proxy = _Predictions.at(rows, rows.predictions[chosen]), matches.proxy[chosen]
        return replace(made, score_bin=stratum(made.score_bin, made.predicted, proxy, truth))

    has_label = which & (matches.last_label != NO_LABEL)
    truth = matches.truth[has_label]
    waiting, labelled = by_stratum(which & ~has_label, NO_TRUTH), by_stratum(has_label, truth)
    outcomes = labelled.outcomes(rows, labelled.time, truth, matches.last_label[has_label], sign)
    unlabelled = pack(Kind.JUDGED_UNLABELLED, waiting.series, waiting.predicted, 0, waiting.score_bin)
    return [
        Deltas.each(waiting.time, unlabelled, sign),
        outcomes.only(Kind.OUTCOME, Kind.WEIGHT).in_family(Kind.JUDGED),
    ]


def _labelled_twice(rows: Grouped, matches: Matches, chosen: Ints, sign: int) -> Deltas:
    first, last = matches.first_label[chosen], matches.last_label[chosen]
    source = rows.table.body["score_bin"]
    first, last = (labels[source[first] != source[last]] for labels in (first, last))
    differ = (_values(rows, first) != _values(rows, last)).astype(np.int64)
    return Deltas.each(rows.time[last], pack(Kind.LABELLED_TWICE, np.zeros_like(differ), truth=differ), sign)


def with_truth(rows: Grouped, matches: Matches, which: Mask, join: Join) -> tuple[Ints, Ints, Ints, Ints]:
    """Of the chosen predictions that have a truth: their row numbers, that truth, the outcome's time, and
    when the truth was known."""
    chosen = np.flatnonzero(which & (matches.truth != NO_TRUTH))
    numbers, label = rows.predictions[chosen], matches.last_label[chosen]
    time = rows.time[numbers]
    known_at = np.where(label != NO_LABEL, np.maximum(time, rows.time[label]), time + join.wait)
    settled = _outcome_time(time, rows.time[matches.first_label[chosen]], join)
    return numbers, matches.truth[chosen], np.where(label != NO_LABEL, settled, known_at), known_at


def count_unmatched_labels(rows: Grouped, labels: Ints, config: TaskConfig, sign: int) -> Deltas:
    key = pack(Kind.UNMATCHED_LABEL, np.zeros(len(labels), np.int64), _groups(_values(rows, labels), config))
    unmatched = Deltas.each(rows.time[labels], key, sign)
    distance = distance_to_predictions(rows, labels)
    parted = np.flatnonzero((distance > config.join.wait) & (distance < FOREVER))
    if not len(parted):
        return unmatched
    too_late = with_kind(key[parted], Kind.TOO_LATE) | age_bins(distance[parted])
    return Deltas.concat([unmatched, unmatched[parted].rekeyed(too_late)])


def _groups(classes: Ints, config: TaskConfig) -> Ints:
    """The first class of each one's group, so that an event can be counted by its first row alone."""
    return classes >> config.label_space.group_bits << config.label_space.group_bits


def late_changes(rows: Grouped, matches: Matches, join: Join, step: int, prompt: int) -> tuple[Deltas, Ints]:
    """What each late label changed in the evidence, and when.

    A label is late unless it came in the same step as its prediction, and at most `prompt` after it.
    """
    owner = np.arange(len(matches.start)).repeat(matches.stop - matches.start)
    place = ranges(matches.start, matches.stop - matches.start)
    made_at, labelled_at = rows.time[rows.predictions[owner]], rows.time[rows.labels[place]]
    late = (labelled_at // step > made_at // step) | (labelled_at - made_at > prompt)
    owner, place = owner[late], place[late]
    made = _Predictions.at(rows, rows.predictions[owner])
    # The deltas carry their change's number in place of a time, since each change has several.
    changes, corrects = np.arange(len(owner)), place > matches.start[owner]
    age = age_bins(rows.time[matches.first_label[owner]] - made.time)

    def counted(which: Ints, kind: Kind, truth: Ints, labels: Ints | None, sign: int) -> Deltas:
        unscored = replace(_Predictions.at(rows, made.numbers[which]), score_bin=np.zeros_like(which))
        return unscored.outcomes(rows, which, truth, labels, sign).in_family(kind)

    first = changes[~corrects]
    parts = [Deltas.each(first, pack(Kind.UNLABELLED, made.series[first], made.predicted[first]), -1)]
    for which, back, sign in ((changes, 0, 1), (changes[corrects], 1, -1)):
        labels = rows.labels[place[which] - back]
        truth = _values(rows, labels)
        by_age = pack(Kind.LABELLED, made.series[which], made.predicted[which], truth, age[which])
        parts += [counted(which, Kind.COHORT, truth, labels, sign), Deltas.each(which, by_age, sign)]
    if join.unlabelled != "ignore":
        implied = implied_truth(rows, join)[owner]
        first = first[implied[first] != NO_TRUTH]
        parts.append(counted(first, Kind.IMPLIED, implied[first], None, -1))
    found = Deltas.concat(parts)
    known_at = rows.time[rows.labels[place[found.time]]]
    return Deltas(made.time[found.time], found.key | EVIDENCE_ONLY, found.count), known_at


def _values(rows: Grouped, numbers: Ints) -> Ints:
    values: Ints = rows.table.body["value"][numbers].astype(np.int64)
    return values


def _outcome_time(predicted_at: Ints, first_labelled_at: Ints, join: Join) -> Ints:
    if join.settle == "after_wait":
        return predicted_at + join.wait
    return np.maximum(predicted_at, first_labelled_at)


def published_deltas(published: Published, series: SeriesTable, join: Join, read_from: int) -> Deltas:
    """Times that may have had deltas before `read_from` are left out, or a rebuild would take back what it
    never added."""
    kind = published.kind
    is_outcome = kind == Kind.OUTCOME
    lead = MAX_AHEAD + is_outcome * join.wait * (join.settle == "after_wait")
    kept = np.flatnonzero(published.time - lead >= read_from)
    owned = kept[published.series[kept] >= 0]
    numbers = np.zeros(len(kind), np.int64)
    numbers[owned] = series.assign(
        published.series_keys,
        published.series[owned],
        published.time[owned],
        (published.count * ~is_outcome)[owned],
    )
    has_age = (kind == Kind.LABELLED) & (published.age != NEVER)
    key = pack(
        kind,
        numbers,
        published.predicted * (kind <= Kind.LABELLED),
        published.actual * (is_outcome | has_age),
        np.where(has_age, age_bins(published.age), score_bins(published.score) * (kind <= Kind.UNLABELLED)),
    )
    deltas = Deltas(published.time, key, published.count)
    outcomes, others = kept[is_outcome[kept]], kept[~is_outcome[kept]]
    failed = others[published.unanswered[others] & (kind[others] <= Kind.LABELLED)]

    # Where the join does not say when the prediction was made, history takes the outcome's own time.
    made = np.where(published.predicted_at == NEVER, published.time, published.predicted_at)
    # One with a weight has several rows, so they carry its number in place of a time.
    counted = with_weights(
        Deltas(outcomes, key[outcomes], published.count[outcomes]), published.weight[outcomes]
    )
    row = counted.time
    cohort_key = np.where(
        published.implied[row], in_family(counted.key, Kind.IMPLIED), in_family(counted.key, Kind.COHORT)
    )
    cohorts = Deltas(made[row], cohort_key, counted.count)
    return Deltas.concat(
        [
            deltas[others],
            deltas[failed].rekeyed(pack(Kind.UNANSWERED, numbers[failed])),
            Deltas(published.time[row], counted.key, counted.count),
            cohorts[cohorts.time - MAX_AHEAD >= read_from],
        ]
    )


def is_undated(published: Published) -> bool:
    """Whether it leaves out when an outcome's prediction was made, or how old a label was."""
    no_time = (published.kind == Kind.OUTCOME) & (published.predicted_at == NEVER)
    no_age = (published.kind == Kind.LABELLED) & (published.age == NEVER)
    return bool((no_time | no_age).any())
