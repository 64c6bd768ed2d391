"""What the brokers hold, asked over a connection of its own so that no answer waits behind a fetch."""

import time
from collections.abc import Callable, Collection
from typing import TypeVar

from consumer.errors import UnavailableError
from consumer.kafka.client import Admin, Client
from consumer.kafka.messages import Extent, Partition

T = TypeVar("T")
_RETRY_SECONDS = 1.0


class ClusterMetadata:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._admin: Admin | None = None

    def extents(self, topics: Collection[str]) -> dict[Partition, Extent]:
        return self.ask(lambda admin: admin.extents(topics)) if topics else {}

    def ask(self, question: Callable[[Admin], T]) -> T:
        """Quick failures are tried again: they are normal while a topic or a leader is changing."""
        last_try = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                self._admin = self._admin or self._client.admin()
                return question(self._admin)
            except UnavailableError:
                self.close()  # The brokers may come back at other addresses.
                if time.monotonic() > last_try:
                    raise
                time.sleep(0.2)

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            admin.close()
