"""Avro records, read by fastavro."""

import json
from collections.abc import Sequence
from io import BytesIO
from typing import Any, ClassVar

from fastavro import parse_schema, schemaless_reader

from consumer.decode.layout import Places
from consumer.decode.picking import Picker
from consumer.decode.registry import SchemaSources


class AvroReader:
    KIND: ClassVar[str] = "AVRO"
    fits = True

    def __init__(self, sources: SchemaSources, indexes: Sequence[int], places: Places) -> None:
        named: dict[str, Any] = {}
        for text in sources.values():
            self._schema: Any = parse_schema(json.loads(text, object_hook=_plain_times), named)
        _least_bytes(self._schema, named, {})
        self.type_name: str | None = self._schema.get("name") if isinstance(self._schema, dict) else None
        self.picker = Picker(places)

    def parse(self, body: bytes) -> Any:
        stream = BytesIO(body)
        record = schemaless_reader(stream, self._schema, None)
        if stream.read(1):
            raise ValueError("bytes are left over")
        return record


def _plain_times(schema: dict[str, Any]) -> dict[str, Any]:
    """Timestamps stay counts, which are read a column at a time, and of which a wild one is no error."""
    if "timestamp-" in str(schema.get("logicalType")):
        del schema["logicalType"]
    return schema


def _least_bytes(schema: Any, named: dict[str, Any], records: dict[str, int | None]) -> int:
    """Zero if a value may take no bytes. Refuses the schemas that let a short message exhaust the process.

    fastavro follows a recursive record until the stack ends, and fills an array of empty items without bound.
    """
    if isinstance(schema, list):
        return 1 + sum(_least_bytes(option, named, records) for option in schema)
    if isinstance(schema, str):
        return _least_bytes(named[schema], named, records) if schema in named else int(schema != "null")
    kind = schema["type"]
    if kind == "record":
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
