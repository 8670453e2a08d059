"""Reads a field's times, a whole column at once.

Texts are read in groups of one shape. A text's shape is that text with every digit set to 0.
"""

import re
from contextlib import suppress
from datetime import date, datetime
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.streams import DateOrder
from monitor.decode.columns import Column, Typed, as_coded, as_list, pick
from monitor.decode.values import Number, is_null, show
from monitor.events import Ints, Mask
from monitor.units import DAY, EARLIEST_TIME, EPOCH, HOUR, MINUTE, SECOND

UNREAD = -(1 << 60)  # stays far outside the calendar when a time of day is added
# An epoch number is in the first unit whose limit it is under: (limit, units in a second).
EPOCH_UNITS = ((10**11, 1), (10**14, 10**3), (10**17, 10**6), (10**20, 10**9))
ADVICE = "write ISO 8601, as in 2024-01-31T12:00:00Z"

LATEST_TIME = 253_402_300_799_999  # the end of 9999
_SMALL = 3 * 10**11  # milliseconds; every date-like number reads as a time before this
# The times, all in the 1970s, that YYYY, spreadsheet days, YYYYMM, YYYYMMDD and YYYYMMDDhhmm would give.
_DATE_LIKE = (
    1_900_000,
    2_100_000,
    36_526_000,
    51_136_000,
    *(k * 10**n for n in (7, 9, 10) for k in (19, 21)),
)
# A date such as 1/2/2025 has three readings, which are the rows of an array.
_READING = {None: 0, "day_first": 1, "month_first": 2}
_ZEROED = str.maketrans("123456789", "0" * 9)
_NUMBER = re.compile(r"\s*(?!.?0{1,3},000\s*$)[+-]?0{1,40}(?:[.,]0{1,40})?(?:[eE][+-]?00?)?\s*")
_DOT_NET = re.compile(r"\\?/Date\((-?0{1,15})(?:[+-]0000)?\)\\?/")  # the number is in UTC, whatever follows

_MAX_LENGTH = 120

# Hours ahead of UTC. Names that stand for several zones (CST, IST, BST, PST) are left out on purpose.
_ZONES = {"z": 0, "utc": 0, "etc/utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2}
_ZONES |= {"eest": 3, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
_LAYOUT = re.compile(
    r"""\s* (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?P<date> 0{8} | 0000[-/.](?:00?|[a-z]+)[-/.]00? | [^:]*?(?<!at\s)(?<!0t)0000 | [a-z]+\s+00? )
    (?: (?:t|,?\s+|\s+at\s+) (?P<hour>00?) (?::?(?P<minute>00) (?::?(?P<second>00) (?:[.,](?P<part>0+))?)?)?
        \s* (?:(?P<half>[ap])\.?m\.?\s*)?
        (?: (?:z|utc|gmt)? (?P<sign>[+-]) (?P<zone_hour>00|0(?!0)) (?::?(?P<zone_minute>00))?
            (?: \s+[a-z]{3,5} | \s[+-]0+ | \s\(.+\) | \[[\w/+-]+\] )?  # a name adds nothing to an offset
          | z\[[\w/+-]+\] | (?P<zone>[a-z][a-z/_]*) )?
        (?P<year>\s0000)? (?:\sm=[+-][0.]+)?  # Java's late year, and Go's monotonic clock
    )? \s*""",
    re.VERBOSE | re.IGNORECASE,
)


def parse_time(text: str) -> int:
    """Milliseconds since the epoch. Raises ValueError with the cause."""
    time = int(TimeReader().read([text])[0][0])
    if time == UNREAD:
        raise ValueError(TimeReader().cause(text))
    return time


class TimeReader:
    """Reads one field's times, in milliseconds. No value raises: `cause` says why one was not read.

    It remembers what the field's values have shown, since that settles how to read the ambiguous ones.
    """

    def __init__(self, order: DateOrder | None = None) -> None:
        self.order = order
        self.shown: dict[str, Any] = {}  # each order of day and month, with a date that has no other
        self.date_like_lead = 0  # how many more of the small numbers look like dates than do not

    def read(self, column: Column) -> tuple[Ints, Mask]:
        """The times, UNREAD where there is none, and which rows hold nothing at all."""
        readings, missing, numeric = _readings(column)
        times = readings[0]
        if len(readings) > 1:
            times = readings[_READING[self.order or self._order(readings, column)]]
        small = numeric & (times >= 0) & (times < _SMALL)
        if small.any():
            date_like = small & (np.searchsorted(_DATE_LIKE, times, "right") % 2 == 1)
            self.date_like_lead += 2 * int(date_like.sum()) - int(small.sum())
            times[date_like & self._numbers_are_dates(date_like, column)] = UNREAD
        return times, missing

    def cause(self, value: Any) -> str:
        """Why `read` refused a value."""
        readings, _, numeric = _readings([value])
        complaint = "is not on the calendar, in the years 1900 to 9999"
        if (readings != UNREAD).any():
            if numeric[0]:
                complaint = "could be a date or epoch seconds"
            elif self.order:
                complaint = f"contradicts `date_order: {self.order}` (--date-order)"
            else:
                complaint = "could be day first or month first (for events, `date_order` decides)"
        elif not numeric[0]:
            try:
                _layout_of(_as_text(value)[:_MAX_LENGTH].translate(_ZEROED))
            except ValueError as error:
                complaint = str(error)
        return f"{show(value)} {complaint}; {ADVICE}"

    def _order(self, readings: Ints, column: Column) -> str | None:
        for order, unfit in (("day_first", readings[2]), ("month_first", readings[1])):
            rows = (unfit == UNREAD) & (readings[0] != UNREAD)
            if rows.any():
                self.shown.setdefault(order, as_list(column)[rows.argmax()])
        return next(iter(self.shown)) if len(self.shown) == 1 else None

    def _numbers_are_dates(self, date_like: Mask, column: Column) -> bool:
        return self.date_like_lead > 0


def _readings(column: Column) -> tuple[Ints, Mask, Mask]:
    """A row of times, or one for each `_READING` where they differ; what is missing; what is a number."""
    if isinstance(column, Typed):
        missing, dated = column.missing.copy(), column.values.dtype.kind == "M"
        times = column.values.astype("M8[ms]").astype(np.int64) if dated else _from_epochs(column.values)
        times[missing] = UNREAD
        readings, numeric = times[None], np.full(len(times), not dated)
    else:
        values = as_list(column)
        types, missing = set(map(type, values)), np.zeros(len(values), np.bool_)
        numbers = _numbers(values, types)
        if numbers is not None:
            readings, numeric = _from_epochs(numbers)[None], ~missing
        elif int in types and len(types) > 1:  # so that one odd value does not slow the others
            whole = np.array([type(value) is int for value in values])
            rows, others = np.flatnonzero(whole), np.flatnonzero(~whole)
            numeric = whole.copy()
            odd, missing[others], numeric[others] = _readings(pick(values, others))
            readings = np.empty((len(odd), len(values)), np.int64)
            readings[:, others] = odd
            readings[:, rows], _, numeric[rows] = _readings(pick(values, rows))
        else:
            readings, numeric = _from_texts(values if types == {str} else list(map(_as_text, values)))
            rows = np.flatnonzero(readings[0] == UNREAD)
            missing[rows] = list(map(is_null, pick(values, rows)))
    readings[(readings < EARLIEST_TIME) | (readings > LATEST_TIME)] = UNREAD
    return readings, missing, numeric


def _numbers(values: list[Any], types: set[type]) -> NDArray[Any] | None:
    with suppress(ValueError, OverflowError):
        if types == {int}:
            return np.fromiter(values, np.int64, len(values))
        digits = "".join(values).encode() if types == {str} and values[0][:5].isdigit() else b""
        if digits.isdigit():
            return np.fromiter(map(int, values), np.int64, len(values))
        if types <= {int, float, Number} or digits.replace(b".", b"").isdigit():
            floats = np.fromiter(map(float, values), np.float64, len(values))
            return None if (floats > 2**53).any() else floats
    return None


def _from_epochs(numbers: NDArray[Any]) -> Ints:
    times = np.full(len(numbers), UNREAD)
    size, floor = np.abs(numbers.astype(np.float64)), 0.0
    for limit, per_second in EPOCH_UNITS:
        rows = (size >= floor) & (size < float(limit))
        if rows.any():
            chosen = numbers[rows]
            if numbers.dtype.kind == "f":
                # Through microseconds, since the float nearest to x.123 may lie just under it.
                times[rows] = np.rint(chosen * (10**6 / per_second)).astype(np.int64) // 1000
            else:
                times[rows] = chosen * SECOND // 1 if per_second == 1 else chosen // (per_second // SECOND)
            if len(chosen) == len(numbers):
                break
        floor = float(limit)
    return times


def _as_text(value: Any) -> str:
    match value:
        case {"date": {"year": year, "month": month, "day": day}, "time": dict(time_of_day)}:  # Gson
            return _as_text([year, month, day, *map(time_of_day.get, ("hour", "minute", "second", "nano"))])
        case list() if len(value) in (3, 5, 6, 7) and all(type(n) is int and n < 10**9 for n in value):
            return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:09}".format(*value, 0, 0, 0, 0)  # Jackson
        case {"seconds": seconds, **rest} | {"epochSecond": seconds, **rest} if {*rest} <= {"nano", "nanos"}:
            with suppress(ValueError):
                nanos = int(str(rest.get("nanos") or rest.get("nano") or 0))
                return f"/Date({int(str(seconds)) * SECOND + nanos // 10**6})/"
    return "" if isinstance(value, dict | list) else str(value)


def _from_texts(texts: list[str]) -> tuple[Ints, Mask]:
    """Splits the texts by length, and then by shape, until each group has one shape."""
    groups = np.fromiter(map(len, texts), np.int64, len(texts))
    length = len(texts[0])
    if (groups == length).all():
        joined = "".join(texts)
        shapes = joined.translate(_ZEROED)
        if shapes == shapes[:length] * len(texts):
            return _of_one_shape(shapes[:length], texts, joined)
        groups = as_coded(
            [shapes[at : at + length] for at in range(0, len(shapes), length)], len(texts)
        ).codes
    ordered = np.argsort(groups.astype(np.min_scalar_type(groups.max())), kind="stable")
    members = np.split(ordered, np.flatnonzero(np.diff(groups[ordered])) + 1)
    parts = [_from_texts(pick(texts, rows)) for rows in members]
    readings = np.empty((max(len(times) for times, _ in parts), len(texts)), np.int64)
    numeric = np.empty(len(texts), np.bool_)
    for rows, part in zip(members, parts, strict=True):
        readings[:, rows], numeric[rows] = part
    return readings, numeric


def _of_one_shape(shape: str, texts: list[str], joined: str) -> tuple[Ints, Mask]:
    readings = np.full((1, len(texts)), UNREAD)
    number, wrapped = _NUMBER.fullmatch(shape), _DOT_NET.fullmatch(shape)
    if number:
        exact = int if shape.isdigit() else Fraction
        readings[0] = _from_epochs(np.array([exact(text.replace(",", ".")) for text in texts], object))
    elif wrapped:
        readings[0] = [int(text[slice(*wrapped.span(1))]) for text in texts]
    else:
        with suppress(ValueError):
            readings = _read_alike(shape, joined)
    return readings, np.full(len(texts), bool(number))


@lru_cache(1 << 10)
def _layout_of(shape: str) -> re.Match[str]:
    """Where each part stands. dateutil would ignore unknown zones and invert GMT+3, so it gets only dates."""
    colons = re.sub(r"[- ]00\.00\.00(?!0)", " 00:00:00", shape)  # from Db2 and Oracle
    layout = _LAYOUT.fullmatch(colons) if len(shape) < _MAX_LENGTH else None
    if not layout or not 5 <= (layout["date"] + (layout["year"] or "")).count("0") <= 8:
        raise ValueError("is not a time with a day, a month and a year of four digits")
    if layout["zone"] and layout["zone"].lower() not in _ZONES:
        raise ValueError(f"names the zone {layout['zone']}, which has no single known offset")
    return layout


def _read_alike(shape: str, joined: str) -> Ints:
    """Texts of one shape, end to end. The rows are as `_midnights` gives them."""
    layout = _layout_of(shape[:_MAX_LENGTH])
    digits = np.frombuffer(joined.encode("ascii", "replace"), np.uint8).reshape(-1, len(shape)) - ord("0")

    def number(*parts: str, most: int = 8) -> Ints:
        first, *rest = [at for part in parts for at in range(*layout.span(part)) if shape[at] == "0"][:most]
        total: Ints = digits[:, first].astype(np.int64)
        for at in rest:
            total = total * 10 + digits[:, at]
        return total

    # A batch spans few days, so each is read once.
    days = number("date", "year")
    ordered = np.sort(days)
    dates = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
    form = layout["date"] + (layout["year"] or "")
    table = np.frombuffer(b"".join([_midnights(form, n) for n in dates.tolist()]), np.int64).reshape(-1, 3).T
    time_of_day = np.full(len(digits), -_ZONES.get((layout["zone"] or "").lower(), 0) * HOUR)
    sign = 1 if layout["sign"] == "-" else -1
    units = {"hour": HOUR, "minute": MINUTE, "second": SECOND}
    for part, unit in (units | {"zone_hour": sign * HOUR, "zone_minute": sign * MINUTE}).items():
        if layout[part]:
            amount = number(part)
            if part == "hour" and layout["half"]:
                amount = np.where(amount > 12, amount, amount % 12 + 12 * (layout["half"] in "pP"))
            time_of_day += amount * unit
            time_of_day[amount >= (24 if abs(unit) == HOUR else 60)] = UNREAD
    if layout["part"]:
        time_of_day += number("part", most=3) * 10 ** max(3 - len(layout["part"]), 0)
    if (table[1] == table[2]).all():
        table = table[:1]  # the order of day and month changes nothing
    times: Ints = table.take(dates.searchsorted(days), axis=1) + time_of_day
    return times


@lru_cache(1 << 14)
def _midnights(shape: str, digits: int) -> bytes:
    """The date where its order is not known, where the day comes first, and where the month does."""
    text = shape.replace("%", "%%").replace("0", "%s") % tuple(str(digits).zfill(shape.count("0")))
    parts = re.fullmatch(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})", text)
    if not parts:
        return np.int64(_midnight(text)).tobytes() * 3
    one, mark, other, year = parts.groups()
    both = [_midnight(f"{year}-{month:0>2}-{day:0>2}") for day, month in ((one, other), (other, one))]
    if UNREAD in both:
        plain = max(both)  # the one that is on the calendar, if either is
    elif mark == "." or both[0] == both[1]:
        plain = both[0]
    else:
        plain = UNREAD
    return np.array([plain, *both]).tobytes()


def _midnight(text: str) -> int:
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return (date.fromisoformat(text) - EPOCH.date()).days * DAY
        from dateutil.parser import parse

        # It guesses the order of bare numbers and a year's century, and fills a missing part from `default`.
        day, again = (parse(text, default=datetime(2000, n, n), ignoretz=True).date() for n in (1, 2))
        numbers, year = re.findall(r"\d+", text), str(day.year)
        if day == again and (text.startswith(year) or (len(numbers) == 2 and year in numbers)):
            return (day - EPOCH.date()).days * DAY
    return UNREAD
