"""How far counting has come: each partition's offset and clock, and the model's totals."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from consumer.reading.messages import Partition
from consumer.store.transaction import Transaction

Stream: TypeAlias = Literal["events", "labels"]
TOTALS = "totals"


class Feed(NamedTuple):
    """One partition, as one model reads it."""

    stream: Stream
    partition: Partition

    @property
    def key(self) -> str:
        return f"offset/{self.stream}/{self.partition.topic}/{self.partition.number}"


class Position(msgspec.Struct):
    offset: int
    """The next one to read."""
    topic_id: str = ""
    replaced_topic_id: str | None = None
    recent: list[int] = []
    """The last few event times, in offset order."""
    arrived: int = 0
    """When the last of them was counted, by the wall clock."""
    live: int = 0
    """How many of them in a row, from the last, were counted soon after they happened."""

    @property
    def clock(self) -> int | None:
        """The median of the recent times, which one wrong timestamp cannot move."""
        return sorted(self.recent)[(len(self.recent) - 1) // 2] if len(self.recent) > 1 else None


class Totals(msgspec.Struct):
    events: int = 0
    late: int = 0
    filtered: int = 0
    lost_offsets: int = 0
    rejected: dict[str, int] = {}
    recent_rejections: list[tuple[str, int, int, str]] = []
    """Topic, partition, offset and reason."""
    last_event_at: int | None = None
    late_commits: int = 0
    """Changes whenever a closed bucket does."""
    open_buckets: list[int] = []
    """The buckets that hold events, in order. The first few may have closed since."""

    def open_from(self, closed: int | None) -> list[int]:
        return (
            self.open_buckets
            if closed is None
            else self.open_buckets[bisect_left(self.open_buckets, closed) :]
        )


def read_positions(transaction: Transaction, feeds: Sequence[Feed], *, guard: bool) -> dict[Feed, Position]:
    """Feeds that were never read are left out."""
    records = transaction.get_many([feed.key for feed in feeds], guard=guard)
    return {
        feed: msgspec.msgpack.decode(record, type=Position)
        for feed, record in zip(feeds, records, strict=True)
        if record
    }


def write_position(transaction: Transaction, feed: Feed, position: Position) -> None:
    transaction.put(feed.key, msgspec.msgpack.encode(position))


def read_totals(transaction: Transaction, *, guard: bool = True) -> Totals:
    record = transaction.get(TOTALS, guard=guard)
    return msgspec.msgpack.decode(record, type=Totals) if record else Totals()


def write_totals(transaction: Transaction, totals: Totals) -> None:
    transaction.put(TOTALS, msgspec.msgpack.encode(totals))
