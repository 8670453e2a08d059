"""Moved."""
# ruff: noqa

from monitor.decode.json_values import unwrap as unwrap  # MOVED
from monitor.decode.json_values import unwrap_all as unwrap_all  # MOVED
