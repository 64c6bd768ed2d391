"""Membership of the consumer group, on a thread and a connection of its own.

The group only says who should read what; the store's compare-and-set keeps the counts exact. So the member
reads nothing, and no rebalance can move a reader's offset. It also answers rebalances however busy the
service is, which kafka-python needs: it throws away a join that completes between two polls.
"""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import closing

from consumer.errors import UnavailableError
from consumer.kafka.client import Client, GroupRefusedError, Member
from consumer.kafka.messages import Partition

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_COMMIT_SECONDS = 5.0
_JOIN_POLL_MS = 100
_OVERDUE_SECONDS = 2.0
"""Longer than live members take to answer a rebalance."""
_ABANDONED_SECONDS = 300.0
"""A service that is stuck for this long hands its partitions on."""
_LEAVE_SECONDS = 2.0


class Membership:
    def __init__(self, client: Client, topics: Collection[str]) -> None:
        self._client = client
        self._topics = topics
        self._assigned: frozenset[Partition] | None = None
        self._refusal: str | None = None
        self._uncommitted: dict[Partition, int] = {}
        self._lock = threading.Lock()
        self._last_asked = time.monotonic()
        self._stand_in_at = self._last_asked + _OVERDUE_SECONDS
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kafka-group", daemon=True)
        self._thread.start()

    def share(self) -> frozenset[Partition] | None:
        """This member's partitions, or None if it should read them all for now.

        A newcomer's join that is overdue is waiting for a dead member to time out, often this replica's own
        last life. The other members have stopped for the rebalance, so the newcomer stands in for the group.
        So does every member if a rebalance outlasts any dead member's session: counting never waits long on
        the group's coordinator.
        """
        self.keep_alive()
        if refusal := self._refusal:
            raise UnavailableError("kafka", refusal)
        if (assigned := self._assigned) is not None:
            return assigned
        return None if self._last_asked > self._stand_in_at else frozenset()

    def keep_alive(self) -> None:
        self._last_asked = time.monotonic()

    def commit(self, positions: Mapping[Partition, int]) -> None:
        with self._lock:
            self._uncommitted.update(positions)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_LEAVE_SECONDS)

    def assigned(self, partitions: Collection[Partition]) -> None:
        self._assigned, self._refusal = frozenset(partitions), None

    def revoked(self) -> None:
        self._await_assignment(self._client.settings.session_timeout / 1000 + _OVERDUE_SECONDS)

    def lost(self) -> None:
        self._await_assignment(_OVERDUE_SECONDS)

    def _await_assignment(self, seconds: float) -> None:
        if self._assigned is not None:
            self._stand_in_at = time.monotonic() + seconds
            self._assigned = None

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                if self._is_wanted():
                    with closing(self._client.member(self._topics, self)) as member:
                        self._take_part(member)
            except GroupRefusedError as error:
                self._refusal = str(error)
            except UnavailableError:
                pass  # The service hears of outages from `extents`.
            except Exception:
                log.exception("the Kafka client failed in the consumer group; joining again")
            self.lost()
            self._closing.wait(1)

    def _take_part(self, member: Member) -> None:
        commit_at = 0.0
        while self._is_wanted():
            member.poll(_JOIN_POLL_MS if self._assigned is None else 0)
            if self._assigned is not None:
                self._closing.wait(_TICK_SECONDS)
                if time.monotonic() > commit_at and self._send_commits(member):
                    commit_at = time.monotonic() + _COMMIT_SECONDS
        self._send_commits(member)

    def _send_commits(self, member: Member) -> bool:
        with self._lock:
            positions, self._uncommitted = self._uncommitted, {}
        if own := {p: offset for p, offset in positions.items() if p in (self._assigned or ())}:
            member.commit(own)
        return bool(own)

    def _is_wanted(self) -> bool:
        return not self._closing.is_set() and time.monotonic() - self._last_asked < _ABANDONED_SECONDS
