"""Reads and checks a file of labels, finds those not yet sent, and writes them as the config reads them."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from monitor.config import Config, TaskConfig
from monitor.config.streams import LabelFields, LabelStream, alternatives
from monitor.decode import Decoder, Intake
from monitor.decode.columns import Field, FieldKind, RowBatch, as_list
from monitor.decode.decoder import HEADER, KEY
from monitor.decode.readers import LabelReader, TimeBounds
from monitor.decode.values import as_text
from monitor.errors import InputError
from monitor.events import Labels, Partition, Records, Skip, Stream
from monitor.replay import read_topics
from monitor.sources.files.file_events import decide_times_by_file, list_columns
from monitor.sources.files.opening import display_name, read_batches
from monitor.sources.kafka.client import Message
from monitor.units import MAX_AHEAD, NEVER, format_time

_PLAIN_NAMES = {"id": "id", "time": "timestamp", "label": "label", "weight": "weight"}
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_LIST_INDEX = re.compile(r"0|[1-9][0-9]{0,2}")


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
    """Of rows that share an id and a time, `rows` has the last, which is the one that would count."""

    rows: list[LabelRow]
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


def read_label_file(
    config: TaskConfig, source: int, path: Path, named: Mapping[str, str], now: int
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
    optional = {"time"} if section.value is None else {"time", "label"}
    needed = (candidates.keys() - optional) | named.keys()
    _require(name, first, {key: candidates[key] for key in sorted(needed - columns.keys())})

    used = {key: field.path for key, field in columns.items()}
    flat = LabelStream(
        fields=LabelFields(**used),
        value=None if "label" in columns else section.value,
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
        labels = reader.read(batch if "time" in columns else batch.dated(now), TimeBounds(now, NEVER))
        if isinstance(labels, Labels):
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


def _candidates(config: TaskConfig, section: LabelStream, named: Mapping[str, str]) -> dict[str, list[Field]]:
    """The columns that may hold each field, best first: its path, that path's last step, its plain name."""
    label = FieldKind.NESTED if config.multilabel else FieldKind.CATEGORY
    kinds = {"id": FieldKind.ID, "time": FieldKind.TIME, "label": label, "weight": FieldKind.SCORE}
    candidates = {}
    for key, path in section.fields.model_dump(exclude_none=True).items():
        paths = [part.removeprefix(KEY).removeprefix(HEADER).strip() for part in alternatives(path)]
        names = [*paths, *(part.rpartition(".")[2] for part in paths), _PLAIN_NAMES[key]]
        names = [named[key]] if key in named else names
        candidates[key] = [Field(name, kinds[key]) for name in dict.fromkeys(names) if name]
    return candidates


def _present(candidates: Mapping[str, list[Field]], columns: Collection[Field]) -> dict[str, Field]:
    found = {key: [field for field in fields if field in columns] for key, fields in candidates.items()}
    return {key: fields[0] for key, fields in found.items() if fields}


def _require(name: str, batch: RowBatch, missing: Mapping[str, list[Field]]) -> None:
    if missing and batch.broken and not batch.names:
        place, _, cause = batch.broken[0]
        raise InputError(f"{batch.describe(place)}: {cause}")
    problems = [
        f"no column {' or '.join(f'`{field.path}`' for field in fields)}; name the right one with --{key}"
        for key, fields in missing.items()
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
            spelled = [name for name, flag in zip(config.classes, label.value, strict=True) if flag]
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
        fields = section.fields.model_dump(exclude_none=True, exclude={"label"} if section.value else None)
        self._paths = {key: alternatives(path)[0] for key, path in fields.items()}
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
        for events in decoder.decode_records(records, now=now, late_before=NEVER):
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
        fields = {"id": label.id, "time": format_time(label.time), "label": spelled, "weight": label.weight}
        record: dict[str, Any] = {"body": {}}
        headers = []
        by_path = self._constants | {path: fields[key] for key, path in self._paths.items()}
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
    """A row with no time is the same as a label of any time that has its id, class and weight."""
    ids = {row.label.id for row in file.rows}
    since = min(row.label.time for row in file.rows) - MAX_AHEAD if file.timed else NEVER
    held: defaultdict[str, dict[Label, int]] = defaultdict(dict)  # each label's last place, by id
    for events in read_topics(config, Intake(), config.label_sources[source].topic, since, on_progress):
        if isinstance(events, Labels):
            for label, place in zip(each_label(events), events.place.tolist(), strict=True):
                if label.id in ids:
                    held[label.id][label] = max(place, held[label.id].get(label, place))
    sent = AlreadySent(set(), set())
    for label in (row.label for row in file.rows):
        places = held.get(label.id, {})
        if label in places if file.timed else any(_agree(label, other) for other in places):
            sent.labels.add(label)
            if not _agree(label, max(places, key=lambda other: (other.time, places[other]))):
                sent.corrected.add(label)
    return sent


def _agree(one: Label, other: Label) -> bool:
    return (one.value, one.weight) == (other.value, other.weight)
