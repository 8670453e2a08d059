"""The memory and samples of a process in which every cell has a count."""

import os
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import megabytes
from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.engine.engine import Engine
from monitor.events import Labels, Predictions, SeriesKey
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.outputs.web import documents
from monitor.scores import EDGES
from monitor.service import collect_rarely
from monitor.units import MINUTE, wall_clock

BATCH = 25_000
CASES: dict[str, dict[str, Any]] = {
    "1,000 binary models": {},
    "10 classes, 1,000 models": {"classes": 10},
    "20 classes, 200 models, 200 segments": {"classes": 20, "max_series": 200, "segments": ["s"]},
}


def main(scratch: Path) -> None:
    print("| Task | Peak memory | Samples |")
    print("|---|--:|--:|")
    for number, (name, case) in enumerate(CASES.items()):
        with get_context("spawn").Pool(1) as pool:
            memory, samples = pool.apply(filled, (case, scratch / str(number)))
        print(f"| {name} | {memory:.0f} MB | {samples:,} |", flush=True)


def config_of(case: dict[str, Any]) -> Config:
    return Config.model_validate(case | {"classes": [f"c{n}" for n in range(case.get("classes", 0))]})


def filled(case: dict[str, Any], folder: Path) -> tuple[float, int]:
    """Peak megabytes after a scrape, a report and a page, and the scrape's samples."""
    config, watermark = config_of(case), wall_clock() - 3 * MINUTE
    keys = [SeriesKey(f"m{n}", "1", ("s",) * len(config.segments)) for n in range(config.max_series)]
    classes, scores = (
        len(config.label_space.listed),
        EDGES if config.label_space.binary else np.array([np.nan]),
    )
    shape = (len(keys), classes, classes, len(scores))
    engine = Engine(config, StateFolder(folder))
    collect_rarely()
    for start in range(0, np.prod(shape), BATCH):
        cells = np.arange(start, min(start + BATCH, np.prod(shape)))
        series, predicted, truth, score = np.unravel_index(cells, shape)
        ids, times = list(map(str, cells)), np.full(len(cells), watermark)
        made = Predictions(ids, times, cells, predicted, scores[score], series, keys)
        engine.process([made, Labels(ids, times, cells, truth)], watermark)
        if start // BATCH % 10 == 0:
            engine.checkpoint(None)
    engine.process([], watermark + 2 * MINUTE)
    engine.checkpoint(None)
    status = Status(engine.snapshot(), Reading(), Pipeline(), process=config)
    bodies = [each.render(status, {}, []) for each in (documents.METRICS, documents.REPORT, documents.PAGE)]
    return megabytes(os.getpid(), "VmHWM"), sum(not line.startswith(b"#") for line in bodies[0].splitlines())
