"""kafka-python, the default client."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.structs import OffsetAndMetadata, TopicPartition

from consumer.reading.kafka import client as shared
from consumer.reading.kafka.client import Client, Fetched, OnAssignment, Topic
from consumer.reading.messages import Accessors, Headers, Partition

_EARLIEST, _LATEST = -2, -1
_REFUSALS = (
    errors.GroupAuthorizationFailedError,
    errors.GroupMaxSizeReachedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidGroupIdError,
    errors.InvalidSessionTimeoutError,
)


class _ConnectionFailures(logging.Handler):
    """Takes the library's log, which is noise, except that only there does it say why it cannot connect."""

    latest: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "kafka.net.manager" and isinstance(record.args, tuple):
            for argument in record.args:
                if isinstance(argument, Exception) and not isinstance(argument, errors.KafkaTimeoutError):
                    self.latest = argument


_failures = _ConnectionFailures()
logging.getLogger("kafka").addHandler(_failures)
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").propagate = False


class KafkaPython(Client):
    def admin(self) -> "_Admin":
        return _Admin(self)

    def reader(self) -> "_Reader":
        return _Reader(self)

    def member(self, topics: Collection[str], on_assignment: OnAssignment) -> "_Member":
        return _Member(self, topics, on_assignment)

    def sender(self, compression: str | None) -> "_Sender":
        return _Sender(self, compression)


class _Connection:
    """One of the library's clients, with its errors translated and its network thread in hand."""

    def __init__(self, client: Client, kind: Callable[..., Any], **options: Any) -> None:
        self._client = client
        self._network: Any = None
        settings = client.settings
        _failures.latest = None
        with self._within_deadline():
            self._library = kind(
                bootstrap_servers=settings.bootstrap_servers,
                bootstrap_timeout_ms=(shared.ANSWER_SECONDS - 0.5) * 1000,
                client_id=shared.CLIENT_ID,
                reconnect_backoff_max_ms=shared.RECONNECT_MS,
                security_protocol=settings.security_protocol,
                ssl_context=client.tls,
                sasl_mechanism=settings.sasl_mechanism if settings.uses_sasl else None,
                sasl_plain_username=settings.username,
                sasl_plain_password=client.password,
                kafka_client=self._make_network,
                **options,
            )

    def _make_network(self, **options: Any) -> Any:
        self._network = KafkaNetClient(**options)
        # The library accepts `allow_auto_create_topics`, but does not pass it on to where it is used.
        self._network.cluster.config["allow_auto_create_topics"] = False
        return self._network

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except _REFUSALS as error:
            raise self._client.refused(type(error).__name__) from None
        except errors.KafkaError as error:
            raise self._client.unavailable(self._explain(error)) from None

    @contextmanager
    def _within_deadline(self) -> Iterator[None]:
        """The library's timeouts do not cover a TLS handshake, and it leaks its thread if it cannot start."""
        cut_off = threading.Timer(shared.ANSWER_SECONDS, self._disconnect)
        cut_off.daemon = True
        cut_off.start()
        try:
            with self._translated():
                yield
        except BaseException:
            self._disconnect()
            raise
        finally:
            cut_off.cancel()

    def _explain(self, error: Exception) -> str:
        if isinstance(error, errors.KafkaTimeoutError | errors.KafkaConnectionError):
            if not _failures.latest:
                return shared.NO_ANSWER
            error = _failures.latest
        if isinstance(error, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError):
            return shared.WRONG_PASSWORD
        if "socket disconnected" in str(error):
            # Over TLS, the library drops the broker's last words when they arrive with its goodbye.
            suspect = (
                shared.WRONG_PASSWORD if self._client.settings.uses_sasl else "security_protocol is wrong"
            )
            return f"the broker hung up, as it does when it stops or when {suspect}"
        return str(error).removeprefix("KafkaConnectionError: ")

    def _disconnect(self) -> None:
        network, self._network = self._network, None
        if network:
            network._net.stop()  # First, so that waiting calls fail and nothing else touches the sockets.
            network.close()


class _Admin(_Connection):
    def __init__(self, client: Client) -> None:
        super().__init__(client, KafkaAdminClient)

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        found = {}
        with self._within_deadline():
            for topic in self._library.describe_topics(list(topics)):
                error = errors.for_code(topic["error_code"])
                if error is errors.NoError:
                    found[topic["name"]] = Topic(str(topic.get("topic_id") or ""), len(topic["partitions"]))
                elif error is not errors.UnknownTopicOrPartitionError:
                    raise error(topic["name"])
        return found

    def offsets(self, partitions: Collection[Partition], *, last: bool) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): _LATEST if last else _EARLIEST for partition in partitions}
        with self._within_deadline():
            found = self._library.list_partition_offsets(wanted, "read_committed")
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def create(self, topic: str, partitions: int) -> None:
        with self._within_deadline(), suppress(errors.TopicAlreadyExistsError):
            self._library.create_topics({topic: {"num_partitions": partitions}})

    def close(self) -> None:
        self._disconnect()


class _Reader(_Connection):
    accessors = Accessors()

    def __init__(self, client: Client) -> None:
        super().__init__(
            client,
            KafkaConsumer,
            isolation_level="read_committed",
            auto_offset_reset="none",
            enable_auto_commit=False,
            metrics_enabled=False,
            fetch_min_bytes=shared.FETCH_MIN_BYTES,
            fetch_max_wait_ms=shared.FETCH_WAIT_MS,
            # Fetched bytes stay compressed until their turn comes.
            fetch_max_bytes=8 * 2**20,
            max_partition_fetch_bytes=2**19,
        )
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

    def fetch(self, limit: int, timeout_ms: int) -> dict[Partition, Fetched]:
        with self._translated():
            try:
                records = self._library.poll(timeout_ms, limit)
            except errors.LogTruncationError as error:
                return _out_of_range(error.divergent_offsets)
            except errors.OffsetOutOfRangeError as error:
                return _out_of_range(error.args[0])
        # The public `position` may block, and each call to it walks every partition.
        position = self._library._subscription.position
        return {p: Fetched(records.get(own, ()), position(own).offset) for p, own in self._active.items()}

    def close(self) -> None:
        self._disconnect()


class _Member(_Connection, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, client: Client, topics: Collection[str], on_assignment: OnAssignment) -> None:
        super().__init__(
            client,
            KafkaConsumer,
            group_id=client.settings.group_id,
            session_timeout_ms=int(client.settings.session_timeout),
            heartbeat_interval_ms=client.heartbeat_ms,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            metadata_max_age_ms=shared.METADATA_AGE_MS,
            enable_auto_commit=False,
            metrics_enabled=False,
        )
        self._on_assignment = on_assignment
        self._library.subscribe(list(topics), listener=self)

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._library.pause(*assigned)
        for partition in assigned:
            self._library.seek(partition, 0)  # Or the library would look an offset up.
        self._on_assignment([Partition(*partition) for partition in assigned])

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self._on_assignment(None)

    def poll(self, timeout_ms: int) -> None:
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


class _Sender(_Connection):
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

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None,
        headers: Headers | None,
        timestamp: int | None,
        partition: int | None,
    ) -> None:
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


def _out_of_range(partitions: Collection[Any]) -> dict[Partition, Fetched]:
    return {Partition(*partition): Fetched((), 0, out_of_range=True) for partition in partitions}
