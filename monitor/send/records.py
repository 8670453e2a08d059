"""Writes rows as JSON records that the config reads back unchanged."""

import json
import re
from collections.abc import Sequence
from typing import Any

from monitor.config.streams import SENT_WEIGHT, alternatives
from monitor.decode import Decoder, Intake
from monitor.decode.id_parts import split_id
from monitor.decode.parsing import HEADER, KEY
from monitor.errors import InputError
from monitor.events import Labels, Partition, Records
from monitor.send.rows import Row, json_scalar
from monitor.send.target import LABEL, TIME, WEIGHT, Event, Slot, Target, each_event
from monitor.sources.kafka.client import Message
from monitor.units import format_time

_LIST_INDEX = re.compile(r"0|[1-9][0-9]{0,2}")


class Encoder:
    """Raises `InputError`, naming the config's key, for a stream that it cannot write.

    Unless a field is read from the key, the key is the id, so that an id's records keep their order.
    """

    def __init__(self, target: Target) -> None:
        self._target, section = target, target.section
        if target.config.schema_registry:
            raise InputError(
                "schema_registry: `send` writes plain JSON, which the topic's readers may not expect"
            )
        if section.items:
            raise InputError(f"{target.key}.items: `send` writes one event a record, and no list of items")
        self.topic = section.topic[0]
        self._id_parts = len(section.fields.id_paths)
        self._paths = {slot: alternatives(path)[0] for slot, path in target.paths().items()}
        if target.constant is not None:
            del self._paths[LABEL]
        self._constants = {
            alternatives(path)[0]: json_scalar(values[0]) for path, values in section.where.items()
        }

    def encode(self, rows: Sequence[Row], now: int) -> list[Message]:
        """Every record is read back as the service would read it, and must give its row's event."""
        target, messages = self._target, [self._message(row) for row in rows]
        values, keys, headers = zip(*messages, strict=True)
        records = Records(
            Partition(self.topic, 0), range(len(rows)), [now] * len(rows), values, keys, headers
        )
        read: dict[Event, Target] = {}  # with what read it
        for events in Decoder(target.config, Intake()).decode_records(records, now=now):
            reader = target._replace(source=events.source if isinstance(events, Labels) else None)
            if events.stream != target.stream:
                raise InputError(
                    f"{reader.key}: it would read the {target.stream}' records too; give it a `where`"
                )
            read.update(dict.fromkeys(each_event(events), reader))
        sent = {row.event for row in rows}
        for event, reader in read.items():
            if event not in sent:
                raise InputError(
                    f"{reader.key}: it would read other {target.stream} from these records; give "
                    "each field its own path, and each source of a topic its own `where`"
                )
        for row in rows:
            if row.event not in read:
                raise InputError(
                    f"{row.place}: `{target.key}` would not read it back; check its `fields` and `where`"
                )
        return messages

    def _message(self, row: Row) -> Message:
        event, parts = row.event, split_id(row.event.id, self._id_parts)
        if len(parts) != self._id_parts:
            raise InputError(f"{row.place}: the id needs {self._id_parts} parts, with `|` between them")
        cells: dict[Slot, Any] = {Slot("id", part): text for part, text in enumerate(parts)}
        cells |= {TIME: format_time(event.time), WEIGHT: event.weight, **row.cells}
        by_path = self._constants | {path: cells[slot] for slot, path in self._paths.items() if slot in cells}
        if by_path.get(SENT_WEIGHT) == 1:
            del by_path[SENT_WEIGHT]
        record: dict[str, Any] = {"body": {}}
        headers = []
        for path, value in by_path.items():
            if path.startswith(HEADER):
                headers.append((path.removeprefix(HEADER).strip(), _bytes(value)))
            elif not _put(record, _steps(path), value):
                raise InputError(
                    f"{self._target.key}: `{path}` overlaps another of its paths, so it cannot be written"
                )
        return Message(
            _bytes(_with_lists(record["body"])), _bytes(_with_lists(record.get("key", event.id))), headers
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


def _bytes(value: Any) -> bytes:
    return (value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))).encode()
