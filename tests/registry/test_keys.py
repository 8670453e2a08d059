"""Ids from keys: encoded ones, and raw ones that also begin with a zero byte."""

from dataclasses import replace
from uuid import UUID

import pytest

from monitor.config import Config
from monitor.decode import Decoder, Intake
from monitor.sources.registry import transcoder_for
from tests.registry.reading import records
from tests.registry.writers import Writers, record

UUIDS = [
    UUID(int=7),
    UUID("00c0ffee-9a4d-4e6f-b1c2-7d8e9f0a1b2c"),
    UUID("00000000-014d-4e6f-b1c2-7d8e9f0a1b2c"),
]
# The third is also schema id 1, followed by an Avro long.
INTEGERS = [number.to_bytes(8) for number in (7, 1_700_000_000_000, 0x1_80_80_01, 2**55)]
RAW = [*(uuid.bytes for uuid in UUIDS), *INTEGERS]
RAW_IDS = [*map(str, UUIDS), *(key.decode(errors="backslashreplace") for key in INTEGERS)]


class Ids:
    def __init__(self, path, registry=None):
        section = {"schema_registry": {"url": registry.url}} if registry else {}
        config = Config.model_validate({"labels": {"fields": {"id": path}, "value": 1}, **section})
        self.intake = Intake()
        self._transcoder, self._decoder = (
            transcoder_for(config, config.schema_registry, self.intake),
            Decoder(config, self.intake, registry=config.schema_registry),
        )

    def __call__(self, *keys, value=b"{}"):
        batch = replace(records([value] * len(keys), keys, "labels"), timestamps=[10**12] * len(keys))
        plain = self._transcoder.transcode(batch)
        return [id for read in self._decoder.decode_records(plain, now=10**12) for id in read.ids]


@pytest.fixture
def key(registry):
    write = Writers(registry, "labels-key")
    return lambda schema, value: write.avro(schema)(value)


@pytest.mark.parametrize("path", ["key:", "id | key:", "key: | id"])
def test_a_primitive_or_a_record_of_one_field_is_the_id(registry, key, path):
    keys = [
        key({"type": "string"}, "a"),
        key({"type": "string"}, "ten digits"),
        key({"type": "long"}, 10_000),
        key(record(order="long"), {"order": 2**62 + 1}),
        key(record(order=["null", "string"]), {"order": "b"}),
    ]
    assert [len(keys[1]), len(keys[2])] == [16, 8]
    assert Ids(path, registry)(*keys) == ["a", "ten digits", "10000", str(2**62 + 1), "b"]


def test_a_record_of_one_field_keeps_the_text_that_older_state_has(registry, key):
    [id_] = Ids("key:", registry)(key(record(n="long"), {"n": 4}))
    assert (id_, id_.written) == ("4", '{"n":4}')


def test_a_path_leads_into_a_record(registry, key):
    keys = key(record(n="long"), {"n": 4}), key(record(shop="string", n="long"), {"shop": "x", "n": 5})
    assert Ids("key:n", registry)(*keys) == ["4", "5"]


@pytest.mark.parametrize("path", ["key:", "key:n", "id | key:", "key: | id"])
def test_without_a_registry_an_encoded_key_is_rejected_with_the_cause(key, path):
    ids = Ids(path)
    assert ids(key({"type": "string"}, "ten digits"), key(record(n="long"), {"n": 4})) == []
    assert "2 rejected as bad_id" in ids.intake.explain()[0]
    assert "a key that no `schema_registry` has decoded" in ids.intake.explain()[0]
    assert "Set `schema_registry`" in ids.intake.warnings["encoded_keys"]


def test_a_key_that_a_record_does_not_need_cannot_reject_it(registry):
    for ids in (Ids("id | key:"), Ids("id | key:", registry)):
        assert ids(b"\0\0\0\0\x63x", value=b'{"id": "a"}') == ["a"]
        assert ids(b"\0\0\0\0\x63x") == []


def test_raw_keys_are_left_alone_without_a_registry():
    ids = Ids("key:")
    assert ids(*RAW) == RAW_IDS
    assert not ids.intake.warnings


@pytest.mark.parametrize("fault", [None, 403, 503])
def test_raw_keys_are_left_alone_whatever_the_registry_answers(registry, fault):
    registry.register("orders-key", {"schema": '"long"'})
    registry.fault = lambda path: fault
    assert Ids("key:", registry)(*RAW) == RAW_IDS


def test_raw_keys_are_asked_about_once(registry):
    ids = Ids("key:", registry)
    ids(*RAW)
    registry.requests.clear()
    assert ids(*RAW) == RAW_IDS
    assert not registry.requests
