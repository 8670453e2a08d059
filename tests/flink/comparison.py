"""Awkward traffic, and the check that a job's report equals the single process's."""

import copy
import json
import operator
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from monitor.units import MINUTE, wall_clock
from tests.harness import wait_until
from tests.oracle import L, P
from tests.traffic import awkward_events

ODD = 'it\'s a "model"; -- é\n😀'
ZONE = timezone(timedelta(hours=-3, minutes=-30))


def job_keys(topics):
    return {"deltas_topic": f"deltas-{topics[0]}"}


def configs(broker, topics, *, weighted=False, **join):
    """What reads the traffic of `send`: in the single process, and with a job."""
    config = {
        "name": ODD,
        "kafka": {"bootstrap_servers": broker.address},
        "predictions": {"topic": topics[0], "where": {"env": "prod"}},
        "labels": {"topic": topics[1], "fields": {"id": "truth.of.0"}},
        "segments": ["user.land"],
        "windows": ["1h", "24h"],
        "join": {"wait": "4s", "grace": "1h"} | join,
    }
    if weighted:
        config["predictions"]["fields"] = {"weight": "w"}
        config["labels"]["fields"]["weight"] = "w"
    scaled = copy.deepcopy(config)
    scaled["join"] |= job_keys(topics)
    broker.create_topic(scaled["join"]["deltas_topic"], 2)
    return config, scaled


def spelled(rng, event):
    """As differently as producers spell the same thing."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=event.time)
    when = rng.choice(
        [
            event.time,
            event.time * 1000,
            event.time / 1000,
            moment.isoformat(),
            moment.astimezone(ZONE).isoformat(),
        ]
    )
    value = rng.choice([event.value, float(event.value or 0), bool(event.value), f" {bool(event.value)} "])
    record = {"timestamp": when, "w": rng.choice([1, 1, 0, "2,5", 0.1, rng.random() * 1000])}
    if isinstance(event, L):
        return record | {"truth": {"of": [event.id]}, "label": value}
    record |= {"id": event.id, "env": rng.choice(["prod"] * 9 + ["test"])}
    record |= {"version": rng.choice([7, "7"]), "user": {"land": rng.choice(["de", "a|b", None])}}
    record |= {"model": "shadow"} if event.model == "shadow" else {}
    if event.value is None:
        return record | {"prediction": rng.choice([None, "NOT_PARSABLE"])}
    score = rng.choice([rng.random(), rng.randrange(101) / 100, rng.random() ** 9, None])
    return record | {"score": score} | ({"prediction": value} if score is None or rng.random() < 0.5 else {})


def recurring_events(rng, count, now):
    """Customers who are scored every night, and ids whose events fall anywhere. A night lasts half a wait."""
    for _ in range(count):
        customer, crowded = (f"{kind}-{rng.getrandbits(64)}" for kind in ("customer", "crowded"))
        for night in range(now - 20_000, now - 4000, 2000):
            yield P(customer, night, rng.randrange(2), "champion")
            yield L(customer, night + 1000, rng.randrange(2))
        for _ in range(12):
            # Many are tied, exactly `wait` apart, or a millisecond off either.
            at = now - 1000 * rng.randrange(4, 20) + rng.choice([0, 0, 1])
            value, model = rng.randrange(2), rng.choice(["champion", "champion", "shadow"])
            yield P(crowded, at, value, model) if rng.random() < 0.6 else L(crowded, at, value)


def failing_events(rng, count, now):
    """A model that often gives no answer, and is tried again: at once, or about `wait` later."""
    for _ in range(count):
        close, apart = (f"{kind}-{rng.getrandbits(64)}" for kind in ("close", "apart"))
        for _ in range(8):
            at = now - 1000 * rng.randrange(6, 10)
            yield P(close, at, rng.choice([None, None, 0, 1])) if rng.random() < 0.7 else L(close, at, 1)
        for _ in range(5):
            yield P(apart, now - 2000 * rng.randrange(3, 10) + rng.randrange(2), rng.choice([None, None, 1]))
        yield L(apart, now - 2000 * rng.randrange(1, 3), rng.randrange(2))


def send(broker, topics, rng, count, *, as_released=False):
    """`as_released` leaves out what the job of the last release counts by other rules."""
    now = wall_clock()
    events = [*awkward_events(rng, count, now), *recurring_events(rng, count // 10, now)]
    # Ids that come again later, so that both sides of `wait` are met.
    events += [
        e._replace(time=e.time + rng.choice([-4001, -4000, -3999, -6007]))
        for e in rng.sample(events, count // 5)
    ]
    if as_released:
        events = list({e if isinstance(e, L) else (e.id, e.model): e for e in events}.values())
    else:
        events += failing_events(rng, count // 10, now)
        # Earlier cohorts, whose labels are all in.
        events += (e for ago in range(1, 20) for e in awkward_events(rng, count // 50, now - ago * MINUTE))
    rng.shuffle(events)
    broker.send(topics[0], [spelled(rng, event) for event in events if not isinstance(event, L)])
    broken = [b"{oops", None, {"label": 1}, {"truth": {"of": ["x"]}, "label": "maybe"}]
    labels = [spelled(rng, event) for event in events if isinstance(event, L)]
    for label in () if as_released else labels[::3]:
        label["monitor_weight"] = label["w"]
    broker.send(topics[1], [*labels, *broken])
    broker.send(
        topics[0],
        [
            {"id": "x", "env": "prod", "w": 1} | bad
            for bad in ({"score": 2}, {}, {"score": 1, "timestamp": "soon"})
        ],
    )


def rounded(estimates):
    """Their last digits depend on the order in which counts are summed."""
    return json.loads(json.dumps(estimates), parse_float=lambda text: round(float(text), 7))


def settled(monitor, period):
    """Without a period, only what goes by the outcome's time."""
    report = monitor.report()
    found = {
        part: report[part] for part in ("events", "series", "coverage", "curves", "ranking", "tradeoffs")
    }
    if period:
        past = json.loads(monitor.get("/api/v1/report?from={}&to={}".format(*period)))
        found |= {part: report[part] for part in ("confusion", "unanswered")}
        found |= {f"period's {part}": past[part] for part in ("series", "coverage", "curves")}
        found["period's estimates"] = rounded(past["estimates"])
        found["dated by label"] = "dated_by_label" in str(past["warnings"])
    # Only the single process lists a model whose predictions were all rejected.
    models = {row["model"] for row in report["coverage"]}
    for part in found.keys() & {"series", "period's series"}:
        found[part] = [row for row in found[part] if row["model"] in models]
    return found


def equal_estimates(single, fleet):
    """Those of the rolling windows depend on the watermark until the last cohort is complete."""

    def estimates():
        time.sleep(1)
        return rounded(single.report()["estimates"]), rounded(fleet.report()["estimates"])

    with suppress(AssertionError):
        wait_until(lambda: operator.eq(*estimates()), 90)
    expected, found = estimates()
    assert found == expected
    return found


def equal_outcomes(single, fleet, *, dated=True):
    """Asserts that the reports come to be equal, and gives their number of outcomes."""
    quiet_from = time.time() + 5  # by when all has settled
    now = wall_clock() // MINUTE * MINUTE
    period = (now - 15 * MINUTE, now - 5 * MINUTE) if dated else None
    wait_until(lambda: fleet.values("clock_timestamp_seconds") > [quiet_from], 180, "the job's progress")
    # The two watermarks differ, so the reports do while a slot or a cohort ends between them.
    found = expected = None

    def are_equal():
        nonlocal found, expected
        time.sleep(1)
        found, expected = settled(fleet, period), settled(single, period)
        return found == expected

    with suppress(AssertionError):
        wait_until(are_equal, 40)
    for part in expected:
        assert found[part] == expected[part], part
    return sum(single.values("window_outcomes", window="all"))
