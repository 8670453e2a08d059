"""Finds a reader for each schema id, with few requests."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from monitor.config.kafka import SchemaRegistry
from monitor.http_client import in_background
from monitor.sources.registry.avro import AvroReader
from monitor.sources.registry.json_schema import JsonSchemaReader
from monitor.sources.registry.protobuf import ProtobufReader
from monitor.sources.registry.rest_api import (
    PROTOBUF,
    BadAnswer,
    RegistryClient,
    RegistryUnavailable,
    Schema,
    SchemaId,
    split_subject,
)
from monitor.sources.registry.values import Unreadable
from monitor.units import SECOND

log = logging.getLogger(__name__)

ToJson = Callable[[bytes], bytes]
Readers = dict[SchemaId, ToJson | str]
"""For each id its reader, or why there is none."""

MAX_ID = 2**31 - 1
MAX_CACHED = 2000
MISSES_BEFORE_LISTING = 4
RETRY_AFTER = 1 * SECOND
LOG_INTERVAL = 30 * SECOND
_FORMATS: dict[str, Callable[[Schema], ToJson]] = {
    "AVRO": AvroReader,
    PROTOBUF: ProtobufReader,
    "JSON": JsonSchemaReader,
}
_UNKNOWN = "the registry does not know it"
_SKIPPED = "schema_registry.skip_ids names it"
_RAW = "it is no schema of this topic's keys"


class SchemaCache:
    """Gives each id a reader, or the definite reason that it has none.

    Readers are kept, since a schema never changes. A miss is not: that id may be registered next.
    """

    def __init__(self, section: SchemaRegistry) -> None:
        self._client = RegistryClient(section)
        self._skipped = set(section.skip_ids)
        self._cache: dict[SchemaId, ToJson] = {}
        self._raw: dict[SchemaId, str] = {}  # kept, or every batch of integer keys would take a request
        self.with_raw_keys: set[str] = set()
        """The subjects whose topics have held a key that names no schema."""

    def cached(self, ids: Mapping[SchemaId, int]) -> Readers | None:
        """None unless they are all known without a request."""
        readers: Readers = {}
        for id in ids:
            reader = self._known(id)
            if reader is None:
                return None
            readers[id] = reader
        return readers

    def look_up(self, ids: Mapping[SchemaId, int]) -> Readers:
        """Raises `RegistryUnavailable`. `ids` counts each one's records, so that junk is asked about last."""
        readers: Readers = {}
        listed: set[int] | None = None
        misses, registry_failed = 0, False
        for id in sorted(ids, key=lambda id: (id.maybe_raw, -ids[id], int(id.id))):
            if reader := self._known(id):
                readers[id] = reader
            elif isinstance(id.id, int) and (id.id > MAX_ID or (listed is not None and id.id not in listed)):
                readers[id] = _UNKNOWN
            elif registry_failed and self._is_likely_raw(id):
                readers[id] = _RAW
            else:
                try:
                    readers[id] = self._load(id)
                except RegistryUnavailable as error:
                    if not self._is_likely_raw(id):
                        raise _with_way_out(error, id) from None
                    readers[id], registry_failed = _RAW, True
                if readers[id] == _UNKNOWN:
                    misses += 1
                    if misses == MISSES_BEFORE_LISTING:
                        listed = self._trusted_list()
        return readers

    def _known(self, id: SchemaId) -> ToJson | str | None:
        if id.id in self._skipped:
            return self._missed(id, _SKIPPED)
        return self._cache.get(id) or self._raw.get(id)

    def _is_likely_raw(self, id: SchemaId) -> bool:
        """Then the key is not worth holding the stream for."""
        return id.maybe_raw and id.subject in self.with_raw_keys and not self._has_schemas(id.subject)

    def _has_schemas(self, subject: str) -> bool:
        return any(known.subject == subject for known in self._cache)

    def _trusted_list(self) -> set[int] | None:
        """Access rules may hide schemas from the list; then it proves nothing."""
        listed = self._client.ids()
        in_use = {known.id for known in self._cache if isinstance(known.id, int)}
        return listed if listed and listed >= in_use else None

    def _load(self, id: SchemaId) -> ToJson | str:
        try:
            if id.maybe_raw and not self._may_be_for_keys(id):
                return self._missed(id, _RAW)
            schema = self._client.schema(id)
            if schema is None:
                return self._missed(id, _UNKNOWN)
            reader = _reader(schema)
        except Unreadable as error:
            return str(error)
        _make_room(self._cache)
        self._cache[id] = reader
        self._raw.pop(id._replace(maybe_raw=True), None)
        return reader

    def _missed(self, id: SchemaId, cause: str) -> str:
        if id.maybe_raw:
            _make_room(self._raw)
            self._raw[id] = cause
            self.with_raw_keys.add(id.subject)
        return cause

    def _may_be_for_keys(self, id: SchemaId) -> bool:
        """An integer's high bytes can spell another topic's id. A mirror puts a prefix on a topic's name."""
        if self._has_schemas(id.subject):
            return True
        subjects = self._client.subjects(id)
        if subjects is None:
            return True
        names = [split_subject(subject)[1] for subject in subjects]
        return any(
            f".{id.subject}".endswith(f".{name}") or not name.endswith(("-key", "-value")) for name in names
        )


def _with_way_out(error: RegistryUnavailable, id: SchemaId) -> RegistryUnavailable:
    """Redpanda answers 403 to an id that does not exist, and a registry with no GUIDs a bare 404 to each."""
    if not (isinstance(error, BadAnswer) and error.status in (403, 404)):
        return error
    return RegistryUnavailable(
        f"{error}. If there is no such schema, add {id.id} to schema_registry.skip_ids to reject its records"
    )


def _reader(schema: Schema) -> ToJson:
    if schema.kind not in _FORMATS:
        raise Unreadable(f"schemas of type {schema.kind!r:.60} are not supported")
    try:
        return _FORMATS[schema.kind](schema)
    except Exception as error:  # each library has its own kinds
        raise Unreadable(f"the schema cannot be used: {error!r:.200}") from None


def _make_room(cache: dict[SchemaId, Any]) -> None:
    if len(cache) >= MAX_CACHED:
        del cache[next(iter(cache))]


class BackgroundLookup:
    """Asks for a batch's schemas on a thread, so that the service's loop never waits on the registry.

    It raises nothing: a failure is logged at a bounded rate, and the lookup is tried again.
    """

    def __init__(self, schemas: SchemaCache) -> None:
        self._schemas = schemas
        self._attempt: Future[Readers] | None = None
        self._failing = False
        self._next_log = 0.0
        self._logged = False

    def poll(self, ids: Mapping[SchemaId, int], timeout: float) -> Readers | None:
        """None until the registry has answered for them all. Pass the same ids until then."""
        if self._attempt is None:
            readers = self._schemas.cached(ids)
            if readers is not None:
                return readers
            self._attempt = in_background(lambda: self._look_up(ids))
        attempt = self._attempt
        try:
            error = attempt.exception(timeout)
        except TimeoutError:
            return None
        self._attempt = None
        self._failing = error is not None
        if error is None:
            if self._logged:
                log.info("The Schema Registry answers again, and reading has resumed")
            self._logged = False
            return attempt.result()
        if time.monotonic() >= self._next_log:
            self._next_log = time.monotonic() + LOG_INTERVAL / SECOND
            self._logged = True
            # An answer of an unforeseen shape is no definite answer either.
            cause = str(error) if isinstance(error, RegistryUnavailable) else repr(error)
            log.warning("Holding the stream until the Schema Registry answers: %s", cause)
        return None

    def _look_up(self, ids: Mapping[SchemaId, int]) -> Readers:
        if self._failing:
            time.sleep(RETRY_AFTER / SECOND)
        return self._schemas.look_up(ids)
