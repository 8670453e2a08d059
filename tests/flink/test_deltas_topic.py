"""The deltas topic as another producer would write it, from the docs alone. These need no Flink."""

import json

import pytest

from monitor.errors import MonitorError
from monitor.events import Partition, Records
from monitor.units import HOUR, MINUTE
from tests.driver import START, cells, report_of, row_of, values_of
from tests.harness.reading import FedTask

PARTITION = Partition("deltas", 0)


@pytest.fixture
def fed(drive):
    return feeding(drive(join={"deltas_topic": "deltas"}, alerts=[{"metric": "precision", "below": 0.9}]))


def feeding(driver):
    task = FedTask(driver.engine)

    def publish(*deltas, now=START + MINUTE):
        values = [
            d if isinstance(d, bytes) else json.dumps({"v": 1, "time": START} | d).encode() for d in deltas
        ]
        records = Records(PARTITION, range(len(values)), [now] * len(values), values)
        task.ingest([records], now)
        return driver

    publish.intake = task.intake
    return publish


def outcome(predicted, actual, count, **fields):
    return {"kind": "outcome", "predicted": predicted, "actual": actual, "count": count} | fields


def progress(time):
    return {"kind": "progress", "time": time}


def test_deltas_fill_windows_and_curves_and_a_correction_is_taken_back(fed):
    fed(outcome(1, 1, 7, score=0.8), outcome(0, 0, 3, score=0.1), progress(START + MINUTE))
    driver = fed(outcome(1, 1, -2, score=0.8), outcome(1, 0, 2, score=0.8))
    assert cells(driver.row("5m")) == (5, 2, 0, 3)
    points = row_of(driver.report(), "curves", window="all")["points"]
    assert (cells(points[80]), cells(points[81])) == ((5, 2, 0, 3), (0, 0, 5, 5))
    assert values_of(driver.metrics(), "outcomes_retracted_total") == [2, 0, 0, 0]


def test_a_lagging_job_holds_the_watermark_and_the_rules(fed):
    driver = fed(outcome(1, 0, 500), progress(START + MINUTE), now=START + HOUR)
    assert (driver.engine.watermark, driver.report()["alerts"]) == (START + MINUTE, [])
    assert values_of(driver.metrics(), "alerts_held") == [1]
    assert fed(progress(START + HOUR), now=START + HOUR).report()["alerts"]


def test_a_job_that_says_it_is_behind_is_not_believed_until_it_stops_saying_so(fed):
    now = START + HOUR
    fed(progress(now), now=now)
    driver = fed(outcome(1, 0, 500), {"kind": "behind"}, progress(now + 5000), now=now + 5000)
    fed(progress(now + 15_000), now=now + 20_000)
    assert (driver.engine.watermark, driver.report()["alerts"]) == (now, [])
    assert values_of(driver.metrics(), "alerts_held") == [1]
    assert fed(progress(now + MINUTE), now=now + MINUTE).report()["alerts"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("taken_back", "shown"), [((1, 0), (500, 0, 0, 0)), ((1, 1), (0, 500, 0, 0))])
def test_a_retraction_that_comes_without_its_addition_never_shows_as_negative(taken_back, shown, fed):
    others = outcome(1, 1 - taken_back[1], 500, score=0.8)
    driver = fed(others, outcome(*taken_back, -1, score=0.8), progress(START + MINUTE))
    assert cells(driver.row()) == shown
    assert min(values_of(driver.metrics(), "window_outcomes")) == 0
    assert values_of(driver.metrics(), "alert_firing") == [shown[1] > 0]
    assert sum(cells(fed(outcome(*taken_back, 3, score=0.8)).row())) == 502


def test_behind_holds_even_when_it_is_the_first_that_is_heard(fed):
    now = START + HOUR
    fed({"kind": "behind"}, now=now)
    assert fed(outcome(1, 0, 500), progress(now), now=now).report()["alerts"] == []


def test_a_broken_record_costs_no_other(fed):
    broken = [
        b"",
        b"[]",
        outcome(2, 1, 1),
        outcome(1, None, 1),
        outcome(1, 1, 1, segment=["x"]),
        progress(2 * START),
    ]
    driver = fed(*broken, outcome(1, 1, 1, added_later=True), progress(START))
    assert (cells(driver.row()), sum(fed.intake.rejected.values())) == ((1, 0, 0, 0), len(broken))


def test_a_newer_format_stops_the_service_rather_than_being_skipped(fed):
    with pytest.raises(MonitorError, match="format 2"):
        fed({"v": 2, "kind": "something new"})


def test_a_rebuild_takes_back_nothing_that_it_never_added(fed):
    fed().engine.read_from = START - 5 * MINUTE
    driver = fed(outcome(1, 1, -1, time=START - 1), outcome(0, 0, 1), progress(START))
    assert cells(driver.row()) == (0, 0, 0, 1)


def period(driver, start):
    report = report_of(driver.engine.snapshot().with_period(start, start + MINUTE))
    counted = [cells(row) for row in report["series"] if row["window"] == "period" and any(cells(row))]
    return counted, "dated_by_label" in [warning["code"] for warning in report["warnings"]]


def test_a_period_goes_by_the_predictions_time_until_an_outcome_comes_without_one(fed):
    made, now = START - HOUR, START + MINUTE
    labelled = {"kind": "labelled", "time": made, "predicted": 1, "actual": 0, "count": 4, "age": HOUR}
    driver = fed(outcome(1, 0, 4, predicted_at=made), labelled, progress(now))
    assert (period(driver, made), period(driver, START)) == (([(0, 4, 0, 0)], False), ([], False))
    assert cells(driver.row("5m")) == (0, 4, 0, 0)

    fed(outcome(1, 1, 3)).restart()
    assert period(driver, START) == ([(3, 0, 0, 0)], True)


def test_an_implied_outcome_enters_its_period_only_after_the_wait(drive):
    fed = feeding(drive(join={"deltas_topic": "deltas", "wait": "1h", "unlabelled": "negative"}))
    silent = outcome(1, 0, 5, time=START + HOUR, predicted_at=START, implied=True)
    assert period(fed(silent, progress(START + MINUTE)), START)[0] == []
    later = START + HOUR + MINUTE
    assert period(fed(progress(later), now=later), START)[0] == [(0, 5, 0, 0)]


def test_weights_are_summed_and_taken_back(drive):
    fed = feeding(drive(join={"deltas_topic": "deltas"}, labels={"fields": {"weight": "w"}}))
    fed(
        outcome(1, 1, 3, weight=2.5), outcome(1, 0, 2), outcome(1, 0, 4, weight=0.1), progress(START + MINUTE)
    )
    driver = fed(outcome(1, 0, -4, weight=0.1))
    assert driver.row()["precision"] == pytest.approx(7.5 / 9.5)


def test_a_prediction_may_have_no_answer(fed):
    waiting = {"kind": "unlabelled", "predicted": 0, "count": 3}
    driver = fed(waiting, waiting | {"count": 1, "unanswered": True}, progress(START + MINUTE))
    assert set(values_of(driver.metrics(), "unanswered_ratio")) == {0.25}
