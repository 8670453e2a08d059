"""Renders one status as Prometheus text or as OpenMetrics."""

from collections.abc import Iterator
from io import BytesIO

from prometheus_client import ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from monitor.outputs.prometheus.samples import gather_families
from monitor.outputs.report.model import Report
from monitor.outputs.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_CONTENT_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"


def asks_for_openmetrics(accept_header: str) -> bool:
    """Only the format is negotiated: other escapings would rename metrics, and each variant is cached."""
    _, content_type = choose_encoder(accept_header)
    return content_type.startswith("application/openmetrics-text")


def render_metrics(status: Status, report: Report, content_type: str = CONTENT_TYPE) -> bytes:
    """Each family of the catalogue that has a sample, once, and then the library's metrics of this process.

    It never reads the running engine, so any thread may call it.
    """
    encode, _ = choose_encoder(content_type)
    ending, text = encode(_Collected()), BytesIO()  # OpenMetrics ends with `# EOF`
    for family, lines in gather_families(status, report):
        text.write(encode(_Collected(family)).removesuffix(ending))
        text.write(lines.encode())
    text.write(encode(ProcessCollector(registry=None)))
    return text.getvalue()


class _Collected(Collector):
    def __init__(self, *families: Metric) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        return iter(self._families)
