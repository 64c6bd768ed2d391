"""Walks the record batches of a fetch, as a consumer of committed messages must."""

import io
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from crc32c import crc32c
from kafka import codec
from kafka.record.default_records import DefaultRecordBatch as Format
from kafka.record.util import decode_varint

from consumer.kafka.kafka_python.framing import FramedRecords, IrregularError, Origins, frame

_MAGIC = 2
_PREFIX: int = Format.AFTER_LEN_OFFSET
"""The base offset and the length, which every format begins with."""
_CODEC, _BROKER_TIME = Format.CODEC_MASK, Format.TIMESTAMP_TYPE_MASK
_IN_TRANSACTION = Format.TRANSACTIONAL_MASK | Format.CONTROL_MASK
_DECOMPRESSORS = {
    Format.CODEC_GZIP: codec.gzip_decode,
    Format.CODEC_SNAPPY: codec.snappy_decode,
    Format.CODEC_LZ4: codec.lz4_decode,
    Format.CODEC_ZSTD: codec.zstd_decode,
}
_Origin = tuple[int, int, int]
"""The base offset, the base time, and whether that is the broker's time for every record."""


class BatchWalk:
    """Holds one batch decompressed at a time. Any error means only that the library must judge the bytes."""

    def __init__(self, fetched: bytes, aborted: Iterable[Any]) -> None:
        self.leader_epoch = -1
        """Of the batch that was reached last."""
        self.end: int | None = None
        """The offset after the last whole batch, once every record has been taken."""
        self._aborts_ahead = deque(sorted((each.first_offset, each.producer_id) for each in aborted))
        self._aborting: set[int] = set()
        self._batches = self._visible(memoryview(fetched))
        self._rest: tuple[Any, int, _Origin] | None = None

    def take(self, limit: int) -> FramedRecords:
        """That many records, or all that are left."""
        data, sizes, counts = io.BytesIO(), [], []
        origins: list[int] = []
        while limit and (batch := self._rest or next(self._batches, None)):
            body, count, origin = batch
            self._rest = None
            if count > limit:
                sizes += (own := _record_sizes(body, limit))
                self._rest = memoryview(body)[sum(own) :], count - limit, origin
                body, count = body[: sum(own)], limit
            elif count > 1:
                sizes += (own := _record_sizes(body, count - 1))
                sizes.append(len(body) - sum(own))
            else:
                sizes.append(len(body))
            data.write(body)
            origins += origin
            counts.append(count)
            limit -= count
            del batch, body  # Before the next is decompressed.
        offset, timestamp, flag = np.array(origins, np.int64).reshape(-1, 3).T.repeat(counts, axis=1)
        return frame(data.getvalue(), np.array(sizes, np.int64), Origins(offset, timestamp, flag != 0))

    def _visible(self, fetched: memoryview) -> Iterator[tuple[Any, int, _Origin]]:
        """The body and the record count of each batch that has messages. The last may be cut off."""
        unpack, header = Format.HEADER_STRUCT.unpack_from, Format.HEADER_STRUCT.size
        checked_from = Format.ATTRIBUTES_OFFSET
        start, size, last = 0, len(fetched), None
        while start + header <= size:
            base, length, epoch, magic, crc, flags, span, first, latest, producer, _, _, count = unpack(
                fetched, start
            )
            end = start + _PREFIX + length
            if end > size:
                break
            if magic != _MAGIC or end < start + header or crc32c(fetched[start + checked_from : end]) != crc:
                raise IrregularError
            self.leader_epoch, last = epoch, base + span
            if not (flags & _IN_TRANSACTION and self._is_hidden(fetched[start:end], flags, producer, last)):
                body = fetched[start + header : end]
                if flags & _CODEC:
                    body = _DECOMPRESSORS[flags & _CODEC](body)
                if count > 0:
                    yield body, count, (base, latest, 1) if flags & _BROKER_TIME else (base, first, 0)
                elif body:
                    raise IrregularError
                del body
            start = end
        if last is None or _is_whole(fetched[start:]):
            raise IrregularError
        self.end = last + 1

    def _is_hidden(self, batch: memoryview, flags: int, producer: int, last_offset: int) -> bool:
        """Whether it is the marker that ends a transaction, or part of one that was aborted."""
        while self._aborts_ahead and self._aborts_ahead[0][0] <= last_offset:
            self._aborting.add(self._aborts_ahead.popleft()[1])
        if not flags & Format.CONTROL_MASK:
            return producer in self._aborting
        if producer != Format.NO_PRODUCER_ID and next(Format(batch)).abort:
            self._aborting.discard(producer)
        return True


def _is_whole(tail: memoryview) -> bool:
    """A message of an old format can be shorter than a batch's header."""
    length = int.from_bytes(tail[_PREFIX - 4 : _PREFIX], signed=True)
    return len(tail) >= _PREFIX + max(length, 0)


def _record_sizes(body: Any, count: int) -> list[int]:
    """The one step that numpy cannot take: a record starts only where the one before it ends."""
    sizes, at = [], 0
    for _ in range(count):
        low = body[at]
        if low < 0x80:
            size = (low >> 1) + 1
        elif (high := body[at + 1]) < 0x80:
            size = (low >> 1) + (high << 6) - 62  # Less the flag in `low`, plus these two bytes.
        else:
            length, after = decode_varint(body, at)
            size = abs(length) + after - at
        sizes.append(size)
        at += size
    if at >= len(body):  # Another record always follows.
        raise IrregularError
    return sizes
