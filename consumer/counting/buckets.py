"""From rows to the counts of each bucket."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from consumer.config.columns import VERSION
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows, Side
from consumer.state.counters import BucketCounts, CountedBlocks
from sketches.columns import Categories, Integers
from sketches.counting import count_groups
from sketches.sparse_series import SparseSeries

_CELLS_OF_A_FEATURE, _FEATURES_OF_OVERHEAD = 12, 20
"""A record is held about three times over on its way to the store."""


def count_buckets(spec: ModelSpec, rows: Rows, partitions: Integers) -> Iterator[dict[int, BucketCounts]]:
    """Like `count_runs`, as a sketch for each bucket."""
    for numbers, series, offsets in count_runs(spec, rows, partitions):
        yield dict(zip(numbers, map(BucketCounts, series.dense(), offsets), strict=True))


def count_runs(spec: ModelSpec, rows: Rows, partitions: Integers) -> Iterator[CountedBlocks]:
    """Counts by bucket, a bounded number at a time. A bucket may come more than once."""
    if (is_own := spec.is_own(rows.columns)) is not None and not is_own.all():
        if spec.version is None:  # Volume belongs to the model as a whole.
            others = ~is_own & (rows.sides != Side.RESPONSE)
            yield from _by_bucket(spec, replace(rows, columns={}).take(others), partitions[others], True)
        rows, partitions = rows.take(is_own), partitions[is_own]
    if not rows.sides.any():
        yield from _by_bucket(spec, rows, partitions, is_event=True)
        return
    for side in np.unique(rows.sides).tolist():
        chosen = rows.sides == side
        part = rows.take(chosen)
        columns = {name: column for name, column in part.columns.items() if _holds(spec, side, name)}
        yield from _by_bucket(spec, replace(part, columns=columns), partitions[chosen], side != Side.RESPONSE)


def bucket_cells(spec: ModelSpec, rows: Rows) -> int:
    """The memory, in values of eight bytes, that a commit takes for the buckets after these rows' first."""
    further = np.count_nonzero(np.diff(np.sort(rows.times // spec.bucket)))
    return int(further) * _CELLS_OF_A_FEATURE * (len(spec.layout.features) + _FEATURES_OF_OVERHEAD)


def _holds(spec: ModelSpec, side: int, name: str) -> bool:
    is_output = name in spec.reference.outputs
    return side == Side.WHOLE or name == VERSION or is_output == (side == Side.RESPONSE)


def _by_bucket(spec: ModelSpec, rows: Rows, partitions: Integers, is_event: bool) -> Iterator[CountedBlocks]:
    if not len(rows):
        return
    buckets = rows.times // spec.bucket
    if (np.diff(buckets) < 0).any():
        order = np.argsort(buckets, kind="stable")
        rows, partitions, buckets = rows.take(order), partitions[order], buckets[order]
    bounds = np.r_[0, np.flatnonzero(np.diff(buckets)) + 1, len(rows)]
    for first in range(0, len(bounds) - 1, spec.sparse_at_once):
        edges = bounds[first : first + spec.sparse_at_once + 1]
        chosen = slice(edges[0], edges[-1])
        part = rows.take(chosen)
        versions = part.columns.get(VERSION)
        assert versions is None or isinstance(versions, Categories)
        series = count_groups(spec.layout, part.columns, np.diff(edges), versions)
        if not is_event:
            series.events[:] = 0
        offsets = _offsets(buckets[chosen], partitions[chosen], part.offsets)
        yield CountedBlocks(list(offsets), SparseSeries.of(series), list(offsets.values()))


def _offsets(
    buckets: Integers, partitions: Integers, offsets: Integers
) -> dict[int, dict[int, tuple[int, int]]]:
    """Within a bucket, rows are still by partition and then by offset."""
    starts = np.r_[0, np.flatnonzero(np.diff(buckets) | np.diff(partitions)) + 1]
    lasts = np.r_[starts[1:], len(buckets)] - 1
    ends = zip(offsets[starts].tolist(), offsets[lasts].tolist(), strict=True)
    found: dict[int, dict[int, tuple[int, int]]] = {}
    for bucket, partition, own in zip(
        buckets[starts].tolist(), partitions[starts].tolist(), ends, strict=True
    ):
        found.setdefault(bucket, {})[partition] = own
    return found
