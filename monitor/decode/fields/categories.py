"""Moved."""
# ruff: noqa

from monitor.decode.categories import ClassReader as ClassReader  # MOVED
from monitor.decode.categories import NEVER_NAMES as NEVER_NAMES  # MOVED
from monitor.decode.categories import NO_CLASS as NO_CLASS  # MOVED
from monitor.decode.categories import NULL_WORDS as NULL_WORDS  # MOVED
from monitor.decode.categories import UNFIT_CLASS as UNFIT_CLASS  # MOVED
from monitor.decode.categories import UNLISTED_CLASS as UNLISTED_CLASS  # MOVED
from monitor.decode.categories import combine_series as combine_series  # MOVED
from monitor.decode.categories import matches as matches  # MOVED
from monitor.decode.categories import read_names as read_names  # MOVED
from monitor.decode.categories import tidy_name as tidy_name  # MOVED
