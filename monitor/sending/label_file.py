"""Reads and checks a whole file of labels."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monitor.config import Config
from monitor.config.streams import LabelFields, LabelStream, alternatives
from monitor.decode import Intake
from monitor.decode.columns import RECORD_TIME, Batch, Field, Kind, Typed, as_list, as_text
from monitor.decode.labels import LabelReader
from monitor.decode.stream_reader import TimeBounds
from monitor.errors import InputError
from monitor.events import Labels, Skip, Stream
from monitor.sources.files.chunks import Chunk
from monitor.sources.files.file_events import list_columns
from monitor.sources.files.file_times import decide_times_by_file
from monitor.sources.files.opening import display_name, read_chunks
from monitor.units import NEVER

_PLAIN_NAMES = {"id": "id", "time": "timestamp", "label": "label", "weight": "weight"}


class Label(NamedTuple):
    """What the join sees. `value` is a class's index, or a flag for each class of a multi-label task."""

    id: str
    time: int
    value: int | tuple[int, ...]
    weight: float


class Row(NamedTuple):
    label: Label
    spelled: str | list[str]  # the class or classes, in words
    place: str


@dataclass(frozen=True)
class LabelFile:
    """Of rows that share an id and a time, `rows` has the last, which is the one that would count."""

    rows: list[Row]
    columns: dict[str, str]  # the one that each field was read from
    superseded: int
    filtered: int
    unlisted: list[str]

    @property
    def timed(self) -> bool:
        """If not, every row is dated now."""
        return "time" in self.columns


def each_label(labels: Labels) -> Iterator[Label]:
    values = labels.value.tolist() if labels.value.ndim == 1 else map(tuple, labels.value.tolist())
    weights = [1.0] * len(labels.ids) if labels.weight is None else labels.weight.tolist()
    return map(Label, labels.ids, labels.time.tolist(), values, weights)


def read_label_file(config: Config, source: int, path: Path, named: Mapping[str, str], now: int) -> LabelFile:
    """`named` has the columns that flags name, by field. Any bad row raises `InputError`."""
    name, section, intake = display_name(path), config.label_sources[source], Intake()
    if "weight" in named and not section.fields.weight:
        raise InputError(f"--weight: nothing would read it; set `{config.label_key(source)}.fields.weight`")
    candidates = _candidates(config, section, named)
    filters = {path: [Field(part, Kind.CATEGORY) for part in alternatives(path)] for path in section.where}
    chunks = (chunk for chunk, _ in read_chunks(path, {*chain(*candidates.values(), *filters.values())}))
    first = next(chunks)
    columns, where = _present(candidates, first.columns), _present(filters, first.columns)
    needed = {"id", *named, *candidates.keys() & {"weight"}, *(["label"] if section.value is None else [])}
    _require(name, first, {key: candidates[key] for key in sorted(needed - columns.keys())})
    used = {key: field.path for key, field in columns.items()}
    flat = LabelStream(
        fields=LabelFields(**used),
        value=None if "label" in columns else section.value,
        where={path: section.where[path] for path in where},
        date_order=section.date_order,
    )
    reader = LabelReader(config.model_copy(update={"labels": flat}), intake, 0, paired=False)
    decide_times_by_file(path, [reader])
    rows: list[Row] = []
    seen = set(first.columns)
    for chunk in chain([first], chunks):
        seen.update(chunk.columns)
        if (_present(candidates, seen), _present(filters, seen)) != (columns, where):
            late = min(field.path for field in seen - first.columns.keys())
            raise InputError(
                f"{name}: `{late}` first appears far into the file; give it in every row or none"
            )
        batch = _batch(name, chunk, None if "time" in columns else now)
        for line, reason, cause in chunk.broken:
            intake.reject(Stream.LABELS, reason, 1, batch.describe(line), cause)
        if isinstance(labels := reader.read(batch, TimeBounds(now, NEVER)), Labels):
            rows += _rows(config, section, batch, columns.get("label"), labels)
    if intake.rejected:
        raise InputError("\n".join([f"{name} has bad rows, so nothing was sent", *intake.explain()]))
    if not rows:
        raise InputError(f"{name}: there are no labels{' that `where` keeps' if where else ''}")
    if section.value is not None:
        _require_constant(config, source, section.value, rows)
    last = {(row.label.id, row.label.time): row for row in rows}
    filtered, unlisted = intake.skipped[Stream.LABELS, Skip.FILTERED], intake.unlisted.get(Stream.LABELS, [])
    return LabelFile(list(last.values()), used, len(rows) - len(last), filtered, unlisted)


def _candidates(config: Config, section: LabelStream, named: Mapping[str, str]) -> dict[str, list[Field]]:
    """The columns that may hold each field, best first: its path, that path's last step, its plain name."""
    label = Kind.NESTED if config.multilabel else Kind.CATEGORY
    kinds = {"id": Kind.ID, "time": Kind.TIME, "label": label, "weight": Kind.SCORE}
    candidates = {}
    for key, path in section.fields.model_dump(exclude_none=True).items():
        paths = [part.removeprefix("key:").removeprefix("header:").strip() for part in alternatives(path)]
        names = [*paths, *(part.rpartition(".")[2] for part in paths), _PLAIN_NAMES[key]]
        names = [named[key]] if key in named else names
        candidates[key] = [Field(name, kinds[key]) for name in dict.fromkeys(names) if name]
    return candidates


def _present(candidates: Mapping[str, list[Field]], columns: Collection[Field]) -> dict[str, Field]:
    found = {key: [field for field in fields if field in columns] for key, fields in candidates.items()}
    return {key: fields[0] for key, fields in found.items() if fields}


def _require(name: str, chunk: Chunk, missing: Mapping[str, list[Field]]) -> None:
    if missing and chunk.broken and not chunk.names:
        line, _, cause = chunk.broken[0]
        raise InputError(f"{name}, {chunk.describe(line)}: {cause}")
    problems = [
        f"no column {' or '.join(f'`{field.path}`' for field in fields)}; name the right one with --{key}"
        for key, fields in missing.items()
    ]
    if problems:
        raise InputError("\n".join(f"{name}: {line}" for line in [*problems, list_columns(chunk.names)]))


def _batch(name: str, chunk: Chunk, time: int | None) -> Batch:
    columns, size = chunk.columns, len(chunk.lines)
    if time is not None:
        columns = columns | {
            RECORD_TIME: Typed(np.full(size, time, "datetime64[ms]"), np.zeros(size, np.bool_))
        }
    return Batch(columns, chunk.lines, lambda line: f"{name}, {chunk.describe(line)}")


def _rows(
    config: Config, section: LabelStream, batch: Batch, field: Field | None, labels: Labels
) -> list[Row]:
    cells: dict[int, Any] = {}
    if field:
        cells = dict(zip(batch.place.tolist(), as_list(batch.columns[field]), strict=True))
    rows = []
    for label, place in zip(each_label(labels), labels.place.tolist(), strict=True):
        spelled: str | list[str]
        if isinstance(label.value, tuple):
            spelled = [name for name, flag in zip(config.classes, label.value, strict=True) if flag]
        else:
            spelled = (as_text(cells.get(place, section.value)) or "").strip()
        rows.append(Row(label, spelled, batch.describe(place)))
    return rows


def _require_constant(config: Config, source: int, value: str, rows: list[Row]) -> None:
    index, task = config.label_space.index(value), config.label_space
    constant = tuple(int(index == listed) for listed in task.listed) if task.multilabel else index
    for row in rows:
        if row.label.value != constant:
            raise InputError(
                f"{row.place}: the label is {row.spelled!r}, but `{config.label_key(source)}.value` reads "
                f"every record as {value!r}; leave such rows out. Nothing was sent."
            )
