"""The server's TLS, and the passwords and tokens that it accepts."""

import base64
import hmac
import logging
import ssl
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from monitor.config import secrets
from monitor.config.outputs import Web
from monitor.errors import InputError

log = logging.getLogger(__name__)

T = TypeVar("T")


class Access:
    """Files are read again now and then, so that certificates and passwords rotate with no restart."""

    def __init__(self, settings: Web, reread_after: int, clock: Callable[[], float]) -> None:
        def rotating(read: Callable[[Web], T]) -> _Rotating[T]:
            return _Rotating(partial(read, settings), reread_after, clock)

        self.tls = None
        if settings.certificate_file:
            # Each handshake switches to the latest context. Reloading one could leave it without a key.
            latest, self.tls = rotating(_context), _context(settings)
            self.tls.sni_callback = lambda connection, *_: setattr(connection, "context", latest.value())
        self._accepted = []
        if settings.username:
            self._accepted.append(rotating(_basic))
        if settings.has("token"):
            self._accepted.append(rotating(_bearer))

    def allows(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        offered = f"{scheme.lower()} {given.strip()}".encode(errors="replace")
        return not self._accepted or any(
            hmac.compare_digest(offered, each.value()) for each in self._accepted
        )


class _Rotating(Generic[T]):
    """Each on its own, so that one broken file cannot keep another's revoked secret in use."""

    def __init__(self, read: Callable[[], T], reread_after: int, clock: Callable[[], float]) -> None:
        self._read, self._reread_after, self._clock = read, reread_after, clock
        self._value, self._read_at = read(), clock()

    def value(self) -> T:
        if self._clock() - self._read_at > self._reread_after:
            self._read_at = self._clock()
            try:
                self._value = self._read()
            except InputError as error:
                log.warning("%s. What was read before stays in use.", error)
        return self._value


def _basic(settings: Web) -> bytes:
    pair = f"{settings.username}:{secrets.read(settings, 'web', 'password')}"
    return b"basic " + base64.b64encode(pair.encode())


def _bearer(settings: Web) -> bytes:
    return f"bearer {secrets.read(settings, 'web', 'token')}".encode()


def _context(settings: Web) -> ssl.SSLContext:
    assert settings.certificate_file
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.certificate_file, settings.key_file, password=b"")
    except OSError as error:
        unfit = "expected a certificate and its unencrypted key, in PEM"
        cause = unfit if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"web.certificate_file, web.key_file: {cause}") from None
    return context
