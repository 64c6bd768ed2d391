"""Walks the record batches of a fetch, as a consumer of committed messages must."""

import io
import struct
from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from crc32c import crc32c
from kafka import codec
from kafka.record.default_records import DefaultRecordBatch as Format
from kafka.record.util import decode_varint
from numpy.typing import NDArray
from zstandard import ZstdDecompressor

from consumer.kafka.kafka_python.framing import FramedRecords, Int64s, IrregularError, Origins, frame

_MAGIC = 2
_PREFIX = struct.Struct(">8xI")
"""Every format begins with an offset and the length of the rest."""
_HEADER = np.dtype(
    [
        ("base_offset", ">i8"),
        ("length", ">i4"),
        ("leader_epoch", ">i4"),
        ("magic", "i1"),
        ("crc", ">u4"),
        ("flags", ">i2"),
        ("last_offset_delta", ">i4"),
        ("first_time", ">i8"),
        ("latest_time", ">i8"),
        ("producer", ">i8"),
        ("producer_epoch", ">i2"),
        ("sequence", ">i4"),
        ("count", ">i4"),
    ]
)


class BatchWalk:
    """Holds one batch decompressed at a time. Any error means only that the library must judge the bytes."""

    def __init__(self, fetched: bytes, aborted: Iterable[Any]) -> None:
        self._fetched = memoryview(fetched)
        starts, ends = _bounds(fetched)
        headers = _checked_headers(self._fetched, starts, ends)
        self.leader_epoch = -1
        """Of the batch that was reached last."""
        self.end: int | None = None
        """The offset after the last whole batch, once every record has been taken."""
        self._last = headers[-1]
        is_visible = ~_hidden(self._fetched, starts, headers, aborted)
        is_empty = headers["count"] <= 0  # Compaction leaves such batches.
        codecs = headers["flags"] & Format.CODEC_MASK
        if (is_visible & is_empty & ((ends - starts > _HEADER.itemsize) | (codecs != 0))).any():
            raise IrregularError
        due = np.flatnonzero(is_visible & ~is_empty)
        self._headers = headers.take(due)
        self._ahead = np.array([starts + _HEADER.itemsize, ends, codecs, headers["count"]])[:, due]
        """For each batch, where its body starts and ends, its codec, and the records yet to be taken."""
        self._begun: memoryview | None = None
        """The rest of the first one's body, if some of its records were taken."""
        self._decompressors = {
            Format.CODEC_GZIP: codec.gzip_decode,
            Format.CODEC_SNAPPY: codec.snappy_decode,
            Format.CODEC_LZ4: codec.lz4_decode,
            Format.CODEC_ZSTD: partial(_zstd_decode, ZstdDecompressor()),
        }

    def take(self, limit: int) -> FramedRecords:
        """That many records, or all that are left."""
        left = self._ahead[-1]
        counts = np.minimum(left, limit - (np.cumsum(left) - left))
        counts = counts[counts > 0]
        headers = self._headers[: len(counts)]
        data, sizes = self._joined_records(counts)
        left[: len(counts)] -= counts
        finished = np.count_nonzero(left == 0)
        self._headers, self._ahead = self._headers[finished:], self._ahead[:, finished:]
        if len(self._headers):
            self.leader_epoch = int(headers["leader_epoch"][-1])
        else:
            self.leader_epoch = int(self._last["leader_epoch"])
            self.end = int(self._last["base_offset"]) + int(self._last["last_offset_delta"]) + 1
        is_broker_time = (headers["flags"] & Format.TIMESTAMP_TYPE_MASK) != 0
        times = np.where(is_broker_time, headers["latest_time"], headers["first_time"])
        origins = (own.repeat(counts) for own in (headers["base_offset"], times, is_broker_time))
        return frame(data, sizes, Origins(*origins))

    def _joined_records(self, counts: Int64s) -> tuple[bytes, Int64s]:
        """That many records of each of the next batches, end to end, and their sizes."""
        data, sizes, fetched = io.BytesIO(), [], self._fetched
        body, self._begun = self._begun, None
        batches = zip(*self._ahead[:, : len(counts)].tolist(), counts.tolist(), strict=True)
        for start, end, compression, left, count in batches:
            if body is None:
                body = fetched[start:end]
                if compression:
                    body = memoryview(self._decompressors[compression](body))
            if count < left:
                sizes += (own := _record_sizes(body, count))
                body, self._begun = body[: sum(own)], body[sum(own) :]
            elif count > 1:
                sizes += (own := _record_sizes(body, count - 1))
                sizes.append(len(body) - sum(own))
            else:
                sizes.append(len(body))
            data.write(body)
            body = None
        return data.getvalue(), np.array(sizes, np.int64)


def _bounds(fetched: bytes) -> tuple[Int64s, Int64s]:
    """Where the batches start and end, but for the last if it is cut off."""
    edges, at, length = [0], 0, 0
    unpack, prefix, latest = _PREFIX.unpack_from, _PREFIX.size, len(fetched) - _PREFIX.size
    while at <= latest:
        (length,) = unpack(fetched, at)
        at += prefix + length
        edges.append(at)
    if length >= 2**31:  # To the library it is negative.
        raise IrregularError
    bounds = np.array(edges[:-1] if at > len(fetched) else edges)
    return bounds[:-1], bounds[1:]


def _checked_headers(fetched: memoryview, starts: Int64s, ends: Int64s) -> NDArray[np.void]:
    size = _HEADER.itemsize
    if not len(starts) or (ends - starts < size).any():
        raise IrregularError
    headers = np.ndarray(len(fetched) - size + 1, f"V{size}", fetched, strides=1)[starts].view(_HEADER)
    checked = zip((starts + Format.ATTRIBUTES_OFFSET).tolist(), ends.tolist(), strict=True)
    sums = [crc32c(fetched[start:end]) for start, end in checked]
    if (headers["magic"] != _MAGIC).any() or sums != headers["crc"].tolist():
        raise IrregularError
    return headers


def _hidden(
    fetched: memoryview, starts: Int64s, headers: NDArray[np.void], aborted: Iterable[Any]
) -> NDArray[np.bool_]:
    """Which batches are the markers that end transactions, or part of one that was aborted."""
    is_hidden: NDArray[np.bool_] = (headers["flags"] & Format.CONTROL_MASK) != 0
    aborts_ahead = deque(sorted((each.first_offset, each.producer_id) for each in aborted))
    aborting = set()
    in_transaction = headers["flags"] & (Format.TRANSACTIONAL_MASK | Format.CONTROL_MASK) != 0
    places = np.flatnonzero(in_transaction & (headers["producer"] > Format.NO_PRODUCER_ID))
    facts = headers[["base_offset", "last_offset_delta", "producer", "length"]][places].tolist()
    for place, (base, delta, producer, length) in zip(places.tolist(), facts, strict=True):
        while aborts_ahead and aborts_ahead[0][0] <= base + delta:
            aborting.add(aborts_ahead.popleft()[1])
        if not is_hidden[place]:
            is_hidden[place] = producer in aborting
        elif next(Format(fetched[starts[place] :][: _PREFIX.size + length])).abort:
            aborting.discard(producer)
    return is_hidden


def _zstd_decode(decompressor: ZstdDecompressor, body: memoryview) -> bytes:
    """The library makes a decompressor for each batch, which takes as long as using it."""
    with decompressor.stream_reader(body, read_across_frames=True) as reader:
        return reader.read()


def _record_sizes(body: memoryview, count: int) -> list[int]:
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
