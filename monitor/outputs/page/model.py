"""The data that the page's scripts read. It is no public format: the report is.

It holds the report's own rows, filed by model, window and class. Beside them is only what the report lacks:
counts by time and by score, and the comparison of an incident with the time before it.
"""

from typing import NamedTuple

from msgspec import Struct, field

from monitor.engine.counts.history import Period
from monitor.events import SeriesKey
from monitor.outputs.report.model import (
    AlertRecord,
    AverageFigures,
    CalibrationRecord,
    ConfusionCell,
    EstimateRecord,
    EventCounts,
    PeriodBounds,
    Rank,
    RuleStatus,
    SeriesFigures,
    Tradeoff,
    Unanswered,
    Weights,
)

ModelKey = tuple[str, str]  # model and version


class Focus(NamedTuple):
    """What an open page asks for, beyond what every page holds."""

    model: str | None = None
    version: str | None = None
    incident: str | None = None
    class_name: str | None = None


class Notice(NamedTuple):
    """A reason not to take the absence of alerts for health."""

    title: str
    text: str


class Slots(Struct):
    """The points of a chart, by the prediction's time."""

    starts: list[int] = field(default_factory=list)
    maturity: list[float] = field(default_factory=list)
    unsettled: list[bool] = field(default_factory=list)  # silence is a label there, and does not count yet


class Silence(Struct):
    """Where no label is itself a label, once a prediction is `wait` old."""

    means: str  # as `join.unlabelled`
    wait: int
    settled_before: int
    early_metrics: tuple[str, ...]  # those that the reported labels alone give rightly


class MatrixColumns(Struct, omit_defaults=True):
    """Many of `ConfusionMatrix`, with a list for each cell that is needed. Only weights add the last two.

    Rows with metrics and bounds would take many times the room, so scripts derive a chart's points.
    """

    counts: dict[str, list[int]]
    sums: dict[str, list[float]] | None = None
    squares: dict[str, list[float]] | None = None


class ClassView(Struct):
    row: SeriesFigures
    segments: list[SeriesFigures] = field(default_factory=list)  # the worst
    segment_count: int = 0
    breakdowns: list[SeriesFigures] = field(default_factory=list)  # the worst values of each field
    estimate: EstimateRecord | None = None  # unless it would only repeat the row
    tradeoff: Tradeoff | None = None  # which the report has only for the busiest models
    calibration: CalibrationRecord | None = None  # likewise
    timeline: MatrixColumns | None = None  # by slot of the window
    curve: MatrixColumns | None = None  # TP and FP at each of `Page.edges`


class WindowView(Struct):
    """One model and version in one window."""

    classes: list[ClassView]  # as `ModelPage.classes`
    predictions: int = 0
    labelled: int = 0
    unanswered: Unanswered | None = None  # only if there are some
    rank: Rank | None = None
    averages: list[AverageFigures] = field(default_factory=list)
    confusion: list[ConfusionCell] = field(default_factory=list)  # the classes that are not shown are as one


class StoredCounts(Struct):
    """One model's outcomes in one group of classes, from which a file's scripts sum any period.

    A cell is a segment's values, places among the group's shown classes (others last) for the predicted and
    the true class, and a score bin. Cells of bin 0 count every outcome; the rest repeat those with a score.
    """

    cells: list[tuple[tuple[str, ...], int, int, int]]
    # For each step, in turn: a place in `cells`, its count, and any sums of weights and of their squares.
    steps: list[list[float]]


class StoredSteps(Struct):
    """The steps of every `StoredCounts`."""

    length: int
    slots: Slots
    stop: int  # of the last
    segmented: bool


class ModelPage(Struct):
    model: str
    version: str
    classes: list[str]
    views: dict[str, WindowView]
    rules: list[RuleStatus] = field(default_factory=list)
    stored: list[StoredCounts] = field(default_factory=list)  # one, or in a multi-label task as `classes`


class WindowPage(Struct):
    name: str
    period: Period
    slots: Slots
    complete_since: int | None = None  # where that is after the window's start
    ranking: list[Rank] = field(default_factory=list)
    ranked: int = 0
    made: Period | None = None  # the times of its outcomes' predictions, where those are `wait` earlier


class AlertRow(Struct, omit_defaults=True):
    """What a rule covers, in one period. It has the keys of a row of `series`, and those of the flag rate."""

    tp: int
    fp: int
    fn: int
    tn: int
    precision: float | None
    recall: float | None
    f1: float | None
    positive_rate: float | None
    predictions: int
    flagged: int
    flag_rate: float | None
    weighted: Weights | None = None
    unsettled: bool = False  # then only `Silence.early_metrics` are given


class BeforeAndDuring(Struct):
    segment: dict[str, str]
    before: AlertRow
    during: AlertRow


class IncidentPage(Struct):
    """An alert's own outcomes. `model` has one view, named as `window`."""

    alert: AlertRecord
    window: WindowPage
    model: ModelPage
    before: Period
    before_is_pooled: bool  # over the model's versions, since this one is new
    whole: BeforeAndDuring  # of all that the rule covers
    segments: list[BeforeAndDuring]  # as the alert's
    breakdowns: list[BeforeAndDuring]
    slots: Slots  # from before it began until after it ended
    timeline: MatrixColumns


class ScoredOutcomes(Struct):
    """What thresholds are tried on. A threshold is the whole model's, whatever segment a rule covers."""

    row: AlertRow
    curve: MatrixColumns


class IncidentSummary(Struct):
    """The figures of alerts that share a cause. Rows are None where history has none to give."""

    alerts: list[str]  # by id; the first leads, and its periods are the incident's
    during: AlertRow | None = None
    before: AlertRow | None = None  # this and the rest only while it fires
    now: AlertRow | None = None
    now_since: int | None = None
    now_until: int | None = None  # where later predictions are unsettled
    scored: ScoredOutcomes | None = None  # during it; one incident of a model and class has them


class SampledOutcomes(Struct):
    """Newest first. A row is the prediction's time and the outcome's, a series, the predicted and true
    class, a score bin and an id."""

    series: dict[int, SeriesKey] = field(default_factory=dict)
    rows: list[tuple[int, int, int, str, str, int, str]] = field(default_factory=list)


class Opening(NamedTuple):
    """What is shown until the reader chooses."""

    model: ModelKey
    window: str
    class_name: str | None


class BinaryClass(Struct):
    """What the positive class of a binary task, or a class of a multi-label one, has of its own."""

    negative: str
    threshold: float


class Page(Struct):
    build: str
    task: str
    live: bool
    connected: bool
    caught_up: bool
    as_of: str | None
    sources: tuple[str, ...]
    covers: PeriodBounds | None
    events: EventCounts
    notices: list[Notice]
    firing: list[AlertRecord]
    firing_count: int
    resolved: list[AlertRecord]
    resolved_count: int
    summaries: list[IncidentSummary]  # of `firing`, then of `resolved`
    incidents: dict[str, IncidentPage]  # by alert id
    severities: dict[str, str]
    causes: dict[str, str]
    rejections: dict[str, str]
    armed_rules: int
    learning_rules: int
    rule_count: int
    binary: bool
    paired: bool
    weighted: bool
    class_count: int  # of those that have metrics
    class_names: list[str]  # a live page asks for those that a model lacks
    min_to_rank: int
    pairs: dict[str, BinaryClass]  # by class
    segment_fields: tuple[str, ...]
    show_ids: bool
    examples: SampledOutcomes
    goals: dict[str, object]
    edges: list[float]
    mature: float  # the least maturity that counts as such
    silence: Silence | None
    windows: list[WindowPage]
    steps: StoredSteps | None
    listed: list[ModelKey]  # what the reader may choose; a live page asks for those that `models` lacks
    models: list[ModelPage]
    model_count: int
    opening: Opening | None
