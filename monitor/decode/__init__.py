"""Bytes and rows in, columns of accepted events out."""

from monitor.decode.decoder import Decoder
from monitor.decode.intake import Intake
from monitor.decode.times import parse_time

__all__ = ["Decoder", "Intake", "parse_time"]
