"""Reads and checks a file of labels, finds those not yet sent, and writes them as the config reads them."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from monitor.config import Config, TaskConfig
from monitor.config.streams import IdPath, LabelFields, LabelStream, alternatives
from monitor.decode import Decoder, Intake
from monitor.decode.columns import Field, FieldKind, RowBatch, as_list
from monitor.decode.decoder import HEADER, KEY
from monitor.decode.id_parts import split_id
from monitor.decode.readers import LabelReader
from monitor.decode.values import as_text
from monitor.engine.join.file_rows import by_votes
from monitor.errors import InputError
from monitor.events import Labels, Partition, Predictions, Records, Skip, Stream
from monitor.replay import read_topics
from monitor.sources.files.file_events import decide_times_by_file, list_columns
from monitor.sources.files.opening import display_name, read_batches
from monitor.sources.kafka.client import Message
from monitor.units import MAX_AHEAD, NEVER, format_time

_PLAIN_NAMES = {"id": "id", "time": "timestamp", "label": "label", "weight": "weight"}
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_LIST_INDEX = re.compile(r"0|[1-9][0-9]{0,2}")
Key = TypeVar("Key")


class Slot(NamedTuple):
    """A key of `labels.fields`, and which of its paths. Only an id has several."""

    key: str
    part: int = 0


class Label(NamedTuple):
    """What the join sees. `value` is a class's index, or a flag for each class of a multi-label task."""

    id: str
    time: int
    value: int | tuple[int, ...]
    weight: float


class LabelRow(NamedTuple):
    label: Label
    spelled: str | list[str]  # the class or classes, in words
    place: str


@dataclass(frozen=True)
class LabelFile:
    """Of rows that share an id and a time, `rows` has one, with the label that a replay would count."""

    rows: list[LabelRow]
    columns: dict[str, IdPath]  # what each field was read from
    superseded: int
    ties: int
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


def read_label_file(
    config: TaskConfig, source: int, path: Path, named: Mapping[str, Sequence[str]], now: int
) -> LabelFile:
    """`named` has the columns that flags name, by field. Any bad row raises `InputError`."""
    name, section, intake = display_name(path), config.label_sources[source], Intake()
    if "weight" in named and not section.fields.weight:
        raise InputError(f"--weight: nothing would read it; set `{config.label_key(source)}.fields.weight`")
    candidates = _candidates(config, section, named)
    filters = {key: [Field(part, FieldKind.CATEGORY) for part in alternatives(key)] for key in section.where}
    wanted = set(chain(*candidates.values(), *filters.values()))
    batches = (batch.within(name) for batch in read_batches(path, wanted))
    first = next(batches)
    columns, where = _present(candidates, first.columns), _present(filters, first.columns)
    optional = ({"time"} if section.value is None else {"time", "label"}) - named.keys()
    absent = (slot for slot in candidates if slot not in columns and slot.key not in optional)
    _require(name, first, {slot: candidates[slot] for slot in absent})

    ids = tuple(field.path for slot, field in columns.items() if slot.key == "id")
    if len(set(ids)) < len(ids):
        raise InputError(f"{name}: two parts of the id would be read from one column; give --id for each")
    used: dict[str, Any] = {slot.key: field.path for slot, field in columns.items()} | {"id": ids}
    flat = LabelStream(
        fields=LabelFields(**used),
        value=None if "label" in used else section.value,
        where={key: section.where[key] for key in where},
        date_order=section.date_order,
    )
    reader = LabelReader(config.model_copy(update={"labels": flat}), intake, 0, paired=False)
    decide_times_by_file(path, [reader])
    rows: list[LabelRow] = []
    seen = set(first.columns)
    for batch in chain([first], batches):
        seen.update(batch.columns)
        if (_present(candidates, seen), _present(filters, seen)) != (columns, where):
            late = min(field.path for field in seen - first.columns.keys())
            raise InputError(
                f"{name}: `{late}` first appears far into the file; give it in every row or none"
            )
        intake.reject_broken(Stream.LABELS, batch)
        labels = reader.read(batch if "time" in used else batch.dated(now), now)
        if isinstance(labels, Labels):
            rows += _rows(config, section, batch, columns.get(Slot("label")), labels)

    if intake.rejected:
        raise InputError("\n".join([f"{name} has bad rows, so nothing was sent", *intake.explain()]))
    if not rows:
        raise InputError(f"{name}: there are no labels{' that `where` keeps' if where else ''}")
    if section.value is not None:
        _require_constant(config, source, section.value, rows)
    chosen, ties = _by_majority(config, rows)
    filtered, unlisted = intake.skipped[Stream.LABELS, Skip.FILTERED], intake.unlisted.get(Stream.LABELS, [])
    return LabelFile(chosen, used, len(rows) - len(chosen), ties, filtered, unlisted)


def _by_majority(config: TaskConfig, rows: list[LabelRow]) -> tuple[list[LabelRow], int]:
    """One row for each id and time, and the number of ties. A multi-label task votes on each class."""
    numbers: dict[tuple[str, int], int] = {}
    case = np.array([numbers.setdefault(row.label[:2], len(numbers)) for row in rows])
    values = np.array([row.label.value for row in rows]).reshape(len(rows), -1)
    last = np.bincount(case).cumsum() - 1
    orders, ties = zip(*(by_votes(case, column) for column in values.T), strict=True)
    chosen = [rows[number] for number in orders[0][last].tolist()]
    if config.multilabel:
        flags = np.array([column[order[last]] for column, order in zip(values.T, orders, strict=True)])
        chosen = [
            LabelRow(row.label._replace(value=tuple(own)), list(compress(config.classes, own)), row.place)
            for row, own in zip(chosen, flags.T.tolist(), strict=True)
        ]
    return chosen, sum(ties)


def _slots(section: LabelStream) -> dict[Slot, str]:
    """The path of each."""
    others = {Slot(key): path for key, path in section.fields.paths() if key != "id"}
    return {Slot("id", part): path for part, path in enumerate(section.fields.id_paths)} | others


def _candidates(
    config: TaskConfig, section: LabelStream, named: Mapping[str, Sequence[str]]
) -> dict[Slot, list[Field]]:
    """The columns that may hold each field, best first: its path, that path's last step, its plain name."""
    label = FieldKind.NESTED if config.multilabel else FieldKind.CATEGORY
    kinds = {"id": FieldKind.ID, "time": FieldKind.TIME, "label": label, "weight": FieldKind.SCORE}
    parts = section.fields.id_paths
    if len(named.get("id", parts)) != len(parts):
        raise InputError(f"--id: give it once for each of the id's paths, which are {', '.join(parts)}")
    candidates = {}
    for slot, path in _slots(section).items():
        paths = [part.removeprefix(KEY).removeprefix(HEADER).strip() for part in alternatives(path)]
        names = [*paths, *(part.rpartition(".")[2] for part in paths)]
        if slot.key != "id" or len(parts) == 1:
            names.append(_PLAIN_NAMES[slot.key])
        names = [named[slot.key][slot.part]] if slot.key in named else names
        candidates[slot] = [Field(name, kinds[slot.key]) for name in dict.fromkeys(names) if name]
    return candidates


def _present(candidates: Mapping[Key, list[Field]], columns: Collection[Field]) -> dict[Key, Field]:
    found = {key: [field for field in fields if field in columns] for key, fields in candidates.items()}
    return {key: fields[0] for key, fields in found.items() if fields}


def _require(name: str, batch: RowBatch, missing: Mapping[Slot, list[Field]]) -> None:
    if missing and batch.broken and not batch.names:
        place, _, cause = batch.broken[0]
        raise InputError(f"{batch.describe(place)}: {cause}")
    problems = [
        f"no column {' or '.join(f'`{field.path}`' for field in fields) or f'for the {key}'}; "
        f"name the right one with --{key}"
        for (key, _), fields in missing.items()
    ]
    if problems:
        raise InputError("\n".join(f"{name}: {line}" for line in [*problems, list_columns(batch.names)]))


def _rows(
    config: TaskConfig, section: LabelStream, batch: RowBatch, field: Field | None, labels: Labels
) -> list[LabelRow]:
    cells: dict[int, Any] = {}
    if field:
        cells = dict(zip(batch.place.tolist(), as_list(batch.columns[field]), strict=True))
    rows = []
    for label, place in zip(each_label(labels), labels.place.tolist(), strict=True):
        spelled: str | list[str]
        if isinstance(label.value, tuple):
            spelled = list(compress(config.classes, label.value))
        else:
            spelled = (as_text(cells.get(place, section.value)) or "").strip()
        rows.append(LabelRow(label, spelled, batch.describe(place)))
    return rows


def _require_constant(config: TaskConfig, source: int, value: str, rows: list[LabelRow]) -> None:
    space = config.label_space
    index = space.index(value)
    constant = tuple(int(index == listed) for listed in space.listed) if space.multilabel else index
    for row in rows:
        if row.label.value != constant:
            raise InputError(
                f"{row.place}: the label is {row.spelled!r}, but `{config.label_key(source)}.value` reads "
                f"every record as {value!r}; leave such rows out. Nothing was sent."
            )


class LabelEncoder:
    """Writes rows as JSON records that one of the config's sources of labels reads back unchanged.

    Raises `InputError`, naming the config's key, for a source that it cannot write.
    Unless a field is read from the key, the key is the id, so that an id's labels keep their order.
    """

    def __init__(self, config: Config, source: int) -> None:
        self._config, self._key, section = config, config.label_key(source), config.label_sources[source]
        if config.schema_registry:
            raise InputError(
                "schema_registry: `send` writes plain JSON, which the topic's readers may not expect"
            )
        if section.items:
            raise InputError(f"{self._key}.items: `send` writes one label a record, and no list of items")
        self.topic = section.topic[0]
        self._id_parts = len(section.fields.id_paths)
        self._paths = {slot: alternatives(path)[0] for slot, path in _slots(section).items()}
        if section.value:
            del self._paths[Slot("label")]
        self._constants = {
            alternatives(path)[0]: _scalar(values[0]) for path, values in section.where.items()
        }

    def encode(self, rows: Sequence[LabelRow], now: int) -> list[Message]:
        """Every record is read back as the service would read it, and must give its row's label."""
        messages = [self._message(row) for row in rows]
        values, keys, headers = zip(*messages, strict=True)
        records = Records(
            Partition(self.topic, 0), range(len(rows)), [now] * len(rows), values, keys, headers
        )
        decoder = Decoder(self._config, Intake())
        read: dict[Label, int] = {}  # with the source that read it
        for events in decoder.decode_records(records, now=now):
            if not isinstance(events, Labels):
                raise InputError("predictions: it would read the labels' records too; give it a `where`")
            read.update(dict.fromkeys(each_label(events), events.source))
        sent = {row.label for row in rows}
        for label, source in read.items():
            if label not in sent:
                raise InputError(
                    f"{self._config.label_key(source)}: it would read other labels from these records; give "
                    "each field its own path, and each source of a topic its own `where`"
                )
        for row in rows:
            if row.label not in read:
                raise InputError(
                    f"{row.place}: `{self._key}` would not read it back; check its `fields` and `where`"
                )
        return messages

    def _message(self, row: LabelRow) -> Message:
        label = row.label
        spelled = _scalar(row.spelled) if isinstance(row.spelled, str) else row.spelled
        fields: dict[str, Sequence[Any]] = {
            "id": split_id(label.id, self._id_parts),
            "time": [format_time(label.time)],
            "label": [spelled],
            "weight": [label.weight],
        }
        record: dict[str, Any] = {"body": {}}
        headers = []
        by_path = self._constants | {path: fields[key][part] for (key, part), path in self._paths.items()}
        for path, value in by_path.items():
            if path.startswith(HEADER):
                headers.append((path.removeprefix(HEADER).strip(), _bytes(value)))
            elif not _put(record, _steps(path), value):
                raise InputError(
                    f"{self._key}: `{path}` overlaps another of its paths, so it cannot be written"
                )
        return Message(
            _bytes(_with_lists(record["body"])), _bytes(_with_lists(record.get("key", label.id))), headers
        )


def _steps(path: str) -> list[str]:
    inner = path.removeprefix(KEY)
    return ["key" if path.startswith(KEY) else "body", *(inner.split(".") if inner else ())]


def _put(tree: dict[str, Any], steps: list[str], value: Any) -> bool:
    """False if the place is taken."""
    *parents, last = steps
    for step in parents:
        tree = tree.setdefault(step, {})
        if not isinstance(tree, dict):
            return False
    return tree.setdefault(last, value) is value


def _with_lists(tree: Any) -> Any:
    """A step that is a number stands for a place in a list."""
    if not isinstance(tree, dict):
        return tree
    branches = {step: _with_lists(branch) for step, branch in tree.items()}
    if branches and all(map(_LIST_INDEX.fullmatch, branches)):
        return [branches.get(str(index)) for index in range(max(map(int, branches)) + 1)]
    return branches


def _scalar(text: str) -> str | int | bool:
    """Files and configs give only text, and the topic's other readers expect JSON's own types."""
    return int(text) if _SMALL_INTEGER.fullmatch(text) else {"true": True, "false": False}.get(text, text)


def _bytes(value: Any) -> bytes:
    return (value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))).encode()


class AlreadySent(NamedTuple):
    labels: set[Label]
    corrected: set[Label]  # those of them that a different label has followed


def already_sent(
    config: Config, source: int, file: LabelFile, on_progress: Callable[[float], None]
) -> AlreadySent:
    """A row with no time equals a label with its id, class and weight, until the id is scored again."""
    ids = {row.label.id for row in file.rows}
    since = min(row.label.time for row in file.rows) - MAX_AHEAD if file.timed else NEVER
    held: defaultdict[str, dict[Label, int]] = defaultdict(dict)  # each label's last place, by id
    for events in read_topics(config, Intake(), config.label_sources[source].topic, since, on_progress):
        if isinstance(events, Labels):
            for label, place in zip(each_label(events), events.place.tolist(), strict=True):
                if label.id in ids:
                    held[label.id][label] = max(place, held[label.id].get(label, place))
    scored = _last_scored(config, held, on_progress) if held and not file.timed else {}
    sent, own = AlreadySent(set(), set()), {row.label for row in file.rows}
    for label in own:
        places = held.get(label.id, {})
        current = (other for other in places if other.time >= scored.get(label.id, NEVER))
        if label in places if file.timed else any(_agree(label, other) for other in current):
            sent.labels.add(label)
            last = max(places, key=lambda other: (other.time, places[other]))
            if not _agree(label, last) and last not in own:
                sent.corrected.add(label)
    return sent


def _last_scored(
    config: Config, held: Mapping[str, Collection[Label]], on_progress: Callable[[float], None]
) -> dict[str, int]:
    """The time of each id's last prediction, of those made since the first of the labels."""
    since = min(label.time for labels in held.values() for label in labels) - MAX_AHEAD
    scored: dict[str, int] = {}
    for events in read_topics(config, Intake(), config.predictions.topic, since, on_progress):
        if isinstance(events, Predictions):
            for id_, time in zip(events.ids, events.time.tolist(), strict=True):
                if id_ in held:
                    scored[id_] = max(time, scored.get(id_, time))
    return scored


def _agree(one: Label, other: Label) -> bool:
    return (one.value, one.weight) == (other.value, other.weight)
