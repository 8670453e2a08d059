"""Moved."""
# ruff: noqa

from monitor.sources.files.opening import find_parts as find_parts  # MOVED
