"""Records as confluent-kafka's own serializers write them."""

import json

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    struct_pb2,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)
from google.protobuf.message_factory import GetMessageClass
from google.type import date_pb2

_COMMON = """name: "shared/common.proto" package: "shared" syntax: "proto3"
enum_type {name: "Verdict" value {name: "HAM" number: 0} value {name: "SPAM" number: 1}}"""
_EVENTS = """name: "events.proto" package: "events" syntax: "proto3"
dependency: ["shared/common.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
  "google/protobuf/struct.proto", "google/type/date.proto", "confluent/type/decimal.proto"]
message_type {name: "Prediction"
  field {name: "id" number: 1 type: TYPE_INT64}
  field {name: "score" number: 2 type: TYPE_FLOAT}
  field {name: "prediction" number: 3 type: TYPE_INT32 proto3_optional: true oneof_index: 0}
  oneof_decl {name: "_prediction"}}
message_type {name: "Rich"
  nested_type {name: "ByClassEntry" options {map_entry: true}
    field {name: "key" number: 1 type: TYPE_STRING} field {name: "value" number: 2 type: TYPE_FLOAT}}
  nested_type {name: "Label"
    field {name: "id" number: 1 type: TYPE_INT64} field {name: "label" number: 2 type: TYPE_BOOL}}
  field {name: "the_verdict" number: 1 type_name: ".shared.Verdict"}
  field {name: "at" number: 2 type_name: ".google.protobuf.Timestamp"}
  field {name: "wrapped" number: 3 type_name: ".google.protobuf.FloatValue"}
  field {name: "extra" number: 4 type_name: ".google.protobuf.Struct"}
  field {name: "amount" number: 5 type_name: ".confluent.type.Decimal"}
  field {name: "by_class" number: 6 type_name: ".events.Rich.ByClassEntry" label: LABEL_REPEATED}
  field {name: "scores" number: 7 type: TYPE_FLOAT label: LABEL_REPEATED}
  field {name: "day" number: 8 type_name: ".google.type.Date"}
  field {name: "child" number: 9 type_name: ".events.Rich"}}"""

_pool = descriptor_pool.DescriptorPool()
for _module in (timestamp_pb2, wrappers_pb2, struct_pb2, date_pb2, decimal_pb2):
    _pool.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)
for _text in (_COMMON, _EVENTS):
    _pool.AddSerializedFile(
        text_format.Parse(_text, descriptor_pb2.FileDescriptorProto()).SerializeToString()
    )


def record(name="Event", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


class Writers:
    """Each method gives a function from a value to a framed record.

    Without a `subject`, each schema goes under its own name. With `in_header`, the function also gives the
    headers that name the schema.
    """

    def __init__(self, registry, subject="topic-value", in_header=False, part=MessageField.VALUE):
        self._registry, self._in_header, self._part = registry, in_header, part
        self._client = SchemaRegistryClient({"url": registry.url})
        self._conf = {"subject.name.strategy": lambda context, name: subject or name}
        if in_header:
            self._conf["schema.id.serializer"] = header_schema_id_serializer

    def avro(self, schema, references=None):
        return self._bound(
            AvroSerializer(self._client, self._schema("AVRO", schema, references), conf=self._conf)
        )

    def json(self, schema, references=None):
        return self._bound(
            JSONSerializer(self._schema("JSON", schema, references), self._client, conf=self._conf)
        )

    def protobuf(self, name):
        message = GetMessageClass(_pool.FindMessageTypeByName(f"events.{name}"))
        write = self._bound(ProtobufSerializer(message, self._client, self._conf))
        return lambda fields: write(message(**fields))

    def _schema(self, kind, schema, references):
        links = []
        for name, referred in (references or {}).items():
            entry = self._registry.register(name, {"schema": json.dumps(referred), "schemaType": kind})
            links.append(SchemaReference(name, name, entry["version"]))
        return Schema(json.dumps(schema), kind, links)

    def _bound(self, serializer):
        def write(value):
            context = SerializationContext("topic", self._part, [])
            written = serializer(value, context)
            return (written, context.headers) if self._in_header else written

        return write
