import json
from typing import NamedTuple

import pytest

from monitor.config import FleetConfig, load_config, load_fleet
from monitor.decode import Intake
from monitor.doctor.findings import Draft, Finding, Level, render, without_secrets
from monitor.doctor.proposal import examine, examine_tasks
from monitor.doctor.sampling import Extent, Overlap, SampleBudget, count
from monitor.doctor.topics import VisibleTopics
from monitor.events import Partition, Records
from monitor.units import wall_clock


class Visit(NamedTuple):
    findings: list[Finding]
    fleet: FleetConfig

    @property
    def proposal(self):
        [config] = self.fleet.tasks.values()
        return config

    @property
    def faults(self):
        return [finding.title for finding in self.findings if finding.level is Level.FAULT]

    @property
    def fixed(self):
        return [finding.title for finding in self.findings if finding.level is Level.FIXED]

    def about(self, title):
        [found] = [finding for finding in self.findings if finding.title.startswith(title)]
        return f"{found.title} {found.seen} {found.advice}"


class Clinic:
    """Topics for predictions and labels, and the doctor's visits to them."""

    def __init__(self, topics, folder):
        self.topics, self._folder = topics, folder
        self.settings = {"predictions": {"topic": topics[0]}, "labels": {"topic": topics[1]}}

    def fill(self, predictions, labels):
        """Sends (record time, body) or (record time, body, options) to each topic, in time order."""
        for topic, records in zip(self.topics, (predictions, labels), strict=True):
            for time, body, *options in sorted(records, key=lambda record: record[0]):
                value = body if isinstance(body, bytes | None) else json.dumps(body).encode()
                self._send(topic, time, value, **dict(*options))

    def visit(self, budget=None, **keys):
        """Examines the topics, and reads the proposal back from the printed text."""
        tree = self.settings | {
            key: self.settings[key] | value if key in self.settings and isinstance(value, dict) else value
            for key, value in keys.items()
        }
        draft = Draft(tree, load_config(None, tree, environ={}))
        findings = self._examine(draft, budget or SampleBudget())
        printed = self._folder / "proposed.yaml"
        printed.write_text(render(findings, *without_secrets(draft.tree, draft.config)))
        return Visit(findings, load_fleet(printed))


class InKafka(Clinic):
    def __init__(self, broker, topics, folder):
        super().__init__(topics, folder)
        self.settings["kafka"] = {"bootstrap_servers": broker.address}
        self._producer = broker.producer

    def fill(self, predictions, labels):
        super().fill(predictions, labels)
        self._producer.flush()

    def _send(self, topic, time, value, **options):
        self._producer.send(topic, value, timestamp_ms=time, **options)

    def _examine(self, draft, budget):
        return examine(draft, budget)


class InMemory(Clinic):
    """Stands in for the sampler, with a sample that is all there is. Choosing a sample is tested in Kafka."""

    def __init__(self, folder):
        super().__init__(("predictions", "labels"), folder)
        self._rows = {Partition(topic, 0): [] for topic in self.topics}

    def _send(self, topic, time, value, key=None, headers=()):
        self._rows[Partition(topic, 0)].append((time, value, key, headers))

    def _examine(self, draft, _budget):
        visible = VisibleTopics({at.topic: [at] for at in self._rows}, list(self.topics), {})
        return examine_tasks(draft, visible, self, Intake())

    def extent(self, partitions, times=1):
        held = {at: self._rows[at] for at in partitions if self._rows[at]}
        batches = [Records(at, range(len(rows)), *zip(*rows, strict=True)) for at, rows in held.items()]
        stamps = [time for records in batches for time in records.timestamps] or [wall_clock()]
        ranges = {records.partition: records.offsets for records in batches}
        return Extent(ranges, batches, min(stamps), max(stamps))

    def rates(self, extent):
        return {at: len(offsets) for at, offsets in extent.ranges.items()}, extent.newest - extent.oldest

    def overlap(self, predictions, labels, _look_back, matcher):
        match = matcher(predictions.latest)
        kept = [records.only(match(records)) for records in labels.latest if match(records)]
        return Overlap(predictions.latest, kept, count(labels.latest), True, count(predictions.latest))


@pytest.fixture
def clinic(tmp_path):
    return InMemory(tmp_path)


@pytest.fixture
def kafka_clinic(broker, topics, tmp_path):
    return InKafka(broker, topics, tmp_path)


@pytest.fixture
def fill(clinic):
    return clinic.fill


@pytest.fixture
def doctor(clinic):
    return clinic.visit
