"""Awkward traffic, and the check that a job's report equals the single process's."""

import copy
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from monitor.units import wall_clock
from tests.harness import wait_until
from tests.oracle import L, P
from tests.traffic import awkward_events

ODD = 'it\'s a "model"; -- é\n😀'
ZONE = timezone(timedelta(hours=-3, minutes=-30))


def job_keys(topics):
    return {"deltas_topic": f"deltas-{topics[0]}", "flink_state_format": 2}


def configs(broker, topics, **join):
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
    value = rng.choice([event.value, float(event.value), bool(event.value), f" {bool(event.value)} "])
    if isinstance(event, L):
        return {"truth": {"of": [event.id]}, "timestamp": when, "label": value}
    record = {"id": event.id, "timestamp": when, "env": rng.choice(["prod"] * 9 + ["test"])}
    record |= {"version": rng.choice([7, "7"]), "user": {"land": rng.choice(["de", "a|b", None])}}
    record |= {"model": "shadow"} if event.model == "shadow" else {}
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


def send(broker, topics, rng, count, *, scored_again=True):
    now = wall_clock()
    events = [*awkward_events(rng, count, now), *recurring_events(rng, count // 10, now)]
    # Ids that come again later, so that both sides of `wait` are met.
    events += [
        e._replace(time=e.time + rng.choice([-4001, -4000, -3999, -6007]))
        for e in rng.sample(events, count // 5)
    ]
    if not scored_again:
        events = list({e if isinstance(e, L) else (e.id, e.model): e for e in events}.values())
    rng.shuffle(events)
    broker.send(topics[0], [spelled(rng, event) for event in events if not isinstance(event, L)])
    broken = [b"{oops", None, {"label": 1}, {"truth": {"of": ["x"]}, "label": "maybe"}]
    broker.send(topics[1], [*(spelled(rng, event) for event in events if isinstance(event, L)), *broken])
    broker.send(
        topics[0],
        [{"id": "x", "env": "prod"} | bad for bad in ({"score": 2}, {}, {"score": 1, "timestamp": "soon"})],
    )


def settled(monitor):
    report = monitor.report()
    parts = ("series", "coverage", "curves", "ranking", "tradeoffs")
    return {"events": report["events"]} | {part: report[part] for part in parts}


def equal_outcomes(single, fleet):
    """Asserts that the reports come to be equal, and gives their number of outcomes."""
    quiet_from = time.time() + 5  # by when all has settled
    wait_until(lambda: fleet.values("clock_timestamp_seconds") > [quiet_from], 180, "the job's progress")
    with suppress(AssertionError):
        wait_until(lambda: settled(fleet) == settled(single), 20)
    assert settled(fleet) == settled(single)
    return sum(single.values("window_outcomes", window="all"))
