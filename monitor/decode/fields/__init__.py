"""Moved."""  # MOVED
# ruff: noqa
