"""Look-backs that end on the hour."""

import numpy as np

from monitor.engine.alerts.baseline import TINY, Baseline, SlotTrials, cumulative
from monitor.engine.alerts.likelihood import LookBackSums, _columns, _neighbours, _trim, look_back_starts
from monitor.engine.metrics.confusion import effective_size
from monitor.events import Floats, Ints


def look_back_by_hour(hours: SlotTrials, baseline: Baseline, ends: Ints) -> LookBackSums:
    """As `look_back`, where the ends are whole hours. Look-backs of less than an hour are empty."""
    columns = _columns(hours, baseline)
    excess = columns[0] - columns[2]
    columns[0] += _trim(excess, *_neighbours(excess), baseline.burst_of(hours), True)
    running = cumulative(columns)
    sums = (
        running[:, hours.starts.searchsorted(ends), None]
        - running[:, hours.starts.searchsorted(look_back_starts(ends))]
    )
    inflation: Floats | float = 1.0
    if len(sums) > 4:
        sides = (np.array([s, t - s]).clip(0) for s, t in (sums[:2], sums[4:]))
        inflation = np.maximum(sums[1], TINY) / np.maximum(effective_size(*sides), TINY)
    return LookBackSums(sums[0], sums[1], sums[2], sums[3], inflation)
