"""The registry's REST API: a schema with its references, and the ids that exist."""

import json
import re
import time
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode
from uuid import UUID

from monitor.config import secrets
from monitor.config.kafka import SchemaRegistry
from monitor.errors import InputError, MonitorError
from monitor.http_client import NoAnswer, basic_authorization, request
from monitor.sources.registry.values import Unreadable
from monitor.sources.tls import client_context

REQUESTS_PER_SECOND = 50
PROTOBUF = "PROTOBUF"
# No such subject, version or schema. A bare 404 comes from a proxy or a wrong URL, and proves nothing.
_NOT_FOUND = (40401, 40402, 40403)
_NOT_OFFERED = (403, 404, 405, 501)
_ADVICE = {
    200: "not JSON; is the URL right?",
    401: "the credentials are missing or wrong",
    403: "access is denied",
    404: "is the URL right?",
}
_SERIALIZED = "format=serialized"  # a descriptor in base64, instead of .proto text
_PAGE = 1000
_CONTEXT = re.compile(r"(:\.[^:]*:)?(.*)", re.DOTALL)  # as in :.staging:orders-value


class RegistryUnavailable(MonitorError):
    """The registry gave no definite answer. Nothing was counted, so the same records can be tried again."""


class BadAnswer(RegistryUnavailable):
    """It answered, but not with what was asked for."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class SchemaId(NamedTuple):
    """An id names a schema within one context, which the registry finds by the subject."""

    subject: str
    id: int | UUID
    maybe_raw: bool = False  # it is from a key that may as well be a raw integer or UUID


@dataclass(frozen=True)
class Schema:
    kind: str
    text: str
    references: dict[str, str]
    """Direct and indirect ones by name, each after those that it needs."""


class RegistryClient:
    """Asks the configured URLs in turn, at a bounded rate. Use it from one thread at a time.

    Making one raises `InputError` for a bad secret or certificate. After that, every fault is a
    `RegistryUnavailable`, and None means that the registry itself says that there is no such thing.
    """

    def __init__(self, section: SchemaRegistry) -> None:
        self._section = section
        self._urls = list(section.url)
        self._next_request = 0.0
        self._context = f":.{section.context.removeprefix('.')}:" if section.context else ""
        self._headers()
        self._tls = client_context(section, "schema_registry", certificate_key="cert")

    def schema(self, id: SchemaId) -> Schema | None:
        """Raises `Unreadable` if it refers to a schema that the registry does not have."""
        body = self._get(self._path(id))
        if body is None:
            return None
        kind = _checked(body).get("schemaType") or "AVRO"
        if kind == PROTOBUF:
            body = _checked(self._descriptor(id))
        references: dict[str, str] = {}
        if body.get("references"):
            self._gather(body, kind, self._context_of(id, body), references, set())
        if kind == PROTOBUF and any(";" in text for text in (body["schema"], *references.values())):
            raise RegistryUnavailable(f"the Schema Registry ignores {_SERIALIZED}, which Protobuf needs")
        return Schema(kind, body["schema"], references)

    def subjects(self, id: SchemaId) -> list[str] | None:
        """Those that hold the schema. None if this registry, or this user, cannot list them."""
        if isinstance(id.id, UUID):
            return None
        try:
            return [use["subject"] for use in self._uses(id)]
        except BadAnswer as answer:
            if answer.status in _NOT_OFFERED:
                return None
            raise

    def ids(self) -> set[int] | None:
        """Those of every context. None if this registry, or this user, cannot list them."""
        everywhere = self._list_ids("&subjectPrefix=:*:")
        return self._list_ids("") if everywhere == set() else everywhere  # it may know no contexts

    def _list_ids(self, query: str) -> set[int] | None:
        seen: set[tuple[int, str, int]] = set()
        while True:
            try:
                page = self._get(f"/schemas?deleted=true&offset={len(seen)}&limit={_PAGE}{query}")
                entries = {(entry["id"], entry["subject"], entry["version"]) for entry in page}
            except (BadAnswer, TypeError, KeyError):
                return None
            if entries <= seen:  # the end, or a registry that does not page
                return {id for id, _, _ in seen}
            seen |= entries

    def _uses(self, id: SchemaId) -> Any:
        return self._get(self._path(id, "/versions", deleted="true")) or ()

    def _descriptor(self, id: SchemaId) -> Any:
        try:
            return self._get(self._path(id, format="serialized"))
        except BadAnswer as answer:
            # Karapace fails here for a schema with references, but serves it by subject.
            uses = self._uses(id) if answer.status == 500 else ()
            if not uses:
                raise
            return self._version(uses[0]["subject"], uses[0]["version"], PROTOBUF)

    def _context_of(self, id: SchemaId, body: Any) -> str:
        subjects = [body["subject"]] if body.get("subject") else self.subjects(id)
        return (split_subject(subjects[0])[0] if subjects else "") or self._context

    def _gather(self, body: Any, kind: str, context: str, found: dict[str, str], entered: set[str]) -> None:
        for reference in body.get("references") or ():
            name = reference["name"]
            if name in entered:
                continue
            entered.add(name)
            its_context, subject = split_subject(reference["subject"])
            its_context = its_context or context
            referred = self._version(its_context + subject, reference["version"], kind)
            if referred is None:
                raise Unreadable(f"it refers to {name!r}, which the registry does not have")
            self._gather(_checked(referred), kind, its_context, found, entered)
            found[name] = referred["schema"]

    def _version(self, subject: str, version: int, kind: str) -> Any:
        query = "deleted=true" + (f"&{_SERIALIZED}" if kind == PROTOBUF else "")
        return self._get(f"/subjects/{quote(subject, safe='')}/versions/{version}?{query}")

    def _path(self, id: SchemaId, route: str = "", **query: str) -> str:
        if isinstance(id.id, UUID):
            return f"/schemas/guids/{id.id}{route}?{urlencode(query)}".rstrip("?")
        query["subject"] = self._context or id.subject
        return f"/schemas/ids/{id.id}{route}?{urlencode(query)}"

    def _get(self, path: str) -> Any:
        time.sleep(max(0, self._next_request - time.monotonic()))
        self._next_request = time.monotonic() + 1 / REQUESTS_PER_SECOND
        failures = []
        for _ in range(len(self._urls)):
            try:
                return self._get_from(self._urls[0], path)
            except RegistryUnavailable as failure:
                failures.append(failure)
                self._urls.append(self._urls.pop(0))
        # A refusal says more than another server's outage.
        refusals = [
            failure for failure in failures if isinstance(failure, BadAnswer) and failure.status < 500
        ]
        raise (refusals or failures)[0]

    def _get_from(self, url: str, path: str) -> Any:
        try:
            status, content = request(
                url + path, self._headers(), timeout=self._section.timeout, tls=self._tls
            )
        except (NoAnswer, InputError) as error:
            raise RegistryUnavailable(f"cannot reach the Schema Registry at {url}: {error}") from None
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        if status == 200 and body is not None:
            return body
        if status == 404 and isinstance(body, dict) and body.get("error_code") in _NOT_FOUND:
            return None
        answer = f"{status} ({_ADVICE[status]})" if status in _ADVICE else status
        raise BadAnswer(status, f"the Schema Registry at {url} answered {answer} to GET {path}")

    def _headers(self) -> dict[str, str]:
        """Files are read for each request, so that a rotated secret needs no restart."""
        section = self._section
        headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if section.logical_cluster:
            headers["target-sr-cluster"] = section.logical_cluster
        if section.identity_pool_id:
            headers["Confluent-Identity-Pool-Id"] = section.identity_pool_id
        if section.username:
            password = secrets.read(section, "schema_registry", "password")
            headers["Authorization"] = basic_authorization(section.username, password)
        elif section.has("token"):
            token = secrets.read(section, "schema_registry", "token").strip()
            if not (token.isascii() and token.isprintable()):
                raise InputError("schema_registry: the token must be one line of ASCII")
            headers["Authorization"] = f"Bearer {token}"
        return headers


def split_subject(subject: str) -> tuple[str, str]:
    """Its context, which is empty for the default one, and its name."""
    context, name = _CONTEXT.findall(subject)[0]
    return context, name


def _checked(body: Any) -> Any:
    if not isinstance(body, dict) or not isinstance(body.get("schema"), str):
        raise RegistryUnavailable("the Schema Registry's answer holds no schema; is the URL right?")
    return body
