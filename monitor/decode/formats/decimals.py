"""Moved."""
# ruff: noqa

from monitor.decode.json_values import CONNECT_DECIMAL as CONNECT_DECIMAL  # MOVED
from monitor.decode.json_values import DecimalField as DecimalField  # MOVED
from monitor.decode.json_values import PAYLOAD as PAYLOAD  # MOVED
from monitor.decode.json_values import Steps as Steps  # MOVED
from monitor.decode.json_values import base64_bytes as base64_bytes  # MOVED
from monitor.decode.json_values import connect_scale as connect_scale  # MOVED
from monitor.decode.json_values import decimal_value as decimal_value  # MOVED
from monitor.decode.json_values import decode_decimals as decode_decimals  # MOVED
from monitor.decode.json_values import envelope_decimals as envelope_decimals  # MOVED
from monitor.decode.json_values import open_envelope as open_envelope  # MOVED
