"""Rules test cohorts, so labels that are late, uneven or few neither fool nor delay them."""

import numpy as np
import pytest

from benchmarks.label_streams import JOINS, START, alerts_of, feeding, simulate
from monitor.outputs.prometheus.alert_text import describe
from monitor.units import DAY, FOREVER, HOUR, MINUTE, format_time
from tests import driver
from tests.driver import confusion, pairs, values_of
from tests.oracle import P


def replayed(stream, kind, days):
    return alerts_of(stream, kind, START + int(days * DAY))


def test_office_hours_do_not_page_a_healthy_model():
    assert replayed(simulate("office", 17, 1, rate=8), "office", 17) == []


@pytest.mark.parametrize(
    ("kind", "metric", "hours"), [("uneven", "precision", 30), ("sampled", "recall", 60)]
)
def test_a_fall_pages_while_most_of_its_labels_are_missing(kind, metric, hours):
    fall, days = START + 9 * DAY, 9 + hours / 24
    stream = simulate(kind, days, 2, metric, fall, rate=10 if kind == "uneven" else 60)
    [alert] = replayed(stream, kind, days)
    healthy = {"precision": 0.89, "recall": 0.84}[metric]
    doubt = 0.03 if kind == "sampled" else 0.02  # an hour of the day has had only about 20 reviewed misses
    assert (alert.metric, alert.baseline) == (metric, pytest.approx(healthy, abs=doubt))
    assert (alert.fired_at > fall, alert.began_at) == (True, pytest.approx(fall, abs=6 * HOUR))


def test_an_alert_shows_the_outcomes_that_came_and_not_the_corrected_ones():
    fall, now = START + 9 * DAY, START + 11 * DAY
    stream = simulate("uneven", 11, 2, "precision", fall, rate=10)
    with feeding({"m": stream}, join=JOINS["uneven"]) as feed:
        feed.until(fall, 3 * DAY)
        moments = (feed.until(time) for time in range(fall, now, 2 * HOUR))
        snapshot = next(each for each in moments if each.alerts.alerts)
        [alert], [record] = snapshot.alerts.alerts, driver.report_of(snapshot)["alerts"]

    def came(start, stop):
        rows = (stream.time >= start) & (stream.time < stop) & (stream.label_time <= snapshot.watermark)
        flagged, truth = stream.score[rows] >= 0.5, stream.truth[rows]
        return [(a & b).sum() for a in (flagged, ~flagged) for b in (truth, ~truth)]

    assert [record[cell] for cell in ("tp", "fp", "fn", "tn")] == came(*alert.raised_by)
    counts = "TP {}, FP {}, FN {}, TN {}".format(*came(alert.began_at, alert.diagnosed_at))
    assert f"Counts: {counts}. The figure allows for labels that are missing." in describe(alert)


def test_a_replay_knows_no_label_before_the_service_would():
    fall, end = START + 8 * DAY, START + 9 * DAY
    stream = simulate("slow", 9, 3, "precision", fall, scale=0.5)
    with feeding({"m": stream}, join=JOINS["slow"]) as feed:
        feed.until(fall, 6 * HOUR)
        [live] = feed.until(end, 20 * MINUTE).alerts.alerts
    [found] = replayed(stream, "slow", 9)
    assert found.fired_at == pytest.approx(live.fired_at, abs=2 * HOUR)


@pytest.mark.parametrize("unlabelled", ["negative", "served"])
def test_reports_page_long_before_the_wait_is_over(unlabelled):
    fall = START + 8 * DAY
    stream = simulate("chargebacks", 10, 4, "precision", fall)
    reported = stream.truth if unlabelled == "negative" else stream.truth != (stream.score >= 0.5)
    delay = np.minimum(np.random.default_rng(4).lognormal(0, 0.8, len(reported)), 4.9) * DAY
    stream = stream._replace(label_time=np.where(reported, stream.time + delay.astype(int), FOREVER))
    with feeding({"m": stream}, join={"wait": "5d", "unlabelled": unlabelled}) as feed:
        [alert] = feed.until(fall + 2 * DAY, 6 * HOUR).alerts.alerts
    assert (alert.metric, alert.fired_at > fall) == ("precision", True)
    assert (alert.baseline, alert.figure) == (pytest.approx(0.89, abs=0.02), pytest.approx(0.79, abs=0.07))


def test_a_rebuild_in_one_batch_takes_no_old_report_for_a_young_one():
    stream = simulate("chargebacks", 9, 5, rate=5)
    wrong = stream.truth != (stream.score >= 0.5)
    delay = np.random.default_rng(5).uniform(0, 3 * DAY, len(wrong)).astype(int)
    stream = stream._replace(label_time=np.where(wrong, stream.time + delay, FOREVER))
    with feeding({"m": stream}, join={"wait": "3d", "unlabelled": "served"}) as feed:
        assert feed.until(START + 9 * DAY, 9 * DAY).alerts.alerts == []


@pytest.mark.parametrize("seed", range(3))
def test_positives_that_are_labelled_sooner_set_no_false_baseline(seed):
    stream = simulate("slow", 5, seed, rate=10)
    delay = np.random.default_rng(seed).lognormal(0, 0.8, len(stream.time)) * np.where(stream.truth, 2, 24)
    assert replayed(stream._replace(label_time=stream.time + (delay * HOUR).astype(int)), "slow", 5) == []


@pytest.mark.parametrize("mishap", ["half as many are reviewed", "a day's labels are lost"])
def test_fewer_labels_are_no_fall(mishap):
    stream, start = simulate("uneven", 14, 6, rate=10), START + 9 * DAY
    dropped = (stream.time >= start) & (np.random.default_rng(6).random(len(stream.time)) < 0.5)
    if "lost" in mishap:
        dropped = (stream.label_time >= start) & (stream.label_time < start + DAY)
    assert (
        replayed(stream._replace(label_time=np.where(dropped, FOREVER, stream.label_time)), "uneven", 14)
        == []
    )


def test_an_alert_is_withdrawn_once_its_young_baseline_proves_to_be_one_swing_of_many(drive):
    service = drive(alerts=[{"metric": "flag_rate", "change": 2}])
    for hour in range(6 * 24):
        flagged = 5 if hour < 12 else (25, 80, 27, 95)[(hour // 12) % 4]
        time = driver.START + hour * HOUR
        made = [P(f"{hour}-{n}", time + n * 36_000, int(n * 37 % 100 < flagged)) for n in range(100)]
        service.feed(made, time + HOUR)
    assert [alert["resolution"] for alert in service.report()["alerts"]] == ["withdrawn"]


def test_a_baseline_that_slides_without_an_alert_warns_until_it_is_accepted(drive):
    service = drive(alerts=[{"metric": "recall", "drop": 0.02}])
    for day in range(150):
        caught, time = round(np.interp(day, [40, 120], [16, 8])), driver.START + day * DAY
        service.feed(pairs(confusion(tp=caught, fn=20 - caught), time), time + DAY)
        if day == 45:
            assert service.report()["rules"][0]["slid_from"] is None
    report = service.restart().report()
    assert (report["alerts"], report["warnings"][-1]["code"]) == ([], "baseline_slid")
    assert values_of(service.metrics(), "alert_baseline_slid_from_ratio") == [pytest.approx(0.8, abs=0.02)]
    service.restart(accepted=[{"since": format_time(driver.START + 125 * DAY)}]).feed(
        watermark=time + 2 * DAY
    )
    assert service.report()["rules"][0]["slid_from"] is None


def test_a_second_incident_is_compared_with_a_time_that_leaves_out_the_first(run):
    good, bad = confusion(tp=19, fp=1), confusion(tp=10, fp=10)
    story = run(alerts=[{"metric": "precision", "drop": 0.02}]).play(90, good).play(20, bad).play(25, good)
    first, second = story.play(10, bad).driver.engine.snapshot().alerts.alerts
    assert second.before == (driver.START, first.began_at)


def test_more_complaints_are_a_fall_in_recall_where_only_flags_are_reviewed(run):
    def labelled(event):
        return isinstance(event, P) or int(event.id.split("-")[1]) < 20 or event.value == 1

    story = run().play(60, confusion(tp=18, fp=2, fn=2, tn=60), keep=labelled)
    story.play(6, confusion(tp=18, fp=2, fn=14, tn=48), keep=labelled)
    assert [(each["metric"], each["baseline"]) for each in story.alerts] == [("recall", pytest.approx(0.9))]


def test_a_model_with_slow_labels_pages_beside_a_busier_one_with_prompt_labels():
    fall = START + 6 * DAY
    prompt, slow = simulate("slow", 12, 7, rate=4), simulate("slow", 12, 8, rate=1)
    spoiled = (slow.time >= fall) & (np.arange(len(slow.time)) % 2 == 0)
    streams = {
        "prompt": prompt._replace(label_time=prompt.time),
        "slow": slow._replace(label_time=slow.time + 5 * DAY, truth=slow.truth & ~spoiled),
    }
    with feeding(streams, join={"wait": "7d"}, alerts=[{"metric": "precision", "drop": 0.02}]) as feed:
        [alert] = feed.until(fall + 6 * DAY, 6 * HOUR).alerts.alerts
    assert (alert.model, alert.baseline) == ("slow", pytest.approx(0.89, abs=0.03))
