"""The one way to make an HTTP request: to the Schema Registry, a token endpoint or a running monitor."""

import ssl
from base64 import b64encode
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from http.client import HTTPException
from threading import Thread
from typing import NamedTuple, TypeVar
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request, UnknownHandler

from monitor.units import SECOND

MAX_ANSWER_BYTES = 64 << 20
T = TypeVar("T")


class HttpAnswer(NamedTuple):
    status: int
    body: bytes


class NoAnswer(Exception):
    """The message quotes neither the request nor what came back, since both may hold a secret."""


class UntrustedServer(NoAnswer):
    """Its certificate failed verification, so nothing was sent."""


def request(
    url: str,
    headers: Mapping[str, str],
    *,
    timeout: int,
    form: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
    use_proxy: bool = False,
    max_bytes: int = MAX_ANSWER_BYTES,
) -> HttpAnswer:
    """GETs the URL, or POSTs `form` to it, and returns the answer whatever its status.

    No redirect is followed, so credentials reach only the host that was named. The environment's proxy is
    used only with `use_proxy`. Without `tls`, the system's authorities are trusted. Raises `NoAnswer` if the
    server cannot be reached, stays silent for `timeout`, or sends more than `max_bytes`.
    """
    opener = OpenerDirector()  # `build_opener` would add redirects, and the file: and ftp: schemes
    proxies = ProxyHandler() if use_proxy else ProxyHandler({})
    for handler in (proxies, HTTPHandler(), HTTPSHandler(context=tls), UnknownHandler()):
        opener.add_handler(handler)
    content = None if form is None else urlencode(form).encode()
    try:
        # urllib writes headers as Latin-1, and servers read them as UTF-8.
        in_utf8 = {name: value.encode().decode("latin-1") for name, value in headers.items()}
        with opener.open(Request(url, content, in_utf8), timeout=timeout / SECOND) as response:
            answer = HttpAnswer(response.status, response.read(max_bytes + 1))
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise UntrustedServer(f"certificate verify failed: {cause.verify_message}") from None
        raise NoAnswer(str(cause) if isinstance(cause, OSError) else type(error).__name__) from None
    if len(answer.body) > max_bytes:
        raise NoAnswer(f"the answer is over {max_bytes:,} bytes")
    return answer


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()


def in_background(call: Callable[[], T]) -> Future[T]:
    """For a caller that cannot wait on a slow server. Unlike an executor's, the thread delays no exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, name="http", daemon=True).start()
    return outcome
