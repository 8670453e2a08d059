"""The sizes at which the engine spills, merges and refuses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EngineLimits:
    """Only the first two can change a count. The rest trade memory for speed."""

    events_an_id: int = 10_000  # each event is joined with all the others, so an endless id would slow all
    retired_series: int = 20_000
    unwritten_rows: int = 200_000
    merged_rows: int = 1 << 15  # at once
    released_deltas: int = 1 << 17  # at once, when their time has come
    buffered_deltas: int = 1 << 16
    block_cells: int = 1 << 16  # a fuller block of a rollup is split, unless it is one slot
    replay_spill_rows: int = 1 << 18
    replay_deltas: int = 1 << 19


ENGINE_LIMITS = EngineLimits()
