"""Reading, group membership and writing through confluent-kafka."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import filterfalse, groupby
from typing import Any

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from consumer.kafka import client as shared
from consumer.kafka.client import Client, Fetched, GroupListener, Library, Outgoing
from consumer.kafka.confluent.admin import ConfluentAdmin
from consumer.kafka.confluent.connection import close_in_time, configuration, translated
from consumer.kafka.confluent.headers import headers_of, headers_of_all
from consumer.kafka.messages import Accessors, Partition

_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE, KafkaError._LOG_TRUNCATION)
_DELETED = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_ID)
_REFUSALS = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.GROUP_MAX_SIZE_REACHED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_GROUP_ID,
    KafkaError.INVALID_SESSION_TIMEOUT,
)
_EXPECTED = {
    KafkaError._PARTITION_EOF,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    *_OUT_OF_RANGE,
    *_DELETED,
    *_REFUSALS,
}
_ZSTD_BUFFER_BYTES = 300 * 10**6
"""The library triples its buffer until a batch fits, and calls the batch corrupt once that passes this size.

So any batch of up to 100 MB is read. What it does not fill takes no memory.
"""


class _ConfluentReader:
    accessors = Accessors(
        value=Message.value,
        offset=Message.offset,  # type: ignore[arg-type]
        timestamp=lambda message: message.timestamp()[1],
        headers=headers_of,
        key=Message.key,
        headers_of_all=headers_of_all,
    )

    def __init__(self, client: Client) -> None:
        self._client = client
        options = {
            "group.id": client.settings.group_id,  # Required, but never joined or committed to.
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "isolation.level": "read_committed",
            "auto.offset.reset": "error",
            "enable.partition.eof": True,  # The only sign of having passed trailing transaction markers.
            "check.crcs": True,
            "fetch.min.bytes": shared.FETCH_MIN_BYTES,
            "fetch.wait.max.ms": shared.FETCH_WAIT_MS,
            # A whole response is decompressed at once, so it has to be small.
            "fetch.max.bytes": 2**20,
            "max.partition.fetch.bytes": 2**18,
            "receive.message.max.bytes": _ZSTD_BUFFER_BYTES,
            # A batch stays in memory until its last message is taken. Only then is the next one fetched,
            # while the caller works.
            "queued.min.messages": 1,
            "fetch.queue.backoff.ms": 1,
            "topic.metadata.refresh.interval.ms": shared.METADATA_AGE_MS,
        }
        with translated(client):
            self._library = Consumer(configuration(client, options))

    def start(self, positions: Mapping[Partition, int]) -> None:
        with translated(self._client):
            self._library.incremental_assign([TopicPartition(*p, offset) for p, offset in positions.items()])

    def stop(self, partitions: Collection[Partition]) -> None:
        with translated(self._client):
            self._library.incremental_unassign([TopicPartition(*partition) for partition in partitions])

    def fetch(self, limit: int, timeout_ms: int) -> dict[Partition, Fetched]:
        messages = self._consume(limit, timeout_ms / 1000)
        events: list[Any] = list(filter(Message.error, messages))
        if any(map(_is_obstacle, events)):
            messages = list(_up_to_obstacles(messages))
            events = list(filter(Message.error, messages))
        records = _by_partition(filterfalse(Message.error, messages) if events else messages)
        fetched = {partition: Fetched(own, own[-1].offset() + 1) for partition, own in records.items()}
        for event in events:
            code = event.error().code()
            partition = Partition(event.topic(), event.partition())
            so_far = fetched.get(partition, Fetched((), 0))
            if code == KafkaError._PARTITION_EOF:
                fetched[partition] = so_far._replace(end=max(so_far.end, event.offset()))
            elif code in _OUT_OF_RANGE:
                fetched[partition] = so_far._replace(out_of_range=True)
            elif code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                fetched[partition] = so_far._replace(forbidden=True)
            elif _is_obstacle(event):
                fetched[partition] = so_far._replace(obstacle=event.error().str())
            elif code not in _EXPECTED:
                raise self._client.unavailable(event.error().str())
        return fetched

    def _consume(self, limit: int, seconds: float) -> list[Message]:
        """Waits for one message only: a call that waits for more keeps its batch while the next arrives."""
        with translated(self._client):
            first = self._library.consume(1, seconds)
            return first + self._library.consume(limit - 1, 0) if first and limit > 1 else first

    def close(self) -> None:
        close_in_time(self._library.close)


class _ConfluentMember:
    def __init__(self, client: Client, topics: Collection[str], listener: GroupListener) -> None:
        def assigned(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            consumer.assign([])
            listener.assigned([Partition(own.topic, own.partition) for own in partitions])

        self._client = client
        options = {
            "group.id": client.settings.group_id,
            "session.timeout.ms": int(client.settings.session_timeout),
            "heartbeat.interval.ms": client.heartbeat_ms,
            "partition.assignment.strategy": "roundrobin",
            "topic.metadata.refresh.interval.ms": shared.METADATA_AGE_MS,
            "enable.auto.commit": False,
        }
        with translated(client):
            self._library = Consumer(configuration(client, options))
            self._library.subscribe(
                list(topics), assigned, lambda *_: listener.revoked(), lambda *_: listener.lost()
            )

    def poll(self, timeout_ms: int) -> None:
        with translated(self._client):
            event = self._library.poll(timeout_ms / 1000)
        if event is not None and (error := event.error()):
            if error.code() in _REFUSALS:
                raise self._client.refused(error.str())
            if error.code() == KafkaError._FATAL:
                raise self._client.unavailable(error.str())

    def commit(self, positions: Mapping[Partition, int]) -> None:
        with suppress(KafkaException):
            offsets = [TopicPartition(*partition, offset) for partition, offset in positions.items()]
            self._library.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        close_in_time(self._library.close)


class _ConfluentSender:
    def __init__(self, client: Client, compression: str | None) -> None:
        self._client = client
        failures: list[KafkaError | None] = []
        self._failures = failures
        options = {
            "enable.idempotence": True,
            "compression.type": compression or "none",
            "partitioner": "murmur2_random",  # As kafka-python and Java place keys.
            "batch.size": 2**18,
            "linger.ms": 20,
            "message.max.bytes": shared.LARGEST_SENT_BYTES,
            "delivery.timeout.ms": shared.DELIVERY_MS,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        with translated(client):
            self._library = Producer(configuration(client, options))

    def send(self, message: Outgoing) -> None:
        topic, value, key, headers, timestamp, partition = message
        place = -1 if partition is None else partition
        try:
            self._library.produce(
                topic, value, key, place, timestamp=timestamp or 0, headers=[*(headers or ())]
            )
        except KafkaException as error:
            raise self._client.unavailable(error.args[0].str()) from None

    def flush(self) -> None:
        with translated(self._client):
            if self._library.flush(shared.DELIVERY_MS / 1000 + 1):
                raise self._client.unavailable(shared.NO_ANSWER)
            for failure in filter(None, self._failures):
                raise KafkaException(failure)

    def close(self) -> None:
        self._library.purge()
        self._library.flush(0)
        del self._library


def _is_obstacle(message: Message) -> bool:
    error, number = message.error(), message.partition()
    return error is not None and error.code() not in _EXPECTED and number is not None and number >= 0


def _up_to_obstacles(messages: Iterable[Message]) -> Iterator[Message]:
    """The library reports a batch that it cannot read, and then carries on behind it."""
    blocked = set()
    for message in messages:
        if (place := (message.topic(), message.partition())) not in blocked:
            yield message
            if _is_obstacle(message):
                blocked.add(place)


def _by_partition(messages: Iterable[Message]) -> dict[Partition, list[Any]]:
    """Messages arrive in long runs of one partition, so Python sees only the runs."""
    records: dict[Any, list[Any]] = {}
    for topic, of_topic in groupby(messages, Message.topic):
        for number, run in groupby(of_topic, Message.partition):
            records.setdefault(Partition(topic, number), []).extend(run)  # type: ignore[arg-type]
    return records


CONFLUENT = Library(ConfluentAdmin, _ConfluentReader, _ConfluentMember, _ConfluentSender)
