"""Where our framing stands in for kafka-python's, which makes several objects for each record."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from consumer.kafka.kafka_python.batches import BatchWalk
from consumer.kafka.kafka_python.tolerance import TolerantFetch

_WORTH_FRAMING_BYTES = 4096
_POLL_BYTES = 16 * 2**20
"""A poll ends once it has unpacked so much. Its limit in records only goes by the size of earlier ones."""


def frame_fetches(consumer: Any) -> None:
    """From now on a poll gives, for each partition, a list of runs of records: see `joined`."""
    fetcher = consumer._fetcher
    append, poll_bytes = fetcher._append, 0

    def append_whole(drained: Any, fetch: Any, limit: int, *options: Any) -> Any:
        nonlocal poll_bytes
        if drained.default_factory is not _RecordRuns:  # A new poll.
            drained.default_factory, poll_bytes = _RecordRuns, 0
        before = fetch.unpacked_bytes
        taken = append(drained, fetch, limit, *options)
        poll_bytes += fetch.unpacked_bytes - before
        is_full = fetch or poll_bytes >= _POLL_BYTES  # A fetch is left over if its next batch did not fit.
        return limit if is_full else taken

    fetcher.PartitionRecords, fetcher._append = FramedFetch, append_whole


def joined(runs: Sequence[Sequence[Any]]) -> Sequence[Any]:
    return runs[0] if len(runs) == 1 else list(chain.from_iterable(runs))


class _RecordRuns(list[Any]):
    def extend(self, records: Any) -> None:
        self.append(records)


class FramedFetch(TolerantFetch):
    """One partition's part of a fetch, for a consumer of committed messages.

    At anything irregular the library reads it again from its start, less the records that were delivered.
    So old formats work, and it is the library alone that calls a batch corrupt.
    """

    record_iterator: Any

    def __init__(self, fetch_offset: int, partition: Any, records: Any, **options: Any) -> None:
        super().__init__(fetch_offset, partition, records, **options)
        self._delivered = self._decompressed_bytes = 0
        self._walk: BatchWalk | None = None
        if records.size_in_bytes() >= _WORTH_FRAMING_BYTES:
            with suppress(Exception):
                self._walk = BatchWalk(bytes(records._buffer), self.aborted_transactions, _POLL_BYTES)

    @property
    def unpacked_bytes(self) -> int:
        """By our framing and by the library's."""
        return self._decompressed_bytes + int(self.bytes_read)

    def take(self, n: int) -> Any:
        if self._walk:
            try:
                return self._framed(self._walk, n)
            except Exception:  # Each codec has errors of its own.
                self._walk = None
                self.record_iterator = islice(self.record_iterator, self._delivered, None)
        return super().take(n)

    def drain(self) -> None:
        self._walk = None
        super().drain()

    def _framed(self, walk: BatchWalk, limit: int) -> Sequence[Any]:
        records: Any = walk.take(limit)
        while records and not self._delivered:  # The first batch may begin before the offset asked for.
            is_due = records.offsets() >= self.fetch_offset
            if is_due.any() or walk.end is not None:
                records = records[is_due.argmax() :] if is_due.any() else ()
                break
            records = walk.take(limit)
        self._delivered += len(records)
        self.leader_epoch, self._decompressed_bytes = walk.leader_epoch, walk.decompressed_bytes
        self.next_fetch_offset = int(records.offsets()[-1]) + 1 if walk.end is None else walk.end
        if walk.end is not None:
            self.drain()
        return records  # type: ignore[no-any-return]
