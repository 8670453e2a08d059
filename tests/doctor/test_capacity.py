"""Retention and disk."""

import re

import pytest

from monitor.config import Config
from monitor.doctor.findings import Level
from monitor.doctor.topics import StreamRate, check_retention
from monitor.units import DAY, HOUR
from tests.doctor.streams import cases, labels, predictions


@pytest.mark.parametrize(
    ("history", "trimmed", "level"),
    [(HOUR, True, Level.FAULT), (HOUR, False, Level.NOTE), (5 * DAY, True, Level.NOTE)],
)
def test_without_the_topics_settings_its_oldest_record_tells(history, trimmed, level):
    [finding] = check_retention(Config(), "labels", {}, StreamRate({}, HOUR, 1, 100, history, trimmed))
    assert (finding.level, "DescribeConfigs" in finding.seen) == (level, True)


def test_retention_that_holds_the_windows_but_not_the_history_is_no_fault():
    settings, rate = {"retention.ms": str(7 * DAY)}, StreamRate({}, HOUR, 1, 100, 7 * DAY, True)
    [finding] = check_retention(Config(), "labels", settings, rate)
    assert (finding.level, "all `history` reads 93d" in finding.seen) == (Level.NOTE, True)


def test_disk_follows_the_rate_and_the_wait(fill, doctor):
    fill(predictions(cases()), labels(cases()))
    text = doctor(join={"wait": "100d"}).about("Disk for waiting rows")
    assert float(re.search(r"about ([\d.]+) MB", text)[1]) == pytest.approx(
        2 * 1440 * 400 * 42 / 1e6, rel=0.02
    )
