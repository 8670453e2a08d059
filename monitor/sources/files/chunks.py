"""Moved."""
# ruff: noqa

from monitor.sources.files.reading import FileFault as FileFault  # MOVED
from monitor.sources.files.reading import fold as fold  # MOVED
from monitor.sources.files.reading import locate as locate  # MOVED
from monitor.decode.columns import RowBatch  # MOVED

Chunk = RowBatch  # MOVED
