"""Topics and offsets through kafka-python."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.protocol.consumer import IsolationLevel, ListOffsetsRequest, OffsetSpec
from kafka.protocol.metadata import MetadataRequest

from consumer.kafka.client import Client
from consumer.kafka.kafka_python.connection import Connection
from consumer.kafka.messages import Extent, Partition

_Topic = ListOffsetsRequest.ListOffsetsTopic


class PythonAdmin(Connection):
    """Sends its own requests for extents: the library's methods would fetch the metadata three times over."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, KafkaAdminClient)
        self._brokers = self._library._manager

    def extents(self, topics: Collection[str]) -> dict[Partition, Extent]:
        with self._within_deadline():
            extents: dict[Partition, Extent] = self._brokers.run(self._extents, topics)
        return extents

    def create(self, topic: str, partitions: int) -> None:
        with self._within_deadline(), suppress(errors.TopicAlreadyExistsError):
            self._library.create_topics({topic: {"num_partitions": partitions}})

    def close(self) -> None:
        self._disconnect()

    async def _extents(self, names: Collection[str]) -> dict[Partition, Extent]:
        wanted = [MetadataRequest.MetadataRequestTopic(name=name) for name in names]
        metadata = await self._brokers.send(MetadataRequest(topics=wanted, allow_auto_topic_creation=False))
        by_leader: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for topic in metadata.topics:
            if topic.error_code != errors.UnknownTopicOrPartitionError.errno:
                _check(topic, topic.name)
                for partition in topic.partitions:
                    if partition.leader_id < 0:
                        raise errors.LeaderNotAvailableError(topic.name)
                    by_leader[partition.leader_id][topic.name].append(partition.partition_index)
        first = await self._offsets(by_leader, OffsetSpec.EARLIEST)
        end = await self._offsets(by_leader, OffsetSpec.LATEST)
        identities = {topic.name: str(topic.topic_id or "") for topic in metadata.topics}
        return {p: Extent(first[p], end[p], identities[p.topic]) for p in first}

    async def _offsets(
        self, by_leader: Mapping[int, Mapping[str, list[int]]], which: int
    ) -> dict[Partition, int]:
        answers = [self._brokers.send(_request(led, which), leader) for leader, led in by_leader.items()]
        offsets = {}
        for answer in answers:
            for topic in (await answer).topics:
                for partition in topic.partitions:
                    _check(partition, topic.name)
                    offsets[Partition(topic.name, partition.partition_index)] = partition.offset
        return offsets


def _request(partitions: Mapping[str, list[int]], which: int) -> Any:
    topics = [
        _Topic(
            name=name,
            partitions=[_Topic.ListOffsetsPartition(partition_index=n, timestamp=which) for n in numbers],
        )
        for name, numbers in partitions.items()
    ]
    return ListOffsetsRequest(topics=topics, isolation_level=IsolationLevel.READ_COMMITTED, min_version=2)


def _check(answer: Any, topic: str) -> None:
    if answer.error_code:
        raise errors.for_code(answer.error_code)(topic)
