"""False pages, and the time to page, where labels come late, unevenly or for a sample.

Each run is healthy at first. Then precision falls by 0.10 and recovers, and later recall falls by as much.
"""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from benchmarks.alerts.tables import Targets, head, row
from benchmarks.label_streams import START, Stream, alerts_of, label_times, simulate
from monitor.units import DAY, FOREVER, HOUR

METRICS = ("precision", "recall")
_RUNS = 4


class Case(NamedTuple):
    kind: str
    hours_to_page: float = np.inf  # the target
    mishap: str = ""
    healthy_days: int = 35
    fall_days: int = 4
    rate: float = 20


CASES = {
    "slow": Case("slow", 22),
    "uneven": Case("uneven", 22),
    "office": Case("office", 24),
    "backlog": Case("backlog", 24),
    "sampled": Case("sampled", 96, fall_days=7),
    "chargebacks": Case("chargebacks", 16 * 24, healthy_days=100, fall_days=20, rate=5),
    "uneven, a day's labels come late": Case("uneven", mishap="delayed"),
    "uneven, a day's labels are lost": Case("uneven", mishap="lost"),
    "chargebacks, a day's labels come late": Case(
        "chargebacks", mishap="delayed", healthy_days=100, fall_days=20, rate=5
    ),
    "sampled, a quarter as many flags reviewed": Case("sampled", mishap="fewer flags", fall_days=7),
    "uneven, half as many reviewed": Case("uneven", mishap="fewer"),
}


class Outcome(NamedTuple):
    false_pages: list[int]  # by metric, before the first fall
    healthy_days: float
    hours: list[float]  # by metric, until it paged


def stream_of(case: Case, seed: int) -> tuple[Stream, list[int], int]:
    """With the time of each metric's fall, and the end. Both fall at any hour of the week."""
    random = np.random.default_rng([seed, 24])
    first = START + case.healthy_days * DAY + int(random.integers(7 * DAY))
    falls = [first, first + 2 * case.fall_days * DAY + int(random.integers(DAY))]
    end = falls[1] + case.fall_days * DAY
    time, score, truth, _ = simulate(case.kind, (end - START) / DAY, seed, rate=case.rate)
    flagged, chance = score >= 0.5, random.random(len(time))
    truth &= ~(flagged & (chance < 0.112) & (time >= first) & (time < first + case.fall_days * DAY))
    truth |= ~flagged & (chance < 0.047) & (time >= falls[1])
    labelled = label_times(case.kind, time, flagged, truth, random)

    at, chance = first - 12 * DAY, random.random(len(time))
    out = (labelled >= at) & (labelled < at + DAY)
    if case.mishap == "delayed":
        labelled[out] = at + DAY + (labelled[out] - at) // 24
    dropped = {
        "lost": out,
        "fewer": (time >= at) & (chance < 0.5),
        "fewer flags": (time >= at) & flagged & (chance < 0.75),
    }
    labelled[dropped.get(case.mishap, False)] = FOREVER
    return Stream(time, score, truth, labelled), falls, end


def run(case: Case, seed: int) -> Outcome:
    stream, falls, end = stream_of(case, seed)
    alerts = alerts_of(stream, case.kind, end)
    fired = [[alert.fired_at for alert in alerts if alert.metric == metric] for metric in METRICS]
    hours = [
        min((time for time in times if fall < time <= fall + case.fall_days * DAY), default=np.inf) - fall
        for times, fall in zip(fired, falls, strict=True)
    ]
    false = [sum(time <= falls[0] for time in times) for times in fired]
    return Outcome(false, (falls[0] - START) / DAY, [each / HOUR for each in hours])


def table(pool: Executor, seeds: range, targets: Targets) -> None:
    """A mishap gets half as many runs, since only its false pages have a target."""
    runs = {
        name: [pool.submit(run, case, seed) for seed in seeds[: _RUNS // (2 if case.mishap else 1)]]
        for name, case in CASES.items()
    }
    head(
        "Labels",
        *(f"False {each} pages a month" for each in METRICS),
        *(f"Hours to page {each}" for each in METRICS),
    )
    for name, futures in runs.items():
        false, days, hours = map(np.array, zip(*(future.result() for future in futures), strict=True))
        rates, medians = false.sum(axis=0) * 30 / days.sum(), np.median(hours, axis=0)
        row(
            name,
            *(
                targets.cell(f"{name}, false {m} pages", each, 1)
                for m, each in zip(METRICS, rates, strict=True)
            ),
            *(
                targets.cell(f"{name}, hours to page {m}", each, CASES[name].hours_to_page, ".0f")
                for m, each in zip(METRICS, medians, strict=True)
            ),
        )
