"""When a share of successes fell, and in which segments. For a rise, pass the misses as successes."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from monitor.engine.metrics.confusion import log_likelihood_ratio
from monitor.events import Floats, Ints, Mask

MAX_FIELDS, MAX_FINDINGS = 3, 5
_PRIOR_TRIALS = 50  # what the expected share is worth beside the trials around a fall
_DEPTHS = np.array([0, 0.25, 0.5, 1, 2, 4])  # under the floor, in log-odds: the falls that are looked for
_CLEAR = 7.0  # the log-likelihood ratio at which a run of slots is clearly fallen, or clearly normal
_EDGE = 1e-6  # how near a share may come to 0 or 1
_CELL_PRIOR_TRIALS = 2
_LEVEL = 3.0  # the log-likelihood ratio that a segment needs beyond the logarithm of how many were tried
_CONCENTRATION = 3  # how many times further than the rest a named segment must have fallen
_MIX_LEVEL, _MIX_SHARE = 3.0, 0.6  # standard deviations, and of the fall


class Trials(NamedTuple):
    successes: Floats
    trials: Floats

    def share(self, rows: Mask | slice) -> float | None:
        trials = self.trials[rows].sum()
        return float(self.successes[rows].sum() / trials) if trials else None


class Fall(NamedTuple):
    """A run of slots. It is `over` if the later ones are clearly normal."""

    slots: slice
    over: bool


def find_fall(
    slots: Trials, first: int, suspected: slice, expected: float, floor: float, claimed: Mask
) -> Fall | None:
    """The run that a share under the floor explains best, of those that overlap the `suspected` slots.

    It is sought from the slot `first` on, and in those `claimed` by earlier falls only if no others have
    clearly fallen. It then reaches back through any slots, until it meets some that are clearly normal.
    """
    near = np.arange(len(claimed)) >= first
    for searched in (near & ~claimed, near):
        some = Trials(slots.successes * searched, slots.trials * searched)
        found, fallen, normal = _best_run(some, suspected, expected, floor)
        if _evidence(some, fallen, normal)[found].sum() >= _CLEAR:
            break
    evidence = _evidence(slots, fallen, normal)
    if evidence[found].sum() <= 0:
        return None
    backwards = np.append(0, evidence[: found.start][::-1].cumsum())
    unbroken = np.logical_and.accumulate(np.maximum.accumulate(backwards) - backwards < _CLEAR)
    start = found.start - int(backwards[unbroken].argmax())
    return Fall(slice(start, found.stop), bool(evidence[found.stop :].sum() < -_CLEAR))


def _best_run(slots: Trials, suspected: slice, expected: float, floor: float) -> tuple[slice, float, float]:
    """With the shares inside and outside it. The run and the shares are each fitted to the other in turn."""
    successes, trials = slots
    floor = min(max(floor, _EDGE), 1 - _EDGE)
    found, fallen, normal = suspected, floor, min(max(expected, floor), 1 - _EDGE)
    shares = (floor / (floor + (1 - floor) * np.exp(_DEPTHS))).tolist()
    for _ in range(3):
        gain, run = max(
            (_highest_sum(_evidence(slots, share, normal), suspected) for share in shares),
            key=lambda each: each[0],
        )
        if gain <= 0:
            break
        found = run
        fallen = min((max(successes[found].sum(), 0) + 0.5) / (trials[found].sum() + 1), floor)
        outside = successes.sum() - successes[found].sum() + _PRIOR_TRIALS * expected
        normal = outside / (trials.sum() - trials[found].sum() + _PRIOR_TRIALS)
        normal, shares = min(max(normal, floor), 1 - _EDGE), [fallen]
    return found, fallen, normal


def _evidence(slots: Trials, fallen: float, normal: float) -> Floats:
    """By slot, the log-likelihood ratio that it had the fallen share."""
    misses = slots.trials - slots.successes
    llr: Floats = slots.successes * np.log(fallen / normal) + misses * np.log((1 - fallen) / (1 - normal))
    return llr


def _highest_sum(values: Floats, overlapping: slice) -> tuple[float, slice]:
    """Of equal runs it gives the shortest, so that slots with no trials stay outside."""
    running = np.append(0, values.cumsum())
    lowest = np.minimum.accumulate(running[: overlapping.stop])
    sums = running[1:] - lowest.take(np.arange(len(values)), mode="clip")
    stop = overlapping.start + 1 + int(sums[overlapping.start :].argmax())
    latest = min(stop, overlapping.stop) - 1
    return float(sums[stop - 1]), slice(latest - int(running[: latest + 1][::-1].argmin()), stop)


class CellGroup(NamedTuple):
    """The cells that agree in some fields."""

    fields: tuple[int, ...]
    cells: Mask
    llr: float  # that they fell, less what trying so many groups costs


class Breakdown:
    """Each combination of segment values is a cell. `codes` has a row for each, and a column for each field.

    A cell is held to its own share from before, so weak cells that merely grew are a change of mix.
    """

    def __init__(self, codes: Ints, before: Trials, during: Trials) -> None:
        self._codes, self._before, self._during = codes, before, during
        self._level = before.share(slice(None)) or 0.0
        self._usual = (before.successes + _CELL_PRIOR_TRIALS * self._level) / (
            before.trials + _CELL_PRIOR_TRIALS
        )
        self._shortfall = during.trials * self._usual - during.successes
        # The variance that comes from estimating the usual share, in trials' worth.
        self._estimate_error = during.trials**2 / (before.trials + _CELL_PRIOR_TRIALS)
        new = before.trials == 0
        self._estimate_error[new] = during.trials[new] ** 2 / max(before.trials.sum(), 1)

    def is_mix(self) -> bool:
        trials = self._during.trials
        shifts = self._level - self._usual
        by_mix, fall = trials @ shifts, trials.sum() * self._level - self._during.successes.sum()
        variance = trials @ shifts**2 + self._estimate_error @ (self._usual * (1 - self._usual))
        # What the two periods have in common in each cell cancels.
        common = self._level * (1 - self._level) * trials.sum() ** 2 / max(self._before.trials.sum(), 1)
        noise = np.sqrt(max(variance - common, trials @ shifts**2))
        return bool(by_mix > max(_MIX_LEVEL * noise, _MIX_SHARE * fall, 0))

    def groups(self) -> list[CellGroup]:
        """Those in which the fall lies, best first; none if a fall everywhere explains it as well."""
        rest = self._during.trials > 0
        picked: list[CellGroup] = []
        everywhere = self._llr(np.zeros(len(rest), np.int64), rest).max(initial=0)
        while len(picked) < MAX_FINDINGS and rest.any():
            best = max(self._candidates(rest), key=lambda group: group.llr, default=None)
            if best is None or best.llr <= 0:
                break
            picked.append(best)
            rest = rest & ~best.cells
        while picked:
            elsewhere = _CONCENTRATION * max(self._fall(rest), 0) if rest.any() else np.inf
            if sum(group.llr for group in picked) > everywhere and all(
                self._fall(group.cells) > elsewhere for group in picked
            ):
                break
            rest = rest | picked.pop().cells & (self._during.trials > 0)
        return picked

    def share_of_fall(self, group: CellGroup) -> float:
        return float(
            self._shortfall[group.cells].sum()
            / max(self._shortfall.sum(), self._shortfall[group.cells].sum())
        )

    def _candidates(self, rest: Mask) -> Iterator[CellGroup]:
        """The best for each choice of fields. More fields mean more groups to try, which raises the bar."""
        width = self._codes.shape[1]
        for size in range(1, min(width, MAX_FIELDS) + 1):
            choices = list(combinations(range(width), size))
            for fields in choices:
                values, groups = np.unique(self._codes[:, fields], axis=0, return_inverse=True)
                llr = self._llr(groups.ravel(), rest)
                bar = _LEVEL + size - 1 + np.log(len(values) * len(choices))
                best = int(llr.argmax())
                yield CellGroup(fields, groups.ravel() == best, float(llr[best] - bar))

    def _llr(self, groups: Ints, cells: Mask) -> Floats:
        """For each group, the log-likelihood ratio that those of its cells fell."""
        successes, trials, shortfall, error = (
            np.bincount(groups, column * cells)
            for column in (*self._during, self._shortfall, self._estimate_error)
        )
        count = np.maximum(trials, 1e-9)
        ratio = log_likelihood_ratio(successes / count, (successes + shortfall) / count)
        llr: Floats = np.where(shortfall > 0, trials * ratio * count / (count + error), 0)
        return llr

    def _fall(self, cells: Mask) -> float:
        return float(self._shortfall[cells].sum() / self._during.trials[cells].sum())
