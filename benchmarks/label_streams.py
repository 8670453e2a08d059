"""Simulated predictions whose labels come late, unevenly or for a sample, and an engine to feed them to.

A healthy model has a precision near 0.89 and a recall near 0.84. A fall changes the truth and leaves the
scores alone, so only labels can show it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from monitor.config import Config
from monitor.engine.alerts.records import Alert
from monitor.engine.checkpoint import StateFolder
from monitor.engine.engine import Engine
from monitor.engine.snapshot import Snapshot
from monitor.events import Floats, Ints, Labels, Mask, Predictions, SeriesKey
from monitor.replay import Replay
from monitor.units import DAY, FOREVER, HOUR, MINUTE

START = 1_767_571_200_000  # a Monday, at midnight UTC
JOINS: dict[str, dict[str, str]] = {
    "slow": {"wait": "14d"},  # every case is labelled, after about a day
    "uneven": {"wait": "14d"},  # mistakes take four times as long as right answers
    "office": {"wait": "14d"},  # the same, and labels come only in working hours
    "backlog": {"wait": "14d"},  # the same, and labelling slows to a quarter for three days a fortnight
    "chargebacks": {"wait": "60d", "unlabelled": "negative"},  # only positives, after about 15 days
    "sampled": {"wait": "14d"},  # 20% of the flagged and 2% of the rest, with no weights
}
# The labels of `slow`, from a queue that is sorted by score. Each gives a score's factor on its delay.
QUEUES: dict[str, Callable[[Floats], Floats]] = {
    "doubtful-first": lambda score: 0.2 * 10 ** np.abs(2 * score - 1),
    "highest-first": lambda score: 0.2 * 10 ** (1 - score),
    "surest-first": lambda score: 2 * 0.1 ** np.abs(2 * score - 1),
}
_SPOILED = {"precision": 0.112, "recall": 0.047}  # of the flagged, or the rest: about 0.10 of that metric


class Stream(NamedTuple):
    """In time order. A label that never comes has the time FOREVER."""

    time: Ints
    score: Floats
    truth: Mask
    label_time: Ints


def simulate(
    kind: str,
    days: float,
    seed: int,
    fall: str = "",
    fall_at: int = START,
    rate: float = 20,
    scale: float = 1,
) -> Stream:
    """`rate` is in predictions a minute, `scale` multiplies the delays, and `fall` names a metric."""
    random = np.random.default_rng([seed, *kind.encode()])
    time = random.uniform(0, days * DAY, random.poisson(1.5 * rate * days * DAY / MINUTE))
    busy = 1 + 0.5 * np.sin(2 * np.pi * (time / DAY - 0.35))
    time = START + np.sort(time[random.uniform(0, 1.5, len(time)) < busy]).astype(np.int64)
    truth = random.random(len(time)) < 0.25
    score = 1 / (1 + np.exp(2.9 - 4.5 * truth - 1.6 * random.standard_normal(len(time))))
    flagged = score >= 0.5
    spoiled = (random.random(len(time)) < _SPOILED.get(fall, 0)) & (time >= fall_at)
    truth = np.where(spoiled & (flagged == (fall == "precision")), ~flagged, truth)
    delays, scales = ("slow", scale * QUEUES[kind](score)) if kind in QUEUES else (kind, scale)
    return Stream(time, score, truth, label_times(delays, time, flagged, truth, random, scales))


def label_times(
    kind: str, time: Ints, flagged: Mask, truth: Mask, random: np.random.Generator, scale: Floats | float = 1
) -> Ints:
    effort = scale * random.lognormal(0, 0.8, len(time))
    if kind == "chargebacks":
        delay = np.minimum((2 + 13 * effort) * DAY, 59 * DAY)
        return np.where(truth, time + delay.astype(np.int64), FOREVER)
    if kind == "sampled":
        reviewed = random.random(len(time)) < np.where(flagged, 0.2, 0.02)
        return np.where(reviewed, time + (effort * HOUR).astype(np.int64), FOREVER)
    effort *= DAY if kind == "slow" else np.where(flagged == truth, 6 * HOUR, DAY)
    hours = np.arange(0, time.max(initial=START) - START + 30 * DAY, HOUR)
    pace = np.ones(len(hours))
    if kind == "office":
        working = (hours // DAY % 7 < 5) & (hours % DAY >= 9 * HOUR) & (hours % DAY < 17 * HOUR)
        pace = np.where(working, 168 / 40, 1e-9)
    elif kind == "backlog":
        pace[hours // DAY % 14 >= 11] = 0.25
    work_done = HOUR * (pace.cumsum() - pace)
    finished = START + np.interp(np.interp(time - START, hours, work_done) + effort, work_done, hours)
    return np.clip(finished, time, time + 13.9 * DAY).astype(np.int64)


class Feed:
    """Gives an engine each model's events in the order in which a service would read them."""

    def __init__(self, engine: Engine, streams: Mapping[str, Stream], paired: bool) -> None:
        self.engine, self._streams, self._paired = engine, streams, paired
        self._now = min(int(stream.time[0]) for stream in streams.values()) - 1

    def until(self, time: int, step: int = DAY) -> Snapshot:
        while self._now < time:
            before, self._now = self._now, min(self._now + step, time)
            self.engine.process([each for each in self._events(before) if len(each.time)], self._now)
        return self.engine.snapshot()

    def _events(self, after: int) -> Iterator[Predictions | Labels]:
        for place, (model, stream) in enumerate(self._streams.items()):
            made, labelled = (
                np.flatnonzero((times > after) & (times <= self._now))
                for times in (stream.time, stream.label_time)
            )
            prefix = "" if self._paired else model
            ids, label_ids = ([f"{prefix}{row}" for row in rows.tolist()] for rows in (made, labelled))
            score, names = stream.score[made], [SeriesKey(model, "")]
            flagged = (score >= 0.5).astype(np.int64)
            yield Predictions(ids, stream.time[made], made, flagged, score, np.zeros_like(made), names)
            if not (self._paired and place):
                truth = stream.truth[labelled].astype(np.int64)
                yield Labels(label_ids, stream.label_time[labelled], labelled, truth)


@contextmanager
def feeding(streams: Mapping[str, Stream], *, paired: bool = False, **settings: Any) -> Iterator[Feed]:
    """`settings` are the config's. If `paired`, the models score the same cases, with the first's labels."""
    with TemporaryDirectory() as scratch:
        folder = StateFolder(Path(scratch))
        try:
            yield Feed(Engine(Config.model_validate(settings), folder), streams, paired)
        finally:
            folder.close()


def alerts_of(stream: Stream, kind: str, end: int) -> list[Alert]:
    """What the default rules raise in a replay, which shows them each label only once it has come."""
    ids, rows = list(map(str, range(len(stream.time)))), np.arange(len(stream.time))
    flagged, known = (stream.score >= 0.5).astype(np.int64), np.flatnonzero(stream.label_time <= end)
    made = Predictions(
        ids, stream.time, rows, flagged, np.full(len(rows), np.nan), 0 * rows, [SeriesKey("m", "")]
    )
    labels = Labels(ids, stream.label_time, rows, stream.truth.astype(np.int64)).only(known)
    with Replay(Config.model_validate({"join": JOINS[kind], "windows": []})) as replay:
        replay.add([made, labels])
        return list(replay.finish(end).alerts.alerts)
