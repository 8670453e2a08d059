"""Plays traffic through an engine, minute by minute."""

from datetime import datetime

from monitor.units import MINUTE
from tests.driver import START, confusion, pairs

GOOD, BAD = confusion(tp=18, fp=2, fn=2, tn=18), confusion(tp=18, fp=14, fn=2, tn=6)
_EDGE_MINUTES = 2


class Run:
    """Plays traffic minute by minute.

    The engine costs as much for one minute as for many, and checks each of them either way. So the middle of
    a long stretch reaches it `batch_minutes` at a time.
    """

    def __init__(self, driver):
        self.driver, self.now, self.events = driver, START, []
        self.batch_minutes = 30

    def play(self, minutes, outcomes=(), step=MINUTE, keep=lambda event: True, caught_up=True, **fields):
        batch = []
        for number in range(minutes):
            versions = outcomes if isinstance(outcomes, dict) else {"": outcomes}
            events = [
                event
                for version, each in versions.items()
                for event in pairs(each, self.now, prefix=version, version=version, **fields)
                if keep(event)
            ]
            self.events += events
            batch += events
            self.now += step
            in_the_middle = step == MINUTE and _EDGE_MINUTES <= number < minutes - _EDGE_MINUTES
            if not in_the_middle or number % self.batch_minutes == 0:
                self.driver.feed(batch, self.now, caught_up)
                batch = []
        return self

    @property
    def alerts(self):
        return self.driver.report()["alerts"]

    @property
    def states(self):
        return [(a["version"], "resolved" if a["resolved_at"] else "firing") for a in self.alerts]


def minute_of(text):
    return (datetime.fromisoformat(text).timestamp() * 1000 - START) / MINUTE
