"""A real Apicurio Registry, in memory, on loopback."""

from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.harness import programs
from tests.harness.programs import apicurio_jar
from tests.harness.server import Server, free_port


class Apicurio(Server):
    """`url` serves Confluent's API."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}/apis/ccompat/v6"

    def start(self) -> None:
        quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"]
        address = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self._port}"]
        self._launch([programs.require("java"), *quick, *address, "-jar", str(apicurio_jar())], self._answers)

    def _answers(self) -> bool:
        try:
            build_opener(ProxyHandler({})).open(f"{self.url}/subjects", timeout=5).close()
        except OSError:
            return False
        return True
