"""Moved."""
# ruff: noqa

from monitor.decode.readers import LabelReader as LabelReader  # MOVED
