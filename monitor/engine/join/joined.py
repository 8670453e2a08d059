"""Each counted prediction of a replay, with its id and whatever the join found for it."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from monitor.config.model import Join
from monitor.engine.join.matching import NO_LABEL, NO_TRUTH, Grouped, Matches
from monitor.engine.join.outcomes import with_truth
from monitor.events import Floats, Ints, Mask
from monitor.units import FOREVER, NEVER

if TYPE_CHECKING:
    import pyarrow as pa

    from monitor.engine.join.id_store import IdStore


class Joined(NamedTuple):
    """Labelled or not, and without duplicates. A multi-label prediction has a row for each class."""

    ids: "pa.Array"  # one that was made up for a row without any starts with a NUL
    case: Ints  # within one batch, the rows of one id (and class, if multi-label) share it
    series: Ints
    time: Ints
    score: Floats  # NaN where none came
    predicted: Ints
    unanswered: Mask
    truth: Ints  # a label's class, or what silence implies, or NO_TRUTH
    proxy: Ints  # a proxy label's class, or NO_TRUTH
    label_time: Ints  # of the label that decides, or NEVER
    settled_at: Ints  # the outcome's own time, or FOREVER
    weight: Floats  # the prediction's times its label's

    @staticmethod
    def of(rows: Grouped, matches: Matches, join: Join, ids: "IdStore") -> "Joined":
        counted, body = ~matches.duplicate, rows.table.body
        numbers, label, truth = rows.predictions[counted], matches.last_label[counted], matches.truth[counted]
        settled_at = np.full(len(numbers), FOREVER)
        settled_at[truth != NO_TRUTH] = with_truth(rows, matches, counted, join)[2]
        return Joined(
            ids=ids.find(rows.table.keys[numbers], body["id_low"][numbers]),
            case=rows.group[numbers],
            series=body["series"][numbers].astype(np.int64),
            time=rows.time[numbers],
            score=body["score"][numbers],
            predicted=body["value"][numbers].astype(np.int64),
            unanswered=rows.unanswered[counted],
            truth=truth,
            proxy=matches.proxy[counted],
            label_time=np.where(label != NO_LABEL, rows.time[label], NEVER),
            settled_at=settled_at,
            weight=rows.weights(numbers, label),
        )

    @property
    def labelled(self) -> Mask:
        return np.not_equal(self.label_time, NEVER)

    def only(self, kept: Mask) -> "Joined":
        if kept.all():
            return self
        return Joined._make([self.ids.filter(kept), *(column[kept] for column in self[1:])])

    def made_in(self, start: int, stop: int) -> "Joined":
        return self.only((start <= self.time) & (self.time < stop))
