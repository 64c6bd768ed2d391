"""What the brokers hold, asked over a connection of its own so that no answer waits behind a fetch."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Literal, TypeVar

from consumer.errors import UnavailableError
from consumer.kafka.client import FORBIDDEN, Admin, Client, TopicMetadata, forbidden, topic_error
from consumer.kafka.leaders import Leaders
from consumer.kafka.messages import Extent, Extents, Partition

T = TypeVar("T")
_RETRY_SECONDS = 1.0
_PAUSE_SECONDS = 0.2


class ClusterMetadata:
    """`operation` is the ACL that the topics are wanted for."""

    def __init__(self, client: Client, operation: Literal["Read", "Write"]) -> None:
        self._client = client
        self._operation = operation
        self._admin: Admin | None = None
        self._leaders = Leaders()
        self._failing: set[str] = set()
        self._led_by: dict[Partition, int] = {}
        self.rescued: set[str] = set()
        """Topics with a partition that has left a leader which does not answer. The caller empties it."""

    def extents(self, topics: Collection[str]) -> Extents:
        """A topic's new failure is tried again for a moment, since a change of leader looks the same."""
        if not topics:
            return Extents({}, {})
        last_try = time.monotonic() + _RETRY_SECONDS
        while True:
            partitions, causes = self.ask(lambda admin: self._survey(admin, topics))
            is_news = any(t not in self._failing and cause != FORBIDDEN for t, cause in causes.items())
            if not is_news or time.monotonic() > last_try:
                break
            time.sleep(_PAUSE_SECONDS)
        self._failing = self._failing.difference(topics).union(causes)
        errors = {
            topic: forbidden(topic, self._operation) if cause == FORBIDDEN else topic_error(topic, cause)
            for topic, cause in sorted(causes.items())
        }
        return Extents({p: extent for p, extent in partitions.items() if p.topic not in errors}, errors)

    def ask(self, question: Callable[[Admin], T]) -> T:
        """Quick failures are tried again: they are normal while a broker is restarting."""
        last_try = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                self._admin = self._admin or self._client.admin()
                return question(self._admin)
            except UnavailableError:
                self.close()  # The brokers may come back at other addresses.
                if time.monotonic() > last_try:
                    raise
                time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        admin, self._admin, self._leaders = self._admin, None, Leaders()
        if admin:
            admin.close()

    def _survey(
        self, admin: Admin, topics: Collection[str]
    ) -> tuple[dict[Partition, Extent], Mapping[str, str]]:
        """The partitions that answered, and why each topic that failed did."""
        causes: dict[str, str] = {}
        identities: dict[str, str] = {}
        by_leader: dict[int, list[Partition]] = defaultdict(list)
        for name, topic in admin.describe(topics).items():
            if isinstance(topic, str):
                causes[name] = _with_remedy(topic)
            elif cause := self._obstacle(topic):
                causes[name] = cause
            else:
                identities[name] = topic.topic_id
                for number, leader in topic.leaders.items():
                    assert leader is not None
                    by_leader[leader].append(Partition(name, number))
        answers = self._leaders.ask(admin, by_leader)
        extents = {}
        for leader, partitions in by_leader.items():
            for partition in partitions:
                former, self._led_by[partition] = self._led_by.get(partition, leader), leader
                if former != leader and self._leaders.is_silent(former):
                    self.rescued.add(partition.topic)
                match [offsets[partition] for offsets in answers.get(leader, ())]:
                    case [int(first), int(high), int(end)]:
                        extents[partition] = Extent(first, end, identities[partition.topic], max(high, end))
                    case []:
                        causes[partition.topic] = (
                            f"broker {leader}, which leads partition {partition.number}, does not answer; "
                            "check that it is running, and that its advertised address can be reached"
                        )
                    case mixed:
                        causes[partition.topic] = _with_remedy(next(x for x in mixed if isinstance(x, str)))
        return extents, causes

    def _obstacle(self, topic: TopicMetadata) -> str | None:
        # A list without DESCRIBE cannot be true of a topic that was just described.
        if "DESCRIBE" in topic.operations and self._operation.upper() not in topic.operations:
            return FORBIDDEN
        if orphans := [number for number, leader in topic.leaders.items() if leader is None]:
            return f"partition {min(orphans)} has no leader; start a broker that holds one of its replicas"
        return None


def _with_remedy(cause: str) -> str:
    return cause if cause == FORBIDDEN else f"Kafka says {cause}; check the brokers that hold it"
