"""Renders one status as Prometheus text or as OpenMetrics."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from io import BytesIO
from itertools import accumulate
from typing import Any

from prometheus_client import ProcessCollector
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from monitor.outputs.prometheus.catalogue import CATALOGUE, PREFIX, Buckets
from monitor.outputs.prometheus.rows import SEGMENT_LABELS, Family, RowKind, Scrape, segment_labels
from monitor.outputs.report.model import Report
from monitor.outputs.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_CONTENT_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_REMEMBERED = 20_000  # sets of labels of one shape
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_PLAIN_BELOW = 1e6  # the library writes larger numbers with an exponent

Texts = tuple[str, ...]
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
    encode, _ = choose_encoder(content_type)
    ending = encode(_Collected())  # OpenMetrics ends with `# EOF`
    scrape, text = Scrape(status, report), BytesIO()
    samples = _SampleWriter(scrape)
    for family in CATALOGUE.values():
        if family.type == "histogram":
            text.write(encode(_Collected(_histogram(family, scrape))).removesuffix(ending))
            continue
        lines = samples.lines(family)
        if lines:
            heading = Metric(PREFIX + family.name.removesuffix("_total"), family.help, family.type)
            text.write(encode(_Collected(heading)).removesuffix(ending))
            text.write("".join(lines).encode())
    text.write(encode(ProcessCollector(registry=None)))
    return text.getvalue()


class _SampleWriter:
    """Writes one scrape's sample lines, which both formats spell alike.

    The library checks and escapes every label of every sample anew, which is too slow for many models.
    """

    def __init__(self, scrape: Scrape) -> None:
        self._scrape = scrape
        self._found: dict[RowKind[Any], list[tuple[Any, Texts]]] = {}
        self._written: dict[RowKind[Any], list[str]] = {}  # those rows' labels, as text

    def lines(self, family: Family) -> list[str]:
        name = PREFIX + family.name
        return [
            f"{name}{labels} {float(value) if value < _PLAIN_BELOW else _with_exponent(value)}\n"
            for labels, value in self._samples(family)
            if value is not None
        ]

    def _samples(self, family: Family) -> Iterable[tuple[str, float | None]]:
        found, value_of = self._rows(family.rows), family.value
        write = _label_writer(self._scrape.snapshot.config.name, self._label_names(family))
        if family.by:
            return [
                (write((*labels, key)), value)
                for row, labels in found
                for key, value in value_of(row).items()
            ]
        if family.rows not in self._written:
            self._written[family.rows] = [write(labels) for _, labels in found]
        return zip(self._written[family.rows], [value_of(row) for row, _ in found], strict=True)

    def _label_names(self, family: Family) -> Texts:
        names: list[str] = []
        for label in family.labels:
            names += (
                segment_labels(self._scrape.snapshot.config.segments) if label == SEGMENT_LABELS else [label]
            )
        return tuple(names)

    def _rows(self, kind: RowKind[Any]) -> list[tuple[Any, Texts]]:
        """Each row with its labels' values."""
        if kind not in self._found:
            rows = list(kind.find(self._scrape))
            columns: list[Any] = []
            for label, getter in kind.labels.items():
                if label == SEGMENT_LABELS:
                    columns += zip(*(getter(row).values() for row in rows), strict=True)
                else:
                    columns.append(map(getter, rows))
            labels = zip(*columns, strict=True) if columns else [()] * len(rows)
            self._found[kind] = list(zip(rows, labels, strict=True))
        return self._found[kind]


@lru_cache(maxsize=64)
def _label_writer(task: str, names: Texts) -> Callable[[Texts], str]:
    """Writes labels in the library's order. Most are those of the last scrape, so they are remembered."""
    places = sorted((name, place) for place, name in enumerate(("task", *names)))
    template = "{{" + ",".join(f'{name}="{{{place}}}"' for name, place in places) + "}}"
    escaped = lru_cache(_REMEMBERED)(lambda value: value.translate(_ESCAPES))

    @lru_cache(_REMEMBERED)
    def written(values: Texts) -> str:
        # Only the samples of a rule with `*` have this label.
        return template.format(escaped(task), *map(escaped, values)).replace(',segment=""', "")

    return written


def _histogram(family: Family, scrape: Scrape) -> Metric:
    value: Buckets = family.value(scrape)
    histogram = HistogramMetricFamily(PREFIX + family.name, family.help, labels=["task"])
    buckets = zip([*map(str, value.bounds), "+Inf"], accumulate(value.counts), strict=True)
    histogram.add_metric([scrape.snapshot.config.name], list(buckets), value.total)
    return histogram


class _Collected(Collector):
    def __init__(self, *families: Metric) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        return iter(self._families)
