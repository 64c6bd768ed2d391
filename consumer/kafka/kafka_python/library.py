"""Reading, group membership and writing through kafka-python."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from consumer.kafka import client as shared
from consumer.kafka.client import Client, Fetched, GroupListener, Library, Outgoing
from consumer.kafka.kafka_python.admin import PythonAdmin
from consumer.kafka.kafka_python.assignor import RoundRobin
from consumer.kafka.kafka_python.connection import Connection
from consumer.kafka.kafka_python.fetches import frame_fetches, joined
from consumer.kafka.kafka_python.obstacles import confine_obstacles
from consumer.kafka.messages import Accessors, Partition

_REJOIN_POLL_MS = 100


class _PythonReader(Connection):
    accessors = Accessors()

    def __init__(self, client: Client) -> None:
        super().__init__(
            client,
            KafkaConsumer,
            isolation_level="read_committed",
            auto_offset_reset="none",
            enable_auto_commit=False,
            metrics_enabled=False,
            metadata_max_age_ms=shared.METADATA_AGE_MS,
            fetch_min_bytes=shared.FETCH_MIN_BYTES,
            fetch_max_wait_ms=shared.FETCH_WAIT_MS,
            fetch_max_bytes=4 * 2**20,  # The library holds several copies of an answer.
            max_partition_fetch_bytes=2**20,  # They stay compressed until their turn comes.
        )
        _overlook_failing_topics(self._network.cluster)
        frame_fetches(self._library)
        self._obstacles = confine_obstacles(self._library)
        self._active: dict[Partition, Any] = {}

    def start(self, positions: Mapping[Partition, int]) -> None:
        """A stopped partition is only paused, so what was fetched for it is kept if it resumes there."""
        started = {partition: TopicPartition(*partition) for partition in positions}
        self._active |= started
        assigned = self._library.assignment()
        if not assigned.issuperset(started.values()):
            self._library.assign(list(assigned.union(started.values())))
        for partition, offset in positions.items():
            self._library.seek(started[partition], offset)
        self._library.resume(*started.values())

    def stop(self, partitions: Collection[Partition]) -> None:
        self._library.pause(*map(self._active.pop, partitions))
        for partition in partitions:
            self._obstacles.pop(partition, None)

    def fetch(self, limit: int, timeout_ms: int) -> dict[Partition, Fetched]:
        with self._translated():
            try:
                records = self._library.poll(timeout_ms, limit)
            except errors.LogTruncationError as error:
                return _out_of_range(error.divergent_offsets)
            except errors.OffsetOutOfRangeError as error:
                return _out_of_range(error.args[0])
            except errors.TopicAuthorizationFailedError as error:
                return {p: Fetched((), 0, forbidden=True) for p in self._active if p.topic in error.args[0]}
        # The public `position` may block, and each call to it walks every partition.
        position = self._library._subscription.position
        return {
            p: Fetched(joined(records.get(own, ())), position(own).offset, obstacle=self._obstacles.get(p))
            for p, own in self._active.items()
        }

    def close(self) -> None:
        self._disconnect()


class _PythonMember(Connection, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, client: Client, topics: Collection[str], listener: GroupListener) -> None:
        super().__init__(
            client,
            KafkaConsumer,
            group_id=client.settings.group_id,
            session_timeout_ms=int(client.settings.session_timeout),
            heartbeat_interval_ms=client.heartbeat_ms,
            partition_assignment_strategy=[RoundRobin],
            metadata_max_age_ms=shared.METADATA_AGE_MS,
            enable_auto_commit=False,
            metrics_enabled=False,
        )
        _overlook_failing_topics(self._network.cluster)
        self._listener = listener
        self._library.subscribe(list(topics), listener=self)

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._library.pause(*assigned)
        for partition in assigned:
            self._library.seek(partition, 0)  # Or the library would look an offset up.
        self._listener.assigned([Partition(*partition) for partition in assigned])

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self._listener.revoked()

    def on_partitions_lost(self, lost: Collection[Any]) -> None:
        self._listener.lost()

    def poll(self, timeout_ms: int) -> None:
        coordinator = self._library._coordinator
        if coordinator.rejoining:
            # A join for new partitions that outlasts its poll is forgotten, with heartbeats off for good.
            coordinator.request_rejoin()
            timeout_ms = max(timeout_ms, _REJOIN_POLL_MS)
        with self._translated():
            self._library.poll(timeout_ms)

    def commit(self, positions: Mapping[Partition, int]) -> None:
        offsets = {TopicPartition(*p): OffsetAndMetadata(offset, "", -1) for p, offset in positions.items()}
        with suppress(errors.KafkaError):
            self._library.commit_async(offsets)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._library.close(timeout_ms=1000)
        self._disconnect()


class _PythonSender(Connection):
    def __init__(self, client: Client, compression: str | None) -> None:
        super().__init__(
            client,
            KafkaProducer,
            enable_idempotence=True,
            compression_type=compression,
            batch_size=2**18,
            linger_ms=20,
            max_request_size=shared.LARGEST_SENT_BYTES,
            max_block_ms=shared.ANSWER_SECONDS * 1000,
            request_timeout_ms=shared.DELIVERY_MS // 3,
            delivery_timeout_ms=shared.DELIVERY_MS,
            metrics_enabled=False,
        )
        self._deliveries: list[Any] = []

    def send(self, message: Outgoing) -> None:
        topic, value, key, headers, timestamp, partition = message
        # The library refuses a null header, and a message with neither key nor value.
        if headers is not None:
            headers = [(name, content or b"") for name, content in headers]
        if value is None and key is None:
            key = b""
        try:
            self._deliveries.append(self._library.send(topic, value, key, headers, partition, timestamp))
        except errors.KafkaError as error:
            raise self._client.unavailable(self._explain(error)) from None

    def flush(self) -> None:
        deliveries, self._deliveries = self._deliveries, []
        with self._translated():
            self._library.flush(shared.DELIVERY_MS / 1000 + 1)
            for delivery in deliveries:
                if not delivery.succeeded():
                    raise delivery.exception or errors.KafkaTimeoutError()

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._library.close(timeout=0)


def _overlook_failing_topics(cluster: Any) -> None:
    """Told of one forbidden topic, the library's group stops noticing changes to any other.

    Told of an absent one, it asks again ten times a second.
    """
    update = cluster.update_metadata

    def update_with_the_rest(metadata: Any) -> None:
        metadata.topics = [topic for topic in metadata.topics if not topic.error_code]
        update(metadata)

    cluster.update_metadata = update_with_the_rest


def _out_of_range(partitions: Collection[Any]) -> dict[Partition, Fetched]:
    return {Partition(*partition): Fetched((), 0, out_of_range=True) for partition in partitions}


KAFKA_PYTHON = Library(PythonAdmin, _PythonReader, _PythonMember, _PythonSender)
