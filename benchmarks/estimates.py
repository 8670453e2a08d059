"""How near the estimates come to the truth, and how often their bounds hold. Run it with `--help`."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.csv

from benchmarks.label_streams import JOINS, QUEUES, START, Stream, feeding, simulate
from monitor.engine.metrics.confusion import Cells
from monitor.engine.snapshot import Snapshot
from monitor.units import DAY, HOUR, MINUTE

KINDS = JOINS | dict.fromkeys(QUEUES, JOINS["slow"])
LOOKS = 12  # at each stream while it is healthy, and again after its fall
Row = tuple[float, float, float, bool]  # the errors of the window and the estimate, its bounds' width, a hold


def judged(snapshot: Snapshot, stream: Stream) -> Iterator[tuple[str, Row]]:
    """An estimate that is null counts as a miss, with the window's error."""
    [window] = snapshot.config.windows
    start, stop = snapshot.span_of(window)
    made = slice(*stream.time.searchsorted([start, stop]))
    flagged, truth = stream.score[made] >= 0.5, stream.truth[made]
    matrices = Cells.of(snapshot.windows[window].total).one_vs_rest(snapshot.config.label_space)
    for estimate in snapshot.estimates.get(window, ()):
        for metric, trials in (("precision", flagged.sum()), ("recall", truth.sum())):
            counted = matrices[estimate.series][1].value(metric)
            counted = np.nan if counted is None else counted  # no label came in the window
            if trials:
                true = (flagged & truth).sum() / trials
                low, high = estimate.bounds.get(metric, (np.nan, np.nan))
                error = abs(estimate.values.get(metric, counted) - true)
                yield metric, (abs(counted - true), error, high - low, low <= true <= high)


def simulated(kind: str, seeds: range) -> dict[str, list[Row]]:
    """Each seed has its own rate and delays. The looks after a fall begin when half the window has fallen."""
    window, warm, step = (14 * DAY, 75 * DAY, DAY) if kind == "chargebacks" else (DAY, 21 * DAY, 29 * HOUR)
    rows = defaultdict(list)
    for seed in seeds:
        random = np.random.default_rng(seed)
        fall_at = START + warm + LOOKS * step + int(random.uniform(0, 7 * DAY))
        looks = {
            "healthy": fall_at - step * np.arange(LOOKS)[::-1],
            "after a fall": fall_at + window // 2 + step // 4 * np.arange(LOOKS),
        }
        days = (looks["after a fall"][-1] - START) / DAY + 1
        rate, scale = random.uniform(10, 30), random.uniform(0.7, 1.4)
        stream = simulate(kind, days, seed, ("precision", "recall")[seed % 2], fall_at, rate, scale)
        with feeding({"model": stream}, join=KINDS[kind], windows=[f"{window // DAY}d"], alerts=[]) as feed:
            for state, times in looks.items():
                for time in times.tolist():
                    for metric, row in judged(feed.until(time, 3 * DAY), stream):
                        rows[f"{kind}, {state}, {metric}"].append(row)
    return rows


def recorded(path: Path, window: str, wait: str, looks: int) -> dict[str, list[Row]]:
    """The looks are at random times after the first third of the file."""
    table = pyarrow.csv.read_csv(path).sort_by("timestamp")
    time, label_time = (
        table[name].to_numpy().astype("datetime64[ms]").astype(np.int64)
        for name in ("timestamp", "label_time")
    )
    stream = Stream(time, table["score"].to_numpy(), table["label"].to_numpy() == 1, label_time)
    times = np.random.default_rng(1000).integers(time[len(time) // 3], time[-1], looks)
    rows = defaultdict(list)
    with feeding({"model": stream}, join={"wait": wait}, windows=[window], alerts=[]) as feed:
        for moment in np.sort(times // MINUTE * MINUTE - 1).tolist():
            for metric, row in judged(feed.until(moment, 3 * DAY), stream):
                rows[f"{path.name}, last {window}, {metric}"].append(row)
    return rows


def show(rows: dict[str, list[Row]]) -> None:
    for name, found in rows.items():
        counted, estimated, width, held = np.nanmean(np.array(found, float), axis=0)
        print(
            f"| {name} | {len(found)} | {counted:.3f} | {estimated:.3f} | {width:.3f} | {held:.0%} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="*", default=list(KINDS), choices=list(KINDS))
    parser.add_argument("--first-seed", type=int, default=2000, help="lower seeds were used in development")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--looks", type=int, default=300, help="at each file")
    parser.add_argument(
        "--file",
        nargs=3,
        action="append",
        default=[],
        metavar=("CSV", "WINDOW", "WAIT"),
        help="a real stream, with the columns timestamp, score, label and label_time",
    )
    options = parser.parse_args()
    print("| Stream | Looks | Window's error | Estimate's error | Width of bounds | Bounds held |")
    print("|---|---|---|---|---|---|")
    for kind in options.kinds:
        show(simulated(kind, range(options.first_seed, options.first_seed + options.seeds)))
    for path, window, wait in options.file:
        show(recorded(Path(path), window, wait, options.looks))


if __name__ == "__main__":
    main()
