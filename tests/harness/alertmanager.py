"""A real Alertmanager with the shipped routing, and a loopback webhook in place of each receiver."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.request import Request

import yaml

from tests.harness import programs
from tests.harness.server import Server, free_port, http

SHIPPED = Path(__file__).parents[2] / "config/alertmanager/alertmanager.yaml"


class Notice(NamedTuple):
    receiver: str
    status: str
    labels: dict[str, str]
    annotations: dict[str, str]


class Webhook:
    """Keeps what is posted to it."""

    def __init__(self) -> None:
        self.posts: list[tuple[str, Any]] = []
        posts = self.posts

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                posts.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"ok")

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def notices(self, receiver: str, alert: str) -> list[Notice]:
        return [
            Notice(receiver, post["status"], post["commonLabels"], post["commonAnnotations"])
            for path, post in self.posts
            if path == f"/{receiver}" and any(each["labels"]["alertname"] == alert for each in post["alerts"])
        ]

    def statuses(self, receiver: str, alert: str) -> list[str]:
        return [notice.status for notice in self.notices(receiver, alert)]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class Alertmanager(Server):
    def __init__(self, directory: Path, webhook: Webhook) -> None:
        super().__init__(directory)
        self.address = f"127.0.0.1:{free_port()}"
        self.config = yaml.safe_load(SHIPPED.read_text())
        self.config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        self.config["receivers"] = [
            {"name": each["name"], "webhook_configs": [{"url": f"{webhook.url}/{each['name']}"}]}
            for each in self.config["receivers"]
        ]

    def start(self) -> None:
        config = self.directory / "alertmanager.yaml"
        config.write_text(json.dumps(self.config))
        command = [
            programs.require("prometheus-alertmanager"),
            f"--config.file={config}",
            f"--storage.path={self.directory / 'data'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",  # or it would gossip on every interface
        ]
        self._launch(command, lambda: self._call("/-/ready"))

    def post(self, *alerts: dict[str, Any]) -> None:
        self._call("/api/v2/alerts", json.dumps(alerts).encode())

    def is_muted(self, alert: str) -> bool:
        found = json.loads(self._call("/api/v2/alerts"))
        return any(each["labels"]["alertname"] == alert and each["status"]["inhibitedBy"] for each in found)

    def _call(self, path: str, body: bytes | None = None) -> bytes:
        request = Request(f"http://{self.address}{path}", body, {"Content-Type": "application/json"})
        with http.open(request, timeout=10) as response:
            return bytes(response.read())
