"""The manifests' address serves both IP families. Each test binds a loopback address for the wildcard."""

import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest
import yaml

from config.generate import CONFIG
from monitor.addresses import parse_address
from monitor.outputs.web.server import WebServer


def listen_flag(manifest):
    *_, workload = (
        each
        for each in yaml.safe_load_all((CONFIG / f"kubernetes/{manifest}.yaml").read_text())
        if each["kind"] in ("Deployment", "StatefulSet")
    )
    [args] = (c["args"] for c in workload["spec"]["template"]["spec"]["containers"] if c["name"] == "monitor")
    return args[args.index("--listen") + 1]


@pytest.mark.parametrize("manifest", ["sidecar", "standalone"])
@pytest.mark.parametrize(
    ("has_ipv6", "bound", "peer"),
    # Only a socket that takes both families can bind an IPv4-mapped address.
    [(True, "::1", "::1"), (True, "::ffff:127.0.0.1", "127.0.0.1"), (False, "127.0.0.1", "127.0.0.1")],
)
def test_a_probe_is_answered(monkeypatch, manifest, has_ipv6, bound, peer):
    if has_ipv6:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this machine has no IPv6 loopback")
    create_server = socket.create_server

    def on_loopback(address, **options):
        assert address == ("", 10470)
        return create_server((bound, 0), **options)

    monkeypatch.setattr(socket, "create_server", on_loopback)
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: has_ipv6)
    with (
        closing(WebServer(parse_address(listen_flag(manifest)))) as server,
        closing(HTTPConnection(peer, server.address.port, timeout=10)) as connection,
    ):
        connection.request("GET", "/-/healthy")
        assert connection.getresponse().read() == b"ok\n"


@pytest.mark.parametrize("text", ["0.0.0.0:10470", "[::]:10470", "127.0.0.1:10470"])
def test_a_host_that_is_given_is_kept(text):
    assert str(parse_address(text)) == text
