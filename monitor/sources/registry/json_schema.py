"""A JSON Schema payload is JSON already, but for the decimals that Kafka Connect writes as base64.

It is not validated. Producers need not validate either, and the decoder judges each field that is read.
"""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from monitor.decode.json_values import LENIENT_JSON, DecimalField, Steps, connect_scale, decode_decimals
from monitor.decode.values import Number
from monitor.sources.registry.rest_api import Schema

_MAX_NODES = 100_000  # a few references can unfold into any number


class JsonSchemaReader:
    def __init__(self, schema: Schema) -> None:
        self._decimals = list(_find_decimals(schema))

    def __call__(self, payload: bytes) -> bytes:
        if not self._decimals:
            return payload
        body = LENIENT_JSON.decode(payload.decode("utf-8-sig"))
        return _written(decode_decimals(body, self._decimals)).encode()


def _written(value: Any) -> str:
    """No library's writer keeps all of a number's digits, NaN and lone surrogates."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_written, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value)


def _find_decimals(schema: Schema) -> Iterator[DecimalField]:
    documents = {name: json.loads(text) for name, text in (schema.references | {"": schema.text}).items()}
    # A node, its document, its place in a record, and the references that led to it.
    pending: list[tuple[Any, str, Steps, tuple[str, ...]]] = [(documents[""], "", (), ())]
    for node, document, steps, followed in pending:
        if not isinstance(node, dict):
            continue
        scale = connect_scale(node.get("title"), node.get("connect.parameters"))
        if scale is not None:
            yield DecimalField(steps, scale)
        elif len(pending) < _MAX_NODES:
            pending += [(part, document, steps + step, followed) for part, step in _parts(node)]
            if isinstance(node.get("$ref"), str):
                name, _, pointer = node["$ref"].partition("#")
                name = name or document
                target = f"{name}#{pointer}"
                if target not in followed:
                    pending.append((_at(documents.get(name), pointer), name, steps, (*followed, target)))


def _parts(node: dict[str, Any]) -> Iterator[tuple[Any, Steps]]:
    properties = node.get("properties")
    if isinstance(properties, dict) and properties:
        yield from ((part, (name,)) for name, part in properties.items())
    elif "additionalProperties" in node:
        yield node["additionalProperties"], (dict,)
    if "items" in node:
        yield node["items"], (list,)
    branches = node.get("oneOf", node.get("anyOf"))
    if isinstance(branches, list):
        present = [branch for branch in branches if isinstance(branch, dict) and branch.get("type") != "null"]
        if len(present) == 1:  # an optional field; among more branches, a text could be either
            yield present[0], ()


def _at(node: Any, pointer: str) -> Any:
    if pointer and not pointer.startswith("/"):  # an anchor
        return None
    for step in unquote(pointer).split("/")[1:]:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
