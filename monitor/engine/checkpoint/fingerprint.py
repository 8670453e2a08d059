"""The config fingerprint: the keys that stored rows and counts depend on, and which edits keep the state."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from monitor.config import TaskConfig
from monitor.config.base import IN_MILLISECONDS
from monitor.config.classes import canonical
from monitor.config.model import MAX_TOPICS, Join
from monitor.errors import InputError

Fingerprint = Mapping[str, Any]  # by dotted key, so that a message can name one

_KEYS = {
    *("name", "predictions", "positive", "negative", "classes", "multilabel", "unknown_classes"),
    *("aliases", "ignore_labels", "threshold", "segments", "sample", "join"),
}
_FIXED = ("name", "multilabel", "sample", "join")
_JOIN_TIMES = ("join.wait", "join.grace")
_GROWING = ("positive", "negative", "classes", "segments")
_NUMBERING = ("class_names", "topic_order")
_MAPS = ("where", "threshold", "aliases")  # their keys are the user's


class ConfigEdit(NamedTuple):
    """How a config follows on from the one that wrote the state."""

    config: TaskConfig  # with the state's class indexes, class names and order of topics
    segments: list[int | None]  # for each segment field, its place before, or None if it is new
    label_sources: list[int | None]  # the same for each label source
    new_classes: list[int]
    keys: list[str]  # those whose value changed
    join: Join  # as it was


def fingerprint_of(config: TaskConfig) -> dict[str, Any]:
    """What a checkpoint records of its config."""
    return _keys_of(config) | {"class_names": config.label_space.numbered, "topic_order": config.topic_order}


def accept_edit(config: TaskConfig, stored: Fingerprint) -> ConfigEdit:
    """Raises `InputError`, naming the keys, if the config would make the stored counts wrong.

    A key that the stored state does not know came with a later release, and stood at its default.
    """
    before, now = _keys_of(TaskConfig()) | dict(stored), _keys_of(config)
    edited = [key for key in now | before if key not in _NUMBERING and now.get(key) != before.get(key)]
    sources = _earlier_sources(before, now)
    refused = list(_refused(config, before, now, edited, sources))
    if refused:
        raise InputError(
            f"{', '.join(refused)} changed since the state was written, which changes what its counts mean; "
            "undo the edit, or rebuild from Kafka with --reset-state"
        )
    names = stored["class_names"]
    continued = config.continuing(names, stored["topic_order"])
    if len(continued.topic_order) > MAX_TOPICS:
        raise InputError(
            f"topic: one state may read at most {MAX_TOPICS} topics, counting those that were removed; "
            "undo the edit, or rebuild from Kafka with --reset-state"
        )
    fields = {field: place for place, field in enumerate(before["segments"])}
    new_classes = [
        index for index in continued.label_space.listed if continued.label_space.names[index] not in names
    ]
    join = config.join.model_copy(update={"wait": before["join.wait"], "grace": before["join.grace"]})
    return ConfigEdit(
        continued, [fields.get(field) for field in config.segments], sources, new_classes, edited, join
    )


def _refused(
    config: TaskConfig, before: Fingerprint, now: Fingerprint, edited: list[str], sources: list[int | None]
) -> Iterator[str]:
    if before["join.deltas_topic"]:  # the job has decoded and numbered its results under the old config
        yield from (key for key in edited if key != "unknown_classes")
        return
    yield from (key for key in edited if key.partition(".")[0] in _FIXED and key not in _JOIN_TIMES)
    for key in _GROWING:
        spelled = str if key == "segments" else canonical
        kept = set(map(spelled, now[key]))
        lost = [value for value in before[key] if spelled(value) not in kept]
        if lost:
            yield f"{key} (it no longer has {lost[0]!r})"
    if now["classes"] and not before["classes"]:
        yield "classes (the task was binary)"
    if set(now["predictions.topic"]).isdisjoint(before["predictions.topic"]):
        yield "predictions.topic (it has none of its old topics)"
    if all(earlier is None for earlier in sources):
        yield "labels.topic (it has none of its old topics)"
    for place, earlier in enumerate(sources):
        if earlier is not None:
            values = (before[f"{_source_key(earlier)}.value"], now[f"{_source_key(place)}.value"])
            if None not in values and len(set(map(config.label_space.index, values))) > 1:
                yield f"{config.label_key(place)}.value"


def _earlier_sources(before: Fingerprint, now: Fingerprint) -> list[int | None]:
    """Sources have no names, so each is taken to be the old one that shares a topic and is most like it."""
    old, new = _sources(before), _sources(now)
    pairs = sorted(
        (sum(value != was.get(key) for key, value in source.items() if key != "topic"), place, earlier)
        for place, source in enumerate(new)
        for earlier, was in enumerate(old)
        if not set(source["topic"]).isdisjoint(was["topic"])
    )
    found: list[int | None] = [None] * len(new)
    for _, place, earlier in pairs:
        if found[place] is None and earlier not in found:
            found[place] = earlier
    return found


def _sources(fingerprint: Fingerprint) -> list[dict[str, Any]]:
    sources: list[dict[str, Any]] = []
    while f"{_source_key(len(sources))}.topic" in fingerprint:
        prefix = f"{_source_key(len(sources))}."
        sources.append({k.removeprefix(prefix): v for k, v in fingerprint.items() if k.startswith(prefix)})
    return sources


def _source_key(place: int) -> str:
    return f"labels[{place}]" if place else "labels"


def _keys_of(config: TaskConfig) -> dict[str, Any]:
    tree = config.model_dump(
        mode="json", context=IN_MILLISECONDS, include=_KEYS, exclude={"predictions": {"max_silence"}}
    )
    for place, source in enumerate(config.label_sources):
        tree[_source_key(place)] = source.model_dump(mode="json", exclude={"max_silence", "role"})
        tree[_source_key(place)] |= {"role": source.role} if source.is_proxy else {}
    return _flattened(tree)


def _flattened(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict) and key not in _MAPS:
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
