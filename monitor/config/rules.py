"""The `alerts` and `accepted` sections."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import count
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator

from monitor.config.base import Duration, Ratio, Section, Text
from monitor.units import DAY, EPOCH, format_time

RuleMetric = Literal["precision", "recall", "f1", "flag_rate"]
EACH = "*"  # as a segment's value: every value of that field, each on its own
_UTC_IN_WORDS = re.compile(r"( \+0000)? UTC\.?$")


class Rule(Section):
    model_config = ConfigDict(populate_by_name=True)  # a dump spells `class` as `class_`

    metric: RuleMetric
    """What the rule tests."""
    below: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Fire under this value."""
    drop: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Fire this far under the baseline."""
    change: Annotated[float, Field(gt=1, le=1000)] | None = None
    """Fire when `flag_rate` moves by this factor."""
    baseline: Ratio | None = None
    """Replaces the learned baseline."""
    name: Text | None = None
    """The `rule` label."""
    severity: Text = "critical"
    """A routing label."""
    model: Text | None = None
    """Only this model."""
    version: Text | None = None
    """Only this version."""
    class_: Text | None = Field(default=None, alias="class")
    """Only this class."""
    segment: dict[Text, Text] = Field(default_factory=dict)
    """Only these values; `"*"` tests each separately."""
    min_window: Duration = 0
    """The shortest span tested: up to 3d, or 32d without learning."""
    false_page_interval: Duration = 30 * DAY
    """Allow one false alarm in this time, from 1d."""

    @cached_property
    def signature(self) -> str:
        """What the rule tests, under which its state is stored."""
        scope = (self.model, self.class_, sorted(self.segment.items()))
        rest = (self.change, self.version) if self.change or self.version else ()  # older state lacks these
        return json.dumps((self.metric, self.below, self.drop, self.baseline, self.min_window, *scope, *rest))

    @property
    def kind(self) -> str:
        return "change" if self.change else "below" if self.below else "drop"

    @property
    def learns(self) -> bool:
        return self.below is None and self.baseline is None

    @property
    def history_needed(self) -> int:
        """How much history the rule reads, to learn its baseline or to test."""
        return (28 if self.learns else 32) * DAY

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.metric == "flag_rate":
            if self.change is None or (self.below, self.drop) != (None, None):
                raise ValueError(
                    "`flag_rate` takes `change`, as in `change: 2`, and neither `below` nor `drop`"
                )
        elif self.change is not None:
            raise ValueError("`change` goes with `flag_rate`; set either `below` or `drop`")
        elif (self.below is None) == (self.drop is None):
            raise ValueError("set either `below` or `drop`")
        if self.baseline is not None and (self.below or self.baseline <= (self.drop or 0)):
            raise ValueError("`baseline` goes with a `drop` that is smaller than it, or with `change`")
        longest = 3 if self.learns else 32
        if self.min_window > longest * DAY:
            raise ValueError(f"`min_window` may be at most {longest}d for this kind of rule")
        if self.false_page_interval < DAY:
            raise ValueError("`false_page_interval` must be at least 1d")
        return self


DEFAULT_RULES = (
    Rule(metric="precision", drop=0.02),
    Rule(metric="recall", drop=0.02),
    Rule(metric="flag_rate", change=2, severity="warning"),
)


def read_instant(value: Any) -> int:
    """A time with no offset is UTC. It may be pasted from a notice or the page."""
    text = _UTC_IN_WORDS.sub("+00:00", str(value).strip().upper())
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{str(value)[:40]!r} is not a time such as 2026-03-01T12:00:00Z") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)


class Accepted(Section):
    """A time from which a changed level is normal."""

    since: Annotated[int, BeforeValidator(read_instant), PlainSerializer(format_time)]
    """In ISO 8601, by default UTC."""
    model: Text | None = None
    """Only this model."""
    version: Text | None = None
    """Only this version."""

    def covers(self, model: str, version: str) -> bool:
        return self.model in (None, model) and self.version in (None, version)


def named(rules: Sequence[Rule]) -> dict[str, Rule]:
    """A rule with no name is called `precision_drop`, say, and the next like it `precision_drop_2`."""
    taken = {rule.name for rule in rules}
    by_name: dict[str, Rule] = {}
    signatures: dict[str, int] = {}
    for index, rule in enumerate(rules):
        stem = f"{rule.metric}_{rule.kind}"
        spare = (f"{stem}_{n}" if n > 1 else stem for n in count(1))
        name = rule.name or next(name for name in spare if name not in taken and name not in by_name)
        if name in by_name:
            raise ValueError(f"alerts[{index}].name: {name!r} is used twice")
        if signatures.setdefault(rule.signature, index) != index:
            raise ValueError(f"alerts[{index}]: tests the same as alerts[{signatures[rule.signature]}]")
        by_name[name] = rule
    return by_name
