"""A monitor under traffic, with an alert that must stay and one that must not come."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.client import HTTPException

from monitor.units import DAY, MINUTE, wall_clock
from tests import oracle
from tests.driver import values_of
from tests.harness import wait_until
from tests.harness.monitor import Monitor
from tests.traffic import Traffic

# The traffic's precision and recall are 0.5.
RULES = [
    {"metric": "precision", "below": 0.9, "name": "firing"},
    {"metric": "recall", "below": 0.3, "name": "quiet"},
]
EXPECTED = {"firing": [1, 1], "quiet": [0, 0]}


class Hooked(Monitor):
    """`monitor run` at a quick pace, with the hooks of `tests.faults.launcher`."""

    def __init__(self, directory, config, pace=250):
        super().__init__(directory, config)
        self.hook("pace", pace)
        self.hook("wall-offset", 0)

    def hook(self, name, value):
        if value is None:
            (self.directory / name).unlink(missing_ok=True)
        else:
            draft = self.directory / "hook.new"  # so that the process never reads half of it
            draft.write_text(str(value))
            draft.replace(self.directory / name)

    def command(self, *flags):
        return [
            sys.executable,
            "-m",
            "tests.faults.launcher",
            str(self.directory),
            *super().command(*flags)[3:],
        ]

    def run_to_its_end(self, *flags):
        return subprocess.run(self.command(*flags), capture_output=True, text=True, timeout=120)


class Rig:
    def __init__(self, broker, topics, folder):
        self.traffic = Traffic(broker, topics)
        streams = {"predictions": {"topic": topics[0]}, "labels": {"topic": topics[1]}, "alerts": RULES}
        self.monitor = Hooked(folder / "monitor", {"kafka": {"bootstrap_servers": broker.address}} | streams)
        self._wrong, self._scrapes, self._done = [], 0, threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def begin(self):
        """Return once the alerts fire. From then on, every scrape is checked."""
        self.traffic.start()
        self.monitor.wait_for("alert_firing", EXPECTED["firing"], 60, rule="firing")
        self._watcher.start()

    def verify(self, lost=lambda events: events):
        """The counts are the oracle's, and no scrape showed other alerts while rules were checked."""
        self.traffic.finish()
        monitor, events = self.monitor, lost(self.traffic.events)
        expected = oracle.window_counts(events, wall_clock(), {"24h": DAY}, wait=DAY)
        middle = events[len(events) // 2].time // MINUTE * MINUTE

        def counted():
            counts = oracle.reported_counts(monitor.report())
            return {key: count for key, count in counts.items() if key[2] in ("24h", "all")}

        with suppress(AssertionError):
            wait_until(lambda: counted() == expected, 60)
        assert counted() == expected, monitor.log.read_text()
        for period in ((middle - DAY, middle), (middle, middle + MINUTE)):
            assert monitor.period_counts(*period) == oracle.period_counts(events, *period, wait=DAY)
        monitor.wait_for("alerts_held", [0])
        alerts = monitor.report()["alerts"]
        assert [(alert["rule"], alert["resolved_at"]) for alert in alerts] == [("firing", None)] * 2
        assert (self._wrong, self._watcher.is_alive(), self._scrapes > 0) == ([], True, True)

    def flows(self):
        """Wait until the monitor has read more, and checkpointed it."""
        read = sum(self.monitor.values("events_total"))
        wait_until(lambda: sum(self.monitor.values("events_total")) > read, 60, "more events")
        self.monitor.wait_for_checkpoint(after=time.time())

    def close(self):
        self._done.set()
        self.monitor.stop()
        self.traffic.finish()

    def _watch(self):
        while not self._done.wait(0.25):
            with suppress(OSError, HTTPException):
                text = self.monitor.get("/metrics")
                seen = {rule: values_of(text, "alert_firing", rule=rule) for rule in EXPECTED}
                self._scrapes += 1
                # Prometheus keeps an alert open while its monitor says that rules are held.
                if any(seen["quiet"]) or (seen != EXPECTED and values_of(text, "alerts_held") == [0]):
                    self._wrong.append(seen)
