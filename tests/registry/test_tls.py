"""Kafka, the registry and the token endpoint trust the same authorities, on every Python."""

import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from monitor.config.kafka import OAuthBearer
from monitor.errors import InputError
from monitor.sources.kafka.client import Refused
from monitor.sources.kafka.security import Tokens
from monitor.sources.registry import RegistryUnavailable
from tests.harness.token_endpoint import CLIENT_ID, CLIENT_SECRET, TokenEndpoint
from tests.registry.reading import Reading
from tests.registry.stand_in import StandIn

VALUE = b"\0\0\0\0\1\x54"


@pytest.fixture(autouse=True)
def _the_defaults_of_python_3_13(monkeypatch):
    create = ssl.create_default_context

    def strict(*args, **options):
        context = create(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


def authority_without_key_usage():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=cluster-ca")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return trustme.CA.from_pem(certificate.public_bytes(pem), private)


@pytest.fixture(params=["registry", "token endpoint"])
def ask(request, tmp_path):
    def ask(issued, trusted):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        issued.configure_cert(context)
        trusted.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
        return (read_a_record if request.param == "registry" else get_a_token)(context, ca_file)

    return ask


def read_a_record(context, ca_file):
    registry = StandIn(context)
    registry.register("int", {"schema": '"int"'})
    registry.start()
    try:
        return Reading(registry.url, ca_file=ca_file)(VALUE)
    finally:
        registry.stop()


def get_a_token(context, ca_file):
    endpoint = TokenEndpoint()
    endpoint.socket = context.wrap_socket(endpoint.socket, server_side=True)
    url = endpoint.url.replace("http:", "https:")
    keys = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "ca_file": ca_file}
    with endpoint:
        return Tokens(OAuthBearer(token_endpoint_url=url, **keys)).current()


@pytest.mark.parametrize("make", [authority_without_key_usage, lambda: trustme.CA().create_child_ca()])
def test_a_named_authority_is_trusted(ask, make):
    authority = make()
    assert ask(authority.issue_cert("127.0.0.1"), authority)


def test_chain_and_host_are_verified(ask):
    authority = authority_without_key_usage()
    with pytest.raises((RegistryUnavailable, Refused), match="local issuer"):
        ask(trustme.CA().issue_cert("127.0.0.1"), authority)
    with pytest.raises((RegistryUnavailable, Refused), match="mismatch"):
        ask(authority.issue_cert("other.test"), authority)


@pytest.mark.parametrize("key", ["ca_file", "cert_file"])
def test_a_bad_file_is_named(tmp_path, key):
    (file := tmp_path / "file").write_text("no PEM")
    with pytest.raises(InputError, match=f"schema_registry.{key}: expected"):
        Reading("https://127.0.0.1", **{key: file})
