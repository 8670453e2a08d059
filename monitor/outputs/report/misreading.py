"""Warnings that a model's scores or classes do not mean what they were read to mean."""

from collections.abc import Sequence

from monitor.config.classes import LabelSpace
from monitor.engine.metrics.curves import Areas, Curve
from monitor.engine.metrics.order import Reordering, is_reversed
from monitor.outputs.report.model import Warning

_MOST_NAMED = 30
_MOSTLY_TIED = 0.2  # of the pairs, which leaves ROC AUC open by 0.1 either way
_CROWDED = 0.5
_LEAST_OF_EACH = 10
_NOTABLE_AREA = 0.02


def score_warning(subject: str, curve: Curve, exact: Areas | None, space: LabelSpace) -> Warning | None:
    """`subject` names the model, the class and the window."""
    binned = curve.areas().roc_auc
    area = exact.roc_auc if exact else binned
    if area is None or binned is None:
        return None
    if is_reversed(curve):
        mend = "Check that each list of scores follows the order of `classes`."
        if space.binary:
            mend = (
                f"A score is read as the probability of `{space.names[1]}`, and a list as "
                f"[{space.names[0]}, {space.names[1]}]. Name the right number as `predictions.fields.score` "
                "(--score), such as `score.0` for the first of a list, or check `positive` and `negative`."
            )
        found = f"ROC AUC is {area:.3f}, and would be {1 - area:.3f} the other way round"
        return Warning("scores_reversed", f"The scores of {subject} look reversed: {found}. {mend}")
    tied = curve.tied_share()
    if tied < _MOSTLY_TIED or min(curve.tp_count[0], curve.fp_count[0]) < _LEAST_OF_EACH:
        return None
    # Bins cannot tell close scores from equal ones, so crowds that lie far apart are taken for equal.
    hidden = abs(area - binned) >= _NOTABLE_AREA if exact else curve.crowded_share() > _CROWDED
    if not hidden:
        return None
    effect = f"ROC AUC may be anywhere from {binned - tied / 2:.3f} to {binned + tied / 2:.3f}, and "
    effect += "average precision, the curve and the advice are as coarse. `monitor replay` gives exact areas."
    if exact:
        effect = "Its ROC AUC and average precision are exact, but the curve and the advice are too coarse."
    return Warning(
        "scores_in_one_bin",
        f"The scores of {subject} lie so close together that bins hide their ranking: {tied:.0%} of the "
        f"pairs of a positive and a negative share a bin. {effect} To use the bins, spread the scores "
        "from 0 to 1, as calibration does.",
    )


def order_warning(subject: str, found: Reordering, space: LabelSpace) -> Warning:
    if space.binary:
        mend = "Check that the predictions and the labels mean the same by `positive` and `negative`."
    else:
        order = [space.names[found.meant.get(index, index)] for index in space.listed]
        mend = (
            "Probabilities are read in the order of `classes` (--classes), and the order that fits is "
            f"{_listed(order)}. If the classes are served by name or number, check how the model maps them."
        )
    return Warning(
        "classes_out_of_order",
        f"The classes of {subject} look mixed up: with {len(found.meant):,} of them in another order, their "
        f"mean recall would be {found.recall_then:.3f} and not {found.recall:.3f}. {mend}",
    )


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
    return f"`[{shown}]`" + ", which is sorted as text" * (list(names) == sorted(names))
