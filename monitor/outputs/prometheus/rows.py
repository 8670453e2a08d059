"""What metrics are read from: the kinds of row that a scrape has, each with the getters of its labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from monitor import __version__
from monitor.config.rules import EACH
from monitor.engine.alerts.records import Alert, RuleState
from monitor.engine.counts.store import ALL
from monitor.engine.counts.tally import Tally
from monitor.engine.join.rows import rows_an_event
from monitor.engine.metrics.confusion import Cells, Counts
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.events import Partition, Stream
from monitor.outputs.headline import headline
from monitor.outputs.report.model import ConfusionCell, Report
from monitor.outputs.status import Pipeline, Status, task_query
from monitor.outputs.wording import segment_text

SEGMENT_LABELS = "segment_*"  # stands for one label for each segment field; its getter gives a mapping
MAX_MATRIX_CLASSES = 30

Row = TypeVar("Row")
Value = float | None | Mapping[Any, float | None]


class Scrape(NamedTuple):
    status: Status
    report: Report
    in_fleet: bool = False

    @property
    def snapshot(self) -> Snapshot:
        return self.status.snapshot


class Standing(NamedTuple):
    """What is known of any task, even of one that has no figures."""

    task: str
    alert_labels: Mapping[str, str]
    stopped_for: str | None = None
    removed: bool = False
    client: str = ""

    @staticmethod
    def of(status: Status) -> "Standing":
        config = status.snapshot.config
        return Standing(config.name, config.alert_labels, client=status.process.kafka.client)


class Family(NamedTuple):
    """A metric, with a sample for each of the `rows` for which `value` is not None.

    With `by`, `value` gives a mapping, and there is a sample for each key, under that label.
    """

    name: str
    type: Literal["gauge", "counter", "histogram"]
    help: str
    rows: "RowKind[Any]"
    value: Callable[[Any], Any]
    by: str = ""

    @property
    def labels(self) -> tuple[str, ...]:
        """Without `task`, which is on every metric."""
        return (*self.rows.labels, self.by) if self.by else tuple(self.rows.labels)


@dataclass(frozen=True, eq=False)
class RowKind(Generic[Row]):
    """A kind of row. A scrape finds these rows and their labels once, however many metrics read them."""

    find: Callable[[Scrape], Iterable[Row]]
    labels: Mapping[str, Callable[[Row], Any]]
    find_without_figures: Callable[[Standing], Iterable[Row]] = lambda _: ()

    def gauge(self, name: str, help: str, value: Callable[[Row], Value], by: str = "") -> Family:
        return Family(name, "gauge", help, self, value, by)

    def counter(self, name: str, help: str, value: Callable[[Row], Value], by: str = "") -> Family:
        return Family(name, "counter", help, self, value, by)


def segment_labels(fields: Sequence[str]) -> list[str]:
    """`user.country` becomes `segment_user_country`. Names that would collide get their position."""
    names = ["segment_" + re.sub(r"[^a-z0-9]+", "_", field.lower()).strip("_") for field in fields]
    return names if len(set(names)) == len(names) else [f"{name}_{n}" for n, name in enumerate(names, 1)]


def _attributes(*labels: str, of: str = "") -> dict[str, Callable[[Any], Any]]:
    """Labels that are the row's attributes of the same name, or those of its part `of`."""
    path = f"{of}." if of else ""
    return {label: attrgetter(path + ("class_" if label == "class" else label)) for label in labels}


class CountedClass(NamedTuple):
    model: str
    version: str
    class_: str
    counts: Counts


def _counted_classes(scrape: Scrape, tally: Tally) -> Iterator[CountedClass]:
    snapshot, space = scrape.snapshot, scrape.snapshot.config.label_space
    models = snapshot.models(snapshot.series.keys() - scrape.status.left_out.series)
    matrices = Cells.of(tally.of_several([number for number, _, _ in models])).one_vs_rest(space)
    for number, model, version in models:
        for index in space.reported:
            yield CountedClass(model, version, space.names[index], matrices[number][index].counts)


class MatrixCell(NamedTuple):
    model: str
    version: str
    window: str
    cell: ConfusionCell


def _matrix_cells(scrape: Scrape) -> Iterator[MatrixCell]:
    if len(scrape.snapshot.config.classes) <= MAX_MATRIX_CLASSES:
        for matrix in scrape.report.confusion:
            for cell in matrix.cells:
                yield MatrixCell(matrix.model, matrix.version, matrix.window, cell)


class Firing(NamedTuple):
    state: RuleState
    alert: Alert
    url: str
    missing_flags: float | None


def _firing(scrape: Scrape) -> Iterator[Firing]:
    states = [state for state in scrape.snapshot.alerts.states if state.firing]
    public_url = scrape.status.process.web.public_url
    query = task_query(scrape.report.task) if scrape.in_fleet else ""
    predicted: defaultdict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for row in scrape.report.coverage if states else ():
        predicted[row.model, row.version, row.window][row.predicted] = row.predictions
    windows = scrape.snapshot.windows.keys() - {ALL, PERIOD}
    for state in states:
        alert = state.firing
        assert alert
        url = f"{public_url}/{query}#incident={alert.id}" if public_url else ""
        by_window = [predicted[alert.model, alert.version, window] for window in windows]
        yield Firing(state, alert, url, _missing_flags(scrape.snapshot, alert, by_window))


def _missing_flags(snapshot: Snapshot, alert: Alert, by_window: list[Counter[str]]) -> float | None:
    """How many flags the baseline expects of the longest window that has none."""
    unflagged = [predicted.total() for predicted in by_window if not predicted[alert.class_name]]
    if alert.metric != "flag_rate" or alert.segment or not unflagged:
        return None
    return (alert.baseline or 0) * max(unflagged) / rows_an_event(snapshot.config)


def _each_segment(state: RuleState) -> str:
    """The values that a rule with `*` tests here."""
    wanted, segment = state.target.rule.segment, state.target.segment
    return segment_text({field: segment[field] for field, value in wanted.items() if value == EACH})


def _rule_labels(state: Callable[[Any], RuleState]) -> dict[str, Callable[[Any], Any]]:
    return {
        "rule": lambda row: state(row).target.name,
        "metric": lambda row: state(row).target.subject.metric,
        "model": lambda row: state(row).target.subject.model,
        "version": lambda row: state(row).target.subject.version,
        "class": lambda row: state(row).target.subject.class_name,
        "segment": lambda row: _each_segment(state(row)),
    }


class LabelSourceRow(NamedTuple):
    source: str
    last_event: int
    silent: bool


def _label_sources(scrape: Scrape) -> Iterator[LabelSourceRow]:
    snapshot = scrape.snapshot
    for name, heard in zip(snapshot.config.label_names, snapshot.alerts.label_sources, strict=False):
        yield LabelSourceRow(name, heard.last_event, snapshot.watermark > heard.silent_after)


class SegmentField(NamedTuple):
    field: str
    label: str


def _segment_fields(scrape: Scrape) -> Iterator[SegmentField]:
    fields = scrape.snapshot.config.segments
    return map(SegmentField, fields, segment_labels(fields))


def _of_standing(find: Callable[[Standing], Iterable[Row]], **labels: Callable[[Row], Any]) -> RowKind[Row]:
    return RowKind(lambda scrape: find(Standing.of(scrape.status)), labels, find)


class StreamRow(NamedTuple):
    stream: Stream
    status: Status


class PartitionRow(NamedTuple):
    topic: str
    partition: str
    value: int


def _partitions(scrape: Scrape, values: Callable[[Pipeline], Mapping[Partition, int]]) -> list[PartitionRow]:
    found = values(scrape.status.pipeline or Pipeline())
    return [PartitionRow(each.topic, str(each.number), found[each]) for each in sorted(found)]


_MODEL = _attributes("model", "version", "window")
_CLASS = _attributes("model", "version", "class", "window")
_COUNTED = _attributes("model", "version", "class")

SERIES = RowKind(lambda scrape: [row for row in scrape.report.series if not row.segment], _CLASS)
SEGMENTS = RowKind(
    lambda scrape: [row for row in scrape.report.series if row.segment],
    _CLASS | {SEGMENT_LABELS: attrgetter("segment")},
)
ADDED = RowKind(lambda scrape: _counted_classes(scrape, scrape.snapshot.activity.added), _COUNTED)
RETRACTED = RowKind(lambda scrape: _counted_classes(scrape, scrape.snapshot.activity.retracted), _COUNTED)
AVERAGES = RowKind(lambda scrape: scrape.report.averages, _MODEL | _attributes("average"))
MATRIX_CELLS = RowKind(_matrix_cells, _MODEL | _attributes("predicted", "actual", of="cell"))
RANKS = RowKind(lambda scrape: scrape.report.ranking, _MODEL)
TRADEOFFS = RowKind(lambda scrape: scrape.report.tradeoffs, _CLASS)
CALIBRATION = RowKind(lambda scrape: scrape.report.calibration, _CLASS)
ESTIMATES = RowKind(lambda scrape: scrape.report.estimates, _CLASS)
COVERAGE = RowKind(lambda scrape: scrape.report.coverage, _MODEL | _attributes("predicted"))
PROXY = RowKind(lambda scrape: scrape.report.proxy, _MODEL)
UNANSWERED = RowKind(lambda scrape: scrape.report.unanswered, _MODEL)
SEGMENT_FIELDS = RowKind(_segment_fields, _attributes("field", "label"))

RULES = RowKind(lambda scrape: scrape.snapshot.alerts.states, _rule_labels(lambda state: state))
FIRING = RowKind(_firing, _rule_labels(attrgetter("state")))
INCIDENTS = RowKind(
    _firing,
    {
        **FIRING.labels,
        "incident": lambda row: row.alert.id,
        "url": lambda row: row.url,
        "leading_segment": lambda row: segment_text(
            row.alert.segments[0].segment if row.alert.segments else {}
        ),
    },
)
FEED_HOLDS = RowKind(lambda scrape: scrape.snapshot.alerts.feed_holds, _attributes("stream", "reason"))
LABEL_SOURCES = RowKind(_label_sources, _attributes("source"))

STREAMS = RowKind(
    lambda scrape: [StreamRow(stream, scrape.status) for stream in Stream], _attributes("stream")
)
LAGS = RowKind(lambda scrape: _partitions(scrape, attrgetter("lag")), _attributes("topic", "partition"))
STALLS = RowKind(lambda scrape: _partitions(scrape, attrgetter("stalled")), _attributes("topic", "partition"))
STANDING = _of_standing(lambda task: [task])
BUILD = _of_standing(
    lambda task: [] if task.removed else [task], release=lambda _: __version__, client=attrgetter("client")
)
ALERT_LABELS = _of_standing(lambda task: task.alert_labels.items(), label=itemgetter(0), value=itemgetter(1))
HEADLINE = RowKind(lambda scrape: filter(None, [headline(scrape.status, scrape.report)]), {})
TASK = RowKind(lambda scrape: [scrape], {})
SERVICE = RowKind(lambda scrape: [scrape.status.pipeline] if scrape.status.pipeline else [], {})
