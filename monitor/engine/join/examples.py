"""A bounded sample of outcomes by id, from which mistakes can be listed."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config import TaskConfig
from monitor.engine.arrays import NO_INTS, mixed, ranks, sort_order
from monitor.engine.counts.history import Period
from monitor.engine.counts.rollup import Blob
from monitor.engine.join.matching import Grouped, Matches
from monitor.engine.join.outcomes import with_truth
from monitor.engine.join.rows import score_bins_of
from monitor.events import Ints, Mask
from monitor.scores import NO_SCORE
from monitor.units import MINUTE, NEVER

LATEST = 10  # mistakes for each model, version and predicted class
MAX_INCIDENT_PERIODS = 100
_SLICES_A_WAIT = 20
_BINS_A_BAND = 10  # of scores, so that every threshold has examples near it
_LOT_BITS = 31

_TIMES = ("predicted_at", "settled_at", "known_at")  # the last is when its truth was known
_ROW = np.dtype(
    [(name, "<i8") for name in (*_TIMES, "key", "identity", "series", "predicted", "truth", "score_bin")]
)
Rows = NDArray[np.void]
Ids = NDArray[np.object_]
Incident = tuple[Sequence[int], int, Period]  # series or their totals, a class, and when they predicted


class Quota(NamedTuple):
    """How many are kept of the outcomes that were wrong as served, and of those that were right."""

    wrong: int
    right: int


BY_AGE, OF_INCIDENTS, NOT_YET_DUE = Quota(1500, 500), Quota(1500, 500), Quota(750, 250)
MAX_EXAMPLES = sum((*BY_AGE, *OF_INCIDENTS, *NOT_YET_DUE))  # besides the LATEST
OF_PERIOD = Quota(10_000, 500)  # besides those, in a replay that is asked for one


class Example(NamedTuple):
    time: int  # the prediction's, which periods and incidents go by
    series: int  # the segment's, where there are segments
    predicted: int
    truth: int
    score_bin: int
    id: str


@dataclass(frozen=True, eq=False)
class Sample:
    """What a `Sampler` held at one instant. It never changes, and is unpacked only if it is read."""

    rows: Rows
    ids: Ids
    latest: Mask
    watermark: int

    @cached_property
    def examples(self) -> list[Example]:
        return self._listed(self._known, "predicted_at")

    @cached_property
    def outcome_times(self) -> list[int]:
        """Of the `examples`, in their order. Rolling windows go by these, and one may be yet to come."""
        times: list[int] = self.rows["settled_at"][self._known].tolist()
        return times

    @cached_property
    def mistakes(self) -> list[Example]:
        """The LATEST, each dated when it was known to be a mistake."""
        return self._listed(self._newest_first(self.latest, "known_at"), "known_at")

    def mistakes_of(self, period: Period | None) -> list[Example]:
        """Likewise, all that are kept of the predictions made in that time, or in any."""
        wrong = self.rows["predicted"] != self.rows["truth"]
        chosen = wrong & _made_in(self.rows, period) if period else wrong
        return self._listed(self._newest_first(chosen, "known_at"), "known_at")

    @cached_property
    def _known(self) -> Ints:
        return self._newest_first(np.ones(len(self.rows), bool), "predicted_at")

    def _newest_first(self, chosen: Mask, time: str) -> Ints:
        places = np.flatnonzero(chosen & (self.rows["known_at"] <= self.watermark))
        return places[np.lexsort((self.rows["key"][places], self.rows[time][places]))[::-1]]

    def _listed(self, places: Ints, time: str) -> list[Example]:
        columns = (self.rows[name][places] for name in (time, "series", "predicted", "truth", "score_bin"))
        return list(map(Example, *(column.tolist() for column in columns), self.ids[places].tolist()))


NO_SAMPLE = Sample(np.empty(0, _ROW), np.empty(0, object), np.empty(0, bool), NEVER)


class Sampler:
    """Keeps mistakes as served, and scored outcomes that another threshold would get wrong.

    For each batch, call `offer`, `thin` and `name`, in that order. After `thin` it holds at most MAX_EXAMPLES
    and the latest mistakes. Each quota is shared evenly among groups of outcomes, and within a group the hash
    of the id draws the lots, so the choice is a fair one. What was dropped never comes back.
    """

    def __init__(self, config: TaskConfig) -> None:
        self._join, self._paired = config.join, config.label_space.paired
        self._slice = max(1, config.join.wait // _SLICES_A_WAIT)
        self._rows, self._ids = NO_SAMPLE.rows, NO_SAMPLE.ids  # replaced, never changed
        self._blobs: dict[str, Blob] = {}  # of the last checkpoint, by name
        self.period: Period | None = None  # of predictions, to keep more of

    def restore(self, stored: Sequence[Any], blob: Callable[[str], Blob]) -> None:
        """Take in what `stored` gave."""
        for length, name in stored:
            self._blobs[name] = blob(name)
            data = self._blobs[name].read()
            rows = np.frombuffer(data, _ROW, length)
            self._append(rows, np.array(json.loads(data[rows.nbytes :]), object))

    def stored(self, watermark: int) -> list[tuple[int, Blob]]:
        """For a checkpoint: a blob for each span of time, so that only spans that changed are written."""
        spans, parts = _age_strata(self._rows["settled_at"], watermark), []
        for span in np.unique(spans):
            rows, ids = self._rows[spans == span], self._ids[spans == span]
            blob = Blob.of(rows.tobytes() + json.dumps(ids.tolist()).encode())
            parts.append((len(rows), self._blobs.get(blob.name, blob)))
        self._blobs = {blob.name: blob for _, blob in parts}
        return parts

    def offer(self, rows: Grouped, matches: Matches, changed: Mask) -> None:
        """Take in what is now true of the changed predictions, in place of what was."""
        self._keep(~np.isin(self._rows["identity"], _identities(rows, rows.predictions[changed])))
        numbers, truth, settled_at, known_at = with_truth(rows, matches, changed, self._join)
        body = rows.table.body.take(numbers)
        new = np.empty(len(numbers), _ROW)
        new["predicted_at"], new["settled_at"], new["known_at"] = rows.time[numbers], settled_at, known_at
        new["truth"] = truth
        new["key"], new["identity"] = rows.table.keys[numbers], _identities(rows, numbers)
        new["series"], new["predicted"], new["score_bin"] = body["series"], body["value"], score_bins_of(body)
        new = new.compress((body["value"] != truth) | (self._paired & (new["score_bin"] != NO_SCORE)))
        self._append(new, np.full(len(new), "", object))

    def revise(self, rows: Grouped, matches: Matches, changed: Mask) -> None:
        """`offer`, after an edit of the join. No events are at hand to name others, so it adds none."""
        ids, keys = self._ids.tolist(), self._rows["key"]
        held = np.isin(_identities(rows, rows.predictions), self._rows["identity"])
        self.offer(rows, matches, changed & held)
        self.name(ids, keys)

    def thin(self, watermark: int, parents: Ints, incidents: Sequence[Incident]) -> None:
        """`incidents` has the most important last."""
        rows, models = self._rows, parents[self._rows["series"]]
        kept = self._latest(watermark, models)
        # An outcome is never older than its prediction, so its age serves periods as well as windows.
        time = rows["settled_at"]
        due, later = (np.flatnonzero(side) for side in (time <= watermark, time > watermark))
        kept[self._draw(BY_AGE, due, _age_strata(time[due], watermark), models, rows["series"])] = True
        kept[self._draw(NOT_YET_DUE, later, time[later] // self._slice, models, models)] = True
        members = [self._members(*incident, models) for incident in incidents[-MAX_INCIDENT_PERIODS:]]
        owners = np.repeat(np.arange(len(members)), list(map(len, members)))
        # Not by segment: the one that causes an incident then has the share that it has of the mistakes.
        kept[self._draw(OF_INCIDENTS, np.concatenate([NO_INTS, *members]), owners, models, models)] = True
        if self.period:
            inside = np.flatnonzero(_made_in(rows, self.period) & (rows["known_at"] <= watermark))
            kept[self._draw(OF_PERIOD, inside, np.zeros_like(inside), models, models)] = True
        self._keep(kept)

    def name(self, ids: Sequence[str], keys: Ints) -> None:
        """Rows hold only hashes, so ids are filled in from events at hand, given with their sort keys."""
        unnamed = np.flatnonzero(self._ids == "")
        if not len(unnamed) or not len(keys):
            return
        wanted, order = self._rows["key"][unnamed], sort_order(keys)
        places = order[np.minimum(keys[order].searchsorted(wanted), len(keys) - 1)]
        found = keys[places] == wanted
        self._ids = self._ids.copy()
        self._ids[unnamed[found]] = [str(ids[place]) for place in places[found].tolist()]

    def forget(self, mapping: Ints) -> None:
        """Drop those of the series that were folded into others."""
        self._keep(mapping[self._rows["series"]] == self._rows["series"])

    def sample(self, watermark: int, parents: Ints) -> Sample:
        return Sample(
            self._rows, self._ids, self._latest(watermark, parents[self._rows["series"]]), watermark
        )

    def _append(self, rows: Rows, ids: Ids) -> None:
        self._rows, self._ids = np.concatenate([self._rows, rows]), np.concatenate([self._ids, ids])

    def _keep(self, kept: Mask) -> None:
        self._rows, self._ids = self._rows.compress(kept), self._ids[kept]

    def _latest(self, watermark: int, models: Ints) -> Mask:
        """Where no label means negative, a flag is a mistake only after `wait`. Some wait from each slice."""
        wrong = np.flatnonzero(self._rows["predicted"] != self._rows["truth"])
        rows = self._rows.take(wrong)
        slices = np.where(rows["known_at"] > watermark, rows["known_at"] // self._slice, NEVER)
        groups = mixed(models[wrong], rows["predicted"], slices)
        order = np.lexsort((~rows["key"], -rows["known_at"], groups))
        latest = np.zeros(len(self._rows), bool)
        latest[wrong[order[ranks(groups[order]) < LATEST]]] = True
        return latest

    def _members(self, series: Sequence[int], class_index: int, period: Period, models: Ints) -> Ints:
        inside = np.flatnonzero(_made_in(self._rows, period))
        rows = self._rows.take(inside)
        of_series = np.isin(rows["series"], series) | np.isin(models[inside], series)
        of_class = (rows["predicted"] == class_index) | (rows["truth"] == class_index)
        of_pair = self._paired & (rows["predicted"] == class_index ^ 1)  # adds its true negatives
        members: Ints = inside[of_series & (of_class | of_pair)]
        return members

    def _draw(self, quota: Quota, among: Ints, strata: Ints, models: Ints, owners: Ints) -> Ints:
        """Mistakes are grouped by stratum, owner and class; the rest by stratum, model, class and score."""
        rows = self._rows
        predicted, lots = rows["predicted"][among], rows["key"][among] & (1 << _LOT_BITS) - 1
        wrong = predicted != rows["truth"][among]
        bands = rows["score_bin"][among] // _BINS_A_BAND
        groups = mixed(strata, np.where(wrong, owners[among], models[among]), predicted, bands * ~wrong)
        sides = ((wrong, quota.wrong), (~wrong, quota.right))
        return np.concatenate([among[side][_in_turn(groups[side], lots[side], most)] for side, most in sides])


def _made_in(rows: Rows, period: Period) -> Mask:
    return (rows["predicted_at"] >= period.start) & (rows["predicted_at"] < period.stop)


def _identities(rows: Grouped, numbers: Ints) -> Ints:
    """A hash that tells a prediction from any other."""
    body = rows.table.body
    return mixed(
        rows.table.keys[numbers],
        body["place"][numbers],
        (body["variant"][numbers] ^ body["id_low"][numbers]).astype(np.int64),
    )


def _age_strata(time: Ints, watermark: int) -> Ints:
    """Spans of a quarter to a half of their age. They are aligned, so with age two merge into one."""
    doublings = np.frexp((watermark - time) // (4 * MINUTE))[1].astype(np.int64)
    return time // MINUTE >> doublings << doublings


def _in_turn(groups: Ints, lots: Ints, most: int) -> Ints:
    """The lowest lot of each group, then the second lowest of each, and so on, until there are `most`."""
    if len(groups) <= most:
        return np.arange(len(groups))
    order = sort_order(groups >> _LOT_BITS + 2 << _LOT_BITS | lots)
    turns = ranks(groups[order] >> _LOT_BITS + 2) << _LOT_BITS | lots[order]
    return order[np.argpartition(turns, most)[:most]]
