"""The CPU that a replay of 50,000 rows over one day takes, with many models or classes."""

import resource
import subprocess
import sys
from concurrent.futures import Executor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import release
from benchmarks.alerts.tables import Targets, head, row
from benchmarks.label_streams import START
from monitor.units import DAY

ROWS = 50_000
CASES = {"100 models": (100, 2), "100 classes": (1, 100), "1,000 classes": (1, 1000)}


def cpu_seconds(python: list[str], models: int, classes: int, seed: int) -> float:
    random = np.random.default_rng(seed)
    truth, other = random.integers(classes, size=(2, ROWS))
    predicted = np.where(random.random(ROWS) < 0.85, truth, other)
    times = START + np.sort(random.integers(DAY, size=ROWS))
    rows = np.c_[np.arange(ROWS), times, random.integers(models, size=ROWS), predicted, truth]
    with TemporaryDirectory() as scratch:
        data, config = Path(scratch, "rows.csv"), Path(scratch, "config.yaml")
        np.savetxt(data, rows, "%d", ",", header="id,timestamp,model,prediction,label", comments="")
        config.write_text(f"max_series: 100\n{f'classes: {list(range(classes))}' * (classes > 2)}")
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [*python, "-m", "monitor", "replay", str(data), "--config", str(config)]
        subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def table(_: Executor, seeds: range, targets: Targets) -> None:
    head("A replay with", "CPU-seconds", "The release's", "Ours over the release's")
    ours = {name: cpu_seconds([sys.executable], *case, seeds.start) for name, case in CASES.items()}
    for name, case in CASES.items():
        released = cpu_seconds(release.python(), *case, seeds.start)
        most = 1 / 3 if name == "100 classes" else 1
        row(name, f"{ours[name]:.1f}", f"{released:.1f}", targets.cell(name, ours[name] / released, most))
    ratio = targets.cell("1,000 classes over 100", ours["1,000 classes"] / ours["100 classes"], 10, ".1f")
    print(f"\n1,000 classes take {ratio} times as long as 100.")
