"""Where the registries differ in what a reader asks of them, by their source and their issues."""

from typing import NamedTuple

from google.protobuf.descriptor_pb2 import FieldDescriptorProto


class Dialect(NamedTuple):
    avro_serialized: int = 200
    """The status for `format=serialized` on an Avro schema."""
    serializes: tuple[str, ...] = ()
    """Where it honours that format for Protobuf: under schemas, under subjects, or both."""
    raw_descriptors: bool = False
    """It then gives the descriptor's bytes as text, not in base64."""
    keeps_base64: bool = False
    """What was registered as a descriptor is never turned into text."""
    maps: str = "map"
    """How it prints one: as `map<K, V>`, or as an entry type that is `marked` or `unmarked`."""
    knows_guids: bool = False
    absent: tuple[int, int] = (404, 40403)
    """The status and the code for an id that it does not have."""
    no_such_path: int = 404


_BOTH = ("schemas", "subjects")
DIALECTS = {
    "confluent 7.6": Dialect(avro_serialized=500, serializes=("schemas",), maps="marked"),
    "confluent 7.8": Dialect(avro_serialized=500, serializes=_BOTH, maps="marked"),
    "confluent 8": Dialect(serializes=_BOTH, knows_guids=True),
    "apicurio 2": Dialect(keeps_base64=True, absent=(404, 40401), no_such_path=0),
    "apicurio 3.1": Dialect(avro_serialized=400, serializes=_BOTH, raw_descriptors=True, no_such_path=0),
    "karapace": Dialect(serializes=("schemas",), maps="unmarked"),
    "redpanda 24": Dialect(),
    "redpanda 25.2 with acls": Dialect(serializes=_BOTH, absent=(403, 403)),
}


def proto_text(file, maps):
    """A proto3 file descriptor as the `.proto` text that a registry makes of it."""
    imports = (f'import "{name}";' for name in file.dependency)
    types = [*map(_enum, file.enum_type), *(_message(message, maps) for message in file.message_type)]
    return "\n".join(['syntax = "proto3";', f"package {file.package};", *imports, *types])


def _enum(enum):
    return f"enum {enum.name} {{ {' '.join(f'{value.name} = {value.number};' for value in enum.value)} }}"


def _message(message, maps):
    folded = {own.name: own for own in message.nested_type if own.options.map_entry and maps == "map"}
    lines = ["option map_entry = true;"] if message.options.map_entry and maps == "marked" else []
    for field in message.field:
        label = "repeated" if field.label == field.LABEL_REPEATED else "optional" * field.proto3_optional
        entry = folded.get(field.type_name.rpartition(".")[2])
        kind = f"map<{', '.join(map(_type, entry.field))}>" if entry else f"{label} {_type(field)}"
        lines.append(f"{kind} {field.name} = {field.number};")
    lines += [_message(own, maps) for own in message.nested_type if own.name not in folded]
    return "\n".join([f"message {message.name} {{", *lines, *map(_enum, message.enum_type), "}"])


def _type(field):
    return field.type_name or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
