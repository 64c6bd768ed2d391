"""Messages as any source delivers them, and what a source must do."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from consumer.errors import UnavailableError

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
    headers_of_all: Callable[[Sequence[Any]], list[Headers | None]] | None = None
    """Where that is quicker than `headers` for each."""


class RecordColumns(Sequence[Message]):
    """Records that give one part of them all far quicker than they give each record."""

    @abstractmethod
    def values(self) -> list[bytes | None]: ...

    @abstractmethod
    def headers(self) -> list[Headers | None]: ...

    @abstractmethod
    def header(self, name: str) -> list[bytes | None]:
        """Each record's last header of that name."""

    @abstractmethod
    def keys(self) -> list[bytes | None]: ...

    @abstractmethod
    def timestamps(self) -> NDArray[np.int64]: ...

    @abstractmethod
    def offsets(self) -> NDArray[np.int64]: ...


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
    obstacle: UnavailableError | None = None
    """Why the partition cannot be read from `end` on, as at a corrupt batch. `end` may then be `start`."""

    def values(self) -> list[bytes | None]:
        if isinstance(self.records, RecordColumns):
            return self.records.values()
        return list(map(self.read.value, self.records))

    def headers(self) -> list[Headers | None]:
        if isinstance(self.records, RecordColumns):
            return self.records.headers()
        if self.read.headers_of_all:
            return self.read.headers_of_all(self.records)
        return list(map(self.read.headers, self.records))

    def header_lookup(self) -> Callable[[str], list[bytes | None]]:
        """From a name to each record's last header of that name. Keep it to ask for several."""
        if isinstance(self.records, RecordColumns):
            return cache(self.records.header)
        if not any(headers := self.headers()):
            return lambda _: [None] * len(headers)
        by_name = [dict(own or ()) for own in headers]
        return lambda name: list(map(dict.get, by_name, repeat(name)))

    def keys(self) -> list[bytes | None]:
        if isinstance(self.records, RecordColumns):
            return self.records.keys()
        return list(map(self.read.key, self.records))

    def timestamps(self) -> NDArray[np.int64]:
        if isinstance(self.records, RecordColumns):
            return self.records.timestamps()
        return np.fromiter(map(self.read.timestamp, self.records), np.int64, len(self.records))

    def offsets(self) -> NDArray[np.int64]:
        if self.end - self.start == len(self.records):
            return np.arange(self.start, self.end, dtype=np.int64)
        if isinstance(self.records, RecordColumns):
            return self.records.offsets()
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
    high_watermark: int
    """Beyond `end` only while an open transaction holds messages back."""


@dataclass(frozen=True, slots=True)
class Extents:
    """A topic is whole in `partitions`, or in `errors`, or in neither because it does not exist."""

    partitions: dict[Partition, Extent]
    errors: dict[str, UnavailableError]

    def or_raise(self) -> dict[Partition, Extent]:
        """For a caller that has no use for some topics without the others."""
        for error in self.errors.values():
            raise error
        return self.partitions


class Source(Protocol):
    """A reader of partitions. It never chooses an offset: the store does. One thread uses it.

    No call blocks for long, and each raises `UnavailableError` when the brokers as a whole cannot be used.
    One topic's trouble raises nothing and holds up no other topic: `extents` reports it. A batch that cannot
    be read holds up only its partition, and is never skipped: `poll` reports it.
    """

    def assignment(self) -> Collection[Partition]:
        """The partitions that the group gives this member now. Raises if the group refuses the member."""

    def follow(self, positions: Mapping[Partition, int]) -> None:
        """Deliver these partitions, from these offsets, and no others, whoever the group gives them to.

        Cheap for a partition that already stands there. One that is out of range, or has met an obstacle,
        falls silent until the next call names it. One that loses its leader or its ACL resumes by itself.
        """

    def poll(self, timeout_ms: int) -> list[Messages]:
        """The next messages. Each batch starts where its partition's last ended, or where `follow` said."""

    def extents(self, topics: Collection[str]) -> Extents:
        """Every partition of these topics, whoever reads it.

        A new failure may be waited on for a few seconds, once. A known one costs no time.
        """

    def commit(self, positions: Mapping[Partition, int]) -> None:
        """Tell the group how far this member's share is, for lag tools. It neither waits nor raises."""

    def close(self) -> None: ...
