"""Walks the record batches of a fetch, as a consumer of committed messages must."""

import struct
from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c
from kafka import codec
from kafka.record.default_records import DefaultRecordBatch as Format
from numpy.typing import NDArray
from zstandard import ZstdDecompressor

from consumer.kafka.kafka_python.framing import Int64s, IrregularError, Origins, frame
from consumer.kafka.kafka_python.record_starts import record_starts
from consumer.kafka.kafka_python.tolerance import is_abort_marker
from consumer.kafka.messages import Message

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


class _Located(NamedTuple):
    """Records, and the bytes that they lie in."""

    data: bytes
    starts: Int64s
    ends: Int64s
    origins: Origins

    def some(self, rows: slice) -> "_Located":
        origins = Origins._make(own[rows] for own in self.origins)
        return _Located(self.data, self.starts[rows], self.ends[rows], origins)

    def trimmed(self) -> "_Located":
        """A few records must not keep a huge batch alive while the next is decompressed."""
        first, last = int(self.starts[0]), int(self.ends[-1])
        if 2 * (last - first) >= len(self.data):
            return self
        return _Located(self.data[first:last], self.starts - first, self.ends - first, self.origins)


class BatchWalk:
    """Decompresses no further than it must. Any error means only that the library must judge the bytes."""

    def __init__(self, fetched: bytes, aborted: Iterable[Any], take_bytes: int) -> None:
        """One `take` begins no further batch once it has decompressed `take_bytes`."""
        self._fetched, self._take_bytes = fetched, take_bytes
        self.decompressed_bytes = 0
        starts, ends = _bounds(fetched)
        headers = _checked_headers(memoryview(fetched), starts, ends)
        self.leader_epoch = -1
        """Of the batch that was reached last."""
        self.end: int | None = None
        """The offset after the last whole batch, once every record has been taken."""
        self._last = headers[-1]
        is_visible = ~_hidden(memoryview(fetched), starts, headers, aborted)
        is_empty = headers["count"] <= 0  # Compaction leaves such batches.
        codecs = headers["flags"] & Format.CODEC_MASK
        if (is_visible & is_empty & ((ends - starts > _HEADER.itemsize) | (codecs != 0))).any():
            raise IrregularError
        due = np.flatnonzero(is_visible & ~is_empty)
        self._headers = headers.take(due)
        self._ahead = np.array([starts + _HEADER.itemsize, ends, codecs, headers["count"]])[:, due]
        """For each batch yet to be begun, where its body starts and ends, its codec and its count."""
        self._begun: _Located | None = None
        """The rest of a batch that holds more records than were asked for."""
        self._decompressors = {
            Format.CODEC_NONE: bytes,
            Format.CODEC_GZIP: codec.gzip_decode,
            Format.CODEC_SNAPPY: codec.snappy_decode,
            Format.CODEC_LZ4: codec.lz4_decode,
            Format.CODEC_ZSTD: partial(_zstd_decode, ZstdDecompressor()),
        }

    def take(self, limit: int) -> Sequence[Message]:
        """Up to that many records: the whole batches that fit, or else a part of one."""
        located, self._begun = self._begun, None
        if not located and len(self._headers):
            located = self._locate(max(int(self._ahead[-1].cumsum().searchsorted(limit, "right")), 1))
        if located and len(located.starts) > limit:
            self._begun = located.some(slice(limit, None))
        records = frame(*located.some(slice(limit)).trimmed()) if located else ()
        if not self._begun and not len(self._headers):
            self.leader_epoch = int(self._last["leader_epoch"])
            self.end = int(self._last["base_offset"]) + int(self._last["last_offset_delta"]) + 1
        return records

    def _locate(self, batches: int) -> _Located:
        data, (starts, ends, codecs, counts) = self._fetched, self._ahead[:, :batches]
        if codecs.any():
            data, starts, ends = self._decompressed(starts, ends, codecs)
            batches, counts = len(starts), counts[: len(starts)]
            self.decompressed_bytes += len(data)
        headers, self._headers = self._headers[:batches], self._headers[batches:]
        self._ahead, self.leader_epoch = self._ahead[:, batches:], int(headers["leader_epoch"][-1])
        if (counts > ends - starts).any():
            raise IrregularError
        firsts = record_starts(data, starts, counts)
        afters = np.roll(firsts, -1)
        afters[counts.cumsum() - 1] = ends
        is_broker_time = (headers["flags"] & Format.TIMESTAMP_TYPE_MASK) != 0
        times = np.where(is_broker_time, headers["latest_time"], headers["first_time"])
        origins = (own.repeat(counts) for own in (headers["base_offset"], times, is_broker_time))
        return _Located(data, firsts, afters, Origins(*origins))

    def _decompressed(self, starts: Int64s, ends: Int64s, codecs: Int64s) -> tuple[bytes, Int64s, Int64s]:
        """The bodies end to end, as far as there is room, and where each now starts and ends."""
        fetched, batches = memoryview(self._fetched), np.array([starts, ends, codecs]).T.tolist()
        bodies, edges = [], [0]
        for start, end, own in batches:
            bodies.append(body := self._decompressors[own](fetched[start:end]))
            edges.append(edges[-1] + len(body))
            if edges[-1] >= self._take_bytes:
                break
        bounds = np.array(edges)
        return b"".join(bodies), bounds[:-1], bounds[1:]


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
        elif is_abort_marker(Format(fetched[starts[place] :][: _PREFIX.size + length])):
            aborting.discard(producer)
    return is_hidden


def _zstd_decode(decompressor: ZstdDecompressor, body: memoryview) -> bytes:
    """The library makes a decompressor for each batch, which takes as long as using it."""
    return decompressor.decompressobj(read_across_frames=True).decompress(body)
