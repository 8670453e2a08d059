"""Disk and memory level off once rows expire. The engine is handed its watermark, so a day takes seconds."""

import os
from pathlib import Path

import numpy as np

from benchmarks.measure import disk_bytes, megabytes
from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.engine.engine import Engine
from monitor.events import Labels, Predictions, SeriesKey
from monitor.units import HOUR, MINUTE

PAIRS, STEP = 25_000, 5 * MINUTE


def main(scratch: Path, size: float = 1) -> None:
    pairs = round(PAIRS * size)
    engine = Engine(Config.model_validate({"join": {"wait": "1h"}}), StateFolder(scratch))
    random, places, series = np.random.default_rng(0), np.arange(pairs), np.zeros(pairs, np.int64)
    print("| Hours | Events | Most disk | Anonymous memory |\n|---|---|---|---|")
    most = 0
    for step, watermark in enumerate(range(STEP, 24 * HOUR + 1, STEP), 1):
        ids = [f"{step}-{n}" for n in range(pairs)]
        times, scores = random.integers(watermark - STEP, watermark, pairs), random.random(pairs)
        made = Predictions(ids, times, places, (scores >= 0.5) * 1, scores, series, [SeriesKey("m", "")])
        engine.process([made, Labels(ids, times, places, (random.random(pairs) < scores) * 1)], watermark)
        engine.checkpoint(None)
        most = max(most, disk_bytes(scratch))
        if watermark % (6 * HOUR) == 0:
            memory = megabytes(os.getpid(), "RssAnon")
            print(f"| {watermark // HOUR} | {2 * pairs * step:,} | {most / 1e6:.0f} MB | {memory:.0f} MB |")
            most = 0
