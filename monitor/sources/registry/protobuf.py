"""Protobuf to JSON. The library's own mapping would quote 64-bit numbers, and sets no limit on size."""

import re
from base64 import b64decode
from collections.abc import Callable
from importlib import import_module
from typing import Any

import msgspec
from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from monitor.sources.registry import values
from monitor.sources.registry.rest_api import Schema
from monitor.sources.registry.values import MAX_DEPTH, SizeBudget, Unreadable

Convert = Callable[[Any], Any]

_NANOS = 10**9
_SAFE_SLOTS = 10_000_000  # bytes times fields; at about 8 bytes each, parsing cannot take much
_SCALARS: dict[int, Convert] = {
    FieldDescriptor.TYPE_FLOAT: values.json_float,
    FieldDescriptor.TYPE_DOUBLE: values.json_double,
}
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
# These stand for one value, made from their fields.
_WELL_KNOWN: dict[str, Convert] = {
    **{f"google.protobuf.{kind}Value": lambda m: m["value"] for kind in _WRAPPED},
    "google.protobuf.Timestamp": lambda m: values.json_time(m["seconds"] * _NANOS + m["nanos"], _NANOS),
    "google.protobuf.Duration": lambda m: m["seconds"] + m["nanos"] / _NANOS,
    "google.protobuf.Struct": lambda m: m["fields"],
    "google.protobuf.ListValue": lambda m: m["values"],
    "google.protobuf.Value": lambda m: None if "null_value" in m else next(iter(m.values()), None),
    "confluent.type.Decimal": lambda m: values.json_decimal(m["value"], m["scale"]),
}
_VARINT, _FIXED64, _DELIMITED, _GROUP, _GROUP_END = range(5)
_ROOT = "(root)"
# Serializers register no reference for Google's and Confluent's own files.
_GOOGLE = re.compile(r"(google/(?:protobuf|type)/\w+)\.proto")
_CONFLUENT = {
    "confluent/meta.proto": "",  # only options, which reading does not need
    "confluent/type/decimal.proto": """syntax: "proto3" package: "confluent.type" message_type {
        name: "Decimal"
        field {name: "value" number: 1 type: TYPE_BYTES label: LABEL_OPTIONAL}
        field {name: "precision" number: 2 type: TYPE_UINT32 label: LABEL_OPTIONAL}
        field {name: "scale" number: 3 type: TYPE_INT32 label: LABEL_OPTIONAL}}""",
    "confluent/type/variant.proto": """syntax: "proto3" package: "confluent.type" message_type {
        name: "Variant"
        field {name: "metadata" number: 1 type: TYPE_BYTES label: LABEL_OPTIONAL}
        field {name: "value" number: 2 type: TYPE_BYTES label: LABEL_OPTIONAL}}""",
    "confluent/types/decimal.proto": 'dependency: "confluent/type/decimal.proto" public_dependency: 0',
}


class ProtobufReader:
    """Gives the JSON of a payload that starts with message indexes. A bad one may raise any error."""

    def __init__(self, schema: Schema) -> None:
        self._budget = SizeBudget()
        self._plans: dict[str, list[tuple[str, bool, Convert | None]]] = {}
        self._classes: dict[tuple[int, ...], Any] = {}
        source, file = _load_descriptors(schema)
        self._index((), source.message_type, file.message_types_by_name)
        self._widest = max(map(len, self._plans.values()), default=0)

    def __call__(self, payload: bytes) -> bytes:
        indexes, start = _message_indexes(payload)
        if indexes not in self._classes:
            raise Unreadable("that schema has no message at the index it gives")
        if len(payload) * self._widest > _SAFE_SLOTS:
            self._budget.reset(payload)
            _weigh(payload, start, len(payload), self._classes[indexes].DESCRIPTOR, self._budget)
        self._budget.reset(payload)
        message = self._classes[indexes].FromString(payload[start:])
        if not message.IsInitialized():
            raise Unreadable("it does not fit that schema (a required field is missing)")
        return msgspec.json.encode(self._message(message))

    def _index(self, path: tuple[int, ...], declared: Any, by_name: Any) -> None:
        for index, source in enumerate(declared):
            descriptor = by_name[source.name]
            self._classes[*path, index] = GetMessageClass(descriptor)
            self._plan(descriptor)
            self._index((*path, index), source.nested_type, descriptor.nested_types_by_name)

    def _plan(self, descriptor: Any) -> None:
        if descriptor.full_name not in self._plans:
            plan = self._plans[descriptor.full_name] = []
            plan += [(field.name, field.has_presence, self._field(field)) for field in descriptor.fields]
            self._budget.schema_fields += len(plan)

    def _message(self, message: Any) -> Any:
        name = message.DESCRIPTOR.full_name
        plan = self._plans[name]
        self._budget.enter(len(plan))
        fields = {}
        for key, has_presence, convert in plan:
            # Without presence, a field that is not on the wire is at its default: a label of 0 is a label.
            if not has_presence or message.HasField(key):
                value = getattr(message, key)
                fields[key] = convert(value) if convert else value
        self._budget.leave()
        return _WELL_KNOWN[name](fields) if name in _WELL_KNOWN else fields

    def _field(self, field: Any) -> Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = self._single(field.message_type.fields_by_name["value"]) or _same
            return lambda items: {_key(key): entry(items[key]) for key in self._counted(items)}
        convert = self._single(field)
        if field.is_repeated:
            return lambda items: list(map(convert or _same, self._counted(items)))
        return convert

    def _single(self, field: Any) -> Convert | None:
        if field.message_type:
            self._plan(field.message_type)
            return self._message
        if field.enum_type:
            # Of aliases, the first is the name.
            names = {value.number: value.name for value in reversed(list(field.enum_type.values))}
            return lambda number: names.get(number, number)
        return _SCALARS.get(field.type)

    def _counted(self, items: Any) -> Any:
        self._budget.spend(len(items))
        return items


def _same(value: Any) -> Any:
    return value


def _key(key: str | int) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """The path to the message in its file, and where the message starts. A count of 0 is short for [0]."""
    count, at = _index(payload, 0)
    indexes = []
    for _ in range(min(count, MAX_DEPTH)):
        index, at = _index(payload, at)
        indexes.append(index)
    return tuple(indexes) or (0,), at


def _weigh(payload: bytes, at: int, end: int, descriptor: Any, budget: SizeBudget) -> int:
    """Charges for each nested message: two bytes on the wire make the parser allocate all its fields."""
    fields = descriptor.fields_by_number if descriptor else {}
    budget.enter(len(fields))
    while at < end:
        tag, at = _varint(payload, at)
        kind = tag & 7
        nested = fields[tag >> 3].message_type if tag >> 3 in fields else None
        if kind == _VARINT:
            at = _varint(payload, at)[1]
        elif kind == _DELIMITED:
            length, at = _varint(payload, at)
            if nested:
                _weigh(payload, at, min(at + length, end), nested, budget)
            at += length
        elif kind == _GROUP:
            at = _weigh(payload, at, end, nested, budget)
        elif kind == _GROUP_END:
            break
        else:
            at += 8 if kind == _FIXED64 else 4
    budget.leave()
    return at


def _index(payload: bytes, at: int) -> tuple[int, int]:
    zigzag, at = _varint(payload, at)
    if zigzag & 1:
        raise Unreadable("its message indexes are negative")
    return zigzag >> 1, at


def _varint(payload: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(payload[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise Unreadable("it does not fit that schema (a number is cut off)")


def _load_descriptors(schema: Schema) -> tuple[FileDescriptorProto, FileDescriptor]:
    """Each schema has a pool of its own, since versions of a message share its name."""
    pool, texts = DescriptorPool(), schema.references | {_ROOT: schema.text}
    added: dict[str, FileDescriptorProto] = {}

    def add(name: str) -> None:
        if name not in added:
            file = added[name] = _file(name, texts)
            file.name = name  # registries do not keep it
            for dependency in file.dependency:
                add(dependency)
            pool.AddSerializedFile(file.SerializeToString())

    add(_ROOT)
    return added[_ROOT], pool.FindFileByName(_ROOT)


def _file(name: str, texts: dict[str, str]) -> FileDescriptorProto:
    if name in texts:
        return FileDescriptorProto.FromString(b64decode(texts[name]))
    if name in _CONFLUENT:
        return text_format.Parse(_CONFLUENT[name], FileDescriptorProto())
    if known := _GOOGLE.fullmatch(name):
        module = import_module(known[1].replace("/", ".") + "_pb2")
        return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    raise ValueError(f"it imports {name}, but has no reference to it")
