"""Messages whose schema is in a registry. Each is read by the schema that it was written with."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from consumer.decode.chunks import Chunk, MessageGroup, Part
from consumer.decode.column_reading import ColumnReader
from consumer.decode.frames import Frame, spell_id, split_frames
from consumer.decode.layout import Places
from consumer.decode.picking import Picked, Picker
from consumer.decode.reasons import Reason
from consumer.decode.registry import AbsentSchemaError, Registry, SchemaFile, UnreadableSchemaError
from consumer.decode.waiting import SchemaTrouble

_MOST_SCHEMAS = 1000
_DOUBT_SECONDS = 4
"""How long a trouble is believed. A partition that waits is tried again a little later than that."""


class TypeReader(NamedTuple):
    """Reads the messages of one of a schema's types."""

    name: str | None
    parse: Callable[[bytes], Any]
    picker: Picker
    fits: bool = True
    """False for a type that is plainly not a prediction."""
    by_column: ColumnReader | None = None


class SchemaReader(Protocol):
    KIND: ClassVar[str]
    is_safe: bool
    """False if a short message could exhaust the process."""

    def __init__(self, files: tuple[SchemaFile, ...], places: Places) -> None: ...

    def types(self, frame: Frame, batch: MessageGroup) -> Iterable[tuple[TypeReader | None, MessageGroup]]:
        """The messages by their type, or under None if the schema has no such type."""


class RegistryFormat:
    def __init__(self, registry: Registry, reader_type: type[SchemaReader], places: Places) -> None:
        self._registry = registry
        self._reader_type = reader_type
        self._places = places
        self._troubles: dict[bytes, tuple[SchemaTrouble, float]] = {}
        """Each with the time at which to ask again."""
        self._reader = lru_cache(_MOST_SCHEMAS)(self._make_reader)

    def read(self, chunk: Chunk) -> Iterator[Part]:
        for frame, batch in split_frames(chunk, indexed=self._reader_type.KIND == "PROTOBUF"):
            if frame is None:
                chunk.reject_all(batch, Reason.NO_SCHEMA_ID)
            elif isinstance(found := self._find(frame.schema_id), Reason):
                chunk.reject_all(batch, found)
            elif isinstance(found, SchemaTrouble):
                chunk.reject_all(batch, Reason.UNKNOWN_SCHEMA)
                if frame.is_plausible:
                    chunk.troubles |= dict.fromkeys(batch.members.tolist(), found)
            else:
                for reader, alike in found.types(frame, batch):
                    yield from _parts(chunk, reader, alike)

    def _find(self, schema_id: bytes) -> SchemaReader | SchemaTrouble | Reason:
        earlier, retry_at = self._troubles.get(schema_id, (None, 0.0))
        if earlier and time.monotonic() < retry_at:
            return earlier
        try:
            return self._reader(schema_id)
        except UnreadableSchemaError as error:
            if len(self._troubles) >= _MOST_SCHEMAS:
                del self._troubles[next(iter(self._troubles))]
            now, is_absent = time.monotonic(), isinstance(error, AbsentSchemaError)
            trouble = SchemaTrouble(
                spell_id(schema_id), str(error), is_absent, earlier.since if earlier else now
            )
            self._troubles[schema_id] = trouble, now + _DOUBT_SECONDS
            return trouble

    def _make_reader(self, schema_id: bytes) -> SchemaReader | Reason:
        found = self._registry.fetch(schema_id)
        if found is None or found.kind != self._reader_type.KIND:
            return Reason.UNKNOWN_SCHEMA
        try:
            reader = self._reader_type(found.files, self._places)
        except Exception as error:  # The libraries have no common error for a schema that they cannot use.
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise UnreadableSchemaError(f"it does not compile ({type(error).__name__}: {cause})") from None
        return reader if reader.is_safe else Reason.UNSUPPORTED


def _parts(chunk: Chunk, reader: TypeReader | None, batch: MessageGroup) -> Iterator[Part]:
    if reader is None:
        chunk.reject_all(batch, Reason.UNKNOWN_SCHEMA)
    elif not reader.fits:
        faults = dict.fromkeys(range(len(batch.values)), Reason.OTHER_TYPE)
        yield Part(batch.members, Picked({}, {}, None, faults), type_name=reader.name)
    else:
        if reader.by_column and (read := reader.by_column.pick(batch.values)):
            yield Part(batch.members[read.flags], read.picked, type_name=reader.name)
            batch = batch.take(np.flatnonzero(~read.flags))
        if (parsed := chunk.parse(batch, reader.parse, lambda *_: Reason.BROKEN_BODY)).values:
            yield Part(parsed.members, reader.picker.pick(parsed.values), type_name=reader.name)
