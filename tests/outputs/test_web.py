"""The web server, with slow, many and unauthorised clients."""

import base64
import gzip
import http.client
import json
import os
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
import trustme

from monitor.addresses import Address
from monitor.config import load_config
from monitor.config.outputs import Web
from monitor.errors import InputError
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.outputs.web import WebLimits, WebServer, documents
from monitor.units import MINUTE, SECOND
from tests.driver import cells, pairs, row_of
from tests.harness import wait_until

MAX_CONNECTIONS = 16
LIMITS = WebLimits(connections=MAX_CONNECTIONS, between_requests=1)


@pytest.fixture
def clock():
    """It stands still until a test moves it."""
    return SimpleNamespace(now=0)


@pytest.fixture
def serve(drive, clock):
    with ExitStack() as stack:

        def start(limits=LIMITS, **settings):
            server = WebServer(Address("127.0.0.1", 0), Web(**settings), limits, lambda: clock.now)
            stack.callback(server.close)
            snapshot = drive().feed(pairs([(1, 1)])).engine.snapshot()
            server.republish = lambda: server.publish(Status(snapshot, Reading(), Pipeline(caught_up=True)))
            server.republish()
            return server

        yield start


def get(server, path, method="GET", context=None, **headers):
    kind = http.client.HTTPSConnection if context else http.client.HTTPConnection
    with closing(
        kind(*server.address, timeout=20, **({"context": context} if context else {}))
    ) as connection:
        connection.request(
            method, path, headers={name.replace("_", "-"): value for name, value in headers.items()}
        )
        response = connection.getresponse()
        return response.status, response.read()


def issue_certificate(path):
    """Returns a client's context that trusts it."""
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    return context


def test_unknown_paths_and_methods_are_refused(serve):
    server = serve()
    assert {get(server, path)[0] for path in ("/nowhere", "/metrics/x", "/../etc/passwd", "/-/")} == {404}
    assert (get(server, "/metrics", "POST")[0], get(server, "/metrics", "HEAD")) == (405, (200, b""))
    assert gzip.decompress(get(server, "/metrics", Accept_Encoding="gzip")[1]) == get(server, "/metrics")[1]


def test_a_period_and_its_history_are_served(serve):
    server = serve()
    report = json.loads(get(server, "/api/v1/report?from=-6h&colour=red")[1])
    assert report["period"] == {"from": "2026-01-01T00:00:00Z", "to": "2026-01-01T00:01:00Z"}
    assert cells(row_of(report, window="period")) == (1, 0, 0, 0)
    assert [(w["code"], "'colour'" in w["message"]) for w in report["warnings"]] == [
        ("unknown_parameter", True)
    ]
    assert b"'colour' was ignored" in get(server, "/?colour=red")[1]
    assert b'"period"' not in json.dumps(json.loads(get(server, "/api/v1/report")[1])["series"]).encode()

    history = json.loads(get(server, "/api/v1/history?to=2026-01-01T02:00:00%2B01:00&step=30s")[1])
    point = {
        "time": "2026-01-01T00:00:00Z",
        "predictions": 1,
        "flagged": 1,
        "tp": 1,
        "fp": 0,
        "fn": 0,
        "tn": 0,
    }
    assert history["step"] == "1m"
    assert history["series"] == [
        {"model": "m", "version": "", "class": "1", "points": [point | {"maturity": 1}]}
    ]
    assert json.loads(get(server, "/api/v1/history?model=other")[1])["series"] == []


def test_a_plus_sign_that_the_url_turned_into_a_space_is_still_an_offset(serve):
    report = json.loads(get(serve(), "/api/v1/report?from=2026-01-01T01:00:00+01:00")[1])
    assert cells(row_of(report, window="period")) == (1, 0, 0, 0)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("report?from=soon", b"from: 'soon'"),
        ("report?to=-6M", b"to: '6M' is not a duration"),
        ("report?to=6h", b"such as -6h"),
        ("report?from=", b"from: "),
        ("report?from=-1h&to=-2h", b"from is after to"),
        ("history?step=often", b"step: 'often'"),
    ],
)
def test_a_bad_period_gets_400_and_its_cause(path, cause, serve):
    status, body = get(serve(), f"/api/v1/{path}")
    assert (status, cause in body) == (400, True), body


def test_slow_clients_lock_nobody_out_and_hold_few_files(serve):
    server, files = serve(), len(os.listdir("/dev/fd"))
    with ExitStack() as stack:
        for n in range(3 * MAX_CONNECTIONS):
            slow = stack.enter_context(socket.create_connection(server.address))
            slow.sendall([b"", b"GET /metr", b"GET / HTTP/1.1\r\nHost: x\r\n\r\n" * 3][n % 3])
        assert [get(server, path)[0] for path in ("/-/healthy", "/metrics")] == [200, 200]
        ours = 3 * MAX_CONNECTIONS
        wait_until(lambda: len(os.listdir("/dev/fd")) - files - ours <= MAX_CONNECTIONS, 10, "evictions")


@pytest.mark.parametrize("sent", [None, b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"], ids=["handshakes", "requests"])
def test_waiting_tls_clients_hold_few_files(sent, serve, tmp_path):
    context = issue_certificate(tmp_path / "web.pem")
    server = serve(replace(LIMITS, between_requests=500), certificate_file=tmp_path / "web.pem")
    files, ours = len(os.listdir("/dev/fd")), 3 * MAX_CONNECTIONS
    with ExitStack() as stack:
        for _ in range(ours):
            client = stack.enter_context(socket.create_connection(server.address))
            if sent:
                stack.enter_context(context.wrap_socket(client, server_hostname="127.0.0.1")).sendall(sent)
        assert get(server, "/-/healthy", context=context)[0] == 200
        wait_until(lambda: len(os.listdir("/dev/fd")) - files - ours <= MAX_CONNECTIONS, 5, "evictions")


def test_a_certificate_rotates(serve, tmp_path, clock):
    first = issue_certificate(tmp_path / "web.pem")
    server = serve(certificate_file=tmp_path / "web.pem")
    assert get(server, "/-/healthy", context=first)[0] == 200
    second = issue_certificate(tmp_path / "web.pem")
    assert get(server, "/-/healthy", context=first)[0] == 200
    clock.now += 11 * SECOND
    assert get(server, "/-/healthy", context=second)[0] == 200
    with pytest.raises(ssl.SSLCertVerificationError):
        get(server, "/-/healthy", context=first)


@pytest.mark.parametrize(
    ("accept", "openmetrics"),
    [
        ("*/*", False),
        ("text/plain;version=1.0.0;escaping=dots", False),
        ("application/openmetrics-text;version=x", False),
        ("application/openmetrics-text;version=1.0.0;escaping=dots,text/plain;q=0.5", True),
    ],
)
def test_the_accept_header_chooses_the_format_but_no_name(accept, openmetrics, serve):
    _, body = get(serve(), "/metrics", Accept=accept)
    assert body.endswith(b"# EOF\n") == openmetrics
    assert b'\nclassifier_caught_up{task="classifier"} 1.0\n' in body


def test_idle_clients_make_way_before_a_scrape_that_is_under_way(serve, monkeypatch):
    server, rendering, crowded = serve(), threading.Event(), threading.Event()
    monkeypatch.setattr(
        documents, "render_metrics", lambda *_: rendering.set() or (crowded.wait(20) and b"ok")
    )
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        scrape = pool.submit(get, server, "/metrics")
        assert rendering.wait(20)
        for _ in range(2 * MAX_CONNECTIONS):
            stack.enter_context(socket.create_connection(server.address))
        assert get(server, "/-/healthy")[0] == 200
        crowded.set()
        assert scrape.result() == (200, b"ok")


@pytest.mark.parametrize(
    ("head", "more"),
    [
        (b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n", b"1\r\na\r\n" * 1000),
        (b"GET / HTTP/1.1\r\nHost: x\r\n", b"X: a\r\n" * 10),
        (b"GET / HTTP/1.1\r\nHost: x\r\nX: ", b"a" * 1000),
        (b"", b"GET /-/healthy HTTP/1.1\r\nHost: x\r\n\r\n" * 150),
    ],
    ids=["a body", "headers", "one header", "requests"],
)
def test_a_client_that_keeps_sending_is_cut_off(head, more, serve):
    server = serve()
    with socket.create_connection(server.address) as client, pytest.raises(ConnectionError):
        client.sendall(head)
        for _ in range(50):
            client.sendall(more)
            time.sleep(0.05)
    assert get(server, "/", Cookie="a" * 8000)[0] == 200


def test_headers_are_limited_all_together(serve):
    server = serve()
    assert [get(server, "/", **{f"X{n}": "a" * 8000 for n in range(count)})[0] for count in (4, 5)] == [
        200,
        431,
    ]


def test_nothing_more_is_read_from_a_client_that_waits_for_its_answer(serve, monkeypatch):
    server, rendering, finished = serve(), threading.Event(), threading.Event()
    monkeypatch.setattr(
        documents, "render_metrics", lambda *_: rendering.set() or (finished.wait(20) and b"ok")
    )
    request = b"GET /metrics HTTP/1.1\r\nHost: x\r\n" + (b"X: " + b"a" * 8000 + b"\r\n") * 3 + b"\r\n"
    with socket.create_connection(server.address, timeout=1) as client:
        client.sendall(request)
        assert rendering.wait(20)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        with pytest.raises(TimeoutError):
            client.sendall(request * 25)
        finished.set()


def test_many_clients_share_a_rendering_until_it_is_old(serve, clock, monkeypatch):
    server, rendered = serve(replace(LIMITS, connections=128)), []

    def ask(_):
        server.republish()
        return get(server, "/metrics")

    monkeypatch.setattr(documents, "render_metrics", lambda *_: rendered.append(clock.now) or b"metrics")
    with ThreadPoolExecutor(20) as clients:
        assert set(clients.map(ask, range(60))) == {(200, b"metrics")}
    clock.now += SECOND
    ask(None)
    assert rendered == [0, SECOND]


def test_a_costly_document_is_reused_for_longer(serve, clock, monkeypatch):
    server, rendered = serve(), []

    def costly(*_):
        rendered.append(clock.now)
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            pass
        return b"metrics"

    monkeypatch.setattr(documents, "render_metrics", costly)
    for now in (0, 800, MINUTE):
        clock.now = now
        server.republish()
        assert get(server, "/metrics") == (200, b"metrics")
    assert rendered == [0, MINUTE]


def test_a_stuck_loop_is_not_caught_up_and_then_not_healthy(serve, clock):
    server = serve()
    clock.now += 31 * SECOND
    assert b'classifier_caught_up{task="classifier"} 0.0' in get(server, "/metrics")[1]
    assert get(server, "/-/healthy")[0] == 200
    clock.now += 5 * MINUTE
    assert get(server, "/-/healthy")[0] == 503


def test_tls_with_a_password_or_a_token_that_rotates(serve, tmp_path, clock, caplog):
    context = issue_certificate(tmp_path / "web.pem")
    (tmp_path / "token").write_text("first\n")
    server = serve(
        certificate_file=tmp_path / "web.pem",
        username="ops",
        password="hunter2",
        token_file=tmp_path / "token",
    )

    def status(path, authorization=""):
        return get(server, path, context=context, Authorization=authorization)[0]

    right, wrong = ("Basic " + base64.b64encode(pair).decode() for pair in (b"ops:hunter2", b"ops:hunter3"))
    assert {
        status(path, a) for path in ("/", "/metrics", "/api/v1/report") for a in ("", wrong, "Bearer é")
    } == {401}
    assert {
        status("/metrics", right),
        status("/", "bearer first"),
        status("/-/healthy"),
        status("/-/ready"),
    } == {200}
    with pytest.raises((OSError, http.client.HTTPException)):
        get(server, "/metrics")
    with context.wrap_socket(socket.create_connection(server.address), server_hostname="127.0.0.1") as broken:
        broken.sendall(b"GET / HTTP/1.1\r\nAuthorization\x00: hunter2\r\n\r\n")
        assert b" 400 " in broken.recv(100)
    assert "hunter2" not in caplog.text

    clock.now += 11 * SECOND
    (tmp_path / "web.pem").write_text("half written")
    (tmp_path / "token").write_text("second")
    assert (status("/", "Bearer first"), status("/", "Bearer second")) == (401, 200)
    (tmp_path / "token").unlink()
    clock.now += 11 * SECOND
    assert (status("/"), status("/", "Bearer second")) == (401, 200)


@pytest.mark.parametrize(
    ("settings", "key"),
    [({"certificate_file": __file__}, "web.certificate_file"), ({"username": "a"}, "web.password")],
)
def test_settings_that_cannot_work_are_named(settings, key, serve):
    with pytest.raises(InputError, match=key):
        serve(**settings)


@pytest.mark.parametrize("key", ["token", "certificate_file"])
def test_a_guard_that_was_left_blank_is_refused(key, tmp_path):
    (tmp_path / "monitor.yaml").write_text(f"web:\n  {key}:\n")
    with pytest.raises(InputError, match="line 2: a blank key of `web`"):
        load_config(tmp_path / "monitor.yaml")
