"""Moved."""
# ruff: noqa

from monitor.decode.selection import RowSelector as RowSelector  # MOVED
from monitor.decode.selection import first_filled as first_filled  # MOVED
from monitor.decode.selection import parts as parts  # MOVED
