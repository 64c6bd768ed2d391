"""Kafka Connect's JSON envelope, whose `schema` says what the bytes and counts in its `payload` stand for."""

from base64 import b64decode
from collections.abc import Collection
from functools import lru_cache, partial
from typing import Any

import msgspec

from consumer.config.paths import PathSteps
from consumer.decode.json_repairs import REFUSALS, SHORT, too_deep
from consumer.decode.logical import CONNECT_NAMES, POINTS_IN_TIME, Conversion, conversion, scaled, tolerant

PAYLOAD = "payload"
SCHEMA_TYPE: PathSteps = ("schema", "type")
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_MOST_SCHEMAS = 32


class _Envelope(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: Any


class _FieldSchema(msgspec.Struct, gc=False):
    type: str
    name: str | None = None
    field: str = ""
    parameters: dict[str, Any] | None = None
    fields: list["_FieldSchema"] = []
    items: "_FieldSchema | None" = None
    values: "_FieldSchema | None" = None


def is_envelope(body: object) -> bool:
    if not isinstance(body, dict) or body.keys() != {"schema", PAYLOAD}:
        return False
    return isinstance(body["schema"], dict) and body["schema"].get("type") == "struct"


def without_schema(body: Any) -> Any:
    """An envelope's schema describes the data, and is none of it."""
    return {PAYLOAD: body[PAYLOAD]} if is_envelope(body) else body


class ConnectEnvelopes:
    def __init__(self, numeric: Collection[object]) -> None:
        """Under the `numeric` keys, dates and timestamps stay counts."""
        self._numeric = numeric
        self._decode = msgspec.json.Decoder(_Envelope).decode
        self._conversion = lru_cache(_MOST_SCHEMAS)(self._compile)

    def plain(self, text: bytes) -> bytes:
        """The message with its logical types written out, as in plain JSON. Any other stays as it is."""
        try:
            if len(text) > SHORT and too_deep(text):
                return text
            envelope = self._decode(text)
            if convert := self._conversion(bytes(envelope.schema)):
                envelope.payload = convert(envelope.payload)
                return msgspec.json.encode(envelope)
        except REFUSALS:
            pass
        return text

    def _compile(self, text: bytes) -> Conversion | None:
        schema = msgspec.json.decode(text, type=_FieldSchema)
        return self._of(schema, PAYLOAD) if schema.type == "struct" else None

    def _of(self, schema: _FieldSchema, key: str) -> Conversion | None:
        """None where there is nothing to convert."""
        if schema.name == _DECIMAL:
            return tolerant(partial(_decimal, (schema.parameters or {}).get("scale")))
        if kind := CONNECT_NAMES.get(schema.name or ""):
            return None if kind in POINTS_IN_TIME and key in self._numeric else conversion(kind)
        if inner := schema.items or schema.values:
            return partial(_each, convert) if (convert := self._of(inner, key)) else None
        fields = {own.field: convert for own in schema.fields if (convert := self._of(own, own.field))}
        return partial(_fields, fields) if fields else None


def _decimal(scale: Any, value: object) -> object:
    """With `decimal.format=NUMERIC`, it is a number already."""
    return scaled(b64decode(value, validate=True), int(scale)) if isinstance(value, str) else value


def _each(convert: Conversion, values: object) -> object:
    if isinstance(values, dict):
        return {key: convert(value) for key, value in values.items()}
    return list(map(convert, values)) if isinstance(values, list) else values


def _fields(conversions: dict[str, Conversion], struct: object) -> object:
    if isinstance(struct, dict):
        for key in conversions.keys() & struct.keys():
            struct[key] = conversions[key](struct[key])
    return struct
