"""How far counting has come: each partition's offset and clock."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from consumer.kafka.messages import Partition
from consumer.store.transaction import Transaction

Stream: TypeAlias = Literal["events", "labels"]
STREAMS: tuple[Stream, ...] = "events", "labels"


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


def read_checkpoints(
    transaction: Transaction, feeds: Sequence[Feed], *, guard: bool
) -> dict[Feed, Checkpoint]:
    """Feeds that were never read are left out."""
    transaction.get_many([feed.key for feed in feeds], guard=guard)
    return {feed: found for feed in feeds if (found := transaction.load(feed.key, Checkpoint, guard=guard))}


def write_checkpoint(transaction: Transaction, feed: Feed, checkpoint: Checkpoint) -> None:
    transaction.save(feed.key, checkpoint)
