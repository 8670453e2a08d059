"""Records whose labels are late, missing or corrected, and what scikit-learn says of any period of them."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from monitor.units import HOUR
from tests.driver import cells, row_of

SIZE, NAMES, MODELS = 900, ["a", "b", "c"], ("live", "shadow")
TASKS = {"binary": {}, "multiclass": {"classes": NAMES}, "multilabel": {"classes": NAMES, "multilabel": True}}
WAIT = 5 * HOUR


class LateLabels:
    """Six hours of predictions from `start`. Most get a label 2 to 4 hours later, and some a correction."""

    def __init__(self, task, unlabelled, start):
        rng, self._task = np.random.default_rng(23), task
        shape, top = (SIZE, 3) if task == "multilabel" else SIZE, 3 if task == "multiclass" else 2
        join = {"wait": "5h", "grace": "3d", "unlabelled": unlabelled}
        self.config = TASKS[task] | {
            "segments": ["land"],
            "join": join | ({"serving_model": "live"} if unlabelled == "served" else {}),
            "predictions": {"fields": {"weight": "amount"}},
            "labels": {"fields": {"weight": "w"}},
        }
        self._time = start + rng.integers(6 * HOUR, size=SIZE)
        self._land, amount = rng.choice(["x", "y"], SIZE), rng.lognormal(0, 2, SIZE)
        self._predicted = {model: rng.integers(top, size=shape) for model in MODELS}
        self.predictions = [
            self._record(n, self._time[n], model=model, land=str(self._land[n]), amount=float(amount[n]))
            | {"prediction": self._named(predicted[n])}
            for model, predicted in self._predicted.items()
            for n in range(SIZE)
        ]

        labelled = rng.random(SIZE) < 0.7
        self._counts = labelled | (unlabelled != "ignore")
        self._truth, self._weight = self._predicted["live"] * (unlabelled == "served"), amount.copy()
        labelled_at = self._time + rng.integers(2 * HOUR, 4 * HOUR, SIZE)
        self.labels, self.corrections = [], []
        rounds = ((self.labels, labelled, 0), (self.corrections, labelled & (rng.random(SIZE) < 0.3), HOUR))
        for records, chosen, later in rounds:
            truth, weight = rng.integers(top, size=shape), rng.lognormal(0, 1, SIZE)
            self._truth[chosen], self._weight[chosen] = truth[chosen], (amount * weight)[chosen]
            records += [
                self._record(n, labelled_at[n] + later, label=self._named(truth[n]), w=float(weight[n]))
                for n in np.flatnonzero(chosen).tolist()
            ]

    def check(self, report, start, stop):
        """The report's period is scikit-learn's on the predictions made in it."""
        assert not {"immature_period", "dated_by_label"} & {each["code"] for each in report["warnings"]}
        listed, names = ([1], ["1"]) if self._task == "binary" else ([0, 1, 2], NAMES)
        made = self._counts & (start <= self._time) & (self._time < stop)
        for model, predicted in self._predicted.items():
            for segment, rows in (({}, made), ({"land": "y"}, made & (self._land == "y"))):
                expected = precision_recall_fscore_support(
                    self._truth[rows], predicted[rows], labels=listed, sample_weight=self._weight[rows]
                )
                for name, figures in zip(names, np.array(expected[:3]).T, strict=True):
                    row = row_of(report, window="period", model=model, segment=segment, **{"class": name})
                    assert [row["precision"], row["recall"], row["f1"]] == pytest.approx(figures, rel=1e-11)
                    assert sum(cells(row)) == rows.sum()

    @staticmethod
    def _record(number, time, **fields):
        return {"id": f"id{number}", "timestamp": int(time), **fields}

    def _named(self, value):
        if self._task == "multilabel":
            return [name for name, has in zip(NAMES, value, strict=True) if has]
        return NAMES[value] if self._task == "multiclass" else int(value)
