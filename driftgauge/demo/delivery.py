"""Delivers the story's messages when they are due: from memory, or to Kafka."""

import time
from collections.abc import Collection, Mapping
from contextlib import closing

from consumer.config.kafka import KafkaSettings
from consumer.kafka.connect import open_producer
from consumer.kafka.messages import Extent, Extents, Message, Messages, Partition
from consumer.times import wall_clock
from driftgauge.demo.traffic import LABELS, PREDICTIONS, Story

_MOST_AT_ONCE = 20_000


class SimulatedTopics:
    """A `Source` with one partition for each topic, which forgets what has been committed."""

    def __init__(self, story: Story) -> None:
        self._story = story
        self._coming = story.messages(story.start)
        self._next = next(self._coming)
        self._held = {Partition(topic, 0): list[Message]() for topic in (PREDICTIONS, LABELS)}
        self._first = dict.fromkeys(self._held, 0)
        self._positions: dict[Partition, int] = {}

    def assignment(self) -> Collection[Partition]:
        return self._held.keys()

    def follow(self, positions: Mapping[Partition, int]) -> None:
        self._positions = dict(positions)

    def poll(self, timeout_ms: int) -> list[Messages]:
        time.sleep(timeout_ms / 1000)
        now = self._story.now()
        for _ in range(_MOST_AT_ONCE):
            if self._next.time > now:
                break
            partition = Partition(self._next.topic, 0)
            self._held[partition].append(Message(self._next.value, self._end(partition), self._next.time))
            self._next = next(self._coming)
        batches = []
        for partition, start in self._positions.items():
            if unread := self._held[partition][start - self._first[partition] :]:
                batches.append(Messages(partition, start, self._end(partition), unread))
        self._positions |= {batch.partition: batch.end for batch in batches}
        return batches

    def extents(self, topics: Collection[str]) -> Extents:
        held = {p: Extent(first, self._end(p), "demo", self._end(p)) for p, first in self._first.items()}
        return Extents(held, {})

    def commit(self, positions: Mapping[Partition, int]) -> None:
        for partition, offset in positions.items():
            del self._held[partition][: offset - self._first[partition]]
            self._first[partition] = offset

    def close(self) -> None:
        self._positions = {}

    def _end(self, partition: Partition) -> int:
        return self._first[partition] + len(self._held[partition])


def send_for_ever(story: Story, kafka: KafkaSettings) -> None:
    """Into topics that exist already it sends only the present, so that a restart repeats nothing."""
    with closing(open_producer(kafka)) as producer:
        is_new = producer.ensure_topic(PREDICTIONS, partitions=3)
        producer.ensure_topic(LABELS)
        for sent in story.messages(story.start if is_new else story.opened):
            while sent.time > (story.now() if is_new else wall_clock()):
                producer.flush()
                time.sleep(0.1)
            producer.send(sent.topic, sent.value)
