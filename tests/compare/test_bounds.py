"""How often the verdict is wrong when the candidate is exactly `margin` worse. `-s` prints the rates."""

import itertools

import numpy as np
import pytest

from monitor.config.classes import LabelSpace
from monitor.engine.metrics.comparison import ALPHA, estimate_difference
from monitor.engine.metrics.confusion import Cells

RUNS = 200
BINARY = LabelSpace([["0"], ["1"]], binary=True)
THREE = LabelSpace([["a"], ["b"], ["c"]], binary=False)


class Population:
    """The chance of each truth, baseline's class and candidate's class. The candidate spoils some answers."""

    def __init__(self, shares, error, spoiled, metric, negative_weight=1):
        size, self.metric = len(shares), metric
        self.task = BINARY if size == 2 else THREE

        def confusing(rate):
            return np.where(np.eye(size), 1 - rate, rate / (size - 1))

        joint = np.einsum("t,tb,bc->tbc", shares, confusing(error), confusing(spoiled))
        self.truth, self.old, self.new = np.indices(joint.shape).reshape(3, -1)
        self.weight = np.where(self.old == 0, negative_weight, 1.0)  # unflagged cases are sampled less
        self.chances = joint.ravel() / self.weight / (joint.ravel() / self.weight).sum()
        self.margin = -self.estimate(self.chances, self.chances).difference

    def estimate(self, old, new, **options):
        sides = (
            Cells(0 * predicted, predicted, self.truth, counts, counts * self.weight, counts * self.weight**2)
            for predicted, counts in ((self.old, old), (self.new, new))
        )
        return estimate_difference(*sides, self.task, self.metric, **options)

    def verdicts(self, size, paired, random, margin):
        for _ in range(RUNS):
            old = random.multinomial(size, self.chances)
            new = old if paired else random.multinomial(size // 2, self.chances)
            yield self.estimate(old, new, products=old * self.weight**2 if paired else None).verdict(margin)


POPULATIONS = {
    "balanced": ([0.5, 0.5], 0.1, 0.012),
    "rare": ([0.98, 0.02], 0.005, 0.001),
    "perfect baseline": ([0.8, 0.2], 0, 0.01),
    "three classes": ([0.7, 0.25, 0.05], 0.1, 0.01),
}


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("metric", ["precision", "recall", "f1", "accuracy"])
def test_one_look_is_seldom_wrong_at_the_margin(metric, paired):
    random, rates = np.random.default_rng(15), {}
    cases = [(name, size, 1) for name, size in itertools.product(POPULATIONS, (30, 500, 20_000))]
    for name, size, weight in [*cases, ("rare", 500, 20), ("balanced", 20_000, 20)]:
        population = Population(*POPULATIONS[name], metric, weight)
        verdicts = list(population.verdicts(size, paired, random, population.margin))
        rates[name, size, weight] = verdicts.count("pass") / RUNS, verdicts.count("worse") / RUNS
    print(metric, paired, "most wrong pass and worse:", np.max(list(rates.values()), axis=0))
    assert {case: rate for case, rate in rates.items() if rate[0] > 0.05} == {}
    assert np.mean([worse for _, worse in rates.values()]) <= 0.025


@pytest.mark.parametrize(("paired", "size"), [(True, 4000), (False, 100_000)])
def test_a_candidate_that_is_nearly_as_good_passes(paired, size):
    population = Population([0.5, 0.5], 0.1, 0.002, "f1")
    verdicts = list(population.verdicts(size, paired, np.random.default_rng(16), 0.01))
    assert verdicts.count("pass") > 0.95 * RUNS


def plain_f1(population, predicted, counts):
    """F1 and its variance by the delta method, for every run and minute at once."""
    hits = counts @ ((predicted == 1) & (population.truth == 1))
    misses = counts @ (predicted != population.truth)
    whole = np.maximum(2 * hits + misses, 1)
    f1 = 2 * hits / whole
    return f1, (4 * (1 - f1) ** 2 * hits + f1**2 * misses) / whole**2


@pytest.mark.parametrize("shadow", [True, False])
@pytest.mark.parametrize(("name", "per_minute"), [("balanced", 5), ("balanced", 1000), ("rare", 200)])
def test_asking_every_minute_for_a_day_is_seldom_wrong(name, per_minute, shadow):
    population, random = Population(*POPULATIONS[name], "f1"), np.random.default_rng(17)
    old, other = random.poisson(per_minute * population.chances, (2, RUNS, 1440, 8)).cumsum(axis=2)
    new = old if shadow else other
    before, old_variance = plain_f1(population, population.old, old)
    after, new_variance = plain_f1(population, population.new, new)
    # No 95% bounds are narrower than these, so only the minutes that they pass need the real test.
    close = after - before - 1.9 * np.sqrt(old_variance + new_variance) > -population.margin

    def wrong_runs(alpha):
        return sum(
            any(
                population.estimate(old[run, minute], new[run, minute], sequence_alpha=alpha).lower
                > -population.margin
                for minute in np.flatnonzero(close[run])
            )
            for run in range(RUNS)
        )

    wrong, wrong_with_one_look = wrong_runs(ALPHA) / RUNS, wrong_runs(None) / RUNS
    print(name, per_minute, shadow, "wrong pass:", wrong, "with bounds for one look:", wrong_with_one_look)
    assert wrong <= 0.05
    assert shadow or wrong_with_one_look > 0.05
