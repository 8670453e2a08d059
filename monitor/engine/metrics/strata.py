"""Predictions in groups that are taken to be alike in their chance of being wrong.

A unit is one model's predictions of one class. A stratum is those of a unit in one band of scores, on which a
proxy gave one verdict. Reviews may be chosen by stratum without biasing any estimate.
"""

from typing import NamedTuple

import numpy as np

from monitor.engine.arrays import mixed, places_in
from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind, Verdict
from monitor.engine.counts.tally import Deltas
from monitor.engine.counts.weights import weighted_deltas
from monitor.engine.metrics.cohorts import Blocks
from monitor.events import Floats, Ints, Mask
from monitor.scores import BAND_COUNT

_CLEARLY = 3  # standard deviations
_LEAST_STANDS_FOR = 0.01  # of its weight, so that labels which were sure to be chosen still tell something
_MOST_UNREVIEWED = 0.05  # of the judged predictions, or their agreement is unknown


class Agreement(NamedTuple):
    """Of one model's predictions that a proxy has labelled."""

    series: int
    judged: int
    labelled: int  # those that have a true label too
    agreed: int  # and in which the two labels are equal
    share: float | None  # estimated for all that were judged, since reviews may favour some


class Strata(NamedTuple):
    """Rows by stratum, time and truth, which must be summed, since one may take back what another added."""

    block: Ints
    time: Ints
    unit: Ints  # a key
    band: Ints
    verdict: Ints
    is_wrong: Mask
    right: Ints
    wrong: Ints
    unlabelled: Ints
    implied: Ints  # unlabelled ones again, with the truth that silence gives them
    weight: Floats  # the mean of the labelled ones

    @staticmethod
    def of(blocks: Blocks, *, weighted: bool) -> "Strata":
        cells, block = blocks.cells, blocks.block
        judged = keys.family(cells.key) == Kind.JUDGED
        weight = np.ones(len(cells))
        if weighted or judged.any():
            _, first, slot = np.unique(mixed(block, cells.time), return_index=True, return_inverse=True)
            split = _by_verdict(Deltas(slot, cells.key, cells.count), judged)
            weight = _mean_weights(split) if weighted else np.ones(len(split))
            cells, block = (
                Deltas(cells.time[first[split.time]], split.key, split.count),
                block[first[split.time]],
            )
        kept = keys.of_kind(cells.key, Kind.OUTCOME, Kind.UNLABELLED, Kind.IMPLIED)
        cells = cells[kept]
        verdict, band = keys.verdict(cells.key), keys.band(cells.key)
        is_wrong, kind = keys.predicted(cells.key) != keys.truth(cells.key), keys.kind(cells.key)
        labelled, unlabelled, implied = (
            cells.count * (kind == each) for each in (Kind.OUTCOME, Kind.UNLABELLED, Kind.IMPLIED)
        )
        unit = keys.pack(Kind.OUTCOME, keys.series(cells.key), keys.predicted(cells.key))
        counts = labelled * ~is_wrong, labelled * is_wrong, unlabelled, implied
        return Strata(block[kept], cells.time, unit, band, verdict, is_wrong, *counts, weight[kept])

    @property
    def labelled(self) -> Ints:
        return self.right + self.wrong

    @property
    def made(self) -> Ints:
        return self.labelled + self.unlabelled

    @property
    def known_verdict(self) -> Ints:
        """What could be told of it before any true label came."""
        return np.minimum(self.verdict, Verdict.DISAGREES)

    def only(self, rows: Mask) -> "Strata":
        return Strata._make(column[rows] for column in self)

    def others_by_weight(self) -> Floats:
        """How many unlabelled predictions each label stands for, if its weight is 1 over its chance."""
        return np.maximum(self.weight - 1, _LEAST_STANDS_FOR * self.weight)

    def others_by_verdict(self) -> Floats:
        """The same up to a factor for each band. Labels are alike, unless reviews clearly go by verdict."""
        judged = self.verdict != Verdict.NONE
        if not judged.any():
            return np.ones(len(judged))
        band = mixed(self.unit, self.band, judged)
        coverage = _share_within(band, self.labelled, self.made)
        disputed = self.verdict >= Verdict.DISAGREES
        expected = (self.made * coverage)[disputed].sum()
        if abs(self.labelled[disputed].sum() - expected) <= _CLEARLY * np.sqrt(expected + 1):
            return np.ones(len(judged))
        own = _share_within(mixed(band, self.known_verdict), self.labelled, self.made)
        return np.divide(coverage, own, out=np.ones(len(own)), where=own > 0)

    def agreement(self, blocks: Mask) -> list[Agreement]:
        """In these blocks. A stratum with no true label is taken to be like the nearest band that has one."""
        own = self.only(blocks[self.block] & (self.verdict != Verdict.NONE))
        agreed = own.right * (own.verdict == Verdict.AGREES) + own.wrong * (own.verdict == Verdict.CORRECTS)
        groups, first, group = np.unique(mixed(own.unit, own.known_verdict), True, True)
        made, labelled, trials, hits = (
            np.bincount(group * BAND_COUNT + own.band, each, len(groups) * BAND_COUNT).reshape(-1, BAND_COUNT)
            for each in (own.made, own.labelled, own.labelled * own.weight, agreed * own.weight)
        )
        near = nearby(1e-3)
        share = np.divide(hits @ near, trials @ near, out=np.zeros(made.shape), where=trials @ near > 0)
        reviewed = made.sum(axis=1) * labelled.any(axis=1)
        found, series = [], keys.series(own.unit[first])
        for number in np.unique(series).tolist():
            rows = series == number
            judged, known = made[rows].sum(), reviewed[rows].sum()
            estimate = (made * share)[rows].sum() / known if known > (1 - _MOST_UNREVIEWED) * judged else None
            counts = int(judged), int(labelled[rows].sum()), int(agreed[rows[group]].sum())
            found.append(Agreement(number, *counts, None if estimate is None else float(estimate)))
        return found


def nearby(decay: float) -> Floats:
    """How much each band of scores tells of each other. That of no score is as far as any can be."""
    distance = np.abs(np.subtract.outer(np.arange(BAND_COUNT), np.arange(BAND_COUNT)))
    distance[0, 1:] = distance[1:, 0] = BAND_COUNT
    closeness: Floats = decay**distance
    return closeness


def _by_verdict(cells: Deltas, judged: Mask) -> Deltas:
    """The judged are counted twice, so they are taken out of their plain bands."""
    by_stratum = cells[judged].in_family(Kind.OUTCOME)
    by_band = by_stratum.rekeyed(keys.without_verdict(by_stratum.key))
    return Deltas.concat([cells[~judged], by_stratum, -by_band]).netted()


def _mean_weights(cells: Deltas) -> Floats:
    sums = weighted_deltas(cells)
    rows = places_in(mixed(cells.time, cells.key), mixed(sums.time, sums.key))
    total = np.bincount(rows[rows >= 0], sums.count[rows >= 0], len(cells))
    means: Floats = total.clip(0) / np.maximum(cells.count, 1)
    return means


def _share_within(groups: Ints, part: Ints, whole: Ints) -> Floats:
    """For each row, that of its group."""
    group = np.unique(groups, return_inverse=True)[1]
    shares: Floats = (np.bincount(group, part) / np.maximum(np.bincount(group, whole), 1))[group]
    return shares
