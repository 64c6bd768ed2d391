"""The record of one bucket or block. A backlog has very many, so they are packed and unpacked together."""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np

from consumer.state import packing
from sketches.columns import Integers
from sketches.layout import Layout
from sketches.sparse_series import FilledBins, SparseSeries

Offsets: TypeAlias = Mapping[int, tuple[int, int]]
"""The first and last offset of some events, by partition."""

_LARGE_BYTES = 16_384
_SEVEN_FIELDS = 0x97
"""MessagePack's first byte for a record of format 1."""


class _Record(msgspec.Struct, array_like=True, gc=False):
    events: int
    filled: bytes
    """A bit for each fine bin. Small buckets are mostly empty."""
    count_bytes: int
    """The size of each number in `counts` and `slices`."""
    counts: bytes
    """Of the filled bins, like `sums`."""
    sums: bytes
    moments: bytes
    slices: bytes
    versions: Mapping[str, np.ndarray]
    offsets: Offsets


class _FirstFormat(NamedTuple):
    events: int
    counts: np.ndarray
    filled_sums: np.ndarray
    moments: np.ndarray
    slices: np.ndarray
    versions: Mapping[str, np.ndarray]
    offsets: Offsets

    def record(self) -> _Record:
        filled = self.counts > 0
        arrays = np.packbits(filled), self.counts[filled], self.filled_sums, self.moments, self.slices
        bits, counts, sums, moments, slices = (array.tobytes() for array in arrays)
        return _Record(self.events, bits, 8, counts, sums, moments, slices, self.versions, self.offsets)


_DECODE, _DECODE_FIRST_FORMAT = packing.decoder(_Record), packing.decoder(_FirstFormat)


def pack_blocks(series: SparseSeries, offsets: Sequence[Offsets], *, is_backlog: bool) -> list[bytes]:
    """Of a backlog only the large are compressed: for the small, that would be most of the work."""
    filled, count = series.filled, len(series)
    flags = np.zeros(filled.shape, bool)
    flags.ravel()[filled.places] = True
    size = np.min_scalar_type(max(filled.counts.max(initial=0), series.slices.max(initial=0))).itemsize
    evenly = np.arange(count + 1)

    def cut(values: np.ndarray, bounds: Integers) -> list[bytes]:
        whole = values.tobytes()
        ends = (bounds * (len(whole) // max(bounds[-1], 1))).tolist()
        return [whole[start:stop] for start, stop in pairwise(ends)]

    fields = (
        series.events.tolist(),
        cut(np.packbits(flags, axis=1), evenly),
        [size] * count,
        cut(filled.counts.astype(f"<u{size}"), filled.bounds),
        cut(series.sums.astype("<f8", copy=False), filled.bounds),
        cut(series.moments.astype("<f8", copy=False), evenly),
        cut(series.slices.astype(f"<u{size}"), evenly),
        series.versions,
        offsets,
    )
    least = _LARGE_BYTES if is_backlog else 0
    records = map(packing.encode, zip(*fields, strict=True))
    return [packing.compress(record) if len(record) >= least else record for record in records]


def pack_in_first_format(series: SparseSeries, offsets: Sequence[Offsets]) -> list[bytes]:
    """For a store that has not been upgraded yet."""
    return [
        packing.pack(
            _FirstFormat(
                own.events, own.counts, own.sums[own.counts > 0], own.moments, own.slices, own.versions, at
            )
        )
        for own, at in zip(series.dense(), offsets, strict=True)
    ]


def unpack_blocks(layout: Layout, stored: Sequence[bytes | None]) -> tuple[SparseSeries, list[Offsets]]:
    """One or more. A block that has no record is empty."""
    count, width, features = len(stored), layout.fine.size, len(layout.features)
    slices_shape = len(layout.slices), layout.coarse.size
    sizes = -(-width // 8), 0, 0, 24 * features, slices_shape[0] * slices_shape[1]
    bits, counts, sums, moments, slices = (bytes(size) for size in sizes)
    empty = _Record(0, bits, 1, counts, sums, moments, slices, {}, {})
    records = [empty if own is None else _record(own) for own in stored]
    alike = [(size, list(run)) for size, run in groupby(records, attrgetter("count_bytes"))]

    def joined(field: str, kind: str, run: list[_Record] = records) -> np.ndarray:
        return np.frombuffer(b"".join(map(attrgetter(field), run)), kind)

    def integers(field: str) -> Integers:
        runs = [joined(field, f"<u{size}", run) for size, run in alike]
        return np.concatenate(runs, dtype=np.int64, casting="unsafe")

    flags = np.unpackbits(joined("filled", "u1").reshape(count, -1), axis=1, count=width).view(bool)
    series = SparseSeries(
        np.array([record.events for record in records], np.int64),
        FilledBins((count, width), np.flatnonzero(flags), integers("counts")),
        joined("sums", "<f8"),
        joined("moments", "<f8").reshape(count, 3, features),
        integers("slices").reshape(count, *slices_shape),
        [record.versions for record in records],
    )
    if not len(series.filled.places) == len(series.filled.counts) == len(series.sums):
        raise ValueError("the counts do not fit the filled bins")
    return series, [record.offsets for record in records]


def _record(stored: bytes) -> _Record:
    content = packing.decompressed(stored)
    return _DECODE_FIRST_FORMAT(content).record() if content[0] == _SEVEN_FIELDS else _DECODE(content)
