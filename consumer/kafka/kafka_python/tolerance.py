"""What brokers may hold, and kafka-python takes for damage."""

from typing import Any

from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatch


def is_abort_marker(batch: Any) -> bool:
    """Compaction empties a producer's last marker and keeps its batch."""
    marker = next(batch, None) if batch.is_control_batch else None
    return bool(marker and marker.abort)


class TolerantFetch(Fetcher.PartitionRecords):  # type: ignore[misc]
    _contains_abort_marker = staticmethod(is_abort_marker)

    def __init__(self, fetch_offset: int, partition: Any, records: Any, **options: Any) -> None:
        super().__init__(fetch_offset, partition, _TolerantBatches(records._buffer), **options)


class _TolerantBatches(MemoryRecords):  # type: ignore[misc]
    def next_batch(self) -> Any:
        batch = super().next_batch()
        return _TolerantBatch(batch._buffer) if isinstance(batch, DefaultRecordBatch) else batch


class _TolerantBatch(DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray

    def _read_msg(self) -> Any:
        try:
            return super()._read_msg()
        except UnicodeDecodeError:  # Of a header's name. The library has not moved on.
            self._buffer = _LenientBytes(self._buffer)
            return super()._read_msg()


class _LenientBytes(bytearray):
    """Its slices decode whatever they hold. Too slow for batches that do not need it."""

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _LenientBytes(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
