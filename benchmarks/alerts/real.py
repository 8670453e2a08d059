"""Replays real streams with the default rules, as they are and with planted falls.

The release runs this module too: `python -m benchmarks.alerts.real FILE` writes a pickled result.
"""

import csv
import gzip
import pickle
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.config import Config
from monitor.events import Ints, Labels, Predictions, SeriesKey
from monitor.replay import Replay
from monitor.units import DAY

FILES = {"flights": "flights-2013.csv.gz"} | {name: f"{name}.csv.gz" for name in ("bikes", "air", "hotel")}
METRICS = ("precision", "recall")
FALL, LASTS, APART = 0.20, 7 * DAY, 36 * DAY  # a baseline has forgotten one fall before the next
FIRST_FALLS = (21 * DAY, 33 * DAY + DAY // 3, 45 * DAY + 2 * DAY // 3)  # each begins a copy of the stream
LONGEST = 730 * DAY  # of a stream, which bounds the cost


class Stream(NamedTuple):
    """By prediction, in time order."""

    time: Ints
    label_time: Ints
    flag: Ints
    label: Ints


class Outcome(NamedTuple):
    pages_a_month: float
    share_firing: float
    share_caught: float


def read(path: Path) -> Stream:
    """Columns: `timestamp`, `label`, and `prediction` or `score`. `label_time` is optional."""
    with gzip.open(path, "rt") as file:
        rows = [
            (
                _instant(row["timestamp"]),
                _instant(row.get("label_time", row["timestamp"])),
                float(row.get("prediction") or row["score"]) >= 0.5,
                int(row["label"]),
            )
            for row in csv.DictReader(file)
        ]
    table = np.array(sorted(rows), np.int64)
    return Stream(*table[table[:, 0] < table[0, 0] + LONGEST].T)


def with_falls(stream: Stream, metric: str, starts: Sequence[int]) -> Stream:
    """Some true positives become false positives, or false negatives, so that the metric is FALL lower."""
    random, hit = np.random.default_rng(starts[0]), (stream.flag & stream.label) > 0
    trials, spoiled = stream.flag if metric == "precision" else stream.label, np.zeros_like(hit)
    for start in starts:
        during = (stream.time >= start) & (stream.time < start + LASTS)
        chosen = random.permutation(np.flatnonzero(hit & during))[: round(FALL * trials[during].sum())]
        spoiled[chosen] = True
    column = "label" if metric == "precision" else "flag"
    return stream._replace(**{column: getattr(stream, column) * ~spoiled})


def measure(path: Path) -> Outcome:
    """A fall is caught by a new page of its rule while it lasts, or until nine in ten labels have come."""
    stream = read(path)
    first, last = int(stream.time[0]), int(stream.time[-1])
    falls = [(m, range(first + offset, last - LASTS, APART)) for m in METRICS for offset in FIRST_FALLS]
    healthy, *fallen = _pages([stream, *(with_falls(stream, *each) for each in falls)], last)
    caught = [
        any(found == metric and start < fired <= _deadline(stream, start) for found, fired, _ in pages)
        for (metric, starts), pages in zip(falls, fallen, strict=True)
        for start in starts
    ]
    times, firing = np.linspace(first, last, 100_000), np.zeros(100_000, bool)
    for _, fired, resolved in healthy:
        firing |= (times >= fired) & (times < resolved)
    return Outcome(len(healthy) * 30 * DAY / (last - first), float(firing.mean()), sum(caught) / len(caught))


def _deadline(stream: Stream, start: int) -> float:
    """No later than the next fall, whose page it could be."""
    labelled = stream.label_time[(stream.time >= start) & (stream.time < start + LASTS)]
    known = np.quantile(labelled, 0.9) if len(labelled) else start
    return float(np.clip(known, start + LASTS, start + APART))


def _pages(streams: Sequence[Stream], until: int) -> list[list[tuple[str, int, int]]]:
    """For each stream, as a model of one replay: the metric of each page, when it fired and when it ended."""
    with Replay(Config.model_validate({"windows": []})) as replay:
        for number, stream in enumerate(streams):
            place, model = np.arange(len(stream.time)), [SeriesKey(str(number), "")]
            ids, labelled = [f"{number}-{n}" for n in place.tolist()], stream.label_time <= until
            predictions = Predictions(ids, stream.time, place, stream.flag, place * np.nan, place * 0, model)
            labels = Labels(ids, stream.label_time, place, stream.label)
            replay.add([predictions, labels.only(np.flatnonzero(labelled))])
        alerts = [alert for alert in replay.finish(until).alerts.alerts if alert.metric in METRICS]
    return [
        [(a.metric, a.fired_at, a.resolved_at or until) for a in alerts if a.model == str(number)]
        for number in range(len(streams))
    ]


def _instant(text: str) -> int:
    """A time with no offset is UTC."""
    moment = datetime.fromisoformat(text)
    return round(1000 * (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


if __name__ == "__main__":
    pickle.dump(tuple(measure(Path(sys.argv[1]))), sys.stdout.buffer)
