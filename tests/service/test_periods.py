"""Periods by the prediction's time, on the real broker."""

import csv
import json
from contextlib import suppress

import pytest

from monitor.cli import main
from monitor.units import DAY, HOUR, MINUTE, wall_clock
from tests.harness import wait_until
from tests.late_labels import LateLabels


def configured(monitor, task, unlabelled):
    """The records of a day ago, and a period within them."""
    began = wall_clock() // HOUR * HOUR - DAY
    data = LateLabels(task, unlabelled, began)
    for key, value in data.config.items():
        monitor.config[key] = monitor.config[key] | value if key in monitor.config else value
    return data, began + 77 * MINUTE, began + 250 * MINUTE


@pytest.mark.parametrize(
    ("task", "unlabelled"), [("binary", "negative"), ("multiclass", "served"), ("multilabel", "ignore")]
)
def test_a_mature_period_equals_scikit_learn_across_kills(broker, topics, monitor, task, unlabelled):
    data, start, stop = configured(monitor, task, unlabelled)

    def is_exact():
        data.check(json.loads(monitor.get(f"/api/v1/report?from={start}&to={stop}")), start, stop)
        return True

    def has_become_exact():
        with suppress(AssertionError, ValueError):
            return is_exact()

    for topic, records in ((topics[0], data.predictions), (topics[1], data.labels)):
        broker.send(topic, records[::2])
        with monitor:  # which ends with SIGKILL
            wait_until(lambda: sum(monitor.values("events_total")))
            monitor.wait_for_checkpoint(after=wall_clock() / 1000)
            broker.send(topic, records[1::2])
    with monitor:
        broker.send(topics[1], data.corrections)
        with suppress(AssertionError):
            wait_until(has_become_exact)
        assert is_exact()


def test_a_replay_of_topics_reads_on_until_the_labels_of_its_period(broker, topics, monitor, capsys):
    data, start, stop = configured(monitor, "binary", "negative")
    for topic, records in zip(topics, (data.predictions, data.labels + data.corrections), strict=True):
        for hour in sorted({record["timestamp"] // HOUR for record in records}):
            within = [record for record in records if record["timestamp"] // HOUR == hour]
            broker.send(topic, within, timestamp_ms=(hour + 1) * HOUR)
    monitor.command()  # writes the config
    flags = ("--config", monitor.config_file, "--from", start, "--to", stop)
    path = monitor.config_file.with_name("outcomes.csv")
    assert main(["replay", "--kafka", "--json", "--outcomes", *map(str, (path, *flags))]) == 0
    report = json.loads(capsys.readouterr().out)
    data.check(report, start, stop)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert {row["id"] for row in rows} <= {str(record["id"]) for record in data.predictions}
    totals = [row for row in report["series"] if row["window"] == "period" and not row["segment"]]
    for cell in ("tp", "fp", "fn", "tn"):
        assert sum(row["outcome"] == cell for row in rows) == sum(row[cell] for row in totals) > 0
