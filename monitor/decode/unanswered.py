"""Tells a model that gave no answer from a record that is no prediction."""

import re
from collections.abc import Sequence

import numpy as np

from monitor.config.streams import ITEM, alternatives
from monitor.decode.categories import NEVER_NAMES, rows_where
from monitor.decode.columns import Field, RowBatch, as_coded, take
from monitor.decode.values import as_text
from monitor.events import Mask


def _is_name(value: object) -> bool:
    return (as_text(value) or "").strip().lower() not in NEVER_NAMES


class BlankAnswers:
    """A null answer is the model's failure. A record that lacks the answer's field is the feed's.

    So is a record that lacks the model or version which the answers have, and it must not pass for a new one.
    """

    def __init__(self, answers: Sequence[Field], makers: Sequence[Field], *, paired: bool) -> None:
        self._answers, self._makers, self._paired = answers, makers, paired
        self._named: set[Field] = set()  # the `makers` for which some record has had a value
        self._optional: set[Field] = set()  # and those for which some answer has had none
        paths = [path for field in answers for path in alternatives(field.path)]
        self._whole_item = ITEM in paths
        keys = "|".join(re.escape(key) for path in paths for key in path.removeprefix(ITEM).split(".") if key)
        self._null = re.compile(rf'[".](?:{keys})\\*"\s*:\s*(?:null|NaN|\[\s*\])'.encode())

    def of_the_model(self, batch: RowBatch, blank: Mask, accepted: Mask) -> Mask:
        """Those of the `blank` rows that are predictions. It must see every batch."""
        answered, blank = accepted & ~blank, accepted & blank
        for field in self._makers:
            known = field in self._named
            if field not in self._optional and (blank.any() or not known):
                named = rows_where(as_coded(batch.columns.get(field), len(batch)), _is_name)
                if named.any():
                    self._named.add(field)
                if (answered & ~named).any():
                    self._optional.add(field)
                if field in self._named - self._optional:
                    blank &= named
        if blank.any():
            blank[blank] = self._have_the_field(batch, blank)
        return blank

    def _have_the_field(self, batch: RowBatch, blank: Mask) -> Mask:
        rows = np.flatnonzero(blank)
        columns = [batch.columns[field] for field in self._answers if field in batch.columns]
        # Exports leave nulls out, and each row of a file that holds both sides is a case.
        if batch.text_at is None or self._whole_item or (self._paired and not batch.from_kafka):
            return np.full(len(rows), bool(columns) or batch.text_at is not None)
        found = np.zeros(len(rows), np.bool_)
        for column in columns:
            coded = as_coded(take(column, rows), len(rows))
            found |= np.array([value is not None for value in coded.values], np.bool_)[coded.codes]
        texts = map(batch.text_at, batch.place[rows[~found]].tolist())
        found[~found] = [self._null.search(text) is not None for text in texts]
        return found
