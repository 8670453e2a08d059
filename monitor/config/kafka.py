"""The `kafka` and `schema_registry` sections."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from monitor.addresses import parse_address
from monitor.config.base import Duration, OneOrMore, Section, Text
from monitor.config.secrets import Secret, WithFiles, http_url, refuse
from monitor.units import SECOND


def upper(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _extensions(pairs: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch("[A-Za-z]+", name) and name != "auth" for name in pairs):
        raise ValueError("a name has only letters, and is not `auth`")
    return pairs


class Ssl(WithFiles):
    ca: Secret | None = None
    ca_file: Path | None = None
    certificate: Secret | None = None
    certificate_file: Path | None = None
    key: Secret | None = None
    key_file: Path | None = None
    key_password: Secret | None = None
    key_password_file: Path | None = None
    check_hostname: bool = True

    @model_validator(mode="after")
    def _a_key_has_a_certificate(self) -> Self:
        if (self.has("key") or self.has("key_password")) and not self.has("certificate"):
            refuse("certificate_file", "set it with the client's key")
        return self


class OAuthBearer(WithFiles):
    token_endpoint_url: Annotated[str, AfterValidator(http_url)] | None = None
    client_id: Text | None = None
    client_secret: Secret | None = None
    client_secret_file: Path | None = None
    scope: str | None = None
    header_urlencode: bool = False
    ca: Secret | None = None
    ca_file: Path | None = None
    token: Secret | None = None
    token_file: Path | None = None
    extensions: Annotated[dict[str, Text], AfterValidator(_extensions)] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_way_to_a_token(self) -> Self:
        if not self.token_endpoint_url:
            for key in ("client_id", "client_secret", "scope", "ca"):
                if self.has(key):
                    refuse("token_endpoint_url", f"set it with `{key}`")
        elif self.has("token"):
            refuse("token_endpoint_url", "set either this or `token` or `token_file`")
        elif not self.client_id:
            refuse("client_id", "set it with `token_endpoint_url`")
        return self


class Sasl(WithFiles):
    mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"], BeforeValidator(upper)
    ]
    username: Text | None = None
    password: Secret | None = None
    password_file: Path | None = None
    oauthbearer: OAuthBearer = OAuthBearer()

    @model_validator(mode="after")
    def _keys_fit_the_mechanism(self) -> Self:
        if self.mechanism == "OAUTHBEARER":
            for key in ("username", "password"):
                if self.has(key):
                    refuse(key, "OAUTHBEARER does not use it; see `oauthbearer`")
        elif self.oauthbearer != OAuthBearer():
            refuse("oauthbearer", f"{self.mechanism} does not use it")
        elif not self.username:
            refuse("username", f"{self.mechanism} needs it")
        return self


# The `kafka.options` that no client library may be given. Each library also refuses some of its own.
_RESERVED = {
    "isolation.level": "counts are exact only over committed records",
    "enable.auto.commit": "offsets are kept in the checkpoint",
    "auto.commit.enable": "offsets are kept in the checkpoint",
    "auto.commit.interval.ms": "offsets are kept in the checkpoint",
    "enable.auto.offset.store": "offsets are kept in the checkpoint",
    "auto.offset.reset": "a silent jump would hide lost records",
    "check.crcs": "a corrupt record would be counted",
    "allow.auto.create.topics": "a mistyped topic would be created",
    "group.instance.id": "the service reads every partition, and joins no group",
    "partition.assignment.strategy": "the service reads every partition, and joins no group",
    "key.deserializer": "the service decodes records itself",
    "value.deserializer": "the service decodes records itself",
    "group.id": "use kafka.group_id",
    "bootstrap.servers": "use kafka.bootstrap_servers",
    "metadata.broker.list": "use kafka.bootstrap_servers",
    "security.protocol": "use kafka.security_protocol",
}
KAFKA_PORT = 9092
SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]


def _dotted(options: dict[str, SecretStr]) -> dict[str, SecretStr]:
    """The environment cannot spell dots, and comes last, so it wins."""
    dotted = {name.lower().replace("_", "."): value for name, value in options.items()}
    for name in dotted:
        if name in _RESERVED:
            refuse(name, f"cannot be set: {_RESERVED[name]}")
        section = name.partition(".")[0]
        if section in ("ssl", "sasl"):
            refuse(name, f"cannot be set: use kafka.{section}")
    return dotted


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


# Any value may be a secret, such as a proxy's URL.
Options = Annotated[dict[str, Annotated[SecretStr, BeforeValidator(_text)]], AfterValidator(_dotted)]


def _servers(entries: tuple[str, ...]) -> tuple[str, ...]:
    servers = [server.strip() for entry in entries for server in entry.split(",") if server.strip()]
    if not servers:
        raise ValueError("name at least one broker, as HOST:PORT")
    return tuple(str(parse_address(server, default_port=KAFKA_PORT)) for server in servers)


class SkipSection(Section):
    """Permission to pass over records that the broker cannot serve, from exactly this offset."""

    topic: Text
    partition: int = Field(ge=0)
    offset: int = Field(ge=0)


class Kafka(Section):
    bootstrap_servers: Annotated[OneOrMore[str], AfterValidator(_servers)] = ("localhost:9092",)
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    group_id: Text | None = Field(default=None, description="where offsets are committed, for lag tools only")
    security_protocol: Annotated[SecurityProtocol, BeforeValidator(upper)] | None = None
    ssl: Ssl = Ssl()
    sasl: Sasl | None = None
    options: Options = Field(default_factory=dict)
    skip: OneOrMore[SkipSection] = Field(default=(), description="stalled offsets that may be passed over")

    @property
    def protocol(self) -> SecurityProtocol:
        """Credentials travel unencrypted only where the config says so."""
        if self.security_protocol:
            return self.security_protocol
        if self.sasl:
            return "SASL_SSL"
        return "PLAINTEXT" if self.ssl == Ssl() else "SSL"

    @property
    def uses_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @model_validator(mode="after")
    def _sections_fit_the_protocol(self) -> Self:
        if self.ssl != Ssl() and not self.uses_tls:
            refuse("security_protocol", f"{self.protocol} does not use `ssl`, which is set")
        if self.sasl and not self.protocol.startswith("SASL"):
            refuse("security_protocol", f"{self.protocol} does not use `sasl`, which is set")
        if not self.sasl and self.protocol.startswith("SASL"):
            refuse("sasl.mechanism", f"{self.protocol} needs it")
        return self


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
