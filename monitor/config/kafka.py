"""The `kafka` and `schema_registry` sections."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from monitor.addresses import parse_address
from monitor.config.base import Duration, OneOrMore, Section, Text, as_text
from monitor.config.secrets import Secret, SecretFile, WithFiles, http_url, refuse
from monitor.units import SECOND


def upper(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _extensions(pairs: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch("[A-Za-z]+", name) and name != "auth" for name in pairs):
        raise ValueError("a name has only letters, and is not `auth`")
    return pairs


class Ssl(WithFiles):
    ca: Secret | None = None
    """Authorities to trust, in PEM."""
    ca_file: SecretFile = None
    certificate: Secret | None = None
    """The client's chain."""
    certificate_file: SecretFile = None
    key: Secret | None = None
    """The client's key."""
    key_file: SecretFile = None
    key_password: Secret | None = None
    """Decrypts that key."""
    key_password_file: SecretFile = None
    check_hostname: bool = True
    """Verify the broker's name."""

    @model_validator(mode="after")
    def _a_key_has_a_certificate(self) -> Self:
        if (self.has("key") or self.has("key_password")) and not self.has("certificate"):
            refuse("certificate_file", "set it with the client's key")
        return self


class OAuthBearer(WithFiles):
    token_endpoint_url: Annotated[str, AfterValidator(http_url)] | None = None
    """Where to request tokens."""
    client_id: Text | None = None
    """The OAuth client."""
    client_secret: Secret | None = None
    """Its secret."""
    client_secret_file: SecretFile = None
    scope: str | None = None
    """The scope to request."""
    header_urlencode: bool = False
    """URL-encode the id and secret."""
    ca: Secret | None = None
    """The endpoint's authorities."""
    ca_file: SecretFile = None
    token: Secret | None = None
    """A token, in place of the endpoint."""
    token_file: SecretFile = None
    extensions: Annotated[dict[str, Text], AfterValidator(_extensions)] = Field(default_factory=dict)
    """SASL extensions."""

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
    """Turns on SASL."""
    username: Text | None = None
    """For PLAIN and SCRAM."""
    password: Secret | None = None
    """That user's password."""
    password_file: SecretFile = None
    oauthbearer: OAuthBearer = OAuthBearer()
    """For OAUTHBEARER."""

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
    """A variable spells dots as underscores. It comes after the file's key, so it replaces that."""
    dotted = {name.lower().replace("_", "."): value for name, value in options.items()}
    for name in dotted:
        if name in _RESERVED:
            refuse(name, f"cannot be set: {_RESERVED[name]}")
        section = name.partition(".")[0]
        if section in ("ssl", "sasl"):
            refuse(name, f"cannot be set: use kafka.{section}")
    return dotted


# Any value may be a secret, such as a proxy's URL.
Options = Annotated[dict[str, Annotated[SecretStr, BeforeValidator(as_text)]], AfterValidator(_dotted)]


def _servers(entries: tuple[str, ...]) -> tuple[str, ...]:
    servers = [server.strip() for entry in entries for server in entry.split(",") if server.strip()]
    if not servers:
        raise ValueError("name at least one broker, as HOST:PORT")
    return tuple(str(parse_address(server, default_port=KAFKA_PORT)) for server in servers)


class SkipSection(Section):
    topic: Text
    """Its topic."""
    partition: int = Field(ge=0)
    """Its partition."""
    offset: int = Field(ge=0)
    """The exact offset at which reading is stuck."""


class Kafka(Section):
    bootstrap_servers: Annotated[OneOrMore[str], AfterValidator(_servers)] = ("localhost:9092",)
    """The brokers."""
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    """`confluent` needs the `fast` extra."""
    group_id: Text | None = None
    """For lag tools only. Unless set, `classifier-monitor-NAME`."""
    security_protocol: Annotated[SecurityProtocol, BeforeValidator(upper)] | None = None
    """Unless set, TLS with `ssl` or `sasl`."""
    ssl: Ssl = Ssl()
    """TLS to the brokers."""
    sasl: Sasl | None = None
    """Authentication to the brokers."""
    options: Options = Field(default_factory=dict)
    """The client library's options."""
    skip: OneOrMore[SkipSection] = ()
    """A list of places where unreadable records may be passed over."""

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
    """URLs, tried in turn."""
    username: Text | None = None
    """For basic authentication."""
    password: SecretStr | None = None
    """That user's password."""
    password_file: SecretFile = None
    token: SecretStr | None = None
    """A bearer token."""
    token_file: SecretFile = None
    logical_cluster: _Name | None = None
    """For Confluent Cloud."""
    identity_pool_id: _Name | None = None
    """For Confluent Cloud."""
    ca_file: Path | None = None
    """Authorities to trust."""
    cert_file: Path | None = None
    """The client's chain."""
    key_file: Path | None = None
    """The client's key."""
    key_password: SecretStr | None = None
    """Decrypts that key."""
    key_password_file: SecretFile = None
    timeout: Annotated[Duration, Field(gt=0)] = 10 * SECOND
    """The longest silence in a request."""
    context: _Name | None = None
    """The schemas' context."""
    schema_id_headers: bool = True
    """Seek schema ids in headers."""
    skip_ids: OneOrMore[Annotated[int, Field(ge=0)] | UUID] = ()
    """Schemas whose records are rejected."""

    # Not keys: PEM comes only from files here, but `secrets.read` looks for both forms.
    ca: ClassVar[None] = None
    cert: ClassVar[None] = None
    key: ClassVar[None] = None

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        if bool(self.username) != self.has("password"):
            raise ValueError("`username` goes with `password` or `password_file`")
        if self.username and self.has("token"):
            raise ValueError("set either `username` and a password, or a token")
        if (self.key_file or self.has("key_password")) and not self.cert_file:
            raise ValueError("a client key goes with `cert_file`")
        if (self.ca_file or self.cert_file) and not all(url.startswith("https:") for url in self.url):
            raise ValueError("`ca_file` and `cert_file` need an https URL")
        return self
