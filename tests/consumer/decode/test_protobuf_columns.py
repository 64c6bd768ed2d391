"""Reading Protobuf by column, with its library as the judge."""

from collections import Counter
from random import Random

import pytest
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from consumer.config.columns import ColumnSpec
from consumer.config.paths import Selector
from consumer.decode.frames import Frame
from consumer.decode.protobuf import ProtobufReader
from consumer.decode.registry import SchemaFile
from tests.consumer.decode.by_column import LONGS, TEXTS, compare
from tests.consumer.decode.messages import START, decode, table
from tests.consumer.decode.registry import protobuf_class_for

INTS, FLOATS = [*LONGS[:6], 2**31 - 1, -(2**31)], [0.0, -0.0, 0.1, 1e30, float("nan")]
VALUES = {
    **dict.fromkeys(["INT32", "SINT32", "SFIXED32"], INTS),
    **dict.fromkeys(["INT64", "SINT64", "SFIXED64"], LONGS),
    **dict.fromkeys(["UINT32", "FIXED32"], (0, 1, 300, 2**32 - 1)),
    **dict.fromkeys(["UINT64", "FIXED64"], (0, 1, START, 2**64 - 1)),
    **dict.fromkeys(["FLOAT", "DOUBLE"], FLOATS),
    "BOOL": [False, True],
    "STRING": TEXTS,
    "BYTES": [b"", b"\xff\x01", bytes(200)],
    "ENUM": [0, 1, -5],
}
KNOWN = [f".google.protobuf.{name}" for name in ("Timestamp", "Duration", "FloatValue", "StringValue")]


def random_file(random):
    """The last of its three types may hold the others. `other` and `either` are not read by column."""
    file = FileDescriptorProto(name="f.proto", package="demo", syntax=random.choice(["proto2", "proto3"]))
    file.dependency.extend(f"google/protobuf/{name}.proto" for name in ("timestamp", "duration", "wrappers"))
    values = [{"name": name, "number": number} for name, number in [("web", 0), ("pos", 1), ("app", -5)]]
    file.enum_type.add(name="Channel", value=values)
    for depth in range(3):
        message = file.message_type.add(name=f"T{depth}", oneof_decl=[{"name": "either"}])
        message.field.add(name="other", number=3, type="TYPE_INT32", label="LABEL_REPEATED")
        message.field.add(name="left", number=4, type="TYPE_INT32", oneof_index=0)
        message.field.add(name="right", number=5, type="TYPE_INT32", oneof_index=0)
        for i, number in enumerate(random.sample([1, 2, 15, 16, 17, 2048, 2**29 - 1], random.randint(1, 4))):
            field = message.field.add(name=f"f{i}", number=number)
            kind = random.choice([*VALUES, "STRING", "ENUM", *["list", "known", *["inner"] * depth] * 3])
            if kind == "list":
                field.type, field.label = (
                    random.choice([Field.TYPE_FLOAT, Field.TYPE_DOUBLE]),
                    Field.LABEL_REPEATED,
                )
                field.options.packed = True
            elif kind in VALUES:
                field.type = Field.Type.Value(f"TYPE_{kind}")
                if kind == "ENUM":
                    field.type_name = ".demo.Channel"
                if file.syntax == "proto3" and random.random() < 0.3:
                    field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
                    message.oneof_decl.add(name=f"_f{i}")
            else:
                field.type_name = random.choice(KNOWN) if kind == "known" else f".demo.T{depth - 1}"
    return file


def usual_fields(descriptor):
    return [field for field in descriptor.fields if field.name not in ("other", "left", "right")]


def random_values(random, descriptor):
    values = {}
    for field in (field for field in usual_fields(descriptor) if random.random() < 0.8):
        if field.message_type:
            values[field.name] = random_values(random, field.message_type)
        elif field.is_repeated:
            values[field.name] = random.choices(FLOATS, k=random.randint(0, 3))
        else:
            values[field.name] = random.choice(VALUES[Field.Type.Name(field.type).removeprefix("TYPE_")])
    return values


def random_path(random, descriptor):
    field = random.choice(usual_fields(descriptor))
    if field.message_type and field.message_type.file.package == "demo" and random.random() < 0.95:
        return field.name, *random_path(random, field.message_type)
    further = [(), (1,), (Selector.EACH,), (Selector.MAX,)] if field.is_repeated else [(), (), (), ("f0",)]
    return field.name, *random.choice(further)


def type_reader(file, places):
    schema = ProtobufReader((SchemaFile("", "", file.SerializeToString()),), places)
    return next(schema.types(Frame(b"", (len(file.message_type) - 1,), 0), None))[0]


def test_any_schema_gives_what_the_library_gives_and_sound_messages_are_all_read():
    tally = Counter()
    for seed in range(200):
        file = random_file(random := Random(seed))
        kind = type(type_reader(file, {}).parse(b""))
        places = {
            ColumnSpec(f"c{i}", random.choice(["numeric", "categorical"])): [
                random_path(random, kind.DESCRIPTOR)
            ]
            for i in range(random.randint(1, 5))
        }
        if (reader := type_reader(file, places)).by_column:
            count = random.choice([1, 3, 12])
            sound = [kind(**random_values(random, kind.DESCRIPTOR)).SerializeToString() for _ in range(count)]
            others = [kind(other=[1], left=1).SerializeToString(), b"\x30\1"] * (seed % 2)
            tally += compare(reader, sound, random if seed % 3 else None, others)
    assert tally["left"] > 500 and tally["read"] > 900


def test_a_type_that_holds_itself_many_times_is_left_to_the_library():
    file = FileDescriptorProto(name="f.proto", syntax="proto3")
    fields = [{"name": f"f{number}", "number": number, "type_name": ".Tree"} for number in range(1, 30)]
    file.message_type.add(name="Tree", field=fields)
    assert type_reader(file, {ColumnSpec("x", "numeric"): [("f1", "x")]}).by_column is None


@pytest.mark.parametrize("unknown_every", [1, 100])
def test_messages_that_are_left_to_the_library_keep_their_places(registry, unknown_every):
    wanted = [ColumnSpec("amount", "numeric"), ColumnSpec("channel", "categorical")]
    kind = protobuf_class_for(wanted)
    prefix, unknown_field = registry.protobuf([kind()])[0].value, b"\x78\1"
    bodies = [kind(amount=i, channel=f"c{i % 3}").SerializeToString() for i in range(500)]
    messages = [prefix + body + unknown_field * (i % unknown_every == 0) for i, body in enumerate(bodies)]
    rows = decode([messages[1][:-1] + b"\xff", *messages], wanted, registry.settings, format="protobuf")
    assert rows.rejections == [(0, "broken_body")]
    assert table(rows) == {"amount": list(range(500)), "channel": [f"c{i % 3}" for i in range(500)]}
