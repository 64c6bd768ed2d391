"""confluent-kafka, the faster client."""

import logging
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import filterfalse, groupby
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from consumer.kafka import client as shared
from consumer.kafka.client import Client, Fetched, GroupListener, Library, Outgoing
from consumer.kafka.messages import Accessors, Extent, Partition

_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE, KafkaError._LOG_TRUNCATION)
_DELETED = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_ID)
_REFUSALS = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.GROUP_MAX_SIZE_REACHED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_GROUP_ID,
    KafkaError.INVALID_SESSION_TIMEOUT,
)

_silent = logging.Logger("librdkafka", logging.CRITICAL + 1)


def _options(client: Client, own: Mapping[str, Any]) -> dict[str, Any]:
    settings = client.settings
    security = {
        "sasl.mechanism": settings.uses_sasl and settings.sasl_mechanism,
        "sasl.username": settings.username,
        "sasl.password": client.password,
        "ssl.ca.location": settings.ca_file,
        "ssl.certificate.location": settings.cert_file,
        "ssl.key.location": settings.key_file,
    }
    return {
        "bootstrap.servers": settings.bootstrap_servers,
        "client.id": shared.CLIENT_ID,
        "security.protocol": settings.security_protocol,
        "reconnect.backoff.max.ms": shared.RECONNECT_MS,
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "logger": _silent,
        "log_level": 0,
        **{name: str(value) for name, value in security.items() if value},
        **own,
    }


@contextmanager
def _translated(client: Client) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise client.unavailable(error.args[0].str()) from None


class _ConfluentAdmin:
    def __init__(self, client: Client) -> None:
        self._client = client
        failures: list[KafkaError] = []  # Not a method: a cycle would keep the library's threads alive.
        self._failures = failures
        with _translated(client):
            self._library = AdminClient(_options(client, {"error_cb": failures.append}))

    def extents(self, topics: Collection[str]) -> dict[Partition, Extent]:
        identities: dict[Partition, str] = {}
        for name, answer in self._library.describe_topics(TopicCollection(list(topics))).items():
            if topic := self._await(answer, KafkaError.UNKNOWN_TOPIC_OR_PART):
                identity = _identity(topic.topic_id)
                identities |= {Partition(name, partition.id): identity for partition in topic.partitions}
        self._library.poll(0)
        self._failures.clear()  # They are over, and must not be blamed for a later one.
        if not identities:
            return {}
        first = self._offsets(identities, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
        end = self._offsets(identities, OffsetSpec.latest())  # type: ignore[no-untyped-call]
        return {p: Extent(first[p], end[p], identity) for p, identity in identities.items()}

    def create(self, topic: str, partitions: int) -> None:
        answers = self._library.create_topics([NewTopic(topic, partitions)])
        self._await(answers[topic], KafkaError.TOPIC_ALREADY_EXISTS)

    def close(self) -> None:
        del self._library  # It has no other way to close.

    def _offsets(self, partitions: Collection[Partition], which: OffsetSpec) -> dict[Partition, int]:
        answers = self._library.list_offsets(
            {TopicPartition(*partition): which for partition in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED,
        )
        return {_partition(own): self._await(answer).offset for own, answer in answers.items()}

    def _await(self, answer: Future[Any], harmless: int | None = None) -> Any:
        try:
            return answer.result(shared.ANSWER_SECONDS)
        except KafkaException as error:
            if error.args[0].code() == harmless:
                return None
            cause = error.args[0].str()
        except TimeoutError:
            cause = shared.NO_ANSWER
        self._library.poll(0)  # Delivers the reasons why connections failed.
        for failure in self._failures:
            if failure.code() == KafkaError._AUTHENTICATION:
                raise self._client.unavailable(shared.WRONG_PASSWORD)
            if failure.code() != KafkaError._ALL_BROKERS_DOWN:
                cause = failure.str()
        raise self._client.unavailable(cause)


class _ConfluentReader:
    accessors = Accessors(
        value=Message.value,
        offset=Message.offset,  # type: ignore[arg-type]
        timestamp=lambda message: message.timestamp()[1],
        headers=Message.headers,  # type: ignore[arg-type]
        key=Message.key,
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
            "queued.max.messages.kbytes": 16 * 2**10,
            "queued.min.messages": 30_000,
            "fetch.queue.backoff.ms": 5,
        }
        with _translated(client):
            self._library = Consumer(_options(client, options))

    def start(self, positions: Mapping[Partition, int]) -> None:
        with _translated(self._client):
            self._library.incremental_assign([TopicPartition(*p, offset) for p, offset in positions.items()])

    def stop(self, partitions: Collection[Partition]) -> None:
        with _translated(self._client):
            self._library.incremental_unassign([TopicPartition(*partition) for partition in partitions])

    def fetch(self, limit: int, timeout_ms: int) -> dict[Partition, Fetched]:
        with _translated(self._client):
            messages = self._library.consume(limit, timeout_ms / 1000)
        events: list[Any] = list(filter(Message.error, messages))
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
            elif code not in _DELETED and code not in _REFUSALS:
                raise self._client.unavailable(event.error().str())
        return fetched

    def close(self) -> None:
        with suppress(KafkaException):
            self._library.close()


class _ConfluentMember:
    def __init__(self, client: Client, topics: Collection[str], listener: GroupListener) -> None:
        def assigned(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            consumer.assign([])
            listener.assigned(list(map(_partition, partitions)))

        self._client = client
        options = {
            "group.id": client.settings.group_id,
            "session.timeout.ms": int(client.settings.session_timeout),
            "heartbeat.interval.ms": client.heartbeat_ms,
            "partition.assignment.strategy": "roundrobin",
            "topic.metadata.refresh.interval.ms": shared.METADATA_AGE_MS,
            "enable.auto.commit": False,
        }
        with _translated(client):
            self._library = Consumer(_options(client, options))
            self._library.subscribe(
                list(topics), assigned, lambda *_: listener.revoked(), lambda *_: listener.lost()
            )

    def poll(self, timeout_ms: int) -> None:
        with _translated(self._client):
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
        with suppress(KafkaException):
            self._library.close()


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
        with _translated(client):
            self._library = Producer(_options(client, options))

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
        with _translated(self._client):
            if self._library.flush(shared.DELIVERY_MS / 1000 + 1):
                raise self._client.unavailable(shared.NO_ANSWER)
            for failure in filter(None, self._failures):
                raise KafkaException(failure)

    def close(self) -> None:
        self._library.purge()
        self._library.flush(0)
        del self._library


def _by_partition(messages: Iterable[Message]) -> dict[Partition, list[Any]]:
    """Messages arrive in long runs of one partition, so Python sees only the runs."""
    records: dict[Any, list[Any]] = {}
    for topic, of_topic in groupby(messages, Message.topic):
        for number, run in groupby(of_topic, Message.partition):
            records.setdefault(Partition(topic, number), []).extend(run)  # type: ignore[arg-type]
    return records


def _partition(own: TopicPartition) -> Partition:
    return Partition(own.topic, own.partition)


def _identity(topic_id: Any) -> str:
    """Spelled as kafka-python spells it, so that a change of client does not look like a new topic."""
    high, low = topic_id.get_most_significant_bits() % 2**64, topic_id.get_least_significant_bits() % 2**64
    return str(uuid.UUID(int=high << 64 | low)) if high or low else ""


CONFLUENT = Library(_ConfluentAdmin, _ConfluentReader, _ConfluentMember, _ConfluentSender)
