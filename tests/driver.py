"""Drives the engine with the oracle's events."""

import json

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.engine.engine import Engine
from monitor.engine.limits import ENGINE_LIMITS
from monitor.events import Labels, Predictions, SeriesKey
from monitor.outputs.prometheus import render_metrics
from monitor.outputs.report import build_report, report_json
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.replay import Replay
from tests.oracle import L, P

START = 1_767_225_600_000  # 2026-01-01T00:00:00Z


def columns(events):
    def shared(rows):
        ints = (
            np.array([getattr(row, name) for row in rows], np.int64) for name in ("time", "place", "value")
        )
        return [row.id for row in rows], *ints

    predictions = [event for event in events if isinstance(event, P)]
    numbers = {}
    series = [numbers.setdefault(SeriesKey(p.model, p.version, p.segment), len(numbers)) for p in predictions]
    scores = np.array([p.score for p in predictions], float)
    return [
        Predictions(*shared(predictions), scores, np.array(series, np.int64), list(numbers)),
        Labels(*shared([event for event in events if isinstance(event, L)])),
    ]


def replayed(events, watermark, chunk=1 << 30, limits=ENGINE_LIMITS, **config):
    with Replay(Config.model_validate(config), limits) as replay:
        replay.add(batch for n in range(0, len(events), chunk) for batch in columns(events[n : n + chunk]))
        return replay.finish(watermark)


def report_of(snapshot):
    return json.loads(report_json(build_report(Status(snapshot, Reading()))))


def row_of(report, part="series", **wanted):
    [row] = [row for row in report[part] if all(row[key] == value for key, value in wanted.items())]
    return row


def cells(row):
    return row["tp"], row["fp"], row["fn"], row["tn"]


def samples(text):
    """Exposition text as {(name, ((label, value), ...)): value}, parsed as a scraper would."""
    families = text_string_to_metric_families(text)
    return {(s.name, tuple(sorted(s.labels.items()))): s.value for family in families for s in family.samples}


def values_of(text, name, **labels):
    """Parses only that metric's lines, since tests poll and the parser is slow."""
    lines = "\n".join(line for line in text.split("\n") if line.startswith(f"classifier_{name}"))
    return [
        value
        for (found, has), value in samples(lines).items()
        if found == f"classifier_{name}" and set(labels.items()) <= set(has)
    ]


class Driver:
    def __init__(self, path, limits=ENGINE_LIMITS, **config):
        self.path, self._limits, self._settings = path, limits, config
        self._open()

    def feed(self, events=(), watermark=START, caught_up=True):
        self.engine.process(columns(events), watermark, caught_up=caught_up)
        return self

    def restart(self, checkpoint=True, **edits):
        if checkpoint:
            self.engine.checkpoint(self.engine.source_position)
        self.close()
        self._settings |= edits
        self._open()
        return self

    def close(self):
        self._folder.close()

    def report(self):
        return report_of(self.engine.snapshot())

    def row(self, window="all", **wanted):
        return row_of(self.report(), window=window, **wanted)

    def metrics(self):
        status = Status(
            self.engine.snapshot(), Reading(), Pipeline(caught_up=True), process=self.engine.config
        )
        return render_metrics(status, build_report(status)).decode()

    def _open(self):
        self._folder = StateFolder(self.path)
        self.engine = Engine(Config.model_validate(self._settings), self._folder, self._limits)


def pairs(pairs, time=START, prefix="", **fields):
    """A prediction and its label for each (predicted, true)."""
    return [
        event
        for n, (predicted, truth) in enumerate(pairs)
        for event in (
            P(f"{prefix}{time}-{n}", time, predicted, **fields),
            L(f"{prefix}{time}-{n}", time, truth),
        )
    ]


def confusion(tp=0, fp=0, fn=0, tn=0):
    return [(1, 1)] * tp + [(1, 0)] * fp + [(0, 1)] * fn + [(0, 0)] * tn
