"""Reaching the registry, and failing to."""

import ssl
import subprocess
import sys
from uuid import UUID

import pytest
import trustme

from monitor.config import load_config
from monitor.errors import InputError
from monitor.sources.registry import RegistryUnavailable
from tests.harness import free_port, wait_until
from tests.registry.reading import Reading, records
from tests.registry.stand_in import StandIn

VALUE = b"\0\0\0\0\1\x54"


@pytest.fixture(autouse=True)
def _an_int_schema(registry):
    registry.register("int", {"schema": '"int"'})


@pytest.mark.parametrize("fault", [301, 401, 403, 404, 429, 500, 503, "hang"])
def test_no_definite_answer_rejects_nothing(registry, fault):
    read = Reading(registry.url, timeout="300ms")
    registry.fault = lambda path: fault if path.endswith("/99") else None
    with pytest.raises(RegistryUnavailable, match="timed out" if fault == "hang" else f"answered {fault}"):
        read(VALUE[:5], VALUE, b"\0\0\0\0\x63")
    assert not read.rejected and not read.intake.read


@pytest.mark.parametrize(
    ("status", "id", "value", "headers"),
    [
        (403, 99, b"\0\0\0\0\x63", []),
        (404, str(UUID(int=7)), b"\x54", [("__value_schema_id", b"\1" + UUID(int=7).bytes)]),
    ],
    ids=["forbidden", "a registry with no GUIDs"],
)
def test_an_id_that_holds_the_stream_is_named_and_can_be_skipped(registry, read, status, id, value, headers):
    registry.fault = lambda path: None if path.endswith("/1") else status
    batch = records([value, VALUE], headers=[headers, []])
    with pytest.raises(
        RegistryUnavailable, match=f"answered {status} .* add {id} to schema_registry.skip_ids"
    ):
        read.transcoder.transcode(batch)
    skipping = Reading(registry.url, skip_ids=[id])
    assert skipping.transcoder.transcode(batch).values == [b"42"]
    assert skipping.rejected == {"malformed": 1}
    assert "skip_ids names it" in skipping.intake.explain()[0]


def test_rights_that_come_back_lose_nothing(registry, read):
    registry.fault = lambda path: 403
    with pytest.raises(RegistryUnavailable):
        read(VALUE)
    registry.fault = lambda path: None
    assert (read(VALUE), read.rejected) == ([42], {})


def test_a_refusal_is_reported_before_another_servers_outage(registry):
    registry.fault = lambda path: 403
    with pytest.raises(RegistryUnavailable, match="access is denied"):
        Reading([f"http://127.0.0.1:{free_port()}", registry.url])(VALUE)


def test_a_hanging_registry_does_not_hold_up_a_poll(registry, read):
    registry.fault = lambda path: "hang"
    assert read.transcoder.poll([records([VALUE])], 0) is None
    wait_until(lambda: registry.requests)
    assert read.transcoder.poll([records([VALUE])], 0) is None


def test_known_schemas_need_no_registry(registry, read):
    read(VALUE)
    registry.fault = lambda path: 503
    assert read.transcoder.poll([records([VALUE])], 0)[0].values == [b"42"]


def test_the_next_url_is_tried(registry):
    assert Reading(f"http://127.0.0.1:{free_port()}, {registry.url}/")(VALUE) == [42]


def test_a_descriptor_that_fails_by_id_is_fetched_by_subject(registry, write, read):
    value = write.protobuf("Prediction")({"id": 1})
    registry.fault = lambda path: 500 if path.startswith("/schemas/ids") and "format" in path else None
    assert read(value) == [{"id": 1, "score": 0}]


def test_basic_auth_and_a_rotated_token(registry, tmp_path):
    registry.authorization = "Basic dXNlcjpwYXNz"
    assert Reading(registry.url, username="user", password="pass")(VALUE) == [42]
    registry.authorization, token = "Bearer new", tmp_path / "token"
    token.write_text("old\n")
    read = Reading(registry.url, token_file=token)
    with pytest.raises(RegistryUnavailable, match="credentials"):
        read(VALUE)
    token.write_text("new\n")
    assert read(VALUE) == [42]
    with pytest.raises(InputError, match=r"schema_registry\.token_file: cannot read"):
        Reading(registry.url, token_file=tmp_path / "absent")


def test_mutual_tls(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    files = {key: tmp_path / key for key in ("ca_file", "cert_file", "key_file")}
    client = authority.issue_cert("client.test")
    pems = authority.cert_pem, client.cert_chain_pems[0], client.private_key_pem
    for pem, path in zip(pems, files.values(), strict=True):
        pem.write_to_path(path)
    secured = StandIn(context)
    secured.register("int", {"schema": '"int"'})
    secured.start()
    try:
        assert Reading(secured.url, **files)(VALUE) == [42]
        with pytest.raises(RegistryUnavailable, match="certificate verify failed"):
            Reading(secured.url)(VALUE)
        with pytest.raises(RegistryUnavailable):
            Reading(secured.url, ca_file=files["ca_file"])(VALUE)
    finally:
        secured.stop()


def test_secrets_come_from_the_environment_and_are_never_shown():
    environ = {"MONITOR_SCHEMA_REGISTRY__URL": "http://127.0.0.1", "MONITOR_SCHEMA_REGISTRY__TOKEN": "hush"}
    config = load_config(environ=environ)
    assert config.schema_registry.token.get_secret_value() == "hush"
    assert "hush" not in repr(config) + config.model_dump_json()
    with pytest.raises(InputError, match="not in the URL") as refusal:
        load_config(environ={"MONITOR_SCHEMA_REGISTRY__URL": "http://user:hush@127.0.0.1"})
    assert "hush" not in str(refusal.value)


def test_without_the_extra_only_the_section_fails(registry, tmp_path):
    config = tmp_path / "monitor.yaml"
    broker = f"127.0.0.1:{free_port()}"
    config.write_text(f"schema_registry: {{url: '{registry.url}'}}\nkafka: {{bootstrap_servers: '{broker}'}}")
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['fastavro', 'google', 'jsonschema', 'referencing']));"
        "from monitor.config import Config; from monitor.sources.registry import transcoder_for;"
        "transcoder_for(Config(), None, None); from monitor.cli import main; sys.exit(main())"
    )
    flags = ["--config", config, "--state-dir", tmp_path / "state", "--listen", f"127.0.0.1:{free_port()}"]
    run = subprocess.run([sys.executable, "-c", program, "run", *flags], capture_output=True, timeout=60)
    assert (run.returncode, b".[registry]" in run.stderr) == (2, True)
