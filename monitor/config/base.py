"""Value types that the config's sections share."""

from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SerializationInfo,
    StringConstraints,
)

from monitor.units import DAY, format_duration, parse_duration

MAX_DURATION = 3650 * DAY
IN_MILLISECONDS = "in milliseconds"  # as a dump's `context`, leaves durations as numbers
T = TypeVar("T")


class Section(BaseModel):
    """The docstring under a key is its description, in the config reference and in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )


def read_duration(value: Any) -> int:
    duration = parse_duration(str(value))
    if duration > MAX_DURATION:
        raise ValueError("a duration may be at most 3650d")
    return duration


def _dumped_duration(duration: int, dump: SerializationInfo) -> int | str:
    """With a unit, since a bare number is refused on loading."""
    return duration if dump.context == IN_MILLISECONDS else format_duration(duration)


def as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Duration = Annotated[int, BeforeValidator(read_duration), PlainSerializer(_dumped_duration)]
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256), BeforeValidator(as_text)
]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(as_list)]
Ratio = Annotated[float, Field(ge=0, le=1)]
