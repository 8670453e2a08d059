import numpy as np

from monitor.events import SeriesKey, Unusable
from monitor.units import HOUR, MINUTE
from tests.driver import START, cells, confusion, pairs, row_of, values_of
from tests.oracle import L, P


def test_a_prediction_without_a_label_waits_and_is_no_false_positive(drive):
    driver = drive().feed([P("a", START, 1), P("b", START, 1), L("a", START, 1)])
    assert cells(driver.row()) == (1, 0, 0, 0)
    assert driver.report()["events"]["waiting"] == {"predictions": 1, "labels": 0}
    assert values_of(driver.metrics(), "label_coverage_ratio", window="1h") == [0.5]


def test_what_never_joins_expires_on_either_side(drive):
    driver = drive(join={"wait": "1m"}).feed([P("a", START, 1), L("b", START, 1), L("c", START, 0)])
    assert driver.feed(watermark=START + 2 * MINUTE).report()["events"]["expired"] == {
        "predictions": 0,
        "labels": 0,
    }
    events = driver.feed(watermark=START + 2 * MINUTE + 1000).report()["events"]
    assert events["expired"] == {"predictions": 1, "labels": 2}
    assert events["waiting"] == {"predictions": 0, "labels": 0}


def test_a_correction_moves_the_outcome_and_a_repeat_does_nothing(drive):
    driver = drive().feed([P("a", START, 1), L("a", START + 7000, 1)], START + MINUTE)
    driver.feed([L("a", START + 8000, 1), P("a", START + 1, 0)]).feed([L("a", START + 9000, 0)])
    text = driver.metrics()
    assert cells(driver.row()) == (0, 1, 0, 0)
    assert values_of(text, "outcomes_total") == [1, 1, 0, 0]
    assert values_of(text, "outcomes_retracted_total") == [1, 0, 0, 0]
    assert values_of(text, "duplicate_predictions_total") == [1]
    assert values_of(text, "label_delay_seconds_sum") == [7]


def test_an_idle_window_drains_and_its_ratios_vanish(drive):
    driver = drive().feed(pairs(confusion(tp=1)))
    assert values_of(driver.feed(watermark=START + 5 * MINUTE - 1).metrics(), "f1_ratio", window="5m") == [1]
    text = driver.feed(watermark=START + 10 * MINUTE).metrics()
    assert values_of(text, "f1_ratio", window="5m") == []
    assert values_of(text, "window_outcomes", window="5m") == [0, 0, 0, 0]


def test_models_past_the_limit_fold_without_becoming_duplicates(drive):
    events = [P("a", START + n, 1, model=f"m{n}") for n in range(5)] + [L("a", START, 1)]
    report = drive(max_series=2).feed(events, START + MINUTE).report()
    assert {r["model"]: r["tp"] for r in report["series"] if r["window"] == "all"} == {
        "m0": 1,
        "m1": 1,
        "__other__": 3,
    }
    assert report["events"]["folded"] == 3


def test_a_flood_of_segments_keeps_totals_right_and_cannot_hide_a_new_version(drive):
    driver = drive(max_series=3, segments=["user"])
    for n in range(10):
        driver.feed(pairs([(1, 1)], prefix=str(n), segment=(f"u{n}",)))
    report = driver.feed(pairs([(1, 0)], version="2", segment=("u0",))).report()
    assert row_of(report, window="all", version="", segment={})["tp"] == 10
    assert row_of(report, window="all", version="", segment={"user": "__other__"})["tp"] == 7
    assert row_of(report, window="all", version="2", segment={})["fp"] == 1


def test_silence_confirms_the_served_prediction_so_a_worse_shadow_cannot_look_better(drive):
    events = []
    for n in range(100):
        truth = n % 2
        champion, shadow = truth ^ (n < 10), truth ^ (n >= 70)
        events += [P(str(n), START, shadow, "shadow"), P(str(n), START + 1, champion, "champion")]
        events += [L(str(n), START + MINUTE, truth)] if champion != truth else []

    def accuracies(**join):
        driver = drive(join=join).feed(events, START + 25 * HOUR)
        return [driver.row(model=model)["accuracy"] for model in ("champion", "shadow")]

    assert accuracies() == [0, 1]
    assert accuracies(unlabelled="served", serving_model="champion") == [0.9, 0.7]


def test_an_unusable_prediction_does_not_replace_its_models_version(drive):
    driver = drive().feed([P("a", START, 1, "m", "7"), L("a", START, 1)], START)
    rules = driver.report()["rules"]
    broken = Unusable(np.array([START + MINUTE]), np.array([0]), [SeriesKey("m", "")])
    driver.engine.note_unusable([broken])
    report = driver.feed(watermark=START + 30 * MINUTE).report()
    assert {(row["version"], row["window"]) for row in report["series"]} == {
        ("7", window) for window in ("5m", "1h", "24h", "all")
    }
    assert report["rules"] == rules
