"""The guards that every request has."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.http_client import NoAnswer, basic_authorization, request
from monitor.units import MINUTE
from tests.harness.token_endpoint import CLIENT_ID, CLIENT_SECRET, TokenEndpoint

LOGIN = {"Authorization": basic_authorization(CLIENT_ID, CLIENT_SECRET)}
FORM = {"scope": "a b"}


@pytest.fixture
def server():
    with TokenEndpoint() as endpoint:
        yield endpoint


@pytest.mark.parametrize("status", [200, 301, 302, 307, 503])
def test_any_status_is_returned_and_no_redirect_is_followed(server, status):
    server.status = status
    assert request(server.url, LOGIN, form=FORM, timeout=MINUTE).status == status
    assert server.forms == [FORM]


@pytest.mark.parametrize("use_proxy", [False, True])
def test_the_environments_proxy_is_used_only_when_asked_for(server, monkeypatch, use_proxy):
    with TokenEndpoint() as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        request(server.url, LOGIN, form=FORM, timeout=MINUTE, use_proxy=use_proxy)
    assert (proxy.forms, server.forms) == (([FORM], []) if use_proxy else ([], [FORM]))


def test_an_answer_past_the_limit_is_none(server):
    with pytest.raises(NoAnswer, match="over 20 bytes"):
        request(server.url, LOGIN, form=FORM, timeout=MINUTE, max_bytes=20)


def test_silence_is_no_answer():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(NoAnswer, match="timed out"):
        request(f"http://127.0.0.1:{silent.getsockname()[1]}", {}, timeout=50)


def test_a_bad_header_is_not_quoted(server):
    with pytest.raises(NoAnswer, match=r"^ValueError$"):
        request(server.url, {"Authorization": "Bearer two\nlines"}, timeout=MINUTE)


def test_an_answer_that_is_not_http_is_not_quoted():
    with socket.create_server(("127.0.0.1", 0)) as echo, ThreadPoolExecutor() as pool:
        asking = pool.submit(request, f"http://127.0.0.1:{echo.getsockname()[1]}", LOGIN, timeout=MINUTE)
        with echo.accept()[0] as link:
            link.sendall(LOGIN["Authorization"].encode() + b"\r\n")
            with pytest.raises(NoAnswer, match=r"^BadStatusLine$"):
                asking.result()
