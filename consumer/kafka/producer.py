"""An idempotent producer on top of either Kafka library."""

import time

from consumer.errors import UnavailableError
from consumer.kafka.client import Client, Sender, check_topic_name
from consumer.kafka.messages import Headers
from consumer.kafka.metadata import ClusterMetadata

_UNFLUSHED_BYTES = 32 * 2**20
_BYTES_PER_MESSAGE = 1000
"""What a library keeps for each message on its way, besides the value."""
_CREATION_SECONDS = 10


class Producer:
    """One thread uses it. A message is safe only once `flush` has returned; `close` does not flush."""

    def __init__(self, client: Client, compression: str | None) -> None:
        self._client = client
        self._compression = compression
        self._catalogue = ClusterMetadata(client, "Write")
        self._sender: Sender | None = None
        self._existing: set[str] = set()
        self._unflushed = 0

    def ensure_topic(self, topic: str, partitions: int = 1) -> bool:
        """Create the topic unless it exists, and say whether it was created."""
        if self._exists(topic):
            return False
        self._catalogue.ask(lambda admin: admin.create(topic, partitions))
        deadline = time.monotonic() + _CREATION_SECONDS
        while not self._exists(topic) and time.monotonic() < deadline:
            time.sleep(0.05)
        return True

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers | None = None,
        timestamp: int | None = None,
        *,
        partition: int | None = None,
    ) -> None:
        """Queue a message. Waits for the brokers when much is queued, so it may raise as `flush` does."""
        # Asking first reports a wrong address, password or topic in seconds, not at the delivery timeout.
        if topic not in self._existing and not self._exists(topic):
            raise self._client.unavailable(f"the topic {topic} does not exist")
        self._sender = self._sender or self._client.sender(self._compression)
        self._sender.send((topic, value, key, headers, timestamp, partition))
        self._unflushed += _BYTES_PER_MESSAGE + len(value or b"")
        if self._unflushed > _UNFLUSHED_BYTES:
            self.flush()

    def flush(self) -> None:
        """Wait for every message so far, and raise `UnavailableError` if one was not delivered."""
        self._unflushed = 0
        if self._sender:
            try:
                self._sender.flush()
            except UnavailableError:
                self.close()  # An idempotent producer may refuse all work after a failure.
                raise

    def close(self) -> None:
        sender, self._sender = self._sender, None
        if sender:
            sender.close()
        self._existing.clear()
        self._catalogue.close()

    def _exists(self, topic: str) -> bool:
        check_topic_name(topic)
        if found := bool(self._catalogue.extents([topic]).or_raise()):
            self._existing.add(topic)
        return found
