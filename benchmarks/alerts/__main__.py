"""How fast, and how rarely falsely, the rules page, beside other methods. Exits 1 on a missed target."""

import os
import pickle
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import release
from benchmarks.alerts import diagnosis, floor, labels, real, speed
from benchmarks.alerts.others import Adwin, FixedThreshold
from benchmarks.alerts.ours import Ours, Weighted
from benchmarks.alerts.runs import Falls, Method, Result, play
from benchmarks.alerts.streams import DAY, HOUR, Traffic
from benchmarks.alerts.tables import SETTLED, Targets, head, row

DAYS = 44
MINUTES_TO_PAGE = {"steady": 18, "daily": 18, "weekly": 20, "wandering": 35, "busy": 10, "bursts": 20}
FALL_TIMES = np.linspace(SETTLED + 97, (DAYS - 3) * DAY, 13, dtype=int).tolist()  # at all hours of the day
_FEW = 3  # runs of the slower methods


def measure(
    make: Callable[[int], Method], traffic: Traffic, seeds: range, falls: Falls, days: float = DAYS
) -> Result:
    return play(make(len(seeds)), traffic.streams(days, seeds), falls, seeds.start)


def measure_release(traffic: Traffic, seeds: range, falls: Falls) -> Result:
    command = [*release.python(), "-m", "benchmarks.alerts.released"]
    job = pickle.dumps((traffic.streams(DAYS, seeds), falls, seeds.start))
    result: Result = pickle.loads(
        subprocess.run(command, input=job, stdout=subprocess.PIPE, check=True).stdout
    )
    return result


def swings(pool: Executor, seeds: range, targets: Targets) -> None:
    traffics = [Traffic("steady"), *(Traffic(k, s) for k in list(MINUTES_TO_PAGE)[1:] for s in (0.7, 1.3))]
    results = pool.map(partial(measure, Ours, seeds=seeds, falls=Falls((0.1, 0.2), FALL_TIMES)), traffics)
    head("Stream", "False pages, first 14 days", "A month after", "Minutes to page 0.10", "0.20")
    for traffic, result in zip(traffics, results, strict=True):
        name, (small, large) = f"{traffic.kind}, scale {traffic.scale}", result.medians()
        row(
            name,
            *targets.false_pages(name, result),
            targets.cell(f"{name}, a fall of 0.10", small, MINUTES_TO_PAGE[traffic.kind], "g"),
            targets.cell(f"{name}, a fall of 0.20", large, 6, "g"),
        )


def others(pool: Executor, seeds: range, _: Targets) -> None:
    traffics, falls = list(map(Traffic, MINUTES_TO_PAGE)), Falls((0.1,), FALL_TIMES)
    release.python()  # unpacks it once, before the workers need it
    methods = {
        name: pool.map(partial(measure, make, seeds=some, falls=falls), traffics)
        for name, make, some in (
            ("Ours", Ours, seeds[: 4 * _FEW]),
            ("River's ADWIN, defaults", Adwin, seeds[:_FEW]),
            ("The last hour under 0.85", FixedThreshold, seeds),
        )
    } | {
        "The last release": pool.map(partial(measure_release, seeds=seeds[: 4 * _FEW], falls=falls), traffics)
    }
    head("False pages a month / minutes to page 0.10", *MINUTES_TO_PAGE)
    for name, results in methods.items():
        row(name, *(f"{each.pages_a_month(SETTLED):.1f} / {each.medians()[0]:g}" for each in results))


def few_trials(pool: Executor, seeds: range, targets: Targets) -> None:
    rates = {"1 a minute": 1, "25 a day": 25 / DAY}
    kinds = [kind for kind in MINUTES_TO_PAGE if kind != "busy"]  # which is `wandering` at another rate
    traffics = {f"{kind}, {name}": Traffic(kind, rate=rate) for name, rate in rates.items() for kind in kinds}
    traffics["sparse, 200 a day"] = Traffic("sparse")
    falls = Falls((0.5,), FALL_TIMES[::3], 2 * DAY)
    results = pool.map(partial(measure, Ours, seeds=seeds, falls=falls), traffics.values())
    head(
        "Stream", "False pages, first 14 days", "A month after", "Share of time firing", "Hours to page 0.50"
    )
    for name, result in zip(traffics, results, strict=True):
        firing = targets.cell(f"{name}, share of time firing", result.share_firing(SETTLED), 0.1, ".3f")
        # Where whole days stray, a month's history cannot tell how bad a day may be.
        false = targets.false_pages(name, result, a_month=2 if name.startswith("sparse") else 1)
        row(name, *false, firing, f"{result.medians()[0] / HOUR:.1f}")


def weights(pool: Executor, seeds: range, targets: Targets) -> None:
    rules = {"`drop: 0.02`": {"drop": 0.02}, "`below: 0.9`, on its floor": {"below": 0.9}}
    methods = {
        f"{name}, spread {spread}": partial(Weighted, rule={"metric": "precision", **rule}, spread=spread)
        for name, rule in rules.items()
        for spread in (1, 2)
    }
    falls = Falls((0.2,), FALL_TIMES[::4], DAY)
    results = pool.map(
        partial(measure, traffic=Traffic("steady", rate=5), seeds=seeds[::3], falls=falls), methods.values()
    )
    head(
        "Log-normal amounts, 5 a minute",
        "False pages, first 14 days",
        "A month after",
        "Minutes to page 0.20",
    )
    for name, result in zip(methods, results, strict=True):
        row(name, *targets.false_pages(name, result), f"{result.medians()[0]:g}")


def early(pool: Executor, seeds: range, targets: Targets) -> None:
    many, flags = range(seeds.start, seeds.start + 200), Traffic("steady", rate=50, level=0.005)
    unlabelled, tenfold = partial(Ours, labelled=False), -9 * flags.level
    cases = {
        "A fall of 0.20, after two hours": (Ours, Traffic("steady"), many, Falls((0.2,), [2 * HOUR]), 0.25),
        "A tenfold flag rate, after two hours": (
            unlabelled,
            flags,
            many,
            Falls((tenfold,), [2 * HOUR]),
            0.25,
        ),
        "A tenfold flag rate, after two weeks": (unlabelled, flags, seeds, Falls((tenfold,), FALL_TIMES)),
    }
    results = {name: pool.submit(measure, *arguments) for name, arguments in cases.items()}
    head("Case", "Median minutes", "Nine in ten within", "False alerts a run")
    for name, future in results.items():
        result = future.result()
        slow = np.nanquantile(result.delays, 0.9, method="higher")
        false = result.pages_a_run(0, result.minutes)
        row(name, targets.cell(name, result.medians()[0], 15, "g"), f"{slow:g}", f"{false:.2f}")


def causes(pool: Executor, seeds: range, targets: Targets) -> None:
    runs = range(seeds.start, seeds.start + 40)
    head("Fall", "Alerts", "Wrong cause first", "A segment named", "Start or end over 5 minutes off")
    for kind in diagnosis.KINDS:
        verdicts = list(filter(None, pool.map(partial(diagnosis.run, kind), runs)))
        right, named, timed = np.mean(verdicts, axis=0).tolist()
        row(
            kind,
            f"{len(verdicts)} of {len(runs)}",
            targets.cell(f"{kind}, wrong cause", 1 - right, 0.05, ".1%"),
            targets.cell(f"{kind}, segment named", named, 0.05 if "everywhere" in kind else 1, ".1%"),
            targets.cell(f"{kind}, wrong times", 1 - timed, 0.1, ".1%"),
        )


def below(_: Executor, seeds: range, targets: Targets) -> None:
    print()
    targets.missed += floor.table(25 * len(seeds))


def measure_real_release(path: Path) -> real.Outcome:
    command = [*release.python(), "-m", "benchmarks.alerts.real", str(path)]
    return real.Outcome(*pickle.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def real_streams(pool: Executor, _: range, targets: Targets, folder: Path | None = None) -> None:
    if folder is None:
        print(f"\nThe real streams are skipped. Give --data a folder with {', '.join(real.FILES.values())}.")
        return
    paths = {name: folder / file for name, file in real.FILES.items() if (folder / file).exists()}
    targets.missed += [f"{folder} has no {file}" for name, file in real.FILES.items() if name not in paths]
    if not paths:
        return
    release.python()  # unpacks it once, before the workers need it
    results = [pool.map(method, paths.values()) for method in (real.measure, measure_real_release)]
    table = np.array([list(each) for each in results])  # by method, stream and figure
    head("Stream: ours / the release's", "Pages a month", "Share of time firing", "Falls of 0.20 caught")
    means = table.mean(axis=1)
    for name, figures in [*zip(paths, table.swapaxes(0, 1), strict=True), ("Mean", means)]:
        styles = zip(figures.T, (".2f", ".1%", ".0%"), strict=True)
        row(name, *(f"{ours:{style}} / {released:{style}}" for (ours, released), style in styles))
    ours, released = (real.Outcome(*each) for each in means)
    targets.cell("Real streams, pages a month", ours.pages_a_month, 1)
    if ours.share_caught <= released.share_caught:
        targets.missed.append("Real streams: no more falls are caught than by the release")


TABLES = {table.__name__: table for table in (swings, few_trials, weights, early, causes, below, others)}
TABLES |= {"labels": labels.table, "real": real_streams, "speed": speed.table}
ON_REQUEST = ("others",)  # too slow to run every time


def main(args: Namespace) -> None:
    targets, tables = Targets(), TABLES | {"real": partial(real_streams, folder=args.data)}
    with ProcessPoolExecutor(args.jobs) as pool:
        for name in args.only:
            tables[name](pool, range(args.seed, args.seed + args.runs), targets)
    if targets.missed:
        sys.exit("\n".join(f"Missed: {each}" for each in targets.missed))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=12, help="of each stream")
    parser.add_argument(
        "--seed", type=int, default=5000, help="the first; the method was tuned on those under 1000"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--only", nargs="+", choices=TABLES, default=[name for name in TABLES if name not in ON_REQUEST]
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of the real streams")
    main(parser.parse_args())
