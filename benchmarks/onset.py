"""How near an alert's `began_at` is to the true start of a fall, where labels are late.

python -m benchmarks.onset slow uneven --seeds 1000 1007
"""

import argparse
from typing import NamedTuple

import numpy as np

from benchmarks.label_streams import JOINS, START, feeding, simulate
from monitor.engine.alerts.records import Alert
from monitor.units import DAY, HOUR


class Plan(NamedTuple):
    """The fall begins within a week of `healthy` days, and lasts for the `fallen` days that are left."""

    healthy: int
    fallen: int
    rate: float  # predictions a minute


class Errors(NamedTuple):
    """In hours."""

    at_first: float
    in_the_end: float


PLANS = dict.fromkeys(JOINS, Plan(14, 14, 20)) | {"chargebacks": Plan(14, 68, 5)}


def run(kind: str, metric: str, seed: int) -> Errors | None:
    """Of the first alert that fires after the fall began, or None if none does."""
    plan = PLANS[kind]
    fall_at = START + plan.healthy * DAY + int(np.random.default_rng(seed).integers(7 * DAY))
    end = fall_at + plan.fallen * DAY
    stream = simulate(kind, (end - START) / DAY, seed, metric, fall_at, plan.rate)
    seen: list[Alert] = []
    rules = [{"metric": metric, "drop": 0.02}]
    with feeding({"model": stream}, join=JOINS[kind], alerts=rules, windows=[]) as feed:
        feed.until(fall_at, step=7 * DAY)
        for day in range(1, plan.fallen + 1):
            alerts = feed.until(fall_at + day * DAY).alerts.alerts
            seen += [alert for alert in alerts if alert.fired_at > fall_at][:1]
    if not seen:
        return None
    return Errors(*(abs(alert.began_at - fall_at) / HOUR for alert in (seen[0], seen[-1])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=list(JOINS))
    parser.add_argument("--seeds", nargs=2, type=int, default=[1000, 1007], metavar=("FIRST", "PAST"))
    options = parser.parse_args()
    print("| Stream | Fall | Paged | Median error, on the day it fires | Median, in the end | Worst |")
    for kind in options.kinds:
        for metric in ("precision", "recall"):
            runs = [run(kind, metric, seed) for seed in range(*options.seeds)]
            errors = np.array([each for each in runs if each])
            hours = [*np.median(errors, axis=0), errors[:, 1].max()] if len(errors) else []
            cells = [kind, metric, f"{len(errors)} of {len(runs)}", *(f"{each:.1f} h" for each in hours)]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
