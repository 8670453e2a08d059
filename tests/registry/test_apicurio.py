"""Against a real registry."""

import json
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from monitor.sources.registry import RegistryUnavailable
from tests.harness.apicurio import Apicurio
from tests.registry.reading import records
from tests.registry.writers import Writers, record

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with Apicurio(tmp_path_factory.mktemp("apicurio")) as running:
        yield running


@pytest.fixture
def write(registry):
    return Writers(registry, subject=None)


def register(registry, subject, kind, schema):
    body = json.dumps({"schemaType": kind, "schema": schema}).encode()
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
    with build_opener(ProxyHandler({})).open(
        Request(f"{registry.url}/subjects/{subject}/versions", body, headers)
    ) as answer:
        return b"\0" + json.load(answer)["id"].to_bytes(4)


def test_every_format_is_read_and_unknown_ids_are_rejected(write, read):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Label", "type": "object"}
    values = [
        write.avro(record(id="long", score="float"))({"id": 1, "score": 0.29}),
        write.protobuf("Prediction")({"id": 2, "score": 0.5}),
        write.json(schema)({"id": 3}),
    ]
    unknown = [b"\0" + id.to_bytes(4) + b"x" for id in (0, *range(900, 906))]
    assert read(*unknown, *values) == [{"id": 1, "score": 0.29}, {"id": 2, "score": 0.5}, {"id": 3}]
    assert read.rejected == {"malformed": 7}


def test_a_guid_holds_the_stream_since_this_registry_has_none(read):
    batch = records([b"\2"], headers=[[("__value_schema_id", b"\1" + bytes(16))]])
    with pytest.raises(RegistryUnavailable, match="skip_ids"):
        read.transcoder.transcode(batch)


def test_protobuf_that_was_registered_as_text_holds_the_stream(registry, read):
    frame = register(registry, "text", "PROTOBUF", 'syntax = "proto3"; message A {int64 id = 1;}')
    with pytest.raises(RegistryUnavailable, match="ignores format=serialized"):
        read(frame + b"\0\x08\1")
