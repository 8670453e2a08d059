"""Security keys and client options, as far as they can be checked without a broker."""

import json
import subprocess

import pytest
import trustme

from monitor.cli import main
from monitor.config import load_config
from monitor.config.kafka import OAuthBearer
from monitor.errors import InputError
from monitor.sources.kafka.client import Refused, Unavailable
from monitor.sources.kafka.kafka_python.connection import arguments
from monitor.sources.kafka.libraries import check_settings
from monitor.sources.kafka.security import Tokens
from monitor.units import HOUR, MINUTE
from tests.harness.monitor import Monitor
from tests.harness.secured import identity
from tests.harness.token_endpoint import CLIENT_ID, CLIENT_SECRET

SECRET = "s3cret-value"
PLAIN = {"mechanism": "PLAIN", "username": "monitor"}


def settings(kafka, **environ):
    return load_config(overrides={"kafka": kafka}, environ=environ).kafka


def fault(kafka):
    with pytest.raises(InputError) as error:
        check_settings(settings(kafka))
    assert SECRET not in str(error.value)
    return str(error.value).removeprefix("config: ")


def oauth(**keys):
    return {"sasl": {"mechanism": "OAUTHBEARER", "oauthbearer": keys}}


@pytest.mark.parametrize(
    ("kafka", "expected"),
    [
        ({"security_protocol": "SASL_SSL"}, "sasl.mechanism: SASL_SSL needs it"),
        ({"security_protocol": "SSL", "sasl": PLAIN}, "security_protocol: SSL does not use `sasl`"),
        (
            {"security_protocol": "plaintext", "ssl": {"ca_file": "a"}},
            "security_protocol: PLAINTEXT does not",
        ),
        ({"sasl": PLAIN}, "sasl.password: set it, or `password_file`, or MONITOR_KAFKA__SASL__PASSWORD"),
        ({"sasl": PLAIN | {"password": SECRET, "password_file": "a"}}, "sasl.password_file: set either"),
        ({"sasl": PLAIN | {"password_file": SECRET}}, "sasl.password_file: cannot read the file"),
        ({"sasl": PLAIN | {"password": [SECRET]}}, "sasl.password: "),
        ({"sasl": {"mechanism": "PLAIN", "password": SECRET}}, "sasl.username: PLAIN needs it"),
        ({"ssl": {"key": SECRET}}, "ssl.certificate_file: set it"),
        ({"ssl": {"ca": SECRET}}, "ssl.ca: expected certificates in PEM"),
        (oauth(), "sasl.oauthbearer: set `token_endpoint_url`"),
        (oauth(token=f"Bearer {SECRET}"), "sasl.oauthbearer.token: expected one token"),
        (
            oauth(token_endpoint_url=f"http://a:{SECRET}@127.0.0.1"),
            "sasl.oauthbearer.token_endpoint_url: exp",
        ),
        (
            oauth(token_endpoint_url="http://127.0.0.1", token=SECRET),
            "sasl.oauthbearer.token_endpoint_url: set",
        ),
        ({"options": {"isolation.level": "read_uncommitted"}}, "options.isolation.level: cannot be set"),
        ({"options": {"enable_auto_commit": "true"}}, "options.enable.auto.commit: cannot be set"),
        ({"options": {"auto.offset.reset": "latest"}}, "options.auto.offset.reset: cannot be set"),
        ({"options": {"sasl.password": SECRET}}, "options.sasl.password: cannot be set: use kafka.sasl"),
        ({"options": {"client.rak": "a"}}, "options.client.rak: unknown option for kafka-python; did you"),
        (
            {"options": {"fetch.max.bytes": SECRET}},
            "options.fetch.max.bytes: Input should be a valid integer",
        ),
        ({"options": {"connections.max.idle.ms": "5"}}, "options.connections.max.idle.ms: it must be above"),
    ],
)
def test_a_fault_names_its_key_and_no_secret(kafka, expected):
    assert fault(kafka).startswith(f"kafka.{expected}")


def test_faults_in_the_client_key_are_told_apart(tmp_path):
    authority = trustme.CA()
    good = identity(authority, tmp_path)
    other = authority.issue_cert("other.test").private_key_pem.bytes().decode()
    for change, expected in [
        ({"key_password": SECRET}, "key_password: it does not decrypt"),
        ({"key_password": None}, "key_password: set it"),
        ({"key_file": None, "key": other}, "key: it is not the key of"),
        ({"key_file": good["certificate_file"]}, "key_file: expected a private key"),
        ({"certificate_file": good["key_file"]}, "certificate_file: expected a certificate"),
    ]:
        assert fault({"ssl": good | change}).startswith(f"kafka.ssl.{expected}")


def test_options_are_coerced_from_text():
    options = {"fetch.max.bytes": "1024", "enable_incremental_fetch_sessions": "false"}
    given = arguments(settings({"options": options}, MONITOR_KAFKA__OPTIONS__CLIENT_ID="012"))
    assert (given["fetch_max_bytes"], given["enable_incremental_fetch_sessions"]) == (1024, False)
    assert given["client_id"] == "012"


def test_printing_the_settings_shows_no_secret():
    kafka = settings({"sasl": PLAIN | {"password": SECRET}, "options": {"proxy.url": f"http://a:{SECRET}@b"}})
    assert SECRET not in repr(kafka) + kafka.model_dump_json()


def test_an_unreadable_file_exits_2_from_check_and_run(tmp_path, capsys):
    monitor = Monitor(tmp_path, {"kafka": {"sasl": PLAIN | {"password_file": str(tmp_path / "absent")}}})
    done = subprocess.run(monitor.command(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "kafka.sasl.password_file: cannot read" in done.stderr
    check = ["check", "--config", str(monitor.config_file)]
    assert main(check) == 2 and "kafka.sasl.password_file: cannot read" in capsys.readouterr().err
    monitor.config_file.write_text(json.dumps({"kafka": {"sasl": PLAIN | {"password": SECRET}}}))
    assert main(check) == 0 and SECRET not in "".join(capsys.readouterr())


def granted(endpoint, secret=CLIENT_SECRET, **options):
    section = OAuthBearer(token_endpoint_url=endpoint.url, client_id=CLIENT_ID, client_secret=secret)
    return Tokens(section, **options)


def test_a_token_is_reused_for_three_quarters_of_its_life(token_endpoint):
    times = iter([0, 45 * MINUTE - 1, 45 * MINUTE, HOUR])
    tokens = granted(token_endpoint, clock=lambda: next(times))
    first, reused, renewed, reused_again = (tokens.current() for _ in range(4))
    assert first == reused != renewed == reused_again


@pytest.mark.parametrize(
    ("status", "secret", "kind", "expected"),
    [
        (503, CLIENT_SECRET, Unavailable, "token_endpoint_url answered HTTP 503"),
        (302, CLIENT_SECRET, Refused, "token_endpoint_url answered HTTP 302"),
        (200, SECRET, Refused, "(HTTP 401); check kafka.sasl.oauthbearer.client_secret"),
    ],
)
def test_a_token_endpoint_that_gives_no_token(token_endpoint, status, secret, kind, expected):
    token_endpoint.status = status
    with pytest.raises(Unavailable) as error:
        granted(token_endpoint, secret).current()
    assert error.type is kind
    assert expected in str(error.value) and secret not in str(error.value)
