"""Ids in one normal form, however they were spelled, and a stable sample of them."""

import re
from base64 import b64decode
from decimal import Decimal
from itertools import repeat
from operator import countOf
from typing import Any
from uuid import UUID

import numpy as np
from xxhash import xxh3_64_intdigest

from monitor.decode.columns import Column, RowBatch, as_list
from monitor.decode.values import MAX_ID_LENGTH, NULL_MARKERS, ROUNDED, Number, as_text
from monitor.events import Ints, Mask, Respelled, respelled

NO_IDS = {*NULL_MARKERS, "nan"}
_UUID_LENGTH = 36
_INFINITE = (float("inf"), float("-inf"))
# An exponent with neither a sign nor a point before it is no float: 12e345 and 4E10 are hex.
_SPELLINGS = re.compile(
    r"""(?: (?:urn:uuid:|\{)? (?P<uuid> [0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12} ) \}?
          | (?P<float> -? (?: (?:0|[1-9]\d*)\.0+ | [1-9](?:\.\d+)?e\+\d{1,3} | [1-9]\.\d+e(?:[7-9]|1\d) ))
          | (?P<base64> [\da-z+/]{21} (?-i:[AQgw]) == )
          | ="(?P<guarded> [^"]* )"
        ) (?P<position> (?:\#\d+)* )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# How text starts that a spreadsheet would run. Some trim a cell before they look at it.
FORMULA = r"(?:\s*[=+\-@]|[\t\r])"
_GUARDED_FORMULA = re.compile(f"'+{FORMULA}", re.ASCII)
# The spreadsheet's E+, or the six digits of printf's %g. R's 1.2e+12 is exact.
_SHORTENED = re.compile(r"E\+|[.,]\d{5}e\+")
_WITH_DECIMAL_COMMA = re.compile(r"-?[1-9],\d+e\+\d{1,3}", re.IGNORECASE | re.ASCII)
# For each byte, whether a null marker, in any case and with spaces around it, can start or end with it.
_CHARACTERS = [chr(byte).lower().strip() for byte in range(256)]
_OPENS_NULL = np.array([any(text[:1] == character for text in NO_IDS) for character in _CHARACTERS])
_CLOSES_NULL = np.array([any(text[-1:] == character for text in NO_IDS) for character in _CHARACTERS])
# Stored state depends on it. It is not 0, so that a producer's own sampling by hash is unrelated.
_SEED = 10470


class CheckedIds(list[str]):
    """Ids that are known to be in normal form, none of them empty."""


class LostId(str):
    """Stands, empty, for an id that has lost digits."""

    cause: str

    def because(self, text: str, why: str) -> str:
        self.cause = f"the id {text} has lost digits: {why}; export the ids again from their source, as text"
        return self


def all_present(ids: list[str]) -> bool:
    return isinstance(ids, CheckedIds) or all(ids)


def read_ids(column: Column, *, numbered: bool = False) -> list[str]:
    """An id that is missing or unusable comes back empty. `numbered` ones may name an item's position."""
    if isinstance(column, CheckedIds) and not numbered:
        return column
    values = without_first_position(column) if numbered else as_list(column)
    kind = type(values[0]) if values else None
    alike = countOf(map(type, values), kind) == len(values)
    if alike and kind is int:
        digits = CheckedIds(map(str, values))
        if max(map(len, digits)) <= MAX_ID_LENGTH:
            return digits
    ids = values
    packed = _packed(ids) if alike and kind is str else None
    if not packed:
        ids = list(map(_plain_or_empty, values))  # an empty one is a suspect, so only it is read slowly
        packed = _packed(ids)
    rows = suspects(*packed, gap=1).tolist() if packed else []
    if rows:
        ids = ids.copy()
        for row in rows:
            ids[row] = id_text(values[row])
    return ids


def _packed(ids: list[str]) -> tuple[bytes, Ints] | None:
    """The ids with a NUL between them, and their bounds. None unless all are ASCII and hold no NUL."""
    joined = "\0".join(ids)
    if not joined.isascii():
        return None
    text = joined.encode()
    breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    return (text, np.concatenate([[0], breaks + 1, [len(text) + 1]])) if len(breaks) == len(ids) - 1 else None


def _plain_or_empty(value: Any) -> str:
    if type(value) is str:
        return value if value.isascii() and "\0" not in value else ""
    return str(value) if type(value) is int else ""


def suspects(text: bytes, bounds: Ints, gap: int) -> Ints:
    """Which ids `id_text` might change. Each runs from one bound to `gap` bytes before the next."""
    starts, stops, data = bounds[:-1], bounds[1:] - gap, np.frombuffer(text or b" ", np.uint8)
    lengths, first, last = stops - starts, data.take(starts, mode="clip"), data.take(stops - 1, mode="clip")
    odd = (lengths == 0) | (lengths > MAX_ID_LENGTH) | (_OPENS_NULL.take(first) & _CLOSES_NULL.take(last))
    if b"." in text or b"+" in text:
        odd |= first <= ord("9")
    if lengths.max() >= _UUID_LENGTH and any(mark in text for mark in b"ABCDEF{}:"):
        odd |= lengths >= _UUID_LENGTH
    return np.flatnonzero(odd | (first == ord("'")) | (b"=" in text))


def is_no_id(value: Any) -> bool:
    text = as_text(value)
    return text is not None and text.strip().lower() in NO_IDS


def id_text(value: Any) -> str:
    """The normal form, which is empty for what is no id."""
    if isinstance(value, Respelled):
        return value
    text = "" if type(value) is bool or value in _INFINITE else as_text(value) or ""
    if len(text) > MAX_ID_LENGTH or is_no_id(text):
        return ""
    if isinstance(value, (Number, float)):
        return _whole_number(text)
    if _GUARDED_FORMULA.match(text):
        stem = id_text(text.lstrip("'"))
        return stem and respelled(stem, text)
    if _WITH_DECIMAL_COMMA.fullmatch(text):
        lost = _whole_number(text)
        return lost if isinstance(lost, LostId) else text
    match = _SPELLINGS.fullmatch(text)
    if not match:
        return text
    uuid, number, base64, guarded, position = match.groups("")
    if base64:
        uuid = str(UUID(bytes=b64decode(base64)))
    stem = uuid.lower() or (_whole_number(number) if number else id_text(guarded))
    return stem and respelled(stem + position, text)


def _whole_number(text: str) -> str:
    """A float without its point and exponent, if it is whole."""
    pointed = text.replace(",", ".")
    size, exponent = abs(float(pointed)), text.lower().partition("e")[2]
    if text.endswith(ROUNDED):
        return LostId().because(text.removesuffix(ROUNDED), "a 32-bit float is exact only up to 2^24")
    # A decimal column also writes a fraction of zeros, but holds numbers that no float can.
    if size > 2**53 and (exponent or (text.endswith((".0", ".000000")) and abs(Decimal(text)) == size)):
        return LostId().because(text, "a 64-bit float, as in a spreadsheet, is exact only up to 2^53")
    if len(exponent) > 4:
        return text
    number = Decimal(pointed)
    if number != int(number):
        return text
    if size >= 1e11 and _SHORTENED.search(text) and len(number.as_tuple().digits) <= number.adjusted():
        return LostId().because(text, "a spreadsheet, or the like, has rounded it to fit a cell")
    return str(int(number))


def item_id(message_id: str, position: int) -> str:
    """The first item keeps the message's id, so that a message of one joins like any other."""
    if position and isinstance(message_id, Respelled):
        return respelled(f"{message_id}#{position}", f"{message_id.written}#{position}")
    return f"{message_id}#{position}" if position else message_id


def without_first_position(column: Column) -> list[Any]:
    """Whoever writes `id#0` for the first item need not know that it has a shorter name."""
    return [text[:-2] if isinstance(text, str) and text.endswith("#0") else text for text in as_list(column)]


def place_ids(batch: RowBatch) -> list[str]:
    """Ids for rows that have none. The leading NUL keeps them apart from real ones."""
    ids = [f"\0{place}" for place in batch.place.tolist()]
    return ids if batch.positions is None else list(map(item_id, ids, batch.positions.tolist()))


def in_sample(ids: list[str], fraction: float) -> Mask:
    """A larger fraction keeps every id that a smaller one does. A missing id stays, to be rejected."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids), repeat(_SEED)), np.uint64, len(ids))
    kept: Mask = hashes < np.uint64(int(fraction * 2**64))
    return kept if all_present(ids) else kept | np.array([not text for text in ids])
