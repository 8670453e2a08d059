"""Moved."""
# ruff: noqa

from monitor.decode.times import ADVICE as ADVICE  # MOVED
from monitor.decode.times import EPOCH_UNITS as EPOCH_UNITS  # MOVED
from monitor.decode.times import TimeReader as TimeReader  # MOVED
from monitor.decode.times import UNREAD as UNREAD  # MOVED
from monitor.decode.times import parse_time as parse_time  # MOVED
