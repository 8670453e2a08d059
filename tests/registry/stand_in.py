"""A loopback stand-in for the part of a Schema Registry's REST API that serializers and the monitor use."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import NAMESPACE_OID, uuid5

from tests.harness import free_port

NOT_FOUND = 404, {"error_code": 40403, "message": "Schema not found"}
PAGE = 2  # shorter than what is asked for, as a real registry's may be


class StandIn:
    def __init__(self, tls=None):
        self.port, self._tls = free_port(), tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.schemas, self.subjects, self.requests = [], {}, []
        self._contexts, self._guids = {"": self.schemas}, {}
        self.authorization, self.headers = None, {}
        self.fault = lambda path: None  # may give a status to answer with, or "hang"
        self._server = None

    def start(self):
        self._stopped = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.registry = self
        self._server.handle_error = lambda *_: None  # clients that gave up on a hang
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, body):
        body = {key: body[key] for key in ("schema", "schemaType", "references") if body.get(key)}
        if body.get("schemaType") == "AVRO":
            del body["schemaType"]
        schemas = self._contexts.setdefault(_context(subject), [])
        if body not in schemas:
            schemas.append(body)
        id, versions = schemas.index(body) + 1, self.subjects.setdefault(subject, [])
        if id not in versions:
            versions.append(id)
        guid = str(uuid5(NAMESPACE_OID, json.dumps(body)))
        self._guids[guid] = body
        return {"id": id, "guid": guid, "subject": subject, "version": versions.index(id) + 1, **body}

    def answer(self, path, headers, posted):
        url = urlsplit(path)
        query = parse_qs(url.query)
        path = re.sub(r"[?&]subject=[^&]*", "", path)  # `requests` and `fault` go by the rest
        self.requests.append(path)
        if (fault := self.fault(path)) == "hang":
            self._stopped.wait()
        wanted = {"Authorization": self.authorization, **self.headers}
        if fault or any(headers[name] != value for name, value in wanted.items()):
            status = 503 if fault == "hang" else fault or 401
            return status, {"error_code": status, "message": "no"}
        steps = [unquote(step) for step in url.path.split("/")[1:]]
        if posted:
            return 200, self.register(steps[1], posted)
        return self._get(steps, query)

    def _get(self, steps, query):
        match steps:
            case ["subjects", subject, "versions", version]:
                found = [
                    e for e in self._entries() if e["subject"] == subject and str(e["version"]) == version
                ]
                return (200, found[-1] | self._schema(found[-1], query)) if found else NOT_FOUND
            case ["schemas", "ids", id] if int(id) < 2**31:
                return (
                    (200, self._schema(uses[0], query)) if (uses := self._uses(int(id), query)) else NOT_FOUND
                )
            case ["schemas", "ids", id, "versions"]:
                return (200, uses) if (uses := self._uses(int(id), query)) else NOT_FOUND
            case ["schemas", "guids", guid]:
                return (200, _formatted(self._guids[guid], query)) if guid in self._guids else NOT_FOUND
            case ["schemas"]:
                everywhere = query.get("subjectPrefix") == [":*:"]
                entries = [entry for entry in self._entries() if everywhere or not _context(entry["subject"])]
                return 200, entries[int(query["offset"][0]) :][:PAGE]
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _entries(self):
        return [
            {"id": id, "subject": subject, "version": version}
            for subject, ids in self.subjects.items()
            for version, id in enumerate(ids, 1)
        ]

    def _uses(self, id, query):
        """In the named context, else in one that has the id under this subject, else in the default."""
        [subject] = query.get("subject", [""])
        uses = [entry for entry in self._entries() if entry["id"] == id]
        holding = [_context(use["subject"]) for use in uses if use["subject"].rpartition(":")[2] == subject]
        context = _context(subject) or min(holding, default="")
        return [use for use in uses if _context(use["subject"]) == context]

    def _schema(self, entry, query):
        return _formatted(self._contexts[_context(entry["subject"])][entry["id"] - 1], query)


def _context(subject):
    return subject.rpartition(":")[0]


def _formatted(body, query):
    as_text = body.get("schemaType") == "PROTOBUF" and query.get("format") != ["serialized"]
    return body | {"schema": 'syntax = "proto3";'} if as_text else body


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        posted = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        status, body = self.server.registry.answer(self.path, self.headers, posted)
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
