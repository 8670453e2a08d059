"""Labels to records, in the shape that one of the config's sources reads."""

import json
import re
from collections.abc import Sequence
from typing import Any

from monitor.config import Config
from monitor.config.streams import alternatives
from monitor.decode import Decoder, Intake
from monitor.decode.decoder import HEADER, KEY
from monitor.errors import InputError
from monitor.events import Labels, Partition, Records
from monitor.sending.label_file import Row, each_label
from monitor.sources.kafka.client import Message
from monitor.units import NEVER, format_time

_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_LIST_INDEX = re.compile(r"0|[1-9][0-9]{0,2}")


class LabelEncoder:
    """Raises `InputError`, naming the config's key, for a source that it cannot write.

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

    def encode(self, rows: Sequence[Row], now: int) -> list[Message]:
        """Every record is read back as the service would read it, and must give its row's label."""
        messages = [self._message(row) for row in rows]
        values, keys, headers = zip(*messages, strict=True)
        records = Records(
            Partition(self.topic, 0), range(len(rows)), [now] * len(rows), values, keys, headers
        )
        read = {}
        for events in Decoder(self._config, Intake(), registry=self._config.schema_registry).decode_records(
            records, now=now, late_before=NEVER
        ):
            if not isinstance(events, Labels):
                raise InputError("predictions: it would read the labels' records too; give it a `where`")
            for label in each_label(events):
                read[label] = events.source
        sent = {row.label for row in rows}
        if stray := [source for label, source in read.items() if label not in sent]:
            raise InputError(
                f"{self._config.label_key(stray[0])}: it would read other labels from these records; give "
                "each field its own path, and each source of a topic its own `where`"
            )
        if lost := [row for row in rows if row.label not in read]:
            raise InputError(
                f"{lost[0].place}: `{self._key}` would not read it back; check its `fields` and `where`"
            )
        return messages

    def _message(self, row: Row) -> Message:
        label = row.label
        spelled = _scalar(row.spelled) if isinstance(row.spelled, str) else row.spelled
        fields = {"id": label.id, "time": format_time(label.time), "label": spelled, "weight": label.weight}
        record: dict[str, Any] = {"body": {}}
        headers = []
        for path, value in (
            self._constants | {path: fields[key] for key, path in self._paths.items()}
        ).items():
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
        if not isinstance(branch := tree.setdefault(step, {}), dict):
            return False
        tree = branch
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
