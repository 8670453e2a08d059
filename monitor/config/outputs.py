"""The `tradeoff`, `page` and `web` sections."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from monitor.config.base import OneOrMore, Ratio, Section, Text
from monitor.config.secrets import Secret, WithFiles, http_url, refuse
from monitor.scores import EDGES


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
    fn: float = Field(gt=0)


class TradeoffSection(Section):
    beta: float = Field(default=1, ge=0.01, le=100)
    costs: Costs | None = None
    min_precision: Annotated[float, Field(gt=0, le=1)] = 0.9
    min_recall: Annotated[float, Field(gt=0, le=1)] = 0.9
    thresholds: OneOrMore[Annotated[Ratio, AfterValidator(_on_an_edge)]] = Field(default=(), max_length=10)


class PageSection(Section):
    show_ids: bool = False


class Web(WithFiles):
    public_url: Annotated[str, AfterValidator(http_url), AfterValidator(_link_prefix)] | None = None
    max_samples: int = Field(default=300_000, ge=1000)
    certificate_file: Path | None = None
    key_file: Path | None = None
    username: Text | None = None
    password: Secret | None = None
    password_file: Path | None = None
    token: Secret | None = None
    token_file: Path | None = None

    @model_validator(mode="after")
    def _keys_come_in_pairs(self) -> Self:
        if self.key_file and not self.certificate_file:
            refuse("certificate_file", "set it with `key_file`")
        if self.has("password") and not self.username:
            refuse("username", "set it with the password")
        return self
