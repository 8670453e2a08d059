"""Reads and checks a file of labels or predictions, whatever its columns are called."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from monitor.config import TaskConfig
from monitor.config.streams import SENT_WEIGHT, LabelStream, alternatives
from monitor.decode import Intake
from monitor.decode.columns import Field, FieldKind, RowBatch, as_list
from monitor.decode.decimal_marks import DecimalMarks
from monitor.decode.parsing import HEADER, KEY
from monitor.decode.readers import LabelReader, PredictionReader, StreamReader
from monitor.decode.scores import as_float, is_vector, parsed
from monitor.decode.values import Number, as_text, is_blank, is_null
from monitor.engine.join.file_rows import by_votes
from monitor.errors import InputError
from monitor.events import Events, Labels, Skip
from monitor.send.target import LABEL, TIME, WEIGHT, Event, Slot, Target, each_event
from monitor.sources.files.file_events import decide_times_by_file, list_columns
from monitor.sources.files.opening import Input, display_name, read_batches
from monitor.sources.files.reviews import without_blank_times

FLAGS = {key: f"--{key}" for key in ("id", "time", "label", "weight", "prediction", "score", "model")}
FLAGS["version"] = "--version-field"
_ANSWERS = ("prediction", "score", "probabilities")
_KINDS = {"id": FieldKind.ID, "time": FieldKind.TIME, "weight": FieldKind.SCORE, "score": FieldKind.SCORE}
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
Key = TypeVar("Key")


class Row(NamedTuple):
    event: Event
    cells: Mapping[Slot, Any]  # the JSON values of all but the id, the time and the weight
    place: str


@dataclass(frozen=True)
class CheckedFile:
    """`rows` has no exact repeats. Of labels that share an id and a time, it has the one a replay counts."""

    rows: list[Row]
    columns: dict[Slot, str]  # what each field was read from
    intake: Intake
    superseded: int = 0
    ties: int = 0

    @property
    def timed(self) -> bool:
        """If not, every row is dated now."""
        return TIME in self.columns


def read_file(
    target: Target, path: Input, named: Mapping[str, Sequence[str]], now: int, *, is_sample: bool = False
) -> CheckedFile:
    """`named` has the columns that flags name, by field. Any bad row raises `InputError`.

    In a file that `monitor sample` wrote, the id is whole, and a row without a label is not yet reviewed.
    """
    name, intake = display_name(path), Intake()
    candidates = _candidates(target, named, is_sample=is_sample)
    filters = {
        key: [Field(part, FieldKind.CATEGORY) for part in alternatives(key)] for key in target.section.where
    }
    batches = _batches(path, set(chain(*candidates.values(), *filters.values())), is_sample=is_sample)
    first = next(batches)
    columns, where = _present(candidates, first.columns), _present(filters, first.columns)
    _require_columns(name, first, _missing(target, candidates, columns, named))

    reader = _reader(target, name, columns, where, intake)
    if is_sample and isinstance(reader, LabelReader):
        reader.make_optional()
    decide_times_by_file(path, [reader])
    marks = DecimalMarks([field for slot, field in columns.items() if slot.key == "weight"])
    rows: list[Row] = []
    seen = set(first.columns)
    for batch in chain([first], batches):
        seen.update(batch.columns)
        if (_present(candidates, seen), _present(filters, seen)) != (columns, where):
            late = min(field.path for field in seen - first.columns.keys())
            raise InputError(
                f"{name}: `{late}` first appears far into the file; give it in every row or none"
            )
        intake.reject_broken(target.stream, batch)
        if events := reader.read(marks.resolved(batch if TIME in columns else batch.dated(now)), now):
            rows += _rows(target, batch, columns, events)

    _require_sound_rows(target, name, rows, intake)
    file = CheckedFile(rows, {slot: field.path for slot, field in columns.items()}, intake)
    if target.source is None:
        chosen, ties = list({row.event: row for row in rows}.values()), 0
    else:
        chosen, ties = _by_majority(target.config, rows)
    return replace(file, rows=chosen, superseded=len(rows) - len(chosen), ties=ties)


def _batches(path: Input, fields: Collection[Field], *, is_sample: bool) -> Iterator[RowBatch]:
    for batch in read_batches(path, fields):
        yield (without_blank_times(batch) if is_sample else batch).within(display_name(path))


def _candidates(
    target: Target, named: Mapping[str, Sequence[str]], *, is_sample: bool
) -> dict[Slot, list[Field]]:
    """The columns that may hold each field, best first: its path, that path's last step, its plain name."""
    paths, parts = target.paths(), target.section.fields.id_paths
    if "weight" in named and WEIGHT not in paths:
        raise InputError(f"--weight: nothing would read it; set `{target.key}.fields.weight`")
    for key in named:
        if Slot(key) not in paths:
            raise InputError(f"{FLAGS[key]}: {target.stream} have no {key}")
    if is_sample and "id" not in named:
        paths = {slot: path for slot, path in paths.items() if slot.key != "id" or not slot.part}
        named = {**named, "id": ["id"]}
    elif len(named.get("id", parts)) != len(parts):
        raise InputError(f"--id: give it once for each of the id's paths, which are {', '.join(parts)}")
    candidates = {}
    for slot, path in paths.items():
        options = [part.removeprefix(KEY).removeprefix(HEADER).strip() for part in alternatives(path)]
        names = [*options, *(part.rpartition(".")[2] for part in options)]
        if path == SENT_WEIGHT:  # in any other file, `weight` may as well be a parcel's
            names += ["weight"] if is_sample else []
        elif slot.key != "segment" and (slot.key != "id" or len(parts) == 1):
            names.append("timestamp" if slot.key == "time" else slot.key)
        if slot.key in _ANSWERS:  # as with `--score prediction`
            names = [name for name in names if name not in chain(*named.values())]
        names = [named[slot.key][slot.part]] if slot.key in named else names
        candidates[slot] = [Field(name, _kind(target.config, slot)) for name in dict.fromkeys(names) if name]
    return candidates


def _kind(config: TaskConfig, slot: Slot) -> FieldKind:
    if slot.key == "probabilities" or (config.multilabel and slot.key in ("label", *_ANSWERS)):
        return FieldKind.NESTED
    return _KINDS.get(slot.key, FieldKind.CATEGORY)


def _present(candidates: Mapping[Key, list[Field]], columns: Collection[Field]) -> dict[Key, Field]:
    found = {key: [field for field in fields if field in columns] for key, fields in candidates.items()}
    return {key: fields[0] for key, fields in found.items() if fields}


def _missing(
    target: Target, candidates: Mapping[Slot, list[Field]], found: Collection[Slot], named: Collection[str]
) -> dict[Slot, list[Field]]:
    optional = {"time", "model", "version"}
    if target.constant is not None:
        optional.add("label")
    if target.paths().get(WEIGHT) == SENT_WEIGHT:
        optional.add("weight")
    if any(slot.key in _ANSWERS for slot in found):
        optional.update(_ANSWERS)
    optional.difference_update(named)
    return {
        slot: fields for slot, fields in candidates.items() if slot not in found and slot.key not in optional
    }


def _require_columns(name: str, batch: RowBatch, missing: Mapping[Slot, list[Field]]) -> None:
    if missing and batch.broken and not batch.names:
        place, _, cause = batch.broken[0]
        raise InputError(f"{batch.describe(place)}: {cause}")
    problems = [
        f"no column {' or '.join(f'`{field.path}`' for field in fields) or f'for the {key}'}"
        + (f"; name the right one with {FLAGS[key]}" if key in FLAGS else f", for the config's {key}")
        for (key, _), fields in missing.items()
    ]
    if problems:
        raise InputError("\n".join(f"{name}: {line}" for line in [*problems, list_columns(batch.names)]))


def _reader(
    target: Target, name: str, columns: Mapping[Slot, Field], where: Collection[str], intake: Intake
) -> StreamReader:
    """The service's own, with the file's columns in place of the config's paths."""
    ids, segments = (
        tuple(field.path for slot, field in columns.items() if slot.key == key) for key in ("id", "segment")
    )
    if len(set(ids)) < len(ids):
        raise InputError(f"{name}: two parts of the id would be read from one column; give --id for each")
    used: dict[str, Any] = {slot.key: field.path for slot, field in columns.items() if slot.key != "segment"}
    section = target.section
    flat = section.model_copy(
        update={
            "fields": section.fields.model_validate(used | {"id": ids}),
            "where": {key: section.where[key] for key in where},
        }
    )
    if not isinstance(flat, LabelStream):
        config = target.config.model_copy(update={"predictions": flat, "segments": segments})
        return PredictionReader(config, intake, paired=False)
    if LABEL in columns:
        flat = flat.model_copy(update={"value": None})
    return LabelReader(target.config.model_copy(update={"labels": flat}), intake, 0, paired=False)


def _rows(target: Target, batch: RowBatch, columns: Mapping[Slot, Field], events: Events) -> Iterator[Row]:
    own = {
        slot: dict(
            zip(batch.place.tolist(), as_list(batch.columns.get(field, [None] * len(batch))), strict=True)
        )
        for slot, field in columns.items()
        if slot.key not in ("id", "time", "weight")
    }
    for event, place in zip(each_event(events), events.place.tolist(), strict=True):
        cells = {slot: _json_value(slot.key, column[place]) for slot, column in own.items()}
        if isinstance(events, Labels) and target.config.multilabel:
            cells[LABEL] = list(compress(target.config.classes, event.value))
        yield Row(event, cells, batch.describe(place))


def _json_value(key: str, cell: Any) -> Any:
    if key in _ANSWERS and is_vector(cell):
        with suppress(ValueError):
            return cell if (vector := parsed(cell)) is None else _with_floats(vector)
    if key in ("score", "probabilities"):
        return None if is_null(cell) else cell if math.isnan(as_float(cell)) else as_float(cell)
    text = as_text(cell)
    if is_blank(text):
        return None
    return json_scalar(str(text).strip()) if key in ("label", "prediction") else text


def _with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_floats, value))
    return float(value) if isinstance(value, Number) else value


def json_scalar(text: str) -> str | int | bool:
    """Files and configs give only text, and the topic's other readers expect JSON's own types."""
    return int(text) if _SMALL_INTEGER.fullmatch(text) else {"true": True, "false": False}.get(text, text)


def _require_sound_rows(target: Target, name: str, rows: list[Row], intake: Intake) -> None:
    if intake.rejected:
        raise InputError("\n".join([f"{name} has bad rows, so nothing was sent", *intake.explain()]))
    if not rows:
        filtered = " that `where` keeps" if intake.skipped[target.stream, Skip.FILTERED] else ""
        raise InputError(f"{name}: there are no {target.stream}{filtered}")
    if 2 * intake.unanswered > len(rows):
        raise InputError(
            f"{name}: {intake.unanswered:,} of the {len(rows):,} predictions hold no usable answer, first at "
            f"{intake.first_unanswered}. Nothing was sent."
        )
    if target.constant is None:
        return
    space = target.config.label_space
    index = space.index(target.constant)
    constant = tuple(int(index == listed) for listed in space.listed) if space.multilabel else index
    for row in rows:
        if row.event.value != constant:
            raise InputError(
                f"{row.place}: the label is {str(row.cells[LABEL])!r}, but `{target.key}.value` reads "
                f"every record as {target.constant!r}; leave such rows out. Nothing was sent."
            )


def _by_majority(config: TaskConfig, rows: list[Row]) -> tuple[list[Row], int]:
    """One label for each id and time, and the number of ties. A multi-label task votes on each class."""
    numbers: dict[tuple[str, int], int] = {}
    case = np.array([numbers.setdefault(row.event[:2], len(numbers)) for row in rows])
    values = np.array([row.event.value for row in rows]).reshape(len(rows), -1)
    last = np.bincount(case).cumsum() - 1
    orders, ties = zip(*(by_votes(case, column) for column in values.T), strict=True)
    chosen = [rows[number] for number in orders[0][last].tolist()]
    if config.multilabel:
        flags = np.array([column[order[last]] for column, order in zip(values.T, orders, strict=True)])
        chosen = [
            Row(row.event._replace(value=tuple(own)), {LABEL: list(compress(config.classes, own))}, row.place)
            for row, own in zip(chosen, flags.T.tolist(), strict=True)
        ]
    return chosen, sum(ties)
