"""Where our framing stands in for kafka-python's, which makes several objects for each record."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from consumer.kafka.kafka_python.batches import BatchWalk
from consumer.kafka.kafka_python.tolerance import TolerantFetch

_WORTH_FRAMING_BYTES = 4096


def frame_fetches(consumer: Any) -> None:
    """From now on a poll gives, for each partition, a list of runs of records: see `joined`."""
    fetcher = consumer._fetcher
    append = fetcher._append

    def append_whole(drained: Any, fetch: Any, limit: int, *options: Any) -> Any:
        drained.default_factory = _RecordRuns
        taken = append(drained, fetch, limit, *options)
        return limit if fetch else taken  # Its next batch did not fit, so the poll is full.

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
        self._delivered = 0
        self._walk: BatchWalk | None = None
        if records.size_in_bytes() >= _WORTH_FRAMING_BYTES:
            with suppress(Exception):
                self._walk = BatchWalk(bytes(records._buffer), self.aborted_transactions)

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
        self.leader_epoch = walk.leader_epoch
        self.next_fetch_offset = int(records.offsets()[-1]) + 1 if walk.end is None else walk.end
        if walk.end is not None:
            self.drain()
        return records  # type: ignore[no-any-return]
