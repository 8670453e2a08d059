"""What the log says of progress and alerts."""

from contextlib import closing

from monitor.outputs.status import Pipeline, Reading, Status
from monitor.service.news import log_news
from monitor.units import MINUTE
from tests.driver import START, Driver, confusion, pairs


def test_the_log_tells_once_of_catching_up_and_of_each_alert_that_fires_or_ends(tmp_path, caplog):
    caplog.set_level("INFO", "monitor.service.news")
    last = None
    with closing(Driver(tmp_path, alerts=[{"metric": "precision", "below": 0.9}])) as driver:
        for minute in range(12):
            time, wrong = START + minute * MINUTE, 100 * (minute in (2, 3))
            driver.feed(pairs(confusion(tp=100, fp=wrong), time, model="a\nb"), time + MINUTE)
            status = Status(driver.engine.snapshot(), Reading(), Pipeline(caught_up=0 < minute < 11))
            log_news(last, status)
            last = status
    caught_up, fired, ended, behind = caplog.messages
    assert caught_up == "Caught up to 2026-01-01T00:02:00Z."
    assert "'a\\nb class 1' is firing: 'precision is 0.500" in fired
    assert ended.endswith("has ended (recovered).")
    assert behind.startswith("No longer caught up")
