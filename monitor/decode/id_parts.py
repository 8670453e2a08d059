"""Ids of several parts, such as a customer and a date, as one text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from monitor.config import TaskConfig
from monitor.config.streams import DateOrder, LabelStream, PredictionStream
from monitor.decode.columns import Column, Field, FieldKind
from monitor.decode.ids import LostId, read_ids
from monitor.decode.times import UNREAD, TimeReader
from monitor.units import DAY, SECOND, format_time, round_down

# A bare number is never taken for a date, since it may as well be a customer's.
_PLAIN_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d? | \d\d?[-\ ][a-z]{3,9}[-\ ]\d{4} | [a-z]{3,9}\ \d\d?,?\ \d{4}"
_ORDERED_DATE = r"\d\d?[-/.]\d\d?[-/.]\d{4}"
_FRACTION = re.compile(r":\d\d[.,](\d*[1-9])")
_PART = re.compile(r"(?:[^\\|]|\\.)+", re.DOTALL)


class IdForm(NamedTuple):
    """How one stream's ids are read. With `numbered`, an id may end in an item's position."""

    numbered: bool = False
    date_order: DateOrder | None = None

    @classmethod
    def of(cls, config: TaskConfig, section: PredictionStream | LabelStream) -> "IdForm":
        sections: list[PredictionStream | LabelStream] = [config.predictions, *config.label_sources]
        # A stream with no order takes another's, or dates that the two spell alike would not join.
        order = next((one.date_order for one in (section, *sections) if one.date_order), None)
        return cls(any(one.items and one.fields.numbered_path for one in sections), order)

    def read(self, columns: Sequence[Column]) -> list[str]:
        """From a column for each part. An id is empty if any part of it is missing or unusable."""
        *leading, last = columns
        ending = read_ids(last, numbered=self.numbered)
        if not leading:
            return ending
        parts = [self._spelled(part) for part in (*map(read_ids, leading), ending)]
        return ["|".join(row) if all(row) else _no_id(row) for row in zip(*parts, strict=True)]

    def _spelled(self, part: list[str]) -> list[str]:
        """With dates in one spelling, and with the mark between parts escaped."""
        distinct = set(part)
        changed = {
            text: re.sub(r"[\\|]", r"\\\g<0>", text) for text in distinct if "|" in text or "\\" in text
        }
        changed |= self._dates(distinct)
        return [changed.get(text, text) for text in part] if changed else part

    def _dates(self, texts: set[str]) -> dict[str, str]:
        starts = f"{_PLAIN_DATE} | {_ORDERED_DATE}" if self.date_order else _PLAIN_DATE
        shape = re.compile(rf"((?:{starts}) [^\#]*) (\#\d+)?", re.VERBOSE | re.IGNORECASE | re.ASCII)
        found = list(filter(None, map(shape.fullmatch, texts)))
        if not found:
            return {}
        times, _ = TimeReader(self.date_order).read([match[1] for match in found])
        return {
            match[0]: _date(time, match[1]) + (match[2] or "")
            for match, time in zip(found, times.tolist(), strict=True)
            if time != UNREAD
        }


def _date(time: int, written: str) -> str:
    """Midnight is its day. The fraction is as written, since two ids may be under a millisecond apart."""
    text, fraction = format_time(round_down(time, SECOND)), _FRACTION.search(written)
    if fraction:
        return f"{text[:-1]}.{fraction[1]}Z"
    return text if time % DAY else text.partition("T")[0]


def _no_id(parts: Sequence[str]) -> str:
    return next((part for part in parts if isinstance(part, LostId)), "")


def split_id(text: str, count: int) -> list[str]:
    """The parts of an id that `IdForm.read` made from so many columns."""
    if count == 1:
        return [text]
    return [re.sub(r"\\([\\|])", r"\1", part) for part in _PART.findall(text)]


def id_fields(paths: Sequence[str]) -> tuple[Field, ...]:
    return tuple(Field(path, FieldKind.ID) for path in paths)
