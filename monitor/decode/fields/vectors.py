"""Moved."""
# ruff: noqa

from monitor.decode.scores import Ranking as Ranking  # MOVED
from monitor.decode.scores import is_vector as is_vector  # MOVED
from monitor.decode.scores import parsed as parsed  # MOVED
from monitor.decode.scores import unwrapped as unwrapped  # MOVED
