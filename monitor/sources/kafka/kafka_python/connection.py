"""Connecting kafka-python's clients by the `kafka` section, and translating their errors."""

import difflib
import logging
import ssl
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any, Literal

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector
from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from monitor.config.kafka import Kafka, OAuthBearer
from monitor.errors import InputError, MonitorError
from monitor.sources.kafka.client import Refused, Unavailable
from monitor.sources.kafka.security import (
    Tokens,
    certificate_refused,
    credentials_refused,
    not_connected,
    password,
    tls_context,
)

BOOTSTRAP_TIMEOUT_MS = 5000
_FATAL = (
    errors.AuthorizationError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidTopicError,
    errors.UnsupportedVersionError,
)
_Size = Annotated[int, Field(gt=0, lt=1 << 31)]
_OPTIONS: dict[str, Any] = {
    "bootstrap.timeout.ms": PositiveInt,
    "client.dns.lookup": Literal["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"],
    "client.id": str,
    "client.rack": str,
    "connections.max.idle.ms": PositiveInt,
    "enable.incremental.fetch.sessions": bool,
    "fetch.max.bytes": _Size,
    "fetch.max.wait.ms": Annotated[int, Field(ge=0, le=1000)],  # more would hold up the probes
    "fetch.min.bytes": _Size,
    "max.in.flight.requests.per.connection": PositiveInt,
    "max.partition.fetch.bytes": _Size,
    "metadata.max.age.ms": PositiveInt,
    "proxy.url": Annotated[str, Field(pattern="^(socks5h?|http)://")],
    "receive.message.max.bytes": _Size,
    "reconnect.backoff.max.ms": NonNegativeInt,
    "reconnect.backoff.ms": NonNegativeInt,
    "request.timeout.ms": Annotated[int, Field(gt=1000, lt=1 << 31)],
    "retry.backoff.ms": NonNegativeInt,
}


def arguments(settings: Kafka) -> dict[str, Any]:
    """Reads every secret, and touches no network. A fault is an `InputError` that names its key."""
    given = {"bootstrap_servers": list(settings.bootstrap_servers), "security_protocol": settings.protocol}
    return given | _options(settings) | _security(settings)


def _options(settings: Kafka) -> dict[str, Any]:
    options = {}
    for name, text in settings.options.items():
        if name not in _OPTIONS:
            close = difflib.get_close_matches(name, _OPTIONS, n=1, cutoff=0.8)
            hint = f"did you mean `{close[0]}`?" if close else f"it takes {', '.join(_OPTIONS)}"
            raise InputError(f"kafka.options.{name}: unknown option for kafka-python; {hint}")
        try:
            value = TypeAdapter(_OPTIONS[name]).validate_python(text.get_secret_value())
        except ValidationError as error:
            raise InputError(f"kafka.options.{name}: {error.errors()[0]['msg']}") from None
        options[name.replace(".", "_")] = value
    if options.get("request_timeout_ms", 30_000) >= options.get("connections_max_idle_ms", 540_000):
        raise InputError("kafka.options.connections.max.idle.ms: it must be above request.timeout.ms")
    return options


def _security(settings: Kafka) -> dict[str, Any]:
    security: dict[str, Any] = {}
    if settings.uses_tls:
        security["ssl_context"] = tls_context(settings.ssl)
    if sasl := settings.sasl:
        security["sasl_mechanism"] = sasl.mechanism
        if sasl.mechanism == "OAUTHBEARER":
            security["sasl_oauth_token_provider"] = _TokenProvider(sasl.oauthbearer)
        else:
            security["sasl_plain_username"] = sasl.username
            security["sasl_plain_password"] = password(sasl)
    return security


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: OAuthBearer) -> None:
        self.tokens = Tokens(settings)
        self._extensions = settings.extensions

    def token(self) -> str:
        try:
            return self.tokens.current()
        except (Unavailable, InputError) as error:
            # This is the library's thread, which expects its own errors.
            raise errors.KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except _FATAL as error:
        raise MonitorError(f"cannot use Kafka: {error}") from error
    except errors.SaslAuthenticationFailedError:
        raise Refused("a broker refused the credentials; check kafka.sasl") from None
    except errors.KafkaError as error:
        # From a broker that the bootstrap server named.
        if isinstance(error.__context__, ssl.SSLCertVerificationError):
            raise certificate_refused(error.__context__.verify_message) from error
        raise Unavailable(str(error)) from error


def connect(kind: Any, settings: Kafka, **defaults: Any) -> Any:
    """A connected consumer, producer or admin client, with secrets as they are now."""
    _quieten_library()
    given = {
        "client_id": "classifier-monitor",
        "bootstrap_timeout_ms": BOOTSTRAP_TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1000,
        **defaults,
        **{name: value for name, value in arguments(settings).items() if name in kind.DEFAULT_CONFIG},
    }
    if provider := given.get("sasl_oauth_token_provider"):
        provider.tokens.current()  # on the library's thread, a failure would end as a timeout
    failures: deque[Exception] = deque(maxlen=20)
    with translated_errors(), ExitStack() as on_failure:

        def network(**config: Any) -> Any:
            selector = NetworkSelector(**config)
            client = KafkaNetClient(selector, _Manager(selector, failures, **config))
            # The option of this name is not passed down to where it matters.
            client.cluster.config["allow_auto_create_topics"] = False
            # A constructor that fails leaves its I/O thread running.
            on_failure.callback(client.close)
            return client

        try:
            connected = kind(kafka_client=network, **given)
        except errors.KafkaError as error:
            # The bootstrap may time out before it comes back to the broker that refused.
            attempts = [*failures, error]
            if settings.sasl and any(
                isinstance(one, errors.SaslAuthenticationFailedError) for one in attempts
            ):
                raise credentials_refused(settings.sasl) from None
            if isinstance(error, _FATAL):
                raise
            raise not_connected(settings, error, [str(one) for one in attempts[:-1]]) from None
        on_failure.pop_all()
    return connected


def _quieten_library() -> None:
    """It logs many errors a second through an outage, which the reader reports at a bounded rate."""
    library = logging.getLogger("kafka")
    if library.level == logging.NOTSET and not library.isEnabledFor(logging.DEBUG):
        library.setLevel(logging.CRITICAL)
    # Its debug lines hold whole requests, passwords included.
    library.setLevel(max(library.getEffectiveLevel(), logging.INFO))


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    """Mends how kafka-python opens connections, through its private parts."""

    def __init__(self, net: Any, failures: deque[Exception], **config: Any) -> None:
        super().__init__(net, **config)
        self._failures = failures  # why connections failed, which the library only logs

    async def _connect(self, node: Any, conn: Any, *, timeout_at: float, **options: Any) -> None:
        authenticate = conn._sasl_authenticate

        async def authenticate_once(timeout_at: float | None = None) -> None:
            try:
                await authenticate(timeout_at)
            except errors.SaslAuthenticationFailedError as error:
                # Left alone, the library tries the same password until it reports a timeout.
                if self.cluster.is_bootstrap(node.node_id):
                    refusals.append(error)
                raise

        def give_up() -> None:
            if not conn.init_future.is_done:
                conn.close(errors.KafkaConnectionError("timed out while connecting"))

        refusals: list[Exception] = []
        conn._sasl_authenticate = authenticate_once
        conn.init_future.add_errback(self._failures.append)
        self._net.call_at(timeout_at, give_up)  # its TLS handshake would wait for ever
        await super()._connect(node, conn, timeout_at=timeout_at, **options)
        if refusals:
            self._auth_failures[node.node_id] = refusals[0]

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        receive = transport._sock_recv

        def receive_last_words() -> tuple[bytes, Exception | None]:
            # A broker hangs up as it refuses a password, and the library drops what came with the hang-up.
            data, error = receive()
            return data, None if data else error

        if self.config["sasl_mechanism"]:
            transport._sock_recv = receive_last_words
        return transport
