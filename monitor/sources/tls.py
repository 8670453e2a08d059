"""The TLS context of every client: Kafka's, the Schema Registry's and the token endpoint's."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from monitor.config.secrets import WithFiles, key_in_use, read
from monitor.errors import InputError


def client_context(section: WithFiles, prefix: str, certificate_key: str = "certificate") -> ssl.SSLContext:
    """Verifies chain and host, by the section's `ca` or else the system's authorities."""
    # From Python 3.13 `create_default_context` is strict about extensions, which Strimzi's authorities lack.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an authority that is named need not be a root
    if not section.has("ca"):
        context.load_default_certs()
    elif not _load_certificates(context, read(section, prefix, "ca")):
        raise InputError(f"{key_in_use(section, prefix, 'ca')}: expected certificates in PEM")
    if section.has(certificate_key):
        _load_identity(context, section, prefix, certificate_key)
    return context


def _load_certificates(context: ssl.SSLContext, pem: str) -> bool:
    try:
        # Bundles name their authorities in comments, in any alphabet.
        context.load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        return False
    return True


def _load_identity(context: ssl.SSLContext, section: WithFiles, prefix: str, certificate_key: str) -> None:
    def blame(key: str, cause: str) -> NoReturn:
        raise InputError(f"{key_in_use(section, prefix, key)}: {cause}") from None

    encrypted = False

    def key_password() -> str:
        nonlocal encrypted
        encrypted = True
        return read(section, prefix, "key_password")

    certificate = read(section, prefix, certificate_key)
    if not _load_certificates(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), certificate):
        blame(certificate_key, "expected a certificate in PEM")
    bundled = "PRIVATE KEY" in certificate and not section.has("key")
    key = certificate if bundled else read(section, prefix, "key")
    try:
        with _nameless_file(certificate) as certificate_path, _nameless_file(key) as key_path:
            context.load_cert_chain(certificate_path, key_path, key_password)
    except (ssl.SSLError, ValueError) as error:
        if "MISMATCH" in str(error) or "NO_CERTIFICATE_ASSIGNED" in str(error):
            blame("key", "it is not the key of the client certificate")
        if encrypted:
            blame("key_password", "it does not decrypt the key")
        blame("key", "expected a private key in PEM")


@contextmanager
def _nameless_file(text: str) -> Iterator[str]:
    """`ssl` loads a key only from a path. Where it can be, this one is in memory."""
    in_memory = hasattr(os, "memfd_create")
    with open(os.memfd_create("pem"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
