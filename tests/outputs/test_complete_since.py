"""Every output gives the same time from which a window is complete."""

import json

import pytest

from monitor.outputs.page import render_page_data
from monitor.outputs.page.model import Focus
from monitor.outputs.report import build_report
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.units import DAY, HOUR, SECOND, format_time
from tests.driver import START, confusion, pairs, values_of


@pytest.mark.parametrize("lost_until", [None, START + HOUR])
def test_a_first_run_is_complete_since_its_first_event_or_its_last_loss(drive, lost_until):
    driver = drive(windows=["1h", "7d"]).feed()
    driver.engine.note_read_from(START - 90 * DAY)
    driver.feed(pairs(confusion(tp=5)))
    if lost_until:
        driver.engine.note_incomplete(START, lost_until, "retention")
    driver.feed(watermark=START + 5 * HOUR)
    since = lost_until or START

    assert driver.report()["complete_since"] == {"7d": format_time(since), "all": format_time(since)}
    for window, time in {"1h": START, "7d": since, "all": since}.items():
        assert values_of(driver.metrics(), "complete_since_timestamp_seconds", window=window) == [
            time / SECOND
        ]
    status = Status(driver.engine.snapshot(), Reading(), Pipeline())
    page = json.loads(render_page_data(status, build_report(status), Focus()))
    shown = {window["name"]: window["complete_since"] for window in page["windows"]}
    assert shown == {"1h": None, "7d": since, "all": since}
