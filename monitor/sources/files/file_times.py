"""Moved."""
# ruff: noqa

from monitor.sources.files.file_events import decide_times_by_file as decide_times_by_file  # MOVED
