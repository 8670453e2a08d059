"""Moved."""
# ruff: noqa

from monitor.decode.json_values import LENIENT_JSON as LENIENT_JSON  # MOVED
from monitor.decode.json_values import coalesce as coalesce  # MOVED
from monitor.decode.json_values import embedded as embedded  # MOVED
from monitor.decode.json_values import follow as follow  # MOVED
from monitor.decode.json_values import follow_all as follow_all  # MOVED
from monitor.decode.json_values import splits as splits  # MOVED
