"""Finds a field's value in parsed JSON: along a path, inside a wrapper, or as a decimal's bytes."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import repeat
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
import numpy as np

from monitor.decode.columns import FieldKind
from monitor.decode.values import MAX_DEPTH, Number

_FAST = msgspec.json.Decoder(float_hook=Number)
# Python producers write NaN, Infinity and lone surrogates, which msgspec refuses.
LENIENT_JSON = json.JSONDecoder(parse_float=Number)

# Valid JSON closes every level that it opens, so this much cannot be too deep.
SHALLOW_BYTES = 2 * MAX_DEPTH

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1

# A producer may wrap a value in an object that states its type, as in `{"double": 0.9}`.
_NUMBERS = {"$numberInt", "$numberLong", "$numberDouble", "$numberDecimal", "N"}
_COLLECTIONS = {"array", "map", "L", "M", "SS", "NS"}
_TAGS = {
    *("$oid", "$date", "$uuid", "$symbol"),  # MongoDB
    *("string", "int", "long", "float", "double", "boolean"),  # Avro
    *("S", "BOOL"),  # DynamoDB
    *_NUMBERS,
    *_COLLECTIONS,
}
# Avro tags a record or an enum with its full name, and some writers add a logical type to `long`.
_AVRO_NAME = re.compile(r"(?:[a-z_]\w*\.)+[A-Z]\w*|long\.timestamp-\w+")
_GO_FIELDS = {"String", "Int64", "Int32", "Int16", "Byte", "Float64", "Bool", "Time", "UUID", "V"}
_VARIABLE_SCALE = "io.debezium.data.VariableScaleDecimal"
_INTEGER = re.compile(r"-?[0-9]{1,40}")

# Avro and Kafka Connect write a decimal as the bytes of an integer, and a scale.
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
PAYLOAD = "payload"  # beside `schema`, in JsonConverter's envelope

_MAX_DECIMAL_BYTES = 256
_MAX_SCALE = 1000
_SCALE = re.compile(r"-?[0-9]{1,10}")

# Each step is a key, or `list` or `dict` for every member of one.
Steps = tuple[str | type, ...]


def splits(path: str) -> Iterator[tuple[str, str]]:
    """Each way to read a path as a key and the rest. Keys may hold dots, and the longest comes first."""
    steps = path.split(".")
    for count in range(len(steps), 0, -1):
        yield ".".join(steps[:count]), ".".join(steps[count:])


def follow(value: Any, path: str) -> Any:
    """The value at the path, or None."""
    if not path or value is None:
        return value
    if type(value) is str:  # not a Number
        value = embedded(value)
    if isinstance(value, dict):
        for key, rest in splits(path):
            found = follow(value.get(key), rest)
            if found is not None:
                return found
        return _follow_wrapped(value, path)
    if isinstance(value, list):
        step, _, rest = path.partition(".")
        if step.isdecimal() and int(step) < len(value):
            return follow(value[int(step)], rest)
    return None


def follow_all(values: list[Any], path: str) -> list[Any]:
    if not path:
        return values
    if set(map(type, values)) != {dict}:
        return [follow(value, path) for value in values]
    starts = [(list(map(dict.get, values, repeat(key))), rest) for key, rest in splits(path)]
    found = coalesce(starts) or [None] * len(values)
    if all(found) or None not in found:
        return found
    # The path may go on inside a wrapper, which has one key, or two if Go wrote it.
    pairs = zip(values, found, strict=True)
    return [_follow_wrapped(value, path) if got is None and len(value) < 3 else got for value, got in pairs]


def _follow_wrapped(value: dict[str, Any], path: str) -> Any:
    inner = unwrap(value)
    return None if inner is value else follow(inner, path)


def coalesce(starts: list[tuple[list[Any], str]]) -> list[Any] | None:
    """Each row's first value found, from columns and the paths into them. None if all are empty."""
    found = None
    for values, rest in starts:
        if values and (values[0] is not None or values.count(None) < len(values)):
            more = follow_all(values, rest)
            found = (
                more if found is None else [b if a is None else a for a, b in zip(found, more, strict=True)]
            )
    return found


def embedded(text: str) -> Any:
    """The JSON that a string holds, or None."""
    if len(text) > SHALLOW_BYTES and too_deep(text.encode(errors="replace")):
        return None
    for decode in (_FAST.decode, LENIENT_JSON.decode):
        try:
            return open_envelope(decode(text)) if PAYLOAD in text else decode(text)
        except (ValueError, RecursionError):
            continue
    return None


def too_deep(record: bytes) -> bool:
    """Told without parsing, so without recursion."""
    if len(record) <= SHALLOW_BYTES or record.count(b"[") + record.count(b"{") <= MAX_DEPTH:
        return False
    unescaped = record.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    return bool(np.cumsum(_STEPS[marks[~in_string]], dtype=np.int32).max(initial=0) > MAX_DEPTH)


def unwrap_all(values: list[Any], kind: FieldKind) -> list[Any]:
    if dict not in set(map(type, values)):
        return values
    if kind is FieldKind.NESTED:  # `{"S": 0.9}` may be a map of classes
        return [unwrap(value) if _is_collection(value) else value for value in values]
    return list(map(unwrap, values))


def unwrap(value: Any) -> Any:
    """The same object, if it is no wrapper."""
    if not isinstance(value, dict):
        return value
    if len(value) == 2 and type(value.get("Valid")) is bool and _GO_FIELDS & value.keys():
        [tag] = _GO_FIELDS & value.keys()
        return value[tag] if value["Valid"] else None
    if len(value) != 1:
        # Digits alone may be base64, but only of a negative number, and more likely are the number itself.
        raw = base64_bytes(value["value"]) if _is_scaled(value) and not value["value"].isdecimal() else None
        return decimal_value(raw, value["scale"]) if raw else value
    [(tag, inner)] = value.items()
    if tag in _NUMBERS and isinstance(inner, str):
        return int(inner) if _INTEGER.fullmatch(inner) else Number(inner)
    if tag in ("NULL", "$undefined") and inner is True:
        return None
    if tag == "$binary" and isinstance(inner, dict) and inner.get("subType") in ("04", "4"):
        with suppress(KeyError, TypeError, ValueError):
            return str(UUID(bytes=b64decode(inner["base64"], validate=True)))
    if tag == _VARIABLE_SCALE and _is_scaled(inner):  # Avro's JSON has a character for each byte
        with suppress(UnicodeEncodeError):
            return decimal_value(inner["value"].encode("latin-1"), inner["scale"])
    if tag == "L" and isinstance(inner, list):
        return list(map(unwrap, inner))
    if tag == "M" and isinstance(inner, dict):
        return {key: unwrap(item) for key, item in inner.items()}
    return unwrap(inner) if tag in _TAGS or _AVRO_NAME.fullmatch(tag) else value


def _is_scaled(value: Any) -> bool:
    """Debezium's form for a NUMERIC column that declares no scale."""
    return (
        isinstance(value, dict)
        and len(value) == 2
        and type(value.get("scale")) is int
        and type(value.get("value")) is str
    )


def _is_collection(value: Any) -> bool:
    if not isinstance(value, dict) or len(value) != 1:
        return False
    [(tag, inner)] = value.items()
    return tag in _COLLECTIONS and isinstance(inner, list | dict)


class DecimalField(NamedTuple):
    steps: Steps
    scale: int


def decimal_value(unscaled: bytes, scale: int) -> int | Number | dict[str, Any]:
    """The exact number. An outsized one stays an object, which costs its record only if that is read."""
    if len(unscaled) > _MAX_DECIMAL_BYTES or abs(scale) > _MAX_SCALE:
        return {"scale": scale, "value": b64encode(unscaled).decode()}
    digits = int.from_bytes(unscaled, signed=True)
    if scale <= 0:
        return int(digits * 10**-scale)
    whole, fraction = divmod(digits, 10**scale)
    if abs(whole) > 2**53 and not fraction:  # with `.0`, it would pass for a float that has lost digits
        return int(whole)
    return Number(format(Decimal(f"{digits}e{-scale}"), "f"))


def base64_bytes(value: Any) -> bytes | None:
    """None for anything else, such as a decimal that is written as a number."""
    try:
        return b64decode(value, validate=True) or None if type(value) is str else None
    except ValueError:
        return None


def connect_scale(name: Any, parameters: Any) -> int | None:
    """The scale, if a schema of this name is Connect's Decimal."""
    if name != CONNECT_DECIMAL or not isinstance(parameters, dict):
        return None
    text = str(parameters.get("scale"))
    return int(text) if _SCALE.fullmatch(text) else None


def decode_decimals(value: Any, fields: Iterable[DecimalField]) -> Any:
    """Lists and objects are changed in place."""
    for steps, scale in fields:
        value = _decoded(value, steps, scale)
    return value


def _decoded(value: Any, steps: Steps, scale: int) -> Any:
    if not steps:
        unscaled = base64_bytes(value)
        return decimal_value(unscaled, scale) if unscaled else value
    keys: Iterable[Any] = ()
    if isinstance(value, dict):
        keys = value if steps[0] is dict else value.keys() & steps[:1]
    elif isinstance(value, list) and steps[0] is list:
        keys = range(len(value))
    for key in keys:
        value[key] = _decoded(value[key], steps[1:], scale)
    return value


def open_envelope(body: Any) -> Any:
    """Decodes, in place, the decimals of a `payload` that has its `schema` beside it."""
    if type(body) is dict and "schema" in body and PAYLOAD in body:
        body[PAYLOAD] = decode_decimals(body[PAYLOAD], envelope_decimals(body["schema"]))
    return body


def envelope_decimals(schema: Any, steps: Steps = ()) -> Iterator[DecimalField]:
    if not isinstance(schema, dict):
        return
    scale = connect_scale(schema.get("name"), schema.get("parameters"))
    if scale is not None:
        yield DecimalField(steps, scale)
    elif isinstance(schema.get("fields"), list):
        for field in schema["fields"]:
            if isinstance(field, dict) and isinstance(field.get("field"), str):
                yield from envelope_decimals(field, (*steps, field["field"]))
    elif "items" in schema:
        yield from envelope_decimals(schema["items"], (*steps, list))
    elif "values" in schema:
        yield from envelope_decimals(schema["values"], (*steps, dict))
