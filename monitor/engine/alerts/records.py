"""What is remembered of alerts, and what a snapshot shows of them and of the rules."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from monitor.engine.alerts.targets import RuleTarget, Span, Subject, TargetId
from monitor.engine.metrics.confusion import Counts
from monitor.events import Stream
from monitor.units import DAY, FOREVER, MINUTE, NEVER, round_up

MIN_RESOLVED, MAX_RESOLVED = 200, 2000  # between these, those are kept that a rule could still look back on
_LONGEST_LOOK_BACK = 33 * DAY


class Cause(StrEnum):
    NEW_VERSION = "new_version"
    UNANSWERED = "unanswered"
    MIX = "mix"
    FLAGS_MORE = "flags_more"
    FLAGS_LESS = "flags_less"
    POSITIVES_UP = "positives_up"
    POSITIVES_DOWN = "positives_down"
    NEGATIVES_UP = "negatives_up"
    COVERAGE_UP = "coverage_up"
    COVERAGE_DOWN = "coverage_down"
    UNKNOWN = "unknown"


CAUSE_TEXT = {
    Cause.NEW_VERSION: "a new version began",
    Cause.UNANSWERED: "the model gives no usable answer more often than before",
    Cause.MIX: "each segment held its figure, and traffic moved to the weaker ones",
    Cause.FLAGS_MORE: "the model flags more than before",
    Cause.FLAGS_LESS: "the model flags less than before",
    Cause.POSITIVES_UP: "the share of true positives in the traffic rose",
    Cause.POSITIVES_DOWN: "the share of true positives in the traffic fell",
    Cause.NEGATIVES_UP: "more negative cases came, and no fewer positive ones",
    Cause.COVERAGE_UP: "label coverage rose",
    Cause.COVERAGE_DOWN: "label coverage fell",
    Cause.UNKNOWN: "nothing else is known to have moved",
}


class Resolution(StrEnum):
    RECOVERED = "recovered"
    RETIRED = "retired"
    ACCEPTED = "accepted"
    RULE_CHANGED = "rule_changed"
    WITHDRAWN = "withdrawn"


class SegmentFinding(Struct, frozen=True):
    """A segment in which a fall lies, with its `share` of that, and its figure before and during it."""

    segment: dict[str, str]
    share: float
    before: float | None
    during: float


class During(Struct, frozen=True):
    """What was measured of an incident's own predictions."""

    figure: float
    counts: Counts
    predictions: int
    flagged: int
    labelled: Counts | None = None  # where `counts` were corrected for missing labels


class Alert(Struct, frozen=True):
    """The figure, limits and counts are those of the look-back that raised it, which began at `onset`."""

    rule: str
    metric: str
    model: str
    version: str
    class_name: str
    segment: dict[str, str]
    figure: float
    floor: float
    baseline: float | None
    counts: Counts
    causes: tuple[str, ...]
    onset: int
    fired_at: int
    resolved_at: int | None = None
    resolution: Resolution | None = None
    raised_by: Span = (NEVER, NEVER)  # the cohorts of that look-back
    fallen: Span | None = None  # once it has recovered: its cohorts, up to the look-back that showed that
    signature: str = ""
    learned: bool = False  # whether its baseline was
    ceiling: float | None = None
    predictions: int = 0
    flagged: int = 0
    fitted: tuple[float, ...] = ()  # the packed `Baseline` as of firing; kept until the alert resolves
    returned_at: int | None = None  # when a version that retired predicted again
    diagnosed_at: int = NEVER  # `causes` and the rest are as of then; FOREVER once they are final
    began_at: int = NEVER
    ended_at: int | None = None
    before: Span = (NEVER, NEVER)  # the normal period that it was compared with
    segments: tuple[SegmentFinding, ...] = ()
    during: During | None = None  # from `began_at` on
    labelled: Counts | None = None  # as in `During`

    @property
    def subject(self) -> Subject:
        return Subject.of(self.metric, self.model, self.version, self.class_name, self.segment)

    @property
    def outcomes(self) -> Counts:
        """As they were counted, which is how people are shown them."""
        return self.labelled or self.counts

    @property
    def target_id(self) -> TargetId:
        return self.signature, self.subject

    @property
    def id(self) -> str:
        """The same after a restart, and after a rebuild that finds the incident in the same minute."""
        return xxh3_64_hexdigest(
            repr((self.signature, *self.subject, round_up(self.fired_at, MINUTE))).encode()
        )

    @property
    def direction(self) -> int:
        return 1 if self.ceiling is not None and self.figure > (self.baseline or 0) else -1

    @property
    def span(self) -> Span:
        """The cohorts that rules must not take for normal."""
        end = self.returned_at if self.resolution == Resolution.RETIRED else self.resolved_at
        return self.fallen or (self.raised_by[0], FOREVER if end is None else end)

    @property
    def period(self) -> Span:
        """The same, as its explanation has dated them."""
        return self.began_at, self.ended_at or self.until

    @property
    def until(self) -> int:
        """No later cohort belongs to it."""
        return self.fallen[1] if self.fallen else self.resolved_at or FOREVER

    @property
    def changed_at(self) -> int:
        return self.fired_at if self.resolved_at is None else self.resolved_at

    def resolved(self, time: int, resolution: Resolution) -> "Alert":
        return replace(self, resolved_at=time, resolution=resolution, fitted=())


class Incidents:
    """All alerts, by what they measure. At most one fires for a target."""

    def __init__(self, alerts: Iterable[Alert]) -> None:
        self.firing: dict[TargetId, Alert] = {}
        self.changes = 0  # moves with any change
        self.transitions = 0  # moves when an alert fires or resolves
        self._alerts: defaultdict[Subject, dict[str, Alert]] = defaultdict(dict)
        self._in_order: dict[str, Alert] = {}
        for alert in alerts:
            self.put(alert)
        self.transitions = 0

    def put(self, alert: Alert) -> None:
        """Add an alert, or replace it with its newer state."""
        before = self._alerts[alert.subject].get(alert.id)
        self.transitions += before is None or before.resolved_at != alert.resolved_at
        self._alerts[alert.subject][alert.id] = self._in_order[alert.id] = alert
        self.changes += 1
        if alert.resolved_at is None:
            self.firing[alert.target_id] = alert
        elif alert.target_id in self.firing and self.firing[alert.target_id].id == alert.id:
            del self.firing[alert.target_id]

    def of(self, subject: Subject) -> list[Alert]:
        return list(self._alerts.get(subject, {}).values())

    def all(self) -> list[Alert]:
        return sorted(self._in_order.values(), key=lambda alert: alert.fired_at)

    def forget_old(self, now: int) -> None:
        resolved = sorted(
            (a for a in self.all() if a.resolved_at is not None), key=lambda a: -(a.resolved_at or 0)
        )
        for newer, alert in enumerate(resolved[MIN_RESOLVED:], MIN_RESOLVED):
            if newer >= MAX_RESOLVED or (alert.resolved_at or 0) < now - _LONGEST_LOOK_BACK:
                self.changes += 1
                del self._alerts[alert.subject][alert.id], self._in_order[alert.id]
                if not self._alerts[alert.subject]:
                    del self._alerts[alert.subject]


class RuleState(NamedTuple):
    """The limits are None until a learned baseline is armed. While it fires, they are those of the alert."""

    target: RuleTarget
    floor: float | None = None
    ceiling: float | None = None
    baseline: float | None = None
    band: tuple[float, float] | None = None  # where the figure usually lies in this hour
    learning: bool = False
    firing: Alert | None = None
    slid_from: float | None = None  # a baseline that it once had, if that is more than `drop` higher


class Heard(NamedTuple):
    """When the last event of a stream or a label source was dated, and how long it may pause."""

    last_event: int
    max_silence: int

    @property
    def silent_after(self) -> int:
        return self.last_event + self.max_silence


class FeedHold(NamedTuple):
    """Rules are suppressed for a stream's events that were rejected or lost, `until` then if no more are."""

    stream: Stream
    reason: str
    until: int


@dataclass(frozen=True)
class AlertsView:
    """The label stream's `last_event` and `max_silence` are those of the source that falls silent first."""

    states: Sequence[RuleState] = ()
    alerts: Sequence[Alert] = ()  # oldest first
    target_counts: Mapping[str, int] = field(default_factory=dict)  # by rule
    held: bool = False  # whether any rule is suppressed
    last_event: Mapping[Stream, int] = field(default_factory=dict)
    max_silence: Mapping[Stream, int] = field(default_factory=dict)
    label_sources: Sequence[Heard] = ()
    feed_holds: Sequence[FeedHold] = ()
