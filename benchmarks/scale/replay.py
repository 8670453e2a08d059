"""`monitor replay` of Parquet, beside the release and a script that uses pandas and scikit-learn.

The file holds a week of rows, each with a 36-character id, a time, a score and a label.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import release
from benchmarks.measure import megabytes
from benchmarks.rounds import ROUNDS, interleaved, spread, verdict
from monitor.units import DAY, wall_clock

SMALL, LARGE = 1_000_000, 10_000_000
GROUP = 500_000
PANDAS_SCRIPT = """
import json, sys
import pandas as pd
from sklearn.metrics import average_precision_score, classification_report

rows = pd.read_parquet(sys.argv[1]).drop_duplicates("id")
report = classification_report(rows["label"], rows["score"] >= 0.5, output_dict=True)
print(json.dumps(report | {"average_precision": average_precision_score(rows["label"], rows["score"])}))
"""
METHOD = f"""\
Each run is a fresh process with default alerts, timed from start to exit, and its four counts are checked.
A figure is the median of {ROUNDS} interleaved rounds, with its range. A ratio is taken within each round."""

Counts = list[int]  # TN, FN, FP and TP


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


Rounds = Sequence[Mapping[str, Cost]]


def main(scratch: Path) -> None:
    print("| Rows | Contestant | Wall time, in seconds | Rows a second | CPU time | Peak resident memory |")
    print("|--:|---|--:|--:|--:|--:|")
    small = _compare(scratch, SMALL, ("pandas", "monitor", "the release"))
    large = _compare(scratch, LARGE, ("monitor", "the release"))
    print("", METHOD, "", *_targets(small, large), sep="\n")


def _compare(scratch: Path, rows: int, names: Sequence[str]) -> Rounds:
    path = scratch / f"{rows}.parquet"
    expected, replay = write_week(path, rows), ("-m", "monitor", "replay", path, "--json")
    contestants = {
        "pandas": ((sys.executable, "-c", PANDAS_SCRIPT, path), _counts_of_scikit_learn),
        "monitor": ((sys.executable, *replay), _counts_of_replay),
        "the release": ((*release.python(), *replay), _counts_of_replay),
    }
    rounds = interleaved({name: partial(_run, *contestants[name], expected, scratch) for name in names})
    for name in names:
        seconds, cpu, memory = zip(*(each[name] for each in rounds), strict=True)
        rate = f"{rows / median(seconds):,.0f}"
        cost = f"{median(cpu):.1f} s | {median(memory):.0f} MB"
        print(f"| {rows:,} | {name} | {spread(seconds)} | {rate} | {cost} |", flush=True)
    return rounds


def _targets(small: Rounds, large: Rounds) -> Iterator[str]:
    def speed_over(other: str, rounds: Rounds) -> list[float]:
        return [each[other].seconds / each["monitor"].seconds for each in rounds]

    yield "| Rows | Figure, by wall time | Measured | Target | Verdict |"
    yield "|--:|---|--:|---|---|"
    for rows, figure, values in (
        (SMALL, "Speed, over that of pandas", speed_over("pandas", small)),
        (SMALL, "Speed, over the release's", speed_over("the release", small)),
        (LARGE, "Speed, over the release's", speed_over("the release", large)),
        (LARGE, "Millions of rows a second", [LARGE / 1e6 / each["monitor"].seconds for each in large]),
    ):
        yield f"| {rows:,} | {figure} | {spread(values)} | at least 1 | {verdict(values, least=1)} |"


def _run(
    command: Sequence[str | Path], counts_of: Callable[[Any], Counts], expected: Counts, scratch: Path
) -> Cost:
    report = scratch / "report.json"
    cost = cost_of(command, report)
    if (found := counts_of(json.loads(report.read_text()))) != expected:
        raise RuntimeError(f"{command} counted {found}, and the file holds {expected}")
    return cost


def cost_of(command: Sequence[str | Path], report: Path) -> Cost:
    with report.open("w") as output:
        started, cpu_before, peak = time.perf_counter(), _children_cpu_seconds(), 0.0
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            peak = max(peak, megabytes(process.pid, "VmHWM"))
            time.sleep(0.02)
        cost = Cost(time.perf_counter() - started, _children_cpu_seconds() - cpu_before, peak)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return cost


def _counts_of_replay(report: Any) -> Counts:
    [row] = [row for row in report["series"] if row["window"] == "all"]
    return [row[cell] for cell in ("tn", "fn", "fp", "tp")]


def _counts_of_scikit_learn(report: Any) -> Counts:
    (tn, fp), (tp, fn) = (
        [round(share * side["support"]) for share in (side["recall"], 1 - side["recall"])]
        for side in (report["False"], report["True"])
    )
    return [tn, fn, fp, tp]


def _children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def write_week(path: Path, rows: int) -> Counts:
    random, start, counts = np.random.default_rng(1), wall_clock() - 7 * DAY, np.zeros(4, int)
    schema = pa.schema(
        {"id": pa.string(), "timestamp": pa.timestamp("ms"), "score": pa.float64(), "label": pa.bool_()}
    )
    with pq.ParquetWriter(path, schema) as writer:
        for first in range(0, rows, GROUP):
            ids = np.frombuffer(random.bytes(18 * GROUP).hex().encode(), "S36")
            scores = random.beta(0.4, 0.6, GROUP)
            labels = random.random(GROUP) < scores
            times = start + np.arange(first, first + GROUP) * (7 * DAY) // rows
            writer.write_table(
                pa.table([pa.array(ids).cast(pa.string()), times, scores, labels], schema=schema)
            )
            counts += np.bincount(2 * (scores >= 0.5) + labels, minlength=4)
    return counts.tolist()
