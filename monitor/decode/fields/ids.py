"""Moved."""
# ruff: noqa

from monitor.decode.ids import CheckedIds as CheckedIds  # MOVED
from monitor.decode.ids import LostId as LostId  # MOVED
from monitor.decode.ids import NO_IDS as NO_IDS  # MOVED
from monitor.decode.ids import all_present as all_present  # MOVED
from monitor.decode.ids import id_text as id_text  # MOVED
from monitor.decode.ids import in_sample as in_sample  # MOVED
from monitor.decode.ids import item_id as item_id  # MOVED
from monitor.decode.ids import place_ids as place_ids  # MOVED
from monitor.decode.ids import read_ids as read_ids  # MOVED
from monitor.decode.ids import suspects as suspects  # MOVED
from monitor.decode.ids import without_first_position as without_first_position  # MOVED
