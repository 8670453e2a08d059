"""A Kubernetes API server and its etcd, on loopback. There is no node, so no pod ever runs."""

import secrets
import subprocess
from pathlib import Path

import trustme

from tests.harness import programs
from tests.harness.server import Server, free_port, is_listening


class Etcd(Server):
    def start(self) -> None:
        port = free_port()
        self.url, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        command = [
            programs.require("etcd"),
            f"--data-dir={self.directory / 'data'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        self._launch(command, lambda: is_listening(port))


class ApiServer(Server):
    def __init__(self, directory: Path, etcd: Etcd) -> None:
        super().__init__(directory)
        self._etcd = etcd
        self._port = free_port()
        self._token = secrets.token_hex()
        self._ca = directory / "ca.pem"
        self._kubeconfig = directory / "kubeconfig"  # empty, so that the user's own cluster is never reached

    def start(self) -> None:
        key, chain, tokens = (self.directory / name for name in ("key.pem", "chain.pem", "tokens.csv"))
        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(self._ca)
        certificate.private_key_pem.write_to_path(key)
        certificate.cert_chain_pems[0].write_to_path(chain)
        tokens.write_text(f"{self._token},test,test,system:masters\n")
        self._kubeconfig.touch()
        command = [
            programs.require("kube-apiserver"),
            f"--etcd-servers={self._etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # which allows a loopback address
            f"--secure-port={self._port}",
            f"--tls-cert-file={chain}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer=https://127.0.0.1:{self._port}",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]
        self._launch(command, lambda: self.kubectl("get", "--raw=/readyz").returncode == 0)

    def kubectl(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [
            programs.require("kubectl"),
            f"--kubeconfig={self._kubeconfig}",
            f"--cache-dir={self.directory / 'cache'}",
            f"--server=https://127.0.0.1:{self._port}",
            f"--certificate-authority={self._ca}",
            f"--token={self._token}",
            *arguments,
        ]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
