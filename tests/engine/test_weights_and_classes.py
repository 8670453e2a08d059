"""Each kind of task against scikit-learn, with and without weights, through corrections and restarts."""

from dataclasses import fields, replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_recall_fscore_support

from monitor.config import Config
from monitor.engine.metrics.confusion import Cells, ConfusionMatrix, Counts
from monitor.events import Labels, Predictions, SeriesKey
from monitor.replay import Replay
from monitor.units import HOUR, MINUTE
from tests.driver import START, cells, report_of, row_of

SIZE, NAMES = 400, ["a", "b", "c"]
TASKS = {"binary": {}, "multiclass": {"classes": NAMES}, "multilabel": {"classes": NAMES, "multilabel": True}}
WEIGHTS = {"predictions": {"fields": {"weight": "amount"}}, "labels": {"fields": {"weight": "w"}}}


def draw(task, weighted, seed):
    """Predictions, a label for each, and a later label for each."""
    rng, shape = np.random.default_rng(seed), (SIZE, 3) if task == "multilabel" else SIZE
    ids, times = [str(n) for n in range(SIZE)], START + rng.integers(HOUR, size=SIZE)
    top = 4 if task == "multiclass" else 2  # the fourth class is not listed

    def weights():
        return rng.lognormal(0, 3, SIZE) * (rng.random(SIZE) > 0.05) if weighted else None

    score = np.full(shape, np.nan) if task == "multiclass" else rng.integers(100, size=shape) / 100
    value = rng.integers(top, size=shape) if task == "multiclass" else (score >= 0.5) * 1
    keys = [SeriesKey("m", "", (land,)) for land in "xy"]
    made = Predictions(ids, times, np.arange(SIZE), value, score, rng.integers(2, size=SIZE), keys, weights())
    truths = (np.where(rng.random(shape) < 0.7, value, rng.integers(top, size=shape)) for _ in range(2))
    return made, *(Labels(ids, times + n * MINUTE, made.place, t, weights()) for n, t in enumerate(truths, 1))


def part(events, rows):
    columns = {f.name: getattr(events, f.name) for f in fields(events)}
    arrays = {name: column[rows] for name, column in columns.items() if isinstance(column, np.ndarray)}
    return replace(events, ids=[events.ids[row] for row in rows], **arrays)


def assert_equals_sklearn(report, task, made, labels, window):
    weight = None if made.weight is None else made.weight * labels.weight
    listed, names = ([1], ["1"]) if task == "binary" else ([0, 1, 2], NAMES)

    def scores(rows, average=None):
        sample = None if weight is None else weight[rows]
        given = {"labels": listed, "average": average, "sample_weight": sample}
        return np.array(precision_recall_fscore_support(labels.value[rows], made.value[rows], **given)[:3])

    def figures(row):
        return [row[name] for name in ("precision", "recall", "f1")]

    everything = np.arange(SIZE)
    for where, segment, rows in (("series", {}, everything), ("breakdowns", {"land": "y"}, made.series == 1)):
        for name, expected in zip(names, scores(rows).T, strict=True):
            row = row_of(report, where, window=window, segment=segment, **{"class": name})
            assert figures(row) == pytest.approx(expected, rel=1e-11)
            assert sum(cells(row)) == len(everything[rows])
            assert ("weighted" in row) == (weight is not None)
            if weight is not None:
                assert sum(row["weighted"].values()) == pytest.approx(weight[rows].sum(), rel=1e-11)
    for average in ("macro", "micro", "weighted") if task != "binary" else ():
        row = row_of(report, "averages", window=window, average=average)
        assert figures(row) == pytest.approx(scores(everything, average), rel=1e-11)
    for column, name in enumerate(names) if task != "multiclass" else ():
        truth, score = (each.reshape(SIZE, -1)[:, column] for each in (labels.value, made.score))
        found = row_of(report, "curves", window=window, **{"class": name})["average_precision"]
        assert found == pytest.approx(average_precision_score(truth, score, sample_weight=weight), rel=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_figures_equal_sklearn_in_any_order_through_restarts_and_in_a_replay(task, weighted, drive):
    config = TASKS[task] | (WEIGHTS if weighted else {}) | {"segments": ["land"]}
    made, _, corrected = streams = draw(task, weighted, seed=1)
    driver, rng, end = drive(**config), np.random.default_rng(2), START + 2 * HOUR
    pieces = [
        part(events, rows) for events in (*streams, made) for rows in np.split(rng.permutation(SIZE), 2)
    ]
    for number in rng.permutation(len(pieces)):
        driver.engine.process([pieces[number]], START + HOUR // 2)
        driver.restart()
    driver.feed(watermark=end)
    with Replay(Config.model_validate(config)) as replay:
        replay.add(pieces)
        replayed = replay.finish(end)
    for snapshot in (driver.engine.snapshot(), replayed):
        report = report_of(snapshot.with_period(START, end))
        for window in ("all", "24h", "period"):
            assert_equals_sklearn(report, task, made, corrected, window)
        assert (report["events"]["duplicates"], report["events"]["waiting"]["labels"]) == (SIZE, 0)
        assert row_of(report, "ranking", window="all")["outcomes"] == SIZE


def test_weights_can_be_turned_on_under_rows_that_wait(drive):
    made, first, corrected = draw("binary", weighted=True, seed=3)
    driver = drive(segments=["land"])
    driver.engine.process([replace(made, weight=None), replace(first, weight=None)], START + 2 * HOUR)
    driver.restart(labels=WEIGHTS["labels"]).engine.process([corrected], START + 2 * HOUR)
    report = driver.restart(labels={}).report()
    assert_equals_sklearn(report, "binary", replace(made, weight=np.ones(SIZE)), corrected, "all")


def test_in_a_multilabel_task_no_label_is_negative_for_every_class(drive):
    made, *_ = draw("multilabel", weighted=False, seed=4)
    driver = drive(**TASKS["multilabel"], segments=["land"], join={"wait": "1h", "unlabelled": "negative"})
    driver.engine.process([made], START + HOUR)
    assert driver.report()["events"]["waiting"]["predictions"] == SIZE
    for name, flagged in zip(NAMES, made.value.sum(axis=0), strict=True):
        row = driver.feed(watermark=START + 3 * HOUR).row(segment={}, **{"class": name})
        assert cells(row) == (0, flagged, 0, SIZE - flagged)


@pytest.mark.parametrize("positives", [300, 1000, 5000, 50_000])
def test_bounds_hold_the_true_recall_when_flagged_posts_are_reviewed_more_often(positives):
    """Reviewers see 20% of flagged posts and 1% of the rest."""
    rng, held = np.random.default_rng(positives), []
    for found in rng.binomial(positives, 0.645, 2000).tolist():
        tp, fn = int(rng.binomial(found, 0.2)), int(rng.binomial(positives - found, 0.01))
        low, high = ConfusionMatrix(
            *(Counts(tp * 5**power, 0, fn * 100**power, 200 * 100**power) for power in range(3))
        ).bounds("recall")
        held.append(low <= 0.645 <= high)
    assert np.mean(held) >= 0.93


@pytest.mark.parametrize("rule", [{"below": 0.9}, {"drop": 0.02}])
def test_a_fall_in_money_pages_while_the_count_holds_and_one_large_miss_does_not(rule, drive):
    driver = drive(predictions=WEIGHTS["predictions"], alerts=[{"metric": "recall", **rule}])

    def play(start, stop, missed_amount):
        rows = np.arange(50 * start, 50 * stop)
        ids, times, found = list(map(str, rows)), START + rows * MINUTE // 50, (rows % 25 > 0) * 1
        amount = np.where(found, 20.0, missed_amount)
        made = Predictions(ids, times, rows, found, rows * np.nan, 0 * rows, [SeriesKey("m", "")], amount)
        driver.engine.process([made, Labels(ids, times, rows, 0 * rows + 1)], START + stop * MINUTE)
        return driver.report()["alerts"]

    assert play(0, 120, 20) == play(120, 121, 5000) == []
    [alert] = play(121, 180, 300)
    assert alert["tp"] == 24 * alert["fn"]
    assert alert["figure"] < 0.7


@pytest.mark.parametrize("seed", range(5))
def test_no_true_negatives_weigh_exactly_nothing(seed):
    weight = np.random.default_rng(seed).lognormal(size=3)
    cells = Cells(*np.array([[1, 1, 1], [0, 1, 1], [1, 0, 1], [5, 10, 60]]), weight, weight**2)
    matrix = cells.one_vs_rest(Config().label_space)[1][1]
    assert (matrix.sums.tn, matrix.squares.tn) == (0, 0)
