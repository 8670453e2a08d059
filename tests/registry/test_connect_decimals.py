"""Kafka Connect's decimals, in each form that its converters write."""

import json
from base64 import b64encode
from dataclasses import replace
from decimal import Decimal

import pytest

from monitor.config import Config
from monitor.config.loading import parse_yaml
from monitor.decode import Decoder
from monitor.doctor.survey import Survey
from monitor.engine.join.mismatch import FirstIds
from monitor.units import DAY, wall_clock
from tests.decode.preset_records import PRESETS
from tests.driver import columns
from tests.harness.monitor import Monitor
from tests.registry.reading import Reading, records
from tests.registry.writers import record

NAME = "org.apache.kafka.connect.data.Decimal"


def unscaled(text):
    """As Java's BigDecimal gives them: the bytes and the scale."""
    digits = int(text.replace(".", ""))
    return digits.to_bytes(digits.bit_length() // 8 + 1, signed=True), -Decimal(text).as_tuple().exponent


def base64(text):
    return b64encode(unscaled(text)[0]).decode()


def parameters(text):
    return {"scale": str(unscaled(text)[1])}


def json_type(text):
    kind = {"type": "number", "title": NAME, "connect.type": "bytes", "connect.parameters": parameters(text)}
    return {"oneOf": [{"type": "null"}, kind]}


def registered(registry, schema, body):
    entry = registry.register("s", {"schemaType": "JSON", "schema": json.dumps(schema)})
    return b"\0" + entry["id"].to_bytes(4) + json.dumps(body).encode()


def inline(row, **more):
    fields = [
        {"field": k, "type": "bytes", "name": NAME, "parameters": parameters(v)} for k, v in row.items()
    ]
    payload = {key: base64(text) for key, text in row.items()} | more
    return json.dumps({"schema": {"type": "struct", "fields": fields}, "payload": payload}).encode()


@pytest.fixture
def forms(registry, write):
    def avro(row):
        types = {
            key: {"type": "bytes", "connect.name": NAME, "connect.parameters": parameters(text)}
            for key, text in row.items()
        }
        return write.avro(record(**types))({key: unscaled(text)[0] for key, text in row.items()})

    def avro_variable(row):
        types = {key: record(f"Scaled_{key}", value="bytes", scale="int") for key in row}
        values = {key: dict(zip(("value", "scale"), unscaled(v), strict=True)) for key, v in row.items()}
        return write.avro(record(**types))(values)

    def plain(spell):
        return lambda row: json.dumps({k: spell(*unscaled(text)) for k, text in row.items()}).encode()

    return {
        "avro": avro,
        "avro variable": avro_variable,
        "json schema": lambda row: registered(
            registry,
            {"properties": {key: json_type(text) for key, text in row.items()}},
            {key: base64(text) for key, text in row.items()} | {"unused": "\ud83d"},
        ),
        "inline": inline,
        "inline with NaN": lambda row: inline(row, unused=float("nan")),
        "variable": plain(lambda raw, scale: {"scale": scale, "value": b64encode(raw).decode()}),
        "avro's json": plain(
            lambda raw, scale: {
                "io.debezium.data.VariableScaleDecimal": {"scale": scale, "value": raw.decode("latin-1")}
            }
        ),
    }


def decoded(registry, values, keys=None, **paths):
    def fields(*names):
        return {name: f"payload.{name} | {name}" for name in names} | paths

    config = {
        "predictions": {"topic": "predictions", "fields": fields("id", "score", "weight")},
        "labels": {"topic": "predictions", "fields": fields("id", "label")},
    }
    read = Reading(registry.url, config)
    plain = read.transcoder.transcode(records(values, keys))
    events = Decoder(Config.model_validate(config), read.intake).decode_records(plain, now=DAY)
    return events, read.rejected


@pytest.mark.parametrize(
    "form", ["avro", "avro variable", "json schema", "inline", "inline with NaN", "variable", "avro's json"]
)
def test_ids_scores_weights_and_labels(registry, forms, form):
    rows = [
        {"id": "17", "score": "0.29", "weight": "2.50", "label": "1"},
        {"id": "-200.00", "score": "0.000", "weight": "300", "label": "0.0"},
        {"id": f"{2**100}.0", "score": "1.0", "weight": "1", "label": "1.00"},
    ]
    (predictions, labels), rejected = decoded(registry, [b"{", *map(forms[form], rows)])
    assert predictions.ids == labels.ids == ["17", "-200", str(2**100)]
    assert predictions.score.tolist() == [0.29, 0, 1]
    assert predictions.weight.tolist() == [2.5, 300, 1]
    assert labels.value.tolist() == [1, 0, 1]
    assert rejected == {"malformed": 1}


def test_a_key_and_the_doctor_read_an_inline_schema(registry):
    body = inline({"id": "17.0"})
    (predictions, _), _ = decoded(
        registry, [b'{"score":1,"weight":1,"label":1}'], [body], id="key:payload.id"
    )
    assert predictions.ids == Survey([records([body])], Config().labels).ids("payload.id") == ["17"]


@pytest.mark.parametrize("odd", [{"scale": 2, "value": "1234"}, {"scale": 10**9, "value": "EQ=="}])
def test_an_ambiguous_or_outsized_decimal_is_rejected(registry, odd):
    events, rejected = decoded(registry, [json.dumps({"score": 1, "weight": odd, "label": odd}).encode()])
    assert (events, set(rejected)) == ([], {"bad_weight", "bad_label"})


def test_json_schema_decimals_in_lists_maps_and_references(registry, read):
    amount = {"$ref": "#/definitions/amount"}
    properties = {"list": {"items": amount}, "map": {"additionalProperties": amount}, "number": amount}
    properties |= {"either": {"oneOf": [amount, {"type": "string"}]}, "next": {"$ref": "#"}}
    schema = {"definitions": {"amount": json_type("0.29")}, "properties": properties}
    alike = {"number": 0.5, "either": "HQ==", "other": "HQ=="}
    body = alike | {"list": ["HQ==", None], "map": {"a": "HQ=="}}
    assert read(registered(registry, schema, body)) == [alike | {"list": [0.29, None], "map": {"a": 0.29}}]


@pytest.mark.parametrize(
    ("ids", "advised"), [([base64("17")], True), ([base64("1000.00")], True), (["abcd", "beef"], False)]
)
def test_a_replay_names_the_connectors_setting_only_for_decimals(ids, advised):
    first = FirstIds()
    predictions, labels = columns([])
    list(first.keeping([replace(predictions, ids=["1000"]), replace(labels, ids=ids)]))
    assert ("decimal.handling.mode=string" in first.explain(mostly_unmatched=True)) == advised


def test_the_debezium_preset_with_json_schema_and_numeric_columns(broker, topics, registry, tmp_path):
    config = parse_yaml((PRESETS / "debezium.yaml").read_text())
    config |= {"kafka": {"bootstrap_servers": broker.address}, "schema_registry": {"url": registry.url}}
    config["predictions"]["topic"], config["labels"]["topic"] = topics
    config["join"]["grace"] = "32d"
    time = wall_clock() - 31 * DAY
    row = {"payment_id": json_type("1"), "amount": json_type("0.01"), "name": {"pattern": r"^\p{L}+$"}}
    schema = {"properties": {"after": {"oneOf": [{"type": "null"}, {"type": "object", "properties": row}]}}}
    rows = [{"payment_id": base64(str(n)), "amount": base64("19.99"), "name": "Zoë"} for n in range(120, 140)]
    changes = [{"op": "c", "after": row, "source": {"ts_ms": time + 1000}} for row in rows]
    broker.send(topics[0], [{"id": n, "timestamp": time, "score": 0.9} for n in range(120, 141)])
    broker.send(topics[1], [registered(registry, schema, change) for change in changes])
    with Monitor(tmp_path, config) as monitor:
        monitor.wait_for("window_outcomes", [20, 1, 0, 0], window="all")
        assert monitor.report()["events"]["rejected"] == {}
