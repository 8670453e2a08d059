"""A real Prometheus that scrapes and evaluates every second."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode

from tests.harness import programs
from tests.harness.server import Server, free_port, http


class Prometheus(Server):
    """`targets` and `alertmanager` are HOST:PORT. The scrape job is named `classifier-monitor`."""

    def __init__(
        self,
        directory: Path,
        targets: Sequence[str],
        rule_files: Sequence[Path] = (),
        alertmanager: str | None = None,
    ) -> None:
        super().__init__(directory)
        self.address = f"127.0.0.1:{free_port()}"
        self._config: dict[str, Any] = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "classifier-monitor", "static_configs": [{"targets": targets}]}],
            "rule_files": [str(path.resolve()) for path in rule_files],
        }
        if alertmanager:
            self._config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}

    def start(self) -> None:
        config = self.directory / "prometheus.yml"
        config.write_text(json.dumps(self._config))
        command = [
            programs.require("prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={self.directory / 'data'}",
            f"--web.listen-address={self.address}",
        ]
        self._launch(command, lambda: self._get("/-/ready"))

    def query(self, promql: str) -> list[tuple[dict[str, str], float]]:
        """The labels and value of each series of an instant vector."""
        try:
            answer = json.loads(self._get("/api/v1/query?" + urlencode({"query": promql})))
        except HTTPError as error:
            raise AssertionError(f"Prometheus refused {promql}: {error.read().decode()}") from None
        return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]

    def _get(self, path: str) -> bytes:
        with http.open(f"http://{self.address}{path}", timeout=10) as response:
            return bytes(response.read())
