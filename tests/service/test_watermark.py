"""How far the watermark goes within a backlog."""

import pytest

from monitor.events import Partition, Records
from monitor.service.watermark import WatermarkTracker
from monitor.units import DAY, HOUR, MINUTE, NEVER
from tests.driver import START, cells, columns
from tests.oracle import L, P

FIRST, SECOND = Partition("predictions", 0), Partition("labels", 0)
NOW = START + 30 * DAY


def records(partition, times):
    return [Records(partition, range(len(times)), times, [b""] * len(times))]


@pytest.mark.parametrize("order", [(FIRST, SECOND), (SECOND, FIRST)])
def test_a_backlog_loses_no_pair_whichever_topic_is_read_first(order, drive):
    backlog = {FIRST: [P("a", START, 1), P("b", START + 5 * HOUR, 1)], SECOND: [L("a", START + HOUR // 2, 1)]}
    driver, tracker = drive(join={"wait": "1h"}), WatermarkTracker()
    for partition in order:
        for event in backlog[partition]:
            assert event.time >= driver.engine.late_before
            tracker.read(records(partition, [event.time]), NOW, columns([event]))
            driver.feed([event], tracker.least(backlog))
    assert cells(driver.feed(watermark=START + 5 * HOUR).row()) == (1, 0, 0, 0)


def test_it_waits_for_every_partition_and_follows_a_steady_one_past_a_few_old_events():
    tracker, times = WatermarkTracker(), [START + n * MINUTE for n in range(100)]
    events = [L("a", time, 1) for time in times]
    events[50] = L("old", START - 300 * DAY, 1)
    tracker.read(records(FIRST, times), NOW, columns(events))
    assert tracker.least([FIRST, SECOND]) == NEVER
    tracker.reached(SECOND, NOW)
    assert tracker.least([FIRST, SECOND]) == START + 4 * MINUTE


def test_a_leap_in_a_deltas_topic_is_not_believed_even_after_a_restart():
    tracker = WatermarkTracker(START)
    tracker.read(records(FIRST, [START + 4 * DAY + n * MINUTE for n in range(10)]), NOW)
    assert tracker.least([FIRST]) == START + 9 * MINUTE
    tracker.reached(FIRST, NOW)
    assert tracker.least([FIRST]) == NOW


@pytest.mark.parametrize("stamp", [-1, NOW + DAY])
def test_a_record_with_no_usable_time_goes_by_its_event(stamp):
    tracker = WatermarkTracker()
    tracker.read(records(FIRST, [stamp]), NOW, columns([L("a", START, 1)]))
    assert tracker.least([FIRST]) == START
