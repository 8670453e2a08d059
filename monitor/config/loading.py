"""Reads a config from a file, the environment and flags; each overrides the one before."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.base import Section
from monitor.config.model import Config
from monitor.errors import InputError

ENV_PREFIX = "MONITOR_"
TASKS = "tasks"
MAX_FILE_BYTES = 1 << 20
MAX_NODES = 50_000
MAX_DEPTH = 20

Tree = dict[str, Any]
# Under these keys, `null` is the name of a class.
_CLASS_KEYS = {"positive", "negative", "value", "class"}
_TOP_KEYS = {*Config.model_fields, TASKS}


def load_config(
    path: Path | Tree | None = None, overrides: Tree | None = None, environ: Mapping[str, str] = os.environ
) -> Config:
    """In place of a file's path, `path` may be its keys."""
    tree = merged(given_keys(path, environ), overrides or {})
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        place = "config" if isinstance(path, dict | None) else str(path)
        raise InputError(explained(place, error.errors())) from None


def explained(place: str, problems: Sequence[ErrorDetails]) -> str:
    """A line for each problem, with its file and key."""
    lines = dict.fromkeys(_explain(problem) for problem in problems if not _is_echo(problem))
    return "\n".join(f"{place}: {line}" for line in lines)


def overridden(config: Config, overrides: Tree) -> Config:
    """Unlike a copy, it is checked again, and its defaults follow the new keys."""
    return load_config(config.model_dump(exclude_unset=True, by_alias=True), overrides, environ={})


def given_keys(path: Path | Tree | None, environ: Mapping[str, str] = os.environ) -> Tree:
    """What the user set, unchecked, and with its secrets."""
    written = path if isinstance(path, dict) else from_file(path) if path else {}
    return merged(written, _from_environment(environ))


def from_file(path: Path) -> Tree:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError("a config may be at most 1 MiB")
        tree = parse_yaml(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(tree, dict | None):
        raise InputError(f"{path}: expected keys with values, such as `name: spam`")
    return tree or {}


def _from_environment(environ: Mapping[str, str]) -> Tree:
    tree: Tree = {}
    for name, text in sorted(environ.items()):
        keys = name.removeprefix(ENV_PREFIX).lower().split("__")
        # Kubernetes sets MONITOR_PORT and the like for a Service named "monitor".
        if not name.startswith(ENV_PREFIX) or (len(keys) == 1 and keys[0] not in _TOP_KEYS):
            continue
        branch: Any = text
        is_secret = keys[-1].endswith(("password", "secret", "token"))
        if text[:1] + text[-1:] in ("[]", "{}") and not is_secret:
            try:
                branch = parse_yaml(text)
            except ValueError as error:
                raise InputError(f"{name}: {error}") from None
        for key in reversed(keys):
            branch = {key: branch}
        tree = merged(tree, branch)
    return tree


def merged(base: Tree, over: Tree) -> Tree:
    tree = dict(base)
    for key, value in over.items():
        under = base.get(key)
        if isinstance(value, dict) and isinstance(under, dict):
            tree[key] = merged(under, value)
        elif isinstance(value, dict) and isinstance(under, list | tuple) and key == "labels":
            # A flag or a variable sets its key in every source.
            tree[key] = [merged(one, value) if isinstance(one, dict) else one for one in under]
        else:
            tree[key] = value
    return tree


def _is_echo(problem: ErrorDetails) -> bool:
    """A list whose only item failed is also reported as too short."""
    return problem["type"] == "too_short" and bool(problem["input"])


def _explain(problem: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    key = key.removesuffix(".[key]")
    if problem["type"] == "extra_forbidden":
        return f"{key}: {_unknown_key(problem['loc'])}"
    cause = {
        "model_type": "expected keys with values",
        "tuple_type": "expected a list",
        "string_pattern_mismatch": "use only letters, digits, `.`, `_` and `-`",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return f"{key}: {cause}" if key else cause


def _unknown_key(location: Sequence[int | str]) -> str:
    *parents, given = (part for part in location if isinstance(part, str))
    places = [*_keys(Config), (TASKS,)]
    if homes := [".".join(path) for path in places if path[-1] == given]:
        others = "" if len(homes) == 1 else f", or one of {len(homes) - 1} more"
        return f"unknown key here; check its indentation (there is `{homes[0]}`{others})"
    siblings = [path[-1] for path in places if list(path[:-1]) == parents]
    close = difflib.get_close_matches(given.lower(), siblings, n=1)
    return "unknown key" + (f"; did you mean `{close[0]}`?" if close else "")


def _keys(annotation: Any) -> Iterator[tuple[str, ...]]:
    """The path to each key under a type, once, whatever lists and unions lie between."""
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Section):
        for name, field in annotation.model_fields.items():
            key = field.alias or name
            yield (key,)
            yield from ((key, *path) for path in _keys(field.annotation))
    else:
        yield from dict.fromkeys(path for part in get_args(annotation) for path in _keys(part))


def parse_yaml(content: bytes | str) -> Any:
    """Every scalar stays text, so that classes named `no`, `null` or `012` keep their names.

    A key with no value (or `null`) is left out, so it takes its default. Errors never quote a value.
    """
    try:
        root = yaml.compose(content, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        # An unquoted secret that starts with * reads as an alias, which PyYAML names.
        problem = "found an undefined alias" if "undefined alias" in str(error.problem) else error.problem
        raise ValueError(f"{line}not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"not UTF-8 text, at position {error.position}") from None
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    return None if root is None else _Builder().build(root, 0)


class _Builder:
    def __init__(self) -> None:
        self._nodes = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._nodes += 1
        if depth > MAX_DEPTH or self._nodes > MAX_NODES:
            raise _fault(node, f"over {MAX_NODES} values, or nested more than {MAX_DEPTH} levels deep")
        if node.tag.startswith("!"):
            raise _fault(node, "put quotes around a value that starts with `!`")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        # JSON is YAML too, but PyYAML leaves the halves of its escaped surrogate pairs apart.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key must be plain text")
            if key.value in seen:
                raise _fault(key, f"`{key.value}` is set twice")
            seen.add(key.value)
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                inherited = self.build(value, depth + 1)
            elif key.value in ("where", "segment") and (blank := _first_null(value)):
                raise _fault(blank, 'a filter needs a value; for the text, write "null" in quotes')
            elif key.value == "web" and depth == 0 and (blank := _first_null(value)):
                raise _fault(blank, "a blank key of `web` would leave the server open; fill it or remove it")
            elif key.value == TASKS and depth == 0 and value.tag.endswith(":null"):
                raise _fault(key, "`tasks` is blank; list the tasks, or remove it")
            elif not value.tag.endswith(":null") or (value.value and key.value in _CLASS_KEYS):
                own[key.value] = self.build(value, depth + 1)
        return inherited | own


def _first_null(node: yaml.Node) -> yaml.Node | None:
    """A mapping's first blank value. Leaving its key out would widen a filter, or open the server."""
    values = [value for _, value in node.value] if isinstance(node, yaml.MappingNode) else []
    return next((value for value in values if value.tag.endswith(":null")), None)


def _fault(node: yaml.Node, cause: str) -> ValueError:
    return ValueError(f"line {node.start_mark.line + 1}: {cause}")
