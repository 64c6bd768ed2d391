"""Finds the parts of many Kafka records at once, and makes objects only of those that are asked for."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumer.kafka.messages import Headers, Message, RecordColumns

Int64s = NDArray[np.int64]
_Octets = NDArray[np.uint8]

_VARINT_BITS = 56
"""Nothing that is added up from such numbers can overflow."""
_MOST_HEADERS = 100
"""Each costs a pass, which pays only if many records share it."""


class IrregularError(Exception):
    """The bytes are damaged, or of a kind too rare to be worth framing."""


class Origins(NamedTuple):
    """For each record, what its batch says."""

    offset: Int64s
    timestamp: Int64s
    is_broker_time: NDArray[np.bool_]


class _Spans(NamedTuple):
    """Where a field lies in each record. A negative size stands for null."""

    starts: Int64s
    sizes: Int64s

    @property
    def ends(self) -> Int64s:
        return self.starts + np.maximum(self.sizes, 0)

    def cut(self, data: bytes) -> list[Any]:
        bounds = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        fields: list[bytes | None] = [data[start:end] for start, end in bounds]
        for null in np.flatnonzero(self.sizes < 0).tolist():
            fields[null] = None
        return fields


class FramedRecords(RecordColumns):
    def __init__(self, data: bytes, table: Int64s) -> None:
        self._data, self._table = data, table
        self._offsets, self._timestamps = table[:2]
        self._keys, self._values = _Spans(*table[2:4]), _Spans(*table[4:])

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return FramedRecords(self._data, self._table[:, index])
        return self._messages[index]

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages)

    @cached_property
    def _messages(self) -> list[Message]:
        offsets, timestamps = self._offsets.tolist(), self._timestamps.tolist()
        return list(map(Message, self.values(), offsets, timestamps, self.headers(), self.keys()))

    def values(self) -> list[bytes | None]:
        return self._values.cut(self._data)

    def keys(self) -> list[bytes | None]:
        return self._keys.cut(self._data)

    def offsets(self) -> Int64s:
        return np.array(self._offsets)

    def timestamps(self) -> Int64s:
        return np.array(self._timestamps)

    @cached_property
    def _header_spans(self) -> list[tuple[Int64s, _Spans, _Spans]]:
        return _headers(np.frombuffer(self._data, np.uint8), self._values.ends)[0]

    def header(self, name: str) -> list[bytes | None]:
        wanted, found = name.encode(), _Spans(np.zeros(len(self), np.int64), np.full(len(self), -1))
        for owners, names, contents in self._header_spans:
            rows = np.flatnonzero(names.sizes == len(wanted))
            if len(rows) and wanted:
                rows = rows[_texts(self._data, names.starts[rows], len(wanted)) == wanted]
            found.starts[owners[rows]], found.sizes[owners[rows]] = (
                contents.starts[rows],
                contents.sizes[rows],
            )
        return found.cut(self._data) if (found.sizes >= 0).any() else [None] * len(self)

    def headers(self) -> list[Headers | None]:
        headers: list[Any] = [()] * len(self)
        for owners, names, contents in self._header_spans:
            pairs = zip(map(bytes.decode, names.cut(self._data)), contents.cut(self._data), strict=True)
            for owner, pair in zip(owners.tolist(), pairs, strict=True):
                headers[owner] += (pair,)
        return headers


def frame(data: bytes, sizes: Int64s, origins: Origins) -> FramedRecords:
    """`data` is records of these sizes, end to end. Every part is checked now, even if it is never read."""
    octets, ends = np.frombuffer(data, np.uint8), np.cumsum(sizes)
    length, body = _varints(octets, ends - sizes)
    _attributes, at = _varints(octets, body)
    time_delta, at = _varints(octets, at)
    offset_delta, at = _varints(octets, at)
    keys = _spans(octets, at)
    values = _spans(octets, keys.ends)
    headers, at = _headers(octets, values.ends)
    if (at != ends).any() or (body + length != ends).any():
        raise IrregularError
    for _, names, _ in headers:
        _check_names(data, names)
    timestamps = origins.timestamp + np.where(origins.is_broker_time, 0, time_delta)
    table = [origins.offset + offset_delta, timestamps, keys.starts, keys.sizes, values.starts, values.sizes]
    return FramedRecords(data, np.array(table))


def _varints(octets: _Octets, at: Int64s) -> tuple[Int64s, Int64s]:
    """The zigzag numbers that start at these places, and the places after them."""
    octet = octets.take(at)
    numbers, after, shift = (octet & 0x7F).astype(np.int64), at + 1, 7
    while (goes_on := octet > 0x7F).any():
        if shift == _VARINT_BITS:
            raise IrregularError
        octet = octets.take(after, mode="clip") * goes_on
        numbers |= (octet & 0x7F).astype(np.int64) << shift
        after += goes_on
        shift += 7
    return (numbers >> 1) ^ -(numbers & 1), after


def _spans(octets: _Octets, at: Int64s) -> _Spans:
    sizes, starts = _varints(octets, at)
    return _Spans(starts, sizes)


def _headers(octets: _Octets, at: Int64s) -> tuple[list[tuple[Int64s, _Spans, _Spans]], Int64s]:
    """For the first header, the second and so on: who has one, its name and its content. Then the ends."""
    counts, at = _varints(octets, at)
    most = counts.max(initial=0)
    if most > _MOST_HEADERS or (counts < 0).any():
        raise IrregularError
    headers = []
    for number in range(most):
        owners = np.flatnonzero(counts > number)
        names = _spans(octets, at[owners])
        contents = _spans(octets, names.ends)
        at[owners] = contents.ends
        headers.append((owners, names, contents))
    return headers, at


def _texts(data: bytes, starts: Int64s, size: int) -> NDArray[np.bytes_]:
    return np.ndarray(len(data) - size + 1, f"S{size}", data, strides=1)[starts]


def _check_names(data: bytes, names: _Spans) -> None:
    """Raises unless all are UTF-8. Records mostly have the same names, so that one stands for all."""
    size = int(names.sizes[0])
    if (names.sizes < 0).any():
        raise IrregularError
    if size and (names.sizes == size).all():
        texts = _texts(data, names.starts, size).tobytes()
        if texts == texts[:size] * len(names.starts):
            texts[:size].decode()
            return
    b" ".join(names.cut(data)).decode()
