"""How far counting has come: each partition's offset and clock, and the model's totals."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from consumer.kafka.messages import Partition
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR, MINUTE

Stream: TypeAlias = Literal["events", "labels"]
TOTALS = "totals"

_A_BATCH = 20
_SLOWEST_DELIVERY = HOUR
_STALLED_EVENTS = 200
_STALLED_AFTER = 10 * MINUTE


class Feed(NamedTuple):
    """One partition, as one model reads it."""

    stream: Stream
    partition: Partition

    @property
    def key(self) -> str:
        return f"offset/{self.stream}/{self.partition.topic}/{self.partition.number}"


class Checkpoint(msgspec.Struct):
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

    waiting: tuple[int | None, int, int] = (None, 0, 0)
    """The first open bucket, the wall time of the first commit that found it so, and the events since."""
    slow_delivery: tuple[int, int] = (0, 0)
    """How long a batch of events took that came too late, and when that was."""

    def add_events(
        self, by_bucket: Mapping[int, int], closed: int | None, bucket_length: int, now: int
    ) -> None:
        events = sum(by_bucket.values())
        self.events += events
        self.last_event_at = now
        self.open_buckets = sorted(by_bucket.keys() | self.open_buckets)
        self.open_buckets = self.open_from(closed)
        was_closed, since, waiting = self.waiting
        self.waiting = (
            (closed, since, waiting + events) if waiting and was_closed == closed else (closed, now, events)
        )
        if closed is not None and (oldest := min(by_bucket)) < closed:
            late = sum(count for bucket, count in by_bucket.items() if bucket < closed)
            self.late += late
            self.late_commits += 1
            took = now - oldest * bucket_length
            if late >= _A_BATCH and self.patience(now) <= took <= _SLOWEST_DELIVERY:
                self.slow_delivery = took, now

    def patience(self, now: int) -> int:
        """How long the wall clock waits for a producer that has been seen to deliver in batches."""
        took, seen = self.slow_delivery
        return took if now - seen < DAY else 0

    def is_stalled(self, closed: int | None, usual_wait: int) -> bool:
        """Whether events keep coming while no bucket closes, as when their timestamps are stuck."""
        was_closed, since, waiting = self.waiting
        waited = (self.last_event_at or 0) - since
        return (
            was_closed == closed and waiting >= _STALLED_EVENTS and waited > 2 * usual_wait + _STALLED_AFTER
        )

    def open_from(self, closed: int | None) -> list[int]:
        return (
            self.open_buckets
            if closed is None
            else self.open_buckets[bisect_left(self.open_buckets, closed) :]
        )


def read_checkpoints(
    transaction: Transaction, feeds: Sequence[Feed], *, guard: bool
) -> dict[Feed, Checkpoint]:
    """Feeds that were never read are left out."""
    records = transaction.get_many([feed.key for feed in feeds], guard=guard)
    return {
        feed: msgspec.msgpack.decode(record, type=Checkpoint)
        for feed, record in zip(feeds, records, strict=True)
        if record
    }


def write_checkpoint(transaction: Transaction, feed: Feed, position: Checkpoint) -> None:
    transaction.put(feed.key, msgspec.msgpack.encode(position))


def read_totals(transaction: Transaction, *, guard: bool = True) -> Totals:
    record = transaction.get(TOTALS, guard=guard)
    return msgspec.msgpack.decode(record, type=Totals) if record else Totals()


def write_totals(transaction: Transaction, totals: Totals) -> None:
    transaction.put(TOTALS, msgspec.msgpack.encode(totals))
