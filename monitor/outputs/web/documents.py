"""Renders the documents that are served, at a pace that leaves the engine most of the CPU."""

import asyncio
import gzip
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from monitor.outputs.each_task import EachTask
from monitor.outputs.page import render_page, render_page_data
from monitor.outputs.page.fleet import TaskRow, render_fleet_page
from monitor.outputs.page.model import Focus
from monitor.outputs.prometheus.budget import within_budget
from monitor.outputs.prometheus.exposition import (
    CONTENT_TYPE,
    OPENMETRICS_CONTENT_TYPE,
    Samples,
    render_metrics,
)
from monitor.outputs.prometheus.fleet import render_fleet_metrics
from monitor.outputs.report import build_report, parse_bounds, report_json, with_period
from monitor.outputs.report.comparison import Question, compare_counts
from monitor.outputs.report.mistakes import parse_segment
from monitor.outputs.report.model import Report, Warning
from monitor.outputs.report.periods import build_history
from monitor.outputs.status import FleetStatus, Status
from monitor.units import FOREVER, SECOND

_MAX_KEPT = 4
_MAX_WARNINGS = 10
_FLEET_REST = 9 * SECOND  # its tasks are paced one by one, and a slow one must not delay another's alerts

Parameters = tuple[tuple[str, str], ...]
Shown = TypeVar("Shown", Status, FleetStatus)


class Document(NamedTuple, Generic[Shown]):
    """`render` raises `InputError` for a parameter that it cannot use, and `MonitorError` for no answer."""

    render: Callable[[Shown, dict[str, str], list[Warning]], bytes]
    content_type: str
    parameters: tuple[str, ...] = ()
    longest_rest: int = FOREVER


def _in_period(status: Status, given: dict[str, str]) -> Status:
    if "from" in given or "to" in given:
        return with_period(status, parse_bounds(given.get("from"), given.get("to")))
    return status


def _reported(status: Status, given: dict[str, str], warnings: list[Warning]) -> tuple[Status, Report]:
    status = _in_period(status, given)
    report = build_report(status, curves=False)
    report.warnings += warnings
    return status, report


def _page(status: Status, given: dict[str, str], warnings: list[Warning]) -> bytes:
    return render_page(*_reported(status, given, warnings))


def _report(status: Status, given: dict[str, str], warnings: list[Warning]) -> bytes:
    segment = parse_segment(given["segment"], status.snapshot.config.segments) if "segment" in given else None
    report = build_report(_in_period(status, given), segment=segment)
    report.warnings += warnings
    return report_json(report)


def _scrape(content_type: str) -> Document[Status]:
    return Document(lambda status, _, __: render_metrics(*within_budget(status), content_type), content_type)


def _page_data(status: Status, given: dict[str, str], warnings: list[Warning]) -> bytes:
    focus = Focus(*map(given.get, Focus._fields))
    return render_page_data(*_reported(status, given, warnings), focus)


def _history(status: Status, given: dict[str, str], warnings: list[Warning]) -> bytes:
    bounds = parse_bounds(given.get("from"), given.get("to"))
    history = build_history(status.snapshot, bounds, given.get("step"), given.get("model"))
    history.warnings += warnings
    return msgspec.json.encode(history)


def _comparison(status: Status, given: dict[str, str], warnings: list[Warning]) -> bytes:
    bounds = parse_bounds(given.get("from"), given.get("to"))
    comparison = compare_counts(status, Question.parse(given), bounds)
    comparison.warnings += warnings
    return msgspec.json.encode(comparison)


PAGE = Document(_page, "text/html; charset=utf-8", ("from", "to"))
PAGE_DATA = Document(_page_data, "application/json", ("from", "to", *Focus._fields))
REPORT = Document(_report, "application/json", ("from", "to", "segment"))
HISTORY = Document(_history, "application/json", ("from", "to", "step", "model"))
COMPARISON = Document(
    _comparison, "application/json", ("baseline", "candidate", "metric", "margin", "each", "from", "to")
)
METRICS, OPENMETRICS = _scrape(CONTENT_TYPE), _scrape(OPENMETRICS_CONTENT_TYPE)


class FleetDocuments:
    """Each server has its own, since they keep what they last rendered of each task."""

    def __init__(self, clock: Callable[[], float]) -> None:
        rows, samples = EachTask[TaskRow](clock), EachTask[Samples](clock)

        def document(render: Callable[[FleetStatus], bytes], content_type: str) -> Document[FleetStatus]:
            return Document(lambda fleet, _, __: render(fleet), content_type, longest_rest=_FLEET_REST)

        def scrape(content_type: str) -> Document[FleetStatus]:
            return document(lambda fleet: render_fleet_metrics(fleet, samples, content_type), content_type)

        self.page = document(lambda fleet: render_fleet_page(fleet, rows), PAGE.content_type)
        self.metrics, self.openmetrics = scrape(CONTENT_TYPE), scrape(OPENMETRICS_CONTENT_TYPE)


@dataclass(frozen=True)
class RenderPace:
    """Durations are in milliseconds."""

    rest_factor: float = 9  # a document is served unchanged for so many times as long as it took to render
    min_reuse: int = 200
    burst: int = 10 * SECOND  # of rendering, after which each document is followed by its rest


@dataclass
class _Rendered:
    status: weakref.ref[Any]  # so that an old rendering does not keep old counts alive
    body: bytes
    expires_at: float

    @cached_property
    def gzipped(self) -> bytes:
        return gzip.compress(self.body, compresslevel=1)


class Renderer:
    """One thread, and its last few renderings. Requests take turns, and wait once it has been too busy."""

    def __init__(self, pace: RenderPace, clock: Callable[[], float]) -> None:
        self._pace, self._clock = pace, clock
        self._thread, self._turn = ThreadPoolExecutor(1, "render"), asyncio.Lock()
        self._rendered: dict[tuple[Document[Any], Parameters], _Rendered] = {}
        self._rested_at = float("-inf")

    async def body(self, document: Document[Shown], given: Parameters, status: Shown, gzipped: bool) -> bytes:
        async with self._turn:
            await asyncio.sleep((self._rested_at - self._clock()) / SECOND)
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._thread, self._body, document, given, status, gzipped)

    def close(self) -> None:
        self._thread.shutdown()

    def _body(self, document: Document[Shown], given: Parameters, status: Shown, gzipped: bool) -> bytes:
        pace, now, started = self._pace, self._clock(), time.thread_time()
        self._rendered = {
            key: kept
            for key, kept in list(self._rendered.items())[-_MAX_KEPT:]
            if kept.status() is status or now < kept.expires_at
        }
        if (document, given) not in self._rendered:
            body = document.render(status, dict(given), _unknown(document, given))
            rest = min(pace.rest_factor * (time.thread_time() - started) * SECOND, document.longest_rest)
            self._rested_at = max(self._rested_at, now - pace.rest_factor * pace.burst) + rest
            expires_at = self._clock() + max(pace.min_reuse, rest)
            self._rendered[document, given] = _Rendered(weakref.ref(status), body, expires_at)
        rendered = self._rendered[document, given]
        return rendered.gzipped if gzipped else rendered.body


def _unknown(document: Document[Any], given: Parameters) -> list[Warning]:
    known = ", ".join(document.parameters)
    return [
        Warning("unknown_parameter", f"The parameter {name[:40]!r} was ignored; this address takes {known}.")
        for name in dict(given)
        if name not in (*document.parameters, "task")
    ][:_MAX_WARNINGS]
