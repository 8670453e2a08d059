import numpy as np
import pytest

from monitor.config import load_config
from monitor.engine.metrics.allocation import Draw, StratumTotals, allocate, stratum_keys
from monitor.scores import score_bins

BINARY = load_config(None).label_space


def population(size=50_000):
    rng = np.random.default_rng(7)
    truth = rng.random(size) < 0.2
    return truth, rng.normal(np.where(truth, 1.8, -3), 1.6)


def keys_of(predicted, score, proxy=-1):
    zeros = np.zeros(len(score), np.int64)
    return stratum_keys(zeros, zeros + predicted, score_bins(score), zeros + proxy)


def errors_against_random(keys, flagged, truth, strata=None, budget=2000):
    """The standard errors of precision and recall, over those of as many random reviews."""
    strata = strata or StratumTotals.of_candidates(keys)
    reviews, size = allocate(strata, budget, BINARY), strata.candidates
    assert reviews.sum() == budget and (reviews >= 1).all() and (reviews <= size).all()
    place, hits = strata.key.searchsorted(keys), (flagged & truth).sum()
    ratios = []
    for term in (flagged * (truth - hits / flagged.sum()), truth * (flagged - hits / truth.sum())):
        spread = (np.bincount(place, term**2) - np.bincount(place, term) ** 2 / size) / (size - 1).clip(1)
        at_random = len(term) ** 2 * term.var() * (1 / budget - 1 / len(term))
        ratios.append(np.sqrt((size**2 * spread * (1 / reviews - 1 / size)).sum() / at_random))
    return ratios


@pytest.mark.parametrize(
    ("sharpness", "judge", "most"),
    [
        (1, None, 0.75),
        (1, "good", 0.55),
        (1, "coin", 0.75),
        (8, None, 0.9),
        (1 / 8, None, 1),
        (np.nan, None, 1),
    ],
)
def test_chosen_reviews_beat_random_ones(sharpness, judge, most):
    truth, logit = population()
    flagged, chance = logit >= 0, np.random.default_rng(8).random(len(truth))
    proxies = {
        None: -1,
        "good": truth ^ (chance < np.where(flagged != truth, 0.3, 0.03)),
        "coin": chance < 0.5,
    }
    keys = keys_of(flagged, 1 / (1 + np.exp(-sharpness * logit)), proxies[judge])
    precision, recall = errors_against_random(keys, flagged, truth)
    assert precision < 1 and recall < most


def test_labels_show_where_the_scores_mislead():
    truth, logit = population()
    flagged = logit >= 0
    keys = keys_of(flagged, np.where(flagged, 0.9, 0.5 / (1 + np.exp(3 + logit))))  # backwards below 0.5
    labels = StratumTotals.of_labels(keys[:3000], (flagged != truth)[:3000], np.ones(3000))
    blind = errors_against_random(keys, flagged, truth)[1]
    taught = errors_against_random(keys, flagged, truth, StratumTotals.of_candidates(keys).plus(labels))[1]
    assert taught < 0.8 < 1 < blind


@pytest.mark.parametrize("budget", [3, 40, 500])
def test_each_candidate_is_drawn_as_often_as_its_chance_says(budget):
    _, logit = population(120)
    keys = keys_of(logit >= 0, 1 / (1 + np.exp(-logit)))
    strata, rng = StratumTotals.of_candidates(keys), np.random.default_rng(9)
    reviews, taken = allocate(strata, budget, BINARY), []
    for _ in range(1500):
        draw = Draw(strata, reviews, rng)
        taken.append(np.append(draw.take(keys[:50]), draw.take(keys[50:])))
    chance = draw.chances(keys)
    assert set(np.sum(taken, axis=1)) == {min(budget, 120)} and chance.min() > 0
    assert (abs(np.mean(taken, axis=0) - chance) <= 4.5 * np.sqrt(chance * (1 - chance) / 1500)).all()


def test_a_rare_class_gets_more_than_its_share():
    space = load_config({"classes": ["cat", "dog", "fox"]}).label_space
    strata = StratumTotals.of_candidates(
        keys_of(np.repeat([0, 1, 2], [9000, 800, 200]), np.full(10_000, 0.85))
    )
    cat, dog, fox = allocate(strata, 500, space) / strata.candidates
    assert 0 < cat < dog < fox
