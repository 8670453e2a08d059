"""The service in this process, over records in memory."""

import json
import threading
from contextlib import closing
from dataclasses import dataclass

from monitor.config import Config
from monitor.engine.checkpoint import StateFolder
from monitor.events import Records
from monitor.service import Fleet, Service, SteadyClock, Task, open_engine
from monitor.sources import Fetch, Health
from monitor.units import MINUTE
from tests.driver import START

SMALL_PIECES = 2 << 20


def stopped_clock():
    return SteadyClock(lambda: START, lambda: 0)


def encoded(messages):
    return [json.dumps(message).encode() for message in messages]


@dataclass(frozen=True, kw_only=True)
class BacklogFetch(Fetch):
    ends: dict

    def position(self, unread):
        return {at.describe(0): unread[at][0] if at in unread else end for at, end in self.ends.items()}


class Backlog:
    """Gives all that is left of each partition in one fetch. Offsets have holes, as in a compacted topic."""

    def __init__(self, topics, position=None):
        self._topics, self._position = topics, position or {}

    def poll(self, timeout):
        records, ends = [], {partition: 2 * len(values) for partition, values in self._topics.items()}
        for partition, values in self._topics.items():
            if offsets := range(self._position.get(partition.describe(0), 0), ends[partition], 2):
                records.append(
                    Records(partition, offsets, [START - MINUTE] * len(offsets), values[-len(offsets) :])
                )
        fetch = BacklogFetch(records, dict.fromkeys(ends, START), ends=ends)
        self._position = fetch.position({})
        return fetch

    def health(self):
        return Health()

    def close(self):
        pass


def serve(path, settings, topics, until, **options):
    """Runs for one more step after a status meets `until`. Gives the last snapshot."""
    config, clock, stop = Config.model_validate(settings), stopped_clock(), threading.Event()

    def publish(status):
        if until(status):
            stop.set()

    with closing(StateFolder(path)) as folder:
        task = Task(open_engine(config, folder), config, clock, SMALL_PIECES)
        source = Backlog(topics, task.position)
        Service(Fleet.of([task], config, clock), lambda _: source, publish, clock, **options).run(stop)
        return task.engine.snapshot()
