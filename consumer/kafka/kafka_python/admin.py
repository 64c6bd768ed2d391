"""Topics and offsets through kafka-python."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ACLOperation
from kafka.future import Future as LibraryFuture
from kafka.protocol.consumer import IsolationLevel, ListOffsetsRequest, OffsetSpec
from kafka.protocol.metadata import MetadataRequest

from consumer.kafka import client as shared
from consumer.kafka.client import Client, Mark, OffsetAnswers, TopicMetadata
from consumer.kafka.kafka_python.connection import Connection
from consumer.kafka.messages import Partition

_Topic = ListOffsetsRequest.ListOffsetsTopic
_QUESTIONS = {
    Mark.FIRST: (OffsetSpec.EARLIEST, IsolationLevel.READ_COMMITTED),
    Mark.HIGH_WATERMARK: (OffsetSpec.LATEST, IsolationLevel.READ_UNCOMMITTED),
    Mark.LAST_STABLE: (OffsetSpec.LATEST, IsolationLevel.READ_COMMITTED),
}


class PythonAdmin(Connection):
    """Sends its own requests: the library's methods repeat the metadata, and fail for all topics at once."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, KafkaAdminClient)
        self._brokers = self._library._manager

    def describe(self, topics: Collection[str]) -> dict[str, TopicMetadata | str]:
        with self._within_deadline():
            metadata = self._brokers.run(self._metadata, topics)
        return {
            topic.name: _cause(topic.error_code) if topic.error_code else _described(topic)
            for topic in metadata.topics
            if topic.error_code != errors.UnknownTopicOrPartitionError.errno
        }

    def offsets(
        self, leader: int, partitions: Collection[Partition], mark: Mark
    ) -> Future[OffsetAnswers | None]:
        result: Future[OffsetAnswers | None] = Future()
        answer = self._brokers.call_soon(self._offsets, leader, _request(partitions, mark))
        answer.add_callback(result.set_result).add_errback(lambda _: result.set_result(None))
        return result

    def create(self, topic: str, partitions: int) -> None:
        with self._within_deadline(), suppress(errors.TopicAlreadyExistsError):
            try:
                self._library.create_topics({topic: {"num_partitions": partitions}})
            except errors.TopicAuthorizationFailedError:
                raise self._client.cannot_create(topic) from None

    def close(self) -> None:
        self._disconnect()

    async def _metadata(self, names: Collection[str]) -> Any:
        """From the likeliest broker or, if that is slow or fails, from whichever answers first."""
        first, failures, cluster = LibraryFuture(), [], self._brokers.cluster
        likeliest = self._brokers.least_loaded_node()
        others = {broker.node_id for broker in cluster.brokers()} - {likeliest}

        def fail(error: Exception) -> None:
            failures.append(error)
            if len(failures) > len(others) and not first.is_done:
                first.failure(failures[0])

        def ask(broker: int) -> None:
            request = MetadataRequest(
                topics=[MetadataRequest.MetadataRequestTopic(name=name) for name in names],
                allow_auto_topic_creation=False,
                include_topic_authorized_operations=True,
            )
            answer = self._brokers.call_soon(self._exchange, broker, request)
            answer.add_callback(lambda metadata: first.is_done or first.success(metadata)).add_errback(fail)

        ask(likeliest)
        with suppress(errors.KafkaError):
            await self._brokers.wait_for(first, shared.HEDGE_SECONDS * 1000)
        if not first.is_done:
            for broker in others:
                ask(broker)
        metadata = await first
        if _addresses(metadata.brokers) != _addresses(cluster.brokers()):
            cluster.update_metadata(metadata)  # Or a leader that has just come back could not be reached.
        return metadata

    async def _offsets(self, leader: int, request: Any) -> OffsetAnswers:
        return {
            Partition(topic.name, own.partition_index): _cause(own.error_code)
            if own.error_code
            else own.offset
            for topic in (await self._exchange(leader, request)).topics
            for own in topic.partitions
        }

    async def _exchange(self, broker: int, request: Any) -> Any:
        self._brokers._auth_failures.pop(broker, None)  # The library would never try that broker again.
        answer = self._brokers.send(request, broker)
        connection = self._brokers._conns.get(broker)
        try:
            return await self._brokers.wait_for(answer, shared.ANSWER_SECONDS * 1000)
        except errors.KafkaTimeoutError as error:
            if connection:
                connection.close(error)
            raise


def _addresses(brokers: Collection[Any]) -> set[tuple[int, str, int]]:
    return {(broker.node_id, broker.host, broker.port) for broker in brokers}


def _described(topic: Any) -> TopicMetadata:
    leaders = {own.partition_index: own.leader_id if own.leader_id >= 0 else None for own in topic.partitions}
    allowed = [
        operation.name for operation in ACLOperation if operation in (topic.authorized_operations or ())
    ]
    return TopicMetadata(str(topic.topic_id or ""), leaders, allowed)


def _request(partitions: Collection[Partition], mark: Mark) -> Any:
    which, isolation = _QUESTIONS[mark]
    by_topic = defaultdict(list)
    for name, number in partitions:
        by_topic[name].append(_Topic.ListOffsetsPartition(partition_index=number, timestamp=which))
    topics = [_Topic(name=name, partitions=own) for name, own in by_topic.items()]
    return ListOffsetsRequest(topics=topics, isolation_level=isolation, min_version=2)


def _cause(code: int) -> str:
    kind = errors.for_code(code)
    return shared.FORBIDDEN if kind is errors.TopicAuthorizationFailedError else kind.__name__
