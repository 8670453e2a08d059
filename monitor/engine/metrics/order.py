"""Tells from the labels when a model's classes were read in the wrong order, as a reversed score's are."""

import math
from typing import NamedTuple

import numpy as np

from monitor.engine.metrics.confusion import Cells
from monitor.engine.metrics.curves import Curve
from monitor.events import Floats, Ints

_PRIOR_ROWS = 2  # added to each true class, so that one with few labels says little
_LEAST_GAIN = 0.2  # in the mean recall of the classes that move
_REVERSED_AREA = 0.4  # nearer to a half, the other way round would be hardly better
_EVIDENCE = math.log(1000)
_INERTIA = 0.05  # of recall, which a class must gain before it is moved


class Reordering(NamedTuple):
    """The true class behind each predicted one that moves, and the mean recall of those, now and then."""

    meant: dict[int, int]
    recall: float
    recall_then: float


def better_order(cells: Cells, other: int | None) -> Reordering | None:
    """For one model's confusion matrix. The class `other` has no place in any order."""
    listed = cells.take((cells.predicted != other) & (cells.truth != other))
    size = int(max(listed.truth.max(initial=0), listed.predicted.max(initial=0))) + 1
    support = np.bincount(listed.truth, listed.outcomes, size)
    right = np.bincount(listed.truth, listed.outcomes * (listed.predicted == listed.truth), size)
    gain = (listed.outcomes - right[listed.truth]) / (support[listed.truth] + _PRIOR_ROWS)
    if gain.max(initial=0) < _LEAST_GAIN:
        return None
    classes = np.union1d(listed.truth[gain > 0], listed.predicted[gain > 0])
    among = listed.take(np.isin(listed.truth, classes) & np.isin(listed.predicted, classes))
    table = np.zeros((len(classes), len(classes)))
    table[classes.searchsorted(among.truth), classes.searchsorted(among.predicted)] = among.outcomes

    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    recalls = table / (support[classes, None] + _PRIOR_ROWS)
    truth, predicted = linear_sum_assignment(recalls + _INERTIA * np.eye(len(classes)), maximize=True)
    truth, predicted = truth[truth != predicted], predicted[truth != predicted]
    hits, hits_then, cases = table[truth, truth], table[truth, predicted], support[classes[truth]]
    # A class that is predicted as often for every other gains nothing from being moved.
    others = support.sum() - cases
    elsewhere = np.bincount(listed.predicted, listed.outcomes, size)[classes[predicted]] - hits_then
    by_chance = cases * np.where(others > 0, elsewhere / np.maximum(others, 1), 1)
    if not _fits_far_better(np.maximum(hits, by_chance), hits_then, cases):
        return None
    meant = dict(zip(classes[predicted].tolist(), classes[truth].tolist(), strict=True))
    recall, recall_then = (float(np.mean(each[cases > 0] / cases[cases > 0])) for each in (hits, hits_then))
    return Reordering(meant, recall, recall_then)


def is_reversed(curve: Curve) -> bool:
    """The same test for a pair of classes, at the threshold where the scores are most wrong."""
    tp, fp = curve.tp_count, curve.fp_count
    if not (tp[0] and fp[0]):
        return False
    edge = int(np.argmax(fp / fp[0] - tp / tp[0]))
    cases, hits = np.array([tp[0], fp[0]]), np.array([tp[edge], fp[0] - fp[edge]])
    return _fits_far_better(hits, cases - hits, cases) and (curve.areas().roc_auc or 0) < _REVERSED_AREA


def _fits_far_better(hits: Floats | Ints, hits_then: Floats | Ints, cases: Floats | Ints) -> bool:
    """By true class, and by recall, so that a common class cannot decide alone.

    Hoeffding's bound limits what chance could gain, allowing for each class's choice to move or stay.
    """
    moved = int(np.count_nonzero(cases))
    gain = float(((hits_then - hits) / (cases + _PRIOR_ROWS)).sum())
    spread = float((cases / (cases + _PRIOR_ROWS) ** 2).sum())
    return gain > _LEAST_GAIN * moved and gain**2 > 2 * spread * (_EVIDENCE + moved * math.log(2))
