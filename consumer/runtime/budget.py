"""What the models of one replica may hold together, so that its memory hardly grows with their number."""

from typing import Protocol
from weakref import WeakSet

_CELLS = 2_000_000
"""More than starts a round. But one poll of a topic that a hundred models read holds twelve million."""


class Tenant(Protocol):
    @property
    def cells_held(self) -> int: ...


class MemoryBudget:
    """For one thread."""

    def __init__(self) -> None:
        self._tenants = WeakSet[Tenant]()

    def admit(self, tenant: Tenant) -> None:
        """For as long as it lives."""
        self._tenants.add(tenant)

    def must_commit(self, tenant: Tenant) -> bool:
        """Whether it holds more than its share of rows, while the others leave no room for that."""
        held, count = tenant.cells_held, len(self._tenants)
        return count > 1 and held * count > _CELLS and sum(own.cells_held for own in self._tenants) > _CELLS
