"""Traffic in the default shape, for tests to spoil."""

import random
from typing import NamedTuple
from uuid import UUID

from monitor.units import DAY, HOUR, MINUTE, wall_clock

_KINDS = [(0.9, 1), (0.8, 1), (0.7, 0), (0.4, 1), *[(0.1, 0)] * 6]


class Case(NamedTuple):
    id: str
    made: int
    labelled: int
    score: float
    truth: int

    @property
    def flagged(self):
        return int(self.score >= 0.5)


def cases(count=200, every=MINUTE, delay=5 * MINUTE):
    """Of each ten, two are true positives, one a false positive, one a false negative, six true negatives."""
    rng, last = random.Random(1), wall_clock() - delay
    times = [last - (count - n) * every for n in range(count)]
    return [
        Case(str(UUID(int=rng.getrandbits(128))), t, t + delay, *_KINDS[n % 10]) for n, t in enumerate(times)
    ]


def nightly(nights=10, customers=200, delay=12 * HOUR):
    """The same customers are scored each night, and how one fares changes from night to night."""
    rng, last = random.Random(2), wall_clock() - delay - HOUR
    times = [last - night * DAY for night in range(nights)]
    return [Case(f"c{n}", t, t + delay, *rng.choice(_KINDS)) for t in times for n in range(customers)]


def predictions(some, **fields):
    return [(c.made, {"id": c.id, "timestamp": c.made, "score": c.score} | _of(c, fields)) for c in some]


def labels(some, **fields):
    return [
        (c.labelled, {"id": c.id, "timestamp": c.labelled, "label": c.truth} | _of(c, fields)) for c in some
    ]


def _of(case, fields):
    return {name: value(case) for name, value in fields.items()}
