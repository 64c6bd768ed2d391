"""Topics and offsets through confluent-kafka."""

import time
import uuid
from collections.abc import Collection, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, suppress
from itertools import count
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from consumer.errors import UnavailableError
from consumer.kafka import client as shared
from consumer.kafka.client import Client, Mark, OffsetAnswers, TopicMetadata
from consumer.kafka.confluent.connection import close_in_time, configuration, translated
from consumer.kafka.messages import Partition

_SPARE_AFTER_SECONDS = 0.75
_QUESTIONS = {
    Mark.FIRST: (OffsetSpec.earliest, IsolationLevel.READ_COMMITTED),
    Mark.HIGH_WATERMARK: (OffsetSpec.latest, IsolationLevel.READ_UNCOMMITTED),
    Mark.LAST_STABLE: (OffsetSpec.latest, IsolationLevel.READ_COMMITTED),
}


class ConfluentAdmin:
    """Only `_library` may hold the library's client, never a local variable, which a traceback would keep.

    The garbage collector could then destroy the client on its own thread, and that aborts the process.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        failures: list[KafkaError] = []  # Not a method: a cycle would keep the library's threads alive.
        self._failures = failures
        options = {"error_cb": failures.append, "socket.timeout.ms": int(shared.ANSWER_SECONDS * 1000)}
        with translated(client):
            self._library = AdminClient(configuration(client, options))

    def describe(self, topics: Collection[str]) -> dict[str, TopicMetadata | str]:
        answers = self._first_description(list(topics))
        self._library.poll(0)
        self._failures.clear()  # They are over, and must not be blamed for a later one.
        described: dict[str, TopicMetadata | str] = {}
        for name, answer in answers.items():
            if (error := _error(answer)) is None:
                described[name] = _described(answer.result())
            elif error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                described[name] = _cause(error)
        return described

    def offsets(
        self, leader: int, partitions: Collection[Partition], mark: Mark
    ) -> Future[OffsetAnswers | None]:
        which, isolation = _QUESTIONS[mark]
        answers = self._library.list_offsets(
            {TopicPartition(*partition): which() for partition in partitions},  # type: ignore[no-untyped-call]
            isolation_level=isolation,
            request_timeout=shared.ANSWER_SECONDS,
        )
        result: Future[OffsetAnswers | None] = Future()
        finished = count(1)

        def gather(_: object) -> None:
            if next(finished) == len(answers):
                result.set_result(_offsets(answers))

        for answer in answers.values():
            answer.add_done_callback(gather)
        return result

    def create(self, topic: str, partitions: int) -> None:
        answer = self._library.create_topics([NewTopic(topic, partitions)])[topic]
        if not wait([answer], shared.ANSWER_SECONDS).done:
            raise self._outage(shared.NO_ANSWER)
        if (error := _error(answer)) is None or error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise self._client.cannot_create(topic)
        raise self._outage(error.str())

    def close(self) -> None:
        close_in_time(lambda: delattr(self, "_library"))  # It has no other way to close.

    def _first_description(self, topics: list[str]) -> Mapping[str, Future[Any]]:
        """The library asks only the broker last named as the controller, and waits for it even if it is away.

        Brokers name a random one each time, so asking for plain metadata moves the question on. That goes to
        the broker last used, which may be the same hung one. A new client never gets to use a hung broker.
        """
        admin, deadline = self, time.monotonic() + shared.ANSWER_SECONDS
        asked: dict[Future[Any], dict[str, Future[Any]]] = {}
        with ExitStack() as spare:
            while (left := deadline - time.monotonic()) > 0:
                if admin is self and left < shared.ANSWER_SECONDS - _SPARE_AFTER_SECONDS:
                    admin = spare.enter_context(closing(ConfluentAdmin(self._client)))
                answers = admin._library.describe_topics(
                    TopicCollection(topics), include_authorized_operations=True, request_timeout=left + 1
                )
                asked[answers[topics[-1]]] = answers
                for last in wait(asked, shared.HEDGE_SECONDS, FIRST_COMPLETED).done:
                    answers = asked.pop(last)
                    if not _is_local(_error(last)):
                        return answers
                with suppress(KafkaException):
                    admin._library.list_topics(topics[0], timeout=shared.HEDGE_SECONDS)
        raise self._outage(shared.NO_ANSWER)

    def _outage(self, cause: str) -> UnavailableError:
        self._library.poll(0)  # Delivers the reasons why connections failed.
        for failure in self._failures:
            if failure.code() == KafkaError._AUTHENTICATION:
                return self._client.unavailable(self._client.login_refused())
            if failure.code() != KafkaError._ALL_BROKERS_DOWN:
                cause = failure.str()
        return self._client.unavailable(cause)


def _offsets(answers: Mapping[TopicPartition, Future[Any]]) -> OffsetAnswers | None:
    offsets: OffsetAnswers = {}
    for own, answer in answers.items():
        error = _error(answer)
        # The library reports a request that timed out or was cut off as a success, with a negative offset.
        if _is_local(error) or (error is None and answer.result().offset < 0):
            return None
        offsets[Partition(own.topic, own.partition)] = _cause(error) if error else answer.result().offset
    return offsets


def _error(answer: Future[Any]) -> KafkaError | None:
    if (raised := answer.exception()) is None:
        return None
    return raised.args[0] if isinstance(raised, KafkaException) else KafkaError(KafkaError._FAIL, str(raised))


def _is_local(error: KafkaError | None) -> bool:
    """The library's own errors, such as a timeout, as against a broker's answer."""
    return error is not None and error.code() < KafkaError.UNKNOWN


def _cause(error: KafkaError) -> str:
    return shared.FORBIDDEN if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED else error.name()


def _described(topic: Any) -> TopicMetadata:
    leaders = {
        own.id: own.leader.id if own.leader and own.leader.id >= 0 else None for own in topic.partitions
    }
    allowed = [operation.name for operation in topic.authorized_operations or ()]
    return TopicMetadata(_identity(topic.topic_id), leaders, allowed)


def _identity(topic_id: Any) -> str:
    """Spelled as kafka-python spells it, so that a change of client does not look like a new topic."""
    high, low = topic_id.get_most_significant_bits() % 2**64, topic_id.get_least_significant_bits() % 2**64
    return str(uuid.UUID(int=high << 64 | low)) if high or low else ""
