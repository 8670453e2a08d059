"""Counts that skip the join, for the working tree's engine or the release's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monitor.events import Ints, Published, SeriesKey, Stream


def published(
    columns: Sequence[Any], keys: Sequence[SeriesKey], event_times: Mapping[Stream, Ints] | None = None
) -> Published:
    """`columns` are those from `kind` to `series`. Each label comes at its prediction's time."""
    time, none = columns[1], np.zeros(len(columns[1]), np.int64)
    dating = (time, none, none > 0, none > 0, none + 1.0) if "age" in Published.__dataclass_fields__ else ()
    return Published(*columns, *dating, keys, event_times or {}, [], [])
