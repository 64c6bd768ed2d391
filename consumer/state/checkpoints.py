"""How far counting has come: each partition's offset and clock."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias, cast

import msgspec

from consumer.config.spec import ModelSpec
from consumer.kafka.messages import Partition
from consumer.store.transaction import Transaction

PREFIX = "offset/"
Stream: TypeAlias = Literal["events", "labels"]
STREAMS: tuple[Stream, ...] = "events", "labels"


class Feed(NamedTuple):
    """One partition, as one model reads it."""

    stream: Stream
    partition: Partition

    def key(self, spec: ModelSpec) -> str:
        return f"{spec.generation}{PREFIX}{self.stream}/{self.partition.topic}/{self.partition.number}"


class Refill(NamedTuple):
    """Messages that an earlier generation has accounted for, and that are read again only to fill buckets."""

    until: int
    """An offset."""
    since: int
    """A time. The counts of earlier events were carried over."""


class Leap(NamedTuple):
    """A long step, forward or back, between the times of successive messages."""

    start: int
    end: int
    message: int
    """How many messages came before it."""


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
    refill: Refill | None = None
    last_live: int = 0
    """The time of the last event that was."""
    sample: list[int] = []
    """The times of every so many of the messages before `recent`, in offset order."""
    step: int = 0
    """How far those times step back, as they do between two producers' clocks. Mostly zero."""
    messages: int = 0
    """How many have told the time."""
    began: int = 0
    """The time of the first of them."""
    leap: Leap | None = None
    """The latest."""


def read_checkpoints(
    transaction: Transaction, spec: ModelSpec, feeds: Sequence[Feed], *, guard: bool
) -> dict[Feed, Checkpoint]:
    """Feeds that were never read are left out."""
    transaction.get_many([feed.key(spec) for feed in feeds], guard=guard)
    return {
        feed: found for feed in feeds if (found := transaction.load(feed.key(spec), Checkpoint, guard=guard))
    }


def all_checkpoints(transaction: Transaction, spec: ModelSpec) -> dict[Feed, Checkpoint]:
    """Slow, since it lists the model's keys."""
    places = (key.split("/")[-3:] for key in transaction.store.keys(spec.model, spec.generation + PREFIX))
    feeds = [Feed(cast(Stream, stream), Partition(topic, int(number))) for stream, topic, number in places]
    return read_checkpoints(transaction, spec, feeds, guard=False)


def write_checkpoint(transaction: Transaction, spec: ModelSpec, feed: Feed, checkpoint: Checkpoint) -> None:
    transaction.save(feed.key(spec), checkpoint)
