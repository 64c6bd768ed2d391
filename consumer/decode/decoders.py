"""From a batch of messages, in any format, to rows."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings, RegistrySettings
from consumer.decode.assembly import Assembler
from consumer.decode.chunks import Chunk, MessageFormat
from consumer.decode.json_format import JsonFormat
from consumer.decode.kserve import KServeFormat
from consumer.decode.layout import MessageLayout
from consumer.decode.rows import Rejection, Rows
from consumer.decode.values import column_reader
from consumer.decode.waiting import SchemaTrouble, SchemaWaits
from consumer.errors import InputError
from consumer.kafka.messages import Messages
from sketches.columns import take

_CHUNK_VALUES = 80_000
_FEWEST_IN_CHUNK = 400


def make_format(name: str, layout: MessageLayout, registry: RegistrySettings | None) -> MessageFormat:
    if name == "json":
        return JsonFormat(layout.places())
    if name == "kserve":
        return KServeFormat(layout)
    try:
        from consumer.decode.avro import AvroReader
        from consumer.decode.protobuf import ProtobufReader
        from consumer.decode.registry import Registry
        from consumer.decode.registry_format import RegistryFormat, SchemaReader
    except ImportError as error:
        raise InputError(
            f'`format: {name}` needs the extra `registry`: run `pip install ".[registry]"` in a clone'
        ) from error
    if registry is None:
        raise InputError(f"`format: {name}` needs the registry's address: set schema_registry.url.")
    reader: type[SchemaReader] = AvroReader if name == "avro" else ProtobufReader
    return RegistryFormat(Registry(registry), reader, layout.places())


@contextmanager
def _without_collection() -> Iterator[None]:
    """Parsed messages hold no cycles and are soon freed, so collecting among them only costs time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Decoder:
    def __init__(
        self, events: EventSettings, wanted: Sequence[ColumnSpec], registry: RegistrySettings | None = None
    ) -> None:
        layout = MessageLayout.of(events, wanted)
        self._format = make_format(events.format, layout, registry)
        self._assembler = Assembler(layout)
        self._waits = SchemaWaits()
        self._chunk_size = max(_FEWEST_IN_CHUNK, _CHUNK_VALUES // (len(layout.columns) + 4))
        blank = {column.name: column_reader(column)([None]) for column in layout.columns}
        nothing = np.zeros(0, np.int64)
        self._no_rows = Rows(nothing, nothing, nothing.astype(np.uint8), take(blank, slice(0)))

    def decode(self, messages: Messages) -> Rows:
        """Every wanted column, for any input. Raises only `UnavailableError`, when the registry is away."""
        return self.decode_now(messages)[0]

    def decode_ready(self, messages: Messages) -> tuple[Messages, Rows]:
        """The messages before the first that must wait for its schema, which is then their obstacle."""
        rows, troubles = self.decode_now(messages)
        wait = self._waits.first(messages.partition, troubles)
        if wait is None:
            return messages, rows
        end, obstacle = wait
        records = messages.records[: int(messages.offsets().searchsorted(end))]
        rejections = [rejection for rejection in rows.rejections if rejection.offset < end]
        rows = replace(rows.take(rows.offsets < end), rejections=rejections)
        return replace(messages, end=end, records=records, obstacle=obstacle), rows

    @_without_collection()
    def decode_now(self, messages: Messages) -> tuple[Rows, dict[int, SchemaTrouble]]:
        """Also, by offset, the rejections that waiting may mend."""
        troubles: dict[int, SchemaTrouble] = {}
        parts: list[Rows] = []
        rejections: list[Rejection] = []
        offsets, size = messages.offsets(), self._chunk_size
        for start in range(0, len(offsets), size):
            own = offsets[start : start + size]
            records = messages.records[start : start + size]
            chunk = Chunk(replace(messages, start=int(own[0]), end=int(own[-1]) + 1, records=records))
            parts += [self._assembler.rows(chunk, part) for part in self._format.read(chunk)]
            if pardoned := self._assembler.pardon(chunk):
                parts.append(self._assembler.rows(chunk, pardoned))
            faults = sorted(chunk.faults.items())
            rejections += [Rejection(int(own[member]), str(reason)) for member, reason in faults]
            troubles |= {
                int(own[at]): trouble for at, trouble in chunk.troubles.items() if at in chunk.faults
            }
        rows = Rows.concatenate(parts or [self._no_rows])
        if len(parts) > 1 and (rows.offsets[1:] < rows.offsets[:-1]).any():
            rows = rows.take(np.argsort(rows.offsets, kind="stable"))
        return replace(rows, rejections=rejections), troubles
