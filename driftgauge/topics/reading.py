"""Reads given offset ranges of a topic, outside the consumer group and without committing anything."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings, RegistrySettings
from consumer.config.kafka import KafkaSettings
from consumer.decode.assembly import NO_TIME
from consumer.decode.decoders import Decoder
from consumer.decode.rows import Rows, Side
from consumer.errors import InputError
from consumer.kafka.connect import open_source
from consumer.kafka.messages import Messages, Source
from consumer.kafka.ranges import OffsetRanges, read_ranges, size
from consumer.state.block_records import Offsets
from consumer.times import iso
from driftgauge.terminal.progress import tracked
from sketches.columns import Categories

_PROBE = 15
_ROUTE = "@route"


def as_ranges(offsets: Offsets) -> OffsetRanges:
    return {partition: range(first, last + 1) for partition, (first, last) in offsets.items()}


@contextmanager
def open_topic(kafka: KafkaSettings, topic: str) -> Iterator["TopicReader"]:
    with closing(open_source(kafka, [topic], grouped=False)) as source:
        yield TopicReader(source, topic)


@dataclass(frozen=True)
class TopicReader:
    _source: Source
    topic: str

    def retained(self, asked: OffsetRanges | None = None) -> OffsetRanges:
        """What the topic still holds, of these offsets or of all."""
        extents = self._source.extents([self.topic]).or_raise()
        held = {p.number: range(e.first, e.end) for p, e in extents.items()}
        if not held:
            raise InputError(f"there is no topic {self.topic!r}")
        if asked is None:
            return held
        return {
            number: range(max(offsets.start, held[number].start), min(offsets.stop, held[number].stop))
            for number, offsets in asked.items()
            if number in held
        }

    def read(self, ranges: OffsetRanges, patience_seconds: float | None = None) -> Iterator[Messages]:
        """A topic that stalls is an error, unless a patience is given: then what has come will do."""
        return tracked(self._read(ranges, patience_seconds), f"Reading {self.topic}")

    def _read(self, ranges: OffsetRanges, patience_seconds: float | None) -> Iterator[tuple[Messages, float]]:
        """Each batch, and the share of the offsets that has been read."""
        left, began = dict(ranges), time.monotonic()
        for batches in read_ranges(self._source, self.topic, left):
            yield from ((messages, 1 - size(left) / size(ranges)) for messages in batches)
            if time.monotonic() - began >= (patience_seconds or math.inf):
                return


@dataclass(frozen=True)
class TrainingTopic:
    """The events at some offsets, as the makings of a reference."""

    reader: TopicReader
    ranges: OffsetRanges
    registry: RegistrySettings | None = None
    period: tuple[int, int] | None = None
    """Keep only the events from the first of these times up to the second."""
    without: Collection[str] = ()
    """Leave out the events of these model versions."""

    @property
    def name(self) -> str:
        period = f", {iso(self.period[0])} to {iso(self.period[1])}" if self.period else ""
        return f"the topic {self.reader.topic}{period}"

    @property
    def size(self) -> int:
        return size(self.ranges)

    def rows(self, events: EventSettings, wanted: Sequence[ColumnSpec]) -> Iterator[Rows]:
        return (rows for _, rows in self.decoded(events, wanted))

    def decoded(self, events: EventSettings, wanted: Sequence[ColumnSpec]) -> Iterator[tuple[Messages, Rows]]:
        routing = [ColumnSpec(_ROUTE, "categorical", "version")] if self.without else []
        decoder = Decoder(events, [*wanted, *routing], self.registry)
        for messages in self.reader.read(self.ranges):
            rows = decoder.decode(messages)
            kept, columns = rows.sides != Side.FILTERED, dict(rows.columns)
            if isinstance(versions := columns.pop(_ROUTE, None), Categories):
                kept &= ~np.any([versions.holds(version) for version in self.without], axis=0)
                rows = replace(rows, columns=columns)
            if self.period:
                kept &= (rows.times >= self.period[0]) & (rows.times < self.period[1])
            yield messages, rows.take(kept)

    def narrowed(self, events: EventSettings, slack: int) -> "TrainingTopic":
        """Without the offsets well before and after the period, found by bisection on event time."""
        assert self.period
        before, after = (self._around(events, instant, slack) for instant in self.period)
        return replace(self, ranges={n: range(before[n].start, after[n].stop) for n in self.ranges})

    def _around(self, events: EventSettings, instant: int, slack: int) -> OffsetRanges:
        found = dict(self.ranges)
        while wide := {n: offsets for n, offsets in found.items() if len(offsets) > max(slack, _PROBE)}:
            probes = {n: offsets[len(offsets) // 2 :][:_PROBE] for n, offsets in wide.items()}
            times: dict[int, list[int]] = {n: [] for n in wide}
            decoder = Decoder(events, [], self.registry)
            for messages in self.reader.read(probes):
                read = decoder.decode(messages).times
                times[messages.partition.number] += read[read != NO_TIME].tolist()
            if not all(times.values()):  # A probe met only broken messages, or a gap.
                break
            for n, offsets in wide.items():
                half = len(offsets) // 2
                found[n] = offsets[half:] if np.median(times[n]) < instant else offsets[:half]
        return found

    def sha256(self) -> None:
        return None
