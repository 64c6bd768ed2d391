"""Every format, with references, against each registry's way of answering."""

import json

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from google.protobuf import struct_pb2, timestamp_pb2, wrappers_pb2

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.decode.decoders import Decoder
from consumer.decode.rows import Side
from tests.consumer.decode.dialects import DIALECTS
from tests.consumer.decode.messages import batch, decode, table
from tests.consumer.decode.registry import EVENTS_FILE, FEATURES_FILE, avro_schema, protobuf_classes

WANTED = [ColumnSpec("amount", "numeric"), ColumnSpec("channel", "categorical")]
EVENT = {"amount": 12.5, "channel": "pos"}
EXPECTED = {"amount": [12.5], "channel": ["pos"]}


def avro_with_a_reference(registry):
    features = avro_schema(amount="double", channel="string") | {"name": "Features"}
    registry.client().register_schema("demo/features", Schema(json.dumps(features), "AVRO"))
    references = [SchemaReference("demo.Features", "demo/features", 1)]
    return registry.avro(avro_schema(one="demo.Features"), [{"one": EVENT}], references), {"features": "one"}


def protobuf_with_an_import_and_a_map(registry):
    classes = protobuf_classes(FEATURES_FILE, EVENTS_FILE, imports=[wrappers_pb2, timestamp_pb2, struct_pb2])
    message = classes["demo.Log"].Prediction(one={"channel": "pos"}, named={"amount": 12.5})
    return registry.protobuf([message]), {"features": "one", "paths": {"amount": "named.amount"}}


WRITERS = {
    "avro": avro_with_a_reference,
    "protobuf": protobuf_with_an_import_and_a_map,
    "json": lambda registry: (registry.json_schema([EVENT]), {}),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("format_name", WRITERS)
def test_every_format_is_read_from_every_registry(registry, format_name, dialect):
    messages, fields = WRITERS[format_name](registry)
    registry.dialect = DIALECTS[dialect]
    assert table(decode(messages, WANTED, registry.settings, format=format_name, fields=fields)) == EXPECTED


def test_a_topics_several_avro_types_may_be_one_union_of_references(registry):
    types = {"Label": avro_schema(label="int"), "Prediction": avro_schema(amount="double", channel="string")}
    for name, schema in types.items():
        registry.client().register_schema(name, Schema(json.dumps(schema | {"name": name}), "AVRO"))
    references = [SchemaReference(f"demo.{name}", name, 1) for name in types]
    union = Schema(json.dumps(["demo.Label", "demo.Prediction"]), "AVRO", references)
    prefix = b"\0" + registry.client().register_schema("union", union).to_bytes(4)
    (prediction,) = registry.avro(types["Prediction"], [EVENT])
    messages = [prefix + b"\0\2", prefix + b"\2" + prediction.value[5:]]
    rows = decode(messages, WANTED, registry.settings, format="avro", where={"$type": "demo.Prediction"})
    assert (rows.sides.tolist(), table(rows.take(slice(1, 2)))) == ([Side.FILTERED, Side.WHOLE], EXPECTED)


def test_an_avro_default_that_does_not_fit_its_field_is_no_matter(registry):
    schema = avro_schema(amount=["null", "int"])
    schema["fields"][0]["default"] = "none"
    registry.client().register_schema("lax", Schema(json.dumps(schema), "AVRO"))
    assert table(decode([b"\0\0\0\0\1\2\6"], WANTED, registry.settings, format="avro"))["amount"] == [3]


def read_text(registry, text, body):
    registry.dialect = DIALECTS["redpanda 24"]
    number = registry.client().register_schema("text", Schema(text, "PROTOBUF"))
    decoder = Decoder(EventSettings(format="protobuf"), WANTED, registry.settings)
    return decoder.decode_ready(batch([b"\0" + number.to_bytes(4) + b"\0" + body]))


def test_proto_text_as_connect_writes_it(registry):
    text = """syntax = "proto3";
    import "confluent/type/decimal.proto";
    import "google/type/date.proto";
    // Prix en €, and not from "google/absent.proto".
    message Row {
      confluent.type.Decimal amount = 1 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
      google.type.Date channel = 2;
    }"""
    _, rows = read_text(registry, text, bytes.fromhex("0a06 0a0204e2 1802 1207 08ea0f 1003 1801"))
    assert table(rows) == {"amount": [12.5], "channel": ["2026-03-01"]}


def test_proto_text_that_does_not_compile_waits_with_the_compilers_reason(registry):
    ready, _ = read_text(registry, 'syntax = "proto3"; message Row { Money amount = 1; }', b"")
    assert ready.end == 0 and '_schema_.proto:1:34: "Money" is not defined' in str(ready.obstacle)
