"""Moved."""
# ruff: noqa

from monitor.decode.readers import PredictionReader as PredictionReader  # MOVED
