"""Messages whose schema is in a registry. Each is read by the schema that it was written with."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Protocol

from consumer.decode.chunks import Chunk, Part
from consumer.decode.frames import split_frames
from consumer.decode.layout import Places
from consumer.decode.picking import Picked, Picker
from consumer.decode.reasons import Reason
from consumer.decode.registry import Registry, SchemaSources

_MOST_SCHEMAS = 1000
_DOUBT_SECONDS = 30
"""How long "no such schema" is believed, since a replica of the registry can lag."""


class SchemaReader(Protocol):
    """Reads the messages of one schema."""

    KIND: ClassVar[str]
    type_name: str | None
    picker: Picker
    fits: bool
    """False for a type that is plainly not a prediction."""

    def __init__(self, sources: SchemaSources, indexes: Sequence[int], places: Places) -> None: ...

    @property
    def parse(self) -> Callable[[bytes], Any]: ...


class RegistryFormat:
    def __init__(self, registry: Registry, reader_type: type[SchemaReader], places: Places) -> None:
        self._registry = registry
        self._reader_type = reader_type
        self._places = places
        self._unknown: dict[bytes, float] = {}
        self._reader = lru_cache(_MOST_SCHEMAS)(self._make_reader)

    def read(self, chunk: Chunk) -> Iterator[Part]:
        for frame, batch in split_frames(chunk, indexed=self._reader_type.KIND == "PROTOBUF"):
            reader = self._find(frame.schema_id, frame.indexes) if frame else Reason.NO_SCHEMA_ID
            if isinstance(reader, Reason):
                chunk.reject_all(batch, reader)
            elif not reader.fits:
                faults = dict.fromkeys(range(len(batch.values)), Reason.OTHER_TYPE)
                yield Part(batch.members, Picked({}, {}, None, faults), type_name=reader.type_name)
            elif (parsed := chunk.parse(batch, reader.parse, lambda *_: Reason.BROKEN_BODY)).values:
                yield Part(parsed.members, reader.picker.pick(parsed.values), type_name=reader.type_name)

    def _find(self, schema_id: bytes, indexes: tuple[int, ...]) -> SchemaReader | Reason:
        if time.monotonic() < self._unknown.get(schema_id, 0):
            return Reason.UNKNOWN_SCHEMA
        try:
            return self._reader(schema_id, indexes)
        except LookupError:
            if len(self._unknown) >= _MOST_SCHEMAS:
                self._unknown.clear()
            self._unknown[schema_id] = time.monotonic() + _DOUBT_SECONDS
            return Reason.UNKNOWN_SCHEMA

    def _make_reader(self, schema_id: bytes, indexes: tuple[int, ...]) -> SchemaReader | Reason:
        found = self._registry.fetch(schema_id)
        if found is None:
            raise LookupError  # So that it is not cached.
        if found.kind != self._reader_type.KIND:
            return Reason.UNKNOWN_SCHEMA
        try:
            return self._reader_type(found.sources, indexes, self._places)
        except IndexError:
            return Reason.UNKNOWN_SCHEMA
        except Exception:  # The libraries have no common error for a schema that they cannot use.
            return Reason.UNSUPPORTED
