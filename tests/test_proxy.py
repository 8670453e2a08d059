"""A proxy's labels decide nothing, and narrow the estimates."""

import numpy as np
import pandas as pd
import pytest

import monitor
from benchmarks import reviews
from benchmarks.label_streams import simulate
from monitor.config import Config
from monitor.events import Labels
from monitor.replay import Replay
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, Driver, cells, columns, report_of, row_of, values_of
from tests.oracle import L, P

SOURCES = [{"topic": "reviews"}, {"topic": "judge", "role": "proxy"}]


def tables(seed, classes=2, size=12_000, reviewed=0.05, judged=1.0):
    random = np.random.default_rng(seed)

    def spoiled(values, share):
        return np.where(
            random.random(size) < share, (values + random.integers(1, classes, size)) % classes, values
        )

    truth = random.integers(0, classes, size)
    made = pd.DataFrame({"id": range(size), "timestamp": START + np.arange(size) * 5000})
    true_labels = made.assign(label=truth, timestamp=made.timestamp + MINUTE)
    judge = made.assign(label=spoiled(truth, 0.02), timestamp=made.timestamp + 2 * MINUTE)
    made["prediction"] = spoiled(truth, 0.15)
    return made, true_labels[random.random(size) < reviewed], judge[: int(judged * size)], truth


def report(predictions, labels, sources=SOURCES, **config):
    config = {"labels": sources, "alerts": [], "windows": [], **config}
    return monitor.evaluate(predictions, labels, config=config).to_dict()


def width(row, metric="recall"):
    return np.ptp(row["bounds"][metric])


@pytest.mark.parametrize("classes", [2, 4])
def test_a_later_judge_overwrites_nothing_and_narrows_the_estimate(classes):
    made, labels, judge, truth = tables(1, classes)
    config = {"classes": list(map(str, range(classes)))} if classes > 2 else {}
    plain, judged = report(made, labels, {}, **config), report(made, [labels, judge], **config)
    assert judged["series"] == plain["series"]
    before, after = (row_of(each, "estimates", **{"class": "1"}) for each in (plain, judged))
    assert width(after, "precision") < 0.8 * width(before, "precision")
    assert width(after) < width(before)
    low, high = after["bounds"]["recall"]
    assert low < (made.prediction[truth == 1] == 1).mean() < high
    agreement = row_of(judged, "proxy")
    assert (agreement["judged"], agreement["labelled"]) == (len(made), len(labels))
    assert agreement["agreed"] == (judge.label[labels.index] == labels.label).sum()
    assert agreement["agreement"] == pytest.approx(0.98, abs=0.015)


@pytest.mark.parametrize("judged", [0.02, 0.5, 0.9])
def test_a_judge_that_lags_or_has_stopped_never_widens_the_bounds(judged):
    made, labels, judge, _ = tables(2, judged=judged)
    plain, found = (
        row_of(each, "estimates") for each in (report(made, labels, {}), report(made, [labels, judge]))
    )
    assert width(found) <= (0.9 if judged == 0.9 else 1.02) * width(plain)
    assert found["recall"] == pytest.approx(plain["recall"], abs=0.04)


def test_a_judge_that_speaks_only_when_it_disagrees():
    made, labels, judge, truth = tables(3)
    found = row_of(report(made, [labels, judge[judge.label != made.prediction]]), "estimates")
    assert found["recall"] == pytest.approx((made.prediction[truth == 1] == 1).mean(), abs=0.015)


@pytest.mark.parametrize("weighted", [False, True])
def test_reviews_that_favour_the_judges_disputes_do_not_bias_the_estimate(weighted):
    stream, random = simulate("sampled", 7, 4, rate=4), np.random.default_rng(4)
    week = reviews.Week(stream.score, stream.truth, 2000)
    proxy = reviews.good_judge(week, random)
    rows, weight = reviews.choose(week, proxy, random)
    assert (week.figures() - week.figures(rows))[0] > 0.05
    found = reviews.estimate(week, proxy, rows, weight if weighted else None)
    assert found[:, 0] == pytest.approx(week.figures(), abs=0.02)


def test_weights_still_correct_for_reviews_that_follow_complaints():
    made, labels, _, truth = tables(5, reviewed=1)
    complained = (made.prediction != truth) & (np.random.default_rng(5).random(len(made)) < 0.5)
    labels["weight"] = np.where(complained, 1, 20)
    found = report(made, labels[complained | (made.id % 20 == 0)], {"fields": {"weight": "weight"}})
    assert row_of(found, "estimates")["recall"] == pytest.approx(0.85, abs=0.03)


def test_one_row_may_hold_a_prediction_and_both_labels():
    made, labels, judge, _ = tables(6, size=2000, reviewed=0.2)
    rows = made.assign(label=labels.label, verdict=judge.label.astype(str).mask(made.id < 100, "unsure"))
    sources = [
        {"topic": "predictions"},
        {"topic": "predictions", "role": "proxy", "fields": {"label": "verdict"}},
    ]
    found = report(pd.concat([rows.assign(model="a"), rows.assign(model="b")]), None, sources)
    assert cells(row_of(found, model="a")) == cells(row_of(report(made, labels, {})))
    assert (row_of(found, "proxy", model="b")["judged"], found["events"]["rejected"]) == (1900, {})


def test_two_true_sources_that_often_disagree_name_the_role():
    made, labels, judge, truth = tables(7, size=2000, reviewed=0.5)
    both = [{"topic": "reviews"}, {"topic": "judge"}]

    def warned(second):
        warnings = report(made, [labels, second], both)["warnings"]
        return [each["message"] for each in warnings if each["code"] == "sources_disagree"]

    assert "`role: proxy`" in warned(judge.assign(label=made.prediction))[0]
    assert warned(judge.assign(label=truth)) == []


def test_proxies_alone_are_refused():
    with pytest.raises(ValueError, match="list a source of those"):
        Config.model_validate({"labels": {"role": "proxy"}})


def batch(events):
    """Labels with an odd place come from the judge."""
    is_proxy = [isinstance(each, L) and each.place % 2 for each in events]
    judged = columns([each for each, proxy in zip(events, is_proxy, strict=True) if proxy])[1]
    own = columns([each for each, proxy in zip(events, is_proxy, strict=True) if not proxy])
    return [*own, Labels(judged.ids, judged.time, judged.place, judged.value, source=1)]


@pytest.mark.parametrize("seed", range(3))
def test_the_service_equals_a_replay_in_any_order_and_through_a_restart(seed, tmp_path):
    random, events = np.random.default_rng(seed), []
    for place in range(1500):
        kind, value = random.choice([P, L], p=[0.3, 0.7]), int(random.integers(2))
        events.append(
            kind(f"id{random.integers(200)}", START + int(random.integers(3 * HOUR)), value, place=place)
        )
    config = {"labels": SOURCES, "alerts": [], "join": {"wait": "1h", "grace": "1d"}}
    driver, end = Driver(tmp_path, **config), START + 3 * HOUR
    for start in range(0, len(events), 300):
        driver.engine.process(batch(events[start : start + 300]), end)
        driver.restart()
    with Replay(Config.model_validate(config)) as replay:
        replay.add(batch(events))
        expected = report_of(replay.finish(end))
    found = driver.report()
    assert row_of(found, "proxy", window="all")["labelled"] > 50
    assert [found[part] for part in ("proxy", "series")] == [expected[part] for part in ("proxy", "series")]
    assert values_of(driver.metrics(), "proxy_agreement_ratio", window="all") == [
        pytest.approx(row_of(found, "proxy", window="all")["agreement"])
    ]
    driver.close()


def test_a_judge_that_changes_or_stops_neither_pages_nor_holds_the_rules(tmp_path):
    driver, random = Driver(tmp_path, labels=SOURCES), np.random.default_rng(8)
    for hour in range(9):
        events, time = [], START + hour * HOUR
        for n, truth in enumerate(random.integers(0, 2, 600).tolist()):
            made = P(f"{hour}-{n}", time + n * 6000, truth ^ (random.random() < 0.1))
            events += [
                made,
                L(made.id, made.time, truth),
                L(made.id, made.time + 1, truth ^ (hour > 5), place=1),
            ]
        driver.engine.process(batch(events), time + HOUR)
    driver.feed([P("a", START + 2 * DAY, 1), L("a", START + 2 * DAY, 1)], START + 2 * DAY)
    alerts = driver.engine.snapshot().alerts
    assert (alerts.alerts, alerts.held, min(alerts.last_event.values())) == ([], False, START + 2 * DAY)
    driver.engine.process(batch([P("b", START + 2 * DAY, 1), L("b", START + 2 * DAY, 1)]), START + 2 * DAY)
    driver.engine.process(batch([L("b", START + 2 * DAY, 0, place=1)]), START + 2 * DAY)
    assert not driver.engine.snapshot().activity.retracted
    driver.close()
