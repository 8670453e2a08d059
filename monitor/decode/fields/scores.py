"""Moved."""
# ruff: noqa

from monitor.decode.scores import BAD_WEIGHT as BAD_WEIGHT  # MOVED
from monitor.decode.scores import as_float as as_float  # MOVED
from monitor.decode.scores import complement as complement  # MOVED
from monitor.decode.scores import read_scores as read_scores  # MOVED
from monitor.decode.scores import read_weights as read_weights  # MOVED
