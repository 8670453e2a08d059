"""Moved."""
# ruff: noqa

from monitor.decode.categories import ClassSetReader as ClassSetReader  # MOVED
from monitor.decode.categories import ClassSets as ClassSets  # MOVED
