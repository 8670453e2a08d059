"""A config with `tasks`: many classifiers in one process, each of which may be broken alone."""

import difflib
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from monitor.config.base import Text
from monitor.config.loading import (
    MAX_FILE_BYTES,
    TASKS,
    Tree,
    explained,
    from_file,
    given_keys,
    load_config,
    merged,
    parse_yaml,
)
from monitor.config.model import Config, ProcessConfig
from monitor.config.outputs import AlertLabels
from monitor.errors import InputError

MAX_TASKS = 1000
_NAMES_SHOWN = 40
_NAME: TypeAdapter[str] = TypeAdapter(Text)
_ALERT_LABELS: TypeAdapter[dict[str, str]] = TypeAdapter(AlertLabels)
_IDENTITY = re.compile(r"^(?:name|alert_labels):.*(?:\n[ \t].*)*", re.MULTILINE)
# A task that sets one of the first keys is of another kind than defaults that set the second.
_REPLACES = {"classes": ("positive", "negative"), "positive": ("classes", "multilabel")}


class BrokenTask(NamedTuple):
    reason: str  # names the file and the key
    alert_labels: dict[str, str]  # as far as they can be read, so that its own team hears of it


@dataclass(frozen=True)
class FleetConfig:
    process: ProcessConfig
    tasks: dict[str, Config]  # each with the process's keys too
    broken: dict[str, BrokenTask]  # by name, or else by the file's stem; never a name in `tasks`
    files: dict[str, Path]  # of each task or broken task that has its own
    listed: bool  # whether the config has `tasks`


class _Entry(NamedTuple):
    """One task as it is written, before it is checked."""

    place: str  # begins its messages
    stand_in: str  # what it is called if it has no name of its own
    keys: Tree
    file: Path | None = None
    fault: str | None = None

    @property
    def name(self) -> str:
        try:
            return _NAME.validate_python(self.keys.get("name"))
        except ValidationError:
            return self.stand_in


def load_fleet(path: Path | Tree | None) -> FleetConfig:
    """Raises `InputError` for a fault that is not one listed task's alone."""
    tree = given_keys(path)
    if TASKS not in tree:
        config = load_config(path)
        return FleetConfig(_process_of(config), {config.name: config}, {}, {}, listed=False)
    process, defaults, entries = _parts(path, tree)
    fleet = FleetConfig(process, {}, {}, {}, listed=True)
    for name, entry in entries.items():
        if entry.file:
            fleet.files[name] = entry.file
        try:
            fleet.tasks[name] = _checked(entry, defaults, process)
        except InputError as error:
            fleet.broken[name] = BrokenTask(str(error), _readable_labels(defaults, entry.keys))
    return fleet


def load_task(path: Path | Tree | None, task: str | None, overrides: Tree | None = None) -> Config:
    """The task of that name, or the only one. The faults of other tasks do not matter."""
    tree = given_keys(path)
    if TASKS not in tree:
        config = load_config(path, overrides)
        chosen([config.name], task)
        return config
    process, defaults, entries = _parts(path, tree)
    return _checked(entries[chosen(entries, task)], defaults, process, overrides)


def task_keys(path: Path | Tree | None, task: str | None) -> Tree:
    """What the user set for a task that `load_task` accepts, defaults included, with any secrets."""
    tree = given_keys(path)
    if TASKS not in tree:
        return tree
    _, defaults, entries = _parts(path, tree)
    process = {key: value for key, value in tree.items() if key in ProcessConfig.model_fields}
    return process | _with_defaults(defaults, entries[chosen(entries, task)].keys)


def chosen(names: Iterable[str], task: str | None) -> str:
    """The name that `--task` gives, which may be left out where there is only one."""
    known = sorted(names)
    if task is not None and task in known:
        return task
    if task is None and len(known) == 1:
        return known[0]
    more = f" and {len(known) - _NAMES_SHOWN} more" if len(known) > _NAMES_SHOWN else ""
    listing = ", ".join(map(repr, known[:_NAMES_SHOWN])) + more
    if task is None:
        raise InputError(f"there are {len(known)} tasks, so choose one with --task: {listing}")
    close = difflib.get_close_matches(task.lower(), known, n=1) if more else []
    hint = f". Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"--task: no task is named {task[:256]!r}; choose from {listing}{hint}")


def _process_of(config: Config) -> ProcessConfig:
    given = config.model_fields_set & ProcessConfig.model_fields.keys()
    return ProcessConfig(**{key: getattr(config, key) for key in given})


def _parts(path: Path | Tree | None, tree: Tree) -> tuple[ProcessConfig, Tree, dict[str, _Entry]]:
    """The process's keys, the tasks' defaults, and the tasks by name."""
    main = path if isinstance(path, Path) else None
    place = str(main or "config")
    if "name" in tree:
        raise InputError(f"{place}: name: with `tasks`, each task has its own; remove it, or MONITOR_NAME")
    shared = {key: value for key, value in tree.items() if key != TASKS}
    try:
        Config.model_validate(shared)
    except ValidationError as error:
        # A fault that spans several keys has no location, and a task's own keys may mend it.
        if faults := [fault for fault in error.errors() if fault["loc"]]:
            raise InputError(explained(place, faults)) from None
    process = {key: shared.pop(key) for key in ProcessConfig.model_fields if key in shared}
    return ProcessConfig.model_validate(process), shared, _by_name(_entries(tree[TASKS], main, place))


def _entries(listed: Any, main: Path | None, place: str) -> list[_Entry]:
    listed = [listed] if isinstance(listed, str | Path) else listed
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"{place}: tasks: expected a list, as in `tasks: [{{name: spam}}, teams/*.yaml]`")
    entries: list[_Entry] = []
    unmatched: list[_Entry] = []
    seen = {main.absolute()} if main else set()
    for number, item in enumerate(listed):
        key = f"tasks[{number}]"
        if isinstance(item, dict):
            fault = None if "name" in item else f"{place}: {key}: name: each task needs one"
            entries.append(_Entry(f"{place}: {key}", key, item, fault=fault))
        elif not isinstance(item, str | Path) or not str(item).strip() or "\0" in str(item):
            fault = f"{place}: {key}: expected a task's keys, or a path such as teams/*.yaml"
            entries.append(_Entry(f"{place}: {key}", key, {}, fault=fault))
        elif files := _matches(str(item), main):
            new = [file for file in files if file.absolute() not in seen]
            seen.update(file.absolute() for file in new)
            _require_within_limit(len(entries) + len(new), place)
            entries += map(_entry_in, new)
        else:
            fault = f"{place}: {key}: no file matches {str(item)!r}, which is relative to this config"
            unmatched.append(_Entry(f"{place}: {key}", str(item), {}, fault=fault))
        _require_within_limit(len(entries) + len(unmatched), place)
    if not entries:
        raise InputError("\n".join(str(entry.fault) for entry in unmatched) or f"{place}: tasks: it has none")
    return entries + unmatched


def _require_within_limit(count: int, place: str) -> None:
    if count > MAX_TASKS:
        raise InputError(
            f"{place}: tasks: one process runs at most {MAX_TASKS:,}; share them among several configs"
        )


def _matches(pattern: str, main: Path | None) -> list[Path]:
    """Links stay unresolved and wildcards skip hidden names, since a mounted ConfigMap has each file three
    times: as a link, under `..data`, and in a dated folder that the next update deletes."""
    folder = main.parent if main else Path()
    if not re.search(r"[*?[]", pattern):
        return [folder / pattern]
    found = (folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)))
    return [file for file in found if file != main and not os.path.isdir(file)]


def _entry_in(file: Path) -> _Entry:
    entry = _Entry(str(file), file.stem.encode(errors="replace").decode() or str(file), {}, file)
    if os.path.exists(file) and not os.path.isfile(file):
        return entry._replace(fault=f"{file}: not a file; for a folder's files, write FOLDER/*.yaml")
    try:
        keys = from_file(file)
    except InputError as error:
        return entry._replace(keys=_identity_in(file), fault=str(error))
    if not keys:
        return entry._replace(fault=f"{file}: it sets no key, as if it were half written")
    return entry._replace(keys={"name": entry.stand_in} | keys)


def _identity_in(file: Path) -> Tree:
    """`name` and `alert_labels`, each read by itself from a file that is not valid as a whole."""
    keys: Tree = {}
    with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as text:
        for block in _IDENTITY.findall(text.read(MAX_FILE_BYTES))[:2]:
            with suppress(ValueError):
                if isinstance(parsed := parse_yaml(block), dict):
                    keys |= parsed
    return keys


def _by_name(entries: list[_Entry]) -> dict[str, _Entry]:
    """Of those that share a name, one keeps it only if it alone is in the main file or in a file of that
    name. So a copy of a task's file does not stop the original, and never takes over its state."""
    namesakes = defaultdict(list)
    for entry in entries:
        namesakes[entry.name.casefold()].append(entry)
    named: dict[str, _Entry] = {}
    copies: list[_Entry] = []
    for group in namesakes.values():
        sound = [entry for entry in group if "name" in entry.keys] or group
        owners = [entry for entry in sound if not entry.file or entry.file.stem == entry.name]
        first = owners[0] if owners else sound[0]
        others = [entry for entry in group if entry is not first]
        keeps_it = len(sound) == 1 or len(owners) == 1
        named[first.name] = first if keeps_it else _clashing(first, others[0])
        copies += (_clashing(entry, first) for entry in others)
    for entry in copies:
        spare = (entry.name, entry.stand_in, entry.place)
        named[next(name for name in spare if name not in named)] = entry
    return named


def _clashing(entry: _Entry, other: _Entry) -> _Entry:
    how = "is also the name of" if entry.name == other.name else "differs only in case from the name of"
    return entry._replace(fault=entry.fault or f"{entry.place}: name: {entry.name!r} {how} {other.place}")


def _checked(entry: _Entry, defaults: Tree, process: ProcessConfig, overrides: Tree | None = None) -> Config:
    if entry.fault:
        raise InputError(entry.fault)
    for key in (*ProcessConfig.model_fields, TASKS):
        if key in entry.keys:
            raise InputError(f"{entry.place}: {key}: all tasks share it; set it at the main config's top")
    shared = {key: getattr(process, key) for key in process.model_fields_set}
    try:
        return Config.model_validate(merged(_with_defaults(defaults, entry.keys), overrides or {}) | shared)
    except ValidationError as error:
        place = entry.place if entry.file or entry.name == entry.stand_in else f"{entry.place} ({entry.name})"
        raise InputError(explained(place, error.errors())) from None


def _with_defaults(defaults: Tree, own: Tree) -> Tree:
    replaced = {key for setting, keys in _REPLACES.items() if own.get(setting) for key in keys}
    tree: Tree = _inherited({key: value for key, value in defaults.items() if key not in replaced}, own)
    default, labels = defaults.get("labels"), own.get("labels")
    if isinstance(default, dict) and isinstance(labels, list | tuple):
        tree["labels"] = [_inherited(default, source) for source in labels]
    elif isinstance(default, list | tuple) and isinstance(labels, dict) and labels and "topic" not in labels:
        tree["labels"] = [_inherited(source, labels) for source in default]
    return tree


def _inherited(default: Any, own: Any) -> Any:
    """Sections merge key by key. Anything else replaces the default, and so does an empty section."""
    if not (isinstance(default, dict) and isinstance(own, dict) and own):
        return own
    return default | {key: _inherited(default.get(key), value) for key, value in own.items()}


def _readable_labels(defaults: Tree, own: Tree) -> dict[str, str]:
    given = _inherited(defaults.get("alert_labels"), own.get("alert_labels", defaults.get("alert_labels")))
    labels: dict[str, str] = {}
    for name, value in given.items() if isinstance(given, dict) else ():
        with suppress(ValidationError):
            labels = _ALERT_LABELS.validate_python(labels | {name: value})
    return labels
