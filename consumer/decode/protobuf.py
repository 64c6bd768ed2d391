"""Protobuf messages, read by classes that are made from the registry's schemas."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, ClassVar

from google.protobuf.message_factory import GetMessageClass

from consumer.config.columns import ColumnSpec
from consumer.config.paths import Selector
from consumer.decode.chunks import MessageGroup
from consumer.decode.frames import Frame
from consumer.decode.layout import Places
from consumer.decode.picking import Branch, Nodes, Picker
from consumer.decode.proto_files import load_files
from consumer.decode.protobuf_columns import ProtobufColumns
from consumer.decode.protobuf_values import WELL_KNOWN, plain_field, plain_message, wants_number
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
            return TypeReader(descriptor.full_name, lambda body: plain_message(parse(body)), picker)
        _bind(picker.root, descriptor)
        columns = (target for target in places if isinstance(target, ColumnSpec) and target.role != "id")
        keys = {path[0] for column in columns for path in places[column] if path}
        fits = not keys or not keys.isdisjoint(descriptor.fields_by_name)
        return TypeReader(descriptor.full_name, parse, picker, fits, ProtobufColumns.of(descriptor, places))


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
    if field.enum_type and wants_number(branch):
        return None
    if kind and not branch.targets and kind.full_name not in WELL_KNOWN and not kind.GetOptions().map_entry:
        if not field.is_repeated:
            _bind(branch, kind)
            return None
        if branch.children.keys() == {Selector.EACH} and not branch.children[Selector.EACH].targets:
            _bind(branch.children[Selector.EACH], kind)
            return list
    if kind or field.enum_type:
        return partial(plain_field, field)
    return list if field.is_repeated else None
