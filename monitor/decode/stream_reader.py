"""Moved."""
# ruff: noqa

from monitor.decode.readers import StreamReader as StreamReader  # MOVED
from monitor.decode.readers import TimeBounds as TimeBounds  # MOVED
