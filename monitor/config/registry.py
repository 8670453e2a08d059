"""The `schema_registry` section."""

from pathlib import Path
from typing import Annotated, ClassVar, Self
from uuid import UUID

from pydantic import AfterValidator, Field, SecretStr, model_validator

from monitor.config.base import Duration, OneOrMore, Text
from monitor.config.secrets import WithFiles, http_url
from monitor.units import SECOND

_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9._,-]+$")]


def _url(url: str) -> str:
    if "@" in url:
        raise ValueError("give credentials as `username` and `password`, not in the URL")
    if "?" in url or "#" in url:
        raise ValueError("expected a URL such as https://registry:8081")
    return http_url(url).rstrip("/")


def _urls(entries: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_url(url.strip()) for entry in entries for url in entry.split(","))


class SchemaRegistry(WithFiles):
    url: Annotated[OneOrMore[str], Field(min_length=1), AfterValidator(_urls)]
    username: Text | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    token: SecretStr | None = None
    token_file: Path | None = None
    logical_cluster: _Name | None = None
    identity_pool_id: _Name | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None
    key_password_file: Path | None = None
    timeout: Annotated[Duration, Field(gt=0)] = 10 * SECOND
    validate_json: bool = True  # without effect; released configs may set it
    context: _Name | None = None
    schema_id_headers: bool = True
    skip_ids: OneOrMore[Annotated[int, Field(ge=0)] | UUID] = Field(
        default=(), description="schema ids whose records are rejected without asking the registry"
    )

    # PEM comes only from files here.
    ca: ClassVar[None] = None
    cert: ClassVar[None] = None
    key: ClassVar[None] = None

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        if bool(self.username) != bool(self.password or self.password_file):
            raise ValueError("`username` goes with `password` or `password_file`")
        if self.username and (self.token or self.token_file):
            raise ValueError("set either `username` and a password, or a token")
        if (self.key_file or self.key_password or self.key_password_file) and not self.cert_file:
            raise ValueError("a client key goes with `cert_file`")
        if (self.ca_file or self.cert_file) and not all(url.startswith("https:") for url in self.url):
            raise ValueError("`ca_file` and `cert_file` need an https URL")
        return self
