"""Reads Protobuf messages field by field, all at once, to the values that its library gives for each.

Fields must come once each and in the order of their numbers, as serializers write them. A message is left to
the library if it holds a map, a `oneof`, an unknown field, or a list of anything but packed floats.
"""

from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field

from consumer.config.paths import PathSteps
from consumer.decode.column_reading import ColumnReader
from consumer.decode.cursor import FieldCursor, FieldValues, boxed, lists_by_row
from consumer.decode.layout import Places
from consumer.decode.picking import Branch, Picker
from consumer.decode.protobuf_values import ARITHMETIC, WELL_KNOWN, wants_number
from sketches.columns import Indices, Integers

_FLOATS = {Field.TYPE_FLOAT: "<f4", Field.TYPE_DOUBLE: "<f8"}
_FIXED = {
    **_FLOATS,
    Field.TYPE_FIXED32: "<u4",
    Field.TYPE_FIXED64: "<u8",
    Field.TYPE_SFIXED32: "<i4",
    Field.TYPE_SFIXED64: "<i8",
}
_VARINTS = {
    Field.TYPE_BOOL: "?",
    Field.TYPE_ENUM: "i4",
    Field.TYPE_INT32: "i4",
    Field.TYPE_INT64: "i8",
    Field.TYPE_SINT32: "i4",
    Field.TYPE_SINT64: "i8",
    Field.TYPE_UINT32: "u4",
    Field.TYPE_UINT64: "u8",
}
_LENGTH_BYTES = 4
_DEEPEST = 8
_SPARE_FIELDS = 10


class _FieldPlan(NamedTuple):
    field: Any
    tag: bytes
    key: str | None
    """Of its column, if it is wanted as one value."""
    inner: list["_FieldPlan"]
    names: dict[int, str] | None
    """For an enum that is wanted by name."""


class _UnfitError(Exception):
    """The library is quicker for this type, or alone can give what is wanted of it."""


class ProtobufColumns(ColumnReader):
    """A value within nested messages gets a key of its own at the top level, which saves making them."""

    FEWEST = 400

    def __init__(self, descriptor: Any, places: Places) -> None:
        self._keys: dict[PathSteps, str] = {}
        self._budget = 3 * len(places) + _SPARE_FIELDS
        """The library steps over unwanted fields far more quickly."""
        self._plans = self._plan(descriptor, Picker(places).root, ())
        super().__init__(Picker({target: list(map(self._flat, paths)) for target, paths in places.items()}))

    @classmethod
    def of(cls, descriptor: Any, places: Places) -> "ProtobufColumns | None":
        try:
            return cls(descriptor, places)
        except _UnfitError:
            return None

    def columns(self, cursor: FieldCursor) -> dict[str, FieldValues]:
        return _message(cursor, self._plans)

    def _plan(self, descriptor: Any, branch: Branch | None, steps: PathSteps) -> list[_FieldPlan]:
        if branch and (branch.targets or len(branch.keys()) < len(branch.children)):
            raise _UnfitError
        plans = []
        for field in sorted(descriptor.fields, key=attrgetter("number")):
            own = branch and branch.children.get(field.name)
            if _is_simple(field) and len(steps) < _DEEPEST:
                plans.append(self._plan_field(field, own, (*steps, field.name)))
            elif own:
                raise _UnfitError
        return plans

    def _plan_field(self, field: Any, branch: Branch | None, steps: PathSteps) -> _FieldPlan:
        kind, key, inner, names = field.message_type, None, [], None
        self._budget -= 1
        if self._budget < 0:
            raise _UnfitError
        if kind and branch and kind.full_name in ARITHMETIC:
            inner = [plan._replace(key=plan.field.name) for plan in self._plan(kind, None, ())]
        elif kind and branch and kind.full_name in WELL_KNOWN:
            raise _UnfitError
        elif kind:
            return _FieldPlan(field, _tag(field), None, self._plan(kind, branch, steps), None)
        if branch:
            key = self._keys[steps] = f"\0{len(self._keys)}"
            if field.enum_type and not wants_number(branch):
                names = {number: own.name for number, own in field.enum_type.values_by_number.items()}
        return _FieldPlan(field, _tag(field), key, inner, names)

    def _flat(self, path: PathSteps) -> PathSteps:
        size = next((size for size in range(len(path) + 1) if path[:size] in self._keys), None)
        return path if size is None else (self._keys[path[:size]], *path[size:])


def _is_simple(field: Any) -> bool:
    if field.is_repeated:
        return field.type in _FLOATS
    is_alone = not field.containing_oneof or len(field.containing_oneof.fields) == 1
    return is_alone and field.type != Field.TYPE_GROUP


def _tag(field: Any) -> bytes:
    wire_type = 0 if field.type in _VARINTS else 2
    if field.type in _FIXED and not field.is_repeated:
        wire_type = 1 if np.dtype(_FIXED[field.type]).itemsize == 8 else 5
    tag = field.number << 3 | wire_type
    *low, high = (tag >> shift & 0x7F for shift in range(0, tag.bit_length(), 7))
    return bytes([*(bits | 0x80 for bits in low), high])


def _message(cursor: FieldCursor, plans: list[_FieldPlan]) -> dict[str, FieldValues]:
    """Every wanted column, except those within a message that none of these has."""
    columns = {}
    for plan in plans:
        found = {}
        if len(rows := cursor.accept(plan.tag)):
            with cursor.among(rows) as some:
                found = _field(some, plan)
        if plan.key and len(rows) < len(cursor):
            columns[plan.key] = _filled(len(cursor), _default(plan), rows, found.get(plan.key))
        else:
            columns |= {key: _filled(len(cursor), None, rows, own) for key, own in found.items()}
    return columns


def _default(plan: _FieldPlan) -> object:
    if plan.field.is_repeated:
        return []
    if plan.field.has_presence:
        return None
    return plan.names[plan.field.default_value] if plan.names else plan.field.default_value


def _filled(size: int, default: object, rows: Indices, values: FieldValues | None) -> FieldValues:
    if values is not None and len(rows) == size:
        return values
    column = np.empty(size, object)
    column.fill(default)
    column[rows] = values
    return column


def _field(cursor: FieldCursor, plan: _FieldPlan) -> dict[str, FieldValues]:
    if not plan.field.message_type:
        values = _value(cursor, plan)
        return {plan.key: values} if plan.key else {}
    columns = _message(inside := cursor.within(_lengths(cursor)), plan.inner)
    inside.finish()
    if not plan.key:
        return columns
    fields = SimpleNamespace(**{name: column.astype(object) for name, column in columns.items()})
    return {plan.key: ARITHMETIC[plan.field.message_type.full_name](fields)}


def _value(cursor: FieldCursor, plan: _FieldPlan) -> Any:
    kind = plan.field.type
    if plan.field.is_repeated:
        return _floats(cursor, _FLOATS[kind], is_wanted=bool(plan.key))
    if kind in _FIXED:
        return cursor.fixed(_FIXED[kind])
    if kind in _VARINTS:
        numbers = _integers(cursor, kind)
        return _enum(cursor, numbers, plan) if kind == Field.TYPE_ENUM else numbers
    sizes = _lengths(cursor)
    if kind == Field.TYPE_STRING:
        cursor.check_utf8(sizes)
    if not plan.key:
        return cursor.within(sizes)
    return cursor.texts(sizes) if kind == Field.TYPE_STRING else cursor.blobs(sizes)


def _lengths(cursor: FieldCursor) -> Integers:
    starts = cursor.at.copy()
    sizes = cursor.varints().view(np.int64)
    cursor.give_up(cursor.at - starts > _LENGTH_BYTES)
    return cursor.fitting(sizes)


def _integers(cursor: FieldCursor, kind: int) -> FieldValues:
    is_zigzag = kind in (Field.TYPE_SINT32, Field.TYPE_SINT64)
    wide = cursor.zigzags() if is_zigzag else cursor.varints().view(np.int64)
    numbers = wide.astype(_VARINTS[kind])
    cursor.give_up(numbers.astype(np.int64) != wide)
    return numbers


def _enum(cursor: FieldCursor, numbers: FieldValues, plan: _FieldPlan) -> FieldValues:
    distinct, codes = np.unique(numbers, return_inverse=True)
    known = plan.field.enum_type.values_by_number
    cursor.give_up(np.array([number not in known for number in distinct.tolist()]).take(codes))
    return boxed(list(map(plan.names.get, distinct.tolist()))).take(codes) if plan.names else numbers


def _floats(cursor: FieldCursor, dtype: str, *, is_wanted: bool) -> Any:
    counts, rest = np.divmod(_lengths(cursor), width := np.dtype(dtype).itemsize)
    cursor.give_up(rest > 0)
    if not is_wanted:
        return cursor.within(counts * width)
    pieces = [(np.arange(len(cursor)).repeat(counts), cursor.runs(dtype, counts * width))]
    return boxed(lists_by_row(len(cursor), pieces))
