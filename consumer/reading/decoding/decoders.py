"""From a batch of messages, in any format, to rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from consumer.reading.decoding.assembly import Assembler
from consumer.reading.decoding.chunks import Chunk, Format
from consumer.reading.decoding.json_format import JsonFormat
from consumer.reading.decoding.layout import Layout
from consumer.reading.decoding.values import column_reader
from consumer.reading.messages import Messages, Partition
from consumer.reading.rows import Decoder, Rejection, Rows, Wanted
from consumer.reading.timestamps import UNREADABLE
from consumer.settings.events import EventSettings, RegistrySettings
from sketches.columns import Integers, take

_CHUNK_VALUES = 40_000
_FEWEST_IN_CHUNK = 400


def make_decoder(
    events: EventSettings, wanted: Sequence[Wanted], registry: RegistrySettings | None = None
) -> Decoder:
    layout = Layout.of(events, wanted)
    return _Decoder(layout, make_format(events.format, layout, registry))


def make_format(name: str, layout: Layout, registry: RegistrySettings | None) -> Format:
    return JsonFormat(layout.places())


class _Decoder:
    def __init__(self, layout: Layout, format_: Format) -> None:
        self._format = format_
        self._assembler = Assembler(layout)
        self._chunk_size = max(_FEWEST_IN_CHUNK, _CHUNK_VALUES // (len(layout.columns) + 4))
        self._recent_times: dict[Partition, tuple[int, Integers]] = {}
        blank = {column.name: column_reader(column)([None]) for column in layout.columns}
        nothing = np.zeros(0, np.int64)
        self._no_rows = Rows(nothing, nothing, nothing.astype(np.uint8), take(blank, slice(0)))

    def decode(self, messages: Messages) -> Rows:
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
        rows = Rows.concatenate(parts or [self._no_rows])
        if len(parts) > 1 and (rows.offsets[1:] < rows.offsets[:-1]).any():
            rows = rows.take(np.argsort(rows.offsets, kind="stable"))
        self._lend_times(messages, rows.times)
        return replace(rows, rejections=rejections)

    def _lend_times(self, messages: Messages, times: Integers) -> None:
        """A filtered message without a time takes the earliest of the three good ones before it, or else 1970.

        Kafka's own would throw a replay's clock to today, and the last alone could be a stray one.
        """
        end, recent = self._recent_times.get(messages.partition, (None, times))
        known = times != UNREADABLE
        good = np.concatenate([recent if end == messages.start else np.zeros(3, np.int64), times[known]])
        self._recent_times[messages.partition] = (messages.end, good[-3:].copy())
        if not known.all():
            before = np.cumsum(known)[~known]
            times[~known] = good[before[:, None] + np.arange(3)].min(axis=1)
