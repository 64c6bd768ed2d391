"""What the models of one replica may hold together, so that its memory hardly grows with their number."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol
from weakref import WeakSet

from consumer.alerts.learning.stored import StoredLearning

_CELLS = 2_000_000
"""More than starts a round. But one poll of a topic that a hundred models read holds twelve million."""
_UNCOMPRESSED = 4
"""So many models keep their policies as they are. The others pay a few milliseconds for each bucket."""
_LESSON_PATIENCE_SECONDS = 30.0
"""A lesson that has not gone on for so long is given up: its model is evaluated elsewhere, or is failing."""


class Tenant(Protocol):
    @property
    def cells_held(self) -> int: ...

    @property
    def learning(self) -> StoredLearning: ...


class MemoryBudget:
    """For one thread."""

    def __init__(self) -> None:
        self._tenants = WeakSet[Tenant]()
        self._uncompressed = WeakSet[Tenant]()
        self._in_lesson = WeakSet[Tenant]()
        """One at most."""
        self._lesson_until = 0.0

    def admit(self, tenant: Tenant) -> None:
        """For as long as it lives."""
        self._tenants.add(tenant)
        self._put_away(tenant)

    def must_commit(self, tenant: Tenant) -> bool:
        """Whether it holds more than its share of rows, while the others leave no room for that."""
        held, count = tenant.cells_held, len(self._tenants)
        return count > 1 and held * count > _CELLS and sum(own.cells_held for own in self._tenants) > _CELLS

    @contextmanager
    def evaluating(self, tenant: Tenant) -> Iterator[None]:
        """Lessons take turns. Each holds weeks of history, and many models may be due together."""
        if tenant not in self._in_lesson and time.monotonic() > self._lesson_until:
            while self._in_lesson:
                self._in_lesson.pop().learning.rest()
        tenant.learning.may_begin_lesson = tenant in self._in_lesson or not self._in_lesson
        try:
            yield
        finally:
            if tenant.learning.is_in_lesson:
                self._in_lesson.add(tenant)
                self._lesson_until = time.monotonic() + _LESSON_PATIENCE_SECONDS
            else:
                self._in_lesson.discard(tenant)
                self._put_away(tenant)

    def _put_away(self, tenant: Tenant) -> None:
        """The first keep their places. Models come in turn, so the least recently used would be the next."""
        if len(self._uncompressed) < _UNCOMPRESSED:
            self._uncompressed.add(tenant)
        if tenant not in self._uncompressed:
            tenant.learning.rest()
