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
    def __init__(self, data: bytes, table: Int64s, headers: Int64s) -> None:
        self._data, self._table, self._headers = data, table, headers
        self._offsets, self._timestamps = table[:2]
        self._keys, self._values = _Spans(*table[2:4]), _Spans(*table[4:])

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return FramedRecords(self._data, self._table[:, index], self._headers[..., index])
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

    def header(self, name: str) -> list[bytes | None]:
        wanted, (name_starts, name_sizes, starts, sizes) = name.encode(), self._headers
        numbers, owners = np.nonzero(name_sizes == len(wanted))
        if len(owners) and wanted:
            is_named = _texts(self._data, name_starts[numbers, owners], len(wanted)) == wanted
            numbers, owners = numbers[is_named], owners[is_named]
        if not len(owners):
            return [None] * len(self)
        last, rows = np.full(len(self), -1), np.arange(len(self))
        np.maximum.at(last, owners, numbers)
        return _Spans(starts[last, rows], np.where(last < 0, -1, sizes[last, rows])).cut(self._data)

    def headers(self) -> list[Headers | None]:
        headers: list[Any] = [()] * len(self)
        for table in self._headers.swapaxes(0, 1):
            owners = np.flatnonzero(table[1] >= 0)
            names, contents = (_Spans(*half[:, owners]).cut(self._data) for half in (table[:2], table[2:]))
            for owner, name, content in zip(owners.tolist(), names, contents, strict=True):
                headers[owner] += ((name.decode(errors="replace"), content),)
        return headers


def frame(data: bytes, starts: Int64s, ends: Int64s, origins: Origins) -> FramedRecords:
    """The records between these places. Every part is checked now, even if it is never read."""
    octets = np.frombuffer(data, np.uint8)
    length, body = _varints(octets, starts)
    _attributes, at = _varints(octets, body)
    time_delta, at = _varints(octets, at)
    offset_delta, at = _varints(octets, at)
    keys = _spans(octets, at)
    values = _spans(octets, keys.ends)
    headers, at = _headers(octets, values.ends)
    if (at != ends).any() or (body + length != ends).any():
        raise IrregularError
    timestamps = origins.timestamp + np.where(origins.is_broker_time, 0, time_delta)
    table = [origins.offset + offset_delta, timestamps, keys.starts, keys.sizes, values.starts, values.sizes]
    return FramedRecords(data, np.array(table), headers)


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


def _headers(octets: _Octets, at: Int64s) -> tuple[Int64s, Int64s]:
    """The spans of names and contents, by header and record, with -1 where it has fewer. Then the ends."""
    counts, at = _varints(octets, at)
    fewest, most = counts.min(initial=_MOST_HEADERS), counts.max(initial=0)
    if most > _MOST_HEADERS or fewest < 0:
        raise IrregularError
    headers = np.full((4, most, len(at)), -1)
    for number in range(most):
        owners = slice(None) if number < fewest else np.flatnonzero(counts > number)
        names = _spans(octets, at[owners])
        contents = _spans(octets, names.ends)
        if (names.sizes < 0).any():
            raise IrregularError
        at[owners] = contents.ends
        headers[:, number, owners] = *names, *contents
    return headers, at


def _texts(data: bytes, starts: Int64s, size: int) -> NDArray[np.bytes_]:
    return np.ndarray(len(data) - size + 1, f"S{size}", data, strides=1)[starts]
