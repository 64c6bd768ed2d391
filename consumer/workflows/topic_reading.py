"""Reads given stretches of a topic, outside the consumer group and without committing anything."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from consumer.errors import InputError, UnavailableError
from consumer.outputs.progress import tracked
from consumer.reading.decoding.assembly import NEVER
from consumer.reading.decoding.decoders import make_decoder
from consumer.reading.kafka.connect import open_source
from consumer.reading.messages import Messages, Partition, Source
from consumer.reading.rows import Rows, Side, Wanted
from consumer.settings.events import EventSettings, RegistrySettings
from consumer.settings.kafka import KafkaSettings
from consumer.state.ledger import Offsets
from consumer.times import iso

Stretches: TypeAlias = Mapping[int, range]
"""Offsets, by partition."""

_POLL_MS = 200
_STALL_SECONDS = 30
_PROBE = 15


def size(stretches: Stretches) -> int:
    return sum(map(len, stretches.values()))


def as_stretches(offsets: Offsets) -> Stretches:
    return {partition: range(first, last + 1) for partition, (first, last) in offsets.items()}


def newest(stretches: Stretches, most: int) -> Stretches:
    """The same share of each partition, so that they reach about equally far back."""
    share = min(most / max(size(stretches), 1), 1)
    return {
        partition: offsets[len(offsets) - round(len(offsets) * share) :]
        for partition, offsets in stretches.items()
    }


@contextmanager
def open_topic(kafka: KafkaSettings, topic: str) -> Iterator["TopicReader"]:
    with closing(open_source(kafka, [topic], grouped=False)) as source:
        yield TopicReader(source, topic)


class TopicReader:
    def __init__(self, source: Source, topic: str) -> None:
        self._source = source
        self.topic = topic

    def retained(self, asked: Stretches | None = None) -> Stretches:
        """What the topic still holds, of these offsets or of all."""
        held = {p.number: range(e.first, e.end) for p, e in self._source.extents([self.topic]).items()}
        if not held:
            raise InputError(f"the topic {self.topic} does not exist")
        if asked is None:
            return held
        return {
            number: range(max(offsets.start, held[number].start), min(offsets.stop, held[number].stop))
            for number, offsets in asked.items()
            if number in held
        }

    def read(self, stretches: Stretches) -> Iterator[Messages]:
        total = max(size(stretches), 1)
        progress = tracked(self._read(stretches), f"Reading {self.topic}", lambda step: 1 - step[1] / total)
        return (messages for messages, _ in progress)

    def _read(self, stretches: Stretches) -> Iterator[tuple[Messages, int]]:
        """Each batch, and how many offsets are left after it."""
        left = {Partition(self.topic, number): offsets for number, offsets in stretches.items() if offsets}
        deadline = time.monotonic() + _STALL_SECONDS
        while left:
            self._source.follow({partition: offsets.start for partition, offsets in left.items()})
            for messages in self._source.poll(_POLL_MS):
                stop = left.pop(messages.partition).stop
                if messages.end < stop:
                    left[messages.partition] = range(messages.end, stop)
                elif messages.end > stop:
                    kept = int(np.searchsorted(messages.offsets(), stop))
                    messages = replace(messages, end=stop, records=messages.records[:kept])
                yield messages, sum(map(len, left.values()))
                deadline = time.monotonic() + _STALL_SECONDS
            if time.monotonic() > deadline:
                raise UnavailableError("kafka", f"{self.topic} stopped delivering messages: try again")


@dataclass(frozen=True)
class TrainingTopic:
    """The events at some offsets, as the makings of a reference."""

    reader: TopicReader
    stretches: Stretches
    registry: RegistrySettings | None = None
    period: tuple[int, int] | None = None
    """Keep only the events from the first of these times up to the second."""

    @property
    def name(self) -> str:
        period = f", {iso(self.period[0])} to {iso(self.period[1])}" if self.period else ""
        return f"the topic {self.reader.topic}{period}"

    @property
    def size(self) -> int:
        return size(self.stretches)

    def rows(self, events: EventSettings, wanted: Sequence[Wanted]) -> Iterator[Rows]:
        return (rows for _, rows in self.decoded(events, wanted))

    def decoded(self, events: EventSettings, wanted: Sequence[Wanted]) -> Iterator[tuple[Messages, Rows]]:
        decoder = make_decoder(events, wanted, self.registry)
        for messages in self.reader.read(self.stretches):
            rows = decoder.decode(messages)
            kept = rows.sides != Side.FILTERED
            if self.period:
                kept &= (rows.times >= self.period[0]) & (rows.times < self.period[1])
            yield messages, rows.take(kept)

    def narrowed(self, events: EventSettings, slack: int) -> "TrainingTopic":
        """Without the offsets well before and after the period, found by bisection on event time."""
        assert self.period
        before, after = (self._around(events, instant, slack) for instant in self.period)
        return replace(self, stretches={n: range(before[n].start, after[n].stop) for n in self.stretches})

    def _around(self, events: EventSettings, instant: int, slack: int) -> Stretches:
        found = dict(self.stretches)
        while wide := {n: offsets for n, offsets in found.items() if len(offsets) > max(slack, _PROBE)}:
            probes = {n: offsets[len(offsets) // 2 :][:_PROBE] for n, offsets in wide.items()}
            times: dict[int, list[int]] = {n: [] for n in wide}
            decoder = make_decoder(events, [], self.registry)
            for messages in self.reader.read(probes):
                read = decoder.decode(messages).times
                times[messages.partition.number] += read[read != NEVER].tolist()
            if not all(times.values()):  # A probe met only broken messages, or a gap.
                break
            for n, offsets in wide.items():
                half = len(offsets) // 2
                found[n] = offsets[half:] if np.median(times[n]) < instant else offsets[:half]
        return found

    def sha256(self) -> None:
        return None
