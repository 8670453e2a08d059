"""How much chosen reviews and a judge narrow the estimates, and whether the bounds hold.

python -m benchmarks.reviews --data DIR

Each run replays a week of predictions with a few true labels. Every second run gives those their weights.
"""

import argparse
import importlib.util
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.alerts.tables import Targets, head, row
from benchmarks.label_streams import START, simulate
from monitor.config import Config
from monitor.engine.metrics import allocation
from monitor.events import Floats, Ints, Labels, Mask, Predictions, SeriesKey
from monitor.replay import Replay
from monitor.scores import score_bins
from monitor.units import DAY, HOUR

METRICS = ("precision", "recall")
Random = np.random.Generator


class Week(NamedTuple):
    score: Floats
    truth: Mask
    budget: int

    @property
    def flagged(self) -> Mask:
        return self.score >= 0.5

    def figures(self, rows: Ints | slice = slice(None)) -> Floats:
        flagged, truth = self.flagged[rows], self.truth[rows]
        return (flagged & truth).sum() / np.array([flagged.sum(), truth.sum()])


def good_judge(week: Week, random: Random) -> Mask:
    """It repeats 35% of the model's mistakes, and spoils 2% of the rest."""
    return week.truth ^ (random.random(len(week.truth)) < np.where(week.flagged != week.truth, 0.35, 0.02))


def biased_judge(week: Week, random: Random) -> Mask:
    """It overlooks half of the positives as well."""
    return good_judge(week, random) & (random.random(len(week.truth)) < 0.5)


def useless_judge(week: Week, random: Random) -> Mask:
    return random.random(len(week.truth)) < week.truth.mean()


def changing_judge(week: Week, random: Random) -> Mask:
    first_half = np.arange(len(week.truth)) < len(week.truth) / 2
    return np.where(first_half, good_judge(week, random), useless_judge(week, random))


class Plan(NamedTuple):
    judge: Callable[[Week, Random], Mask] | None
    most_error: float = np.inf  # of recall, against that of as many random reviews
    chosen: bool = True


PLANS = {
    "chosen, no judge": Plan(None, 0.75),
    "chosen, good judge": Plan(good_judge, 0.55),
    "chosen, biased judge": Plan(biased_judge),
    "chosen, useless judge": Plan(useless_judge),
    "chosen, judge turns useless": Plan(changing_judge),
    "random, good judge": Plan(good_judge, chosen=False),
}


@cache
def _real(name: str, data: Path) -> Week:
    if name == "census":
        table = pd.read_csv(data / "census-2015.csv")
        return Week(table.predicted_probability.to_numpy(), table.employed.to_numpy() == 1, 2100)
    table = pd.read_csv(data / "sms-predictions.csv").merge(pd.read_csv(data / "sms-labels.csv"))
    table = table[table.model == name.removeprefix("SMS, ")]
    return Week(table.score.to_numpy(), table.label.to_numpy() == "spam", 500)


def week_of(name: str, data: Path, seed: int) -> Week:
    if name != "simulated":
        return _real(name, data)
    stream = simulate("sampled", 7, seed, rate=10)
    return Week(stream.score, stream.truth, 2100)


def choose(week: Week, proxy: Mask | None, random: Random) -> tuple[Ints, Floats]:
    """The rows and weights that `monitor sample` would give, with no label to learn from."""
    none = np.zeros(len(week.score), np.int64)
    verdicts = none - 1 if proxy is None else proxy + none
    keys = allocation.stratum_keys(none, week.flagged + none, score_bins(week.score), verdicts)
    strata = allocation.StratumTotals.of_candidates(keys)
    draw = allocation.Draw(strata, allocation.allocate(strata, week.budget, Config().label_space), random)
    rows = np.flatnonzero(draw.take(keys))
    return rows, 1 / draw.chances(keys[rows])


@cache
def _ids(count: int) -> list[str]:
    return list(map(str, range(count)))


def estimate(week: Week, proxy: Mask | None, rows: Ints, weight: Floats | None) -> Floats:
    """By metric: the estimate and its bounds, or NaN."""
    size = len(week.score)
    ids, place = _ids(size), np.arange(size)
    time = START + place * (7 * DAY // size) // (6 * HOUR) * (6 * HOUR)  # coarse times are cheaper to count
    reviews = {"topic": "reviews", "fields": {} if weight is None else {"weight": "weight"}}
    config = {"labels": [reviews, {"topic": "judge", "role": "proxy"}], "alerts": [], "windows": []}
    events: list[Predictions | Labels] = [
        Predictions(ids, time, place, week.flagged * 1, week.score, 0 * place, [SeriesKey("model", "")])
    ]
    if proxy is not None:
        events.append(Labels(ids, time, size + place, proxy * 1, source=1))
    events.append(Labels([ids[n] for n in rows], time[rows], 2 * size + rows, week.truth[rows] * 1, weight))
    with Replay(Config.model_validate(config)) as replay:
        replay.add(events)
        [found] = replay.finish(START + 8 * DAY).estimates["all"]
    return np.array([[found.values.get(m, np.nan), *found.bounds.get(m, (np.nan,) * 2)] for m in METRICS])


def ppi_recall(week: Week, proxy: Mask, rows: Ints) -> float:
    """By PPI++, for the positives among the flagged and among the rest."""
    from ppi_py import ppi_mean_pointestimate

    reviewed, positives = np.isin(np.arange(len(proxy)), rows), []
    for side in (week.flagged, ~week.flagged):
        arrays = week.truth[side & reviewed], proxy[side & reviewed], proxy[side & ~reviewed]
        share = ppi_mean_pointestimate(*(each.astype(float) for each in arrays))
        positives.append(side.sum() * float(np.squeeze(share)))
    return positives[0] / sum(positives)


class Result(NamedTuple):
    """By metric, but for the last."""

    error: Floats
    held: Mask
    width: Floats
    random_error: Floats  # of the counted figures of random reviews; a root mean square
    ppi_error: float


def run(name: str, plan: Plan, data: Path, seed: int) -> Result:
    week, random = week_of(name, data, seed), np.random.default_rng([seed, 26])
    truth, size = week.figures(), len(week.score)
    proxy = plan.judge(week, random) if plan.judge else None
    samples = [random.choice(size, week.budget, replace=False) for _ in range(10)]
    rows, weight = samples[0], np.full(week.budget, size / week.budget)
    if plan.chosen:
        rows, weight = choose(week, proxy, random)
    value, low, high = estimate(week, proxy, rows, weight if seed % 2 else None).T
    peer = np.nan
    if proxy is not None and not plan.chosen and importlib.util.find_spec("ppi_py"):
        peer = ppi_recall(week, proxy, rows) - truth[1]
    at_random = _rms(np.array([week.figures(each) - truth for each in samples]))
    return Result(value - truth, (low <= truth) & (truth <= high), high - low, at_random, peer)


def _rms(values: Floats) -> Floats:
    return np.sqrt(np.nanmean(values**2, axis=0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of the census and SMS files")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000, help="the first; those under 1000 are for tuning")
    options, targets = parser.parse_args(), Targets()
    names = ["simulated", *(["census", "SMS, naive-bayes", "SMS, logistic"] if options.data else [])]
    seeds = range(options.seed, options.seed + options.runs)
    head("Scores", "Reviews", "Recall's error", "Precision's", "Bias", "Bounds held", "Width", "PPI++")
    with ProcessPoolExecutor() as pool:
        for name in names:
            plain_width = None
            for title, plan in PLANS.items():
                runs = [pool.submit(run, name, plan, options.data, seed) for seed in seeds]
                found = Result(*map(np.array, zip(*(each.result() for each in runs), strict=True)))
                at_random, width = _rms(found.random_error), np.nanmean(found.width[:, 1])
                precision, recall = _rms(found.error) / at_random
                plain_width, what = plain_width or width, f"{name}, {title}"
                missed = 1 - found.held.mean(axis=0).min()
                targets.cell(f"{what}, share of the bounds that missed", round(missed, 6), 0.08)
                widest = 1.1 if plan.judge is useless_judge else np.inf
                row(
                    name,
                    title,
                    targets.cell(f"{what}, error of recall", recall, plan.most_error),
                    f"{precision:.2f}",
                    f"{np.nanmean(found.error[:, 1]):+.4f}",
                    f"{1 - missed:.1%}",
                    targets.cell(f"{what}, width", width / plain_width, widest),
                    "" if np.isnan(found.ppi_error).all() else f"{_rms(found.ppi_error) / at_random[1]:.2f}",
                )
    print("\nErrors are against those of as many random reviews, and widths against the first row's.")
    print(*(f"Missed: {each}" for each in targets.missed), sep="\n")
    return bool(targets.missed)


if __name__ == "__main__":
    raise SystemExit(main())
