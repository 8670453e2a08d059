"""One real broker with a listener for each way of securing Kafka."""

from pathlib import Path
from typing import Any

import trustme
from cryptography.hazmat.primitives import serialization
from kafka.admin import UserScramCredentialUpsertion

from tests.harness.broker import Broker
from tests.harness.server import free_port

USER, PASSWORD, KEY_PASSWORD = "monitor", "right-pa55word", "key-pa55phrase"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
# MISNAMED advertises a name that the certificate lacks.
LISTENERS = {"TLS": "SSL", "MTLS": "SSL", "MISNAMED": "SSL", "SASLTLS": "SASL_SSL", "SASL": "SASL_PLAINTEXT"}
_MODULES = "org.apache.kafka.common.security"
_JAAS = {
    "PLAIN": f'{_MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
    **dict.fromkeys(SCRAM, f"{_MODULES}.scram.ScramLoginModule required;"),
    "OAUTHBEARER": (
        f'{_MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="b";'
    ),
}


def identity(authority: trustme.CA, directory: Path) -> dict[str, str]:
    """The `kafka.ssl` keys for a new client certificate, whose key is encrypted."""
    issued = authority.issue_cert("monitor.test")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    encryption = serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
    certificate_file, key_file = directory / "client.pem", directory / "client.key"
    issued.cert_chain_pems[0].write_to_path(certificate_file)
    key_file.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    )
    return {
        "certificate_file": str(certificate_file),
        "key_file": str(key_file),
        "key_password": KEY_PASSWORD,
    }


class SecuredBroker(Broker):
    """`address`, `admin` and `send` use a plaintext listener. SASL sessions last two seconds.

    No consumer group ever gets a coordinator, since one node cannot hold three replicas of the offsets topic.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__(directory, properties={"offsets.topic.replication.factor": 3})
        self.authority = trustme.CA()
        self.ca_file = directory / "ca.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        keystore = directory / "broker.pem"
        issued = self.authority.issue_cert("127.0.0.1")
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        keystore.write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in LISTENERS}
        listeners = ",".join([str(self._properties["listeners"]), *map("://".join, self.addresses.items())])
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **LISTENERS}
        self._properties |= {
            "listeners": listeners,
            "advertised.listeners": listeners.replace("MISNAMED://127.0.0.1", "MISNAMED://localhost"),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "num.network.threads": 1,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.mtls.ssl.client.auth": "required",
            "connections.max.reauth.ms": 2000,
        }
        for listener, mechanisms in {"sasltls": list(_JAAS), "sasl": ["PLAIN"]}.items():
            self._properties[f"listener.name.{listener}.sasl.enabled.mechanisms"] = ",".join(mechanisms)
            for name in mechanisms:
                self._properties[f"listener.name.{listener}.{name.lower()}.sasl.jaas.config"] = _JAAS[name]

    def start(self) -> None:
        super().start()
        self.set_password(USER, PASSWORD)

    def set_password(self, user: str, password: str) -> None:
        for mechanism in SCRAM:  # a request may change a user only once
            change = UserScramCredentialUpsertion(user, mechanism, password)
            assert self.admin.alter_user_scram_credentials([change]) == {user: None}

    def settings(self, listener: str, ssl: dict[str, Any] | None = None, **more: Any) -> dict[str, Any]:
        """A `kafka` section for this listener, which trusts the broker."""
        trust = {"ssl": {"ca_file": str(self.ca_file), **(ssl or {})}} if "SSL" in LISTENERS[listener] else {}
        return {"bootstrap_servers": self.addresses[listener], **trust, **more}
