"""Moved."""
# ruff: noqa

from monitor.decode.decoder import EncodedKey as EncodedKey  # MOVED
from monitor.decode.decoder import FRAME_BYTES as FRAME_BYTES  # MOVED
from monitor.decode.decoder import INTEGER_BYTES as INTEGER_BYTES  # MOVED
from monitor.decode.decoder import RecordKey as RecordKey  # MOVED
from monitor.decode.decoder import UUID_BYTES as UUID_BYTES  # MOVED
from monitor.decode.decoder import has_likely_id as has_likely_id  # MOVED
from monitor.decode.decoder import is_encoded as is_encoded  # MOVED
from monitor.decode.decoder import read_keys as read_keys  # MOVED
