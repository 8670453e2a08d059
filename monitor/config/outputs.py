"""The `alert_labels`, `tradeoff`, `page` and `web` sections."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from monitor.config.base import OneOrMore, Ratio, Section, Text
from monitor.config.secrets import Secret, SecretFile, WithFiles, http_url, refuse
from monitor.scores import EDGES

MAX_ALERT_LABELS = 16
# Those of our metrics, and those that Prometheus adds to a sample or an alert.
TAKEN_LABELS = frozenset({
    "actual", "alertname", "alertstate", "average", "cause", "class", "client", "code", "description",
    "field", "flagged", "goal", "incident", "instance", "job", "kind", "label", "le", "leading_segment",
    "metric", "model", "outcome", "partition", "predicted", "quantile", "reason", "release", "rule",
    "segment", "severity", "source", "state", "stream", "task", "threshold", "topic", "url", "value",
    "version", "window",
})  # fmt: skip


def _label_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError("a label's name is a letter, then up to 63 letters, digits or `_`")
    if name in TAKEN_LABELS or name.startswith("segment_"):
        raise ValueError(f"metrics or alerts already have this label; choose another, such as `team_{name}`")
    return name


AlertLabels = Annotated[
    dict[Annotated[str, AfterValidator(_label_name)], Text], Field(max_length=MAX_ALERT_LABELS)
]


def _on_an_edge(threshold: float) -> float:
    if threshold not in EDGES:
        nearest = min(EDGES.tolist(), key=lambda edge: abs(edge - threshold))
        raise ValueError(
            f"scores are not counted apart at {threshold}; the nearest exact threshold is {nearest}"
        )
    return threshold


def _link_prefix(url: str) -> str:
    """No character that is left needs escaping in HTML or in a chat message."""
    if "?" in url or "#" in url:
        raise ValueError("expected a URL with no query (?) or fragment (#), since links are added to its end")
    if odd := re.search(r"[^A-Za-z0-9._~:/%+,=\[\]-]", url):
        raise ValueError(f"write {odd[0]} as %{ord(odd[0]):02X}")
    return url.rstrip("/")


class Costs(Section):
    fp: float = Field(gt=0)
    """A false positive's cost."""
    fn: float = Field(gt=0)
    """A false negative's cost."""


class TradeoffSection(Section):
    beta: float = Field(default=1, ge=0.01, le=100)
    """The F-beta that threshold advice maximises."""
    costs: Costs | None = None
    """Asks for the threshold of least cost."""
    min_precision: Annotated[float, Field(gt=0, le=1)] = 0.9
    """Advise the best recall at this precision."""
    min_recall: Annotated[float, Field(gt=0, le=1)] = 0.9
    """Advise the best precision at this recall."""
    thresholds: OneOrMore[Annotated[Ratio, AfterValidator(_on_an_edge)]] = Field(default=(), max_length=10)
    """Thresholds to export metrics for."""


class PageSection(Section):
    show_ids: bool = False
    """Store and show the ids of mistakes."""


class Web(WithFiles):
    public_url: Annotated[str, AfterValidator(http_url), AfterValidator(_link_prefix)] | None = None
    """The page's address, without credentials, query or fragment. Alerts link to it."""
    max_samples: int = Field(default=300_000, ge=1000)
    """The most samples in a scrape."""
    certificate_file: Path | None = None
    """Turns on TLS."""
    key_file: Path | None = None
    """Its unencrypted key."""
    username: Text | None = None
    """For basic authentication."""
    password: Secret | None = None
    """That user's password."""
    password_file: SecretFile = None
    token: Secret | None = None
    """A bearer token."""
    token_file: SecretFile = None

    @model_validator(mode="after")
    def _keys_come_in_pairs(self) -> Self:
        if self.key_file and not self.certificate_file:
            refuse("certificate_file", "set it with `key_file`")
        if self.has("password") and not self.username:
            refuse("username", "set it with the password")
        return self
