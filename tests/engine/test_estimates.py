"""Estimates of all the predictions made in a window, whatever has become of their labels."""

import itertools

import numpy as np
import pytest
from scipy.special import betaln

from benchmarks.label_streams import JOINS, QUEUES, START, feeding, label_times, simulate
from monitor.config import Config
from monitor.engine.metrics import rates
from monitor.outputs.report import build_report
from monitor.replay import replay
from monitor.units import DAY, FOREVER, HOUR, MINUTE
from tests.driver import replayed, report_of, row_of
from tests.oracle import L, P

METRICS = ("precision", "recall", "f1")


def true_figures(flagged, truth, weight=1):
    hits, flags, positives = ((each * weight).sum() for each in (flagged & truth, flagged, truth))
    return {"precision": hits / flags, "recall": hits / positives, "f1": 2 * hits / (flags + positives)}


def assert_near(row, true, within):
    for metric in METRICS:
        low, high = row["bounds"][metric]
        assert row[metric] == pytest.approx(true[metric], abs=within)
        assert low <= true[metric] <= high
        assert high - low < 6 * within


def codes(report):
    return {warning["code"] for warning in report["warnings"]}


@pytest.mark.parametrize("kind", JOINS)
def test_a_fall_shows_before_its_labels_are_in(kind):
    days, length, rate = (80, 14, 2) if kind == "chargebacks" else (24, 1, 8)
    now = START + days * DAY
    stream = simulate(kind, days, 7, "precision", now - 2 * length * DAY, rate)
    with feeding({"model": stream}, join=JOINS[kind], windows=[f"{length}d"], alerts=[]) as feed:
        snapshot = feed.until(now - 1, 10 * DAY)
        row = row_of(report_of(snapshot), "estimates", window=f"{length}d")
    made = stream.time >= snapshot.span_of(f"{length}d").start
    assert_near(row, true_figures(stream.score[made] >= 0.5, stream.truth[made]), 0.03)
    come, due = ((stream.label_time[made] < limit).sum() for limit in (now, FOREVER))
    assert (row["predictions"], row["labelled"]) == (made.sum(), come)
    assert row["maturity"] == pytest.approx(come / due, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_calm_past_does_not_narrow_the_bounds_of_weeks_with_few_chargebacks(seed):
    stream = simulate("chargebacks", 100, seed, rate=0.1)
    with feeding({"model": stream}, join=JOINS["chargebacks"], windows=["14d"], alerts=[]) as feed:
        row = row_of(report_of(feed.until(START + 100 * DAY - 1, 50 * DAY)), "estimates", window="14d")
    assert row["precision"] - row["bounds"]["precision"][0] > 0.08


@pytest.mark.parametrize("kind", QUEUES)
@pytest.mark.parametrize(
    ("days", "fall", "within"), [(4, "", 0.03), (18, "", 0.015), (18, "precision", 0.03)]
)
def test_a_queue_that_is_sorted_by_score_does_not_bias_the_estimate(kind, days, fall, within):
    now = START + days * DAY
    stream = simulate(kind, days, 7, fall, now - 2 * DAY, rate=12)
    with feeding({"model": stream}, join=JOINS["slow"], windows=["1d"], alerts=[]) as feed:
        snapshot = feed.until(now - 1, 10 * DAY)
        row = row_of(report_of(snapshot), "estimates", window="1d")
    made = stream.time >= snapshot.span_of("1d").start
    for metric, true in true_figures(stream.score[made] >= 0.5, stream.truth[made]).items():
        low, high = row["bounds"][metric]
        assert row[metric] == pytest.approx(true, abs=within)
        assert low <= true <= high


@pytest.mark.parametrize("change", ["sorted", "sampled", "sorted, with slow mistakes"])
def test_reviewers_who_begin_to_go_by_score_make_no_fall(change):
    stream = simulate("uneven" if "slow" in change else "slow", 19, 7, rate=10)
    factor, delay = QUEUES["doubtful-first"](stream.score), stream.label_time - stream.time
    label_time = stream.time + np.minimum(delay * factor, 13 * DAY).astype(np.int64)
    if change == "sampled":
        chosen = np.random.default_rng(7).random(len(delay)) < 0.2 / factor
        label_time = np.where(chosen, stream.label_time, FOREVER)
    since = START if "slow" in change else START + 15 * DAY
    stream = stream._replace(label_time=np.where(stream.time >= since, label_time, stream.label_time))
    with feeding({"model": stream}, join=JOINS["slow"], windows=["1d"], alerts=[]) as feed:
        row = row_of(report_of(feed.until(START + 19 * DAY - 1, 10 * DAY)), "estimates", window="1d")
    made = stream.time >= START + 18 * DAY
    assert_near(row, true_figures(stream.score[made] >= 0.5, stream.truth[made]), 0.035)


def test_a_period_has_an_estimate_of_its_own_predictions():
    stream = simulate("uneven", 20, 7, "recall", START + 18 * DAY, rate=8)
    with feeding({"model": stream}, join=JOINS["uneven"], alerts=[]) as feed:
        snapshot = feed.until(START + 20 * DAY - 1, 10 * DAY)
        for day, immature in ((3, False), (19, True)):
            report = report_of(snapshot.with_period(START + day * DAY, START + (day + 1) * DAY))
            made, row = (stream.time - START) // DAY == day, row_of(report, "estimates", window="period")
            assert_near(row, true_figures(stream.score[made] >= 0.5, stream.truth[made]), 0.03)
            assert ("immature_period" in codes(report)) == bool(row["reason"]) == immature


@pytest.mark.parametrize("days", [1, 20])
def test_there_is_no_estimate_until_the_data_show_how_long_labels_take(days):
    stream = simulate("chargebacks", days, 7, rate=2)
    with feeding({"model": stream}, join=JOINS["chargebacks"], alerts=[]) as feed:
        row = row_of(report_of(feed.until(START + days * DAY, 10 * DAY)), "estimates", window="24h")
    assert (row["precision"], row["f1"]) == (None, None)
    assert row["maturity"] < 0.05


def test_labels_of_one_class_give_no_estimate_and_name_the_setting():
    stream = simulate("chargebacks", 10, 7, rate=2)
    with feeding({"model": stream}, join={"wait": "60d"}, alerts=[]) as feed:
        report = report_of(feed.until(START + 10 * DAY, 10 * DAY))
    [message] = [each["message"] for each in report["warnings"] if each["code"] == "one_class_labels"]
    assert "`join.unlabelled` to `negative`" in message
    assert report["estimates"] == []


def replay_rows(tmp_path, config, **columns):
    """The estimates of a file without times, by class."""
    rows = [columns, *zip(*columns.values(), strict=True)]
    (tmp_path / "rows.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    report = build_report(replay(Config.model_validate(config), tmp_path / "rows.csv"))
    return {row.class_: row for row in report.estimates}, {row.class_: row for row in report.series}


def scored(size=40_000, seed=3):
    random = np.random.default_rng(seed)
    score = random.beta(0.5, 1, size).round(3)
    return random, score, score >= 0.5, random.random(size) < score**1.5


@pytest.mark.parametrize("weights", [{}, {"fields": {"weight": "w"}}])
@pytest.mark.parametrize("side", ["predictions", "labels"])
def test_with_every_label_in_it_is_the_counted_figure(side, weights, tmp_path):
    random, score, _, truth = scored(500)
    estimates, series = replay_rows(
        tmp_path, {side: weights}, score=score, label=truth * 1, w=random.integers(1, 50, 500)
    )
    for metric in METRICS:
        assert getattr(estimates["1"], metric) == pytest.approx(getattr(series["1"], metric))
        assert estimates["1"].bounds[metric] == pytest.approx(series["1"].bounds[metric])
    assert (estimates["1"].maturity, estimates["1"].reason) == (1, None)


@pytest.mark.parametrize("weighs", [None, "predictions", "labels"])
def test_reviews_chosen_by_score_stand_for_the_rest(weighs, tmp_path):
    random, score, flagged, truth = scored(150_000)
    chance = np.where((score > 0.35) & (score < 0.65), 0.5, 0.04)
    weight = 1 / chance if weighs == "labels" else 1 + 9 * truth
    label = np.where(random.random(len(score)) < chance, truth.astype(int).astype(str), "")
    config = {weighs: {"fields": {"weight": "w"}}} if weighs else {}
    estimates, series = replay_rows(tmp_path, config, score=score, label=label, w=weight)
    true = true_figures(flagged, truth, weight if weighs == "predictions" else 1)
    for metric in METRICS:
        assert getattr(estimates["1"], metric) == pytest.approx(true[metric], abs=0.03)
    assert (abs(series["1"].recall - true["recall"]) > 0.1) == (weighs != "labels")


def test_scores_that_nobody_reviews_leave_recall_unknown(tmp_path):
    _, score, flagged, truth = scored()
    label = np.where(score > 0.35, truth.astype(int).astype(str), "")
    estimates, _ = replay_rows(tmp_path, {}, score=score, label=label)
    assert estimates["1"].precision == pytest.approx(true_figures(flagged, truth)["precision"])
    assert estimates["1"].recall is None


def test_each_of_several_classes_gets_back_the_cases_that_went_unreviewed(tmp_path):
    random = np.random.default_rng(5)
    truth = random.choice(list("abc"), 30_000, p=[0.6, 0.3, 0.1])
    predicted = np.where(random.random(30_000) < 0.7, truth, random.choice(list("abc"), 30_000))
    label = np.where(random.random(30_000) < np.where(predicted == "c", 0.8, 0.1), truth, "")
    estimates, series = replay_rows(tmp_path, {"classes": list("abc")}, prediction=predicted, label=label)
    for name, row in estimates.items():
        assert row.recall == pytest.approx(true_figures(predicted == name, truth == name)["recall"], abs=0.03)
    assert series["c"].recall > estimates["c"].bounds["recall"][1]
    assert "not typical" in estimates["c"].reason


def test_complaints_yet_to_come_count_against_the_served_model():
    random, events = np.random.default_rng(6), []
    for number in range(20_000):
        time, flag = START + number * MINUTE // 10, number % 2
        events.append(P(str(number), time, flag))
        if random.random() < 0.2:
            events.append(L(str(number), time + int(random.uniform(0, 2 * HOUR)), 1 - flag))
    now = START + 2000 * MINUTE - 1
    seen = [event for event in events if event.time <= now]
    report = report_of(replayed(seen, now, join={"wait": "3h", "unlabelled": "served"}))
    row = row_of(report, "estimates", window="1h")
    assert row["labelled"] < 0.08 * row["predictions"]
    assert_near(row, dict.fromkeys(METRICS, 0.8), 0.04)


def test_the_recursion_equals_a_sum_over_every_partition():
    events, trials = np.array([50.0, 10, 30, 9, 0]), np.array([500.0, 100, 100, 20, 0])
    widths, exposure = np.array([0.0, DAY, 6 * HOUR, HOUR, HOUR]), np.array([5.0, 10, 20, 40, 80])
    usual, doubt = rates.pooled_rate(events.sum(), trials.sum()), 1 / 99.5 + 1 / 621.5
    moments = {guess: np.zeros(3) for guess in rates.GUESSES}
    for life, spread, cuts in (
        (*guess, cuts) for guess in rates.GUESSES for cuts in itertools.product([False, True], repeat=3)
    ):
        stays = np.exp(-(widths[1:-1] + widths[2:]) / 2 / life)
        chance, mean, variance = np.where(cuts, 1 - stays, stays).prod(), 0, 0
        for start, stop in itertools.pairwise([0, 1, *np.flatnonzero(cuts) + 2, 5]):
            strength = 1 / ((spread**2 / max(widths[start] / life, 1) if start else 1) + doubt)
            prior = np.array([strength / (1 - usual), strength / usual])
            a, b = prior + np.array([events[start:stop].sum(), (trials - events)[start:stop].sum()])
            chance *= np.exp(betaln(a, b) - betaln(*prior))
            mean += exposure[start:stop].sum() * a / (a + b)
            variance += exposure[start:stop].sum() ** 2 * a * b / (a + b) ** 2 / (a + b + 1)
        moments[life, spread] += chance * np.array([1, mean, mean**2 + variance])
    sums = sum(moments.values()), *(moments[rates.GUESSES[place]] for place in rates.WARY)
    overall, *wary = (each / each[0] for each in sums)
    error = max(square - 2 * overall[1] * mean + overall[1] ** 2 for _, mean, square in (overall, *wary))
    found = rates.expected_events(events[None], trials[None], widths, exposure[None, :, None])
    assert np.ravel(found) == pytest.approx([overall[1], error])


def test_a_large_fall_is_not_understated_while_its_mistakes_are_still_out():
    stream = simulate("uneven", 20, 7, rate=8)
    random, flagged = np.random.default_rng(1), stream.score >= 0.5
    truth = stream.truth & ~((stream.time > START + 17 * DAY) & flagged & (random.random(len(flagged)) < 0.4))
    stream = stream._replace(
        truth=truth, label_time=label_times("uneven", stream.time, flagged, truth, random)
    )
    with feeding({"model": stream}, join=JOINS["uneven"], alerts=[]) as feed:
        row = row_of(report_of(feed.until(START + 20 * DAY - 1, 10 * DAY)), "estimates", window="24h")
    made = stream.time >= START + 19 * DAY
    assert row["precision"] == pytest.approx(truth[made & flagged].mean(), abs=0.03)


def test_a_short_window_with_every_label_in_has_its_counted_figure():
    times = range(START, START + 10 * MINUTE + 50_000, 100)
    events = [P(str(time), time, 1) for time in times]
    events += [L(str(time), time, int(time < START + 6 * MINUTE or time % 200 == 0)) for time in times]
    report = report_of(replayed(events, times[-1]))
    row, counted = (row_of(report, part, window="5m") for part in ("estimates", "series"))
    assert (row["precision"], row["reason"]) == (counted["precision"], None)
    assert row["predictions"] == counted["tp"] + counted["fp"]


def test_mistakes_that_are_only_slow_are_no_biased_sample():
    stream = simulate("uneven", 9, 7, "precision", START + 7 * DAY, rate=8)
    with feeding({"model": stream}, join=JOINS["uneven"], alerts=[]) as feed:
        report = report_of(feed.until(START + 9 * DAY, 10 * DAY))
    row = row_of(report, "estimates", window="all")
    assert row["maturity"] > 0.95
    assert "still to come" in row["reason"]
    assert "biased_labels" not in codes(report)


def test_predictions_count_once_when_their_labels_come_in_later_batches(drive):
    driver, made = drive(), [P(f"p{n}", START + n * 1000, n % 2) for n in range(3000)]
    driver.feed(made, START + HOUR).report()
    for part in range(3):
        late = [L(each.id, START + HOUR, each.value) for each in made[part * 20 : part * 20 + 20]]
        found = row_of(driver.feed(late, START + HOUR).report(), "estimates", window="24h")
        assert (found["predictions"], found["labelled"]) == (3000, part * 20 + 20)
