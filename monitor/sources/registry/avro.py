"""Avro to JSON.

fastavro sets no limit on lengths or depth, and does not say which branch of a union held a float. Its hook
for logical types mends both: the schema is rewritten so that each type that needs it calls a function here.
"""

import json
import math
import sys
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from monitor.decode.json_values import connect_scale
from monitor.sources.registry import values
from monitor.sources.registry.rest_api import Schema
from monitor.sources.registry.values import SizeBudget, Unreadable

Hook = Callable[[Any], Any]

_HOOK = "classifier-monitor"
_ENTRY = "(entry)"  # no Avro name, so it hides no field
_LOGICAL = "(logicalType)"
_TICKS = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}
_HOOKED = ("null", "int", "long", "float", "double", "bytes", "fixed", "array", "map", "record")
_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}


def _call_hook(value: Any, writer_schema: Any, reader_schema: Any) -> Any:
    return writer_schema[_HOOK](value)


LOGICAL_READERS.update({f"{kind}-{_HOOK}": _call_hook for kind in _HOOKED})


class AvroReader:
    """Gives a payload's JSON. A bad one raises `Unreadable`, or any of fastavro's errors."""

    def __init__(self, schema: Schema) -> None:
        self._budget = SizeBudget()
        self._named: dict[str, Any] = {}
        self._aliases: dict[str, str] = {}
        for text in (*schema.references.values(), schema.text):
            parsed = fastavro.parse_schema(json.loads(text, object_hook=_unchecked), self._named)
        self._schema = fastavro.parse_schema(self._rewritten(parsed))

    def __call__(self, payload: bytes) -> bytes:
        if self._schema == "bytes":  # serializers write these bare, with no length
            return payload
        self._budget.reset(payload)
        stream = BytesIO(payload)
        value = fastavro.schemaless_reader(
            stream, self._schema, None, handle_unicode_errors="backslashreplace"
        )
        if stream.tell() != len(payload):
            raise Unreadable("it does not fit that schema (bytes are left over)")
        return msgspec.json.encode(value)

    def _rewritten(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._rewritten(branch) for branch in node]
        if isinstance(node, str):
            node = {"type": node} if node in _PRIMITIVES else self._named[node]
        kind = node["type"]
        if kind in _PRIMITIVES:
            hook = _conversion(node)
            return _hooked({"type": kind}, hook) if hook else kind
        if kind == "array":
            return _hooked({"type": kind, "items": self._item(node["items"])}, self._count)
        if kind == "map":
            return _hooked({"type": kind, "values": self._rewritten(node["values"])}, self._count)
        if node["name"] in self._aliases:
            return self._aliases[node["name"]]
        # References are inlined where first used; a name without dots means the same in any place.
        name = self._aliases[node["name"]] = f"T{len(self._aliases)}"
        if kind == "enum":
            return {"type": kind, "name": name, "symbols": node["symbols"]}
        if kind == "fixed":
            fixed = {"type": kind, "name": name, "size": node["size"]}
            return _hooked(fixed, (_conversion(node) or bytes) if node["size"] else self._tick)
        return self._record(name, node["fields"])

    def _record(self, name: str, fields: list[Any]) -> Any:
        """A leading null takes no bytes, and its hook runs before fastavro goes any deeper."""
        self._budget.schema_fields += len(fields)
        entry = _hooked({"type": "null"}, lambda _: self._budget.enter(len(fields)))
        rewritten = [{"name": field["name"], "type": self._rewritten(field["type"])} for field in fields]
        record = {"type": "record", "name": name, "fields": [{"name": _ENTRY, "type": entry}, *rewritten]}
        return _hooked(record, self._leave)

    def _item(self, node: Any) -> Any:
        item = self._rewritten(node)
        return _hooked({"type": "null"}, self._tick) if item == "null" else item

    def _tick(self, value: Any) -> Any:
        self._budget.spend(1)
        return value

    def _count(self, items: Any) -> Any:
        self._budget.spend(len(items) + 1)
        return items

    def _leave(self, record: dict[str, Any]) -> dict[str, Any]:
        self._budget.leave()
        del record[_ENTRY]
        return record


def _unchecked(node: dict[str, Any]) -> dict[str, Any]:
    """Hides defaults and logical types: fastavro refuses a whole schema for an invalid one."""
    return {_LOGICAL if key == "logicalType" else key: node[key] for key in node if key != "default"}


def _hooked(node: dict[str, Any], hook: Hook) -> dict[str, Any]:
    return node | {"logicalType": _HOOK, _HOOK: hook}


def _conversion(node: dict[str, Any]) -> Hook | None:
    kind, logical = node["type"], str(node.get(_LOGICAL))
    family, _, unit = logical.removeprefix("local-").partition("-")
    if kind in ("float", "double"):
        return values.json_float if kind == "float" else values.json_double
    if (kind, family) == ("long", "timestamp") and unit in _TICKS:
        return partial(values.json_time, per_second=_TICKS[unit])
    if (kind, logical) == ("int", "date"):
        return values.json_date
    scale = _scale(node) if kind in ("bytes", "fixed") else None
    if scale is not None:
        return partial(values.json_decimal, scale=scale)
    if (kind, logical, node.get("size")) == ("fixed", "uuid", 16):
        return lambda raw: UUID(bytes=raw)
    return None


def _scale(node: dict[str, Any]) -> int | None:
    """None for what is no valid decimal: the specification has it read as its underlying type."""
    scale = connect_scale(node.get("connect.name"), node.get("connect.parameters"))
    if scale is not None:
        return scale
    most = math.floor(math.log10(2) * (8 * node["size"] - 1)) if node["type"] == "fixed" else sys.maxsize
    scale, precision = node.get("scale", 0), node.get("precision") or most  # reading needs no precision
    if node.get(_LOGICAL) != "decimal" or type(scale) is not int or type(precision) is not int:
        return None
    return scale if 0 <= scale <= precision <= most else None
