"""Avro, Protobuf and JSON Schema, as Confluent's serializers write them."""

import json
import sys
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from google.protobuf import struct_pb2, timestamp_pb2, wrappers_pb2
from hypothesis import given
from hypothesis import strategies as st

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings, RegistrySettings
from consumer.decode.decoders import Decoder
from consumer.decode.rows import Side
from consumer.errors import InputError, UnavailableError
from tests.consumer.decode.dialects import DIALECTS
from tests.consumer.decode.messages import START, batch, decode, table
from tests.consumer.decode.registry import (
    EVENTS_FILE,
    FEATURES_FILE,
    LoopbackRegistry,
    avro_schema,
    avro_schema_for,
    protobuf_class_for,
    protobuf_classes,
)
from tests.stack.certificates import Certificates

WANTED = [ColumnSpec("amount", "numeric"), ColumnSpec("age", "numeric"), ColumnSpec("channel", "categorical")]
EVENTS = [
    {"id": "a", "ts": START, "amount": 12.5, "age": 31, "channel": "web"},
    {"id": "b", "ts": START + 1, "amount": 0.0, "age": None, "channel": "pos"},
]
EXPECTED = {"amount": [12.5, 0], "age": [31, None], "channel": ["web", "pos"]}


def write(registry, format_name, events=EVENTS, **options):
    if format_name == "avro":
        return registry.avro(avro_schema_for(WANTED), events, **options)
    if format_name == "json":
        return registry.json_schema(events, **options)
    kind = protobuf_class_for(WANTED, optional=["age"])
    return registry.protobuf([kind(**event) for event in events], **options)


@pytest.mark.parametrize("format_name", ["avro", "protobuf", "json"])
def test_the_id_may_be_in_the_prefix_or_in_a_header(registry, format_name):
    prefixed, headed = write(registry, format_name), write(registry, format_name, in_header=True)
    assert prefixed[0].value.endswith(headed[0].value) and headed[0].headers
    decoder = Decoder(
        EventSettings(format=format_name, fields={"timestamp": "ts"}), WANTED, registry.settings
    )
    for messages in (prefixed, headed, [headed[0], prefixed[1]]):
        rows = decoder.decode(batch(messages))
        assert (table(rows), rows.times.tolist()) == (EXPECTED, [START, START + 1])
    assert (
        registry.lookups == {"json": 0, "avro": 2, "protobuf": 4}[format_name]
    )  # Protobuf also as a descriptor.


def test_avro_fields_may_come_and_go(registry):
    old = registry.avro(avro_schema(amount="double", age="int"), [{"amount": 1, "age": 2}])
    new = registry.avro(avro_schema(channel="string", amount="float"), [{"amount": 3, "channel": "web"}])
    rows = decode([*old, *new, *old], WANTED, registry.settings, format="avro")
    assert table(rows) == {"amount": [1, 3, 1], "age": [2, None, 2], "channel": ["", "web", ""]}


def test_protobuf_fields_may_come_and_go(registry):
    old = registry.protobuf([protobuf_class_for(WANTED[:2])(amount=1, age=2)])
    new = registry.protobuf([protobuf_class_for(WANTED[::-2])(amount=3, channel="web")])
    rows = decode([*old, *new, *old], WANTED, registry.settings, format="protobuf")
    assert table(rows) == {"amount": [1, 3, 1], "age": [2, None, 2], "channel": ["", "web", ""]}


def test_avro_references_enums_and_decimals(registry):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    channel = {"type": "enum", "name": "Channel", "symbols": ["web", "pos"]}
    features = avro_schema(amount=money, channel=channel) | {"name": "Features"}
    registry.client().register_schema("features", Schema(json.dumps(features), "AVRO"))
    messages = registry.avro(
        avro_schema(features=["null", "demo.Features"]),
        [{"features": {"amount": Decimal("12.50"), "channel": "pos"}}, {"features": None}],
        references=[SchemaReference("demo.Features", "features", 1)],
    )
    rows = decode(messages, WANTED, registry.settings, format="avro", fields={"features": "features"})
    assert table(rows) == {"amount": [12.5, None], "age": [None, None], "channel": ["pos", ""]}


@pytest.mark.parametrize(
    ("schema", "event"),
    [
        (avro_schema(next=["null", "Prediction"]), {"next": None}),
        (avro_schema(gaps={"type": "array", "items": "null"}), {"gaps": []}),
    ],
)
def test_avro_schemas_that_let_a_message_exhaust_the_process_are_refused(registry, schema, event):
    rows = decode(registry.avro(schema, [event]), WANTED, registry.settings, format="avro")
    assert rows.rejections == [(0, "unsupported")]


@pytest.fixture
def classes():
    return protobuf_classes(FEATURES_FILE, EVENTS_FILE, imports=[wrappers_pb2, timestamp_pb2, struct_pb2])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"features": "one"}, {"amount": [12.5, None], "age": [31, None], "channel": ["pos", ""]}),
        ({"features": "many[*]"}, {"amount": [0, 2, 3], "age": [None] * 3, "channel": ["web"] * 3}),
        ({"features": "loose"}, {"amount": [4, None], "age": [None, None], "channel": ["app", ""]}),
        ({"features": "named"}, {"amount": [5, None], "age": [None, None], "channel": ["", ""]}),
        (
            {"features": "vector", "columns": ["age", "amount", "channel"]},
            {"amount": [7, None], "age": [6, None], "channel": ["8", ""]},
        ),
    ],
)
def test_protobuf_imports_nesting_and_well_known_types(registry, classes, fields, expected):
    kind, at = classes["demo.Log"].Prediction, {"seconds": START // 1000, "nanos": 1_999_999}
    full = kind(at=at, many=[{}, {"amount": 2}], vector=[6, 7, 8], named={"amount": 5})
    full.one.MergeFrom(classes["demo.Features"](amount=12.5, age={"value": 31}, channel="pos"))
    full.loose.update({"amount": 4, "age": None, "channel": "app"})
    messages = registry.protobuf([full, kind(at=at, many=[{"amount": 3}])])
    rows = decode(messages, WANTED, registry.settings, format="protobuf", fields=fields | {"timestamp": "at"})
    assert (table(rows), set(rows.times.tolist())) == (expected, {START + 1})


def test_another_protobuf_type_is_rejected_unless_where_names_ours(registry, classes):
    messages = [*write(registry, "protobuf")[:1], *registry.protobuf([classes["demo.Label"](id="a")])]
    assert decode(messages, WANTED, registry.settings, format="protobuf").rejections == [(1, "other_type")]
    rows = decode(messages, WANTED, registry.settings, format="protobuf", where={"$type": "demo.Prediction"})
    assert (rows.sides.tolist(), rows.rejections) == ([Side.WHOLE, Side.FILTERED], [])


@pytest.mark.parametrize(("format_name", "other"), [("avro", "protobuf"), ("protobuf", "avro")])
def test_bad_messages_are_rejected_alone(registry, format_name, other):
    good, foreign = write(registry, format_name)[0].value, write(registry, other)[0].value
    unknown = b"\0\0\0\0\x63" + good[5:]
    decoder = Decoder(EventSettings(format=format_name), WANTED, registry.settings)
    messages = batch([b"{}", good[:-2], good + b"\xff", unknown, foreign, None, b"", good])
    rows, lookups = decoder.decode(messages), registry.lookups
    reasons = ["no_schema_id", *["broken_body"] * 2, *["unknown_schema"] * 2, "tombstone", "no_schema_id"]
    assert (rows.rejections, table(rows)["amount"]) == (list(enumerate(reasons)), [12.5])
    assert (decoder.decode(messages).rejections, registry.lookups) == (rows.rejections, lookups)


@pytest.mark.parametrize("format_name", ["avro", "protobuf"])
def test_any_bytes_after_a_good_prefix_are_accounted_for(registry, format_name):
    good = write(registry, format_name)[0].value
    decoder = Decoder(EventSettings(format=format_name), WANTED, registry.settings)

    @given(st.integers(5, len(good)), st.binary(max_size=12))
    def check(at, patch):
        rows = decoder.decode(batch([good, good[:at] + patch + good[at + len(patch) // 2 :], good]))
        assert len(rows) + len(rows.rejections) == 3
        assert table(rows.take(rows.offsets != 1))["amount"] == [12.5, 12.5]

    check()


@pytest.mark.parametrize("status", [404, 429, 500, 503])
def test_while_the_registry_is_away_nothing_is_rejected(registry, status):
    messages = batch(write(registry, "avro"))
    decoder = Decoder(EventSettings(format="avro"), WANTED, registry.settings)
    registry.outage = status
    with pytest.raises(UnavailableError, match=f"HTTP {status}"):
        decoder.decode(messages)
    registry.outage = None
    assert table(decoder.decode(messages)) == EXPECTED
    registry.outage = status
    assert table(decoder.decode(messages)) == EXPECTED


def test_bytes_that_look_like_a_guid_do_not_stall_an_older_registry(registry):
    registry.dialect = DIALECTS["confluent 7.8"]
    assert decode([b"\1" * 20], WANTED, registry.settings, format="avro").rejections == [
        (0, "unknown_schema")
    ]
    with pytest.raises(UnavailableError, match="HTTP 404"):
        decode([b"\1" * 20], WANTED, RegistrySettings(url=f"{registry.url}/wrong"), format="avro")


def test_credentials_and_mutual_tls(tmp_path):
    files = Certificates(tmp_path)
    with LoopbackRegistry("reader:s3cret", files) as registry:
        messages = write(registry, "avro")
        good = {"url": registry.url, "username": "reader", "password": "s3cret", "ca_file": files.ca}
        good |= {"cert_file": files.certificate, "key_file": files.key}

        def read(**changes):
            return table(decode(messages, WANTED, RegistrySettings(**good | changes), format="avro"))

        assert read() == EXPECTED
        in_url = {"url": registry.url.replace("//", "//reader:s3cret!@"), "username": None}
        for changes, cause in [
            ({"password": "s3cret!"}, "refused the credentials"),
            (in_url, "refused the credentials"),
            ({"ca_file": None}, "CERTIFICATE_VERIFY_FAILED"),
            ({"cert_file": None, "key_file": None}, "cannot be reached"),
        ]:
            with pytest.raises(UnavailableError, match=cause) as refusal:
                read(**changes)
            assert "s3cret" not in str(refusal.value)
        with pytest.raises(InputError, match="TLS file"):
            read(ca_file=tmp_path / "absent.pem")


def test_a_missing_registry_or_extra_says_what_to_do(monkeypatch):
    with pytest.raises(InputError, match=r"set schema_registry\.url"):
        decode([], WANTED, format="avro")
    monkeypatch.setitem(sys.modules, "fastavro", None)
    monkeypatch.delitem(sys.modules, "consumer.decode.avro")
    with pytest.raises(InputError, match=r"pip install.*\[registry\]"):
        decode([], WANTED, format="avro")
