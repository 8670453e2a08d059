"""What the outputs are given: a snapshot, and how the reading that led to it is going."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from monitor.config import ProcessConfig
from monitor.engine.counts.store import ALL
from monitor.engine.snapshot import Snapshot
from monitor.events import Partition, Reason, Skip, Stream


@dataclass(frozen=True)
class Reading:
    """Counts since this process started."""

    read: Mapping[Stream, int] = field(default_factory=dict)
    rejected: Mapping[tuple[Stream, Reason], int] = field(default_factory=dict)
    skipped: Mapping[tuple[Stream, Skip], int] = field(default_factory=dict)
    warnings: Mapping[str, str] = field(default_factory=dict)  # by code


@dataclass(frozen=True)
class Pipeline:
    """The state of a running service."""

    connected: bool = False
    caught_up: bool = False
    lag: Mapping[Partition, int] = field(default_factory=dict)
    expired: Mapping[Stream, int] = field(default_factory=dict)
    gaps: Mapping[str, int] = field(default_factory=dict)
    gap_records: int = 0
    checkpointed_at: int | None = None
    wall_clock_jump: int = 0
    damaged_states: int = 0
    reload_succeeded: bool = True
    reload_succeeded_at: int | None = None
    missing_topics: tuple[str, ...] = ()  # Kafka answers, but lacks these; `connected` is then false
    stalled: Mapping[Partition, int] = field(default_factory=dict)  # offsets that Kafka cannot serve


class LeftOut(NamedTuple):
    """What a scrape has no room for."""

    series: frozenset[int] = frozenset()
    quiet_alerts: int = 0


@dataclass(frozen=True, eq=False)
class Status:
    snapshot: Snapshot
    reading: Reading
    pipeline: Pipeline | None = None  # None in a replay
    sources: tuple[str, ...] = ()  # the names of a replay's files, without folders
    process: ProcessConfig = field(default_factory=ProcessConfig)
    left_out: LeftOut = field(default_factory=LeftOut)

    @property
    def warning_window(self) -> str:
        """The service goes by its longest window, so that a warning ends once its cause is mended."""
        lengths = self.snapshot.config.window_lengths
        return max(lengths, key=lengths.__getitem__) if self.pipeline and lengths else ALL


class StoppedTask(NamedTuple):
    """A task that is not running: its config is bad, its state cannot be opened, or it met a fault."""

    reason: str
    alert_labels: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class FleetStatus:
    """Every task of a config with `tasks`, by name. A task keeps its `Status` until it has counted again."""

    tasks: Mapping[str, Status]
    stopped: Mapping[str, StoppedTask] = field(default_factory=dict)
    removed: frozenset[str] = frozenset()  # lately, by a reload; the web server fills this in


def task_query(name: str) -> str:
    """What picks a task of a fleet in any route or link."""
    return "?task=" + quote(name, safe="", errors="replace")
