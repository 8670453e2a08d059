"""Moved."""
# ruff: noqa

from monitor.decode.selection import BadItems as BadItems  # MOVED
from monitor.decode.selection import ItemSplitter as ItemSplitter  # MOVED
from monitor.decode.selection import as_items as as_items  # MOVED
