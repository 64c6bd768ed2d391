"""What brokers may hold, and kafka-python takes for damage."""

from typing import Any

from kafka.consumer.fetcher import Fetcher


def is_abort_marker(batch: Any) -> bool:
    """Compaction empties a producer's last marker and keeps its batch."""
    marker = next(batch, None) if batch.is_control_batch else None
    return bool(marker and marker.abort)


class TolerantFetch(Fetcher.PartitionRecords):  # type: ignore[misc]
    _contains_abort_marker = staticmethod(is_abort_marker)
