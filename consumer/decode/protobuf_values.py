"""Protobuf's messages and fields as dicts, lists and values."""

from collections.abc import Callable
from datetime import date, time
from operator import attrgetter
from typing import Any

from google.protobuf.message import Message

from consumer.decode.logical import scaled, tolerant
from consumer.decode.picking import Branch


def wants_number(branch: Branch) -> bool:
    """An enum is read as its name, except in a numeric column."""
    return any(getattr(target, "kind", "") == "numeric" for target in branch.targets)


def plain_field(field: Any, value: Any) -> Any:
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
    return plain_message(value) if field.message_type else value


def plain_message(message: Message) -> Any:
    """A message as dicts, lists and values."""
    descriptor: Any = message.DESCRIPTOR
    if convert := WELL_KNOWN.get(descriptor.full_name):
        return convert(message)
    present = (field for field in descriptor.fields if not field.has_presence or message.HasField(field.name))
    return {field.name: plain_field(field, getattr(message, field.name)) for field in present}


def _any_value(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    if kind in (None, "null_value"):
        return None
    value = getattr(message, kind)
    return plain_message(value) if isinstance(value, Message) else value


_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
ARITHMETIC: dict[str, Callable[[Any], Any]] = {
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPERS},
    "google.protobuf.Timestamp": lambda at: at.seconds * 1000 + at.nanos // 1_000_000,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
}
"""These work as well on fields that are columns."""
WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    **ARITHMETIC,
    "google.type.Date": tolerant(lambda day: date(day.year, day.month, day.day)),
    "google.type.TimeOfDay": tolerant(lambda at: time(at.hours, at.minutes, at.seconds, at.nanos // 1000)),
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": tolerant(lambda decimal: scaled(decimal.value or b"\0", decimal.scale)),
    "google.protobuf.Value": _any_value,
    "google.protobuf.ListValue": lambda items: list(map(_any_value, items.values)),
    "google.protobuf.Struct": lambda struct: {key: _any_value(value) for key, value in struct.fields.items()},
}
