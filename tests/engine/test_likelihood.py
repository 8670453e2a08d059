"""The bound that spares most minutes a full test never changes what the rules find."""

import numpy as np
import pytest

from monitor.config import Rule
from monitor.engine.alerts import likelihood
from monitor.engine.alerts.baseline import LOOK_BACKS, fixed_baseline
from monitor.engine.alerts.likelihood import LookBackSums
from monitor.engine.alerts.targets import RuleLimits
from tests.driver import replayed, report_of

RULES = [
    {"metric": "precision", "drop": 0.02},
    {"metric": "precision", "below": 0.8},
    {"metric": "f1", "drop": 0, "false_page_interval": "1d"},
    {"metric": "recall", "drop": 0.02, "baseline": 0.85},
    {"metric": "flag_rate", "change": 1.1, "min_window": "4m"},
]


@pytest.mark.parametrize("seed", range(5))
def test_the_llr_never_exceeds_its_bound(seed):
    rng, rules = np.random.default_rng(seed), [Rule.model_validate(rule) for rule in RULES] * 400
    size, learns = len(rules), np.array([rule.learns for rule in rules])
    share = rng.choice([0, 1e-5, 0.01, 0.5, 0.9, 0.9999, 1], size)
    baseline = fixed_baseline(share)._replace(
        trials=np.where(learns, 10 ** rng.uniform(2, 8, size), np.inf),
        overdispersion=rng.exponential(0.01, (len(LOOK_BACKS), size)) * learns * rng.integers(2, size=size),
        dispersion=1 + rng.exponential(1, size) * learns,
        learning=learns & (rng.random(size) < 0.3),
    )
    # Few look-backs have trials, or the largest bound among them would hide a fault in the others.
    shape = (8, len(LOOK_BACKS), size)
    trials = np.round(10 ** rng.uniform(0, 7, shape)) * (rng.random(shape) < 0.1)
    successes = np.round(
        trials * np.clip(share + rng.normal(size=shape) * 10 ** rng.uniform(-4, 0, shape), 0, 1)
    )
    allowance = trials * rng.choice([0, 0.05], size) * learns
    sums, limits = (
        LookBackSums(successes, trials, trials * share, allowance, rng.uniform(1, 3, shape)),
        RuleLimits(rules),
    )
    expected = likelihood.expected_share(sums)
    bound = likelihood.llr_bound(sums, baseline, limits.has_ceiling)
    for limit, direction in ((limits.floor(expected), -1), (limits.ceiling(expected), 1)):
        found = likelihood.change_llr(sums, baseline, limit, direction).max(axis=1)
        assert (found > 10).sum() > 100
        assert (found <= bound).all()


def test_a_backtest_finds_what_the_service_finds_by_testing_every_minute_in_full(run, monkeypatch):
    rng, story = np.random.default_rng(0), run(alerts=RULES)
    # The changes are gradual, so that the LLR passes its level by little.
    drift = np.interp(np.arange(110), [30, 80, 90], [0, 1, 0])
    with monkeypatch.context() as patch:
        patch.setattr(likelihood, "llr_bound", lambda *_: np.inf)
        for amount in drift:
            flagged = rng.random(60) < 0.4 + 0.35 * amount
            right = rng.random(60) < 0.88 - 0.3 * amount
            story.play(1, list(zip(flagged.astype(int), (flagged == right).astype(int), strict=True)))
    assert {alert["metric"] for alert in story.alerts} >= {"precision", "flag_rate"}
    assert report_of(replayed(story.events, story.now, alerts=RULES))["alerts"] == story.alerts
