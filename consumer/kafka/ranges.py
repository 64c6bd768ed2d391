"""Reads given offset ranges of a topic, without committing anything."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from consumer.errors import UnavailableError
from consumer.kafka.messages import Messages, Partition, Source

OffsetRanges: TypeAlias = Mapping[int, range]
"""Offsets, by partition."""

_POLL_MS = 200
_STALL_SECONDS = 30


def size(ranges: OffsetRanges) -> int:
    return sum(map(len, ranges.values()))


def newest(ranges: OffsetRanges, most: int) -> OffsetRanges:
    """The same share of each partition, so that they reach about equally far back."""
    share = min(most / max(size(ranges), 1), 1)
    return {n: offsets[len(offsets) - round(len(offsets) * share) :] for n, offsets in ranges.items()}


def read_ranges(source: Source, topic: str, left: dict[int, range]) -> Iterator[list[Messages]]:
    """What each poll brings, which may be nothing. It takes that out of `left`, and so may the caller."""
    delivered = time.monotonic()
    while size(left):
        source.follow({Partition(topic, n): offsets.start for n, offsets in left.items() if offsets})
        batches = []
        for messages in source.poll(_POLL_MS):
            stop = left[messages.partition.number].stop
            if messages.obstacle and messages.end < stop:
                raise messages.obstacle
            left[messages.partition.number] = range(messages.end, stop)
            if messages.end > stop:
                kept = int(np.searchsorted(messages.offsets(), stop))
                messages = replace(messages, end=stop, records=messages.records[:kept])
            batches.append(messages)
        if not batches and time.monotonic() - delivered > _STALL_SECONDS:
            raise UnavailableError("kafka", f"{topic} stopped delivering messages: try again")
        yield batches
        delivered = time.monotonic() if batches else delivered
