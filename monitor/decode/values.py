"""Single values as producers write them, and the limits on their size."""

import math
from typing import Any
from uuid import UUID

import numpy as np

from monitor.events import respelled

MAX_RECORD_BYTES = 8 << 20
MAX_DEPTH = 256  # far enough under every Python's recursion limit that the version never decides
MAX_ITEMS = 10_000
MAX_ID_LENGTH = 1024
MAX_NAME_LENGTH = 256
MAX_LINE_LENGTH = 64 << 20  # a longer line is not even read past
MAX_COLUMNS = 100_000
MAX_BLANK_LINES = 1 << 20  # in a row; a whole spreadsheet has no more

MAX_SHOWN = 60  # characters of a value in a message

# What exports write into a text cell for a missing value, in lower case.
NULL_MARKERS = {
    *("", "\\n", "null", "(null)", "[null]", "none", "nil", "<nil>", "undefined"),
    *("na", "n/a", "#n/a", "<na>", "nat"),
}
# Ends a narrow float that is too large to be exact. It leaves the number's value as it is, also in JSON.
ROUNDED = "E-0"


class Number(str):
    """A number with a fraction or an exponent, as it was written, so that version 1.10 is not 1.1."""

    __slots__ = ()


def narrow_number(value: np.floating[Any]) -> Number:
    """The shortest decimal: widened as it is, 0.29 would be 0.28999999 and miss a threshold of 0.29."""
    exact = abs(value) <= 2 ** (np.finfo(type(value)).nmant + 1)
    return Number(value if exact else f"{float(str(value)):.0f}{ROUNDED}")


def bytes_text(raw: bytes | None) -> str | None:
    """Sixteen bytes that are no text are a UUID."""
    if raw is None:
        return None
    text = raw.decode(errors="backslashreplace")
    if len(raw) != 16 or "".join(raw.decode(errors="surrogateescape").split()).isprintable():
        return text
    return respelled(str(UUID(bytes=raw)), text)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in NULL_MARKERS)


def encodable(text: str) -> str:
    """JSON can spell a lone surrogate, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def as_text(value: Any) -> str | None:
    """A scalar's text: empty for null and NaN, None for a list or an object."""
    if isinstance(value, str):
        return encodable(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else None


def show(value: Any) -> str:
    """A value for a message: short, on one line, and never part of a record's structure."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = str(value) if isinstance(value, Number) else repr(value)
    return text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "..."
