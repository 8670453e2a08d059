"""The `predictions` and `labels` sections, and how a field's path is spelled in them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, TypeAdapter, WrapValidator

from monitor.config.base import Duration, OneOrMore, Section, Text
from monitor.config.classes import LabelSpace

ITEM = "item:"
# Where `monitor send` puts a label's weight if the config names no field. A label without it weighs 1.
SENT_WEIGHT = "monitor_weight"
MAX_LABEL_SOURCES = 8
MAX_ID_PARTS = 8
_OR = " | "
Topic = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Topics = Annotated[OneOrMore[Topic], Field(min_length=1, max_length=16)]
DateOrder = Literal["day_first", "month_first"]


def alternatives(path: str) -> list[str]:
    """`a | b` is `a`, or `b` where a record has no `a`."""
    return [part.strip() for part in path.split(_OR)]


def names_item(path: str) -> bool:
    return any(part.startswith(ITEM) for part in alternatives(path))


def names_message(path: str) -> bool:
    return not all(part.startswith(ITEM) for part in alternatives(path))


_PATH: TypeAdapter[str] = TypeAdapter(Text)
_PATHS = TypeAdapter(tuple[Text, ...])


def _path_or_parts(given: Any, _: object) -> str | tuple[str, ...]:
    """A list of one is that path, so that the two compare equal in a stored config."""
    if not isinstance(given, list | tuple):
        return _PATH.validate_python(given)
    if not 1 <= len(given) <= MAX_ID_PARTS:
        raise ValueError(f"list from 1 to {MAX_ID_PARTS} paths")
    paths = _PATHS.validate_python(given)
    if len(set(paths)) < len(paths):
        raise ValueError("a path is listed twice")
    return paths[0] if len(paths) == 1 else paths


IdPath = str | tuple[str, ...]


def id_paths(path: IdPath) -> tuple[str, ...]:
    return (path,) if isinstance(path, str) else path


class EventFields(Section):
    id: Annotated[Text | tuple[Text, ...], WrapValidator(_path_or_parts)] = "id"
    """The path to the id, or to each of up to 8 parts."""
    time: Text = "timestamp"
    """The event's time."""
    weight: Text | None = None
    """The event's weight."""

    @property
    def id_paths(self) -> tuple[str, ...]:
        """One for each part of the id."""
        return id_paths(self.id)

    @property
    def numbered_path(self) -> str | None:
        """The part of the id that an item's position follows: the last, unless the item gives a part."""
        *leading, last = self.id_paths
        return last if names_message(last) and not any(map(names_item, leading)) else None

    def paths(self) -> list[tuple[str, str]]:
        """Each key that is set, with its path. `id` comes once for each of its parts."""
        others = self.model_dump(exclude_none=True, exclude={"id"})
        return [*(("id", path) for path in self.id_paths), *others.items()]


class PredictionFields(EventFields):
    prediction: Text = "prediction"
    """The predicted class."""
    score: Text = "score"
    """The model's score."""
    probabilities: Text | None = None
    """A probability for each class."""
    model: Text = "model"
    """The model's name."""
    version: Text = "version"
    """The model's version."""


class LabelFields(EventFields):
    label: Text = "label"
    """The true class."""


class StreamSection(Section):
    where: dict[Text, Annotated[OneOrMore[Text], Field(min_length=1)]] = Field(default_factory=dict)
    """Keep only events with these field values."""
    items: Text | None = None
    """The path to a message's list of events."""
    date_order: DateOrder | None = None
    """How to read `01/02/2025`."""
    max_silence: Annotated[Duration, Field(gt=0)] | None = None
    """Alert after this silence. Unless set, 26h for labels, and from 1h to 26h for predictions."""


class PredictionStream(StreamSection):
    topic: Topics = ("predictions",)
    """Topics to read."""
    fields: PredictionFields = PredictionFields()
    """The path to each value."""
    score_is: Literal["probability", "confidence"] = "probability"
    """Whether a binary score is for the positive or the predicted class."""


class LabelStream(StreamSection):
    topic: Topics = ("labels",)
    """Topics to read."""
    fields: LabelFields = LabelFields()
    """The path to each value."""
    value: Text | None = None
    """One class for every label, as with chargebacks."""
    role: Literal["truth", "proxy"] = "truth"
    """A proxy's labels only narrow the estimates."""

    @property
    def is_proxy(self) -> bool:
        return self.role == "proxy"


_SOURCES = TypeAdapter(tuple[LabelStream, ...])


def _one_or_several(given: Any, _: object) -> LabelStream | tuple[LabelStream, ...]:
    """The shape is chosen first, so that an error speaks only of the one that was written."""
    if not isinstance(given, list | tuple):
        return LabelStream.model_validate(given)
    if not 1 <= len(given) <= MAX_LABEL_SOURCES:
        raise ValueError(f"list from 1 to {MAX_LABEL_SOURCES} sources")
    sources = _SOURCES.validate_python(given)
    return sources[0] if len(sources) == 1 else sources


LabelSources = Annotated[LabelStream | tuple[LabelStream, ...], WrapValidator(_one_or_several)]


def check_items(name: str, stream: PredictionStream | LabelStream, segments: Sequence[str]) -> None:
    fields = stream.fields.paths()
    paths = [
        *((f"{name}.fields.{key}", path) for key, path in fields),
        *((f"{name}.where", path) for path in stream.where),
        *(("segments", path) for path in segments),
    ]
    for key, path in [*paths, (f"{name}.items", stream.items or "unset")]:
        if not all(alternatives(path)):
            raise ValueError(f"{key}: an alternative is empty")
    in_items = [key for key, path in paths if names_item(path)]
    if stream.items is None:
        if in_items:
            raise ValueError(f"{in_items[0]}: `{ITEM}` needs `{name}.items`, the path to the list")
    elif names_item(stream.items):
        raise ValueError(f"{name}.items: the list is in the message, so its path cannot start with `{ITEM}`")
    elif not in_items:
        raise ValueError(f"{name}.items: no field is read from the items; start a path with `{ITEM}`")
    elif names_message(dict(fields).get("probabilities", ITEM)):
        raise ValueError(f"{name}.fields.probabilities: each item has its own; start the path with `{ITEM}`")


def check_id_parts(name: str, labels: LabelStream, predictions: PredictionStream) -> None:
    ours, theirs = len(labels.fields.id_paths), len(predictions.fields.id_paths)
    if ours != theirs:
        raise ValueError(
            f"{name}.fields.id: it lists {ours} and `predictions.fields.id` lists {theirs}, so no id would "
            "match; give both equally many paths, in the same order (--id, --label-id)"
        )


def check_constant(name: str, labels: LabelStream, space: LabelSpace) -> None:
    if labels.value is None:
        return
    if space.index(labels.value) is None:
        raise ValueError(f"{name}.value: {labels.value!r} is not one of the task's classes")
    if labels.fields.label != LabelFields().label:
        raise ValueError(f"{name}.value: set either it or `{name}.fields.label`")
