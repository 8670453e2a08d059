"""Plants falls in segmented traffic, and checks what their alerts say of them."""

from collections.abc import Iterator
from contextlib import closing
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.alerts.ours import START
from benchmarks.alerts.streams import DAY, HOUR
from benchmarks.published import published
from monitor.config import Config
from monitor.engine.alerts.records import Alert
from monitor.engine.checkpoint import StateFolder
from monitor.engine.engine import Engine
from monitor.events import Floats, SeriesKey
from monitor.units import MINUTE

FIELDS = {"country": 8, "platform": 4, "tier": 3}
KINDS = ("one field", "two fields", "two countries", "everywhere", "everywhere, in log-odds", "mix")
TRIALS, FALL = 60, 0.10  # a minute, and of the model's precision
_CELLS = np.array(list(product(*map(range, FIELDS.values()))))


class Traffic(NamedTuple):
    """By combination of the fields."""

    volume: Floats
    precision: Floats


class Verdict(NamedTuple):
    right_cause: bool
    named_segment: bool
    right_times: bool


def run(kind: str, seed: int) -> Verdict | None:
    """Nine days with a fall of 30 to 90 minutes near their end. None if no alert came."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    normal, fallen, expected = next(_scenarios(random, kind))
    began = 8 * DAY + int(random.integers(DAY))
    ended = began + int(random.integers(30, 91))
    alerts = [
        a
        for a in _alerts(random, normal, fallen, range(began, ended))
        if a.fired_at > (START + began) * MINUTE
    ]
    if not alerts:
        return None
    alert, named = alerts[0], [finding.segment for finding in alerts[0].segments]
    if expected:
        right = bool(named) and named[0] in expected and "mix" not in alert.causes
    else:
        right = not named and (alert.causes[0] == "mix") == (kind == "mix")
    times = zip((alert.began_at, alert.ended_at or 0), (began, ended), strict=True)
    return Verdict(right, bool(named), all(abs(found / MINUTE - START - true) <= 5 for found, true in times))


def _scenarios(
    random: np.random.Generator, kind: str
) -> Iterator[tuple[Traffic, Traffic, list[dict[str, str]]]]:
    """Normal traffic, the traffic of the fall, and the segments in which it lies. Some draws have no room."""
    while True:
        shares = [
            random.dirichlet(np.full(size, 2.0))[_CELLS[:, n]] for n, size in enumerate(FIELDS.values())
        ]
        odds = 2.4 + sum(random.normal(0, 0.35, size)[_CELLS[:, n]] for n, size in enumerate(FIELDS.values()))
        fields = np.sort(random.choice(len(FIELDS), 2 if kind == "two fields" else 1, replace=False))
        cells = _CELLS[random.choice(len(_CELLS), 1)]
        if kind == "two countries":
            fields, cells = np.array([0]), _CELLS[random.choice(len(_CELLS), 2)]
        inside = (_CELLS[:, None, fields] == cells[:, fields]).all(axis=2).any(axis=1)
        normal = Traffic(np.prod(shares, axis=0), _logistic(odds - 2 * inside * (kind == "mix")))
        volume, precision = normal
        part, level = volume[inside].sum(), volume @ precision
        if kind == "everywhere":
            yield normal, Traffic(volume, precision - FALL), []
        elif kind == "everywhere, in log-odds":
            lowered = (_logistic(odds - shift) for shift in np.arange(0, 3, 0.01))
            yield normal, Traffic(volume, next(p for p in lowered if volume @ p <= level - FALL)), []
        elif kind == "mix":
            weak = volume * inside / part
            if (moved := FALL / (level - weak @ precision)) < 0.8:
                yield normal, Traffic(volume + moved * (weak - volume), precision), []
        elif part < 0.6 and precision[inside].min() > FALL / part:
            names = list(FIELDS)
            segments = [{names[field]: str(cell[field]) for field in fields} for cell in cells]
            yield normal, Traffic(volume, precision - inside * FALL / part), segments


def _logistic(odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-odds))


def _alerts(random: np.random.Generator, normal: Traffic, fallen: Traffic, fall: range) -> list[Alert]:
    minutes = np.arange(fall.stop + 2 * HOUR)
    during = ((minutes >= fall.start) & (minutes < fall.stop))[:, None]
    trials = random.poisson(TRIALS * np.where(during, fallen.volume, normal.volume))
    hits = random.binomial(trials, np.where(during, fallen.precision, normal.precision))
    counts = np.stack([trials - hits, hits], axis=1)
    old = counts[: fall.start - DAY]  # only the baseline reads these, so one cell may hold them all
    old[..., 0], old[..., 1:] = old.sum(axis=2), 0
    minute, truth, cell = cells = np.nonzero(counts)
    ones, keys = np.ones_like(cell), [SeriesKey("model", "", tuple(map(str, cell))) for cell in _CELLS]
    columns = (0 * ones, (START + minute) * MINUTE, counts[cells], ones, truth, np.nan * ones, cell)
    rules = [{"metric": "precision", "drop": 0.02}]
    config = Config.model_validate({"segments": list(FIELDS), "windows": [], "alerts": rules})
    with TemporaryDirectory() as scratch, closing(StateFolder(Path(scratch))) as folder:
        engine = Engine(config, folder)
        engine.process_published([published(columns, keys)], (START + len(minutes)) * MINUTE)
        return list(engine.snapshot().alerts.alerts)
