"""Finds baselines that have followed a slow fall, which no look-back is long enough to show."""

from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.engine.alerts import settings
from monitor.engine.alerts.baseline import LOOK_BACKS, WEEK, Baseline, trial_variance
from monitor.engine.alerts.targets import RuleLimits, RuleTarget, Subject, TargetId


class _Best(NamedTuple):
    """The fit whose level is most surely high."""

    time: int
    level: float
    lower: float
    slid: bool = False  # whether the latest fit is clearly more than `drop` under it


class Slides:
    """Remembers the best baseline of each `drop` rule's target, since its level was last accepted."""

    def __init__(self, stored: Iterable[Any]) -> None:
        self._best = {(signature, Subject(*subject)): _Best(*best) for signature, subject, best in stored}

    def stored(self) -> list[Any]:
        return [(*id, best) for id, best in self._best.items()]

    def keep_only(self, targets: Container[TargetId]) -> None:
        self._best = {id: best for id, best in self._best.items() if id in targets}

    def slid_from(self, target: RuleTarget) -> float | None:
        best = self._best.get(target.id)
        return best.level if best and best.slid else None

    def note(self, targets: Sequence[RuleTarget], fit: Baseline, accepted: Sequence[int], time: int) -> None:
        """`accepted` has the time from which each target's level was last accepted."""
        share = fit.share.mean(axis=0)
        variance = trial_variance(share, fit.trials)
        error = np.sqrt(
            variance / np.maximum(fit.trials, 1) + fit.overdispersion[LOOK_BACKS == WEEK][0] * variance**2
        )
        shares = (share + settings.CLEAR_SLIDE * error * np.array([[0], [-1], [1]])).clip(0, 1)
        levels = RuleLimits([target.rule for target in targets]).value(shares).T.tolist()
        rows = zip(targets, levels, fit.learning.tolist(), accepted, strict=True)
        for target, (level, lower, upper), learning, since in rows:
            best = self._best.pop(target.id, None)
            best = best if best and best.time >= since else None
            if target.rule.drop is not None and not learning:
                best = best if best and best.lower >= lower else _Best(time, level, lower)
                best = best._replace(slid=upper < best.lower - target.rule.drop)
            if best:
                self._best[target.id] = best
