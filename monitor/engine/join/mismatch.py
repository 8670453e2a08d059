"""Says why the ids of predictions and labels do not match, in a replay and in `monitor doctor`."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from monitor.decode.json_values import base64_bytes
from monitor.decode.values import show
from monitor.events import Events, Stream

SAMPLED_IDS = 50_000  # two such samples of 10 M shuffled ids still share some 250
_PREFIX = re.compile(r"(?:[a-z]+[-_:/#.])+|[a-z]+(?=\d+$)")
_GROUPED = re.compile(r"\d{1,3}(?:[,. '\u00a0\u202f]\d{3})+")
_AROUND = " \t\r\n\u00a0\u200b\ufeff\"'{}"
_WAYS: dict[str, Callable[[str], str]] = {
    "in letter case": str.casefold,
    "by spaces, quotes or braces around one": lambda text: text.strip(_AROUND),
    "by leading zeros, which a spreadsheet or a numeric column drops": lambda text: text.lstrip("0"),
    "by dashes": lambda text: text.replace("-", ""),
    "by thousands separators": lambda text: _ungrouped(text),
}
_FORMS = {
    "a number": re.compile(r"\d+"),
    "a UUID": re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    "raw bytes": re.compile(r".*(?:\\x[0-9a-f]{2}|[\x00-\x08]).*", re.DOTALL),
    "Base64 text": re.compile(r"[A-Za-z0-9+/]+==?"),
}


class IdSpellings(NamedTuple):
    """Some ids of one stream, and one of them for each stem."""

    ids: set[str]
    by_stem: dict[str, str]

    @classmethod
    def of(cls, ids: Sequence[str]) -> "IdSpellings":
        return cls(set(ids), {stem(text): text for text in ids})


class SharedIds(NamedTuple):
    """How many distinct ids two samples share, as written and once respelled."""

    exact: int
    loose: int
    example: tuple[str, str]  # spelled differently, if any is

    @property
    def misspelled(self) -> bool:
        return self.exact < 0.9 * self.loose


class FirstIds:
    """Keeps the first ids of each stream that pass through it."""

    def __init__(self) -> None:
        self._ids: dict[Stream, list[str]] = {stream: [] for stream in Stream}

    def keeping(self, chunks: Iterable[Events]) -> Iterator[Events]:
        for events in chunks:
            kept = self._ids[events.stream]
            kept += events.ids[: SAMPLED_IDS - len(kept)]
            yield events

    def explain(self, *, mostly_unmatched: bool) -> str | None:
        """None where the unmatched labels need no explanation, or the ids give none."""
        ours, theirs = self._ids[Stream.PREDICTIONS], self._ids[Stream.LABELS]
        predictions = IdSpellings.of(ours)
        if (common := shared(predictions, IdSpellings.of(theirs))) and common.misspelled:
            return describe_pair(*common.example)
        unmatched = next((text for text in theirs if text not in predictions.ids), None)
        if not (mostly_unmatched and unmatched):
            return None
        return f"{describe_strangers(ours[0], unmatched)} {decimal_advice(ours, theirs)}".rstrip()


def stem(text: str) -> str:
    """What is left of an id without case, quotes, a prefix, separators and leading zeros."""
    text = _ungrouped(text.strip(_AROUND)).casefold()
    prefix = _PREFIX.match(text)
    return text[prefix.end() if prefix else 0 :].replace("-", "").lstrip("0") or text


def _ungrouped(text: str) -> str:
    return re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text


def shared(ours: IdSpellings, theirs: IdSpellings) -> SharedIds | None:
    if not (common := ours.by_stem.keys() & theirs.by_stem.keys()):
        return None
    first = min(common, key=lambda key: (ours.by_stem[key] == theirs.by_stem[key], key))
    return SharedIds(len(ours.ids & theirs.ids), len(common), (ours.by_stem[first], theirs.by_stem[first]))


def describe_pair(ours: str, theirs: str) -> str:
    """For two ids with one stem."""
    short, long = sorted((ours, theirs), key=len)
    how = next((way for way, respelled in _WAYS.items() if respelled(ours) == respelled(theirs)), None)
    if how is None and long.endswith(short):
        how = f"by the prefix {show(long.removesuffix(short))}"
    how = how or "in prefix, case, dashes or padding"
    return f"The prediction {show(ours)} and the label {show(theirs)} differ {how}."


def describe_strangers(ours: str, theirs: str) -> str:
    """For an id of each stream, where no respelling matches the streams."""
    one, other = _form(ours), _form(theirs)
    how = f"One is {one} and the other {other}." if one != other else f"Each is {one}."
    return f"A prediction has the id {show(ours)} and a label {show(theirs)}. {how}"


def decimal_advice(ours: Sequence[str], theirs: Sequence[str]) -> str:
    """Empty unless one stream has numbers, and the other what Kafka Connect makes of such numbers."""
    for numbers, texts in ((ours, theirs), (theirs, ours)):
        if (
            all(map(str.isdecimal, numbers))
            and not all(map(str.isdecimal, texts))
            and all(map(base64_bytes, texts))
        ):
            # Without padding, any text of 4 or 8 letters is base64. The unknown scale only adds zeros.
            decoded = {str(int.from_bytes(b64decode(text))).rstrip("0") for text in texts}
            if any("=" in text for text in texts) or decoded & {text.rstrip("0") for text in numbers}:
                return (
                    "Debezium writes a NUMERIC column as Base64, which cannot be read without its schema: "
                    "set `decimal.handling.mode=string` on the connector."
                )
    return ""


def _form(text: str) -> str:
    named = (name for name, form in _FORMS.items() if form.fullmatch(text))
    return next(named, f"text of {len(text)} characters")
