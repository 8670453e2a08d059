"""Curves, advice, ranking and mistakes."""

import numpy as np
import pytest
from sklearn import metrics

from monitor.config import Config
from monitor.engine.metrics.comparison import standing_of
from monitor.engine.metrics.confusion import Cells, Counts
from monitor.units import HOUR, MINUTE
from tests.driver import START, cells, confusion, pairs, row_of, values_of
from tests.oracle import L, P


def scored(scores, truth=None, prefix=""):
    events = [P(f"{prefix}{n}", START, int(score >= 0.5), score=score) for n, score in enumerate(scores)]
    return events + [L(f"{prefix}{n}", START, int(y)) for n, y in enumerate(() if truth is None else truth)]


def sample(seed, size=3000, spread=2.0, shift=0.0):
    """Calibrated scores; a wide spread piles them up near 0 and 1."""
    rng = np.random.default_rng(seed)
    scores = 1 / (1 + np.exp(-rng.normal(shift, spread, size)))
    return scores, rng.random(size) < scores


def counts_at(threshold, scores, truth):
    tn, fp, fn, tp = metrics.confusion_matrix(truth, scores >= threshold, labels=[False, True]).ravel()
    return tp, fp, fn, tn


def test_a_curve_is_exact_at_every_hundredth(drive):
    scores, truth = sample(0)
    scores[:1010] = np.tile([float(f"{n / 100:.2f}") for n in range(101)], 10)
    points = row_of(drive().feed(scored(scores, truth)).report(), "curves", window="1h")["points"]
    assert [point["threshold"] for point in points] == [n / 100 for n in range(101)]
    assert [cells(point) for point in points] == [counts_at(n / 100, scores, truth) for n in range(101)]


@pytest.mark.parametrize("score", [0.5, 0.29, 0.7])
def test_a_score_on_a_hundredth_is_positive_there_and_not_at_the_next(score, drive):
    points = row_of(drive().feed(scored([score], [1])).report(), "curves", window="all")["points"]
    assert max(point["threshold"] for point in points if point["tp"]) == score


@pytest.mark.parametrize("sharpness", [1, 3])
def test_areas_are_close_to_scikit_learn_even_when_scores_pile_up(sharpness, drive):
    scores, truth = sample(1, shift=-1)
    scores = scores**sharpness / (scores**sharpness + (1 - scores) ** sharpness)
    curve = row_of(drive().feed(scored(scores, truth)).report(), "curves", window="all")
    assert curve["average_precision"] == pytest.approx(
        metrics.average_precision_score(truth, scores), abs=0.005
    )
    assert curve["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores), abs=0.001)


def test_without_scores_there_is_no_curve_and_with_one_class_no_advice(drive):
    assert drive().feed(pairs(confusion(tp=3, tn=3))).report()["curves"] == []
    row = row_of(drive().feed(scored([0.2, 0.7], [0, 0])).report(), "tradeoffs", window="all")
    assert (row["advice"], row["average_precision"], row["roc_auc"]) == ([], None, None)


def test_advice_is_the_best_that_any_threshold_can_do(drive):
    scores, truth = sample(2)
    scores = scores.round(2)
    goals = {"beta": 2, "costs": {"fp": 1, "fn": 4}, "min_precision": 0.93, "thresholds": [0.3]}
    driver = drive(tradeoff=goals).feed(scored(scores, truth))
    row = row_of(driver.report(), "tradeoffs", window="all")
    options = [Counts(*counts_at(n / 100, scores, truth)) for n in range(101)]
    merits = {
        "best_f1": lambda c: c.f1,
        "best_f_beta": lambda c: 5 * c.tp / (5 * c.tp + 4 * c.fn + c.fp),
        "least_cost": lambda c: -c.fp - 4 * c.fn,
        "best_recall": lambda c: c.recall * (c.precision >= 0.93),
        "best_precision": lambda c: c.precision * (c.recall >= 0.9),
    }
    assert [choice["goal"] for choice in row["advice"]] == list(merits)
    for choice in row["advice"]:
        assert cells(choice) == counts_at(choice["threshold"], scores, truth)
        assert merits[choice["goal"]](Counts(*cells(choice))) == max(map(merits[choice["goal"]], options))
    assert (cells(row["served"]), row["served"]["cost"]) == (options[50], options[50].fp + 4 * options[50].fn)
    text = driver.metrics()
    assert values_of(text, "what_if_recall_ratio", window="all", threshold="0.3") == [options[30].recall]
    assert values_of(text, "advice_threshold_ratio", window="all") == [c["threshold"] for c in row["advice"]]


def test_a_goal_that_no_threshold_meets_is_left_out(drive):
    row = row_of(drive().feed(scored([0.9, 0.8], [0, 1])).report(), "tradeoffs", window="all")
    assert "best_recall" not in [choice["goal"] for choice in row["advice"]]


def test_a_what_if_threshold_must_be_exact():
    with pytest.raises(ValueError, match=r"nearest exact threshold is 0\.33"):
        Config.model_validate({"tradeoff": {"thresholds": [0.333]}})


def ranking(drive, models):
    events = [
        e for name, counts in models.items() for e in pairs(confusion(*counts), prefix=name, model=name)
    ]
    return [row for row in drive().feed(events).report()["ranking"] if row["window"] == "all"]


def test_models_rank_by_f1_and_not_by_the_mean_of_precision_and_recall(drive):
    rows = ranking(drive, {"c": (70, 3430, 0), "b": (7, 3, 63), "a": (28, 28, 42)})
    assert [(row["rank"], row["model"]) for row in rows] == [(1, "a"), (2, "b"), (3, "c")]
    assert [row["f1"] for row in rows] == pytest.approx([0.444, 0.175, 0.0392], abs=5e-4)


def test_a_model_with_too_few_outcomes_ranks_after_the_others(drive):
    models = {"lucky": (2, 0, 0), "idle": (2, 1, 0, 500), "almost": (14, 15, 0), "proven": (10, 10, 10)}
    assert [(row["rank"], row["model"], row["enough"]) for row in ranking(drive, models)] == [
        (1, "proven", True),
        (2, "lucky", False),
        (3, "idle", False),
        (4, "almost", False),
    ]


def test_the_ranking_says_when_the_data_cannot_separate_two(drive):
    rows = ranking(drive, {"a": (90, 10, 10, 890), "b": (88, 12, 12, 888), "c": (0, 0, 100, 900)})
    assert [row["separated_from_next"] for row in rows] == [False, True, None]
    assert (rows[2]["accuracy"], rows[2]["majority_accuracy"]) == (0.9, 0.9)


def test_macro_f1_bounds_cover_the_truth_about_95_times_in_100():
    shares = np.array([[60, 3, 2], [4, 15, 2], [3, 1, 10]]) / 100

    def standing(matrix):
        predicted, truth = np.divmod(np.arange(9), 3)
        cells = Cells(np.zeros(9, int), predicted, truth, *[matrix.ravel()] * 3)
        space = Config(classes=["a", "b", "c"]).label_space
        return standing_of(cells.one_vs_rest(space)[0], cells, 0, space)

    draws = np.random.default_rng(0).multinomial(800, shares.ravel(), 1000).reshape(-1, 3, 3)
    true_f1 = standing(shares).f1
    assert 930 <= sum(found.lower <= true_f1 <= found.upper for found in map(standing, draws)) <= 975


def mistakes(driver):
    return [(row["id"], row["predicted"], row["actual"]) for row in driver.report()["mistakes"]]


def test_mistakes_are_listed_by_id_only_when_allowed_and_leave_when_corrected(drive):
    events = [P("a", START, 1), P("b", START, 0), P("c", START, 1), L("a", START + 1, 0), L("c", START, 1)]
    assert mistakes(drive().feed(events, START + MINUTE)) == []
    driver = drive(page={"show_ids": True}).feed(events, START + MINUTE).feed([L("b", START + 2, 1)])
    assert mistakes(driver) == [("b", "0", "1"), ("a", "1", "0")]
    assert mistakes(driver.feed([L("a", START + 3, 1)])) == [("b", "0", "1")]
    for n in range(30):
        driver.feed([P(str(n), START + n, 1), L(str(n), START + 10 + n, 0)])
    assert [id for id, *_ in mistakes(driver)] == [*map(str, range(29, 19, -1)), "b"]


def test_a_flag_with_no_label_becomes_a_mistake_when_its_wait_is_over(drive):
    driver = drive(page={"show_ids": True}, join={"wait": "1h", "unlabelled": "negative"})
    driver.feed([P("clicked", START, 1), P("ignored", START, 1)]).feed(
        [L("clicked", START + 5, 1)], START + 9
    )
    assert mistakes(driver) == []
    assert mistakes(driver.feed(watermark=START + HOUR)) == [("ignored", "1", "0")]
