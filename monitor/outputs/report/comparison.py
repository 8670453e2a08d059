"""A comparison of two models as it is asked for and answered, from counts by the prediction's time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from monitor.engine.counts import keys
from monitor.engine.counts.history import Period
from monitor.engine.counts.series import Series
from monitor.engine.counts.store import ALL
from monitor.engine.counts.tally import Tally
from monitor.engine.metrics.comparison import ALPHA, Verdict, estimate_difference
from monitor.engine.metrics.confusion import METRICS
from monitor.engine.metrics.footing import Matched, Side, unseen_mistakes
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.errors import InputError, MonitorError
from monitor.outputs.report.model import PeriodBounds, Warning
from monitor.outputs.report.periods import Bounds, period_bounds, period_warnings, with_period
from monitor.outputs.status import Reading, Status
from monitor.units import FOREVER, MINUTE, NEVER, format_time, round_down

DEFAULT_METRIC, DEFAULT_MARGIN = "f1", 0.01
_MAX_LISTED = 50
_LEAST_SHARED = 0.5  # of the outcomes of the model that has fewer; below it, pairing would waste most of them
_TOLERATED_FAILURES = 0.01  # of the predictions, beyond the baseline's share, however small the margin
_UNLIKE_SAMPLES = (
    "The two models' predictions are sampled for review at different rates, as a shadow model's are. "
    "Record the labels' weights, or compare files or Kafka, which have the pairs."
)
_WORST_FIRST = ("worse", "inconclusive", "pass")


class Compared(Struct):
    """One of the two models. `value` is its metric, or None where that is undefined."""

    name: str
    value: float | None
    outcomes: int


class Answer(Struct):
    """`difference` is the candidate's metric less the baseline's, and `bounds` its lower and upper bound.

    `reason` says why the verdict is `inconclusive`, or is not the one that the bounds give.
    """

    verdict: Verdict
    reason: str | None
    difference: float | None
    bounds: tuple[float, float]
    paired: bool
    baseline: Compared
    candidate: Compared


class SegmentAnswer(Answer):
    """For the predictions that have one value in the field that was asked for."""

    segment: dict[str, str]


class Comparison(Answer):
    """The answer for all the predictions of `period`, but with the worst verdict of any of `segments`."""

    metric: str
    margin: float
    period: PeriodBounds | None
    segments: list[SegmentAnswer]
    warnings: list[Warning]


class Contest(NamedTuple):
    """The numbers of the baseline's series, and of the candidate's."""

    baseline: list[int]
    candidate: list[int]


# A period's outcomes in pairs, for each contest. The first is the whole, and the rest are its segments.
Pairing = Callable[[Period | None, list[Contest]], list[Matched]]


@dataclass(frozen=True)
class Question:
    """Is the candidate at most `margin` worse? Construction raises `InputError` for an unusable value."""

    baseline: str
    candidate: str
    metric: str = DEFAULT_METRIC
    margin: float = DEFAULT_MARGIN
    each: str | None = None  # a segment field

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise InputError(f"metric: expected one of {', '.join(METRICS)}")
        if not isinstance(self.margin, int | float) or not 0 <= self.margin < 1:
            raise InputError("margin: expected a number from 0 to below 1, such as 0.01")
        if self.each is not None and not (isinstance(self.each, str) and self.each):
            raise InputError("each: expected the name of one segment field")

    @staticmethod
    def parse(given: Mapping[str, str]) -> "Question":
        if missing := [role for role in ("baseline", "candidate") if role not in given]:
            raise InputError(f"{missing[0]}: name a model, as MODEL or MODEL:VERSION")
        try:
            margin = float(given.get("margin", DEFAULT_MARGIN))
        except ValueError:
            raise InputError("margin: expected a number, such as 0.01") from None
        metric = given.get("metric", DEFAULT_METRIC)
        return Question(given["baseline"], given["candidate"], metric, margin, given.get("each"))

    def select(self, series: Mapping[int, Series]) -> Contest:
        """The two models' totals. Raises `InputError` if either is unknown."""
        totals = {number: each for number, each in series.items() if each.parent == number}
        baseline = _named(totals, "baseline", self.baseline)
        candidate = _named(totals, "candidate", self.candidate)
        if set(baseline) & set(candidate):
            raise InputError(
                "the baseline and the candidate share a version; name two models, or each as MODEL:VERSION"
            )
        return Contest(baseline, candidate)


def compare_counts(status: Status, question: Question, bounds: Bounds) -> Comparison:
    """The service's answer: unpaired, with bounds that hold however often it is asked.

    Raises `MonitorError` while the service cannot read its topics, since its counts are then out of date.
    """
    if status.pipeline and not status.pipeline.connected:
        raise MonitorError("the service cannot read its Kafka topics, so it gives no verdict")
    comparison = Trial(status.snapshot, question, bounds).polled()
    if status.pipeline and not status.pipeline.caught_up:
        comparison.warnings.append(Warning("catching_up", "The service has not yet read the latest events."))
    return comparison


class Trial:
    """One question, put to the part of a period in which both models have nearly all their labels.

    Construction raises `InputError` for an unknown model or segment field, or for unusable bounds.
    """

    def __init__(self, snapshot: Snapshot, question: Question, bounds: Bounds) -> None:
        self._snapshot, self._question, self._bounds = snapshot, question, bounds
        self._space, self._series = snapshot.config.label_space, {**snapshot.retired, **snapshot.series}
        self._whole = question.select(self._series)
        self._asked, self._tally = None, _counts(snapshot, ALL)
        if snapshot.history or is_bounded(bounds):
            asked = with_period(Status(snapshot, Reading()), bounds).snapshot
            self._asked, self._tally = asked.period, _counts(asked, PERIOD)
        self._segments = self._by_segment(question.each) if question.each else {}
        self._period = self._asked
        if self._asked and not all(map(self._fully_labelled, [self._whole, *self._segments.values()])):
            mature = snapshot.with_period(*self._mature_part(self._asked))
            self._period, self._tally = mature.period, _counts(mature, PERIOD)

    def polled(self) -> Comparison:
        """Unpaired, with a confidence sequence for its bounds."""
        alpha = ALPHA
        if self._period and self._bounds.start.relative:
            # A start that moves begins a new sequence each minute. These shares of ALPHA sum to 1.
            minute = max(self._period.start // MINUTE - min(self._first_seen()) // MINUTE, 0) + 1
            alpha /= minute * (minute + 1)
        return self._answer([None] * (1 + len(self._segments)), alpha)

    def once(self, pairing: Pairing) -> Comparison:
        """In pairs where enough ids are shared, with bounds for one look."""
        return self._answer([*pairing(self._period, [self._whole, *self._segments.values()])], None)

    def _by_segment(self, field: str) -> dict[str, Contest]:
        fields = self._snapshot.config.segments
        if field not in fields:
            known = ", ".join(map(repr, fields)) or "none"
            raise InputError(f"each: {field[:200]!r} is not among the config's `segments`: {known}")
        contests: dict[str, Contest] = {}
        for number in np.unique(keys.series(self._tally.keys)).tolist():
            series = self._series.get(number)
            for role, totals in enumerate(self._whole):
                if series and series.key.segment and series.parent in totals:
                    value = series.key.segment[fields.index(field)]
                    contests.setdefault(value, Contest([], []))[role].append(number)
        return dict(sorted(contests.items()))

    def _sides(self, contest: Contest) -> tuple[Side, Side]:
        old, new = (Side.of(self._tally.of_several(numbers), self._space) for numbers in contest)
        return old, new

    def _fully_labelled(self, contest: Contest) -> bool:
        # Outcomes that go by their label's time say nothing of this period's predictions.
        by_arrival = self._snapshot.by_arrival
        return not by_arrival and all(side.fully_labelled for side in self._sides(contest))

    def _first_seen(self) -> list[int]:
        return [min(self._series[number].first_seen for number in numbers) for numbers in self._whole]

    def _mature_part(self, asked: Period) -> Period:
        snapshot, (start, stop) = self._snapshot, asked
        assert snapshot.history
        if snapshot.by_arrival:  # from then on, late labels come for both models alike
            return Period(min(max(start, max(self._first_seen()) + snapshot.wait), stop), stop)
        mature_before = snapshot.maturity.mature_before
        if mature_before < stop:
            step = snapshot.history.step_for(Period(mature_before, stop), MINUTE)
            stop = max(round_down(mature_before, step), start)
        return Period(start, stop)

    def _answer(self, pairs: list[Matched | None], alpha: float | None) -> Comparison:
        question, period = self._question, self._period
        doubt = self._doubt()
        whole, warnings = self._find(self._whole, pairs[0], alpha, doubt)
        segments = []
        for (value, contest), shared in zip(self._segments.items(), pairs[1:], strict=True):
            answer, _ = self._find(contest, shared, alpha, doubt)
            segments.append(SegmentAnswer(**structs.asdict(answer), segment={str(question.each): value}))
        segments.sort(key=lambda each: _WORST_FIRST.index(each.verdict))
        if segments and _WORST_FIRST.index(segments[0].verdict) < _WORST_FIRST.index(whole.verdict):
            whole.verdict, value = segments[0].verdict, segments[0].segment[str(question.each)]
            whole.reason = f"The verdict is {whole.verdict} where {question.each} is {value!r}."
        shown = period and (is_bounded(self._bounds) or period != self._asked)
        return Comparison(
            **structs.asdict(whole),
            metric=question.metric,
            margin=question.margin,
            period=period_bounds(self._snapshot, period) if period and shown else None,
            segments=segments,
            warnings=self._period_warnings() + warnings,
        )

    def _find(
        self, contest: Contest, pairs: Matched | None, alpha: float | None, doubt: str | None
    ) -> tuple[Answer, list[Warning]]:
        question, space, sides = self._question, self._space, self._sides(contest)
        matched, warnings = self._matched(sides, pairs)
        estimate = estimate_difference(
            matched.baseline,
            matched.candidate,
            space,
            question.metric,
            products=matched.products,
            sequence_alpha=alpha,
            among=1 + len(self._segments),
        )
        compared = (
            Compared(question.baseline, estimate.baseline, matched.baseline.cases(space)),
            Compared(question.candidate, estimate.candidate, matched.candidate.cases(space)),
        )
        undefined = [
            f"{side.name} has no outcomes that define its {question.metric}."
            for side in compared
            if side.value is None
        ]
        verdict, reason = estimate.verdict(question.margin), None
        doubt = self._fails_more(*sides) or doubt
        if matched.products is None and self._is_review_sample(sides) and Side.sampled_unlike(*self._totals):
            verdict, doubt = "inconclusive", _UNLIKE_SAMPLES
        if undefined and self._period != self._asked:
            reason = "The models cannot be compared at equal maturity yet. " + self._left_out()
        elif verdict != "worse" and (undefined or doubt):
            verdict, reason = "inconclusive", undefined[0] if undefined else doubt
        elif verdict == "inconclusive":
            reason = "The bounds include the margin. More labels will narrow them."
        warnings += [Warning("undefined_metric", message) for message in undefined]
        bounds, paired = (estimate.lower, estimate.upper), matched.products is not None
        return Answer(verdict, reason, estimate.difference, bounds, paired, *compared), warnings

    def _matched(self, sides: tuple[Side, Side], pairs: Matched | None) -> tuple[Matched, list[Warning]]:
        matched, warnings = Matched(sides[0].cells, sides[1].cells), []
        totals = [side.cells.cases(self._space) for side in sides]
        shared = pairs.baseline.cases(self._space) if pairs else 0
        sampled = self._is_review_sample(sides)
        if pairs and shared and shared >= _LEAST_SHARED * min(totals):
            matched = pairs
            if shared < max(totals):
                old, new = (total - shared for total in totals)
                left_out = f"{old:,} of the baseline's and {new:,} of the candidate's"
                warnings.append(Warning("unpaired_outcomes", f"Outcomes left out, unpaired: {left_out}."))
        if sampled:
            matched = matched.reweighed(*sides)
            message = "Some predicted classes get more labels than others, so each label is weighted by that."
            warnings.append(Warning("reweighted_labels", message))
        for name, side in zip((self._question.baseline, self._question.candidate), sides, strict=True):
            if side.failed:
                message = (
                    f"{side.failed:,.0f} of the {side.asked:,.0f} predictions of {name} had no usable class."
                )
                warnings.append(Warning("unusable_predictions", message))
        return matched, warnings

    def _fails_more(self, baseline: Side, candidate: Side) -> str | None:
        """Failing to answer costs some metrics nothing, and on the hard cases it even raises precision."""
        if candidate.failure_rate - baseline.failure_rate <= max(self._question.margin, _TOLERATED_FAILURES):
            return None
        return (
            f"{self._question.candidate} gave no usable class for {candidate.failure_rate:.1%} of its "
            f"predictions, and {self._question.baseline} for {baseline.failure_rate:.1%}."
        )

    def _is_review_sample(self, sides: tuple[Side, Side]) -> bool:
        """One without weights of its own. A segment is one if the whole is, however few labels it has."""
        if self._snapshot.weighted or self._snapshot.by_arrival or self._one_class:
            return False
        return any(side.uneven for side in (*self._totals, *sides))

    @cached_property
    def _totals(self) -> tuple[Side, Side]:
        return self._sides(self._whole)

    @cached_property
    def _one_class(self) -> bool:
        return len(np.union1d(*(side.cells.truth for side in self._totals))) == 1

    def _doubt(self) -> str | None:
        """Why the labels cannot support a `pass`, however narrow the bounds."""
        snapshot, sides, metric = self._snapshot, self._totals, self._question.metric
        if all(side.fully_labelled for side in sides):
            return None
        if self._one_class and metric != "recall":
            return (
                "All the labels are of one class. "
                "If no label means a negative, set `join.unlabelled: negative`."
            )
        for name, side in zip((self._question.baseline, self._question.candidate), sides, strict=True):
            for index in side.unreviewed:
                if not (self._space.paired and metric == "precision" and index % 2 == 0):
                    return f"No prediction of {self._space.names[index]!r} by {name} has a label."
        # Until the task is `wait` old, labels that are slower than its age have left no trace.
        young = snapshot.history and snapshot.history.earliest + snapshot.wait > snapshot.watermark
        if young and (kind := unseen_mistakes(sides, self._space, metric)):
            return f"No label has shown a {kind} yet, and such labels may be slower than the rest."
        return None

    def _left_out(self) -> str:
        assert self._period and self._asked
        if self._period.start > self._asked.start:
            return "Outcomes are left out until both models have run for `join.wait`."
        return (
            f"Predictions from {format_time(self._period.stop)} on are left out until their labels have come."
        )

    def _period_warnings(self) -> list[Warning]:
        period, warnings = self._period, []
        if period and (period.start < period.stop or period == self._asked):
            # That one speaks of all the task's models, and these two have their labels.
            found = period_warnings(self._snapshot, period)
            warnings = [warning for warning in found if warning.code != "immature_period"]
        if period != self._asked:
            warnings.append(Warning("immature_period", self._left_out()))
        return warnings


def _counts(snapshot: Snapshot, window: str) -> Tally:
    assert snapshot.losses
    return snapshot.windows[window].total + snapshot.losses.unusable(
        snapshot.period or Period(NEVER, FOREVER)
    )


def is_bounded(bounds: Bounds) -> bool:
    return bounds != Bounds(prefix=bounds.prefix)


def _named(series: Mapping[int, Series], role: str, name: str) -> list[int]:
    names = {number: each.key for number, each in series.items()}
    if found := [n for n, key in names.items() if name in (key.model, f"{key.model}:{key.version}")]:
        return found
    known = sorted({f"{key.model}:{key.version}" if key.version else key.model for key in names.values()})
    listed = ", ".join(map(repr, known[:_MAX_LISTED])) or "none yet"
    more = f" and {len(known) - _MAX_LISTED:,} more" if len(known) > _MAX_LISTED else ""
    raise InputError(f"{role}: there is no model {name[:200]!r}; the known ones are: {listed}{more}")
