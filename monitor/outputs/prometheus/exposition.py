"""Renders one status as Prometheus text or as OpenMetrics."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from io import BytesIO
from itertools import accumulate
from typing import Any

from prometheus_client import ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from monitor.outputs.prometheus.catalogue import CATALOGUE, PREFIX, Buckets
from monitor.outputs.prometheus.rows import SEGMENT_LABELS, Family, RowKind, Scrape, Standing, segment_labels
from monitor.outputs.report.model import Report
from monitor.outputs.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_CONTENT_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_SHAPES = 256  # of labels; tasks with other segment fields have other shapes
_REMEMBERED = 20_000  # sets of labels of one shape
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_PLAIN_BELOW = 1e6  # the library writes larger numbers with an exponent

Texts = tuple[str, ...]
Samples = dict[str, bytes]  # one task's lines, by family
_with_exponent: Callable[[float], str] = floatToGoString


def asks_for_openmetrics(accept_header: str) -> bool:
    """Only the format is negotiated: other escapings would rename metrics, and each variant is cached."""
    _, content_type = choose_encoder(accept_header)
    return content_type.startswith("application/openmetrics-text")


def render_metrics(status: Status, report: Report, content_type: str = CONTENT_TYPE) -> bytes:
    """Each family of the catalogue that has a sample, once, and then the library's metrics of this process.

    An undefined value is left out, never exported as 0. It never reads the running engine, so any thread may
    call it.
    """
    return join_samples([write_samples(Scrape(status, report))], content_type)


def write_samples(scrape: Scrape) -> Samples:
    config = scrape.snapshot.config
    return _SampleWriter(config.name, config.segments, lambda kind: kind.find(scrape)).samples()


def write_standing(task: Standing) -> Samples:
    """The few samples of a task that has no figures."""
    return _SampleWriter(task.task, (), lambda kind: kind.find_without_figures(task)).samples()


def join_samples(tasks: Sequence[Samples], content_type: str) -> bytes:
    text = BytesIO()
    for name in CATALOGUE:
        if found := [samples[name] for samples in tasks if name in samples]:
            text.write(_heading(name, content_type))
            text.writelines(found)
    encode, _ = choose_encoder(content_type)
    text.write(encode(ProcessCollector(registry=None)))
    return text.getvalue()


@cache
def _heading(name: str, content_type: str) -> bytes:
    family, (encode, _) = CATALOGUE[name], choose_encoder(content_type)
    heading = Metric(PREFIX + name.removesuffix("_total"), family.help, family.type)
    return encode(_Collected(heading)).removesuffix(encode(_Collected()))  # OpenMetrics ends with `# EOF`


class _SampleWriter:
    """Writes one task's sample lines, which both formats spell alike.

    The library checks and escapes every label of every sample anew, which is too slow for many models.
    """

    def __init__(
        self, task: str, segments: Sequence[str], find: Callable[[RowKind[Any]], Iterable[Any]]
    ) -> None:
        self._task, self._segment_labels, self._find = task, segment_labels(segments), find
        self._found: dict[RowKind[Any], list[tuple[Any, Texts]]] = {}
        self._written: dict[RowKind[Any], list[str]] = {}  # those rows' labels, as text

    def samples(self) -> Samples:
        found = (family for family in CATALOGUE.values() if self._rows(family.rows))
        texts = ((family.name, "".join(self._lines(family))) for family in found)
        return {name: text.encode(errors="replace") for name, text in texts if text}

    def _lines(self, family: Family) -> list[str]:
        name = PREFIX + family.name
        samples = self._histogram(family) if family.type == "histogram" else self._samples(family)
        return [
            f"{name}{labels} {float(value) if value < _PLAIN_BELOW else _with_exponent(value)}\n"
            for labels, value in samples
            if value is not None
        ]

    def _samples(self, family: Family) -> Iterable[tuple[str, float | None]]:
        found, value_of = self._rows(family.rows), family.value
        if family.by:
            write = _label_writer(self._label_names(family))
            return [
                (write((*labels, key)), value)
                for row, labels in found
                for key, value in value_of(row).items()
            ]
        if family.rows not in self._written:
            write = _label_writer(self._label_names(family))
            self._written[family.rows] = [write(labels) for _, labels in found]
        return zip(self._written[family.rows], [value_of(row) for row, _ in found], strict=True)

    def _histogram(self, family: Family) -> Iterator[tuple[str, float]]:
        """The labels follow the suffix of each sample's name."""
        names = self._label_names(family)
        write, write_bucket = _label_writer(names), _label_writer((*names, "le"))
        for row, labels in self._rows(family.rows):
            value: Buckets = family.value(row)
            for bound, count in zip([*map(str, value.bounds), "+Inf"], accumulate(value.counts), strict=True):
                yield "_bucket" + write_bucket((*labels, bound)), count
            yield "_count" + write(labels), sum(value.counts)
            yield "_sum" + write(labels), value.total

    def _label_names(self, family: Family) -> Texts:
        names = ["task"]
        for label in family.labels:
            names += self._segment_labels if label == SEGMENT_LABELS else [label]
        return tuple(names)

    def _rows(self, kind: RowKind[Any]) -> list[tuple[Any, Texts]]:
        """Each row with its labels' values."""
        if kind not in self._found:
            rows = list(self._find(kind))
            columns: list[Any] = [[self._task] * len(rows)]
            for label, getter in kind.labels.items():
                if label == SEGMENT_LABELS:
                    columns += zip(*(getter(row).values() for row in rows), strict=True)
                else:
                    columns.append(map(getter, rows))
            self._found[kind] = list(zip(rows, zip(*columns, strict=True), strict=True))
        return self._found[kind]


@lru_cache(maxsize=_SHAPES)
def _label_writer(names: Texts) -> Callable[[Texts], str]:
    """Writes labels in the library's order. Most are those of the last scrape, so they are remembered."""
    places = sorted((name, place) for place, name in enumerate(names))
    template = "{{" + ",".join(f'{name}="{{{place}}}"' for name, place in places) + "}}"
    escaped = lru_cache(_REMEMBERED)(lambda value: value.translate(_ESCAPES))

    @lru_cache(_REMEMBERED)
    def written(values: Texts) -> str:
        # Only the samples of a rule with `*` have this label.
        return template.format(*map(escaped, values)).replace(',segment=""', "")

    return written


class _Collected(Collector):
    def __init__(self, *families: Metric) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        return iter(self._families)
