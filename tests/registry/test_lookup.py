"""Contexts, ids in headers, and Confluent Cloud's request headers."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import MessageField

from monitor.sources.registry import RegistryUnavailable
from tests.decode.feed import Feed
from tests.registry.reading import Reading, records
from tests.registry.writers import Writers, record

FIRST = b"\0\0\0\0\1\x54"


def register(registry, subject, schema, **more):
    return registry.register(subject, {"schema": json.dumps(schema), **more})["id"]


def test_one_id_names_a_schema_in_each_context(registry, read):
    register(registry, "labels-value", record(label="int"))
    register(registry, ":.staging:predictions-value", record(score="int"))
    batch = [records([FIRST], topic=topic) for topic in ("predictions", "labels")]
    assert [part.values for part in read.transcoder.poll(batch, 30)] == [[b'{"score":42}'], [b'{"label":42}']]


@pytest.mark.parametrize(
    ("subject", "section"), [("predictions-value", {}), ("com.example.Event", {"context": "staging"})]
)
def test_references_are_found_in_the_schemas_context(registry, subject, section):
    register(registry, "inner", record("Inner", wrong="int"))
    register(registry, ":.staging:inner", record("Inner", right="int"))
    references = [{"name": "Inner", "subject": "inner", "version": 1}]
    register(registry, f":.staging:{subject}", record(inner="Inner"), references=references)
    assert Reading(registry.url, **section)(b"\0\0\0\0\2\x54") == [{"inner": {"right": 42}}]


def test_a_flood_of_junk_hides_no_schema_in_a_context(registry, read):
    register(registry, "labels-value", "int")
    for kind in ("int", "long"):
        register(registry, ":.staging:predictions-value", kind)
    junk = [b"\0\0\0\1" + bytes([id]) for id in range(9)] * 2
    assert read(*junk, b"\0\0\0\0\2\x54") == [42]


def test_every_format_is_read_by_a_guid_in_a_header(registry, read):
    write = Writers(registry, in_header=True)
    values, headers = zip(
        write.avro(record(n="int", text="string"))({"n": 0, "text": "like a frame"}),
        write.protobuf("Rich.Label")({"id": 7, "label": True}),
        write.protobuf("Prediction")({}),
        write.json({"title": "Event", "type": "object"})({"id": 1}),
        (b"{}", [("__value_schema_id", None), ("other", b"\1")]),
        (b"\x54", [("__value_schema_id", b"\1" + bytes(16))]),
        strict=True,
    )
    assert (values[0][0], values[2]) == (0, b"")
    assert list(map(json.loads, read.transcoder.transcode(records(values, headers=headers)).values)) == [
        {"n": 0, "text": "like a frame"},
        {"id": 7, "label": True},
        {"id": 0, "score": 0},
        {"id": 1},
        {},
    ]
    assert "schema id 00000000-0000-0000-0000-000000000000, but the registry" in read.intake.explain()[0]


def test_a_key_is_read_by_its_own_header(registry):
    write = Writers(registry, in_header=True, part=MessageField.KEY)
    key, headers = write.avro({"type": "string"})("a1")
    read = Reading(registry.url, {"predictions": {"fields": {"id": "key:"}}})
    assert read.transcoder.transcode(records([b"{}"], [key], headers=[headers])).keys == [b"a1"]


def test_plain_json_is_read_under_a_header_that_was_copied(registry, read):
    write = Writers(registry, in_header=True)
    _, headers = write.avro(record(id="string"))({"id": "a"})
    assert read.transcoder.transcode(records([b'{"id": 1}'], headers=[headers])).values == [b'{"id": 1}']


def test_headers_are_fetched_with_a_registry_unless_turned_off(registry):
    assert Feed(schema_registry={"url": registry.url}).decoder.needs_headers
    assert not Feed(schema_registry={"url": registry.url, "schema_id_headers": False}).decoder.needs_headers


def test_the_cluster_and_the_identity_pool_are_named_as_confluents_client_names_them(registry):
    register(registry, "predictions-value", "int")
    registry.authorization = "Bearer t"
    registry.headers = {"target-sr-cluster": "lsrc-1", "Confluent-Identity-Pool-Id": "pool-1"}
    auth = {
        "credentials.source": "STATIC_TOKEN",
        "token": "t",
        "logical.cluster": "lsrc-1",
        "identity.pool.id": "pool-1",
    }
    theirs = SchemaRegistryClient({"url": registry.url} | {f"bearer.auth.{k}": v for k, v in auth.items()})
    assert theirs.get_schema(1).schema_str == '"int"'
    assert Reading(registry.url, token="t", logical_cluster="lsrc-1", identity_pool_id="pool-1")(FIRST) == [
        42
    ]
    with pytest.raises(RegistryUnavailable, match="401"):
        Reading(registry.url, token="t")(FIRST)
