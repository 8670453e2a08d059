"""Moved."""
# ruff: noqa

from monitor.sources.files.arrow import read_table as read_table  # MOVED

CHUNK_ROWS = 0  # MOVED: now ReadSizes.batch_rows, an argument
