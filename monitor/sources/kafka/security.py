"""What both libraries need to get into a secured cluster, and what to tell a user whom it keeps out.

Secrets, certificates and tokens are read afresh. No error quotes a value, or a path that may be one.
"""

import json
import re
import ssl
from collections.abc import Callable, Sequence
from urllib.parse import quote_plus

from monitor.config.kafka import Kafka, OAuthBearer, Sasl, Ssl
from monitor.config.secrets import MAX_FILE_BYTES, key_in_use, read
from monitor.errors import InputError
from monitor.http_client import NoAnswer, UntrustedServer, basic_authorization, request
from monitor.sources.kafka.client import Refused, Unavailable
from monitor.sources.tls import client_context
from monitor.units import SECOND, wall_clock

TOKEN_TIMEOUT = 5 * SECOND
RENEW_AT = 0.75  # of a token's life; clients authenticate again from 0.8
_OAUTH = "kafka.sasl.oauthbearer"
_TOKEN = re.compile(r"[!-~]+")
# How OpenSSL, kafka-python and librdkafka word the answers that only other settings can change.
_CLIENT_CERTIFICATE = re.compile(
    r"alert (bad certificate|certificate \w+|unknown ca|unsupported certificate)"
)
_WRONG_MECHANISM = re.compile(r"UnsupportedSaslMechanism|Unsupported SASL mechanism")
_NO_SASL = re.compile(r"IllegalSaslState|not valid in current SASL state")


def password(sasl: Sasl) -> str:
    return read(sasl, "kafka.sasl", "password")


def tls_context(settings: Ssl) -> ssl.SSLContext:
    context = client_context(settings, "kafka.ssl")
    context.check_hostname = settings.check_hostname
    return context


class Tokens:
    """OAuth bearer tokens: given, read from a file, or got by the client-credentials grant.

    Files are read when it is made and for each new token, and a bad one raises `InputError`. A granted
    token is renewed `early` before `RENEW_AT` of its life, which is `unstated_life` if it comes with none.
    """

    def __init__(
        self,
        settings: OAuthBearer,
        unstated_life: int = 0,
        early: int = 0,
        clock: Callable[[], int] = wall_clock,
    ) -> None:
        self._settings = settings
        self._unstated_life = unstated_life
        self._early = early
        self._clock = clock
        self._token = ""
        self._renew_at = 0.0
        if settings.token_endpoint_url:
            self._authorization()
            client_context(settings, _OAUTH)
        elif settings.has("token"):
            self.current()
        else:
            raise InputError(f"{_OAUTH}: set `token_endpoint_url`, `token_file` or `token`")

    def current(self) -> str:
        """Raises `Refused` if the endpoint refuses the client, and `Unavailable` if it fails."""
        url = self._settings.token_endpoint_url
        if not url:
            token = read(self._settings, _OAUTH, "token").strip()
            if not _TOKEN.fullmatch(token):
                key = key_in_use(self._settings, _OAUTH, "token")
                raise InputError(f"{key}: expected one token and nothing else")
            return token
        now = self._clock()
        if now >= self._renew_at:
            self._token, life = _granted(self._request(url))
            self._renew_at = now + RENEW_AT * (life or self._unstated_life) - self._early
        return self._token

    def _authorization(self) -> str:
        client, secret = self._settings.client_id or "", read(self._settings, _OAUTH, "client_secret")
        if self._settings.header_urlencode:
            client, secret = quote_plus(client), quote_plus(secret)
        return basic_authorization(client, secret)

    def _request(self, url: str) -> bytes:
        """Errors never quote the answer, which may echo the secret."""
        form = {"grant_type": "client_credentials"}
        if self._settings.scope:
            form["scope"] = self._settings.scope
        headers = {"Authorization": self._authorization(), "Accept": "application/json"}
        tls = client_context(self._settings, _OAUTH)
        try:
            status, body = request(
                url,
                headers,
                form=form,
                timeout=TOKEN_TIMEOUT,
                tls=tls,
                use_proxy=True,
                max_bytes=MAX_FILE_BYTES,
            )
        except UntrustedServer as error:
            raise Refused(
                f"the token endpoint's certificate is not trusted ({error}); check {_OAUTH}.ca_file"
            ) from None
        except NoAnswer as error:
            raise Unavailable(f"no answer from {_OAUTH}.token_endpoint_url: {error}") from None
        if 200 <= status < 300:
            return body
        if status in (400, 401, 403):
            secret = key_in_use(self._settings, _OAUTH, "client_secret")
            keys = f"{secret}, and `client_id` and `scope` beside it"
            raise Refused(f"the token endpoint refused the client (HTTP {status}); check {keys}")
        kind = Unavailable if status >= 500 or status in (408, 429) else Refused
        raise kind(f"{_OAUTH}.token_endpoint_url answered HTTP {status}")


def _granted(body: bytes) -> tuple[str, float]:
    """The token and its life, which is 0 when it is not stated."""
    try:
        answer = json.loads(body)
        if _TOKEN.fullmatch(answer["access_token"]):
            return answer["access_token"], float(answer.get("expires_in") or 0) * SECOND
    except (ValueError, LookupError, TypeError):
        pass
    raise Unavailable(f"{_OAUTH}.token_endpoint_url answered with no access token")


def credentials_refused(sasl: Sasl) -> Refused:
    """In our own words, since the broker's may echo a token."""
    if sasl.mechanism != "OAUTHBEARER":
        keys = "kafka.sasl.username and " + key_in_use(sasl, "kafka.sasl", "password")
        return Refused(f"the broker refused the {sasl.mechanism} user name or password; check {keys}")
    keys = key_in_use(sasl.oauthbearer, _OAUTH, "token")
    if sasl.oauthbearer.token_endpoint_url:
        keys = f"{_OAUTH}.scope, and the issuer and audience that the broker expects"
    return Refused(f"the broker refused the token; check {keys}")


def certificate_refused(error: str) -> Refused:
    names = "kafka.bootstrap_servers and the broker's advertised.listeners, or kafka.ssl.check_hostname"
    if "mismatch" in error:
        return Refused(f"the broker's certificate is for another host ({error}); check {names}")
    # librdkafka does not say whether the chain or the name is wrong.
    return Refused(
        f"the broker's certificate is not trusted ({error}); check kafka.ssl.ca_file. "
        f"If it is for another host, check {names}"
    )


def handshake_refused(settings: Kafka, error: str) -> Refused | None:
    """Judges a library's error from a TLS or SASL handshake, which ends before any secret is sent.

    Only an answer counts as a refusal: a proxy in front of an absent broker also accepts and then hangs up.
    """
    if "certificate verify failed" in error:
        return certificate_refused(error)
    if _CLIENT_CERTIFICATE.search(error):
        if not settings.ssl.has("certificate"):
            return Refused(
                "the broker wants a client certificate; set kafka.ssl.certificate_file and key_file"
            )
        key = key_in_use(settings.ssl, "kafka.ssl", "certificate")
        return Refused(f"the broker refused the client certificate; check {key}")
    if _WRONG_MECHANISM.search(error):
        return Refused(f"the listener offers other mechanisms ({error}); check kafka.sasl.mechanism")
    if _NO_SASL.search(error):
        return Refused(f"the listener does not use SASL, but kafka.security_protocol is {settings.protocol}")
    return None


def not_connected(settings: Kafka, error: Exception, attempts: Sequence[str]) -> Unavailable:
    """Explains a bootstrap that timed out, from the library's errors for its single attempts."""
    for attempt in attempts:
        if refusal := handshake_refused(settings, attempt):
            return refusal
    # A proxy's errors may quote its URL, and that may hold a password.
    detail = f" ({attempts[0]})" if attempts and "proxy.url" not in settings.options else ""
    return Unavailable(
        f"{error}{detail}; if the broker is up, check that kafka.security_protocol, "
        f"which is {settings.protocol}, and kafka.ssl fit the listener on that port"
    )
