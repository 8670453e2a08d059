"""Moved."""
# ruff: noqa

from monitor.decode.json_values import SHALLOW_BYTES as SHALLOW_BYTES  # MOVED
from monitor.decode.json_values import too_deep as too_deep  # MOVED
from monitor.decode.values import MAX_BLANK_LINES as MAX_BLANK_LINES  # MOVED
from monitor.decode.values import MAX_COLUMNS as MAX_COLUMNS  # MOVED
from monitor.decode.values import MAX_DEPTH as MAX_DEPTH  # MOVED
from monitor.decode.values import MAX_ID_LENGTH as MAX_ID_LENGTH  # MOVED
from monitor.decode.values import MAX_ITEMS as MAX_ITEMS  # MOVED
from monitor.decode.values import MAX_LINE_LENGTH as MAX_LINE_LENGTH  # MOVED
from monitor.decode.values import MAX_NAME_LENGTH as MAX_NAME_LENGTH  # MOVED
from monitor.decode.values import MAX_RECORD_BYTES as MAX_RECORD_BYTES  # MOVED
