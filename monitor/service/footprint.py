"""The most memory and samples that a config can need: with every series in use and a count in every cell."""

from typing import NamedTuple

from monitor.config import Config
from monitor.config.rules import EACH
from monitor.outputs.prometheus.budget import OWN_SAMPLES, QUIET_RULE_SAMPLES, model_samples, row_samples
from monitor.scores import BIN_COUNT

MEMORY_LIMIT = 1 << 30  # that of the Kubernetes manifests
SCRAPE_TIMEOUT_SECONDS = 10  # Prometheus' default

# benchmarks/scale/footprint.py checks these against a process.
_IDLE_BYTES = 80e6
READING_BYTES = 220e6  # a fetch and the piece of it that is being counted
_WORKER_BYTES = 200e6  # librdkafka's process, at its limit
_CELL_BYTES = 500
_ROW_BYTES = 1200  # in the report
_TARGET_BYTES = 3000
_SAMPLE_BYTES = 400
_SAMPLES_A_SECOND = 100_000
_DEFAULT_WINDOWS = 4


class Footprint(NamedTuple):
    memory: int  # bytes
    samples: int  # if nothing were left out
    exported: int

    @property
    def scrape_seconds(self) -> float:
        return self.exported / _SAMPLES_A_SECOND


def worst_case(config: Config) -> Footprint:
    task, windows = config.label_space, len(config.windows) + 1
    classes, models = len(task.reported), config.max_series
    segments = config.max_series if config.segments else 0
    pairs = 4 * classes if task.paired else len(config.classes) ** 2
    cells = pairs * (models * (BIN_COUNT if task.paired else 1) + segments) * (3 if config.weighted else 1)
    rows = classes * windows * (models + segments * (1 + len(config.segments)))
    targets = sum(
        (segments if EACH in rule.segment.values() else models) * (classes if rule.class_ is None else 1)
        for rule in config.alerts
    )
    samples = OWN_SAMPLES + models * model_samples(config) + targets * QUIET_RULE_SAMPLES
    samples += segments * classes * windows * row_samples(config)
    exported = min(samples, max(config.web.max_samples, OWN_SAMPLES + model_samples(config)))
    memory = _IDLE_BYTES + READING_BYTES + cells * _CELL_BYTES * max(windows / _DEFAULT_WINDOWS, 1)
    memory += rows * _ROW_BYTES + targets * _TARGET_BYTES + exported * _SAMPLE_BYTES
    memory += _WORKER_BYTES if config.kafka.client == "confluent" else 0
    return Footprint(int(memory), samples, exported)
