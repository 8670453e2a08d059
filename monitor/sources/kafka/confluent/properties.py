"""The `kafka` section, as librdkafka's properties."""

import ssl
import time
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaException

from monitor.config import secrets
from monitor.config.kafka import Kafka, OAuthBearer, Ssl
from monitor.errors import InputError
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.security import Tokens, password, tls_context
from monitor.units import MINUTE, SECOND

TOKEN_LEASE = 1 * SECOND  # for which the library may keep a token without asking again
UNSTATED_TOKEN_LIFE = 1 * MINUTE
# It would write to stderr many times a second through an outage, which the reader reports itself.
_QUIET = {"log_level": 0}
_DEFAULTS = {
    "client.id": "classifier-monitor",
    "reconnect.backoff.max.ms": 1000,
    "enable.metrics.push": False,
    # Read-ahead stops at either limit, and one fetch may overshoot it. A record takes 400 more bytes there.
    "queued.min.messages": 10_000,
    "queued.max.messages.kbytes": 8 << 10,
    "fetch.max.bytes": 1 << 20,
    "fetch.queue.backoff.ms": 5,
    # A trickle comes in a few fetches a second.
    "fetch.min.bytes": 1 << 16,
    "fetch.wait.max.ms": 150,
}
_EXACT = {
    "group.id": "classifier-monitor",  # required, though never joined
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "check.crcs": True,
    "enable.partition.eof": True,
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "allow.auto.create.topics": False,
}
# Beyond those that the config refuses for every library. Each also stands for the names below it.
_RESERVED = {
    "enable.partition.eof": "positions would not pass transaction markers",
    "topic.auto": "offsets are kept in the checkpoint",
    "topic.enable.auto": "offsets are kept in the checkpoint",
    "group": "the service reads every partition, and joins no group",
    "enable.ssl": "use kafka.ssl",
    "enable.sasl": "use kafka.sasl",
    "debug": "the library's log may hold secrets",
    "log": "the library's log may hold secrets",
    "logger": "the library's log may hold secrets",
    "plugin": "a plugin could change records",
    "test": "it would replace the cluster",
}


def properties(settings: Kafka) -> dict[str, Any]:
    """Reads every secret, and touches no network. A fault is an `InputError` that names its key."""
    given = {
        "bootstrap.servers": ",".join(settings.bootstrap_servers),
        "security.protocol": settings.protocol,
    }
    return _QUIET | _DEFAULTS | _options(settings) | _EXACT | given | _security(settings)


def _options(settings: Kafka) -> dict[str, Any]:
    options = {name: text.get_secret_value() for name, text in settings.options.items()}
    for name in options:
        for reserved, why in _RESERVED.items():
            if f"{name}.".startswith(f"{reserved}."):
                raise InputError(f"kafka.options.{name}: cannot be set: {why}")
    fault = _fault(options) if options else None
    if fault:
        # The library's message may quote a value, so the culprit is found by leaving each out.
        others = {name: {key: options[key] for key in options if key != name} for name in options}
        name = next((name for name in options if _fault(others[name]) != fault), next(iter(options)))
        if "No such configuration property" in fault:
            raise InputError(f"kafka.options.{name}: unknown option for confluent; use librdkafka's names")
        rule = fault.partition("`")[2]  # how two properties must relate, which quotes neither
        cause = f"`{rule}" if rule and options[name] not in rule else "librdkafka does not take this value"
        raise InputError(f"kafka.options.{name}: {cause}")
    return options


def _fault(options: dict[str, str]) -> str | None:
    """Only a client can check properties. This one is told of no broker."""
    try:
        Consumer(_QUIET | _DEFAULTS | options | _EXACT).close()
    except KafkaException as error:
        return str(error.args[0].str())
    except (TypeError, ValueError) as error:
        return str(error)
    return None


def _security(settings: Kafka) -> dict[str, Any]:
    security = _tls(settings.ssl) if settings.uses_tls else {}
    if sasl := settings.sasl:
        security["sasl.mechanism"] = sasl.mechanism
        if sasl.mechanism == "OAUTHBEARER":
            security["oauth_cb"] = TokenCallback(sasl.oauthbearer)
        else:
            security["sasl.username"] = sasl.username
            security["sasl.password"] = password(sasl)
    return security


def _tls(settings: Ssl) -> dict[str, Any]:
    tls_context(settings)  # names the key at fault, which the library would not
    tls = {"ssl.endpoint.identification.algorithm": "https" if settings.check_hostname else "none"}
    for key, name in [
        ("ca", "ssl.ca.pem"),
        ("certificate", "ssl.certificate.pem"),
        ("key", "ssl.key.pem"),
        ("key_password", "ssl.key.password"),
    ]:
        if settings.has(key):
            tls[name] = secrets.read(settings, "kafka.ssl", key)
    if settings.has("certificate"):
        tls.setdefault("ssl.key.pem", tls["ssl.certificate.pem"])
    if not settings.has("ca"):
        # The library brings an OpenSSL of its own, which may look elsewhere.
        system = ssl.get_default_verify_paths()
        tls["ssl.ca.location"] = system.cafile or system.capath or "probe"
    return tls


class TokenCallback:
    """The library asks when a token lapses, not when it authenticates, so each is lent only briefly."""

    def __init__(self, settings: OAuthBearer) -> None:
        self._tokens = Tokens(settings, UNSTATED_TOKEN_LIFE, early=2 * TOKEN_LEASE)
        self._extensions = settings.extensions
        self._token = ""

    def renew(self) -> None:
        self._token = self._tokens.current()

    def __call__(self, _: str | None) -> tuple[str, float, str, dict[str, str]]:
        # This is the library's thread. Once a broker refuses the old token, reconnecting shows the fault.
        with suppress(Unavailable, InputError):
            self.renew()
        return self._token, time.time() + TOKEN_LEASE / SECOND, "", self._extensions
