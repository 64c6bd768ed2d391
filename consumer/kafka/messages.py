"""Messages as any source delivers them, and what a source must do."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Headers = Sequence[tuple[str, bytes | None]]


class Partition(NamedTuple):
    topic: str
    number: int


class Message(NamedTuple):
    value: bytes | None
    offset: int = 0
    timestamp: int = 0
    headers: Headers | None = None
    key: bytes | None = None


class Accessors(NamedTuple):
    """How to read a client's own record type, so that no record is copied and unused parts cost nothing."""

    value: Callable[[Any], bytes | None] = attrgetter("value")
    offset: Callable[[Any], int] = attrgetter("offset")
    timestamp: Callable[[Any], int] = attrgetter("timestamp")
    headers: Callable[[Any], Headers | None] = attrgetter("headers")
    key: Callable[[Any], bytes | None] = attrgetter("key")


@dataclass(frozen=True, slots=True)
class Messages:
    """Every message of one partition from offset `start` up to `end`.

    Offsets without a message are normal (compaction, transactions), so `records` may even be empty.
    """

    partition: Partition
    start: int
    end: int
    records: Sequence[Any]
    read: Accessors = Accessors()  # noqa: RUF009 (immutable)

    def values(self) -> list[bytes | None]:
        return list(map(self.read.value, self.records))

    def headers(self) -> list[Headers | None]:
        return list(map(self.read.headers, self.records))

    def keys(self) -> list[bytes | None]:
        return list(map(self.read.key, self.records))

    def timestamps(self) -> NDArray[np.int64]:
        return np.fromiter(map(self.read.timestamp, self.records), np.int64, len(self.records))

    def offsets(self) -> NDArray[np.int64]:
        if self.end - self.start == len(self.records):
            return np.arange(self.start, self.end, dtype=np.int64)
        return np.fromiter(map(self.read.offset, self.records), np.int64, len(self.records))

    def since(self, offset: int) -> "Messages":
        if offset <= self.start:
            return self
        return replace(self, start=offset, records=self.records[int(self.offsets().searchsorted(offset)) :])


class Extent(NamedTuple):
    """The offsets that a partition holds now. `end` stops at an open transaction."""

    first: int
    end: int
    topic_id: str
    """Changes when the topic is deleted and made again. Empty where the broker has no ids."""


class Source(Protocol):
    """A reader of partitions. It never chooses an offset: the store does. One thread uses it.

    No call blocks for long, and each raises `UnavailableError` when the brokers cannot be used.
    """

    def assignment(self) -> Collection[Partition]:
        """The partitions that the group gives this member now."""

    def follow(self, positions: Mapping[Partition, int]) -> None:
        """Deliver these partitions, from these offsets, and no others.

        Cheap for a partition that already stands there. A partition that is lost in a rebalance, or whose
        offset is out of range, falls silent until the next call names it.
        """

    def poll(self, timeout_ms: int) -> list[Messages]:
        """The next messages. Each batch starts where its partition's last ended, or where `follow` said."""

    def extents(self, topics: Collection[str]) -> dict[Partition, Extent]:
        """Every partition of these topics, whoever reads it. A topic that does not exist has none."""

    def commit(self, positions: Mapping[Partition, int]) -> None:
        """Tell the group how far it is, for lag tools. Best effort: it neither waits nor raises."""

    def close(self) -> None: ...
