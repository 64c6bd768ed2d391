"""Reading Avro by column, with fastavro as the judge."""

import json
from collections import Counter
from io import BytesIO
from itertools import count
from random import Random

import fastavro
import pytest

from consumer.config.columns import ColumnSpec
from consumer.config.paths import Selector
from consumer.decode.avro import AvroReader
from consumer.decode.chunks import MessageGroup
from consumer.decode.registry import SchemaFile
from tests.consumer.decode.by_column import LONGS, TEXTS, compare
from tests.consumer.decode.messages import decode, table
from tests.consumer.decode.registry import avro_schema

PLAIN = {
    "null": [None],
    "boolean": [True, False],
    "int": LONGS[:6],
    "long": LONGS,
    "float": [0.1, -0.0, float("nan")],
    "double": [0.1, 1e300, float("-inf")],
    "string": TEXTS,
    "bytes": [b"", b"\xff\x01", bytes(200)],
}
LOGICAL = [
    {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    {"type": "long", "logicalType": "timestamp-micros"},
    {"type": "int", "logicalType": "date"},
    {"type": "string", "logicalType": "uuid"},
]


def long(number):
    fastavro.schemaless_writer(stream := BytesIO(), "long", number)
    return stream.getvalue()


class Schemas:
    """Random schemas, and bytes that follow them in every way that the specification allows."""

    def __init__(self, random):
        self.random, self.numbers, self.named = random, count(), {}

    def any(self, depth, unions=2):
        random = self.random
        kinds = ["plain"] * 3 + ["logical", "enum", "fixed", "again"]
        match kind := random.choice(kinds + (["union"] * unions + ["record", "array", "map"]) * (depth > 0)):
            case "logical":
                return random.choice(LOGICAL)
            case "enum":
                return self.name(type=kind, symbols=["web", "pos", "app"])
            case "fixed":
                return self.name(type=kind, size=12, logicalType=random.choice(["duration", "other"]))
            case "again" if self.named:
                return random.choice(list(self.named))
            case "union":
                return ["null", *(self.any(depth, unions=0) for _ in range(random.randint(1, 3)))]
            case "record":
                return self.record(depth - 1)
            case "array":
                return {
                    "type": kind,
                    "items": random.choice(["float", "double", None, None]) or self.any(depth - 1),
                }
            case "map":
                return {"type": kind, "values": self.any(depth - 1)}
        return random.choice(list(PLAIN))

    def record(self, depth):
        fields = [{"name": f"f{i}", "type": self.any(depth)} for i in range(self.random.randint(1, 4))]
        return self.name(type="record", fields=fields)

    def name(self, **schema):
        schema["name"] = f"demo.T{next(self.numbers)}"
        self.named[schema["name"]] = schema
        return schema

    def written(self, schema):
        random = self.random
        if isinstance(schema, list):
            return long(index := random.randrange(len(schema))) + self.written(schema[index])
        schema = self.named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        match kind := schema["type"]:
            case "enum":
                return long(random.randrange(3))
            case "fixed":
                return random.randbytes(12)
            case "record":
                return b"".join(self.written(field["type"]) for field in schema["fields"])
            case "array" | "map":
                item = [schema["items"]] if kind == "array" else ["string", schema["values"]]
                return b"".join(self.block(item) for _ in range(random.choice([0, 1, 1, 2]))) + b"\0"
        fastavro.schemaless_writer(stream := BytesIO(), kind, random.choice(PLAIN[kind]))
        return stream.getvalue()

    def block(self, item):
        size = self.random.randint(1, 2)
        items = b"".join(map(self.written, item * size))
        return self.random.choice([long(size), long(-size) + long(len(items))]) + items

    def path(self, schema):
        random = self.random
        if isinstance(schema, list):
            return self.path(random.choice(schema))
        schema = self.named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        if random.random() < 0.15:
            return random.choice([(), (), (Selector.MAX,), ("f0",)])
        match schema["type"]:
            case "record":
                field = random.choice(schema["fields"])
                return field["name"], *self.path(field["type"])
            case "array":
                return random.choice([1, Selector.EACH]), *self.path(schema["items"])
            case "map":
                return "web", *self.path(schema["values"])
        return ()


def type_reader(schema, places):
    reader = AvroReader((SchemaFile("", json.dumps(schema)),), places)
    return reader.is_safe and next(reader.types(None, MessageGroup(None, [b""])))[0]


def test_any_schema_gives_what_fastavro_gives_and_sound_messages_are_all_read(monkeypatch):
    monkeypatch.setattr("consumer.decode.cursor._MOST_THIN_PASSES", 10**6)
    tally = Counter()
    for seed in range(200):
        schemas = Schemas(random := Random(seed))
        schema = schemas.record(3) if seed % 5 else schemas.any(3)
        paths = [schemas.path(schema) for _ in range(random.randint(1, 4))]
        places = {ColumnSpec(f"c{i}", "categorical"): [path] for i, path in enumerate(paths)}
        if not (reader := type_reader(schema, places)):
            continue
        sound = [schemas.written(schema) for _ in range(random.choice([1, 3, 12]))]
        tally += compare(reader, sound, random if seed % 3 else None)
    assert tally["left"] > 300 and tally["read"] > 900


def test_strings_that_share_a_slot_stay_apart():
    names = [f"{i % 3000:0{i % 50}}" for i in range(6000)]
    reader = type_reader("string", {(): [()]})
    assert (
        reader.by_column.read([long(len(name)) + name.encode() for name in names])[1].per_message[()] == names
    )


@pytest.mark.parametrize("fault", [None, b"", b"\4"])
def test_schemas_odd_messages_and_faults_keep_their_places_in_a_batch(registry, fault):
    wanted = [ColumnSpec("amount", "numeric"), ColumnSpec("channel", "categorical")]
    tags = {"type": "array", "items": "string"}
    events = [
        {"amount": i, "channel": f"c{i % 3}", "tags": ["t"] * (500 if i == 8 else 1)} for i in range(200)
    ]
    old = registry.avro(avro_schema(amount=["null", "long"], tags=tags), events[::2])
    new = registry.avro(avro_schema(channel="string", amount="double"), events[1::2])
    messages = [message.value for pair in zip(old, new, strict=True) for message in pair]
    if fault is not None:
        messages[10] = messages[10][:5] + fault
        del events[10]
    rows = decode(messages, wanted, registry.settings, format="avro")
    assert rows.rejections == ([] if fault is None else [(10, "broken_body")])
    assert table(rows) == {
        "amount": [event["amount"] for event in events],
        "channel": [event["channel"] if event["amount"] % 2 else "" for event in events],
    }


def test_one_long_list_is_left_to_fastavro():
    reader = type_reader({"type": "array", "items": "long"}, {(): [()]})
    is_read, _ = reader.by_column.read([b"\2\2\0"] * 60 + [long(100_000) + bytes(100_001)])
    assert is_read.tolist() == [True] * 60 + [False]


def test_a_schema_that_multiplies_itself_does_not_hold_up_short_messages(registry):
    schema = avro_schema(amount="double") | {"name": "T0"}
    for depth in range(1, 40):
        schema = avro_schema(left=schema, right=schema["name"]) | {"name": f"T{depth}"}
    registry.schemas.append({"schema": json.dumps(schema)})
    rows = decode([b"\0\0\0\0\1"] * 60, [ColumnSpec("amount", "numeric")], registry.settings, format="avro")
    assert [reason for _, reason in rows.rejections] == ["broken_body"] * 60
