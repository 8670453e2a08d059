"""Secured listeners of one real broker. Only what each library does in its own way runs on both."""

import logging
import socket
import subprocess
from contextlib import closing, suppress
from uuid import uuid4

import pytest
import trustme

from monitor.config.kafka import Kafka
from monitor.events import Partition
from monitor.sources.kafka.client import Refused, Unavailable
from monitor.sources.kafka.libraries import KafkaWriter, open_client, open_group_client
from tests.harness import wait_until
from tests.harness.monitor import Monitor
from tests.harness.secured import KEY_PASSWORD, PASSWORD, USER, identity
from tests.harness.token_endpoint import CLIENT_ID, CLIENT_SECRET, unsigned_token

WRONG = "wrong-pa55word"
both_libraries = pytest.mark.parametrize("library", ["kafka-python", "confluent"])


@pytest.fixture
def topics(secured):
    names = f"predictions-{uuid4().hex[:8]}", f"labels-{uuid4().hex[:8]}"
    for name in names:
        secured.create_topic(name)
    return names


def login(mechanism="SCRAM-SHA-512", password=PASSWORD):
    return {"mechanism": mechanism, "username": USER, "password": password}


def oauth(**keys):
    return {"mechanism": "OAUTHBEARER", "oauthbearer": keys}


def grant(endpoint, secret=CLIENT_SECRET):
    return oauth(token_endpoint_url=endpoint.url, client_id=CLIENT_ID, client_secret=secret, scope="kafka")


def connect(library, settings):
    return closing(open_client(Kafka(client=library, **settings), keys=False, headers=False))


def failure(library, settings, kind=Refused):
    """The message. kafka-python gives most of them only once its bootstrap has timed out."""
    options = {"bootstrap.timeout.ms": 2000} if library == "kafka-python" else {}
    with pytest.raises(Unavailable) as error, connect(library, settings | {"options": options}):
        pass
    assert error.type is kind, error.value
    return str(error.value)


def service(directory, settings, topics):
    return Monitor(
        directory, {"kafka": settings, "predictions": {"topic": topics[0]}, "labels": {"topic": topics[1]}}
    )


def test_the_service_rides_out_a_rotated_password_and_shows_no_secret(secured, topics, tmp_path, monkeypatch):
    def send_a_true_positive(id):
        secured.send(topics[0], [{"id": id, "score": 0.9}])
        secured.send(topics[1], [{"id": id, "label": 1}])

    first, second = "first-pa55word", "second-pa55word"
    secured.set_password("rotating", first)
    file = tmp_path / "password"
    file.write_text(f"{first}\n")
    ssl = identity(secured.authority, tmp_path)
    monkeypatch.setenv("MONITOR_KAFKA__SSL__KEY_PASSWORD", ssl.pop("key_password"))
    sasl = {"mechanism": "scram-sha-256", "username": "rotating", "password_file": str(file)}
    send_a_true_positive("a")
    with service(tmp_path / "monitor", secured.settings("SASLTLS", ssl, sasl=sasl), topics) as monitor:
        monitor.wait_for("window_outcomes", [1], outcome="tp", window="1h")
        secured.set_password("rotating", second)
        wait_until(lambda: "refused the SCRAM-SHA-256 user" in monitor.log.read_text(), 60, "the refusal")
        file.unlink()
        wait_until(lambda: "password_file: cannot read" in monitor.log.read_text(), 60, "the missing file")
        send_a_true_positive("b")
        file.write_text(f"{second}\n")
        monitor.wait_for("window_outcomes", [2], outcome="tp", window="1h")
        shown = "".join(map(monitor.get, ("/", "/metrics", "/api/v1/report"))).encode()
        assert monitor.terminate() == 0
    stored = [path.read_bytes() for path in monitor.state.rglob("*") if path.is_file()]
    assert stored
    for content in (shown, monitor.log.read_bytes(), *stored):
        assert not [secret for secret in (first, second, KEY_PASSWORD) if secret.encode() in content]


def test_a_wrong_password_at_start_exits_1(secured, topics, tmp_path):
    monitor = service(tmp_path, secured.settings("SASLTLS", sasl=login(password=WRONG)), topics)
    done = subprocess.run(monitor.command(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "refused the SCRAM-SHA-512 user name or password" in done.stderr
    assert WRONG not in done.stdout + done.stderr and "Traceback" not in done.stderr


@both_libraries
def test_each_way_in_works_and_logs_no_secret(library, secured, token_endpoint, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "kafka")
    bundle = secured.authority.issue_cert("monitor.test").private_key_and_cert_chain_pem.bytes().decode()
    ways = [
        secured.settings("MISNAMED", {"check_hostname": "false"}),
        secured.settings("MTLS", {"certificate": bundle}),
        secured.settings("MTLS", identity(secured.authority, tmp_path)),
        secured.settings("SASL", sasl=login("PLAIN"), security_protocol="SASL_PLAINTEXT"),
        secured.settings("SASLTLS", sasl=login(), options={"client.rack": "a", "fetch.min.bytes": "1"}),
        secured.settings("SASLTLS", sasl=grant(token_endpoint)),
    ]
    topic = f"written-{library}"
    for number, settings in enumerate(ways):
        with closing(KafkaWriter(Kafka(client=library, **settings), [topic])) as writer:
            writer.send(topic, b"%d" % number)
    open_group_client(Kafka(client=library, **ways[-1]), "group").close()
    values = []
    with connect(library, ways[-1]) as client:

        def all_are_read():
            values.extend(value for records in client.poll(0.1) for value in records.values)
            return len(values) >= len(ways)

        client.assign({Partition(topic, 0): 0})
        wait_until(all_are_read)
    assert values == [b"%d" % number for number in range(len(ways))]
    assert token_endpoint.forms[0] == {"grant_type": "client_credentials", "scope": "kafka"}
    assert "Authenticated" in caplog.text or library == "confluent"  # whose log is off
    assert not [secret for secret in (PASSWORD, CLIENT_SECRET, "Bearer ") if secret in caplog.text]


@both_libraries
def test_each_refusal_names_the_key_to_look_at(library, secured, token_endpoint, tmp_path):
    stranger, on = trustme.CA(), secured.settings
    by_name = secured.addresses["TLS"].replace("127.0.0.1", "localhost")
    for settings, expected in [
        (on("SASLTLS", sasl=login("PLAIN", WRONG)), "check kafka.sasl.username and kafka.sasl.password"),
        (on("SASLTLS", sasl=oauth(token=unsigned_token(-60))), "token; check kafka.sasl.oauthbearer.token"),
        (on("SASLTLS", sasl=grant(token_endpoint, WRONG)), "check kafka.sasl.oauthbearer.client_secret"),
        (on("TLS", {"ca_file": None, "ca": stranger.cert_pem.bytes().decode()}), "check kafka.ssl.ca_file"),
        (on("TLS", bootstrap_servers=by_name), "for another host"),
        (on("MTLS"), "wants a client certificate; set kafka.ssl.certificate_file"),
        (on("MTLS", identity(stranger, tmp_path)), "client certificate; check kafka.ssl.certificate_file"),
        (on("TLS", sasl=login()), "does not use SASL, but kafka.security_protocol is SASL_SSL"),
        (on("SASL", sasl=login(), security_protocol="SASL_PLAINTEXT"), "check kafka.sasl.mechanism"),
    ]:
        message = failure(library, settings)
        assert expected in message and WRONG not in message


@both_libraries
def test_an_advertised_name_that_the_certificate_lacks_is_named(library, secured, topics):
    with (
        pytest.raises(Refused, match="another host"),
        connect(library, secured.settings("MISNAMED")) as client,
    ):
        client.describe(topics)
        client.end_offsets([Partition(topics[0], 0)])


@both_libraries
def test_a_listener_that_hangs_up_is_an_outage_with_a_hint(library, secured):
    message = failure(library, {"bootstrap_servers": secured.addresses["TLS"]}, Unavailable)
    assert "check that kafka.security_protocol, which is PLAINTEXT," in message


def test_a_silent_listener_does_not_hold_up_a_tls_handshake_for_ever():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = {"bootstrap_servers": f"127.0.0.1:{silent.getsockname()[1]}", "security_protocol": "SSL"}
        assert "Unable to bootstrap" in failure("kafka-python", settings, Unavailable)


@both_libraries
def test_an_open_client_authenticates_again_with_the_current_token(library, secured, topics, tmp_path):
    def issue(life):
        (tmp_path / "new").write_text(unsigned_token(life) + "\n")
        (tmp_path / "new").replace(tmp_path / "token")

    def is_let_in():
        with suppress(Unavailable):
            return topics[0] in client.describe(topics)
        return False

    issue(3600)
    with connect(library, secured.settings("SASLTLS", sasl=oauth(token_file=tmp_path / "token"))) as client:
        assert is_let_in()
        issue(-60)
        wait_until(lambda: not is_let_in(), 60, "the lapsed token to be used")
        issue(3600)
        wait_until(is_let_in, 60, "the new token to be used")
