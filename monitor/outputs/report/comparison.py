"""A comparison of two models as it is asked for and answered, and the service's answer from its counts."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from monitor.engine.counts.series import Series
from monitor.engine.counts.store import ALL
from monitor.engine.metrics.comparison import ALPHA, Difference, Verdict, estimate_difference
from monitor.engine.metrics.confusion import METRICS, Cells
from monitor.engine.snapshot import PERIOD
from monitor.errors import InputError, MonitorError
from monitor.outputs.report.model import PeriodBounds, Warning
from monitor.outputs.report.periods import Bounds, period_bounds, period_warnings, with_period
from monitor.outputs.status import Status
from monitor.units import MINUTE

DEFAULT_METRIC, DEFAULT_MARGIN = "f1", 0.01
_MAX_LISTED = 50


class Compared(Struct):
    """One of the two models. `value` is its metric, or None where that is undefined."""

    name: str
    value: float | None
    outcomes: int


class Comparison(Struct):
    """`difference` is the candidate's metric less the baseline's, and `bounds` its lower and upper bound."""

    verdict: Verdict
    difference: float | None
    bounds: tuple[float, float]
    paired: bool
    metric: str
    margin: float
    baseline: Compared
    candidate: Compared
    period: PeriodBounds | None
    warnings: list[Warning]


@dataclass(frozen=True)
class Question:
    """Is the candidate at most `margin` worse? Construction raises `InputError` for an unusable value."""

    baseline: str
    candidate: str
    metric: str = DEFAULT_METRIC
    margin: float = DEFAULT_MARGIN

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise InputError(f"metric: expected one of {', '.join(METRICS)}")
        if not isinstance(self.margin, int | float) or not 0 <= self.margin < 1:
            raise InputError("margin: expected a number from 0 to below 1, such as 0.01")

    @staticmethod
    def parse(given: Mapping[str, str]) -> "Question":
        if missing := [role for role in ("baseline", "candidate") if role not in given]:
            raise InputError(f"{missing[0]}: name a model, as MODEL or MODEL:VERSION")
        try:
            margin = float(given.get("margin", DEFAULT_MARGIN))
        except ValueError:
            raise InputError("margin: expected a number, such as 0.01") from None
        return Question(given["baseline"], given["candidate"], given.get("metric", DEFAULT_METRIC), margin)

    def select(self, series: Mapping[int, Series]) -> tuple[list[int], list[int]]:
        """The baseline's series and the candidate's. Raises `InputError` if either is unknown."""
        baseline = _named(series, "baseline", self.baseline)
        candidate = _named(series, "candidate", self.candidate)
        if set(baseline) & set(candidate):
            raise InputError(
                "the baseline and the candidate share a version; name two models, or each as MODEL:VERSION"
            )
        return baseline, candidate

    def answer(
        self, estimate: Difference, sides: tuple[Cells, Cells], status: Status, *, paired: bool
    ) -> Comparison:
        snapshot, period = status.snapshot, status.snapshot.period
        space = snapshot.config.label_space
        baseline = Compared(self.baseline, estimate.baseline, sides[0].cases(space))
        candidate = Compared(self.candidate, estimate.candidate, sides[1].cases(space))
        warnings = period_warnings(snapshot, period) if period else []
        warnings += [
            Warning("undefined_metric", f"{side.name} has no outcomes that define its {self.metric}.")
            for side in (baseline, candidate)
            if side.value is None
        ]
        return Comparison(
            estimate.verdict(self.margin),
            estimate.difference,
            (estimate.lower, estimate.upper),
            paired,
            self.metric,
            self.margin,
            baseline,
            candidate,
            period_bounds(snapshot, period) if period else None,
            warnings,
        )


def compare_counts(status: Status, question: Question, bounds: Bounds) -> Comparison:
    """Unpaired, with bounds that hold however often it is asked.

    Raises `MonitorError` while the service cannot read its topics, since its counts are then out of date.
    """
    if status.pipeline and not status.pipeline.connected:
        raise MonitorError("the service cannot read its Kafka topics, so it gives no verdict")
    snapshot = status.snapshot
    known = {n: series for n, series in {**snapshot.retired, **snapshot.series}.items() if series.parent == n}
    baseline, candidate = question.select(known)
    if is_bounded(bounds) or any(number in snapshot.retired for number in baseline + candidate):
        status = with_period(status, bounds)
    period, alpha = status.snapshot.period, ALPHA
    if period and bounds.start.relative:
        # A start that moves begins a new sequence each minute. These shares of ALPHA sum to 1.
        first_seen = min(known[number].first_seen for number in baseline + candidate)
        minute = max(period.start // MINUTE - first_seen // MINUTE, 0) + 1
        alpha /= minute * (minute + 1)
    tally = status.snapshot.windows[PERIOD if period else ALL].total
    sides = Cells.of(tally.of_several(baseline)), Cells.of(tally.of_several(candidate))
    estimate = estimate_difference(*sides, snapshot.config.label_space, question.metric, sequence_alpha=alpha)
    comparison = question.answer(estimate, sides, status, paired=False)
    if status.pipeline and not status.pipeline.caught_up:
        comparison.warnings.append(Warning("catching_up", "The service has not yet read the latest events."))
    return comparison


def is_bounded(bounds: Bounds) -> bool:
    return bounds != Bounds(prefix=bounds.prefix)


def _named(series: Mapping[int, Series], role: str, name: str) -> list[int]:
    keys = {number: each.key for number, each in series.items()}
    if found := [number for number, key in keys.items() if name in (key.model, f"{key.model}:{key.version}")]:
        return found
    known = sorted({f"{key.model}:{key.version}" if key.version else key.model for key in keys.values()})
    listed = ", ".join(map(repr, known[:_MAX_LISTED])) or "none yet"
    more = f" and {len(known) - _MAX_LISTED:,} more" if len(known) > _MAX_LISTED else ""
    raise InputError(f"{role}: there is no model {name[:200]!r}; the known ones are: {listed}{more}")
