"""How every output names a model, a segment and a window."""

from collections.abc import Mapping

from monitor.engine.counts.store import ALL
from monitor.engine.snapshot import PERIOD


def model_text(model: str, version: str) -> str:
    return f"{model} {version}".strip()


def segment_text(segment: Mapping[str, str]) -> str:
    return ", ".join(f"{field}={value}" for field, value in segment.items())


def window_lead(window: str, otherwise: str = "") -> str:
    """What opens a sentence about a rolling window."""
    return otherwise if window in (ALL, PERIOD) else f"In the last {window}, "
