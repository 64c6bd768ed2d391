"""Protobuf messages, read by classes that are made from the registry's descriptors."""

from base64 import b64decode
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any, ClassVar

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from consumer.config.columns import ColumnSpec
from consumer.config.paths import Selector
from consumer.decode.layout import Places
from consumer.decode.picking import Branch, Nodes, Picker
from consumer.decode.registry import SchemaSources

_Getter = Callable[[Nodes], Nodes]
_BUILT_IN = {"google/": "google/", "confluent/": "confluent_kafka/schema_registry/confluent/"}
"""Files that a schema may import without a reference, and the packages that hold them."""


class ProtobufReader:
    KIND: ClassVar[str] = "PROTOBUF"

    def __init__(self, sources: SchemaSources, indexes: Sequence[int], places: Places) -> None:
        pool = DescriptorPool()
        for name, text in sources.items():
            file = FileDescriptorProto.FromString(b64decode(text))
            file.name = name or "the message's own file"
            _add(pool, file)
        names, options = [file.package], file.message_type
        for index in indexes:
            names.append(options[index].name)
            options = options[index].nested_type
        descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
        self.type_name: str | None = descriptor.full_name
        self.picker = Picker(places)
        parse = GetMessageClass(descriptor).FromString
        self.parse: Callable[[bytes], Any] = parse
        if self.picker.root.targets:
            self.parse = lambda body: _plain(parse(body))
        else:
            _bind(self.picker.root, descriptor)
        columns = (target for target in places if isinstance(target, ColumnSpec) and target.role != "id")
        keys = {path[0] for column in columns for path in places[column] if path}
        self.fits = not keys or not keys.isdisjoint(descriptor.fields_by_name)


def _add(pool: DescriptorPool, file: FileDescriptorProto) -> None:
    for name in file.dependency:
        try:
            pool.FindFileByName(name)
        except KeyError:
            _add(pool, _built_in(name))
    pool.Add(file)


def _built_in(name: str) -> FileDescriptorProto:
    folder, rest = name.removesuffix(".proto").split("/", 1)
    module = import_module(f"{_BUILT_IN[folder + '/']}{rest}_pb2".replace("/", "."))
    file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    file.name = name
    return file


def _bind(branch: Branch, descriptor: Any) -> None:
    """Teach the branch to take messages of this type apart."""
    fields = descriptor.fields_by_name
    getters = {key: _getter(fields[key], branch.children[key]) for key in branch.keys() if key in fields}  # noqa: SIM118
    branch.split = partial(_split, getters)


def _split(getters: dict[str, _Getter], messages: Nodes) -> dict[str, Nodes]:
    if all(messages):
        return {key: get(messages) for key, get in getters.items()}
    present = [message for message in messages if message is not None]
    columns = {key: iter(get(present)) for key, get in getters.items()}
    return {
        key: [None if message is None else next(values) for message in messages]
        for key, values in columns.items()
    }


def _getter(field: Any, branch: Branch) -> _Getter:
    """A proto3 field without `optional` is never missing: absent on the wire, it is zero."""
    name, get = field.name, attrgetter(field.name)
    convert = _converter(field, branch)
    if field.has_presence:
        if convert:
            return lambda messages: [convert(get(one)) if one.HasField(name) else None for one in messages]
        return lambda messages: [get(one) if one.HasField(name) else None for one in messages]
    if convert:
        return lambda messages: list(map(convert, map(get, messages)))
    return lambda messages: list(map(get, messages))


def _converter(field: Any, branch: Branch) -> Callable[[Any], Any] | None:
    """What makes a field's value plain. None where it is plain already, or is taken apart by its branch."""
    kind = field.message_type
    if field.enum_type and any(getattr(target, "kind", "") == "numeric" for target in branch.targets):
        return None
    if kind and not branch.targets and kind.full_name not in _WELL_KNOWN and not kind.GetOptions().map_entry:
        if not field.is_repeated:
            _bind(branch, kind)
            return None
        if branch.children.keys() == {Selector.EACH} and not branch.children[Selector.EACH].targets:
            _bind(branch.children[Selector.EACH], kind)
            return list
    if kind or field.enum_type:
        return partial(_plain_field, field)
    return list if field.is_repeated else None


def _plain_field(field: Any, value: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        item = field.message_type.fields_by_name["value"]
        if item.message_type or item.enum_type:
            return {str(key): _plain_item(item, value[key]) for key in value}
        return {str(key): value[key] for key in value}
    return [_plain_item(field, item) for item in value] if field.is_repeated else _plain_item(field, value)


def _plain_item(field: Any, value: Any) -> Any:
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else value
    return _plain(value) if field.message_type else value


def _plain(message: Message) -> Any:
    """A message as dicts, lists and values."""
    descriptor: Any = message.DESCRIPTOR
    if convert := _WELL_KNOWN.get(descriptor.full_name):
        return convert(message)
    present = (field for field in descriptor.fields if not field.has_presence or message.HasField(field.name))
    return {field.name: _plain_field(field, getattr(message, field.name)) for field in present}


def _any_value(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    if kind in (None, "null_value"):
        return None
    value = getattr(message, kind)
    return _plain(value) if isinstance(value, Message) else value


_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPERS},
    "google.protobuf.Timestamp": lambda time: time.seconds * 1000 + time.nanos // 1_000_000,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Value": _any_value,
    "google.protobuf.ListValue": lambda items: list(map(_any_value, items.values)),
    "google.protobuf.Struct": lambda struct: {key: _any_value(value) for key, value in struct.fields.items()},
}
