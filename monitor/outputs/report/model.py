"""The shape of the report. Times are ISO 8601 in UTC, and an undefined figure is null."""

from msgspec import UNSET, Struct, UnsetType, field

from monitor.engine.alerts.records import SegmentFinding


class EventCounts(Struct):
    """`predictions` and `labels` count all that were read, the rejected among them."""

    predictions: int
    labels: int
    rejected: dict[str, int]
    duplicates: int
    waiting: dict[str, int]
    expired: dict[str, int]
    folded: int


class Weights(Struct, gc=False):
    """The sums of the weights behind four counts. A row has them only in a task with weights."""

    tp: float
    fp: float
    fn: float
    tn: float


class Doubt(Struct, gc=False):
    """A row's figures that rejected rows, or those of unlisted classes, could move beyond their bounds."""

    figures: list[str]
    causes: list[str]  # reasons for rejection, or `unlisted_classes`
    reason: str


class ModelWindow(Struct, gc=False):
    model: str
    version: str
    window: str


class SeriesFigures(ModelWindow):
    class_: str = field(name="class")
    segment: dict[str, str]
    tp: int
    fp: int
    fn: int
    tn: int
    precision: float | None
    recall: float | None
    f1: float | None
    accuracy: float | None
    bounds: dict[str, tuple[float, float]]
    weighted: Weights | UnsetType = UNSET
    doubt: Doubt | UnsetType = UNSET


class AverageFigures(ModelWindow):
    average: str
    precision: float
    recall: float
    f1: float
    doubt: Doubt | UnsetType = UNSET


class Coverage(ModelWindow):
    """Of the predictions made in the window, by predicted class, how many have a label so far."""

    predicted: str
    predictions: int
    labelled: int


class Unanswered(ModelWindow):
    """Of the predictions made in the window, how many had no usable answer, and so flagged nothing."""

    predictions: int
    unanswered: int


class RuleScope(Struct, gc=False):
    rule: str
    metric: str
    model: str
    version: str
    class_: str = field(name="class")
    segment: dict[str, str]


class RuleStatus(RuleScope):
    """`floor` is null until a learned baseline is armed, and `slid_from` unless that has slid."""

    severity: str
    floor: float | None
    baseline: float | None
    firing: bool
    ceiling: float | None
    usual_range: tuple[float, float] | None
    learning: bool
    slid_from: float | None


class AlertRecord(RuleScope):
    """The figure and counts are those from `since` until it fired. `during` is from `began_at` on.

    Both figures allow for missing labels, and the counts do not.
    """

    fired_at: str | None
    resolved_at: str | None
    since: str | None
    figure: float
    floor: float
    baseline: float | None
    tp: int
    fp: int
    fn: int
    tn: int
    causes: list[str]
    id: str
    resolution: str | None
    ceiling: float | None
    predictions: int
    flagged: int
    began_at: str | None
    ended_at: str | None
    segments: list[SegmentFinding]
    during: float


class ConfusionCell(Struct, gc=False):
    predicted: str
    actual: str
    count: int
    weight: float | UnsetType = UNSET


class Confusion(ModelWindow):
    """Multiclass only. Cells of zero are left out."""

    cells: list[ConfusionCell]


class Rank(ModelWindow):
    """By F1, or macro F1. `majority_accuracy` is what always guessing the commonest class would score."""

    rank: int
    f1: float
    f1_bounds: tuple[float, float]
    separated_from_next: bool | None
    outcomes: int
    accuracy: float
    majority_accuracy: float
    enough: bool  # outcomes to be ranked; those without come after the rest
    doubt: Doubt | UnsetType = UNSET


class CurvePoint(Struct, gc=False):
    threshold: float
    tp: int
    fp: int
    fn: int
    tn: int
    weighted: Weights | UnsetType = UNSET


class Scored(ModelWindow):
    class_: str = field(name="class")
    average_precision: float | None
    roc_auc: float | None
    exact: bool  # if not, those two take the scores in one bin as tied


class CurveRecord(Scored):
    points: list[CurvePoint]


class Choice(Struct, gc=False):
    """What a threshold would have done. What was served has no threshold of its own."""

    goal: str
    threshold: float | None
    tp: int
    fp: int
    fn: int
    tn: int
    precision: float | None
    recall: float | None
    f1: float | None
    cost: float | None
    weighted: Weights | UnsetType = UNSET


class Tradeoff(Scored):
    served: Choice
    advice: list[Choice]
    what_if: list[Choice]


class CalibrationBin(Struct, gc=False):
    """One tenth of the range of scores. `score` is the mean of those in it."""

    score: float
    positive_rate: float
    count: int
    weight: float | UnsetType = UNSET


class CalibrationRecord(ModelWindow):
    """`caution` is set where the labels so far are not typical of all the predictions."""

    class_: str = field(name="class")
    bins: list[CalibrationBin]
    expected_calibration_error: float | None
    brier_score: float | None
    exact: bool  # if not, each score is taken to lie at the middle of its score bin
    caution: str | None


class EstimateRecord(ModelWindow):
    """Of all the predictions made in the window, labelled or not.

    `reason` is set where a counted figure lies outside these bounds. It says why the estimate should lead.
    """

    class_: str = field(name="class")
    predictions: int
    labelled: int = 0
    maturity: float = 1
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    reason: str | None = None


class ProxyRecord(ModelWindow):
    """Of the window's predictions, those with a proxy label, with a true one too, and with two equal ones.

    `agreement` is estimated for all that were `judged`, since reviews often favour the doubtful ones.
    """

    judged: int
    labelled: int
    agreed: int
    agreement: float | None


class MistakeRecord(Struct, gc=False):
    """`score_at_least` is the lower edge of its score's bin."""

    model: str
    version: str
    id: str
    time: str | None
    predicted: str
    actual: str
    score_at_least: float | None
    segment: dict[str, str] = field(default_factory=dict)


class MistakeCount(ModelWindow):
    """Of the mistakes with one predicted class, how many the report lists. If not all, those are a sample."""

    predicted: str
    listed: int
    total: int


class Warning(Struct, frozen=True):
    code: str
    message: str


class PeriodBounds(Struct):
    start: str | None = field(name="from")
    stop: str | None = field(name="to")


class HistoryPoint(Struct, gc=False):
    """One step. `flagged` is how many of its `predictions` were of this class, labelled or not."""

    time: str
    predictions: int
    flagged: int
    tp: int
    fp: int
    fn: int
    tn: int
    maturity: float
    weighted: Weights | UnsetType = UNSET


class HistorySeries(Struct):
    model: str
    version: str
    class_: str = field(name="class")
    points: list[HistoryPoint]


class HistoryReport(Struct):
    task: str
    period: PeriodBounds
    step: str
    series: list[HistorySeries]
    warnings: list[Warning]


class Report(Struct):
    task: str
    as_of: str | None
    events: EventCounts
    sources: list[str] = field(default_factory=list)
    covers: PeriodBounds | None = None
    period: PeriodBounds | None = None
    complete_since: dict[str, str] = field(default_factory=dict)  # for each window that may miss outcomes
    warnings: list[Warning] = field(default_factory=list)
    series: list[SeriesFigures] = field(default_factory=list)
    breakdowns: list[SeriesFigures] = field(default_factory=list)
    averages: list[AverageFigures] = field(default_factory=list)
    confusion: list[Confusion] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    unanswered: list[Unanswered] = field(default_factory=list)
    ranking: list[Rank] = field(default_factory=list)
    curves: list[CurveRecord] = field(default_factory=list)
    tradeoffs: list[Tradeoff] = field(default_factory=list)
    calibration: list[CalibrationRecord] = field(default_factory=list)
    estimates: list[EstimateRecord] = field(default_factory=list)
    proxy: list[ProxyRecord] = field(default_factory=list)
    alerts: list[AlertRecord] = field(default_factory=list)
    rules: list[RuleStatus] = field(default_factory=list)
    mistakes: list[MistakeRecord] = field(default_factory=list)
    mistake_counts: list[MistakeCount] = field(default_factory=list)
