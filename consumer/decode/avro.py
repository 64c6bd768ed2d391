"""Avro records: many by column, and a few or irregular ones by fastavro."""

import json
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import Any, ClassVar

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from consumer.config.columns import ColumnSpec
from consumer.decode.avro_columns import CONVERSION, RECORDS, AvroColumns
from consumer.decode.chunks import MessageGroup
from consumer.decode.frames import Frame
from consumer.decode.layout import Places
from consumer.decode.logical import (
    CONNECT_NAMES,
    POINTS_IN_TIME,
    Conversion,
    conversion,
    numeric_keys,
    scaled,
    tolerant,
)
from consumer.decode.picking import Picker
from consumer.decode.registry import SchemaFile
from consumer.decode.registry_format import TypeReader

_LARGEST_BY_COLUMN = 100_000
"""Types that name other types can multiply without bound, and reading by column visits them all."""
_COUNTS = ("int", "long")
_BASES = {
    "big-decimal": ("bytes",),
    "decimal": ("bytes", "fixed"),
    "duration": ("fixed",),
    "uuid": ("string", "fixed"),
    "variable-decimal": ("record",),
}
"""The types that each logical type may stand on. The others stand on counts."""


def _converted(value: Any, schema: Any, _: Any) -> Any:
    return schema[CONVERSION](value)


for _base in set(_COUNTS).union(*_BASES.values()):
    LOGICAL_READERS[f"{_base}-{CONVERSION}"] = _converted


class AvroReader:
    KIND: ClassVar[str] = "AVRO"

    def __init__(self, files: tuple[SchemaFile, ...], places: Places) -> None:
        named: dict[str, Any] = {}
        prepared = _Preparation(places)
        *referred, own = (prepared(json.loads(file.text)) for file in files)
        for other in referred:
            parse_schema(other, named)
        # Within a record, since fastavro lets nothing else remember the types that it refers to.
        holder = {"type": "record", "name": f"_{CONVERSION}", "fields": [{"name": "value", "type": own}]}
        parsed: Any = parse_schema(holder, named)
        self._schema, schema = parsed, parsed["fields"][0]["type"]
        options = schema if isinstance(schema, list) else []
        self._names = {bytes([2 * index]): _name(option) for index, option in enumerate(options[:64])}
        """A topic's several types may be one union. Its first byte then says which a message has."""
        try:
            self.is_safe, is_small = True, _least_bytes(self._schema, named, {}) < _LARGEST_BY_COLUMN
        except ValueError:
            self.is_safe = is_small = False
        picker = Picker(places)
        by_column = AvroColumns(schema, named, picker) if is_small else None
        self._reader = TypeReader(_name(schema), self._parse, picker, by_column=by_column)

    def types(self, frame: Frame, batch: MessageGroup) -> Iterator[tuple[TypeReader, MessageGroup]]:
        if not self._names:
            yield self._reader, batch
            return
        for name, alike in batch.groups([self._names.get(body[:1]) for body in batch.values]).items():
            yield self._reader._replace(name=name), alike

    def _parse(self, body: bytes) -> Any:
        stream = BytesIO(body)
        record: Any = schemaless_reader(stream, self._schema, None, handle_unicode_errors="replace")
        if stream.read(1):
            raise ValueError("bytes are left over")
        return record["value"]


def _name(schema: Any) -> str | None:
    return schema.get("name") if isinstance(schema, dict) else schema if isinstance(schema, str) else None


class _Preparation:
    """Keeps of a schema what reading needs, and converts logical types only in the wanted fields."""

    def __init__(self, places: Places) -> None:
        columns = (target for target in places if isinstance(target, ColumnSpec))
        self._keys = {step for column in columns for path in places[column] for step in path}
        self._wants_all = () in places
        self._numeric = numeric_keys(places)

    def __call__(self, schema: Any, key: str | None = None) -> Any:
        """`key` is the name of the field that has this type."""
        if isinstance(schema, list):
            return [self(option, key) for option in schema]
        if not isinstance(schema, dict):
            return schema
        own = {name: schema[name] for name in ("name", "namespace", "symbols", "size") if name in schema}
        own |= {name: self(schema[name], key) for name in ("type", "items", "values") if name in schema}
        if own["type"] in RECORDS:
            # Without the defaults, which only a reader's schema needs, and which registries seldom check.
            own["fields"] = [
                {"name": f["name"], "type": self(f["type"], f["name"])} for f in schema["fields"]
            ]
        is_wanted = self._wants_all or key is None or key in self._keys or "name" in schema
        if is_wanted and (convert := self._conversion(schema, key)):
            own |= {"logicalType": CONVERSION, CONVERSION: convert}
        return own

    def _conversion(self, schema: dict[str, Any], key: str | None) -> Conversion | None:
        kind = str(schema.get("logicalType") or CONNECT_NAMES.get(str(schema.get("connect.name"))))
        if schema["type"] not in _BASES.get(kind, _COUNTS):
            return None  # A logical type that does not fit is ignored, as the specification says.
        if kind == "decimal":
            return tolerant(partial(scaled, scale=schema.get("scale", 0)))
        if kind == "big-decimal":
            return tolerant(_big_decimal)
        return None if kind in POINTS_IN_TIME and key in self._numeric else conversion(kind)


def _big_decimal(packed: bytes) -> object:
    stream = BytesIO(packed)
    unscaled: Any = schemaless_reader(stream, "bytes", None)
    scale: Any = schemaless_reader(stream, "int", None)
    return scaled(unscaled, scale)


def _least_bytes(schema: Any, named: dict[str, Any], records: dict[str, int | None]) -> int:
    """Zero if a value may take no bytes. Refuses the schemas that let a short message exhaust the process.

    fastavro follows a recursive record until the stack ends, and fills an array of empty items without bound.
    """
    if isinstance(schema, list):
        return 1 + sum(_least_bytes(option, named, records) for option in schema)
    if isinstance(schema, str):
        return _least_bytes(named[schema], named, records) if schema in named else int(schema != "null")
    kind = schema["type"]
    if kind in RECORDS:
        name = schema["name"]
        if name not in records:
            records[name] = None
            records[name] = sum(_least_bytes(field["type"], named, records) for field in schema["fields"])
        if (size := records[name]) is None:
            raise ValueError("a record holds itself")
        return size
    if kind == "array" and not _least_bytes(schema["items"], named, records):
        raise ValueError("an array's items take no bytes")
    if kind == "map":
        return 1 + _least_bytes(schema["values"], named, records)
    return int(schema["size"]) if kind == "fixed" else _least_bytes(kind, named, records)
