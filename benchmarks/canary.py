"""How often the service's verdict promotes a worse canary, and when it promotes an equal one.

    python -m benchmarks.canary [--runs 20] [--first-seed 1000] [KIND ...]

The gate is polled from the canary's tenth minute. The first `pass` or `worse` ends it.
"""

from argparse import ArgumentParser
from collections import Counter

import numpy as np

from benchmarks.label_streams import JOINS, START, Stream, feeding, simulate
from monitor.outputs.report.comparison import Question, compare_counts
from monitor.outputs.report.periods import Bound, Bounds
from monitor.outputs.status import Reading, Status
from monitor.units import DAY, MINUTE

MARGIN = 0.025  # in F1, of which a fall costs about 0.05
FALLS = ("precision", "recall")
HEAD_START = 5  # days, in half of the runs; in the others the task is as young as the canary
POLLS = np.round(10 * 1.3 ** np.arange(38)).astype(np.int64) * MINUTE  # the canary's ages
# Predictions a minute for each model, and the days after which a run is given up.
TRAFFIC = dict.fromkeys(JOINS, (5.0, 20)) | {"chargebacks": (0.5, 115), "sampled": (20.0, 31)}


def run(kind: str, seed: int, fall: str) -> tuple[str, float]:
    """The first verdict that ends the rollout, and the canary's age in days."""
    rate, days = TRAFFIC[kind]
    head_start = HEAD_START * (seed // 2 % 2)
    born = START + head_start * DAY
    baseline = simulate(kind, head_start + days, 2 * seed, rate=rate)
    canary = simulate(kind, head_start + days, 2 * seed + 1, fall, rate=rate)
    streams = {"old": baseline, "new": Stream._make(column[canary.time >= born] for column in canary)}
    question, bounds = Question("old", "new", margin=MARGIN), Bounds(Bound(born))
    with feeding(streams, join=JOINS[kind], alerts=[], windows=["1d"]) as feed:
        for age in POLLS[(days * DAY >= POLLS) & (born + POLLS > streams["new"].time[0])].tolist():
            status = Status(feed.until(born + age, step=10 * DAY), Reading())
            verdict = compare_counts(status, question, bounds).verdict
            if verdict != "inconclusive":
                break
    return verdict, age / DAY


def summary(ends: list[tuple[str, float]]) -> str:
    verdicts = Counter(verdict for verdict, _ in ends)
    counted = ", ".join(f"{verdicts[name]} {name}" for name in ("pass", "worse", "inconclusive"))
    return f"{counted}; median {np.median([days for _, days in ends]):.1f} days"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(JOINS))
    parser.add_argument("--runs", type=int, default=20, help="of worse canaries; a fifth as many are equal")
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args()
    if unknown := set(args.kinds) - set(JOINS):
        parser.error(f"unknown kind: {unknown.pop()}")
    seeds = range(args.first_seed, args.first_seed + args.runs)
    for kind in args.kinds or JOINS:
        worse = [run(kind, seed, FALLS[seed % 2]) for seed in seeds]
        equal = [run(kind, seed, "") for seed in seeds[: max(args.runs // 5, 1)]]
        print(f"{kind:<12} worse canary: {summary(worse)} | equal: {summary(equal)}", flush=True)


if __name__ == "__main__":
    main()
