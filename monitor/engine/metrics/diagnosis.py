"""When a share of hits fell, and in which segments. For a rise, pass the misses as hits."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from monitor.engine.metrics.confusion import log_likelihood_ratio
from monitor.events import Floats, Ints, Mask

MAX_FIELDS, MAX_FINDINGS = 3, 5
_PRIOR_TRIALS = 50  # what the expected share is worth beside the trials around a fall
_CELL_PRIOR_TRIALS = 2
_LEVEL = 3.0  # the evidence that a segment needs beyond the logarithm of how many were tried
_CONCENTRATION = 3  # how many times further than the rest a named segment must have fallen
_MIX_LEVEL, _MIX_SHARE = 3.0, 0.6  # standard deviations, and of the fall


class Trials(NamedTuple):
    hits: Floats
    trials: Floats

    def share(self, rows: Mask | slice) -> float | None:
        trials = self.trials[rows].sum()
        return float(self.hits[rows].sum() / trials) if trials else None


def change_points(slots: Trials, suspected: slice, expected: float, floor: float) -> slice:
    """The run of slots that a lower share explains best. It begins before the `suspected` ones end."""
    hits, trials = slots
    found = suspected
    for _ in range(3):
        fallen = (hits[found].sum() + 0.5) / (trials[found].sum() + 1)
        outside = hits.sum() - hits[found].sum() + _PRIOR_TRIALS * expected
        normal = outside / (trials.sum() - trials[found].sum() + _PRIOR_TRIALS)
        normal = min(max(normal, floor), 1 - 1e-6)
        if fallen >= normal:
            break
        each = hits * np.log(fallen / normal) + (trials - hits) * np.log((1 - fallen) / (1 - normal))
        running = np.append(0, each.cumsum())
        # Of equals, the latest start and the earliest end, so that slots with no trials stay outside.
        start = suspected.stop - 1 - int(running[: suspected.stop][::-1].argmin())
        found = slice(start, start + 1 + int(running[start + 1 :].argmax()))
    return found


class Group(NamedTuple):
    """The cells that agree in some fields."""

    fields: tuple[int, ...]
    cells: Mask
    evidence: float


class Breakdown:
    """Each combination of segment values is a cell. `codes` has a row for each, and a column for each field.

    A cell is held to its own share from before, so weak cells that merely grew are a change of mix.
    """

    def __init__(self, codes: Ints, before: Trials, during: Trials) -> None:
        self._codes, self._before, self._during = codes, before, during
        self._level = before.share(slice(None)) or 0.0
        self._usual = (before.hits + _CELL_PRIOR_TRIALS * self._level) / (before.trials + _CELL_PRIOR_TRIALS)
        self._lost = during.trials * self._usual - during.hits
        self._doubt = during.trials**2 / (before.trials + _CELL_PRIOR_TRIALS)  # in trials' worth of variance
        new = before.trials == 0
        self._doubt[new] = during.trials[new] ** 2 / max(before.trials.sum(), 1)

    def is_mix(self) -> bool:
        trials = self._during.trials
        shifts = self._level - self._usual
        by_mix, fall = trials @ shifts, trials.sum() * self._level - self._during.hits.sum()
        variance = trials @ shifts**2 + self._doubt @ (self._usual * (1 - self._usual))
        # What the two periods have in common in each cell cancels.
        common = self._level * (1 - self._level) * trials.sum() ** 2 / max(self._before.trials.sum(), 1)
        noise = np.sqrt(max(variance - common, trials @ shifts**2))
        return bool(by_mix > max(_MIX_LEVEL * noise, _MIX_SHARE * fall, 0))

    def groups(self) -> list[Group]:
        """Those in which the fall lies, best first; none if a fall everywhere explains it as well."""
        rest = self._during.trials > 0
        picked: list[Group] = []
        everywhere = self._evidence(np.zeros(len(rest), np.int64), rest).max(initial=0)
        while len(picked) < MAX_FINDINGS and rest.any():
            best = max(self._candidates(rest), key=lambda group: group.evidence, default=None)
            if best is None or best.evidence <= 0:
                break
            picked.append(best)
            rest = rest & ~best.cells
        while picked:
            elsewhere = _CONCENTRATION * max(self._fall(rest), 0) if rest.any() else np.inf
            if sum(group.evidence for group in picked) > everywhere and all(
                self._fall(group.cells) > elsewhere for group in picked
            ):
                break
            rest = rest | picked.pop().cells & (self._during.trials > 0)
        return picked

    def share_of_fall(self, group: Group) -> float:
        return float(self._lost[group.cells].sum() / max(self._lost.sum(), self._lost[group.cells].sum()))

    def _candidates(self, rest: Mask) -> Iterator[Group]:
        """The best for each choice of fields. More fields mean more groups to try, which raises the bar."""
        width = self._codes.shape[1]
        for size in range(1, min(width, MAX_FIELDS) + 1):
            choices = list(combinations(range(width), size))
            for fields in choices:
                values, groups = np.unique(self._codes[:, fields], axis=0, return_inverse=True)
                evidence = self._evidence(groups.ravel(), rest)
                bar = _LEVEL + size - 1 + np.log(len(values) * len(choices))
                best = int(evidence.argmax())
                yield Group(fields, groups.ravel() == best, float(evidence[best] - bar))

    def _evidence(self, groups: Ints, cells: Mask) -> Floats:
        """For each group, that those of its cells fell."""
        hits, trials, lost, doubt = (
            np.bincount(groups, column * cells) for column in (*self._during, self._lost, self._doubt)
        )
        count = np.maximum(trials, 1e-9)
        ratio = log_likelihood_ratio(hits / count, (hits + lost) / count)
        evidence: Floats = np.where(lost > 0, trials * ratio * count / (count + doubt), 0)
        return evidence

    def _fall(self, cells: Mask) -> float:
        return float(self._lost[cells].sum() / self._during.trials[cells].sum())
