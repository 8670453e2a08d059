"""Simulated classifiers with late labels. The spam filter has a weaker shadow, and degrades and recovers."""

import heapq
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from monitor.events import Floats, Ints, Partition, Records
from monitor.sources import Fetch, Health
from monitor.units import DAY, HOUR, SECOND, wall_clock

PREDICTIONS, LABELS = Partition("predictions", 0), Partition("labels", 0)
CONFIG = {
    "name": "spam",
    "alert_labels": {"team": "trust"},
    "segments": ["language"],
    "join": {"wait": "10m"},
    "page": {"show_ids": True},
    "tradeoff": {"costs": {"fp": 5, "fn": 1}, "min_precision": 0.99, "thresholds": [0.3, 0.8]},
    "alerts": [
        {"metric": "precision", "drop": 0.02},
        {"metric": "recall", "drop": 0.02},
        {"metric": "f1", "drop": 0.1, "severity": "warning"},
        {"metric": "flag_rate", "change": 2, "severity": "warning"},
    ],
}

HEALTHY_FOR, DEGRADED_FOR, CYCLE = 45 * SECOND, 120 * SECOND, 600 * SECOND
_THIN_HISTORY = 0.03  # of the rate before the last hour, so that a day's history fills in a second or two
_LABELLED_SHARE = 0.95
_MEAN_LABEL_DELAY = 6 * SECOND
_LANGUAGES = {"en": 0.55, "de": 0.25, "fr": 0.15, "ja": 0.05}


@dataclass(frozen=True)
class Scenario:
    """One task and its traffic."""

    config: Mapping[str, Any]
    separations: Mapping[tuple[str, str], float]  # by model and version: how well it tells the classes apart
    positive_share: float
    messages_per_second: float
    partitions: tuple[Partition, Partition] = (PREDICTIONS, LABELS)
    degrades: bool = False


def _sound(name: str, team: str, model: tuple[str, str], separation: float, share: float) -> Scenario:
    predictions, labels = Partition(f"{name}-predictions", 0), Partition(f"{name}-labels", 0)
    config = {
        "name": name,
        "alert_labels": {"team": team},
        "predictions": {"topic": predictions.topic},
        "labels": {"topic": labels.topic},
        "join": CONFIG["join"],
    }
    return Scenario(config, {model: separation}, share, 6, (predictions, labels))


SPAM = Scenario(CONFIG, {("spam-filter", "v7"): 1.9, ("keyword-rules", "v2"): 1.1}, 0.25, 30, degrades=True)
SCENARIOS = (
    SPAM,
    _sound("toxicity", "trust", ("toxicity-net", "v3"), 1.4, 0.15),
    _sound("fraud", "payments", ("fraud-trees", "v12"), 1.7, 0.1),
    _sound("urgent-tickets", "support", ("triage", "v1"), 1.2, 0.3),
)


@dataclass(frozen=True, slots=True)
class Messages:
    predictions: list[bytes]
    labels: list[bytes]


def is_degraded(elapsed: Ints) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    phase = elapsed % CYCLE
    return (elapsed >= 0) & (phase >= HEALTHY_FOR) & (phase < HEALTHY_FOR + DEGRADED_FOR)


class Simulator:
    def __init__(self, start: int, history: int, scenario: Scenario = SPAM) -> None:
        self.time = start - history
        self._start, self._scenario = start, scenario
        self._random = np.random.default_rng(7)
        self._sent = 0
        self._labels_to_come: list[tuple[int, bytes]] = []

    def until(self, end: int) -> Messages:
        """What is published between the last call and this time."""
        rate = self._scenario.messages_per_second * (_THIN_HISTORY if end <= self._start - HOUR else 1)
        count = self._random.poisson(rate * max(0, end - self.time) / SECOND)
        times = np.sort(self._random.integers(self.time, max(end, self.time + 1), count))
        self.time = max(self.time, end)
        predictions = self._messages(times)
        labels = []
        while self._labels_to_come and self._labels_to_come[0][0] <= end:
            labels.append(heapq.heappop(self._labels_to_come)[1])
        return Messages(predictions, labels)

    def _messages(self, times: Ints) -> list[bytes]:
        random, scenario, count = self._random, self._scenario, len(times)
        ids = [f"msg-{self._start // SECOND:x}-{number}" for number in range(self._sent, self._sent + count)]
        self._sent += count
        positive = random.random(count) < scenario.positive_share
        language = random.choice(list(_LANGUAGES), count, p=list(_LANGUAGES.values()))
        labelled_at = times + random.exponential(_MEAN_LABEL_DELAY, count).astype(np.int64)
        for row in np.flatnonzero(random.random(count) < _LABELLED_SHARE).tolist():
            label = {"id": ids[row], "timestamp": int(labelled_at[row]), "label": int(positive[row])}
            heapq.heappush(self._labels_to_come, (int(labelled_at[row]), msgspec.json.encode(label)))

        # The incident: a broken tokenizer leaves the filter guessing on German mail.
        blind = is_degraded(times - self._start) & (language == "de") & scenario.degrades
        predictions = []
        for index, ((model, version), separation) in enumerate(scenario.separations.items()):
            signal = np.where(positive, separation, -separation)
            evidence = random.normal(np.where(blind & (index == 0), 0.4, signal))
            scores = _scores(evidence, separation, scenario.positive_share)
            rows = zip(ids, times.tolist(), scores.round(6).tolist(), language.tolist(), strict=True)
            predictions += [
                msgspec.json.encode(
                    {
                        "id": id,
                        "timestamp": at,
                        "model": model,
                        "version": version,
                        "score": score,
                        "language": tongue,
                    }
                )
                for id, at, score, tongue in rows
            ]
        return predictions


def _scores(evidence: Floats, separation: float, share: float) -> Floats:
    """The calibrated probability of a positive, for evidence drawn from the two healthy distributions."""
    odds = np.exp(2 * separation * evidence) * share / (1 - share)
    return odds / (1 + odds)


class SimulatedSource:
    """A `Source` that stands where Kafka would: a day's backlog first, then live traffic."""

    def __init__(self, now: Callable[[], int] = wall_clock, scenarios: Sequence[Scenario] = (SPAM,)) -> None:
        start, self._now = now(), now
        self._simulators = {each.partitions: Simulator(start, DAY, each) for each in scenarios}
        self._time = start - DAY
        self._read_from: int | None = self._time
        self._offsets = {partition: 0 for each in scenarios for partition in each.partitions}

    def poll(self, timeout: int) -> Fetch:
        next_second = self._time + SECOND - self._now()
        time.sleep(min(timeout, max(0, next_second)) / SECOND)
        until = self._time = min(self._now(), self._time + HOUR // 2)
        records = []
        for partitions, simulator in self._simulators.items():
            sent = simulator.until(until)
            for partition, values in zip(partitions, (sent.predictions, sent.labels), strict=True):
                offsets = range(self._offsets[partition], self._offsets[partition] + len(values))
                self._offsets[partition] = offsets.stop
                if values:
                    records.append(Records(partition, offsets, [until] * len(values), values))
        reached, lag = dict.fromkeys(self._offsets, until), dict.fromkeys(self._offsets, 0)
        read_from, self._read_from = self._read_from, None
        return Fetch(records, reached, lag, read_from=read_from)

    def health(self) -> Health:
        return Health()

    def close(self) -> None:
        """There is nothing to close."""
