"""Ids that are scored again and labels that come in bulk, in `monitor run` on real Kafka."""

import json
import random
from collections import Counter
from contextlib import suppress

from monitor.units import DAY, HOUR, wall_clock
from tests import oracle
from tests.faults.rig import Hooked
from tests.harness import wait_until
from tests.oracle import L, P
from tests.traffic import as_record

CUSTOMERS, NIGHTS = 200, 6


def deliver(broker, topics, events, at=None):
    """Each record's time in Kafka is `at`, or else its event's."""
    for event in events:
        body = json.dumps(as_record(event)).encode()
        broker.producer.send(topics[isinstance(event, L)], body, timestamp_ms=at or event.time)
    broker.producer.flush()


def counts(monitor, *windows):
    return {key: n for key, n in oracle.reported_counts(monitor.report()).items() if key[2] in windows}


def assert_comes_to(monitor, expected):
    with suppress(AssertionError):
        wait_until(lambda: counts(monitor, "all") == expected, 60)
    assert counts(monitor, "all") == expected, monitor.log.read_text()


def test_customers_scored_nightly_equal_the_oracle_across_kills(broker, topics, monitor):
    rng, now = random.Random(22), wall_clock()
    monitor.config["join"] = {"grace": "7d"}  # the nights arrive within seconds, while the clock is at today
    sent, truth = [], Counter()
    for night in range(NIGHTS):
        events = []
        for customer in range(CUSTOMERS):
            time = now - (NIGHTS - night) * DAY + rng.randrange(HOUR)
            predicted, actual = rng.randrange(2), rng.randrange(2)
            events += [P(f"c{customer}", time, predicted), L(f"c{customer}", time + 12 * HOUR, actual)]
            truth["m", "", "all", oracle.CELLS[predicted, actual]] += 1
        events += rng.sample(sent + events, 60)  # redelivered, some of them nights later
        rng.shuffle(events)
        sent += events
        with monitor:  # which ends with SIGKILL
            deliver(broker, topics, events[:230])
            monitor.wait_for_checkpoint(after=wall_clock() / 1000)
            deliver(broker, topics, events[230:])
    assert oracle.window_counts(sent, now, {}, wait=DAY) == truth
    with monitor:
        monitor.wait_for("caught_up", [1])
        monitor.wait_for("kafka_lag_records", [0] * 5)
        assert_comes_to(monitor, truth)
        for start in range(now // HOUR * HOUR - NIGHTS * DAY, now - DAY, DAY):
            expected = oracle.period_counts(sent, start, start + DAY, wait=DAY)
            assert monitor.period_counts(start, start + DAY) == expected


def test_a_backfill_of_three_days_gives_the_counts_of_a_fresh_replica(broker, topics, monitor, tmp_path):
    rng, now = random.Random(3), wall_clock()
    made = [P(str(n), now - 3 * DAY + n * 3 * DAY // 1050, rng.randrange(2)) for n in range(1000)]
    backfill = [L(p.id, p.time + rng.randrange(HOUR), rng.randrange(2)) for p in made]
    rng.shuffle(backfill)
    expected = oracle.window_counts(made + backfill, now, {}, wait=DAY)
    deliver(broker, topics, made)
    with monitor:
        monitor.wait_for("events_total", [1000, 0])
        monitor.wait_for("caught_up", [1])
        deliver(broker, topics, backfill, at=wall_clock())
        with Hooked(tmp_path / "replica", monitor.config) as replica:
            for each in (monitor, replica):
                assert_comes_to(each, expected)
                assert each.report()["events"]["rejected"] == {}
            for start in range(now // HOUR * HOUR - 3 * DAY, now - DAY, DAY):
                assert monitor.period_counts(start, start + DAY) == replica.period_counts(start, start + DAY)
