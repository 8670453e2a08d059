"""What the formats' readers share: their errors, a limit on size, and how JSON spells what it lacks."""

import json
import math
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from msgspec import Raw

from monitor.decode.json_values import decimal_value
from monitor.decode.values import ROUNDED, narrow_number
from monitor.events import Reason

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
_VALUES_PER_BYTE = 32
_SPARE_VALUES = 1000
_EPOCH = datetime(1970, 1, 1)


class Unreadable(Exception):
    """The record cannot be read, however often it is tried. The message never quotes it."""

    reason = Reason.MALFORMED


class TooLarge(Unreadable):
    reason = Reason.TOO_LARGE


class SizeBudget:
    """Keeps a few hostile bytes from unfolding into gigabytes, or into a stack overflow.

    Nulls and defaults take no bytes, so the size of a payload is no limit by itself.
    """

    def __init__(self) -> None:
        self.schema_fields = 0
        self._values = self._depth = 0

    def reset(self, payload: bytes) -> None:
        self._values = min(MAX_VALUES, _SPARE_VALUES + self.schema_fields + _VALUES_PER_BYTE * len(payload))
        self._depth = 0

    def spend(self, values: int) -> None:
        self._values -= values
        if self._values < 0:
            raise TooLarge("it unfolds into too many values")

    def enter(self, fields: int) -> None:
        self.spend(fields + 1)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooLarge(f"it is nested more than {MAX_DEPTH} levels deep")

    def leave(self) -> None:
        self._depth -= 1


def json_double(value: float) -> float | Raw:
    """msgspec would write NaN as null, and a broken score would pass for an absent one."""
    return value if math.isfinite(value) else Raw(json.dumps(value))


def json_float(value: float) -> float | Raw:
    if not math.isfinite(value):
        return json_double(value)
    number = narrow_number(np.float32(value))
    return Raw(str(number)) if number.endswith(ROUNDED) else float(number)


def json_time(ticks: int, per_second: int) -> str | int:
    """Past the calendar's end it stays a number: "never" in a field that is not used does no harm."""
    try:
        return (_EPOCH + timedelta(microseconds=ticks * 1_000_000 // per_second)).isoformat() + "Z"
    except OverflowError:
        return ticks


def json_date(days: int) -> str | int:
    try:
        return (_EPOCH + timedelta(days)).date().isoformat()
    except OverflowError:
        return days


def json_decimal(unscaled: bytes, scale: int) -> Raw | dict[str, Any]:
    number = decimal_value(unscaled, scale)
    return number if isinstance(number, dict) else Raw(str(number))
