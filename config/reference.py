"""The tables of docs/reference, from the config's models and from the catalogue of metrics."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import StringConstraints
from pydantic.fields import FieldInfo

from monitor.config import ProcessConfig, TaskConfig
from monitor.config.base import Section
from monitor.outputs.prometheus.catalogue import CATALOGUE, PREFIX
from monitor.outputs.prometheus.rows import Family

# Each heading, under the first key of its table.
KEY_HEADINGS = {
    "name": "Events",
    "positive": "Classes",
    "segments": "Counting",
    "alerts": "Alerts",
    "tradeoff": "Outputs",
    "kafka": "Process",
}
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
# A metric goes in the first table whose labels it has.
METRIC_TABLES = {
    "Metrics of a model": ("model", "version", "window"),
    "Metrics of a rule": ("rule", "metric", "model", "version", "class", "segment"),
    "Other metrics": (),
}
# Metrics share a row if their names and help differ only in these words.
VARYING = re.compile(r"precision|recall|f1|accuracy|lower|upper|before|during", re.IGNORECASE)


class Key(NamedTuple):
    path: str
    section: type[Section]
    name: str

    @property
    def field(self) -> FieldInfo:
        return self.section.model_fields[self.name]


def keys(section: type[Section], prefix: str = "") -> Iterator[Key]:
    for name, field in section.model_fields.items():
        key = Key(prefix + (field.alias or name), section, name)
        yield key
        if inner := _section_in(field):
            yield from keys(inner, f"{key.path}.")


def _parts(annotation: Any) -> Iterator[Any]:
    """A type, and every type and constraint within it."""
    yield annotation
    inner = [annotation.annotation, *annotation.metadata] if isinstance(annotation, FieldInfo) else None
    for part in inner or get_args(annotation):
        yield from _parts(part)


def _section_in(field: FieldInfo) -> type[Section] | None:
    classes = (part for part in _parts(field) if isinstance(part, type))
    return next((part for part in classes if issubclass(part, Section)), None)


def _has_a_row(key: Key) -> bool:
    """A section is shown by its keys unless it may be a list, and `x_file` by a mark on `x`."""
    if _section_in(key.field):
        return any(get_origin(part) is tuple for part in _parts(key.field))
    return not (key.name.endswith("_file") and key.name.removesuffix("_file") in key.section.model_fields)


def _default(key: Key) -> str:
    if key.field.is_required():
        return "required"
    if _section_in(key.field):
        return ""
    value = key.section.model_construct().model_dump(mode="json", include={key.name})[key.name]
    if value in (None, [], {}):
        return ""
    if isinstance(value, list):
        return f"`{value[0]}`" if len(value) == 1 else f"`[{', '.join(value)}]`"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _allowed(field: FieldInfo) -> str:
    """The choices and limits. All text has the same limit, which the page states once."""
    found = []
    for part in _parts(field):
        if get_origin(part) is Literal:
            found += [f"`{choice}`" for choice in get_args(part)]
        elif not isinstance(part, StringConstraints):
            found += [
                f"{sign}{getattr(part, name):,}" for name, sign in BOUNDS.items() if hasattr(part, name)
            ]
            if hasattr(part, "max_length"):
                found.append(f"≤{part.max_length:,} entries")
    return ", ".join(dict.fromkeys(found))


def _folded(names: Sequence[str], separator: str) -> str:
    """`a_x` and `a_y` become `a_{x,y}`."""
    columns = (
        list(dict.fromkeys(parts)) for parts in zip(*(name.split(separator) for name in names), strict=True)
    )
    return separator.join(parts[0] if len(parts) == 1 else f"{{{','.join(parts)}}}" for parts in columns)


def _table(heading: str, columns: Sequence[str], rows: Iterable[Sequence[str]], intro: str = "") -> str:
    header, *body = (f"| {' | '.join(cells)} |\n" for cells in (columns, *rows))
    return f"\n## {heading}\n\n{intro}{header}{'|---' * len(columns)}|\n{''.join(body)}"


def config_tables() -> str:
    tables: dict[str, list[Key]] = defaultdict(list)
    heading = ""
    for key in (*keys(TaskConfig), *keys(ProcessConfig)):
        heading = KEY_HEADINGS.get(key.path, heading)
        if _has_a_row(key):
            tables[heading].append(key)
    columns = ("Key", "Default", "Allowed", "Meaning")
    return "".join(_table(heading, columns, _key_rows(listed)) for heading, listed in tables.items())


def _key_rows(listed: Sequence[Key]) -> Iterator[Sequence[str]]:
    """A key that is the same for predictions and labels has one row."""
    paths = defaultdict(list)
    for key in listed:
        mark = "†" if f"{key.name}_file" in key.section.model_fields else ""
        shared_path = re.sub(r"^(predictions|labels)\.", "stream.", key.path)
        paths[shared_path, mark, _default(key), _allowed(key.field), key.field.description].append(key.path)
    for (_, mark, *cells), names in paths.items():
        yield f"`{_folded(names, '.')}`{mark}", *cells


def metric_tables() -> str:
    page, left = "", list(CATALOGUE.values())
    for heading, shared in METRIC_TABLES.items():
        families = [family for family in left if set(shared) <= set(family.labels)]
        left = [family for family in left if family not in families]
        intro = f"Each also has the labels {_code(shared)}.\n\n" if shared else ""
        page += _table(heading, ("Name", "Labels", "Meaning"), _metric_rows(families, shared), intro)
    return page


def _metric_rows(families: Sequence[Family], shared: Sequence[str]) -> Iterator[Sequence[str]]:
    alike = defaultdict(list)
    for family in families:
        alike[VARYING.sub("", family.name), VARYING.sub("", family.help), family.labels].append(family)
    for (_, _, labels), members in alike.items():
        name = _folded([PREFIX + family.name for family in members], "_")
        words = zip(*(re.split(r"(\W)", family.help) for family in members), strict=True)
        meaning = "".join("/".join(dict.fromkeys(choices)) for choices in words)
        yield f"`{name}`", _code(label for label in labels if label not in shared), meaning


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
