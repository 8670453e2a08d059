"""The weights that `monitor send` writes are read without any config."""

import json

import numpy as np
import pytest

from monitor.cli import main
from monitor.engine.join.rows import ROW
from monitor.events import Labels, Partition, Predictions, Reason, Records, SeriesKey, Stream
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, cells, row_of
from tests.harness.reading import FedTask

NOW = START + MINUTE
PREDICTIONS = [{"id": id, "prediction": 1} for id in "abcd"]
PLAIN = [{"id": "a", "label": 1, "weight": 70}]
REVIEWS = [{"id": "b", "label": 1, "monitor_weight": 8}, {"id": "c", "label": 0}]


def feed(driver, topic, events, first=0):
    values = [json.dumps({"timestamp": START} | event).encode() for event in events]
    offsets = range(first, first + len(values))
    task = FedTask(driver.engine)
    task.ingest([Records(Partition(topic, 0), offsets, [NOW] * len(values), values)], NOW)
    return task.intake


def test_a_running_state_takes_weights_and_keeps_them(drive):
    driver = drive()
    feed(driver, "predictions", PREDICTIONS)
    feed(driver, "labels", PLAIN)
    driver.restart()
    assert "weighted" not in driver.row()
    assert driver.engine._pending.dtype == ROW

    feed(driver, "labels", REVIEWS, first=1)
    assert (cells(driver.row()), driver.row()["precision"]) == ((2, 1, 0, 0), 0.9)

    driver.restart()
    driver.engine.reconfigure(driver.engine.config.model_validate({"threshold": 0.6}))
    assert driver.engine.config.labels_are_weighted
    feed(driver, "labels", [{"id": "d", "label": 0}, {"id": "b", "label": 0, "monitor_weight": 3}], first=3)
    assert cells(driver.row("5m")["weighted"]) == (1, 5, 0, 0)


def test_a_crash_just_after_the_first_weight_goes_back_to_the_checkpoint(drive):
    driver = drive()
    feed(driver, "predictions", PREDICTIONS)
    feed(driver.restart(), "labels", REVIEWS)
    feed(driver.restart(checkpoint=False), "labels", REVIEWS)
    assert cells(driver.row()["weighted"]) == (8, 1, 0, 0)


def test_a_bad_weight_costs_only_its_label(drive):
    driver = drive()
    feed(driver, "predictions", PREDICTIONS)
    intake = feed(driver, "labels", [*REVIEWS, {"id": "d", "label": 1, "monitor_weight": "heavy"}])
    assert intake.rejected == {(Stream.LABELS, Reason.BAD_WEIGHT): 1}
    assert cells(driver.row()["weighted"]) == (8, 1, 0, 0)


def test_where_silence_is_a_label_the_weights_would_count_twice(drive):
    driver = drive(join={"unlabelled": "negative"})
    feed(driver, "predictions", PREDICTIONS)
    feed(driver, "labels", REVIEWS)
    assert "weighted" not in driver.row()


def test_a_repeated_record_is_known_whatever_else_its_batch_holds(drive):
    driver = drive(labels={"topic": "predictions"})
    both = {"id": "a", "prediction": 1, "label": 1}
    feed(driver, "predictions", [both])
    feed(driver, "predictions", [both, both | {"id": "b", "label": 0, "monitor_weight": 4}], first=1)
    assert cells(driver.row()["weighted"]) == (1, 4, 0, 0)


def test_the_weights_of_a_deltas_topic_need_no_config(drive):
    driver = drive(join={"deltas_topic": "deltas"})
    outcome = {"v": 1, "time": START, "kind": "outcome", "predicted": 1, "count": 1}
    progress = {"v": 1, "time": NOW, "kind": "progress"}
    feed(driver, "deltas", [outcome | {"actual": 0}, progress])
    feed(driver, "deltas", [outcome | {"actual": 1, "weight": 9}], first=2)
    assert driver.row()["precision"] == 0.9


def test_a_replay_of_the_same_records_agrees(tmp_path, capsys):
    for name, events in {"predictions": PREDICTIONS, "labels": PLAIN + REVIEWS}.items():
        (tmp_path / name).write_text("\n".join(map(json.dumps, events)))
    assert main(["replay", str(tmp_path / "predictions"), str(tmp_path / "labels"), "--json"]) == 0
    assert row_of(json.loads(capsys.readouterr().out), window="all")["precision"] == 0.9


@pytest.mark.parametrize(("precision", "pages"), [(0.9, False), (0.5, True)])
def test_a_baseline_from_plain_labels_serves_for_a_sample(drive, precision, pages):
    """Days of random reviews, then reviews that take ten times the share of the mistakes."""
    driver, rng = drive(windows=[], alerts=[{"metric": "precision", "drop": 0.05}]), np.random.default_rng(0)
    size = 2000
    for time in range(START, START + 4 * DAY, 3 * HOUR):
        sampled = time >= START + 3 * DAY
        truth = rng.random(size) < (precision if sampled else 0.9)
        chance = np.where(truth, 0.02, 0.2) if sampled else np.full(size, 0.05)
        ids, place = [f"{time}-{n}" for n in range(size)], np.arange(size)
        times, ones = time + place * (3 * HOUR // size), np.ones(size, np.int64)
        predictions = Predictions(ids, times, place, ones, ones * np.nan, ones - 1, [SeriesKey("m", "")])
        labels = Labels(ids, times, place, truth * 1, 1 / chance if sampled else None)
        reviewed = labels.only(np.flatnonzero(rng.random(size) < chance))
        driver.engine.process([predictions, reviewed], time + 3 * HOUR)
    assert bool(driver.report()["alerts"]) == pages
