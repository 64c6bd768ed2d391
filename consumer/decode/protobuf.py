"""Protobuf messages, read by classes that are made from the registry's schemas."""

from collections.abc import Callable, Iterator
from datetime import date, time
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, ClassVar

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from consumer.config.columns import ColumnSpec
from consumer.config.paths import Selector
from consumer.decode.chunks import MessageGroup
from consumer.decode.frames import Frame
from consumer.decode.layout import Places
from consumer.decode.logical import scaled, tolerant
from consumer.decode.picking import Branch, Nodes, Picker
from consumer.decode.proto_files import load_files
from consumer.decode.registry import SchemaFile
from consumer.decode.registry_format import TypeReader

_Getter = Callable[[Nodes], Nodes]
_MOST_TYPES = 100


class ProtobufReader:
    KIND: ClassVar[str] = "PROTOBUF"
    is_safe = True

    def __init__(self, files: tuple[SchemaFile, ...], places: Places) -> None:
        self._pool, self._file = load_files(files)
        self._places = places
        self._reader = lru_cache(_MOST_TYPES)(self._make_reader)

    def types(self, frame: Frame, batch: MessageGroup) -> Iterator[tuple[TypeReader | None, MessageGroup]]:
        yield self._reader(frame.indexes), batch

    def _make_reader(self, indexes: tuple[int, ...]) -> TypeReader | None:
        names, options = [self._file.package], self._file.message_type
        for index in indexes:
            if index >= len(options):
                return None
            names.append(options[index].name)
            options = options[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        places, picker, parse = self._places, Picker(self._places), GetMessageClass(descriptor).FromString
        if picker.root.targets:
            return TypeReader(descriptor.full_name, lambda body: _plain(parse(body)), picker)
        _bind(picker.root, descriptor)
        columns = (target for target in places if isinstance(target, ColumnSpec) and target.role != "id")
        keys = {path[0] for column in columns for path in places[column] if path}
        fits = not keys or not keys.isdisjoint(descriptor.fields_by_name)
        return TypeReader(descriptor.full_name, parse, picker, fits)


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
    "google.protobuf.Timestamp": lambda at: at.seconds * 1000 + at.nanos // 1_000_000,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Date": tolerant(lambda day: date(day.year, day.month, day.day)),
    "google.type.TimeOfDay": tolerant(lambda at: time(at.hours, at.minutes, at.seconds, at.nanos // 1000)),
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": tolerant(lambda decimal: scaled(decimal.value or b"\0", decimal.scale)),
    "google.protobuf.Value": _any_value,
    "google.protobuf.ListValue": lambda items: list(map(_any_value, items.values)),
    "google.protobuf.Struct": lambda struct: {key: _any_value(value) for key, value in struct.fields.items()},
}
