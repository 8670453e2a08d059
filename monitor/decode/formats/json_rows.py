"""Moved."""
# ruff: noqa

from monitor.decode.json_rows import JsonRows as JsonRows  # MOVED
from monitor.decode.json_rows import TOO_LARGE as TOO_LARGE  # MOVED
from monitor.decode.json_rows import parse_object as parse_object  # MOVED
